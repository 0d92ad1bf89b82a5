"""How far each chip's label disagrees with a classifier that never saw the chip's fold."""

import numpy as np
import pandas as pd
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import StandardScaler

# Chosen on the training chips of FGSC-23, where a third or thrice as much did about as well.
_PENALTY, _SHARPNESS = 0.1, 0.5
# The kernel's cost grows with the cube of the chips that it learns from.
MOST_LEARNT = 6000
_BLOCK = 2000


def label_doubts(
    features: np.ndarray, labels: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each chip's likeliest class, and the lead of the best other class over its label.

    The lead is NaN where the other folds lack the label's class. Chips come in a random order.
    """
    likeliest, doubts = labels.copy(), np.full(len(labels), np.nan)
    targets = np.eye(labels.max() + 1, dtype=np.float32)
    for fold in np.unique(folds):
        learnt = _evenly(np.flatnonzero(folds != fold), labels)
        judged = np.flatnonzero((folds == fold) & np.isin(labels, labels[learnt]))
        if not len(judged):
            continue
        scaler = StandardScaler().fit(features[learnt])
        ridge = KernelRidge(_PENALTY, kernel="rbf", gamma=_SHARPNESS / features.shape[1])
        ridge.fit(scaler.transform(features[learnt]), targets[labels[learnt]])
        for rows in np.array_split(judged, 1 + len(judged) // _BLOCK):
            scores = ridge.predict(scaler.transform(features[rows]))
            own = targets[labels[rows]] > 0
            likeliest[rows] = scores.argmax(axis=1)
            doubts[rows] = np.where(own, -np.inf, scores).max(axis=1) - scores[own]
    return likeliest, doubts


def _evenly(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """At most `MOST_LEARNT` of the rows. The largest classes give up theirs first."""
    places = pd.Series(rows).groupby(labels[rows]).cumcount().to_numpy()
    return rows[np.argsort(places, kind="stable")[:MOST_LEARNT]]
