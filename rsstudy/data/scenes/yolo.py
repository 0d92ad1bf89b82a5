"""YOLO: one text file for each scene, in fractions of its width and height.

After the class comes `cx cy w h`, alone or with an angle or key points, or else an outline
`x1 y1 x2 y2 ...`, of four points for an oriented box. A detector adds its confidence.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsstudy.data.rasters import UnreadableImage, read_header
from rsstudy.data.scenes.angles import ADVICE, in_radians
from rsstudy.data.scenes.geometry import skew
from rsstudy.data.scenes.label_files import lines, number, warn
from rsstudy.data.scenes.scene import Box, Scene, checked_box
from rsstudy.data.scenes.tree import Tree, folder_split
from rsstudy.data.scenes.yolo_yaml import Description, descriptions
from rsstudy.errors import StudyError
from rsstudy.geometry import Rectangle

LARGEST_FRACTION = 3  # boxes reach past the edge, but larger values are pixels
_LONGEST_POSE = 600  # numbers in a row


class Row(NamedTuple):
    label: str
    values: np.ndarray  # all that follow the class
    where: str
    score: float | None = None


def read(tree: Tree, files: list[Path], angles: str | None) -> Iterator[Scene]:
    described = descriptions(tree)

    @cache
    def description_of(folder: Path) -> Description | None:
        depths = [tree.closeness(folder, each.file.parent)[0] for each in described]
        deepest = max(depths, default=0)
        nearest = [each for each, depth in zip(described, depths, strict=True) if depth == deepest]
        for other in nearest[1:]:
            if other.names != nearest[0].names:
                raise StudyError(
                    f"{nearest[0].file} and {other.file} name different classes. Give the YAML "
                    "file that you mean in place of the folder, or move the other away."
                )
        return nearest[0] if nearest else None

    rows = {
        file: [
            parse_row(text.split(), description_of(file.parent), where)
            for where, text in lines(file)
        ]
        for file in files
    }
    rows = _without_extras(rows, angles, detected=tree.apart)
    for file, image in tree.pair(files).items():
        size, problem = (1, 1), ""
        try:
            size = read_header(image).size if image and rows[file] else size
        except UnreadableImage as error:
            problem = str(error)
        boxes = [box_in(size, row, angles) for row in rows[file]]
        description = description_of(file.parent)
        listed = description.split(image) if description and image else ""
        yield Scene(image, file, boxes, listed or folder_split(tree, file, image), problem=problem)


def parse_row(fields: list[str], description: Description | None, where: str) -> Row:
    if len(fields) < 5:
        raise StudyError(
            f"{where}: expected YOLO's `class cx cy w h` or `class x1 y1 x2 y2 ...`, with spaces "
            f"between them, but found {len(fields)} fields."
        )
    index, *values = (number(field, where) for field in fields)
    if index < 0 or not index.is_integer():
        raise StudyError(f"{where}: the class must be a whole number from 0, not {fields[0]}.")
    label = str(int(index))
    if description:
        if label not in description.names:
            raise StudyError(f"{where}: {description.file} names no class {label}.")
        label = description.names[label]
    return Row(
        label, np.array(values[:4] if description and description.key_points else values), where
    )


def box_in(size: tuple[int, int], row: Row, angles: str | None) -> Box:
    """Of a row that holds a box, a box and its angle, or an outline."""
    points = row.values[: len(row.values) // 2 * 2].reshape(-1, 2)
    if (largest := np.abs(points).max()) > LARGEST_FRACTION:
        raise StudyError(f"{row.where}: {largest:g} is no fraction of the image's width or height.")
    if len(points) > 2:
        if len(row.values) % 2 and not 0 <= row.values[-1] <= 1 and angles != "none":
            raise StudyError(
                f"{row.where}: after an outline, {row.values[-1]:g} is no confidence from 0 to 1. "
                "Leave it unread with --angles none."
            )
        return checked_box(row.label, points * size, row.where, row.score)
    if len(row.values) == 4:
        return checked_box(row.label, Rectangle(*row.values).corners() * size, row.where, row.score)
    x, y, length, width = (points * size).ravel()  # an angle turns pixels, not fractions
    box = Rectangle(x, y, length, width, in_radians(row.values[4], angles, row.where))
    return checked_box(row.label, box.corners(), row.where, row.score)


def _without_extras(
    rows: dict[Path, list[Row]], angles: str | None, detected: bool
) -> dict[Path, list[Row]]:
    """Sets key points and confidences apart. Only all rows together show what they hold."""
    by_length: dict[int, list[Row]] = defaultdict(list)
    for row in chain(*rows.values()):
        if len(row.values) > 4:
            by_length[len(row.values)].append(row)
    kept = {
        length: 4
        for length, alike in by_length.items()
        if 6 < length <= _LONGEST_POSE and _hold_key_points(alike, alone=len(by_length) == 1)
    }
    if max(by_length, default=0) == 6:  # a triangle is likely only among other outlines
        if not angles:
            raise StudyError(
                f"{by_length[6][0].where}: these seven numbers could be an outline of three "
                f"points, or a box with a key point, a track's number or an angle as the "
                f"sixth. {ADVICE}"
            )
        kept[6] = 5
    if 5 in by_length and not angles and all(0 <= row.values[4] <= 1 for row in by_length[5]):
        if not detected:
            warn(
                f"{by_length[5][0].where}: the sixth number of such rows is taken for a "
                "confidence. If it is an angle, give its unit with --angles."
            )
        kept[5] = 4

    def trimmed(row: Row) -> Row:
        length, last = len(row.values), float(row.values[-1])
        ends_outline = length > 6 and length % 2 and length not in kept
        is_score = (ends_outline or kept.get(length) == length - 1) and 0 <= last <= 1
        return row._replace(values=row.values[: kept.get(length)], score=last if is_score else None)

    return {file: list(map(trimmed, own)) for file, own in rows.items()}


def _hold_key_points(rows: Sequence[Row], alone: bool) -> bool:
    """Whether rows of one length are boxes with key points. Outlines mostly vary in length."""
    values = np.stack([row.values for row in rows])
    length, centres, sizes = values.shape[1], values[:, None, :2], values[:, None, 2:4]
    outlines = values[:, : length // 2 * 2].reshape(len(rows), -1, 2)
    triples = values[:, 4 : length - (length - 4) % 3].reshape(len(rows), -1, 3)
    marks, seen = triples[..., :2], triples[..., 2]

    def in_box(points: np.ndarray) -> np.ndarray:
        """A key point that was not marked is at 0, 0."""
        return (np.abs(points - centres) <= 0.6 * sizes).all(axis=2) | ~points.any(axis=2)

    # Whether a key point is seen is 0, 1 or 2. An outline along the image's edge has 0s and 1s too.
    flagged = (length - 4) % 3 < 2 and np.isin(seen, (0, 1, 2)).all()
    if flagged and (seen == 2).any():
        return True
    spans = np.ptp(outlines, axis=1).max(axis=1)
    closed = (outlines[:, 0] == outlines[:, -1]).all(axis=1).any()
    # Corners drawn by hand, or clipped by a tile's edge, are only roughly those of a box.
    boxes = length in (8, 9) and np.mean(skew(outlines) <= spans / 4) > 0.5
    if closed or boxes or not alone:
        return False
    if flagged and seen.size > 1 and in_box(marks).all():
        return True
    # Read as an outline, a box's size is a point: one far from the others, or out of their order.
    fit = any(in_box(points).mean() > 0.9 for points in (outlines[:, 2:], marks))
    if fit and (not in_box(sizes).all() or any(map(_crosses_itself, outlines))):
        raise StudyError(
            f"{rows[0].where}: these rows could be outlines, or boxes with key points. For key "
            "points, give `kpt_shape` beside `names` in the dataset's YAML file. For outlines, "
            "repeat one row's first point after its last."
        )
    return False


def _crosses_itself(outline: np.ndarray) -> bool:
    points = outline @ (1, 1j)
    edges = np.roll(points, -1) - points
    sides = ((points - points[:, None]) * edges.conj()[:, None]).imag  # of each edge, each point's
    parted = sides * np.roll(sides, -1, axis=1) < -1e-18
    return bool((parted & parted.T).any())
