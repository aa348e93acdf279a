"""Responses as folders of logs, as attempts, and in files with other fields."""

import gzip
import json
from pathlib import Path

import pytest

from ruverbench_cli.benchmark.catalog import load_judgeable, load_tasks, narrow
from ruverbench_cli.benchmark.release import Release
from ruverbench_cli.core.cases import work_of
from ruverbench_cli.core.errors import InputError, UsageError
from ruverbench_cli.inputs.assembly import system_name
from tests.support.files import write, write_jsonl


def log(answer="Done", question="Fix it"):
    turns = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    return json.dumps({"messages": turns})


def session(name, answer="Done"):
    return "".join(
        json.dumps({"type": turn["role"], "sessionId": name, "message": turn}) + "\n"
        for turn in json.loads(log(answer))["messages"]
    )


def task_file(*ids, **fields):
    tasks = [{"id": name, "input": "q", "criteria": ["x"]} | fields for name in ids]
    return Path(write_jsonl("t.jsonl", tasks))


def graded(dataset):
    return {case.id: case.output_hash is not None for case in dataset.cases}


def with_checklist(responses, **more):
    return load_tasks(None, Path(responses), write("rules.md", "- Says done\n"), **more)


def test_a_folder_is_a_task_a_log():
    for name in ("a.traj.json", "x.trajectory.json", "task-1.2.json", "sub/b.json", ".hidden.json"):
        write(f"logs/{name}", log(name))
    write("logs/t.jsonl.gz", gzip.compress(session("s1").encode()))
    dataset = with_checklist("logs")
    assert set(dataset.by_id) == {"a", "x", "task-1.2", "t", "sub/b"}
    assert (dataset.name, dataset.system, dataset.tasks_path) == ("rules.md", "logs", None)
    work = work_of(dataset.by_id["a"])
    assert (work.input, [turn.text for turn in work.output]) == (
        "Fix it",
        ["Fix it", "a.traj.json"],
    )


def test_a_system_is_named_by_its_folder_or_stem():
    assert system_name(Path()) == Path.cwd().name
    assert system_name(write("v1.2/a.json", "").parent) == "v1.2"
    assert system_name(Path("new.jsonl.gz")) == "new"


def test_our_own_files_in_the_folder_are_not_tasks(caplog):
    write("logs/a.json", log())
    write("logs/README.md", "Notes")
    write("logs/labels.csv", "case_id,criterion_id,label\n")
    write_jsonl("logs/predictions.jsonl", [{"v": 1, "case_id": "a", "criterion_id": "r1"}])
    dataset = load_tasks(None, Path("logs"), write("logs/rules.json", '["Says done"]'))
    assert list(dataset.by_id) == ["a"]
    (warning,) = caplog.messages
    assert warning.endswith("README.md, labels.csv, predictions.jsonl, rules.json")


def test_a_bad_file_leaves_its_task_ungraded(cli, caplog):
    for number in range(8):
        write(f"logs/stray{number}.json", log())
    write("logs/good.json", log())
    write("logs/torn.json", log()[:-9])
    write("logs/twice.json", log())
    write("logs/twice.traj.json", log("Other"))
    tasks = task_file("good", "torn", "twice")
    assert graded(load_tasks(tasks, Path("logs"))) == {"good": True, "torn": False, "twice": False}
    assert "torn.json" in caplog.messages[0]
    assert "twice.traj.json: has the id 'twice', as logs/twice.json does" in caplog.messages[1]
    cli("judge", "--tasks", tasks, "--responses", "logs", "--model", "lexical", code=3)


def test_validate_refuses_a_bad_file(cli):
    write("logs/good.json", log())
    assert cli("validate", "logs", "--checklist", write("r.md", "- x"), "--json").json["valid"]
    write("logs/config.json", '{"seed": 1}')
    assert graded(with_checklist("logs")) == {"config": False, "good": True}
    assert "error: logs/config.json" in cli("validate", "logs", code=1).out


def test_a_subfolder_named_as_a_task_holds_its_attempts():
    for name in ("a/1.json", "a/10.json", "a/2.json", "b.json", "c/x.json"):
        write(f"logs/{name}", log(name))
    dataset = load_tasks(task_file("a", "b", "c"), Path("logs"))
    assert list(dataset.by_id) == ["a", "a#2", "a#10", "b", "c#x"]
    assert list(narrow(dataset, 1).by_id) == ["a", "a#2", "a#10"]
    assert list(narrow(dataset, shard=(2, 2)).by_id) == ["b"]


def test_reports_in_a_folder_are_text():
    write("out/a.md", "# Report\n")
    write("out/notes.md", "Not a task")
    (case,) = load_tasks(task_file("a"), Path("out")).cases
    assert work_of(case).output == "# Report\n"


def test_one_log_goes_by_its_own_id():
    assert list(with_checklist(write("a.jsonl", session("s1"))).by_id) == ["s1"]
    assert list(with_checklist(write("a.json", log())).by_id) == ["a"]
    both = write("a.jsonl", session("s1") + session("s2", "Other"))
    assert work_of(load_tasks(task_file("s1", "s2"), both).by_id["s2"]).output[-1].text == "Other"
    write("logs/a.jsonl", both.read_text())
    assert list(with_checklist("logs").by_id) == ["s1", "s2"]


def test_a_log_that_changes_is_noticed():
    write("logs/a.json", log())
    (case,) = with_checklist("logs").cases
    write("logs/a.json", log())
    assert work_of(case).output
    write("logs/a.json", log("Dune"))
    with pytest.raises(InputError, match="changed while it was in use"):
        work_of(case)


def test_attempts(cli):
    lines = [{"id": "a", "response": "x"}, {"id": "a", "attempt": "2.0", "response": "y"}]
    dataset = load_tasks(task_file("a"), Path(write_jsonl("r.jsonl", lines)))
    assert [(c.id, work_of(c).output) for c in dataset.tasks["a"]] == [("a", "x"), ("a#2", "y")]
    write_jsonl("r.jsonl", [*lines, lines[0] | {"attempt": 1}])
    assert (
        "r.jsonl:3: duplicate id 'a'"
        in cli("validate", "t.jsonl", "--responses", "r.jsonl", code=1).out
    )


def test_an_attempt_that_tells_nothing_apart_keeps_the_tasks_id():
    responses = write_jsonl("r.jsonl", [{"id": "a", "attempt": 3, "response": "x"}])
    assert graded(load_tasks(task_file("a"), Path(responses))) == {"a": True}


def test_the_last_generated_line_of_each_attempt_stands():
    line = {"id": "a", "request_hash": "h", "status": "ok"}
    lines = [line | {"response": "old"}, line | {"attempt": 2, "response": "two"}]
    responses = Path(write_jsonl("r.jsonl", [*lines, line | {"attempt": 1, "response": "new"}]))
    assert [work_of(c).output for c in load_tasks(task_file("a"), responses).cases] == [
        "new",
        "two",
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("r.csv", "id,answer,response\na,ref,x\nb,ref,\n"),
        ("r.json", '[{"id":"a","answer":"ref","response":"x"},{"id":"b","answer":"ref"}]'),
        ("r.json", '[{"id":"b","answer":"ref"},{"id":"a","response":"x"}]'),
        ("r.json", '[{"id":"a","response":"x"},{"id":"b","answer":"ref","response":NaN}]'),
        ("r.json", '[{"id":"a","output":"x"},{"id":"b","output":" "}]'),
        ("r.yaml", '- {id: a, answer: x}\n- {id: b, answer: ""}'),
    ],
)
def test_a_blank_response_is_counted_and_nothing_takes_its_place(name, text, caplog):
    dataset = load_tasks(task_file("a", "b"), write(name, text))
    assert [work_of(case).output for case in dataset.cases] == ["x", None]
    assert "blank responses, which are not graded: 1" in caplog.text


def test_two_candidates_for_the_response_are_refused_once():
    responses = write("r.csv", "id,Output,Answer\na,x,ref\nb,,ref\n")
    with pytest.raises(InputError, match=r"^r.csv:2: both 'output' and 'answer' could be [^\n]*$"):
        load_tasks(task_file("a", "b"), responses)


def test_a_field_that_names_a_file(caplog):
    write("run/logs/a.traj.json", log())
    lines = [{"id": "a", "response_file": "logs/a.traj.json"}, {"id": "b", "output_file": "no.md"}]
    dataset = load_tasks(task_file("a", "b"), Path(write_jsonl("run/r.jsonl", lines)))
    assert graded(dataset) == {"a": True, "b": False}
    assert "run/no.md" in caplog.text
    (case,) = load_tasks(
        write("run/t.csv", "id,input,desc,output_file\na,q,x,logs/a.traj.json")
    ).cases
    assert case.output_hash == dataset.cases[0].output_hash


def test_a_path_as_an_output_is_warned_of(caplog):
    load_tasks(task_file("a", "b", output="logs/run1.traj"))
    (warning,) = caplog.messages
    assert "looks like a path" in warning
    assert "'output_file' (2 like this in all)" in warning


def test_a_conversation_inside_a_string_is_warned_of(caplog):
    load_tasks(task_file("a", output='{"fee": 3, "messages": []}'))
    assert not caplog.messages
    load_tasks(task_file("a", output='[{"role": "assistant", "content": "Done."}]'))
    (warning,) = caplog.messages
    assert "reads it as raw JSON" in warning


def test_records_are_tasks_with_their_own_input_and_context():
    lines = [{"id": "a", "question": "Fee?", "response": "3", "answer": "4"}]
    (case,) = with_checklist(write_jsonl("r.jsonl", lines), context=["answer"]).cases
    work = work_of(case)
    assert (work.input, work.output, work.context) == ("Fee?", "3", (("answer", "4"),))


def test_context_changes_what_is_judged_but_no_label(caplog):
    task = {"input": "q", "output": "a", "criteria": ["x"]}
    tasks = Path(write_jsonl("t.jsonl", [task | {"id": 1, "Reference": [4]}, task | {"id": 2}]))
    shown, plain = load_tasks(tasks, context=["reference"]), load_tasks(tasks)
    assert work_of(shown.cases[0]).context == (("reference", "[4]"),)
    assert shown.cases[0].output_hash != plain.cases[0].output_hash == shown.cases[0].label_hash
    assert "t.jsonl:2: a task has no 'reference'" in caplog.text
    sheet = write("t.csv", "id,input,output,desc,reference\n1,q,a,x,[4]\n,,,y,\n")
    assert work_of(load_tasks(sheet, context=["reference"]).cases[0]) == work_of(shown.cases[0])


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("referense", "no task has this field; the fields are id, input, reference, review"),
        ("criteria", "must never see a label"),
        ("label", "must never see a label"),
        ("review", "must never see a label"),
    ],
)
def test_context_that_cannot_be_shown(field, message):
    with pytest.raises(UsageError, match=message):
        load_tasks(task_file("a", reference="r", review=[{"label": "yes"}]), context=[field])


def test_a_checklist_beside_a_domain_is_refused():
    with pytest.raises(UsageError, match="--checklist goes with"):
        load_judgeable(Release(), "sample", None, checklist=write("r.md", "- x"))


def test_a_trial_is_an_attempt():
    records = [{"task_id": 7, "trial": n, "traj": json.loads(log())["messages"]} for n in range(3)]
    dataset = with_checklist(write_jsonl("tau.jsonl", records))
    assert graded(dataset) == {"7#0": True, "7": True, "7#2": True}


def harbor_trial(name, task, model="m", is_finished=True):
    config = {"task": {"path": task}, "trial_name": name, "agent": {"model_name": model}}
    files = {"config.json": config, "result.json": {"task_name": task}, "verifier/ctrf.json": {}}
    files |= {"../config.json": {"job_name": "job"}, "../result.json": {"n_total_trials": 1}}
    if is_finished:
        files |= dict.fromkeys(["agent/trajectory.json", "agent/native.json"], json.loads(log()))
    for path, value in files.items():
        Path("job", name, path).parent.mkdir(parents=True, exist_ok=True)
        Path("job", name, path).write_text(json.dumps(value))


def test_a_harbor_job_has_an_attempt_for_each_trial():
    harbor_trial("fix__x1", "fix-git")
    harbor_trial("fix__x2", "fix-git")
    harbor_trial("sort__x3", "sort", is_finished=False)
    assert graded(with_checklist("job")) == {"fix-git": True, "fix-git#2": True, "sort": False}
    harbor_trial("sort__x4", "sort", model="other")
    with pytest.raises(InputError, match="another agent or model"):
        with_checklist("job")


def test_a_harbor_job_that_grows_pays_only_for_its_new_trials(cli, server):
    rules = write("rules.md", "- Says done\n")
    for hour, name in enumerate(["fix__z", "fix__m", "fix__a"], 1):
        harbor_trial(name, "fix")
        result = {"task_name": "fix", "finished_at": f"2026-01-01T0{hour}:00:00Z"}
        write(f"job/{name}/result.json", json.dumps(result))
        write(f"job/{name}/agent/trajectory.json", log(name))
        cli("judge", "--checklist", rules, "--responses", "job", *server.flags)
        assert len(server.requests) == hour


def test_a_record_is_read_alike_in_a_file_of_records_and_in_a_folder(caplog):
    record = json.loads(log()) | {"id": "a", "system": "Never push.", "input": "The task"}
    write("logs/a.json", json.dumps(record))
    for responses in ("logs", write_jsonl("r.jsonl", [record])):
        work = work_of(with_checklist(responses).cases[0])
        assert work.input == "The task"
        assert [turn.text for turn in work.output] == ["Never push.", "Fix it", "Done"]
    assert not caplog.messages
    named = with_checklist(write_jsonl("r.jsonl", [record | {"system": "baseline"}]))
    assert len(work_of(named.cases[0]).output) == 2


def test_an_answer_that_is_hidden_is_warned_of(caplog):
    write("logs/a.json", json.dumps(json.loads(log()) | {"final_answer": "42"}))
    load_tasks(task_file("a"), Path("logs"))
    assert "'final_answer' is not among the messages" in caplog.text
