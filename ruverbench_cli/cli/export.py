from pathlib import Path
from typing import Annotated

import orjson

from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import Output, say
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.core.files.write import write_file
from ruverbench_cli.core.records import Verdict
from ruverbench_cli.judges.citations import explanation
from ruverbench_cli.report.document import counted
from ruverbench_cli.runs.foreign import to_reference

app = new_app()


@command(app, "export predictions.jsonl --domain deepresearch --out gpt-5.4.json")
def export(
    *,
    reading: Reading,
    out: Annotated[Path, option("Output", "The JSON file to write.", metavar="FILE")],
) -> None:
    """Write one run on a RuVerBench domain in the reference implementation's format."""
    results = [result for result in reading.results(text=True) if result.dataset.is_release]
    Output().check(reading.inputs(results), out)
    if len(results) != 1:
        found = "; ".join(f"{result.name} on {result.dataset.name}" for result in results)
        raise UsageError(
            "the reference formats hold one run on deepresearch or agenticcoding; "
            + (f"choose with --domain and --run from: {found}" if results else "there is none here")
        )
    (result,) = results
    verdicts = {
        (item["case_id"], item["criterion_id"]): Verdict(
            item["met"],
            reason=explanation(item),
        )
        for item in result.items.drop_nulls("met").iter_rows(named=True)
    }
    document = to_reference(result.dataset, result.run.judge, verdicts)
    write_file(out, orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE))
    say(f"Wrote {counted(len(verdicts), 'verdict')} to {out}.")
    if not result.is_complete:
        left_out = result.items.height - result.judged
        say(
            f"{left_out:,} have no verdict; the reference scorer counts those as not met.",
            "warning",
        )
