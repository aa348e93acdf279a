"""The command as a process: signals, closed streams and proxies."""

import os
import select
import signal
import socket
import socketserver
import threading
import time
from contextlib import contextmanager

import pytest

from tests.support.claude import Claude
from tests.support.server import verdicts


def test_a_burst_of_ctrl_c_ends_in_one_message(spawn, server, tasks):
    stuck, release = threading.Event(), threading.Event()

    def respond(request):
        stuck.set()
        release.wait(60)
        return verdicts(request)

    server.respond = respond
    process = spawn("judge", *tasks, *server.flags)
    assert stuck.wait(60)
    for _ in range(20):
        process.send_signal(signal.SIGINT)
        time.sleep(0.002)
    said = process.communicate(timeout=60)[1]
    release.set()
    assert (process.returncode, said.splitlines()[-1][:12]) == (130, "Interrupted.")
    assert "Traceback" not in said


@pytest.mark.parametrize(
    ("how", "options", "code"),
    [
        ("pipe", ["--min-bacc", 0.1], 0),
        ("pipe", ["--min-bacc", 0.9, "--json"], 1),
        ("closed", ["--min-bacc", 0.1, "--json"], 0),
    ],
)
def test_a_gate_keeps_its_status_when_nobody_reads(cli, spawn, server, tasks, how, options, code):
    cli("judge", *tasks, *server.flags)
    reader, writer = os.pipe()
    os.close(reader)
    close_stdout = (lambda: os.close(1)) if how == "closed" else None
    process = spawn("score", *options, stdout=writer, preexec_fn=close_stdout)
    os.close(writer)
    said = process.communicate(timeout=60)[1]
    assert (process.returncode, "Error" in said) == (code, False)


@contextmanager
def socks_proxy(monkeypatch, port, greeting=b"\x05\x00"):
    """Relays every connection to `port` on loopback, and counts them."""
    connections = []

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            client = self.request
            connections.append(client.recv(100))
            client.sendall(greeting)
            if not client.recv(100):
                return
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            with socket.create_connection(("127.0.0.1", port)) as target:
                while data := (source := select.select([client, target], [], [])[0][0]).recv(2**16):
                    (target if source is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        set_proxy(monkeypatch, f"socks5://127.0.0.1:{proxy.server_address[1]}")
        yield connections
        proxy.shutdown()


def set_proxy(monkeypatch, url):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", url)


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_socks_proxy_works_or_is_explained(cli, server, tasks, monkeypatch, no_backoff, provider):
    monkeypatch.setattr("ruverbench_cli.models.flow.dispatch._PATIENCE_AT_START", 0.01)
    server.respond = Claude() if provider == "anthropic" else verdicts
    command = ["judge", *tasks, *server.flags, "--provider", provider]
    set_proxy(monkeypatch, f"socks4://me:hidden@127.0.0.1:{server.server_port}")
    said = cli(*command, code=2).err
    assert ("ALL_PROXY" in said, "hidden" in said) == (True, False)
    with socks_proxy(monkeypatch, server.server_port, greeting=b"HTTP/1.1 400"):
        assert "cannot connect" in cli(*command, code=2).err
    with socks_proxy(monkeypatch, server.server_port) as connections:
        cli(*command)
    assert connections


def test_a_download_explains_a_proxy_too(cli, server, monkeypatch):
    set_proxy(monkeypatch, f"socks4://127.0.0.1:{server.server_port}")
    assert "ALL_PROXY" in cli("data", "fetch", code=2).err
