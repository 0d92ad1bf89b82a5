"""Decides from the training chips whether to turn them, and along which axis."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import scale
from torch import Tensor

from rsstudy.analysis.intervals import estimate
from rsstudy.data.chips import ChipSet
from rsstudy.data.splits import Split
from rsstudy.methods import axes
from rsstudy.methods.aligned import Aligned, Axis
from rsstudy.methods.presets import along
from rsstudy.progress import progress
from rsstudy.training.augment import as_input
from rsstudy.training.device import choose_hardware
from rsstudy.training.inference import infer
from rsstudy.training.model import build_model, place
from rsstudy.training.settings import Settings

_CHIPS, _CHIPS_PER_CLASS, _MOST_CHIPS = 500, 10, 3000
_SOURCE, _SIDE, _FOLDS = 128, 64, 5
_STANDARD_ERRORS = 1.645  # one-sided, at 5%
# Three chips in four pass this in each aircraft class of MTARSI and FAIR1M, and in none of FGSC-23.
_SPILL = 0.07
_FEWEST_JUDGED, _MOST_JUDGED = 10, 40  # chips of a class


def choose_axis(settings: Settings, split: Split) -> Axis:
    """An axis whose views hold the objects, if a linear probe clearly prefers it to no turning."""
    chips = split.chips
    count = min(max(_CHIPS, _CHIPS_PER_CLASS * len(chips.classes)), _MOST_CHIPS)
    rows = np.sort(np.random.default_rng(0).permutation(split.train)[:count])
    labels, groups = chips.labels[rows], chips.groups[rows]
    if len(np.unique(groups)) < _FOLDS:
        return "none"
    if not (whole := whole_views(chips, split.train, settings.values()["elongation"])):
        return "none"
    candidates: list[Axis] = [*whole, "none"]
    hits = {
        axis: probe_hits(_features(settings, axis, chips, rows), labels, groups)
        for axis in progress(candidates, title="Choosing the axis")
    }
    return clear_winner(hits, groups)


def whole_views(chips: ChipSet, rows: np.ndarray, elongation: float) -> list[Axis]:
    """The axes whose views hold the objects of every class. A probe can do well on a part alone.

    A strip cuts off wings, and a square the ends of a hull that lies from corner to corner.
    """
    rows = np.random.default_rng(0).permutation(rows)
    labels = chips.labels[rows]
    # One cluttered chip must not decide, so the smallest classes are judged together.
    kinds = np.where(np.bincount(labels)[labels] < _FEWEST_JUDGED, -1, labels)
    judged = [own for k in np.unique(kinds) if len(own := rows[kinds == k]) >= _FEWEST_JUDGED]
    winged = []
    for own in progress(judged or [rows], title="Measuring the objects"):
        squares = [chips.square(row, _SOURCE, "pad") for row in own[:_MOST_JUDGED]]
        batch = as_input(torch.tensor(np.stack(squares)))
        spills = axes.spill(batch, axes.hull_rectangle(batch, elongation)) > _SPILL
        winged.append(spills.float().mean().item())
    holds: dict[Axis, bool] = {"hull": max(winged) < 3 / 4, "mirror": min(winged) > 1 / 2}
    return [axis for axis in holds if holds[axis]]


def clear_winner(hits: dict[Axis, np.ndarray], groups: np.ndarray) -> Axis:
    best = max(hits, key=lambda axis: hits[axis].mean())
    gain = estimate((hits[best].astype(int) - hits["none"])[None], groups, is_difference=True)
    return best if gain.mean > _STANDARD_ERRORS * gain.error else "none"


def probe_hits(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether ridge regression on the other folds' chips classifies each chip rightly."""
    ridge = RidgeClassifier(alpha=features.shape[1] / 4)
    folds = GroupKFold(_FOLDS)
    return cross_val_predict(ridge, scale(features), labels, groups=groups, cv=folds) == labels


def frozen_features(
    settings: Settings,
    chips: ChipSet,
    rows: Iterable[int],
    describe: Callable[[Aligned, Tensor], Tensor],
) -> np.ndarray:
    """What `describe` makes of each chip's view, with the backbone as training would start it."""
    hardware = choose_hardware(settings.precision)
    model = place(build_model(settings, n_classes=2), hardware.device)
    assert isinstance(model, Aligned)
    squares = (chips.square(row, settings.size, settings.fit) for row in rows)
    return infer(
        model, squares, lambda x: describe(model, model.views(x)), precision=hardware.precision
    ).numpy()


def _features(settings: Settings, axis: Axis, chips: ChipSet, rows: np.ndarray) -> np.ndarray:
    small = settings.changed(**along(axis), side=_SIDE, size=_SOURCE, precision="float32")
    pooled = frozen_features(small, chips, rows, lambda m, views: m.head.pooled(m.backbone(views)))
    return pooled.astype(float)
