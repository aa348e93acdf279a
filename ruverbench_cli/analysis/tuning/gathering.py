"""What tuning works on: the stored judges that take part, their verdicts, and their prices."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult, held_out_items
from ruverbench_cli.analysis.stats.intervals import Floats, Indexes
from ruverbench_cli.analysis.tuning.candidates import Matrix, Tariff
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import ANSWERED, PANEL, TUNED, Case, Criterion, Dataset, Label, Run
from ruverbench_cli.core.settings import Price, Settings
from ruverbench_cli.judges.combining import Flags, Reads, signal
from ruverbench_cli.judges.view import SECTIONS, View
from ruverbench_cli.models.calls import Usage, estimate_tokens
from ruverbench_cli.models.prices import own_cost
from ruverbench_cli.models.traits import TYPICAL_REPLY_TOKENS

log = logging.getLogger(__name__)

NO_LABELS = "tuning needs labels on these outputs: give --labels, or run `review` to make some"
_LEAST_COVERAGE = 0.75
_LEAST_WITH_PROBABILITY = 0.95
_ITEM = ["outputs", "case_id", "criterion_id"]
_ANSWER = ["met", "met_na", "probability", "yes", "no", "na", "status"]
_IS_UNHEARD = pl.col("status").is_in(["not_judged", "error", "unsettled"]).fill_null(True)


@dataclass(frozen=True)
class StoredJudge:
    """One judge with its settings, over every system whose outputs are labelled."""

    name: str
    results: list[RunResult]
    reads: Reads
    draws_all: bool
    is_cost_estimated: bool
    coverage: float
    """Of the labelled items."""
    unheard: int
    """The labelled items that running it again would ask about. Another tool's gaps are final."""

    @property
    def run(self) -> Run:
        return self.results[0].run

    @property
    def endpoint(self) -> str:
        """Where it last answered, without any query. Empty if the log does not say."""
        lines = self.results[-1].attempts.filter(pl.col("status").is_in(ANSWERED))
        return str(next(filter(None, lines["endpoint"].reverse()), ""))


@dataclass(frozen=True)
class Labelled:
    """What a row of the table is about."""

    dataset: Dataset
    case: Case
    criterion: Criterion

    @property
    def label(self) -> Label:
        return self.dataset.gold[self.case.id, self.criterion.id]


@dataclass(frozen=True)
class Material:
    judges: list[StoredJudge]
    items: list[Labelled]
    table: Matrix
    tariff: Tariff
    left_out: list[StoredJudge]
    """The judges that lack too many of the labelled items."""
    set_aside: int
    """The labelled items that are not in the table, since a judge has yet to be heard on them."""

    def rows(self, chosen: Flags) -> Self:
        items = [item for item, is_kept in zip(self.items, chosen, strict=True) if is_kept]
        return replace(self, items=items, table=self.table.rows(chosen))


def taking_part(results: Sequence[RunResult], context: tuple[str, ...] = ()) -> list[RunResult]:
    """The plain judges' runs on one labelled set of tasks, all shown the same `context`."""
    labelled = [result for result in results if result.items["gold"].count()]
    if not labelled:
        raise UsageError(NO_LABELS)
    suites = {(r.dataset.name, r.dataset.tasks_path, r.dataset.checklist_path) for r in labelled}
    if len(suites) > 1:
        names = ", ".join(sorted(str(tasks or name) for name, tasks, _ in suites))
        raise UsageError(f"there are labels on {names}; choose one with --tasks or --domain")
    plain = [r for r in labelled if r.run.prompt_style != TUNED and r.run.prompt_hash != PANEL]
    contexts = {result.run.context for result in plain}
    if len(contexts) == 1 and not context:
        return plain
    if others := dict.fromkeys(r.name for r in plain if r.run.context != context):
        log.warning("left out, as they were judged with another --context: %s", ", ".join(others))
    if not (kept := [result for result in plain if result.run.context == context]):
        raise UsageError("no plain judge has been run on these outputs; give --try MODEL")
    return kept


def gather(
    results: Sequence[RunResult],
    prices: Mapping[str, Price],
    without_tasks: frozenset[str] = frozenset(),
    *,
    keeps_gaps: bool = False,
) -> Material:
    """With `keeps_gaps`, no judge and no item is left out for lack of verdicts."""
    outputs = {key: n for n, key in enumerate(dict.fromkeys(map(_outputs_key, results)))}
    groups = _by_judge(results)
    frames = {
        name: pl.concat(_labelled(each, outputs[_outputs_key(each)]) for each in own).filter(
            ~pl.col("task_id").is_in(without_tasks)
        )
        for name, own in groups.items()
    }
    rows = pl.concat(frames.values()).unique(_ITEM, maintain_order=True).drop(_ANSWER)
    answers = {
        name: rows.join(frame[*_ITEM, *_ANSWER], on=_ITEM, how="left", maintain_order="left")
        for name, frame in frames.items()
    }
    stored = [_stored(name, groups[name], answers[name], prices) for name in groups]
    least = 0 if keeps_gaps else _LEAST_COVERAGE
    judges = [judge for judge in stored if judge.coverage >= least]
    # A call that failed or was never made is no answer, right or wrong, to fit or to score.
    is_heard = np.full(rows.height, bool(judges))
    for judge in judges:
        if judge.unheard and not keeps_gaps:
            is_heard &= ~answers[judge.name].select(_IS_UNHEARD).to_series().to_numpy()
    if not is_heard.any():
        raise UsageError(
            f"no judge has verdicts on {_LEAST_COVERAGE:.0%} of the labelled criteria, or the "
            "judges have none in common; run `judge` again, or give --try MODEL"
        )
    rows = rows.filter(is_heard)
    answers = {name: frame.filter(is_heard) for name, frame in answers.items()}
    datasets = {outputs[_outputs_key(each)]: each.dataset for each in _smallest_first(results)}
    items = [
        Labelled(datasets[at], datasets[at].by_id[case], datasets[at].criterion(case, name))
        for at, case, name in rows[_ITEM].iter_rows()
    ]
    table = Matrix(
        np.column_stack([_signal("verdict", answers[judge.name]) for judge in judges]),
        np.column_stack([_signal(judge.reads, answers[judge.name]) for judge in judges]),
        np.column_stack([answers[judge.name]["met_na"].fill_null(False) for judge in judges]),
        rows["gold"].to_numpy(),
        *(_numbered(rows, key) for key in (["category"], ["task_id"], _ITEM[:2])),
    )
    cases = dict(sorted(zip(table.output.tolist(), items, strict=True), key=lambda pair: pair[0]))
    tariff = _tariff(judges, list(cases.values()), prices)
    left_out = [judge for judge in stored if judge.coverage < least]
    return Material(judges, items, table, tariff, left_out, int((~is_heard).sum()))


def todays_judge(material: Material, baseline: str | None, configured: Settings) -> int | None:
    """The one that is named, or configured, or the only one that was not merely tried."""
    judges = [*material.judges, *material.left_out]
    today = _todays(judges, baseline, configured)
    if today is not None and today >= len(material.judges):
        raise UsageError(
            f"today's judge, {judges[today].name}, has verdicts on only "
            f"{judges[today].coverage:.0%} of the labelled criteria; fill them in with `judge` or "
            "--try, or name another --baseline"
        )
    return today


def _todays(
    judges: Sequence[StoredJudge], baseline: str | None, configured: Settings
) -> int | None:
    if baseline is not None:
        if len(found := _called(judges, baseline)) != 1:
            names = ", ".join(repr(judge.name) for judge in judges)
            raise UsageError(f"--baseline {baseline}: name one of the judges {names}")
        return found[0]
    if (model := configured.alias or configured.model) and len(
        found := _called(judges, model)
    ) == 1:
        return found[0]
    used = [at for at, judge in enumerate(judges) if not all(r.is_study for r in judge.results)]
    return used[0] if len(used) == 1 else None


def _called(judges: Sequence[StoredJudge], name: str) -> list[int]:
    exact = [at for at, judge in enumerate(judges) if name in {judge.name, judge_label(judge.run)}]
    return exact or [at for at, j in enumerate(judges) if name in {j.run.alias, j.run.judge}]


def _outputs_key(result: RunResult | Labelled) -> tuple[object, ...]:
    return result.dataset.outputs_key


def _smallest_first(results: Sequence[RunResult]) -> list[RunResult]:
    return sorted(results, key=lambda result: len(result.dataset.cases))


def _by_judge(results: Sequence[RunResult]) -> dict[str, list[RunResult]]:
    """Another tool's files may hold two runs of one name on the same outputs; those stay two."""
    seen: Counter[object] = Counter()
    groups: dict[tuple[Run, int], list[RunResult]] = {}
    for result in results:
        place = result.run.grader, _outputs_key(result)
        seen[place] += 1
        groups.setdefault((result.run.grader, seen[place]), []).append(result)
    labels = Counter(judge_label(grader) for grader, _ in groups)
    models = Counter(grader.judge_name for grader, _ in groups)
    named: dict[str, list[RunResult]] = {}
    for (grader, _), own in groups.items():
        name = grader.judge_name
        if models[name] > 1:
            name = judge_label(grader)
        if labels[judge_label(grader)] > 1:
            name += f" [{Path(own[0].run.source_file).stem or grader.prompt_hash[:6]}]"
        named[f"{name} #{len(named) + 1}" if name in named else name] = own
    return named


def _labelled(result: RunResult, outputs: int) -> pl.DataFrame:
    kept = ["task_id", *_ITEM[1:], "category", "gold", *_ANSWER]
    return held_out_items(result.items).drop_nulls("gold").select(*kept, outputs=outputs)


def _coverage(answers: pl.DataFrame) -> float:
    """A tied vote is an answer here, since a threshold can decide it."""
    is_answer = pl.col("met").is_not_null() | pl.col("met_na") | (pl.col("status") == "tie")
    return float(answers.select(is_answer.fill_null(False).mean()).item() or 0)


def _stored(
    name: str, results: list[RunResult], answers: pl.DataFrame, prices: Mapping[str, Price]
) -> StoredJudge:
    run, judged = results[0].run, answers.drop_nulls("met")
    reads: Reads = "votes" if run.votes > 1 else "verdict"
    if judged["probability"].count() >= max(1, _LEAST_WITH_PROBABILITY * judged.height):
        reads = "probability"
    # Among unanimous votes, sampling that stops early never reaches the last sample.
    unanimous = judged.filter(pl.min_horizontal("yes", "no") == 0)
    drawn = unanimous.select((pl.max_horizontal("yes", "no") == run.votes).mean()).item()
    is_estimated = _price(run, prices) is not None and not _has_usage(results[0])
    draws_all = run.votes > 2 and (drawn or 0) > 0.5
    unheard = 0 if run.source_file else answers.filter(_IS_UNHEARD).height
    return StoredJudge(name, results, reads, draws_all, is_estimated, _coverage(answers), unheard)


def _signal(reads: Reads, answers: pl.DataFrame) -> Floats:
    is_final = pl.col("status").is_in(["ok", "tie"])
    columns = answers.select(pl.when(is_final).then(pl.col("met", "probability", "yes", "no")))
    return signal(reads, *columns.cast(pl.Float64).to_numpy().T)


def _numbered(rows: pl.DataFrame, key: list[str]) -> Indexes:
    return rows.select(pl.struct(key).rank("dense") - 1).to_series().to_numpy().astype(np.intp)


def _price(run: Run, prices: Mapping[str, Price]) -> Price | None:
    return prices.get(run.alias) or prices.get(run.judge)


def _tariff(
    judges: Sequence[StoredJudge], outputs: Sequence[Labelled], prices: Mapping[str, Price]
) -> Tariff:
    columns, places = [], [(_outputs_key(each), each.case.id) for each in outputs]
    for judge in judges:
        found: dict[object, _Bill] = {}
        for result in judge.results:
            key = _outputs_key(result)
            cases = {name for own, name in places if own == key}
            own = bills(result, cases & result.dataset.by_id.keys(), _price(judge.run, prices))
            found |= {(key, name): bill for name, bill in own.items()}
        # An output that the judge missed is taken to cost what its others did.
        typical = np.mean(list(found.values()), axis=0) if found else _UNKNOWN
        columns.append([found.get(place, typical) for place in places])
    opening, each_call, call_size = np.array(columns, float).T
    criteria = np.array([sum(not c.check for c in each.case.criteria) for each in outputs], float)
    return Tariff(opening, each_call, call_size, criteria)


# What it costs to ask a judge about some of an output's criteria.

_Bill = tuple[float, float, float]
"""The `opening`, `each_call` and `call_size` of a `Tariff`."""
_UNKNOWN: _Bill = (np.nan, np.nan, 1.0)

_TOKENS = ("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")


def _has_usage(result: RunResult) -> bool:
    """Another tool's lines may say nothing of their calls."""
    return not _calls(result).is_empty()


def bills(result: RunResult, cases: set[str], price: Price | None) -> dict[str, _Bill]:
    """By case id. Empty where the price of a call that was answered is unknown."""
    if not _has_usage(result):
        return {name: _from_text(result.dataset.by_id[name], price) for name in cases if price}
    calls = _calls(result).join(result.items["item", "case_id"], on="item")
    # Another tool's line without a verdict may share a call that was billed.
    unpaid = ["not_judged"] if result.run.source_file else ["not_judged", "error"]
    judged = result.items.filter(~pl.col("status").is_in(unpaid), has_check=False)
    sizes = dict(judged["case_id"].value_counts().iter_rows())
    calls = calls.filter(pl.col("case_id").is_in(cases & sizes.keys()))
    by_case = calls.group_by("case_id").agg("cost", *_TOKENS)
    found = {}
    for name, costs, *tokens in by_case.iter_rows():
        usages = list(map(Usage, *tokens))
        if price and None in costs:
            costs = [own_cost(price, "", each) for each in usages]
        if None in costs:
            return {}
        found[name] = _bill(costs, [each.cached_tokens for each in usages], sizes[name], result)
    return found


def _calls(result: RunResult) -> pl.DataFrame:
    """The lines that carry a call's usage. A failure that was not billed is no call."""
    is_billed = (pl.sum_horizontal(_TOKENS) > 0) | (pl.col("cost").fill_null(0) > 0)
    is_free = pl.col("met").is_not_null() & (
        pl.col("cost").is_not_null() & (pl.col("cost").sum() == 0)
    )
    is_unreported = pl.col("met").is_not_null() & (pl.col("calls") > 0)
    # Two logs may both hold an answer, and a run needs it once.
    is_answer = pl.col("status").cast(pl.String).is_in(ANSWERED)
    is_needed = ~is_answer | pl.struct("item", "sample", is_answer).is_last_distinct()
    return result.attempts.filter(is_needed, is_billed | is_free | is_unreported, exact=False)


def _bill(costs: list[float], cached: list[int], criteria: int, result: RunResult) -> _Bill:
    opening = 0.0
    if any(cached) and len(costs) > 1:
        coldest = costs[int(np.argmin(cached))]
        opening = max(0.0, coldest - (sum(costs) - coldest) / (len(costs) - 1))
    # Votes make several calls of one, and another tool may not say how many criteria share one.
    size = max(result.run.batch_size, -(-criteria // len(costs)))
    return opening, (sum(costs) - opening) / -(-criteria // size), size


def _from_text(case: Case, price: Price) -> _Bill:
    """A call for each criterion, with nothing cached."""
    view = View(case)
    if not view.work.output:
        return _UNKNOWN
    texts = (*map(view.plain, SECTIONS), case.criteria[0].text)
    usage = Usage(sum(map(estimate_tokens, texts)), completion_tokens=TYPICAL_REPLY_TOKENS)
    return 0.0, own_cost(price, "", usage), 1.0
