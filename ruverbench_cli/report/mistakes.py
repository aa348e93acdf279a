"""The output of `errors`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from ruverbench_cli.analysis.mistakes import ErrorAnalysis, Mistake
from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.report.caveats import run_caveats
from ruverbench_cli.report.document import Block, Document, Listing, Note, Table, one_line, percent

_KINDS = ("false_positive", "false_negative")
_TEXT_CHARS = 400


def mistakes_document(
    analyses: Sequence[ErrorAnalysis], keep: Callable[[Mistake], bool], shown: int | None
) -> Document:
    """`keep` filters the listed mistakes; the terminal lists `shown` for each run and category."""
    blocks: list[Block] = []
    data, records = [], []
    for analysis in analyses:
        kept = list(filter(keep, analysis.mistakes))
        blocks += [*_listings(kept, shown), *_summary(analysis)]
        blocks += [note for result in analysis.results for note in run_caveats(result)]
        names = {"dataset": analysis.dataset.name, "system": analysis.dataset.system}
        overlaps = [{"runs": pair, "overlap": value} for pair, value in analysis.overlaps.items()]
        data.append(
            names | {"mean_overlap": analysis.mean_overlap, "overlaps": overlaps, "errors": kept}
        )
        records += [names | asdict(mistake) for mistake in kept]
    return Document(blocks, {"datasets": data}, records)


def _listings(mistakes: Sequence[Mistake], shown: int | None) -> Iterator[Block]:
    groups: dict[str, list[Mistake]] = {}
    for mistake in mistakes:
        title = f"{mistake.run}, {mistake.category}: {mistake.kind.replace('_', ' ')}s"
        groups.setdefault(title, []).append(mistake)
    for title, group in groups.items():
        count = f"{shown} of {len(group)}" if shown and len(group) > shown else str(len(group))
        yield Listing(f"{title} ({count})", [_entry(mistake) for mistake in group[:shown]])
    if shown and any(len(group) > shown for group in groups.values()):
        yield Note("--show 0 lists them all; so do --json and --format csv.")


def _entry(mistake: Mistake) -> tuple[str, dict[str, str]]:
    lines = {
        "criterion": mistake.criterion,
        "judge": mistake.judge_reason,
        "label's reason": mistake.label_reason,
    }
    heading = f"{mistake.case_id} / {mistake.criterion_id}"
    if mistake.alone:
        heading += "  (alone wrong)"
    return heading, {name: one_line(text, _TEXT_CHARS) for name, text in lines.items() if text}


def _summary(analysis: ErrorAnalysis) -> Iterator[Block]:
    counts = Counter((m.run, m.category, m.kind) for m in analysis.mistakes)
    alone = Counter((m.run, m.category) for m in analysis.mistakes if m.alone)
    several = len(analysis.results) > 1
    rows = [
        [result.name, category, *(str(counts[result.name, category, kind]) for kind in _KINDS)]
        + ([str(alone[result.name, category])] if several else [])
        for result in analysis.results
        for category in analysis.dataset.categories
    ]
    columns = ["Run", "Category", "False positives", "False negatives"]
    if several:
        columns.append("Alone wrong")
    yield Table(f"{dataset_label(analysis.dataset)}: errors by category", columns, rows, (0, 1))
    if several:
        rows = [[*pair, percent(value, 1)] for pair, value in analysis.overlaps.items()]
        yield Table(
            "Error overlap: Jaccard index, mean over categories (%)",
            ["Run", "Run", "Overlap"],
            [*rows, ["mean", "", percent(analysis.mean_overlap, 1)]],
            (0, 1),
            has_total=True,
        )
