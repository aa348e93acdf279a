"""Why verdicts are missing."""

from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult
from ruverbench_cli.report.document import one_line
from ruverbench_cli.runs.tally import kind_of

_CAUSE_CHARS = 160


def causes_of(result: RunResult, with_messages: bool) -> dict[int, str]:
    """By item. Failures that differ only in a count or an id share the first one's wording."""
    wordings: dict[tuple[str, str], str] = {}
    causes = {}
    for item, status, error in result.items.filter(IS_MISSING)["item", "status", "error"].rows():
        message = one_line(error, _CAUSE_CHARS) if error and with_messages else ""
        wording = ": ".join(filter(None, [status.replace("_", " "), message]))
        causes[item] = wordings.setdefault((status, kind_of(message)), wording)
    return causes
