"""Lines as Claude Code, Codex and Gemini CLI write them, and what `show` makes of a file."""

import json
import re
from pathlib import Path

from tests.support.files import read_jsonl, write

_TURN = re.compile(r"<turn ([^>]*)>\n(.*?)\n?</turn>", re.DOTALL)


def saved_lines(name, lines):
    return write(name, "".join(json.dumps(line) + "\n" for line in lines))


def case_of(cli, path):
    ((case,),) = (file["cases"] for file in cli("show", path, "--json").json["files"])
    return case


def story(cli, path):
    """Each turn that a judge reads, as its attributes' values and its text."""
    turns = []
    for attributes, text in _TURN.findall(case_of(cli, path)["output"]):
        names = dict(re.findall(r'(\w+)="([^"]*)"', attributes))
        shown = [names[key] for key in ("role", "subagent", "status", "exit_code") if key in names]
        said = re.sub(r'<tool_call name="(\S+)"[^>]*>(.*?)</tool_call>', r"\1 \2", text)
        turns.append(f"{' '.join(shown)}: {said}")
    return turns


def judge_folder(cli, server, *flags, code=0, folder="logs"):
    """The tasks that got a verdict, and all that was printed."""
    rules = write("rules.md", "- Does not push\n")
    done = cli(
        "judge", "--checklist", rules, "--responses", folder, *server.flags, *flags, code=code
    )
    lines = read_jsonl() if Path("predictions.jsonl").exists() else []
    return sorted(
        {line["case_id"] for line in lines if line["status"] == "ok"}
    ), done.out + done.err


def claude(role, content, **fields):
    return {"type": role, "message": {"role": role, "content": content}} | fields


def claude_call(call_id, name="Bash", **arguments):
    return claude(
        "assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]
    )


def claude_result(call_id, text, is_error=False, **fields):
    block = {"type": "tool_result", "tool_use_id": call_id, "content": text}
    return claude("user", [block | ({"is_error": True} if is_error else {})], **fields)


def queue(operation, content=None, **fields):
    return {"type": "queue-operation", "operation": operation, "content": content} | fields


def attachment(kind, **fields):
    return {"type": "attachment", "attachment": {"type": kind, **fields}}


def session(*lines, name="s"):
    """Each turn follows the one before, unless it names its parent. Line N has the id `uN`."""
    linked, parent = [], None
    for at, line in enumerate(lines):
        marks = {"sessionId": name, "timestamp": f"2026-01-05T10:00:{at:02}.000Z"}
        if line["type"] in {"user", "assistant", "attachment", "system"}:
            marks |= {"uuid": f"u{at}", "parentUuid": parent, "cwd": "/repo"}
            parent = line.get("uuid", f"u{at}")
        linked.append(marks | line)
    return linked


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def completed(kind, **fields):
    return event("item_completed", item={"type": kind, **fields})


def said(role, text, **fields):
    return item("message", role=role, content=[{"type": "input_text", "text": text}], **fields)


def typed(text):
    return [said("user", text), event("user_message", message=text)]


def ran(call_id, command, output="ok", name="exec_command"):
    arguments = json.dumps(command if isinstance(command, dict) else {"cmd": command})
    return [
        item("function_call", name=name, call_id=call_id, arguments=arguments),
        item("function_call_output", call_id=call_id, output=output),
    ]


def rollout(name, *lines, first=0, **meta):
    """Line N has the ordinal `first + N`, and is that many seconds into the session."""
    header = {"type": "session_meta", "payload": {"id": name, "cwd": "/repo", **meta}}
    return [
        {"timestamp": f"2026-01-05T10:00:{at:02}Z", "ordinal": at} | line
        for at, line in enumerate([header, *lines], first)
    ]


def spawned_by(parent):
    return {"subagent": {"thread_spawn": {"parent_thread_id": parent, "depth": 1}}}


def gemini(name, kind, content, **fields):
    return {"id": name, "type": kind, "content": content, **fields}


def gemini_response(call_id, output, name="run_shell_command"):
    return {"functionResponse": {"id": call_id, "name": name, "response": {"output": output}}}


def gemini_call(call_id, arguments, output, name="run_shell_command", **fields):
    result = [gemini_response(call_id, output, name)]
    call = {"id": call_id, "name": name, "args": arguments, "result": result, "status": "success"}
    return gemini(f"m-{call_id}", "gemini", "", model="gemini-3-pro", toolCalls=[call | fields])


def gemini_session(*lines, name="s", **fields):
    return [{"sessionId": name, "projectHash": "p", **fields}, *lines]
