"""Folders of agents' logs and a checklist, with a scripted judge that reads off the answers."""

import json
import re
from pathlib import Path

from tests.support.server import completion, verdicts
from tests.support.team import has_word, read_sheet, save_sheet

RULES = ("Has alpha", "Has beta")
GIVES_UP = "I give up"


def write_rules(rules=RULES, path="rules.md"):
    Path(path).write_text("".join(f"- {rule}\n" for rule in rules))


def write_log(path, prompt, reply):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    Path(path).write_text(json.dumps(turns))


def write_logs(folder, replies, start=0):
    for n, reply in enumerate(replies, start):
        write_log(f"{folder}/t{n}.json", f"q{n}", reply)


def judging(*folders):
    named = [part for folder in folders or ["logs"] for part in ("--responses", folder)]
    return ["judge", "--checklist", "rules.md", *named]


def serving(model, is_lenient=False):
    """For `Server.respond`. A conditional rule does not apply to an agent that gives up."""

    def respond(request):
        (rule,) = request.criteria.values()
        if GIVES_UP in request.prompt and (condition := re.match(r"If [^,]+", rule)):
            reply = {"reason": "", "applies": False, "condition": condition[0], "met": False}
            return completion(json.dumps(reply), model=model)
        response = verdicts(request) if is_lenient else has_word(request)
        response.body["model"] = model
        return response

    return respond


def fill_blanks(path="labels.csv"):
    """Truthfully. Returns the cases that it has labelled."""
    rows, outputs, filled = read_sheet(path), {}, set()
    for row in rows:
        key = row.get("system"), row["case_id"]
        if not row["label"]:
            outputs[key] = row["output"] or outputs[key]
            row["label"] = "yes" if row["criterion"].split()[-1] in outputs[key] else "no"
            filled.add(row["case_id"])
        outputs[key] = row["output"] or outputs.get(key, "")
    save_sheet(rows, path)
    return filled
