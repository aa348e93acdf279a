"""Replacing the secrets in a case's texts with masks such as `[secret 1: github token]`.

One RE2 pass finds the few places where a secret may stand, and `re` reads what is there.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from ruverbench_cli.core import secret_patterns as patterns
from ruverbench_cli.core.secret_patterns import Name, Setting, Strictness

_SEPARATOR = b"\xff"  # UTF-8 never holds it.
_OWN_VARIABLES = ("API_KEY", "_TOKEN", "_SECRET")
_SHORTEST_REPEAT, _LONGEST_VALUE = 8, 4096
_LONGEST_MASK, _LONGEST_KEY = 60, 8192
_JUDGED_HEAD = 256
_LONG_ENOUGH_INSIDE_A_WORD = 16
_MOST_SEPARATE_SEARCHES = 100


class _Secret(NamedTuple):
    identity: bytes
    """The same however the value is escaped or laid out."""
    kind: str


class _Found(NamedTuple):
    start: int
    end: int
    secret: _Secret


class Masker:
    """One for each case: a value keeps its number."""

    def __init__(self) -> None:
        self._masks: dict[bytes, bytes] = {}
        self._own = _own_keys.current()
        self._seen = _Values()

    @property
    def count(self) -> int:
        """The distinct secrets so far."""
        return len(self._masks)

    def mask(self, texts: Sequence[str]) -> list[str]:
        """Give all of a case's texts at once, so that a value is masked in the earlier ones too."""
        data = _SEPARATOR.join([_encoded(text) for text in texts])
        recognised = [*_recognised(data), *self._own.occurrences(data)]
        for found in _without_overlaps(recognised):
            self._mask_of(found.secret)
            for value in _repeatable(data[found.start : found.end], found.secret):
                self._seen.add(value, found.secret)
        everywhere = _without_overlaps([*recognised, *self._seen.occurrences(data)])
        if not everywhere:
            return list(texts)
        pieces, position = [], 0
        for start, end, secret in everywhere:
            pieces += [data[position : _before_escape(data, start)], self._mask_of(secret)]
            position = end
        parts = b"".join([*pieces, data[position:]]).split(_SEPARATOR)
        return [part.decode(errors="surrogatepass") for part in parts]

    def _mask_of(self, secret: _Secret) -> bytes:
        if secret.identity not in self._masks:
            self._masks[secret.identity] = f"[secret {self.count + 1}: {secret.kind}]".encode()
        return self._masks[secret.identity]


def masked(text: str) -> str:
    """One text on its own."""
    return Masker().mask([text])[0]


def remember_own(values: Iterable[str]) -> None:
    """Mask these keys of ours, whatever they look like, in every `Masker` made from now on."""
    _own_keys.remember(values)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@cache
def _re(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.DOTALL)


def _without_overlaps(spans: list[_Found]) -> list[_Found]:
    kept: list[_Found] = []
    for found in sorted(spans, key=lambda each: (each.start, -each.end)):
        if not kept or found.start >= kept[-1].end:
            kept.append(found)
        elif found.end > kept[-1].end:
            kept[-1] = kept[-1]._replace(end=found.end)
    return kept


def _before_escape(data: bytes, start: int) -> int:
    """A backslash left before a mask would be a broken escape."""
    if data[start] in b'nrtbfu/"':
        while start and data[start - 1] == ord("\\"):
            start -= 1
    return start


# Values that are already known


class _Values:
    def __init__(self) -> None:
        self._secrets: dict[bytes, _Secret] = {}
        self._lengths_by_tail: dict[bytes, set[int]] = {}

    def add(self, value: bytes, secret: _Secret) -> None:
        escaped = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        for form in (value, escaped, secret.identity if b"\\" in value else value):
            if _SHORTEST_REPEAT <= len(form) <= _LONGEST_VALUE and not form.endswith(b"\\"):
                self._secrets.setdefault(form, secret)
                self._lengths_by_tail.setdefault(form[-_SHORTEST_REPEAT:], set()).add(len(form))

    def occurrences(self, data: bytes) -> Iterator[_Found]:
        few = len(self._secrets) <= _MOST_SEPARATE_SEARCHES
        for start, value in self._one_by_one(data) if few else self._all_at_once(data):
            end = start + len(value)
            if len(value) >= _LONG_ENOUGH_INSIDE_A_WORD or _stands_alone(data, start, end):
                yield _Found(start, end, self._secrets[value])

    def _one_by_one(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        for value in self._secrets:
            start = data.find(value)
            while start >= 0:
                yield start, value
                start = data.find(value, start + len(value))

    def _all_at_once(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Slower for each byte, but no slower for more values. Keys share heads, seldom tails."""
        for end in range(_SHORTEST_REPEAT, len(data) + 1):
            for length in self._lengths_by_tail.get(data[end - _SHORTEST_REPEAT : end], ()):
                if length <= end and (value := data[end - length : end]) in self._secrets:
                    yield end - length, value


def _stands_alone(data: bytes, start: int, end: int) -> bool:
    return bool(_re(patterns.WORD_START).match(data, start)) and not data[end : end + 1].isalnum()


def _repeatable(value: bytes, secret: _Secret) -> list[bytes]:
    """What can be masked wherever it stands, with no risk of blanking an ordinary word."""
    if secret.kind == "private key":
        return _re("[A-Za-z0-9/][A-Za-z0-9+/]{40,}=*").findall(value)
    return [value] if _is_distinctive(value) else []


class _OwnKeys:
    def __init__(self) -> None:
        self._given: frozenset[str] = frozenset()
        self._last: tuple[object, frozenset[str], _Values] = (None, self._given, _Values())

    def remember(self, values: Iterable[str]) -> None:
        self._given |= frozenset(values)

    def current(self) -> _Values:
        # Decoding the environment takes longer than masking a small case, so compare it raw.
        raw: Mapping[Any, Any] = getattr(os.environ, "_data", os.environ)
        environment, given, values = self._last
        if raw != environment or given is not self._given:
            environment, given, values = dict(raw), self._given, _Values()
            named = [v for name, v in os.environ.items() if name.upper().endswith(_OWN_VARIABLES)]
            for key in (_encoded(each.strip()) for each in (*given, *named)):
                if len(key) >= 12 or _re(r"\d").search(key):
                    values.add(key, _secret(key, "api key"))
            self._last = environment, given, values
        return values


_own_keys = _OwnKeys()


# Recognising a secret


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


def _recognised(data: bytes) -> Iterator[_Found]:
    position = value_start = value_end = 0
    search, mask = _cues().search, _re(patterns.MASK)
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


def _read_at(data: bytes, start: int, end: int) -> list[_Found]:
    if key := _formats().match(data, start):
        return [_Found(start, key.end(), _secret(key[0], ""))]
    if header := _re(patterns.COOKIES).match(data, start):
        return list(_session_cookies(data, header.end()))
    for setting in _settings_of(data[start:end]):
        if found := _in_setting(data, start, setting):
            return [found]
    found = _named(data, start)
    return [found] if found else []


@cache
def _formats() -> re.Pattern[bytes]:
    each = "|".join(f"((?:{form.prefix}){form.rest})" for form in patterns.FORMATS)
    return _re(f"{patterns.WORD_START}(?:{each})")


def _secret(value: bytes, kind: str) -> _Secret:
    if (key := _formats().fullmatch(value)) and key.lastindex:
        kind = patterns.FORMATS[key.lastindex - 1].kind
    return _Secret(value.replace(b"\\", b""), kind)


def _private_key(data: bytes, start: int, end: int, read_to: int) -> _Found | None:
    gap, line = patterns.KEY_GAP, patterns.KEY_LINE
    ending = f"(?P<last>(?:{gap}{patterns.KEY_LAST_LINE}){{0,2}}?){gap}-?{patterns.KEY_END}-?"
    body = f"(?P<lines>{line}(?:{gap}{line})*+)(?:{ending}|{gap}{patterns.KEY_CUT_LINE})?"
    if _re(patterns.KEY_BEGIN).match(data, start):
        key = _re(f"(?:{gap}{patterns.KEY_HEADER}){{0,5}}+{gap}{body}").match(data, end)
    else:
        # The head was cut off.
        runs = _re(patterns.WORD_START + body).finditer(
            data, max(read_to, start - _LONGEST_KEY), end + 1
        )
        key = next((run for run in runs if run.end() >= end), None)
        start = key.start() if key else start
    if not key:
        return None
    lines = b"".join(_re(f"{gap}({line})").findall(key["lines"]))
    return _Found(start, key.end(), _Secret(lines.translate(None, b"+\\"), "private key"))


def _session_cookies(data: bytes, position: int) -> Iterator[_Found]:
    for _ in range(50):
        if not (cookie := _re(patterns.COOKIE).match(data, position)):
            return
        strictness: Strictness = (
            "token" if _re(patterns.SESSION_COOKIE).search(cookie["name"]) else "random"
        )
        if _is_secret(cookie["value"], strictness):
            yield _Found(*cookie.span("value"), _secret(cookie["value"], "cookie"))
        position = cookie.end()


@lru_cache(maxsize=4096)
def _settings_of(cue: bytes) -> list[Setting]:
    return [setting for setting in patterns.SETTINGS if _re(setting.cue).match(cue)]


def _in_setting(data: bytes, start: int, setting: Setting) -> _Found | None:
    match = _re(f"(?:{setting.cue}){setting.rest}").match(data, start)
    if not match or (setting.command and not _follows(data, start, setting.command)):
        return None
    if match.lastgroup:
        value: _Value | None = _Value(*match.span("value"), quoted=False)
    else:
        value = _value_at(data, match.end(), patterns.TRAILER)
    if value and _is_secret(text := data[value.start : value.end], setting.strictness):
        return _Found(value.start, value.end, _secret(text, setting.kind))
    return None


def _follows(data: bytes, position: int, command: str) -> bool:
    before = data[max(0, position - 500) : position]
    if not (names := list(_re(command).finditer(before))):
        return False
    return not _re(patterns.COMMAND_END).search(before, names[-1].end())


class _Value(NamedTuple):
    start: int
    end: int
    quoted: bool


def _value_at(data: bytes, start: int, trailer: str) -> _Value | None:
    if opening := _re(patterns.OPENING_QUOTE).match(data, start):
        start = opening.end()
        if (end := _closing_quote(data, opening)) is not None:
            return _Value(start, end, quoted=True)
    if not (
        value := _re(f"{patterns.UNQUOTED_CHARACTER}++").match(data, start, start + _JUDGED_HEAD)
    ):
        return None
    stop = _re(trailer).search(data, start, value.end())
    return _Value(start, stop.start() if stop else value.end(), quoted=False)


def _whole(data: bytes, value: _Value, trailer: str) -> int:
    """The end of a value that was judged by its head."""
    rest = None
    if not value.quoted and value.end - value.start > _JUDGED_HEAD - 10:
        rest = _re(f"(?:(?!{trailer}){patterns.UNQUOTED_CHARACTER})++").match(data, value.end)
    return rest.end() if rest else value.end


def _closing_quote(data: bytes, opening: re.Match[bytes]) -> int | None:
    """Each level of JSON doubles the backslashes before a quote, and adds one."""
    depth, start = len(opening["escapes"]), opening.end()
    for stop in _re(patterns.QUOTE_OR_END).finditer(data, start, start + _LONGEST_VALUE):
        escapes = len(stop["escapes"] or b"")
        if stop["quote"] == opening["quote"] and escapes % (2 * depth + 2) == depth:
            return stop.end() - depth - 1
        is_outer = stop["quote"] == b'"' and (escapes < depth or opening["quote"] != b'"')
        if not stop["quote"] or (is_outer and stop["ends_json"]):
            break
    return None


def _named(data: bytes, cue: int) -> _Found | None:
    if not (rest := _re(f"{patterns.NAME}(?:{patterns.OPERATOR})").match(data, cue)):
        return None
    head = _re(patterns.NAME_BACKWARDS).match(data[max(0, cue - 60) : cue][::-1])
    start = cue - (head.end() if head else 0)
    name, operator = data[start : rest.end("name")], data[rest.end("name") : rest.end()]
    before = data[max(0, start - 60) : start]
    in_query = bool(rest["query"]) or before.endswith((b"?", b"&"))
    if not (meaning := _meaning_of(name)) or (name.lower() == b"key" and not in_query):
        return None
    trailer = patterns.QUERY_END if in_query else patterns.TRAILER
    if not (value := _value_at(data, rest.end(), trailer)):
        return None
    if rest["tag"] and not data.startswith(b"</", value.end):
        return None
    if not value.quoted and name.isupper() and operator == b"=":
        more = _re(patterns.REST_OF_ENV_LINE).match(data, value.end)
        value = value._replace(end=more.end()) if more else value
    text = data[value.start : value.end]
    if not (value.quoted or in_query or rest["tag"]) and _is_code(
        data, value, before, name, operator
    ):
        return None
    strictness = _strictness(meaning.strictness, before, name, rest)
    if not _is_secret(text, strictness) or _words(text[:_JUDGED_HEAD]) == _words(name):
        return None
    end = _whole(data, value, trailer)
    return _Found(value.start, end, _secret(data[value.start : end], meaning.kind))


def _strictness(
    usual: Strictness, before: bytes, name: bytes, operator: re.Match[bytes]
) -> Strictness:
    if operator["pair"]:
        is_argument = before.rstrip(b"\\\"'").endswith(b"(") or name.startswith(b"--")
        return "token" if is_argument and usual != "random" else "random"
    if operator["flag"] and not name.startswith(b"--"):
        return "random"
    return "key" if name.isupper() and usual == "token" else usual


@lru_cache(maxsize=4096)
def _meaning_of(name: bytes) -> Name | None:
    words = _words(name)
    if _re(patterns.NOT_SECRET_NAMES).search(words):
        return None
    return next((each for each in patterns.NAMES if _re(each.words).search(words)), None)


def _words(name: bytes) -> bytes:
    return _re("(?<=[a-z])(?=[A-Z])|-").sub(b"_", name.strip(b"-_")).lower()


# Judging a value by its shape


def _is_code(data: bytes, value: _Value, before: bytes, name: bytes, operator: bytes) -> bool:
    """Whether an unquoted value is an expression or prose, and so no literal."""
    text, is_flag = data[value.start : value.end], name.startswith(b"--")
    if _re(patterns.CALL).fullmatch(text):
        return True
    if _looks_random(text) and b"." not in text:
        return False
    if not _re(patterns.IDENTIFIER).fullmatch(text):
        return bool(_re(patterns.SED_ENDING).fullmatch(text))
    if operator == b"=" and (is_flag or name.isupper()):
        return False
    has_digit = _re(r"\d").search(text)
    ends_line = _re(patterns.LINE_END).match(data, value.end)
    if is_flag:
        return not (has_digit or ends_line or data.startswith(b" -", value.end))
    # A word is a literal only where a configuration file would have it.
    configures = ends_line and operator in (b": ", b"=") and _re(patterns.LINE_START).search(before)
    if _re(patterns.VARIABLE).fullmatch(text):
        return not (configures and has_digit)
    if _re(patterns.SNAKE_CASE).fullmatch(text):
        return not (configures and (has_digit or operator == b": "))
    return not (configures or has_digit)


def _is_secret(value: bytes, strictness: Strictness) -> bool:
    value = value[:_JUDGED_HEAD]
    if len(value) < 3 or _re(patterns.REFERENCE).fullmatch(value):
        return False
    if b" " in value:
        if strictness == "key" and _re(patterns.SCHEME).match(value):
            return False
        plausible = strictness in ("password", "key") and len(value) <= 200
        return plausible and not _re(patterns.COMMAND_OR_SENTENCE).fullmatch(value)
    match strictness:
        case "password":
            return True
        case "key":
            return len(value) >= 8 or (len(value) >= 6 and _has_letter_and_digit(value))
        case "token":
            return _is_distinctive(value)
        case "random":
            return _looks_random(value)


def _has_letter_and_digit(value: bytes) -> bool:
    return bool(_re(r"\d").search(value) and _re("[A-Za-z]").search(value))


def _is_distinctive(value: bytes) -> bool:
    return len(value) >= _SHORTEST_REPEAT and (
        _has_letter_and_digit(value)
        or _looks_random(value)
        or bool(_re(patterns.UNLIKE_A_WORD).search(value))
    )


def _looks_random(value: bytes) -> bool:
    """Names change between capitals, small letters and digits only from word to word."""
    if len(value) < 16:
        return False
    runs = _re("[A-Z]?[a-z]+|[A-Z]+|[0-9]+").finditer(value)
    changes = sum(left.end() == right.start() for left, right in pairwise(runs))
    return changes >= min(len(value) / 4, 16)
