"""What is done to every reader's transcript, so that it holds for all formats alike."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.window import with_zone
from ruverbench_cli.core.work import Message
from ruverbench_cli.inputs.logs.base import LogError, Notes, Transcript
from ruverbench_cli.inputs.logs.blocks import UNKNOWN
from ruverbench_cli.inputs.logs.media import with_media
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.logs.tools import with_actions
from ruverbench_cli.inputs.logs.unknown import HOW_TO_CONVERT, holds_call, mentions


def finished(transcript: Transcript, notes: Notes, source: Source | None) -> Transcript:
    turns = _without_unknown(transcript.messages, notes)
    turns = [with_media(t, notes, source) for t in with_actions(turns, transcript.facts.agent)]
    own = [turn.time for turn in turns if turn.time and not turn.inherited]
    started = transcript.facts.started or next(iter(own), None)
    ended = max(own, key=with_zone, default=started)
    facts = replace(transcript.facts, started=started, ended=ended)
    facts = replace(facts, model=masked(facts.model), project=masked(facts.project))
    task = transcript.task and with_media(Message("user", transcript.task), notes, source).text
    return replace(transcript, messages=tuple(turns), task=task, facts=facts)


def _without_unknown(turns: Sequence[Message], notes: Notes) -> Sequence[Message]:
    """New bookkeeping is passed over. A call or a result that is nowhere else must not be."""
    unknown = [turn for turn in turns if turn.role == UNKNOWN]
    if not unknown:
        return turns
    ids = {call.id for turn in turns for call in turn.tool_calls}
    unanswered = ids - {turn.tool_call_id for turn in turns}
    for turn in unknown:
        record = orjson.loads(turn.text)
        if holds_call(record, ids) or mentions(record, unanswered):
            raise LogError(
                f"has a call or a result in a record of the unknown type {excerpt(turn.tool_name)}"
                f"; upgrade ruverbench, or {HOW_TO_CONVERT}"
            )
        notes.unknown_records[turn.tool_name] += 1
    return [turn for turn in turns if turn.role != UNKNOWN]
