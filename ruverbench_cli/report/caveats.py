"""What a reader must know before trusting a score: about its verdicts, its judge and its labels."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import polars as pl

from ruverbench_cli.analysis.ranking import Leaderboard
from ruverbench_cli.analysis.results.result import (
    RunResult,
    has_served_model_changed,
    replaced_verdicts,
    taught_tasks,
)
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH, labels_for_width
from ruverbench_cli.benchmark.catalog import SAMPLE
from ruverbench_cli.core.records import EDITED
from ruverbench_cli.report.document import Note, Table, counted, listed, percent, task_word

_FIGURE = re.compile(r"[\d,]+|s\b")
"""With the plurals that figures bring."""
_MOST_ALIKE = 2
_WEAK_JUDGES = {"lexical", "local", "local:google/flan-t5-base"}


def board_caveats(board: Leaderboard) -> Iterator[Note]:
    """For a document that opens with the board's conclusion, and so has said the gravest."""
    results = board.results
    if not board.is_series:
        yield from _ranking_caveats(board)
    yield from _excluded_categories(results)
    yield from caveats_of(results)


def _ranking_caveats(board: Leaderboard) -> Iterator[Note]:
    results = board.results
    if board.has_too_few_tasks and not board.is_corrected:
        tasks = counted(len(board.dataset.tasks), task_word(board.dataset))
        yield Note(f"With {tasks}, the test cannot tell any two of these runs apart.", "warning")
    elif any(1 in entry.tied_with for entry in board.entries) and len(results) > 1:
        yield Note("Tied: a paired test cannot tell it from the leader. It may differ.", "aside")
    if len({frozenset(result.dataset.tasks) for result in results}) > 1 and not board.has_published:
        yield Note(
            "These runs do not hold the same tasks; `compare` uses only those in common.", "warning"
        )
    if board.has_published:
        yield Note(
            "† Published by Peng et al. (arXiv 2606.29920), with their prompts. Their intervals "
            "ignore clustering, and tied means that two overlap."
        )
        ranks = {bool(entry.rank) for entry in board.entries if entry.result}
        # With no run of one's own ranked, the conclusion says this.
        if len(ranks) > 1:
            yield Note("Only a complete run on the full domain gets a rank here.", "warning")


def dataset_caveats(results: Sequence[RunResult]) -> Iterator[Note]:
    """For a document without a conclusion."""
    if any(result.dataset.name == SAMPLE for result in results):
        yield Note(
            "The sample is small and model-labelled: it shows the tool, not a judge's worth."
        )
    yield from _excluded_categories(results)


def verdict_warnings(results: Sequence[RunResult]) -> Iterator[Note]:
    """For a document that has no score."""
    return _once(results, lambda result: (Note(text, "warning") for text in _warnings(result)))


def caveats_of(results: Sequence[RunResult]) -> Iterator[Note]:
    """What holds for several runs is said once. `missing_table` has their missing verdicts."""
    lacking = [result for result in results if not result.is_complete]
    if len(lacking) == 1:
        yield Note(f"{lacking[0].name}: {_incomplete(lacking[0])}", "warning")
    elif lacking:
        names = listed([result.name for result in lacking])
        total, judged = sum(r.items.height for r in lacking), sum(r.judged for r in lacking)
        yield Note(f"{names}: INCOMPLETE, {judged:,} of {total:,} verdicts.", "warning")
    yield from _once(results, _notes)


def _once(
    results: Sequence[RunResult], notes_of: Callable[[RunResult], Iterator[Note]]
) -> Iterator[Note]:
    subjects: dict[Note, list[str]] = {}
    for result in results:
        for note in notes_of(result):
            subjects.setdefault(note, []).append(result.name)
    kinds: dict[str, list[Note]] = {}
    for note in subjects:
        kinds.setdefault(_FIGURE.sub("", note.text), []).append(note)
    for first, *rest in kinds.values():
        if len(rest) < _MOST_ALIKE:
            yield from (replace(n, text=f"{listed(subjects[n])}: {n.text}") for n in (first, *rest))
        else:
            others = listed([name for note in rest for name in subjects[note]])
            text = f"{listed(subjects[first])}: {first.text} The like holds for {others}."
            yield replace(first, text=text)


def missing_table(board: Leaderboard) -> Table | None:
    """None unless several runs are incomplete: a note has room for one."""
    lacking = [result for result in board.results if not result.is_complete]
    if len(lacking) < 2:
        return None
    rows = []
    for result in lacking:
        bounded = result.agreement if board.metric == "agreement" else result.rubric
        ends = (bounded.worst_case, bounded.best_case) if bounded else (None, None)
        verdicts = f"{result.judged:,} of {result.items.height:,}"
        rows.append([result.name, _causes(result), verdicts, *map(percent, ends)])
    measure = "balanced accuracy" if board.metric == "agreement" else "rubric score, as judged"
    columns = ["Run", "Missing", "Verdicts", "Worst case", "Best case"]
    return Table(f"Where missing verdicts leave the {measure} (%)", columns, rows, (0, 1))


def correction_notes(results: Sequence[RunResult], width: float = DEFAULT_WIDTH) -> Iterator[Note]:
    fixed = {r: r.rubric.corrected for r in results if r.rubric and r.rubric.corrected}
    if is_undrawn(results):
        yield Note(
            "`review` did not draw these labels: they must be of random tasks, and of the outputs "
            "as they stand.",
            "warning",
        )
    if count := sum(result.labelling.open for result in fixed if result.labelling):
        yield Note(
            f"{counted(count, 'label is', 'labels are')} undecided or disputed. Each counts as "
            "half, and against the system in a gate.",
            "warning",
        )
    if wider := [r.name for r, each in fixed.items() if each.is_wider_than_labels_alone]:
        yield Note(
            f"For {listed(wider)}, the corrected interval is the wider of the two. It allows for "
            "rare errors that so few labels may have missed, and the one from the labels alone "
            "does not, so trust the wider one.",
            "aside",
        )
    if unseen := max(each.unseen_share for each in fixed.values()):
        text = f"The sample cannot rule out a judge's error on under {unseen:.0%} of tasks."
        yield Note(text, "aside")
    needs = [labels_for_width(sample, width) for r in fixed if (sample := r.label_sample)]
    goal = f"an interval {100 * width:g} points wide"
    if None in needs:
        yield Note(f"Only more tasks, not more labels, can give {goal}.", "aside")
    elif more := max(need or 0 for need in needs):
        size = more + max(each.labelled_tasks for each in fixed.values())
        yield Note(
            f"About {counted(more, 'more labelled task')} would give {goal}: "
            f"`ruverbench review --size {size}`."
        )


def weak_judges(results: Sequence[RunResult]) -> list[str]:
    return list(dict.fromkeys(r.run.judge for r in results if r.run.judge in _WEAK_JUDGES))


def is_undrawn(results: Sequence[RunResult]) -> bool:
    """Whether a correction rests on a sample that is random only by the user's word."""
    return any(
        result.labelling.sample.draw is None and result.rubric.corrected.unseen_share
        for result in results
        if result.labelling and result.rubric and result.rubric.corrected
    )


def _excluded_categories(results: Sequence[RunResult]) -> Iterator[Note]:
    excluded = [n for r in results if r.agreement for n in r.agreement.excluded_categories]
    if excluded:
        yield Note(
            "Left out of the macro average, since the judged labels are all of one class: "
            f"{', '.join(dict.fromkeys(excluded))}."
        )


def _notes(result: RunResult) -> Iterator[Note]:
    rule, output = ("rule", "log") if result.dataset.is_checklist_alone else ("criterion", "output")
    if count := int(result.items["met_na"].sum()):
        yield Note(
            f'{count:,} of {result.items.height:,} verdicts were "not applicable", and are left '
            "out of the rubric score.",
            "aside",
        )
    if result.rubric and (count := _lacking_required(result)):
        yield Note(
            f"a required {rule} fails in {count:,} of "
            f"{counted(len(result.dataset.cases), output)}, and each of those scores 0."
        )
    answers = result.labelling.answers if result.labelling else result.dataset.gold
    if result.items["has_check"].any() and (
        count := sum(bool(result.dataset.criterion(*key).check) for key in answers)
    ):
        yield Note(f"no score uses the {counted(count, 'label')} on what a check decides.")
    if result.run.votes > 1 and (voted := result.items.filter(~pl.col("has_check")).height):
        split = result.split_votes
        yield Note(f"the votes split on {split:,} of {voted:,} criteria ({split / voted:.0%}).")
    if count := replaced_verdicts(result.items):
        yield Note(
            "these labels tuned it, so it is measured by the answers of a judge tuned without "
            f"each task. They differ on {counted(count, 'criterion', 'criteria')}."
        )
    if result.agreement and (tasks := len(taught_tasks(result.items))):
        yield Note(f"the labels of {counted(tasks, 'task')} wrote its guidance, and are left out.")
    yield from (Note(text, "warning") for text in (*_warnings(result), *label_warnings(result)))


def _warnings(result: RunResult) -> Iterator[str]:
    origin = result.provenance
    if result.doubt and result.is_complete:
        yield f"{result.doubt}."
    if result.agreement and EDITED in result.run.parameters:
        yield "it has changed since `tune` wrote it, so the labels that tuned it may flatter it."
    if has_served_model_changed(result):
        yield f"the served model changed during the run ({', '.join(origin.served_models)})."
    if origin.stale:
        yield (
            f"{counted(origin.stale, 'verdict')} on text that has changed since, not counted; "
            "run `judge` again."
        )
    if ids := origin.unknown_ids:
        yield f"{counted(len(ids), 'unknown id')}, ignored: {_first_few(ids)}"
    if ids := origin.duplicate_ids:
        yield f"{counted(len(ids), 'duplicate id')}, of which the last counts: {_first_few(ids)}"
    if origin.dropped:
        yield f"the server refused {', '.join(origin.dropped)} and used its own default."
    if clipped := sum(result.by_case("clipped_turns")):
        yield (
            f"the judge saw only the start and end of {counted(clipped, 'long turn')}"
            + ("; --max-turn-chars 0 shows it everything." if result.dataset.is_release else ".")
        )
    if result.shortened:
        yield f"{counted(result.shortened, 'verdict')} on shortened text."
    if masked := result.by_case("masked"):
        secrets, cases = counted(sum(masked), "secret"), counted(len(masked), "output")
        yield f"masked {secrets} in {cases}; `ruverbench show` has their places."
    yield from confidence_caveats(result)
    if thin := result.thin_votes:
        yield (
            f"{counted(thin, 'verdict')} could still change, since samples failed; "
            "run `judge` again to redraw those."
        )
    if result.missing_by_cause.get("tie") and result.run.votes % 2 == 0:
        yield "a tie stays a tie; an odd number of votes avoids them."


def confidence_caveats(result: RunResult) -> Iterator[str]:
    items = result.items
    if result.run.parameters.get("confidence"):
        verdicts = items.filter(has_check=False)["met"].count()
        if lacking := verdicts - items["probability"].count():
            yield (
                f"{lacking:,} of {counted(verdicts, 'verdict')} came with no probability; "
                "the server gave no log-probabilities for them."
            )
    if dropped := int(items["dropped_citations"].sum()):
        yield f"dropped {counted(dropped, 'quote')} that the judge gave and the text does not have."
    checked = items["evidence_found"].drop_nulls()
    if unfound := len(checked) - int(checked.sum()):
        yield (
            f"{unfound:,} of {counted(len(checked), 'verdict')} with quotes cite words that were "
            "not found in the text."
        )


def label_warnings(result: RunResult) -> Iterator[str]:
    if not (result.labelling and result.has_label_file and result.rubric):
        return
    sample, needed = result.labelling.sample, result.rubric.labels_needed
    unfinished = f"the label file leaves {counted(sample.unfinished, 'task')} unfinished"
    if needed:
        cause = sample.cause or (unfinished if sample.unfinished else "there are too few labels")
        yield (
            f"no corrected score yet: {cause}. To get one, label {counted(needed, 'more task')} in "
            "full; `ruverbench review` asks for just those."
        )
    elif not result.rubric.corrected:
        yield "no corrected score yet: labelled tasks lack verdicts; run `judge`."
    elif sample.unfinished:
        yield f"{unfinished}; if they were skipped for a reason, the corrected score is biased."


def _lacking_required(result: RunResult) -> int:
    fails = pl.col("met") == (pl.col("points") < 0)
    return result.items.filter("required", fails)["case_id"].n_unique()


def _causes(result: RunResult) -> str:
    return ", ".join(f"{n:,} {c.replace('_', ' ')}" for c, n in result.missing_by_cause.items())


def _incomplete(result: RunResult) -> str:
    text = f"INCOMPLETE, {result.judged:,} of {result.items.height:,} verdicts ({_causes(result)})."
    if result.missing == "not-met":
        text += " For agreement, those missing count as not met."
    if (found := result.agreement) and found.worst_case is not None:
        bounds = f"{percent(found.worst_case)}, best case {percent(found.best_case)}"
        text += f" Balanced accuracy: worst case {bounds}."
    if (rubric := result.rubric) and rubric.incomplete_tasks:
        tasks = counted(rubric.incomplete_tasks, task_word(result.dataset))
        text += (
            f" That leaves {tasks} open, and the rubric score between a worst case of "
            f"{percent(rubric.worst_case)} and a best case of {percent(rubric.best_case)}."
        )
    return text


def _first_few(ids: Sequence[str]) -> str:
    return ", ".join(name[:80] for name in ids[:3]) + (", ..." if len(ids) > 3 else "")
