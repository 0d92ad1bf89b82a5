"""The comparisons that NCC-Net's claims rest on."""

from collections.abc import Sequence
from dataclasses import dataclass

from rsstudy.analysis.intervals import Estimate, holm, paired_difference
from rsstudy.analysis.published import ncc_ablation_row
from rsstudy.runs.experiments import BACKBONE, FULL, NCC_ARMS
from rsstudy.runs.record import Run, select

# Each arm against the backbone, then the steps between arms that the paper argues from.
STEPS = (
    *((arm, BACKBONE) for arm in NCC_ARMS if arm != BACKBONE),
    ("NACAM", "CAM"),
    (FULL, "CAM+CCAM"),
    (FULL, "NACAM"),
)


@dataclass(frozen=True)
class Comparison:
    backbone: str
    arm: str
    against: str
    gain: Estimate
    adjusted_p: float

    @property
    def published_gain(self) -> float:
        ours, theirs = (ncc_ablation_row(self.backbone, arm) for arm in (self.arm, self.against))
        return ours.top1 - theirs.top1

    @property
    def verdict(self) -> str:
        if self.adjusted_p >= 0.05:
            return "unresolved"
        return "better" if self.gain.mean > 0 else "worse"


def backbones_of(runs: Sequence[Run]) -> list[str]:
    return list(dict.fromkeys(run.record.settings["backbone"] for run in runs))


def compare_arms(runs: Sequence[Run]) -> list[Comparison]:
    """Every step on every backbone, with p-values adjusted over all of them."""
    cases = [(backbone, *step) for backbone in backbones_of(runs) for step in STEPS]
    gains = [
        paired_difference(*(select(runs, backbone=backbone, arm=arm) for arm in step))
        for backbone, *step in cases
    ]
    adjusted = holm([gain.p_value for gain in gains])
    return [Comparison(*case, g, p) for case, g, p in zip(cases, gains, adjusted, strict=True)]
