"""The two RuVerBench domains: criteria joined to their labels, categories and outputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ruverbench_cli.core import identities
from ruverbench_cli.core.cases import new_case, work_of
from ruverbench_cli.core.errors import FieldError, Problem, expecting_shape
from ruverbench_cli.core.files.json_records import read_json, read_json_records
from ruverbench_cli.core.records import Case, Criterion, Dataset, ItemKey, Label
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.assembly import answered, load_answered
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.fields import as_flag
from ruverbench_cli.inputs.logs import former
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import read_responses


@dataclass(frozen=True, slots=True)
class _Description:
    """What one of the release's files says about a criterion."""

    text: str | None = None
    source: str = ""
    points: float = 1.0
    category: str = ""
    met: bool | None = None
    reason: str = ""


_Descriptions = Iterator[tuple[ItemKey, _Description]]


def read_domain(
    domain: str, paths: list[Path], outputs: Path | None, subset: bool, problems: Problems
) -> Dataset:
    """`paths` are the criteria, labels and taxonomy files."""
    criteria_path, labels_path, taxonomy_path = paths
    research = domain == "deepresearch"
    with expecting_shape(criteria_path):
        tasks = [record.value for record in read_json_records(criteria_path, problems)]
        inputs = dict(map(_research_input if research else _coding_input, tasks))
        entries = _index(criteria_path, _points(tasks) if research else _checks(tasks), problems)
    with expecting_shape(labels_path):
        read_labels = _research_labels if research else _coding_labels
        labels = _index(labels_path, read_labels(read_json(labels_path)), problems)
    with expecting_shape(taxonomy_path):
        taxonomy = read_json(taxonomy_path)
        categories = tuple(map(str, taxonomy["category_order"]))
        read_taxonomy = _research_taxonomy if research else _coding_taxonomy
        assigned = _index(taxonomy_path, read_taxonomy(taxonomy), problems)

    # The coding subset carries the taxonomy of the whole domain.
    exact = [(labels_path, labels)] + ([] if subset else [(taxonomy_path, assigned)])
    for path, others in exact:
        problems += [
            _problem(path, key, "has no criterion") for key in others if key not in entries
        ]
    criteria: dict[str, list[Criterion]] = {}
    gold: dict[ItemKey, Label] = {}
    for key, entry in entries.items():
        label, place = labels.get(key, _Description()), assigned.get(key, _Description())
        if label.met is None:
            problems.append(_problem(labels_path, key, "has no label"))
        elif place.category not in categories:
            problems.append(_problem(taxonomy_path, key, "has no known category"))
        elif {label.text, place.text} - {None, entry.text}:
            problems.append(_problem(criteria_path, key, "has other text in labels or taxonomy"))
        else:
            if place.met not in {None, label.met}:
                problems.append(_problem(taxonomy_path, key, "contradicts the labels file"))
            criterion = Criterion(
                key[1], entry.text or "", place.category, entry.points, source=entry.source
            )
            criteria.setdefault(key[0], []).append(criterion)
            gold[key] = Label(label.met, label.reason)

    cases = {
        case_id: new_case(case_id, tuple(own), partial(Work, inputs[case_id]), None)
        for case_id, own in criteria.items()
    }
    if outputs:
        cases |= _answered(cases, outputs, problems)
    return Dataset(
        name=domain,
        cases=tuple(replace(case, is_release=True) for case in cases.values()),
        gold=gold,
        categories=categories,
        scope="subset" if subset else "full",
        is_release=True,
        outputs_loaded=outputs is not None,
        rubric_digest=identities.rubric_digest(cases.values()),
    )


def _problem(path: Path, key: ItemKey, message: str) -> Problem:
    return Problem(str(path), f"{key[0]} / {key[1]} {message}")


def _index(path: Path, entries: _Descriptions, problems: Problems) -> dict[ItemKey, _Description]:
    index: dict[ItemKey, _Description] = {}
    for key, entry in entries:
        if index.setdefault(key, entry) is not entry:
            problems.append(_problem(path, key, "is a duplicate"))
    return index


@former.reading()
def _answered(cases: Mapping[str, Case], outputs: Path, problems: Problems) -> dict[str, Case]:
    """The reading that never changes, so that prompts stay the paper's byte for byte."""
    found = {}
    for response in read_responses(outputs, problems, cases, TaskContext()):
        if response.work:
            case = cases[response.task_id]
            load = partial(load_answered, partial(work_of, case), former.reading()(response.load))
            work = answered(work_of(case), response.work)
            found[case.id] = new_case(case.id, case.criteria, load, work)
    lacking = (case_id for case_id in cases if case_id not in found)
    problems += [Problem(str(outputs), f"case {name!r} has no output", False) for name in lacking]
    return found


def _research_input(task: Any) -> tuple[str, str]:
    return str(task["id"]), str(task["question"])


def _coding_input(task: Any) -> tuple[str, str]:
    return str(task["instance_id"]), "\n\n".join(task["user_query"])


def _points(tasks: list[Any]) -> _Descriptions:
    for task in tasks:
        for index, point in enumerate(task["rubric"]):
            entry = _Description(point["point"].strip(), points=float(point.get("weight", 1)))
            yield (str(task["id"]), str(index)), entry


def _checks(tasks: list[Any]) -> _Descriptions:
    for task in tasks:
        for source, group in task["checklist"].items():
            for check in group["checks"]:
                key = (str(task["instance_id"]), str(check["check_id"]))
                yield key, _Description(check["description"].strip(), source)


def _research_labels(document: Any) -> _Descriptions:
    for task in document:
        for index, point in enumerate(task["result"]["coverage_results"]):
            entry = _Description(point["point"].strip(), met=_met(point.get("covered")))
            yield (str(task["id"]), str(index)), entry


def _coding_labels(document: Any) -> _Descriptions:
    for task in document["results"]:
        for check in grouped_checks(task):
            # Here `description` is the annotator's reason, not the text of the check.
            entry = _Description(
                met=_met(check.get("result")), reason=check.get("description") or ""
            )
            yield (str(task["instance_id"]), str(check["check_id"])), entry


def grouped_checks(task: dict[str, Any]) -> Iterator[Any]:
    """The checks of a coding result, which lists them under one key per source group."""
    for group in task.values():
        if isinstance(group, dict):
            yield from group.get("checks", ())


def _research_taxonomy(document: Any) -> _Descriptions:
    for point in document["points"]:
        text, met = point["point"].strip(), _met(point.get("covered"))
        key = (str(point["question_id"]), str(point["point_index"]))
        yield key, _Description(text, category=point["category"], met=met)


def _coding_taxonomy(document: Any) -> _Descriptions:
    for check in document["assignments"]:
        key = (str(check["instance_id"]), str(check["check_id"]))
        yield key, _Description(category=check["semantic_category"])


def _met(value: object) -> bool | None:
    try:
        return as_flag(value, "label")
    except FieldError:
        return None
