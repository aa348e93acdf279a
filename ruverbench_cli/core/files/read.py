"""One way in for every file of records, whichever format it was saved in."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ruverbench_cli.core.errors import InputError, Problem
from ruverbench_cli.core.files import text as limits
from ruverbench_cli.core.files.json_records import Record, parse, read_json_records
from ruverbench_cli.core.files.sheets import is_workbook, read_sheet
from ruverbench_cli.core.files.text import opened, suffix_of

# Few, so that a file which unpacks to far more than the limit is refused before it fills memory.
_ROWS_AT_A_TIME = 16


def _read_parquet_records(path: Path) -> Iterator[Record]:
    import polars as pl  # slow to import, and a worker that reads logs has no use for it

    limit = limits.MAX_DOCUMENT_BYTES
    size = row = 0
    with opened(path, limit) as file:
        data = file.read()
    try:
        table = pl.scan_parquet(data).drop(pl.selectors.binary())
        for batch in table.collect_batches(chunk_size=_ROWS_AT_A_TIME):
            for line in batch.write_ndjson().split("\n")[:-1]:
                size, row = size + len(line), row + 1
                if size > limit:
                    raise limits.unpacked_too_large(path, limit)
                yield Record(parse(line, path, row), path, row)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cannot be read as Parquet: {cause}") from None


_NOT_READ = {
    **dict.fromkeys([".xlsx", ".xlsm"], "is a workbook, not text; save the sheet as CSV (UTF-8)"),
    **dict.fromkeys(
        [".xls", ".xlsb", ".ods", ".numbers"],
        "is a kind of workbook that is not read; save it as .xlsx or CSV (UTF-8)",
    ),
    **dict.fromkeys(
        [".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz"],
        "is an archive; unpack it (only .gz and .zst are read as they are)",
    ),
    **dict.fromkeys([".docx", ".doc", ".odt", ".rtf", ".pdf"], "is a document; save it as text"),
    **dict.fromkeys([".arrow", ".feather", ".pkl"], "is a data frame; save it as Parquet or JSONL"),
    ".eval": "is an Inspect log; give it as --responses, with the criteria in --checklist",
}


def is_sheet(path: Path) -> bool:
    return suffix_of(path) in {".csv", ".tsv", ".txt"} or is_workbook(path)


def is_yaml(path: Path) -> bool:
    return suffix_of(path) in {".yaml", ".yml"}


def is_parquet(path: Path) -> bool:
    return suffix_of(path) == ".parquet"


def refuse_unread_format(path: Path) -> None:
    if cause := _NOT_READ.get(suffix_of(path)):
        raise InputError(f"{path}: {cause}")


def read_records(
    path: Path, problems: list[Problem], columns: Collection[str], aliases: Mapping[str, str]
) -> Iterator[Record]:
    """`columns` and their `aliases` identify a sheet's header row."""
    return read_sheet(path, columns, aliases) if is_sheet(path) else read_values(path, problems)


def read_values(path: Path, problems: list[Problem]) -> Iterator[Record]:
    """The records of any file but a sheet. The reader of YAML is slow to import."""
    refuse_unread_format(path)
    if is_yaml(path):
        from ruverbench_cli.core.files.yaml_records import read_yaml_records

        return read_yaml_records(path)
    if is_parquet(path):
        return _read_parquet_records(path)
    return read_json_records(path, problems)
