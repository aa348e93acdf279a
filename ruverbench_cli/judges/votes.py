"""The majority of a judge's own samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from ruverbench_cli.core.records import Criterion, Dataset, Run, Verdict
from ruverbench_cli.judges.combining import Samples, majority, next_samples
from ruverbench_cli.judges.judge import Answers, Call, Judge, Step
from ruverbench_cli.judges.view import View


class Votes(Judge):
    """The log holds its samples, as one run. The majority is worked out wherever they are read."""

    def __init__(self, voter: Judge, draws_all: bool = False) -> None:
        super().__init__(voter.settings)
        self._voter, self.members, self.draws_all = voter, [voter], draws_all

    @property
    def prompt_hash(self) -> str:
        return self._voter.prompt_hash

    def parameters(self) -> dict[str, object]:
        return self._voter.parameters()

    def run(self, dataset: Dataset) -> Run:
        return self._voter.run(dataset)

    def steps(self, view: View, criteria: Sequence[Criterion], answers: Answers) -> Iterator[Step]:
        for sample, due in self._draws(criteria, answers, self.draws_all):
            yield from self._voter.steps(view, due, answers.at(sample))

    def foreseen(
        self, view: View, criteria: Sequence[Criterion], answers: Answers, at_worst: bool
    ) -> Iterator[Call]:
        undecided = self.undecided(criteria, answers)
        for sample, due in self._draws(undecided, answers, self.draws_all or at_worst):
            yield from self._voter.foreseen(view, due, answers.at(sample), at_worst)

    def verdict(self, criterion: Criterion, answers: Answers) -> Verdict | None:
        """A sample that agrees with the majority, with the mean probability."""
        samples, drawn = answers.samples(self, criterion).values(), self._drawn(criterion, answers)
        if next_samples(drawn, self.settings.votes, draw_all=self.draws_all):
            return None
        answer = majority(drawn, self.settings.votes)
        if answer is None and any(other is not None for other in drawn.values()):
            return Verdict(None, "error", error="the votes are tied")
        verdict = next(sample for sample in samples if sample.answer == answer)
        known = [sample.probability for sample in samples if sample.probability is not None]
        if not known or verdict.met is None:
            return verdict
        return replace(verdict, probability=fmean(known))

    def _drawn(self, criterion: Criterion, answers: Answers) -> Samples:
        return {index: sample.answer for index, sample in answers.samples(self, criterion).items()}

    def _draws(
        self, criteria: Sequence[Criterion], answers: Answers, draw_all: bool
    ) -> list[tuple[int, list[Criterion]]]:
        """Each sample that is wanted now, with the criteria that want it."""
        wanted: defaultdict[int, list[Criterion]] = defaultdict(list)
        for criterion in criteria:
            drawn = self._drawn(criterion, answers)
            for sample in next_samples(drawn, self.settings.votes, draw_all=draw_all):
                wanted[sample].append(criterion)
        return sorted(wanted.items())
