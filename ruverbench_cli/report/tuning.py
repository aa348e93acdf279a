"""What `tune` says: one sentence, a short table, and what else a reader must know."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import orjson

from ruverbench_cli.analysis.results.result import IS_MISSING, RunResult, replaced_verdicts
from ruverbench_cli.analysis.tuning.advice import Advice, labels_key, output_key
from ruverbench_cli.analysis.tuning.candidates import CHANCE
from ruverbench_cli.analysis.tuning.result import Lesson, Rating, Tuning, Weak, weak_criteria
from ruverbench_cli.analysis.tuning.search import MIN_OF_EACH_CLASS, MIN_TASKS
from ruverbench_cli.core.records import NOT_APPLICABLE, TUNED
from ruverbench_cli.report.audit import failure_of
from ruverbench_cli.report.conclusion import WEAK_ACCURACY, caution_of
from ruverbench_cli.report.document import (
    NONE,
    PER_OUTPUTS,
    Block,
    Document,
    Note,
    Table,
    counted,
    coverage,
    dollars,
    one_line,
    percent,
    points,
    span,
)
from ruverbench_cli.report.screen import screen

_FEW_TASKS = 20
_NAME_CHARS = 70
_CRITERIA_SHOWN = 5
_WHY_KEPT = {
    "nothing_better": "nothing else is both as good and cheaper, or more than a point better",
    "cannot_tell": "these labels are too few to show that anything beats it",
    "too_few_labels": f"the labels are too few to tune on (it takes {MIN_OF_EACH_CLASS} labels of "
    f"yes and {MIN_OF_EACH_CLASS} of no, on {MIN_TASKS} tasks or more)",
}


def tuning_document(tuning: Tuning, step: str) -> Document:
    weak = weak_criteria(tuning.material)
    lead, table = [Note(headline(tuning), "lead")], _table(tuning)
    if caution := _caution(tuning):
        lead.append(Note(caution, "caution"))
        step = "Next, try a stronger model: give `tune` the option --try MODEL"
    notes = [
        *_saving(tuning),
        *_caveats(tuning),
        *(_lesson_notes(tuning.lesson) if tuning.lesson else ()),
    ]
    blocks: list[Block] = [*lead, table, *notes, *_rewording(weak)]
    if count := sum(each.kind == "no_judge_right" for each in weak):
        criteria = counted(count, "criterion", "criteria")
        notes.append(Note(f"Every judge is mostly wrong on {criteria}, which may need rewording."))
    shown = screen([*lead, table.without("Escalated", "Coverage"), *notes], step)
    data = {
        "chosen": _data(tuning.chosen),
        "plain": _data(tuning.plain) | {"is_baseline": tuning.today is not None},
        "reason": tuning.choice.reason,
        "change": tuning.change and {"estimate": tuning.change[0], "interval": tuning.change[1]},
        "target": tuning.target,
        "labelled_tasks": tuning.tasks,
        "labelled_criteria": len(tuning.material.items),
        "candidates": list(map(_data, tuning.rows)),
        "left_out": {judge.name: judge.coverage for judge in tuning.material.left_out},
        "criteria_set_aside": tuning.material.set_aside,
        "guidance": tuning.lesson and _lesson_data(tuning.lesson),
        "criteria_to_reword": list(map(asdict, weak)),
    }
    return Document(blocks, data, [_record(row, tuning) for row in tuning.rows], shown)


def headline(tuning: Tuning) -> str:
    chosen, plain = tuning.chosen, tuning.plain
    worth = f"{percent(chosen.score, 1)}% balanced accuracy ({span(chosen.interval)})"
    if chosen.score is None:
        worth = "unknown accuracy"
    role = "the best single judge" if tuning.today is None else "today's judge"
    if tuning.choice.keeps_plain:
        why, target = _WHY_KEPT[tuning.choice.reason], tuning.target
        best = max(row.score or 0 for row in tuning.rows)
        if tuning.choice.reason == "nothing_better" and target is not None and best >= target:
            why = "nothing cheaper reaches the target"
        return f"Keep {role}, {plain.name}, with {worth} at {_price(plain)}: {why}."
    return (
        f"Use {_described(chosen)}, with {worth} at {_price(chosen)}, against "
        f"{percent(plain.score, 1)}% at {_price(plain, '')} for {role}, {plain.name}."
    )


def _caution(tuning: Tuning) -> str:
    """The best of those that were tried can still be a bad judge."""
    faults = []
    if (score := tuning.chosen.score) is not None and score < WEAK_ACCURACY:
        faults.append(f"under {WEAK_ACCURACY:.0%}, it is too weak to rely on")
    for member in tuning.members(tuning.choice.chosen.candidate):
        if failure := failure_of([result.audit for result in member.results]):
            faults.append(f"{member.name} {failure}")
    return caution_of(faults)


def _saving(tuning: Tuning) -> Iterator[Note]:
    before, after = tuning.plain.cost.dollars, tuning.chosen.cost.dollars
    if before and after is not None and after < before:
        saved, share = dollars(PER_OUTPUTS * (before - after)), percent(1 - after / before, 0)
        yield Note(f"That saves {saved} ({share}%) for {PER_OUTPUTS:,} outputs.")


def advice_of(tuning: Tuning, judge_file: str) -> Advice:
    """For the report."""
    notes = list(_caveats(tuning))
    return Advice(
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        outputs=sorted({output_key(item.dataset, item.case) for item in tuning.material.items}),
        labels=sorted({labels_key(r.dataset) for j in tuning.material.judges for r in j.results}),
        judge_file=judge_file,
        sentence=f"{headline(tuning)} {_caution(tuning)}".strip(),
        saving=" ".join(each.text for each in _saving(tuning)),
        notes=[each.text for each in notes if each.tone != "warning"],
        warnings=[each.text for each in notes if each.tone == "warning"],
    )


def _described(row: Rating) -> str:
    if row.kind == "cascade":
        return f"the cascade {row.name} ({row.escalated:.0%} of criteria escalated)"
    return f"the panel {row.name}" if row.kind == "panel" else row.name


def _price(row: Rating, unit: str = f" for {PER_OUTPUTS:,} outputs") -> str:
    if row.cost.dollars is None:
        return "an unknown cost"
    return dollars(PER_OUTPUTS * row.cost.dollars) + unit if row.cost.dollars else "no cost"


def _table(tuning: Tuning) -> Table:
    rows = [
        [
            one_line(row.name, _NAME_CHARS) + tuning.remark(row),
            percent(row.score, 1),
            span(row.interval),
            "unknown" if row.cost.dollars is None else dollars(PER_OUTPUTS * row.cost.dollars),
            NONE if row.escalated is None else percent(row.escalated, 0),
            coverage(row.coverage),
        ]
        for row in tuning.short_list
    ]
    criteria = counted(len(tuning.material.items), "criterion", "criteria")
    return Table(
        f"{len(rows)} of {counted(len(tuning.rows), 'candidate')}, cross-validated on "
        f"{counted(tuning.tasks, 'labelled task')} with {criteria} (%)",
        ["Judge", "Bal. acc.", "95% interval", f"{PER_OUTPUTS:,} outputs", "Escalated", "Coverage"],
        rows,
    )


def _caveats(tuning: Tuning) -> Iterator[Note]:
    chosen = tuning.chosen
    if len(tuning.rows) > 1 and not (tuning.choice.keeps_plain and tuning.today is not None):
        yield Note(
            "The best rows of a table are partly lucky. The first sentence allows for that: each "
            "task is scored by a judge that was fitted and chosen without it.",
            "aside",
        )
    if tuning.change:
        estimate, (low, high) = tuning.change
        text = f"The change is {points(estimate, 1)} points ({points(low, 1)} to {points(high, 1)})"
        yield Note(
            text + (", which these labels cannot tell from none." if low <= 0 <= high else ".")
        )
    if chosen.interval:
        yield from _doubts(tuning, *chosen.interval)
    if any(row.coverage < 1 for row in tuning.short_list):
        yield Note("A missing verdict counts as not met.")
    yield from _cost_notes(tuning)
    if left_out := tuning.material.left_out:
        names = ", ".join(f"{judge.name} (has {judge.coverage:.0%})" for judge in left_out)
        text = f"Left out for lack of verdicts on the labelled criteria: {names}."
        yield Note(f"{text} --try MODEL fills them in.", "warning")
    if count := tuning.material.set_aside:
        names = ", ".join(judge.name for judge in tuning.material.judges if judge.unheard)
        yield Note(
            f"Set aside: {counted(count, 'labelled criterion', 'labelled criteria')} on which a "
            f"call to {names} failed or was never made. `judge` or --try fills them in.",
            "warning",
        )


def _doubts(tuning: Tuning, low: float, high: float) -> Iterator[Note]:
    target, score = tuning.target, tuning.chosen.score or 0
    if low <= CHANCE:
        yield Note(
            "On these labels it cannot be told from a coin flip, which scores 50.", "warning"
        )
    if tuning.tasks < _FEW_TASKS:
        others = [row for row in tuning.singles if row.candidate != tuning.chosen.candidate]
        close = sum(bool(row.interval and row.interval[1] >= low) for row in others)
        overlap = f", and overlaps those of {close} of the {counted(len(others), 'other judge')}"
        yield Note(
            f"{counted(tuning.tasks, 'labelled task')} can settle little: its interval is "
            f"{percent(high - low, 0)} points wide{overlap if others else ''}. "
            "`review` labels more.",
            "warning",
        )
    if target is not None and score < target:
        yield Note(f"On held-out tasks it misses the target of {percent(target, 1)}%.", "warning")
    elif target is not None and low < target:
        yield Note(f"Its interval reaches below the target of {percent(target, 1)}%.")


def _cost_notes(tuning: Tuning) -> Iterator[Note]:
    judges, prices = tuning.material.judges, tuning.material.tariff.of_each_judge()
    if unknown := [j.name for j, price in zip(judges, prices, strict=True) if price.unpriced]:
        yield Note(
            f"No price is known for {', '.join(unknown)}, so a verdict of theirs ranks as dearer "
            "than any priced one. Set [prices.NAME] in ruverbench.toml.",
            "warning",
        )
    if estimated := [judge.name for judge in judges if judge.is_cost_estimated]:
        yield Note(
            f"The log has no tokens for {', '.join(estimated)}, so the cost is estimated from the "
            "text, at one uncached call for each criterion."
        )


def _lesson_notes(lesson: Lesson) -> Iterator[Note]:
    if lesson.outcome == "too_few_labels":
        yield Note("No guidance was drafted: too few labels would be left to test it.", "warning")
    elif lesson.outcome == "no_disagreements":
        yield Note(f"No guidance was drafted: {lesson.judge} is right on all the teaching tasks.")
    elif lesson.gain is None:
        yield Note(f"The guidance was dropped: {lesson.judge} failed too often with it.", "warning")
    else:
        ending = {
            "kept": "It is kept in the judge file, where you can edit it.",
            "not_chosen": "It helps, but another judge is the better buy.",
            "no_gain": "That is no clear gain, so it is dropped.",
        }
        yield Note(
            f"Guidance drafted from {counted(_taught_tasks(lesson), 'task')} changed "
            f"{lesson.judge} by {points(lesson.gain, 1)} points (standard error "
            f"{percent(lesson.error, 1)}) on the other {lesson.tested_tasks:,}. "
            + ending[lesson.outcome]
        )
    if lesson.guidance:
        yield Note(f"The guidance: {one_line(lesson.guidance)}")


def _taught_tasks(lesson: Lesson) -> int:
    return len({item.case.task_id for item in lesson.taught})


def _lesson_data(lesson: Lesson) -> dict[str, Any]:
    own = {name: value for name, value in vars(lesson).items() if name != "taught"}
    return own | {"teaching_tasks": sorted({item.case.task_id for item in lesson.taught})}


def _rewording(weak: list[Weak]) -> Iterator[Table]:
    titles = {
        "no_judge_right": "Every judge is mostly wrong on these; reword them or check their labels",
        "never_varies": "These have the same label every time, so they tell no outputs apart",
    }
    for kind, title in titles.items():
        if own := [each for each in weak if each.kind == kind]:
            rows = [
                [
                    one_line(each.criterion, 120),
                    *map(str, (each.labelled, each.met, each.best_right)),
                ]
                for each in own[:_CRITERIA_SHOWN]
            ]
            more = f" ({len(rows)} of {len(own):,}; --json has all)" if len(own) > len(rows) else ""
            yield Table(title + more, ["Criterion", "Labels", "Met", "Best judge right"], rows)


def _data(row: Rating) -> dict[str, Any]:
    return {
        "name": row.name,
        "kind": row.kind,
        "members": row.members,
        "held_out_bacc": row.score,
        "interval": row.interval,
        "cost": row.cost.dollars,
        "escalated": row.escalated,
        "coverage": row.coverage,
    }


def _record(row: Rating, tuning: Tuning) -> dict[str, Any]:
    low, high = row.interval or (None, None)
    own = {name: value for name, value in _data(row).items() if name not in {"members", "interval"}}
    return own | {"low": low, "high": high, "chosen": row.candidate == tuning.chosen.candidate}


def advice_blocks(advice: Sequence[Advice], results: Sequence[RunResult]) -> Iterator[Note]:
    for each in advice:
        if each.is_stale(results):
            yield Note("The labels have changed since this advice; run `tune` again.", "warning")
        yield Note(f"{each.sentence} {each.saving}".strip(), "lead")
        yield Note(f"`tune` found this on {each.time[:10]}, and wrote {each.judge_file}.")
        yield from (Note(text) for text in each.notes)
        yield from (Note(text, "warning") for text in each.warnings)


def tuned_judge_blocks(results: Sequence[RunResult]) -> Iterator[Block]:
    """The results must have been loaded with their text."""
    tuned = [r for r in results if r.run.prompt_style == TUNED and r.judged_by_model]
    yield from map(_members_table, tuned)
    if any(replaced_verdicts(result.items) for result in tuned):
        yield Note(
            "It was fitted to these labels, which would flatter it. So each task is scored by a "
            "copy that was fitted without that task. The explorer says where the two differ."
        )


def _members_table(result: RunResult) -> Table:
    answered: Counter[str] = Counter()
    overruled: Counter[str] = Counter()
    for met, members in result.items.filter(~IS_MISSING)["met", "members"].rows():
        answers = orjson.loads(members or "{}")
        verdict = NOT_APPLICABLE if met is None else met
        answered.update(answers.keys())
        overruled.update(name for name, answer in answers.items() if answer != verdict)
    rows = [
        [name, f"{count:,}", percent(count / result.judged_by_model, 1), f"{overruled[name]:,}"]
        for name, count in answered.most_common()
    ]
    outputs = " on ".join(filter(None, [result.dataset.system, result.dataset.name]))
    title = f"{result.judge}, judging {outputs}: what each member did"
    return Table(title, ["Member", "Criteria answered", "Share %", "Overruled"], rows)
