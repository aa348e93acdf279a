"""People's label files set against a system's outputs: which labels count, and for how much."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.core.records import Answer, Case, Dataset, ItemKey, Label
from ruverbench_cli.judges.combining import majority
from ruverbench_cli.labels.placing import OtherText, Places, edited_among, is_about
from ruverbench_cli.labels.rows import (
    RULING,
    UNDECIDED,
    Draw,
    LabelRow,
)
from ruverbench_cli.labels.sample import MIN_LABELLED_TASKS, Roster, draws_of, population

Opinions = Mapping[str, LabelRow]
"""The labels on one item, by annotator."""


@dataclass(frozen=True, slots=True)
class SampleState:
    tasks: frozenset[str]
    """The tasks whose labels correct the score."""
    draw: Draw | None
    """None for labels from elsewhere, which can only be assumed to be a random sample."""
    needed: int = 0
    """Tasks to label before there is a corrected score."""
    unfinished: int = 0
    cause: str = ""
    chances: Mapping[str, float] = field(default_factory=dict)
    """Each task's, of being drawn. Empty where they all had the same."""


@dataclass(frozen=True)
class Labelling:
    opinions: Mapping[ItemKey, Opinions]
    answers: Mapping[ItemKey, Answer | None]
    """None for an open label: nobody could decide, or people are evenly split."""
    sample: SampleState
    open: int
    """The open labels, less those on criteria that a check decides."""

    @property
    def gold(self) -> dict[ItemKey, Label]:
        return {
            key: Label(answer, notes_of(self.opinions[key]))
            for key, answer in self.answers.items()
            if isinstance(answer, bool)
        }


@dataclass(frozen=True)
class _Extent:
    """How far the labels go, in sets of task ids."""

    listed: Set[str]
    started: Set[str]
    finished: Set[str]
    changed: Set[str]
    """Labelled, but on text that is not known to be today's."""


def labelling_of(
    rows: Sequence[LabelRow],
    dataset: Dataset,
    problems: list[Problem],
    edited: Collection[OtherText] = (),
    roster: Roster | None = None,
) -> Labelling:
    """Where an item's ids have named several texts, a label must say which it is about."""
    is_edited, places = edited_among(edited), Places(dataset)
    opinions: dict[ItemKey, dict[str, LabelRow]] = {}
    listed: set[str] = set()
    changed: set[str] = set()
    unverified: set[ItemKey] = set()
    # A person's label under today's names replaces one that has followed its text there.
    placed = [(row, places.named(row)) for row in rows]
    for row, named in sorted(placed, key=lambda each: each[1] is not None):
        found = [named] if named else places.moved(row)
        listed.update(case.task_id for case, _ in found)
        if not found and is_about(row, dataset):
            if case := dataset.by_id.get(row.key[0]):
                listed.add(case.task_id)
            if row.opinion is not None and _report_unplaced(row, dataset, problems):
                changed.add(dataset.by_id[row.key[0]].task_id)
        for case, criterion in found if row.opinion is not None else ():
            if not row.fingerprint and is_edited(case, criterion):
                message = "label ignored: it has no fingerprint, and its ids have named other text"
                problems.append(Problem(row.where, message, False))
                changed.add(case.task_id)
                continue
            opinions.setdefault((case.id, criterion.id), {})[row.annotator] = row
            if row.fingerprint and not (case.label_hash or dataset.is_release):
                unverified.add((case.id, criterion.id))
                changed.add(case.task_id)
    verified = opinions.keys() - unverified
    tasks = population(dataset)
    finished = {
        task_id
        for task_id in tasks
        if all(key in verified for key in _scored_items(dataset.tasks[task_id]))
    }
    started = changed | {dataset.by_id[case_id].task_id for case_id, _ in opinions}
    extent = _Extent(listed, started, finished, changed)
    answers = {key: settled(given) for key, given in opinions.items()}
    draws = draws_of(
        [row for row, named in placed if named or is_about(row, dataset) or places.moved(row)],
        [dataset],
    )
    undecided = [key for key in answers if answers[key] is None]
    return Labelling(
        opinions,
        answers,
        _sample_state(dataset, draws, extent, roster or Roster()),
        sum(not dataset.criterion(*key).check for key in undecided),
    )


def settled(opinions: Opinions) -> Answer | None:
    """A ruling, or else the commonest answer among those who could decide."""
    rows = [opinions[RULING]] if RULING in opinions else opinions.values()
    answers = [row.opinion for row in rows if row.opinion != UNDECIDED]
    return majority(dict(enumerate(answers)), len(answers))


def is_disputed(opinions: Opinions) -> bool:
    answers = {row.opinion for name, row in opinions.items() if name != RULING}
    return len(answers - {UNDECIDED}) > 1


def _scored_items(cases: Sequence[Case]) -> Iterator[ItemKey]:
    """Those that need a label."""
    for case in cases:
        yield from (
            (case.id, c.id) for c in case.criteria if (c.points or c.required) and not c.check
        )


def notes_of(opinions: Opinions) -> str:
    notes = {name: row.note for name, row in sorted(opinions.items()) if row.note}
    if len(opinions) == 1:
        return "".join(notes.values())
    return " ".join(f"{name}: {note}" for name, note in notes.items())


def _report_unplaced(row: LabelRow, dataset: Dataset, problems: list[Problem]) -> bool:
    """Says why a label has no item. True if that is because the item's text has changed."""
    (case_id, name), case = row.key, dataset.by_id.get(row.key[0])
    is_changed = case is not None and any(criterion.id == name for criterion in case.criteria)
    if is_changed:
        why = "the output or criterion has changed since"
    elif case:
        why = f"task {case_id!r} has no criterion {name!r}"
    elif dataset.is_partial or case_id in dataset.outside_ids:
        return False
    else:
        why = f"{dataset.name} has no task {case_id!r}"
    # With a fingerprint, `review` wrote the id, and the sample shows if it is missed.
    if case or row.fingerprint:
        problems.append(Problem(row.where, f"label ignored: {why}", False))
    else:
        problems.append(Problem(row.where, f"{why}; did a spreadsheet change the id?"))
    return is_changed


def _sample_state(
    dataset: Dataset, draws: Sequence[Draw], extent: _Extent, roster: Roster
) -> SampleState:
    """Whether the labels still cover a random sample of the tasks."""
    if not dataset.needs_model:
        return SampleState(frozenset(extent.finished), None)
    if draws:
        states = [_of_draw(dataset, draw, extent, roster) for draw in draws]
        return min(states, key=lambda state: (state.needed, -len(state.tasks)))
    # Labels that survive a change are those on outputs that stayed the same: no random sample.
    lost = extent.changed - extent.finished
    unfinished = extent.listed - extent.finished
    cause = _changed(len(lost)) if lost else ""
    # Tasks that need no label are all finished, so only their share of them joins the sample.
    free = {task for task in extent.finished if not any(_scored_items(dataset.tasks[task]))}
    labelled, others = extent.finished - free, len(population(dataset)) - len(free)
    joining = Draw(0, round(len(free) * len(labelled) / max(1, others))).of(free)
    return SampleState(frozenset({*labelled, *joining}), None, len(lost), len(unfinished), cause)


def _of_draw(dataset: Dataset, draw: Draw, extent: _Extent, roster: Roster) -> SampleState:
    wanted = roster.drawn(Draw(draw.seed, max(draw.size, MIN_LABELLED_TASKS)), dataset)
    # Whoever stops early, having gone in order, has labelled a smaller draw.
    while len(wanted) > MIN_LABELLED_TASKS and wanted[-1] not in extent.started:
        wanted.pop()
    lacking = set(wanted) - extent.finished
    earlier = roster.earlier(draw.seed, dataset)
    # All or none: those that are left after some have changed or were skipped are not random.
    if not lacking and set(wanted) < {*wanted, *earlier} <= extent.finished:
        chance = len(wanted) / len(population(dataset))
        chances = earlier | {task: max(chance, earlier.get(task, 0)) for task in wanted}
        return SampleState(frozenset(chances), draw, chances=chances)
    cause = ""
    if changed := lacking & extent.changed:
        cause = _changed(len(changed))
    elif unlisted := lacking - extent.listed:
        cause = f"the tasks have changed, and the labels lack {len(unlisted):,} of their sample"
    return SampleState(frozenset(wanted) - lacking, draw, len(lacking), len(lacking), cause)


def _changed(count: int) -> str:
    return f"the labels of {count:,} of the tasks are not known to be about today's text"
