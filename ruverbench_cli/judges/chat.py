"""The judge that asks a chat model: its prompt, and the reading of the reply.

Everything before the criteria is the same in each of a case's prompts, for the server's cache.
"""

import html
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate

from ruverbench_cli.core import identities
from ruverbench_cli.core.attachments.content import weight
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.passages import defang
from ruverbench_cli.core.records import Criterion, Dataset, Run, Verdict
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Call, ModelJudge
from ruverbench_cli.judges.replies import read_verdicts
from ruverbench_cli.judges.turns import attribute
from ruverbench_cli.judges.view import SECTIONS, Excerpt, View
from ruverbench_cli.judges.wording import Wording, rule_note, style_wording, template_wording
from ruverbench_cli.models.calls import ChatRequest, Reply, Token
from ruverbench_cli.models.model import chat_model

_PER_CALL = {"criteria", "reply_format"}
# A quoted verdict inside a JSON string has escaped quotation marks, and so does not match.
_FIELD = re.compile(
    r'(?:"id"\s*:\s*"(?P<id>[^"]*)"\s*,\s*'
    r'(?:"condition"\s*:\s*"(?:[^"\\]|\\.)*"\s*,\s*)?(?:"applies"\s*:\s*\w+\s*,\s*)?)?'
    r'"met"\s*:\s*"?(?P<answer>true|false)\b',
    re.IGNORECASE,
)
_FIRST_WORD = re.compile(r"\W*(?P<answer>yes|no)\b", re.IGNORECASE)
_OPPOSITE = {"true": "false", "false": "true", "yes": "no", "no": "yes"}
_LETTERS = re.compile(r"[\W_]*([a-z]+)[\W_]*")


class ChatJudge(ModelJudge):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, chat_model(settings))
        if settings.template:
            wording = template_wording(settings.template, settings.as_paper)
        else:
            wording = style_wording(settings.prompt_style, settings.as_paper)
        if settings.confidence and wording.quotes_first:
            raise UsageError("--confidence puts the verdict first; evidence_first puts it last")
        self.wording = self.as_set(wording)
        self.sections = tuple(name for name in SECTIONS if name in self.wording.pieces[1::2])

    @cached_property
    def prompt_hash(self) -> str:
        return self.wording.hash

    def run(self, dataset: Dataset) -> Run:
        if dataset.context and "input" not in self.sections:
            raise UsageError("--context is shown with the task, and the template has no {input}")
        return super().run(dataset)

    def may_not_apply(self, criterion: Criterion) -> bool:
        return bool(criterion.when) or self.wording.asks_if_it_applies

    def request(self, view: View, call: Call) -> tuple[ChatRequest, Excerpt]:
        excerpt = view.tagged(self.sections)
        pieces = self.filled(view, excerpt.texts, call)
        most = call.max_chars or self.settings.max_prompt_chars
        excess = sum(map(weight, pieces)) - most if most else 0
        if excess > 0 and self.policy.may_shorten:
            excerpt = view.fitted(excerpt, excess, " ".join(c.text for c in call.criteria))
            pieces = self.filled(view, excerpt.texts, call)
        return self.request_for(view, call, pieces, excerpt)

    def request_for(
        self, view: View, call: Call, pieces: Sequence[str], excerpt: Excerpt
    ) -> tuple[ChatRequest, Excerpt]:
        names, prompt = self.layout(call), "".join(pieces)
        is_own_text = call.portion or (excerpt.is_shortened and self.policy.shorten == "relevant")
        varying = _PER_CALL | {"output"} if is_own_text else _PER_CALL
        first_varying = next(at for at in range(1, len(names), 2) if names[at] in varying)
        request = ChatRequest(
            call.request_hash,
            messages=[{"role": "user", "content": prompt}],
            temperature=self.identity.temperature,
            sample=call.sample,
            schema=self.wording.schema(len(call.criteria), call.is_conditional),
            wants_logprobs=self.settings.confidence,
            shared_chars=sum(map(len, pieces[:first_varying])),
            is_prefix_reused=call.is_prefix_reused,
            cache_key=identities.digest(self.prompt_hash, call.case.output_hash),
            can_be_divided=self.divides,
            pictures=view.pictures_in(prompt),
        )
        return request, replace(excerpt, prompt_chars=weight(prompt))

    def read(self, reply: Reply, ids: Sequence[str], is_conditional: bool) -> Mapping[str, Verdict]:
        verdicts = dict(read_verdicts(reply.text, ids, is_conditional))
        for name, verdict in verdicts.items():
            if reply.tokens and verdict.met is not None:
                probability = probability_of_met(reply.tokens, name, verdict.met, len(ids) == 1)
                verdicts[name] = replace(verdict, probability=probability)
        return verdicts

    def as_set(self, wording: Wording) -> Wording:
        """With the settings' guidance, and their order of fields."""
        guidance = self.settings.guidance
        wording = wording.with_guidance(guidance) if guidance else wording
        return replace(wording, verdict_first=self.settings.confidence)

    def layout(self, call: Call) -> Sequence[str]:
        return self.wording.pieces

    def filled(self, view: View | None, texts: Mapping[str, str], call: Call) -> list[str]:
        """The prompt, piece by piece. Without a view it is only good for its length."""
        criteria = map(view.criterion, call.criteria) if view else call.criteria
        tools = f"<tool_definitions>\n{texts['tools']}\n</tool_definitions>\n\n"
        task = f"<task>\n{texts['input']}\n</task>"
        if "context" in texts:
            task += f"\n\nTo help you judge. This is no part of the output:\n{texts['context']}"
        shape = len(call.criteria), call.is_conditional
        values = {
            "input": task,
            "tools": tools if texts["tools"] else "",
            "output": f"<output>\n{texts['output']}\n</output>",
            "reply_format": self.wording.reply_format(*shape),
            "criteria": "\n".join(map(criterion_block, criteria)),
        }
        pieces = [values[p] if at % 2 else p for at, p in enumerate(self.layout(call))]
        if self.wording.is_free_form and self.wording.needs_reply_format(*shape):
            pieces.append(f"\n\n{values['reply_format']}")
        return pieces


def criterion_block(criterion: Criterion) -> str:
    notes = {
        "Source of this requirement": criterion.source,
        "Condition of the next criterion": criterion.when,
        "Guidance on the next criterion": criterion.guidance,
    }
    lines = rule_note(criterion)
    lines += "".join(f"{title}: {defang(text)}\n" for title, text in notes.items() if text)
    return f'{lines}<criterion id="{attribute(criterion.id)}">{defang(criterion.text)}</criterion>'


def probability_of_met(
    tokens: Sequence[Token], criterion_id: str, met: bool, is_alone: bool
) -> float | None:
    """From the odds of the token that begins the verdict. None unless the tokens show that one."""
    text = "".join(token.text for token in tokens)
    fields = [
        field
        for field in _FIELD.finditer(text)
        if is_alone or html.unescape(field["id"] or "") == criterion_id
    ]
    # Some servers list the tokens of the reasoning too, and the answer follows those.
    match = fields[-1] if fields else None
    if match is None and is_alone and "</" not in text:
        match = _FIRST_WORD.match(text)
    if match is None or (match["answer"].lower() in {"true", "yes"}) != met:
        return None
    share = _share(_token_at(tokens, match.start("answer")), match["answer"].lower())
    if share is None:
        return None
    return share if met else 1 - share


def _token_at(tokens: Sequence[Token], position: int) -> Token:
    ends = accumulate(len(token.text) for token in tokens)
    return next(token for token, end in zip(tokens, ends, strict=True) if end > position)


def _share(token: Token, answer: str) -> float | None:
    """Of the two answers alone, since a server may report values from before its schema's mask."""
    chances = {text: math.exp(min(0.0, value)) for text, value in token.candidates.items()}

    def chance_of(word: str) -> float:
        letters = ((_LETTERS.fullmatch(text.lower()), p) for text, p in chances.items())
        return sum(p for match, p in letters if match and word.startswith(match[1]))

    given, other = chance_of(answer), chance_of(_OPPOSITE[answer])
    if not other and chances:
        # An answer that is not listed is no likelier than the last one that is, or than the rest.
        listed = sorted(chances.values())
        other = min(listed[0] if len(listed) > 1 else 1.0, max(0.0, 1 - sum(listed)))
        if other >= given:
            return None
    return given / (given + other) if given else None
