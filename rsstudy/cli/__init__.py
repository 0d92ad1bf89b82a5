"""The `rsstudy` command."""

import io
import signal
import sys
import warnings
from typing import Any

import typer

from rsstudy.cli import commands
from rsstudy.errors import StudyError

app = typer.Typer(
    help="A reproducible study of fine-grained aircraft and ship classification.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (
    commands.reproduce,
    commands.methods,
    commands.chips,
    commands.audit,
    commands.train,
    commands.compare,
    commands.evaluate,
    commands.predict,
    commands.export,
):
    app.command()(command)


def main() -> None:
    warnings.formatwarning = _plain_warning
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # `kill` and a scheduler's time limit then remove unfinished output, as Ctrl-C does.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app()
    except (StudyError, OSError) as error:
        sys.exit(f"Error: {error}")


def _plain_warning(message: Warning | str, *_args: Any, **_kwargs: Any) -> str:
    return f"Warning: {message}\n"
