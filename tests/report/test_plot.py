import itertools
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.support.files import gold_answer, labelled_tasks, write_jsonl
from tests.support.filler import gold_labels
from tests.support.server import verdicts

SVG = ["--format", "svg"]
PAPER = {
    *("category_distribution", "category_bacc_boxplot", "batch_size_trend", "self_voting_gain"),
    *("leaderboard", "prompt_sensitivity", "error_overlap"),
}


def drawn():
    return {path.stem for path in Path("figures").iterdir()}


def elements(name):
    return list(ElementTree.parse(f"figures/{name}.svg").iterfind(".//{*}text"))


def texts(name):
    return [element.text.strip() for element in elements(name)]


def prose(name):
    return " ".join(texts(name))


def scores(name):
    return [text for text in texts(name) if re.fullmatch(r"\d+\.\d", text)]


def stored(judge, tasks, wrong=lambda at: False):
    """Another tool's predictions, which differ from the labels at the positions chosen."""
    items = [(t["id"], n, c["label"]) for t in tasks for n, c in enumerate(t["criteria"], 1)]
    return [
        {"judge": judge, "case_id": case, "criterion_id": f"c{number}", "met": met != wrong(at)}
        for at, (case, number, met) in enumerate(items)
    ]


def test_published_tables_give_the_papers_figures_with_credit(cli, release):
    outcome = cli("plot", "--data-dir", release, *SVG)

    assert drawn() == PAPER
    assert {Path(line).stem for line in outcome.out.splitlines()} == PAPER
    for name in PAPER:
        assert "arXiv:2606.29920" in prose(name)
        assert "DeepResearch" in prose(name) and "AgenticCoding" in prose(name)
    table = json.loads((release / "results/main_leaderboard/main_leaderboard.json").read_bytes())
    rows = [
        row
        for domain in ("DeepResearch", "AgenticCoding")
        for row in sorted(table[domain], key=lambda row: -row["macro_bal_acc"])
    ]
    assert scores("leaderboard") == [f"{100 * row['macro_bal_acc']:.1f}" for row in rows]
    assert "ignore clustering" in prose("leaderboard")
    assert {"155 + 277", "78 + 12"} <= set(texts("category_distribution"))
    assert scores("error_overlap") == ["16.1", "51.9", "20.6", "36.3"]


def test_own_runs_stand_out_among_the_published_judges(cli, release):
    lines = [
        {"dataset": "agenticcoding", "case_id": case, "criterion_id": name, "met": met}
        for (case, name), (met, _) in gold_labels(release).items()
        if not name.isdigit()
    ]
    subset = release / "data/strategy_fixed20_subset/agenticcoding_subset_dataset.jsonl"
    chosen = {json.loads(line)["instance_id"] for line in subset.read_bytes().splitlines()}
    part = [
        line | {"judge": "part", "scope": "subset"} for line in lines if line["case_id"] in chosen
    ]
    write_jsonl("own.jsonl", [*part, *(line | {"judge": "oracle"} for line in lines)])

    cli("plot", "own.jsonl", "--published", "--data-dir", release, *SVG)

    board = texts("leaderboard")
    assert board[board.index("oracle") + 1] == "GPT-5.4†"
    assert board.count("GPT-5.4†") == 1 and "DeepResearch" not in board
    assert {"part (on part of the domain)", "Not ranked", "Measured here"} <= set(board)
    assert {"oracle", "Published†"} <= set(texts("category_bacc_boxplot"))


def test_recorded_judges_are_ranked_and_their_errors_compared(cli, shared):
    files = sorted((shared / "summhay/verdicts").iterdir())
    data = [*files, "--tasks", shared / "summhay/tasks.jsonl"]

    cli("plot", *data, *SVG)

    assert scores("leaderboard") == ["81.7", "76.8", "75.5", "72.8", "68.1", "51.9"]
    assert "Mean over pairs: 44.3%" in texts("error_overlap")
    assert "Published" not in prose("leaderboard")


def test_the_sample_plots_offline_and_says_what_the_rest_need(cli):
    cli("strategy", "vote", "--domain", "sample", "--model", "lexical")

    outcome = cli("plot", "--domain", "sample", *SVG)

    assert drawn() == PAPER - {"batch_size_trend", "prompt_sensitivity", "error_overlap"}
    assert "lexical" in texts("self_voting_gain")
    said = " ".join(outcome.err.split())
    assert (
        "Skipped batch_size_trend, which needs a batch study: `ruverbench strategy batch`" in said
    )
    assert "Skipped self_voting_gain" not in said


def test_every_format_has_the_same_bytes_in_another_process(cli, spawn, tasks, monkeypatch):
    write_jsonl("predictions.jsonl", stored("one", labelled_tasks(), lambda at: at == 1))
    cli("plot", *tasks)
    Path("matplotlibrc").write_text("text.usetex: True\nfont.size: 30\n")
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "0")

    assert spawn("plot", *tasks, "--out", "again").wait() == 0

    first, second = (
        {p.name: p.read_bytes() for p in Path(d).iterdir()} for d in ("figures", "again")
    )
    assert first == second and len(first) == 9
    assert first["leaderboard.png"].startswith(b"\x89PNG")
    assert (
        first["leaderboard.pdf"].startswith(b"%PDF") and b"/Type3" not in first["leaderboard.pdf"]
    )


def test_batches_are_plotted_by_the_criteria_that_a_call_held(cli, server, tasks):
    server.respond = lambda request: verdicts(request, gold_answer)
    cli("strategy", "batch", "--sizes", "8", *tasks, *server.flags)
    cli("strategy", "prompt", *tasks, *server.flags)

    cli("plot", *tasks, *SVG)

    assert texts("batch_size_trend")[:3] == ["1", "3", "Criteria in the call"]
    assert {"strict", "semantic", "evidence_first"} <= set(texts("prompt_sensitivity"))


def test_cost_marks_the_runs_that_no_other_beats(cli, server, tasks):
    def respond(request):
        decide = gold_answer if request.body["model"] == "good" else lambda name, text: True
        return verdicts(request, decide, usage={"prompt_tokens": 1000, "completion_tokens": 0})

    server.respond = respond
    prices = {"cheap": 1, "good": 10, "wasteful": 100}
    Path("ruverbench.toml").write_text(
        "".join(f"[prices.{name}]\ninput = {price}\noutput = 0\n" for name, price in prices.items())
    )
    for model in [*prices, "unpriced"]:
        cli("judge", *tasks, "--model", model, "--base-url", server.url)

    cli("plot", *tasks, *SVG)

    legend = ElementTree.parse("figures/accuracy_vs_cost.svg").find(".//*[@id='legend_1']")
    is_hollow = ["fill: #ffffff" in use.get("style") for use in legend.iterfind(".//{*}use")]
    names = [text.text for text in legend.iterfind(".//{*}text")]
    assert list(zip(names, is_hollow, strict=True)) == [
        ("1  cheap: 50.0%, $0.012", False),
        ("2  good: 100.0%, $0.12", False),
        ("3  wasteful: 50.0%, $1.2", True),
    ]
    assert "Not shown: 1 run" in prose("accuracy_vs_cost")


def test_systems_without_labels_get_their_rubric_scores(cli, server):
    write_jsonl(
        "tasks.jsonl", [{"id": n, "input": "?", "criteria": [{"desc": "ok"}]} for n in "abcd"]
    )
    for system, good in {"old": "a", "new": "abc"}.items():
        answers = [{"id": n, "response": "[[fine]]" if n in good else "poor"} for n in "abcd"]
        write_jsonl(f"{system}.jsonl", answers)
    server.respond = lambda request: verdicts(request, lambda *_: "[[fine]]" in request.prompt)
    responses = ["--responses", "old.jsonl", "--responses", "new.jsonl"]
    cli("judge", "--tasks", "tasks.jsonl", *responses, *server.flags)

    outcome = cli("plot", "predictions.jsonl", *SVG)

    assert drawn() == {"leaderboard_rubric", "category_distribution"}
    assert "new old 75.0 25.0" in prose("leaderboard_rubric")
    assert "ruverbench review" in " ".join(outcome.err.split())


def test_an_incomplete_run_is_marked_and_comes_last(cli, tasks):
    whole = stored("whole", labelled_tasks(), lambda at: at < 3)
    write_jsonl("predictions.jsonl", [*stored("short", labelled_tasks())[:-1], *whole])

    cli("plot", *tasks, *SVG)

    assert "whole short (incomplete)" in prose("leaderboard")


def test_names_stay_text_and_warn_at_most_once(spawn):
    tasks = [task | {"category": "$\\frac{类别$"} for task in labelled_tasks()]
    names = ["$x^$ \\bad", "_hidden", "<b>&\x1b[31m", "评审模型", "long" * 100 + " (strict)"]
    write_jsonl("tasks.jsonl", tasks)
    runs = (stored(name, tasks, n.__gt__) for n, name in enumerate(names, 1))
    write_jsonl("predictions.jsonl", itertools.chain(*runs))

    process = spawn("plot", "--tasks", "tasks.jsonl", "--format", "svg,png", "--dpi", 50)
    _, err = process.communicate()

    assert process.returncode == 0 and err.count("Warning") <= 1
    for name in ("leaderboard", "category_bacc_boxplot"):
        assert {"$x^$ \\bad", "_hidden", "<b>&\\x1b[31m", "评审模型"} <= set(texts(name))
        assert any(re.fullmatch(r"long.{,20}….{,20}\(strict\)", text) for text in texts(name))
    assert "$\\frac{类别$" in texts("category_distribution")
    width = int.from_bytes(Path("figures/leaderboard.png").read_bytes()[16:20])
    assert width < 8 * 50


def test_forty_runs_each_get_a_row(cli, tasks):
    runs = (stored(f"judge {n}", labelled_tasks(), (n % 12).__eq__) for n in range(40))
    write_jsonl("predictions.jsonl", itertools.chain(*runs))

    cli("plot", *tasks, *SVG)

    for name in ("leaderboard", "error_overlap"):
        rows = [float(e.get("y")) for e in elements(name) if e.text.startswith("judge ")]
        assert len(rows) == 40
        assert min(below - above for above, below in itertools.pairwise(rows)) > 10


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format", "jpg"], "choose from png, pdf, svg"),
        (["--published"], "--published needs a run on"),
        (["--out", "tasks.jsonl"], "cannot be written"),
    ],
)
def test_bad_options_are_explained(cli, tasks, flags, message):
    write_jsonl("predictions.jsonl", stored("one", labelled_tasks()))

    assert message in cli("plot", *tasks, *flags, code=2).err
