"""`grade`, `agrade` and `Grader`."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import get_args

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage

from ruverbench_cli import api
from ruverbench_cli.analysis.stats.rubric import Clip, case_scores
from ruverbench_cli.api.scoring import CriterionVerdict, grade_of
from ruverbench_cli.core.records import Criterion
from tests.support.files import gold_answer, read_jsonl, write, write_jsonl
from tests.support.server import completion, error, verdicts

CRITERIA = [{"desc": "a is True", "points": 3}, "b is False"]
MESSAGES = [
    {"role": "user", "content": "Book it"},
    {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "book", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "1", "content": "x" * 9000},
]


@pytest.fixture
def judge(server, request):
    """Settings of this test's own, since `grade` shares a budget between equal ones."""
    server.respond = lambda request: verdicts(request, gold_answer)
    return {"model": request.node.name, "base_url": server.url}


def test_text_in_and_a_score_out_with_no_file(server, judge):
    result = api.grade("The answer", CRITERIA, input="The question", **judge)
    assert (result.score, result.is_complete) == (0.75, True)
    assert [(v.criterion.text, v.met, v.reason) for v in result.verdicts] == [
        ("a is True", True, "because of c1"),
        ("b is False", False, "because of c2"),
    ]
    assert not list(Path().iterdir())


@pytest.mark.parametrize("output", ["The answer", MESSAGES, {"fee": 3}])
def test_the_judge_is_asked_what_judge_would_ask(cli, server, judge, output):
    task = {"input": "Why?", "tools": [{"name": "book"}]}
    write_jsonl("t.jsonl", [{"id": 1, "output": output, "criteria": CRITERIA, "hint": "H", **task}])
    cli("judge", "--tasks", "t.jsonl", "--context", "hint", *server.flags)
    result = api.grade(output, CRITERIA, **task, context={"hint": "H"}, **judge)
    prompts = [request.prompt for request in server.requests]
    assert prompts[:2] == prompts[2:]
    assert [verdict.shortened for verdict in result.verdicts] == [False] * 2


def test_files_and_sdk_objects(server, judge):
    rules, log = write("rules.md", "- a is True\n- b is False\n"), write_jsonl("r.jsonl", MESSAGES)
    assert api.grade(Path(log), rules, **judge).score == 0.5
    assert "<task>\nBook it" in server.requests[-1].prompt
    assert api.grade("Half an emoji: \ud83d", "True", **judge).score == 1
    reply = ChatCompletionMessage(role="assistant", content="Booked")
    assert api.grade([MESSAGES[0], reply], CRITERIA[0], **judge).score == 1
    assert '">\nBooked' in server.requests[-1].prompt


@pytest.mark.parametrize(
    ("output", "criteria", "more", "message"),
    [
        ("a", [], {}, "none with points"),
        ("a", None, {}, "criteri"),
        ("a", "rules.md", {}, r"Path\('rules.md'\)"),
        ("a", Path("absent.md"), {}, "No such file"),
        ("a", [{"desc": "a", "pionts": 2}], {}, "did you mean 'points'"),
        ("a", {"a", "b"}, {}, "holds a set"),
        (b"a", "b", {}, "holds a bytes"),
        (Path("absent.jsonl"), "b", {}, "No such file"),
        ("a", "b", {"input": Path("q.txt")}, "cannot be a path"),
        ("a", "b", {"context": "reference"}, "must map"),
        ("a", "b", {"context": {"label": True}}, "never see a label"),
        ("a", "b", {"temprature": 1}, "did you mean temperature"),
        ("a", "b", {"out": "log.csv"}, "the log is JSONL"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(server, judge, output, criteria, more, message):
    with pytest.raises(api.RuverbenchError, match=message):
        api.grade(output, criteria, **more, **judge)
    assert not server.requests


def test_a_failure_is_never_a_score(server, judge):
    server.respond = lambda r: verdicts(r) if "c1" in r.criteria else completion("Hmm")
    result = api.grade("text", CRITERIA, **judge)
    assert (result.score, result.is_complete) == (None, False)
    assert [(v.met, v.status) for v in result.verdicts] == [(True, "ok"), (None, "unreadable")]
    blank = api.grade(" ", CRITERIA, **judge)
    assert (blank.score, blank.verdicts[0].error) == (None, "the output is blank")


def test_it_raises_while_no_call_can_succeed_and_then_recovers(server, judge):
    grader, working = api.Grader(**judge), server.respond
    server.respond = lambda request: error(402, "No credit")
    with pytest.raises(api.RuverbenchError, match="out of quota"):
        grader.grade("text", CRITERIA)
    server.respond = working
    assert grader.grade("text", CRITERIA).score == 0.75


def test_votes_and_conditions(server, judge):
    answers = iter([False, True, True])
    server.respond = lambda request: verdicts(request, lambda *_: next(answers))
    assert api.grade("text", "a", votes=3, **judge).score == 1
    answers = iter([False, True])
    (tied,) = api.grade("text", "a", votes=2, **judge).verdicts
    assert (tied.met, tied.error) == (None, "the votes are tied")
    server.respond = lambda request: completion('{"reason": "r", "applies": false, "met": false}')
    result = api.grade("text", [{"desc": "a", "when": "it rains"}], **judge)
    assert (result.score, result.is_complete) == (None, True)


def test_threads_and_event_loops_share_one_limit_and_budget(server, judge):
    busy, most = [], []

    def slowly(request):
        busy.append(None)
        most.append(len(busy))
        time.sleep(0.01)
        busy.pop()
        return verdicts(request)

    server.respond = slowly
    settings = judge | {"concurrency": 2, "max_calls": 25}

    async def several(name):
        blocking = api.grade(f"{name} in a loop", "a", **settings)
        gathered = (api.agrade(f"{name} {at}", "a", **settings) for at in range(7))
        return [blocking, *await asyncio.gather(*gathered)]

    with ThreadPoolExecutor(4) as pool:
        results = [r for part in pool.map(lambda n: asyncio.run(several(n)), "abcd") for r in part]
    assert len(server.requests) == 25
    assert max(most) <= 2
    unpaid = [result.verdicts[0].error for result in results if result.score is None]
    assert unpaid == ["Stopped at --max-calls 25."] * 7


def test_a_grader_counts_its_own_spending_across_a_close(server, judge):
    write("ruverbench.toml", f"[prices.{judge['model']}]\ninput = 0\noutput = 1000")
    with api.Grader(max_cost=0.25, **judge) as grader:
        grader.grade("text", CRITERIA)
    assert (grader.calls, grader.cost) == (2, pytest.approx(0.04))
    scores = [grader.grade("text", "True").score for _ in range(12)]
    assert scores == [1] * 4 + [None] * 8
    assert api.Grader(max_cost=0.25, **judge).grade("text", "True").score == 1


def test_a_cancelled_grading_frees_its_slot(server, judge):
    release = threading.Event()
    server.respond = lambda r: (release.wait("slow" in r.prompt and 30), verdicts(r))[1]
    grader = api.Grader(concurrency=1, **judge)

    async def give_up_then_ask():
        slow = [asyncio.ensure_future(grader.agrade("slow", "a")) for _ in range(3)]
        while not server.requests:
            await asyncio.sleep(0.01)
        for task in reversed(slow):
            task.cancel()
        return await asyncio.wait_for(grader.agrade("quick", "a"), 20)

    assert asyncio.run(give_up_then_ask()).score == 1
    release.set()


def test_a_log_never_pays_twice(cli, server, judge, tasks):
    async def same_twice():
        return await asyncio.gather(
            *(api.agrade("t", CRITERIA, out="l.jsonl", **judge) for _ in "12")
        )

    first, second = asyncio.run(same_twice())
    assert (first, len(server.requests)) == (second, 2)
    cli("judge", *tasks, "--model", "lexical", "--out", "l.jsonl")
    longer = api.Grader(out="l.jsonl", **judge).grade("t", ["new is True", *CRITERIA])
    assert [v.reason for v in longer.verdicts] == [f"because of c{at}" for at in (1, 1, 2)]
    assert (longer.score, len(server.requests)) == (0.8, 3)
    Path("l.jsonl").unlink()
    api.grade("t", CRITERIA, out="l.jsonl", **judge)
    assert len(read_jsonl("l.jsonl")) == 2


def test_another_file_is_not_taken_for_a_log(server, judge):
    notes = write("notes.jsonl", '{"mine": 1}\n')
    with pytest.raises(api.RuverbenchError, match="left as it is"):
        api.grade("text", "a", out=notes, **judge)
    assert (notes.read_text(), server.requests) == ('{"mine": 1}\n', [])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_process_grades_and_both_exit(server, judge):
    script = f"""
import os
from ruverbench_cli import api
grader = api.Grader(**{judge!r})
grader.grade("text", "True")
if os.fork():
    os.wait()
print(grader.grade("text", "True").score)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.split() == [b"1.0", b"1.0"], done.stderr


@given(
    st.lists(
        st.tuples(
            st.sampled_from([-5, -1, 0, 0.5, 1, 3]),
            st.sampled_from([False, False, True]),
            st.sampled_from([True, False, True, False, None, "not_applicable"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_the_score_is_the_one_that_score_gives(rows):
    found = [
        CriterionVerdict(
            answer if isinstance(answer, bool) else None,
            {None: "error", "not_applicable": "not_applicable"}.get(answer, "ok"),
            criterion=Criterion("c", "text", points=points, required=required),
        )
        for points, required, answer in rows
    ]
    items = pl.DataFrame(
        [
            (v.criterion.points, v.criterion.required, v.met, v.answer == "not_applicable")
            for v in found
        ],
        schema={"points": float, "required": bool, "met": bool, "met_na": bool},
        orient="row",
    )
    grade, case = grade_of(found), items.with_columns(task=0, case=0)
    (score,), (raw,) = (
        case_scores(case, clip)["score"].to_list() or [None] for clip in get_args(Clip)
    )
    assert grade.score == (None if score is None else pytest.approx(score))
    if not any(required for _, required, _ in rows):
        assert grade.raw_score == (None if raw is None else pytest.approx(raw))


@pytest.mark.parametrize("output", [MESSAGES[:1], [{"role": "assistant", "content": " "}]])
def test_a_transcript_without_a_reply_is_a_blank(server, judge, output):
    assert api.grade(output, "Does not swear", **judge).score is None
    assert not server.requests


@pytest.mark.parametrize(
    "criteria",
    [
        "# Rules\n- Names the fee\n- Gives a date\n",
        "Names the fee\nGives a date",
        json.dumps(CRITERIA),
        json.dumps(CRITERIA)[:-5],
        json.dumps(json.dumps(["a", "b"])),
        json.dumps(CRITERIA[0]),
        repr(CRITERIA),
        repr(("a", "b")),
        "[]",
        "- desc: a\n  points: 2",
        "desc: Names the fee",
        "criteria: [Names the fee, Gives a date]",
        [json.dumps(CRITERIA)],
        [json.dumps(CRITERIA[0]), "b"],
    ],
)
def test_the_text_of_a_rubric_is_not_one_criterion(server, judge, criteria):
    with pytest.raises(api.RuverbenchError, match="one criterion"):
        api.grade("The answer", criteria, **judge)
    assert not server.requests


@pytest.mark.parametrize(
    "criteria",
    [
        "[Safety] Is True",
        "Tone: is True\n",
        'Returns {"ok": 1}, True',
        ["Two lines,\nboth True"],
        [{"desc": '["a"] is True'}],
    ],
)
def test_one_statement_is_one_criterion(judge, criteria):
    assert len(api.grade("The answer", criteria, **judge).verdicts) == 1


def test_a_grade_and_a_verdict_have_no_truth_value(judge):
    result = api.grade("text", "a is False", **judge)
    with pytest.raises(api.RuverbenchError, match="score == 1"):
        assert result
    with pytest.raises(api.RuverbenchError, match="met is True"):
        assert all(result.verdicts)


def test_reasoning_is_not_the_answer():
    def score(output):
        return api.grade(output, "Paris is the capital", model="lexical").score

    assert score("<think>Paris is the capital</think>I do not know.") == 0
    assert score("<think>Paris is the capital") is None
    assert score("<think>Hm.</think>Paris is the capital") == 1


def test_reasoning_in_a_message_earns_nothing(server):
    rollout = [{"role": "assistant", "content": "<think>the facts</think>I do not know."}]
    api.grade(rollout, ["Is right"], model="scripted", base_url=server.url)
    assert "I do not know." in server.requests[0].prompt
    assert "the facts" not in server.requests[0].prompt
