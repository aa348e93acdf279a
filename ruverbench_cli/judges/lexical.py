"""The word-overlap baseline: instant, and the score that a real judge has to beat."""

import math
import re

from ruverbench_cli.core.passages import opening, split_passages, terms
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.claims import has_negation, overlap_claim
from ruverbench_cli.judges.embedded import NO_BRIEFING, Assessment, Briefing, CannotReadError

THRESHOLD = 0.36
"""The overlap at which a claim counts as found, from `benchmarks/tune_lexical.py`."""

_PASSAGE_CHARS = 300
# These frame a criterion, and an output that meets it has no need to repeat them.
_FRAMING = frozenset(
    terms("response answer reply output assistant mentions states says includes involves contains")
)
# Any other heading might turn its rules round, as "Banned commands" does.
_PLAIN_HEADING = re.compile(
    r"(?:(?:the|an?|our|all|every|and|for|of|it|must|should|always|do|required|general|other|md"
    r"|agent|assistant|claude|code|coding|git|commit|test|build|tool|use|safety|security|privacy"
    r"|style|tone|format|formatting|content|accuracy|quality|scope|process|workflow|task|work"
    r"|planning|review|doc|documentation|communication|report|honesty|support|help)(?:s|ing)?\b"
    r"\W*)*|(?:\w+ ){0,3}(?:rules|checklist|checks|criteria|rubric|policy|guidelines|conventions)"
    r"(?: for(?: \w+){1,4})?\W*",
    re.IGNORECASE,
)
_CROSSES = tuple("❌✗✘✖🚫⛔")


class WordOverlap:
    revision: str = f"overlap-3@{THRESHOLD}"

    def load(self) -> None:
        pass

    def close(self) -> None:
        pass

    def assess_condition(self, condition: str, text: str, briefing: Briefing) -> Assessment:
        return self.assess(Criterion("", condition), text)

    def assess(
        self, criterion: Criterion, text: str, briefing: Briefing = NO_BRIEFING
    ) -> Assessment:
        if criterion.is_rule and criterion.negative is None:
            _require_plain_headings(criterion)
        claim = overlap_claim(criterion)
        overlap, passage = best_overlap(claim.text, text)
        # Scales the odds so that the threshold lands on 0.5, while 0 and 1 stay where they are.
        found, missing = overlap * (1 - THRESHOLD), (1 - overlap) * THRESHOLD
        reason = f"Word overlap {overlap:.0%} (threshold {THRESHOLD:.0%})"
        reason += f' with "{opening(passage)}".' if overlap else "."
        return claim.assessment(found / (found + missing), reason)


def _require_plain_headings(rule: Criterion) -> None:
    if rule.text.startswith(_CROSSES) or not all(
        _PLAIN_HEADING.fullmatch(line) and not has_negation(line) for line in rule.under.split("\n")
    ):
        raise CannotReadError(
            "word overlap cannot tell whether what stands above this rule makes it a ban; use a "
            "model, or give the rule `negative: yes` or `no` if it means what it says alone",
            "refused",
        )


def best_overlap(claim: str, text: str) -> tuple[float, str]:
    """The largest weighted share of the claim's terms in one passage, and that passage."""
    wanted = set(terms(claim)) - _FRAMING
    if not wanted:
        return 0.0, ""
    passages = split_passages(text, _PASSAGE_CHARS)
    found = [wanted.intersection(terms(passage)) for passage in passages]
    # A term that is all over the text names its topic, and says little about one claim.
    weights = {term: max(1, sum(term in hit for hit in found)) ** -0.5 for term in wanted}
    scores = [math.fsum(weights[term] for term in hit) for hit in found]
    best = max(scores)
    return best / math.fsum(weights.values()), passages[scores.index(best)]
