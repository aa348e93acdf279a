"""What can be set, each setting with its limits and its option, and the keys that hide in them."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qsl, urlsplit

import orjson
from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com/v1"
ANTHROPIC_TOKEN, ANTHROPIC_HEADERS = "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS"
MAX_VOTES = 99
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_output_tokens")
OF_ENDPOINT = ("provider", "base_url", "api_key_env")

PromptStyle = Literal["standard", "strict", "semantic", "evidence_first"]
Count = Annotated[int, Field(ge=1, le=2**31)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_SECRET_FIELD = re.compile(r"api.?key|secret|password|authorization|(^|_)token$", re.IGNORECASE)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|password|cookie|credential", re.IGNORECASE)


class Price(BaseModel):
    """US dollars per million tokens."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input: Amount
    output: Amount
    cached_input: Amount | None = None
    cache_write: Amount | None = None
    batch_factor: Amount = 1.0
    """For the Batch API and the flex tier."""
    priority_factor: Amount = 2.0


@dataclass(frozen=True)
class Option:
    """How the command line offers a setting: its heading in `--help`, its help, and its value."""

    panel: str
    help: str
    metavar: str | None = None


@dataclass(frozen=True)
class FileSay:
    """How `ruverbench.toml` changed where calls and keys go. `config` decides if it may."""

    directs_key: bool = False
    """Without the file, this key would not go to this endpoint."""
    replaces: str | None = None
    """The variable in which the user set another endpoint."""
    was_named: bool = False
    """The endpoint is that of a judge which the user asked for by name."""


_model, _speed, _judging = (partial(Option, p) for p in ("Model", "Speed and cost", "Judging"))
_VERDICT = "can change a verdict"


class Settings(BaseModel):
    """A setting is declared here alone. Its option and its part in a run's identity follow."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    model: Annotated[
        str | None, Field(min_length=1), _model("A model, or a name from ruverbench.toml.", "NAME")
    ] = None
    provider: Annotated[
        Literal["openai", "openai-responses", "anthropic"],
        _model("The API's format: openai, openai-responses or anthropic.", "NAME"),
    ] = "openai"
    base_url: Annotated[str | None, _model("The endpoint, if not the provider's own.", "URL")] = (
        None
    )
    api_key_env: Annotated[_Variable | None, _model("The variable that holds its key.", "VAR")] = (
        None
    )

    prompt_style: Annotated[
        PromptStyle, _VERDICT, _judging("standard, strict, semantic or evidence_first.", "STYLE")
    ] = "standard"
    template: Annotated[Path | None, _VERDICT, _judging("Your own prompt wording.", "FILE")] = None
    guidance: Annotated[str | None, Field(max_length=20_000), _VERDICT] = None
    confidence: Annotated[bool, _VERDICT, _judging("Verdict first, with its probability.")] = False
    batch_size: Annotated[Count, _VERDICT, _judging("Criteria per call (default 1).", "N")] = 1
    votes: Annotated[
        int, Field(ge=1, le=MAX_VOTES), _VERDICT, _judging("Majority of K samples.", "K")
    ] = 1
    temperature: Annotated[
        Amount | None, _VERDICT, _model("A judge's default is 0, or 1 when voting.", "T")
    ] = None
    max_tokens: Annotated[
        Count | None, _VERDICT, _model("Cap on a reply, reasoning included.", "N")
    ] = None
    reasoning_effort: Annotated[
        str | None, _VERDICT, _model("Such as low, medium or high.", "LEVEL")
    ] = None
    seed: Annotated[int | None, Field(ge=0, le=2**62), _VERDICT, _model("Sampling seed.", "N")] = (
        None
    )
    extra_body: Annotated[dict[str, Any], _model("More fields for each request.", "JSON")] = {}
    structured: Annotated[bool, _VERDICT, _judging("Send no JSON schema.")] = True
    max_turn_chars: Annotated[
        int | None,
        Field(ge=0, le=2**31),
        _VERDICT,
        _judging("Clip longer tool results and assistant turns. Gates then fail.", "N"),
    ] = None
    max_prompt_chars: Annotated[
        Count | None,
        _VERDICT,
        _judging("Read longer logs in parts of this size (default: the judge's limit).", "N"),
    ] = None
    shorten: Annotated[
        Literal["head-tail", "relevant"] | None,
        _VERDICT,
        _judging("Cut a long log instead: head-tail or relevant. Gates then fail.", "HOW"),
    ] = None
    mask: Annotated[bool, _VERDICT, _judging("Leave secrets in the text as they are.")] = True
    images: Annotated[bool, _VERDICT, _judging("Send text alone, without images or pages.")] = True
    cache_hints: Annotated[
        Literal["auto", "breakpoint", "off"], _judging("auto (default), breakpoint or off.", "MODE")
    ] = "auto"

    concurrency: Annotated[
        int | None, Field(ge=1, le=4096), _speed("Most calls at once (default: adapts).", "N")
    ] = None
    rpm: Annotated[_Positive | None, _speed("Most calls a minute.", "N")] = None
    timeout: Annotated[_Positive, _speed("Deadline per call (default 600).", "SECONDS")] = 600.0
    retries: Annotated[int, Field(ge=0, le=100), _speed("Retries per call (default 8).", "N")] = 8
    service_tier: Annotated[
        Literal["auto", "default", "flex", "priority"] | None,
        _speed("flex (cheaper, slower) or priority.", "TIER"),
    ] = None
    max_cost: Annotated[Amount | None, _speed("Never spend more.", "USD")] = None
    max_calls: Annotated[int | None, Field(ge=0), _speed("Stop after this many calls.", "N")] = None

    system_prompt: str | None = None

    limit: Annotated[int, Field(ge=0)] = 0
    data_dir: Path | None = None

    # Worked out by `config.load_settings`; a user cannot set these by name.
    alias: str | None = None
    as_paper: bool = False
    """The paper's protocol, which RuVerBench's domains keep: its prompt, clipping and no masks."""
    api_key: SecretStr | None = None
    prices: dict[str, Price] = {}
    origins: dict[str, str] = Field(default={}, repr=False)
    file_say: FileSay = FileSay()

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if not url.isprintable() or " " in url:
            raise ValueError("must not hold spaces or control characters")
        if parts.scheme not in {"http", "https"} or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL such as http://localhost:8000/v1")
        if parts.username or parts.password:
            raise ValueError("must not hold credentials; put the key in its environment variable")
        return url.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")

    @field_validator(
        "provider", "service_tier", "prompt_style", "shorten", "cache_hints", mode="before"
    )
    @classmethod
    def _fold_case(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        name = value.strip().lower()
        spellings = {"flexible": "semantic", "evidence-first": "evidence_first"}
        spellings |= {"head_tail": "head-tail", "openai_responses": "openai-responses"}
        return spellings.get(name, name)

    @field_validator("extra_body", mode="before")
    @classmethod
    def _parse_body(cls, value: object) -> object:
        try:
            body = orjson.loads(value if isinstance(value, str) else orjson.dumps(value))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError) as error:
            raise ValueError(f"must be a JSON object ({error})") from None
        if isinstance(body, dict) and (taken := {"model", "messages", "stream"} & body.keys()):
            raise ValueError(f"cannot set {', '.join(sorted(taken))}")
        return body

    @property
    def endpoint(self) -> str:
        if self.provider == "anthropic":
            return messages_root(self.base_url or ANTHROPIC_URL)
        return self.base_url or OPENAI_URL

    @property
    def shown_endpoint(self) -> str:
        """Without the query, where some gateways take a key."""
        return self.endpoint.partition("?")[0]

    @property
    def is_openai(self) -> bool:
        """Whether this endpoint may be given the `OPENAI_*` credentials."""
        configured = os.environ.get("OPENAI_BASE_URL", "").strip().rstrip("/")
        return self.endpoint in {OPENAI_URL, configured}

    @property
    def is_anthropic(self) -> bool:
        """Whether this endpoint may be given the `ANTHROPIC_*` credentials."""
        configured = os.environ.get("ANTHROPIC_BASE_URL", "").strip() or ANTHROPIC_URL
        return messages_root(self.endpoint) in {ANTHROPIC_URL, messages_root(configured)}

    @property
    def makers_keys(self) -> list[str]:
        """The variables that hold this endpoint's own key, the preferred one first."""
        openai = ["OPENAI_API_KEY"] if self.is_openai else []
        anthropic = ["ANTHROPIC_API_KEY", ANTHROPIC_TOKEN] if self.is_anthropic else []
        return anthropic + openai if self.provider == "anthropic" else openai + anthropic

    @property
    def anthropic_headers(self) -> dict[str, str]:
        """Read as Anthropic's own client reads them, and never kept."""
        is_meant = self.provider == "anthropic" and self.is_anthropic
        lines = os.environ.get(ANTHROPIC_HEADERS, "").split("\n") if is_meant else []
        fields = (line.partition(":") for line in lines)
        return {name.strip(): value.strip() for name, colon, value in fields if colon}

    @property
    def secrets(self) -> list[str]:
        """What must never be shown or stored: the key, and keys passed in other ways."""
        found = [value for _, value in parse_qsl(urlsplit(self.endpoint).query) if len(value) > 11]
        found += [*_secrets_in(self.extra_body), *secrets_in_headers(self.anthropic_headers)]
        return list(filter(None, [self.api_key.get_secret_value() if self.api_key else "", *found]))

    @property
    def reply_cap(self) -> int | None:
        """The user's own, which the extra body can set too."""
        caps = (self.max_tokens, *map(self.extra_body.get, CAP_NAMES))
        return max((cap for cap in caps if isinstance(cap, int) and cap > 0), default=None)

    @property
    def flags(self) -> dict[str, Any]:
        """Those that were given as options or arguments."""
        given = (name for name, origin in self.origins.items() if origin.startswith("--"))
        return {name: getattr(self, name) for name in given}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


VERDICT_SETTINGS = tuple(
    n for n, each in Settings.model_fields.items() if _VERDICT in each.metadata
)
"""With `extra_body`, which may hold a key, the settings that can change a verdict."""
OPTIONS = {
    name: mark
    for name, each in Settings.model_fields.items()
    for mark in each.metadata
    if isinstance(mark, Option)
}


def messages_root(url: str) -> str:
    """Anthropic's own clients take a base URL without `/v1`, so people write it either way."""
    address, mark, query = url.partition("?")
    root = address.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return f"{root}/v1{mark}{query}"


def without_secrets(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Keys among a request's extra fields are never shown or stored."""
    return {
        name: _cleaned(value, name)
        for name, value in fields.items()
        if not _SECRET_FIELD.search(name)
    }


def json_without_secrets(text: str) -> str:
    try:
        fields = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    cleaned = _cleaned(fields, "")
    return text if cleaned == fields else orjson.dumps(cleaned).decode()


def _secrets_in(value: object, parent: str = "") -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _secrets_in(item, parent)
    elif isinstance(value, dict):
        for name, item in value.items():
            if _is_secret(parent, name, item):
                # An error may repeat the key without its scheme, such as "Bearer".
                yield from [item, *item.split()[1:]]
            else:
                yield from _secrets_in(item, name)


def secrets_in_headers(headers: dict[str, str]) -> list[str]:
    """A long value may be a key whatever its name; hiding a short one would garble messages."""
    long = (value for value in headers.values() if len(value) > 11)
    return [*long, *_secrets_in(headers, "headers")]


def _cleaned(value: Any, parent: str) -> Any:
    if isinstance(value, list):
        return [_cleaned(item, parent) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _cleaned(item, name)
        for name, item in value.items()
        if not _is_secret(parent, name, item)
    }


def _is_secret(parent: str, name: str, value: object) -> bool:
    pattern = _SECRET_HEADER if parent.lower().endswith("headers") else _SECRET_FIELD
    return isinstance(value, str) and bool(pattern.search(name))
