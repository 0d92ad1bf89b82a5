"""The `rsstudy` command."""

import sys
import warnings
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from rsstudy.errors import StudyError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def rsstudy() -> None:
    """A reproducible study of fine-grained aircraft and ship classification."""


@app.command()
def reproduce(
    profile: Annotated[str, typer.Option(help="demo (drawn chips), cpu or paper.")] = "demo",
    data: Annotated[Path | None, typer.Option(help="The folder that holds the datasets.")] = None,
    only: Annotated[str | None, typer.Option(help="Notebook numbers, such as 02,03.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where runs, tables and reports go.")] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Retrain stored runs.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="List missing runs with a time estimate.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the profile."),
    ] = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave out images that cannot be read.")
    ] = False,
) -> None:
    """Train what is missing, run the notebooks and write the HTML report."""
    # Imported here so that --help does not wait for torch.
    from rsstudy import reproduction
    from rsstudy.training.settings import parse_assignments

    settings = parse_assignments(assignments or [])
    result = reproduction.reproduce(
        profile, data, only, out, fresh, dry_run, settings, skip_unreadable
    )
    for dataset in result.absent:
        print(f"No folder {dataset} in the data folder; using its stored records.", file=sys.stderr)
    if dry_run:
        for job, seconds in zip(result.missing, result.seconds, strict=True):
            print(f"{_clock(seconds)}  {job}")
        total = f", about {_clock(sum(result.seconds))} on this machine" if result.missing else ""
        print(f"{len(result.missing)} runs missing{total}.")
        return
    if result.missing:
        print(f"{len(result.missing)} runs are not stored and need that data.", file=sys.stderr)
    print(f"Report: {result.report}")


def main() -> None:
    warnings.formatwarning = _plain_warning
    try:
        app()
    except (StudyError, OSError) as error:
        sys.exit(f"Error: {error}")


def _plain_warning(message: Warning | str, *_args: Any, **_kwargs: Any) -> str:
    return f"Warning: {message}\n"


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
