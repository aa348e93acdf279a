"""Asking servers for their models' limits before a long log is sent."""

from collections.abc import Sequence

from ruverbench_cli.runs.plan import Plan

_FITS_ANY_CONTEXT = 10_000
"""In characters. Ollama's default, of 4,096 tokens, is the smallest in common use."""


async def ask_limits(plans: Sequence[Plan], asked: set[str]) -> None:
    """`asked` are the keys of the limits that need no asking. It is added to."""
    for plan in plans:
        for judge in plan.judge.askers:
            key, settings = judge.model.limit_key, judge.settings
            if not judge.divides or settings.max_prompt_chars or key in asked:
                continue
            if any(hearing.case.chars > _FITS_ANY_CONTEXT for hearing in plan.hearings):
                from ruverbench_cli.models.wire.listing import listed_context  # slow to import

                asked.add(key)
                if tokens := await listed_context(settings):
                    plan.store.notebook.limit(judge.model).note_listed(tokens, settings)
                    plan.store.save_limits()
