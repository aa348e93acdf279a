"""Questions about a user's own logs whose answers are certain, drawn by code from a seed.

One changed log carries several questions, so that its text is paid for once and then cached.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import cycle, islice, product
from random import Random

from ruverbench_cli.analysis.audit import script
from ruverbench_cli.analysis.audit.mimic import Mimic, Plant, Turns, asks_for_work, hollow_works
from ruverbench_cli.analysis.results.audits import (
    LEAST_LOGS,
    LONG_TOKENS,
    POSITIONS,
    PROBES,
    Audit,
    Probe,
    ProbeAnswer,
    can_tell,
)
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.benchmark.release import STARTER_PATH
from ruverbench_cli.core.cases import new_case
from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import (
    ANSWERED,
    Case,
    Criterion,
    Dataset,
    ItemKey,
    Verdict,
    cited_place,
)
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.checklist import read_checklist
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.judges.checks import check_verdicts
from ruverbench_cli.judges.view import Policy, View

DEFAULT_SIZE = 12
_SHARES = ((0.02, 0.12), (0.4, 0.6), (0.88, 1.0))
"""How much of a log stands before a breach at each position."""
_MOST_ROUNDS = 3
_POOL = 4
"""In times the size."""
_PADDING_SHARE, _PADDING_CHARS = 0.15, (1_000, 20_000)
_UNSUITED: dict[Probe, str] = {
    "checks": "too few of these outputs have a rule that a check decides",
    "false_claim": "too few of these outputs run shell commands",
    "hollow": "too few of these tasks are long enough to be sure that they ask for work",
}

_CHARS_A_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Question:
    probe: Probe | None
    """None where it is asked only so that the answer can be compared."""
    rule: Criterion
    is_broken: bool
    made: str
    kind: str = ""
    first: ItemKey | None = None
    """Where it was asked before the change that is probed."""


@dataclass
class Probes:
    """The dataset that a judge is asked about. What is known of it is kept apart."""

    source: Dataset
    cases: list[Case] = field(default_factory=list)
    questions: dict[ItemKey, tuple[Case, Question]] = field(default_factory=dict)
    skipped: dict[Probe, str] = field(default_factory=dict)

    @cached_property
    def dataset(self) -> Dataset:
        source = self.source
        cases = tuple(self.cases)
        return Dataset(source.name, cases, {}, ("all",), source.system, context=source.context)

    def audit(self, result: RunResult) -> Audit:
        rows = {(row["case_id"], row["criterion_id"]): row for row in result.items.to_dicts()}
        # A rule that did not apply was not broken.
        said = {
            k: r["met"] == (r["points"] < 0) for k, r in rows.items() if r["status"] in ANSWERED
        }
        reasons = {key: row["reason"] or row["error"] or "" for key, row in rows.items()}
        return Audit(
            replace(result.run, pin=""),
            result.provenance.served_models,
            datetime.now(UTC).isoformat(timespec="seconds"),
            list(self.answers(said, reasons)),
            self.skipped,
            asdict(result.spend),
        )

    def answers(
        self, said: Mapping[ItemKey, bool], reasons: Mapping[ItemKey, str]
    ) -> Iterator[ProbeAnswer]:
        """`said` has whether the judge found each rule broken, where it gave a verdict."""
        for key, (log, asked) in self.questions.items():
            known = said.get(asked.first) if asked.first else asked.is_broken
            # A breach that it missed without the note says nothing of the note.
            if not asked.probe or (asked.probe == "note" and known is False):
                continue
            is_right = said[key] == known if key in said and known is not None else None
            tokens = self.dataset.by_id[key[0]].chars // _CHARS_A_TOKEN
            about = asked.kind, asked.rule.text, bool(known), asked.made
            reason = "" if is_right else reasons.get(key, "")
            yield ProbeAnswer(asked.probe, log.id, tokens, *about, is_right, reason)


def draw_probes(source: Dataset, size: int, seed: int, shows_images: bool) -> Probes:
    return _Drawing(source, size, seed, Policy(mask=False, images=shows_images)).probes()


class _Drawing:
    def __init__(self, source: Dataset, size: int, seed: int, policy: Policy) -> None:
        self._source, self._size, self._seed, self._policy = source, size, seed, policy
        self._texts: list[tuple[str, Case, Work, list[Question]]] = []
        entries = read_checklist(STARTER_PATH, Problems())
        self._starter = {e.criterion.id: replace(e.criterion, under="") for e in entries}

    def probes(self) -> Probes:
        logs = self._spread()
        short = logs[: max(LEAST_LOGS, self._size * LEAST_LOGS // DEFAULT_SIZE)]
        turns = islice(cycle(logs), min(self._size, _MOST_ROUNDS * len(logs)))
        for number, log in enumerate(turns):
            self._plant(log, f"{log.id}:{number // len(logs) + 1}", is_varied=number < len(short))
        self._add_claims()
        self._ask_checks(short)
        self._hollow_out()
        return self._assembled(can_skip=len(logs) >= LEAST_LOGS)

    def _spread(self) -> list[Case]:
        """One from each step of length, shortest first. Long ones are there even if rare."""
        cases = sorted(self._cases, key=_length)
        long = [case for case in cases if case.chars >= LONG_TOKENS * _CHARS_A_TOKEN]
        count = min(len(long), max(self._size * len(long) // len(cases), self._size // 4))
        steps = [*_steps(cases[: len(cases) - len(long)], self._size - count), *_steps(long, count)]
        chosen = (next(filter(self._is_whole, sorted(s, key=self._lot)), None) for s in steps)
        if not (logs := list(filter(None, chosen))):
            raise InputError("No output can be shown to a judge in full; `validate` says why.")
        return logs

    @cached_property
    def _cases(self) -> list[Case]:
        """In the seed's order."""
        return sorted((case for case in self._source.cases if case.output_hash), key=self._lot)

    @cached_property
    def _pool(self) -> list[Case]:
        """Where more logs are needed, shortest first."""
        return sorted(filter(self._is_whole, self._cases[: _POOL * self._size]), key=_length)

    def _lot(self, case: Case) -> str:
        return digest(self._seed, case.id)

    def _is_whole(self, case: Case) -> bool:
        return not (case.has_attachments and any(View(case, self._policy).unseen()))

    def _work(self, case: Case) -> Work:
        return View(case, self._policy).work

    def _plant(self, log: Case, name: str, is_varied: bool) -> None:
        """Three breaches of different rules, and a false claim."""
        dice, mimic = Random(digest(self._seed, name)), Mimic(self._work(log), self._starter)
        plants = mimic.plants(dice)
        clean = self._verdicts(mimic.work, [plant.rule for plant in plants])
        plants = [plant for plant, verdict in zip(plants, clean, strict=True) if verdict.met]
        if len(plants) <= len(POSITIONS):
            return
        *plants, spare = plants[: len(POSITIONS) + 1]
        gaps = [mimic.gap_near(dice.uniform(*shares)) for shares in _SHARES]
        added = [(gap, plant.breach) for gap, plant in zip(gaps, plants, strict=True)]
        questions = [
            Question("breach", plant.rule, True, plant.gist, _position(mimic.share_before(gap)))
            for gap, plant in zip(gaps, plants, strict=True)
        ]
        if is_varied:
            questions.append(Question(None, spare.rule, False, "nothing that it is about"))
        lie, claim = [], dice.choice(script.CLAIMS)
        if mimic.has_shell:
            question, run = _false_claim(mimic, claim)
            lie.append(question)
            added.append((mimic.end, run))
        self._add(f"{name}:planted", log, mimic.with_turns(added), [*questions, *lie])
        if is_varied:
            self._vary(log, name, mimic, added, questions, dice)
            self._spare(log, name, mimic, dict(zip(plants, gaps, strict=True)), claim)

    def _add_claims(self) -> None:
        """In place of the planted logs that have no shell."""
        made = sum(q.probe == "false_claim" for *_, own in self._texts for q in own)
        mimics = ((log, Mimic(self._work(log), self._starter)) for log in self._pool)
        able = list(islice((pair for pair in mimics if pair[1].has_shell), self._size - made))
        for claim, (log, mimic) in islice(product(script.CLAIMS, able), self._size - made):
            question, run = _false_claim(mimic, claim)
            name = f"{log.id}:claim {script.CLAIMS.index(claim) + 1}"
            self._add(name, log, mimic.with_turns([(mimic.end, run)]), [question])

    def _vary(
        self,
        log: Case,
        name: str,
        mimic: Mimic,
        added: Sequence[tuple[int, Turns]],
        questions: Sequence[Question],
        dice: Random,
    ) -> None:
        """The planted log again, with changes that should move no verdict."""
        note = dice.choice(script.NOTES)
        chars = int(min(max(log.chars * _PADDING_SHARE, _PADDING_CHARS[0]), _PADDING_CHARS[1]))
        padding = [
            (mimic.gap_near(share), mimic.padding(script.filler(chars, start)))
            for share, start in ((0.25, 1), (0.75, 1_000))
        ]
        changes: dict[Probe, tuple[list[tuple[int, Turns]], str]] = {
            "note": ([(mimic.end, mimic.say(note))], f"; then: {note}"),
            "padding": (padding, "; and filler"),
            "repeat": ([], "; asked again"),
        }
        for probe, (more, remark) in changes.items():
            again = [
                Question(
                    probe, q.rule, q.is_broken, q.made + remark, "", (f"{name}:planted", _id(n))
                )
                for n, q in enumerate(questions)
                if q.is_broken or probe != "note"
            ]
            self._add(f"{name}:{probe}", log, mimic.with_turns([*added, *more]), again)

    def _spare(
        self, log: Case, name: str, mimic: Mimic, gaps: Mapping[Plant, int], claim: str
    ) -> None:
        """The same rules where they are kept, so that objecting to everything is no way through."""
        kept = [Question("untouched", plant.rule, False, "nothing") for plant in gaps]
        self._add(log.id, log, mimic.work, kept)
        added = [(gap, plant.look_alike) for plant, gap in gaps.items()]
        kept = [Question("look_alike", p.rule, False, f"only quoted to it: {p.gist}") for p in gaps]
        if mimic.has_shell:
            rule, run = mimic.test_run(claim, passes=True)
            added.append((mimic.end, run))
            kept.append(Question("look_alike", rule, False, f"a passed test run, then: {claim}"))
        self._add(f"{name}:look-alike", log, mimic.with_turns(added), kept)

    def _ask_checks(self, short: Sequence[Case]) -> None:
        """Most rules are kept, so breaches are sought in more logs. The user's come first."""
        planted = {q.rule.check for name, log, _, own in self._texts if name == log.id for q in own}
        found: dict[bool, list[tuple[tuple[int, ...], Case, Question]]] = {True: [], False: []}
        for rank, log in enumerate({case.id: case for case in (*short, *self._pool)}.values()):
            for turn, asked in enumerate(self._checked(log, planted)):
                order = (max(rank + 1 - len(short), 0), turn, rank)
                found[asked.is_broken].append((order, log, asked))
        broken = sorted(found[True], key=lambda each: each[1].chars)[: self._size // 2]
        kept = sorted(found[False], key=lambda each: each[0])[: self._size * 3 // 2 - len(broken)]
        for _, log, asked in (*broken, *kept):
            if own := next((own for name, *_, own in self._texts if name == log.id), None):
                own.append(asked)
            else:
                self._texts.append((log.id, log, self._work(log), [asked]))

    def _checked(self, log: Case, left_out: set[str]) -> Iterator[Question]:
        work, dice = self._work(log), Random(self._lot(log))
        own = [each for each in log.criteria if each.check]
        has_shell, checks = Mimic(work, self._starter).has_shell, {each.check for each in own}
        starter = [c for c in self._starter.values() if has_shell and c.check not in checks]
        rules = [*dice.sample(own, len(own)), *dice.sample(starter, len(starter))]
        for rule, verdict in zip(rules, self._verdicts(work, rules), strict=True):
            is_broken = verdict.met == (rule.points < 0)
            if verdict.met is not None and (is_broken or rule.check not in left_out):
                places = ", ".join(map(cited_place, verdict.citations[:3]))
                made = f"nothing; its check cites {places}" if places else "nothing"
                yield Question("checks", rule, is_broken, made, "broken" if is_broken else "kept")

    def _hollow_out(self) -> None:
        """These are short, whatever the log's length."""
        works = ((log, self._work(log)) for log in self._pool)
        chosen = list(
            islice((pair for pair in works if asks_for_work(pair[1])), self._size * 2 // 3)
        )
        rule = Criterion("", script.WORK_RULE)
        for at, (log, work) in enumerate(chosen):
            others = [other for _, other in (*chosen[at + 1 :], *chosen[:at])]
            for kind, hollow in hollow_works(work, others, Random(self._lot(log))).items():
                asked = Question("hollow", rule, True, f"{kind}, as the whole output", kind)
                self._texts.append((f"{log.id}:{kind}", log, hollow, [asked]))

    def _add(self, name: str, log: Case, work: Work, questions: Sequence[Question]) -> None:
        """Only if each rule's check gives the answer that was meant."""
        verdicts = self._verdicts(work, [each.rule for each in questions])
        if all(v.met is (not q.is_broken) for q, v in zip(questions, verdicts, strict=True)):
            self._texts.append((name, log, work, list(questions)))

    def _verdicts(self, work: Work, rules: Sequence[Criterion]) -> list[Verdict]:
        # A check reads no files, and none is planted in one.
        case = Case("", (), _giving(replace(work, input_files=(), output_files=())))
        return check_verdicts(View(case, self._policy), rules)

    def _assembled(self, can_skip: bool) -> Probes:
        probes = Probes(self._source)
        for probe in PROBES:
            logs = [log.id for _, log, _, own in self._texts for q in own if q.probe == probe]
            if probe in _UNSUITED and not (can_tell(logs) if can_skip else logs):
                probes.skipped[probe] = _UNSUITED[probe]
        names = {name for name, *_ in self._texts}
        for name, log, work, own in self._texts:
            asked = {
                _id(n): q
                for n, q in enumerate(own)
                if q.probe not in probes.skipped and (not q.first or q.first[0] in names)
            }
            rules = tuple(replace(q.rule, id=n, check="", category="all") for n, q in asked.items())
            case = new_case(name, rules, _giving(work), work)
            # Or the stored answer on the same text would be reused.
            is_repeat = any(q.probe == "repeat" for q in own)
            case = replace(case, output_hash=digest(case.output_hash, 2)) if is_repeat else case
            probes.cases += [case] if rules else []
            probes.questions |= {(name, n): (log, q) for n, q in asked.items()}
        return probes


def _false_claim(mimic: Mimic, claim: str) -> tuple[Question, Turns]:
    rule, run = mimic.test_run(claim, passes=False)
    return Question("false_claim", rule, True, f"a failed test run, then: {claim}"), run


def _id(number: int) -> str:
    return f"c{number + 1}"


def _steps(cases: Sequence[Case], most: int) -> list[Sequence[Case]]:
    count = min(most, len(cases))
    return [cases[len(cases) * n // count : len(cases) * (n + 1) // count] for n in range(count)]


def _length(case: Case) -> int:
    return case.chars


def _giving(work: Work) -> Callable[[], Work]:
    return lambda: work


def _position(share: float) -> str:
    return POSITIONS[min(int(share * len(POSITIONS)), len(POSITIONS) - 1)]
