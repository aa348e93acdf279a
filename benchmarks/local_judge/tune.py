"""Compare ways of asking a local model, and fit the default's threshold.

    python benchmarks/local_judge/tune.py [SUMMHAY.jsonl] [--model local:NAME] [--way NAME]...

It reads `tuning_set.jsonl`, which is model-written and model-labelled, and every twelfth of
SummHay's even-numbered cases. It never reads the sample or an odd-numbered case. Answers are kept
in --answers, so it resumes.
"""

import argparse
import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from ruverbench_cli.benchmark.catalog import load_judgeable
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.identities import digest
from ruverbench_cli.core.records import Criterion, Dataset
from ruverbench_cli.judges.claims import equivalent_claim
from ruverbench_cli.judges.embedded import Briefing
from ruverbench_cli.judges.local.engine import Engine
from ruverbench_cli.judges.local.language_model import (
    LanguageModel,
    case_text,
    local_judge,
    log_odds,
    question_text,
    request_body,
)
from ruverbench_cli.judges.view import View

Body = dict[str, Any]
Chat = Callable[[Body], Body]
Row = tuple[float, int, bool]


def as_written(chat: Chat, case: str, criterion: Criterion) -> float:
    prompt = case + question_text(criterion)
    return log_odds(chat(request_body(prompt)))


def opposite(chat: Chat, case: str, criterion: Criterion) -> float:
    prompt = case + question_text(criterion).replace("Is this true", "Is this false")
    return -log_odds(chat(request_body(prompt)))


def both(chat: Chat, case: str, criterion: Criterion) -> float:
    return (as_written(chat, case, criterion) + opposite(chat, case, criterion)) / 2


def reason_first(chat: Chat, case: str, criterion: Criterion) -> float:
    asking = "In one short sentence, what does the output actually show on this point?"
    body = request_body(f"{case}Statement: {criterion.text}\n{asking}")
    reason = chat(body | {"max_tokens": 40, "logprobs": False, "top_logprobs": None})
    turns = [
        {"role": "assistant", "content": reason["choices"][0]["message"]["content"]},
        {"role": "user", "content": "So is the statement true? Answer Yes or No."},
    ]
    return log_odds(chat(body | {"messages": [*body["messages"], *turns]}))


# Each way of asking, and whether a prohibition is turned into a positive claim first.
WAYS = {
    "in-use": (as_written, True),
    "as-written": (as_written, False),
    "opposite": (opposite, False),
    "both": (both, False),
    "reason-first": (reason_first, True),
}


def answer(chat: Chat, case: str, criterion: Criterion, way: str) -> tuple[float, int]:
    """The log-odds of what was asked, and -1 if that was the criterion's opposite."""
    ask, inverts = WAYS[way]
    claim = equivalent_claim(criterion)
    if inverts and claim.inverted:
        return ask(chat, case, replace(criterion, text=claim.text)), -1
    return ask(chat, case, criterion), 1


def answers(chat: Chat, dataset: Dataset, ways: list[str]) -> dict[str, list[Row]]:
    """Case by case, so that each output is read once for all the ways."""
    rows: dict[str, list[Row]] = {way: [] for way in ways}
    for case in dataset.cases:
        view = View(case)
        text = case_text(view.plain("output"), Briefing(view.plain("input"), view.plain("tools")))
        for criterion, way in product(case.criteria, ways):
            label = dataset.gold[case.id, criterion.id].met
            rows[way].append((*answer(chat, text, criterion, way), label))
    return rows


def fit(by_set: dict[str, list[Row]]) -> tuple[float, float]:
    """The threshold, which applies before an answer is inverted, and the scale of the log-odds."""
    sets = [np.array(rows).T for rows in by_set.values()]

    def soft_accuracy(cut: float) -> float:
        # A soft step finds the middle of the plateau; a hard one would find a lucky spike on it.
        return sum(
            np.tanh((2 * label - 1) * signs * (odds - cut))[labels == label].mean()
            for odds, signs, labels in sets
            for label in (0, 1)
        )

    threshold = max(np.arange(-10, 10, 0.25), key=soft_accuracy)
    odds, signs, labels = np.hstack(sets)
    logistic = LogisticRegression(class_weight="balanced", fit_intercept=False)
    return threshold, 1 / logistic.fit((signs * (odds - threshold))[:, None], labels).coef_[0, 0]


def report(way: str, by_set: dict[str, list[Row]]) -> None:
    threshold, scale = fit(by_set)
    print(f"{way}: fitted threshold {threshold:.2f}, scale {scale:.1f}")
    for name, rows in by_set.items():
        odds, signs, labels = np.array(rows).T
        plain_cut, fitted = (
            balanced_accuracy_score(labels, signs * (odds - cut) >= 0) for cut in (0, threshold)
        )
        print(
            f"  {name}, {len(rows)} criteria: AUC {roc_auc_score(labels, signs * odds):.2f}; "
            f"balanced accuracy {plain_cut:.1%} at 0, {fitted:.1%} fitted"
        )


def remembering(engine: Engine, revision: str, path: Path) -> Chat:
    known = dict(map(json.loads, path.read_bytes().splitlines())) if path.exists() else {}

    def chat(body: Body) -> Body:
        if (key := digest(revision, body)) not in known:
            known[key] = engine.chat(body)
            with path.open("a") as file:
                print(json.dumps([key, known[key]]), file=file)
        return known[key]

    return chat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("summhay", type=Path, nargs="?")
    parser.add_argument("--model", default="local")
    parser.add_argument("--way", choices=WAYS, action="append")
    parser.add_argument("--limit", type=int, help="only the tuning set's first cases")
    parser.add_argument("--answers", type=Path, default=Path(".cache/local_answers.jsonl"))
    arguments = parser.parse_args()
    (own,) = load_judgeable(Release(None), None, Path(__file__).with_name("tuning_set.jsonl"))
    datasets = {"tuning set": own.only(own.cases[: arguments.limit])}
    if arguments.summhay:
        (summhay,) = load_judgeable(Release(None), None, arguments.summhay)
        datasets["SummHay"] = summhay.only(summhay.cases[::2][4::12])
    judge = local_judge(arguments.model.partition(":")[2])
    assert isinstance(judge, LanguageModel)
    arguments.answers.parent.mkdir(parents=True, exist_ok=True)
    with closing(Engine(judge.weights.file(), 8192, judge.threads)) as engine:
        chat = remembering(engine, judge.weights.revision, arguments.answers)
        ways = arguments.way or ["in-use"]
        by_set = {name: answers(chat, dataset, ways) for name, dataset in datasets.items()}
    for way in ways:
        report(way, {name: rows[way] for name, rows in by_set.items()})


if __name__ == "__main__":
    main()
