"""SWE-agent's `.traj` files.

`history` is the conversation as the model saw it. `trajectory` repeats its steps, and adds those
that were rejected, such as a blocked command, and what the last one printed.
"""

from collections.abc import Iterator
from dataclasses import replace

from ruverbench_cli.core.work import LogFacts, Message, ToolCall
from ruverbench_cli.inputs.logs.base import Format, JsonObject, Notes, Transcript, as_list, as_text
from ruverbench_cli.inputs.logs.blocks import Turn, result_text, tool_call
from ruverbench_cli.inputs.logs.chat import leave_out_fields, read_message, role_of


def detect(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    if _starts_with(value.get("history"), {"role", "content", "agent"}):
        return True
    return "info" in value and _starts_with(value.get("trajectory"), {"action", "observation"})


def read(log: JsonObject, notes: Notes) -> list[Transcript]:
    history = [entry for entry in as_list(log.get("history")) if not entry.get("is_demo")]
    notes.leave_out("demonstrations", len(as_list(log.get("history"))) - len(history))
    leave_out_fields(log, {"history", "trajectory"}, notes)
    messages = list(_turns(history, as_list(log.get("trajectory")), notes))
    # After a limit or an error, the patch is submitted for the agent, and no step prints it.
    patch = as_text((log.get("info") or {}).get("submission")).strip()
    if patch and not any(patch in turn.text for turn in messages[-2:]):
        messages.append(Message("tool", patch, tool_name="submission"))
    return [Transcript(tuple(messages), facts=LogFacts("swe-agent"))]


def _turns(history: list[JsonObject], steps: list[JsonObject], notes: Notes) -> Iterator[Message]:
    step_at = _match_steps(history, steps)
    if step_at is None:
        notes.miss("'trajectory' does not match 'history', so rejected steps are not shown")
        step_at, steps = {}, []
    next_step = 0
    for at, entry in enumerate(history):
        if at in step_at:
            for rejected in steps[next_step : step_at[at]]:
                yield from _step(rejected, notes, if_silent="[rejected by SWE-agent]")
            next_step = step_at[at] + 1
        follows_action = at > 0 and role_of(history[at - 1]) == "assistant"
        agent = as_text(entry.get("agent"))
        subagent = "" if agent == history[0].get("agent") else agent
        yield from (replace(m, subagent=subagent) for m in _entry(entry, follows_action, notes))
    if len(history) - 1 in step_at and (printed := steps[next_step - 1].get("observation")):
        yield Message("tool", as_text(printed))
    for step in steps[next_step:]:
        yield from _step(step, notes)


def _match_steps(history: list[JsonObject], steps: list[JsonObject]) -> dict[int, int] | None:
    """The step for each of the model's entries, by position; None if one has no step."""
    remaining = enumerate(map(_identity, steps))
    step_at = {}
    for at, entry in enumerate(history if steps else []):
        if role_of(entry) == "assistant":
            wanted = _identity(entry)
            step_at[at] = next((number for number, step in remaining if step == wanted), -1)
    return None if -1 in step_at.values() else step_at


def _identity(step: JsonObject) -> tuple[str, str]:
    return as_text(step.get("thought")).strip(), as_text(step.get("action")).strip()


def _entry(entry: JsonObject, follows_action: bool, notes: Notes) -> list[Message]:
    role = role_of(entry)
    if role == "assistant":
        return _action(entry, entry.get("content"), notes)
    # Without function calling, what a command printed comes back in the user's name.
    if role == "tool" or (role == "user" and follows_action):
        call_id = as_text(next(iter(as_list(entry.get("tool_call_ids"))), ""))
        return [Message("tool", result_text(entry["content"], notes), tool_call_id=call_id)]
    return read_message(entry, notes)


def _step(step: JsonObject, notes: Notes, if_silent: str = "") -> list[Message]:
    result = Message("tool", as_text(step.get("observation")) or if_silent)
    return [*_action(step, step.get("response"), notes), result]


def _action(entry: JsonObject, reply: object, notes: Notes) -> list[Message]:
    """The thought is the reply less its command, which is shown as a call."""
    turn = Turn("assistant", notes)
    turn.add(entry.get("thinking_blocks"))
    thought, command = _identity(entry)
    calls = list(map(tool_call, as_list(entry.get("tool_calls"))))
    if command and not calls:
        calls = [ToolCall("bash", command)]
    turn.add(thought if command and "thought" in entry else reply or thought)
    turn.call(*calls)
    return turn.messages()


def _starts_with(entries: object, keys: set[str]) -> bool:
    first = entries[0] if isinstance(entries, list) and entries else None
    return isinstance(first, dict) and keys <= first.keys()


FORMAT = Format("SWE-agent", detect, read)
