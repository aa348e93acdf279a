"""Judging by a value's shape whether it can be a secret."""

from itertools import pairwise

from ruverbench_cli.core.masking import patterns
from ruverbench_cli.core.masking.patterns import Strictness, compiled

SHORTEST_SECRET, SHORTEST_REPEAT, JUDGED_HEAD = 3, 8, 256


def is_secret(value: bytes, strictness: Strictness) -> bool:
    value = value[:JUDGED_HEAD]
    if len(value) < SHORTEST_SECRET or compiled(patterns.REFERENCE).fullmatch(value):
        return False
    # Such as `test-token`. More words than that may be a passphrase.
    is_name = len(value) < 16 and compiled(patterns.PLAIN_WORDS).fullmatch(value)
    if is_stand_in(value) or (strictness == "key" and is_name):
        return False
    if b" " in value:
        if strictness != "password" and compiled(patterns.SCHEME).match(value):
            return False
        plausible = strictness in ("password", "secret", "key") and len(value) <= 200
        return plausible and not compiled(patterns.COMMAND_OR_SENTENCE).fullmatch(value)
    is_mixed = len(value) >= 6 and _has_letter_and_digit(value)
    match strictness:
        case "password":
            return True
        case "secret" | "key":
            return len(value) >= 8 or is_mixed
        case "prose":
            return (is_mixed or is_distinctive(value)) and not _is_term(value)
        case "token":
            return is_distinctive(value)
        case "random":
            return looks_random(value)


def is_stand_in(value: bytes) -> bool:
    """Whether the whole value is a status, a redaction or a placeholder."""
    words = words_of(value[:JUDGED_HEAD].strip(b"()[]*!."))
    return bool(compiled(f"{patterns.REPORT}|{patterns.PLACEHOLDER}").fullmatch(words))


def _is_term(value: bytes) -> bool:
    if looks_random(value) and b"." not in value:
        return False
    return bool(compiled(f"{patterns.TERM}|{patterns.CALL}").fullmatch(value))


def words_of(name: bytes) -> bytes:
    """In lower case, with _ between them."""
    return compiled("(?<=[a-z])(?=[A-Z])|[- /]").sub(b"_", name.strip(b"-_")).lower()


def _has_letter_and_digit(value: bytes) -> bool:
    return bool(compiled(r"\d").search(value) and compiled("[A-Za-z]").search(value))


def is_distinctive(value: bytes) -> bool:
    return len(value) >= SHORTEST_REPEAT and (
        _has_letter_and_digit(value)
        or looks_random(value)
        or bool(compiled(patterns.UNLIKE_A_WORD).search(value))
    )


def looks_random(value: bytes) -> bool:
    """Names change between capitals, small letters and digits only from word to word."""
    if len(value) < 16:
        return False
    runs = compiled("[A-Z]?[a-z]+|[A-Z]+|[0-9]+").finditer(value)
    changes = sum(left.end() == right.start() for left, right in pairwise(runs))
    return changes >= min(len(value) / 4, 16)
