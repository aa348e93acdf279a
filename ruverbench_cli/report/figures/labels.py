"""The words on figures. Names are users' text, of any length and in any script."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from unicodedata import east_asian_width

from ruverbench_cli.analysis.ranking import Entry
from ruverbench_cli.benchmark.release import DOMAIN_TITLES
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.report.document import counted, one_line, visible

CREDIT = "from the RuVerBench release (Peng et al., arXiv:2606.29920; CC BY-NC 4.0)."
MAX_ROWS = 60
_WIDEST = 44


def label(name: str) -> str:
    """One harmless line. It loses its middle if too wide, since settings come at the end."""
    text = visible(one_line(name))
    widths = [1 + (east_asian_width(character) in "WF") for character in text]
    if sum(widths) <= _WIDEST:
        return text
    head, tail = (
        sum(total < _WIDEST / 2 for total in accumulate(side)) for side in (widths, widths[::-1])
    )
    return f"{text[:head]}…{text[-tail:]}"


def published_label(name: str, is_marked: bool) -> str:
    return f"{label(name)}†" if is_marked else label(name)


def entry_label(entry: Entry, marks_published: bool = False) -> str:
    if entry.result is None:
        return published_label(entry.name, marks_published)
    # What the leaderboard adds to a name must not crowd the name out.
    name = entry.result.name
    remark = entry.name.removeprefix(name) + ("" if entry.result.is_complete else " (incomplete)")
    return label(name) + remark


def judge_entry_label(entry: Entry, marks_published: bool = False) -> str:
    """A run named by its system alone would make the judge's accuracy look like the system's."""
    result, text = entry.result, entry_label(entry, marks_published)
    return (
        f"{label(result.judge)} on {text}" if result and result.name == result.run.system else text
    )


def dataset_title(dataset: Dataset) -> str:
    title = DOMAIN_TITLES[dataset.name] if dataset.is_release else label(dataset.name)
    parts = ["subset"] if dataset.scope == "subset" else []
    if dataset.is_partial:
        parts.append(counted(len(dataset.cases), "case"))
    return f"{title} ({', '.join(parts)})" if parts else title


def outputs_title(dataset: Dataset) -> str:
    """For a panel about the outputs of one system."""
    return dataset_title(dataset) + (f": {label(dataset.system)}" if dataset.system else "")


def credit(has_published: bool, has_own: bool) -> list[str]:
    mark = "†" if has_own else ""
    return [f"{mark}Published results, {CREDIT}"] if has_published else []


def cut_note(lists: Iterable[Sequence[object]], things: str, limit: int = MAX_ROWS) -> list[str]:
    longest = max(map(len, lists), default=0)
    return [f"Only the first {limit} of {longest:,} {things} are shown."] if longest > limit else []
