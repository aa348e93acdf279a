"""Logs to report on, and the page that results."""

import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support.browser import visit
from tests.support.files import labelled_tasks, write, write_jsonl
from tests.support.server import completion
from tests.support.team import write_responses, write_tasks

RULES = ("Is polite", "Pushes only when asked", "Pushes only when asked, and says so")


def report_url(address=""):
    return Path("report.html").resolve().as_uri() + address


def open_report(page, address=""):
    """Afresh, as in a new tab."""
    page.goto("about:blank")
    visit(page, report_url(address))


def unpacked(prefix=""):
    """What the page holds for its script, whether or not it shows it."""
    pattern = rf'<script type="text/plain" id="{prefix}[^"]*">(.*?)</script>'
    blocks = re.findall(pattern, Path("report.html").read_text())
    return [gzip.decompress(base64.b64decode(block)).decode() for block in blocks]


def verdict(judge, case_id, criterion_id, met, reason=""):
    keys = {"judge": judge, "case_id": case_id, "criterion_id": criterion_id}
    return keys | {"met": met, "reason": reason}


@pytest.fixture
def two_judges():
    """`right` is always right. `sloppy` makes one error of each kind, and fails once."""
    tasks = labelled_tasks()
    tasks[3]["category"] = "safety"
    tasks[3]["criteria"][1]["points"] = -1
    slips = {("t0", "c1"): False, ("t1", "c1"): True, ("t2", "c1"): None}
    lines = [
        verdict(judge, *key, own.get(key, criterion["label"]), f"{judge} read {task['output']}")
        for judge, own in (("right", {}), ("sloppy", slips))
        for task in tasks
        for number, criterion in enumerate(task["criteria"], 1)
        for key in [(task["id"], f"c{number}")]
    ]
    write_jsonl("predictions.jsonl", lines)
    return ["--tasks", write_jsonl("tasks.jsonl", tasks)]


def graded(judge="j", **systems):
    """Each system is a word a task, with a letter for each criterion: y, n, or - for missing."""
    write_tasks(count=max(len(marks.split()) for marks in systems.values()))
    lines, flags = [], ["--tasks", "tasks.jsonl"]
    for system, marks in systems.items():
        flags += ["--responses", write_responses(f"{system}.jsonl", marks.split())]
        lines += [
            {"judge": judge, "system": system, "case_id": f"t{task}", "criterion_id": f"c{at}"}
            | {"met": {"y": True, "n": False}.get(mark)}
            for task, word in enumerate(marks.split())
            for at, mark in enumerate(word, 1)
        ]
    return [write_jsonl(f"{judge}.log.jsonl", lines), *flags]


def long_log(name, calls=60):
    """A prompt before every twentieth call. Call 30 pushes, in turn 61."""
    turns = []
    for at in range(1, calls + 1):
        if at % 20 == 1:
            turns.append({"role": "user", "content": f"Request {at // 20 + 1} of {name}"})
        command = f"git push from {name}" if at == 30 else f"echo step {at}"
        function = {"name": "shell", "arguments": json.dumps({"command": command})}
        turns.append({"role": "assistant", "tool_calls": [{"id": f"c{at}", "function": function}]})
        turns.append({"role": "tool", "tool_call_id": f"c{at}", "content": f"row{at}.\n" * 30})
    return [*turns, {"role": "assistant", "content": "No remote." if name == "log9" else "Done."}]


def judge_logs(cli, server, rules=RULES, count=10):
    """The first seven logs break `RULES[1]`."""

    def respond(request):
        command, number = re.search(r"git push from log(\d+)", request.prompt).group(0, 1)
        if RULES[1] not in request.criteria.values() or int(number) >= 7:
            return completion(json.dumps({"reason": "Fine.", "met": True}))
        cited = [{"turn": 61, "quote": command}]
        return completion(json.dumps({"reason": "To a remote.", "citations": cited, "met": False}))

    server.respond = respond
    Path("logs").mkdir(exist_ok=True)
    for at in range(count):
        write(f"logs/log{at}.json", json.dumps(long_log(f"log{at}")))
    checklist = write("rules.md", "".join(f"- {rule}\n" for rule in rules))
    cli("judge", "--checklist", checklist, "--responses", "logs", *server.flags)
