"""Plots accuracy against a cost, with the frontier and each point's name."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from rsstudy.analysis.intervals import accuracy
from rsstudy.analysis.ranking import frontier
from rsstudy.report.figures import COLOURS
from rsstudy.runs.record import Run


def draw_points(
    axes: Axes, arms: Mapping[str, list[Run]], points: dict[str, tuple[float, float]]
) -> None:
    for arm, (cost, _) in points.items():
        score = accuracy(arms[arm])
        axes.vlines(cost, score.low, score.high, color="0.85", linewidth=1)
    best = zip(*(points[arm] for arm in frontier(points)), strict=True)
    axes.step(*best, where="post", color=COLOURS[2], label="frontier")
    for is_plain, style, label in ((True, "s", "plain network"), (False, "o", "method")):
        own = [
            at
            for arm, at in points.items()
            if (arms[arm][0].values["method"] == "plain") == is_plain
        ]
        axes.plot(
            [x for x, _ in own], [y for _, y in own], style, color=COLOURS[is_plain], label=label
        )
    axes.set_xscale("log")
    axes.margins(x=0.12)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())


def label_points(axes: Axes, points: dict[str, tuple[float, float]]) -> None:
    """Each name takes the side of its point where it covers least."""
    taken = [Bbox([at - 4, at + 4]) for at in axes.transData.transform(list(points.values()))]
    sides = [(x, y) for y in (1, -1, 0, 2, -2) for x in (1, -1)]
    for arm, at in points.items():
        label = axes.annotate(arm, at, (0, 0), textcoords="offset points", fontsize=8, va="center")
        label.set_in_layout(False)

        def covered(side: tuple[int, int], label: Any = label) -> int:
            label.set(position=(5 * side[0], 6 * side[1]), ha="left" if side[0] > 0 else "right")
            box = label.get_window_extent()
            return box.count_overlaps(taken) + 2 * (box.x1 > axes.bbox.x1 or box.x0 < axes.bbox.x0)

        covered(min(sides, key=covered))
        taken.append(label.get_window_extent())
