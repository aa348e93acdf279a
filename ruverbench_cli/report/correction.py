"""What a corrected score rests on, and what it would take to get one or a narrower one."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.correction import labels_for_width
from ruverbench_cli.report.document import Note, counted


def is_undrawn(results: Sequence[RunResult]) -> bool:
    """Whether a correction rests on a sample that is random only by the user's word."""
    return any(
        result.labelling.sample.draw is None and result.rubric.corrected.unseen_share
        for result in results
        if result.labelling and result.rubric and result.rubric.corrected
    )


def correction_notes(results: Sequence[RunResult], width: float) -> Iterator[Note]:
    fixed = {r: r.rubric.corrected for r in results if r.rubric and r.rubric.corrected}
    if is_undrawn(results):
        yield Note(
            "`review` did not draw these labels: they must be of random tasks, and of the outputs "
            "as they stand.",
            "warning",
        )
    if count := sum(result.labelling.open for result in fixed if result.labelling):
        yield Note(
            f"Open labels: {count:,}. Each counts as half, and against the system in a gate."
        )
    if unseen := max(each.unseen_share for each in fixed.values()):
        yield Note(f"The sample cannot rule out a judge's error on under {unseen:.0%} of tasks.")
    needs = [labels_for_width(sample, width) for r in fixed if (sample := r.label_sample)]
    goal = f"an interval {100 * width:g} points wide"
    if None in needs:
        yield Note(f"Only more tasks, not more labels, can give {goal}.")
    elif more := max(need or 0 for need in needs):
        size = more + max(each.labelled_tasks for each in fixed.values())
        yield Note(
            f"About {counted(more, 'more labelled task')} would give {goal}: "
            f"`ruverbench review --size {size}`."
        )


def label_warnings(result: RunResult) -> Iterator[str]:
    if not (result.labelling and result.rubric):
        return
    sample, needed = result.labelling.sample, result.rubric.labels_needed
    unfinished = f"the label file leaves {counted(sample.unfinished, 'task')} unfinished"
    if needed:
        cause = sample.cause or (unfinished if sample.unfinished else "there are too few labels")
        yield (
            f"no corrected score yet: {cause}. To get one, label {counted(needed, 'more task')} in "
            "full; `ruverbench review` asks for just those."
        )
    elif sample.unfinished:
        yield f"{unfinished}; if they were skipped for a reason, the corrected score is biased."
