"""The entry point. A command's module is imported only when it runs, so `--help` is quick."""

import atexit
import gc
import importlib
import logging
import sys
from typing import Annotated, Any

import typer

from ruverbench_cli import __version__
from ruverbench_cli.cli.command import HelpGroup
from ruverbench_cli.cli.process import on_interrupt, prepare_streams, raise_interrupt
from ruverbench_cli.core.errors import NoLogsError, RuverbenchError, UnfinishedError

COMMANDS = {
    "Judge and score": {
        "demo": "See findings, and a local model at work; no key needed.",
        "judge": "Ask a judge about every criterion, and score it.",
        "findings": "List the rules that were broken, with log, turn and quote.",
        "score": "Score stored verdicts; several runs make a leaderboard.",
        "audit": "Test a judge on your own logs, with no labels.",
        "strategy": "Study prompts, batching, voting or a panel of judges.",
        "tune": "Find the best judge for the money, from your labels.",
    },
    "Understand the results": {
        "compare": "Test the differences between judges or systems.",
        "history": "List the evaluations so far, with their scores.",
        "retire": "Leave a system or judge out of scores and gates.",
        "errors": "List what a judge got wrong, with reasons.",
        "plot": "Draw figures from your logs or the published tables.",
        "report": "Write one HTML page with scores and an explorer.",
    },
    "Your own evals": {
        "generate": "Produce a candidate model's responses.",
        "review": "Label a blind sample, to check and correct the judge.",
    },
    "Data": {
        "validate": "Check the release, a task file or a log.",
        "show": "Show how an agent's log is read, and what a judge sees.",
        "data": "Download the release, or copy the example eval.",
        "export": "Write a run in the reference implementation's format.",
    },
}


def load_command(name: str) -> Any:
    if (module := f"ruverbench_cli.cli.{name}") not in sys.modules:
        # What imports make is never garbage, so the collector need not look at it.
        gc.disable()
        try:
            importlib.import_module(module)
        finally:
            gc.freeze()
            gc.enable()
    command = typer.main.get_command(sys.modules[module].app)
    command.name = name
    return command


class _Commands(HelpGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, placeholder, rest = super().resolve_command(ctx, args)
        return name, load_command(name) if name and placeholder else None, rest

    def invoke(self, ctx: Any) -> Any:
        logger, handler = logging.getLogger("ruverbench_cli"), _Warnings()
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except NoLogsError as news:
            _say(str(news), "plain")
            raise typer.Exit(0) from None
        except UnfinishedError as error:
            _say(f"{error} The same command goes on from here.", "warning")
            raise typer.Exit(3) from None
        except RuverbenchError as error:
            _say(f"Error: {error}", "bad")
            raise typer.Exit(2) from None
        except OSError as error:
            _say(f"Error: {error}", "bad")
            raise typer.Exit(2) from None
        except KeyboardInterrupt:
            _say("Interrupted. What was stored is safe; the same command resumes.", "warning")
            raise typer.Exit(130) from None
        finally:
            logger.removeHandler(handler)


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            _say(f"Warning: {record.getMessage()}", "warning")
        else:
            _say(record.getMessage(), "plain")


def _say(text: str, tone: str) -> None:
    from ruverbench_cli.cli.output import say  # slow to import

    say(text, tone)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"ruverbench {__version__}")
        raise typer.Exit


app = typer.Typer(
    cls=_Commands,
    name="ruverbench",
    no_args_is_help=True,
    rich_markup_mode=None,
    # A traceback with local variables could show a key.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
    epilog="judge --domain sample\nscore predictions.jsonl",
)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Measure an LLM judge, find the strategy worth its cost, and run your own rubric evals."""


for _panel, _commands in COMMANDS.items():
    for _name, _summary in _commands.items():
        app.command(_name, help=_summary, rich_help_panel=_panel)(lambda: None)


def main() -> None:
    # There is a large heap and little garbage: collect seldom, and not at all on the way out.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    prepare_streams()
    with on_interrupt(raise_interrupt):
        app(prog_name="ruverbench")
