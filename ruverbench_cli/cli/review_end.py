"""Where a review leads: the runs that its labels are about, and the commands to run next."""

import shlex
from dataclasses import replace

from ruverbench_cli.analysis.results.judged_text import JudgedText, judged_text
from ruverbench_cli.analysis.results.loading import load_results
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.core.errors import RuverbenchError, UsageError
from ruverbench_cli.report.document import NextSteps

_STAND_IN = "VERDICTS.jsonl"


def names_outputs(reading: Reading) -> bool:
    """Whether the options say what to label, so that no log is needed for that."""
    is_named = reading.domain or reading.tasks or (reading.checklist and reading.responses)
    return bool(is_named) and not reading.files


def has_verdicts(reading: Reading) -> bool:
    return not names_outputs(reading) or any(result.coverage for result in _logged(reading))


def edited_cases(reading: Reading) -> set[tuple[str | None, str]]:
    return {(run.dataset.system, case_id) for run in _logged(reading) for case_id in run.edited}


def _logged(reading: Reading) -> list[RunResult]:
    """Outputs can be labelled before they are judged."""
    try:
        unlabelled = replace(reading.selection(), labels=())
        return load_results(reading.paths, unlabelled, reading.settings)
    except RuverbenchError:
        return []


def labelled_runs(reading: Reading) -> JudgedText:
    """The runs that judged the very outputs that were labelled, scored by those labels."""
    logs, settings = reading.paths, reading.settings
    results = load_results(logs, reading.selection(), settings, text=True)
    labelled = [result for result in results if result.items.drop_nulls(["met", "gold"]).height]
    runs = {
        result: cases
        for result, cases in judged_text(labelled, logs, Release(settings.data_dir)).items()
        if all(case_id in cases for case_id, _ in result.dataset.gold)
    }
    if not runs:
        files = ", ".join(map(str, logs))
        raise UsageError(f"no run in {files} judged a criterion that is labelled yes or no")
    return runs


def next_steps(reading: Reading, is_judged: bool) -> NextSteps:
    """With the files and options that `review` was given."""
    stand_in = "" if is_judged or reading.files else _STAND_IN
    given = [
        ("--domain", reading.domain),
        ("--tasks", reading.tasks),
        *(("--responses", path) for path in reading.responses or ()),
        ("--checklist", reading.checklist),
        ("--limit", reading.limit),
        ("--data-dir", reading.data_dir),
        *(("--labels", path) for path in reading.labels or ()),
    ]
    options = [str(word) for name, value in given if value for word in (name, value)]
    if reading.subset:
        options.append("--subset")
    logs = [stand_in] if stand_in else list(map(str, reading.paths))
    arguments = shlex.join([*logs, *options])
    return NextSteps(
        f"ruverbench score {arguments}", f"ruverbench tune {arguments} --out judge.toml", stand_in
    )
