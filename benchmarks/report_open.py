"""How long a report of the whole benchmark takes to open in headless Chromium.

    python -m benchmarks.report_open RELEASE_DIR [--judges N]

The criteria and labels are the release's. The outputs are filler of the real ones' size, and the
verdicts are random, so the scores in this report mean nothing.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.browser import chromium, watched_page
from tests.support.filler import filler, gold_labels, with_filler_outputs

REPEATS = 5
# Playwright's own waits poll ever more slowly, and would add their pauses to the time.
UNTIL_DRAWN = """async (selector) => {
    while (!document.querySelector(selector)) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
}"""


def write_verdicts(path: Path, release: Path, judges: int) -> None:
    chance, gold = random.Random(0), gold_labels(release)
    with path.open("w") as file:
        for judge in range(judges):
            for (case_id, criterion_id), (met, _) in gold.items():
                line = {"judge": f"judge-{judge}", "case_id": case_id, "criterion_id": criterion_id}
                line |= {"met": met == (chance.random() < 0.85)}
                print(json.dumps(line | {"reason": filler(chance.random(), 300)}), file=file)


def time_opening(report: Path) -> dict[str, float]:
    """In seconds, in a new browser. The page is open once the explorer shows its first output."""
    with chromium() as browser, watched_page(browser) as page:
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        start = time.perf_counter()
        page.goto(report.as_uri())
        page.evaluate(UNTIL_DRAWN, "[aria-busy=false]")
        opened = time.perf_counter() - start
        metrics = {
            m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]
        }
        start = time.perf_counter()
        page.select_option("#category", "tools")
        page.evaluate(UNTIL_DRAWN, "#work .turn")
        return {
            "opening the page": opened,
            "its main thread's CPU time": metrics["TaskDuration"],
            "filtering and opening a trajectory": time.perf_counter() - start,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the opening of a whole-benchmark report.")
    parser.add_argument("release", type=Path, help="a folder laid out like the release")
    parser.add_argument("--judges", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        log, report = Path(name, "verdicts.jsonl"), Path(name, "report.html")
        release = with_filler_outputs(arguments.release, Path(name, "release"), 28_000, 200_000)
        write_verdicts(log, release, arguments.judges)
        command = ["report", log, "--data-dir", release, "--out", report]
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "ruverbench_cli", *command], check=True)
        print(f"written in {time.perf_counter() - start:.1f} s")
        timings = [time_opening(report) for _ in range(REPEATS)]
        for step in timings[0]:
            seconds = [timing[step] for timing in timings]
            median = statistics.median(seconds)
            print(f"{step}: {median:.2f} s (median of {REPEATS}; most {max(seconds):.2f})")


if __name__ == "__main__":
    main()
