"""The reference implementation's two prediction formats, in and out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruverbench_cli.benchmark.domains import grouped_checks
from ruverbench_cli.core.errors import expecting_shape
from ruverbench_cli.core.records import Case, Dataset, ItemKey, Verdict
from ruverbench_cli.inputs.fields import as_flag, is_blank

# How the reference scripts begin the reason of a failed call.
_REASONS = (
    *("Error evaluating rubric", "Unable to get clear answer", "Batch response missing"),
    *("Batch parse error", "JSON Parse Error", "Unknown Error"),
    *("异常:", "异常：", "LLM调用失败", "LLM 调用失败", "LLM 响应", "LLM响应"),
)
_FAILED_REASON = re.compile(rf"\s*(?:{'|'.join(_REASONS)})", re.IGNORECASE)
_FAILED_STATUS = re.compile(
    r".*(?:error|errored|exception|time.?out|timed.?out|rate.?limit(?:ed)?)|failed|failure"
    r"|cancell?ed|aborted|skipped|pending|unparse?able|invalid|refusal|truncated|[45]\d\d",
    re.IGNORECASE,
)
_NO_ERROR = {"false", "none", "null", "nan", "0", "no", "{}", "[]"}
_ERROR_FIELDS = ("error", "error_message", "exception")
_REASON_FIELDS = ("reason", "reasoning", "explanation", "justification")
MAY_SAY_FAILED = re.compile(
    "|".join(['"status"', '"error', '"exception"', r"\\u", *_REASONS]).encode(), re.IGNORECASE
)
"""Lines that do not match need no closer look."""


def is_failure_reason(reason: str) -> bool:
    return bool(_FAILED_REASON.match(reason))


def says_failed(fields: Mapping[str, Any]) -> bool:
    errors = (fields.get(name) for name in _ERROR_FIELDS)
    return (
        any(not is_blank(error) and str(error).strip().lower() not in _NO_ERROR for error in errors)
        or bool(_FAILED_STATUS.fullmatch(str(fields.get("status", "")).strip()[:100]))
        or any(is_failure_reason(str(fields.get(name, ""))) for name in _REASON_FIELDS)
    )


POINT_PREFIX = "point: "
"""A research prediction names its criterion by text; `point_ids` maps that to the index."""


def reference_rows(document: Sequence[Any], path: Path) -> list[dict[str, Any]] | None:
    """Log rows from a file's top-level records, or None if it is in neither format."""
    first = document[0] if document and isinstance(document[0], dict) else {}
    with expecting_shape(path, "a reference prediction file"):
        if isinstance(first.get("results"), list):
            return reference_rows(first["results"], path) or []
        if "instance_id" in first:
            return list(_coding_rows(document))
        if "id" in first and "result" in first:
            return list(_research_rows(document))
    return None


def point_ids(dataset: Dataset) -> Iterator[tuple[str, str, str]]:
    for case in dataset.cases:
        for criterion in case.criteria:
            yield case.id, _point_name(criterion.text), criterion.id


def _point_name(text: str) -> str:
    return POINT_PREFIX + " ".join(text.split())


def _verdict(value: object, reason: object) -> dict[str, Any]:
    text = str(reason or "")
    try:
        met = None if is_failure_reason(text) else as_flag(value, "result")
    except ValueError:
        met = None
    return {"met": met, "status": "error" if met is None else "ok", "reason": text}


def _coding_rows(results: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for task in results:
        for check in grouped_checks(task):
            yield {
                "dataset": "agenticcoding",
                "judge": str((task.get("eval_result") or {}).get("model") or ""),
                "case_id": str(task["instance_id"]),
                "criterion_id": str(check["check_id"]),
                **_verdict(check.get("result"), check.get("reasoning")),
            }


def _research_rows(tasks: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for task in tasks:
        for index, point in enumerate((task.get("result") or {}).get("coverage_results") or ()):
            yield {
                "dataset": "deepresearch",
                "judge": str(task.get("evaluator") or ""),
                "case_id": str(task["id"]),
                "criterion_id": _point_name(point["point"]) if "point" in point else str(index),
                **_verdict(point.get("covered"), point.get("justification")),
            }


def to_reference(dataset: Dataset, judge: str, verdicts: Mapping[ItemKey, Verdict]) -> object:
    """Criteria without a verdict are left out, since neither format has a value for them."""
    build = _research_case if dataset.name == "deepresearch" else _coding_case
    judged = {case_id for case_id, _ in verdicts}
    cases = [build(case, judge, verdicts) for case in dataset.cases if case.id in judged]
    if dataset.name == "deepresearch":
        return cases
    return {"results": cases, "summary": {"total_instances": len(cases)}}


def _research_case(case: Case, judge: str, verdicts: Mapping[ItemKey, Verdict]) -> dict[str, Any]:
    judged = [(c, verdicts[case.id, c.id]) for c in case.criteria if (case.id, c.id) in verdicts]
    earned = sum(criterion.points for criterion, verdict in judged if verdict.met)
    total = sum(criterion.points for criterion, _ in judged)
    results = [
        {"point": c.text, "weight": c.points, "covered": v.met, "justification": v.reason or ""}
        for c, v in judged
    ]
    return {
        "id": case.id,
        "model": "response",
        "metric": "Evaluation",
        "evaluator": judge,
        "result": {
            "m_weighted": earned,
            "total_weight": total,
            "recall": earned / total if total else 0.0,
            "coverage_results": results,
        },
    }


def _coding_case(case: Case, judge: str, verdicts: Mapping[ItemKey, Verdict]) -> dict[str, Any]:
    result: dict[str, Any] = {"instance_id": case.id, "eval_result": {"model": judge}}
    for criterion in case.criteria:
        if verdict := verdicts.get((case.id, criterion.id)):
            result.setdefault(criterion.source, {"checks": []})["checks"].append(
                {
                    "instance_id": case.id,
                    "category": criterion.source,
                    "check_id": criterion.id,
                    "result": "success" if verdict.met else "fail",
                    "reasoning": verdict.reason or "",
                }
            )
    return result
