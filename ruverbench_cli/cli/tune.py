import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from ruverbench_cli.analysis.tuning.advice import keep_advice
from ruverbench_cli.analysis.tuning.result import Members, Tuning, judge_file
from ruverbench_cli.cli import options
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option, share
from ruverbench_cli.cli.output import Output, refuse_overwriting, say
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.cli.running import MISSING_VERDICTS
from ruverbench_cli.cli.trials import Trials, Trying
from ruverbench_cli.core.config import is_judge_file
from ruverbench_cli.core.errors import RuverbenchError, UsageError
from ruverbench_cli.core.files.write import spare_name, write_file
from ruverbench_cli.judges.judge_file import is_unedited, judge_file_text
from ruverbench_cli.report.figures.canvas import FIGURE_MARK, FORMATS
from ruverbench_cli.report.figures.cost import tuning_chart
from ruverbench_cli.report.tuning import advice_of, headline, tuning_document

app = new_app()


@command(
    app,
    "tune --labels labels.csv --out judge.toml",
    "tune --labels labels.csv --try gpt-5.4-mini --max-cost 2",
    "tune --labels labels.csv --target 85%",
)
def tune(
    *,
    reading: Reading,
    context: options.Context = None,
    baseline: Annotated[
        str | None, option("Tuning", "Today's judge (default: the configured one).", metavar="NAME")
    ] = None,
    target: Annotated[
        float | None,
        option("Tuning", "Take the cheapest with this accuracy.", parser=share, metavar="SHARE"),
    ] = None,
    learn: Annotated[
        bool, option("Tuning", "Draft guidance from disagreements, and test it.", "--learn")
    ] = False,
    teacher: Annotated[
        str | None, option("Tuning", "The model that drafts (default: the judge).", metavar="NAME")
    ] = None,
    trying: Trying,
    prompt_style: options.PromptStyle = None,
    template: options.Template = None,
    batch_size: options.BatchSize = None,
    votes: Annotated[int | None, option("Judging", "Majority of K samples.", metavar="K")] = None,
    prompting: options.Prompting,
    out: Annotated[
        Path, option("Output", "The judge file to write.", metavar="FILE", show_default=True)
    ] = Path("judge.toml"),
    figure: Annotated[
        Path | None, option("Output", "A .png, .pdf or .svg (default: beside it).", metavar="FILE")
    ] = None,
    log: Annotated[
        Path | None, option("Output", "For new verdicts (default: the log read).", metavar="FILE")
    ] = None,
    output: Output,
) -> None:
    """Find the best judge for the money: one alone, a weighted panel, or a cascade.

    It works from stored verdicts and your labels, and makes no call without --try or --learn.
    The options under Judging are for the judges that it tries. Run the result with
    `judge --model judge.toml`.
    """
    if teacher and not learn:
        raise UsageError("--teacher goes with --learn")
    log = log or reading.own_logs[0]
    _check_targets(out, figure)
    inputs = [reading.tasks, reading.checklist, template]
    inputs += [*(reading.responses or ()), *(reading.labels or ())]
    refuse_overwriting([log], inputs)
    output.check([*inputs, *reading.paths, log], out, figure)
    flags: dict[str, Any] = {
        "prompt_style": prompt_style,
        "template": template,
        "batch_size": batch_size,
    }
    flags |= {"votes": votes, **prompting.flags}
    trials = Trials(reading, trying, flags, context or (), out, log, learn)
    if trying.dry_run:
        trials.estimate(output, baseline)
        return
    trials.try_judges()
    if learn and trials.has_failed_calls:
        # The mended verdicts would change the draft, and its test would be paid for again.
        say("Nothing was drafted, since calls failed. Without --try, it learns from the others.")
        raise typer.Exit(MISSING_VERDICTS)
    tuning = trials.tuned(baseline, target)
    output.check(reading.inputs([r for j in tuning.material.judges for r in j.results]))
    if learn:
        tuning = trials.taught(tuning, teacher)
    _write_judge(tuning, trials.members)
    try:
        keep_advice(advice_of(tuning, str(out)), log)
    except (OSError, RuverbenchError) as error:
        say(f"`report` will not have this advice: {error}", "warning")
    written = str(out)
    if chart := tuning_chart(tuning):
        figure = figure or spare_name(out.with_suffix(".png"), FIGURE_MARK)
        write_file(figure, chart.render(figure.suffix[1:].lower()))
        written += f", and drew accuracy against cost in {figure}"
    say(f"Wrote {written}.")
    step = f"Next, to use it, give `judge` the option {shlex.join(['--model', str(out)])}"
    output.emit(tuning_document(tuning, step))
    if trials.has_failed_calls:
        raise typer.Exit(MISSING_VERDICTS)


def _check_targets(out: Path, figure: Path | None) -> None:
    if not is_judge_file(out.name) or out.name.lower() == "ruverbench.toml":
        raise UsageError(f"--out {out}: name a .toml file of its own, such as judge.toml")
    if figure and figure.suffix[1:].lower() not in FORMATS:
        raise UsageError(f"--figure {figure}: end the name in .{', .'.join(FORMATS)}")
    if out.exists() and not is_unedited(out):
        raise UsageError(f"{out}: is not as `tune` wrote it; delete it, or choose another --out")


def _write_judge(tuning: Tuning, members: Members) -> None:
    remarks = [f"A judge from `ruverbench tune`. {headline(tuning)}"]
    chosen = tuning.members(tuning.choice.chosen.candidate)
    if others := [stored.name for stored in chosen if not members.judge(stored.run)]:
        remarks.append(
            f"The stored verdicts of {', '.join(others)} came from another tool, prompt or "
            "template than this file will use, so its accuracy may differ. To measure the judge "
            "as it will run, tune again with --try."
        )
        say(remarks[-1], "warning")
    file = judge_file(tuning, members)
    for name, table in file.model_dump()["members"].items():
        if url := table.get("base_url"):
            key = table.get("api_key_env") or "none named; --api-key-env names one"
            say(f"{name} will be asked at {url} (key: {key}).")
    write_file(members.path, judge_file_text(file, remarks))
