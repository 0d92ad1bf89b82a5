"""Compares arms with the backbone under one stress."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rsstudy.analysis.intervals import Estimate, Gain, adjusted_gains, estimate
from rsstudy.runs.job import BACKBONE


@dataclass(frozen=True)
class Stress:
    hits: dict[str, dict[str, np.ndarray]]  # by arm and level, (seeds, chips); unstressed first
    groups: np.ndarray
    note: str  # the stress and its scale

    @property
    def levels(self) -> list[str]:
        return list(self.hits[BACKBONE])

    def top1(self, arm: str, level: str) -> Estimate:
        return estimate(self.hits[arm][level], self.groups)

    def loss(self, arm: str) -> Estimate:
        return estimate(self._lost(arm), self.groups, is_difference=True)

    def leads(self) -> dict[str, Gain]:
        """Each arm's accuracy under stress, less the backbone's."""
        return over_backbone({arm: self._stressed(arm) for arm in self.hits}, self.groups)

    def savings(self) -> dict[str, Gain]:
        """How much less each arm loses than the backbone."""
        return over_backbone({arm: -self._lost(arm) for arm in self.hits}, self.groups)

    def _stressed(self, arm: str) -> np.ndarray:
        return np.mean([self.hits[arm][level] for level in self.levels[1:]], axis=0)

    def _lost(self, arm: str) -> np.ndarray:
        return self.hits[arm][self.levels[0]] - self._stressed(arm)


def over_backbone(
    scores: Mapping[str, np.ndarray], groups: np.ndarray, classes: np.ndarray | None = None
) -> dict[str, Gain]:
    """Each other arm's scores (seeds, chips) less the backbone's."""
    return adjusted(
        {
            arm: estimate(own - scores[BACKBONE], groups, classes, is_difference=True)
            for arm, own in scores.items()
            if arm != BACKBONE
        }
    )


def adjusted(gaps: Mapping[str, Estimate]) -> dict[str, Gain]:
    return adjusted_gains(gaps, dict.fromkeys(gaps, BACKBONE))


def gain_cells(column: str, gain: Gain | None, prefix: str = "") -> dict[str, object]:
    """A gain's three cells in a table, which are empty for the backbone."""
    columns = column, f"{prefix}Adjusted p", f"{prefix}Verdict"
    cells = (gain.points, gain.adjusted_p, gain.verdict) if gain else (None, None, None)
    return dict(zip(columns, cells, strict=True))


def named(gains: Mapping[str, Gain], verdict: str) -> str:
    return "; ".join(arm for arm, gain in gains.items() if gain.verdict == verdict) or "none"
