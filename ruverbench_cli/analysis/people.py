"""How far the people who labelled agree with each other, and a judge with each of them.

Where it matters what really happened, their labels overrule the judge.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import polars as pl

from ruverbench_cli.analysis.ranking import by_outputs
from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult
from ruverbench_cli.core.records import NOT_APPLICABLE, Answer, Dataset, ItemKey
from ruverbench_cli.labels.labelling import Labelling, is_disputed
from ruverbench_cli.labels.rows import RULING, UNDECIDED, Opinion

_Opinions = Mapping[ItemKey, Opinion | None]


@dataclass(frozen=True, slots=True)
class Accord:
    first: str
    second: str
    items: int
    """Those that both answered."""
    disputes: int
    kappa: float | None


@dataclass(frozen=True, slots=True)
class Dispute:
    case_id: str
    criterion_id: str
    criterion: str
    labels: dict[str, Opinion | None]
    notes: dict[str, str]
    counted_as: Answer | None
    is_ruled: bool


@dataclass(frozen=True)
class People:
    dataset: str
    system: str | None
    annotators: list[str]
    between_people: list[Accord]
    with_judges: list[Accord]
    disputes: list[Dispute]
    """Those without a ruling come first."""


def labels_of(result: RunResult) -> dict[ItemKey, Answer | None]:
    """What people say of each item. None where they are undecided or split."""
    labels: dict[ItemKey, Answer | None] = {k: each.met for k, each in result.dataset.gold.items()}
    return labels | (dict(result.labelling.answers) if result.labelling else {})


def with_labels(items: pl.DataFrame, result: RunResult) -> pl.DataFrame:
    """Some of its items, with a person's label in place of any verdict."""
    rows = [
        (*key, answer if isinstance(answer, bool) else None, True)
        for key, answer in labels_of(result).items()
        if answer is not None
    ]
    if not rows:
        return items.with_columns(is_labelled=False, is_overruled=False)
    keys = {name: items.schema[name] for name in ("case_id", "criterion_id")}
    labels = pl.DataFrame(rows, keys | {"label": pl.Boolean, "is_said": pl.Boolean}, orient="row")
    label, is_said = pl.col("label"), pl.col("is_said").fill_null(False)
    return (
        items.join(labels, on=list(keys), how="left", maintain_order="left")
        .with_columns(
            met=pl.when(is_said).then(label).otherwise("met"),
            met_na=pl.when(is_said).then(label.is_null()).otherwise("met_na"),
            is_labelled=is_said,
            is_overruled=is_said & label.ne_missing(pl.col("met")),
        )
        .drop("label", "is_said")
    )


def against_people(result: RunResult) -> Counter[str]:
    """How a model's verdicts fare against the labels, those of "not applicable" included."""
    counts: Counter[str] = Counter()
    labels = labels_of(result)
    rows = result.items.filter(~pl.col("has_check"))[
        "case_id", "criterion_id", "points", "met", "met_na"
    ]
    for case_id, criterion_id, points, met, is_na in rows.iter_rows() if labels else ():
        label, said = labels.get((case_id, criterion_id)), NOT_APPLICABLE if is_na else met
        if label is None or said is None:
            counts["unjudged"] += label is not None
            continue
        failing = points < 0
        counts.update(labels=1, same=said == label, failures=label == failing)
        counts.update(caught=said == label == failing, alarms=said == failing != label)
    return counts


def people_of(results: Sequence[RunResult]) -> list[People]:
    """One for each set of outputs that several people have labelled."""
    groups = ((group, group[0].labelling) for group in by_outputs(results))
    found = (_people(group, labelling) for group, labelling in groups if labelling)
    return [people for people in found if len(people.annotators) > 1]


def _people(results: Sequence[RunResult], labelling: Labelling) -> People:
    answers: dict[str, dict[ItemKey, Opinion | None]] = {}
    for key, opinions in labelling.opinions.items():
        for name, row in opinions.items():
            if name != RULING and row.opinion != UNDECIDED:
                answers.setdefault(name, {})[key] = row.opinion
    names, dataset = sorted(answers), results[0].dataset
    judges = {result.name: _verdicts(result) for result in results if len(names) > 1}
    return People(
        dataset.name,
        dataset.system,
        names,
        [_accord(a, b, answers[a], answers[b]) for a, b in combinations(names, 2)],
        [_accord(judge, b, own, answers[b]) for judge, own in judges.items() for b in names],
        sorted(disputes_in(labelling, dataset), key=lambda dispute: dispute.is_ruled),
    )


def disputes_in(labelling: Labelling, dataset: Dataset) -> list[Dispute]:
    return [
        Dispute(
            *(*key, dataset.criterion(*key).text),
            {name: row.opinion for name, row in sorted(opinions.items())},
            {name: row.note for name, row in sorted(opinions.items()) if row.note},
            labelling.answers[key],
            RULING in opinions,
        )
        for key, opinions in labelling.opinions.items()
        if is_disputed(opinions)
    ]


def _verdicts(result: RunResult) -> _Opinions:
    judged = result.items.filter(~IS_MISSING, has_check=False)
    rows = judged["case_id", "criterion_id", "met"].iter_rows()
    return {(case, name): NOT_APPLICABLE if met is None else met for case, name, met in rows}


def _accord(first: str, second: str, ours: _Opinions, theirs: _Opinions) -> Accord:
    pairs = [(ours[key], theirs[key]) for key in ours.keys() & theirs.keys()]
    size, agreed = len(pairs), sum(one == other for one, other in pairs)
    left, right = Counter(one for one, _ in pairs), Counter(other for _, other in pairs)
    by_chance = sum(left[answer] * right[answer] for answer in left)
    kappa = (agreed * size - by_chance) / (size**2 - by_chance) if size**2 > by_chance else None
    return Accord(first, second, size, size - agreed, kappa)
