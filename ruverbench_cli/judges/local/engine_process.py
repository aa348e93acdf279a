"""The child process that holds llama.cpp: a JSON request a line in, a JSON response a line out.

It is run as a script, and imports nothing of this package.
"""

import json
import os
import queue
import signal
import sys
import tempfile
import threading
from contextlib import chdir
from typing import Any

import xllamacpp


def _start(model: str, context: int, threads: int) -> Any:
    params = xllamacpp.CommonParams()
    params.model.path = model
    params.n_ctx = context
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    params.ui = params.warmup = False
    params.cache_ram_mib = 0  # Cases come one after another, so a finished one need not be kept.
    params.swa_full = True  # Else a sliding-window model reads the output again for each question.
    params.verbosity = 1  # Errors only.
    params.n_threads_http = 1
    # The engine insists on listening. It gets a socket file in a private folder, not a port, and
    # the folder is then removed. The name is relative, since a socket's path must be short.
    params.hostnames = ["engine.sock"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        return xllamacpp.Server(params)


def _read_until_closed(requests: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    # The parent has gone, perhaps killed. Stop now, even in the middle of a long prompt.
    os._exit(0)


def main() -> None:
    responses = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # llama.cpp prints to both.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_read_until_closed, args=(requests,), daemon=True).start()
    try:
        server = _start(**json.loads(requests.get()))
    except RuntimeError:
        os._exit(1)  # llama.cpp has printed why.
    # The engine has just claimed both. Ctrl-C is for the parent, which then ends this process.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    response: dict[str, Any] = {}
    while True:
        print(json.dumps(response), file=responses, flush=True)
        response = server.handle_chat_completions(json.loads(requests.get()))


if __name__ == "__main__":
    main()
