"""Every hash that is stored, each over fields that are listed here and nowhere else.

Users' verdicts, labels and responses are found again by these values. A new field therefore goes
through `_if_set`: at its default it is left out, and every stored hash stays as it is.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import orjson

from ruverbench_cli.core.records import RUN_FIELDS, Case, Criterion, Run
from ruverbench_cli.core.settings import VERDICT_SETTINGS, Settings, without_secrets
from ruverbench_cli.core.work import Attachment, Content, Message, Work

_RULE_REVISION = 1
"""Of the words that put a checklist's rule to a judge. No `prompt_hash` covers them."""


def digest(*parts: object) -> str:
    """A short, stable fingerprint of JSON values. The order of keys counts."""
    data = orjson.dumps(parts, option=orjson.OPT_PASSTHROUGH_DATACLASS)
    return hashlib.sha256(data).hexdigest()[:16]


def output_hash(work: Work) -> str:
    """Of all that a judge reads about a case."""
    fields = {"input": _content(work.input), "output": _content(work.output), "tools": work.tools}
    files = _if_set(input_files=_files(work.input_files), output_files=_files(work.output_files))
    return digest({**fields, **_if_set(context=work.context), **files})


def input_hash(work: Work) -> str:
    """Of the task that a generated response answered."""
    return digest(_unnamed(work.input), work.tools, *_files(work.input_files))


def criterion_hash(criterion: Criterion) -> str:
    """Of what the judge sees, so a change of points needs no new verdict. A check sees no more."""
    own = wording_hash(criterion)
    if criterion.check or not (criterion.is_rule or criterion.under):
        return own
    return digest(own, criterion.under, criterion.is_rule, _RULE_REVISION)


def wording_hash(criterion: Criterion) -> str:
    """Of its own words, wherever it stands. It is also the `criterion_hash` of 0.1.0."""
    more = _if_set(when=criterion.when, guidance=criterion.guidance, check=criterion.check)
    return digest(criterion.text, criterion.source, *more.items())


def rubric_digest(cases: Iterable[Case]) -> str:
    """Of every criterion, with its points and category, in any order of tasks."""
    rubrics = {case.task_id: case.criteria for case in cases}
    return digest(
        sorted(
            (task, digest(list(map(_criterion, criteria)))) for task, criteria in rubrics.items()
        )
    )


def former_rubric_digest(cases: Iterable[Case]) -> str:
    """The one that 0.1.0 stored, which skipped a checklist's prose."""
    return rubric_digest(
        replace(case, criteria=tuple(c for c in case.criteria if c.written_as != "prose"))
        for case in cases
    )


def label_fingerprint(label_hash: str | None, criterion: Criterion) -> str:
    """Ties a label to the text it was given for. The letter keeps it text in a spreadsheet."""
    as_read = replace(criterion, check="") if criterion.check else criterion
    return "f" + digest(label_hash, wording_hash(as_read))[:8]


def tuned_key(case: Case, criterion: Criterion | None = None, former_hash: str = "") -> str:
    """Names an output, or an item of it, in a judge file. The release's outputs never change."""
    output = None if case.is_release else former_hash or case.label_hash
    return digest(case.id, output, criterion and wording_hash(criterion))[:12]


def prompt_hash(pieces: Sequence[str], reply_formats: Sequence[str]) -> str:
    return digest(pieces, *reply_formats)


def parameters(settings: Settings) -> dict[str, object]:
    """The settings that can change a verdict, are not the default, and have no field in a `Run`."""
    values = {name: getattr(settings, name) for name in VERDICT_SETTINGS} | {
        "guidance": guidance_hash(settings.guidance) if settings.guidance else None,
        "extra_body": without_secrets(settings.extra_body),
    }
    chosen = {
        name: value
        for name, value in values.items()
        if name
        not in {
            *RUN_FIELDS,
            "template",
            *(["shorten", "mask", "images"] if settings.as_paper else []),
        }
        if value != Settings.model_fields[name].default
    }
    if settings.as_paper and settings.max_prompt_chars:
        return chosen | {"shorten": settings.shorten or "head-tail"}
    return chosen


def guidance_hash(guidance: str) -> str:
    return digest(guidance)[:8]


def request_hash(run: Run, case: Case, criteria: Iterable[Criterion]) -> str:
    """The same in any run that would send the same request. It needs no prompt to be built."""
    return digest(
        _asker(run),
        (case.id, case.output_hash),
        [(criterion.id, criterion_hash(criterion)) for criterion in criteria],
    )


def portion_hash(run: Run, key: str, case: Case | None, criteria: Iterable[Criterion]) -> str:
    """The `request_hash` of a call that reads some of a long case, or the evidence from it."""
    asked = [(criterion.id, criterion_hash(criterion)) for criterion in criteria]
    return digest(_asker(run), key, case and (case.id, case.output_hash), asked)


def part_key(run: Run, text: object) -> str:
    """Of some of a case's text as one judge reads it, in whichever case it stands."""
    return digest(_asker(run), text)


def limit_key(settings: Settings) -> str:
    """Of what sets the longest prompt."""
    provider = settings.provider.removesuffix("-responses")
    return digest(provider, settings.shown_endpoint, settings.model, settings.max_tokens)


def run_hash(run: Run) -> str:
    """Names a run in the list of outstanding Batch API jobs."""
    names = ("dataset", "system", "judge", "alias", "prompt_style", "prompt_hash")
    names_of_settings = ("batch_size", "votes", "temperature", "params")
    return digest({name: getattr(run, name) for name in (*names, *names_of_settings)})


def generator_hash(settings: Settings) -> str:
    """Of the settings that make one system."""
    return digest(
        *(settings.model, settings.system_prompt, settings.temperature),
        *(settings.reasoning_effort, settings.seed, _in_any_order(settings.extra_body)),
        *_if_set(no_images=not settings.images),
    )


def generation_hash(generator: str, task: Work, tools: object) -> str:
    return digest(generator, _unnamed(task.input), _in_any_order(tools), *_files(task.input_files))


def _files(attachments: Sequence[Attachment]) -> list[tuple[str, str]]:
    return [(each.name, each.digest) for each in attachments]


def _asker(run: Run) -> object:
    return run.judge, run.alias or None, run.prompt_hash, run.temperature, run.params


def _content(content: Content | None) -> object:
    return list(map(_message, content)) if isinstance(content, tuple) else content


def _unnamed(task: Content) -> object:
    """`generate` sends no speaker's name."""
    if isinstance(task, str):
        return task
    return _content(tuple(replace(turn, speaker="") for turn in task))


def _message(message: Message) -> dict[str, Any]:
    """What a judge is shown of it, so not its time or actions. Its text names its attachments."""
    return {
        "role": message.role,
        "text": message.marked_text,
        "reasoning": message.reasoning,
        "tool_calls": [
            {"name": call.name, "arguments": call.arguments, "id": call.id}
            for call in message.tool_calls
        ],
        "tool_name": message.tool_name,
        "tool_call_id": message.tool_call_id,
        **_if_set(
            subagent=message.subagent,
            speaker=message.speaker,
            exit_code=message.untold_code,
            rewound=message.rewound,
            inherited=message.inherited,
        ),
    }


def _criterion(criterion: Criterion) -> dict[str, Any]:
    return {
        "id": criterion.id,
        "text": criterion.text,
        "category": criterion.category,
        "points": criterion.points,
        "prohibition": criterion.prohibition,
        "source": criterion.source,
        **_if_set(when=criterion.when, guidance=criterion.guidance, required=criterion.required),
        **_if_set(check=criterion.check),
    }


def _if_set(**fields: object) -> Mapping[str, object]:
    return {name: value for name, value in fields.items() if value}


def _in_any_order(value: object) -> orjson.Fragment:
    return orjson.Fragment(orjson.dumps(value, option=orjson.OPT_SORT_KEYS))
