"""Finds the boxes of the images that `predict` is given, in label files among or beside them."""

import re
from dataclasses import replace
from pathlib import Path

from rsstudy.data.scenes.detections import read_boxes, read_detections
from rsstudy.data.scenes.formats import SceneSet, holds_scenes, read_scenes
from rsstudy.data.scenes.scene import Scene
from rsstudy.data.scenes.tree import split_named

_IMAGES = re.compile(r"(jpeg|all|train_|val_)?(images?|imgs?)([-_]?\d+)?", re.IGNORECASE)
_LABELS = re.compile(r"label|annot|.*\.geojson$", re.IGNORECASE)


def scenes_at(path: Path, angles: str | None, boxes: Path | None = None) -> SceneSet | None:
    """The labelled scenes of an image, a folder or a YOLO dataset. None if no label file fits."""
    if boxes:
        return read_boxes(path, boxes, angles)
    if path.suffix.lower() in (".yaml", ".yml") or holds_scenes(path):
        return read_scenes(path, angles)
    if detected := read_detections(path, angles):
        return detected
    folder = path if path.is_dir() else path.parent
    if (root := _dataset_around(folder)) is None or not holds_scenes(root):
        return None
    whole = read_scenes(root, angles)

    def within(place: Path) -> list[Scene]:
        return [each for each in whole.scenes if each.image and each.image.is_relative_to(place)]

    if whole.scenes and not within(folder):  # the labels are those of other folders
        return None
    return replace(whole, scenes=within(path))


def _dataset_around(folder: Path) -> Path | None:
    """The folder in which `images/` has `labels/` beside it, for `images/` or `images/train/`."""
    for images in (folder, folder.parent):
        root = images.parent
        if _IMAGES.fullmatch(images.name) and any(_LABELS.match(p.name) for p in root.glob("*")):
            # YOLO's class names may lie above `train/` and `val/`.
            is_part = split_named(root.name) and any(root.parent.glob("*.y*ml"))
            return root.parent if is_part else root
    return None
