"""A weighted panel of given judges, for `strategy panel` to set beside their majority."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.tuning.candidates import Fitter
from ruverbench_cli.analysis.tuning.gathering import gather
from ruverbench_cli.analysis.tuning.search import folds_of, has_enough_labels
from ruverbench_cli.judges.rule import MISSING


@dataclass(frozen=True, slots=True)
class FittedPanel:
    held_out_bacc: float
    interval: Interval | None
    coverage: float
    weights: dict[str, float]
    bias: float


def fitted_panel(members: Sequence[RunResult]) -> FittedPanel | None:
    material = gather(members, {}, keeps_gaps=True)
    table, judges = material.table, range(len(material.judges))
    if not has_enough_labels(table):
        return None
    folds, held_out = folds_of(table), np.zeros(len(table.gold), np.int8)
    for is_held in (folds == fold for fold in np.unique(folds)):
        panel = Fitter(table.rows(~is_held)).panel(judges)
        held_out[is_held] = panel.outcome(table.rows(is_held)).answers
    (stage,) = Fitter(table).panel(judges).stages
    weights = dict(zip(stage.members, stage.weights, strict=True))
    # A missing verdict counts as it does for the members and their majority.
    is_scored = (held_out != MISSING) | (members[0].missing == "not-met")
    scored, answers = table.rows(is_scored), held_out[is_scored]
    if not has_enough_labels(scored):
        return None
    return FittedPanel(
        scored.accuracy(answers),
        scored.interval(answers),
        float((held_out != MISSING).mean()),
        {judge.name: weights.get(at, 0.0) for at, judge in enumerate(material.judges)},
        stage.bias,
    )
