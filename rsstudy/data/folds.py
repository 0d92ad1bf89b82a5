"""Grouped cross-validation: splits whose test parts hold every chip once."""

import warnings
from dataclasses import replace

import numpy as np

from rsstudy.data.chips import ChipSet
from rsstudy.data.folders import Part
from rsstudy.data.splits import VALIDATION_SHARE, Split, hold_out, members_of
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.files import digest

FOLDS = 5


def fold_split(chips: ChipSet, fold: int) -> Split:
    """A dataset's own split plays no part. Validation comes from the other folds' chips."""
    parts = np.where(_folds_of(chips, FOLDS) == fold, Part.TEST, Part.TRAIN)
    pool = np.flatnonzero(parts == Part.TRAIN)
    tickets = [digest("validation", fold, chips.hashes[index]) for index in pool]
    held = hold_out(chips.labels[pool], chips.groups[pool], tickets, VALIDATION_SHARE)
    parts[pool[held]] = Part.VALIDATION
    if len(np.unique(parts)) < len(Part):
        raise StudyError(
            f"{chips.name} has too few distinct chips for {FOLDS} folds: {len(chips)} chips in "
            f"{chips.groups.max() + 1} groups."
        )
    return Split(chips, parts)


def cross_validation(chips: ChipSet, count: int) -> list[Split]:
    """A user's chips in `count` folds. Each trains on all the others, and has no validation."""
    if chips.official is not None:
        chips = _without_supplied_split(chips)
    groups = int(chips.groups.max()) + 1
    grouping = "Copies, chips of one scene and tiles that overlap on the map form one group."
    if groups < count:
        fewer = f"Use --folds {groups}, or add" if groups > 1 else "Add"
        raise StudyError(
            f"{chips.name} has too few groups for {count} folds: its {len(chips):,} chips form "
            f"{groups:,}. {grouping} {fewer} chips from other scenes."
        )
    folds = _folds_of(chips, count)
    present = np.zeros((count, len(chips.classes)), bool)
    present[folds, chips.labels] = True
    lone = present.sum(axis=0) == 1
    names = ", ".join(name for name, is_lone in zip(chips.classes, lone, strict=True) if is_lone)
    if (len(chips.classes) - (present & lone).sum(axis=1)).min() < 2:
        raise StudyError(
            f"In {chips.name}, a fold would leave fewer than two classes to train on, since each "
            f"of these lies in one fold: {names}. {grouping} Add chips from other scenes."
        )
    if names:
        message = (
            f"In {chips.name}, each of these classes lies in one fold, whose model cannot learn "
            f"it, so its chips lower the score. The saved model does learn them: {names}."
        )
        warnings.warn(message, StudyWarning, stacklevel=2)
    return [Split(chips, np.where(folds == fold, Part.TEST, Part.TRAIN)) for fold in range(count)]


def _without_supplied_split(chips: ChipSet) -> ChipSet:
    message = (
        f"Folds ignore the split that {chips.name} supplies, and the saved model trains on its "
        "test chips too. To keep those apart, leave out --folds or name only the training chips."
    )
    warnings.warn(message, StudyWarning, stacklevel=3)
    # Numbered runs are not looked for while a supplied split keeps the chips apart.
    searched = chips.steady_test and not any(chips.given_groups)
    runs = tuple(chips.classes_in_runs()) if searched else ()
    return replace(chips, official=None, found_runs=runs)


def _folds_of(chips: ChipSet, count: int) -> np.ndarray:
    return deal(chips.labels, chips.groups, [digest("fold", each) for each in chips.hashes], count)


def deal(
    labels: np.ndarray, groups: np.ndarray, tickets: list[str], count: int = FOLDS
) -> np.ndarray:
    """Each chip's fold. Groups go, largest first, to the fold that has least of their classes.

    scikit-learn's own draw may change with its version, and would orphan the stored runs.
    """
    members = members_of(groups)
    members.sort(key=lambda group: (-len(group), min(tickets[index] for index in group)))
    counts = np.zeros((count, labels.max() + 1), int)
    sizes, folds = np.zeros(count, int), np.empty(len(labels), int)
    for group in members:
        fold = np.lexsort([sizes, counts[:, labels[group]].sum(axis=1)])[0]
        np.add.at(counts[fold], labels[group], 1)
        sizes[fold] += len(group)
        folds[group] = fold
    return folds


def split_name(protocol: str, fold: int | None) -> str:
    """As a dataset's summary lists it."""
    return protocol if fold is None else f"fold {fold}"
