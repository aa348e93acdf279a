"""What `tune` reads, and the calls that it makes for `--try` and `--learn`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from ruverbench_cli.analysis.results.labelled import labelled_part
from ruverbench_cli.analysis.results.latest import without_former_names
from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.tuning.gathering import (
    NO_LABELS,
    Material,
    gather,
    taking_part,
    todays_judge,
)
from ruverbench_cli.analysis.tuning.learning import MAX_GUIDANCE_CHARS, Split, draft, draft_request
from ruverbench_cli.analysis.tuning.result import Members, Tuning, tune
from ruverbench_cli.benchmark.catalog import (
    SAMPLE_PATH,
    load_domain,
    load_judgeable,
    narrow,
    no_logs,
)
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli.options import SeveralModels, option
from ruverbench_cli.cli.output import Output, say
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.cli.running import announce, drive, print_estimate, senders_of
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import require_within
from ruverbench_cli.core.records import Dataset
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.judges.embedded import LOCAL
from ruverbench_cli.judges.judge import Judge
from ruverbench_cli.judges.registry import is_chat_model, plain_judge
from ruverbench_cli.models.flow.budget import Budget
from ruverbench_cli.runs.plan import Assignment
from ruverbench_cli.runs.runner import run_assignments


@dataclass(frozen=True)
class Trying(SeveralModels):
    model: Annotated[
        list[str] | None,
        option(
            "Tuning", "First run it on the labelled tasks; repeatable.", "--try", metavar="MODEL"
        ),
    ] = None


class Trials:
    def __init__(
        self,
        reading: Reading,
        trying: Trying,
        flags: Mapping[str, Any],
        context: Sequence[str],
        out: Path,
        log: Path,
        is_learning: bool,
    ) -> None:
        self._reading, self._trying, self._log = reading, trying, log
        self._is_learning = is_learning
        self._context, self._has_run = TaskContext(context).names, False
        self.has_failed_calls = False
        self._general = trying.settings(**flags, model=None)
        self._judges = list(map(plain_judge, trying.each_settings(**flags))) if trying.model else []
        self._budget = Budget.of([self._general, *(judge.settings for judge in self._judges)])
        self.members = Members(out, self._general, self._judges)

    def try_judges(self) -> None:
        if self._judges:
            self._run(self._tries())

    def tuned(self, baseline: str | None, target: float | None) -> Tuning:
        material = self._material()
        return tune(material, todays_judge(material, baseline, self._general), target)

    def taught(self, tuning: Tuning, teacher_name: str | None) -> Tuning:
        split = Split(tuning)
        if split.obstacle:
            return replace(tuning, lesson=split.obstacle)
        student = self._student(split)
        teacher = student.settings.but(max_tokens=None)
        if teacher_name:
            teacher = self._trying.settings(model=teacher_name)
        if not is_chat_model(teacher.model or LOCAL):
            raise UsageError(
                f"{teacher.model} cannot write guidance; name a chat model as --teacher"
            )
        say(f"Drafting guidance with {teacher.model}. The counts of calls are running totals.")
        request = draft_request(split.disagreements)
        work = partial(draft, request, teacher, self._log, self._budget)
        guided = _guided(student, drive(work, [teacher], "drafts")[1])
        self.members = replace(self.members, tried=[*self._judges, guided])
        self._run(split.trials(guided))
        teaching = frozenset(item.case.task_id for item in split.teaching.items)
        return split.concluded(self._material(without_tasks=teaching), guided)

    def estimate(self, output: Output, baseline: str | None) -> None:
        if not self._judges and not self._is_learning:
            raise UsageError("--dry-run goes with --try or --learn; without them no call is made")
        assignments = self._tries() if self._judges else []
        if self._is_learning and self._judges:
            say(
                "--learn adds one call that drafts, and one judge's run on two thirds of the tasks."
            )
        elif self._is_learning:
            split = Split(self.tuned(baseline, None))
            if split.obstacle:
                cause = split.obstacle.outcome.replace("_", " ")
                raise UsageError(f"--learn would make no call: there are {cause}")
            assignments = split.trials(_guided(self._student(split), "x" * MAX_GUIDANCE_CHARS))
            say("This is with the longest guidance. --learn adds one call that drafts it.")
        announce(assignments[0].judge.settings, assignments, self._log)
        print_estimate(assignments, self._log, output)

    def _run(self, assignments: Sequence[Assignment]) -> None:
        announce(assignments[0].judge.settings, assignments, self._log)
        work = partial(run_assignments, assignments, self._log, budget=self._budget)
        tally, _ = drive(work, senders_of(assignments))
        self._has_run = True
        self.has_failed_calls |= bool(tally.failures["error"])
        if tally.stop_cause:
            raise tally.stop_cause

    def _tries(self) -> list[Assignment]:
        limit, labels = self._reading.settings.limit, self._reading.labels or ()
        logs = [*self._reading.paths, self._log]
        parts = [
            labelled_part(narrow(dataset, limit), labels, logs) for dataset in self._datasets()
        ]
        if not (parts := [dataset for dataset in parts if dataset.cases]):
            raise UsageError(NO_LABELS)
        return [Assignment(j, dataset, is_study=True) for j in self._judges for dataset in parts]

    def _datasets(self) -> list[Dataset]:
        """Those that the options name, or else those that the stored runs are about."""
        reading = self._reading
        if not (reading.domain or reading.tasks or (reading.checklist and reading.responses)):
            found = {r.dataset.outputs_key: r.dataset for r in self._results()}
            return list(map(self._with_outputs, found.values()))
        if len(reading.responses or ()) > 1 and not reading.labels:
            raise UsageError("a task file's labels describe one system; give one --responses")
        files = (reading.tasks, reading.responses or (), reading.subset, reading.checklist)
        release = Release(reading.settings.data_dir)
        named = load_judgeable(release, reading.domain, *files, self._context, None, reading.window)
        if empty := [each for each in named if not each.cases]:
            raise UsageError(no_logs(empty))
        return named

    def _with_outputs(self, dataset: Dataset) -> Dataset:
        """Of a stored run, to be sent to a model."""
        self._refuse_far_files(dataset)
        if dataset.outputs_loaded:
            return dataset
        if not dataset.is_release:
            raise UsageError(f"the outputs of {dataset.system} are not there; give --responses")
        release, subset = Release(self._reading.settings.data_dir), dataset.scope == "subset"
        loaded = load_domain(dataset.name, release, subset=subset, outputs=True)
        kept = loaded.only(case for case in loaded.cases if case.id in dataset.by_id)
        return replace(kept, gold=dataset.gold)

    def _refuse_far_files(self, dataset: Dataset) -> None:
        """A log names the files of its runs, and may have come from someone else."""
        reading = self._reading
        named = filter(None, [reading.tasks, reading.checklist, *(reading.responses or ())])
        given = {path.resolve() for path in [*named, SAMPLE_PATH]}
        files = {
            "--tasks": dataset.tasks_path,
            "--checklist": dataset.checklist_path,
            "--responses": dataset.responses_path,
        }
        for name, path in files.items():
            try:
                if path and path.resolve() not in given:
                    require_within(path, self._log.parent)
            except InputError as error:
                raise UsageError(f"{error}; to send it to a model, give it as {name}") from None

    def _results(self) -> list[RunResult]:
        reading = self._reading
        paths, selection = reading.paths, reading.selection(with_outdated=True)
        if self._has_run:
            paths = [*filter(Path.exists, paths), self._log]
            tried = [judge.identity.judge_name for judge in self.members.tried]
            selection = replace(selection, only=[*selection.only, *tried] if selection.only else ())
        results = load_results(paths, selection, reading.settings, text=self._is_learning)
        results = without_former_names(results)
        # Guidance that is not at hand may have been drafted from these very labels.
        usable = [
            r for r in results if "guidance" not in r.run.parameters or self.members.judge(r.run)
        ]
        if len(usable) < len(results) and not self._is_learning:
            say("Runs with guidance that no setting gives are left out; see --learn.", "warning")
        return taking_part(usable, self._context)

    def _material(self, without_tasks: frozenset[str] = frozenset()) -> Material:
        results = self._results()
        if self._is_learning:
            datasets = {id(result.dataset): result.dataset for result in results}
            loaded = {key: self._with_outputs(dataset) for key, dataset in datasets.items()}
            results = [replace(r, dataset=loaded[id(r.dataset)]) for r in results]
        return gather(results, self._general.prices, without_tasks)

    def _student(self, split: Split) -> Judge:
        if judge := self.members.judge(split.student.run):
            ran_at, is_set = split.student.endpoint, judge.settings.base_url
            if not is_set and ran_at not in {"", judge.settings.shown_endpoint}:
                raise UsageError(f"{split.student.name} ran at {ran_at}; give its --base-url")
            return judge
        raise UsageError(
            f"--learn cannot run {split.student.name} as it was run before; give --try MODEL, and "
            "name it as --baseline"
        )


def _guided(student: Judge, guidance: str) -> Judge:
    """After any guidance that it already has."""
    both = "\n".join(filter(None, [student.settings.guidance, guidance]))
    return plain_judge(student.settings.but(guidance=both))
