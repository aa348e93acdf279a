"""The output of `errors`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain, islice, zip_longest

from ruverbench_cli.analysis.mistakes import ErrorAnalysis, Mistake
from ruverbench_cli.analysis.ranking import dataset_label
from ruverbench_cli.report.caveats import caveats_of
from ruverbench_cli.report.document import (
    Block,
    Document,
    Listing,
    Note,
    Table,
    listed,
    one_line,
    percent,
)
from ruverbench_cli.report.screen import Steps, screen

_KINDS = ("false_positive", "false_negative")
_TEXT_CHARS = 400
_ON_SCREEN, _IN_FULL = 4, 3


def mistakes_document(
    analyses: Sequence[ErrorAnalysis],
    keep: Callable[[Mistake], bool],
    steps: Steps,
    shown: int | None,
) -> Document:
    """`keep` filters the listed mistakes; `shown` is for each run and category; 0 is all."""
    blocks: list[Block] = []
    brief: list[Block] = []
    most = _IN_FULL if shown is None else shown or None
    data, records = [], []
    for analysis in analyses:
        kept = list(filter(keep, analysis.mistakes))
        lead = _lead(analysis)
        blocks += [lead, *_listings(kept, most), *_summary(analysis)]
        brief += [lead, *_examples(kept, max(1, _ON_SCREEN // len(analyses)))]
        names = {"dataset": analysis.dataset.name, "system": analysis.dataset.system}
        overlaps = [{"runs": pair, "overlap": value} for pair, value in analysis.overlaps.items()]
        data.append(
            names | {"mean_overlap": analysis.mean_overlap, "overlaps": overlaps, "errors": kept}
        )
        records += [names | asdict(mistake) for mistake in kept]
    notes = list(caveats_of([result for each in analyses for result in each.results]))
    step = steps.to("for a better judge", "tune")
    on_screen = screen([*brief, *notes], step) if shown is None else None
    return Document([*blocks, *notes], {"datasets": data}, records, on_screen)


def _lead(analysis: ErrorAnalysis) -> Note:
    kinds = Counter(mistake.kind for mistake in analysis.mistakes)
    labels = sum(
        result.against_labels.drop_nulls(["met", "gold"]).height for result in analysis.results
    )
    text = (
        f"{listed([result.name for result in analysis.results])} on "
        f"{dataset_label(analysis.dataset)}: {kinds.total():,} of {labels:,} verdicts differ from "
        f'the labels. {kinds[_KINDS[0]]:,} wrongly say "met" (false positives), and '
        f'{kinds[_KINDS[1]]:,} wrongly say "not met" (false negatives).'
    )
    return Note(text, "lead")


def _examples(mistakes: Sequence[Mistake], most: int) -> Iterator[Listing]:
    """Of each kind in turn."""
    kinds = ([each for each in mistakes if each.kind == kind] for kind in _KINDS)
    entries = []
    for mistake in islice(filter(None, chain(*zip_longest(*kinds))), most):
        heading, lines = _entry(mistake, _TEXT_CHARS // 3)
        entries.append((f"{mistake.run}, {heading}: a {mistake.kind.replace('_', ' ')}", lines))
    if entries:
        yield Listing(f"{len(entries)} of {len(mistakes):,}", entries)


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


def _entry(mistake: Mistake, chars: int = _TEXT_CHARS) -> tuple[str, dict[str, str]]:
    lines = {
        "criterion": mistake.criterion,
        "judge": mistake.judge_reason,
        "label's reason": mistake.label_reason,
    }
    heading = f"{mistake.case_id} / {mistake.criterion_id}"
    if mistake.alone:
        heading += "  (alone wrong)"
    return heading, {name: one_line(text, chars) for name, text in lines.items() if text}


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
