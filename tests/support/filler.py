"""Filler outputs beside the release's real criteria and labels, which are all that it ships small.

A score obtained on filler says nothing about a judge.
"""

import json
import random
import re
import shutil
from pathlib import Path

BENCHMARK = Path("data/benchmark")
MARKER = re.compile(r"\[\[case (.+?)\]\]")
_WORDS = re.findall(r"\w+", "the agent reads a file then edits it and runs tests before it reports")


def filler(seed, size):
    return " ".join(random.Random(seed).choices(_WORDS, k=size // 5))


def trajectory(case_id, size):
    """A record in the release's shape, of about `size` bytes, none of which the protocol clips."""
    messages = [
        {"role": "system", "content": [{"type": "text", "text": "You are a coding agent."}]},
        {"role": "user", "content": f"[[case {case_id}]]"},
    ]
    for step in range(max(1, size // 4200)):
        call = {"name": "Read", "arguments": {"file_path": f"/app/{step}.py"}}
        text = filler(f"{case_id} {step}", min(size, 4000))
        messages.append({"role": "assistant", "content": text[:100], "tool_calls": [call]})
        messages.append({"role": "tool", "tool_name": "Read", "content": text})
    tools = [{"type": "function", "function": {"name": "Read", "description": "Reads a file."}}]
    return {"meta": {"session_id": case_id}, "tools": tools, "messages": messages}


def with_filler_outputs(release, target, report_size=300, trajectory_size=300):
    """A copy of the release at `target`, with filler for its two files of judged outputs."""
    shutil.copytree(release, target, copy_function=shutil.copyfile)
    for folder in [target, *filter(Path.is_dir, target.rglob("*"))]:
        folder.chmod(0o755)
    folder = target / BENCHMARK
    reports = [
        {
            "id": task["id"],
            "question": task["question"],
            "response": f"[[case {task['id']}]] {filler(task['id'], report_size)}",
        }
        for task in json.loads((folder / "deepresearch_dataset.json").read_bytes())
    ]
    (folder / "deepresearch_responses.json").write_text(json.dumps(reports))
    with (folder / "agenticcoding_trajectories.jsonl").open("w") as file:
        for line in (folder / "agenticcoding_dataset.jsonl").read_bytes().splitlines():
            record = trajectory(json.loads(line)["instance_id"], trajectory_size)
            file.write(json.dumps(record) + "\n")
    return target


def gold_labels(release):
    """Read apart from the product's loaders: `(met, the annotator's reason)` by pair of ids."""
    gold = {}
    for task in json.loads((release / BENCHMARK / "deepresearch_labels.json").read_bytes()):
        for index, point in enumerate(task["result"]["coverage_results"]):
            gold[task["id"], str(index)] = (point["covered"], "")
    coding = json.loads((release / BENCHMARK / "agenticcoding_labels.json").read_bytes())
    for task in coding["results"]:
        groups = [group for group in task.values() if isinstance(group, dict)]
        for check in (check for group in groups for check in group["checks"]):
            label = (check["result"] == "success", check["description"])
            gold[task["instance_id"], check["check_id"]] = label
    return gold
