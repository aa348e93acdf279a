"""The file beside a log that holds the evidence from long logs' parts, a line for each call."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruverbench_cli.core.errors import Problem, expecting_shape, raise_fatal
from ruverbench_cli.core.files.json_records import read_json_records
from ruverbench_cli.core.files.write import has_torn_end
from ruverbench_cli.judges.judge import Evidence, Notebook
from ruverbench_cli.runs.lines import Line
from ruverbench_cli.runs.served import SERVED_FIELDS, ServedModels

PART_START = b'{"v":1,"part":'


def part_record(
    part: str, blank: Line, found: Mapping[str, Evidence], bill: Mapping[str, Any]
) -> dict[str, Any]:
    """`blank` is a line of the call that read the part. `found` is by the criterion's hash."""
    names = ("output_hash", "request_hash", "sample", *SERVED_FIELDS)
    call = {name: getattr(blank, name) for name in names}
    evidence = {name: {"citations": e.citations, "note": e.note} for name, e in found.items()}
    return {"v": 1, "part": part, **call, "evidence": evidence, "bill": bill}


def enter(record: Mapping[str, Any], notebook: Notebook, served: ServedModels) -> None:
    """The bill goes with the first criterion, as it does in the log."""
    bill, paid_for = record["bill"], record["output_hash"]
    pin = served.pin_of(record) if "served_model" in record else ""
    for criterion_hash, own in record["evidence"].items():
        key = record["part"], record["sample"], criterion_hash, pin
        notebook.evidence.setdefault(key, Evidence(own["citations"], own["note"], bill, paid_for))
        bill, paid_for = {}, ""
    notebook.requests.add((record["request_hash"], record["sample"], pin))


def read_parts(path: Path, notebook: Notebook, served: ServedModels) -> None:
    if not (path.exists() and path.stat().st_size):
        return
    problems: list[Problem] = []
    for record in read_json_records(path, problems):
        with expecting_shape(path, "a list of the evidence in logs' parts"):
            enter(record.value, notebook, served)
            if "served_model" in record.value:
                served.note(record.value, unless_known=True)
    raise_fatal(problems[: -1 if has_torn_end(path, PART_START) else None])
