"""Cuts one chip for each object, reading only its window where the format allows."""

import warnings
from collections.abc import Collection, Iterator
from itertools import combinations
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, Field

from rsstudy.data.images import MAX_PIXELS
from rsstudy.data.radiometry import Radiometry, band_note, measure, ranges_of, to_rgb
from rsstudy.data.rasters import Bounds, Header, Pixels, UnreadableImage, open_raster, read_header
from rsstudy.data.scenes.formats import SceneSet
from rsstudy.data.scenes.geometry import bounds_of, window_of
from rsstudy.data.scenes.scene import Box, SceneObject, tidy_label
from rsstudy.errors import StudyError, StudyWarning, unknown
from rsstudy.geometry import Rectangle, rotation
from rsstudy.progress import progress

MAX_MARGIN = 5
_EDGE_TOLERANCE = 0.01  # of a pixel, for fractions that were rounded
_UNREADABLE = "These scenes cannot be read"
_BLANK = "These boxes would give blank chips"


class Cutting(BaseModel, frozen=True):
    """How chips were cut. A model keeps it, so that new scenes are cut in the same way."""

    format_version: Literal[1] = 1
    aligned: bool = False
    margin: float = Field(default=0.1, ge=0, le=MAX_MARGIN)  # of the box's side, at each end
    radiometry: Radiometry | None = None  # where bands were chosen, or scenes had more than 8 bits


class _Cut(NamedTuple):
    number: int
    box: Box
    window: Rectangle
    bounds: Bounds  # of the pixels that the window needs


class Cutter:
    """Checks the classes, boxes, headers and ranges at once, and cuts when iterated."""

    def __init__(
        self,
        source: SceneSet,
        cutting: Cutting,
        classes: Collection[str] | None = None,
        skip_unreadable: bool = False,
    ) -> None:
        self.source, self.cutting = source, cutting
        self.classes = _chosen_classes(source, classes)
        self.headers: dict[Path, Header] = {}
        self._skip_unreadable = skip_unreadable
        self._radiometry = cutting.radiometry or Radiometry(bands=None)
        self._cuts: dict[Path, list[_Cut]] = {}
        self._plan()
        if note := band_note(self.headers, self._radiometry.bands):
            warnings.warn(note, StudyWarning, stacklevel=2)
        if deep := [path for path, header in self.headers.items() if header.deep]:
            self._measure(deep)

    def __iter__(self) -> Iterator[tuple[SceneObject, Image.Image]]:
        splits = {scene.image: scene.split for scene in self.source.scenes}
        for path in progress(list(self._cuts), title="Cutting scenes"):
            size = self.headers[path].size
            for (number, box, window, bounds), pixels in self._read(path):
                low, high = box.corners.min(axis=0), box.corners.max(axis=0)
                past_edge = bool(max(*-low, *(high - size)) > _EDGE_TOLERANCE)
                found = SceneObject(
                    path, number, box.label, box.corners, splits[path], past_edge, box.score
                )
                yield found, _chip(to_rgb(pixels, self._radiometry), window, bounds)

    def _plan(self) -> None:
        unreadable, outside = [], []
        for scene in self.source.scenes:
            boxes = [pair for pair in enumerate(scene.boxes, 1) if pair[1].label in self.classes]
            if scene.boxes and not boxes:
                continue
            try:
                if scene.problem or scene.image is None:
                    raise UnreadableImage(scene.problem)
                header = self.headers[scene.image] = read_header(scene.image)
            except UnreadableImage as error:
                unreadable.append(str(error))
                continue
            cuts = self._cuts[scene.image] = []
            for number, box in boxes:
                cut = self._cut(number, box)
                if _reaches(box.corners, header.size) and _within(cut.bounds, header.size):
                    cuts.append(cut)
                else:
                    width, height = header.size
                    outside.append(
                        f"{box.where}: wholly outside {scene.image.name} ({width} by {height} px)"
                    )
        self._report(_UNREADABLE, unreadable)
        self._report(_BLANK, outside)

    def _cut(self, number: int, box: Box) -> _Cut:
        window = window_of(box.corners, self.cutting.aligned, self.cutting.margin)
        left, top, right, bottom = bounds = bounds_of(window)
        if (right - left) * (bottom - top) > MAX_PIXELS:
            raise StudyError(
                f"{box.where}: with its margin, this box spans {right - left:,} by "
                f"{bottom - top:,} pixels. The limit for one chip is {MAX_PIXELS:,}."
            )
        return _Cut(number, box, window, bounds)

    def _measure(self, deep: list[Path]) -> None:
        """On the objects: over a whole scene, bright ones would pass for stray pixels."""
        ranges = {
            path: [each for _, pixels in self._read(path) for each in ranges_of(pixels)]
            for path in progress(deep, title="Measuring")
        }
        if (given := self._radiometry).measured:
            unlike = {path: why for path in deep if (why := given.refusal(path, ranges[path]))}
        else:
            self._radiometry, unlike = measure(ranges, given.bands)
            self.cutting = self.cutting.model_copy(update={"radiometry": self._radiometry})
        self._report(_UNREADABLE, list(unlike.values()))
        for path in unlike:
            del self._cuts[path]

    def _read(self, path: Path) -> Iterator[tuple[_Cut, Pixels]]:
        """The part of each window that lies in the scene. What fails is left out for good."""
        kept, unreadable, blank = [], [], []
        size, bands = self.headers[path].size, self._radiometry.bands
        try:
            with open_raster(path) as raster:
                if self._cuts[path]:
                    raster.load(bands)
                for cut in self._cuts[path]:
                    inside = _within(cut.bounds, size)
                    assert inside
                    try:
                        pixels = raster.read(inside, bands)
                    except UnreadableImage as error:  # other tiles may be whole
                        unreadable.append(f"{error} (for {cut.box.where})")
                        continue
                    if _on_fill(cut.box.corners - inside[:2], pixels.fill):
                        blank.append(f"{cut.box.where}: wholly on nodata in {path.name}")
                        continue
                    kept.append(cut)
                    yield cut, pixels
        except UnreadableImage as error:
            unreadable.append(str(error))
        self._cuts[path] = kept
        self._report(_UNREADABLE, unreadable)
        self._report(_BLANK, blank)

    def _report(self, title: str, problems: list[str]) -> None:
        if not problems:
            return
        if not self._skip_unreadable:
            advice = "Repair or remove them, or leave them out with --skip-unreadable."
            raise StudyError(f"{_listed(title, problems)}\n{advice}")
        warnings.warn(_listed("Left out as unreadable", problems), StudyWarning, stacklevel=3)


def _chosen_classes(source: SceneSet, classes: Collection[str] | None) -> set[str]:
    present = {box.label for scene in source.scenes for box in scene.boxes}
    if classes is None:
        return present
    asked = set(map(tidy_label, classes))
    if strangers := sorted(asked - present - set(source.format.usual_classes)):
        raise unknown("class", strangers[0], present)
    return asked & present


def _reaches(corners: np.ndarray, size: tuple[int, int]) -> bool:
    """Whether a box reaches the middle of any pixel: no line has it and the scene on two sides."""
    x, y = corners[0].tolist()
    if 1 <= x <= size[0] - 1 and 1 <= y <= size[1] - 1:  # as nearly all do
        return True
    scene = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (np.array(size) - 1) + 0.5
    sides = np.array([end - start for start, end in combinations(corners, 2)])
    normals = np.vstack([np.eye(2), sides[:, ::-1] * (1, -1)]).T
    box, scene = corners @ normals, scene @ normals
    return bool(((box.max(0) >= scene.min(0)) & (box.min(0) <= scene.max(0))).all())


def _on_fill(corners: np.ndarray, fill: np.ndarray) -> bool:
    """Whether all of a box is fill, whatever its margin shows."""
    if not fill.any():
        return False
    covered = Image.new("1", fill.shape[::-1])
    for three in combinations((corners - 0.5).round().tolist(), 3):  # in any order, they cover it
        ImageDraw.Draw(covered).polygon([tuple(corner) for corner in three], fill=1)
    under = fill[np.asarray(covered)]
    return bool((under if under.size else fill).all())


def _chip(region: Image.Image, window: Rectangle, bounds: Bounds) -> Image.Image:
    """`region` is the part of the bounds that lies in the scene."""
    left, top, right, bottom = bounds
    if region.size != (right - left, bottom - top):
        inside, region = region, Image.new("RGB", (right - left, bottom - top))
        region.paste(inside, (max(0, -left), max(0, -top)))
    if not window.angle:
        return region
    (cos, sin), (x, y) = rotation(window.angle)[0], window.corners()[0] - (left, top)
    size, affine = (window.length, window.width), (cos, -sin, x, sin, cos, y)
    return region.transform(size, Image.Transform.AFFINE, affine, Image.Resampling.BICUBIC)


def _within(bounds: Bounds, size: tuple[int, int]) -> Bounds | None:
    left, top = max(bounds[0], 0), max(bounds[1], 0)
    right, bottom = min(bounds[2], size[0]), min(bounds[3], size[1])
    return (left, top, right, bottom) if left < right and top < bottom else None


def _listed(title: str, items: list[str], most: int = 20) -> str:
    more = [f"and {len(items) - most:,} more"] if len(items) > most else []
    return "\n  ".join([f"{title}:", *items[:most], *more])
