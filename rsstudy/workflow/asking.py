"""Opens a model of either kind, and puts chips to it a batch at a time."""

from collections.abc import Iterator
from itertools import islice
from os import PathLike
from pathlib import Path

import numpy as np

from rsstudy import paths
from rsstudy.progress import note
from rsstudy.training.device import choose_hardware
from rsstudy.training.model import place
from rsstudy.workflow.answers import Answers, Model
from rsstudy.workflow.saved_model import load_model
from rsstudy.workflow.training_chips import TrainingChips, load_training_chips
from rsstudy.workflow.unlabelled import Unlabelled


def open_model(
    path: str | PathLike[str], with_training_chips: bool
) -> tuple[Model, TrainingChips | None]:
    if (source := paths.absolute(Path(path))).is_file():
        from rsstudy.workflow.onnx_model import load_onnx  # onnx is slow to load

        return load_onnx(source), None
    saved = load_model(source)
    place(saved.network, device := choose_hardware().device)
    note(f"Predicting on {device}.")
    checksum = saved.card.weights_sha256
    return saved, load_training_chips(source, checksum) if with_training_chips else None


def answered(
    model: Model, chips: Iterator[Unlabelled]
) -> Iterator[tuple[list[Unlabelled], Answers]]:
    while batch := list(islice(chips, model.preprocessing.batch_size)):
        yield batch, model.answers(np.stack([chip.square for chip in batch]))
