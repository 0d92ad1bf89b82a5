"""The runs behind notebook 07: every method on one split, under one set of rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from rsstudy.data.catalog import source_of
from rsstudy.methods.baselines import BASELINES
from rsstudy.methods.catalog import describe, implied_settings, method_named
from rsstudy.methods.networks import NETWORKS, readable_size
from rsstudy.methods.presets import ALIGNED
from rsstudy.runs.job import BACKBONE, Job, Search
from rsstudy.runs.profiles import CPU, DEMO, PAPER, RESNET_18, RESNET_50, Profile, Values
from rsstudy.runs.ship_experiments import PAPER_BETA
from rsstudy.training.settings import make_settings

OWN = ("ncc_net", "lvam_gcn", "three_level")
UNWEIGHTED_THREE_LEVEL = "three_level, unweighted"
ON_SHIPS = ("plain", *NETWORKS, *BASELINES, *OWN, UNWEIGHTED_THREE_LEVEL)
ON_AIRCRAFT = ("plain", "vit", "ws_dan", "api_net", "ffvt", "herbs", "ncc_net")


@dataclass(frozen=True)
class Rules:
    shared: Values  # for every entry
    cnn: Values  # the backbone of every method that can use it
    vit: Values = field(default_factory=dict)  # that of the others, and the plain ViT
    networks: Values = field(default_factory=dict)  # for the other plain networks
    by_entry: Mapping[str, Values] = field(default_factory=dict)
    search: Search | None = None
    on_aircraft: Values = field(default_factory=dict)
    not_run: Mapping[str, str] = field(default_factory=dict)  # with the reason


# Options that scale a method down to small maps. They were set beforehand, not searched.
SMALL_OPTIONS: dict[str, Values] = {
    ALIGNED: {"size": 256, "fit": "pad", "head_scale": 3},  # its views have 64 px squared
    "dcl": {"grid": 4, "reach": 1},
    "ffvt": {"tokens": 4},
    "herbs": {"width": 128},
    "ncc_net": {"feature_scale": 25},
    "lvam_gcn": {"context_width": 64},
}
_THREE_LEVEL = {"class_balance": PAPER_BETA, "level_fit": "stretch", "fit": "pad"}
_SMALL_CNN = {"backbone": RESNET_18, "stages": 3, "frozen_stages": 1}
_SMALL = {"fit": "stretch", "label_smoothing": 0}
_NO_WEIGHTS = "pretrained weights could not be downloaded where the cpu runs were made"

RULES = {
    DEMO.name: Rules(
        shared=_SMALL | {"size": 32, "epochs": 2, "batch_size": 16, "lr": 1e-3},
        cnn=_SMALL_CNN | {"frozen_stages": 2},
        vit={"lr": 2e-4},
        on_aircraft={"size": 48},  # a ViT cannot tell these apart from four patches
        by_entry=SMALL_OPTIONS
        | {"ffvt": {"tokens": 2}, "three_level": _THREE_LEVEL | {"size": 64, "level_scale": 0.5}},
        not_run={name: "too large for the demo" for name in NETWORKS if name != "vit"},
    ),
    CPU.name: Rules(
        shared=_SMALL | {"size": 64, "epochs": 3},
        cnn=_SMALL_CNN,
        networks={"frozen_stages": 1},
        by_entry=SMALL_OPTIONS
        | {
            "vgg16": {"dense_layers": False},
            "three_level": {**CPU.three_level.by_method["three_level"], **_THREE_LEVEL},
        },
        search=Search((1.5e-4, 5e-4, 1.5e-3), train_limit=1000),
        on_aircraft={"epochs": 1},
        not_run=dict.fromkeys(("vgg19", "resnet101", "xception"), _NO_WEIGHTS),
    ),
    PAPER.name: Rules(
        shared={"fit": "stretch", "size": 224, "epochs": 80, "batch_size": 16},
        cnn={"backbone": RESNET_50},
        vit={"backbone": "vit_base_patch16_224.augreg2_in21k_ft_in1k"},
        by_entry={
            "densenet": {"backbone": "densenet161.tv_in1k"},
            "herbs": {"width": 1536},
            "ncc_net": SMALL_OPTIONS["ncc_net"],
            "three_level": _THREE_LEVEL | {"size": 256},
        },
        search=Search((1.5e-5, 5e-5, 1.5e-4, 5e-4), epochs=8),
    ),
}


def ship_contest(profile: Profile) -> list[Job]:
    return contest(profile, profile.ships, ON_SHIPS)


def aircraft_contest(profile: Profile) -> list[Job]:
    """The NCC-Net paper's five baselines, its own model and their backbone."""
    return contest(profile, profile.aircraft, ON_AIRCRAFT)


def entry(name: str, dataset: str, rules: Rules, seed: int = 0) -> Job:
    """The job of a method or a plain network."""
    if name == UNWEIGHTED_THREE_LEVEL:
        return entry("three_level", dataset, rules, seed).variant(arm_of(name), class_balance=0)
    is_vit = name == "vit" or method_named(name).needs == "vit"
    family = rules.vit if is_vit else rules.networks if name in NETWORKS else rules.cnn
    values: dict[str, Any] = {**rules.shared, **implied_settings(name), **family}
    values |= rules.by_entry.get(name, {})
    values["size"] = readable_size(values["backbone"], values["size"])
    if name == "amefrn":
        values["attributes"] = _has_attributes(dataset)
    own_network = is_vit or name in NETWORKS
    # A change to the shared ResNet's shape would make another network of the others, or fail.
    pinned = {"stages", "stride"} if own_network else set()
    pinned |= {"frozen_stages"} if is_vit else set()
    pinned |= {"size", "fit"} if name == ALIGNED else set()
    settings = make_settings(**values | {"dataset": dataset, "seed": seed})
    return Job(arm_of(name, dataset), settings, frozenset(pinned), rules.search, own_network)


def arm_of(name: str, dataset: str = "") -> str:
    if name == "amefrn" and not _has_attributes(dataset):
        return "AMEFRN without attributes"
    others = {"plain": BACKBONE, UNWEIGHTED_THREE_LEVEL: "Three-level (beta=0)"}
    return others.get(name) or describe(name).title


def _has_attributes(dataset: str) -> bool:
    return source_of(dataset).aspect is not None


def contest(profile: Profile, dataset: str, names: Iterable[str]) -> list[Job]:
    rules = RULES[profile.name]
    if dataset == profile.aircraft:
        rules = replace(rules, shared={**rules.shared, **rules.on_aircraft})
    return [
        entry(name, dataset, rules, seed)
        for seed in profile.comparison_seeds
        for name in names
        if name not in rules.not_run
    ]
