"""How fast secrets are masked, and what is masked in sessions that hold none.

Exits with 1 if a target is missed.

    python -m benchmarks.masking SESSIONS_DIR
"""

import argparse
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.performance.harness import Figures
from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.masking.masker import Masker
from ruverbench_cli.core.masking.patterns import MASK
from ruverbench_cli.inputs.previews import preview

SMALL_CASE = [
    "What is the capital of France? " * 3,
    "The capital of France is Paris. " * 3,
    "Paris",
]


def texts_of(session: Path) -> list[str]:
    texts = []
    for case in preview(session).cases:
        output = work_of(case).output or ()
        if isinstance(output, str):
            texts.append(output)
            continue
        for message in output:
            texts += [message.text, message.reasoning]
            texts += [call.arguments for call in message.tool_calls]
    return texts


def seconds_to_mask(cases: Sequence[Sequence[str]]) -> float:
    """The best of several rounds, so without compiling the patterns."""
    rounds = []
    for _ in range(7):
        start = time.process_time()
        for texts in cases:
            Masker().mask(texts)
        rounds.append(time.process_time() - start)
    return min(rounds)


def masks_in(texts: Sequence[str]) -> dict[str, str]:
    """Each mask, with what stands before its first use."""
    text = "\n".join(Masker().mask(texts))
    masks: dict[str, str] = {}
    for mask in re.finditer(MASK, text):
        masks.setdefault(mask[0], text[max(0, mask.start() - 40) : mask.start()])
    return masks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions", type=Path, help="a folder of agents' logs")
    paths = sorted(parser.parse_args().sessions.glob("*.jsonl*"))
    sessions, figures, false_masks = [texts_of(path) for path in paths], Figures(), 0
    for path, texts in zip(paths, sessions, strict=True):
        masks = masks_in(texts)
        false_masks += len(masks)
        print(f"{path.name}: {len(masks)}")
        for mask, before in masks.items():
            print(f"    {mask} after {before!r}")
    megabytes = sum(len(text.encode()) for texts in sessions for text in texts) / 1e6
    figures.add("MB of text", megabytes)
    figures.add("MB a second", megabytes / seconds_to_mask(sessions), least=100)
    figures.add("distinct masks a session", false_masks / len(sessions), most=1)
    small = seconds_to_mask([SMALL_CASE] * 1000) * 1000
    figures.add("microseconds for a case of 200 characters", small, most=50)
    sys.exit(any(row.get("met") is False for row in figures.rows.values()))


if __name__ == "__main__":
    main()
