"""Results class by class: recall, confusion, and chips that a model got right or wrong."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis.intervals import accuracy, confusion, paired_difference
from rsstudy.report.access import split_of
from rsstudy.report.figures import COLOURS, Picture, draw_confusion, picture, sheet
from rsstudy.report.per_dataset import saved_table
from rsstudy.report.prose import conditions, footing
from rsstudy.report.tables import Table
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

_EXAMPLES = 6


def recall_table(study: Study, name: str, runs: Sequence[Run], baseline: Sequence[Run]) -> Table:
    labels, arm = runs[0].predictions.labels, runs[0].record.arm
    rows = [
        {
            "Class": runs[0].record.classes[label],
            "Test chips": int(own.sum()),
            baseline[0].record.arm: accuracy(baseline, among=own),
            arm: accuracy(runs, among=own),
            "Gain": paired_difference(runs, baseline, among=own),
        }
        for label in np.unique(labels)
        for own in [labels == label]
    ]
    caption = (
        "Recall in percent, and the paired gain in points, with no allowance for the number of "
        f"classes. {footing(study, [*baseline, *runs])}"
    )
    return saved_table(study, name, caption, rows)


def confusion_matrices(study: Study, *arms: Sequence[Run]) -> Picture:
    """One matrix under another, so that the names of many classes stay readable."""
    classes = arms[0][0].record.classes
    side = 2.2 + 0.24 * len(classes)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(len(arms), 1, squeeze=False)[:, 0]
        for axes, runs in zip(panels, arms, strict=True):
            shares = confusion(runs)
            draw_confusion(axes, shares, shares, classes)
            axes.set_title(runs[0].record.arm)

    every_run = [run for runs in arms for run in runs]
    caption = f"Percent of each class's test chips, over all seeds. {conditions(study, every_run)}"
    return picture(caption, (side + 0.4, side * len(arms)), draw)


def recall_chart(study: Study, runs: Sequence[Run], baseline: Sequence[Run]) -> Picture:
    classes, counts = np.unique(runs[0].predictions.labels, return_counts=True)
    order = np.argsort(counts, kind="stable")
    names = [f"{runs[0].record.classes[classes[i]]} ({counts[i]})" for i in order]

    def draw(figure: Figure) -> None:
        axes, rows = figure.subplots(), np.arange(len(order))
        recalls = [confusion(side).diagonal()[classes[order]] for side in (baseline, runs)]
        axes.hlines(rows, recalls[0], recalls[1], color="0.6")
        for side, recall, colour, marker in zip(
            (baseline, runs), recalls, COLOURS, "oD", strict=False
        ):
            axes.plot(recall, rows, marker, color=colour, label=side[0].record.arm)
        axes.set_yticks(rows, names)
        axes.set(xlabel="Recall (%)", xlim=(-2, 102))
        figure.legend(loc="outside lower center", ncols=2, frameon=False)

    caption = f"Recall by class, with its test chips. {conditions(study, [*baseline, *runs])}"
    return picture(caption, (8, 1.2 + 0.21 * len(order)), draw)


def right_and_wrong(study: Study, run: Run) -> Picture:
    split = split_of(study, run.values["dataset"], run.values["protocol"])
    predictions, classes = run.predictions, run.record.classes
    shuffled = np.random.default_rng(0).permutation(len(split.test))
    hits = predictions.hits()[shuffled]
    tiles = []
    for index in (*shuffled[hits][:_EXAMPLES], *shuffled[~hits][:_EXAMPLES]):
        said, truth = classes[predictions.ranked[index, 0]], classes[predictions.labels[index]]
        verdict = "right" if said == truth else f"is {truth}"
        title = f"{said} ({predictions.confidence[index]:.0%}): {verdict}"
        tiles.append((title, split.chips.square(split.test[index])))
    caption = (
        "Right, then wrong predictions with their confidence, on test chips drawn by a fixed seed. "
        f"{conditions(study, [run])}"
    )
    return sheet(caption, tiles, _EXAMPLES)
