from typing import Annotated

from ruverbench_cli.analysis import comparison
from ruverbench_cli.analysis.gates import regression_gates
from ruverbench_cli.analysis.ranking import leaderboards
from ruverbench_cli.analysis.results.latest import in_baseline_order
from ruverbench_cli.analysis.slices import find_field, slice_changes
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option, small_share
from ruverbench_cli.cli.output import Junit, Out, Output
from ruverbench_cli.cli.reading import ByField, Reading
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.report.comparisons import comparison_document
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.screen import Steps

app = new_app()


@command(
    app,
    "compare --labels labels.csv",
    "compare --baseline old --fail-on-regression",
    "compare --run v1 --run v2 --show 5",
)
def compare(
    *,
    reading: Reading,
    baseline: Annotated[
        str | None, option("Data", "Compare every run with this run or evaluation.", metavar="NAME")
    ] = None,
    by: ByField = None,
    fail_on_regression: Annotated[
        bool,
        option(
            "Gates", "Fail on a significant drop, or one over 5 points.", "--fail-on-regression"
        ),
    ] = False,
    max_drop: Annotated[
        float | None,
        option(
            "Gates", "Fail on any larger drop, as 0.02 or 2%.", parser=small_share, metavar="SHARE"
        ),
    ] = None,
    junit: Junit = None,
    show: Annotated[
        int | None,
        option("Output", "List this many flips with their reasons (0 is all).", min=0, metavar="N"),
    ] = None,
    output: Output,
    out: Out = None,
) -> None:
    """Test paired differences: between judges on the same outputs, or systems under one judge.

    Without --baseline, it is the system called baseline, base, old or before; or else the one that
    was evaluated first. An evaluation goes by its `judge --name`. With --labels, the difference is
    corrected for the judge's errors. Gates are on the whole, also with --by.
    """
    is_gated = fail_on_regression or max_drop is not None
    with output.even_without_logs("comparisons", reading.inputs([]), out, junit):
        if is_gated:
            results = reading.gated(text=True, at_least=2, baseline=baseline)
        else:
            results = reading.results(text=True, baseline=baseline)
    output.check(reading.inputs(results), out, junit)
    field = None if by is None else find_field(results, by)
    found = comparison.compare(in_baseline_order(results), baseline)
    if not found.pairs and not is_gated:
        raise UsageError("no two runs are comparable. " + " ".join(found.warnings))
    of_judges = len(reading.run or ()) > 1 or (
        baseline is not None and not any(baseline == r.run.system for r in results)
    )
    gates = regression_gates(found, fail_on_regression, max_drop, of_judges) if is_gated else []
    opening = openings(leaderboards(results), found.pairs)
    sliced = slice_changes(found.pairs, field) if field else []
    steps = Steps([*reading.steps.arguments, *(["--baseline", baseline] if baseline else [])])
    document = comparison_document(found, opening, steps, show, sliced)
    output.emit_gated(document, gates, out, junit)
