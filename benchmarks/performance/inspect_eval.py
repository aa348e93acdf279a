"""The same ready-made prompts as an Inspect eval. Run it with a Python that has `inspect-ai`.

Its display and live view are off, and enough samples are alive to keep every connection busy.
Its log of samples stays on, since that is what it resumes and rescores from.

Arguments: PROMPTS URL CONCURRENCY OUT
"""

import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from inspect_ai.scorer import includes


def main(prompts: Path, url: str, concurrency: int, out: str) -> None:
    samples = [
        Sample(input=case["shared"] + ending, target='"met":true')
        for case in map(json.loads, prompts.read_bytes().splitlines())
        for ending in case["endings"]
    ]
    (log,) = inspect_ai.eval(
        inspect_ai.Task(dataset=samples, scorer=includes()),
        model=get_model("openai-api/loopback/scripted", base_url=url, api_key="none"),
        temperature=0,
        max_connections=concurrency,
        max_samples=2 * concurrency,
        display="none",
        log_dir=out,
        log_realtime=False,
        log_model_api=False,
        ctl_server=False,
    )
    if log.status != "success":
        sys.exit(str(log.error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4])
