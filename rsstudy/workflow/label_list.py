"""`audit --labels`: a CSV of chips for `train`, with the most doubtful labels first."""

import csv
import warnings
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from PIL import ImageOps
from torch import Tensor

from rsstudy.analysis.label_doubt import label_doubts
from rsstudy.data.chip_table import as_cell, has_columns
from rsstudy.data.chips import ChipSet
from rsstudy.data.folders import Part
from rsstudy.data.folds import deal
from rsstudy.data.listing import MANIFEST
from rsstudy.data.radiometry import BandChoice
from rsstudy.data.splits import Split, make_split
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.files import replacing
from rsstudy.methods.aligned import FLIPS, Aligned
from rsstudy.methods.presets import PRESETS, along
from rsstudy.methods.weights import WeightsUnavailable, find_weights
from rsstudy.progress import progress
from rsstudy.report.label_list import PICTURE_SIDE, SHOWN, LabelList, Row
from rsstudy.training.recipes import resolve
from rsstudy.workflow.axis_choice import choose_axis, frozen_features
from rsstudy.workflow.targets import check_target, seal, seal_of
from rsstudy.workflow.train import open_chips

SETTINGS = resolve(PRESETS["default"], {"dataset": "chips"})
_STRETCHES = 6  # along the object
_SPLITS = {Part.TRAIN: "train", Part.VALIDATION: "val", Part.TEST: "test"}


def list_labels(root: Path, target: Path, overwrite: bool, bands: BandChoice) -> LabelList:
    _check_target(target, overwrite)
    _check_weights()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", StudyWarning)  # the audit reports them
        chips = open_chips(root, skip_unreadable=True, bands=bands)
        rows = _rows(chips)
    list(map(_cells, rows))  # which refuses names that would not be read back
    folds = deal(chips.labels, chips.groups, list(chips.hashes))
    if not folds.any():
        raise StudyError(
            f"The chips of {root} form one group, so none can be checked against others. Copies, "
            "chips of one scene and tiles that overlap on the map form one group."
        )

    likeliest, doubts = label_doubts(chip_features(chips), chips.labels, folds)
    for at in np.flatnonzero(~np.isnan(doubts)):
        rows[at]["suggested_label"] = chips.classes[likeliest[at]]
        rows[at]["doubt"] = round(float(doubts[at]), 3)
    order = np.argsort(-doubts, kind="stable")
    ranked = [rows[at] for at in order]

    _check_target(target, overwrite)  # minutes have passed
    # Without the byte order mark, Excel would garble names that are not ASCII.
    with replacing(target) as scratch, scratch.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([list(ranked[0]), *map(_cells, ranked)])
    seal(target)
    pictures = [ImageOps.pad(chips.image(at), (PICTURE_SIDE,) * 2) for at in order[:SHOWN]]
    return LabelList(target, ranked, root.parent if root.is_file() else root, pictures)


def chip_features(chips: ChipSet) -> np.ndarray:
    """In the view that `train` would choose."""
    axis = choose_axis(SETTINGS, Split(chips, np.full(len(chips), Part.TRAIN)))
    rows = progress(range(len(chips)), title="Checking labels")
    return frozen_features(SETTINGS.changed(**along(axis)), chips, rows, _either_way_round)


def _either_way_round(model: Aligned, views: Tensor) -> Tensor:
    """Features from the object's ends to its middle, whichever way it points."""
    first, second = (model.backbone(views.flip(dims)).float() for dims in FLIPS[:2])
    stretches = F.adaptive_avg_pool2d(first + second, (1, _STRETCHES))
    return (stretches + stretches.flip(3))[..., : _STRETCHES // 2].flatten(1)


def _rows(chips: ChipSet) -> list[Row]:
    parts, groups = chips.official, list(chips.given_groups)
    if chips.numbered_runs:  # known from the dataset's name, which the list does not carry
        parts, groups = make_split(chips, SETTINGS.protocol).parts, list(map(str, chips.groups))
    return [
        Row(
            path=path.as_posix(),
            label=chips.classes[chips.labels[at]],
            suggested_label="",
            doubt=None,
            split="" if parts is None else _SPLITS[parts[at]],
            group=groups[at],
        )
        for at, path in enumerate(chips.paths)
    ]


def _cells(row: Row) -> list[object]:
    if "\\" in row["path"]:
        raise StudyError(f"In a CSV, the backslash in {row['path']} would part folders. Rename it.")
    return [as_cell(value) if isinstance(value, str) else value for value in row.values()]


def _check_target(target: Path, overwrite: bool) -> None:
    # Another name could make the list part of a dataset, in whose folder it may lie.
    if target.suffix.lower() != ".csv" or target.name.lower() == MANIFEST:
        raise StudyError(f"--out must name a .csv file other than {MANIFEST}, not {target}.")
    check_target(target, overwrite, "audit --labels", _is_own)


def _is_own(path: Path) -> bool:
    return path.is_file() and seal_of(path).exists() and has_columns(path, "doubt")


def _check_weights() -> None:
    try:
        find_weights(SETTINGS.backbone, SETTINGS.weights)
    except WeightsUnavailable as error:  # whose advice is a setting, and the audit takes none
        raise StudyError(
            f"--labels needs the weights of {SETTINGS.backbone}, which could not be fetched from "
            "huggingface.co. Without a network, set HF_HOME to a copy of ~/.cache/huggingface "
            "from a machine that has run this command."
        ) from error
