"""The output of `score`: the conclusion, the tables behind it, and the caveats."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.people import people_of
from ruverbench_cli.analysis.ranking import Leaderboard
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.correction import DEFAULT_WIDTH
from ruverbench_cli.report.agreement import agreement_blocks
from ruverbench_cli.report.caveats import board_caveats, missing_table
from ruverbench_cli.report.conclusion import openings
from ruverbench_cli.report.document import Block, Document, Table, compact, dollars, percent
from ruverbench_cli.report.people import people_blocks
from ruverbench_cli.report.rubric import rubric_blocks, rubric_details
from ruverbench_cli.report.score_data import score_data, score_records


def score_document(
    boards: Sequence[Leaderboard],
    order: Sequence[RunResult] = (),
    width: float = DEFAULT_WIDTH,
    details: Sequence[Block] = (),
) -> Document:
    """`order` is that of the runs in the JSON; `width`, the one wanted of a corrected interval."""
    opening = openings(boards)
    blocks: list[Block] = [each.note for each in opening]
    for board in boards:
        results = [entry.result for entry in board.entries if entry.result]
        blocks += board_tables(board, width)
        blocks += [block for people in people_of(results) for block in people_blocks(people)]
        if any(result.spend.tokens for result in results):
            blocks.append(spend_table(results))
    blocks += details
    blocks += dict.fromkeys(note for board in boards for note in board_caveats(board))
    data = score_data(boards, order, width) | {"conclusions": [each.text for each in opening]}
    return Document(blocks, data, score_records(boards))


def board_tables(board: Leaderboard, width: float = DEFAULT_WIDTH) -> Iterator[Block]:
    has_label_file = any(entry.result and entry.result.has_label_file for entry in board.entries)
    # With a label file, the system's score is the news and the judge's agreement its support.
    if board.metric == "rubric" or has_label_file:
        yield from rubric_blocks(board, width)
        yield from rubric_details(board)
        yield from agreement_blocks(board)
    else:
        yield from agreement_blocks(board)
        yield from rubric_blocks(board, width)
    if table := missing_table(board):
        yield table


def spend_table(results: Sequence[RunResult]) -> Table:
    rows = [
        [
            *(result.name, f"{spend.calls:,}", compact(spend.prompt_tokens)),
            *(
                percent(spend.cached_share, 1),
                compact(spend.completion_tokens),
                dollars(spend.cost),
            ),
        ]
        for result in results
        if (spend := result.spend).calls
    ]
    columns = ["Run", "Calls", "Prompt tokens", "Cached %", "Reply tokens", "Cost"]
    return Table("Tokens and cost", columns, rows)
