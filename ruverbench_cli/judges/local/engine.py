"""llama.cpp in a child process.

In this process it would take over Ctrl-C, could not be stopped in the middle of a prompt, and
would take the run down with it when a file is corrupt or memory runs out.
"""

import os
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from ruverbench_cli.core.errors import EndpointError, UsageError

_NUMBER_FORMATS = dict(zip([*range(8), 10, 11, 12], "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_CONTROL_TOKEN, _ADDED_TOKEN = 3, 4
_LONGEST = 2**26


@dataclass(frozen=True, slots=True)
class GgufHeader:
    context: int
    """The most tokens that the model was trained to read."""
    markers: tuple[str, ...]
    """Texts that llama.cpp would take for the start or end of a turn, wherever they stand."""


def read_header(path: Path) -> GgufHeader:
    """The `gguf` package's reader builds an array for every token, which takes ten seconds."""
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
    return GgufHeader(context, tuple(markers))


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


_SCRIPT = Path(__file__).with_name("engine_process.py")
# A context takes its memory when it is made, so it starts small and grows when a prompt needs it.
_FIRST_CONTEXT = 4096
_LAST_WORDS_CHARS = 600
_KILLED = -9


class TooLongError(Exception):
    def __init__(self, tokens: int) -> None:
        self.tokens = tokens


class Engine:
    """It keeps the last prompt, and reads only what the next one changes."""

    def __init__(self, model: Path, max_context: int, threads: int) -> None:
        self.max_context = max_context
        self._model, self._threads = model, threads
        self._context = min(_FIRST_CONTEXT, max_context)
        self._child: _Child | None = None
        self._is_closed = False
        self._lock = threading.Lock()

    def start(self) -> "_Child":
        with self._lock:
            if self._is_closed:
                raise EndpointError("The local model has been closed.")
            if self._child and self._child.is_running:
                return self._child
            self._stop()
            child = self._child = _Child(self._model)
        settings = {"context": self._context, "threads": self._threads}
        child.exchange({"model": str(self._model.absolute()), **settings})
        return child

    def chat(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """The body and the response are those of OpenAI's chat completions."""
        while error := (response := self.start().exchange(body)).get("error"):
            if error.get("type") != "exceed_context_size_error":
                raise EndpointError(f"llama.cpp cannot run {self._model}: {error.get('message')}")
            if self._context == self.max_context:
                raise TooLongError(error["n_prompt_tokens"])
            # With room to spare, so that a longer question does not start the case again.
            self._context = min(
                max(2 * self._context, 2 * error["n_prompt_tokens"]), self.max_context
            )
            with self._lock:
                self._stop()
        return response

    def close(self) -> None:
        """At once, even while another thread waits in `chat`."""
        with self._lock:
            self._is_closed = True
            self._stop()

    def _stop(self) -> None:
        if self._child:
            self._child.kill()
            self._child = None


class _Child:
    def __init__(self, model: Path) -> None:
        self._model = model
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed in `kill`)
        self._process = subprocess.Popen(
            [sys.executable, "-P", _SCRIPT],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # Threads that spin while they wait are many times slower when a core is shared.
            env={"OMP_WAIT_POLICY": "passive", **os.environ},
        )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def exchange(self, message: Mapping[str, Any]) -> dict[str, Any]:
        requests, responses = self._process.stdin, self._process.stdout
        assert requests and responses
        with suppress(BrokenPipeError):
            requests.write(orjson.dumps(message) + b"\n")
            requests.flush()
        if not (line := responses.readline()):
            raise EndpointError(f"llama.cpp stopped while running {self._model}: {self._cause()}")
        response: dict[str, Any] = orjson.loads(line)
        return response

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        for file in filter(None, (self._process.stdin, self._process.stdout, self._log)):
            with suppress(OSError):
                file.close()

    def _cause(self) -> str:
        status = self._process.wait()
        if status == _KILLED:
            return "it was killed, perhaps for want of memory."
        self._log.seek(0)
        said = " ".join(self._log.read().decode(errors="replace").split())
        return said[-_LAST_WORDS_CHARS:] or f"exit status {status}."
