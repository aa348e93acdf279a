"""A run's verdicts on a dataset, and the figures that follow from them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

import polars as pl

from ruverbench_cli.analysis.results.audits import Audit
from ruverbench_cli.analysis.stats.agreement import (
    Agreement,
    Confidence,
    agreement,
    confidence,
    missing_as_not_met,
)
from ruverbench_cli.analysis.stats.correction import (
    Corrected,
    Sample,
    changes_between,
    corrected_score,
    judged_and_human,
    sample_of,
)
from ruverbench_cli.analysis.stats.rubric import (
    Clip,
    MeanScore,
    PassShares,
    Violations,
    case_scores,
    category_scores,
    mean_score,
    over_attempts,
    pass_shares,
    task_scores,
    violations,
)
from ruverbench_cli.core.records import NOT_APPLICABLE, Dataset, Run
from ruverbench_cli.judges.combining import has_winner
from ruverbench_cli.labels.labelling import Labelling
from ruverbench_cli.labels.placing import OtherText
from ruverbench_cli.labels.sample import MIN_LABELLED_TASKS
from ruverbench_cli.runs.evaluations import Evaluation
from ruverbench_cli.runs.lines import SERVED_AS

TAUGHT = "taught"
_HELD_OUT = pl.col("held_out").cast(pl.String)
_IS_REPLACED = _HELD_OUT.is_in(["yes", "no", NOT_APPLICABLE]).fill_null(False)
_REASON = "The answer of a judge that was tuned without this task."


def held_out_items(items: pl.DataFrame) -> pl.DataFrame:
    """With the answers of a judge tuned without each task, and no label that wrote its guidance."""
    if not (items["held_out"] != "").any():
        return items
    is_na = _HELD_OUT == NOT_APPLICABLE
    if "reason" in items.columns:
        items = items.with_columns(
            reason=pl.when(_IS_REPLACED).then(pl.lit(_REASON)).otherwise("reason")
        )
    return items.with_columns(
        met=pl.when(~_IS_REPLACED).then("met").when(~is_na).then(_HELD_OUT == "yes"),
        met_na=pl.when(_IS_REPLACED).then(is_na).otherwise("met_na"),
        gold=pl.when(_HELD_OUT.ne_missing(TAUGHT)).then("gold"),
    )


def replaced_verdicts(items: pl.DataFrame) -> int:
    return items.filter(_IS_REPLACED, pl.col("gold").is_not_null()).height


def taught_tasks(items: pl.DataFrame) -> set[str]:
    return set(items.filter(_HELD_OUT == TAUGHT)["task_id"])


Missing = Literal["exclude", "not-met"]
IS_MISSING = pl.col("met").is_null() & ~pl.col("met_na")


@dataclass(frozen=True, slots=True)
class Spend:
    """What a run's verdicts cost. A call that it shares with another run counts in both."""

    calls: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    cache_write_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def cached_share(self) -> float | None:
        return self.cached_tokens / self.prompt_tokens if self.prompt_tokens else None


# Another tool's lines may give tokens and cost, and count no calls.
_IS_PAID = pl.any_horizontal(pl.col("calls", "prompt_tokens", "completion_tokens") > 0)
SPEND_SUMS = (
    pl.col("calls", "prompt_tokens", "cached_tokens", "completion_tokens").sum(),
    # One call without a price makes the total unknown, not smaller.
    pl.when((pl.col("cost").is_not_null() | ~_IS_PAID).all() & _IS_PAID.any())
    .then(pl.col("cost").sum())
    .alias("cost"),
    pl.col("cache_write_tokens").sum(),
)


@dataclass(frozen=True, slots=True)
class Rubric(MeanScore):
    categories: dict[str, MeanScore]
    violations: dict[str, Violations]
    corrected: Corrected | None
    labels_needed: int | None
    """How many more labelled tasks a corrected score needs; None without a label file."""
    not_applicable: int = 0
    """Criteria whose condition did not arise. They are in no score."""
    passes: PassShares | None = None
    """None unless some task has several attempts."""
    tags: dict[str, MeanScore] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Provenance:
    """What the log says about how the verdicts came to be."""

    served_models: tuple[str, ...] = ()
    rubric_version: str | None = None
    rubric_digest: str | None = None
    dropped: tuple[str, ...] = ()
    stale: int = 0
    """Criteria whose only verdict was on text that has changed since."""
    duplicate_ids: tuple[str, ...] = ()
    unknown_ids: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class RunResult:
    name: str
    run: Run
    dataset: Dataset = field(repr=False)
    items: pl.DataFrame = field(repr=False)
    """A row per criterion of the dataset, in its order.

    `item`, `case` and `task` (indexes), `task_id`, `case_id`, `criterion_id`, `criterion_hash`,
    `category`, `points`, `required`, `violated_when`, `is_ban`, `may_be_ban` (nothing says),
    `has_check`, `gold` (the label that a model is measured by, so null with a check); then `met`,
    `met_na` (not applicable), `exact`,
    `status`, `yes`, `no` and `na` (votes), `call_size`, `shortened`, `clipped_turns`,
    `parts`, `masked`, `served_model`, `held_out`, `probability` (that it is met, where the judge
    gives one; the mean of a vote's samples); and `reason`, `citations` and `error` if the text was
    loaded. `status` is one from the log, `tie`, `unsettled` (a vote that was interrupted) or
    `not_judged`.
    """
    attempts: pl.DataFrame = field(repr=False)
    """The log's lines on the current text, with their `item`."""
    spend: Spend = field(default_factory=Spend)
    provenance: Provenance = field(default_factory=Provenance)
    has_label_file: bool = False
    """False, too, where checks leave the labels no model to measure."""
    unlabelled_in_sample: int = 0
    """Tasks that the label files list but do not label in full."""
    missing: Missing = "exclude"
    clip: Clip = "task"
    labelling: Labelling | None = field(default=None, repr=False)
    """What the label files say about these outputs."""
    evaluation: Evaluation | None = field(default=None, repr=False)
    since: tuple[str, int] = ("", 0)
    """When its system was first evaluated, by any judge, and its place in that evaluation."""
    former_paths: frozenset[Path | None] = field(default=frozenset(), repr=False)
    """Where its responses were first judged, if they have been renamed."""
    doubt: str = ""
    """Why these verdicts may not be about the outputs that are meant. It fails every gate."""
    rewritten: frozenset[str] = field(default=frozenset(), repr=False)
    """The cases that this run has judged another output of, too."""
    edited: frozenset[OtherText] = field(default=frozenset(), repr=False)
    """What else any run has judged under these cases' ids."""
    is_served_elsewhere: bool = False
    """The configured endpoint is not known to serve the model that made it."""
    is_earlier: bool = False
    """It is of an evaluation that the user has named, as that stood."""
    audits: tuple[Audit, ...] = field(default=(), repr=False)
    """Of any judge, on these outputs."""

    @property
    def audit(self) -> Audit | None:
        served = self.provenance.served_models
        return next((each for each in self.audits[::-1] if each.is_of(self.run, served)), None)

    @property
    def recorded(self) -> Evaluation | None:
        """Its evaluation, unless that is only inferred from the log's lines."""
        return self.evaluation if self.evaluation and self.evaluation.is_recorded else None

    @property
    def is_study(self) -> bool:
        """Whether its judge was only tried out."""
        return bool(self.evaluation and self.evaluation.is_study)

    @property
    def judge(self) -> str:
        return self.run.judge_name

    @property
    def judged(self) -> int:
        return self.items["met"].count() + int(self.items["met_na"].sum())

    @property
    def coverage(self) -> float:
        return self.judged / self.items.height

    @property
    def is_complete(self) -> bool:
        return self.judged == self.items.height

    @property
    def judged_by_model(self) -> int:
        return self.items.filter(~IS_MISSING, ~pl.col("exact")).height

    @property
    def shortened(self) -> int:
        return int(self.items["shortened"].sum())

    @property
    def is_on_cut_text(self) -> bool:
        """The benchmark's clipping is part of what it measures, and so does not count."""
        return self.shortened > 0 and not self.dataset.is_release

    @property
    def thin_votes(self) -> int:
        """Verdicts that the samples which failed could still overturn."""
        if self.run.votes == 1:
            return 0
        failed = self.run.votes - pl.sum_horizontal("yes", "no", "na")
        return self.items.filter(~IS_MISSING, ~has_winner(pending=failed)).height

    @property
    def split_votes(self) -> int:
        """Criteria on which the votes that were drawn differ."""
        kinds = pl.sum_horizontal(pl.col("yes", "no", "na") > 0)
        return self.items.filter(kinds > 1).height if self.run.votes > 1 else 0

    def by_case(self, count: str) -> list[int]:
        """Of one of `OF_THE_CASE`, for each case where it is not 0."""
        if not self.items[count].sum():
            return []
        return (
            self.items.filter(pl.col(count) > 0)
            .group_by("case")
            .agg(pl.max(count))[count]
            .to_list()
        )

    @property
    def missing_by_cause(self) -> dict[str, int]:
        if self.is_complete:
            return {}
        causes = self.items.filter(IS_MISSING)["status"].value_counts(sort=True)
        return dict(causes.iter_rows())

    @property
    def against_labels(self) -> pl.DataFrame:
        """The items, where "not applicable" is the wrong answer to a label of yes or no."""
        items = held_out_items(self.items)
        if not items["met_na"].any():
            return items
        return items.with_columns(met=pl.when("met_na").then(~pl.col("gold")).otherwise("met"))

    @cached_property
    def agreement(self) -> Agreement | None:
        score = missing_as_not_met if self.missing == "not-met" else agreement
        return score(self.against_labels, self.dataset.categories)

    @cached_property
    def confidence(self) -> Confidence | None:
        return confidence(self.items)

    @cached_property
    def rubric(self) -> Rubric | None:
        if self.dataset.is_release:
            return None
        cases = case_scores(self.items, self.clip)
        tasks = over_attempts(cases)
        has_attempts = len(self.dataset.cases) > len(self.dataset.tasks)
        sample = self.label_sample
        return Rubric(
            **asdict(mean_score(tasks)),
            categories=category_scores(self.items, self.clip),
            violations=violations(self.items),
            corrected=corrected_score(sample) if sample else None,
            labels_needed=0 if self._lacks_only_verdicts() else self._labels_needed(),
            not_applicable=int(self.items["met_na"].sum()),
            passes=pass_shares(cases) if has_attempts else None,
            tags={
                tag: mean_score(tasks.filter(pl.col("task").is_in(numbers)))
                for tag, numbers in _tasks_by_tag(self.dataset).items()
            },
        )

    def scores_by_task(self) -> dict[str, float]:
        """By task id, for the tasks that have a score."""
        names, tasks = list(self.dataset.tasks), task_scores(self.items, self.clip)
        return {names[task]: score for task, score in tasks["task", "score"].drop_nulls().rows()}

    def paired_with(self, other: "RunResult") -> pl.DataFrame:
        """The items, with the verdicts of another run on the same dataset as `other`."""
        theirs = other.against_labels
        is_taught = pl.lit(theirs["held_out"]).eq_missing(TAUGHT)
        is_compared = ~is_taught & ~pl.col("has_check")
        return self.against_labels.with_columns(other=pl.when(is_compared).then(theirs["met"]))

    @cached_property
    def labelled_scores(self) -> pl.DataFrame:
        """Each task's `judged` score and, in the label sample, its `chance` and people's bounds."""
        sample = self.labelling.sample.tasks if self.labelling else ()
        untaught = set(sample) - taught_tasks(self.items)
        scores = judged_and_human(held_out_items(self.items), self.clip, untaught)
        chances = self.labelling.sample.chances if self.labelling else {}
        return scores.with_columns(
            chance=pl.col("task_id").replace_strict(chances, default=1.0, return_dtype=pl.Float64)
        )

    @property
    def label_sample(self) -> Sample | None:
        """None until the labels can correct the score."""
        return None if self._labels_needed() != 0 else sample_of(self.labelled_scores)

    def _labels_needed(self) -> int | None:
        if not (self.labelling and self.has_label_file):
            return None
        scores = self.labelled_scores
        least = max(2, min(MIN_LABELLED_TASKS, scores.height))
        return max(self.labelling.sample.needed, least - scores["low"].count(), 0)

    def _lacks_only_verdicts(self) -> bool:
        """Labelled tasks that wait for their verdicts need no more labels."""
        if not (self.labelling and self.has_label_file) or self.is_complete:
            return False
        sample, least = self.labelling.sample, min(MIN_LABELLED_TASKS, len(self.dataset.tasks))
        return not sample.needed and len(sample.tasks) >= least


def _tasks_by_tag(dataset: Dataset) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for number, attempts in enumerate(dataset.tasks.values()):
        for tag in attempts[0].tags:
            found.setdefault(tag, []).append(number)
    return dict(sorted(found.items()))


def has_served_model_changed(*results: RunResult) -> bool:
    """For a tuned judge, whether any one member's has."""
    served = {model for result in results for model in result.provenance.served_models}
    return len({model.rpartition(SERVED_AS)[0] for model in served}) < len(served)


def audits_of(results: Sequence[RunResult]) -> list[Audit]:
    return list({id(audit): audit for result in results for audit in result.audits}.values())


def have_same_outputs(*results: RunResult) -> bool:
    """Whether these runs judged the same outputs, and so can differ in the judge alone."""
    return len({result.dataset.outputs_key for result in results}) == 1


def labelled_changes(baseline: RunResult, candidate: RunResult) -> Sample | None:
    """Each task's difference; None unless one sample of tasks is labelled for both."""
    if baseline.label_sample is None or candidate.label_sample is None:
        return None
    changes = changes_between(baseline.labelled_scores, candidate.labelled_scores)
    is_enough = changes["low"].count() >= max(2, min(MIN_LABELLED_TASKS, changes.height))
    return sample_of(changes) if is_enough else None


def narrowed(whole: RunResult, part: RunResult) -> list[RunResult]:
    """`whole` on the items of `part`; nothing if a limit has left some of those out."""
    ids = ["case_id", "criterion_id"]
    wider = whole.items.rename({"item": "was"}).drop("case", "task")
    items = part.items.select("item", "case", "task", *ids).join(
        wider, on=ids, maintain_order="left"
    )
    if items.height < part.items.height:
        return []
    attempts = whole.attempts.rename({"item": "was"})
    attempts = attempts.join(items.select("was", "item"), on="was", maintain_order="left")
    spend = Spend(*attempts.select(SPEND_SUMS).row(0))
    return [replace(whole, dataset=part.dataset, items=items, attempts=attempts, spend=spend)]
