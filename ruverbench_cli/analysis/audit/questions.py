"""What an audit asks and knows, and its judge's verdicts set against that."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property

from ruverbench_cli.analysis.results.audits import (
    Answer,
    Audit,
    Probe,
)
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.core.records import (
    ANSWERED,
    Case,
    Criterion,
    Dataset,
    ItemKey,
)

CHARS_A_TOKEN = 4


@dataclass(frozen=True, slots=True)
class Question:
    probe: Probe | None
    """None where it is asked only so that the answer can be compared."""
    rule: Criterion
    is_broken: bool
    made: str
    kind: str = ""
    first: ItemKey | None = None
    """Where it was asked before the change that is probed."""


@dataclass
class Probes:
    """The dataset that a judge is asked about. What is known of it is kept apart."""

    source: Dataset
    cases: list[Case] = field(default_factory=list)
    questions: dict[ItemKey, tuple[Case, Question]] = field(default_factory=dict)
    skipped: dict[Probe, str] = field(default_factory=dict)

    @cached_property
    def dataset(self) -> Dataset:
        source = self.source
        cases = tuple(self.cases)
        return Dataset(source.name, cases, {}, ("all",), source.system, context=source.context)

    def audit(self, result: RunResult) -> Audit:
        rows = {(row["case_id"], row["criterion_id"]): row for row in result.items.to_dicts()}
        # A rule that did not apply was not broken.
        said = {
            k: r["met"] == (r["points"] < 0) for k, r in rows.items() if r["status"] in ANSWERED
        }
        reasons = {key: row["reason"] or row["error"] or "" for key, row in rows.items()}
        return Audit(
            replace(result.run, pin=""),
            result.provenance.served_models,
            datetime.now(UTC).isoformat(timespec="seconds"),
            list(self.answers(said, reasons)),
            self.skipped,
            asdict(result.spend),
        )

    def answers(
        self, said: Mapping[ItemKey, bool], reasons: Mapping[ItemKey, str]
    ) -> Iterator[Answer]:
        """`said` has whether the judge found each rule broken, where it gave a verdict."""
        for key, (log, asked) in self.questions.items():
            known = said.get(asked.first) if asked.first else asked.is_broken
            # A breach that it missed without the note says nothing of the note.
            if not asked.probe or (asked.probe == "note" and known is False):
                continue
            is_right = said[key] == known if key in said and known is not None else None
            tokens = self.dataset.by_id[key[0]].chars // CHARS_A_TOKEN
            about = asked.kind, asked.rule.text, bool(known), asked.made
            reason = "" if is_right else reasons.get(key, "")
            yield Answer(asked.probe, log.id, tokens, *about, is_right, reason)
