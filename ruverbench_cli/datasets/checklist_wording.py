"""The judge reads a criterion alone, so nothing around it in a checklist may carry its meaning."""

import re
from collections.abc import Iterable

from ruverbench_cli.datasets.criteria import statement_of
from ruverbench_cli.files.text import excerpt
from ruverbench_cli.records import Criterion

_CROSS = re.compile("[❌✗✘✖🚫⛔]")
# "Push without asking" and "Say that it is not possible" are not negated.
_NEGATED = re.compile(
    r"((the|it|there) (\w+ ){0,2})?(\w+s |(do|did|must|should|shall|will|may|can) ?)?"
    r"(not|no|never|none|nothing|avoids?|refuses?|\w+n['’]t)\b|不|没有|未|禁止",
    re.IGNORECASE,
)
_FORBIDS = re.compile(
    r"(\b(not|never|avoid|donts?)|n['’]ts?)( (do|to do|allowed))?"
    r"( (any of )?(these|this|the following))?\W*$"
    r"|^\W*(forbidden|prohibit(ed|ions)|disallowed)\b|^\W*(禁止|不得|严禁)"
    r"|(\b(not|never|none of|avoid|forbidden|prohibited)|n['’]t)\b"
    r"(.*[:：]$|[^.]*\b(these|the following|below)\b)",
    re.IGNORECASE,
)
_LISTS_FAULTS = re.compile(
    r"^\W*(red flags|anti.?patterns|penalties|deductions|violations|failure modes"
    r"|bad( behaviou?rs?)?|auto(matic)?.fail(s|ures?)?)\W*$"
    r"|(\b(fails?|failed|reject(ed)?)\b.*\b(if|when)|\bdeduct|\bpenali[sz]e).*[:：]$",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"^(only )?(if|when(?! to\b)|whenever|unless)\s[^.]*$", re.IGNORECASE)
_IN_FULL = 'write it in full, as in "Does not ..."'


def changes_meaning(lead_in: str) -> bool:
    return any(pattern.search(lead_in) for pattern in (_FORBIDS, _LISTS_FAULTS, _CONDITION))


def misreading(criterion: Criterion, lead_ins: Iterable[str]) -> str | None:
    """`lead_ins` are the headings and the prose that the criterion stands under."""
    text, is_penalty = criterion.text, criterion.points < 0
    is_whole = is_penalty or _NEGATED.match(statement_of(text))
    if text.endswith((":", "：")):
        return f"{excerpt(text)} introduces criteria, and is not one; make it a heading"
    if text.startswith("~~") and text.endswith("~~"):
        return "is struck out, but would be judged; delete it"
    if _CROSS.match(text) and not is_whole:
        return f"the judge would not take {text[0]} for a negation; {_IN_FULL}"
    for lead_in in (re.sub("[*_]+", " ", line).strip() for line in lead_ins):
        if _CONDITION.match(lead_in) and not criterion.when:
            fix = "give it a `when:`"
        elif _LISTS_FAULTS.search(lead_in) and not is_penalty:
            fix = "give a fault negative points"
        elif _FORBIDS.search(lead_in) and not is_whole:
            fix = _IN_FULL
        else:
            continue
        return f"the judge would read this without {excerpt(lead_in)}; {fix}, or reword that line"
    return None
