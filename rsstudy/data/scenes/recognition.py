"""Tells which of a folder's files are labels, and in which format, by what they hold."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from rsstudy.data.scenes import (
    box_table,
    coco,
    columns,
    dota,
    dota_results,
    fair1m,
    hrsc,
    labelme,
    layers,
    voc,
    xview,
    yolo,
)
from rsstudy.data.scenes.label_files import MAX_COLLECTION_BYTES, head, is_blank, is_number
from rsstudy.data.scenes.layer_files import column_names
from rsstudy.data.scenes.scene import Scene
from rsstudy.data.scenes.tree import LAYER_SUFFIXES, Tree


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Tree, list[Path], str | None], Iterator[Scene]]  # the last is `angles`
    usual_classes: tuple[str, ...] = ()  # may be asked for even where a copy holds none
    shared: bool = False  # one file may label many scenes


FAIR1M = Format("FAIR1M", fair1m.read, (*fair1m.AIRPLANE_TYPES, *fair1m.SHIP_TYPES))
HRSC = Format("HRSC2016", hrsc.read)
DOTA = Format("DOTA", dota.read)
VOC = Format("Pascal VOC or MAR20", voc.read)
LABELME = Format("LabelMe", labelme.read)
XVIEW = Format("xView", xview.read, shared=True)
LAYER = Format("map layer", layers.read, shared=True)
COCO = Format("COCO", coco.read, shared=True)
YOLO = Format("YOLO", yolo.read)
# In order of preference: the later ones are usually converted from the earlier.
FORMATS = (FAIR1M, HRSC, DOTA, VOC, LABELME, XVIEW, LAYER, COCO, YOLO)
# For files whose content tells nothing, so that a damaged one is named and not passed over.
_BY_FOLDER = (
    ("labelxml", ".xml", FAIR1M),
    ("annotations", ".xml", VOC),
    ("labeltxt", ".txt", DOTA),
    ("labels", ".txt", YOLO),
)


def label_files(tree: Tree) -> dict[Format, list[Path]]:
    """A file that shows no format takes that of most files like it in its folder."""
    folders: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in tree.texts:
        if not (dota_results.NAME.fullmatch(file.name) or is_prediction(file)):
            folders[file.parent, file.suffix.lower()].append(file)
    found: dict[Format, list[Path]] = defaultdict(list)
    for files in folders.values():
        shown = {file: by_content(file) for file in files}
        votes = Counter(kind for kind in shown.values() if kind and not kind.shared).most_common(1)
        usual = votes[0][0] if votes else _by_folder(tree.root, files[0])
        for file, kind in shown.items():
            if kind is None and tree.namesakes(file):
                kind = usual or _by_shape(file)
            if kind is None and file.suffix.lower() == ".json" and is_blank(file):
                kind = _of_failed_export(tree, file, shown.values())
            if kind and _concerns(tree, file, kind):
                found[kind].append(file)
    return {
        kind: found[kind]
        for kind in FORMATS
        if kind in found
        and (kind.shared or kind is LABELME or any(map(tree.namesakes, found[kind])))
    }


def is_prediction(file: Path) -> bool:
    """Whether `predict` wrote a table or layer of boxes, which may have been corrected since."""
    if layout := box_table.layout_of(file):
        return columns.are_predictions(layout.names)
    return file.suffix.lower() in LAYER_SUFFIXES and columns.are_predictions(column_names(file))


def may_be_labels(root: Path, file: Path) -> bool:
    """A quick test, which needs no list of the images."""
    return bool(by_content(file) or _by_folder(root, file) or _by_shape(file))


def by_content(path: Path) -> Format | None:
    suffix = path.suffix.lower()
    if suffix == ".xml":
        text = head(path, 16_000)
        if "<HRSC_Image" in text:
            return HRSC
        if re.search(r"<annotation[\s>]", text):
            return FAIR1M if re.search("<(objects|research)", text) else VOC
    elif suffix in (".json", ".geojson"):
        text = head(path, 1_000_000)

        def has_key(names: str, value: str = "") -> bool:
            return bool(re.search(rf"""\b({names})["']?\s*:\s*{value}""", text, re.IGNORECASE))

        if has_key("bounds_imcoords"):
            return XVIEW
        if suffix == ".geojson" or has_key("type", "[\"']FeatureCollection"):
            return LAYER
        if has_key("images|annotations", r"\[") and re.search("file_name|image_id", text):
            return COCO
        if has_key("imageData") or (has_key("shapes", r"\[") and has_key("imagePath|points")):
            return LABELME
    elif suffix == ".txt":
        return next(filter(None, map(_by_row, _first_rows(path))), None)
    return LAYER if suffix in LAYER_SUFFIXES else None


def _first_rows(path: Path) -> list[list[str]]:
    text = head(path, 2_000)
    # Rows with commas are recognised too, so that their reader can say what is wrong.
    rows = "\n".join([text, text.replace(",", "."), re.sub("[,;]", " ", text)]).splitlines()
    return [fields for row in rows if (fields := row.split())]


def _by_row(fields: list[str]) -> Format | None:
    """YOLO's numbers are fractions, and DOTA's are pixels. Each reader then checks every row."""
    if fields[0].startswith(("imagesource:", "gsd:")):
        return DOTA
    if len(fields) >= 5 and all(map(is_number, fields)):
        coordinates = fields[1 : 5 if len(fields) < 9 else 9]
        if all(abs(float(field)) <= yolo.LARGEST_FRACTION for field in coordinates):
            return YOLO
    return DOTA if len(fields) >= 9 and all(map(is_number, fields[:8])) else None


def _by_shape(path: Path) -> Format | None:
    """A blank file lists no objects. One of other numbers goes to a reader that refuses it."""
    if path.suffix.lower() != ".txt":
        return None
    numbers = (len(row) >= 5 and all(map(is_number, row[1:])) for row in _first_rows(path))
    return YOLO if is_blank(path) or any(numbers) else None


def _of_failed_export(tree: Tree, file: Path, beside: Collection[Format | None]) -> Format | None:
    """A reader then names the empty file, whose scenes would otherwise be lost unnoticed."""
    if tree.namesakes(file):
        return LABELME
    named = re.search("annotations|instances", "/".join(tree.steps(file)))
    return COCO if named or COCO in beside else None


def _by_folder(root: Path, path: Path) -> Format | None:
    for start, suffix, kind in _BY_FOLDER:
        if path.suffix.lower() == suffix:
            folders = path.parent.parts[len(root.parts) :]
            if any(name.lower().startswith(start) for name in folders):
                return kind
    return None


def _concerns(tree: Tree, file: Path, kind: Format) -> bool:
    if kind is LAYER:
        return not tree.apart and layers.may_label(tree, file)
    if (image := tree.lone_image) and not tree.namesakes(file):
        name = json.dumps(image.stem)[1:-1], image.stem.encode("ascii", "ignore").decode()
        text = head(file, MAX_COLLECTION_BYTES) if kind.shared else ""
        return any(f"{each}." in text for each in name)
    return True
