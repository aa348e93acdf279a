"""The one way to a log and to the files beside it. `docs/formats.md` describes them.

`Store` is a log that a command resumes and adds to. `read_predictions` reads any number, to score.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, get_args

import orjson
import polars as pl

from ruverbench_cli.core.errors import InputError, Problem, UsageError, expecting_shape, raise_fatal
from ruverbench_cli.core.files.read import is_sheet, is_yaml
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, first_line, opened
from ruverbench_cli.core.files.write import Appender, locked, write_file
from ruverbench_cli.core.records import (
    ANSWERED,
    FOREIGN,
    RUN_FIELDS,
    VERDICT_FIELDS,
    VERDICT_TEXTS,
    Case,
    Dataset,
    Run,
)
from ruverbench_cli.judges.combining import has_winner
from ruverbench_cli.judges.judge import Evidence, Notebook
from ruverbench_cli.models.context import ContextLimit
from ruverbench_cli.runs.evaluations import FILE_FIELDS, Evaluation, Files, find_files
from ruverbench_cli.runs.evaluations_file import (
    evaluations_path,
    read_evaluations,
    record_evaluation,
)
from ruverbench_cli.runs.lines import LINE_START, OF_THE_CASE, REUSED_FIELDS, Line, Row
from ruverbench_cli.runs.log_reader import (
    SCHEMA,
    compact_schema,
    read_any_format,
    read_blocks,
    rows_to_frame,
)
from ruverbench_cli.runs.parts_file import PART_START, enter, part_record, read_parts

_LABELS = (
    *("case_id", "criterion_id", "status", "scope", "rubric_version", "rubric_digest"),
    *("output_hash", "criterion_hash", "served_model", "dropped", "held_out"),
)
_NUMBERS = (
    *("sample", "call_size", "calls", *OF_THE_CASE, "reused", "cost"),
    *("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens"),
)
_TEXTS = (*VERDICT_TEXTS, "members")
_CASE = ("case_id", "output_hash")
_ITEM = (*_CASE, "criterion_hash", "criterion_id")
_RECENT_LINES = 5000

SideFile = Literal["batches", "refusals", "drafts", "parts", "limits"]


def _scored_columns(text: bool) -> list[str]:
    """What scoring needs of a line. `text` adds reasons and errors."""
    names = dict.fromkeys([*_LABELS, *_NUMBERS, *VERDICT_FIELDS, *_TEXTS])
    return [name for name in names if text or name not in _TEXTS]


_COLUMNS = list(
    dict.fromkeys([*RUN_FIELDS, "request_hash", *REUSED_FIELDS, *_scored_columns(True)])
)
_SCHEMA = compact_schema(
    _COLUMNS, [n for n in _COLUMNS if SCHEMA[n] == pl.String and n not in _TEXTS]
)


class Store:
    """It is read once, when first needed. Lines reach the file only while it is `held`.

    Given `runs`, it loads only what they can use: their judges' lines on their data or outputs.
    """

    def __init__(
        self,
        path: Path | None = None,
        runs: Sequence[tuple[Run, Dataset]] = (),
        limits: dict[str, ContextLimit] | None = None,
    ) -> None:
        """Without a path, `limits` can be what an earlier store has learnt."""
        if path and (is_sheet(path) or is_yaml(path)):
            raise UsageError(
                f"{path}: the log is JSONL; name a .jsonl file, and use --save for a table"
            )
        self.path, self._runs = path, runs
        self._appender = Appender(path, LINE_START) if path else None
        self._parts = Appender(self.side_path("parts"), PART_START) if path else None
        self._notebook = None if path else Notebook({} if limits is None else limits)
        self._holders, self._lock = 0, ExitStack()
        self._left_as: tuple[int, int] | None = None
        self._frame: pl.DataFrame | None = None
        self._index: dict[tuple[str, str], list[int]] | None = None
        """The frame's rows, by case and output."""
        self._recent: list[dict[str, Any]] = []
        self._recent_by_case: dict[tuple[str, str], list[Row]] = {}

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Against other processes. Holds may overlap, and what others wrote in between is read."""
        if not self._holders and self._appender:
            self._lock.enter_context(locked(self._appender.path))
            self._lock.callback(self._release)
            if self._state() != self._left_as:
                self._forget()
        self._holders += 1
        try:
            yield self
        finally:
            self._holders -= 1
            if not self._holders:
                self._lock.close()

    def check_writable(self) -> None:
        """To find out before anything is paid for."""
        if self._appender:
            self._appender.open()

    def record(self, runs: Sequence[tuple[Run, Dataset]], name: str, is_study: bool) -> str:
        """That these are evaluated now. Returns the id for their lines."""
        self._loaded()  # A file that is no log is refused before anything is put beside it.
        return record_evaluation(self.path, runs, name, is_study) if self.path else ""

    def append(self, lines: Sequence[Line]) -> None:
        self._loaded()
        if self._appender and self._holders:
            self._appender.append(lines)
        for line in lines:
            self._recent.append(row := vars(line))
            self._recent_by_case.setdefault((line.case_id, line.output_hash), []).append(row)
        if len(self._recent) > _RECENT_LINES:
            self._all()

    @property
    def notebook(self) -> Notebook:
        if self._notebook is None:
            with expecting_shape(self.side_path("limits"), "a list of judges' limits"):
                stored = self.read_side("limits", {}).items()
                notebook = Notebook({key: ContextLimit(**limit) for key, limit in stored})
            read_parts(self.side_path("parts"), notebook)
            self._notebook = notebook
        return self._notebook

    def add_evidence(
        self, part: str, blank: Line, found: Mapping[str, Evidence], bill: Mapping[str, Any]
    ) -> None:
        record = part_record(part, blank, found, bill)
        enter(record, self.notebook)
        if self._parts and self._holders:
            self._parts.append([record])

    def save_limits(self) -> None:
        if self.path and self._holders:
            limits = ((key, each.lasting) for key, each in self.notebook.limits.items())
            self.write_side("limits", {k: each for k, each in limits if each != ContextLimit()})

    def lines_about(self, cases: Sequence[Case]) -> dict[str, list[Row]]:
        """By case id and in the log's order, the lines of any run on each case as it now stands."""
        frame, keys = self._loaded(), [(case.id, case.output_hash or "") for case in cases]
        found: dict[str, list[Row]] = {case.id: [] for case in cases}
        if frame.height and cases:
            if self._index is None:
                self._index = _indexed(frame, 0, {})
            if numbers := [number for key in keys for number in self._index.get(key, ())]:
                for row in frame[numbers].iter_rows(named=True):
                    found[row["case_id"]].append(row)
        for key in keys:
            found[key[0]] += self._recent_by_case.get(key, ())
        return found

    def settled(self, run: Run, draws_all: bool) -> set[tuple[str, ...]]:
        """The items that have the run's verdict, as case, output, criterion's content and its id.

        It lets a large run resume without going through its lines one by one.
        """
        met, drawn = pl.col("met"), pl.col("drawn")
        items = (
            self._all()
            .lazy()
            .filter(pl.col("status").is_in(ANSWERED), pl.col("sample") < run.votes, **asdict(run))
            .unique([*_ITEM, "sample"], keep="last")
            .group_by(_ITEM)
            .agg(yes=met.sum(), no=(~met).sum(), na=met.null_count(), drawn=pl.len())
            .filter(drawn == run.votes if draws_all else has_winner(pending=run.votes - drawn))
        )
        return set(items.select(_ITEM).collect().iter_rows())

    def lines_of(self, run: Run, text: bool) -> pl.DataFrame:
        """The run's lines, failures included, as scoring takes them."""
        return self._all().lazy().filter(**asdict(run)).select(_scored_columns(text)).collect()

    def runs(self) -> list[Run]:
        return [Run(*row) for row in self._all().select(RUN_FIELDS).unique().iter_rows()]

    def overwrite(self, lines: Iterable[Line]) -> None:
        """Only for verdicts that cost nothing to work out again."""
        assert self.path
        write_file(self.path, b"".join(orjson.dumps(line) + b"\n" for line in lines))
        self._forget()

    def side_path(self, name: SideFile) -> Path:
        assert self.path
        return _beside(self.path, name)

    def read_side(self, name: SideFile, absent: Any) -> Any:
        """Its JSON. Call this within `expecting_shape`."""
        if not (path := self.side_path(name)).exists():
            return absent
        with opened(path, MAX_STREAMED_BYTES) as file:
            return orjson.loads(file.read())

    def write_side(self, name: SideFile, value: Collection[Any]) -> None:
        """The file exists only while it has something to hold."""
        if value:
            write_file(self.side_path(name), orjson.dumps(value, default=sorted))
        else:
            self.side_path(name).unlink(missing_ok=True)

    def _forget(self) -> None:
        self._frame, self._index, self._recent, self._recent_by_case = None, None, [], {}
        self._notebook = None

    def _loaded(self) -> pl.DataFrame:
        """Without the recent lines."""
        if self._frame is None:
            path = self.path
            self._frame = _read_log(path, self._runs) if path and path.exists() else _NO_LINES
        return self._frame

    def _all(self) -> pl.DataFrame:
        frame = self._loaded()
        if self._recent:
            added = rows_to_frame(self._recent, {name: SCHEMA[name] for name in _COLUMNS})
            if self._index is not None:
                _indexed(added, frame.height, self._index)
            self._frame = frame = pl.concat([frame, added.cast(_SCHEMA)])
            self._recent, self._recent_by_case = [], {}
        return frame

    def _release(self) -> None:
        assert self._appender and self._parts
        self._appender.close()
        self._parts.close()
        self._left_as = self._state()

    def _state(self) -> tuple[int, int] | None:
        """Tells when the file has been written to or removed by someone else."""
        status = self.path.stat() if self.path and self.path.exists() else None
        return (status.st_size, status.st_mtime_ns) if status else None


_NO_LINES = pl.DataFrame(schema=_SCHEMA)


def _beside(path: Path, name: SideFile) -> Path:
    return path.parent / f"{path.name}.{name}"


def _read_log(path: Path, runs: Sequence[tuple[Run, Dataset]]) -> pl.DataFrame:
    keep = pl.lit(True)
    if runs:
        outputs = {case.output_hash or "" for _, dataset in runs for case in dataset.cases}
        keep = pl.col("output_hash").is_in(outputs)
        keep |= pl.col("dataset").is_in([run.dataset for run, _ in runs])
        for name in "judge", "prompt_hash", "temperature", "params":
            keep &= pl.col(name).is_in([getattr(run, name) for run, _ in runs])
    problems: list[Problem] = []
    blocks = read_blocks(path, _COLUMNS, problems)
    frames = [block.filter(keep).select(_COLUMNS).cast(_SCHEMA) for block in blocks]
    try:
        raise_fatal(problems, shown=3)
    except InputError as error:
        raise InputError(
            f"{error}\n{path} was left as it is. Mend those lines, or choose another --out."
        ) from None
    return pl.concat([_NO_LINES, *frames]).with_columns(pl.col("masked").fill_null(0))


def _indexed(
    frame: pl.DataFrame, offset: int, index: dict[tuple[str, str], list[int]]
) -> dict[tuple[str, str], list[int]]:
    groups = frame.select(_CASE).with_row_index("row", offset).group_by(_CASE).agg("row")
    for case_id, output_hash, numbers in groups.iter_rows():
        index.setdefault((case_id, output_hash), []).extend(numbers)
    return index


def is_own_log(path: Path) -> bool:
    """As opposed to another tool's verdicts, which cannot be added to."""
    return first_line(path).startswith(LINE_START)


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
    _latest: dict[Run, dict[Files, Evaluation]] = field(default_factory=dict)

    def latest(self, run: Run) -> list[Evaluation]:
        """One for each set of files, oldest first. None if it only served a tuned judge."""
        return sorted(self._latest.get(run, {}).values(), key=lambda each: each.time)

    def number(self, run: Run) -> int:
        return self.runs.setdefault(run, len(self.runs))

    def add(self, evaluation: Evaluation) -> None:
        self.number(evaluation.run)
        latest, files = self._latest.setdefault(evaluation.run, {}), evaluation.files
        latest[files] = latest[files].updated(evaluation) if files in latest else evaluation
        if evaluation.is_recorded:
            self.recorded.append(evaluation)


def read_predictions(
    paths: Sequence[Path], problems: list[Problem], *, text: bool = False
) -> Predictions:
    """Several files read as their concatenation would. They may be another tool's."""
    kept, found, locate = _scored_columns(text), Predictions(), cache(find_files)
    schema = compact_schema(kept, _LABELS)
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
    records = {_beside(path, name) for path in paths for name in get_args(SideFile)}
    records.update(map(evaluations_path, paths))
    for path in dict.fromkeys(path for path in paths if path not in records):
        ids: set[str] = set()
        problem_count = len(problems)
        for block in read_any_format(path, [*_KEY, "time", *kept], problems):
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
            if not ids:
                problems.append(Problem(str(path), "holds no predictions"))
            for evaluation in read_evaluations(path, ids):
                found.add(evaluation)
    found.lines = pl.concat(frames, rechunk=False)
    return found
