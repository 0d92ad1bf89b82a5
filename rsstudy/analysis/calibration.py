"""Temperature scaling (Guo et al., ICML 2017), and how far confidence is from accuracy."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

COLDEST, WARMEST = 0.1, 10.0
_BINS = 10


def fit_temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of logits (N, K) under which the labels are likeliest.

    As in Platt's scaling, each label is trusted (N + 1) / (N + 2). A few chips without a mistake
    then cannot justify certainty.
    """
    count, classes = logits.shape
    doubt = 1 / (count + 2)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(count), labels] = 1 - doubt

    def loss(log_temperature: float) -> float:
        scaled = logits.astype(float) / np.exp(log_temperature)
        return -float((targets * log_softmax(scaled, axis=1)).sum())

    best = minimize_scalar(loss, bounds=np.log([COLDEST, WARMEST]), method="bounded")
    return float(np.exp(best.x))


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The mean gap in points between confidence and accuracy, over ten bands of confidence."""
    confidence, hits = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    gaps = np.bincount(confidence_bands(confidence), confidence - hits)
    return 100 * float(np.abs(gaps).sum()) / len(labels)


def confidence_bands(confidence: np.ndarray) -> np.ndarray:
    return np.minimum(confidence * _BINS, _BINS - 1).astype(int)
