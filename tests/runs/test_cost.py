from pathlib import Path

import pytest

from tests.support.files import labelled_tasks, read_jsonl, write_jsonl
from tests.support.server import verdicts

USAGE = {
    "prompt_tokens": 1000,
    "completion_tokens": 100,
    "prompt_tokens_details": {"cached_tokens": 400},
}
CALL_COST = (600 * 10 + 400 * 1 + 100 * 50) / 1e6


@pytest.fixture
def priced(server):
    Path("ruverbench.toml").write_text(
        "[prices.scripted]\ninput = 10\ncached_input = 1\noutput = 50"
    )
    server.respond = lambda request: verdicts(request, usage=USAGE)


def test_a_dry_run_sends_and_writes_nothing_and_predicts_the_run(cli, server):
    tasks = ["--tasks", write_jsonl("t.jsonl", labelled_tasks(3, 4, output_size=40_000))]
    estimate = cli("judge", *tasks, *server.flags, "--dry-run", "--json").json
    assert (server.requests, sorted(p.name for p in Path().iterdir())) == ([], ["t.jsonl"])
    assert (estimate["calls"], estimate["cost"]) == (12, None)
    assert estimate["cached_share"] == pytest.approx(0.75, abs=0.02)
    usage = cli("judge", *tasks, *server.flags, "--json").run["usage"]
    assert usage["prompt_tokens"] == estimate["prompt_tokens"]
    assert cli("judge", *tasks, *server.flags, "--dry-run", "--json").json["calls"] == 0


def test_a_studys_dry_run_counts_shared_calls_once(cli, server, tasks):
    study = ["strategy", "batch", "--sizes", "1,2,4", *tasks, *server.flags]
    calls = cli(*study, "--dry-run", "--json").json["calls"]
    cli(*study)
    assert calls == len(server.requests) == 12 + 4 + 4
    votes = cli("strategy", "vote", *tasks, *server.flags, "--dry-run", "--json").json
    assert (votes["calls"], votes["max_calls"]) == (36, 60)


@pytest.mark.parametrize(
    ("model", "source"),
    [
        ("gpt-4o-2024-08-06", "openai/gpt-4o"),
        ("claude-sonnet-4-5-my-finetune", None),
        ("mine", None),
    ],
)
def test_a_listed_price_is_shown_with_its_match_and_none_is_guessed(
    cli, server, tasks, model, source
):
    command = ["judge", *tasks, "--model", model, "--base-url", server.url, "--dry-run", "--json"]
    estimate = cli(*command).json
    assert estimate["price_source"] == (source and f"genai-prices, matched to {source}")
    if source:
        assert cli(*command, "--batch-api").json["cost"] == pytest.approx(estimate["cost"] / 2)


def test_cost_counts_cached_tokens_at_their_own_price(cli, server, tasks, priced):
    judged = cli("judge", *tasks, *server.flags, "--batch-size", 3)
    assert sum(line["cost"] for line in read_jsonl()) == pytest.approx(4 * CALL_COST)
    assert "$0.0456" in judged.out


def test_a_price_set_afterwards_still_applies(cli, server, tasks, priced):
    config = Path("ruverbench.toml").rename("later")
    assert cli("judge", *tasks, *server.flags, "--json").run["usage"]["cost"] is None
    config.rename("ruverbench.toml")
    assert cli("score", "--json").run["usage"]["cost"] == pytest.approx(12 * CALL_COST)


def test_max_calls_stops_and_resumes(cli, server, tasks):
    assert (
        "Stopped at --max-calls 5"
        in cli("judge", *tasks, *server.flags, "--max-calls", 5, code=3).err
    )
    assert len(server.requests) == len(read_jsonl()) == 5
    cli("judge", *tasks, *server.flags, "--max-calls", 7)
    assert len(server.requests) == 12


def test_max_cost_is_not_passed_even_with_calls_in_flight(cli, server, tasks, priced):
    cli("judge", *tasks, *server.flags, "--max-cost", 0.06, "--concurrency", 32, code=3)
    assert 0.06 - 2 * CALL_COST < len(server.requests) * CALL_COST <= 0.06
    cli("judge", *tasks, *server.flags)
    assert len(server.requests) == 12


def test_max_cost_needs_a_price(cli, server, tasks):
    assert "needs a price" in cli("judge", *tasks, *server.flags, "--max-cost", 1, code=2).err
    assert server.requests == []
