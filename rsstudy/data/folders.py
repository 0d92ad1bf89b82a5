"""Lists the chips in class folders, with or without split folders above them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from rsstudy.data.images import is_image
from rsstudy.errors import StudyError
from rsstudy.files import is_hidden

HEAT_SUFFIX = ".heat.png"  # of the pictures that `predict` writes, which are never chips


class Part(IntEnum):
    TRAIN = 0
    VALIDATION = 1
    TEST = 2


SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), Part.TRAIN),
    **dict.fromkeys(("val", "valid", "validation"), Part.VALIDATION),
    **dict.fromkeys(("test", "testing"), Part.TEST),
}


@dataclass(frozen=True, slots=True)
class ChipFile:
    path: Path
    label: str
    part: Part | None  # None where the dataset has no split of its own
    group: str = ""  # the scene, where a CSV gives one
    line: int = 0  # of that CSV


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts "2" before "10"."""
    pieces = re.split(r"(\d+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def list_chips(root: Path) -> list[ChipFile]:
    """Read `root/<class>/` or `root/<split>/<class>/`. A class folder may have any depth."""
    if not root.is_dir():
        raise StudyError(f"The folder {root} does not exist.")
    found = {top: images for top in _subfolders(root) if (images := list(images_under(top)))}
    if not found:
        raise StudyError(f"{root} has no class folders with images. Expected {root}/<class>/*.")
    parts = {folder: SPLIT_NAMES.get(folder.name.lower()) for folder in found}
    splits = [folder for folder in found if parts[folder] is not None]
    # Among cars and ships, a `train` folder without folders of its own is a class.
    if len(splits) < len(found) and not any(map(_subfolders, splits)):
        if len(found) == 1 and _subfolders(only := next(iter(found))):
            return list_chips(only)  # an archive's own top folder
        return [ChipFile(path, _label(top.name), None) for top in found for path in found[top]]

    if strays := [folder.name for folder, part in parts.items() if part is None]:
        raise StudyError(
            f"{root} has split folders, and beside them images in {', '.join(strays)}. "
            "Move those into a split or out of the dataset."
        )
    named = {split: SPLIT_NAMES[split.name.lower()] for split in found}
    roles = split_roles(named.values())
    return [
        ChipFile(path, _class_below(split, path), roles[named[split]])
        for split in found
        for path in found[split]
    ]


def split_roles(named: Collection[Part]) -> dict[Part, Part | None]:
    """What each named split is used as. `train` alone is no split."""
    if Part.TEST in named:
        return {part: part for part in named}
    # Held-out chips must not also choose the checkpoint, so a lone `val` is the test part.
    if Part.VALIDATION in named:
        return {Part.TRAIN: Part.TRAIN, Part.VALIDATION: Part.TEST}
    return {Part.TRAIN: None}


def images_under(folder: Path) -> Iterator[Path]:
    """The images at any depth, in name order, without hidden files.

    A broken link is among them, so that whoever reads it names it.
    """
    return _walk(folder, ())


def _class_below(split: Path, path: Path) -> str:
    steps = path.parts[len(split.parts) :]
    if len(steps) == 1:
        raise StudyError(f"{path} is in no class folder. Expected {split}/<class>/{path.name}.")
    return _label(steps[0])


def _label(folder_name: str) -> str:
    return unicodedata.normalize("NFC", folder_name)  # macOS stores accents apart from letters


def _is_skipped(name: str) -> bool:
    return is_hidden(name) or name.endswith(HEAT_SUFFIX)


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not _is_skipped(path.name) and path.is_dir())


def _walk(folder: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in ancestors:  # a link back to a folder above
        return
    for name in sorted(os.listdir(folder)):  # noqa: PTH208 (names take less memory than paths)
        if _is_skipped(name):
            continue
        path = folder / name
        if path.is_dir():
            yield from _walk(path, (*ancestors, real))
        elif is_image(path) if path.is_file() else not path.exists():
            yield path
