"""Gemini CLI's lines edit a list of messages. A judge needs each once, as it was first written.

To save room in the model's context, the program writes the history again under new ids, and then
removes the old ones.
"""

from collections.abc import Iterator
from typing import Any

from ruverbench_cli.inputs.logs.base import JsonObject, Notes, as_list, as_object, type_of

ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"
"""What the program has the model answer to a summary."""


class History:
    def __init__(self, lines: list[Any], notes: Notes) -> None:
        self._notes = notes
        self._written: dict[object, JsonObject] = {}
        """Every message, copies included, in the order in which they first came."""
        self._shown: dict[object, JsonObject] = {}
        self._standing: set[object] = set()
        self._original: dict[object, object] = {}
        self._rewound: set[object] = set()
        for line in notes.each(lines):
            self._read(as_object(line, "each line"))

    @property
    def entries(self) -> list[JsonObject]:
        return list(self._shown.values())

    def is_rewound(self, entry: JsonObject) -> bool:
        return entry.get("id") in self._rewound

    def _read(self, line: JsonObject) -> None:
        if edit := next((key for key in ("$set", "$rewindTo", "$patch") if key in line), None):
            self._notes.leave_out(f"{edit} lines")
        if edit == "$rewindTo":
            self._rewind(line[edit])
        elif edit == "$patch":
            self._remove(set(as_list(line[edit].get("removeIds"))))
        elif not edit and "projectHash" not in line:
            self._write(line)
        elif (messages := line.get("$set", line).get("messages")) is not None:
            kept = {self._write(as_object(each, "each message"), True) for each in messages}
            self._remove(self._standing - kept)

    def _write(self, entry: JsonObject, keeps_first: bool = False) -> object:
        """A message is written again whenever it grows."""
        key = entry.get("id") or len(self._written)
        self._standing.add(key)
        if key not in self._written:
            self._written[key] = self._shown[key] = entry
        elif not keeps_first and self._shown.get(key) is self._written[key]:
            earlier = as_list(self._written[key].get("toolCalls"))
            ended = {call["id"]: call for call in earlier if call.get("result") and "id" in call}
            if ended:
                calls = (
                    ended.get(call.get("id"), call) for call in as_list(entry.get("toolCalls"))
                )
                entry = entry | {"toolCalls": list(calls) or earlier}
            self._written[key] = self._shown[key] = entry
        return key

    def _rewind(self, key: object) -> None:
        keys = list(self._written)
        while key in self._original:
            key = self._original[key]
        if key in self._written:
            self._rewound.update(keys[keys.index(key) :])
            self._standing -= self._rewound

    def _remove(self, keys: set[object]) -> None:
        order = [key for key in self._written if key in self._standing]
        removed = [key for key in order if key in keys]
        if not removed:
            return
        self._standing -= keys
        if later := order[order.index(removed[-1]) + 1 :]:
            self._drop_copies(later, removed)
        elif kept := [key for key in order if key not in keys]:
            # Only the end is gone, as when a prompt is cancelled.
            self._rewind(order[order.index(kept[-1]) + 1])

    def _drop_copies(self, keys: list[object], removed: list[object]) -> None:
        """Of what follows the removed messages, and repeats them."""
        said: dict[str, list[object]] = {}
        for key in removed:
            for text in _texts(self._written[key]):
                said.setdefault(text, []).append(key)
        if not any(type_of(self._written[key]) == "gemini" for key in removed):
            return
        following: JsonObject = {}
        for key in reversed(keys):
            entry = self._written[key]
            is_new = type_of(entry) == "user" and said.keys().isdisjoint(_texts(entry))
            if is_new and ACKNOWLEDGEMENT in _texts(following):
                self._shown[key] = entry | {"type": "summary"}
            elif isinstance(entry.get("content"), list) and not entry.get("toolCalls"):
                self._drop_repeats(key, said)
            following = entry

    def _drop_repeats(self, key: object, said: dict[str, list[object]]) -> None:
        entry, new = self._written[key], list[Any]()
        for part in reversed(entry["content"]):
            text = text_in(part).strip()
            if said.get(text):
                self._original[key] = said[text].pop()
            elif type_of(entry) == "user" and text and text not in said:
                new.insert(0, part)
            elif isinstance(part, dict) and any(type_of(each, "id") for each in part.values()):
                new.insert(0, part)  # a call or a result, which its id tells from a copy
        self._notes.leave_out("rewritten history")
        if new:
            self._shown[key] = entry | {"content": new}
        else:
            self._shown.pop(key, None)


def text_in(part: object) -> str:
    return part if isinstance(part, str) else type_of(part, "text")


def _texts(entry: JsonObject) -> Iterator[str]:
    return filter(None, (text_in(part).strip() for part in as_list(entry.get("content"))))
