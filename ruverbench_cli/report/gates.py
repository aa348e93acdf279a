"""Gate outcomes, added to a command's document."""

from collections.abc import Sequence
from dataclasses import replace

from ruverbench_cli.analysis.gates import GateResult
from ruverbench_cli.report.document import Document, Note


def with_gates(document: Document, gates: Sequence[GateResult]) -> Document:
    if not gates:
        return document
    blocks = [*document.blocks, *map(gate_note, gates)]
    return replace(document, blocks=blocks, data=document.data | {"gates": gates})


def gate_note(gate: GateResult) -> Note:
    word, tone = ("PASS", "good") if gate.passed else ("FAIL", "bad")
    return Note(f"{word} {gate.gate}, {gate.subject}: {gate.message}", tone)
