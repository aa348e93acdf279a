"""What each `judge` evaluated, in a file beside the log. `docs/formats.md` describes it.

The log cannot say this: an evaluation whose verdicts are all stored adds no line to it.
"""

import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from functools import cache, partial
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import InputError, expecting_shape
from ruverbench_cli.core.files.json_records import parse
from ruverbench_cli.core.files.text import MAX_STREAMED_BYTES, decode, first_line, opened
from ruverbench_cli.core.files.write import Appender, is_torn
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Case, Criterion, Dataset, Label, Run
from ruverbench_cli.core.window import Window, with_zone
from ruverbench_cli.core.work import LogFacts
from ruverbench_cli.runs.evaluations import (
    FILE_FIELDS,
    EvaluatedFiles,
    Evaluation,
    Occasion,
    dataset_fields,
    find_files,
)
from ruverbench_cli.runs.lines import FORMAT_VERSION

_LINE_START = b'{"v":%d,"id":' % FORMAT_VERSION
_SHAPE = "a record of evaluations"


def evaluations_path(log_path: Path) -> Path:
    return log_path.with_name(f"{log_path.name}.evaluations")


def record_evaluation(
    log_path: Path, runs: Sequence[tuple[Run, Dataset]], occasion: Occasion
) -> str:
    """Returns its id. Call this while holding the log, before the first call is sent."""
    earlier, known = _read(evaluations_path(log_path))
    new_parts: dict[str, object] = {}

    def part(value: object) -> str:
        """Most of an evaluation is the same as the one before, and is stored only once."""
        key = digest(value)
        if key not in known:
            new_parts[key] = value
        return key

    records = [_run_record(run, dataset, log_path, part) for run, dataset in runs]
    return _append(log_path, earlier, {**asdict(occasion), "runs": records, "parts": new_parts})


def record_retirement(log_path: Path, evaluations: Sequence[Evaluation]) -> None:
    """Call this while holding the log."""
    retired = [{"id": each.time, "run": asdict(each.run)} for each in evaluations]
    fields = {**asdict(Occasion()), "runs": [], "parts": {}, "retired": retired}
    _append(log_path, _read(evaluations_path(log_path))[0], fields)


def _append(log_path: Path, earlier: Sequence[Mapping[str, Any]], fields: Mapping[str, Any]) -> str:
    path = evaluations_path(log_path)
    with expecting_shape(path, _SHAPE):
        last = [datetime.fromisoformat(line["id"]) for line in earlier[-1:]]
        time = max([datetime.now(UTC), *(each + timedelta(microseconds=1) for each in last)])
    name = time.isoformat(timespec="microseconds")
    line = {"v": FORMAT_VERSION, "id": name, "commit": _commit(), "log": _mark(log_path), **fields}
    with closing(Appender(path, _LINE_START, log_path)) as file:
        file.append([line])
    return name


def read_evaluations(
    log_path: Path, ids_in_log: Collection[str]
) -> tuple[list[Evaluation], list[tuple[Run, str]]]:
    """Oldest first, and the retired ones' runs and ids. None of an earlier log of this name."""
    path, mark = evaluations_path(log_path), _mark(log_path)
    lines, parts = _read(path)
    found: list[Evaluation] = []
    retired: list[tuple[Run, str]] = []
    with expecting_shape(path, _SHAPE):
        for line in lines:
            # A window without logs leaves a new log empty, and so without a mark.
            is_empty = any(record.get("is_empty") for record in line["runs"])
            is_marked = line["log"] == mark and (mark or is_empty)
            if not (found or line["id"] in ids_in_log or is_marked):
                continue
            time = line["id"]
            retired += [(Run(**each["run"]), each["id"]) for each in line.get("retired", ())]
            for position, record in enumerate(line["runs"]):
                files = find_files(log_path, *(record[name] for name in FILE_FIELDS))
                found.append(
                    Evaluation(
                        *(Run(**record["run"]), log_path, files, time, (time, position)),
                        name=line["name"],
                        commit=line["commit"],
                        is_study=line["is_study"],
                        has_default_judge=line.get("has_default_judge", False),
                        key=record["cases"],
                        window=_window(record),
                        read=partial(_dataset, record, files, parts, path),
                    )
                )
    return found, retired


def _read(path: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    if not path.is_file():
        return [], {}
    with opened(path, MAX_STREAMED_BYTES) as file:
        lines = [
            parse(decode(line, path, number), path, number)
            for number, line in enumerate(file, 1)
            if line.strip() and (line.endswith(b"\n") or not is_torn(line, _LINE_START))
        ]
    with expecting_shape(path, _SHAPE):
        if any(line["v"] != FORMAT_VERSION for line in lines):
            raise InputError(f"{path}: has a newer format; upgrade ruverbench to read it")
        return lines, {key: part for line in lines for key, part in line["parts"].items()}


def _mark(log_path: Path) -> str:
    start = first_line(log_path)
    return digest(start.hex()) if start else ""


def _commit() -> str:
    try:
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    except OSError:
        return ""


def _run_record(
    run: Run, dataset: Dataset, log_path: Path, part: Callable[[object], str]
) -> dict[str, Any]:
    # The release's criteria and labels are not ours to copy, and never change.
    own = not dataset.is_release
    rubric = cache(lambda criteria: part(list(map(_criterion_record, criteria))))
    cases = [
        {
            "id": case.id,
            "attempt": case.attempt,
            "tags": case.tags,
            **({"fields": dict(case.fields)} if case.fields else {}),
            "output_hash": case.output_hash,
            "label_hash": case.label_hash,
            "input_hash": case.input_hash,
            **_if_set(asdict(case.facts)),
            **({"extent": case.extent} if dataset.window else {}),
            "criteria": rubric(case.criteria if own else ()),
        }
        for case in dataset.cases
    ]
    labels = [[*key, label.met] for key, label in dataset.gold.items()] if own else []
    return {
        "run": asdict(run),
        **dataset_fields(dataset, log_path),
        "left_out": dataset.left_out,
        **_if_set(asdict(dataset.window) if dataset.window else {}),
        **_if_set({"is_empty": not dataset.cases}),
        "cases": part({"cases": cases, "labels": labels}),
    }


def _criterion_record(criterion: Criterion) -> dict[str, Any]:
    """A rule that has moved down a line is the same rule."""
    return {k: value for k, value in asdict(criterion).items() if k not in {"line", "file"}}


def _if_set(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _time(record: Mapping[str, Any], name: str) -> datetime | None:
    return datetime.fromisoformat(record[name]) if record.get(name) else None


def _window(record: Mapping[str, Any]) -> Window | None:
    since, until = (_time(record, end) for end in ("since", "until"))
    return (
        Window(since and with_zone(since), until and with_zone(until)) if since or until else None
    )


def _facts(record: Mapping[str, Any]) -> LogFacts:
    texts = {name: record.get(name, "") for name in ("agent", "model", "project", "gap")}
    return LogFacts(**texts, started=_time(record, "started"), ended=_time(record, "ended"))


def _dataset(
    record: Mapping[str, Any], files: EvaluatedFiles, parts: Mapping[str, Any], path: Path
) -> Dataset:
    with expecting_shape(path, _SHAPE):
        stored = parts[record["cases"]]
        rubrics = {
            key: tuple(Criterion(**fields) for fields in parts[key])
            for key in {case["criteria"] for case in stored["cases"]}
        }
        cases = tuple(
            Case(
                case["id"],
                rubrics[case["criteria"]],
                output_hash=case["output_hash"],
                attempt=case["attempt"],
                label_hash=case["label_hash"],
                input_hash=case.get("input_hash", ""),
                facts=_facts(case),
                extent={name: max(0, int(count)) for name, count in case.get("extent", {}).items()},
                tags=tuple(case["tags"]),
                fields=tuple((name, tuple(own)) for name, own in case.get("fields", {}).items()),
            )
            for case in stored["cases"]
        )
        return Dataset(
            name=record["run"]["dataset"],
            cases=cases,
            gold={(case_id, name): Label(met) for case_id, name, met in stored["labels"]},
            categories=tuple(dict.fromkeys(c.category for case in cases for c in case.criteria)),
            system=record["run"]["system"] or None,
            scope=record["scope"],
            left_out=record["left_out"],
            outputs_loaded=False,
            rubric_version=record["rubric_version"] or None,
            rubric_digest=record["rubric_digest"],
            tasks_path=files.tasks,
            responses_path=files.responses,
            checklist_path=files.checklist,
            window=_window(record),
        )
