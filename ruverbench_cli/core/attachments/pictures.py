"""Images, at a size and in a form that every provider takes."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import BinaryIO, cast

from PIL import ExifTags, Image, ImageOps

from ruverbench_cli.core.attachments.content import (
    MAX_PAGES,
    MAX_PIXELS,
    Page,
    Picture,
    UnreadableError,
    blaming_the_file,
    over_limit,
)

Opener = Callable[[], AbstractContextManager[BinaryIO]]
Box = tuple[int, int, int, int]

MAX_SIDE = 2_000
"""Anthropic's limit in a request with many images, and just under OpenAI's."""
_LEAST_SIDE = 32
_MOST_BYTES = 3_500_000
"""As base64 that is under 5 MB, the limit on Bedrock and Vertex."""
_MOST_PNG_BYTES = 1_000_000
_QUALITIES = (90, 75, 50, 25)
_LONGEST_SHAPE = 2
_OVERLAP = 40
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_KIND = "a PNG, JPEG, WebP or GIF image"
_TURNED = {5, 6, 7, 8}


def image_pages(opener: Opener, formats: tuple[str, ...] = _FORMATS) -> Iterator[Page]:
    """One, or one for each frame of an animation."""
    with _opened(opener, formats) as image:
        # A camera's JPEG may hold a second view of the same scene.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        over_limit(frames, MAX_PAGES, "frames")
        # For a PNG, the method would decode all of it to look for more.
        exif = Image.Image.getexif(image)
        size = image.size[::-1] if exif.get(ExifTags.Base.Orientation) in _TURNED else image.size
        is_lossless = image.format in {"PNG", "GIF"}
    for frame in range(frames):
        draw = partial(_frame, opener, formats, frame, size != image.size)
        yield Page(
            f"frame {frame + 1}" if frames > 1 else "", "", pictures(size, draw, is_lossless)
        )


def pictures(
    size: tuple[int, int], draw: Callable[[], Image.Image], is_lossless: bool = False
) -> tuple[Picture, ...]:
    """A long image, such as a whole web page, goes in strips: scaled to fit, it is a blur."""
    found = []
    for box in _strips(*size):
        width, height = _fitted(box, MAX_SIDE)
        encode = partial(_encoded, draw, box, is_lossless)
        found.append(Picture(max(width, _LEAST_SIDE), max(height, _LEAST_SIDE), encode))
    return tuple(found)


@contextmanager
def _opened(opener: Opener, formats: tuple[str, ...]) -> Iterator[Image.Image]:
    with opener() as file, blaming_the_file(_KIND), warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file, formats=formats)
        except Image.DecompressionBombError:
            raise UnreadableError(f"is over the limit of {MAX_PIXELS:,} pixels") from None
        over_limit(image.width * image.height, MAX_PIXELS, "pixels")
        yield image


def _frame(opener: Opener, formats: tuple[str, ...], frame: int, is_turned: bool) -> Image.Image:
    with _opened(opener, formats) as image:
        image.seek(frame)
        has_exif = is_turned or "exif" in image.info
        image.load()
        if has_exif:
            ImageOps.exif_transpose(image, in_place=True)
        return image


def _strips(width: int, height: int) -> Iterator[Box]:
    short, long = sorted((width, height))
    count = math.ceil(long / max(_LONGEST_SHAPE * short, MAX_SIDE))
    over_limit(count, MAX_PAGES, "pictures")
    for at in range(count):
        start, end = max(0, long * at // count - _OVERLAP), long * (at + 1) // count
        yield (0, start, width, end) if height > width else (start, 0, end, height)


def _fitted(box: Box, side: int) -> tuple[int, int]:
    width, height = box[2] - box[0], box[3] - box[1]
    scale = min(1, side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _encoded(
    draw: Callable[[], Image.Image], box: Box, is_lossless: bool, side: int
) -> tuple[str, str]:
    """Always drawn anew, so that none of the file's metadata leaves with it."""
    with blaming_the_file(_KIND):
        image, size = _in_true_colour(draw()), _fitted(box, side)
        is_scaled = size != (box[2] - box[0], box[3] - box[1])
        image = image.resize(size, Image.Resampling.LANCZOS, box, reducing_gap=3)
        # What is transparent would be black at some providers, like the text on it.
        paper = Image.new("RGB", (max(size[0], _LEAST_SIDE), max(size[1], _LEAST_SIDE)), "white")
        paper.paste(image, mask=image if image.mode == "RGBA" else None)
    if is_lossless and not is_scaled and len(data := _saved(paper, "PNG")) <= _MOST_PNG_BYTES:
        return "image/png", base64.b64encode(data).decode()
    versions = (_saved(paper, "JPEG", quality=quality, subsampling=0) for quality in _QUALITIES)
    data = next(each for each in versions if len(each) <= _MOST_BYTES)
    return "image/jpeg", base64.b64encode(data).decode()


def _in_true_colour(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        # An instrument may use 8, 12 or all of the 16 bits.
        image = image.convert("I")
        step = 2 ** max(0, int(cast(int, image.getextrema()[1])).bit_length() - 8)
        image = image.point(lambda value: value / step).convert("L")
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return image if image.mode == mode else image.convert(mode)


def _saved(image: Image.Image, kind: str, **options: int) -> bytes:
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
