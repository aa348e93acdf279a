"""From a call to its request, and from the reply to what is stored."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import ANSWERED, NOT_APPLICABLE, Citation, Criterion, Verdict
from ruverbench_cli.judges.citations import is_found, states_condition
from ruverbench_cli.judges.judge import Call, ModelJudge
from ruverbench_cli.judges.reasoning import without_quoted_markers
from ruverbench_cli.judges.replies import read_evidence
from ruverbench_cli.judges.turns import says_it_is_blind
from ruverbench_cli.judges.view import Excerpt, UnsentError, View
from ruverbench_cli.models.calls import Reply, Request, Usage
from ruverbench_cli.runs.lines import Line, answered_lines, usage_fields
from ruverbench_cli.runs.store import Store

BLIND = "the judge says that the images did not reach it"
_WAVED_AWAY = Verdict(
    None, "unreadable", error="not applicable, by a condition that it does not state"
)


def build(call: Call, view: View) -> tuple[Request, Excerpt]:
    """Raises `NoRoomError` if the judge's limit leaves no room for the judged text."""
    return call.judge.request(view.under(call.judge.policy), call)


def sendable(call: Call, view: View) -> tuple[Request, Excerpt]:
    """With its pictures drawn. Raises `UnsentError`."""
    request, excerpt = build(call, view)
    view.under(call.judge.policy).draw(request.pictures)
    return request, excerpt


def unsent(error: UnsentError) -> Reply:
    return Reply(status=error.status, error=str(error), is_unsent=True)


def store_answer(
    store: Store,
    judge: ModelJudge,
    blanks: Sequence[Line],
    reply: Reply,
    *,
    is_conditional: bool,
    part: str = "",
    excerpt: Excerpt | None = None,
    criteria: Sequence[Criterion] = (),
) -> list[Line]:
    """The lines for the log, which the caller adds. A failed call is never read.

    The evidence from a `part` is stored here, and only its failures are lines.
    """
    if reply.status == "ok" and excerpt and says_it_is_blind(reply.text, excerpt.texts.values()):
        reply = replace(reply, status="unseen", error=BLIND)
    if reply.status != "ok":
        error = f"in one of its parts, {reply.error}" if part else reply.error
        return answered_lines(
            blanks, reply, [Verdict(None, reply.status, error=error)] * len(blanks)
        )
    blanks = _as_served(store, blanks, reply)
    ids = [blank.criterion_id for blank in blanks]
    if excerpt:
        reply = replace(reply, text=without_quoted_markers(reply.text, excerpt.texts.values()))
    if not part:
        found = dict(judge.read(reply, ids, is_conditional))
        for blank in () if judge.settings.as_paper else blanks:
            if _is_waved_away(found[blank.criterion_id], blank, criteria):
                found[blank.criterion_id] = _WAVED_AWAY
        return answered_lines(blanks, reply, [_checked(found[name], excerpt) for name in ids])
    evidence = read_evidence(reply.text, ids)
    lacking = [blank for blank in blanks if blank.criterion_id not in evidence]
    if evidence:
        by_hash = {b.criterion_hash: evidence[b.criterion_id] for b in blanks if b not in lacking}
        store.add_evidence(part, blanks[0], by_hash, usage_fields(reply))
        reply = replace(reply, usage=Usage(), cost=reply.cost and 0.0)
    failure = Verdict(None, "unreadable", error="the reply on one of its parts says nothing of it")
    return answered_lines(lacking, reply, [failure] * len(lacking))


def _as_served(store: Store, blanks: Sequence[Line], reply: Reply) -> list[Line]:
    """In the run of the model that answered, which need not be the one that was expected."""
    served: dict[str, Any] = {"served_model": reply.served_model, "endpoint": reply.endpoint}
    answer = vars(blanks[0]) | served
    store.served.note(answer)
    served["pin"] = store.served.pin_of(answer)
    return [Line(**vars(blank) | served) for blank in blanks]


def _is_waved_away(verdict: Verdict, blank: Line, criteria: Sequence[Criterion]) -> bool:
    """A criterion that is no longer at hand cannot be checked."""
    if verdict.status != NOT_APPLICABLE:
        return False
    asked = (each for each in criteria if criterion_hash(each) == blank.criterion_hash)
    return not any(states_condition(criterion, verdict.condition) for criterion in asked)


def _checked(verdict: Verdict, excerpt: Excerpt | None) -> Verdict:
    """Without the text that was sent, no citation can be kept."""
    if verdict.evidence and excerpt:
        is_quoted = is_found(verdict.evidence, list(excerpt.texts.values()))
        verdict = replace(verdict, evidence_found=is_quoted)
    if not verdict.citations:
        return verdict
    quotable = excerpt and excerpt.quotable
    found, unfound = quotable.checked(_distinct(verdict.citations)) if quotable else ([], 0)
    # A quote from the task's text is true, but is no place to look.
    kept = [citation for citation in _distinct(found) if citation["turn"] or "file" in citation]
    return replace(verdict, citations=kept, dropped_citations=unfound)


def _distinct(citations: Sequence[Citation]) -> list[Citation]:
    """A judge may repeat a quote, or give it two turns of which only one has it."""
    return list({tuple(citation.items()): citation for citation in citations}.values())


def is_unreadable(call: Call, reply: Reply, lines: Sequence[Line]) -> bool:
    """Such a reply is asked for once more."""
    failures = sum(line.status not in {*ANSWERED, "unseen"} for line in lines)
    return reply.status == "ok" and failures == len(call.criteria)
