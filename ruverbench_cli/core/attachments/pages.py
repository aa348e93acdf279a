"""What an attachment is read into."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property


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

    @cached_property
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
