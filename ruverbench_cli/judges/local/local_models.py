"""Which judge `local` and `local:NAME` stand for."""

import orjson
from pydantic import ValidationError

from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.judges.local.hub import Repository, find_source
from ruverbench_cli.judges.local.language_model import Calibration, LanguageModelJudge
from ruverbench_cli.judges.local.t5_judge import FLAN_T5, T5Judge
from ruverbench_cli.judges.local.weights import Checkpoint, published_weights

DEFAULT_MODEL = "ibm-granite/granite-3.3-2b-instruct"
DEFAULT_COMMIT = "707f574c62054322f6b5b04b6d075f0a8f05e0f0"
DEFAULT_WEIGHTS = Checkpoint(Repository(DEFAULT_MODEL), DEFAULT_COMMIT)
DEFAULT_CALIBRATION = Calibration(threshold=-1.25, scale=4.3)
"""From `benchmarks/local_judge/tune.py`."""


def local_judge(name: str) -> LanguageModelJudge | T5Judge:
    """It fetches no weights: at most a `config.json`, to tell what kind of model this is."""
    if name in {"", DEFAULT_MODEL}:
        return LanguageModelJudge(DEFAULT_WEIGHTS, DEFAULT_CALIBRATION)
    if name == FLAN_T5:
        return T5Judge(name)
    if name.lower().endswith(".gguf"):
        return LanguageModelJudge(published_weights(name))
    source = find_source(name)
    config = source.fetch("config.json").read_bytes()
    try:
        kind = orjson.loads(config)["model_type"]
    except (LookupError, TypeError, ValueError) as error:
        raise UsageError(f"The config.json of {name} does not give a model_type.") from error
    if kind in ("t5", "mt5"):
        return T5Judge(name)
    from ruverbench_cli.judges.local.conversion import ConvertibleConfig  # slow to import

    try:
        ConvertibleConfig.model_validate_json(config)
    except ValidationError as error:
        raise UsageError(
            f"{name} cannot be converted here, because of the {error.errors()[0]['loc'][0]} in its "
            "config.json. Give a GGUF file of it: local:FILE.gguf or local:OWNER/REPO/FILE.gguf."
        ) from error
    weights = Checkpoint(source)
    is_default = isinstance(source, Repository) and weights.revision == DEFAULT_WEIGHTS.revision
    return LanguageModelJudge(weights, DEFAULT_CALIBRATION if is_default else None)
