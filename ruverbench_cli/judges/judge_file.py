"""The judge file that `tune` writes. `docs/judges.md` describes it."""

import textwrap
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from ruverbench_cli.core.errors import InputError
from ruverbench_cli.core.files.text import MB, read_text
from ruverbench_cli.core.identities import digest
from ruverbench_cli.judges.combining import Reads, Stage

_Number = Annotated[float, Field(allow_inf_nan=False, strict=True)]
_SEAL = "# `tune` replaces this file only while it matches: "


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class MemberTable(BaseModel):
    """Its other keys are a judge's settings."""

    model_config = ConfigDict(frozen=True, extra="allow")

    model: str
    reads: Reads = "verdict"
    all_votes: bool = False


class StageTable(_Table):
    weights: Annotated[dict[str, Annotated[_Number, Field(gt=0)]], Field(min_length=1)]
    bias: _Number = 0.0
    margin: Annotated[_Number, Field(ge=0)] = 0.0


class HeldOutTable(_Table):
    """Digests with spaces between them: the items, or for `taught` the outputs, of each kind."""

    of: str = ""
    """The digests of the judge that these were worked out for, under each protocol."""
    yes: str = ""
    no: str = ""
    not_applicable: str = ""
    taught: str = ""


class JudgeFile(_Table):
    context: list[str] = []
    members: Annotated[dict[str, MemberTable], Field(min_length=1)]
    stages: Annotated[list[StageTable], Field(min_length=1)]
    held_out: HeldOutTable = HeldOutTable()

    @model_validator(mode="after")
    def _check_stages(self) -> Self:
        asked: set[str] = set()
        for number, stage in enumerate(self.stages, 1):
            if unknown := stage.weights.keys() - self.members.keys():
                raise ValueError(f"stage {number} weighs {min(unknown)!r}, which is no member")
            if stage.weights.keys() <= asked:
                raise ValueError(f"stage {number} asks no further member")
            if sum(stage.weights.values()) <= abs(stage.bias):
                raise ValueError(f"in stage {number}, no answers could outweigh the bias")
            asked.update(stage.weights)
        if unused := self.members.keys() - asked:
            raise ValueError(f"no stage weighs the member {min(unused)!r}")
        if self.stages[-1].margin:
            raise ValueError("the last stage has a margin, and no stage to pass on to")
        return self

    @property
    def rule(self) -> tuple[Stage, ...]:
        names = list(self.members)
        return tuple(
            Stage(tuple(map(names.index, s.weights)), tuple(s.weights.values()), s.bias, s.margin)
            for s in self.stages
        )


def read_judge_file(path: Path) -> JudgeFile:
    try:
        return JudgeFile.model_validate(tomllib.loads(read_text(path, 10 * MB)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: is not valid TOML: {error}") from None
    except ValidationError as error:
        # The value is left out of the message: it could be a key typed in the wrong place.
        first = error.errors()[0]
        where = ".".join(str(at + 1 if isinstance(at, int) else at) for at in first["loc"])
        cause = ": ".join(filter(None, [where, first["msg"].removeprefix("Value error, ")]))
        raise InputError(f"{path}: is not a judge file as `tune` writes it: {cause}") from None


def judge_file_text(file: JudgeFile, remarks: Sequence[str]) -> str:
    tables = file.model_dump(exclude_defaults=True)
    held_out = {kind: textwrap.fill(text, 96) for kind, text in tables.pop("held_out", {}).items()}
    stages = tables.pop("stages")
    parts = [
        "\n#\n".join(map(_comment, remarks)) + "\n",
        _toml(tables),
        _comment(
            "A member's signal runs from -1 (not met) to 1 (met). A criterion is met when the "
            "bias and the weighted signals add up to more than 0. A sum that is nearer to 0 than "
            "the margin goes on to the next stage."
        ),
        *(_stage_text(stage) for stage in stages),
        _comment(
            "Not for editing. Where a judge tuned without a task answers it otherwise, `score` "
            "sets that answer against your label."
        ),
        _toml({"held_out": held_out}),
    ]
    text = "\n".join(parts)
    return f"{text}\n{_SEAL}{digest(text)}\n"


def is_unedited(path: Path) -> bool:
    """By its text, since an endpoint or a comment is a person's work too."""
    text, _, seal = read_text(path, 10 * MB).rpartition(f"\n{_SEAL}")
    return seal.strip() == digest(text)


def _stage_text(stage: dict[str, Any]) -> str:
    weights = (f"weights.{_toml({name: weight})}" for name, weight in stage.pop("weights").items())
    return f"[[stages]]\n{''.join(weights)}{_toml(stage)}"


def _toml(table: dict[str, Any]) -> str:
    return tomli_w.dumps(table, multiline_strings=True)


def _comment(text: str) -> str:
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, 100, initial_indent="# ", subsequent_indent="# ")
