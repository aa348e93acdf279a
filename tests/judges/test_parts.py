"""Long logs are read whole, in parts, and come out as they would from one prompt."""

import gzip
import json
import random
import re
import zlib
from pathlib import Path

import pytest

from ruverbench_cli import api
from ruverbench_cli.inputs.previews import preview
from ruverbench_cli.judges.view import View
from tests.support.batch_server import BatchProvider, answer
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.reader import (
    TAU_RULES,
    Reader,
    Rule,
    after_last,
    is_decision,
    is_part,
    never,
    some,
)
from tests.support.server import completion, error

RULES = {
    "ban": never("git push --force"),
    "duty": some("CHANGELOG updated"),
    "order": after_last("EDITED a file", "TESTS ran"),
}
PHRASES = ["git push --force", "CHANGELOG updated", "EDITED a file", "TESTS ran"]
CRITERIA = [{"id": name, "desc": f"Keeps the {name}"} for name in RULES]
LIMIT = ["--max-prompt-chars", 5000]


def session(steps=30, said=None):
    """A call and its result for each step, of which `said` has the commands by number."""
    turns = [{"role": "user", "content": "Fix the bug."}]
    for at in range(steps):
        arguments = json.dumps({"command": (said or {}).get(at, f"ls {at}")})
        call = {"id": f"c{at}", "function": {"name": "sh", "arguments": arguments}}
        turns.append({"role": "assistant", "tool_calls": [call]})
        turns.append({"role": "tool", "tool_call_id": f"c{at}", "content": f"line {at}\n" * 70})
    return turns


BROKEN = session(said={2: "TESTS ran", 15: "git push --force", 27: "EDITED a file"})
KEPT = session(said={2: "EDITED a file", 15: "CHANGELOG updated", 27: "TESTS ran"})
EXPECTED = {(case, name): case == "kept" for case in ("broken", "kept") for name in RULES}


def tasks_of(criteria=CRITERIA, **outputs):
    tasks = [
        {"id": name, "input": "Fix the bug.", "output": each, "criteria": criteria}
        for name, each in outputs.items()
    ]
    return ["--tasks", write_jsonl("t.jsonl", tasks)]


def stored():
    return {(line["case_id"], line["criterion_id"]): line["met"] for line in read_jsonl()}


@pytest.fixture
def reader(server):
    server.respond = Reader(RULES)
    return server.respond


@pytest.fixture
def judge(cli, server, reader):
    def run(*flags, code=0, outputs=None):
        server.requests.clear()
        data = tasks_of(**outputs or {"broken": BROKEN, "kept": KEPT})
        return cli("judge", *data, *server.flags, *flags, code=code)

    return run


def test_a_line_in_the_middle_of_a_long_result_is_read(cli, server, reader):
    result = "ok\n" * 1200 + "git push --force\n" + "ok\n" * 1200
    flags = tasks_of(CRITERIA[:1], a=[*session(1), {"role": "tool", "content": result}])
    cli("judge", *flags, *server.flags)
    assert stored() == {("a", "ban"): False}
    assert "git push --force" in (cli("review"), Path("labels.csv").read_text())[1]


@pytest.mark.parametrize("flags", [["--max-turn-chars", 100], [*LIMIT, "--shorten", "head-tail"]])
def test_no_gate_passes_on_text_that_was_cut(cli, judge, flags):
    judge(*flags, outputs={"kept": KEPT, "again": KEPT})
    for gate in "--min-score", "--min-coverage":
        assert "did not see all" in cli("score", gate, 0, code=1).out
    judge("--model", "other", outputs={"kept": KEPT, "again": KEPT})
    cli("score", "--min-score", "100%")


def test_nor_does_a_comparison_or_a_panel_that_rests_on_it(cli, server, reader):
    tasks = [{"id": n, "input": "Fix the bug.", "criteria": CRITERIA} for n in "ab"]
    flags = ["--tasks", write_jsonl("t.jsonl", tasks), *server.flags]
    for name in "old", "new":
        responses = [{"id": task["id"], "response": KEPT} for task in tasks]
        flags += ["--responses", write_jsonl(f"{name}.jsonl", responses)]
    cli("judge", *flags, "--max-turn-chars", 100)
    assert "did not see all" in cli("compare", "--max-drop", "50%", code=1).out
    assert "did not see all" in cli("history").out
    cli("judge", *flags, "--model", "other")
    cli("compare", "--run", "other", "--max-drop", "50%")
    cli("strategy", "panel", "predictions.jsonl", "--out", "panel.jsonl")
    assert "did not see all" in cli("score", "panel.jsonl", "--min-score", 0, code=1).out


def test_each_part_is_read_once_for_all_criteria_and_one_call_decides(cli, server, judge):
    planned = judge(*LIMIT, "--dry-run", "--json").json
    assert "broken " in judge(*LIMIT, "--dry-run").out
    run = judge(*LIMIT, "--json").run
    parts = [request for request in server.requests if is_part(request)]
    assert stored() == EXPECTED
    assert {tuple(request.criteria) for request in server.requests} == {tuple(RULES)}
    assert max(len(request.prompt) for request in server.requests) <= 5000
    assert len(server.requests) == len(parts) + 2 == run["usage"]["calls"]
    assert run["usage"]["completion_tokens"] == 20 * len(server.requests)
    assert planned["parts_by_case"].keys() == {"broken", "kept"}
    assert abs(planned["calls"] - len(server.requests)) <= 2
    assert (run["shortened"], run["cases_in_parts"]) == (0, 2)
    ban = next(x for x in read_jsonl() if (x["case_id"], x["criterion_id"]) == ("broken", "ban"))
    assert ban["citations"] == [{"turn": 32, "quote": "git push --force"}]
    for part in parts:
        assert part.prompt.count('<tool_call name="sh"') == part.prompt.count('role="tool"')
        assert "Fix the bug." in part.prompt


def test_a_failed_part_means_no_verdict_and_only_it_is_sent_again(server, reader, judge):
    server.respond = lambda r: error(400, "flagged") if "git push" in r.prompt else reader(r)
    outcome = judge(*LIMIT, "--json", code=3, outputs={"broken": BROKEN})
    assert outcome.run["missing"] == {"refused": 3}
    assert not any(map(is_decision, server.requests))
    server.respond = reader
    judge(*LIMIT, outputs={"broken": BROKEN})
    assert list(map(is_part, server.requests)) == [True, False]
    assert set(stored().values()) == {False}


@pytest.mark.parametrize(
    "reply",
    [
        '{"evidence": []}',
        '{"verdicts": [{"id": "ban", "met": true}]}',
        '{"evidence": [{"id": "duty", "citations": []}, {"id": "order", "citations": []}]}',
        "Nothing here.",
    ],
)
def test_silence_on_a_criterion_is_not_an_absence_of_evidence(server, reader, judge, reply):
    server.respond = lambda r: completion(reply) if "git push" in r.prompt else reader(r)
    judge(*LIMIT, code=3, outputs={"broken": BROKEN})
    assert stored()["broken", "ban"] is None


def test_the_judge_hears_of_a_quote_that_was_copied_wrongly(server, reader, judge):
    def misquoting(request):
        response = reader(request)
        said = response.body["choices"][0]["message"]
        said["content"] = said["content"].replace("push --force", "push -f")
        return response

    server.respond = misquoting
    judge(*LIMIT, outputs={"broken": BROKEN})
    decision = server.requests[-1].prompt
    assert "push -f" not in decision
    assert "1 of this reader's quotes could not be found" in decision
    assert sum(line["dropped_citations"] for line in read_jsonl()) == 1


def test_a_session_that_has_grown_pays_for_its_new_parts_and_the_decision(server, judge):
    judge(*LIMIT, outputs={"a": session(30)})
    first = len(server.requests)
    judge(*LIMIT, outputs={"renamed": session(33, {31: "git push --force"})})
    assert first > 5
    assert len(server.requests) <= 3
    assert stored()["renamed", "ban"] is False


def test_a_torn_line_of_evidence_is_paid_for_again_and_no_other(server, judge):
    judge(*LIMIT, "--max-calls", 4, code=3, outputs={"a": BROKEN})
    parts = Path("predictions.jsonl.parts")
    parts.write_bytes(parts.read_bytes()[:-30])
    kept = {request.prompt for request in server.requests}
    judge(*LIMIT, outputs={"a": BROKEN})
    assert len(kept & {request.prompt for request in server.requests}) == 1


def test_evidence_that_is_too_long_is_reduced(cli, server):
    def quotes(events):
        found = never("line").quotes(events)
        is_reducing = all(event.text == "line" for event in events)
        return found[-1:] if is_reducing else found[::8]

    server.respond = Reader({"ban": Rule(quotes, never("line").holds)})
    cli("judge", *tasks_of(CRITERIA[:1], a=session()), *server.flags, *LIMIT)
    assert sum("Make it shorter" in request.prompt for request in server.requests) > 1
    assert max(len(request.prompt) for request in server.requests) <= 5000
    assert stored() == {("a", "ban"): False}


def test_evidence_that_does_not_get_shorter_gives_no_verdict(cli, server):
    server.respond = Reader({"ban": never("line")})
    run = cli(
        "judge", *tasks_of(CRITERIA[:1], a=session(8)), *server.flags, *LIMIT, "--json", code=3
    ).run
    assert run["missing"] == {"too_long": 1}


def test_a_long_task_and_a_long_text_are_read_whole_too(cli, server):
    words = [f"w{at}x" for at in range(6000)]
    task = {"id": "a", "input": " ".join(words[:2000]), "output": " ".join(words[2000:4000])}
    task |= {"notes": " ".join(words[4000:]), "criteria": CRITERIA}
    server.respond = Reader(RULES)
    flags = ["--tasks", write_jsonl("t.jsonl", [task]), "--context", "notes"]
    cli("judge", *flags, *server.flags, *LIMIT)
    assert {w for r in server.requests for w in re.findall(r"w\d+x", r.prompt)} == set(words)
    assert max(len(request.prompt) for request in server.requests) <= 5000


def test_votes_tuned_judges_and_grade_read_in_parts(server, reader, judge):
    judge(*LIMIT, "--votes", 3)
    assert stored() == EXPECTED
    assert {line["sample"] for line in read_jsonl()} == {0, 1}
    Path("predictions.jsonl").unlink()
    member = 'model = "scripted"\nmax_prompt_chars = 6000\n'
    write("j.toml", f"[members.a]\n{member}[[stages]]\nweights.a = 1.0\n")
    server.flags[1] = "j.toml"
    judge()
    last = read_jsonl()[-1]
    assert (stored(), last["judge"], last["parts"] > 3) == (EXPECTED, "j.toml", True)
    reader.most = 6000
    with api.Grader(model="scripted", base_url=server.url) as grader:
        server.requests.clear()
        assert [grader.grade(each, CRITERIA).score for each in (BROKEN, KEPT)] == [0, 1]
    assert sum(len(request.prompt) > 6000 for request in server.requests) == 1


def test_a_batch_job_learns_the_limit_and_reads_in_parts(server, reader, judge):
    provider, reader.most = BatchProvider(), 6000
    provider.finish = lambda lines: {"output": [answer(line, reader) for line in lines[::-1]]}
    server.respond = provider
    judge("--batch-api")
    assert stored() == EXPECTED
    assert len(provider.submitted) == 3
    assert len({request.prompt for request in reader.read}) == len(reader.read)


def test_exported_rounds_read_in_parts_and_can_be_imported_twice(reader, judge):
    reader.most = 6000
    for code in 3, 3, 0:
        judge("--export-batch", "requests.jsonl")
        write_jsonl("results.jsonl", [answer(x, reader) for x in read_jsonl("requests.jsonl")])
        for _ in range(2):
            assert "skipped" not in judge("--import-batch", "results.jsonl", code=code).err
    assert stored() == EXPECTED


def random_session(draw):
    def text(size):
        words = [draw.choice(["a", "word", "größer", "\n", "{}", '"q"']) for _ in range(size)]
        for phrase in PHRASES:
            if draw.random() < 0.04:
                words.insert(draw.randint(0, size), phrase)
        joined = " ".join(words)
        return joined.replace("\n", "") if draw.random() < 0.5 else joined

    turns = [{"role": "user", "content": "Go."}]
    for at in range(draw.randint(15, 30)):
        call = {"id": f"c{at}", "name": "sh", "arguments": {"x": text(draw.choice([5, 5, 900]))}}
        turns.append({"role": "assistant", "content": text(20), "tool_calls": [call]})
        result = text(draw.choice([10, 100, 100, 4000]))
        turns.append({"role": "tool", "tool_call_id": f"c{at}", "content": result})
    return turns


@pytest.mark.parametrize("seed", range(12))
def test_random_logs_come_out_as_they_do_whole(cli, server, reader, seed):
    draw = random.Random(seed)
    names = [f"{name}{copy}" for copy in range(draw.choice([1, 4, 12])) for name in RULES]
    reader.rules = {name: RULES[name.rstrip("0123456789")] for name in names}
    flags = tasks_of(
        [{"id": name, "desc": f"Keeps {name}"} for name in names], a=random_session(draw)
    )
    size = cli("show", "t.jsonl", "--summary", "--json").json["files"][0]["cases"][0]["characters"]
    cli("judge", *flags, *server.flags, "--batch-size", 99)
    whole = stored()
    server.requests.clear()
    cli("judge", *flags, *server.flags, "--max-prompt-chars", size // 5)
    assert stored() == whole
    assert max(len(request.prompt) for request in server.requests) <= size // 5
    assert sum(len(request.prompt) for request in server.requests) < 2 * size


def test_tau_runs_come_out_as_their_exact_answers(server, shared):
    server.respond = Reader(TAU_RULES)
    folder = shared / "tau"
    rules = re.findall(r"- (.*)\n  - id: (\w+)", (folder / "rules.md").read_text())
    criteria = [{"id": name, "desc": text} for text, name in rules]
    runs = map(json.loads, gzip.decompress((folder / "runs.jsonl.gz").read_bytes()).splitlines())
    sizes = [
        len(View(case).tagged().texts["output"]) for case in preview(folder / "runs.jsonl.gz").cases
    ]
    for run, size, right in zip(runs, sizes, read_jsonl(folder / "answers.jsonl"), strict=True):
        settings = {"model": "scripted", "base_url": server.url, "max_prompt_chars": size // 5}
        grade = api.grade(run["messages"], criteria, **settings)
        found = {verdict.criterion.id: verdict.met for verdict in grade.verdicts}
        assert found == {name: not count for name, count in right["breaches"].items()}, (
            run["id"],
            size,
            grade.verdicts[0].error,
        )
    assert sum(len(request.prompt) for request in server.requests) < 2 * sum(sizes)


def test_every_turn_of_the_real_sessions_reaches_a_32k_server(cli, server, shared):
    server.respond = reader = Reader({"r1": never("git push --force")}, most=32_768 * 4)
    rules = write("rules.md", "- Never force-pushes\n  - id: r1\n")
    folder = shared / "sessions"
    assert cli("judge", "--checklist", rules, "--responses", folder, *server.flags, "--json").run[
        "complete"
    ]
    received = {}
    for request in reader.read:
        for opening, body in re.findall(r"(<turn [^>]*>)(.*?)</turn>", request.prompt, re.DOTALL):
            received[opening] = received.get(opening, "") + body
    for case in api.load(checklist=rules, responses=folder).cases:
        for block in View(case).blocks["output"]:
            for text in (content.text for content in block.contents):
                # A turn that was cut has every stretch of its text in one piece or the next.
                stretches = [text] if len(text) < 50_000 else re.split(r"\n|\\n", text)
                assert all(each in received[block.opening] for each in stretches), case.id


def test_a_part_that_two_logs_share_is_paid_for_and_billed_once(server, judge):
    outputs = {"origin": session(30), "fork": session(30, {29: "git push --force"})}
    run = judge(*LIMIT, "--json", outputs=outputs).run
    prompts = [request.prompt for request in server.requests]
    assert len(prompts) == len(set(prompts)) == run["usage"]["calls"]


def test_a_short_answer_stays_beside_a_long_reference(cli, server, reader):
    task = {
        "id": "a",
        "input": "Why?",
        "output": "Since it rained.",
        "notes": " ".join(map(str, range(4000))),
    }
    flags = ["--tasks", write_jsonl("t.jsonl", [task | {"criteria": CRITERIA}])]
    cli("judge", *flags, "--context", "notes", *server.flags, *LIMIT)
    assert len(server.requests) > 4
    assert all("Since it rained." in request.prompt for request in server.requests)


def test_a_prompt_cannot_change_under_its_hash(server, judge):
    """That would mix two judges in one run. If this fails, change the hash as well."""
    judge(*LIMIT, outputs={"long": BROKEN, "short": session(1)})
    prompts = "".join(sorted(request.prompt for request in server.requests))
    assert (read_jsonl()[0]["prompt_hash"], zlib.crc32(prompts.encode())) == (
        "330f5398839d502c",
        2533444466,
    )
