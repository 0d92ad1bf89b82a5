"""How well a chip's class can be told without looking at its object."""

from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

from rsstudy.data.chips import ChipSet
from rsstudy.progress import progress

MOST_CHIPS = 10_000  # chips come in hash order, so the first are a fair sample
FOLDS, TREES = 5, 40
GIVEN_AWAY = 0.9  # area under the ROC curve of one class against the rest
_FEWEST_GROUPS = 8  # of a class and of the rest; fewer reach that area by chance
_SIDE, _FRAME = 32, 3


@dataclass(frozen=True)
class Shortcut:
    cue: str
    accuracy: float  # in percent, on held-out groups
    majority: float  # in percent, of always naming the largest class
    beats_majority: bool
    gives_away: dict[str, float]  # class names, with their areas under the ROC curve


def find_shortcuts(chips: ChipSet) -> list[Shortcut]:
    """Size, greyness and border, each alone. Empty where there is too little to cross-validate."""
    labels, groups = chips.labels[:MOST_CHIPS], chips.groups[:MOST_CHIPS]
    if len(np.unique(labels)) < 2 or len(np.unique(groups)) < FOLDS:
        return []
    width, height = chips.survey.sizes[:MOST_CHIPS].T
    long, short = np.maximum(width, height), np.minimum(width, height)
    indices = progress(range(len(labels)), title="Reading borders")
    cues = {
        "size": np.column_stack([width, height, long, short, long / short]),
        "greyness": chips.survey.grey[:MOST_CHIPS, None],
        "border": np.array([border(chips.square(index, _SIDE, "stretch")) for index in indices]),
    }
    return [score_cue(cue, values, labels, groups, chips.classes) for cue, values in cues.items()]


def border(square: np.ndarray) -> np.ndarray:
    """The colour, spread and roughness of a square chip's outer frame."""
    sides = np.concatenate([np.rot90(square, turn)[:_FRAME] for turn in range(4)]).astype(float)
    channels = np.dstack([sides, sides - np.roll(sides, 1, axis=2)])
    levels = np.quantile(channels, [0.1, 0.5, 0.9], axis=(0, 1))
    roughness = np.abs(np.diff(sides, axis=1)).mean()
    return np.array([*levels.ravel(), *channels.std(axis=(0, 1)), roughness])


def small_forest() -> RandomForestClassifier:
    return RandomForestClassifier(TREES, min_samples_leaf=3, random_state=0)


def score_cue(
    cue: str, values: np.ndarray, labels: np.ndarray, groups: np.ndarray, classes: tuple[str, ...]
) -> Shortcut:
    """Predict each chip's class from its row of `values`, by a forest that never saw its group."""
    chances = np.zeros((len(labels), len(classes)))
    for seen, held in GroupKFold(FOLDS).split(values, groups=groups):
        forest = small_forest().fit(values[seen], labels[seen])
        chances[np.ix_(held, forest.classes_)] = forest.predict_proba(values[held])
    accuracy = float((chances.argmax(axis=1) == labels).mean())
    majority = float(np.bincount(labels).max() / len(labels))
    shares = np.unique(groups, return_counts=True)[1] / len(labels)
    error = np.sqrt(majority * (1 - majority) * np.square(shares).sum())  # were groups all alike
    areas = {
        name: float(roc_auc_score(members, chances[:, label]))
        for label, name in enumerate(classes)
        for members in [labels == label]
        if min(len(np.unique(groups[side])) for side in (members, ~members)) >= _FEWEST_GROUPS
    }
    return Shortcut(
        cue=cue,
        accuracy=round(100 * accuracy, 1),
        majority=round(100 * majority, 1),
        beats_majority=bool(accuracy - majority > 3 * error),
        gives_away={name: round(area, 3) for name, area in areas.items() if area >= GIVEN_AWAY},
    )
