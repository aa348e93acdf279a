"""What the judge must know of a GGUF file.

The `gguf` package's reader builds an array for every token, which takes ten seconds and more.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from ruverbench_cli.core.errors import UsageError

_NUMBER_FORMATS = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN, _ADDED_TOKEN = 3, 4
_LONGEST = 2**26


@dataclass(frozen=True, slots=True)
class Header:
    context: int
    """The most tokens that the model was trained to read."""
    markers: tuple[str, ...]
    """Texts that llama.cpp would take for the start or end of a turn, wherever they stand."""


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            fields = _fields(file)
        context = fields[f"{fields['general.architecture']}.context_length"]
        tokens = zip(
            fields["tokenizer.ggml.tokens"], fields["tokenizer.ggml.token_type"], strict=True
        )
    except (LookupError, ValueError, RecursionError, struct.error) as error:
        raise UsageError(
            f"{path}: is not a language model in GGUF format, or is cut short"
        ) from error
    if "tokenizer.chat_template" not in fields:
        raise UsageError(f"{path}: has no chat template; use the model's instruction-tuned version")
    markers = (
        text
        for text, kind in tokens
        if len(text) > 1 and (kind == _CONTROL_TOKEN or (kind == _ADDED_TOKEN and "<|" in text))
    )
    return Header(context, tuple(markers))


def _fields(file: BinaryIO) -> dict[str, Any]:
    magic, version, _, count = struct.unpack("<4sIQQ", file.read(24))
    if magic != b"GGUF" or version not in {2, 3}:
        raise ValueError("not GGUF")
    return {_value(file, _STRING): _value(file, _number(file, "I")) for _ in range(count)}


def _value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(_length(file)).decode(errors="replace")
    if kind == _ARRAY:
        kind_of_items = _number(file, "I")
        return [_value(file, kind_of_items) for _ in range(_length(file))]
    return _number(file, _NUMBER_FORMATS[kind])


def _length(file: BinaryIO) -> int:
    length: int = _number(file, "Q")
    if length > _LONGEST:
        raise ValueError("too long")
    return length


def _number(file: BinaryIO, code: str) -> Any:
    return struct.unpack(f"<{code}", file.read(struct.calcsize(f"<{code}")))[0]
