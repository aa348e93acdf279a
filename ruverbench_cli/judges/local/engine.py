"""llama.cpp in a child process.

In this process it would take over Ctrl-C, could not be stopped in the middle of a prompt, and
would take the run down with it when a file is corrupt or memory runs out.
"""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from ruverbench_cli.core.errors import EndpointError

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
