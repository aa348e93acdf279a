"""The one settings loader: flag, then environment, then `ruverbench.toml`, then default."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import parse_qsl, urlsplit

import orjson
from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, field_validator

from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import MB, read_text
from ruverbench_cli.core.secrets import secrets_in

CONFIG_FILE = Path("ruverbench.toml")
OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com/v1"
MAX_VOTES = 99
_FLEX_TIMEOUT = 900.0
OF_ENDPOINT = ("provider", "base_url", "api_key_env")

Role = Literal["judge", "generate"]
PromptStyle = Literal["standard", "strict", "semantic", "evidence_first"]
Count = Annotated[int, Field(ge=1, le=2**31)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_Model = TypeVar("_Model", bound=BaseModel)
_Layer = dict[str, tuple[Any, str]]
"""A value and where it came from, by setting."""

_ENVIRONMENT: dict[Role, dict[str, str]] = {
    "judge": {
        "model": "JUDGE_MODEL",
        "base_url": "JUDGE_BASE_URL",
        "data_dir": "RUVERBENCH_DATA_DIR",
        "concurrency": "MAX_WORKERS",
        "batch_size": "BATCH_SIZE",
        "prompt_style": "PROMPT_STYLE",
        "limit": "LIMIT",
    },
    "generate": {
        "model": "GENERATE_MODEL",
        "base_url": "GENERATE_BASE_URL",
        "concurrency": "MAX_WORKERS",
        "limit": "LIMIT",
    },
}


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


_model, _speed, _judging = (partial(Option, p) for p in ("Model", "Speed and cost", "Judging"))
_VERDICT = "can change a verdict"


class Settings(BaseModel):
    """A setting is declared here alone. Its option and its part in a run's identity follow."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_strip_whitespace=True)

    model: Annotated[
        str | None, Field(min_length=1), _model("A model, or a name from ruverbench.toml.", "NAME")
    ] = None
    provider: Annotated[
        Literal["openai", "anthropic"], _model("The API's format: openai or anthropic.", "NAME")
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
        _judging(
            "Clip longer tool results and assistant turns (default 5,000 and 50,000; 0 is off).",
            "N",
        ),
    ] = None
    max_prompt_chars: Annotated[
        Count | None, _VERDICT, _judging("Shorten the judged text to fit.", "N")
    ] = None
    shorten: Annotated[
        Literal["head-tail", "relevant"],
        _VERDICT,
        _judging("head-tail (default) or relevant.", "HOW"),
    ] = "head-tail"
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
    max_cost: Annotated[Amount | None, _speed("Stop before spending more.", "USD")] = None
    max_calls: Annotated[int | None, Field(ge=0), _speed("Stop after this many calls.", "N")] = None

    system_prompt: str | None = None

    limit: Annotated[int, Field(ge=0)] = 0
    data_dir: Path | None = None

    # Worked out by `load_settings`; a user cannot set these by name.
    alias: str | None = None
    api_key: SecretStr | None = None
    prices: dict[str, Price] = {}
    origins: dict[str, str] = Field(default={}, repr=False)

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
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator(
        "provider", "service_tier", "prompt_style", "shorten", "cache_hints", mode="before"
    )
    @classmethod
    def _fold_case(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        name = value.strip().lower()
        spellings = {"flexible": "semantic", "evidence-first": "evidence_first"}
        return (spellings | {"head_tail": "head-tail"}).get(name, name)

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
            return _messages_root(self.base_url or ANTHROPIC_URL)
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
        return _messages_root(self.endpoint) in {ANTHROPIC_URL, _messages_root(configured)}

    @property
    def secrets(self) -> list[str]:
        """What must never be shown or stored: the key, and keys passed in other ways."""
        found = [value for _, value in parse_qsl(urlsplit(self.endpoint).query) if len(value) > 11]
        found += secrets_in(self.extra_body)
        return list(filter(None, [self.api_key.get_secret_value() if self.api_key else "", *found]))

    @property
    def flags(self) -> dict[str, Any]:
        """Those that were given as options or arguments."""
        given = (name for name, origin in self.origins.items() if origin.startswith("--"))
        return {name: getattr(self, name) for name in given}

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


_USER_SETTINGS = sorted(Settings.model_fields.keys() - {"alias", "api_key", "prices", "origins"})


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


def _messages_root(url: str) -> str:
    """Anthropic's own clients take a base URL without `/v1`, so people write it either way."""
    address, mark, query = url.partition("?")
    root = address.rstrip("/").removesuffix("/messages").removesuffix("/v1")
    return f"{root}/v1{mark}{query}"


def is_judge_file(model: str | None) -> bool:
    return (model or "").lower().endswith(".toml")


def load_settings(
    flags: Mapping[str, Any] | None = None,
    role: Role = "judge",
    member: tuple[Mapping[str, Any], str] | None = None,
) -> Settings:
    """A `model` that names a `[judges.NAME]` table brings that table in just below the flags.

    `member` is a table of a judge file, and its origin. It comes between the two, and no general
    setting changes that member's verdicts.
    """
    file = _read_config()
    named_judges = _table(file.pop("judges", {}), "judges")
    prices = {
        model: _validated(Price, _file_layer(table, f"prices.{model}", list(Price.model_fields)))
        for model, table in _table(file.pop("prices", {}), "prices").items()
    }
    generate = _file_layer(file.pop("generate", {}), "generate")
    top_level = _file_layer(file, "")
    environment: _Layer = {
        name: (value, variable)
        for name, variable in _ENVIRONMENT[role].items()
        if (value := os.environ.get(variable, "").strip())
    }
    given: _Layer = {
        name: (value, "--" + name.replace("_", "-"))
        for name, value in (flags or {}).items()
        if value is not None
    }
    _refuse_unknown(given, _USER_SETTINGS)
    general = (generate if role == "generate" else top_level) | environment
    own: _Layer = {}
    if member:
        general = {name: set_to for name, set_to in general.items() if name not in VERDICT_SETTINGS}
        own = _layer(*member)
    layer = general | given

    alias = str(layer["model"][0]) if "model" in layer else None
    if alias in named_judges:
        own = _file_layer(named_judges[alias], f"judges.{alias}") | own
        given.pop("model", None)
    else:
        alias = None
    key_variable: str | None = f"{role.upper()}_API_KEY"
    has_endpoint = "base_url" in own or _provider(layer | own) != _provider(layer)
    if has_endpoint and "base_url" not in given:
        # The general key and format belong to another endpoint.
        key_variable = None
        layer = {name: set_to for name, set_to in layer.items() if name not in OF_ENDPOINT}
    layer |= own | given
    url_variable = "ANTHROPIC_BASE_URL" if _provider(layer) == "anthropic" else "OPENAI_BASE_URL"
    if "base_url" not in layer and (url := os.environ.get(url_variable, "").strip()):
        layer["base_url"] = (url, url_variable)

    settings = _with_implied(_validated(Settings, layer))
    origins = {name: origin for name, (_, origin) in layer.items()}
    variable = _key_variable(settings, key_variable)
    return settings.but(
        alias=alias,
        prices=prices,
        api_key=SecretStr(os.environ.get(variable, "").strip()) if variable else None,
        origins=origins | ({"api_key": variable} if variable else {}),
    )


def _provider(layer: _Layer) -> str:
    return str(layer["provider"][0]).strip().lower() if "provider" in layer else "openai"


def _with_implied(settings: Settings) -> Settings:
    """The defaults that follow from other settings."""
    given = settings.model_fields_set
    if "provider" not in given and _messages_root(settings.endpoint) == ANTHROPIC_URL:
        settings = settings.but(provider="anthropic")
    if settings.provider == "anthropic" and settings.service_tier in {"flex", "priority"}:
        raise UsageError(
            f"Anthropic's API takes no --service-tier {settings.service_tier}; "
            "--batch-api halves its prices"
        )
    if "timeout" not in given and settings.service_tier == "flex":
        settings = settings.but(timeout=_FLEX_TIMEOUT)
    return settings


def _key_variable(settings: Settings, default: str | None) -> str | None:
    is_maker = {"OpenAI": settings.is_openai, "Anthropic": settings.is_anthropic}
    if named := settings.api_key_env:
        # A gateway in OpenAI's format may pass Anthropic's key on, so it can be named for one.
        for maker in is_maker if settings.provider == "anthropic" else ["OpenAI"]:
            if named.startswith(f"{maker.upper()}_") and not is_maker[maker]:
                raise UsageError(
                    f"{named} goes only to {maker} or to {maker.upper()}_BASE_URL, not to "
                    f"{settings.shown_endpoint}; keep that endpoint's key in another variable"
                )
        return named
    makers = [f"{maker.upper()}_API_KEY" for maker, is_theirs in is_maker.items() if is_theirs]
    if settings.provider == "anthropic":
        makers.reverse()
    candidates = [default, *makers]
    return next((name for name in candidates if name and os.environ.get(name, "").strip()), None)


def _read_config() -> dict[str, Any]:
    if not CONFIG_FILE.exists():
        return {}
    try:
        return tomllib.loads(read_text(CONFIG_FILE, MB))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{CONFIG_FILE}: is not valid TOML: {error}") from None


def _table(value: object, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{CONFIG_FILE}: {name} must be a table, written [{name}]")
    return value


def _file_layer(table: object, name: str, known: list[str] = _USER_SETTINGS) -> _Layer:
    origin = f"{CONFIG_FILE} [{name}]" if name else str(CONFIG_FILE)
    return _layer(_table(table, name), origin, known)


def _layer(table: Mapping[str, Any], origin: str, known: list[str] = _USER_SETTINGS) -> _Layer:
    layer = {key.lower().replace("-", "_"): (value, origin) for key, value in table.items()}
    _refuse_unknown(layer, known)
    return layer


def _refuse_unknown(layer: _Layer, known: list[str]) -> None:
    for name, (_, origin) in layer.items():
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]}?" if close else f"known: {', '.join(known)}"
            raise UsageError(f"{origin}: unknown setting {name!r}; {hint}")


def _validated(model: type[_Model], layer: _Layer) -> _Model:
    try:
        return model.model_validate({name: value for name, (value, _) in layer.items()})
    except ValidationError as error:
        # The value is left out of the message: it could be a key typed in the wrong place.
        first = error.errors()[0]
        name = str(first["loc"][0])
        _, origin = layer.get(name) or next(iter(layer.values()), (None, str(CONFIG_FILE)))
        subject = f"{origin}: {name}" if ".toml" in origin.lower() else origin
        raise UsageError(f"{subject}: {first['msg'].removeprefix('Value error, ')}") from None
