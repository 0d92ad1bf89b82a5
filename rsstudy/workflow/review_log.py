"""Gathers what the review page needs while `predict` or `evaluate` goes through its batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from rsstudy.data.radiometry import to_rgb
from rsstudy.data.rasters import UnreadableImage, open_raster
from rsstudy.report import review
from rsstudy.report.review import Neighbour, Review, ScenePicture
from rsstudy.workflow.answers import Answers, Model
from rsstudy.workflow.training_chips import TrainingChips
from rsstudy.workflow.unlabelled import Unlabelled

_SCENES, _MOST_BOXES = 6, 400
_WHOLE_UP_TO, _WINDOW = 2500, 1500  # px; shrunk further, a scene's objects would be specks


@dataclass(eq=False)
class ReviewLog:
    model: Model
    training: TrainingChips | None
    root: Path  # names on the page are relative to it
    spool: IO[bytes]  # for the pictures, since which are shown is known only at the end
    _rows: list[dict[str, Any]] = field(default_factory=list)
    _ends: list[int] = field(default_factory=lambda: [0])
    _neighbours: list[np.ndarray] = field(default_factory=list)
    _boxes: list[Any] = field(default_factory=list)

    def add(self, chips: Sequence[Unlabelled], said: Answers, truths: Sequence[str] = ()) -> None:
        numbers = {name: number for number, name in enumerate(self.model.classes)}
        rivals = said.rivals(np.array([numbers.get(name, -1) for name in truths]))
        columns = said.columns(self.model.classes, rivals) | {"name": list(map(self._name, chips))}
        self._rows.append(columns | ({"truth": truths} if truths else {}))
        if self.training:
            self._neighbours.extend(said.neighbours(rivals))
        for chip in chips:
            picture = review.chip_picture(chip.square, chip.shape, self.model.preprocessing.fit)
            self._ends.append(self._ends[-1] + self.spool.write(picture))
            self._boxes += [chip.box] if chip.box else []

    def html(self) -> str:
        if not self._rows:
            return "<p>There are no chips.</p>"
        rows = pd.DataFrame(
            {name: np.concatenate([batch[name] for batch in self._rows]) for name in self._rows[0]}
        )
        near = self._near if self.training else None
        return Review(rows, self._picture, near, list(self._scenes(rows))).html()

    def _name(self, chip: Unlabelled) -> str:
        return self._relative(chip.source) + (f", box {chip.box.number}" if chip.box else "")

    def _relative(self, path: Path) -> str:
        is_inside = path != self.root and path.is_relative_to(self.root)
        return path.relative_to(self.root).as_posix() if is_inside else path.name

    def _picture(self, row: int) -> bytes:
        self.spool.seek(self._ends[row])
        return self.spool.read(self._ends[row + 1] - self._ends[row])

    def _near(self, row: int) -> list[Neighbour]:
        assert self.training
        return [
            Neighbour(self.training.pictures[n], self.model.classes[k], self.training.names[n])
            for n, k in self._neighbours[row]
            if n >= 0
        ]

    def _scenes(self, rows: pd.DataFrame) -> Iterator[ScenePicture]:
        if not self._boxes:
            return
        table = rows.assign(scene=[box.scene for box in self._boxes], flag=review.needs_a_look)
        radiometry = self.model.preprocessing.radiometry
        for path in table.groupby("scene", sort=False).flag.sum().nlargest(_SCENES).index:
            own = table[table.scene == path].sort_values(
                ["flag", "probability"], ascending=[False, True]
            )
            corners = np.stack([self._boxes[row].corners for row in own.index])
            try:
                with open_raster(path) as raster:
                    size = raster.header.size
                    bounds = _window(size, corners[0].mean(axis=0))
                    image = to_rgb(raster.read(bounds, radiometry.bands), radiometry)
            except UnreadableImage:  # damaged beside its boxes
                continue
            inside = ((corners.max(1) > bounds[:2]) & (corners.min(1) < bounds[2:])).all(axis=1)
            shown = np.flatnonzero(inside)[:_MOST_BOXES][::-1]  # the doubtful are drawn on top
            part = "" if image.size == size else f", from x={bounds[0]:,} and y={bounds[1]:,}"
            caption = f"{self._relative(path)}{part}: {len(shown):,} of its {len(own):,} boxes."
            image.thumbnail((review.SCENE_SIDE,) * 2)
            picture = review.jpeg(image)
            yield ScenePicture(
                caption, picture, bounds, own.index[shown].to_numpy(), corners[shown]
            )


def _window(size: tuple[int, int], centre: np.ndarray) -> tuple[int, int, int, int]:
    sides = np.array(size) if max(size) <= _WHOLE_UP_TO else np.minimum(size, _WINDOW)
    start = np.clip(centre - sides / 2, 0, size - sides).astype(int)
    left, top, right, bottom = np.concatenate([start, start + sides]).tolist()
    return left, top, right, bottom
