"""The labelling page, which is sent no system's name and no verdict, and the end of a review."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from ruverbench_cli.analysis.people import against_people
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.records import NOT_APPLICABLE, Criterion
from ruverbench_cli.labels.labelling import settled
from ruverbench_cli.labels.rows import RULING, UNDECIDED, LabelMark
from ruverbench_cli.labels.sample import ReviewItem
from ruverbench_cli.labels.session import ReviewSession
from ruverbench_cli.report.document import NextSteps, Table, counted
from ruverbench_cli.report.pages.shell import READER_SCRIPTS, readable, render

_SCRIPTS = ("review-server.js", "review-card.js", "review-dialogs.js", "review.js")


@dataclass(frozen=True)
class LooseEnd:
    """An item that its labeller could not decide, or wrote a note on."""

    item: ReviewItem
    mark: LabelMark
    link: str

    @property
    def is_undecided(self) -> bool:
        return self.mark.label == UNDECIDED


@dataclass(frozen=True)
class Ending(NextSteps):
    """What `next_steps.html` shows."""

    agreements: list[tuple[str, str]]
    """For each judge, a sentence and its detail."""
    loose_ends: list[LooseEnd]


def review_page(session: ReviewSession) -> str:
    return render(
        "review.html",
        [*READER_SCRIPTS, *_SCRIPTS],
        styles=["review.css"],
        talks_to_server=True,
        sheet=session.path.name,
        are_logs=all(item.dataset.is_checklist_alone for item in session.items),
    )


def state_data(session: ReviewSession, person: str, ruler: str) -> dict[str, Any]:
    """All that the page shows to one person. For rulings, `ruler` is who makes them."""
    # Even a count of disputes that rose with a label would tell what somebody else has said.
    is_blind = not (session.may_rule(ruler) if person == RULING else session.has_finished(person))
    shown = [] if is_blind else filter(session.needs_ruling, session.items)
    disputed = [session.opinions(item) for item in shown]
    unnamed = sum(bool(session.mark(item, session.owner).labels) for item in session.items)
    return {
        "version": session.version,
        "person": readable(person),
        "is_unnamed": person == session.owner,
        "is_ruling": person == RULING,
        "is_blind": is_blind,
        "people": [name for name in session.people if name not in {session.owner, RULING}],
        "unnamed_labels": 0 if session.owner == RULING else unnamed,
        "disputes": len(disputed),
        "open_disputes": sum(RULING not in opinions for opinions in disputed),
        "has_results": session.may_see_verdicts(person, ruler),
        "problem": readable(session.problem),
        "remarks": readable(" ".join(f"{remark}." for remark in session.remarks)),
        "outputs": [] if person == RULING and is_blind else sample_data(session, person),
    }


def sample_data(session: ReviewSession, person: str) -> list[dict[str, Any]]:
    """An entry for each output. Only whoever rules is sent other people's labels."""
    outputs = session.outputs
    if person == RULING:
        outputs = [list(filter(session.needs_ruling, items)) for items in outputs]
    return [
        {
            "task": readable(items[0].case.id),
            "criteria": [_criterion_data(session, item, person) for item in items],
        }
        for items in outputs
        if items
    ]


def _criterion_data(session: ReviewSession, item: ReviewItem, person: str) -> dict[str, Any]:
    row = session.row(item, person)
    mark = row.mark if row else LabelMark()
    others = {name: each for name, each in sorted(session.opinions(item).items()) if name != person}
    return {
        "item": session.number_of(item),
        "text": readable(item.criterion.text),
        "is_rule": item.criterion.is_rule,
        "hint": _hint(item.criterion),
        "label": mark.label,
        "conflict": mark.labels if mark.is_conflict else [],
        "note": mark.note,
        "ruled_by": readable(mark.ruled_by),
        "journal_id": row.journal_id if row else "",
        "others": len(others.keys() - {RULING}),
        "opinions": [
            {"person": readable(name), "label": each.opinion, "note": readable(each.note)}
            for name, each in others.items()
            if person == RULING
        ],
    }


def ending(
    session: ReviewSession, person: str, results: Iterable[RunResult], home: str, steps: NextSteps
) -> Ending:
    """Only for a person who may see the verdicts. `home` is the link back to the labels."""
    ends = [
        LooseEnd(item, mark, f"{home}#item={session.number_of(item)}")
        for item in session.items
        if (mark := session.mark(item, person)).note or mark.label == UNDECIDED
    ]
    ends.sort(key=lambda end: not end.is_undecided)
    return Ending(**asdict(steps), agreements=list(_agreements(results)), loose_ends=ends)


def _agreements(results: Iterable[RunResult]) -> Iterator[tuple[str, str]]:
    counts: dict[str, Counter[str]] = {}
    for result in results:
        counts.setdefault(judge_label(result.run), Counter()).update(against_people(result))
    for judge, own in counts.items():
        share = f" ({own['same'] / own['labels']:.0%})" if own["labels"] else ""
        detail = (
            f"The labels show {counted(own['failures'], 'failure')}. "
            f"It caught {own['caught']:,}, and raised {counted(own['alarms'], 'false alarm')}."
        )
        if own["unjudged"]:
            detail += f" It has no verdict on {counted(own['unjudged'], 'other label')}."
        labels = counted(own["labels"], "label")
        yield f"The judge {judge} agreed with {own['same']:,} of {labels}{share}.", detail


def unjudged_page(session: ReviewSession, cause: str, review_url: str, next_steps: Ending) -> str:
    """The end of a review whose labels have no verdicts to be set against."""
    counts = Counter(
        (item.dataset.system or item.dataset.name, settled(session.opinions(item)))
        for item in session.items
    )
    rows = [
        [name, *(f"{counts[name, answer]:,}" for answer in (True, False, NOT_APPLICABLE, None))]
        for name in sorted({name for name, _ in counts})
    ]
    table = Table("The labels", ["Outputs", "Yes", "No", "Not applicable", "Undecided"], rows)
    return render(
        "unjudged.html", table=table, cause=cause, review_url=review_url, next_steps=next_steps
    )


def _hint(criterion: Criterion) -> str:
    meaning = {
        True: "A penalty: yes means that the output does this.",
        False: "A prohibition: yes means that the output keeps to it.",
        None: "",
    }[criterion.violated_when]
    meaning = "" if criterion.is_rule else meaning
    notes = {"From": criterion.source, "Under": criterion.place}
    notes |= {"Only when": criterion.when, "Guidance": criterion.guidance}
    given = (f"{title}: {readable(text).rstrip('.')}." for title, text in notes.items() if text)
    return " ".join([*given, meaning]).strip()
