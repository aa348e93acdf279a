import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from ruverbench_cli.analysis.panel import panels, save_panels
from ruverbench_cli.analysis.results.labelled import labelled_part
from ruverbench_cli.analysis.results.loading import results_of
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.strategies import (
    STYLES,
    Study,
    batch_studies,
    prompt_studies,
    vote_studies,
)
from ruverbench_cli.benchmark.catalog import load_judgeable, narrow
from ruverbench_cli.benchmark.release import DOMAINS, Release
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import DEFAULT_LOG, ModelOptions, Prompting, option
from ruverbench_cli.cli.output import Output, refuse_overwriting, say
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.cli.running import announce, drive, finish, print_estimate, senders_of
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.core.settings import MAX_VOTES, Settings
from ruverbench_cli.judges.registry import plain_judge
from ruverbench_cli.report.caveats import caveats_of, dataset_caveats
from ruverbench_cli.report.strategies import panel_document, studies_document
from ruverbench_cli.runs.plan import Assignment
from ruverbench_cli.runs.runner import run_assignments

app = new_app(
    "Study which prompt, batch size, vote count or panel is worth its cost. Studies share the "
    "log with `judge`, so they resume, reuse calls and reprint for free.",
    "strategy vote --k 5 --domain sample --model lexical",
)


@dataclass(frozen=True)
class Benchmark:
    domain: options.Domain = None
    full: Annotated[bool, option("Data", "Whole domains, not their subsets.", "--full")] = False
    subset: Annotated[bool, option("Data", "The fixed subsets (default).", "--subset")] = False
    tasks: options.Tasks = None
    responses: options.Responses = None
    checklist: options.Checklist = None
    context: options.Context = None
    labels: options.Labels = None
    limit: options.Limit = None
    data_dir: options.DataDir = None
    out: options.Log = DEFAULT_LOG

    def datasets(self, settings: Settings) -> list[Dataset]:
        if self.full and self.subset:
            raise UsageError("give --full or --subset, not both")
        if len(self.responses or ()) > 1:
            raise UsageError("labels describe one system's outputs; give one --responses")
        is_own = bool(self.tasks or self.checklist)
        release, subset = Release(settings.data_dir), not self.full and not is_own
        files = (self.tasks, self.responses or (), subset, self.checklist, self.context or ())
        datasets = [
            dataset
            for domain in ([self.domain] if self.domain or is_own else DOMAINS)
            for dataset in load_judgeable(release, domain, *files)
        ]
        datasets = [
            narrow(labelled_part(each, self.labels or (), [self.out]), settings.limit)
            for each in datasets
        ]
        if not all(dataset.gold for dataset in datasets):
            raise UsageError(
                f"{self.tasks or self.checklist}: a study needs a `label` on the criteria, or "
                "--labels on these outputs"
            )
        return datasets


@dataclass(frozen=True)
class _Setup:
    data: Benchmark
    model: ModelOptions
    prompting: Prompting
    output: Output

    def study(
        self,
        flags: dict[str, Any],
        variants: Sequence[dict[str, Any]],
        analyse: Callable[[Sequence[RunResult]], list[Study]],
        draw_all: bool = False,
    ) -> None:
        data, out = self.data, self.data.out
        settings = self.model.settings(
            **self.prompting.flags, **flags, limit=data.limit, data_dir=data.data_dir
        )
        inputs = [data.tasks, data.checklist, settings.template]
        inputs += [*(data.responses or ()), *(data.labels or ())]
        refuse_overwriting([out], inputs)
        self.output.check([*inputs, out])
        judges = [plain_judge(settings.but(**variant), draw_all) for variant in variants]
        assignments = [
            Assignment(j, dataset, is_study=True)
            for dataset in data.datasets(settings)
            for j in judges
        ]
        announce(settings, assignments, out)
        if self.model.dry_run:
            print_estimate(assignments, out, self.output)
            return
        tally, stored = drive(partial(run_assignments, assignments, out), senders_of(assignments))
        results = results_of(stored, assignments, settings, labels=data.labels or ())
        notes = [*dataset_caveats(results), *caveats_of(results)]
        self.output.emit(studies_document(analyse(results), notes))
        finish(tally, results)


@command(app, "strategy prompt --model gpt-5.4")
def prompt(
    *,
    data: Benchmark,
    model: ModelOptions,
    template: Annotated[
        Path | None, option("Judging", "Your own wording, as a fifth style.", metavar="FILE")
    ] = None,
    batch_size: options.BatchSize = None,
    prompting: Prompting,
    output: Output,
) -> None:
    """Compare the four prompt styles, with the change in both recalls."""
    variants: list[dict[str, Any]] = [{"prompt_style": s, "template": None} for s in STYLES]
    if template:
        variants.append({"template": template})
    flags = {"batch_size": batch_size, "template": template}
    _Setup(data, model, prompting, output).study(flags, variants, prompt_studies)


@command(app, "strategy batch --sizes 1,2,4 --model gpt-5.4")
def batch(
    *,
    data: Benchmark,
    model: ModelOptions,
    sizes: Annotated[
        str,
        option("Judging", "Criteria per call; 1 is always run.", metavar="LIST", show_default=True),
    ] = "1,2,4",
    prompt_style: options.PromptStyle = None,
    template: options.Template = None,
    prompting: Prompting,
    output: Output,
) -> None:
    """Compare several criteria per call with one at a time."""
    words = re.split(r"[,;\s]+", sizes.strip(",; "))
    if not all(re.fullmatch(r"[1-9]\d{0,3}", word) for word in words) or set(words) == {"1"}:
        raise UsageError(f"--sizes {sizes}: list whole numbers, one of them above 1, such as 1,2,4")
    variants = [{"batch_size": size} for size in sorted({1, *map(int, words)})]
    flags = {"prompt_style": prompt_style, "template": template}
    _Setup(data, model, prompting, output).study(flags, variants, batch_studies)


@command(app, "strategy vote --k 5 --model gpt-5.4")
def vote(
    *,
    data: Benchmark,
    model: ModelOptions,
    k: Annotated[
        int,
        option(
            "Judging",
            "Most samples per criterion.",
            "--k",
            min=2,
            max=MAX_VOTES,
            metavar="K",
            show_default=True,
        ),
    ] = 5,
    all_votes: Annotated[
        bool, option("Judging", "Draw all K, and average over subsets.", "--all-votes")
    ] = False,
    prompt_style: options.PromptStyle = None,
    template: options.Template = None,
    batch_size: options.BatchSize = None,
    prompting: Prompting,
    output: Output,
) -> None:
    """Compare the majority of 1, 3 ... K samples. Sampling stops once a majority is settled."""
    flags = {"prompt_style": prompt_style, "template": template, "batch_size": batch_size}
    _Setup(data, model, prompting, output).study(flags, [{"votes": k}], vote_studies, all_votes)


@command(app, "strategy panel a.jsonl b.jsonl c.json")
def panel(
    *,
    reading: Reading,
    out: Annotated[
        Path,
        option("Output", "Where to save the panel's verdicts.", metavar="FILE", show_default=True),
    ] = Path("panel.jsonl"),
    output: Output,
) -> None:
    """Take the majority of stored judges, with no new calls, and set it beside the best of them."""
    results = reading.results()
    refuse_overwriting([out], reading.inputs(results))
    output.check([*reading.inputs(results), out])
    found = panels(results)
    used = {member.run for each in found for member in each.members}
    if left := [result.name for result in results if result.run not in used]:
        say(
            f"In no panel, since no other run judged the same outputs: {', '.join(left)}.",
            "warning",
        )
    save_panels(found, out)
    output.emit(panel_document(found))
    say(f"Saved the panel's verdicts to {out}.")
