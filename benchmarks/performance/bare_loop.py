"""The yardstick: ready-made prompts through the `openai` package, each verdict appended to a file.

Arguments: PROMPTS URL CONCURRENCY OUT
"""

import asyncio
import json
import sys
from pathlib import Path

from openai import AsyncOpenAI


async def main(prompts: Path, url: str, concurrency: int, out: Path) -> None:
    cases = map(json.loads, prompts.read_bytes().splitlines())
    calls = (case["shared"] + ending for case in cases for ending in case["endings"])

    async def worker() -> None:
        for prompt in calls:
            reply = await client.chat.completions.create(
                model="scripted", messages=[{"role": "user", "content": prompt}], temperature=0
            )
            verdict = json.loads(reply.choices[0].message.content or "")
            print(json.dumps(verdict), file=log, flush=True)

    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        with out.open("w") as log:
            await asyncio.gather(*(worker() for _ in range(concurrency)))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])))
