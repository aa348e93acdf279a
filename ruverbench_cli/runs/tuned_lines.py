"""The line of a composed verdict: its grounds and its cost, from the lines of the members."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import NOT_APPLICABLE, Answer, Case, Criterion, Run, Verdict
from ruverbench_cli.judges import rule
from ruverbench_cli.judges.tuned import Member
from ruverbench_cli.runs.lines import SERVED_AS, SERVED_SEPARATOR
from ruverbench_cli.runs.plan import Stored

Row = Mapping[str, Any]
_ANSWERS: dict[int, Answer] = {rule.YES: True, rule.NO: False, rule.NOT_APPLICABLE: NOT_APPLICABLE}
_SAID: dict[str, Answer] = {"met": True, "not met": False, "not applicable": NOT_APPLICABLE}
_MEMBER_SAYS = re.compile(rf"(?:^\[|; )([^;]+?) says ({'|'.join(_SAID)})")
_COUNTS = ("calls", "prompt_tokens", "cached_tokens", "cache_write_tokens", "completion_tokens")


@dataclass(frozen=True, slots=True)
class Heard:
    """One member on one item."""

    member: Member
    verdict: Verdict
    samples: Sequence[Verdict]
    lines: Sequence[Row]
    """Empty where no log keeps them."""

    @property
    def numbers(self) -> tuple[bool | None, float | None, int, int]:
        """What `signal` takes."""
        votes = [sample.met for sample in self.samples if self.verdict.status != NOT_APPLICABLE]
        return self.verdict.met, self.verdict.probability, votes.count(True), votes.count(False)

    @property
    def has_failed(self) -> bool:
        return all(sample.status == "error" for sample in self.samples)

    @property
    def text(self) -> str:
        verdict, name = self.verdict, self.member.name
        if verdict.answer is None:
            return f"{name} has no verdict ({verdict.error or verdict.status})"
        said = {True: "met", False: "not met", None: "not applicable"}[verdict.met]
        if self.member.reads == "probability" and verdict.met is not None:
            known = verdict.probability is not None
            said += f" (p {verdict.probability:.2f})" if known else " without a probability"
        return f"{name} says {said}"

    @property
    def grounds(self) -> Row:
        """A verdict that was stored before this command is held without its text."""
        agreeing = (
            line
            for line in reversed(self.lines)
            if (line["met"], line["status"]) == (self.verdict.met, self.verdict.status)
        )
        return next(agreeing, vars(self.verdict))


def stored_lines(
    stored: Stored, run: Run, cases: Sequence[Case]
) -> Callable[[Case, Criterion], list[Row]]:
    found: dict[tuple[object, ...], list[Row]] = {}
    for row in stored.rows(run, {case.output_hash or "" for case in cases}):
        found.setdefault((row["case_id"], row["output_hash"], row["criterion_hash"]), []).append(
            row
        )

    def lines_of(case: Case, criterion: Criterion) -> list[Row]:
        rows = found.get((case.id, case.output_hash, criterion_hash(criterion)), [])
        return [row for row in rows if row["criterion_id"] == criterion.id] or rows

    return lines_of


def composed_fields(code: int, total: float, heard: Sequence[Heard]) -> dict[str, Any]:
    account = "; ".join(each.text for each in heard)
    if code == rule.MISSING:
        causes = [each.verdict.status for each in heard if each.verdict.answer is None]
        error = account if causes else f"the answers decide nothing: {account}"
        return {"met": None, "status": causes[-1] if causes else "error", "error": error}
    answer = _ANSWERS[code]
    if len(heard) > 1 or heard[0].member.reads != "verdict":
        account += f"; sum {total:+.2f}" if isinstance(answer, bool) else ""
    agreeing = [each.grounds for each in heard if each.verdict.answer == answer]
    grounds = (agreeing or [heard[-1].grounds])[-1]
    return {
        "met": answer if isinstance(answer, bool) else None,
        "status": "ok" if isinstance(answer, bool) else NOT_APPLICABLE,
        "reason": f"[{account}] {grounds['reason']}".strip(),
        "evidence": grounds["evidence"],
        "evidence_found": grounds["evidence_found"],
        "shortened": any(each.grounds["shortened"] for each in heard),
        **_of_calls(heard),
    }


def members_answers(reason: str) -> dict[str, Answer]:
    """What each member said, read back from the account that opens a composed line's reason."""
    account = reason.partition("] ")[0]
    return {name: _SAID[said] for name, said in _MEMBER_SAYS.findall(account)}


def _of_calls(heard: Sequence[Heard]) -> dict[str, Any]:
    """The members' own lines have the bill; this is a copy, as on any line that is `reused`."""
    lines = [line for each in heard for line in each.lines]
    costs = [line["cost"] for line in lines if line["calls"] and line["status"] != "error"]
    served = (
        f"{each.member.name}{SERVED_AS}{line['served_model']}"
        for each in heard
        for line in each.lines
        if line["served_model"] and line["met"] is not None
    )
    return {
        "reused": True,
        **{name: sum(line[name] for line in lines) for name in _COUNTS},
        "cost": None if None in costs or not lines else sum(line["cost"] or 0.0 for line in lines),
        "clipped_turns": max((line["clipped_turns"] for line in lines), default=0),
        "dropped": ", ".join(dict.fromkeys(line["dropped"] for line in lines if line["dropped"])),
        "served_model": SERVED_SEPARATOR.join(dict.fromkeys(served)),
    }
