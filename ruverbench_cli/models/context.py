"""How long a prompt a model takes, as its server lists it or as its refusals show."""

from dataclasses import dataclass, field

from ruverbench_cli.core.settings import Settings
from ruverbench_cli.models.calls import Overflow, Reply

_CHARS_A_TOKEN = {"openai": 3.2, "anthropic": 2.3}
"""A little under the 3.5 and 2.5 that agents' logs have."""
_MOST_CHARS_A_TOKEN = 4.0
_MOST_REPLY_TOKENS = 16_000
_LEAST_GUESS = 4_000
"""No context is smaller than this many characters, so such a refusal is about its own text."""
_STEP = 0.6
_SPARE_TOKENS = 4


@dataclass
class ContextLimit:
    """It changes as seldom as it can: another limit cuts other parts, which are paid for again."""

    chars: int | None = None
    tokens: int = 0
    """The context, if the server has stated it in any way."""
    listed: int = 0
    """The context in the server's list of models."""
    is_confirmed: bool = False
    """Whether `chars` is more than a guess."""
    overflowed: dict[str, int] = field(default_factory=dict)
    """For each text that was refused, its shortest prompt's length."""
    cause: str = ""
    """The server's last words about it."""

    def allowed(self, text_key: str, most: int | None) -> int | None:
        """The longest prompt for this text, where the user allows `most`."""
        limit = min(filter(None, [self.chars, most]), default=None)
        if (refused := self.overflowed.get(text_key)) is None:
            return limit
        limit = limit or refused
        while limit >= refused:
            limit = int(limit * _STEP)
        return limit

    def was_passed(self, reply: Reply) -> bool:
        """Whether the prompt was too long: for the context, or to leave room in it for a reply."""
        prompt, written = reply.usage.prompt_tokens, reply.usage.completion_tokens
        # A reply that is long beside its prompt is a loop, which more room would not cure.
        if reply.status != "cut_off" or prompt < 3 * written:
            return reply.status == "too_long"
        used = prompt + written + _SPARE_TOKENS
        return used >= self.tokens if self.tokens else prompt > 0 and used % 1024 <= _SPARE_TOKENS

    def note_listed(self, tokens: int, settings: Settings) -> None:
        """A server that lists another context than before has been set up anew."""
        if self.chars is None or self.listed not in {0, tokens}:
            self.overflowed = {}
            self._adopt(tokens, _CHARS_A_TOKEN[settings.provider], settings)
        self.listed = tokens

    def note_answer(self, prompt_chars: int) -> bool:
        """Whether that has confirmed a guess."""
        if self.is_confirmed or not self.chars or prompt_chars < _STEP * self.chars:
            return False
        self.is_confirmed = True
        return True

    def note_overflow(
        self, text_key: str, prompt_chars: int, overflow: Overflow, settings: Settings
    ) -> None:
        tokens = overflow.context
        if overflow.is_certain and tokens and not 0 < self.tokens <= tokens:
            # Another number in the message is the prompt's own count.
            counts = [n for n in overflow.numbers if tokens < n <= 2 * prompt_chars]
            measured = prompt_chars / max(counts) if counts else _CHARS_A_TOKEN[settings.provider]
            self._adopt(tokens, min(measured, _MOST_CHARS_A_TOKEN), settings)
        elif (
            overflow.is_certain
            and not self.is_confirmed
            and 2 * _LEAST_GUESS <= prompt_chars <= (self.chars or prompt_chars)
        ):
            self.chars = prompt_chars // 2
        self.overflowed[text_key] = min(prompt_chars, self.overflowed.get(text_key, prompt_chars))

    def _adopt(self, tokens: int, chars_a_token: float, settings: Settings) -> None:
        reply = settings.max_tokens or min(tokens // 5, _MOST_REPLY_TOKENS)
        self.chars = max(1, int((tokens - reply) * chars_a_token))
        self.tokens, self.is_confirmed = tokens, True
