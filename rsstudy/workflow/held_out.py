"""How a saved model does on the test part, as text, tables and a picture."""

import html
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis.calibration import calibration_error
from rsstudy.analysis.intervals import Estimate, estimate
from rsstudy.report.figures import Picture, draw_confusion, picture
from rsstudy.report.tables import Table

_MOST_CLASSES_DRAWN, _MOST_CLASSES_PRINTED = 60, 12


@dataclass(frozen=True, repr=False, eq=False)
class HeldOut:
    """One row for each test chip."""

    classes: tuple[str, ...]
    labels: np.ndarray
    probabilities: np.ndarray
    groups: np.ndarray
    leaked: np.ndarray  # the chip's group reaches outside the test part

    @cached_property
    def accuracy(self) -> Estimate:
        return self._among(np.ones(len(self.labels), bool))

    @cached_property
    def mean_recall(self) -> Estimate:
        return estimate(self._hits[None], self.groups, self.labels)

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
        lines = [
            f"Held-out accuracy: {accuracy.mean:.1f}% (95% interval {accuracy.low:.1f} to "
            f"{accuracy.high:.1f}), {self._hits.sum():,} of {len(self.labels):,} test chips.",
            f"Mean recall over classes, in percent: {self.mean_recall}.",
            f"Probabilities differ from accuracy by {self.scores()['calibration_error']:.1f} "
            "points on average.",
        ]
        if leaks:
            rest = "" if self.leaked.all() else f" The others score {self._among(~self.leaked)}."
            lines.append(
                f"The split leaks: {leaks:,} of its test chips have a near-copy or a "
                f"chip of their scene outside the test part.{rest}"
            )
        return lines

    def recall_table(self) -> Table:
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
        return Table("recall", "Recall in percent, with its 95% interval.", rows)

    def confusion_table(self) -> Table:
        corner = "True class / predicted class"
        rows = [
            {corner: name} | dict(zip(self.classes, counts.tolist(), strict=True))
            for name, counts in zip(self.classes, self.confusion, strict=True)
        ]
        return Table("confusion", "Test chips, by true and predicted class.", rows)

    def confusion_picture(self) -> Picture:
        counts = self.confusion
        shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)
        names = [name if len(name) <= 30 else f"{name[:29]}…" for name in self.classes]

        def draw(figure: Figure) -> None:
            draw_confusion(figure.subplots(), shares, counts, names)

        side = 2 + 0.24 * len(names) + 0.06 * max(map(len, names))
        caption = "Test chips, shaded by their share of the true class."
        return picture(caption, (side + 0.4, side), draw)

    def __repr__(self) -> str:
        blocks = ["\n".join(self.summary()), _as_text(self.recall_table())]
        if len(self.classes) <= _MOST_CLASSES_PRINTED:
            blocks.append(_as_text(self.confusion_table()))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        parts = [
            f"<p>{html.escape(' '.join(self.summary()))}</p>",
            self.recall_table()._repr_html_(),
        ]
        if len(self.classes) <= _MOST_CLASSES_DRAWN:
            parts.append(self.confusion_picture()._repr_html_())
        return "".join(parts)

    @cached_property
    def _hits(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) == self.labels

    def _among(self, chips: np.ndarray) -> Estimate:
        return estimate(self._hits[None, chips], self.groups[chips])


def _as_text(table: Table) -> str:
    columns = []
    for name in table.rows[0]:
        cells = [name, *("" if row[name] is None else str(row[name]) for row in table.rows)]
        align = str.ljust if isinstance(table.rows[0][name], str) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
