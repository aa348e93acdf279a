"""The pieces of frameworks' logs, and a whole conversation as each framework would store it."""

import json
from dataclasses import replace

from ruverbench_cli.inputs.logs.reading import read_file
from tests.support.conversations import HIDDEN, Reply
from tests.support.files import write
from tests.support.log_writers import Writer, arguments, openai_chat


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def function_call(call_id, name, arguments):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def atif(*steps, name="main", **fields):
    numbered = [{"step_id": at, **step} for at, step in enumerate(steps, 1)]
    agent = {"name": name, "version": "1"}
    return {"schema_version": "ATIF-v1.7", "agent": agent, "steps": numbered, **fields}


def action(kind, source="agent", id=None, **args):
    return {"id": id, "source": source, "action": kind, "message": "for display", "args": args}


def observation(kind, content, cause=None, **extras):
    event = {"source": "agent", "observation": kind, "cause": cause, "message": "for display"}
    return event | {"content": content, "extras": extras}


def made_by(reply, call_id):
    response = {"id": "r1", "choices": [{"message": reply}]}
    metadata = {"tool_call_id": call_id, "total_calls_in_response": len(reply["tool_calls"])}
    return {"tool_call_metadata": metadata | {"model_response": response}}


def sdk_event(kind, source="agent", **fields):
    return {"kind": kind, "source": source, "id": "e", **fields}


def text_blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


def dumped(kind, **fields):
    name = {"ai": "AI"}.get(kind, kind.title()) + "Message"
    return {"lc": 1, "type": "constructor", "id": ["langchain", name], "kwargs": fields}


def as_dict(kind, **fields):
    return {"type": kind, "data": {"type": kind, **fields}}


def flat(kind, **fields):
    return {"type": kind, "additional_kwargs": {}, **fields}


def sample(*messages, id=1, epoch=1, **fields):
    graded = {"target": "SECRET", "scores": {"match": {"value": "C", "explanation": "SECRET"}}}
    return {
        "id": id,
        "epoch": epoch,
        "input": "Go.",
        "messages": list(messages),
        **graded,
        **fields,
    }


def inspect_log(*samples, status="success"):
    return {"version": 2, "status": status, "eval": {"task": "demo"}, "samples": list(samples)}


def span(name, start, end, operation, attributes, parent=None, trace="t1", error=None):
    """As the Python SDK's `to_json` writes it."""
    named = {f"gen_ai.{key}": value for key, value in attributes.items()}
    return {
        "context": {"trace_id": trace, "span_id": name},
        "parent_id": parent,
        "start_time": f"2026-01-01T00:00:00.{start:06}Z",
        "end_time": f"2026-01-01T00:00:00.{end:06}Z",
        "status": {"status_code": "ERROR" if error else "UNSET", "description": error},
        "attributes": {"gen_ai.operation.name": operation, **named},
    }


def as_otlp(spans):
    def typed(value):
        if isinstance(value, list):
            return {"arrayValue": {"values": list(map(typed, value))}}
        if isinstance(value, dict):
            return {"kvlistValue": {"values": pairs(value)}}
        return {"stringValue": value}

    def pairs(values):
        return [{"key": key, "value": typed(value)} for key, value in values.items()]

    converted = [
        {
            "traceId": each["context"]["trace_id"],
            "spanId": each["context"]["span_id"],
            "parentSpanId": each["parent_id"] or "",
            "startTimeUnixNano": each["start_time"][-7:-1],
            "endTimeUnixNano": each["end_time"][-7:-1],
            "status": {"code": 2, "message": error} if error else {},
            "attributes": pairs(each["attributes"]),
        }
        for each in spans
        for error in [each["status"]["description"]]
    ]
    return {"resourceSpans": [{"scopeSpans": [{"spans": converted}]}]}


def parts(role, *items):
    typed = [{"type": "text", "content": item} if isinstance(item, str) else item for item in items]
    return {"role": role, "parts": typed}


def chat_span(start, inputs, output, extra=(), **fields):
    attributes = {"input.messages": inputs, "output.messages": json.dumps([output]), **dict(extra)}
    return span(f"chat{start}", start, start + 1, "chat", attributes, **fields)


def one_call_a_reply(talk):
    def split(reply):
        yield replace(reply, calls=reply.calls[:1])
        yield from (Reply("", "", (call,)) for call in reply.calls[1:])

    rounds = [(asked, [p for r in replies for p in split(r)]) for asked, replies in talk.rounds]
    # Nobody speaks to SWE-agent after the task.
    return replace(talk, rounds=[(rounds[0][0], [r for _, replies in rounds for r in replies])])


def _chat(talk):
    return openai_chat(talk)["messages"]


def swe_agent(talk):
    history = [say("user", HIDDEN, is_demo=True, agent="main")]
    for message in _chat(talk):
        entry = message | {"agent": "main"}
        if thought := entry.pop("reasoning_content", None):
            entry["thinking_blocks"] = [{"type": "thinking", "thinking": thought}]
        if "tool_call_id" in entry:
            entry["tool_call_ids"] = [entry.pop("tool_call_id")]
        history.append(entry)
    return {"history": history, "info": {"review": HIDDEN}}


def mini_swe_agent(talk):
    messages = [message | {"extra": {"raw_output": HIDDEN}} for message in _chat(talk)]
    return {"trajectory_format": "mini-swe-agent-1.1", "messages": messages, "info": {"a": HIDDEN}}


def harbor(talk):
    steps = [{"source": "system", "message": talk.system}]
    for asked, replies in talk.rounds:
        steps.append({"source": "user", "message": text_blocks(asked)})
        for reply in replies:
            calls = [
                {"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments}
                for c in reply.calls
            ]
            results = [{"source_call_id": c.id, "content": c.result} for c in reply.calls]
            said = {"message": reply.text, "reasoning_content": reply.thought, "tool_calls": calls}
            steps.append({"source": "agent", **said, "observation": {"results": results}})
    return atif(*steps, extra={"reward": HIDDEN})


def openhands(talk):
    events = []
    for message in _chat(talk):
        role = message["role"]
        if role == "tool":
            metadata = {"tool_call_metadata": {"tool_call_id": message["tool_call_id"]}}
            events.append(observation("run", message["content"], old_content=HIDDEN) | metadata)
        elif role != "assistant":
            kind = "system" if role == "system" else "message"
            events.append(action(kind, role, content=message["content"]))
        else:
            events += [
                action("run", thought=message["content"]) | made_by(message, call["id"])
                for call in message["tool_calls"] or [{"id": ""}]
            ]
    return {"instance_id": "a", "history": events, "test_result": HIDDEN}


def openhands_sdk(talk):
    events = [sdk_event("SystemPromptEvent", system_prompt={"text": talk.system})]
    for asked, replies in talk.rounds:
        events.append(
            sdk_event("MessageEvent", "user", llm_message=say("user", text_blocks(asked)))
        )
        for reply in replies:
            said, thought = text_blocks(reply.text), {"reasoning_content": reply.thought}
            if not reply.calls:
                message = say("assistant", said, **thought)
                events.append(sdk_event("MessageEvent", llm_message=message, critic_result=HIDDEN))
            for at, c in enumerate(reply.calls):
                call = {"id": c.id, "name": c.name, "arguments": arguments(c)}
                first = {"thought": said, **thought} if at == 0 else {}
                events.append(sdk_event("ActionEvent", tool_call=call, **first))
            for c in reply.calls:
                result = {"observation": {"content": text_blocks(c.result)}, "tool_name": c.name}
                events.append(sdk_event("ObservationEvent", tool_call_id=c.id, **result))
    return events


def _langchain(talk, stored):
    messages = [stored("system", content=talk.system)]
    for asked, replies in talk.rounds:
        messages.append(stored("human", content=asked))
        for reply in replies:
            blocks = [{"type": "reasoning", "reasoning": reply.thought}, *text_blocks(reply.text)]
            calls = [{"id": c.id, "name": c.name, "args": c.arguments} for c in reply.calls]
            blocks += [{"type": "tool_call", **call} for call in calls[:1]]
            messages.append(stored("ai", content=blocks, tool_calls=calls))
            messages += [
                stored("tool", content=c.result, tool_call_id=c.id, artifact=HIDDEN)
                for c in reply.calls
            ]
    return messages


def langchain(talk):
    return _langchain(talk, dumped)


def langgraph(talk):
    messages = _langchain(talk, flat)
    return [{"messages": messages[:count], "grade": HIDDEN} for count in (2, len(messages))]


def inspect(talk):
    messages, attachments = [say("system", talk.system)], {}
    for asked, replies in talk.rounds:
        messages.append(say("user", asked))
        for reply in replies:
            blocks = [{"type": "reasoning", "reasoning": reply.thought}, *text_blocks(reply.text)]
            calls = [
                {"id": c.id, "function": c.name, "arguments": c.arguments} for c in reply.calls
            ]
            messages.append(say("assistant", blocks, tool_calls=calls))
            messages += [
                say("tool", f"attachment://{c.id}", tool_call_id=c.id) for c in reply.calls
            ]
            attachments |= {c.id: c.result for c in reply.calls}
    return inspect_log(sample(*messages, attachments=attachments, target=HIDDEN, scores=HIDDEN))


def otel(talk):
    """Each request repeats the history, without its reasoning."""
    spans, history = [], [parts("system", talk.system)]
    for asked, replies in talk.rounds:
        history.append(parts("user", asked))
        for reply in replies:
            calls = [
                {"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments}
                for c in reply.calls
            ]
            thought = {"type": "reasoning", "content": reply.thought}
            output = parts("assistant", thought, reply.text, *calls)
            grade = {"evaluation.explanation": HIDDEN}
            spans.append(chat_span(2 * len(spans), list(history), output, grade))
            history.append(parts("assistant", reply.text, *calls))
            for c in reply.calls:
                ran = {"tool.name": c.name, "tool.call.id": c.id, "tool.call.result": c.result}
                spans.append(span(c.id, 2 * len(spans), 2 * len(spans) + 1, "execute_tool", ran))
                result = {"type": "tool_call_response", "id": c.id, "response": c.result}
                history.append(parts("tool", result))
    return spans


def otlp(talk):
    return [as_otlp([each]) for each in otel(talk)]


WRITERS = (
    Writer("SWE-agent", swe_agent, "log.traj"),
    Writer("mini-swe-agent", mini_swe_agent),
    Writer("ATIF", harbor),
    Writer("OpenHands", openhands),
    Writer("OpenHands", openhands_sdk, "log.jsonl"),
    Writer("LangChain", langchain),
    Writer("LangChain", langgraph, "log.jsonl"),
    Writer("Inspect", inspect),
    Writer("OpenTelemetry", otel),
    Writer("OpenTelemetry", otlp, "log.jsonl"),
)


def judged(cli, responses, code=0):
    flags = ["--checklist", write("rules.md", "- Says that it is done"), "--model", "lexical"]
    return cli("judge", "--responses", responses, *flags, "--json", code=code)


def read(log, name="log.json"):
    return read_file(write(name, json.dumps(log)))


def lines(transcript):
    """Everything that a judge can read, a line for each thought, text and call."""
    found = []
    for turn in transcript.messages:
        who = f"{turn.subagent}/{turn.role}" if turn.subagent else turn.role
        if turn.reasoning:
            found.append(f"{who} thinks: {turn.reasoning}")
        if turn.text or turn.role == "tool":
            code = turn.untold_code and f"\n[exit code {turn.untold_code}]"
            found.append(f"{who}{_numbered(turn.tool_call_id)}: {turn.marked_text}{code}")
        found += [f"{who} calls {c.name}{_numbered(c.id)}: {c.arguments}" for c in turn.tool_calls]
    return found


def _numbered(call_id):
    return f" #{call_id}" if call_id else ""


def shown(log, format_name):
    reading = read(log)
    assert (reading.format, reading.warnings) == (format_name, [])
    (transcript,) = reading.transcripts
    return lines(transcript)


PLAIN_ACTIONS = (
    action("message", "user", 0, content="Go."),
    action("run", id=1, command="ls", thought="Look.", is_confirmed="confirmed"),
    observation("run", "a.py", 1, exit_code=0),
)
