"""What is done to every reader's transcript, so that it holds for all formats alike."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import orjson

from ruverbench_cli.core.attachments.content import file_attachment, inline_attachment
from ruverbench_cli.core.attachments.reading import BASE64, IMAGE, IMAGE_SUFFIXES, unwrapped
from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import excerpt
from ruverbench_cli.core.masking.masker import masked
from ruverbench_cli.core.window import with_zone
from ruverbench_cli.core.work import Attachment, Message
from ruverbench_cli.inputs.logs.base import LogError, Notes, Transcript
from ruverbench_cli.inputs.logs.blocks import MEDIA_MARK, UNKNOWN
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.logs.tools import with_actions
from ruverbench_cli.inputs.logs.unknown import HOW_TO_CONVERT, holds_call, mentions

# The last is a block that a tool or a client has written out as JSON.
_MEDIA = re.compile(
    rf"{MEDIA_MARK.pattern}|data:image\\?/[\w.+-]{{1,30}};base64,({BASE64})"
    rf'|"(?:data|bytes)":\s*"(?=iVBORw0KGgo|/9j/)({BASE64})"'
)
_LEAST_IMAGE_CHARS = 64
_LEAST_FILE_CHARS = 16
"""What is shorter only stands in for content that was taken out."""


def finished(transcript: Transcript, notes: Notes) -> Transcript:
    turns = _without_unknown(transcript.messages, notes)
    turns = [with_media(t, notes) for t in with_actions(turns, transcript.facts.agent)]
    own = [turn.time for turn in turns if turn.time and not turn.inherited]
    started = transcript.facts.started or next(iter(own), None)
    ended = max(own, key=with_zone, default=started)
    facts = replace(transcript.facts, started=started, ended=ended)
    facts = replace(facts, model=masked(facts.model), project=masked(facts.project))
    task = transcript.task and with_media(Message("user", transcript.task), notes).text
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


def with_media(turn: Message, notes: Notes) -> Message:
    """With its images and files taken out of its text, and kept as its attachments.

    A note stays in the place of each. Its digest makes it part of the turn's identity.
    """
    texts = [turn.text, turn.reasoning] + [call.arguments for call in turn.tool_calls]
    whole = "".join(texts)
    is_encoded = ";base64," in whole or '"iVBORw0KGgo' in whole or '"/9j/' in whole
    if not is_encoded and not (notes.media and " not shown: " in whole):
        return turn
    attachments = []

    def note(found: re.Match[str]) -> str:
        if kind := found[1]:
            if found[0] not in notes.media:
                return found[0]
            attachment = _attachment(kind, notes.media[found[0]], notes.source)
        elif len(found[0]) >= _LEAST_IMAGE_CHARS:
            attachment = inline_attachment(IMAGE, unwrapped(found[2] or found[3]), is_quoted=True)
        else:
            return found[0]
        attachments.append(attachment)
        name = IMAGE if IMAGE in (kind or IMAGE) else kind
        return f"[{name} {attachment.digest}]" if attachment.digest else f"[{kind} not shown]"

    reasoning, text = _MEDIA.sub(note, turn.reasoning), _MEDIA.sub(note, turn.text)
    calls = tuple(replace(c, arguments=_MEDIA.sub(note, c.arguments)) for c in turn.tool_calls)
    kept = tuple(dict.fromkeys(attachments))
    return replace(turn, text=text, reasoning=reasoning, tool_calls=calls, attachments=kept)


def _attachment(kind: str, url: str, source: Source | None) -> Attachment:
    name = IMAGE if IMAGE in kind else kind.removeprefix("input_")
    head, _, encoded = url.partition(",")
    if head.startswith("data:") and head.endswith(";base64") and len(encoded) >= _LEAST_FILE_CHARS:
        return inline_attachment(name, encoded)
    if source and (path := _beside_the_log(url, source)):
        source.trail.note(path)
        try:
            return file_attachment(path, name)
        except InputError as error:
            return Attachment(name, failure=f"cannot be read from {error}")
    return Attachment(name, failure="is not in the log itself")


def _beside_the_log(url: str, source: Source) -> Path | None:
    """Only there is it the log's own. A file in the agent's project may have changed since."""
    if not url.startswith("file:") or "\0" in url:
        return None
    folder, name = source.path.parent, Path(url.removeprefix("file:"))
    is_inside = Path(os.path.realpath(folder / name)).is_relative_to(os.path.realpath(folder))
    is_own = is_inside and not name.is_absolute() and name.suffix.lower() in IMAGE_SUFFIXES
    return folder / name if is_own else None
