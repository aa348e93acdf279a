"""What `score` adds for judges that give probabilities or quotes."""

from collections.abc import Iterator, Sequence

from ruverbench_cli.analysis.ranking import by_outputs, dataset_label
from ruverbench_cli.analysis.results.result import RunResult
from ruverbench_cli.analysis.stats.confidence import Confidence
from ruverbench_cli.report.document import Block, Note, Table, counted, percent, span


def confidence_blocks(results: Sequence[RunResult]) -> Iterator[Block]:
    for group in by_outputs(results):
        if measured := {result.name: result.confidence for result in group if result.confidence}:
            dataset = group[0].dataset
            title = " on ".join(filter(None, [dataset.system, dataset_label(dataset)]))
            yield from _measured(title, measured)
    if any(result.confidence for result in results):
        yield Note(
            "AUC: how often a met criterion is rated above an unmet one (50 is chance). "
            "Calibration error: how far a probability is from the share really met."
        )


def _measured(title: str, measured: dict[str, Confidence]) -> Iterator[Block]:
    rows = [
        [
            *(name, percent(of.auc, 1), span(of.auc_interval)),
            *(percent(of.calibration_error, 1), f"{of.brier:.3f}", f"{of.items:,}"),
        ]
        for name, of in measured.items()
    ]
    columns = ["Run", "AUC", "95% CI", "Calibration error", "Brier", "Criteria"]
    yield Table(f"{title}: the probabilities against the labels (%)", columns, rows)
    if len(measured) == 1:
        (only,) = measured.values()
        rows = [
            [
                *(f"{band.low:.0%} to {band.high:.0%}", f"{band.items:,}"),
                *(
                    percent(band.mean_probability, 1),
                    percent(band.share_met, 1),
                    span(band.interval),
                ),
            ]
            for band in only.bands
        ]
        columns = ["The judge said", "Criteria", "On average", "Really met", "95% CI"]
        yield Table("Calibration (%)", columns, rows)


def confidence_caveats(result: RunResult) -> Iterator[str]:
    items = result.items
    if result.run.parameters.get("confidence"):
        verdicts = items["met"].count()
        if lacking := verdicts - items["probability"].count():
            yield (
                f"{lacking:,} of {counted(verdicts, 'verdict')} came with no probability; "
                "the server gave no log-probabilities for them."
            )
    checked = items["evidence_found"].drop_nulls()
    if unfound := len(checked) - int(checked.sum()):
        yield (
            f"{unfound:,} of {counted(len(checked), 'verdict')} with quotes cite words that were "
            "not found in the text."
        )
