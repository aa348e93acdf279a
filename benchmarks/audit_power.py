"""How often `audit` passes a simulated judge that errs at random, on probes from real logs."""

import argparse
from collections import Counter
from pathlib import Path
from random import Random

from ruverbench_cli.analysis.audit.probes import DEFAULT_SIZE, Probes, draw_probes
from ruverbench_cli.analysis.results.audits import Audit
from ruverbench_cli.benchmark.catalog import load_tasks
from ruverbench_cli.benchmark.release import checklist_named
from ruverbench_cli.core.records import Run

ERROR_RATES = (0.0, 0.03, 0.05, 0.1, 0.15, 0.2, 0.3)


def outcome(probes: Probes, error_rate: float, dice: Random) -> str:
    said = {
        key: asked.is_broken != (dice.random() < error_rate)
        for key, (_, asked) in probes.questions.items()
    }
    return Audit(Run(), (), "", list(probes.answers(said, {})), probes.skipped, {}).outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--checklist", type=Path, default=Path("starter"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--judges", type=int, default=100, help="for each seed")
    options = parser.parse_args()
    dataset = load_tasks(None, options.logs, checklist_named(options.checklist))
    counts: dict[float, Counter[str]] = {rate: Counter() for rate in ERROR_RATES}
    for seed in range(options.seeds):
        probes, dice = draw_probes(dataset, DEFAULT_SIZE, seed, shows_images=True), Random(seed)
        for rate, own in counts.items():
            own.update(outcome(probes, rate, dice) for _ in range(options.judges))
    for rate, own in counts.items():
        shares = (f"{name} {count / own.total():.1%}" for name, count in own.most_common())
        print(f"errs on {rate:.0%}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
