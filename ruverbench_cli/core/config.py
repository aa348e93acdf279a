"""The one settings loader: flag, then environment, then `ruverbench.toml`, then default."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, SecretStr, ValidationError

from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import MB, read_text
from ruverbench_cli.core.masking.masker import remember_own
from ruverbench_cli.core.settings import (
    ANTHROPIC_URL,
    OF_ENDPOINT,
    VERDICT_SETTINGS,
    Price,
    Settings,
    messages_root,
)

CONFIG_FILE = Path("ruverbench.toml")
_FLEX_TIMEOUT = 900.0

Role = Literal["judge", "generate"]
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


_USER_SETTINGS = sorted(
    Settings.model_fields.keys() - {"alias", "as_paper", "api_key", "prices", "origins"}
)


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
    settings = settings.but(
        alias=alias,
        prices=prices,
        api_key=SecretStr(os.environ.get(variable, "").strip()) if variable else None,
        origins=origins | ({"api_key": variable} if variable else {}),
    )
    tables = [file, *named_judges.values()]
    variables = [str(table.get("api_key_env", "")) for table in tables if isinstance(table, dict)]
    remember_own([*settings.secrets, *(os.environ.get(name, "").strip() for name in variables)])
    return settings


def _provider(layer: _Layer) -> str:
    return str(layer["provider"][0]).strip().lower() if "provider" in layer else "openai"


def _with_implied(settings: Settings) -> Settings:
    """The defaults that follow from other settings."""
    given = settings.model_fields_set
    if "provider" not in given and messages_root(settings.endpoint) == ANTHROPIC_URL:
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
