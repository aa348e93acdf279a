"""What a batch has to ask, a judge and a stage at a time."""

from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from ruverbench_cli.judges.judge import Assignment, Judge
from ruverbench_cli.models.flow.budget import Budget
from ruverbench_cli.runs.batch_exchange import BatchExchange
from ruverbench_cli.runs.open_log import OpenLog
from ruverbench_cli.runs.plan import Plan
from ruverbench_cli.runs.runner import Runner, budget_of
from ruverbench_cli.runs.stages import rounds
from ruverbench_cli.runs.stored import StoredVerdicts


async def exchanges(
    assignments: Sequence[Assignment], opened: OpenLog[StoredVerdicts], path: Path
) -> AsyncIterator[list[BatchExchange]]:
    """One round's, by judge. A member that runs on this computer is asked here and now."""
    budget = budget_of(assignments)
    for plans in rounds(list(map(opened.plan, assignments)), opened):
        by_judge: dict[Judge, list[Plan]] = {}
        for plan in plans:
            by_judge.setdefault(plan.judge, []).append(plan)
        batched = []
        for judge, own in by_judge.items():
            if judge.backend.endpoint is None and own[0].assignment.part_of:
                await _ask_now(own, opened, budget)
            else:
                batched.append(BatchExchange(own, opened, path, budget))
        yield batched
        for plan in plans:
            plan.stop_cause = opened.tally.stop_cause


async def _ask_now(plans: Sequence[Plan], opened: OpenLog[StoredVerdicts], budget: Budget) -> None:
    runner = Runner(opened, budget)
    try:
        await runner.carry_out(plans)
    finally:
        await runner.close()
