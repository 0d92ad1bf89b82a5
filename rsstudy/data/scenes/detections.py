"""Reads boxes that are given apart from their scenes: a detector's, or corrected predictions."""

from collections.abc import Iterable
from pathlib import Path

from rsstudy.data.rasters import is_image
from rsstudy.data.scenes import box_table, coco_results, dota_results
from rsstudy.data.scenes.angles import check_unit
from rsstudy.data.scenes.formats import SceneSet, read_found
from rsstudy.data.scenes.label_files import head, is_blank
from rsstudy.data.scenes.named_scenes import BoxTree
from rsstudy.data.scenes.recognition import (
    COCO,
    LAYER,
    YOLO,
    Format,
    by_content,
    is_prediction,
    label_files,
)
from rsstudy.data.scenes.tree import TEXT_SUFFIXES, walk
from rsstudy.errors import StudyError

COCO_RESULTS = Format("COCO results", coco_results.read, shared=True)
DOTA_RESULTS = Format("DOTA results", dota_results.read, shared=True)
TABLE = Format("CSV", box_table.read, shared=True)


def read_boxes(
    source: Path, boxes: Path, angles: str | None, images: Iterable[Path] | None = None
) -> SceneSet:
    """The scenes at `source`, an image or a folder, with the boxes of a file or a folder.

    `images` takes the place of a search at `source`.
    """
    check_unit(angles)
    for path in (source, boxes):
        if not path.exists():
            raise StudyError(f"{path} does not exist.")
    if source.is_file() and not is_image(source):
        raise StudyError(f"{source} is not an image. With --boxes, give a scene or their folder.")
    files = sorted(walk(boxes)) if boxes.is_dir() else [boxes]
    texts = [file for file in files if file.suffix.lower() in TEXT_SUFFIXES]
    tree = BoxTree(source, boxes if boxes.is_dir() else boxes.parent, texts, images)
    if boxes.is_dir():  # `predict` may have written there since
        files = [file for file in files if not is_prediction(file)] or files
    found = _lists(files, alone=boxes.is_file())
    listed = {file for own in found.values() for file in own}
    tree.texts = [file for file in texts if file not in listed]
    found |= {kind: own for kind, own in label_files(tree).items() if kind is not LAYER}
    if COCO_RESULTS in found:
        found.pop(COCO, None)  # it gives the ids
    if len(found) > 1:
        one, other, *_ = (own[0] for own in found.values())
        raise StudyError(
            f"{boxes} holds boxes in more than one form, such as {one} and {other}. Give the one "
            "file or folder that you mean as --boxes."
        )
    scenes = read_found(tree, found, angles) if found else SceneSet(tree.root, YOLO, [])
    if not found:
        _require_no_objects(tree, boxes, files)
    return scenes


def read_detections(folder: Path, angles: str | None) -> SceneSet | None:
    """The scenes of a detector's list that lies among them. Unread, they would pass for chips."""
    files = sorted(filter(_is_result, walk(folder))) if folder.is_dir() else []
    if not files:
        return None
    check_unit(angles)
    if len(found := _lists(files)) > 1:
        one, other = (own[0] for own in found.values())
        raise StudyError(f"{one} and {other} both list a detector's boxes. Give one as --boxes.")
    return read_found(BoxTree(folder, folder, []), found, angles)


def _is_result(file: Path) -> bool:
    return bool(dota_results.NAME.fullmatch(file.name)) or coco_results.is_list(file)


def _lists(files: list[Path], alone: bool = False) -> dict[Format, list[Path]]:
    """The files that name their scenes. One that is given `alone` goes to a reader by its name."""
    found: dict[Format, list[Path]] = {}
    for file in files:
        suffix = file.suffix.lower()
        if dota_results.NAME.fullmatch(file.name):
            kind = DOTA_RESULTS
        elif coco_results.is_list(file) or (suffix == ".json" and _is_empty(file)):
            kind = COCO_RESULTS
        elif suffix in box_table.SUFFIXES and (alone or box_table.layout_of(file)):
            kind = TABLE
        elif by_content(file) is LAYER:
            kind = LAYER
        else:
            continue
        found.setdefault(kind, []).append(file)
    return found


def _is_empty(file: Path) -> bool:
    """A list of nothing, or what a failed export leaves, which its reader then names."""
    return head(file, 2_000).strip() in ("", "[]")


def _require_no_objects(tree: BoxTree, boxes: Path, files: list[Path]) -> None:
    """A detector writes no file for a scene in which it finds nothing."""
    if labels := [file for file in tree.texts if by_content(file)]:
        beside = {path.stem for path in tree.root.iterdir() if path not in files}
        if not (tree.lone_image and any(file.stem in beside for file in labels)):
            place = tree.lone_image or tree.root
            raise StudyError(f"{labels[0]} holds boxes, but its scene is not at {place}.")
    elif not all(map(is_blank, tree.texts if (boxes / "labels").is_dir() else files)):
        raise StudyError(
            f"{boxes} holds no boxes in a form that is read: YOLO's rows, COCO's results, DOTA's "
            "Task1_<class>.txt, a CSV, a map layer, or labels that `rsstudy chips` reads."
        )
