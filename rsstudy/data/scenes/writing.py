"""Writes `<class>/*.png`, the manifest that ties each chip to its scene, and `cutting.json`."""

import csv
import math
from collections import deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from rsstudy.data.folders import natural_order
from rsstudy.data.listing import MANIFEST
from rsstudy.data.rasters import Header
from rsstudy.data.scenes.columns import CORNERS
from rsstudy.data.scenes.cutting import Cutter, Cutting
from rsstudy.data.scenes.formats import read_scenes
from rsstudy.data.scenes.ground import metres_per_degree
from rsstudy.data.scenes.names import distinct_names
from rsstudy.data.scenes.tree import CUTTING_FILE, walk
from rsstudy.data.tiles import scene_groups
from rsstudy.errors import StudyError
from rsstudy.files import checksum, contents, digest, file_digest, replacing
from rsstudy.spreadsheet import guard, unguard

# Part of the name of cached chips. Raise it when the same scenes come to give other chips.
REVISION = 2
COLUMNS = ["path", "label", "group", "split", "scene", "number", *CORNERS, "past_edge"]
MAP_COLUMNS = ["crs", "map_x", "map_y", "longitude", "latitude", "resolution"]
_SAVERS = 4
_CHECKSUM = ".manifest.sha256"  # tells whether the user has since changed the folder


def write_chips(cutter: Cutter, folder: Path) -> None:
    """Fill a new folder."""
    root = cutter.source.root
    scenes = [scene.image for scene in cutter.source.scenes if scene.image]
    classes = sorted(cutter.classes, key=natural_order)
    folders = dict(zip(classes, distinct_names(classes, [MANIFEST, CUTTING_FILE]), strict=True))
    stems = dict(zip(scenes, distinct_names([scene.stem for scene in scenes]), strict=True))
    places = {scene: header.footprint() for scene, header in cutter.headers.items()}
    groups = scene_groups(root, scenes, {s: at for s, at in places.items() if at is not None})
    mapped = any(header.transform for header in cutter.headers.values())
    folder.mkdir()
    written, saving = 0, deque[Future[None]]()
    with (
        (folder / MANIFEST).open("w", encoding="utf-8", errors="replace", newline="") as file,
        ThreadPoolExecutor(_SAVERS) as savers,  # compressing takes longer than cutting
    ):
        manifest = csv.writer(file, lineterminator="\n")
        manifest.writerow(COLUMNS + MAP_COLUMNS * mapped)
        for found, chip in cutter:
            path = f"{folders[found.label]}/{stems[found.scene]}_{found.number}.png"
            (folder / path).parent.mkdir(exist_ok=True)
            saving.append(savers.submit(chip.save, folder / path, compress_level=3))
            if len(saving) > _SAVERS:
                saving.popleft().result()
            scene = found.scene.relative_to(root).as_posix()
            texts = map(guard, (path, found.label, groups[found.scene], found.split, scene))
            corners = found.corners.ravel().tolist()
            place = _place(cutter.headers[found.scene], found.corners) if mapped else []
            manifest.writerow([*texts, found.number, *corners, int(found.past_edge), *place])
            written += 1
        for each in saving:
            each.result()
    if not written:
        raise StudyError(f"{root} has no objects to cut, among the readable scenes and classes.")
    (folder / CUTTING_FILE).write_text(cutter.cutting.model_dump_json(indent=2) + "\n", "utf-8")
    (folder / _CHECKSUM).write_text(checksum(folder), "ascii")


def read_manifest(folder: Path) -> list[dict[str, str]]:
    """The rows that `write_chips` wrote, as text."""
    with (folder / MANIFEST).open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return [
            {column: unguard(row.get(column) or "") for column in COLUMNS}
            for row in csv.DictReader(file)
        ]


def is_untouched(folder: Path) -> bool:
    """Whether `write_chips` made a folder, and no file has been added, changed or deleted since."""
    mark = folder / _CHECKSUM
    if not (mark.is_file() and (folder / MANIFEST).is_file()):
        return False
    names = contents(folder)
    if names != {MANIFEST, CUTTING_FILE, *(row["path"] for row in read_manifest(folder))}:
        return False
    if not all((folder / name).is_file() for name in names):
        return False
    if mark.read_bytes() == file_digest(folder / MANIFEST).encode():  # as 0.1 wrote it
        return all((folder / name).stat().st_mtime <= mark.stat().st_mtime for name in names)
    return mark.read_bytes() == checksum(folder).encode()


def _place(header: Header, corners: np.ndarray) -> list[object]:
    """The `MAP_COLUMNS` of a box's centre, as far as the scene tells them."""
    if not header.transform:
        return [""] * len(MAP_COLUMNS)
    points = corners.mean(axis=0) + np.array([[0, 0], [1, 0], [0, 1]])
    x, y = (f"{value:.12g}" for value in header.on_map(points)[0])
    on_map = [_crs_name(header.crs) if header.crs else "", x, y]
    if (degrees := header.in_degrees(points)) is None:
        return [*on_map, "", "", ""]
    # On the ground, since a map's units may be degrees, or Mercator's stretched metres.
    longitude, latitude = degrees[0].tolist()
    steps = (degrees[1:] - degrees[0]) * metres_per_degree(latitude)
    resolution = math.sqrt(abs(np.linalg.det(steps)))
    return [*on_map, f"{(longitude + 180) % 360 - 180:.8f}", f"{latitude:.8f}", f"{resolution:.3g}"]


@lru_cache  # looking for its EPSG code takes longer than cutting a chip
def _crs_name(crs: Any) -> str:
    return guard(crs.to_string())


def cached_chips(
    scenes: Path, cache: Path, classes: Collection[str], skip_unreadable: bool = False
) -> Path:
    """A folder of the scenes' chips, cut again only after a file has changed."""
    cutting = Cutting()
    stamps = sorted(
        (str(path), stat.st_size, stat.st_mtime_ns)
        for path in walk(scenes)
        if (stat := path.stat())
    )
    key = digest(REVISION, cutting.model_dump(), sorted(classes), skip_unreadable, stamps)
    folder = cache / f"cut-{key}"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / f"cut-{key}.lock"):
        if not folder.exists():
            with replacing(folder) as scratch:
                write_chips(Cutter(read_scenes(scenes), cutting, classes, skip_unreadable), scratch)
    return folder
