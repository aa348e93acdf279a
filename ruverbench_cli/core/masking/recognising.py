"""Finding the secrets in a text, by their format or by what stands before them.

One RE2 pass finds the few places where a secret may stand, and `re` reads what is there.
"""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from ruverbench_cli.core.masking import patterns
from ruverbench_cli.core.masking.patterns import Name, Setting, Strictness, compiled

LONGEST_VALUE = 4096
_LONGEST_MASK, _LONGEST_KEY = 60, 8192
SHORTEST_SECRET, SHORTEST_REPEAT, _JUDGED_HEAD = 3, 8, 256


class Secret(NamedTuple):
    identity: bytes
    """The same however the value is escaped or laid out."""
    kind: str


class Found(NamedTuple):
    start: int
    end: int
    secret: Secret


@cache
def _cues() -> Any:
    import re2

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = options.longest_match = True
    options.max_mem = 64 << 20
    cues = [
        *(patterns.MASK, patterns.KEY_BEGIN, patterns.KEY_END),
        *(each.prefix for each in patterns.FORMATS),
        *(each.cue for each in patterns.SETTINGS),
        *(patterns.COOKIES, patterns.NAME_CUE, patterns.FLAG_CUE),
    ]
    return re2.compile("|".join(cues).encode(), options)


def recognised(data: bytes) -> Iterator[Found]:
    position = value_start = value_end = 0
    search, mask = _cues().search, compiled(patterns.MASK)
    while cue := search(data, position):
        start, end = cue.span()
        # One cue may begin inside another, as a key does in a URL's user name.
        position = start + 1
        if value_start <= start < value_end:
            position = value_end
        elif mask.match(data, start):
            position = value_end = end
        elif data.startswith(b"----", start):
            if key := _private_key(data, start, end, value_end):
                yield key
            position = value_end = key.end if key else end
        else:
            for found in _read_at(data, start, end):
                earlier = mask.search(data, found.start, found.end + _LONGEST_MASK)
                if not earlier or earlier.start() >= found.end:
                    yield found
                    value_start, value_end = found.start, found.end


def _read_at(data: bytes, start: int, end: int) -> list[Found]:
    if key := _formats().match(data, start):
        return [] if _is_stand_in(key[0]) else [Found(start, key.end(), as_secret(key[0], ""))]
    if header := compiled(patterns.COOKIES).match(data, start):
        return list(_session_cookies(data, header.end()))
    for setting in _settings_of(data[start:end]):
        if found := _in_setting(data, start, setting):
            return [found]
    found = _named(data, start)
    return [found] if found else []


@cache
def _formats() -> re.Pattern[bytes]:
    each = "|".join(f"((?:{form.prefix}){form.rest})" for form in patterns.FORMATS)
    return compiled(f"{patterns.WORD_START}(?:{each})")


def as_secret(value: bytes, kind: str) -> Secret:
    if (key := _formats().fullmatch(value)) and key.lastindex:
        kind = patterns.FORMATS[key.lastindex - 1].kind
    return Secret(value.replace(b"\\", b""), kind)


def _private_key(data: bytes, start: int, end: int, read_to: int) -> Found | None:
    gap, line = patterns.KEY_GAP, patterns.KEY_LINE
    ending = f"(?P<last>(?:{gap}{patterns.KEY_LAST_LINE}){{0,2}}?){gap}-?{patterns.KEY_END}-?"
    body = f"(?P<lines>{line}(?:{gap}{line})*+)(?:{ending}|{gap}{patterns.KEY_CUT_LINE})?"
    if compiled(patterns.KEY_BEGIN).match(data, start):
        key = compiled(f"(?:{gap}{patterns.KEY_HEADER}){{0,5}}+{gap}{body}").match(data, end)
    else:
        # The head was cut off.
        runs = compiled(patterns.WORD_START + body).finditer(
            data, max(read_to, start - _LONGEST_KEY), end + 1
        )
        key = next((run for run in runs if run.end() >= end), None)
        start = key.start() if key else start
    if not key:
        return None
    lines = b"".join(compiled(f"{gap}({line})").findall(key["lines"]))
    return Found(start, key.end(), Secret(lines.translate(None, b"+\\"), "private key"))


def _session_cookies(data: bytes, position: int) -> Iterator[Found]:
    for _ in range(50):
        if not (cookie := compiled(patterns.COOKIE).match(data, position)):
            return
        strictness: Strictness = (
            "token" if compiled(patterns.SESSION_COOKIE).search(cookie["name"]) else "random"
        )
        if _is_secret(cookie["value"], strictness):
            yield Found(*cookie.span("value"), as_secret(cookie["value"], "cookie"))
        position = cookie.end()


@lru_cache(maxsize=4096)
def _settings_of(cue: bytes) -> list[Setting]:
    return [setting for setting in patterns.SETTINGS if compiled(setting.cue).match(cue)]


def _in_setting(data: bytes, start: int, setting: Setting) -> Found | None:
    match = compiled(f"(?:{setting.cue}){setting.rest}").match(data, start)
    if not match or (setting.command and not _follows(data, start, setting.command)):
        return None
    if match.lastgroup:
        value: _Value | None = _Value(*match.span("value"), quoted=False)
    else:
        value = _value_at(data, match.end(), patterns.TRAILER)
    if value and _is_secret(text := data[value.start : value.end], setting.strictness):
        return Found(value.start, value.end, as_secret(text, setting.kind))
    return None


def _follows(data: bytes, position: int, command: str) -> bool:
    before = data[max(0, position - 500) : position]
    if not (names := list(compiled(command).finditer(before))):
        return False
    return not compiled(patterns.COMMAND_END).search(before, names[-1].end())


class _Value(NamedTuple):
    start: int
    end: int
    quoted: bool


def _value_at(data: bytes, start: int, trailer: str) -> _Value | None:
    if opening := compiled(patterns.OPENING_QUOTE).match(data, start):
        start = opening.end()
        end = _closing_quote(data, opening)
        if opening["quote"] == b"`" and (end is None or _is_command(data, start, end)):
            return None
        if end is not None:
            return _Value(start, end, quoted=True)
    if not (
        value := compiled(f"{patterns.UNQUOTED_CHARACTER}++").match(
            data, start, start + _JUDGED_HEAD
        )
    ):
        return None
    stop = compiled(trailer).search(data, start, value.end())
    return _Value(start, stop.start() if stop else value.end(), quoted=False)


def _is_command(data: bytes, start: int, end: int) -> bool:
    """Backticks quote in Markdown, but in a shell they run what they hold."""
    text = data[start:end]
    if b" " in text:
        return True
    in_shell = compiled(patterns.SHELL_ARGUMENT).search(data, max(0, start - 40), start)
    return bool(in_shell) and (b"/" in text or not is_distinctive(text))


def _whole(data: bytes, value: _Value, trailer: str) -> int:
    """The end of a value that was judged by its head."""
    rest = None
    if not value.quoted and value.end - value.start > _JUDGED_HEAD - 10:
        rest = compiled(f"(?:(?!{trailer}){patterns.UNQUOTED_CHARACTER})++").match(data, value.end)
    return rest.end() if rest else value.end


def _closing_quote(data: bytes, opening: re.Match[bytes]) -> int | None:
    """Each level of JSON doubles the backslashes before a quote, and adds one."""
    depth, start = len(opening["escapes"]), opening.end()
    for stop in compiled(patterns.QUOTE_OR_END).finditer(data, start, start + LONGEST_VALUE):
        escapes = len(stop["escapes"] or b"")
        if stop["quote"] == opening["quote"] and escapes % (2 * depth + 2) == depth:
            return stop.end() - depth - 1
        is_less_escaped = escapes % (depth + 1) != depth
        is_outer = stop["quote"] == b'"' and (is_less_escaped or opening["quote"] != b'"')
        if not stop["quote"] or (is_outer and stop["ends_json"]):
            break
    return None


class _Place(NamedTuple):
    """A name, and what ties a value to it."""

    before: bytes
    name: bytes
    operator: bytes
    link: str
    """The operator's group in `patterns.OPERATOR`, or empty for an assignment."""
    end: int


def _place_at(data: bytes, cue: int) -> _Place | None:
    if not (rest := compiled(f"{patterns.NAME}(?:{patterns.OPERATOR})").match(data, cue)):
        return None
    head = compiled(patterns.NAME_BACKWARDS).match(data[max(0, cue - 60) : cue][::-1])
    start = cue - (head.end() if head else 0)
    name, operator = data[start : rest.end("name")], data[rest.end("name") : rest.end()]
    before = data[max(0, start - 60) : start]
    link = "" if rest.lastgroup == "name" else rest.lastgroup or ""
    if before.endswith((b"?", b"&")) and not link:
        link = "query"
    elif link == "flag" and compiled(patterns.SETS_A_VARIABLE).search(before):
        link, operator = "", b"="
    elif name.lower() in (b"key", b"token") and before.endswith(b" "):
        name = _with_word_before(name, before)
    return _Place(before, name, operator, link, rest.end())


def _with_word_before(name: bytes, before: bytes) -> bytes:
    """Prose writes `API key` for `api_key`."""
    word = compiled(patterns.WORD_BEFORE).search(before[-20:])
    if word and (meaning := _meaning_of(both := word[1] + b" " + name)):
        return both if meaning.strictness in ("secret", "key") else name
    return name


def _named(data: bytes, cue: int) -> Found | None:
    if not (place := _place_at(data, cue)) or not (meaning := _meaning_of(place.name)):
        return None
    if place.name.lower() == b"key" and place.link != "query":
        return None
    trailer = patterns.QUERY_END if place.link == "query" else patterns.TRAILER
    if not (value := _value_at(data, place.end, trailer)):
        return None
    if not compiled(patterns.CLOSINGS.get(place.link, "")).match(data, value.end):
        return None
    if not value.quoted and place.name.isupper() and place.operator == b"=":
        more = compiled(patterns.REST_OF_ENV_LINE).match(data, value.end)
        value = value._replace(end=more.end()) if more else value
    text = data[value.start : value.end]
    strictness = _strictness(meaning.strictness, place, value.quoted and text.isalpha())
    if _is_code(data, value, place) or not _is_secret(text, strictness):
        return None
    if _words_of(text[:_JUDGED_HEAD]) == _words_of(place.name):
        return None
    end = _whole(data, value, trailer)
    return Found(value.start, end, as_secret(data[value.start : end], meaning.kind))


def _strictness(usual: Strictness, place: _Place, is_quoted_word: bool) -> Strictness:
    is_flag = place.name.startswith(b"--")
    match place.link:
        case "pair":
            is_argument = is_flag or place.before.rstrip(b"\\\"'").endswith(b"(")
            return "token" if is_argument and usual != "random" else "random"
        case "flag" if not is_flag:
            return "random"
        case "prose" if is_quoted_word and b" is" in place.operator:
            return usual
        case "prose" | "cell" | "line" if usual != "random":
            return "prose"
    return "key" if place.name.isupper() and usual == "token" else usual


@lru_cache(maxsize=4096)
def _meaning_of(name: bytes) -> Name | None:
    words = _words_of(name)
    if compiled(patterns.NOT_SECRET_NAMES).search(words):
        return None
    return next((each for each in patterns.NAMES if compiled(each.words).search(words)), None)


def _is_code(data: bytes, value: _Value, place: _Place) -> bool:
    """Whether a value is an expression or prose, and so no literal."""
    text, is_flag = data[value.start : value.end], place.name.startswith(b"--")
    in_backticks = value.quoted and data.startswith(b"`", value.end)
    if (value.quoted and not in_backticks) or place.link in ("query", "tag"):
        return False
    if compiled(patterns.CALL).fullmatch(text):
        return True
    if _looks_random(text) and b"." not in text:
        return False
    if not compiled(patterns.IDENTIFIER).fullmatch(text):
        return bool(compiled(patterns.SED_ENDING).fullmatch(text))
    if place.operator == b"=" and (is_flag or place.name.isupper()):
        return False
    has_digit = compiled(r"\d").search(text)
    ends_line = compiled(patterns.LINE_END).match(data, value.end)
    if is_flag:
        return not (has_digit or ends_line or data.startswith(b" -", value.end))
    # A word is a literal only where it is set apart, as a configuration file would have it.
    if place.link in ("field", "label"):
        set_apart = bool(ends_line) or data.startswith(b"</", value.end)
    else:
        starts_line = compiled(patterns.LINE_START).search(place.before)
        set_apart = bool(starts_line and ends_line) and place.operator in (b": ", b"=")
    configures = in_backticks or set_apart
    if compiled(patterns.VARIABLE).fullmatch(text):
        return not (has_digit and (configures or (place.link and text.isalnum())))
    if compiled(patterns.SNAKE_CASE).fullmatch(text):
        return not (configures and (has_digit or (set_apart and place.operator.endswith(b": "))))
    return not (configures or has_digit)


def _is_secret(value: bytes, strictness: Strictness) -> bool:
    value = value[:_JUDGED_HEAD]
    if len(value) < SHORTEST_SECRET or compiled(patterns.REFERENCE).fullmatch(value):
        return False
    # Such as `test-token`. More words than that may be a passphrase.
    is_name = len(value) < 16 and compiled(patterns.PLAIN_WORDS).fullmatch(value)
    if _is_stand_in(value) or (strictness == "key" and is_name):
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
            return _looks_random(value)


def _is_stand_in(value: bytes) -> bool:
    """Whether the whole value is a status, a redaction or a placeholder."""
    words = _words_of(value[:_JUDGED_HEAD].strip(b"()[]*!."))
    return bool(compiled(f"{patterns.REPORT}|{patterns.PLACEHOLDER}").fullmatch(words))


def _is_term(value: bytes) -> bool:
    if _looks_random(value) and b"." not in value:
        return False
    return bool(compiled(f"{patterns.TERM}|{patterns.CALL}").fullmatch(value))


def _words_of(name: bytes) -> bytes:
    """In lower case, with _ between them."""
    return compiled("(?<=[a-z])(?=[A-Z])|[- /]").sub(b"_", name.strip(b"-_")).lower()


def _has_letter_and_digit(value: bytes) -> bool:
    return bool(compiled(r"\d").search(value) and compiled("[A-Za-z]").search(value))


def is_distinctive(value: bytes) -> bool:
    return len(value) >= SHORTEST_REPEAT and (
        _has_letter_and_digit(value)
        or _looks_random(value)
        or bool(compiled(patterns.UNLIKE_A_WORD).search(value))
    )


def _looks_random(value: bytes) -> bool:
    """Names change between capitals, small letters and digits only from word to word."""
    if len(value) < 16:
        return False
    runs = compiled("[A-Z]?[a-z]+|[A-Z]+|[0-9]+").finditer(value)
    changes = sum(left.end() == right.start() for left, right in pairwise(runs))
    return changes >= min(len(value) / 4, 16)
