"""The options that commands share, so that each means the same everywhere."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ruverbench_cli.core.settings import Role, Settings, load_settings

DEFAULT_LOG = Path("predictions.jsonl")
DomainName = Literal["deepresearch", "agenticcoding", "sample"]


def option(panel: str, help_text: str, *names: str, **more: Any) -> Any:
    more.setdefault("show_default", False)
    return typer.Option(*names, help=help_text, rich_help_panel=panel, **more)


Domain = Annotated[
    DomainName | None,
    option("Data", "deepresearch, agenticcoding or sample.", metavar="NAME", case_sensitive=False),
]
Subset = Annotated[bool, option("Data", "The domain's fixed 20% subset.", "--subset")]
Tasks = Annotated[
    Path | None, option("Data", "A task file: JSON, JSONL, YAML, Parquet or CSV.", metavar="FILE")
]
Responses = Annotated[
    list[Path] | None,
    option("Data", "One system's responses or logs; repeat for several.", metavar="PATH"),
]
Checklist = Annotated[
    Path | None,
    option("Data", "Criteria for every task: Markdown, text, a list or a sheet.", metavar="FILE"),
]
Context = Annotated[
    list[str] | None,
    option("Data", "Show the judge this field of each task too; repeatable.", metavar="FIELD"),
]
Labels = Annotated[
    list[Path] | None,
    option("Data", "Your labels, as `review` writes them; repeat for each person.", metavar="FILE"),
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
PromptStyle = Annotated[
    str | None,
    option("Judging", "standard, strict, semantic or evidence_first.", metavar="STYLE"),
]
Template = Annotated[Path | None, option("Judging", "Your own prompt wording.", metavar="FILE")]
BatchSize = Annotated[int | None, option("Judging", "Criteria per call (default 1).", metavar="N")]
MaxTurnChars = Annotated[
    int | None,
    option(
        "Judging",
        "Clip longer tool results and assistant turns (default 5,000 and 50,000; 0 is off).",
        metavar="N",
        min=0,
    ),
]


@dataclass(frozen=True)
class Model:
    model: Annotated[
        str | None,
        option("Model", "A model, or a name from ruverbench.toml.", metavar="NAME"),
    ] = None
    provider: Annotated[
        str | None, option("Model", "The API's format: openai or anthropic.", metavar="NAME")
    ] = None
    base_url: Annotated[
        str | None, option("Model", "The endpoint, if not the provider's own.", metavar="URL")
    ] = None
    api_key_env: Annotated[
        str | None, option("Model", "The variable that holds its key.", metavar="VAR")
    ] = None
    temperature: Annotated[
        float | None, option("Model", "A judge's default is 0, or 1 when voting.", metavar="T")
    ] = None
    max_tokens: Annotated[
        int | None, option("Model", "Cap on a reply, reasoning included.", metavar="N")
    ] = None
    reasoning_effort: Annotated[
        str | None, option("Model", "Such as low, medium or high.", metavar="LEVEL")
    ] = None
    seed: Annotated[int | None, option("Model", "Sampling seed.", metavar="N")] = None
    extra_body: Annotated[
        str | None, option("Model", "More fields for each request.", metavar="JSON")
    ] = None
    concurrency: Annotated[
        int | None, option("Speed and cost", "Most calls at once (default: adapts).", metavar="N")
    ] = None
    rpm: Annotated[float | None, option("Speed and cost", "Most calls a minute.", metavar="N")] = (
        None
    )
    timeout: Annotated[
        float | None,
        option("Speed and cost", "Deadline per call (default 600).", metavar="SECONDS"),
    ] = None
    retries: Annotated[
        int | None, option("Speed and cost", "Retries per call (default 8).", metavar="N")
    ] = None
    service_tier: Annotated[
        str | None, option("Speed and cost", "flex (cheaper, slower) or priority.", metavar="TIER")
    ] = None
    max_cost: Annotated[
        float | None, option("Speed and cost", "Stop before spending more.", metavar="USD")
    ] = None
    max_calls: Annotated[
        int | None, option("Speed and cost", "Stop after this many calls.", metavar="N")
    ] = None
    dry_run: Annotated[
        bool, option("Speed and cost", "Estimate calls and cost; send nothing.", "--dry-run")
    ] = False

    def settings(self, role: Role = "judge", **more: Any) -> Settings:
        flags = asdict(self)
        del flags["dry_run"]
        return load_settings(flags | more, role)


@dataclass(frozen=True)
class Models(Model):
    """For a command that takes several. The other options hold for each of them."""

    model: Annotated[
        list[str] | None,
        option("Model", "A model, or a name from ruverbench.toml; repeatable.", metavar="NAME"),
    ] = None  # type: ignore[assignment]

    def each_settings(self, **more: Any) -> list[Settings]:
        names = dict.fromkeys(map(str.strip, self.model or ())) or [None]
        return [self.settings(**more, model=name) for name in names]


@dataclass(frozen=True)
class Prompting:
    confidence: Annotated[
        bool, option("Judging", "Verdict first, with its probability.", "--confidence")
    ] = False
    max_turn_chars: MaxTurnChars = None
    max_prompt_chars: Annotated[
        int | None, option("Judging", "Shorten the judged text to fit.", metavar="N")
    ] = None
    shorten: Annotated[
        str | None, option("Judging", "head-tail (default) or relevant.", metavar="HOW")
    ] = None
    no_structured: Annotated[bool, option("Judging", "Send no JSON schema.", "--no-structured")] = (
        False
    )
    cache_hints: Annotated[
        str | None, option("Judging", "auto (default), breakpoint or off.", metavar="MODE")
    ] = None

    @property
    def flags(self) -> dict[str, Any]:
        flags = asdict(self)
        structured = False if flags.pop("no_structured") else None
        return flags | {"structured": structured, "confidence": self.confidence or None}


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
