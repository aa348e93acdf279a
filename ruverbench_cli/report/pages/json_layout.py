"""JSON laid out for a person to read, with every name and number as it was written."""

import json
import re

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|\[\s*\]|\{\s*\}|[\[\]{},:]|[^\s"\[\]{},:]+')
_ONE_LINE_CHARS = 80
_DEEPEST_INDENT = 20


def laid_out(text: str) -> str:
    """A long line of JSON with a value on each line. Any other text is left as it is."""
    line = text.strip()
    if len(line) <= _ONE_LINE_CHARS or "\n" in line or not _is_container(line):
        return text
    # Token by token: parsing it and writing it again would turn 1.10 into 1.1, and drop a
    # repeated name.
    parts: list[str] = []
    depth = 0
    for token in _TOKEN.findall(line):
        if token in ("{", "["):
            depth += 1
            parts += [token, _new_line(depth)]
        elif token in ("}", "]"):
            depth -= 1
            parts += [_new_line(depth), token]
        elif token == ",":
            parts += [token, _new_line(depth)]
        elif token == ":":
            parts.append(": ")
        elif token.startswith('"') and "\\" in token:
            parts.append(f'"{json.loads(token)}"')
        else:
            parts.append(token)
    return "".join(parts)


def _is_container(text: str) -> bool:
    if text[0] not in "[{":
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _new_line(depth: int) -> str:
    return "\n" + "  " * min(depth, _DEEPEST_INDENT)
