"""How a saved model does on labelled chips, as text, tables and pictures."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rsstudy.analysis.calibration import calibration_error, confidence_bands
from rsstudy.analysis.intervals import Estimate, estimate
from rsstudy.files import write_text
from rsstudy.report import markup, plots, tables

REPORT = "report.html"
TABLES = ("recall.csv", "confusion.csv", "calibration.csv", "answered.csv")
_MOST_CLASSES_DRAWN, _MOST_CLASSES_PRINTED = 60, 12
_ANSWERED = (100, 95, 90, 80, 70, 50, 25)  # percent of the chips


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut:
    """One row for each test chip."""

    classes: tuple[str, ...]
    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    leaked: np.ndarray  # the model has learnt from a copy of the chip, or from its group
    folds: np.ndarray | None = None  # in a cross-validation, where each fold has its own model
    unfamiliarity: np.ndarray | None = None
    of_split: bool = True  # False for chips from elsewhere

    @cached_property
    def accuracy(self) -> Estimate:
        return self.among(np.ones(len(self.labels), bool))

    @cached_property
    def mean_recall(self) -> Estimate:
        return estimate(self._hits[None], self.groups, self.labels, folds=self.folds)

    @cached_property
    def confusion(self) -> np.ndarray:
        """Counts of test chips, by true class and then by predicted class."""
        counts = np.zeros((len(self.classes),) * 2, int)
        np.add.at(counts, (self.labels, self.probabilities.argmax(axis=1)), 1)
        return counts

    def among(self, chips: np.ndarray) -> Estimate:
        """The accuracy on some of the chips."""
        folds = None if self.folds is None else self.folds[chips]
        return estimate(self._hits[None, chips], self.groups[chips], folds=folds)

    def scores(self) -> dict[str, float]:
        scores = {"calibration_error": calibration_error(self.probabilities, self.labels)}
        for name, value in (("accuracy", self.accuracy), ("mean_recall", self.mean_recall)):
            scores |= {name: value.mean, f"{name}_low": value.low, f"{name}_high": value.high}
        return dict(sorted(scores.items()))

    def summary(self) -> list[str]:
        accuracy, leaks = self.accuracy, int(self.leaked.sum())
        kind = "Held-out accuracy" if self.folds is None else "Cross-validated accuracy"
        lines = [
            f"{kind if self.of_split else 'Accuracy'}: {accuracy.mean:.1f}% (95% interval "
            f"{accuracy.low:.1f} to {accuracy.high:.1f}), {self._hits.sum():,} of "
            f"{len(self.labels):,} test chips."
        ]
        if leaks and self.of_split:
            lines.append(
                f"The split leaks: {leaks:,} of its test chips have a near-copy, or a chip of "
                f"their scene, among those that the model learnt from.{self._rest(self.leaked)}"
            )
        elif leaks:
            lines.append(
                f"That flatters the model, since {leaks:,} of them are copies of chips that it "
                f"learnt from.{self._rest(self.leaked)}"
            )
        lines += [
            f"Mean recall over classes, in percent: {self.mean_recall}.",
            f"Probabilities differ from accuracy by {self.scores()['calibration_error']:.1f} "
            "points on average.",
        ]
        if self.unfamiliarity is not None:
            flagged = self.unfamiliarity > 0
            lines.append(
                f"Flagged as unfamiliar: {flagged.sum():,} ({flagged.mean():.0%})."
                f"{self._rest(flagged)}"
            )
        if self.folds is not None:
            lines.append(
                f"These are the scores of {self.folds.max() + 1} models, each on the fold that it "
                "left out. The saved model trained on all chips, so it has no score of its own."
            )
        return lines

    def recall_table(self) -> pd.DataFrame:
        rows = []
        for label, counts in enumerate(self.confusion):
            own = self.labels == label
            mistakes = np.where(np.arange(len(counts)) == label, 0, counts)
            row = {"Class": self.classes[label], "Test chips": int(counts.sum())}
            row["Recall"] = self.among(own) if own.any() else None
            if self.leaked.any() and not self.of_split:
                new = own & ~self.leaked
                row["Without copies"] = self.among(new) if new.any() else None
            row["Most often taken for"] = self.classes[mistakes.argmax()] if mistakes.any() else ""
            rows.append(row)
        return pd.DataFrame(rows)

    def confusion_table(self) -> pd.DataFrame:
        names = pd.Index(self.classes, name="True class / predicted class")
        return pd.DataFrame(self.confusion, names, list(self.classes))

    def calibration_table(self) -> pd.DataFrame:
        """A row for each tenth of the range of probabilities that has chips."""
        bands = confidence_bands(self._confidence)
        return pd.DataFrame(
            {
                "Mean probability": 100 * float(self._confidence[bands == band].mean()),
                "Chips": int((bands == band).sum()),
                "Accuracy": self.among(bands == band),
            }
            for band in np.unique(bands)
        )

    def answered_table(self) -> pd.DataFrame:
        """The accuracy that is left where only chips of some least probability get an answer."""
        shares = 1 - np.array(_ANSWERED) / 100
        # Rounded down, so that the limit that a user copies from the table gives its row.
        limits = np.floor(np.quantile(self._confidence, shares, method="lower") * 1000) / 1000
        return pd.DataFrame(
            {
                "Answered": 100 * float(answered.mean()),
                "Least probability": float(limit),
                "Accuracy": self.among(answered),
            }
            for limit in np.unique(limits)
            for answered in [self._confidence >= limit]
        )

    def save(self, folder: Path) -> None:
        makers = self.recall_table, self.confusion_table, self.calibration_table
        for name, make in zip(TABLES, (*makers, self.answered_table), strict=True):
            write_text(folder / name, tables.to_csv(make()))

    def __repr__(self) -> str:
        blocks = ["\n".join(self.summary()), tables.to_text(self._tested_classes())]
        if len(self.classes) <= _MOST_CLASSES_PRINTED:
            blocks.append(tables.to_text(self.confusion_table()))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return markup.paragraphs(*self.summary()) + self.details()

    def details(self) -> str:
        """The tables and figures, as HTML."""
        parts = [markup.table(self._tested_classes(), "Recall in percent, with its 95% interval.")]
        if len(self.classes) <= _MOST_CLASSES_DRAWN:
            counts = self.confusion_table()
            shares = 100 * counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
            caption = "Test chips, shaded by their share of the true class."
            parts.append(markup.figure(plots.confusion(shares, self.confusion), caption))
        answered = self.answered_table()
        return "".join(parts) + (
            markup.figure(
                plots.reliability(self.calibration_table(), answered),
                "Accuracy with 95% intervals. On the left, true probabilities lie on the "
                "diagonal. On the right, the least sure chips are left unanswered.",
            )
            + markup.table(
                answered,
                "The percent of chips that reach a probability, and the accuracy on them.",
                {"Least probability": ".3f"},
            )
        )

    @cached_property
    def _hits(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == self.labels

    @cached_property
    def _confidence(self) -> np.ndarray:
        return self.probabilities.max(axis=1).astype(float)

    def _tested_classes(self) -> pd.DataFrame:
        table = self.recall_table()
        return table if self.of_split else table[table["Test chips"] > 0].reset_index(drop=True)

    def _rest(self, without: np.ndarray) -> str:
        is_part = without.any() and not without.all()
        return f" The others score {self.among(~without)}." if is_part else ""
