"""The files under a folder of scenes, and which image each label file describes."""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from rsstudy.data.rasters import is_image
from rsstudy.data.scenes.label_files import lines
from rsstudy.errors import StudyError
from rsstudy.files import is_hidden

CUTTING_FILE = "cutting.json"
LAYER_SUFFIXES = (".geojson", ".gpkg", ".shp")
TEXT_SUFFIXES = (".txt", ".xml", ".json", ".yaml", ".yml", ".names", *LAYER_SUFFIXES)
_SPLIT_NAME = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:\d{4})?", re.IGNORECASE)


def walk(folder: Path, ancestors: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Every file that is neither hidden nor among chips cut earlier, in no particular order."""
    if (real := folder.resolve()) in ancestors or (folder / CUTTING_FILE).exists():
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if is_hidden(entry.name):
                continue
            if entry.is_dir():
                yield from walk(folder / entry.name, (*ancestors, real))
            elif entry.is_file():
                yield folder / entry.name


def _with_neighbours(image: Path) -> list[Path]:
    """An image, and the files of its folder that may hold labels and are no other image's."""
    files = [path for path in image.parent.iterdir() if not is_hidden(path.name) and path.is_file()]
    texts = {path for path in files if path.suffix.lower() in TEXT_SUFFIXES}
    stems = {path.stem for path in texts} - {image.stem}
    taken = {path.stem for path in set(files) - texts if path.stem in stems and is_image(path)}
    return [image, *(path for path in texts if path.stem not in taken)]


def split_named(name: str) -> str:
    """The split, as train, val or test, that a name such as Training or val2017 gives."""
    match = _SPLIT_NAME.fullmatch(name)
    return match[1].lower() if match else ""


class Tree:
    """Labels only ever lead to images in the tree, whatever paths they hold."""

    apart = False  # whether the labels were named apart from the images, with --boxes

    def __init__(self, source: Path, files: Iterable[Path] | None = None) -> None:
        """`source` is a folder, or one image with the label files beside it.

        `files` takes the place of a search there.
        """
        self.lone_image = source if source.is_file() else None
        self.root = source.parent if self.lone_image else source
        self.texts: list[Path] = []
        self.images: list[Path] = []
        # By stem, and then by each folder above, since every scene may have a file of one name.
        self._images: dict[tuple[str, tuple[str, ...]], list[Path]] = defaultdict(list)
        self._by_folder_name: dict[tuple[str, str], list[Path]] = defaultdict(list)
        if files is None:
            files = _with_neighbours(source) if self.lone_image else walk(source)
        for path in sorted(files):
            if path.suffix.lower() in TEXT_SUFFIXES:
                self.texts.append(path)
            elif is_image(path):
                self.images.append(path)
                self._by_folder_name[_key(path.stem), path.parent.name].append(path)
                for place in self._places(path):
                    self._images[place].append(path)
        folders = {image.parent for images in self._by_folder_name.values() for image in images}
        self.image_folders = {above for folder in folders for above in (folder, *folder.parents)}
        self._splits = set(map(self.folder_split, folders)) - {""}

    def namesakes(self, label_file: Path) -> list[Path]:
        """The images of its stem, under the nearest folder above it that has any."""
        return next(filter(None, map(self._images.get, self._places(label_file))), [])

    def _places(self, file: Path) -> list[tuple[str, tuple[str, ...]]]:
        steps = self.steps(file)
        return [(_key(file.stem), steps[:depth]) for depth in reversed(range(len(steps)))]

    def steps(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def folder_split(self, folder: Path) -> str:
        return next(filter(None, map(split_named, reversed(self.steps(folder)))), "")

    def closeness(self, first: Path, second: Path) -> tuple[int, int, bool]:
        """Of two folders: the depth to which they agree, then the names shared below that."""
        one, other = self.steps(first), self.steps(second)
        depth = _shared_start(one, other)
        return depth, len(set(one[depth:]) & set(other[depth:])), one == other

    def pair(self, label_files: Sequence[Path]) -> dict[Path, Path | None]:
        """Each label file's image, by stem.

        Ids repeat across parts, so two folders pair only if each is the other's closest. A missing
        image is then never replaced by its namesake in another part.
        """

        @cache
        def rank(labels: Path, images: Path) -> tuple[int, ...]:
            if len({self.folder_split(labels), self.folder_split(images)} - {""}) > 1:
                return ()
            # HRSC2016 and VOC keep masks under the images' stems.
            named = any(re.search("image|img", step, re.I) for step in self.steps(images))
            return (*self.closeness(labels, images), named)

        best_of_labels: dict[Path, tuple[int, ...]] = defaultdict(lambda: (0,))
        best_of_images: dict[Path, tuple[int, ...]] = defaultdict(lambda: (0,))
        for file in label_files:
            for image in self.namesakes(file):
                score = rank(file.parent, image.parent)
                best_of_labels[file.parent] = max(best_of_labels[file.parent], score)
                best_of_images[image.parent] = max(best_of_images[image.parent], score)

        def image_of(file: Path) -> Path | None:
            best = best_of_labels[file.parent]
            return _at_most_one(
                file,
                [
                    image
                    for image in self.namesakes(file)
                    if best == rank(file.parent, image.parent) == best_of_images[image.parent]
                ],
            )

        return {file: image_of(file) for file in label_files}

    def find(self, written: str, source: Path, split: str = "") -> Path | None:
        """The image that `source` gives by a path, perhaps one from another machine."""
        path = PureWindowsPath(written)  # takes both kinds of slash

        def rank(image: Path) -> tuple[int, ...]:
            tail = _shared_start(path.parts[::-1], image.parts[::-1])
            in_split = bool(split) and self.folder_split(image.parent) == split
            return tail, in_split, *self.closeness(source.parent, image.parent)

        def may_be_meant(image: Path) -> bool:
            """Where the split has its own folder, a namesake in another is another scene."""
            home = self.folder_split(image.parent)
            allowed = ("", split, *map(split_named, path.parts))
            return split not in self._splits or home in allowed

        stem = _key(path.stem)
        namesakes = self._by_folder_name.get((stem, path.parent.name)) or self._images.get(
            (stem, ()), []
        )
        ranks = {image: rank(image) for image in namesakes if may_be_meant(image)}
        best = max(ranks.values(), default=())
        return _at_most_one(source, [image for image in ranks if ranks[image] == best])


class ImageSets:
    """The splits that lists of ids under `ImageSets/` give. Without them, folder names do."""

    _LISTS = (("train", "train"), ("val", "val"), ("trainval", "train"), ("test", "test"))

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._splits: dict[tuple[Path, str], str] = {}
        for name, split in self._LISTS:  # the first list wins: what trains cannot be held out
            for file in tree.texts:
                if file.name.lower() != f"{name}.txt":
                    continue
                folder = file.parent.parent if file.parent.name.lower() == "main" else file.parent
                if folder.name.lower() == "imagesets":
                    for _, id_ in lines(file):
                        self._splits.setdefault((folder.parent, _key(id_)), split)

    def split(self, label_file: Path, image: Path | None) -> str:
        ids = [_key(label_file.stem), *([_key(image.name)] if image else [])]
        listed = (self._splits.get((home, id_)) for home in label_file.parents for id_ in ids)
        return next(filter(None, listed), "") or folder_split(self._tree, label_file, image)


def folder_split(tree: Tree, label_file: Path, image: Path | None) -> str:
    return tree.folder_split(label_file.parent) or tree.folder_split((image or label_file).parent)


def named_split(file: Path) -> str:
    """The split in the name of a file that labels many scenes, as in `instances_val2017.json`."""
    return next(filter(None, map(split_named, re.split(r"[\W_]", file.stem))), "")


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(operator.eq, one, other)))


def _key(stem: str) -> str:
    return unicodedata.normalize("NFC", stem)


def _at_most_one(source: Path, images: list[Path]) -> Path | None:
    if len(images) > 1:
        raise StudyError(f"{source} could mean {images[0]} or {images[1]}. Move one of them away.")
    return images[0] if images else None
