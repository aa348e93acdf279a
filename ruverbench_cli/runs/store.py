"""A log that a command resumes and adds to, with the files beside it. See `docs/formats.md`."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, Literal, Self

import orjson
import polars as pl

from ruverbench_cli.core.errors import InputError, Problem, UsageError, expecting_shape, raise_fatal
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.files.read import is_sheet, is_yaml
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, first_line, opened
from ruverbench_cli.core.files.write import Appender, has_torn_end, locked, write_file
from ruverbench_cli.core.records import (
    ANSWERED,
    RUN_FIELDS,
    VERDICT_FIELDS,
    VERDICT_TEXTS,
    Dataset,
    Run,
    as_citations,
)
from ruverbench_cli.judges.combining import has_winner
from ruverbench_cli.judges.judge import Evidence, ModelJudge, Notebook
from ruverbench_cli.models.context import ContextLimit
from ruverbench_cli.runs.evaluations import Evaluation, Occasion
from ruverbench_cli.runs.evaluations_file import record_evaluation, record_retirement
from ruverbench_cli.runs.lines import LINE_START, OF_THE_CASE, REUSED_FIELDS, Line, Row
from ruverbench_cli.runs.log_reader import SCHEMA, compact_schema, read_blocks, rows_to_frame
from ruverbench_cli.runs.served import SERVED_FIELDS, ServedModels

LABEL_COLUMNS = (
    *("case_id", "criterion_id", "status", "scope", "rubric_version", "rubric_digest"),
    *("output_hash", "criterion_hash", "served_model", "endpoint", "dropped", "held_out"),
)
_NUMBERS = (
    *("sample", "call_size", "calls", *OF_THE_CASE, "reused", "cost"),
    *("prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens"),
)
_TEXTS = (*VERDICT_TEXTS, "members")
_ITEM = ("case_id", "output_hash", "criterion_hash", "criterion_id")
_RECENT_LINES = 5000

SideFile = Literal[
    "batches", "refusals", "drafts", "parts", "limits", "served", "probes", "audit", "advice"
]

_JSON_FILES: dict[SideFile, tuple[str, type]] = {
    "batches": ("batch jobs", list),
    "refusals": ("refused parameters", dict),
    "drafts": ("drafted guidance", dict),
    "limits": ("judges' limits", dict),
    "served": ("served models", dict),
    "advice": ("advice from `tune`", list),
    "audit": ("audits", list),
}
"""What each of those that hold one JSON value lists, and in what."""
_PART_START = b'{"v":1,"part":'


def scored_columns(text: bool) -> list[str]:
    """What scoring needs of a line. `text` adds reasons and errors."""
    names = dict.fromkeys([*LABEL_COLUMNS, *_NUMBERS, *VERDICT_FIELDS, *_TEXTS])
    return [name for name in names if text or name not in _TEXTS]


_COLUMNS = list(dict.fromkeys([*RUN_FIELDS, "request_hash", *REUSED_FIELDS, *scored_columns(True)]))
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
        self._parts = Appender(self.side_path("parts"), _PART_START, path) if path else None
        self._notebook = None if path else Notebook({} if limits is None else limits)
        self._holders, self._lock = 0, ExitStack()
        self._left_as: tuple[int, int] | None = None
        self._frame: pl.DataFrame | None = None
        self._served = ServedModels()
        self._index: dict[str, list[int]] | None = None
        """The frame's rows, by output."""
        self._recent: list[dict[str, Any]] = []
        self._recent_by_output: dict[str, list[Row]] = {}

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

    def record(self, runs: Sequence[tuple[Run, Dataset]], occasion: Occasion) -> str:
        """That these are evaluated now. Returns the id for their lines."""
        self._loaded()  # A file that is no log is refused before anything is put beside it.
        return record_evaluation(self.path, runs, occasion) if self.path else ""

    def retire(self, evaluations: Sequence[Evaluation]) -> None:
        """They are left out of scores and gates until they are evaluated again."""
        assert self.path and self._holders
        record_retirement(self.path, evaluations)

    def append(self, lines: Sequence[Line]) -> None:
        self._loaded()
        if self._appender and self._holders:
            self._appender.append(lines)
        for line in lines:
            self._recent.append(row := vars(line))
            self._recent_by_output.setdefault(line.output_hash, []).append(row)
        if len(self._recent) > _RECENT_LINES:
            self._all()

    @property
    def notebook(self) -> Notebook:
        if self._notebook is None:
            with self.reading("limits") as limits:
                notebook = Notebook({key: ContextLimit(**each) for key, each in limits.items()})
            self._loaded()
            _read_parts(self.side_path("parts"), notebook, self._served)
            self._notebook = notebook
        return self._notebook

    @property
    def served(self) -> ServedModels:
        # The evidence from parts may be all that a judge has given so far.
        _ = self.notebook
        return self._served

    def learn_served(self, judge: ModelJudge, model: str | None) -> None:
        self.served.learn(judge, model)
        if self.path and self._holders:
            self.write_side("served", self.served.asked)

    def add_evidence(
        self, part: str, blank: Line, found: Mapping[str, Evidence], bill: Mapping[str, Any]
    ) -> None:
        """`blank` is a line of the call that read the part. `found` is by the criterion's hash."""
        names = ("output_hash", "request_hash", "sample", *SERVED_FIELDS)
        call = {name: getattr(blank, name) for name in names}
        evidence = {name: {"citations": e.citations, "note": e.note} for name, e in found.items()}
        record = {"v": 1, "part": part, **call, "evidence": evidence, "bill": bill}
        _enter_evidence(record, self.notebook, self.served)
        if self._parts and self._holders:
            self._parts.append([record])

    def save_limits(self) -> None:
        if self.path and self._holders:
            limits = ((key, each.lasting) for key, each in self.notebook.limits.items())
            self.write_side("limits", {k: each for k, each in limits if each != ContextLimit()})

    def lines_about(self, output_hashes: Collection[str]) -> dict[str, list[Row]]:
        """By output and in the log's order, the lines of any run, under whatever names."""
        frame = self._loaded()
        found: dict[str, list[Row]] = {output: [] for output in output_hashes}
        if frame.height and found:
            if self._index is None:
                self._index = _indexed(frame, 0, {})
            if numbers := [number for output in found for number in self._index.get(output, ())]:
                for row in frame[numbers].iter_rows(named=True):
                    row["citations"] = as_citations(row["citations"])
                    found[row["output_hash"]].append(row)
        for output, rows in found.items():
            rows += self._recent_by_output.get(output, ())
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
        return self._all().lazy().filter(**asdict(run)).select(scored_columns(text)).collect()

    def runs(self) -> list[Run]:
        return [Run(*row) for row in self._all().select(RUN_FIELDS).unique().iter_rows()]

    def overwrite(self, lines: Iterable[Line]) -> None:
        """Only for verdicts that cost nothing to work out again."""
        assert self.path
        write_file(self.path, b"".join(orjson.dumps(line) + b"\n" for line in lines))
        self._forget()

    def side_path(self, name: SideFile) -> Path:
        assert self.path
        return beside(self.path, name)

    def reading(self, name: SideFile) -> AbstractContextManager[Any]:
        """Its JSON. Whatever the block finds wrong with its shape is reported as the file's."""
        assert self.path
        return _reading(self.path, name)

    def awaited_runs(self) -> set[str]:
        """The hashes of those whose answers an outstanding batch job holds."""
        with self.reading("batches") as jobs:
            return {run for job in jobs if not job.get("was_collected") for run in job["runs"]}

    def write_side(self, name: SideFile, value: Collection[Any]) -> None:
        """The file exists only while it has something to hold."""
        if value:
            write_file(self.side_path(name), orjson.dumps(value, default=sorted), self.path)
        else:
            self.side_path(name).unlink(missing_ok=True)

    def _forget(self) -> None:
        self._frame, self._index, self._recent, self._recent_by_output = None, None, [], {}
        self._notebook, self._served = None, ServedModels()

    def _loaded(self) -> pl.DataFrame:
        """Without the recent lines."""
        if self._frame is None and self.path and self.path.exists():
            self._served = ServedModels(read_asked(self.path))
            self._frame = _read_log(self.path, self._runs, self._served)
        elif self._frame is None:
            self._frame = _NO_LINES
        return self._frame

    def _all(self) -> pl.DataFrame:
        frame = self._loaded()
        if self._recent:
            added = rows_to_frame(self._recent, {name: SCHEMA[name] for name in _COLUMNS})
            if self._index is not None:
                _indexed(added, frame.height, self._index)
            self._frame = frame = pl.concat([frame, added.cast(_SCHEMA)])
            self._recent, self._recent_by_output = [], {}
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


def beside(path: Path, name: SideFile) -> Path:
    return path.parent / f"{path.name}.{name}"


def read_asked(log_path: Path) -> dict[str, str | None]:
    with _reading(log_path, "served") as asked:
        return {address: model and str(model) for address, model in asked.items()}


@contextmanager
def _reading(log_path: Path, name: SideFile) -> Iterator[Any]:
    path, (listed, empty) = beside(log_path, name), _JSON_FILES[name]
    with expecting_shape(path, f"a list of {listed}"):
        value = empty()
        if path.exists():
            with opened(path, MAX_STREAMED_BYTES) as file:
                value = orjson.loads(file.read())
        yield value


def _enter_evidence(record: Mapping[str, Any], notebook: Notebook, served: ServedModels) -> None:
    """The bill goes with the first criterion, as it does in the log."""
    bill, paid_for = record["bill"], record["output_hash"]
    pin = served.pin_of(record) if "served_model" in record else ""
    for criterion_hash, own in record["evidence"].items():
        key = record["part"], record["sample"], criterion_hash, pin
        notebook.evidence.setdefault(key, Evidence(own["citations"], own["note"], bill, paid_for))
        bill, paid_for = {}, ""
    notebook.requests.add((record["request_hash"], record["sample"], pin))


def _read_parts(path: Path, notebook: Notebook, served: ServedModels) -> None:
    """That file holds the evidence from long logs' parts, a line for each call."""
    if not (path.exists() and path.stat().st_size):
        return
    problems: list[Problem] = []
    for record in read_json_records(path, problems):
        with expecting_shape(path, "a list of the evidence in logs' parts"):
            _enter_evidence(record.value, notebook, served)
            if "served_model" in record.value:
                served.note(record.value, unless_known=True)
    raise_fatal(problems[: -1 if has_torn_end(path, _PART_START) else None])


def _read_log(
    path: Path, runs: Sequence[tuple[Run, Dataset]], served: ServedModels
) -> pl.DataFrame:
    keep = pl.lit(True)
    if runs:
        outputs = {case.output_hash or "" for _, dataset in runs for case in dataset.cases}
        keep = pl.col("output_hash").is_in(outputs)
        keep |= pl.col("dataset").is_in([run.dataset for run, _ in runs])
        for name in "judge", "prompt_hash", "temperature", "params":
            keep &= pl.col(name).is_in([getattr(run, name) for run, _ in runs])
    problems: list[Problem] = []
    blocks = map(served.with_pins, read_blocks(path, _COLUMNS, problems))
    frames = [block.filter(keep).select(_COLUMNS).cast(_SCHEMA) for block in blocks]
    try:
        raise_fatal(problems, shown=3)
    except InputError as error:
        raise InputError(
            f"{error}\n{path} was left as it is. Mend those lines, or choose another --out."
        ) from None
    return pl.concat([_NO_LINES, *frames]).with_columns(pl.col("masked").fill_null(0))


def _indexed(frame: pl.DataFrame, offset: int, index: dict[str, list[int]]) -> dict[str, list[int]]:
    outputs = frame.select("output_hash").with_row_index("row", offset)
    for output_hash, numbers in outputs.group_by("output_hash").agg("row").iter_rows():
        index.setdefault(output_hash, []).extend(numbers)
    return index


def is_own_log(path: Path) -> bool:
    """As opposed to another tool's verdicts, which cannot be added to."""
    return first_line(path).startswith(LINE_START)
