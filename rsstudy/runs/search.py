"""Every configuration that was tried for notebook 10. None is scored on test chips."""

from itertools import islice

from rsstudy.methods.presets import ALIGNED
from rsstudy.runs.job import Job
from rsstudy.runs.profiles import DEMO, Profile, Values
from rsstudy.runs.recipes import SMALLER_IN_DEMO
from rsstudy.training.settings import make_settings

START = "the starting point"
_START = {"method": ALIGNED, "size": 256, "trial": True}
_START |= {"stages": 3, "frozen_stages": 1, "epochs": 3, "lr": 1.5e-3, "head_scale": 3}
_PRETRAINED = {"epochs": 2, "head_scale": 10}
_DINO = _PRETRAINED | {"backbone": "vit_small_patch14_dinov2.lvd142m", "side": 84, "lr": 1.5e-4}
_CONVNEXT = _PRETRAINED | {"backbone": "convnext_tiny.fb_in22k", "frozen_stages": 2, "lr": 4e-4}
_LONG = {"side": 96, "jitter": 0.5, "flips": 4}

# By question, each trial's changes to the starting point.
ON_SHIPS: dict[str, dict[str, Values]] = {
    "Alignment": {
        START: {},
        "a padded square": {"axis": "none"},
        "a stretched square": {"axis": "none", "fit": "stretch"},
        "a second view where the axis is unsure": {"second_view": True},
    },
    "Size and stride": {
        "192 by 48 px": {"side": 96},
        "256 by 64 px": {"side": 128},
        "104 by 40 px": {"elongation": 2.56},
        "growing from half of 192 by 48 px": {"side": 96, "growth": 2},
        "all four stages, stride 32": {"stages": 4, "lr": 1e-3},
        "all four stages, stride 16": {"stages": 4, "stride": 16, "lr": 1e-3},
        "two frozen stages": {"frozen_stages": 2},
    },
    "Training": {
        "twice the rate": {"lr": 3e-3},
        "half the batch": {"batch_size": 16},
        "weight averaging": {"weight_averaging": 0.15},
        "no label smoothing": {"label_smoothing": 0},
        "mixup": {"mixing": 0.2},
        "logit adjustment": {"logit_adjustment": 0.5},
        "jitter": {"jitter": 1},
        "four flips at test time": {"flips": 4},
        "four flips for unsure chips only": {"flips": 4, "sure_above": 0.8},
    },
    "The papers' modules": {
        "NACAM": {"nacam": True},
        "CCAM": {"head": "ccam"},
        "LVAM with its graph": {"head": "lvam"},
        "self-calibrated convolution": {"calibrated": True},
        "all four together": {"nacam": True, "calibrated": True, "head": "ccam+lvam"},
    },
    "Pretraining": {
        "DINOv2, its last quarter cut": _DINO,
        "DINOv2, half frozen": _DINO | {"stages": 4, "frozen_stages": 2},
        "DINOv2, three quarters frozen and cached": _DINO
        | {"stages": 4, "frozen_stages": 3, "cached": True, "epochs": 3, "lr": 3e-4},
        "ConvNeXt, whole": _CONVNEXT | {"stages": 4, "side": 80},
        "ConvNeXt, cut": _CONVNEXT | {"side": 96},
    },
    "Longer runs": {
        "ResNet-18": _LONG | {"epochs": 12, "lr": 2e-3},
        "ConvNeXt": _CONVNEXT | _LONG | {"epochs": 4, "lr": 6e-4},
    },
    "Distillation": {"taught by the default preset": {"teacher": "default"}},
}
ON_AIRCRAFT: dict[str, dict[str, Values]] = {
    "Aircraft": {
        "a padded square": {"axis": "none", "epochs": 1},
        "turned to the line of symmetry": {"axis": "mirror", "epochs": 1},
    }
}


def trials(profile: Profile) -> list[Job]:
    """Each arm is named `question: trial`. The demo makes the first two only."""
    plans = [(profile.ships, ON_SHIPS), (profile.aircraft, ON_AIRCRAFT)]
    start = dict(_START)
    if profile.name == DEMO.name:
        plans = [(profile.ships, {"Alignment": dict(islice(ON_SHIPS["Alignment"].items(), 2))})]
        start |= SMALLER_IN_DEMO | {"epochs": 1}
    return [
        Job(f"{question}: {name}", make_settings(**{**start, **changes}, dataset=dataset))
        for dataset, questions in plans
        for question, own in questions.items()
        for name, changes in own.items()
    ]
