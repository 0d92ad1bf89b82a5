"""COCO: one JSON file for many scenes, with `[x, y, width, height]` for each object."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import AliasChoices, AliasPath, Field

from rsstudy.data.scenes.angles import ADVICE, in_radians
from rsstudy.data.scenes.geometry import box_of, is_upright, turned, upright_corners
from rsstudy.data.scenes.label_files import Entry, is_number, read_json, warn
from rsstudy.data.scenes.scene import MAX_COORDINATE, Box, Scene, checked_box
from rsstudy.data.scenes.tree import Tree, folder_split, named_split
from rsstudy.errors import StudyError
from rsstudy.geometry import Rectangle

_TWO_CORNERS, _CENTRE_AND_ANGLE = 0, 4  # among Detectron2's values of `bbox_mode`


class _Image(Entry):
    id: str
    file_name: str
    width: float | None = None
    height: float | None = None


class _Category(Entry):
    id: str
    name: str


class Annotation(Entry):
    image_id: str
    category_id: str
    bbox: list[float] = Field(min_length=4, max_length=5)
    bbox_mode: float | str | None = Field(None, union_mode="left_to_right")
    outline: Any = None  # four corners, which `outline_as_box` makes of `segmentation`
    segmentation: list[float] | None = None  # left only where it is malformed
    score: Any = None
    iscrowd: bool | None = False
    cvat_degrees: float | None = Field(None, validation_alias=AliasPath("attributes", "rotation"))
    angle: Any = Field(None, validation_alias=AliasChoices("angle", "rotation", "theta"))


class Listing(Entry):
    images: list[_Image]
    categories: list[_Category] = Field(default_factory=list)


class _File(Listing):
    info: Any = None
    categories: list[_Category]
    annotations: list[Annotation] = Field(default_factory=list)


def read(tree: Tree, files: list[Path], angles: str | None) -> Iterator[Scene]:
    # COCO's own folder also holds captions and key points of the same images.
    others = ("captions_", "person_keypoints_")
    for file in [file for file in files if not file.name.startswith(others)] or files:
        content = read_json(file, _File, outline_as_box)
        boxes, split = _boxes_by_name(file, content, angles), named_split(file)
        for entry in {entry.file_name: entry for entry in content.images}.values():
            image = tree.find(entry.file_name, file, split or tree.folder_split(file.parent))
            size = (entry.width, entry.height) if entry.width and entry.height else None
            own_split = split or folder_split(tree, file, image)
            yield Scene(image, file, boxes[entry.file_name], own_split, size)


def outline_as_box(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a file, so each becomes a box as it is parsed. A mask is dropped."""
    entry.pop("outline", None)
    parts = entry.pop("segmentation", None)
    if not isinstance(parts, list):
        return entry
    values = [value for part in parts for value in (part if isinstance(part, list) else [part])]
    with suppress(TypeError, ValueError, OverflowError):
        points = np.array(values, dtype=float).reshape(-1, 2)
        if np.abs(points).max(initial=0) <= MAX_COORDINATE:
            return entry | {"outline": box_of(points)} if len(points) >= 3 else entry
    return entry | {"segmentation": values}


def _boxes_by_name(file: Path, content: _File, angles: str | None) -> dict[str, list[Box]]:
    images = _by_id(file, "image", ((image.id, image.file_name) for image in content.images))
    names = _by_id(file, "category", ((each.id, each.name) for each in content.categories))
    fifths = unit_of_fifths(file, content.annotations, angles, content.info)
    boxes: dict[str, list[Box]] = defaultdict(list)
    for index, entry in enumerate(content.annotations):
        where = f"{file}, at ['annotations'][{index}]"
        if entry.image_id not in images:
            raise StudyError(f"{where}: no image has the id {entry.image_id}.")
        if entry.category_id not in names:
            raise StudyError(f"{where}: no category has the id {entry.category_id}.")
        if not entry.iscrowd:
            name = images[entry.image_id]
            corners = corners_of(entry, fifths if len(entry.bbox) == 5 else angles, where)
            score = float(entry.score) if is_number(str(entry.score)) else None
            label = names[entry.category_id]
            boxes[name].append(checked_box(label, corners, f"{where} ({name})", score))
    if crowds := sum(bool(entry.iscrowd) for entry in content.annotations):
        warn(f"{file}: left out {crowds} regions marked iscrowd, which are not one object.")
    if strays := [index for index, each in enumerate(content.annotations) if _strays(each)]:
        warn(
            f"{file}, at ['annotations'][{strays[0]}]: outlines that lie apart from their `bbox` "
            f"are not used: {len(strays):,}."
        )
    return boxes


def _by_id(file: Path, kind: str, pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    names: dict[str, str] = {}
    for id_, name in pairs:
        if names.setdefault(id_, name) != name:
            raise StudyError(f"{file}: {names[id_]!r} and {name!r} share the {kind} id {id_}.")
    return names


def unit_of_fifths(
    file: Path, entries: Iterable[Annotation], angles: str | None, info: Any = None
) -> str | None:
    """Detectron2 ends a `bbox` with degrees anticlockwise. Other programs use radians."""
    if "detectron2" in str(info).lower():
        return "degrees-anticlockwise"
    unmarked = (
        each.bbox[4]
        for each in entries
        if len(each.bbox) == 5 and each.bbox_mode != _CENTRE_AND_ANGLE and each.outline is None
    )
    if angles or max(map(abs, unmarked), default=0) <= math.tau:
        return angles
    warn(
        f"{file}: boxes of five numbers are read as Detectron2's centre, size and degrees "
        "anticlockwise. If they turn clockwise, give --angles degrees."
    )
    return "degrees-anticlockwise"


def corners_of(entry: Annotation, angles: str | None, where: str) -> np.ndarray:
    if entry.segmentation:
        raise StudyError(f"{where}: `segmentation` must hold pairs of x and y, in pixels.")
    outline = None if _strays(entry) else entry.outline
    if len(entry.bbox) == 5:
        if entry.bbox_mode == _CENTRE_AND_ANGLE:
            angles = "degrees-anticlockwise"
        elif outline is not None:
            return outline
        if angles is None:
            raise StudyError(
                f"{where}: this `bbox` is likely a centre, a size and an angle, whose unit and "
                f"direction vary between programs. {ADVICE}"
            )
        if angles != "none":
            x, y, length, width, angle = entry.bbox
            return Rectangle(x, y, length, width, in_radians(angle, angles, where)).corners()
    if outline is not None and not is_upright(outline):
        return outline
    if entry.cvat_degrees:  # clockwise, of the box as it was before it was turned
        return turned(_upright(entry), math.radians(entry.cvat_degrees))
    angle = in_radians(float(entry.angle) if is_number(str(entry.angle)) else 0, angles, where)
    return turned(_upright(entry) if outline is None else outline, angle)


def _upright(entry: Annotation) -> np.ndarray:
    x, y, width, height = entry.bbox[:4]
    if entry.bbox_mode == _TWO_CORNERS:
        return upright_corners(x, y, width, height)
    return upright_corners(x, y, x + width, y + height)


def _strays(entry: Annotation) -> bool:
    """Some programs fill `segmentation` with zeros or fractions."""
    if entry.outline is None:
        return False
    low, high = entry.outline.min(axis=0), entry.outline.max(axis=0)
    start, end = _upright(entry)[::2]
    reach = math.dist(start, end)
    return math.dist(low + high, start + end) > 2 * reach or math.dist(low, high) < reach / 4
