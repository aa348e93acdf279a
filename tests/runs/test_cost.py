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
    assert "$0.0456" in judged.err and "$0.0456" in cli("score", "--verbose").out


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


def test_max_cost_needs_a_price(cli, server, tasks):
    assert "needs a price" in cli("judge", *tasks, *server.flags, "--max-cost", 1, code=2).err
    cli("judge", *tasks, *server.flags, "--max-cost", 1, "--dry-run", code=2)
    assert server.requests == []


def dry_run(cli, model, size, *more):
    tasks = write_jsonl("t.jsonl", labelled_tasks(1, 1, output_size=size))
    limit = ["--max-prompt-chars", 10**7]
    return cli("judge", "--tasks", tasks, "--model", model, *limit, "--dry-run", *more)


@pytest.mark.parametrize(
    ("model", "chars_a_token", "thinks"),
    [
        ("claude-sonnet-5", 2.5, True),
        ("anthropic/claude-haiku-5.5", 2.5, True),
        ("claude-opus-4-7", 2.5, False),
        ("claude-sonnet-4-6", 3.5, False),
        ("claude-sonnet-4-20250514", 3.5, False),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 3.5, False),
        ("claude-3-7-sonnet-latest", 3.5, False),
        ("gpt-4o", 4, False),
        ("gpt-5.4", 4, False),
        ("gpt-5.4-pro", 4, True),
        ("gpt-5.6-sol", 4, True),
        ("o3-mini", 4, True),
        ("gemini-3.5-flash", 4, True),
    ],
)
def test_a_dry_run_counts_as_the_maker_does(cli, model, chars_a_token, thinks):
    estimate = dry_run(cli, model, 200_000, "--json").json
    assert estimate["prompt_tokens"] == pytest.approx(200_000 / chars_a_token, rel=0.02)
    assert (estimate["completion_tokens"] > 150) == thinks


def test_a_dry_run_allows_for_the_effort_within_the_cap(cli):
    def reply(*more):
        return dry_run(cli, "claude-sonnet-5", 0, "--json", *more).json["completion_tokens"]

    none, low, high = (reply("--reasoning-effort", effort) for effort in ("none", "low", "high"))
    assert 150 == none < low < high
    assert reply("--reasoning-effort", "high", "--max-tokens", 500) == 500


@pytest.mark.parametrize(
    ("model", "size", "dollars_a_million"),
    [
        ("claude-haiku-5-5", 200_000, 0.1),
        ("claude-haiku-5-5", 300_000, 0.5),
        ("gpt-5.4", 1_000_000, 2.5),
        ("gpt-5.4", 1_200_000, 5),
    ],
)
def test_a_long_prompt_has_its_own_price(cli, model, size, dollars_a_million):
    estimate = dry_run(cli, model, size, "--json").json
    price = estimate["cost"] / estimate["prompt_tokens"] * 1e6
    assert price == pytest.approx(dollars_a_million, rel=0.07)


@pytest.mark.parametrize(
    ("model", "more", "has_batch"),
    [
        ("gpt-4o", [], True),
        ("claude-sonnet-5", ["--provider", "anthropic"], True),
        ("claude-sonnet-5", ["--base-url", "https://gateway.example/v1"], False),
        ("gemini-3.5-flash", ["--base-url", "https://gateway.example/v1"], False),
    ],
)
def test_a_dry_run_advises_only_what_the_provider_offers(cli, model, more, has_batch):
    shown = dry_run(cli, model, 0, *more).out
    assert ("--batch-api" in shown, "Batch API" in shown) == (has_batch, has_batch)
