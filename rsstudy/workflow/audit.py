"""`rsstudy audit`: what to know about a set of chips before training on it."""

import hashlib
import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from rsstudy import paths
from rsstudy.analysis.shortcuts import find_shortcuts
from rsstudy.data import images
from rsstudy.data.chips import ChipSet, check_classes, load_chips
from rsstudy.data.folders import Part
from rsstudy.data.radiometry import BandChoice
from rsstudy.data.rasters import read_header
from rsstudy.data.scenes.formats import refuse_scenes
from rsstudy.data.splits import TEST_SHARE
from rsstudy.errors import StudyError, StudyWarning, require_booleans
from rsstudy.progress import progress
from rsstudy.report.audit import Audit, Leak, Pair
from rsstudy.report.label_list import relative

LABEL_LIST = "labels-to-check.csv"
FEWEST_TEST_CHIPS = 10  # below this, one chip moves a class's recall by over ten points


def audit(
    path: str | Path,
    bands: BandChoice = None,
    labels: bool = False,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Audit:
    """Audit class folders, a CSV of chips or the output of `chips`. No file there is changed.

    `labels` also lists the chips in the CSV `out`, with the most doubtful labels first.
    """
    require_booleans(labels=labels, overwrite=overwrite)
    root, listed = paths.absolute(path), None
    if labels:
        from rsstudy.workflow.label_list import list_labels  # torch is slow to load

        listed = list_labels(root, paths.absolute(out or LABEL_LIST), overwrite, bands)
    elif out is not None or overwrite:
        raise StudyError("--out and --overwrite are for the list that --labels writes.")
    refuse_scenes(root)
    chips, notes = _load(root, bands)
    home = root.parent if root.is_file() else root
    files = [relative(path, home) for path in chips.paths]
    stored = [_storage(path) for path in progress(chips.paths, title="Reading headers")]
    kinds = Image.registered_extensions()
    contents = _contents(chips)
    pairs = _pairs(chips, files, contents)
    splits = (
        {}
        if chips.official is None
        else {
            Part(part).name.lower(): _per_class(chips, chips.official == part)
            for part in np.unique(chips.official)
        }
    )
    classes = _per_class(chips, slice(None))
    return Audit(
        path=str(root),
        chips=len(chips),
        classes=classes,
        splits=splits,
        groups=int(chips.groups.max()) + 1,
        largest_group=int(np.bincount(chips.groups).max()),
        unreadable={
            relative(path, home): cause.removeprefix(str(path)).lstrip(": ")
            for path, cause in sorted(chips.unreadable.items())
        },
        wrong_extensions={
            file: kind
            for file, (kind, _) in sorted(zip(files, stored, strict=True))
            if kinds.get(Path(file).suffix.lower()) != kind
        },
        odd_names=_odd_names(chips, files),
        names_hold_class=_names_hold_class(chips),
        greyscale_files=sorted(file for file, (_, grey) in zip(files, stored, strict=True) if grey),
        colourless={name: n for name, n in _per_class(chips, chips.survey.grey).items() if n},
        identical=_identical(files, contents),
        near_copies=[pair["files"] for pair in pairs if not pair["identical"]],
        conflicts=[pair for pair in pairs if len(set(pair["classes"])) > 1],
        leaks=_leaks(chips, files),
        numbered_runs={
            chips.classes[label]: label in chips.found_runs
            for label in ([] if any(chips.given_groups) else chips.classes_in_runs())
        },
        tiny_classes=[name for name in classes if _is_tiny(name, classes, splits)],
        shortcuts=find_shortcuts(chips),
        notes=notes,
        labels=listed,
    )


def _load(root: Path, bands: BandChoice) -> tuple[ChipSet, list[str]]:
    """The chips, and what `train` would say of their layout and classes."""
    refusals = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", StudyWarning)
        chips = load_chips(root, paths.user_cache(), skip_unreadable=True, check=False, bands=bands)
        try:
            check_classes(root, chips)
        except StudyError as error:
            refusals.append(str(error))
    return chips, refusals + [str(note.message) for note in caught if note.category is StudyWarning]


def _per_class(chips: ChipSet, chosen: np.ndarray | slice) -> dict[str, int]:
    counts = np.bincount(chips.labels[chosen], minlength=len(chips.classes))
    return dict(zip(chips.classes, counts.tolist(), strict=True))


def _storage(path: Path) -> tuple[str, bool]:
    """A readable file's format, and whether it has one band."""
    header = read_header(path)
    return header.format, header.grey


def _odd_names(chips: ChipSet, files: list[str]) -> list[str]:
    """Where 99% of names have one pattern of fields, the others."""
    patterns = [re.sub(r"[^\W_]+", "x", path.stem) for path in chips.paths]
    [(usual, count)] = Counter(patterns).most_common(1)
    if count < 0.99 * len(chips):
        return []
    return sorted(file for file, pattern in zip(files, patterns, strict=True) if pattern != usual)


def _names_hold_class(chips: ChipSet) -> bool:
    """Whether nine in ten names start with a field that is the usual one of their class alone."""
    starts: list[Counter[str]] = [Counter() for _ in chips.classes]
    for path, label in zip(chips.paths, chips.labels, strict=True):
        starts[label][re.split(r"[\W_]", path.stem)[0]] += 1
    usual = [counts.most_common(1)[0] for counts in starts]
    owners = Counter(start for start, _ in usual)
    named = sum(count for start, count in usual if owners[start] == 1 and count > 1)
    return len(usual) > 1 and named >= 0.9 * len(chips)


def _contents(chips: ChipSet) -> list[str]:
    """Equal for chips with equal pixels, even where their files' bytes differ."""
    alike: dict[int, dict[str, Path]] = defaultdict(dict)
    for index in np.unique(chips.survey.copies):
        thumbnail = chips.survey.signatures[index].tobytes()
        alike[hash(thumbnail)][chips.hashes[index]] = chips.paths[index]
    by_pixels = {}
    for candidates in (files for files in alike.values() if len(files) > 1):
        for hash_, path in candidates.items():
            values = images.read_whole(path, chips.survey.radiometry.bands)[1].values
            by_pixels[hash_] = f"{values.shape}{hashlib.sha256(values.tobytes()).hexdigest()}"
    return [by_pixels.get(hash_, hash_) for hash_ in chips.hashes]


def _identical(files: list[str], contents: list[str]) -> list[list[str]]:
    by_content = defaultdict(list)
    for content, file in zip(contents, files, strict=True):
        by_content[content].append(file)
    return sorted(sorted(same) for same in by_content.values() if len(same) > 1)


def _pairs(chips: ChipSet, files: list[str], contents: list[str]) -> list[Pair]:
    ordered = (sorted(pair, key=files.__getitem__) for pair in chips.survey.copies.tolist())
    pairs = [
        Pair(
            files=[files[index] for index in pair],
            classes=[chips.classes[label] for label in chips.labels[pair]],
            identical=contents[pair[0]] == contents[pair[1]],
        )
        for pair in ordered
    ]
    return sorted(pairs, key=lambda pair: (not pair["identical"], pair["files"]))


def _leaks(chips: ChipSet, files: list[str]) -> list[Leak]:
    """Test chips whose group reaches another part, and validation chips whose reaches train."""
    if (parts := chips.official) is None:
        return []
    earliest: dict[int, int] = {}
    for index in np.argsort(parts, kind="stable"):
        earliest.setdefault(chips.groups[index], index)
    copies = np.concatenate([chips.survey.copies, chips.survey.copies[:, ::-1]])
    twins = dict(copies[parts[copies[:, 0]] > parts[copies[:, 1]]].tolist())
    leaks = [
        Leak(
            file=files[index],
            split=Part(parts[index]).name.lower(),
            other=files[twins.get(index, earliest[group])],
            near_copy=index in twins,
        )
        for index, group in enumerate(chips.groups)
        if parts[earliest[group]] < parts[index]
    ]
    return sorted(leaks, key=lambda leak: leak["file"])


def _is_tiny(name: str, classes: dict[str, int], splits: dict[str, dict[str, int]]) -> bool:
    if classes[name] * TEST_SHARE < FEWEST_TEST_CHIPS:
        return True
    return bool(splits) and any(
        splits.get(part, {}).get(name, 0) < FEWEST_TEST_CHIPS for part in ("train", "test")
    )
