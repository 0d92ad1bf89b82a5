"""The runs behind notebook 09: the same arms, with less or worse supervision."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rsstudy.data import drawn
from rsstudy.methods.presets import Preset
from rsstudy.runs.contests import UNWEIGHTED_THREE_LEVEL, contest
from rsstudy.runs.job import Job
from rsstudy.runs.profiles import CPU, DEMO, PAPER, Profile, Values
from rsstudy.runs.recipes import arm_of, preset_job

_ENTRIES = ("plain", "ncc_net", "lvam_gcn", UNWEIGHTED_THREE_LEVEL)
ALL_CHIPS, TRUE_LABELS, UNSEEN = "all chips", "true labels", "classes left out"


@dataclass(frozen=True)
class Scale:
    # A few-shot run is one epoch, in which each class is topped up to the floor. Every level then
    # takes as many steps, and validation chips have no epoch to choose.
    few_shot: Values
    classes_left_out: int
    presets: tuple[Preset, ...] = ("fast", "best")
    spared_wrong_labels: tuple[Preset, ...] = ()  # too slow to train at each level
    shots: tuple[int, ...] = (20, 10, 5)
    wrong_labels: tuple[float, ...] = (0.1, 0.2, 0.4)
    reference_shots: int = 0  # of the runs with wrong labels or missing classes; 0 is all chips
    corrupted_chips: int | None = None  # by default, the whole test part
    on_drawn: Values = field(default_factory=dict)


SCALES = {
    DEMO.name: Scale(
        {"class_floor": 20},
        classes_left_out=2,
        presets=("fast",),
        shots=(10,),
        wrong_labels=(0.4,),
        reference_shots=10,
        corrupted_chips=32,
    ),
    CPU.name: Scale(
        {"class_floor": 380},  # as many steps as three epochs on all of FGSC-23
        classes_left_out=5,
        spared_wrong_labels=("best",),
        on_drawn={"lr": 1e-3, "batch_size": 16, "epochs": 3},
    ),
    PAPER.name: Scale({"class_floor": 1600}, classes_left_out=5),
}


def full_models(profile: Profile) -> list[Job]:
    """Notebook 07's entries and the presets, trained on all chips."""
    return _arms(profile, profile.ships)


def tested_models(profile: Profile) -> list[Job]:
    """The models that meet corrupted chips: one seed of each arm."""
    return [job for job in full_models(profile) if job.settings.seed == 0]


def drawn_models(profile: Profile) -> list[Job]:
    """One seed of each arm on drawn ships. In the demo, these are the full models."""
    scale = SCALES[profile.name]
    return [
        _variant(job, "drawn ships", scale.on_drawn)
        for job in _arms(profile, drawn.SHIPS)
        if job.settings.seed == 0
    ]


def shot_levels(profile: Profile) -> dict[str, list[Job]]:
    shots = SCALES[profile.name].shots
    levels = {f"{count} chips a class": {"shots": count} for count in shots}
    return _levels(profile, {ALL_CHIPS: {}, **levels})


def noise_levels(profile: Profile) -> dict[str, list[Job]]:
    scale = SCALES[profile.name]
    levels = {f"{share:.0%} wrong labels": {"wrong_labels": share} for share in scale.wrong_labels}
    spared = set(map(arm_of, scale.spared_wrong_labels))
    variants = _levels(profile, {TRUE_LABELS: {}, **levels}, scale.reference_shots)
    return {
        level: [job for job in jobs if base_arm(job.arm) not in spared]
        for level, jobs in variants.items()
    }


def class_levels(profile: Profile) -> dict[str, list[Job]]:
    scale = SCALES[profile.name]
    levels = {TRUE_LABELS: {}, UNSEEN: {"classes_left_out": scale.classes_left_out}}
    return _levels(profile, levels, scale.reference_shots)


def less_supervision(profile: Profile) -> list[Job]:
    tests = shot_levels(profile), noise_levels(profile), class_levels(profile)
    return [job for levels in tests for jobs in levels.values() for job in jobs]


def base_arm(arm: str) -> str:
    """An arm's name without its stress."""
    return arm.partition(": ")[0]


def _arms(profile: Profile, dataset: str) -> list[Job]:
    ours = [
        preset_job(profile, preset, dataset, seed)
        for preset in SCALES[profile.name].presets
        for seed in profile.comparison_seeds
    ]
    return [*contest(profile, dataset, _ENTRIES), *ours]


def _levels(profile: Profile, levels: Mapping[str, Values], shots: int = 0) -> dict[str, list[Job]]:
    scale, jobs = SCALES[profile.name], full_models(profile)
    variants = {}
    for level, own in levels.items():
        changes = {"shots": shots, **own} if shots else dict(own)
        if "shots" in changes:
            changes |= {**scale.few_shot, "epochs": 1}
        variants[level] = [_variant(job, level, changes) for job in jobs]
    return variants


def _variant(job: Job, level: str, changes: Values) -> Job:
    if not changes:
        return job
    if job.settings.method == "three_level" and "epochs" in changes:
        changes = {**changes, "locator_epochs": None}  # the locator follows
    return job.variant(f"{job.arm}: {level}", **changes)
