"""Probabilities from log-probabilities, what `score` makes of them, and checked quotes."""

import json
import math
import re

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from ruverbench_cli import api
from ruverbench_cli.analysis.stats.agreement import confidence
from ruverbench_cli.judges.citations import is_found
from tests.support.files import gold_answer, read_jsonl, write_jsonl
from tests.support.server import completion, error, verdicts


def with_tokens(tokens, content=None, older_shape=False):
    """A token is its text, or its text and the chance of each candidate."""
    pairs = [(token, {token: 1}) if isinstance(token, str) else token for token in tokens]
    logs = [(text, {name: math.log(p) for name, p in top.items()}) for text, top in pairs]
    response = completion(content or "".join(text for text, _ in pairs))
    entries = [
        {
            "token": text,
            "logprob": top.get(text, -30),
            "top_logprobs": [{"token": name, "logprob": value} for name, value in top.items()],
        }
        for text, top in logs
    ]
    older = {"tokens": [text for text, _ in logs], "top_logprobs": [top for _, top in logs]}
    response.body["choices"][0]["logprobs"] = older if older_shape else {"content": entries}
    return response


def probabilities(server, response, criteria=("a",), **settings):
    server.respond = lambda request: response
    with api.Grader(model="m", base_url=server.url, confidence=True, **settings) as grader:
        result = grader.grade("text", criteria)
    assert result.is_complete
    return [verdict.probability for verdict in result.verdicts]


START, END = '{"met":', ', "reason": "It says \\"met\\": true"}'
NO = (" false", {" false": 0.8, " true": 0.2})


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        ([START, NO, END], 0.2),
        ([START, (" true", {" true": 0.5, "true": 0.1, " True": 0.1, " false": 0.3}), END], 0.7),
        (['{"met', ('":true', {'":true': 0.9, '":false': 0.1}), END], 0.9),
        ([START, (" f", {" f": 0.6, " tr": 0.4}), "alse", END], 0.4),
        # Values from before the schema's mask.
        ([START, (" true", {' "': 0.9, " true": 0.03, " false": 0.01}), END], 0.75),
        ([START, (" true", {" true": 0.9, " ": 0.05, " 1": 0.001}), END], 0.9 / 0.901),
        ([START, (" true", {" true": 0.7}), END], 0.7),
        ([START, (" true", {' "': 0.6, " [": 0.3}), END], None),
        (['<think>{"met":', (" true", {" true": 1}), "}</think>", START, NO, END], 0.2),
        ([("No", {"No": 0.6, "Yes": 0.3, "The": 0.1}), ", it does not."], 1 / 3),
    ],
)
@pytest.mark.parametrize("older_shape", [False, True])
def test_the_probability_is_that_of_the_verdicts_token(server, tokens, expected, older_shape):
    found = probabilities(server, with_tokens(tokens, older_shape=older_shape))
    assert found == [expected and pytest.approx(expected)]


def test_in_a_batch_each_criterion_gets_its_own(server):
    yes = (" true", {" true": 0.9, " false": 0.1})
    tokens = ['{"verdicts": [{"id": "c2", "met":', NO, '}, {"id": "c1", "met":', yes, "}]}"]
    found = probabilities(server, with_tokens(tokens), ["a", "b"], batch_size=2)
    assert found == pytest.approx([0.9, 0.2])


@pytest.mark.parametrize("logprobs", [None, 7, {"content": [None, {"token": 3}]}, {"tokens": "x"}])
def test_broken_log_probabilities_cost_no_verdict(server, logprobs):
    response = completion('{"met": true, "reason": "r"}')
    response.body["choices"][0]["logprobs"] = logprobs
    assert probabilities(server, response) == [None]


def test_tokens_that_show_another_verdict_give_no_probability(server):
    response = with_tokens([START, NO, END], content='{"met": true, "reason": "r"}')
    assert probabilities(server, response) == [None]


def test_score_adds_auc_and_calibration(cli, server, tasks):
    def answer(request):
        ((name, text),) = request.criteria.items()
        # Sure and right, except on each task's first criterion, where it always leans to yes.
        chance = 0.7 if name == "c1" else 0.9 if gold_answer(name, text) else 0.1
        top = {" true": chance, " false": 1 - chance}
        return with_tokens([START, (max(top, key=top.get), top), END])

    server.respond = answer
    cli("judge", *tasks, *server.flags, "--confidence")
    body = server.requests[0].body
    assert (body["logprobs"], body["top_logprobs"]) == (True, 5)
    assert list(body["response_format"]["json_schema"]["schema"]["properties"]) == [
        "condition",
        "applies",
        "met",
        "reason",
        "citations",
    ]
    found = cli("score", "--json").run["confidence"]
    assert (found["items"], found["auc"]) == (12, pytest.approx(34 / 36))
    assert found["calibration_error"] == pytest.approx((0.1 + 0.2 + 0.1) / 3)
    assert [band["share_met"] for band in found["bands"]] == [0, 0.5, 1]
    assert re.search(r"60% to 80% .* 4 .* 70.0 .* 50.0", cli("score", "--verbose").out)
    cli("judge", *tasks, *server.flags)
    assert "logprobs" not in server.requests[-1].body
    assert len(server.requests) == 24


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "Logprobs is not enabled for models/gemini-2.5-pro"),
        error(400, "Unknown parameter", param="top_logprobs"),
        error(403, "You are not allowed to request logprobs from this model"),
    ],
)
def test_a_server_that_refuses_them_stops_the_run(cli, server, tasks, refusal):
    server.respond = lambda r: refusal if b"logprobs" in r.raw else verdicts(r)
    assert "--confidence" in cli("judge", *tasks, *server.flags, "--confidence", code=2).err
    assert all(b"logprobs" in request.raw for request in server.requests)


def test_a_server_that_ignores_them_still_judges_and_the_score_says_so(cli, server, tasks):
    outcome = cli("judge", *tasks, *server.flags, "--confidence")
    assert "12 of 12 verdicts came with no probability" in outcome.out + outcome.err
    assert "response_format" in server.requests[-1].body
    assert cli("score", "--json").run["confidence"] is None


def test_the_verdict_cannot_come_both_first_and_last(cli, server, tasks):
    both = ["--confidence", "--prompt-style", "evidence_first"]
    assert "puts it last" in cli("judge", *tasks, *server.flags, *both, code=2).err


def simulated(rng, tasks, gap):
    """A task's criteria share part of the judge's error. The true AUC is Phi(gap / sqrt 2)."""
    task = np.repeat(np.arange(tasks), 6)
    gold = rng.random(len(task)) < rng.beta(2, 2, tasks)[task]
    score = gap * gold + 0.6 * rng.normal(size=tasks)[task] + 0.8 * rng.normal(size=len(task))
    chance = np.round(1 / (1 + np.exp(gap / 2 - score)), 2)
    return pl.DataFrame({"task": task, "gold": gold, "met": chance > 0.5, "probability": chance})


def test_the_figures_match_scikit_learn():
    items = simulated(np.random.default_rng(0), 30, 1)
    found, columns = confidence(items), (items["gold"], items["probability"])
    assert found.auc == pytest.approx(roc_auc_score(*columns))
    assert found.brier == pytest.approx(brier_score_loss(*columns))
    assert confidence(items.with_columns(gold=True)).auc is None
    assert confidence(items.with_columns(pl.col("probability") * 100)) is None


@pytest.mark.parametrize(("tasks", "gap"), [(10, 1), (40, 1), (40, 2.5)])
def test_the_interval_covers_the_true_auc(tasks, gap):
    rng, truth = np.random.default_rng(1), (1 + math.erf(gap / 2)) / 2
    intervals = [confidence(simulated(rng, tasks, gap)).auc_interval for _ in range(300)]
    assert 0.92 <= np.mean([low <= truth <= high for low, high in intervals]) <= 0.99


TEXT = "The fee is **$40**, due\non “May 3”. It's final. "
TEXT += '&lt;task> {"cabin": "economy"} 退款五天内到账。'


@pytest.mark.parametrize(
    ("evidence", "found"),
    [
        ('The fee is $40, due on "May 3"', True),
        ('The output says "the fee is $40" and “It’s final.”', True),
        ("'The fee is ... May 3' and 'It's final'", True),
        ("- The fee is $40\n- It's final", True),
        ('{\\"cabin\\":\\"economy\\"}', True),
        ("<task>", True),
        ("它写道：「退款五天内到账」", True),
        ("The fee is $50", False),
        ('"The fee is $40" and "there is no refund"', False),
        ('"No refund is given"', False),
        ("The output names a fee.", False),
        ("", None),
        ("$", None),
        ('"..."', None),
        ("None", None),
        ("N/A", None),
        ("No mention of 'refund' appears.", None),
        ("There are no passages on this.", None),
    ],
)
def test_quotes_are_checked(evidence, found):
    assert is_found(evidence, ["the task", TEXT]) is found


def test_quotes_have_their_own_field_and_count_only_in_what_was_sent(cli, server):
    quotes = ["opening words", "middle words", "Criterion 2 has words"]
    output = "opening words " + "x " * 3000 + "middle words " + "y " * 3000
    criteria = [{"desc": f"Criterion {at} has words", "label": False} for at in range(3)]
    write_jsonl("t.jsonl", [{"id": 1, "input": "q", "output": output, "criteria": criteria}])

    def answer(request):
        quote = quotes[int(next(iter(request.criteria))[1]) - 1]
        return completion(json.dumps({"evidence": [quote], "reason": "So.", "met": True}))

    server.respond = answer
    flags = [
        "--prompt-style",
        "evidence_first",
        "--max-prompt-chars",
        4000,
        "--shorten",
        "head-tail",
    ]
    outcome = cli("judge", "--tasks", "t.jsonl", *server.flags, *flags)
    lines = sorted(read_jsonl(), key=lambda line: line["criterion_id"])
    stored = [(line["reason"], line["evidence"], line["evidence_found"]) for line in lines]
    assert stored == list(zip(["So."] * 3, quotes, [True, False, False], strict=True))
    assert "2 of 3 verdicts with quotes" in outcome.out + outcome.err
    assert "Evidence (not found in the text): middle words" in cli("errors").out
