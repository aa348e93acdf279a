"""Prints docs/commands.md from the commands' own help. `make docs` runs it."""

from typer.testing import CliRunner

from ruverbench_cli.cli.main import COMMANDS, app, load_command


def commands():
    """Each command that takes options, with its full name."""
    for name in (name for group in COMMANDS.values() for name in group):
        command = load_command(name)
        subcommands = getattr(command, "commands", {})
        yield from ((f"{name} {sub}", found) for sub, found in subcommands.items())
        if not subcommands:
            yield name, command


def command_paths():
    yield ()
    for name in (name for group in COMMANDS.values() for name in group):
        yield (name,)
        yield from ((name, sub) for sub in getattr(load_command(name), "commands", ()))


def help_text(path):
    return CliRunner().invoke(app, [*path, "--help"], terminal_width=80).stdout


def reference():
    sections = [
        f"## {' '.join(['ruverbench', *path])}\n\n```text\n{help_text(path)}```\n"
        for path in command_paths()
    ]
    return "\n".join(
        ["# Command reference\n\nGenerated from `--help` by `make docs`.\n", *sections]
    )


if __name__ == "__main__":
    print(reference(), end="")
