"""The plots that several notebooks or commands draw. Each returns a matplotlib figure."""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from rsstudy.analysis.intervals import Estimate
from rsstudy.report.fonts import make_legible, width

COLOURS = sns.color_palette("colorblind")
STYLE: Any = {
    **sns.axes_style("whitegrid", {"grid.color": "0.92"}),
    **sns.plotting_context("paper", font_scale=1.1),
    "axes.prop_cycle": cycler(color=COLOURS),
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "text.parse_math": False,  # a class may be named "$5"
    "svg.fonttype": "none",
    "svg.hashsalt": "rsstudy",  # so that one figure always gives one file
}
Tile = tuple[np.ndarray, str]  # an image, and the note below it
_MARKERS = "osD^vPX<>"


def use_style() -> None:
    """For a notebook's own plots."""
    mpl.rcParams.update(STYLE)


@mpl.rc_context(STYLE)
def intervals(table: pd.DataFrame, label: str, published: pd.Series | None = None) -> Figure:
    """A line for each row, with a marker and its 95% interval for each column of estimates."""
    count = len(table.columns)
    figure = Figure((8, 1.1 + (0.2 + 0.09 * count) * len(table)))
    axes = figure.subplots()
    for number, (name, cells) in enumerate(table.items()):
        shift = 0.75 * ((number + 0.5) / count - 0.5)
        draw_intervals(
            axes, cells, shift, color=COLOURS[number % 10], marker=_MARKERS[number % 9], label=name
        )
    if any(isinstance(cell, Estimate) and cell.is_difference for cell in table.iloc[:, 0]):
        axes.axvline(0, color="0.3", linewidth=1)
    if published is not None:
        draw_published(axes, published.to_numpy(float))
    axes.set_yticks(range(len(table)), list(map(str, table.index)))
    axes.set(xlabel=f"{label}, with its 95% interval", ylim=(len(table) - 0.5, -0.5))
    if count > 1 or published is not None:
        figure.legend(loc="outside lower center", ncols=min(4, count + 1))
    return make_legible(figure)


def draw_intervals(axes: Axes, cells: Sequence[Any], shift: float = 0, **style: Any) -> None:
    """Each estimate in `cells` on its own line, from 0."""
    found = [
        (row + shift, c.mean, c.low, c.high)
        for row, c in enumerate(cells)
        if isinstance(c, Estimate)
    ]
    rows, means, lows, highs = np.reshape(found, (-1, 4)).T
    axes.hlines(rows, lows, highs, color=style["color"], linewidth=1.8)
    axes.plot(means, rows, linestyle="", markersize=6, **style)


def draw_published(axes: Axes, gains: np.ndarray) -> None:
    style: Any = {"mec": "black", "mfc": "white", "mew": 1, "ms": 5}
    axes.plot(gains, np.arange(len(gains)), "D", label="quoted from the paper", **style)


@mpl.rc_context(STYLE)
def accuracy_and_cost(table: pd.DataFrame, costs: Sequence[str]) -> Figure:
    """Each row's "Top-1", the best first, beside its `costs`. A name stands on its own line."""
    table = table.sort_values("Top-1", key=lambda cells: -cells.map(float).round(6), kind="stable")
    scores = table["Top-1"].map(float).round(6).to_numpy()
    figure = Figure((9, 1.3 + 0.24 * len(table)))
    first, *others = figure.subplots(
        1, 1 + len(costs), sharey=True, width_ratios=[1.7] + [1] * len(costs)
    )
    draw_intervals(first, table["Top-1"], color=COLOURS[0], marker="o")
    first.set_yticks(range(len(table)), list(table.index))
    first.set(xlabel="Top-1 (%), with its 95% interval", ylim=(len(table) - 0.5, -0.5))
    for axes, name in zip(others, costs, strict=True):
        cost, rows = table[name].to_numpy(float), np.arange(len(table))
        best = on_frontier(cost, scores)
        kinds = (best, COLOURS[2], "nothing as cheap scores more"), (~best, "0.75", "others")
        for own, colour, label in kinds:
            bars = axes.barh(rows[own], cost[own], color=colour, label=label)
            axes.bar_label(
                bars, fmt=lambda value: f"{value:,.{int(value < 100)}f}", padding=2, size=8
            )
        axes.set(xlabel=name, xlim=(0, 1.25 * cost.max() or 1))
        axes.grid(axis="y", visible=False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return make_legible(figure)


def on_frontier(costs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Whether no entry of as little cost scores more."""
    beaten = (costs <= costs[:, None]) & (scores > scores[:, None])
    return beaten.sum(axis=1) == 0


@mpl.rc_context(STYLE)
def learning_curves(history: pd.DataFrame) -> Figure:
    """Of `Runs.history`, averaged over each arm's seeds."""
    figure = Figure((9, 3.2))
    panels = {
        "validation_loss": "Validation cross-entropy",
        "validation_oa": "Validation top-1 (%)",
    }
    for axes, (column, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        style: Any = {"hue": "arm", "style": "arm", "markers": True, "dashes": False}
        sns.lineplot(history, x="epoch", y=column, errorbar=None, ax=axes, **style)
        axes.set(xlabel="Epoch", ylabel=label)
        axes.locator_params(axis="x", integer=True)
        axes.get_legend().remove()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return make_legible(figure)


@mpl.rc_context(STYLE)
def confusion(shares: pd.DataFrame, printed: np.ndarray | None = None) -> Figure:
    """Shaded by `shares`, in percent of the true class. A number shows unless it rounds to 0."""
    values = shares.to_numpy()
    printed = values if printed is None else printed
    names = [name if len(name) <= 30 else f"{name[:29]}…" for name in shares.index]
    side = 2 + 0.22 * len(names) + 0.05 * max(map(width, names))
    figure = Figure((side + 0.4, side))
    axes = figure.subplots()
    axes.imshow(values, cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(printed > 0.5):
        colour = "white" if values[row, column] > 55 else "0.15"
        text = f"{printed[row, column]:.0f}"
        axes.text(column, row, text, ha="center", va="center", size=7, c=colour, in_layout=False)
    axes.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(visible=False)
    return make_legible(figure)


@mpl.rc_context(STYLE)
def reliability(calibration: pd.DataFrame, answered: pd.DataFrame) -> Figure:
    """Each table's "Accuracy" against its first column."""
    figure = Figure((8, 3.2))
    left, right = figure.subplots(1, 2)
    left.plot([0, 100], [0, 100], color="0.6", linewidth=1, linestyle="--")
    for axes, table in ((left, calibration), (right, answered)):
        x, cells = table.iloc[:, 0], table["Accuracy"]
        axes.vlines(x, [c.low for c in cells], [c.high for c in cells], alpha=0.5)
        axes.plot(x, cells.map(float), marker="o")
        axes.set(xlabel=f"{x.name} (%)", ylabel="Accuracy (%)", xlim=(0, 103))
    return figure


@mpl.rc_context(STYLE)
def chips(tiles: Sequence[Tile], columns: int | Sequence[str] = 8) -> Figure:
    """Images in rows, under `columns` if those are headings. One axes holds all, for speed."""
    headings = [""] * columns if isinstance(columns, int) else columns
    count, rows = len(headings), -(-len(tiles) // len(headings))
    height = max(image.shape[0] / image.shape[1] for image, _ in tiles)  # a tile is 1 wide
    inches = min(9 / count, 1.5 / min(height, 1))
    letters, line = int(16 * inches), 0.15 / inches
    notes = [_wrapped(note, letters, max_lines=3, placeholder="…") for _, note in tiles]
    titles = [_wrapped(heading, letters - 2) for heading in headings]
    pitch, top = (
        height + 0.05 + line * max(map(len, notes)),
        line * (0.3 + 1.1 * max(map(len, titles))),
    )
    figure = Figure((1.04 * inches * count, inches * (pitch * rows + top)))
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1))
    for column, title in enumerate(titles):
        axes.text(
            1.04 * column + 0.5,
            -0.04,
            "\n".join(title),
            size=9,
            weight="bold",
            ha="center",
            va="bottom",
        )
    for number, ((image, _), note) in enumerate(zip(tiles, notes, strict=True)):
        left, upper = 1.04 * (number % count), pitch * (number // count)
        lower = upper + image.shape[0] / image.shape[1]
        axes.imshow(image, extent=(left, left + 1, lower, upper), interpolation="none")
        axes.text(left + 0.5, lower + 0.02, "\n".join(note), size=8, ha="center", va="top")
    axes.set(xlim=(-0.02, 1.04 * count - 0.02), ylim=(pitch * rows, -top))
    axes.set_axis_off()
    return make_legible(figure)


def _wrapped(text: str, letters: int, **options: Any) -> list[str]:
    return textwrap.wrap(text, max(2, letters * len(text) // max(width(text), 1)), **options)


def heated(chip: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A uint8 chip (H, W, 3) under a heat map (H, W), from zero to the map's own peak."""
    colours = mpl.colormaps["inferno"](heat / (heat.max() or 1))[:, :, :3]
    return 0.45 * chip / 255 + 0.55 * colours
