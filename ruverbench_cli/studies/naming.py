"""Short names that tell the runs of one table apart."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ruverbench_cli.predictions.lines import Run
from ruverbench_cli.studies.results import RunResult


def judge_label(run: Run) -> str:
    """The judge, with the settings that are not the default."""
    settings = [
        run.prompt_style * (run.prompt_style != "standard"),
        f"batch {run.batch_size}" * (run.batch_size != 1),
        f"{run.votes} votes" * (run.votes != 1),
        f"T={run.temperature:g}" * (run.temperature != (run.votes > 1)),
        *(f"{name}={value}" for name, value in run.parameters.items()),
    ]
    shown = ", ".join(filter(None, settings))
    return (run.alias or run.judge) + (f" ({shown})" if shown else "")


def named(results: Sequence[RunResult]) -> list[RunResult]:
    one_judge = len({judge_label(result.run) for result in results}) == 1

    def name(run: Run) -> str:
        if not run.system:
            return judge_label(run)
        return run.system if one_judge else f"{run.system} / {judge_label(run)}"

    names = [(result.dataset.name, name(result.run)) for result in results]
    uses, stems = Counter(names), Counter(_origin(result.run) for result in results)

    def suffix(run: Run) -> str:
        is_ambiguous = run.source_file and stems[_origin(run)] > 1
        return f" [{run.source_file if is_ambiguous else _origin(run)}]"

    return [
        replace(result, name=key[1] + suffix(result.run) * (uses[key] > 1))
        for result, key in zip(results, names, strict=True)
    ]


def _origin(run: Run) -> str:
    return Path(run.source_file).stem if run.source_file else run.prompt_hash[:6]
