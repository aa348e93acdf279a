import itertools
import json
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruverbench_cli.judges.combining import expected_majority, majority, next_samples
from tests.support.files import gold_answer, labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import completion, error, verdicts

SAMPLES = st.lists(st.sampled_from([True, False, None]), min_size=1, max_size=9)


def plain_majority(samples):
    yes, no = samples.count(True), samples.count(False)
    return None if yes == no else yes > no


@given(SAMPLES)
def test_stopping_early_gives_the_majorities_of_drawing_everything(samples):
    drawn = {}
    while wanted := next_samples(drawn, len(samples)):
        drawn |= {index: samples[index] for index in wanted}
    for votes in range(1, len(samples) + 1):
        assert majority(drawn, votes) == plain_majority(samples[:votes])


@given(st.lists(st.booleans(), min_size=5, max_size=9), st.sampled_from([1, 3, 5]))
def test_the_average_over_subsets_is_exact(samples, votes):
    subsets = [plain_majority(subset) for subset in itertools.combinations(samples, votes)]
    assert expected_majority(samples, votes) == pytest.approx(sum(subsets) / len(subsets))


def erring(rate):
    """Errs at random, but the same way for the same criterion and seed whatever the timing."""

    def respond(request):
        def decide(name, text):
            return gold_answer(name, text) ^ (
                random.Random(f"{text} {request.body['seed']}").random() < rate
            )

        return verdicts(request, decide)

    return respond


def test_voting_stops_early_resumes_free_and_matches_all_votes(cli, server):
    server.respond = erring(0.1)
    flags = [
        "--tasks",
        write_jsonl("t.jsonl", labelled_tasks(40, 4)),
        *server.flags,
        "--seed",
        0,
        "--json",
    ]
    (study,) = cli("strategy", "vote", "--k", 5, *flags).json["studies"]
    sent = len(server.requests)
    assert 3 < sent / 160 == study["samples_per_criterion"] < 3.6
    assert {request.body["temperature"] for request in server.requests} == {1}
    one, three, five = study["arms"]
    assert one["score"] < three["score"] <= five["score"]
    assert [one["spend"]["calls"], five["spend"]["calls"]] == [160, sent]
    assert study["self_disagreement"] == pytest.approx(0.18, abs=0.07)

    assert cli("strategy", "vote", "--k", 5, *flags).json["studies"] == [study]
    assert cli("judge", "--votes", 5, *flags).run["agreement"]["macro_bal_acc"] == five["score"]
    assert cli("judge", "--votes", 3, *flags).run["agreement"]["macro_bal_acc"] == three["score"]
    assert len(server.requests) == sent

    (full,) = cli("strategy", "vote", "--k", 5, "--all-votes", *flags).json["studies"]
    assert (len(server.requests), full["arms"][2]["score"]) == (800, five["score"])


@pytest.mark.parametrize(
    ("samples", "missing", "score"),
    [
        ("YXNXX", {"tie": 1}, None),
        ("XXXXX", {"refused": 1}, None),
        ("YXNXY", {}, 1),
        ("NNYYY", {}, 1),
    ],
)
def test_a_failed_sample_is_no_vote_and_a_tie_no_verdict(cli, server, samples, missing, score):
    replies = {
        "Y": completion("Yes."),
        "N": completion("No."),
        "X": error(400, "x", code="content_filter"),
    }
    server.respond = lambda request: replies[samples[request.body["seed"]]]
    flags = ["--tasks", write_jsonl("t.jsonl", labelled_tasks(1, 1)), *server.flags, "--seed", 0]
    cli("judge", *flags, "--votes", 5, code=3 if missing else 0)
    run = cli("score", "--json").run
    assert (run["missing"], run["rubric"]["score"]) == (missing, score)
    assert ("could still change" in cli("score").out) == (samples == "YXNXY")


def test_an_interrupted_vote_is_no_verdict(cli, server):
    flags = ["--tasks", write_jsonl("t.jsonl", labelled_tasks(1, 1)), *server.flags, "--votes", 5]
    assert cli("judge", *flags, "--max-calls", 2, "--json", code=3).run["missing"] == {
        "unsettled": 1
    }


def test_a_judge_that_cannot_vary_is_named(cli):
    out = cli("strategy", "vote", "--domain", "sample", "--model", "lexical").out
    assert "does not vary" in out


def test_the_prompt_study_shows_which_recall_moved(cli, server):
    def respond(request):
        is_strict = "Be strict" in request.prompt
        return verdicts(
            request, lambda name, text: gold_answer(name, text) and not (is_strict and name == "c1")
        )

    server.respond = respond
    flags = ["--tasks", write_jsonl("t.jsonl", labelled_tasks(20, 2)), *server.flags]
    cli("judge", *flags)
    (study,) = cli("strategy", "prompt", *flags, "--json", "--save", "s.csv").json["studies"]
    assert len(server.requests) == 4 * 40
    strict = {arm["setting"]: arm for arm in study["arms"]}["strict"]
    changes = [
        strict[name]["estimate"] for name in ("change", "positive_change", "negative_change")
    ]
    assert changes == pytest.approx([-0.25, -0.5, 0])
    assert strict["change"]["p_adjusted"] == pytest.approx(3 * 2 / 2**10)


def test_the_batch_study_reports_real_call_sizes_and_lost_ids(cli, server):
    def respond(request):
        size = len(request.criteria)
        response = verdicts(
            request, lambda name, text: gold_answer(name, text) ^ (size == 2), reverse=True
        )
        if size == 4:
            entries = json.loads(response.body["choices"][0]["message"]["content"])["verdicts"]
            return completion(json.dumps({"verdicts": [*entries[1:], {"id": "zz", "met": True}]}))
        return response

    server.respond = respond
    flags = [
        "--tasks",
        write_jsonl("t.jsonl", labelled_tasks(4, 6)),
        *server.flags,
        "--sizes",
        4,
        "--json",
    ]
    (study,) = cli("strategy", "batch", *flags, code=3).json["studies"]
    assert Counter(len(request.criteria) for request in server.requests) == {1: 24, 4: 4, 2: 4}
    assert [arm["lost_share"] for arm in study["arms"]] == pytest.approx([0, 1 / 6])
    assert [(arm["setting"], arm["change"]["estimate"]) for arm in study["by_call_size"]] == [
        ("2", -1),
        ("4", 0),
    ]
    assert {line["criterion_id"] for line in read_jsonl() if line["met"] is None} == {"c4"}

    (study,) = cli("strategy", "batch", *flags).json["studies"]
    assert (len(server.requests), study["arms"][1]["lost_share"]) == (32, pytest.approx(1 / 6))


def test_a_study_needs_labels(cli):
    path = write_jsonl("t.jsonl", [{"id": 1, "input": "q", "output": "a", "criteria": ["x"]}])
    assert (
        "needs a `label`"
        in cli("strategy", "vote", "--tasks", path, "--model", "lexical", code=2).err
    )


def test_a_panel_tie_is_no_verdict_and_a_log_is_never_replaced(cli, tasks):
    for name, met in (("a", True), ("b", False)):
        write_jsonl(f"{name}.jsonl", [{"case_id": "t0", "criterion_id": "c1", "met": met}])
    for _ in range(2):
        (panel,) = cli("strategy", "panel", "a.jsonl", "b.jsonl", *tasks, "--json").json["panels"]
    assert panel["panel"]["missing"] == {"not_judged": 11, "tie": 1}
    cli("judge", *tasks, "--model", "lexical")
    cli("strategy", "panel", "a.jsonl", "b.jsonl", *tasks, "--out", "predictions.jsonl", code=2)
    assert len(read_jsonl()) == 12
