"""The rows that `predict` and `evaluate` write of a batch of chips."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rsstudy.data.scenes.columns import CORNERS
from rsstudy.data.scenes.formats import SceneSet
from rsstudy.workflow.answers import Answers, Model
from rsstudy.workflow.unlabelled import Unlabelled


class PredictionRows:
    def __init__(self, model: Model, scenes: SceneSet | None, top_k: int = 1) -> None:
        self.model, self.top_k = model, min(top_k, len(model.classes))
        boxes = (box for scene in scenes.scenes for box in scene.boxes) if scenes else ()
        has_scores = any(box.score is not None for box in boxes)
        self.box_columns = ["number", "box_label", *CORNERS] if scenes else []
        self.box_columns += ["box_score"] * has_scores

    def empty(self) -> pd.DataFrame:
        """The columns alone, with their types."""
        return self.of([], Answers(np.empty((0, len(self.model.classes))), np.empty(0)))

    def of(self, chips: Sequence[Unlabelled], said: Answers) -> pd.DataFrame:
        classes = np.array(self.model.classes, dtype=object)
        ranked = np.argsort(-said.probabilities, axis=1, kind="stable")
        shares = np.take_along_axis(said.probabilities, ranked, axis=1).astype(float).round(6)
        columns = {"path": np.array([str(chip.source) for chip in chips], dtype=object)}
        for rank in range(self.top_k):
            end = f"_{rank + 1}" if rank else ""
            columns[f"label{end}"] = classes[ranked[:, rank]]
            columns[f"probability{end}"] = shares[:, rank]
        boxes = [chip.box for chip in chips if chip.box]
        corners = np.reshape([box.corners for box in boxes], (-1, 8)).astype(float)
        about = dict(zip(CORNERS, corners.T, strict=True)) | {
            "number": np.array([box.number for box in boxes], dtype=int),
            "box_label": np.array([box.label for box in boxes], dtype=object),
            "box_score": np.array([box.score for box in boxes], dtype=float),
        }
        columns |= {name: about[name] for name in self.box_columns}
        if self.model.tells_unfamiliar and said.unfamiliarity is not None:
            columns["unfamiliar"] = said.unfamiliarity > 0
        return pd.DataFrame(columns)
