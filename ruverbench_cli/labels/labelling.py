"""People's label files set against a system's outputs: which labels count, and for how much."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.core.records import Answer, Case, Criterion, Dataset, ItemKey, Label
from ruverbench_cli.judges.combining import majority
from ruverbench_cli.labels.placing import OtherText, criterion_in, edited_among, is_about
from ruverbench_cli.labels.rows import (
    RULING,
    UNDECIDED,
    Draw,
    LabelRow,
)
from ruverbench_cli.labels.sample import MIN_LABELLED_TASKS, draws_of, population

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


@dataclass(frozen=True)
class Labelling:
    opinions: Mapping[ItemKey, Opinions]
    answers: Mapping[ItemKey, Answer | None]
    """None for an open label: nobody could decide, or people are evenly split."""
    sample: SampleState

    @property
    def gold(self) -> dict[ItemKey, Label]:
        return {
            key: Label(answer, _notes(self.opinions[key]))
            for key, answer in self.answers.items()
            if isinstance(answer, bool)
        }

    @property
    def open(self) -> int:
        return sum(answer is None for answer in self.answers.values())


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
) -> Labelling:
    """Where a case has had several texts, a label must name one."""
    is_edited = edited_among(edited)

    def is_doubtful(row: LabelRow, case: Case) -> bool:
        if row.fingerprint:
            return not (case.label_hash or dataset.is_release)
        return is_edited(case)

    rows = [row for row in rows if is_about(row, dataset)]
    opinions: dict[ItemKey, dict[str, LabelRow]] = {}
    verified: set[ItemKey] = set()
    changed: set[str] = set()
    # Labels that name today's text go first, so that no doubtful one can outvote them.
    placed = _placed(rows, dataset, problems)
    for row, case, criterion in sorted(placed, key=lambda each: is_doubtful(*each[:2])):
        if criterion is None:
            changed.add(case.task_id)
            continue
        key = case.id, criterion.id
        if not is_doubtful(row, case):
            verified.add(key)
        elif key in verified:
            message = "label ignored: it has no fingerprint, and the text has had several versions"
            problems.append(Problem(row.where, message, False))
            continue
        opinions.setdefault(key, {})[row.annotator] = row
    changed.update(dataset.by_id[case_id].task_id for case_id, _ in opinions.keys() - verified)
    tasks = population(dataset)
    finished = {
        task_id
        for task_id in tasks
        if all(key in verified for key in _scored_items(dataset.tasks[task_id]))
    }
    started = changed | {dataset.by_id[case_id].task_id for case_id, _ in opinions}
    listed = {dataset.by_id[row.key[0]].task_id for row in rows if row.key[0] in dataset.by_id}
    extent = _Extent(listed, started, finished, changed)
    answers = {key: settled(given) for key, given in opinions.items()}
    return Labelling(opinions, answers, _sample_state(tasks, draws_of(rows, [dataset]), extent))


def settled(opinions: Opinions) -> Answer | None:
    """A ruling, or else the commonest answer among those who could decide."""
    rows = [opinions[RULING]] if RULING in opinions else opinions.values()
    answers = [row.opinion for row in rows if row.opinion != UNDECIDED]
    return majority(dict(enumerate(answers)), len(answers))


def is_disputed(opinions: Opinions) -> bool:
    answers = {row.opinion for name, row in opinions.items() if name != RULING}
    return len(answers - {UNDECIDED}) > 1


def _scored_items(cases: Sequence[Case]) -> Iterator[ItemKey]:
    return ((case.id, c.id) for case in cases for c in case.criteria if c.points or c.required)


def _notes(opinions: Opinions) -> str:
    notes = {name: row.note for name, row in sorted(opinions.items()) if row.note}
    if len(opinions) == 1:
        return "".join(notes.values())
    return " ".join(f"{name}: {note}" for name, note in notes.items())


def _placed(
    rows: Sequence[LabelRow], dataset: Dataset, problems: list[Problem]
) -> Iterator[tuple[LabelRow, Case, Criterion | None]]:
    """Each label with its item. The criterion is None where the text has changed since."""
    for row in rows:
        (case_id, name), case = row.key, dataset.by_id.get(row.key[0])
        if row.opinion is None or (case is None and dataset.is_partial):
            continue
        if case is None:
            # With a fingerprint, `review` wrote the id, and the sample shows if it is missed.
            message = f"{dataset.name} has no task {case_id!r}"
            if row.fingerprint:
                problems.append(Problem(row.where, f"label ignored: {message}", False))
            else:
                problems.append(Problem(row.where, f"{message}; did a spreadsheet change the id?"))
        elif criterion := criterion_in(row, case):
            yield row, case, criterion
        elif any(criterion.id == name for criterion in case.criteria):
            message = "label ignored: the output or criterion has changed since"
            problems.append(Problem(row.where, message, False))
            yield row, case, None
        else:
            message = f"label ignored: task {case_id!r} has no criterion {name!r}"
            problems.append(Problem(row.where, message, False))


def _sample_state(tasks: Sequence[str], draws: Sequence[Draw], extent: _Extent) -> SampleState:
    """Whether the labels still cover a random sample of the tasks."""
    if draws:
        states = [_of_draw(tasks, draw, extent) for draw in draws]
        return min(states, key=lambda state: (state.needed, -len(state.tasks)))
    # Labels that survive a change are those on outputs that stayed the same: no random sample.
    lost = extent.changed - extent.finished
    unfinished = extent.listed - extent.finished
    cause = _changed(len(lost)) if lost else ""
    return SampleState(frozenset(extent.finished), None, len(lost), len(unfinished), cause)


def _of_draw(tasks: Sequence[str], draw: Draw, extent: _Extent) -> SampleState:
    wanted = Draw(draw.seed, max(draw.size, MIN_LABELLED_TASKS)).of(tasks)
    # Whoever stops early, having gone in order, has labelled a smaller draw.
    while len(wanted) > MIN_LABELLED_TASKS and wanted[-1] not in extent.started:
        wanted.pop()
    lacking = set(wanted) - extent.finished
    cause = ""
    if changed := lacking & extent.changed:
        cause = _changed(len(changed))
    elif unlisted := lacking - extent.listed:
        cause = f"the tasks have changed, and the labels lack {len(unlisted):,} of their sample"
    return SampleState(frozenset(wanted) - lacking, draw, len(lacking), len(lacking), cause)


def _changed(count: int) -> str:
    return f"the labels of {count:,} of the tasks are not known to be about today's text"
