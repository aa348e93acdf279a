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
    "Check an agent's logs": {
        "demo": "See findings, and a local model at work; no key needed.",
        "judge": "Check logs or responses against rules, by code or a model.",
        "findings": "List the rules that were broken, with log, turn and quote.",
        "show": "Show a log's turns, as a judge reads them.",
        "history": "Show which rules are being broken more often.",
        "report": "Write one HTML page, from the conclusion to the cited turn.",
    },
    "Build an eval": {
        "validate": "Check your files before you pay for a judge.",
        "generate": "Produce a candidate model's responses.",
        "score": "Score stored verdicts, and gate on the score.",
        "compare": "Say which system is better, how surely, and what flipped.",
        "retire": "Leave a system or judge out of scores and gates.",
    },
    "Trust or choose a judge": {
        "audit": "Test a judge on your own logs, with no labels.",
        "review": "Label a blind sample, to check and correct the judge.",
        "errors": "List what a judge got wrong, with reasons.",
        "tune": "Find the best judge for the money, from your labels.",
    },
    "Run the benchmark": {
        "data": "Download the release, or copy the example eval.",
        "strategy": "Study prompts, batching, voting or a panel of judges.",
        "plot": "Draw figures from your logs or the published tables.",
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
    """Each is given once, however often its file is read."""

    def __init__(self) -> None:
        super().__init__()
        self._given: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if record.levelno < logging.WARNING:
            _say(text, "plain")
        elif text not in self._given:
            self._given.add(text)
            _say(f"Warning: {text}", "warning")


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
    epilog="judge --checklist starter --responses logs/\nfindings\njudge --help",
)


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Find the rules that your agent broke, and measure the LLM judge that says so."""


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
