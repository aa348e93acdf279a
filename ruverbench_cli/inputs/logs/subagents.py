"""A subagent's turns are stored apart. Here they take their place among the main agent's."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ruverbench_cli.core.work import Message


@dataclass(frozen=True, slots=True)
class LoggedStep:
    """The turns of one record."""

    turns: list[Message]
    subagent: str
    position: int
    time: str
    answering: str = ""
    """The subagent whose answer this brings back."""


def of_subagent(turns: Iterable[Message], name: str) -> list[Message]:
    """No person typed its prompt: the agent that started it wrote that."""
    return [
        replace(
            turn,
            subagent=turn.subagent or name,
            role="program" if turn.role == "user" else turn.role,
        )
        for turn in turns
    ]


def in_order(steps: Iterable[LoggedStep]) -> Iterator[LoggedStep]:
    """Each of a subagent's steps stands before the first main one that is later."""
    waiting: dict[str, deque[LoggedStep]] = defaultdict(deque)
    for step in steps:
        waiting[step.subagent].append(step)
    for step in waiting.pop("", ()):
        for name, pending in list(waiting.items()):
            while pending and _comes_first(pending[0], step, name == step.answering):
                yield pending.popleft()
            if not pending:
                del waiting[name]
        yield step
    for rest in waiting.values():
        yield from rest


def joined(
    main: Sequence[Message], subagents: dict[str, list[Message]], answered_by: dict[str, str]
) -> list[Message]:
    """`answered_by` gives the subagent behind a call's result, by the call's id."""
    if not subagents:
        return list(main)
    threads = [("", main), *((name, of_subagent(own, name)) for name, own in subagents.items())]
    turns = ((name, turn) for name, thread in threads for turn in thread)
    steps = (
        LoggedStep([turn], name, at, _moment(turn), answered_by.get(turn.tool_call_id, ""))
        for at, (name, turn) in enumerate(turns)
    )
    return with_standing_of_parent(step.turns[0] for step in in_order(steps))


def with_standing_of_parent(turns: Iterable[Message]) -> list[Message]:
    """What a subagent did during a rewound or inherited turn is so too."""
    marked, parent = [], Message("")
    for turn in turns:
        if not turn.subagent:
            parent = turn
        elif parent.rewound or parent.inherited:
            turn = replace(turn, rewound=parent.rewound, inherited=parent.inherited)
        marked.append(turn)
    return marked


def _moment(turn: Message) -> str:
    return turn.time.isoformat(timespec="microseconds") if turn.time else ""


def _comes_first(step: LoggedStep, main: LoggedStep, is_its_result: bool) -> bool:
    if step.position < main.position:
        return True
    if step.time and main.time and step.time != main.time:
        return step.time < main.time
    return is_its_result
