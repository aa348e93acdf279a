"""Which model answers to a judge's name. Another served model makes another run.

The first one in a log has the judge's plain run, since no call can name it beforehand. The runs of
any other have its name as their `pin`.
"""

from dataclasses import dataclass, field, replace

import polars as pl

from ruverbench_cli.core.records import ANSWERED, PANEL, TUNED, Dataset, Run
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.judges.judge import Judge, ModelJudge
from ruverbench_cli.runs.lines import SERVED_AS, SERVED_SEPARATOR, Row

_JUDGE = ("judge", "alias", "prompt_hash")
SERVED_FIELDS = (*_JUDGE, "pin", "served_model", "endpoint")
"""What tells who gave an answer."""
SERVED_COLUMNS = (*SERVED_FIELDS, "status", "prompt_style", "reused", "exact")
_IS_MODELS_ANSWER = (
    pl.col("status").is_in(ANSWERED)
    & ~pl.col("exact")
    & (pl.col("prompt_style") != TUNED)
    & ~pl.col("served_model").str.contains(SERVED_AS, literal=True)
    & ~pl.col("prompt_hash").is_in(["", PANEL])
)
_UNNAMED = "unnamed"
_PROVIDERS_URLS = ("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL")
"""These may be set for other programs, and so do not configure the judge."""


@dataclass
class ServedModels:
    """What a log knows of them."""

    asked: dict[str, str | None] = field(default_factory=dict)
    """By address, what it said when asked. None where it has just changed, and must be again."""
    _firsts: dict[tuple[str, ...], str] = field(default_factory=dict)
    _others: dict[tuple[str, ...], set[str]] = field(default_factory=dict)
    _lasts: dict[str, str] = field(default_factory=dict)
    """By address, and by the model's name alone."""
    _ever: dict[str, set[str]] = field(default_factory=dict)
    """By address."""

    def with_pins(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Takes note of a log's next lines. Shards that met different models are told apart."""
        answers = lines.filter(_IS_MODELS_ANSWER).select(*SERVED_FIELDS, "reused")
        kinds = answers.drop("reused").unique(maintain_order=True).to_dicts()
        for kind in kinds:
            if (pin := self.pin_of(kind)) != kind["pin"]:
                is_kind = pl.all_horizontal(pl.col(name) == kind[name] for name in SERVED_FIELDS)
                pinned = pl.when(is_kind, _IS_MODELS_ANSWER).then(pl.lit(pin)).otherwise("pin")
                lines = lines.with_columns(pin=pinned)
        for kind in (
            answers.filter(~pl.col("reused")).unique(keep="last", maintain_order=True).to_dicts()
        ):
            self.note(kind)
        return lines

    def pin_of(self, answer: Row) -> str:
        """Of the run that an answer belongs to."""
        judge, model = tuple(answer[name] for name in _JUDGE), answer["served_model"] or _UNNAMED
        others = self._others.setdefault(judge, set())
        if (
            answer["pin"] == model
            or model in others
            or self._firsts.setdefault(judge, model) != model
        ):
            others.add(model)
            return str(model)
        return ""

    def note(self, answer: Row, unless_known: bool = False) -> None:
        """That this is the latest."""
        address, model = _address(answer["judge"], answer["endpoint"]), answer["served_model"]
        self._ever.setdefault(address, set()).add(model or _UNNAMED)
        for place in answer["judge"], address:
            if not (unless_known and place in self._lasts):
                self._lasts[place] = model or _UNNAMED

    def is_of_another_model(self, run: Run, settings: Settings) -> bool:
        """Whether the configured endpoint is not known to serve the model that made this run."""
        address = _address(run.judge, settings.shown_endpoint)
        model, known = run.pin or self._firsts.get(_key(run)), self._ever.get(address, set())
        # Imported results and older logs do not say where they are from.
        is_placeless = model in self._ever.get(_address(run.judge, ""), ())
        if _key(run) not in self._others or is_placeless or self.asked.get(address) == model:
            return False
        is_set = settings.origins.get("base_url", "") not in {"", *_PROVIDERS_URLS}
        return model not in known and bool(known or address in self.asked or is_set)

    def learn(self, judge: ModelJudge, served_model: str | None) -> None:
        self.asked[_address_of(judge)] = None if served_model is None else served_model or _UNNAMED

    def must_ask(self, judge: ModelJudge) -> bool:
        """Whether there are answers to reuse, and the log cannot tell if they are this model's."""
        is_known = _key(judge.identity) in self._others
        return bool(judge.model.endpoint) and is_known and self.at_address(judge) is None

    def run(self, judge: Judge, dataset: Dataset) -> Run:
        """That of the model which its address serves, as far as that is known."""
        pins = {asker.identity.judge_name: self._pin(asker) for asker in judge.askers}
        if judge.is_composite:
            pins = {name: f"{name}{SERVED_AS}{pin}" for name, pin in pins.items() if pin}
        return replace(judge.run(dataset), pin=SERVED_SEPARATOR.join(pins.values()))

    def _pin(self, judge: ModelJudge) -> str:
        key, model = _key(judge.identity), self.at_address(judge)
        model = model or self._lasts.get(judge.identity.judge, "")
        if model in self._others.get(key, ()):
            return model
        return "" if self._firsts.get(key, model) == model else model

    def at_address(self, judge: ModelJudge) -> str | None:
        address = _address_of(judge)
        return self.asked.get(address, self._lasts.get(address))


def _key(run: Run) -> tuple[str, ...]:
    return tuple(getattr(run, name) for name in _JUDGE)


def _address_of(judge: ModelJudge) -> str:
    return _address(judge.identity.judge, judge.model.endpoint or "")


def _address(model: str, endpoint: str) -> str:
    return f"{model} at {endpoint}"
