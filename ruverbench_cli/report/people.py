"""People's agreement with each other and with the judge, and what they dispute."""

from collections.abc import Iterator

from ruverbench_cli.analysis.people import Accord, Disputed, People
from ruverbench_cli.labels.rows import RULING, as_word
from ruverbench_cli.report.document import NONE, Block, Listing, Note, Table, one_line, percent

_DISPUTES_SHOWN = 5
_TEXT_CHARS = 200


def people_blocks(people: People) -> Iterator[Block]:
    outputs = people.system or people.dataset
    rows = [_row(accord, accord.first) for accord in people.between_people]
    rows += [_row(accord, f"judge ({accord.first})") for accord in people.with_judges]
    columns = ["Between", "And", "Criteria", "Differ", "Agree %", "Kappa"]
    yield Table(
        f"{outputs}: people with each other, and the judge with them", columns, rows, (0, 1)
    )
    waiting = [dispute for dispute in people.disputes if not dispute.is_ruled]
    if not waiting:
        return
    title = f"Disputed, with no ruling yet: {len(waiting):,} of {len(people.disputes):,}"
    yield Listing(title, list(map(_entry, waiting[:_DISPUTES_SHOWN])))
    yield Note(f"--json lists them all. A label by the annotator `{RULING}` settles one.")


def _row(accord: Accord, first: str) -> list[str]:
    agreed = 1 - accord.disputes / accord.items if accord.items else None
    kappa = NONE if accord.kappa is None else f"{accord.kappa:.2f}"
    counts = f"{accord.items:,}", f"{accord.disputes:,}"
    return [first, accord.second, *counts, percent(agreed, 1), kappa]


def _entry(dispute: Disputed) -> tuple[str, dict[str, str]]:
    said = {
        name: one_line(
            ". ".join(filter(None, [as_word(label), dispute.notes.get(name)])), _TEXT_CHARS
        )
        for name, label in dispute.labels.items()
    }
    text = one_line(dispute.criterion, _TEXT_CHARS)
    return f"{dispute.case_id} / {dispute.criterion_id}: {text}", said
