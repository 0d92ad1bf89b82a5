"""Whether a command may write where it was asked to."""

import os
from collections.abc import Callable
from pathlib import Path

from rsstudy.errors import StudyError
from rsstudy.files import TRACES, checksum, write_text

_SEAL = ".sha256"


def check_target(
    target: Path, overwrite: bool, command: str, is_own: Callable[[Path], bool]
) -> None:
    """Only an unchanged output of the same command is ever replaced, and only on request."""
    parent = next(folder for folder in (*target.parents, target) if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise StudyError(f"{target} cannot be written: {parent} is not a writable folder.")
    if _has_journal(target):
        raise StudyError(
            f"{target} is open in another program, as {target.name}-wal shows, so it is never "
            "replaced. Choose another name."
        )
    if not target.exists():
        return
    if not is_own(target):
        raise StudyError(
            f"{target} exists and is not just an earlier output of `rsstudy {command}`, so it is "
            "never replaced. Choose another name, or delete it yourself."
        )
    if (kept := seal_of(target)).is_file() and _has_changed(target, kept):
        raise StudyError(
            f"{target} has changed since `rsstudy {command}` wrote it, so it is never replaced. "
            "Choose another name, or delete it yourself."
        )
    if not overwrite:
        raise StudyError(f"{target} exists. Choose another name, or replace it with --overwrite.")


def check_folder_target(
    target: Path, overwrite: bool, command: str, is_own: Callable[[set[str]], bool]
) -> None:
    """`is_own` judges the names in the folder. An empty folder may be filled."""
    if Path.cwd().resolve().is_relative_to(target):
        raise StudyError(f"{target} holds the current folder. Name a new folder.")
    names = _names(target) if target.is_dir() else None
    check_target(
        target,
        overwrite or (names == set() and not any(map(Path.is_dir, target.iterdir()))),
        command,
        lambda _: names is not None and (not names or is_own(names)),
    )


def seal(output: Path) -> None:
    """Record an output's checksum, by which `check_target` tells that the user has changed it."""
    write_text(seal_of(output), checksum(output))


def seal_of(output: Path) -> Path:
    """A hidden file in a folder, or beside a file."""
    return output / _SEAL if output.is_dir() else output.with_name(f".{output.name}{_SEAL}")


def is_as_written(file: Path) -> bool:
    """Whether a file is an unchanged output in its folder, or a copy of one."""
    seals = {kept.read_bytes() for kept in file.parent.glob(f".*{_SEAL}") if kept.is_file()}
    return checksum(file).encode() in seals and not _has_journal(file)


def _has_journal(file: Path) -> bool:
    """While a GeoPackage is open, its latest edits lie in a file beside it."""
    return Path(f"{file}-wal").exists()


def _has_changed(output: Path, kept: Path) -> bool:
    is_emptied = output.is_dir() and not _names(output)
    return not is_emptied and kept.read_bytes() != checksum(output).encode()


def _names(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not TRACES.fullmatch(path.name)}
