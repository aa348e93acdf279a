"""Tune on a few random tasks, and score the result on all the others.

    OPENBLAS_NUM_THREADS=1 python -m benchmarks.tuning.held_out DATA [--splits N] [--only WORD]

DATA holds `summhay/`, `appraisal/` and `prisma/`; see DATA_LICENSE.md.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.tuning.pools import Pool, recorded, simulated
from ruverbench_cli.analysis.stats.correction import Sample, corrected_score
from ruverbench_cli.analysis.tuning.candidates import (
    Candidate,
    Fitter,
    Matrix,
    alone,
    fit_candidates,
)
from ruverbench_cli.analysis.tuning.search import Choice, choose
from ruverbench_cli.judges.combining import YES, Codes, Stage
from ruverbench_cli.labels.sample import MIN_LABELLED_TASKS

_UNLABELLED_TASKS = 160


@dataclass(frozen=True)
class Scenario:
    name: str
    load: Callable[[], Pool]
    tasks: int
    today: str | None = None


def scenarios(data: Path) -> Iterator[Scenario]:
    summhay, three = (
        partial(recorded, data / "summhay"),
        ["gemini-1.5-pro", "gpt-4o", "claude3-opus"],
    )
    yield Scenario("SummHay, three", partial(summhay, three), 40)
    yield Scenario(
        "SummHay, lexical and gpt-4o", partial(summhay, ["lexical", "gpt-4o"]), 40, "gpt-4o"
    )
    yield Scenario("SummHay, six", summhay, 20, "gpt-4o")
    yield Scenario("appraisal", partial(recorded, data / "appraisal"), 20)
    yield Scenario("prisma", partial(recorded, data / "prisma"), 5, "claude-opus-4-1-20250805")
    world = partial(simulated, np.random.default_rng(1), [0.7, 0.9, 0.9, 1.1], [0.5, -0.4, 0, 0.3])
    yield Scenario("simulated, four", world, 20, "judge 3")
    coins = partial(simulated, np.random.default_rng(2), [0] * 30, [0] * 30)
    yield Scenario("thirty coin flips", coins, 20)


def of_procedure(pool: Pool, labelled: Matrix, rest: Matrix, choice: Choice) -> dict[str, float]:
    chosen = choice.chosen
    true = rest.accuracy(chosen.candidate.outcome(rest).answers)
    reported, (low, high) = labelled.accuracy(chosen.held_out), chosen.interval(labelled)
    figures = {
        "plain judge": rest.accuracy(choice.plain.candidate.outcome(rest).answers),
        "chosen": true,
        "reported": reported,
        "reported less true": reported - true,
        "its absolute size": abs(reported - true),
        "interval covers": low <= true <= high,
        "interval width": high - low,
    }
    costs = [each.candidate.cost(rest, pool.tariff) for each in (chosen, choice.plain)]
    if costs[0].dollars is not None and costs[1].dollars:
        share = figures["cost, of the plain judge's"] = costs[0].dollars / costs[1].dollars
        figures["costs under a twentieth of it"] = share < 1 / 20
    return figures


def of_candidates(pool: Pool, labelled: Matrix, rest: Matrix) -> dict[str, float]:
    """Fixed candidates, whether or not they were chosen."""
    judges = tuple(range(len(pool.names)))
    singles = [pool.table.accuracy(alone(j).outcome(pool.table).answers) for j in judges]
    candidates = {
        "best single judge, with hindsight": alone(int(np.argmax(singles))),
        "fitted panel of all": Fitter(labelled).panel(judges),
    }
    if len(judges) > 2:
        candidates["majority of all"] = Candidate("alone", (Stage(judges, (1.0,) * len(judges)),))
    figures = {}
    if pool.names[0] == "lexical":
        fitted = fit_candidates(labelled, pool.tariff.of_each_judge())
        for share in (0.2, 0.3):
            cascade = candidates[f"cascade at {share}"] = fitted["cascade", "threshold", 0, share]
            figures[f"cascade at {share}, escalated"] = float(cascade.outcome(rest).stages.mean())
    return {n: rest.accuracy(c.outcome(rest).answers) for n, c in candidates.items()} | figures


def of_correction(
    pool: Pool, labelled: Matrix, choice: Choice, generator: np.random.Generator
) -> dict[str, float]:
    """The unlabelled tasks are drawn with replacement, so that the pool is the population."""
    if len(np.unique(labelled.task)) < MIN_LABELLED_TASKS:
        return {}
    truth = _task_scores(pool.table, pool.table.gold).mean()
    judged = _task_scores(pool.table, choice.chosen.candidate.outcome(pool.table).answers)
    step = float(np.mean(1 / np.unique(labelled.task, return_counts=True)[1]))
    sample = Sample(
        _task_scores(labelled, labelled.gold),
        _task_scores(labelled, choice.chosen.held_out),
        generator.choice(judged, _UNLABELLED_TASKS),
        step,
    )
    low, high = corrected_score(sample).interval
    return {"corrected score covers": low <= truth <= high, "its width": high - low}


def _task_scores(table: Matrix, answers: Codes) -> np.ndarray:
    task = np.unique(table.task, return_inverse=True)[1]
    return np.bincount(task, answers == YES) / np.bincount(task)


def report(scenario: Scenario, splits: int) -> None:
    pool, generator = scenario.load(), np.random.default_rng(0)
    today = pool.names.index(scenario.today) if scenario.today else None
    figures: defaultdict[str, list[float]] = defaultdict(list)
    outcomes: Counter[str] = Counter()
    for _ in range(splits):
        labelled, rest = pool.split(generator, scenario.tasks)
        choice = choose(labelled, pool.tariff, today, None)
        outcomes[choice.reason if choice.keeps_plain else choice.chosen.candidate.kind] += 1
        found = of_candidates(pool, labelled, rest) | of_procedure(pool, labelled, rest, choice)
        for name, value in (found | of_correction(pool, labelled, choice, generator)).items():
            figures[name].append(value)
    print(f"\n{scenario.name}: {scenario.tasks} labelled tasks, {splits} splits; %, with its SE")
    for name, values in figures.items():
        error = 100 * np.std(values) / np.sqrt(len(values))
        print(f"  {name:36} {100 * np.mean(values):6.2f}  {error:.2f}")
    print(f"  {dict(outcomes.most_common())}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--splits", type=int, default=200)
    parser.add_argument("--only", default="", help="the scenarios with this in their name")
    arguments = parser.parse_args()
    for each in scenarios(arguments.data):
        if arguments.only in each.name:
            report(each, arguments.splits)
