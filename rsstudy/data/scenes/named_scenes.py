"""Ties boxes that lie apart from their scenes to those scenes, by name."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath

from rsstudy.data.scenes.scene import Box, Scene
from rsstudy.data.scenes.tree import Tree
from rsstudy.errors import StudyError


class BoxTree(Tree):
    """The images at a source, with label files from `home` in place of its own."""

    apart = True

    def __init__(
        self, source: Path, home: Path, texts: list[Path], images: Iterable[Path] | None = None
    ) -> None:
        self._home: Path | None = None
        super().__init__(source, images)
        self.own_texts, self.texts = self.texts, texts
        self._home = None if self.root.is_relative_to(home) else home
        folders = {image.parent.parts for image in self.images}
        self._folder_ends = {parts[at:] for parts in folders for at in range(len(parts))}
        self._numbered: dict[str, set[str]] = defaultdict(set)
        for image in self.images:
            if image.stem.isdigit():
                self._numbered[image.stem.lstrip("0")].add(image.stem)

    def steps(self, path: Path) -> tuple[str, ...]:
        """The folders below `home` stand for those below the root."""
        home = self._home.parts if self._home else ()
        if home and path.parts[: len(home)] == home:
            return path.parts[len(home) :]
        return super().steps(path) if path.is_relative_to(self.root) else ()

    def pair(self, label_files: Sequence[Path]) -> dict[Path, Path | None]:
        return {file: self.find(file.name, file) for file in label_files}

    def named(self, written: str, source: Path) -> Path | None:
        """The image of a path, a name or a stem. A number may have lost its leading zeros."""
        image = self.find(f"{written}.stem", source) or self.find(written, source)
        if image and self._is_of_another_folder(PureWindowsPath(written).parent.parts, image):
            return None
        if image or not written.isdigit():
            return image
        stems = sorted(self._numbered.get(written.lstrip("0"), ()))
        if len(stems) > 1:
            raise StudyError(f"{source}: the scene {written} could be {stems[0]} or {stems[1]}.")
        return self.find(f"{stems[0]}.stem", source) if stems else None

    def _is_of_another_folder(self, written: tuple[str, ...], image: Path) -> bool:
        """Whether a folder here fits the written one better than the image's own does."""
        ends = (written[at:] for at in range(len(written)))
        longest = next((end for end in ends if end in self._folder_ends), None)
        return longest is not None and image.parent.parts[-len(longest) :] != longest


def images_named(tree: Tree, names: Iterable[str], source: Path) -> dict[str, Path | None]:
    """Scenes may have moved, but a missing one is not replaced by its namesake in another part."""
    find = tree.named if isinstance(tree, BoxTree) else tree.find
    images = {name: find(name, source) for name in sorted(set(names), key=lambda n: (-len(n), n))}
    if tree.lone_image and images and not any(images.values()):
        beside = {path.stem.lstrip("0") for path in tree.root.iterdir() if path != source}
        paths = map(PureWindowsPath, images)
        if not any({path.stem.lstrip("0"), path.name} & beside for path in paths):
            raise StudyError(
                f"{source} has boxes for scenes such as {min(images)!r}, but none of those is "
                f"{tree.lone_image} or lies beside it."
            )
    first: dict[Path, str] = {}
    for name, image in images.items():
        if image is None or (other := first.setdefault(image, name)) == name:
            continue
        folders = (PureWindowsPath(each).parent.parts[::-1] for each in (name, other))
        if any(one != two for one, two in zip(*folders, strict=False)):
            if tree.lone_image and str(image) in images:
                return {name: image if name == str(image) else None for name in images}
            raise StudyError(
                f"{source} names both {other} and {name}, and only {image} fits them. Give the "
                "folder that holds both scenes or, if they are one, write its path in one way."
            )
    return images


def scenes_named(tree: Tree, boxes: Mapping[str, list[Box]], file: Path) -> Iterator[Scene]:
    """`boxes` are by the names that `file` gives their scenes."""
    images = images_named(tree, boxes, file)
    together: dict[Path, list[Box]] = defaultdict(list)
    for name, own in boxes.items():
        if image := images[name]:
            together[image] += own
        else:
            yield absent(tree, name, file, own)
    for image in sorted(together):
        yield Scene(image, file, together[image], tree.folder_split(image.parent))


def absent(tree: Tree, name: str, file: Path, boxes: list[Box]) -> Scene:
    problem = f"{boxes[0].where}: its scene {name!r} is not in {tree.root}"
    return Scene(None, file, boxes, problem=problem)
