"""What a model's folder keeps of its training chips, to find their copies and to show them.

It is a file of its own, since it holds imagery and the model works without it.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from rsstudy.data.copies import SIGNATURE_SIDE, beyond_padding, near_copies
from rsstudy.data.links import connected_groups
from rsstudy.errors import StudyError

TRAINING_CHIPS = "training-chips.safetensors"


@dataclass(frozen=True, eq=False)
class TrainingChips:
    names: Sequence[str]  # of every chip that has shaped the model
    signatures: np.ndarray
    learnt: np.ndarray  # False for a chip that has only ever validated
    pictures: Sequence[bytes]  # JPEG, of the first chips: the model's references, in their order

    def copied_by(self, signatures: np.ndarray) -> np.ndarray:
        """For each of other chips, the index of a training chip that it copies, or -1."""
        known, both = len(self.names), np.concatenate([self.signatures, signatures])
        pairs = beyond_padding(both, near_copies(both))
        # A chip with many copies is paired with only a few of them, and reaches the rest by those.
        groups = connected_groups(len(both), pairs)
        found = np.full(len(both), -1)
        found[groups[:known]] = np.arange(known)
        originals = found[groups[known:]]
        first, second = pairs[(pairs[:, 0] < known) & (pairs[:, 1] >= known)].T
        originals[second - known] = first
        return originals

    def save(self, folder: Path, weights_sha256: str) -> None:
        arrays = {
            "signatures": np.ascontiguousarray(self.signatures),
            "learnt": self.learnt,
            "names": _bytes([json.dumps(list(self.names)).encode()]),
            "pictures": _bytes(self.pictures),
            "ends": np.cumsum([len(picture) for picture in self.pictures]),
        }
        (folder / TRAINING_CHIPS).write_bytes(save(arrays, {"weights_sha256": weights_sha256}))


def load_training_chips(folder: Path, weights_sha256: str) -> TrainingChips | None:
    """None for a model of version 0.1, or one that was passed on without the file."""
    if not (path := folder / TRAINING_CHIPS).is_file():
        return None
    problem = StudyError(f"{path} is damaged or from another model. Copy it again, or delete it.")
    try:
        with safe_open(path, "numpy") as file:
            if file.metadata() != {"weights_sha256": weights_sha256}:
                raise problem
            names = list(map(str, json.loads(file.get_tensor("names").tobytes())))
            shape = len(names), SIGNATURE_SIDE, SIGNATURE_SIDE
            pictures = np.split(file.get_tensor("pictures"), file.get_tensor("ends")[:-1])
            signatures = file.get_tensor("signatures").reshape(shape)
            learnt = file.get_tensor("learnt").astype(bool).reshape(len(names))
    except (SafetensorError, ValueError, TypeError) as error:
        raise problem from error
    return TrainingChips(names, signatures, learnt, [picture.tobytes() for picture in pictures])


def _bytes(parts: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(parts), np.uint8)
