"""COCO's results: a bare list of boxes, whose images and classes are ids."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import RootModel

from rsstudy.data.scenes import coco
from rsstudy.data.scenes.label_files import head, is_number, read_json
from rsstudy.data.scenes.named_scenes import BoxTree, scenes_named
from rsstudy.data.scenes.recognition import COCO, by_content
from rsstudy.data.scenes.scene import Box, Scene, checked_box
from rsstudy.data.scenes.tree import Tree
from rsstudy.errors import StudyError
from rsstudy.files import is_hidden

_ADVICE = (
    "Put the list and the COCO file that gives its image ids in a folder of their own, and give "
    "that as --boxes."
)


class _Result(coco.Annotation):
    file_name: str | None = None  # from Ultralytics
    category_name: str | None = None  # from SAHI


class _Results(RootModel[list[_Result]]):
    pass


def is_list(path: Path) -> bool:
    text = head(path, 100_000).strip() if path.suffix.lower() == ".json" else ""
    return text.startswith("[") and any(key in text for key in ('"bbox"', '"rbox"'))


def read(tree: Tree, files: list[Path], angles: str | None) -> Iterator[Scene]:
    assert isinstance(tree, BoxTree)
    file, *others = files
    if others:
        raise StudyError(f"{file} and {others[0]} both list a detector's boxes. Give one of them.")
    found = read_json(file, _Results, _as_annotation).root
    ids = {entry.image_id for entry in found if not entry.file_name}
    listing = _listing(tree, file, ids) if ids else coco.Listing(images=[])
    names = {image.id: image.file_name for image in listing.images}
    classes = {category.id: category.name for category in listing.categories}
    if not classes.keys() >= {entry.category_id for entry in found}:  # the detector has its own
        classes = {}
    fifths = coco.unit_of_fifths(file, found, angles)
    boxes: dict[str, list[Box]] = defaultdict(list)
    for index, entry in enumerate(found):
        where = f"{file}, at [{index}]"
        corners = coco.corners_of(entry, fifths if len(entry.bbox) == 5 else angles, where)
        label = entry.category_name or classes.get(entry.category_id, entry.category_id)
        score = float(entry.score) if is_number(str(entry.score)) else None
        name = entry.file_name or names.get(entry.image_id, entry.image_id)
        boxes[name].append(checked_box(label, corners, where, score))
    return scenes_named(tree, boxes, file)


def _as_annotation(entry: dict[str, Any]) -> dict[str, Any]:
    """Ultralytics gives a turned box as `rbox`, and its corners as `poly`."""
    for key in ("image_id", "category_id"):
        if isinstance(id_ := entry.get(key), float) and id_.is_integer():  # as arrays hold them
            entry[key] = int(id_)
    if "rbox" in entry and "poly" in entry:
        entry = coco.outline_as_box(entry | {"segmentation": entry["poly"]})
        if (outline := entry.get("outline")) is not None:
            entry["bbox"] = [*outline.min(axis=0), *(outline.max(axis=0) - outline.min(axis=0))]
        return entry
    return coco.outline_as_box(entry)


def _listing(tree: BoxTree, file: Path, ids: set[str]) -> coco.Listing:
    """The COCO file that says which image each id is. An empty one, where the ids are names."""
    given = _listings(tree.texts, ids)
    by_name = {} if given else {id_: tree.named(id_, file) for id_ in ids}
    if by_name and all(by_name.values()) and not any(map(str.isdigit, ids)):
        return coco.Listing(images=[])
    readings: dict[Path, dict[str, Path | None]] = {}
    listings = given or _listings(_around(tree, file), ids)
    for path, listing in listings.items():
        named = (image for image in listing.images if image.id in ids)
        readings[path] = {image.id: tree.named(image.file_name, file) for image in named}
    if by_name:
        readings[file] = by_name
    counts = {path: sum(map(bool, images.values())) for path, images in readings.items()}
    best = max(counts, key=counts.__getitem__)
    # Names that happen to fit do not overrule a COCO file, some of whose scenes are missing.
    rivals = [path for path in counts if counts[path] >= (1 if best == file else counts[best])]
    if other := next((path for path in rivals if readings[path] != readings[best]), None):
        one, two = ("as the images' names" if at == file else f"by {at}" for at in (best, other))
        raise StudyError(
            f"{file}: its image ids give other scenes {one} than {two}. {_ADVICE} If the "
            "ids are names, add a `file_name` to each box."
        )
    if not counts[best] and not tree.lone_image:
        raise StudyError(
            f"{file} lists a detector's boxes, but no image in {tree.root} has one of its ids, "
            f"such as {min(ids)}. {_ADVICE}"
        )
    return listings.get(best) or coco.Listing(images=[])


def _around(tree: BoxTree, file: Path) -> list[Path]:
    """Beside the list, among the scenes, and where COCO's own layout has its annotations."""
    above = [tree.root, *tree.root.parents[:2]]
    folders = [file.parent, *above[:2], *(folder / "annotations" for folder in above)]
    return [*tree.own_texts, *(path for folder in folders for path in folder.glob("*.json"))]


def _listings(files: list[Path], ids: set[str]) -> dict[Path, coco.Listing]:
    """The COCO files that know all these ids."""
    listings = {
        path: read_json(path, coco.Listing, lambda entry: None if "bbox" in entry else entry)
        for path in sorted(set(files))
        if path.is_file() and not is_hidden(path.name) and by_content(path) is COCO
    }
    return {
        path: each for path, each in listings.items() if ids <= {image.id for image in each.images}
    }
