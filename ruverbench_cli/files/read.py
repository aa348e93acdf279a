"""One way in for every file of records, whichever format it was saved in."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ruverbench_cli.errors import InputError, Problem
from ruverbench_cli.files.json_records import Record, read_json_records
from ruverbench_cli.files.sheets import read_sheet


def is_sheet(path: Path) -> bool:
    return path.suffix.lower() in {".csv", ".tsv", ".txt"}


def is_yaml(path: Path) -> bool:
    return path.suffix.lower() in {".yaml", ".yml"}


def read_records(
    path: Path, problems: list[Problem], columns: Collection[str], aliases: Mapping[str, str]
) -> Iterator[Record]:
    """`columns` and their `aliases` identify a sheet's header row."""
    if path.suffix.lower() in {".xlsx", ".xls", ".ods", ".numbers"}:
        raise InputError(f"{path}: is a workbook; save the sheet as CSV (UTF-8)")
    if is_sheet(path):
        return read_sheet(path, columns, aliases)
    if is_yaml(path):
        from ruverbench_cli.files.yaml_records import read_yaml_records  # slow to import

        return read_yaml_records(path)
    return read_json_records(path, problems)
