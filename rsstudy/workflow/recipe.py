"""The settings that a user's own chips get, unless the user says otherwise."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import timm

from rsstudy.data.splits import Split
from rsstudy.errors import StudyError, unknown
from rsstudy.methods.presets import ALIGNED, PRESETS, Preset, along, epochs_for, preset_epochs
from rsstudy.methods.weights import PRETRAINED, RANDOM
from rsstudy.training.augment import topped_up_counts
from rsstudy.training.model import check_model
from rsstudy.training.settings import Settings, make_settings, read_assignments
from rsstudy.workflow.axis_choice import choose_axis

Changes = Mapping[str, Any] | str | None

_FLOOR = 60
_SHARED: dict[str, Any] = {"size": 128, "fit": "stretch", "epochs": 7, "class_floor": _FLOOR}
_BY_METHOD: dict[str, dict[str, Any]] = {"ncc_net": {"feature_scale": 25}}  # as tuned for `cpu`
# Two cores train the plain ResNet-18 on this many chips in about eight minutes.
_CHIPS_SEEN = 21_000
_FEWEST_EPOCHS = 5
_MOST_GROWTH = 1.5  # of an epoch, through the class floor
_NOT_SETTABLE = {
    "dataset": "It is the name of the chips' folder.",
    "method": "It has an option of its own.",
    "trial": "A trial keeps no model.",
}


def default_settings(
    name: str,
    method: str | None = None,
    changes: Changes = None,
    split: Split | None = None,
    preset: str | None = None,
) -> Settings:
    """`changes` may be text such as "epochs=1,lr=1e-3". A `split` fits the recipe to its chips."""
    values = read_changes(changes)
    if preset is not None and method not in (None, ALIGNED):
        raise StudyError(
            f"The presets are for the method {ALIGNED}. Leave out --preset or --method."
        )
    if method is None:
        method = "plain" if preset is None and _describes_a_network(values) else ALIGNED
    if method == ALIGNED:
        return _from_preset(
            dataset_name(name), "default" if preset is None else preset, values, split
        )
    recipe = _SHARED | _BY_METHOD.get(method, {}) | (_schedule(split) if split else {})
    settings = make_settings(**recipe | values, dataset=dataset_name(name), method=method)
    return settings if "size" in values else _at_workable_size(settings)


def dataset_name(name: str) -> str:
    """A folder's or a file's name, as the setting `dataset` accepts it."""
    return name.lstrip(".").replace("\\", "_") or "chips"


def read_changes(changes: Changes) -> dict[str, Any]:
    values = read_assignments(changes)
    for name, reason in _NOT_SETTABLE.items():
        if name in values:
            raise StudyError(f"{name} cannot be given as a setting. {reason}")
    return values


def _from_preset(
    dataset: str, preset: str, values: dict[str, Any], split: Split | None
) -> Settings:
    if preset not in PRESETS:
        raise unknown("preset", str(preset), PRESETS)
    recipe = dict(PRESETS[cast(Preset, preset)])
    if values.get("weights") == RANDOM:  # frozen noise would learn nothing
        recipe["frozen_stages"] = 0
    if split:
        recipe["epochs"] = preset_epochs(cast(Preset, preset), len(split.train))
    settings = make_settings(**recipe | values, dataset=dataset)
    axis = values.get("axis") or (choose_axis(settings, split) if split else "hull")
    return settings.changed(**along(axis) | values)


def _describes_a_network(values: dict[str, Any]) -> bool:
    """A preset was tuned with its own values of these, so to set one asks for a plain network."""
    own_file = f"{PRESETS['default']['backbone']}.safetensors"
    weights = Path(values.get("weights", PRETRAINED))
    is_own = weights.name in (PRETRAINED, own_file) or (weights / own_file).is_file()
    return bool(values.keys() & {"backbone", "stages", "stride", "size", "fit"}) or not is_own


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
