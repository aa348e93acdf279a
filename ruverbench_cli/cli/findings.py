from pathlib import Path
from typing import Annotated

from ruverbench_cli.analysis.findings import findings_of
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import Out, Output, write_junit
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.report.findings import findings_document, rule_gates, run_gate

app = new_app()


@command(
    app,
    "findings --since 1d",
    "findings --criterion r3 --show 0",
    "findings --labels labels.csv --save findings.md",
    "findings --required --fail",
)
def findings(
    *,
    reading: Reading,
    criterion: Annotated[
        list[str] | None, option("Rules", "Only the rule with this id; repeatable.", metavar="ID")
    ] = None,
    required: Annotated[
        bool, option("Rules", "Only the required rules, and any --criterion.", "--required")
    ] = False,
    fail: Annotated[
        bool, option("Gates", "Exit with 1 on a finding, or a verdict that is missing.", "--fail")
    ] = False,
    junit: Annotated[
        Path | None, option("Gates", "Write JUnit XML, with a test for each rule.", metavar="FILE")
    ] = None,
    show: Annotated[
        int | None,
        option("Output", "Every broken rule, with this many logs (0 is all).", min=0, metavar="N"),
    ] = None,
    output: Output,
    out: Out = None,
) -> None:
    """List the rules that were broken, the most broken first, with each log, turn and quote.

    A rule is broken where it is not met, or met if its points are negative. A person's label
    overrules any verdict. Rules that lack verdicts or never applied are listed too. The terminal
    shows a few of the latest logs; --verbose and every other format have them all.
    """
    with output.even_without_logs("findings", reading.inputs([]), out, junit):
        results = reading.gated(text=True) if fail or junit else reading.results(text=True)
    output.check(reading.inputs(results), out, junit)
    runs = findings_of(results, criterion or (), required)
    if junit:
        write_junit(junit, [gate for run in runs for gate in rule_gates(run)])
    document = findings_document(runs, reading.steps, show)
    output.emit_gated(document, list(map(run_gate, runs)) if fail else [], out, None)
