"""How a saved model does on the test part, as text, tables and a picture."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rsstudy.analysis.calibration import calibration_error
from rsstudy.analysis.intervals import Estimate, estimate
from rsstudy.report import markup, plots, tables

_MOST_CLASSES_DRAWN, _MOST_CLASSES_PRINTED = 60, 12


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut:
    """One row for each test chip."""

    classes: tuple[str, ...]
    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    leaked: np.ndarray  # the chip's group reaches outside the test part
    folds: np.ndarray | None = None  # in a cross-validation, where each fold has its own model

    @cached_property
    def accuracy(self) -> Estimate:
        return self._among(np.ones(len(self.labels), bool))

    @cached_property
    def mean_recall(self) -> Estimate:
        return estimate(self._hits[None], self.groups, self.labels, folds=self.folds)

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts of test chips, by true class and then by predicted class."""
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, (self.labels, self.probabilities.argmax(axis=1)), 1)
        return counts

    def scores(self) -> dict[str, float]:
        scores = {"calibration_error": calibration_error(self.probabilities, self.labels)}
        for name, value in (("accuracy", self.accuracy), ("mean_recall", self.mean_recall)):
            scores |= {name: value.mean, f"{name}_low": value.low, f"{name}_high": value.high}
        return dict(sorted(scores.items()))

    def summary(self) -> list[str]:
        accuracy, leaks = self.accuracy, int(self.leaked.sum())
        kind = "Held-out" if self.folds is None else "Cross-validated"
        lines = [
            f"{kind} accuracy: {accuracy.mean:.1f}% (95% interval {accuracy.low:.1f} to "
            f"{accuracy.high:.1f}), {self._hits.sum():,} of {len(self.labels):,} test chips.",
            f"Mean recall over classes, in percent: {self.mean_recall}.",
            f"Probabilities differ from accuracy by {self.scores()['calibration_error']:.1f} "
            "points on average.",
        ]
        if self.folds is not None:
            lines.append(
                f"These are the scores of {self.folds.max() + 1} models, each on the fold that it "
                "left out. The saved model trained on all chips, so it has no score of its own."
            )
        if leaks:
            rest = "" if self.leaked.all() else f" The others score {self._among(~self.leaked)}."
            lines.append(
                f"The split leaks: {leaks:,} of its test chips have a near-copy or a "
                f"chip of their scene outside the test part.{rest}"
            )
        return lines

    def recall_table(self) -> pd.DataFrame:
        rows = []
        for label, counts in enumerate(self.confusion):
            mistakes = np.where(np.arange(len(counts)) == label, 0, counts)
            rows.append(
                {
                    "Class": self.classes[label],
                    "Test chips": int(counts.sum()),
                    "Recall": self._among(self.labels == label) if counts.any() else None,
                    "Most often taken for": self.classes[mistakes.argmax()]
                    if mistakes.any()
                    else "",
                }
            )
        return pd.DataFrame(rows)

    def confusion_table(self) -> pd.DataFrame:
        names = pd.Index(self.classes, name="True class / predicted class")
        return pd.DataFrame(self.confusion, names, list(self.classes))

    def __repr__(self) -> str:
        blocks = ["\n".join(self.summary()), tables.to_text(self.recall_table())]
        if len(self.classes) <= _MOST_CLASSES_PRINTED:
            blocks.append(tables.to_text(self.confusion_table()))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        parts = [
            markup.paragraphs(" ".join(self.summary())),
            markup.table(self.recall_table(), "Recall in percent, with its 95% interval."),
        ]
        if len(self.classes) <= _MOST_CLASSES_DRAWN:
            counts = self.confusion_table()
            shares = 100 * counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
            caption = "Test chips, shaded by their share of the true class."
            parts.append(markup.figure(plots.confusion(shares, self.confusion), caption))
        return "".join(parts)

    @cached_property
    def _hits(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == self.labels

    def _among(self, chips: np.ndarray) -> Estimate:
        folds = None if self.folds is None else self.folds[chips]
        return estimate(self._hits[None, chips], self.groups[chips], folds=folds)
