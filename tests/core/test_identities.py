"""The hashes of format version 1, as commit 8982b95 gives them. Never change these values."""

from dataclasses import replace

import pytest

from ruverbench_cli.core import identities
from ruverbench_cli.core.cases import new_case
from ruverbench_cli.core.identities import criterion_hash
from ruverbench_cli.core.records import Criterion, Run
from ruverbench_cli.core.settings import Settings
from ruverbench_cli.core.work import Message, ToolCall, Work
from ruverbench_cli.judges.wording import style_wording

TURNS = (
    Message("user", "Hi"),
    Message("assistant", "Ok", "Hm", (ToolCall("ls", "{}", "1"),)),
    Message("tool", "a.py", tool_name="ls", tool_call_id="1"),
)
WORK = Work("Task", TURNS, "[]")
CRITERION = Criterion("c1", "Lists files", "tools", 2.0, False, "Schema")
CASE = new_case("t1", (CRITERION,), lambda: WORK, WORK)
RUN = Run("d", "s", "m", "", "standard", "p", 2, 3, 1.0, "")


def test_version_1_values():
    unsorted = {"b": 1, "a": 2}
    assert identities.output_hash(WORK) == "323533461256c2cb"
    assert identities.input_hash(WORK) == "39e07fe199a8c2d1"
    assert identities.criterion_hash(CRITERION) == "e6c5cc4dbd46c973"
    assert identities.rubric_digest([CASE]) == "b2afef18592fcdbc"
    assert identities.label_fingerprint(CASE.label_hash, CRITERION) == "f0cf8a022"
    assert identities.request_hash(RUN, CASE, [CRITERION]) == "d02f7c5489016bbc"
    assert identities.run_hash(RUN) == "8a85eb8be9ec28c6"
    assert identities.generator_hash(Settings(model="m", extra_body=unsorted)) == "f47254dc6eed12fc"
    assert identities.generation_hash("g", Work(TURNS), [unsorted]) == "78aef5d8e86b97bf"


@pytest.mark.parametrize(
    ("style", "value"),
    [
        ("standard", "7c18c0efcd8c94ca"),
        ("strict", "6ebe024e2787dd75"),
        ("semantic", "09a7d426db9603a6"),
        ("evidence_first", "7e16e1c5be207547"),
    ],
)
def test_version_1_wording(style, value):
    assert style_wording(style, as_paper=True).hash == value


def test_a_criterion_is_identified_by_what_the_judge_sees():
    seen = [replace(CRITERION, **{name: "x"}) for name in ("text", "source", "when", "guidance")]
    assert len({criterion_hash(criterion) for criterion in [CRITERION, *seen]}) == 5
    unseen = replace(CRITERION, id="x", category="x", points=5, prohibition=True, required=True)
    assert criterion_hash(unseen) == criterion_hash(CRITERION)


def test_who_spoke_is_part_of_an_output():
    delegated = replace(WORK, output=(replace(TURNS[0], subagent="a"), *TURNS[1:]))
    assert identities.output_hash(delegated) != CASE.output_hash


def test_context_needs_new_verdicts_but_no_new_labels():
    work = replace(WORK, context=(("reference", "a.py"),))
    case = new_case("t1", (CRITERION,), lambda: work, work)
    assert case.output_hash != CASE.output_hash
    assert case.label_hash == CASE.label_hash


def test_a_record_cannot_be_hashed_by_its_layout():
    with pytest.raises(TypeError):
        identities.digest(WORK)
