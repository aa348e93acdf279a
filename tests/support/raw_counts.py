"""What a Claude Code or Codex session holds, counted without the product's readers."""

import gzip
import json
import re
from collections import namedtuple

Counts = namedtuple("Counts", "prompts calls results exit_codes")

PROGRAM_TEXT = re.compile(
    r"<(local-command-|bash-std|task-notification|system-reminder)"
    r"|\[Request interrupted by user|Implement the following plan:"
)
REJECTION = re.compile(r"(?:The user doesn't want|Permission for).*?the user said:\n(.*)", re.S)
# A command that the sandbox denied has its code only in the error's text.
CODEX_EXIT = re.compile(r"(?:Process exited with code|ToolCallOutput \{ exit_code:) (-?\d+)")
FORK_NOTICE = "You are the newly spawned agent."


def count(path):
    records = list(_records(path))
    counts = Counts([], [], [], {})
    (_codex if records[0]["type"] == "session_meta" else _claude)(records, counts)
    return counts


def _records(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        for line in lines:
            while line := line.strip():  # A line can hold two records.
                record, end = json.JSONDecoder().raw_decode(line)
                yield record
                line = line[end:]


def _add_once(ids, call_id):
    if not call_id or call_id not in ids:  # Calls without an id are still distinct calls.
        ids.append(call_id)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _typed(text):
    """The text as a person entered it, in a list that is empty if the program wrote it."""
    if text.startswith("<command-"):
        tags = dict(re.findall(r"<command-(name|args)>(.*?)</command-\1>", text, re.S))
        return [f"{tags['name']} {tags.get('args', '')}".strip()]
    if shell := re.fullmatch(r"<bash-input>(.*)</bash-input>", text, re.S):
        return ["!" + shell[1]]
    return [] if PROGRAM_TEXT.match(text) else [text]


def _claude(records, counts):
    queue, shells = [], set()
    for record in records:
        operation, data = record.get("operation"), record.get("data", {})
        if operation == "enqueue":
            queue.append(record["content"])
        elif operation == "remove":  # Taken up mid-turn: no user record repeats it.
            counts.prompts.extend(_typed(queue.pop(0)))
        elif operation == "dequeue":  # A user record follows.
            queue.pop(0)
        elif operation == "popAll":  # Taken back for editing.
            queue.clear()
        elif data.get("type") == "agent_progress":
            for inner in [*data.get("normalizedMessages", []), data["message"]]:
                _claude_message(inner, counts, shells, in_subagent=True)
        else:
            _claude_message(record, counts, shells, in_subagent=record.get("isSidechain"))


def _claude_message(record, counts, shells, in_subagent):
    automatic = in_subagent or record.get("isMeta") or record.get("isCompactSummary")
    for block in _blocks(record.get("message", {}).get("content")):
        if block["type"] == "text" and record["type"] == "user" and not automatic:
            counts.prompts.extend(_typed(block["text"]))
        elif block["type"] in ("tool_use", "server_tool_use"):
            _add_once(counts.calls, block["id"])
            if block["name"] == "Bash":
                shells.add(block["id"])
        elif "tool_use_id" in block and block["tool_use_id"] not in counts.results:
            call_id, details = block["tool_use_id"], record.get("toolUseResult")
            counts.results.append(call_id)
            text = "\n".join(part.get("text", "") for part in _blocks(block.get("content")))
            if isinstance(details, dict) and details.get("answers"):
                counts.prompts.append("\n".join(details["answers"].values()))
            elif block.get("is_error"):  # Otherwise such words are only a command's output.
                if said := REJECTION.match(text):
                    counts.prompts.append(said[1])
                elif call_id in shells and (code := re.match(r"Exit code (\d+)", text)):
                    counts.exit_codes[call_id] = int(code[1])


def _codex(records, counts):
    items = [record["payload"] for record in records]
    in_subagent = isinstance(items[0]["source"], dict) and "subagent" in items[0]["source"]
    if in_subagent:  # The copy of the parent's history ends with the notice of the fork.
        forks = [i for i, x in enumerate(items) if str(x.get("output")).startswith(FORK_NOTICE)]
        items = items[max(forks, default=0) + 1 :]
    shells = set()
    for item in items:
        kind, call_id = item.get("type", ""), item.get("call_id") or item.get("id") or ""
        if kind == "user_message" and not in_subagent:  # The program's notices get no such event.
            counts.prompts.append(item["message"])
        elif kind.endswith("_call"):
            _add_once(counts.calls, call_id)
            if item.get("name") in ("exec_command", "write_stdin"):
                shells.add(call_id)
        elif kind == "exec_command_end":
            counts.exit_codes[call_id] = item["exit_code"]
        elif kind.endswith("_call_output"):
            _add_once(counts.results, call_id)
            header = str(item["output"]).partition("\nOutput:\n")[0]
            if call_id in shells and (code := CODEX_EXIT.search(header)):
                counts.exit_codes[call_id] = int(code[1])
