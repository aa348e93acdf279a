"""Scripted judges of known skill on labelled tasks, for `tune`. Their scores mean nothing."""

import json
import math
import random
import re
import tomllib
from pathlib import Path

import pytest

from tests.support.files import labelled_tasks, write, write_jsonl
from tests.support.server import completion, verdicts

PREFIX_TOKENS = 2000


def truth(text):
    return text.endswith("True")


def chance(*seed):
    return random.Random(repr(seed)).random()


def write_tasks(count=30, criteria=6):
    return ["--tasks", write_jsonl("tasks.jsonl", labelled_tasks(count, criteria))]


def write_config(cheap, dear, cheap_settings="confidence = true", dear_settings=""):
    write(
        "ruverbench.toml",
        f'[judges.cheap]\nbase_url = "{cheap.url}"\n{cheap_settings}\n'
        f'[judges.dear]\nbase_url = "{dear.url}"\n{dear_settings}\n'
        "[prices.cheap]\ninput = 0.1\noutput = 0.4\n"
        "[prices.dear]\ninput = 10\ncached_input = 1\noutput = 40\n",
    )


def unsure_on_a_quarter(request):
    """Right where it is sure, and a coin flip elsewhere. It gives log-probabilities."""
    (text,) = request.criteria.values()
    met, sureness = truth(text), 0.9 + 0.09 * chance("sure", text)
    if chance("hard", text) < 0.25:
        met, sureness = chance("flip", text) < 0.5, 0.51 + 0.1 * chance("sure", text)
    word, other = json.dumps(met), json.dumps(not met)
    texts = ['{"met": ', word, ', "reason": "a quick look"}']
    tokens = [{"token": each, "logprob": 0.0, "top_logprobs": []} for each in texts]
    top = [
        {"token": word, "logprob": math.log(sureness)},
        {"token": other, "logprob": math.log(1 - sureness)},
    ]
    tokens[1] = top[0] | {"top_logprobs": top}
    usage = {"prompt_tokens": PREFIX_TOKENS, "completion_tokens": 20}
    response = completion("".join(texts), usage=usage, model="cheap-1")
    response.body["choices"][0]["logprobs"] = {"content": tokens}
    return response


class Caching:
    """Nearly always right. The first call on an output pays for all of it."""

    def __init__(self):
        self.seen = set()

    def __call__(self, request):
        case = re.search(r"\[\[case (\w+)\]\]", request.prompt)[1]
        cached = PREFIX_TOKENS - 50 if case in self.seen else 0
        self.seen.add(case)
        usage = {"prompt_tokens": PREFIX_TOKENS, "completion_tokens": 20}
        usage["prompt_tokens_details"] = {"cached_tokens": cached}
        return verdicts(request, erring("dear", 0.02), usage=usage, model="dear-1")


def erring(name, rate):
    return lambda _, text: truth(text) != (chance(name, text) < rate)


def write_recorded(name, decide, tasks, cost=None):
    """Another tool's verdicts, as `name.jsonl`."""
    lines = [
        {"case_id": task["id"], "criterion_id": f"c{at}", "met": decide(task["id"], c["desc"])}
        | ({} if cost is None else {"cost": cost, "prompt_tokens": 100})
        for task in tasks
        for at, c in enumerate(task["criteria"], 1)
    ]
    return write_jsonl(f"{name}.jsonl", lines)


@pytest.fixture(autouse=True)
def quick_figures(request, monkeypatch):
    if "figure" not in request.node.name:
        monkeypatch.setattr("ruverbench_cli.cli.tune.tuning_chart", lambda summary: None)


def judge_file():
    return tomllib.loads(Path("judge.toml").read_text(encoding="utf-8"))
