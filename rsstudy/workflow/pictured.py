"""The pictures that `train` writes of its chips: for its report, and for later ones."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rsstudy.analysis.familiarity import reference_rows
from rsstudy.data.chips import ChipSet
from rsstudy.data.splits import Split
from rsstudy.report.review import Neighbour, Review, chip_picture
from rsstudy.workflow.answers import Answers
from rsstudy.workflow.held_out import HeldOut
from rsstudy.workflow.saved_model import Preprocessing
from rsstudy.workflow.scoring import Unseen
from rsstudy.workflow.training_chips import TrainingChips


@dataclass(frozen=True, eq=False)
class Pictured:
    chips: ChipSet
    base: Path
    preprocessing: Preprocessing

    @cached_property
    def names(self) -> list[str]:
        return [Path(os.path.relpath(path, self.base)).as_posix() for path in self.chips.paths]

    def review(self, test: Unseen, held_out: HeldOut) -> Review:
        classes, labels = np.array(self.chips.classes, dtype=object), self.chips.labels
        said = Answers(held_out.probabilities, held_out.unfamiliarity)
        rows = pd.DataFrame(said.columns(self.chips.classes, test.rivals)).assign(
            name=[self.names[row] for row in test.rows], truth=classes[held_out.labels]
        )

        def neighbours(at: int) -> list[Neighbour]:
            near = (row for row in test.neighbours[at] if row >= 0)
            return [Neighbour(self._picture(n), classes[labels[n]], self.names[n]) for n in near]

        return Review(rows, lambda at: self._picture(test.rows[at]), neighbours)

    def training_chips(
        self, split: Split, earlier: TrainingChips | None, learnt_before: np.ndarray
    ) -> TrainingChips:
        """Validation chips count, since they set thresholds. So do those of an `earlier` model."""
        shown = reference_rows(split.train, self.chips.labels)
        others = np.setdiff1d(np.concatenate([split.train, split.validation]), shown)
        rows = np.concatenate([shown, others])
        names, signatures = [self.names[row] for row in rows], self.chips.survey.signatures[rows]
        learnt = np.isin(rows, split.train) | learnt_before[rows]
        if earlier:
            own = {signature.tobytes() for signature in signatures}
            more = [n for n, each in enumerate(earlier.signatures) if each.tobytes() not in own]
            names += [earlier.names[n] for n in more]
            signatures = np.concatenate([signatures, earlier.signatures[more]])
            learnt = np.concatenate([learnt, earlier.learnt[more]])
        return TrainingChips(names, signatures, learnt, list(map(self._picture, shown)))

    @cached_property
    def _pixels(self) -> np.ndarray:
        return self.chips.pixels(self.preprocessing.size, self.preprocessing.fit)

    def _picture(self, row: int) -> bytes:
        shape = self.chips.survey.sizes[row].tolist()
        return chip_picture(self._pixels[row], shape, self.preprocessing.fit)
