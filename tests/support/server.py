"""A scripted OpenAI-compatible server on loopback. What it answers is never a judge's result."""

import base64
import contextlib
import html
import io
import json
import re
import socket
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from PIL import Image

CRITERION = re.compile(r'<criterion id="([^"]*)">(.*?)</criterion>', re.DOTALL)


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _image(part):
    if part["type"] == "image":
        kind, data = part["source"]["media_type"], part["source"]["data"]
    else:
        url = part["image_url"] if part["type"] == "input_image" else part["image_url"]["url"]
        kind, data = url.removeprefix("data:").split(";base64,")
    image = Image.open(io.BytesIO(base64.b64decode(data, validate=True)))
    assert image.get_format_mimetype() == kind
    return image


@dataclass
class Received:
    path: str
    headers: dict
    raw: bytes
    method: str = "POST"
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None

    @property
    def body(self):
        return json.loads(self.raw)

    @property
    def prompt(self):
        return "".join(part.get("text", "") for part in self.parts)

    @property
    def parts(self):
        turns = self.body.get("messages") or self.body["input"]
        return [part for turn in turns for part in _parts(turn.get("content", ""))]

    @property
    def images(self):
        """Decoded, in order, from any of the three formats."""
        return [_image(part) for part in self.parts if "image" in part["type"]]

    @property
    def criteria(self):
        """The text of each criterion asked, by id."""
        return {html.unescape(name): text for name, text in CRITERION.findall(self.prompt)}


@dataclass
class Response:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    drop: bool = False
    """Close the connection without answering."""
    drip_seconds: float = 0
    """Send whitespace for this long before the body."""


def completion(content, finish="stop", usage=None, model="scripted", **message):
    choice = {
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": finish,
    }
    return Response({"model": model, "choices": [choice], "usage": usage})


def error(status, message, headers=None, **details):
    return Response({"error": {"message": message, **details}}, status, headers or {})


def verdicts(request, decide=lambda name, text: True, reverse=False, **more):
    """A well-formed reply, with plausible usage, to whichever criteria were asked."""
    entries = [
        {"id": name, "reason": f"because of {name}", "met": decide(name, text)}
        for name, text in request.criteria.items()
    ]
    if len(entries) == 1:
        reply = {"reason": entries[0]["reason"], "met": entries[0]["met"]}
    else:
        reply = {"verdicts": entries[:: -1 if reverse else 1]}
    more.setdefault("usage", {"prompt_tokens": len(request.prompt) // 4, "completion_tokens": 20})
    return completion(json.dumps(reply), **more)


class Server(ThreadingHTTPServer):
    """Set `respond` to a function from `Received` to `Response`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = verdicts
        self.requests = []
        self.listings, self.lookups = {}, []
        """What it says of its models, by path, and the paths that were asked for."""
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.flags = ["--model", "scripted", "--base-url", self.url]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A client that was killed or timed out is part of many tests.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        raw = self.rfile.read(size)
        if len(raw) < size:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, raw, self.command)
        self.server.requests.append(request)
        response = self.server.respond(request)
        request.ended = time.monotonic()
        if response.drop:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = response.body
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        body = body.encode() if isinstance(body, str) else body
        drips = int(response.drip_seconds / 0.05)
        self.send_response(response.status)
        defaults = {"content-type": "application/json", "content-length": len(body) + drips}
        for name, value in (defaults | response.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        for _ in range(drips):
            self.wfile.write(b" ")
            time.sleep(0.05)
        self.wfile.write(body)
        self.close_connection |= "content-length" in response.headers

    def do_GET(self):
        if not re.search(r"/models(/[^/]*)?$|/api/ps$", self.path.partition("?")[0]):
            return self.do_POST()
        self.server.lookups.append(self.path)
        listing = self.server.listings.get(self.path)
        body = json.dumps(listing).encode()
        self.send_response(200 if listing else 404)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *args):
        pass


def closed_port_url():
    """A loopback address that was ours a moment ago, and where nothing listens now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"http://127.0.0.1:{probe.getsockname()[1]}/v1"
