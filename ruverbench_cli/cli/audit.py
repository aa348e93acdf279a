from collections.abc import Sequence
from functools import partial
from typing import Annotated

import typer

from ruverbench_cli.analysis.audit.probes import DEFAULT_SIZE, draw_probes
from ruverbench_cli.analysis.results.audits import LEAST_ANSWERS, keep
from ruverbench_cli.analysis.results.loading import results_of
from ruverbench_cli.benchmark.catalog import narrow, no_logs
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.judging import Judging
from ruverbench_cli.cli.options import DEFAULT_LOG, Prompting, SeveralModels, option
from ruverbench_cli.cli.output import Junit, Output, say, with_gates, write_junit
from ruverbench_cli.cli.running import (
    MISSING_VERDICTS,
    announce_judges,
    drive,
    print_estimate,
    senders_of,
)
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.judges.registry import open_judge
from ruverbench_cli.report.audit import audit_document, audit_gates
from ruverbench_cli.report.document import counted
from ruverbench_cli.runs.plan import Assignment, store_for
from ruverbench_cli.runs.runner import run_assignments
from ruverbench_cli.runs.store import Store, beside

app = new_app()
_MOST_SIZE = 500


@command(
    app,
    "audit --checklist rules.md --responses logs/ --dry-run",
    "audit --tasks tasks.yaml --model gpt-5.4 --max-cost 2",
)
def audit(
    *,
    judging: Judging,
    size: Annotated[
        int,
        option(
            "Probes",
            "Plant breaches in this many logs.",
            min=LEAST_ANSWERS,
            max=_MOST_SIZE,
            metavar="N",
            show_default=True,
        ),
    ] = DEFAULT_SIZE,
    probe_seed: Annotated[
        int, option("Probes", "Draw other probes.", min=0, max=2**32, metavar="N")
    ] = 0,
    model: SeveralModels,
    prompting: Prompting,
    out: options.Log = DEFAULT_LOG,
    junit: Junit = None,
    output: Output,
) -> None:
    """Test a judge on your own logs, with no labels, and say what it is blind to.

    Code plants breaches, look-alikes, false claims and notes to the grader in copies of the logs,
    so each answer is known. Exits with 1 unless the judge passes. The probes are kept beside the
    log, and enter no score; `score` and `report` show the outcome.
    """
    each_settings = judging.each_settings(model, prompting)
    settings, log = each_settings[0], beside(out, "probes")
    output.check([*judging.inputs, out, log], junit)
    judges = [open_judge(each) for each in each_settings]
    datasets = judging.datasets(settings)
    if empty := [each for each in datasets if not each.cases]:
        raise UsageError(no_logs(empty))
    drawn = [
        draw_probes(narrow(each, settings.limit), size, probe_seed, settings.images)
        for each in datasets
    ]
    pairs = [(Assignment(judge, probes.dataset), probes) for judge in judges for probes in drawn]
    assignments = [assignment for assignment, _ in pairs]
    announce_judges(settings, assignments, log)
    for probes in drawn:
        logs = counted(len({case.id for case, _ in probes.questions.values()}), "output")
        name = probes.source.system or probes.source.name
        say(f"Probes: {counted(probes.dataset.size, 'question')}, made from {logs} of {name}")
    if model.dry_run:
        print_estimate(assignments, log, output)
        return
    if not log.exists():
        write_file(log, b"", private_as=out)
    elif out.exists():
        _doubt_served_models(assignments, store_for(assignments, out), store_for(assignments, log))
    tally, store = drive(partial(run_assignments, assignments, log), senders_of(assignments))
    results = results_of(store, assignments, settings, text=True)
    audits = [probes.audit(result) for (_, probes), result in zip(pairs, results, strict=True)]
    keep(audits, store)
    gates = audit_gates(audits)
    if junit:
        write_junit(junit, gates)
    output.emit(with_gates(audit_document(audits), gates))
    outcomes = {each.outcome for each in audits}
    if "failed" not in outcomes and "incomplete" in outcomes:
        raise tally.stop_cause or typer.Exit(MISSING_VERDICTS)
    if outcomes != {"passed"}:
        raise typer.Exit(1)


def _doubt_served_models(assignments: Sequence[Assignment], scores: Store, probes: Store) -> None:
    """Where `judge` has met another model than the probes did, the endpoint is asked again."""
    with probes.held():
        for asker in (asker for each in assignments for asker in each.judge.askers):
            if scores.served.at_address(asker) not in {None, probes.served.at_address(asker)}:
                probes.learn_served(asker, None)
