"""Vector layers: polygons in map coordinates, for the scene of their name or for all near them."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

import numpy as np

from rsstudy.data.rasters import Header, UnreadableImage, read_header
from rsstudy.data.scenes import columns
from rsstudy.data.scenes.label_files import is_number, warn
from rsstudy.data.scenes.layer_files import Layer, read_layers
from rsstudy.data.scenes.named_scenes import absent, images_named
from rsstudy.data.scenes.placing import Polygons
from rsstudy.data.scenes.scene import Box, Scene, checked_box
from rsstudy.data.scenes.tree import Tree, folder_split, named_split
from rsstudy.errors import StudyError

_IMAGE_COLUMNS = ("image", "imageid", "imagename", "scene", "sceneid", "filename", "imagepath")
_MAPPED = (".tif", ".tiff", ".jp2")
_UNMOVED = 0.25  # pixels. GeoJSON is often saved to the nearest centimetre


def may_label(tree: Tree, file: Path) -> bool:
    """Imagery comes with layers that are no labels, such as its footprints."""
    if tree.namesakes(file):
        return True
    if not _near(tree, file):
        return False
    try:
        layers = read_layers(file, most=1)
    except StudyError:
        return True  # so that it is named
    return any(columns.present(layer.columns, columns.CLASS[:-1]) for layer in layers)


def read(tree: Tree, files: list[Path], angles: str | None) -> Iterator[Scene]:
    for file, namesake in tree.pair(files).items():
        if not (tree.apart or namesake or _near(tree, file)):
            continue
        layers = read_layers(file)
        predicted = any(columns.are_predictions(layer.columns) for layer in layers)
        only = None if predicted else namesake
        headers = {}
        for image in [only] if only else tree.images if tree.apart else _near(tree, file):
            try:
                headers[image] = read_header(image)
            except UnreadableImage as error:
                yield Scene(image, file, [], problem=str(error))
        if only in headers and headers[only].transform is None:
            raise StudyError(f"{only} has no map coordinates, which {file} needs.")
        boxes: dict[Path | str, list[Box]] = defaultdict(list)
        for layer in _with_classes(layers, tree.apart) if headers or not tree.images else ():
            for home, box in _boxes(tree, file, layer, headers, bool(only) or not tree.lone_image):
                boxes[home].append(box)
        split = "" if only or tree.apart else named_split(file)
        for home in sorted(boxes, key=Path):
            if isinstance(home, str):
                yield absent(tree, home, file, boxes[home])
            else:
                yield Scene(home, file, boxes[home], split or folder_split(tree, file, home))


def scene_names(layer: Layer) -> list[str]:
    """What a layer of predictions gives as each feature's scene. Empty for one that was added."""
    return _texts(layer, columns.present(layer.columns, ["path"])[0])


def _near(tree: Tree, file: Path) -> list[Path]:
    """The images that can have map coordinates, under the nearest folder above that has any."""
    images = [image for image in tree.images if image.suffix.lower() in _MAPPED]
    split = named_split(file) or tree.folder_split(file.parent)
    images = [each for each in images if not split or tree.folder_split(each.parent) in ("", split)]
    under = ([each for each in images if each.is_relative_to(home)] for home in file.parents)
    return next(filter(None, under), [])


def _with_classes(layers: list[Layer], detected: bool) -> list[Layer]:
    """A detector's layer needs no classes."""
    layers = [layer for layer in layers if layer.outlines]
    kept = [layer for layer in layers if columns.of_classes(layer.columns)]
    if detected and not kept and not any(columns.are_predictions(x.columns) for x in layers):
        return layers
    for layer in layers:
        if not (found := columns.of_classes(layer.columns)):
            message = (
                f"{layer.name} has no column of classes, only: "
                f"{', '.join(layer.columns) or 'none'}. Name that column `label`."
            )
            if not kept:
                raise StudyError(message)
            warn(f"Left out: {message}")
        elif others := [name for name in found[1:] if not name.lower().endswith("id")]:
            warn(f"{layer.name}: classes come from the column {found[0]!r}, not {others[0]!r}.")
    return kept


def _boxes(
    tree: Tree, file: Path, layer: Layer, headers: dict[Path, Header], must_meet: bool
) -> Iterator[tuple[Path | str, Box]]:
    """Each box with its scene or, where that is missing, with the name that the layer gives it."""
    mapped = {image: header for image, header in headers.items() if header.transform}
    polygons, predicted = Polygons(layer, mapped), columns.are_predictions(layer.columns)
    names, images = _named_images(tree, file, layer, headers)
    named = {n: images[names[n]] for n in polygons.outlines if names[n]}
    if tree.apart and (bare := {i for own in images.values() for i in own} & headers.keys()):
        for image in sorted(bare - mapped.keys()):
            raise StudyError(f"{image} has no map coordinates, which {file} needs.")
    missing = {n for n, own in named.items() if not own} if tree.apart else set()
    homes = polygons.in_named({n: [i for i in own if i in mapped] for n, own in named.items()})
    # A prediction that was moved or copied to another scene still names its first.
    moved = {n for n, own in named.items() if predicted and own and own[0] in mapped} - homes.keys()
    homes |= polygons.in_any([n for n in polygons.outlines if n not in named or n in moved])
    if not homes and not missing and must_meet:
        raise StudyError(
            f"{layer.name}: no polygon lies in a scene with map coordinates. Check its coordinate "
            f"system, which is read as {(layer.crs or 'that of the scene')[:60]}, and any column "
            "that names scenes."
        )
    if lost := sorted(set(range(len(names))) - homes.keys() - missing):
        warn(
            f"{layer.name}: features that are no polygon, or lie in no scene, are left out: "
            f"{len(lost):,}, such as feature {lost[0] + 1}."
        )
    labels = _texts(layer, *columns.of_classes(layer.columns), absent=columns.UNNAMED)
    scores = _texts(layer, *columns.of_scores(layer.columns))
    written = _written_corners(layer) if predicted else None
    for n in sorted(homes.keys() | missing):
        home, outline = homes.get(n) or (names[n], np.zeros((4, 2)))
        if written is not None and _is_unmoved(outline, written[n]):
            outline = written[n]  # which gives the very pixels that were classified
        score = float(scores[n]) if is_number(scores[n]) else None
        yield home, checked_box(labels[n], outline, f"{layer.name}, feature {n + 1}", score)


def _named_images(
    tree: Tree, file: Path, layer: Layer, scenes: dict[Path, Header]
) -> tuple[list[str], dict[str, list[Path]]]:
    """The name of each feature's scene, from a column that names scenes, and what each may mean."""
    predicted = columns.are_predictions(layer.columns)
    by_stem = defaultdict(list)
    for image in scenes:
        by_stem[image.stem].append(image)
    for column in columns.present(layer.columns, ["path"] if predicted else _IMAGE_COLUMNS):
        names = _texts(layer, column)
        paths = {name: PureWindowsPath(name) for name in set(names) - {""}}
        images = {name: by_stem[path.name] or by_stem[path.stem] for name, path in paths.items()}
        mapped = any(path.suffix.lower() in _MAPPED for path in paths.values())
        if predicted or mapped or any(images.values()):
            if tree.apart:
                found = images_named(tree, paths, file)
                images = {name: [image] if image else [] for name, image in found.items()}
            return names, images
    return _texts(layer), {}


def _written_corners(layer: Layer) -> np.ndarray | None:
    """The columns `x1` to `y4`, as (N, 4, 2)."""
    found = [layer.columns[name] for name in columns.present(layer.columns, columns.CORNERS)]
    try:
        return np.array(found, dtype=float).T.reshape(len(layer.outlines), 4, 2)
    except ValueError:  # some were deleted, or hold text
        return None


def _is_unmoved(outline: np.ndarray, corners: np.ndarray) -> bool:
    gaps = np.abs(outline[:, None] - corners).max(axis=2)
    return bool(max(gaps.min(axis=0).max(), gaps.min(axis=1).max()) < _UNMOVED)


def _texts(layer: Layer, *names: str, absent: str = "") -> list[str]:
    """The first of these columns, as text."""
    return list(map(_text, layer.columns[names[0]])) if names else [absent] * len(layer.outlines)


def _text(value: object) -> str:
    """A column of whole numbers with a gap in it is read as decimals."""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value)
