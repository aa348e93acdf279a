"""One self-contained HTML document, which can run only its own script and load nothing."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from importlib.resources import files

import jinja2
import orjson
from markupsafe import Markup

from ruverbench_cli import __version__
from ruverbench_cli.report.document import visible

READER_SCRIPTS = ("common.js", "turns.js", "files.js", "search.js", "outline.js", "reader.js")
"""What a page with the `reader` macro starts with."""


def readable(text: str) -> str:
    return visible(text.replace("\r\n", "\n"))


def packed(value: object) -> str:
    """JSON as gzip in base64: small, and with no character that means anything in HTML."""
    return base64.b64encode(gzip.compress(orjson.dumps(value), 4, mtime=0)).decode()


def _as_text(value: object) -> object:
    return readable(value) if type(value) is str else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["kind"] = lambda block: type(block).__name__


def render(
    template: str,
    scripts: Sequence[str] = (),
    *,
    styles: Sequence[str] = (),
    talks_to_server: bool = False,
    **values: object,
) -> str:
    style, script = _static(["pages.css", *styles]), _static(scripts)
    policy = [
        "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:",
        f"style-src {_hash_source(style)}",
        f"script-src {_hash_source(script)}",
    ]
    if talks_to_server:
        policy.append("connect-src 'self'")
    return _TEMPLATES.get_template(template).render(
        values, style=style, script=script, policy="; ".join(policy), version=__version__
    )


def _static(names: Sequence[str]) -> Markup:
    folder = files(__package__) / "static"
    return Markup("\n".join((folder / name).read_text("utf-8") for name in names))


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
