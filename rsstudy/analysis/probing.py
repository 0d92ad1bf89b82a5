"""Scores chips that a run never scored: altered ones by its model, and borders by a forest."""

from collections.abc import Iterable, Mapping
from itertools import islice

import numpy as np
import torch
from PIL import Image

from rsstudy.analysis.shortcuts import border, small_forest
from rsstudy.data.images import fit_square
from rsstudy.data.splits import Split
from rsstudy.methods import Method
from rsstudy.training.augment import as_input
from rsstudy.training.device import choose_hardware
from rsstudy.training.model import place
from rsstudy.training.settings import Settings

BORDER_SIDE = 64
_BATCH = 32


class Probe:
    """A trained model, which reads chips at its run's size and fit. `flips` multiply the cost."""

    def __init__(self, model: Method, settings: Settings, flips: bool = False) -> None:
        self._settings, self._flips = settings, flips
        self._hardware = choose_hardware(settings.precision)
        self._model = place(model, self._hardware.device).eval()

    def logits(self, chips: Iterable[Image.Image]) -> np.ndarray:
        squares = (fit_square(chip, self._settings.size, self._settings.fit) for chip in chips)
        batches = iter(lambda: list(islice(squares, _BATCH)), [])
        return np.concatenate([self._score(np.stack(batch)) for batch in batches])

    def hits(
        self, versions: Iterable[Mapping[str, Image.Image]], labels: np.ndarray
    ) -> dict[str, list[float]]:
        """Given each chip in the same named versions, which of them are classified rightly."""
        names: dict[str, None] = {}

        def in_turn() -> Iterable[Image.Image]:
            for chip in versions:
                names.update(dict.fromkeys(chip))
                yield from chip.values()

        predicted = self.logits(in_turn()).argmax(axis=1).reshape(len(labels), -1)
        return dict(zip(names, (labels == predicted.T).astype(float).tolist(), strict=True))

    @torch.no_grad()
    def _score(self, squares: np.ndarray) -> np.ndarray:
        model = self._model
        views = model.views(as_input(torch.from_numpy(squares).to(self._hardware.device)))
        with self._hardware.autocast():
            logits = model.classify(views) if self._flips else model.classify_once(views)
        return logits.float().cpu().numpy()


def classes_by_border(split: Split) -> np.ndarray:
    """Each test chip's class, by a forest that has seen only the training chips' outer frames."""
    pixels = split.chips.pixels(BORDER_SIDE, "stretch")
    train, test = ([border(pixels[row]) for row in rows] for rows in (split.train, split.test))
    return small_forest().fit(train, split.chips.labels[split.train]).predict(test)
