"""The settings that `train` gives a user's own chips, unless the user says otherwise."""

import warnings
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, cast

import numpy as np
import timm

from rsstudy.data.splits import Split
from rsstudy.errors import StudyError, StudyWarning, unknown
from rsstudy.methods.presets import ALIGNED, PRESETS, Preset, along, epochs_for, scaled_epochs
from rsstudy.methods.weights import PRETRAINED, RANDOM
from rsstudy.report.tables import encodable
from rsstudy.training.augment import topped_up_counts
from rsstudy.training.model import check_model
from rsstudy.training.recipes import Values, resolve
from rsstudy.training.settings import Settings, read_assignments
from rsstudy.workflow.axis_choice import choose_axis

Changes = Mapping[str, Any] | str | None

_FLOOR = 60
_WITHOUT_PRESET = {"size": 128, "fit": "stretch"}
# Two cores train the plain ResNet-18 on this many chips in about eight minutes.
_CHIPS_SEEN = 21_000
_FEWEST_EPOCHS = 5
_MOST_GROWTH = 1.5  # of an epoch, through the class floor
_NOT_SETTABLE = {
    "dataset": "It is the name of the chips' folder.",
    "method": "It has an option of its own.",
    "fold": "For cross-validation, use `rsstudy train --folds`.",
    "trial": "A trial keeps no model.",
}


def starting_settings(method: str | None, preset: str | None, changes: Values) -> Settings:
    """All that can be decided, and so refused, before the chips are read."""
    if preset is not None and preset not in PRESETS:
        raise unknown("preset", str(preset), PRESETS)
    if preset is not None and method not in (None, ALIGNED):
        raise StudyError(
            f"The presets are for the method {ALIGNED}. Leave out --preset or --method."
        )
    if method is None and preset is None and (name := _names_a_network(changes)):
        method = "plain"
        message = (
            f"The presets have their own networks, so with {name} set this trains the method "
            "plain. Choose with --method or --preset."
        )
        warnings.warn(message, StudyWarning, stacklevel=3)
    arm = {**changes, "dataset": "chips", "method": method or ALIGNED}
    if method in (None, ALIGNED):
        return resolve(PRESETS[cast(Preset, preset or "default")], arm)
    settings = resolve(_WITHOUT_PRESET, arm)
    return settings if "size" in changes else _at_workable_size(settings)


def for_folds(settings: Settings, folds: int, changes: Values) -> Settings:
    """The saved model has no validation chips, and the folds' models must train as it does."""
    if not isinstance(folds, Integral) or folds < 2:
        raise StudyError(f"--folds takes a whole number from 2, such as 5. Got {folds!r}.")
    if settings.protocol != "grouped":
        raise StudyError(f"Folds are grouped. Leave out protocol={settings.protocol} or --folds.")
    if changes.get("keep") == "best":
        raise StudyError(
            "With --folds, no chips are left to choose the best epoch. Leave out keep=best."
        )
    return settings.changed(keep="last")


def fitted(settings: Settings, split: Split, changes: Values, keep_view: bool = False) -> Settings:
    """With the schedule and the axis that suit these chips, where the user chose none."""
    suited: dict[str, Any]
    if settings.method == ALIGNED:
        suited = {"epochs": scaled_epochs(settings.epochs, len(split.train))}
        if not keep_view:
            suited |= along(changes.get("axis") or choose_axis(settings, split))
    else:
        suited = _schedule(split)
    return settings.changed(**suited | dict(changes), dataset=split.chips.name)


def dataset_name(name: str) -> str:
    """A folder's or a file's name, as the setting `dataset` accepts it."""
    return encodable(name).lstrip(".").replace("\\", "_") or "chips"


def read_changes(changes: Changes) -> dict[str, Any]:
    values = read_assignments(changes)
    for name, reason in _NOT_SETTABLE.items():
        if name in values:
            raise StudyError(f"{name} cannot be given as a setting. {reason}")
    return values


def _names_a_network(changes: Values) -> str | None:
    own_file = f"{PRESETS['default']['backbone']}.safetensors"
    weights = Path(changes.get("weights", PRETRAINED))
    is_own = weights.name in (PRETRAINED, own_file) or (weights / own_file).is_file()
    named = (name for name in ("backbone", "stages", "stride") if name in changes)
    return next(named, None if is_own else "weights")


def _schedule(split: Split) -> dict[str, int]:
    counts = np.bincount(split.chips.labels[split.train])
    floor = min(_FLOOR, int(counts.max()))
    while topped_up_counts(counts, floor).sum() > _MOST_GROWTH * counts.sum():
        floor -= 1
    chips = int(topped_up_counts(counts, floor).sum())
    return {"class_floor": floor, "epochs": epochs_for(chips, _CHIPS_SEEN, _FEWEST_EPOCHS)}


def _at_workable_size(settings: Settings) -> Settings:
    """A backbone that takes only the size that it was made for, such as Swin, gets that size."""
    config = timm.models.get_pretrained_cfg(settings.backbone)
    if config and (config.fixed_input_size or config.min_input_size):
        try:
            check_model(settings.changed(weights=RANDOM))
        except StudyError:
            return settings.changed(size=config.input_size[-1])
    return settings
