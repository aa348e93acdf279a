"""Replacing the secrets in a case's texts with masks such as `[secret 1: github token]`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ruverbench_cli.core.masking import patterns
from ruverbench_cli.core.masking.patterns import compiled
from ruverbench_cli.core.masking.recognising import (
    LONGEST_VALUE,
    SHORTEST_REPEAT,
    SHORTEST_SECRET,
    Found,
    Secret,
    as_secret,
    is_distinctive,
    recognised,
)

_SEPARATOR = b"\xff"  # UTF-8 never holds it.
_OWN_VARIABLES = ("API_KEY", "_TOKEN", "_SECRET")
_LONG_ENOUGH_INSIDE_A_WORD = 16
_MOST_SEPARATE_SEARCHES = 100
_SHORTLY_BEFORE = 80


class Masker:
    """One for each case: a value keeps its number."""

    def __init__(self) -> None:
        self._masks: dict[bytes, bytes] = {}
        self._own = _own_keys.current()
        self._seen = _Values()
        self._ordinary = _Values(SHORTEST_SECRET)

    @property
    def count(self) -> int:
        """The distinct secrets so far."""
        return len(self._masks)

    def mask(self, texts: Sequence[str]) -> list[str]:
        """Give all of a case's texts at once, so that a value is masked in the earlier ones too."""
        data = _SEPARATOR.join([_encoded(text) for text in texts])
        known = [*recognised(data), *self._own.occurrences(data)]
        for found in _without_overlaps(known):
            self._mask_of(found.secret)
            self._remember(data[found.start : found.end], found.secret)
        meant = [each for each in self._ordinary.occurrences(data) if _is_called_secret(data, each)]
        everywhere = _without_overlaps([*known, *self._seen.occurrences(data), *meant])
        if not everywhere:
            return list(texts)
        pieces, position = [], 0
        for start, end, secret in everywhere:
            pieces += [data[position : _before_escape(data, start)], self._mask_of(secret)]
            position = end
        parts = b"".join([*pieces, data[position:]]).split(_SEPARATOR)
        return [part.decode(errors="surrogatepass") for part in parts]

    def _remember(self, value: bytes, secret: Secret) -> None:
        if secret.kind == "private key":
            for line in compiled("[A-Za-z0-9/][A-Za-z0-9+/]{40,}=*").findall(value):
                self._seen.add(line, secret)
        else:
            (self._seen if is_distinctive(value) else self._ordinary).add(value, secret)

    def _mask_of(self, secret: Secret) -> bytes:
        if secret.identity not in self._masks:
            self._masks[secret.identity] = f"[secret {self.count + 1}: {secret.kind}]".encode()
        return self._masks[secret.identity]


def masked(text: str) -> str:
    """One text on its own."""
    return Masker().mask([text])[0]


def remember_own(values: Iterable[str]) -> None:
    """Mask these keys of ours, whatever they look like, in every `Masker` made from now on."""
    _own_keys.remember(values)


def own_keys() -> frozenset[str]:
    """Those that are remembered or in the environment. Masks depend only on these and the text."""
    _own_keys.current()
    return _own_keys.texts


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _without_overlaps(spans: list[Found]) -> list[Found]:
    kept: list[Found] = []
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


class _Values:
    """Those that are already known, wherever they stand."""

    def __init__(self, shortest: int = SHORTEST_REPEAT) -> None:
        self._shortest = shortest
        self._secrets: dict[bytes, Secret] = {}
        self._lengths_by_tail: dict[bytes, set[int]] = {}

    def add(self, value: bytes, secret: Secret) -> None:
        escaped = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
        for form in (value, escaped, secret.identity if b"\\" in value else value):
            if self._shortest <= len(form) <= LONGEST_VALUE and not form.endswith(b"\\"):
                self._secrets.setdefault(form, secret)
                self._lengths_by_tail.setdefault(form[-self._shortest :], set()).add(len(form))

    def occurrences(self, data: bytes) -> Iterator[Found]:
        few = len(self._secrets) <= _MOST_SEPARATE_SEARCHES
        for start, value in self._one_by_one(data) if few else self._all_at_once(data):
            end = start + len(value)
            if len(value) >= _LONG_ENOUGH_INSIDE_A_WORD or _stands_alone(data, start, end):
                yield Found(start, end, self._secrets[value])

    def _one_by_one(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        for value in self._secrets:
            start = data.find(value)
            while start >= 0:
                yield start, value
                start = data.find(value, start + len(value))

    def _all_at_once(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Slower for each byte, but no slower for more values. Keys share heads, seldom tails."""
        for end in range(self._shortest, len(data) + 1):
            for length in self._lengths_by_tail.get(data[end - self._shortest : end], ()):
                if length <= end and (value := data[end - length : end]) in self._secrets:
                    yield end - length, value


def _stands_alone(data: bytes, start: int, end: int) -> bool:
    return (
        bool(compiled(patterns.WORD_START).match(data, start)) and not data[end : end + 1].isalnum()
    )


def _is_called_secret(data: bytes, found: Found) -> bool:
    """A value such as `admin` is an ordinary word anywhere else."""
    start, end, _ = found
    if compiled(patterns.NAME_GOES_ON).match(data, end):
        return False
    return bool(
        compiled(patterns.SECRET_WORD_BEFORE).search(data, max(0, start - _SHORTLY_BEFORE), start)
        or compiled(patterns.SECRET_WORD_AFTER).match(data, end)
    )


class _OwnKeys:
    def __init__(self) -> None:
        self._given: frozenset[str] = frozenset()
        self.texts: frozenset[str] = frozenset()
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
            self.texts = given.union(named)
            for key in (_encoded(each.strip()) for each in (*given, *named)):
                if len(key) >= 12 or compiled(r"\d").search(key):
                    values.add(key, as_secret(key, "api key"))
            self._last = environment, given, values
        return values


_own_keys = _OwnKeys()
