"""The options that commands share, so that each means the same everywhere."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints

import typer

from ruverbench_cli.benchmark.release import checklist_named
from ruverbench_cli.core.config import Role, load_settings
from ruverbench_cli.core.settings import OPTIONS, Settings

_Group = TypeVar("_Group", bound=type)
DEFAULT_LOG = Path("predictions.jsonl")
DomainName = Literal["deepresearch", "agenticcoding", "sample"]


def option(panel: str, help_text: str, *names: str, **more: Any) -> Any:
    more.setdefault("show_default", False)
    return typer.Option(*names, help=help_text, rich_help_panel=panel, **more)


def setting(name: str, *names: str, **more: Any) -> Any:
    """The option that a setting declares."""
    declared = OPTIONS[name]
    return option(declared.panel, declared.help, *names, metavar=declared.metavar, **more)


def _with_settings(*names: str) -> Callable[[_Group], _Group]:
    """Gives a group of options a field for each of these settings, before its own."""

    def extend(group: _Group) -> _Group:
        hints = get_type_hints(Settings)
        fields: dict[str, Any] = {}
        for name in names:
            kinds = get_args(hints[name]) or [hints[name]]
            kind = next((each for each in (int, float) if each in kinds), str)
            fields[name] = Annotated[kind | None, setting(name)]
            setattr(group, name, None)
        group.__annotations__ = fields | group.__annotations__
        return group

    return extend


Domain = Annotated[
    DomainName | None,
    option("Data", "deepresearch, agenticcoding or sample.", metavar="NAME", case_sensitive=False),
]
Subset = Annotated[bool, option("Data", "The domain's fixed 20% subset.", "--subset")]
Tasks = Annotated[
    Path | None,
    option("Data", "A task file: JSON, JSONL, YAML, Parquet, CSV, xlsx.", metavar="FILE"),
]
Responses = Annotated[
    list[Path] | None,
    option("Data", "One system's responses or logs; repeat for several.", metavar="PATH"),
]
Checklist = Annotated[
    Path | None,
    option(
        "Data",
        "Rules for every task: Markdown, text, a list or a sheet; or `starter`.",
        metavar="FILE",
        callback=checklist_named,
    ),
]
Context = Annotated[
    list[str] | None,
    option("Data", "Show the judge this field of each task too; repeatable.", metavar="FIELD"),
]
Labels = Annotated[
    list[Path] | None,
    option("Data", "Your labels, as `review` writes them; repeat for each person.", metavar="FILE"),
]
Since = Annotated[
    str | None,
    option("Data", "Only logs active since a date, a time, or 12h, 7d or 2w ago.", metavar="WHEN"),
]
Until = Annotated[
    str | None, option("Data", "Only logs begun by then; a date includes its day.", metavar="WHEN")
]
Limit = Annotated[int | None, option("Data", "Only the first N cases (0 is all).", metavar="N")]
DataDir = Annotated[
    Path | None, option("Data", "A folder laid out like the release.", metavar="DIR")
]
Files = Annotated[
    list[Path] | None,
    typer.Argument(metavar="FILE", help=f"Prediction files (default: {DEFAULT_LOG})."),
]
Log = Annotated[
    Path, option("Output", "The prediction log.", "--out", metavar="FILE", show_default=True)
]
PromptStyle = Annotated[str | None, setting("prompt_style")]
Template = Annotated[Path | None, setting("template")]
BatchSize = Annotated[int | None, setting("batch_size")]
NoMask = Annotated[bool, setting("mask", "--no-mask")]
NoImages = Annotated[bool, setting("images", "--no-images")]
MaxTurnChars = Annotated[int | None, setting("max_turn_chars", min=0)]


@dataclass(frozen=True)
@_with_settings(*(name for name, declared in OPTIONS.items() if declared.panel != "Judging"))
class ModelOptions:
    dry_run: Annotated[
        bool, option("Speed and cost", "Estimate calls and cost; send no text.", "--dry-run")
    ] = False

    def settings(self, role: Role = "judge", **more: Any) -> Settings:
        flags = asdict(self)
        del flags["dry_run"]
        return load_settings(flags | more, role)


@dataclass(frozen=True)
class SeveralModels(ModelOptions):
    """For a command that takes several. The other options hold for each of them."""

    model: Annotated[
        list[str] | None,
        option("Model", "A model, or a name from ruverbench.toml; repeatable.", metavar="NAME"),
    ] = None

    def each_settings(self, **more: Any) -> list[Settings]:
        names = dict.fromkeys(map(str.strip, self.model or ())) or [None]
        return [self.settings(**more, model=name) for name in names]


@dataclass(frozen=True)
class Prompting:
    confidence: Annotated[bool, setting("confidence", "--confidence")] = False
    max_turn_chars: MaxTurnChars = None
    max_prompt_chars: Annotated[int | None, setting("max_prompt_chars")] = None
    shorten: Annotated[str | None, setting("shorten")] = None
    no_mask: NoMask = False
    no_images: NoImages = False
    no_structured: Annotated[bool, setting("structured", "--no-structured")] = False
    cache_hints: Annotated[str | None, setting("cache_hints")] = None

    @property
    def flags(self) -> dict[str, Any]:
        flags = asdict(self)
        for name in "structured", "mask", "images":
            flags[name] = False if flags.pop(f"no_{name}") else None
        return flags | {"confidence": self.confidence or None}


def share(text: str) -> float:
    """A threshold typed as a fraction (0.8) or a percentage (80 or 80%)."""
    try:
        value = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        value = -1
    if not 0 <= value <= 100:
        raise typer.BadParameter(f"{text!r} is not a share; write it as 0.8 or 80%")
    return value / 100 if value > 1 or "%" in text else value


def small_share(text: str) -> float:
    """For a ceiling, where taking `1` for 100% would make a gate that cannot fail."""
    if text.strip() == "1":
        raise typer.BadParameter("1 could mean 1% or 100%; write one of those")
    return share(text)
