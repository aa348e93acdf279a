from typing import Annotated, Literal

from ruverbench_cli.analysis.mistakes import Mistake, error_analyses
from ruverbench_cli.cli.command import command, new_app
from ruverbench_cli.cli.options import option
from ruverbench_cli.cli.output import Out, Output
from ruverbench_cli.cli.reading import Reading
from ruverbench_cli.core.errors import UsageError
from ruverbench_cli.report.mistakes import mistakes_document

app = new_app()
_KINDS = {"fp": "false_positive", "fn": "false_negative"}


@command(app, "errors --labels labels.csv", "errors --category tools --kind fp --show 0")
def errors(
    *,
    reading: Reading,
    category: Annotated[
        str | None, option("Output", "List this category only.", metavar="NAME")
    ] = None,
    kind: Annotated[
        Literal["fp", "fn"] | None,
        option("Output", "List false positives or negatives only.", metavar="fp|fn"),
    ] = None,
    alone: Annotated[
        bool, option("Output", "List only where the other judges are right.", "--alone")
    ] = False,
    show: Annotated[
        int | None,
        option("Output", "Examples of each kind and category (0 is all).", min=0, metavar="N"),
    ] = None,
    output: Output,
    out: Out = None,
) -> None:
    """List false positives and negatives by category, with the judge's and the label's reason.

    With several judges, also shows how far their errors overlap and who alone is wrong.
    """
    results = reading.results(text=True)
    output.check(reading.inputs(results), out)
    analyses = error_analyses(results)
    if not analyses:
        raise UsageError("these runs have no labels to be wrong about; give --labels")
    known = dict.fromkeys(name for analysis in analyses for name in analysis.dataset.categories)
    if category and category not in known:
        raise UsageError(f"no category is called {category!r}; there are {', '.join(known)}")

    def keep(mistake: Mistake) -> bool:
        is_kind = kind is None or mistake.kind == _KINDS[kind]
        return is_kind and category in {None, mistake.category} and (mistake.alone or not alone)

    output.emit(mistakes_document(analyses, keep, reading.steps, show), out)
