"""Which judge a model's name stands for."""

import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from ruverbench_cli.core.config import is_from_file, is_judge_file
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.records import CHECKS
from ruverbench_cli.core.settings import VERDICT_SETTINGS, Settings
from ruverbench_cli.judges.chat import ChatJudge
from ruverbench_cli.judges.combining import Votes
from ruverbench_cli.judges.embedded import LEXICAL, LOCAL, Assessor, EmbeddedJudge
from ruverbench_cli.judges.judge import CheckJudge, Judge
from ruverbench_cli.judges.judge_file import read_judge_file
from ruverbench_cli.judges.lexical import WordOverlap
from ruverbench_cli.judges.parts import PartsJudge
from ruverbench_cli.judges.tuned import TunedJudge

_ENGINE_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub", "tqdm")


def require_engine() -> None:
    if not all(map(find_spec, _ENGINE_PACKAGES)):
        raise UsageError(
            "The local judge is not installed. Either name an endpoint's model with --model or "
            "JUDGE_MODEL, or install the local judge: pip install 'ruverbench[local]'"
        )


def _chat(settings: Settings) -> Judge:
    return ChatJudge(settings) if settings.as_paper else PartsJudge(settings)


def _lexical(settings: Settings) -> Judge:
    return EmbeddedJudge(settings, WordOverlap)


def _local(settings: Settings) -> Judge:
    return EmbeddedJudge(settings, partial(_local_assessor, settings.model or ""))


def _local_assessor(name: str) -> Assessor:
    """The default judge needs no engine until some criterion is for it."""
    require_engine()
    from ruverbench_cli.judges.local.language_model import local_judge  # slow to import

    return local_judge(name.partition(":")[2])


KINDS: dict[str, Callable[[Settings], Judge]] = {
    CHECKS: CheckJudge,
    LEXICAL: _lexical,
    rf"{LOCAL}(:.*)?": _local,
}
"""By a pattern for the whole name. Any other name is a chat model's."""


def open_judge(settings: Settings, draws_all: bool = False) -> Judge:
    """The judge that `model` names: a model, or a file that `tune` wrote."""
    if not is_judge_file(settings.model):
        return plain_judge(settings, draws_all)
    path = Path(settings.model or "")
    if fixed := sorted(settings.flags.keys() & VERDICT_SETTINGS):
        raise UsageError(f"{path} sets {fixed[0]} for each of its members; edit the file instead")
    is_found = is_from_file(settings.origins.get("model", ""))
    return TunedJudge(path, read_judge_file(path), settings.flags, plain_judge, is_found=is_found)


def under_protocol(judge: Judge, as_paper: bool) -> Judge:
    """The same judge, as it asks about RuVerBench's domains or about a user's own tasks."""
    if judge.settings.as_paper == as_paper:
        return judge
    if isinstance(judge, TunedJudge):
        return judge.twin
    return plain_judge(judge.settings.but(as_paper=as_paper), judge.draws_all)


def plain_judge(settings: Settings, draws_all: bool = False) -> Judge:
    """Any but a tuned one."""
    if is_judge_file(settings.model):
        raise UsageError(f"{settings.model}: is a tuned judge; only a model can be used here")
    if settings.model is None:
        has_url = settings.origins.get("base_url", "OPENAI_BASE_URL") != "OPENAI_BASE_URL"
        if has_url or settings.provider != "openai":
            raise UsageError("An endpoint is set but no model; give --model or set JUDGE_MODEL.")
        settings = settings.but(model=LOCAL)
    judge = _kind(settings.model or "")(settings)
    return Votes(judge, draws_all) if judge.settings.votes > 1 else judge


def is_default(judge: Judge) -> bool:
    """Whether it runs only because no model was set."""
    return judge.identity.judge == LOCAL and "model" not in judge.settings.origins


def is_chat_model(name: str) -> bool:
    """As opposed to a judge, which cannot write a response or guidance."""
    return _kind(name) is _chat


def _kind(name: str) -> Callable[[Settings], Judge]:
    return next((kind for pattern, kind in KINDS.items() if re.fullmatch(pattern, name)), _chat)
