"""Turn a criterion into the positive claim that an embedded judge looks for.

Neither word overlap nor a small model can confirm an absence, so "Does not promise a refund" is
judged as "does promise a refund" and the answer inverted.
"""

import re
from dataclasses import dataclass, replace
from itertools import product

from ruverbench_cli.core.passages import opening
from ruverbench_cli.core.records import Criterion
from ruverbench_cli.judges.embedded import Assessment

_OUTPUT = (
    r"(?:(?:the|this)\s+)?(?:(?:final|ai|support|coding)\s+)?"
    r"(?:agent|ai|answer|article|assistant|bot|code|it|model|output|reply|report|response|summary"
    r"|text)(?:['’]s\s+\w+)?\s+|(?:助手|模型|回答|回复|报告|代码)\s*"
)
# A negation after these words belongs to what is reported: "States that it is not safe".
_SHORT_SUBJECT = r"(?:(?!(?:that|if|when|why|which|whether|and|but)\b)[\w'’-]+\s+){1,4}?"
_AUXILIARY = r"does|do|did|is|are|was|were|has|have|must|should|shall|may|will"
_CONTAINS = r"(?:add|contain|give|include|introduce|make|mention|offer|provide|show|use)s?"
_NO = r"no\s+(?!(?:more|fewer|less|longer|matter)\b)"
_NEGATIONS = (
    (rf"(?P<verb>{_AUXILIARY})(?:\s+not|\s+never|n['’]t)\s+(?!only\b)", r"\g<verb> "),
    (r"(?:cannot|can['’]t|won['’]t)\s+", "does "),
    (r"(?:never|at no point)\s+", ""),
    (r"(?:(?:must|should)\s+)?(?:avoid(?:s|ed)?|refrain(?:s|ed)?\s+from)\s+", "involves "),
    (r"(?:fail|neglect)(?:s|e?d)?\s+to\s+", "does "),
    (r"(?:omits|lacks|leaves out|is free (?:of|from))\s+", "includes "),
    (rf"(?P<verb>there (?:is|are)|ha[sd]|{_CONTAINS})\s+{_NO}", r"\g<verb> "),
    (rf"^{_NO}", ""),
    (r"不得|不要|不应该?|不能|不会|没有|禁止|避免|未(?!来|成年)|不(?![仅同但只管论良])", ""),
)
# After these, a colon introduces what the output has to say: "Must mention: no refunds".
_SAYS = r"\b(?:advise|explain|include|mention|recommend|say|state|warn)s?:"
_LABEL = re.compile(rf"^(?!.*{_SAYS})\w+(?: \w+)?:\s+(?=\S+\s+\S)", re.IGNORECASE)
_LEAD_IN = re.compile(r"^[^:.\d\n]{1,80}:\s+(?![\sa-z])(?=(?:\S+\s+){5})")
# A second clause may lie outside the negation, and in Chinese 不 also begins ordinary words.
_UNCLEAR_SCOPE = re.compile(
    r"[,;:(—–\n\u3000-\u9fff]|[.!?]\s+\S|\s-+\s"
    r"|\b(?:and|but|nor|yet|so|then|while|whereas|instead|unless|except|(?:al)?though)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Claim:
    """The criterion holds when `text` does, or when it does not if `inverted`."""

    text: str
    inverted: bool = False

    def assessment(
        self, support: float, reason: str, tokens_read: int = 0, shortened: bool = False
    ) -> Assessment:
        """The verdict on the criterion, given the probability that this claim holds."""
        if self.inverted:
            support = 1 - support
            reason = f'Looked for "{opening(self.text)}" and inverted the answer. {reason}'
        return Assessment(support, reason, tokens_read, shortened)


def positive_claim(criterion: Criterion) -> Claim:
    """Remove a negation of the main verb, and a lead-in such as "Mentions the following:"."""
    text = criterion.text.strip()
    unlabelled = _LABEL.sub("", text)
    # "The drug is not approved" is a fact to look for, unless it is marked as a prohibition.
    subjects = (_OUTPUT, _SHORT_SUBJECT) if criterion.prohibition else (_OUTPUT,)
    for wording, subject, (negation, positive) in product((text, unlabelled), subjects, _NEGATIONS):
        pattern = rf"^(?P<subject>(?:{subject})?)(?:{negation})"
        claim, changes = re.subn(pattern, rf"\g<subject>{positive}", wording, flags=re.IGNORECASE)
        if changes:
            return Claim(_LEAD_IN.sub("", claim), inverted=True)
    return Claim(_LEAD_IN.sub("", unlabelled))


def equivalent_claim(criterion: Criterion) -> Claim:
    """For a judge that can read a negation: inverted only where the meaning is sure to stay."""
    text = criterion.text.strip()
    # Guidance may say when the criterion is met, which would be wrong for its opposite.
    if not criterion.guidance and not _UNCLEAR_SCOPE.search(text):
        # The flag is no part of a verdict's identity, so it must not change the question.
        claim = positive_claim(replace(criterion, prohibition=False))
        if claim.inverted:
            return claim
    return Claim(criterion.text)
