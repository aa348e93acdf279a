"""What makers say of their models, and no answer or listing tells before a call is paid for."""

import math
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from ruverbench_cli.core.attachments.content import Picture, patches
from ruverbench_cli.core.settings import Settings

TYPICAL_REPLY_TOKENS = 150
REPLY_CAP = 16_000
"""Where a reply needs a cap and the user has set none. It includes thinking."""
THINKING_BUDGETS = {"minimal": 1_024, "low": 2_000, "medium": 6_000, "high": 12_000}
"""The room that each effort is given, where it has to be said in tokens."""
_USED_SHARE = 1 / 8
"""Of that room, on a usual question. It is a guess."""
_TILE, _TILED_SHORT_SIDE = 512, 768
_LEAST_RESERVED = 3_000


@dataclass(frozen=True)
class Traits:
    bytes_a_token: float = 4.0
    default_effort: str = "none"
    wants_own_temperature: bool = False
    """Whether its maker warns against any but its default of 1."""
    tile_tokens: tuple[int, int] | None = None
    """For each image and for each of its tiles, where it does not count by patches."""


_FAMILIES: dict[str, dict[str, Any]] = {
    "claude": {"bytes_a_token": 2.5, "default_effort": "medium"},
    r"claude-(\w+-)?4": {"default_effort": "none"},
    r"claude-(\w+-)?(instant|v?[123]\b|4([-.][0-6])?(?![-.]?\d\b))": {
        "bytes_a_token": 3.5,
        "default_effort": "none",
    },
    r"\bo\d\b|gpt-([5-9]|oss)|gemini-2\.5|grok-[4-9]|reasoner|\br1\b|thinking": {
        "default_effort": "medium"
    },
    r"gpt-5\.[1-4](?!.*(pro|codex))|gpt-.*chat": {"default_effort": "none"},
    r"gpt-4o|gpt-4\.1(?!-(mini|nano))|\bo[13]\b": {"tile_tokens": (85, 170)},
    "gpt-4o-mini": {"tile_tokens": (2_833, 5_667)},
    "gemini": {"tile_tokens": (1_120, 0)},
    "gemini-[3-9]": {"default_effort": "medium", "wants_own_temperature": True},
}
"""By a pattern that is sought in the model's name. Later ones overrule earlier ones."""


@cache
def traits_of(model: str | None) -> Traits:
    found = (own for name, own in _FAMILIES.items() if re.search(name, (model or "").lower()))
    return Traits(**{name: value for own in found for name, value in own.items()})


def picture_tokens(picture: Picture, model: str | None) -> int:
    width, height = picture.width, picture.height
    if not (counts := traits_of(model).tile_tokens):
        return patches(width, height)
    scale = min(1, _TILED_SHORT_SIDE / min(width, height)) / _TILE
    return counts[0] + counts[1] * math.ceil(width * scale) * math.ceil(height * scale)


def most_picture_tokens(picture: Picture, model: str | None) -> int:
    """Some models multiply their patches by up to 2.5, or first enlarge a small image."""
    own, usual = picture_tokens(picture, model), patches(picture.width, picture.height)
    return max(2 * own, 2 * usual, _LEAST_RESERVED)


def thinking_room(effort: str | None) -> int:
    return 0 if effort in {None, "none"} else THINKING_BUDGETS.get(effort or "", REPLY_CAP)


def typical_thinking(settings: Settings) -> int:
    """In tokens, for one call."""
    effort = settings.reasoning_effort or traits_of(settings.model).default_effort
    return round(thinking_room(effort) * _USED_SHARE)
