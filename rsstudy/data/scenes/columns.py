"""The usual names of the columns in a CSV or a layer of boxes, in order of preference."""

import re
import unicodedata
from collections.abc import Iterable

CLASS = (
    "truelabel",  # beside which `evaluate` writes the model's guess as `label`
    *("class", "classname", "label", "category", "categoryname", "type"),
    *("classid", "categoryid", "typeid", "name"),
)
IMAGE = (
    *("path", "imagepath", "filepath", "filename", "image", "imagename", "imagefile", "file"),
    *("img", "imgpath", "imgname", "scene", "scenename", "imageid", "sceneid"),
)
SCORE = ("boxscore", "score", "confidence", "conf", "scores", "probability", "prob")
CORNERS = [f"{axis}{corner}" for corner in range(1, 5) for axis in "xy"]
UNNAMED = "object"  # the class of a detector's boxes that give none


def plain(name: str) -> str:
    """Case and punctuation are ignored."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower())


def present(columns: Iterable[str], usual: Iterable[str]) -> list[str]:
    names = {plain(name): name for name in columns}
    return [names[name] for name in usual if name in names]


def are_predictions(columns: Iterable[str]) -> bool:
    """Whether `predict` wrote them. Its `label` is then the class, whatever else is there."""
    names = set(map(plain, columns))
    return "path" in names and ("boxlabel" in names or {"lengthm", "widthm"} <= names)


def of_classes(columns: Iterable[str]) -> list[str]:
    return present(columns, ["label"] if are_predictions(columns) else CLASS)


def of_scores(columns: Iterable[str]) -> list[str]:
    """The `probability` of `predict` and `evaluate` is the classifier's, not the detector's."""
    are_own = are_predictions(columns) or present(columns, CLASS[:1])
    return present(columns, SCORE[:1] if are_own else SCORE)
