"""Who is ahead, by how much, and whether that is real."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from ruverbench_cli.analysis.comparison import Comparison, compare, pairs_of
from ruverbench_cli.analysis.idle import set_apart
from ruverbench_cli.analysis.ranking import (
    Entry,
    Leaderboard,
    Standing,
    as_judged,
    on_common_items,
    standings,
)
from ruverbench_cli.analysis.results.latest import in_baseline_order
from ruverbench_cli.analysis.results.result import RunResult, have_same_outputs
from ruverbench_cli.analysis.stats.intervals import ALPHA
from ruverbench_cli.analysis.stats.paired import Difference, can_tell, turned

Certainty = Literal["real", "borderline", "chance", "too_few_tasks", "untested"]
_PairOf = Callable[[Sequence[RunResult]], Comparison | None]
_LEAST_LEAD = 0.0005
"""A smaller one would be shown as 0.0 points."""


@dataclass(frozen=True)
class Conclusion:
    board: Leaderboard
    contenders: Sequence[Standing]
    """The runs that can be set against each other, best first."""
    first: Standing
    second: Standing | None = None
    lead: Difference | None = None
    """The first's, by a paired test."""
    certainty: Certainty = "untested"
    tied: tuple[str, ...] = ()
    """The runs that the board cannot tell from the first."""
    common_labels: int = 0
    """Set where judges lack verdicts, and are scored on the labels that they share."""
    common_tasks: int = 0
    """Set where two systems were graded unlike, and are scored on what they share."""
    obstacle: str = ""
    """Why the two are less than comparable."""
    unranked: tuple[str, ...] = ()
    """For each system that has not done the same work as the rest, what shows that."""

    @property
    def results(self) -> list[RunResult]:
        return self.board.results

    @property
    def is_between_unlabelled_judges(self) -> bool:
        """A higher score then shows a more lenient judge, and not a better one."""
        is_of_scores = self.board.metric == "rubric" and len(self.contenders) > 1
        return is_of_scores and have_same_outputs(*self.results)

    @property
    def is_open(self) -> bool:
        """Whether the missing verdicts could put either of the two ahead."""
        first, second = self.first, self.second
        if second is None or not (first.bounds or second.bounds):
            return False
        return first.reach[0] <= second.reach[1]

    @property
    def is_level(self) -> bool:
        if self.second is None or self.certainty == "real":
            return False
        if self.lead:
            return self.lead.estimate < _LEAST_LEAD
        return self.first.reach[0] - self.second.reach[1] < _LEAST_LEAD


def conclusions(
    boards: Sequence[Leaderboard], shown: Sequence[Comparison] = ()
) -> list[Conclusion]:
    """One for each board. `shown` are the comparisons that the reader sees beside them.

    Systems from two task files are on a board each, and get one conclusion if they are compared.
    """
    lone = {board.entries[0].result: board for board in boards if len(board.entries) == 1}
    across = [
        pair
        for pair in shown
        if pair.baseline in lone and pair.candidate in lone
        if not have_same_outputs(pair.baseline, pair.candidate)
    ]
    joined = {result for pair in across for result in (pair.baseline, pair.candidate)}
    results = [result for board in boards for result in board.results]
    pair_of = partial(_pair_of, shown, in_baseline_order(results))
    return [
        *(_conclusion(board, pair_of) for board in boards if board.entries[0].result not in joined),
        *(_conclusion(_board_of(pair), pair_of) for pair in across),
    ]


def _pair_of(
    shown: Sequence[Comparison], results: Sequence[RunResult], runs: Sequence[RunResult]
) -> Comparison | None:
    """The two runs' comparison, with the star that `compare` gives it among all the `results`."""

    def among(pairs: Sequence[Comparison]) -> Comparison | None:
        return next((each for each in pairs if {each.baseline, each.candidate} == set(runs)), None)

    if pair := among(shown):
        return pair
    pair = among(compare(in_baseline_order(runs)).pairs)
    # Comparing them all is slow, and matters only where the adjustment could take the star.
    if pair and pair.overall and pair.overall.p_value < ALPHA:
        family = [set(each) for each in pairs_of(results, None)]
        if set(runs) in family and ALPHA / len(family) <= pair.overall.p_value:
            return among(compare(results).pairs)
    return pair


def _board_of(pair: Comparison) -> Leaderboard:
    is_same_name = pair.baseline.name == pair.candidate.name
    entries = [
        Entry(
            f"{result.name} on {result.dataset.name}" if is_same_name else result.name,
            result.rubric.score if result.rubric else None,
            *(None, result.agreement, result),
        )
        for result in (pair.baseline, pair.candidate)
    ]
    entries.sort(key=lambda entry: -(entry.score or 0))
    return Leaderboard(pair.candidate.dataset, "rubric", entries)


def _conclusion(board: Leaderboard, pair_of: _PairOf) -> Conclusion:
    if board.is_series:
        judged = (as_judged(entry, entry.result) for entry in board.entries if entry.result)
        every = sorted(filter(None, judged), key=lambda each: each.name)
        return Conclusion(board, every, every[0])
    idle = set_apart(board.results if board.metric == "rubric" else [])
    rest = replace(board, entries=[entry for entry in board.entries if entry.result not in idle])
    return replace(_among_peers(rest if idle else board, pair_of), unranked=tuple(idle.values()))


def _among_peers(board: Leaderboard, pair_of: _PairOf) -> Conclusion:
    contenders, common_labels = _contenders(board)
    found = Conclusion(board, contenders, contenders[0])
    if len(contenders) == 1:
        return found
    if found.is_between_unlabelled_judges:
        scored = [each for each in standings(board) if each.score is not None] or contenders
        scored.sort(key=lambda each: -(each.score or 0))
        return Conclusion(board, scored, scored[0], scored[-1] if len(scored) > 1 else None)
    first, second = contenders[:2]
    if board.has_published and not first.entry.result:
        second = next((each for each in contenders if each.entry.result), second)
    found = replace(found, second=second, common_labels=common_labels)
    is_tied = None
    if first.entry.rank and second.entry.rank and board.is_corrected == _is_corrected(first):
        tied = tuple(each.name for each in contenders[1:] if _are_tied(first.entry, each.entry))
        found, is_tied = replace(found, tied=tied), second.name in tied
    if first.entry.result and second.entry.result:
        pair = pair_of([first.entry.result, second.entry.result])
        return _tested(found, first, second, is_tied, pair)
    return replace(found, certainty="chance" if is_tied else "real")


def _contenders(board: Leaderboard) -> tuple[list[Standing], int]:
    """The runs that can be set against each other, best first; and any labels that they share."""
    every = standings(board)
    if board.has_published:
        own = [each for each in every if each.entry.result]
        is_unranked = own and not any(each.entry.rank for each in own)
        return own[:1] if is_unranked else [each for each in every if each.entry.rank], 0
    if sum(map(_is_corrected, every)) > 1:
        every = list(filter(_is_corrected, every))
    elif len(every) > 1 and _is_corrected(every[0]):
        judged = (as_judged(entry, entry.result) for entry in board.entries if entry.result)
        every = list(filter(None, judged))
    scored = [each for each in every if each.score is not None]
    ranked = [each for each in scored if each.entry.rank]
    common = on_common_items(board)
    if len(common) > 1:
        by_name = {each.name: each for each in scored}
        on_common = [
            replace(by_name[each.name], score=each.score, interval=each.interval, bounds=None)
            for each in common
        ]
        labels = max(each.entry.agreement.total for each in scored if each.entry.agreement)
        # One judge that stopped early must not leave the others to be ranked on a few labels.
        is_most = 2 * common[0].items >= labels
        if len(ranked) < 2 or (is_most and not all(each.entry.rank for each in on_common[:2])):
            return on_common, common[0].items
    if len(ranked) > 1 and (board.metric == "agreement" or len(ranked) == len(every)):
        return ranked, 0
    bounded = [each for each in every if each.score is not None or each.bounds]
    first, *rest = sorted(bounded, key=lambda each: -sum(each.reach)) or every[:1]
    # The leader's rival is whoever could score highest, so that no lead hangs on missing verdicts.
    return [first, *sorted(rest, key=lambda each: -each.reach[1])], 0


def _is_corrected(standing: Standing) -> bool:
    return standing.measure == "corrected"


def _are_tied(first: Entry, second: Entry) -> bool:
    return second.rank in first.tied_with and first.rank in second.tied_with


def _tested(
    found: Conclusion,
    first: Standing,
    second: Standing,
    is_tied: bool | None,
    pair: Comparison | None,
) -> Conclusion:
    runs = [result for each in (first, second) if (result := each.entry.result)]
    if pair is None or pair.overall is None:
        return found if found.is_open else replace(found, obstacle="the two have nothing in common")
    if _is_corrected(first) and not pair.as_judged:
        return replace(found, obstacle=pair.obstacle)
    lead = pair.overall if pair.candidate is runs[0] else turned(pair.overall)
    if first.measure == "rubric" and not (first.bounds or second.bounds) and _is_narrowed(pair):
        scores = {pair.baseline: pair.baseline_score, pair.candidate: pair.candidate_score}
        first, second = (
            replace(first, score=scores[runs[0]]),
            replace(second, score=scores[runs[1]]),
        )
        found = replace(found, common_tasks=lead.cases, tied=())
        if lead.estimate < 0:
            first, second, lead = second, first, turned(lead)
    elif lead.estimate < 0 and _certainty(turned(lead), is_tied) in {"real", "borderline"}:
        return replace(found, obstacle=f"on what both have, it is {second.name} that is ahead")
    certainty = _certainty(lead, is_tied)
    return replace(
        found, first=first, second=second, lead=lead, certainty=certainty, obstacle=pair.obstacle
    )


def _is_narrowed(pair: Comparison) -> bool:
    """Whether the comparison leaves out tasks or criteria that the two scores take in."""
    scores = {pair.baseline: pair.baseline_score, pair.candidate: pair.candidate_score}
    return any(
        pair.overall.cases < run.rubric.tasks or abs((score or 0) - (run.rubric.score or 0)) > 1e-9
        for run, score in scores.items()
        if run.rubric and pair.overall
    )


def _certainty(lead: Difference, is_tied: bool | None) -> Certainty:
    """The ties, the comparison's star and the regression gate are tests in different families.

    A lead is real, or could be chance, only when all of them would say so.
    """
    if lead.is_significant and not is_tied:
        return "real"
    if not lead.is_significant and not can_tell(lead.cases):
        return "too_few_tasks"
    if lead.is_significant or is_tied is False or lead.own_interval[0] > 0:
        return "borderline"
    return "chance"
