"""How one file is read, for a person to check before paying a judge."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from ruverbench_cli.core.cases import new_case, work_of
from ruverbench_cli.core.errors import InputError, raise_fatal
from ruverbench_cli.core.files.text import printable
from ruverbench_cli.core.records import Case
from ruverbench_cli.core.work import Work
from ruverbench_cli.inputs.attachments import attachments_at, is_figure_or_document
from ruverbench_cli.inputs.context import TaskContext
from ruverbench_cli.inputs.log_listing import file_id
from ruverbench_cli.inputs.logs.reading import has_parent, is_side_file
from ruverbench_cli.inputs.logs.source import Source
from ruverbench_cli.inputs.outputs import has_reply, read_response_file, with_files, works_of
from ruverbench_cli.inputs.problems import Problems
from ruverbench_cli.inputs.responses import holds_response_records, read_responses


@dataclass(frozen=True)
class Preview:
    path: str
    format: str
    cases: list[Case]
    warnings: list[str]
    left_out: dict[str, int] = field(default_factory=dict)


def preview(path: Path) -> Preview:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name its files, as in {path / '*'}")
    if is_figure_or_document(path):
        work = with_files(Work(""), attachments_at([path]))
        return Preview(printable(str(path)), "file", [_case(printable(path.stem), "", work)], [])
    if holds_response_records(path):
        return _of_records(path)
    parsed = read_response_file(Source(path))
    own = [(each.id, each.attempt) for each in parsed.transcripts] or [("", "")]
    cases = [
        _case(name or file_id(path.name), attempt, work)
        for (name, attempt), work in zip(own, works_of(parsed), strict=True)
    ]
    failures = (f"{each.id}: {each.failure}" for each in parsed.transcripts if each.failure)
    warnings = [*parsed.all_warnings, *failures]
    works = ((case.task_id, work_of(case)) for case in cases)
    if parsed.transcripts and all(map(parsed.is_idle, parsed.transcripts)):
        warnings.append("nothing was asked in this session, so it is no task")
    elif silent := [name for name, work in works if work.output and not has_reply(work)]:
        warnings.append(f"the agent never replied, so this is not graded: {', '.join(silent)}")
    if is_side_file(path.absolute()) or has_parent(path.absolute()):
        warnings.append(
            "belongs to another log, and in a folder with that one is read as part of it"
        )
    left_out = dict(parsed.notes.left_out.most_common())
    return Preview(printable(str(path)), parsed.format, cases, warnings, left_out)


def _of_records(path: Path) -> Preview:
    problems = Problems()
    cases = [
        _case(response.task_id, response.attempt, response.work or Work(""))
        for response in read_responses(path, problems, None, TaskContext())
    ]
    raise_fatal(problems)
    warnings = [str(problem).removeprefix(f"{path}: ") for problem in problems.all()]
    return Preview(printable(str(path)), "response records", cases, warnings)


def _case(task_id: str, attempt: str, work: Work) -> Case:
    case = new_case(task_id, (), lambda: work, None, attempt)
    return replace(case, has_attachments=bool(work.attachments))
