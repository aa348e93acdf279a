"""`tune`: what it chooses, what it says, and what it sends."""

import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.tuning.pools import simulated
from ruverbench_cli import api
from ruverbench_cli.analysis.tuning.candidates import fit_logistic
from ruverbench_cli.analysis.tuning.search import choose, folds_of
from tests.support import tuning
from tests.support.files import labelled_tasks, read_jsonl, write, write_jsonl
from tests.support.log_team import fill_blanks, judging, serving, write_logs, write_rules
from tests.support.server import Server, error, verdicts
from tests.support.team import read_sheet
from tests.support.tuning import erring, judge_file, truth, write_recorded, write_tasks

quick_figures = tuning.quick_figures

TASKS = labelled_tasks(30, 6)


def recorded(tasks=TASKS, **judges):
    """Each judge is its error rate, and its cost for a criterion."""
    files = [write_recorded(n, erring(n, rate), tasks, cost) for n, (rate, cost) in judges.items()]
    return [*files, "--tasks", write_jsonl("tasks.jsonl", tasks)]


def test_a_cheaper_judge_that_is_as_good_is_chosen_with_a_figure(cli):
    flags = [
        *recorded(dear=(0.1, 0.01), cheap=(0.03, 0.001), bad=(0.4, 0.0001)),
        "--baseline",
        "dear",
    ]
    done = cli("tune", *flags, "--save", "found.json", "--figure", "f.svg")
    assert re.match(
        r"Use cheap, with 9.* at \$6\.00 .* at \$60\.00 for today's judge, dear\.", done.out
    )
    assert "cheap (chosen)" in Path("f.svg").read_text()
    assert "came from another tool" in done.err
    assert judge_file()["members"] == {"cheap": {"model": "cheap"}}


def test_three_cheap_judges_make_a_better_one(cli):
    found = cli("tune", *recorded(a=(0.2, 1), b=(0.2, 1), c=(0.2, 1)), "--json").json
    assert sorted(found["chosen"]["members"]) == ["a", "b", "c"]
    assert found["chosen"]["held_out_bacc"] > found["plain"]["held_out_bacc"] + 0.04
    assert {"members", "held_out_bacc", "interval", "cost"} <= found["candidates"][0].keys()


def test_the_target_takes_the_cheapest_that_reaches_it(cli):
    flags = [*recorded(dear=(0.02, 0.01), cheap=(0.15, 0.001)), "--baseline", "dear"]
    assert cli("tune", *flags).out.startswith("Keep today's judge, dear")
    assert cli("tune", *flags, "--target", "75%", "--json").json["chosen"]["members"] == ["cheap"]
    kept = cli("tune", *flags[:-1], "cheap", "--target", "75%").out
    assert kept.splitlines()[0].endswith(": nothing cheaper reaches the target.")
    assert "misses the target" in cli("tune", *flags, "--target", "100%").out


def test_an_unknown_cost_is_not_zero_and_the_config_can_price_it(cli):
    flags = recorded(priced=(0, 0.01), unpriced=(0, None))
    found = cli("tune", *flags, "--json").json
    assert found["chosen"]["members"] == ["priced"]
    assert [each["cost"] for each in found["candidates"]][-1] is None
    write("ruverbench.toml", "[prices.unpriced]\ninput = 1\noutput = 1\n")
    done = cli("tune", *flags, "--baseline", "priced")
    assert done.out.startswith("Use unpriced") and "estimated from the text" in done.out


@pytest.mark.parametrize("tasks", [1, 3])
def test_too_few_labels_keep_the_plain_judge(cli, tasks):
    flags = recorded(labelled_tasks(tasks, 8), dear=(0.3, 0.01), cheap=(0, 0.001))
    out = cli("tune", *flags, "--baseline", "dear").out
    assert out.startswith("Keep today's judge, dear") and "too few to tune on" in out


def test_labels_of_one_class_give_no_accuracy_or_figure(cli):
    tasks = [t | {"criteria": [c for c in t["criteria"] if c["label"]]} for t in TASKS]
    found = cli("tune", *recorded(tasks, a=(0.1, 1), b=(0.2, 1)), "--json").json
    assert (found["reason"], found["chosen"]["held_out_bacc"]) == ("too_few_labels", None)


def test_coin_flips_tune_to_chance(cli):
    done = cli("tune", *recorded(**{f"coin{n}": (0.5, 1) for n in range(12)}), "--json")
    low, high = done.json["chosen"]["interval"]
    assert low < 0.5 < high and "coin flip" in done.err
    assert done.json["chosen"]["kind"] == "alone"


def test_it_lists_the_criteria_to_reword_and_answers_none_from_its_base_rate(cli):
    shared = [
        {"desc": "Is always False", "label": False},
        {"desc": "Is plainly True", "label": True},
    ]
    tasks = [task | {"criteria": task["criteria"] + shared} for task in TASKS]
    files = [
        write_recorded(name, lambda _, text: "always" in text or truth(text), tasks)
        for name in "ab"
    ]
    found = cli("tune", *files, "--tasks", write_jsonl("tasks.jsonl", tasks), "--json").json
    assert [(each["criterion"], each["kind"]) for each in found["criteria_to_reword"]] == [
        ("Is always False", "no_judge_right"),
        ("Is always False", "never_varies"),
        ("Is plainly True", "never_varies"),
    ]
    assert max(each["held_out_bacc"] for each in found["candidates"]) == pytest.approx(0.875)


def test_a_tasks_own_labels_never_move_its_held_out_answers():
    generator = np.random.default_rng(0)
    pool = simulated(generator, [0.7, 0.9, 0.9], [0.5, -0.4, 0], tasks=40)
    before = choose(pool.table, pool.tariff, 2, None)
    is_held = folds_of(pool.table) == 0
    changed = pool.table.rows(np.ones(len(is_held), bool))
    changed.gold[is_held & (generator.random(len(is_held)) < 0.15)] ^= True
    after = choose(changed, pool.tariff, 2, None)
    assert not before.keeps_plain and not after.keeps_plain
    assert before.chosen.candidate != after.chosen.candidate
    assert (before.chosen.held_out[is_held] == after.chosen.held_out[is_held]).all()


def test_the_fit_is_scikit_learns_and_gives_a_contrary_judge_no_weight():
    from sklearn.linear_model import LogisticRegression

    generator = np.random.default_rng(0)
    gold = generator.random(400) < 0.7
    signals = np.outer(2 * gold - 1, [1, 0.5, -1]) + generator.normal(size=(400, 3))
    signals /= signals.std(axis=0)
    importance = np.where(gold, 0.7, 1.7)
    weights, bias = fit_logistic(signals, gold.astype(float), importance)
    reference = LogisticRegression(C=0.1, tol=1e-8).fit(signals[:, :2], gold, importance)
    assert [*weights, bias] == pytest.approx(
        [*reference.coef_[0], 0, *reference.intercept_], abs=2e-3
    )


def test_try_asks_about_the_labelled_tasks_only_within_its_budget(cli, server):
    unlabelled = [t | {"criteria": [{"desc": c["desc"]} for c in t["criteria"]]} for t in TASKS]
    tasks = ["--tasks", write_jsonl("tasks.jsonl", TASKS[:10] + unlabelled[10:])]
    write("ruverbench.toml", "[prices.new]\ninput = 1000\noutput = 0\n")
    cli("judge", *tasks, "--model", "lexical")
    server.respond = lambda request: verdicts(request, erring("new", 0))
    tune = ["tune", "--try", "new", "--base-url", server.url]
    assert cli(*tune, "--dry-run", "--json").json["calls"] == 60
    cli(*tune, "--max-cost", 3, code=3)
    assert 0 < len(server.requests) < 12 and not Path("judge.toml").exists()
    assert "for today's judge, lexical" in cli(*tune).out
    assert len(server.requests) == 60
    assert [run["judge"] for run in cli("score", "--min-coverage", 1, "--json").json["runs"]] == [
        "lexical"
    ]
    assert cli("judge", *tasks, "--model", "judge.toml", "--json").run["coverage"] == 1
    assert len(server.requests) == 180
    assert "new" not in [run["judge"] for run in cli("score", "--json").json["runs"]]


def test_the_file_has_each_members_settings_and_no_key(cli, server, monkeypatch):
    monkeypatch.setenv("JUDGE_API_KEY", "sk-the-general-key")
    write("wording/mine.txt", "Be fair.")
    flags = ["--template", "wording/mine.txt", "--batch-size", 3, "--seed", 7, "--extra-body"]
    flags += ['{"top_k": 3, "extra_headers": {"Authorization": "Bearer sk-another-key"}}']
    server.respond = lambda request: verdicts(request, erring("m", 0.1))
    tasks, out = write_tasks(10), "judges/mine.toml"
    done = cli("tune", *tasks, "--try", "m", "--base-url", server.url, *flags, "--out", out)
    assert "another tool" not in done.err and "sk-" not in Path(out).read_text(encoding="utf-8")
    cli("judge", *tasks, "--model", out)
    assert len(server.requests) == 20
    cli("judge", *tasks, "--model", out, "--out", "new.jsonl")
    assert server.requests[-1].headers["authorization"] == "Bearer sk-the-general-key"


def test_a_threshold_on_votes_mends_a_lenient_judge(cli, server):
    draws = {}

    def lenient(_, text):
        draws[text] = draws.get(text, 0) + 1
        return truth(text) or draws[text] != 2

    server.respond = lambda request: verdicts(request, lenient)
    tasks = write_tasks(10, 4)
    cli("judge", *tasks, *server.flags, "--votes", 3, "--all-votes")
    found = cli("tune", "--json").json
    assert (found["plain"]["held_out_bacc"], found["chosen"]["held_out_bacc"]) == (0.5, 1)
    draws.clear()
    cli("judge", *tasks, "--model", "judge.toml", "--base-url", server.url, "--out", "new.jsonl")
    (result,) = api.score("new.jsonl")
    assert (result.items["met"] == result.items["gold"]).all()


def test_labels_on_two_systems_are_pooled_by_task(cli):
    cli("data", "example")
    (folder,) = (path.parent for path in Path().glob("*/tasks.yaml"))
    systems = [f"--responses={folder / name}.jsonl" for name in ("baseline", "candidate")]
    flags = ["--tasks", folder / "tasks.yaml", *systems]
    labels = ["--labels", folder / "labels.csv"]
    cli("judge", *flags, "--model", "lexical")
    found = cli("tune", *labels, "--json").json
    assert found["labelled_criteria"] == len(read_sheet(folder / "labels.csv"))
    cli("judge", *flags, "--model", "judge.toml")
    cli("compare", *labels)


def test_what_it_cannot_work_with_is_refused(cli):
    flags = recorded(a=(0.1, 1))
    assert "name one of the judges 'a'" in cli("tune", *flags, "--baseline", "b", code=2).err
    assert "--dry-run goes with" in cli("tune", *flags, "--dry-run", code=2).err
    assert "cannot run a as it was" in cli("tune", *flags, "--learn", code=2).err
    for out in ("ruverbench.toml", "a.jsonl", write("mine.toml", "x = 1")):
        cli("tune", *flags, "--out", out, code=2)
    write_jsonl("part.jsonl", read_jsonl("a.jsonl")[:60])
    assert "part (has 33%)" in cli("tune", "part.jsonl", *flags).out
    write_jsonl(
        "tasks.jsonl", [t | {"criteria": [c["desc"] for c in t["criteria"]]} for t in TASKS]
    )
    assert "needs labels" in cli("tune", *flags, code=2).err


def test_strategy_panel_shows_the_fitted_panel_beside_the_majority(cli):
    flags = recorded(good=(0.05, 1), poor=(0.4, 1), worse=(0.45, 1))
    (panel,) = cli("strategy", "panel", *flags, "--json").json["panels"]
    assert panel["fitted"]["held_out_bacc"] > 0.9
    assert max(panel["fitted"]["weights"], key=panel["fitted"]["weights"].get) == "good"
    assert re.search(
        r"^panel +[678]\d\..*\nfitted panel +9", cli("strategy", "panel", *flags).out, re.M
    )


def test_on_prisma_a_judge_at_a_twentieth_of_the_cost_is_preferred(cli, shared):
    files = [
        *(shared / "prisma" / "verdicts").iterdir(),
        "--tasks",
        shared / "prisma" / "tasks.jsonl",
    ]
    done = cli("tune", *files, "--baseline", "claude-opus-4-1-20250805", "--json")
    assert done.json["chosen"]["members"] == ["grok-4.20"]
    assert done.json["chosen"]["cost"] == pytest.approx(0.017, abs=0.001)
    assert done.json["plain"]["cost"] == pytest.approx(0.56, abs=0.01)
    assert "10 labelled tasks can settle little" in done.err


@pytest.fixture
def priced(server):
    """Each call costs a cent. `good` is always right, and any other model often wrong."""
    prices = (f"[prices.{name}]\ninput = 10\noutput = 0\n" for name in ("good", "poor"))
    write("ruverbench.toml", f'base_url = "{server.url}"\n' + "".join(prices))
    usage = {"prompt_tokens": 1000, "completion_tokens": 1}
    server.respond = lambda r: verdicts(
        r, erring("poor", 0 if r.body["model"] == "good" else 0.1), usage=usage
    )
    return write_tasks(10, 4)


def test_criteria_that_a_judge_was_never_asked_are_not_its_errors(cli, priced):
    cli("judge", *priced, "--model", "good", "--max-calls", 32, code=3)
    done = cli("tune", "--try", "poor", "--json")
    assert (done.json["chosen"]["name"], done.json["plain"]["held_out_bacc"]) == ("good", 1)
    assert (done.json["labelled_criteria"], done.json["criteria_set_aside"]) == (32, 8)
    assert "a call to good failed or was never made" in done.err


def test_a_failed_call_is_neither_a_verdict_nor_a_saving(cli, server, priced, no_backoff):
    working = server.respond
    server.respond = lambda r: error(500, "down") if "claim 3.1" in r.prompt else working(r)
    tune = ["tune", *priced, "--try", "good", "--retries", 0]
    chosen = cli(*tune, "--json", code=3).json["chosen"]
    assert (chosen["held_out_bacc"], chosen["cost"]) == (1, pytest.approx(0.04))
    assert "Nothing was drafted" in cli(*tune, "--learn", code=3).err


def test_no_other_judge_is_passed_off_as_todays(cli, priced):
    cli("judge", *priced, "--model", "good", "--max-calls", 8, code=3)
    assert "good, has verdicts on only 20%" in cli("tune", "--try", "poor", code=2).err
    cli("judge", *priced, "--model", "poor")
    assert "only 20%" in cli("tune", "--baseline", "good", code=2).err


def test_another_log_for_new_verdicts_keeps_todays_judge_and_its_cost(cli, priced):
    cli("judge", *priced, "--model", "poor")
    tune = ["tune", "--log", "new.jsonl", "--json"]
    found = cli(*tune, "--try", "good").json
    assert (found["plain"]["name"], found["plain"]["is_baseline"]) == ("poor", True)
    twice = cli(*tune, "--try", "poor", "--baseline", "poor").json
    assert [found["plain"]["cost"], twice["plain"]["cost"]] == pytest.approx([0.04, 0.04])


def test_tuning_again_keeps_an_endpoint_and_replaces_no_edit(cli, server):
    cli("tune", *write_tasks(2), "--try", "m", "--base-url", server.url)
    cli("tune")
    assert judge_file()["members"]["m"]["base_url"] == server.url
    edited = Path("judge.toml").read_text("utf-8").replace("\nmodel", "\nconcurrency = 2\nmodel")
    write("judge.toml", edited)
    assert "is not as `tune` wrote it" in cli("tune", code=2).err


@pytest.mark.parametrize("variable", [None, "JUDGE_BASE_URL"])
def test_a_judge_from_an_earlier_run_keeps_its_endpoint(cli, server, monkeypatch, variable):
    tasks = write_tasks(2)
    with Server() as openai:
        monkeypatch.setenv("OPENAI_BASE_URL", openai.url)
        monkeypatch.setenv("JUDGE_API_KEY", "the-key")
        cli("judge", *tasks, *server.flags)
        with monkeypatch.context() as patch:
            if variable:
                patch.setenv(variable, server.url)
            cli("tune")
        cli("judge", *tasks, "--model", "judge.toml", "--out", "new.jsonl")
    assert (len(server.requests), openai.requests) == (24, [])
    # A log alone never says where a key may go.
    sent = server.requests[-1].headers["authorization"]
    assert sent == ("Bearer the-key" if variable else "Bearer none")


def test_a_tuned_judge_lends_a_panel_none_of_its_answers(cli, priced):
    cli("tune", *priced, "--try", "poor")
    cli("judge", *priced, "--model", "judge.toml", "--model", "good", "--model", "poor")
    done = cli("strategy", "panel", "--json")
    assert {run["judge"] for run in done.json["panels"][0]["members"]} == {"good", "poor"}
    assert "takes no part" in done.err


def test_the_fitted_panel_counts_missing_verdicts_as_its_members_do(cli):
    flags = recorded(a=(0, 1), b=(0, 1))
    for name in ("a.jsonl", "b.jsonl"):
        write_jsonl(name, read_jsonl(name)[30:])
    fitted = cli("strategy", "panel", *flags, "--json").json["panels"][0]["fitted"]
    assert (fitted["held_out_bacc"], fitted["coverage"]) == (1, pytest.approx(5 / 6))


def test_the_figure_does_not_charge_for_a_free_judge(cli):
    cli("tune", *recorded(free=(0.1, 0), unpriced=(0, None)), "--figure", "f.svg")
    assert re.search(r"free: [\d.]+%, 0\b", Path("f.svg").read_text())


def test_after_starter_review_and_try_find_the_logs_themselves(cli, server):
    server.respond = serving("m")
    write_rules()
    write_logs("logs", ["alpha", "beta", "alpha beta", "none"] * 3)
    cli("judge", "--checklist", "starter", "--responses", "logs")
    cli(*judging(), *server.flags)
    cli("review")
    assert len(fill_blanks()) == 12
    given = ["--checklist", "rules.md", "--labels", "labels.csv", "--base-url", server.url]
    tried = cli("tune", *given, "--try", "other", "--json").json
    assert "other" in {each["name"] for each in tried["candidates"]}
