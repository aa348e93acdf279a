"""Writing request files and reading result files, for a batch that the user runs elsewhere."""

import logging
import re
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.text import first_line
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.runs.batch_exchange import Batch, BatchExchange
from ruverbench_cli.runs.plan import Assignment, evaluating, store_for
from ruverbench_cli.runs.store import Store
from ruverbench_cli.runs.tally import Tally

log = logging.getLogger(__name__)

_REQUEST_LINE = re.compile(rb'{"custom_id":"[^"]*","(method|params)"')


async def export_requests(
    assignments: Sequence[Assignment], log_path: Path, path: Path
) -> dict[Path, int]:
    """The number of requests in each file. `name-2.jsonl` follows for another judge, or past a
    provider's limits."""
    askers = assignments[0].judge.askers
    if len({each.settings.provider for each in askers if each.model.endpoint}) > 1:
        raise UsageError("this judge's members use two formats of batch file; give --batch-api")
    written: dict[Path, int] = {}
    tally = Tally()
    with evaluating(assignments, store_for(assignments, log_path), tally) as plans:
        batch = Batch(plans, tally)
        await batch.advance()
        for file in (file for exchange in batch.exchanges for file in exchange.request_files()):
            target = path.with_stem(f"{path.stem}-{len(written) + 1}") if written else path
            _write_requests(target, file.lines)
            written[target] = len(file.lines)
    if not written:
        _write_requests(path, [])
    return written or {path: 0}


def _write_requests(path: Path, lines: list[bytes]) -> None:
    if (line := first_line(path)) and not _REQUEST_LINE.match(line):
        raise UsageError(f"{path}: exists and is not a file of requests; choose another name")
    write_file(path, b"".join(lines))


async def import_results(
    assignments: Sequence[Assignment], log_path: Path, tally: Tally, paths: Sequence[Path]
) -> Store:
    skipped: dict[Path, set[str]] = {}
    store = store_for(assignments, log_path)
    with evaluating(assignments, store, tally) as plans:
        batch = Batch(plans, tally)
        for exchange in batch.exchanges:
            await batch.advance()
            for path, names in _import(exchange, paths).items():
                skipped[path] = names & skipped.get(path, names)
        await batch.advance()
    for path, names in skipped.items():
        if names:
            log.warning(
                "%s: skipped %d results on other cases, text or settings; "
                "import with the options of the export.",
                *(path, len(names)),
            )
    return store


def _import(exchange: BatchExchange, paths: Sequence[Path]) -> dict[Path, set[str]]:
    """The results in each file that are not this judge's."""
    at_export = deepcopy(exchange.lessons)
    skipped = {path: exchange.collect(path, {}, at_export) for path in paths}
    lessons = exchange.lessons
    if lessons.refused != at_export.refused or lessons.trials:
        log.warning("Some requests were refused; the next export changes their parameters.")
    return skipped
