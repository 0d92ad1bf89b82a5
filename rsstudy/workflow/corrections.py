"""Finds the labels that `chips` is given, which may be a corrected output of `predict`."""

import os
from pathlib import Path

from rsstudy.data.rasters import is_image
from rsstudy.data.scenes import box_table, columns, layers
from rsstudy.data.scenes.detections import read_boxes
from rsstudy.data.scenes.formats import SceneSet, holds_scenes, read_scenes
from rsstudy.data.scenes.label_files import warn
from rsstudy.data.scenes.layer_files import read_layers
from rsstudy.data.scenes.recognition import is_prediction
from rsstudy.data.scenes.tree import LAYER_SUFFIXES, walk
from rsstudy.errors import StudyError
from rsstudy.workflow.targets import is_as_written


def labelled_scenes(source: Path, boxes: Path | None, angles: str | None) -> SceneSet:
    """`source` is a folder, a scene, a YOLO dataset's YAML file, or a file that names scenes."""
    if boxes:
        return read_boxes(source, boxes, angles)
    if source.is_file() and source.suffix.lower() in (*box_table.SUFFIXES, *LAYER_SUFFIXES):
        return _with_own_scenes(source, angles)
    outputs = _predictions_at(source)
    changed = [file for file in outputs if not is_as_written(file)]
    if not outputs or holds_scenes(source):
        scenes = read_scenes(source, angles)
        if changed and any(box.score is not None for each in scenes.scenes for box in each.boxes):
            raise StudyError(
                f"{source} holds both a detector's boxes and {changed[0]}, which may correct "
                "them. Give the one that you mean as --boxes."
            )
        if changed:
            warn(f"{changed[0]} is not read, as {source} has labels. To use it, give --boxes.")
        return scenes
    if not changed:
        raise StudyError(
            f"{source} holds no labels: {outputs[0]} is as `predict` wrote it. Correct it first "
            "or, if all its classes are right, give it as --boxes."
        )
    if len(changed) > 1:
        raise StudyError(
            f"{changed[0]} and {changed[1]} could both be corrected predictions. Give the one "
            "that you mean as --boxes."
        )
    warn(
        f"The labels come from {changed[0]}, an output of `predict`. Rows that you have not "
        "checked hold the model's own guesses."
    )
    return read_boxes(source, changed[0], angles)


def _predictions_at(source: Path) -> list[Path]:
    if source.is_dir():
        return sorted(filter(is_prediction, walk(source)))
    beside = source.parent.glob("[!.]*") if source.is_file() and is_image(source) else ()
    return sorted(file for file in beside if file.is_file() and is_prediction(file))


def _with_own_scenes(file: Path, angles: str | None) -> SceneSet:
    """The scenes at the paths that a file gives or, if none is there, those in its folder."""
    if file.suffix.lower() in box_table.SUFFIXES:
        names = set(box_table.boxes_by_scene(file, angles))
    else:
        predicted = [each for each in read_layers(file) if columns.are_predictions(each.columns)]
        names = {name for layer in predicted for name in layers.scene_names(layer)}
    paths = (Path(os.path.normpath(file.parent / name.replace("\\", "/"))) for name in names)
    images = {path for path in paths if os.path.isfile(path) and is_image(path)}  # noqa: PTH113
    if not images:
        return read_boxes(file.parent, file, angles)
    # A box may have been added in a scene that had none.
    folders = {image.parent for image in images}
    beside = (path for folder in folders for path in folder.glob("[!.]*") if path.is_file())
    return read_boxes(Path(os.path.commonpath(folders)), file, angles, images.union(beside))
