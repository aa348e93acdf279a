"""The one settings loader: flag, then environment, then `ruverbench.toml`, then default.

That file may have come with a clone, so where it sends calls and keys needs the user's agreement.
"""

import difflib
import logging
import os
import shlex
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar
from urllib.parse import quote, urlsplit

import platformdirs
from pydantic import BaseModel, SecretStr, ValidationError

from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.core.files.text import MB, read_text, require_within
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.masking.masker import remember_own
from ruverbench_cli.core.settings import (
    ANTHROPIC_HEADERS,
    ANTHROPIC_TOKEN,
    ANTHROPIC_URL,
    OF_ENDPOINT,
    VERDICT_SETTINGS,
    FileSay,
    Price,
    Settings,
    messages_root,
)

CONFIG_FILE = Path("ruverbench.toml")
_FLEX_TIMEOUT = 900.0
_LIMITS = ("max_cost", "max_calls")
"""The only general settings that `generate` takes from the judge's."""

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
    Settings.model_fields.keys() - {"alias", "as_paper", "api_key", "prices", "origins", "file_say"}
)
log = logging.getLogger(__name__)

_ALLOW_KEYS = "RUVERBENCH_ALLOW_KEYS"
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class MemberSource:
    """A table of a judge file."""

    table: Mapping[str, Any]
    path: Path
    name: str
    is_found: bool
    """Only `ruverbench.toml` named the file, so it is no more the user's say than that is."""

    @property
    def origin(self) -> str:
        return f"{self.path} [{self.name}]"


def is_judge_file(model: str | None) -> bool:
    return (model or "").lower().endswith(".toml")


def is_from_file(origin: str) -> bool:
    return origin.partition(" [")[0] == str(CONFIG_FILE)


def load_settings(
    flags: Mapping[str, Any] | None = None,
    role: Role = "judge",
    member: MemberSource | None = None,
) -> Settings:
    """A `model` that names a `[judges.NAME]` table brings that table in just below the flags.

    `member` comes between the two, and no general setting changes that member's verdicts.
    """
    given: _Layer = {
        name: (value, "--" + name.replace("_", "-"))
        for name, value in (flags or {}).items()
        if value is not None
    }
    _refuse_unknown(given, _USER_SETTINGS)
    file, found = _read_config(), member if member and member.is_found else None
    settings = _resolved(file, given, role, member)
    if not (file or found):
        return settings
    _refuse_far_files(settings, found)
    # However the file did it, what it decided is whatever would be otherwise without it.
    try:
        alone = _resolved({}, given, role, None if found else member)
    except UsageError:
        alone = None
    stays = alone is not None and _is_at(settings, alone.endpoint)
    keeps_key = alone is not None and alone.origins.get("api_key") == settings.origins.get(
        "api_key"
    )
    say = FileSay(
        directs_key=not (stays and keeps_key),
        replaces=None if stays or "base_url" in given else _replaced(settings, alone, role),
        was_named=settings.file_say.was_named and not found,
    )
    return settings.but(file_say=say)


def _resolved(
    config: Mapping[str, Any], given: _Layer, role: Role, member: MemberSource | None
) -> Settings:
    file, given = dict(config), dict(given)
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
        if (value := _variable(variable))
    }
    generate = {name: top_level[name] for name in _LIMITS if name in top_level} | generate
    general = (generate if role == "generate" else top_level) | environment
    own: _Layer = {}
    if member:
        general = {name: set_to for name, set_to in general.items() if name not in VERDICT_SETTINGS}
        own = _layer(member.table, member.origin)
    layer = general | given

    alias, was_named = str(layer["model"][0]) if "model" in layer else None, False
    if alias in named_judges:
        own = _file_layer(named_judges[alias], f"judges.{alias}") | own
        was_named = not is_from_file(layer["model"][1])
        given.pop("model", None)
    else:
        alias = None
    key_variable: str | None = f"{role.upper()}_API_KEY"
    has_endpoint = "base_url" in own or _is_anthropic(layer | own) != _is_anthropic(layer)
    if has_endpoint and "base_url" not in given:
        # The general key and format belong to another endpoint.
        key_variable = None
        layer = {name: set_to for name, set_to in layer.items() if name not in OF_ENDPOINT}
    layer |= own | given
    url_variable = _url_variable(_is_anthropic(layer))
    if "base_url" not in layer and (url := _variable(url_variable)):
        layer["base_url"] = (url, url_variable)

    settings = _with_implied(_validated(Settings, layer))
    origins = {name: origin for name, (_, origin) in layer.items()}
    variable = _key_variable(settings, key_variable)
    settings = settings.but(
        alias=alias,
        prices=prices,
        api_key=SecretStr(_variable(variable)) if variable else None,
        origins=origins | ({"api_key": variable} if variable else {}),
        file_say=FileSay(was_named=was_named and has_endpoint),
    )
    tables = [file, *named_judges.values()]
    variables = [str(table.get("api_key_env", "")) for table in tables if isinstance(table, dict)]
    remember_own([*settings.secrets, *map(_variable, variables)])
    return settings


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _is_anthropic(layer: _Layer) -> bool:
    """Every other format has OpenAI's endpoint and key."""
    return "provider" in layer and str(layer["provider"][0]).strip().lower() == "anthropic"


def _url_variable(is_anthropic: bool) -> str:
    return "ANTHROPIC_BASE_URL" if is_anthropic else "OPENAI_BASE_URL"


def _is_at(settings: Settings, url: str) -> bool:
    """In either format."""
    return messages_root(settings.endpoint) == messages_root(url)


def _replaced(settings: Settings, alone: Settings | None, role: Role) -> str | None:
    """The variable that would give the endpoint, if it holds another than the file's."""
    names = [_ENVIRONMENT[role]["base_url"], _url_variable(settings.provider == "anthropic")]
    names.append(_url_variable(alone is not None and alone.provider == "anthropic"))
    name = next(filter(_variable, names), None)
    return name if name and not _is_at(settings, _variable(name)) else None


def _refuse_far_files(settings: Settings, found: MemberSource | None) -> None:
    judge_file = Path(settings.model or "") if is_judge_file(settings.model) else None
    paths = {"model": judge_file, "template": settings.template, "data_dir": settings.data_dir}
    for name, path in paths.items():
        origin = settings.origins.get(name, "")
        holder = found.path if found and origin == found.origin else None
        if path and (holder or is_from_file(origin)):
            try:
                require_within(path, (holder or CONFIG_FILE).parent)
            except InputError as error:
                fix = f"--model {holder}" if holder else f"--{name.replace('_', '-')} instead"
                raise UsageError(f"{origin}: {name} {error}; if you mean it, give {fix}") from None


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
        stays_home = settings.provider == "anthropic" or named in {
            ANTHROPIC_TOKEN,
            ANTHROPIC_HEADERS,
        }
        for maker in is_maker if stays_home else ["OpenAI"]:
            if named.startswith(f"{maker.upper()}_") and not is_maker[maker]:
                raise UsageError(
                    f"{named} goes only to {maker} or to {maker.upper()}_BASE_URL, not to "
                    f"{settings.shown_endpoint}; keep that endpoint's key in another variable"
                )
        return named
    return next(
        (name for name in [default, *settings.makers_keys] if name and _variable(name)), None
    )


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


def require_agreement(settings: Settings) -> None:
    """Call this before anything is sent to the endpoint."""
    check_endpoint(settings)
    if wanted := unagreed_key(settings):
        variable, _, host = wanted.partition("@")
        allowed = ",".join([*_split(os.environ.get(_ALLOW_KEYS, "")), wanted])
        raise UsageError(
            f"ruverbench.toml would send the key in {variable} to {host}, and you have not agreed "
            "to that. If you trust that host with it, answer yes when `ruverbench` asks on a "
            f"terminal, or set {_ALLOW_KEYS}={shlex.quote(allowed)}"
        )


def check_endpoint(settings: Settings) -> None:
    """Refuses one that takes the place of the user's, or says so if they asked for that judge."""
    if not (variable := settings.file_say.replaces):
        return
    if not settings.file_say.was_named:
        raise UsageError(
            f"ruverbench.toml would send the calls to {settings.shown_endpoint}, but {variable} "
            "names another endpoint. Name the file's judge with --model, choose an endpoint with "
            f"--base-url, or unset {variable}."
        )
    _warn_of_replacing(settings.alias, settings.shown_endpoint, variable)


@cache
def _warn_of_replacing(judge: str | None, endpoint: str, variable: str) -> None:
    log.warning("ruverbench.toml puts %s at %s, so %s is not used.", judge, endpoint, variable)


def unagreed_key(settings: Settings) -> str | None:
    """`VARIABLE@scheme://host:port`, if the user has yet to agree to that."""
    variable = settings.origins.get("api_key")
    if not (settings.file_say.directs_key and settings.api_key) or variable in settings.makers_keys:
        return None
    wanted = _normal(f"{variable}@{settings.endpoint}")
    agreed = _split(f"{os.environ.get(_ALLOW_KEYS, '')} {_remembered()}")
    return None if wanted in map(_normal, agreed) else wanted


def remember(agreement: str) -> None:
    write_file(agreements_file(), "\n".join([*_split(_remembered()), agreement, ""]))


def agreements_file() -> Path:
    return platformdirs.user_config_path("ruverbench") / "allowed-keys"


def _remembered() -> str:
    """A container's user often cannot enter the home folder, and agrees by the variable."""
    path = agreements_file()
    return read_text(path, MB) if os.access(path, os.R_OK) else ""


def _split(agreements: str) -> list[str]:
    return agreements.replace(",", " ").split()


def _normal(agreement: str) -> str:
    """A host alone is one on HTTPS. What cannot be read stays as it is, and so matches nothing."""
    variable, _, address = agreement.partition("@")
    with suppress(ValueError, KeyError):
        url = urlsplit(address if "://" in address else f"https://{address}")
        # Quoted, a letter of another alphabet cannot pass for a familiar one.
        host = quote(url.hostname or "", safe=":%")
        host = f"[{host}]" if ":" in host else host
        return f"{variable}@{url.scheme}://{host}:{url.port or _PORTS[url.scheme]}"
    return agreement
