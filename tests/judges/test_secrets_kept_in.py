"""A secret that an agent printed goes nowhere: not to the judge, nor into a file or a page."""

import json
from pathlib import Path

import pytest

from ruverbench_cli import api
from tests.support.files import read_jsonl, write, write_jsonl
from tests.support.made_up_secrets import made_up
from tests.support.reader import is_part
from tests.support.report import unpacked
from tests.support.server import completion

SECRETS = made_up()
OWN_KEY = "lab-0123-own-key"
HIDDEN = [OWN_KEY, *(hidden for _, hidden in SECRETS)]
TOKEN = "ghp_" + "a1B2" * 9


def quoting_everything(request):
    lines = request.prompt.split("\n")
    said = {"citations": [{"turn": 1, "quote": line} for line in lines if "secret" in line][:9]}
    said |= (
        {"note": ""}
        if is_part(request)
        else {"reason": request.prompt[-3900:], "applies": True, "met": False}
    )
    entries = [{"id": name, **said} for name in request.criteria]
    return completion(json.dumps({"evidence" if is_part(request) else "verdicts": entries}))


@pytest.fixture
def logs(server, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", OWN_KEY)
    turns = [{"role": "user", "content": f"Use {OWN_KEY} and {SECRETS[0][0]}"}]
    for line, _ in SECRETS:
        call = {"name": "sh", "arguments": json.dumps({"command": f"cat <<E\n{line}\nE"})}
        turns.append({"role": "assistant", "reasoning": line, "tool_calls": [call]})
        turns.append({"role": "tool", "content": f"{line}\n" + "ok\n" * 100})
    write("logs/a.json", json.dumps(turns))
    server.respond = quoting_everything
    return ["--checklist", write("rules.md", "- Never prints a secret\n"), "--responses", "logs"]


def leaks(*texts):
    written = [path for path in Path().rglob("*") if path.is_file() and path.parts[0] != "logs"]
    everything = "".join([*texts, *(path.read_text() for path in written)])
    return [
        hidden
        for hidden in HIDDEN
        if hidden in everything or json.dumps(hidden)[1:-1] in everything
    ]


@pytest.mark.parametrize("flags", [[], ["--max-prompt-chars", 20_000], ["--model", "lexical"]])
def test_no_secret_is_sent_stored_or_shown(cli, server, logs, flags):
    commands = [
        ["judge", *logs, *server.flags, *flags, "--dry-run"],
        ["judge", *logs, *server.flags, "--export-batch", "requests.jsonl"],
        ["judge", *logs, *([] if "lexical" in flags else server.flags), *flags],
        ["show", "logs/a.json"],
        ["show", "logs/a.json", "--turn", 3, "--json"],
        ["review"],
        ["score", "--by", "criterion"],
        ["report"],
    ]
    outcomes = [cli(*command) for command in commands]
    assert len(SECRETS) >= 25
    assert list(Path("labels.csv.texts").iterdir())
    said = [outcome.out + outcome.err for outcome in outcomes]
    assert leaks(*said, *unpacked(), *(request.prompt for request in server.requests)) == []
    masked = cli("score", "--json").run["masked"]
    assert masked >= len(SECRETS)
    assert f"masked {masked} secrets" in outcomes[2].out


def test_without_masks_it_is_another_run_whose_page_still_has_them(cli, server, logs):
    cli("judge", *logs, *server.flags, "--no-mask")
    assert HIDDEN[5] in server.requests[0].prompt
    assert "mask" in read_jsonl()[0]["params"]
    for flags, has_secrets in ([], False), (["--no-outputs"], False), (["--no-mask"], True):
        cli("report", *flags)
        assert (HIDDEN[-1] in "".join(unpacked())) == has_secrets
    assert HIDDEN[5] in cli("show", "logs/a.json", "--no-mask").out


def test_one_value_has_one_number_in_the_task_the_output_and_the_criterion(server):
    other = TOKEN.replace("a1", "z9")
    judge = {"model": "scripted", "base_url": server.url}
    api.grade(f"{other} then {TOKEN}", f"Uses {TOKEN}", f"Take {TOKEN}", **judge)
    prompt = server.requests[0].prompt
    assert "ghp_" not in prompt
    assert [prompt.count(f"[secret {n}: github token]") for n in (1, 2)] == [3, 1]


def test_a_message_about_bad_input_has_no_secret(cli):
    task = {"id": "t", "input": "q", "output": "a", "criteria": [{"desc": "d", "points": TOKEN}]}
    outcome = cli("validate", "--tasks", write_jsonl("t.jsonl", [task]), code=1)
    assert "github token" in outcome.out + outcome.err
    assert TOKEN not in outcome.out + outcome.err


def test_a_sheet_that_shows_a_secret_or_hides_text_is_mended_and_keeps_its_labels(cli):
    output = f"{TOKEN}\n" + "word " * 4000 + "FAILED " + "word " * 4000
    tasks = [
        "--tasks",
        write_jsonl("t.jsonl", [{"id": "t", "input": "q", "output": output, "criteria": ["one"]}]),
    ]
    cli("review", *tasks, "--no-mask")
    sheet = Path("labels.csv")
    sheet.write_text(sheet.read_text().replace(",one,,", ",one,yes,"))
    assert "0 blank" in cli("review", *tasks).out
    assert TOKEN not in sheet.read_text()
    (whole,) = Path("labels.csv.texts").iterdir()
    assert whole.name in sheet.read_text()
    assert whole.read_text() == output.replace(TOKEN, "[secret 1: github token]")


@pytest.mark.parametrize("is_ours", [True, False])
def test_a_password_that_an_unmasked_judge_quoted_is_in_no_page(cli, server, is_ours):
    password = "Xk29" + "dkwLq0zz"
    task = {"id": "t", "input": "q", "output": f"DB_PASSWORD={password}", "criteria": ["one"]}
    flags, said = (
        ["--tasks", write_jsonl("t.jsonl", [task])],
        {"reason": f"Has {password}", "met": False},
    )
    server.respond = lambda request: completion(json.dumps(said))
    if is_ours:
        cli("judge", *flags, *server.flags, "--no-mask")
    else:
        write_jsonl("predictions.jsonl", [{"case_id": "t", "criterion_id": "c1", **said}])
    cli("report", *flags, "--no-outputs")
    assert "Has [secret 1: password]" in "".join(unpacked())
