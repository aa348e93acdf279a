"""What an attachment is read into."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

PICTURE_TAG = re.compile(
    r'<attached_image id="(?P<id>[\w-]+)" size="(?P<width>\d{1,4})x(?P<height>\d{1,4})"/>'
)
_PATCH, _CHARS_A_PATCH = 28, 3
_LEAST_PICTURE_CHARS = 4_000
"""Gemini counts 1,120 tokens for any image."""


@dataclass(frozen=True)
class Picture:
    """Its pixels are not read until it is sent or shown."""

    width: int
    height: int
    """As it is sent."""
    encode: Callable[[int], tuple[str, str]] = field(repr=False)
    """Its media type and base64, at so many pixels a side at most. Raises `UnreadableError`."""
    id: str = ""
    """The same for the same content, wherever it stands."""

    @cached_property
    def encoded(self) -> tuple[str, str]:
        return self.encode(max(self.width, self.height))

    @property
    def is_drawn(self) -> bool:
        return "encoded" in vars(self)

    @property
    def data_url(self) -> str:
        return "data:{};base64,{}".format(*self.encoded)


@dataclass(frozen=True, slots=True)
class Page:
    """A page, a sheet or a slide; or all of a file that has none."""

    place: str = ""
    """Such as `page 3` or `sheet Doses`."""
    text: str = ""
    pictures: tuple[Picture, ...] = ()
    unshown: str = ""
    """Why it has a picture that cannot be sent, as `UnreadableError` would say it."""


def picture_tag(picture: Picture) -> str:
    """Holds its place in a prompt's text. No judged text can forge one."""
    return f'<attached_image id="{picture.id}" size="{picture.width}x{picture.height}"/>'


def patches(width: int, height: int) -> int:
    """Its tokens, as Anthropic and Qwen count them."""
    return math.ceil(width / _PATCH) * math.ceil(height / _PATCH)


def weight(text: str) -> int:
    """Its length, with each picture as the text that would take as much room."""
    if "<attached_image" not in text:
        return len(text)
    sizes = (patches(int(tag["width"]), int(tag["height"])) for tag in PICTURE_TAG.finditer(text))
    return len(text) + sum(max(_LEAST_PICTURE_CHARS, _CHARS_A_PATCH * each) for each in sizes)
