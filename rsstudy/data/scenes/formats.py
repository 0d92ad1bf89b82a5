"""Reads all the labels of a folder of scenes, whatever their formats."""

import warnings
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rsstudy.data.rasters import UnreadableImage, is_image, read_header
from rsstudy.data.scenes import yolo_yaml
from rsstudy.data.scenes.angles import check_unit
from rsstudy.data.scenes.geometry import is_upright
from rsstudy.data.scenes.label_files import is_blank, warn
from rsstudy.data.scenes.recognition import (
    FORMATS,
    LAYER,
    YOLO,
    Format,
    is_prediction,
    label_files,
    may_be_labels,
)
from rsstudy.data.scenes.scene import Scene
from rsstudy.data.scenes.tree import LAYER_SUFFIXES, Tree, walk
from rsstudy.errors import StudyError


@dataclass(frozen=True)
class SceneSet:
    root: Path
    format: Format  # of several formats, their names and usual classes together
    scenes: list[Scene]


def holds_scenes(source: Path) -> bool:
    """Whether a folder holds label files of images in it, or an image has one beside it."""
    found = _found_in(source)
    if not (found and source.is_file()) or any(not kind.shared for kind in found):
        return bool(found)
    try:
        with warnings.catch_warnings(action="ignore"):
            return bool(read_scenes(source).scenes)
    except StudyError:
        return True


def refuse_scenes(path: Path) -> None:
    """Where chips are expected, the folders of a scene dataset would pass for classes."""
    if not all(is_blank(file) for files in _found_in(path).values() for file in files):
        raise StudyError(
            f"{path} holds images with label files of boxes. Cut them with `rsstudy chips` first. "
            "If each image is a chip already, list them in a CSV of path and label."
        )


def read_scenes(source: Path, angles: str | None = None) -> SceneSet:
    """Read and check the labels of a folder, of one image, or of a YOLO YAML file's dataset.

    `angles` is the unit of those angles that the labels leave open.
    """
    check_unit(angles)
    return read_found(*_search(source), angles)


def read_found(tree: Tree, found: dict[Format, list[Path]], angles: str | None) -> SceneSet:
    read = {kind: _read(tree, kind, files, angles) for kind, files in found.items()}
    chosen = _one_for_each_image(read)
    kinds = [kind for kind in found if kind in chosen] or list(found)[:1]
    _check_names_agree(chosen)
    together = replace(
        kinds[0],
        name=" and ".join(kind.name for kind in kinds),
        usual_classes=tuple(name for kind in kinds for name in kind.usual_classes),
    )
    scenes = [_checked_against_image(scene) for kind in kinds for scene in chosen.get(kind, ())]
    return SceneSet(tree.root, together, scenes)


def _found_in(source: Path) -> dict[Format, list[Path]]:
    if source.is_dir():
        hopeful = any(may_be_labels(source, file) for file in walk(source))
    else:
        hopeful = source.is_file() and is_image(source)
    return label_files(Tree(source)) if hopeful else {}


def _search(source: Path) -> tuple[Tree, dict[Format, list[Path]]]:
    if source.is_file() and yolo_yaml.is_description(source):
        tree = Tree(yolo_yaml.dataset_root(source))
        tree.texts = [source, *(file for file in tree.texts if not yolo_yaml.is_description(file))]
        found = {kind: files for kind, files in label_files(tree).items() if kind is YOLO}
    elif source.is_dir() or (source.is_file() and is_image(source)):
        tree = Tree(source)
        found = label_files(tree)
        described = list(filter(yolo_yaml.is_description, tree.texts))
        if not found and len(described) == 1 and source.is_dir():
            return _search(described[0])
        used = {file for files in found.values() for file in files}
        unused = [file for file in tree.texts if file.suffix.lower() in LAYER_SUFFIXES]
        if (
            unused := [file for file in unused if file not in used and not is_prediction(file)]
        ) and source.is_dir():
            warn(
                f"Layers that are not read as labels: {len(unused):,}, such as {unused[0]}. A "
                f"{LAYER.name} needs a column `class`, and scenes with map coordinates near it."
            )
    else:
        state = "is not a folder" if source.exists() else "does not exist"
        raise StudyError(f"{source} {state}. Give the folder that holds both images and labels.")
    if not found:
        raise StudyError(
            f"{tree.root} holds no label files that match images in it. Give the folder that holds "
            f"both, with labels as {', '.join(kind.name for kind in FORMATS)}."
        )
    return tree, found


def _read(tree: Tree, kind: Format, files: list[Path], angles: str | None) -> list[Scene]:
    scenes = [
        scene
        for scene in kind.read(tree, files, angles)
        if (scene.boxes or scene.problem) and (scene.image or not tree.lone_image)
    ]
    labelled: dict[Path | None, Path] = {}
    for scene in scenes:
        if scene.image and scene.boxes and scene.image in labelled:
            raise StudyError(
                f"{scene.image} is labelled twice, in {labelled[scene.image]} and in "
                f"{scene.label_file}. Move one set of labels away."
            )
        labelled[scene.image] = scene.label_file
    if kind is not YOLO and (tiny := next(filter(_in_fractions, scenes), None)):
        raise StudyError(
            f"{tiny.boxes[0].where}: {kind.name} labels must be in pixels, but this scene's "
            "look like fractions of the image."
        )
    return scenes


def _in_fractions(scene: Scene) -> bool:
    if scene.problem or not scene.boxes:
        return False
    return all(np.abs(box.corners).max() < 2 for box in scene.boxes)


def _one_for_each_image(read: dict[Format, list[Scene]]) -> dict[Format, list[Scene]]:
    """Where formats repeat a scene, the labels that keep its rotations are taken."""
    versions: dict[Path | Scene, list[tuple[Format, Scene]]] = defaultdict(list)
    has_images = {kind: any(scene.image for scene in scenes) for kind, scenes in read.items()}
    for kind, scenes in read.items():
        if scenes and not has_images[kind] and any(has_images.values()):
            warn(f"{scenes[0].label_file} is not read, since none of its images is here.")
            continue
        for scene in scenes:
            versions[scene.image or scene].append((kind, scene))
    chosen: dict[Format, list[Scene]] = defaultdict(list)
    passed_over = {}
    for each in versions.values():
        kind, scene = max(each, key=lambda pair: _detail(pair[1])) if len(each) > 1 else each[0]
        for other_kind, other in each:
            if other is not scene:
                _check_repeats(other, scene)
                passed_over[kind, other_kind] = other.label_file
        split = scene.split or next((other.split for _, other in each if other.split), "")
        chosen[kind].append(replace(scene, split=split))
    for (kind, other_kind), file in passed_over.items():
        warn(f"Where both label a scene, read {kind.name}, not {other_kind.name} such as {file}.")
    return chosen


def _detail(scene: Scene) -> tuple[bool, int]:
    return not all(is_upright(box.corners) for box in scene.boxes), len(scene.boxes)


def _check_repeats(other: Scene, kept: Scene) -> None:
    """Labels may be passed over only if each of their objects is among those that are kept."""
    from scipy.spatial import KDTree  # slow to load

    if other.problem or kept.problem:
        return
    centres = KDTree([box.corners.mean(axis=0) for box in kept.boxes])
    for box in other.boxes:
        if centres.query(box.corners.mean(axis=0))[0] > 1 + np.ptp(box.corners, axis=0).max() / 2:
            raise StudyError(
                f"{kept.image} is labelled twice, and {box.where} has an object that "
                f"{kept.label_file} lacks. Move one set of labels away."
            )


def _check_names_agree(chosen: dict[Format, list[Scene]]) -> None:
    """One format's class 0 may be another's `ship`, and would become a class of its own."""
    numbered = {
        all(box.label.isdigit() for box in boxes): boxes[0]
        for scenes in chosen.values()
        if (boxes := [box for scene in scenes for box in scene.boxes])
    }
    if len(numbered) > 1:
        raise StudyError(
            f"{numbered[True].where} gives classes by number, but {numbered[False].where} by name. "
            "Name them alike (YOLO's in a classes.txt), or move one set of labels away."
        )


def _checked_against_image(scene: Scene) -> Scene:
    if scene.image is None:
        problem = scene.problem or f"{scene.boxes[0].where}: its image is missing"
        return replace(scene, problem=problem)
    try:
        if not scene.stated_size or (size := read_header(scene.image).size) == scene.stated_size:
            return scene
    except UnreadableImage as error:
        return replace(scene, problem=str(error))
    # The image may have been resized, cropped or turned since, or the size may be a slip.
    width, height = scene.stated_size
    return replace(
        scene,
        problem=f"{scene.label_file}: states another size, {width:g} by {height:g} pixels, than "
        f"{scene.image} has as displayed, {size[0]} by {size[1]}. Use the image that was labelled "
        "or, if the boxes fit this one, correct the size",
    )
