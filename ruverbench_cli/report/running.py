"""Before, during and after calling a model: settings, estimate, progress and summary."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from typing import Any

import orjson
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.traits import TYPICAL_REPLY_TOKENS
from ruverbench_cli.report.document import (
    Block,
    Document,
    Note,
    Table,
    compact,
    counted,
    dollars,
    one_line,
    percent,
    visible,
)
from ruverbench_cli.report.screen import notes_in, screen, top
from ruverbench_cli.runs.estimate import Alternative, Estimate
from ruverbench_cli.runs.tally import Tally

_LINE_EVERY_SECONDS = 10
_CAUSES_SHOWN = 5
_LONG_PROMPT_CHARS = 50_000
_ADVICE = {
    "unreadable": "Run it again; if it persists, read `raw` in the log or try a stronger model.",
    "cut_off": "Raise the limit (--max-tokens includes reasoning) or lower --reasoning-effort.",
    "refused": "The provider or the model declined this text; another judge may take it.",
    "too_long": (
        "Raise the context (Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size; vLLM: "
        "--max-model-len; the local model: RUVERBENCH_LOCAL_CONTEXT) and delete any .limits file "
        "beside the log; or lower --max-tokens, or see --max-prompt-chars."
    ),
    "undecidable": "Name the tool in the check, or remove the check so that a model judges it.",
    "unseen": "`ruverbench validate` names each file that cannot be read.",
    "error": "Run the same command again; it repeats only these.",
}
_DRAWBACKS = {
    "batch_api": "A Batch API does not promise cache hits.",
    "batch_size": (
        "A batch size makes a new run and can cost accuracy; `strategy batch` measures how much."
    ),
}


def settings_note(settings: Settings, endpoint: str | None, always: dict[str, object]) -> Note:
    """`always` is shown even where it is the default; the rest only where someone set it."""
    shown: dict[str, object] = {"model": settings.model}
    if endpoint:
        shown |= {"base_url": endpoint, "concurrency": "adaptive"}
    shown |= always
    for name in settings.origins.keys() - {"base_url", "api_key_env", *always}:
        shown[name] = getattr(settings, name)
    if shown.pop("api_key", None) and endpoint:
        shown["api_key"] = "hidden"
    if settings.extra_body:
        shown["extra_body"] = orjson.dumps(list(settings.extra_body)).decode()

    def entry(name: str, value: object) -> str:
        origin = settings.origins.get(name, "--")
        source = "" if origin.startswith("--") else f" ({origin})"
        return f"{name}={one_line(str(value), 80)}{source}"

    return Note("Settings: " + ", ".join(entry(name, value) for name, value in shown.items()))


def estimate_document(estimate: Estimate, is_judging: bool = True) -> Document:
    model, usage, pricing = estimate.model, estimate.usage, estimate.pricing
    share = usage.cached_tokens / usage.prompt_tokens if usage.prompt_tokens else 0.0
    more = f" to {estimate.max_calls:,}" if estimate.max_calls > estimate.calls else ""
    rows = [
        ["Calls still needed", f"{estimate.calls:,}{more}"],
        ["Prompt tokens", compact(usage.prompt_tokens)],
        ["Expected from cache", f"{percent(share, 0)}%"],
        ["Reply tokens", compact(usage.completion_tokens)],
        ["Cost", dollars(estimate.cost) if pricing else "unknown"],
    ]
    if pricing and share:
        rows.append(["Cost with no cache hit", dollars(estimate.uncached_cost)])
    parts = {name: len(own) for name, own in estimate.parts.items()}
    if parts:
        rows.append(["Parts of long logs", f"{sum(parts.values()):,}"])
    if estimate.pictures:
        rows.append(["Images and pages, in all calls", f"{estimate.pictures:,}"])
    if estimate.shortened:
        rows.append(["Calls on shortened text", f"{estimate.shortened:,}"])
    replies = (
        f"{TYPICAL_REPLY_TOKENS} tokens a criterion" if is_judging else "a guess, or --max-tokens"
    )
    if estimate.thinking_tokens:
        replies += f", and {estimate.thinking_tokens:,} a call for thinking, which varies widely"
    size = f"{estimate.bytes_a_token:g} bytes a token"
    size += ", and images by their size" if estimate.pictures else ""
    blocks: list[Block] = [
        Table("Dry run: nothing was sent", ["", "Estimate"], rows),
        Note(f"Prompts are counted at {size}; replies are {replies}.", "aside"),
    ]
    wanted = "verdict" if is_judging else "response"
    for cause, count in estimate.unseen.most_common(_CAUSES_SHOWN):
        blocks.append(Note(f"{counted(count, wanted)} will be missing: {cause}.", "warning"))
    if estimate.dearest:
        needed = f"The dearest call could cost {dollars(estimate.dearest)}"
        blocks.append(Note(f"{needed}, so --max-cost would pass it over.", "warning"))
    if more:
        blocks.append(Note("Tokens and cost are for the fewest calls; split votes need more."))
    if pricing:
        blocks.append(Note(f"Price: {pricing.source}."))
    else:
        blocks.append(Note(f'No price is known; set [prices."{model}"] in ruverbench.toml.'))
    data = {
        "calls": estimate.calls,
        "max_calls": estimate.max_calls,
        "prompt_tokens": usage.prompt_tokens,
        "cached_share": share,
        "completion_tokens": usage.completion_tokens,
        "shortened": estimate.shortened,
        "parts": sum(parts.values()),
        "cost": estimate.cost if pricing else None,
        "uncached_cost": estimate.uncached_cost if pricing else None,
        "price_source": pricing.source if pricing else None,
    }
    table, *notes = blocks
    long = list(_long_logs(estimate, parts))
    shown = screen([table, *(top(b, 3) if isinstance(b, Table) else b for b in long), *notes])
    return Document([table, *long, *notes], data | {"parts_by_case": parts}, [data], shown)


def _long_logs(estimate: Estimate, parts: Mapping[str, int]) -> Iterator[Block]:
    if parts:
        longest = sorted(parts, key=lambda name: -parts[name])
        rows = [[name, f"{parts[name]:,}"] for name in longest]
        size = f" of up to {estimate.limit:,} characters" if estimate.limit else ""
        yield Table(f"To be read in parts{size}", ["Log", "Parts"], rows)
    elif estimate.limit is None and estimate.longest_prompt > _LONG_PROMPT_CHARS:
        yield Note(
            f"The longest prompt has {estimate.longest_prompt:,} characters, and the judge's limit "
            "is not known yet. Logs past it will be read in parts; --max-prompt-chars counts them."
        )


def with_alternatives(
    document: Document, estimate: Estimate, alternatives: Sequence[Alternative]
) -> Document:
    if not alternatives:
        return document

    def row(each: Alternative) -> list[str]:
        saved = estimate.cost - (each.cost or 0)
        saving = f"{dollars(saved)} ({percent(saved / estimate.cost, 0)}%)"
        costs = dollars(each.cost), dollars(each.uncached_cost)
        return [each.option, costs[0], saving if saved > 0 else "nothing", costs[1]]

    columns = ["Option", "Cost", "Saves", "Cost with no cache hit"]
    offered = [each for each in alternatives if each.cost is not None]
    table = Table("Ways to pay less, each on its own", columns, list(map(row, offered)))
    drawbacks = Note(" ".join(_DRAWBACKS[each.name] for each in offered if each.name in _DRAWBACKS))
    *shown, last = document.screen or document.blocks
    if cheaper := [each for each in offered if (each.cost or 0) < estimate.cost]:
        ways = [f"{each.option} ({dollars(each.cost)})" for each in cheaper]
        shown += [Note(f"To pay less: {', '.join(ways)}."), drawbacks]
    data = document.data | {f"cost_with_{each.name}": each.cost for each in alternatives}
    return Document([*document.blocks, table, drawbacks], data, [_flat(data)], [*shown, last])


def _flat(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in data.items() if name != "parts_by_case"}


def joined_estimates(by_judge: Mapping[str, Document]) -> Document:
    """Each judge's estimate under its name, and their sum. One unknown cost makes that unknown."""
    if len(by_judge) == 1:
        return next(iter(by_judge.values()))
    records = [{"judge": name, **document.data} for name, document in by_judge.items()]
    data: dict[str, Any] = {
        name: None if any(each[name] is None for each in records) else sum(e[name] for e in records)
        for name in ("calls", "max_calls", "prompt_tokens", "completion_tokens", "cost")
    }
    cost = "an unknown cost" if data["cost"] is None else dollars(data["cost"])
    blocks: list[Block] = [
        Note(f"The {len(records)} judges need {counted(data['calls'], 'call')} in all, at {cost}.")
    ]
    for name, document in by_judge.items():
        blocks += [
            replace(block, title=f"{name}. {block.title}") if isinstance(block, Table) else block
            for block in document.blocks
        ]
    rows = [
        [each["judge"], f"{each['calls']:,}", compact(each["prompt_tokens"]), dollars(each["cost"])]
        for each in records
    ]
    table = Table("Dry run: nothing was sent", ["Judge", "Calls", "Prompt tokens", "Cost"], rows)
    shown = screen([blocks[0], table, *dict.fromkeys(notes_in(blocks[1:]))])
    return Document(blocks, data | {"judges": records}, list(map(_flat, records)), shown)


@contextmanager
def showing_progress(tally: Tally, console: Console, unit: str) -> Iterator[None]:
    """A bar in a terminal; elsewhere, as in a CI log, a line now and then."""

    def line() -> str:
        rate = (tally.done - tally.reused) / max(time.monotonic() - tally.started, 1e-9)
        left = timedelta(seconds=round((tally.total - tally.done) / rate)) if rate > 0 else "?"
        tokens = compact(tally.usage.prompt_tokens + tally.usage.completion_tokens)
        parts = [f"{tally.done:,}/{tally.total:,} {unit}"]
        parts += (
            [tally.waiting_on] if tally.waiting_on else [f"{max(rate, 0):.1f}/s", f"ETA {left}"]
        )
        parts += [f"{sum(list(tally.failures.values()))} failed", f"{tokens} tokens"]
        if tally.cost:
            parts.append(dollars(tally.cost))
        return visible("  ".join(parts))

    def bar() -> Group:
        return Group(ProgressBar(tally.total or None, tally.done, width=60), Text(f"\n{line()}"))

    if console.is_terminal:
        with Live(console=console, get_renderable=bar, transient=True, refresh_per_second=4):
            yield
        return
    finished = threading.Event()

    def report() -> None:
        while not finished.wait(_LINE_EVERY_SECONDS):
            console.print(line())

    threading.Thread(target=report, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def summary_notes(tally: Tally) -> Iterator[Note]:
    if not tally.total:
        sent = (
            f"{counted(tally.calls, 'call')} confirmed the model"
            if tally.calls
            else "nothing was sent"
        )
        yield Note(f"Everything is already stored; {sent}.")
        if not tally.failures:
            return
    usage = tally.usage
    retries = f" ({tally.retries:,} retries)" if tally.retries else ""
    parts = [counted(tally.calls, "call") + retries]
    if usage.prompt_tokens:
        cached = percent(usage.cached_tokens / usage.prompt_tokens, 0)
        parts.append(f"{compact(usage.prompt_tokens)} prompt tokens ({cached}% cached)")
        parts.append(f"{compact(usage.completion_tokens)} reply tokens")
    if tally.cost:
        parts.append(f"{dollars(tally.cost)} ({tally.price_source})")
    if tally.overflows:
        parts.append(f"{counted(tally.overflows, 'prompt')} too long at first")
    if tally.reused:
        parts.append(f"{counted(tally.reused, 'verdict')} reused from other runs")
    if tally.calls or tally.reused:
        yield Note(f"Sent {', '.join(parts)}.")
    if tally.unbilled_calls and (tally.price_source or tally.unbilled_most):
        most = f" As an estimate, {dollars(tally.unbilled_most)} at most counts toward --max-cost."
        yield Note(
            f"The cost of {counted(tally.unbilled_calls, 'call')} is not known, since no token "
            f"counts came.{most if tally.unbilled_most else ''}",
            "warning",
        )
    if tally.strays:
        strays = counted(tally.strays, "answer")
        yield Note(f"{strays} came from another served model, and are kept apart.", "warning")
    for status, total in tally.failures.most_common():
        causes = [(n, cause) for (of, cause), n in tally.causes.most_common() if of == status]
        shown = causes[:_CAUSES_SHOWN]
        parts = [f"{count:,} {status} ({one_line(cause, 200)})" for count, cause in shown]
        if others := total - sum(count for count, _ in shown):
            parts.append(f"{others:,} with other causes")
        yield Note(f"{'; '.join(parts)}. {_ADVICE[status]}", "warning")
