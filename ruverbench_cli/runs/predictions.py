"""Reading any number of logs, or other tools' predictions, to score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, get_args

import polars as pl

from ruverbench_cli.core.errors import Problem
from ruverbench_cli.core.records import FOREIGN, RUN_FIELDS, Run
from ruverbench_cli.runs.evaluations import FILE_FIELDS, EvaluatedFiles, Evaluation, find_files
from ruverbench_cli.runs.evaluations_file import evaluations_path, read_evaluations
from ruverbench_cli.runs.log_reader import compact_schema, read_any_format
from ruverbench_cli.runs.served import SERVED_COLUMNS, ServedModels
from ruverbench_cli.runs.store import LABEL_COLUMNS, SideFile, beside, read_asked, scored_columns

_KEY = (*RUN_FIELDS, *FILE_FIELDS, "evaluation", "part_of")
_STARTS_STRETCH = pl.any_horizontal(pl.col(_KEY).ne_missing(pl.col(_KEY).shift()))


@dataclass
class Predictions:
    """What some logs hold."""

    runs: dict[Run, int] = field(default_factory=dict)
    """Numbered as they first appear."""
    lines: pl.DataFrame = field(default_factory=pl.DataFrame)
    """In file order. The `run` column has their run's number."""
    recorded: list[Evaluation] = field(default_factory=list)
    served: ServedModels = field(default_factory=ServedModels)
    _latest: dict[Run, dict[EvaluatedFiles, Evaluation]] = field(default_factory=dict)

    def latest(self, run: Run) -> list[Evaluation]:
        """One for each set of files, oldest first. None if it is retired, or only a member."""
        return sorted(self._latest.get(run, {}).values(), key=lambda each: each.time)

    def number(self, run: Run) -> int:
        return self.runs.setdefault(run, len(self.runs))

    def add(self, evaluation: Evaluation) -> None:
        self.number(evaluation.run)
        latest, files = self._latest.setdefault(evaluation.run, {}), evaluation.files
        latest[files] = latest[files].updated(evaluation) if files in latest else evaluation
        if evaluation.is_recorded:
            self.recorded.append(evaluation)

    def retire(self, run: Run, log: Path, time: str) -> None:
        own = self._latest.get(run, {}).items()
        self._latest[run] = {files: e for files, e in own if (e.log, e.time) != (log, time)}


def read_predictions(
    paths: Sequence[Path], problems: list[Problem], *, text: bool = False
) -> Predictions:
    """Several files read as their concatenation would. They may be another tool's."""
    kept, found, locate = scored_columns(text), Predictions(), cache(find_files)
    schema = compact_schema(kept, LABEL_COLUMNS)
    frames = [pl.DataFrame(schema={"run": pl.UInt32, **schema})]

    def add_lines(path: Path, key: Mapping[str, Any]) -> int:
        run = Run(*(key[name] for name in RUN_FIELDS))
        if not key["part_of"]:
            first, last = (key["evaluation"] or key[end] for end in ("first", "last"))
            if not run.prompt_hash:
                run = replace(run, judge=run.judge or path.stem, prompt_hash=f"{FOREIGN}{path}")
                first = last = ""
            files = locate(path, *(key[name] for name in FILE_FIELDS))
            found.add(Evaluation(run, path, files, last, (first, found.number(run))))
        return found.number(run)

    # A pattern such as `shards/*` also names the files beside each log.
    records = {beside(path, name) for path in paths for name in get_args(SideFile)}
    records.update(map(evaluations_path, paths))
    for path in dict.fromkeys(path for path in paths if path not in records):
        if path.suffix == ".probes":
            problems.append(Problem(str(path), "holds the probes of an audit, which are no score"))
            continue
        ids: set[str] = set()
        problem_count = len(problems)
        columns = list(dict.fromkeys([*_KEY, "time", *kept, *SERVED_COLUMNS]))
        # A first window without logs leaves only its record.
        is_unused = evaluations_path(path).exists() and path.is_file() and not path.stat().st_size
        blocks = () if is_unused else read_any_format(path, columns, problems)
        for block in map(found.served.with_pins, blocks):
            # A run's lines mostly come together, so only the first of each stretch is looked up.
            stretch = block.select(_STARTS_STRETCH.cum_sum() - 1).to_series()
            times = block.select("time", stretch=stretch).group_by("stretch", maintain_order=True)
            spans = times.agg(first=pl.min("time"), last=pl.max("time")).drop("stretch")
            firsts = block.select(_KEY).filter(stretch.is_first_distinct()).hstack(spans)
            keys = firsts.group_by(_KEY, maintain_order=True).agg(pl.min("first"), pl.max("last"))
            ids.update(keys["evaluation"])
            numbers = [add_lines(path, key) for key in keys.iter_rows(named=True)]
            keys = keys.select(*_KEY, run=pl.Series(numbers, dtype=pl.UInt32))
            run_of = firsts.join(keys, on=_KEY, maintain_order="left")["run"]
            frames.append(block.select(run_of.gather(stretch), *kept).cast(schema))
        if not any(problem.fatal for problem in problems[problem_count:]):
            found.served.asked |= read_asked(path)
            evaluations, retired = read_evaluations(path, ids)
            if not ids and not evaluations:
                problems.append(Problem(str(path), "holds no predictions"))
            for evaluation in evaluations:
                found.add(evaluation)
            for run, time in retired:
                found.retire(run, path, time)
    found.lines = pl.concat(frames, rechunk=False)
    return found
