"""Labels stay part of the sample when tasks are added."""

import random
from pathlib import Path

import numpy as np
import pytest

from ruverbench_cli.analysis.stats.correction import Sample, corrected_score
from tests.support.log_team import fill_blanks, judging, serving, write_logs, write_rules
from tests.support.team import read_sheet, save_sheet

SCORE = ["score", "--labels", "labels.csv"]


@pytest.fixture
def labelled(cli, server):
    """Forty good logs, of which twenty are labelled. The judge passes everything."""
    server.respond = serving("big", is_lenient=True)
    write_rules(["Has alpha"])
    write_logs("logs", ["alpha"] * 40)
    cli(*judging(), *server.flags)
    cli("review")
    return fill_blanks()


@pytest.mark.parametrize("added", [10, 160])
def test_old_labels_stay_and_only_new_tasks_are_asked_for(cli, server, labelled, added):
    write_logs("logs", ["nothing"] * added, start=40)
    cli(*judging(), *server.flags)
    cli(*SCORE, "--min-score", "1%", code=1)
    cli("review")
    new = fill_blanks()
    assert all(int(name[1:]) >= 40 for name in new)
    assert len(new) == pytest.approx(20 * added / (40 + added), abs=3)
    corrected = cli(*SCORE, "--json").run["rubric"]["corrected"]
    assert corrected["labelled_tasks"] == len(labelled) + len(new)
    # Unweighted, the twenty good logs would outweigh the many bad ones.
    assert corrected["score"] == pytest.approx(40 / (40 + added), abs=0.08)


def test_the_sheet_alone_still_corrects_the_score(cli, server, labelled):
    write_logs("logs", ["nothing"] * 160, start=40)
    cli(*judging(), *server.flags)
    cli("review")
    new = fill_blanks()
    Path("labels.csv.sample").unlink()
    corrected = cli(*SCORE, "--json").run["rubric"]["corrected"]
    assert corrected["labelled_tasks"] == 20
    assert corrected["score"] == pytest.approx(1 - len(new) / 20)


def test_changed_text_that_is_labelled_again_asks_for_judge(cli, server, labelled):
    for name in sorted(labelled)[:2]:
        write_logs("logs", ["nothing"], start=int(name[1:]))
    cli("review")
    assert len(fill_blanks()) == 2
    assert cli(*SCORE, "--json").run["rubric"]["labels_needed"] == 0
    assert "To get one, label" not in cli(*SCORE).out
    cli(*SCORE, "--min-score", "1%", code=1)


def test_a_wider_interval_than_the_labels_alone_give_is_explained(cli, server):
    dice = random.Random(0)
    server.respond = serving("big", is_lenient=True)
    write_rules([f"Has w{n}" for n in range(4)])
    write_logs("logs", [dice.choice(["w0 w1 w2", "w0 w1 w2 w3"]) for _ in range(40)])
    cli(*judging(), *server.flags)
    cli("review")
    fill_blanks()
    corrected = cli(*SCORE, "--json").run["rubric"]["corrected"]
    assert np.ptp(corrected["interval"]) > np.ptp(corrected["labels_only_interval"])
    assert "wider" in cli(*SCORE, "--verbose").out


def test_weighted_labels_cover_the_truth():
    dice, covered = np.random.default_rng(0), 0
    chances = np.repeat([0.8, 0.09], [25, 200])
    for _ in range(400):
        human = dice.binomial(5, np.repeat([0.9, 0.5], [25, 200])) / 5
        judged = np.clip(human + dice.binomial(2, 0.3, 225) / 5, 0, 1)
        drawn = dice.random(225) < chances
        sample = Sample(human[drawn], judged[drawn], judged[~drawn], 0.2, 0.0, chances[drawn])
        low, high = corrected_score(sample).interval
        covered += low <= (0.9 * 25 + 0.5 * 200) / 225 <= high
    assert covered / 400 >= 0.94


def test_the_examples_sheet_takes_labels_on_its_logs_too(cli, server):
    cli("data", "example", ".")
    before = read_sheet()
    cli(*judging(), *server.flags)
    cli("review")
    rows = read_sheet()
    assert all(old.items() <= new.items() for old, new in zip(before, rows, strict=False))
    save_sheet([row | {"label": row["label"] or "yes"} for row in rows])
    rubric = cli(*SCORE, "--json").run["rubric"]
    assert rubric["corrected"]["score"] == pytest.approx(rubric["score"])


@pytest.fixture
def grown(cli, server, labelled):
    write_logs("logs", ["nothing"] * 160, start=40)
    cli(*judging(), *server.flags)
    cli("review")
    return labelled | fill_blanks()


def test_an_edited_log_costs_only_its_own_label(cli, server, labelled, grown):
    for name in sorted(labelled)[:3]:
        write_logs("logs", ["alpha again"], start=int(name[1:]))
    cli(*judging(), *server.flags)
    cli("review")
    assert len(fill_blanks()) == 3
    Path("labels.csv").rename("ann.csv")
    corrected = cli("score", "--labels", "ann.csv", "--json").run["rubric"]["corrected"]
    assert corrected["labelled_tasks"] == len(grown)


def test_violations_by_the_labels_are_weighted_too(cli, grown):
    Path("rules.md").write_text("- Has alpha\n  - negative: yes\n")
    cli(*SCORE, "--max-violations", "70%", code=1)
    cli(*SCORE, "--max-violations", "90%")
