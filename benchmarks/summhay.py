"""Write SummHay's `eval_benchmark_data.json` out as a task file with its human labels.

The file is in github.com/salesforce/summary-of-a-haystack (Apache-2.0). Partial coverage of an
insight counts as met.

    python benchmarks/summhay.py eval_benchmark_data.json tasks.jsonl [--verdicts DIR]
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core.files.write import write_file

Record = dict[str, Any]

JUDGES = {
    "gemini-1.5-pro": "predictions_prompted_gemini-1.5-pro",
    "gpt-4o-few-shot": "predictions_9fs_gpt-4o",
    "gpt-4o": "predictions_prompted_gpt-4o",
    "claude3-opus": "predictions_prompted_claude3-opus",
    "gpt3.5": "predictions_prompted_gpt3.5",
    "claude3-haiku": "predictions_prompted_claude3-haiku",
}
_MET = {
    **dict.fromkeys(["fully_covered", "partially_covered"], True),
    **dict.fromkeys(["FULL_COVERAGE", "PARTIAL_COVERAGE"], True),
    **dict.fromkeys(["not_covered", "NO_COVERAGE"], False),
}


def read(path: Path) -> dict[str, Record]:
    """By task id, which is the position in the file."""
    return {f"s{at:03}": record for at, record in enumerate(orjson.loads(path.read_bytes()))}


def write_tasks(records: dict[str, Record], path: Path) -> None:
    _write(path, (_task(*pair) for pair in records.items()))


def write_verdicts(records: dict[str, Record], folder: Path) -> list[Path]:
    """A prediction file for each of the judges that SummHay recorded."""
    paths = [folder / f"{judge}.jsonl" for judge in JUDGES]
    for path, (judge, field) in zip(paths, JUDGES.items(), strict=True):
        lines = (
            {"judge": judge, "case_id": task_id, "criterion_id": name, "met": met}
            for task_id, record in records.items()
            for name, _, met in _coverage(record, field)
        )
        _write(path, lines)
    return paths


def _task(task_id: str, record: Record) -> Record:
    return {
        "id": task_id,
        "input": f"Summarise what the documents say on: {record['subtopic']}",
        "output": "\n".join(record["summary"]),
        "criteria": [
            {
                "id": name,
                "desc": f"The summary covers this insight, at least in part: {insight}",
                "points": 1,
                "category": "conversation" if "topic_fn" in record else "news",
                "label": met,
            }
            for name, insight, met in _coverage(record, "annotation")
        ],
    }


def _coverage(record: Record, field: str) -> Iterator[tuple[str, str, bool]]:
    """Each insight's criterion id and text, and whether `field` has it as covered."""
    met = {answer["insight_id"]: _MET[answer["coverage"]] for answer in record[field]}
    for number, insight in enumerate(record["reference_insights"], 1):
        yield f"c{number}", insight["insight"], met[insight["insight_id"]]


def _write(path: Path, lines: Iterable[Record]) -> None:
    write_file(path, b"".join(orjson.dumps(line) + b"\n" for line in lines))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="SummHay's eval_benchmark_data.json")
    parser.add_argument("tasks", type=Path, help="the task file to write")
    parser.add_argument("--verdicts", type=Path, help="a folder for the six recorded judges")
    arguments = parser.parse_args()
    summaries = read(arguments.file)
    write_tasks(summaries, arguments.tasks)
    if arguments.verdicts:
        write_verdicts(summaries, arguments.verdicts)
