"""Charts and sheets of chips, as images embedded in the page."""

import base64
import html
import io
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from rsstudy.analysis.intervals import Estimate
from rsstudy.files import replacing

COLOURS = sns.color_palette("colorblind")
_DPI = 120
_STYLE = {
    **sns.axes_style("whitegrid", {"grid.color": "0.92"}),
    **sns.plotting_context("paper", font_scale=1.1),
    "text.parse_math": False,  # a class may be named "$5"
}


@dataclass(frozen=True)
class Picture:
    caption: str
    png: bytes

    def __repr__(self) -> str:
        return f"Picture({self.caption!r})"

    def save(self, path: str | Path) -> None:
        """With a palette, which suits a chart and makes its file a third of the size."""
        with Image.open(io.BytesIO(self.png)) as image, replacing(Path(path)) as scratch:
            image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(scratch, "PNG")

    def _repr_html_(self) -> str:
        caption, data = html.escape(self.caption), base64.b64encode(self.png).decode()
        return (
            f'<figure><img alt="{caption}" src="data:image/png;base64,{data}">'
            f"<figcaption>{caption}</figcaption></figure>"
        )


def picture(caption: str, inches: tuple[float, float], draw: Callable[[Figure], None]) -> Picture:
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=_DPI)
    return Picture(caption, buffer.getvalue())


def sheet(caption: str, tiles: Sequence[tuple[str, np.ndarray]], columns: int = 8) -> Picture:
    """A grid of titled images, all of one shape."""
    rows = -(-len(tiles) // columns)
    height, width = tiles[0][1].shape[:2]
    cell = min(9 / columns, 1.5 * width / height)

    def draw(figure: Figure) -> None:
        grid = figure.subplots(rows, columns, squeeze=False).ravel()
        for axes in grid:
            axes.set_axis_off()
        for axes, (title, image) in zip(grid, tiles, strict=False):
            axes.imshow(image)
            axes.set_title(textwrap.fill(title, int(15 * cell)), fontsize=8, pad=3)

    return picture(caption, (cell * columns, rows * (cell * height / width + 0.3)), draw)


def heated(chip: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A uint8 chip (H, W, 3) under a heat map (H, W), from zero to the map's own peak."""
    colours = matplotlib.colormaps["inferno"](heat / (heat.max() or 1))[:, :, :3]
    return 0.45 * chip / 255 + 0.55 * colours


def draw_gains(axes: Axes, gains: Sequence[Estimate], quoted: Sequence[float | None]) -> None:
    """Measured gains, each above the paper's where it has one."""
    axes.axvline(0, color="0.3", linewidth=1)
    draw_intervals(axes, gains, "measured, with 95% interval")
    if marks := [(gain, row + 0.22) for row, gain in enumerate(quoted) if gain is not None]:
        axes.plot(*np.array(marks).T, "D", color=COLOURS[1], label="quoted from the paper")


def draw_intervals(axes: Axes, estimates: Sequence[Estimate], label: str) -> None:
    """One row for each estimate, from the top: its mean on its interval."""
    rows = np.arange(len(estimates))
    lows, highs = [e.low for e in estimates], [e.high for e in estimates]
    axes.hlines(rows, lows, highs, color=COLOURS[0], linewidth=2)
    axes.plot([e.mean for e in estimates], rows, "o", color=COLOURS[0], markersize=7, label=label)
    axes.set_ylim(len(estimates) - 0.5, -0.5)


def draw_confusion(
    axes: Axes, shares: np.ndarray, printed: np.ndarray, names: Sequence[str]
) -> None:
    """Shaded by `shares`, in percent of the true class. `printed` shows unless it rounds to 0."""
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for row, column in np.argwhere(printed > 0.5):
        colour = "white" if shares[row, column] > 55 else "0.15"
        text = f"{printed[row, column]:.0f}"
        axes.text(column, row, text, ha="center", va="center", size=7, c=colour)
    axes.set_xticks(range(len(names)), names, rotation=50, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.grid(visible=False)
