"""The sentence that `score`, `compare` and the report open with, and what weakens it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ruverbench_cli.analysis.comparison import Comparison
from ruverbench_cli.analysis.conclusion import Conclusion, conclusions
from ruverbench_cli.analysis.idle import idle_tasks, idleness
from ruverbench_cli.analysis.ranking import Entry, Leaderboard, Standing, dataset_label
from ruverbench_cli.analysis.results.naming import judge_label
from ruverbench_cli.analysis.results.result import RunResult, has_served_model_changed
from ruverbench_cli.analysis.series import distinct_logs, is_series
from ruverbench_cli.analysis.stats.agreement import added_up, from_counts
from ruverbench_cli.analysis.stats.intervals import Interval
from ruverbench_cli.analysis.stats.paired import Difference
from ruverbench_cli.benchmark.catalog import SAMPLE
from ruverbench_cli.report.audit import failure_of, in_a_caution
from ruverbench_cli.report.caveats import is_undrawn, label_warnings, weak_judges
from ruverbench_cli.report.document import NONE, Note, Table, counted, listed, percent

MEASURES = {
    "agreement": "balanced accuracy",
    "rubric": "rubric score",
    "corrected": "corrected rubric score",
}
WEAK_ACCURACY = 0.7
Topic = Literal["", "missing", "doubt", "served", "labels"]
"""Of a weakness that a document may have a fuller warning about."""


@dataclass(frozen=True)
class Opening:
    conclusion: Conclusion
    sentence: str
    weaknesses: dict[str, Topic]

    @property
    def text(self) -> str:
        return f"{self.sentence} {caution_of(self.weaknesses)}".strip()

    def unsaid(self, topics: Collection[Topic], warnings: Sequence[str] = ()) -> list[str]:
        """The weaknesses that a document has no warning of its own about."""
        return [
            text
            for text, topic in self.weaknesses.items()
            if topic not in topics and not any(text in warning for warning in warnings)
        ]


IN_CAVEATS: tuple[Topic, ...] = ("missing", "doubt", "served", "labels")


def opening_notes(
    every: Sequence[Opening], topics: Collection[Topic] = IN_CAVEATS, warnings: Sequence[str] = ()
) -> list[Note]:
    """The sentences, and one caution for them all."""
    notes = [Note(each.sentence, "lead") for each in every]
    caution = caution_of(text for each in every for text in each.unsaid(topics, warnings))
    return [*notes, Note(caution, "caution")] if caution else notes


def caution_of(weaknesses: Iterable[str]) -> str:
    text = "; ".join(dict.fromkeys(weaknesses))
    return text and f"Caution: {text}."


def with_ranks(table: Table, entries: Sequence[Entry]) -> Table:
    """The JSON has every tie. A reader needs only those with the leader."""

    def standing(at: int, entry: Entry) -> str:
        if entry.rank is None:
            return NONE
        return "leader" if at == 0 else "tied" if 1 in entry.tied_with else "behind"

    rows = [
        [str(entry.rank or NONE), *row, standing(at, entry)]
        for at, (entry, row) in enumerate(zip(entries, table.rows, strict=True))
    ]
    columns = ["#", *table.columns, "Standing"]
    return replace(table, columns=columns, rows=rows, text_columns=(1, len(columns) - 1))


def openings(boards: Sequence[Leaderboard], shown: Sequence[Comparison] = ()) -> list[Opening]:
    """`shown` are the comparisons that the reader sees beside them."""
    found = conclusions(boards, shown)
    return [Opening(each, _sentence(each, found), _weaknesses(each)) for each in found]


def _sentence(found: Conclusion, every: Sequence[Conclusion]) -> str:
    setting = ", ".join([*_told_apart(found, every), *_basis(found)])
    claim = _claim(found)
    # A claim may begin with a user's name for a system, which keeps its case.
    sentence = f"{setting}, {claim}" if setting else claim
    if setting or claim.startswith("the "):
        sentence = sentence[0].upper() + sentence[1:]
    return "".join(f"Not ranked: {reason}. " for reason in found.unranked) + sentence


def _told_apart(own: Conclusion, every: Sequence[Conclusion]) -> Iterator[str]:
    """What tells one of several conclusions from the rest."""
    dataset = own.board.dataset
    label = dataset_label(dataset)
    namesakes = [each for each in every if dataset_label(each.board.dataset) == label]
    if any(each.board.dataset.tasks_path != dataset.tasks_path for each in namesakes):
        yield f"on {dataset.tasks_path or label}"
    elif len(namesakes) < len(every):
        yield f"on {label}"
    judges = {judge_label(result.run) for result in own.results}
    if len(namesakes) > 1 and len(judges) == 1 and own.first.name not in judges:
        yield f"as judged by {judges.pop()}"


def _basis(found: Conclusion) -> Iterator[str]:
    if found.second and not found.board.has_published:
        named = {each.name for each in found.contenders}
        if others := [entry.name for entry in found.board.entries if entry.name not in named]:
            yield f"with {listed(others) if len(others) < 3 else f'{len(others):,} runs'} left out"
    if found.is_between_unlabelled_judges:
        yield "for the same outputs"
    elif found.is_open:
        yield "with verdicts missing"
    elif found.common_labels:
        yield f"on the {counted(found.common_labels, 'label')} that every judge answered"
    elif found.common_tasks:
        yield f"on what the two have in common ({counted(found.common_tasks, 'task')})"


def _claim(found: Conclusion) -> str:
    first, second = found.first, found.second
    if found.board.is_series:
        return _series(found)
    if second is None:
        return _alone(first)
    measure = MEASURES[first.measure]
    if found.is_between_unlabelled_judges:
        return (
            f"{len(found.contenders)} judges give a {measure} from {percent(second.score, 1)} "
            f"({second.name}) to {percent(first.score, 1)} ({first.name}); only labels can tell "
            "which is right."
        )
    if found.is_open:
        return (
            f"it is open who is ahead: {first.name} has a {measure} of {_figure(first)}, and "
            f"{second.name} of {_figure(second)}."
        )
    return _race(found, first, second) + _also_tied(found, second)


def _series(found: Conclusion) -> str:
    logs = counted(distinct_logs(found.results), "different log")
    text = f"the {len(found.contenders):,} folders hold {logs}, so they are not ranked."
    if not (scored := [each for each in found.contenders if each.bounds or each.score is not None]):
        return text
    low, high = min(scored, key=lambda s: s.reach[0]), max(scored, key=lambda s: s.reach[1])
    return (
        f"{text} As judged, they score from {percent(low.reach[0], 1)} ({low.name}) to "
        f"{percent(high.reach[1], 1)} ({high.name})."
    )


def _alone(standing: Standing) -> str:
    name, measure, has = _name(standing), MEASURES[standing.measure], "has"
    result = standing.entry.result
    if result and not result.dataset.system and standing.measure != "agreement":
        # A task file's own outputs have no name, so the run has the judge's.
        name = f"{result.dataset.name}, judged by {name},"
    elif result and result.dataset.is_checklist_alone and standing.measure != "agreement":
        count, path = len(result.dataset.tasks), result.dataset.responses_path
        place = path.name + "/" * path.is_dir() if path and path.name else name
        name = f"the {counted(count, 'log')} in {place}"
        has = "has" if count == 1 else "have"
    if standing.bounds:
        return f"{name} {has} a {measure} of {_figure(standing)}, depending on missing verdicts."
    if standing.score is None:
        need = ": that takes labels of both kinds" if standing.measure == "agreement" else ""
        return f"{name} {has} no {measure}{need}."
    is_one_task = result and len(result.dataset.tasks) == 1
    interval = f" ({_interval(standing.interval)})" if standing.interval and not is_one_task else ""
    chance = ", where chance is 50" if standing.measure == "agreement" else ""
    return f"{name} {has} a {measure} of {_figure(standing)}{interval}{chance}."


def _race(found: Conclusion, first: Standing, second: Standing) -> str:
    leader, rival, lead = _name(first), _name(second), found.lead
    scores = f"a {MEASURES[first.measure]} of {_figure(first)} against {_figure(second)}"
    field = f"{len(found.contenders)} {'judges' if first.measure == 'agreement' else 'systems'}"
    if found.is_level:
        among = f" at the top of {field}" if len(found.contenders) > 2 else ""
        gap = (
            f" (the difference has a {_interval(lead.interval)})" if lead and lead.cases > 1 else ""
        )
        return f"{leader} and {rival} are level{among}, with {scores}{gap}."
    if len(found.contenders) > 2:
        rank = second.entry.rank if found.board.has_published else 2
        rival += f" (second of {field})" if rank == 2 else f" (ranked {rank} of {field})"
    return f"{leader} is ahead of {rival}, with {scores}, {_certainty(found, lead)}."


def _certainty(found: Conclusion, lead: Difference | None) -> str:
    if lead is None:
        return {
            "real": "and their intervals do not overlap",
            "chance": "but their intervals overlap",
        }.get(found.certainty, "but the lead cannot be tested")
    size = f"{percent(lead.estimate, 1)} points"
    paired = f"{size} task by task ({_interval(lead.interval)})"
    tasks = counted(lead.cases, "task")
    return {
        "real": f"and the lead is real: {paired}",
        "chance": f"but the lead could be chance: {paired}",
        "borderline": f"but the lead of {size} is borderline: it takes more tasks to confirm",
        "too_few_tasks": f"but on {tasks} no test can confirm the lead of {size}",
    }[found.certainty]


def _also_tied(found: Conclusion, second: Standing) -> str:
    others = [_name(s) for s in found.contenders if s.name in found.tied and s.name != second.name]
    return f" {_name(found.first)} cannot be told from {listed(others)}." if others else ""


def _name(standing: Standing) -> str:
    return standing.name if standing.entry.result else f"{standing.name}†"


def _figure(standing: Standing) -> str:
    ends = standing.bounds or [standing.score]
    return " to ".join(percent(end, 1) for end in ends)


def _interval(interval: Interval) -> str:
    low, high = (f"{round(100 * end, 1) + 0:.1f}" for end in interval)
    return f"95% interval {low} to {high}"


def _weaknesses(found: Conclusion) -> dict[str, Topic]:
    return dict([*_of_verdicts(found), *_of_judging(found)])


def _of_verdicts(found: Conclusion) -> Iterator[tuple[str, Topic]]:
    results = found.results
    if lacking := [result for result in results if not result.is_complete]:
        total = sum(result.items.height for result in lacking)
        missing = total - sum(result.judged for result in lacking)
        verb = "lacks" if len(lacking) == 1 else "lack"
        yield f"{_names(lacking)} {verb} {missing:,} of {counted(total, 'verdict')}", "missing"
    if doubted := [result for result in results if result.doubt and result.is_complete]:
        yield f"the verdicts of {_names(doubted)} may not be about today's outputs", "doubt"
    for result in results:
        if 2 * (idle := sum(idle_tasks(result).values())) > (tasks := len(result.dataset.tasks)):
            yield idleness(result, idle, tasks), ""
    if found.obstacle:
        yield found.obstacle, ""
    by_grader = defaultdict(list)
    for result in results:
        by_grader[result.run.grader].append(result)
    if any(has_served_model_changed(*runs) for runs in by_grader.values()):
        is_within_a_run = any(map(has_served_model_changed, results))
        yield "the model that was served as the judge changed", "served" if is_within_a_run else ""
    if found.board.dataset.name == SAMPLE:
        yield "the sample is small and model-labelled", ""
    elif found.board.has_published and found.second is None:
        yield "only a complete run on the full domain is ranked among the paper's judges", ""


def _of_judging(found: Conclusion) -> Iterator[tuple[str, Topic]]:
    results = [result for result in found.results if result.judged_by_model]
    if found.first.measure == "agreement":
        leader = found.first.entry.result
        if failure := leader and failure_of([leader.audit]):
            yield f"{found.first.name} {failure}", ""
        return
    if not results or found.is_between_unlabelled_judges:
        return
    if found.board.is_series:
        yield from ((text, "") for text in doubts_of_judge(results))
    elif found.first.measure == "corrected":
        yield from _of_correction(found.results)
        yield from ((text, "") for text in _measured_faults(results))
    else:
        for result in results:
            if fixed := result.rubric and result.rubric.corrected:
                score = percent(fixed.score, 1)
                yield f"the labels correct the score of {result.name} to {score}", ""
        yield from ((text, "") for text in doubts_of_judge(results))
        if any(result.agreement for result in results) and not found.obstacle:
            is_explained = any(next(label_warnings(result), "") for result in results)
            text = "the labels do not yet correct the judge's errors"
            yield text, "labels" if is_explained else ""


def _of_correction(results: Sequence[RunResult]) -> Iterator[tuple[str, Topic]]:
    if waiting := [r for r in results if not (r.rubric and r.rubric.corrected)]:
        yield f"the labels do not yet correct {_names(waiting)}", ""
    if is_undrawn(results):
        yield "the correction holds only if the labelled tasks were drawn at random", "labels"
    if count := sum(result.labelling.open for result in results if result.labelling):
        yield f"{counted(count, 'label is', 'labels are')} undecided or disputed", "labels"


def doubts_of_judge(results: Sequence[RunResult]) -> Iterator[str]:
    """Why its verdicts on these outputs may be wrong."""
    if not (results := [result for result in results if result.judged_by_model]):
        return
    if (weak := weak_judges(results)) and not _weakness(results):
        yield f"{listed(weak)} is a weak judge (--model names another)"
    if any(result.agreement for result in results):
        yield from _measured_faults(results)
    else:
        yield f"no labels check the judge{in_a_caution([result.audit for result in results])}"


def _measured_faults(results: Sequence[RunResult]) -> Iterator[str]:
    if weakness := _weakness(results):
        yield f"the judge is weak, {weakness}"
    if failure := failure_of([result.audit for result in results]):
        yield f"the judge {failure}"


def _weakness(results: Sequence[RunResult]) -> str:
    """On the system where it is worst. The few labels of each folder in a series are added up."""
    found = [result.agreement for result in results if result.agreement]
    if found and is_series(results):
        found = [from_counts({"all": added_up([each.confusion for each in found])})]
    scores = [(each.macro_bal_acc, each.accuracy) for each in found]
    lowest = min((balanced for balanced, _ in scores if balanced is not None), default=1.0)
    if lowest < WEAK_ACCURACY:
        return f"with a balanced accuracy of {percent(lowest, 1)}"
    # Labels that are all of one kind give no balanced accuracy, and can still contradict the judge.
    plain = [share for balanced, share in scores if balanced is None and share is not None]
    if (least := min(plain, default=1.0)) < WEAK_ACCURACY:
        return f"agreeing with as few as {percent(least, 0)}% of a run's labels"
    return ""


def _names(results: Sequence[RunResult]) -> str:
    return listed([result.name for result in results])
