"""What the members of a tuned judge did in one of its runs."""

from collections import Counter
from collections.abc import Iterator, Sequence

import orjson

from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult, replaced_verdicts
from ruverbench_cli.core.records import NOT_APPLICABLE, TUNED
from ruverbench_cli.report.document import Block, Note, Table, percent


def tuned_judge_blocks(results: Sequence[RunResult]) -> Iterator[Block]:
    """The results must have been loaded with their text."""
    tuned = [result for result in results if result.run.prompt_style == TUNED and result.judged]
    yield from map(_members_table, tuned)
    if any(replaced_verdicts(result.items) for result in tuned):
        yield Note(
            "On the labels that tuned it, its accuracy is that of judges tuned without each task. "
            "The explorer shows its own verdicts, and says where theirs differ."
        )


def _members_table(result: RunResult) -> Table:
    answered: Counter[str] = Counter()
    overruled: Counter[str] = Counter()
    for met, members in result.items.filter(~IS_MISSING)["met", "members"].rows():
        answers = orjson.loads(members or "{}")
        verdict = NOT_APPLICABLE if met is None else met
        answered.update(answers.keys())
        overruled.update(name for name, answer in answers.items() if answer != verdict)
    rows = [
        [name, f"{count:,}", percent(count / result.judged, 1), f"{overruled[name]:,}"]
        for name, count in answered.most_common()
    ]
    outputs = " on ".join(filter(None, [result.dataset.system, result.dataset.name]))
    title = f"{result.judge}, judging {outputs}: what each member did"
    return Table(title, ["Member", "Criteria answered", "Share %", "Overruled"], rows)
