"""What a model says of some chips, whether it is a folder or an ONNX file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

if TYPE_CHECKING:
    from rsstudy.workflow.saved_model import Preprocessing

_NEAREST = 3


@dataclass(frozen=True, eq=False)
class Answers:
    probabilities: np.ndarray  # (B, K)
    unfamiliarity: np.ndarray | None = None  # above 0 for a chip unlike the training ones
    gaps: np.ndarray | None = None  # (B, N), to each training chip that the model keeps
    reference_labels: np.ndarray | None = None  # (N,)

    def rivals(self, truths: np.ndarray) -> np.ndarray:
        """Each chip's second choice, or its class in `truths` (-1 if unknown) where that lost."""
        first, second = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :2].T
        if not len(truths):
            return second
        return np.where((truths >= 0) & (truths != first), truths, second)

    def neighbours(self, rivals: np.ndarray) -> np.ndarray:
        """Each chip's nearest references, then its rival class's nearest, or -1 where it has none.

        As (B, 4, 2): the reference and its class.
        """
        gaps, labels = self.gaps, self.reference_labels
        assert gaps is not None and labels is not None
        found = np.full((len(gaps), _NEAREST + 1), -1)
        count = min(_NEAREST, len(labels))
        found[:, :count] = np.argpartition(gaps, range(count), axis=1)[:, :count]
        of_rival = np.where(labels == rivals[:, None], gaps, np.inf)
        found[:, -1] = np.where(np.isfinite(of_rival).any(axis=1), of_rival.argmin(axis=1), -1)
        return np.stack([found, labels[found]], axis=2)

    def columns(self, classes: Sequence[str], rivals: np.ndarray) -> dict[str, np.ndarray]:
        """For the review page."""
        names = np.array(classes, dtype=object)
        return {
            "label": names[self.probabilities.argmax(axis=1)],
            "probability": self.probabilities.max(axis=1),
            "rival": names[rivals],
        } | ({} if self.unfamiliarity is None else {"unfamiliarity": self.unfamiliarity})


class Model(Protocol):
    @property
    def classes(self) -> list[str]: ...

    @property
    def preprocessing(self) -> "Preprocessing": ...

    @property
    def tells_unfamiliar(self) -> bool: ...

    def answers(self, squares: np.ndarray) -> Answers:
        """Of uint8 chips (B, size, size, 3)."""
