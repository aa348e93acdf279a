import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from ruverbench_cli.analysis.findings import findings_of
from ruverbench_cli.analysis.ranking import leaderboards
from ruverbench_cli.analysis.results.judged_text import with_masked_reasons
from ruverbench_cli.analysis.results.loading import results_of, with_audits
from ruverbench_cli.benchmark.catalog import narrow
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.judging import Judging
from ruverbench_cli.cli.options import DEFAULT_LOG, Prompting, SeveralModels, option
from ruverbench_cli.cli.output import Output, refuse_overwriting, say
from ruverbench_cli.cli.process import run_interruptibly
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.cli.running import announce, drive, finish, print_estimate, senders_of
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.judges.checks import Checker
from ruverbench_cli.judges.registry import open_judge
from ruverbench_cli.report.document import counted
from ruverbench_cli.report.findings import with_broken_rules
from ruverbench_cli.report.scores import score_document
from ruverbench_cli.runs.batch_jobs import as_submitted, export_requests, import_results
from ruverbench_cli.runs.plan import Assignment
from ruverbench_cli.runs.runner import run_assignments
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

app = new_app()
_LARGE = "Large runs"


@dataclass(frozen=True)
class Route:
    batch_api: Annotated[bool, option(_LARGE, "Use the provider's Batch API.", "--batch-api")] = (
        False
    )
    no_wait: Annotated[
        bool, option(_LARGE, "With --batch-api: submit or collect, then exit.", "--no-wait")
    ] = False
    export_batch: Annotated[
        Path | None, option(_LARGE, "Write the requests, for vllm run-batch.", metavar="FILE")
    ] = None
    import_batch: Annotated[
        list[Path] | None, option(_LARGE, "Store the results of such a file.", metavar="FILE")
    ] = None
    shard: Annotated[
        str | None, option(_LARGE, "Only part i of n, by case, from 1/n.", metavar="I/N")
    ] = None

    def __post_init__(self) -> None:
        if sum(map(bool, [self.batch_api, self.export_batch, self.import_batch])) > 1:
            raise UsageError("give only one of --batch-api, --export-batch and --import-batch")
        if self.no_wait and not self.batch_api:
            raise UsageError("--no-wait goes with --batch-api")

    @property
    def is_batch(self) -> bool:
        return bool(self.batch_api or self.export_batch or self.import_batch)

    @property
    def part(self) -> tuple[int, int]:
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", self.shard or "1/1")
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"--shard {self.shard}: write it as i/n, with i from 1 to n")
        return int(match[1]), int(match[2])

    async def run(self, assignments: list[Assignment], out: Path, tally: Tally) -> Store:
        if self.batch_api:
            from ruverbench_cli.runs.batch_jobs import run_batch_jobs

            return await run_batch_jobs(assignments, out, tally, wait=not self.no_wait)
        if self.import_batch:
            return await import_results(assignments, out, tally, self.import_batch)
        return await run_assignments(assignments, out, tally)


@command(
    app,
    "judge --checklist starter --responses logs/ --since 1d",
    "judge --checklist AGENTS.md --responses logs/ --dry-run",
    "judge --tasks tasks.yaml --responses a.jsonl --responses b.jsonl",
    "judge --domain agenticcoding --model gpt-5.4 --max-cost 5",
)
def judge(
    *,
    judging: Judging,
    model: SeveralModels,
    all_votes: Annotated[
        bool, option("Judging", "Draw all K, even once settled.", "--all-votes")
    ] = False,
    prompting: Prompting,
    route: Route,
    name: Annotated[
        str | None, option("Output", "A name for this evaluation, for `history`.", metavar="TEXT")
    ] = None,
    out: options.Log = DEFAULT_LOG,
    output: Output,
) -> None:
    """Ask a judge about every criterion, append the verdicts to the log, and print the score.

    With a checklist, it leads with the rules broken most. The same command resumes, and sends only
    what is missing. With no model set, the embedded judge runs: --model local, a small model that
    needs no key. local:FILE.gguf runs your own. --model FILE.toml runs the judge that `tune` wrote.
    """
    each_settings = judging.each_settings(model, prompting)
    if len(each_settings) > 1 and route.is_batch:
        raise UsageError("a batch is for one judge; run it once for each --model, with one --out")
    settings = each_settings[0]
    inputs = [*judging.inputs, *(route.import_batch or ())]
    refuse_overwriting([out], inputs)
    refuse_overwriting([route.export_batch], [*inputs, out])
    output.check([*inputs, out])
    judges, part = [open_judge(each, all_votes) for each in each_settings], route.part
    datasets = judging.datasets(settings, Checker(settings.mask))
    has_logs = bool(datasets[0].cases)
    datasets = [narrow(dataset, settings.limit, part) for dataset in datasets]
    assignments = [
        Assignment(each, dataset, name=name or "")
        for each in judges
        for dataset in datasets
        if dataset.needs_model or each is judges[0]
    ]
    announce(settings, assignments, out)
    if has_logs and not assignments[0].dataset.cases:
        say("This shard has no cases.")
    elif model.dry_run:
        print_estimate(assignments, out, output, batch=route.batch_api, with_savings=True)
    elif route.export_batch:
        written = run_interruptibly(export_requests(assignments, out, route.export_batch))
        for path, count in written.items():
            say(f"Wrote {counted(count, 'request')} to {path}.")
    else:
        if route.is_batch:
            assignments = list(as_submitted(assignments, out, route.import_batch or ()))
        senders = [] if route.import_batch else senders_of(assignments)
        tally, store = drive(partial(route.run, assignments, out), senders)
        with output.even_without_logs("runs", [*inputs, out], None, None):
            results = results_of(store, assignments, settings, text=bool(judging.checklist))
        results = with_audits(results, [out])
        steps = Reading([out], limit=judging.limit, data_dir=judging.data_dir).steps
        document = score_document(
            leaderboards(results), results, None if judging.checklist else steps
        )
        if judging.checklist:
            found = findings_of(list(map(with_masked_reasons, results)))
            document = with_broken_rules(document, found, steps)
        output.emit(document)
        finish(tally, results)
