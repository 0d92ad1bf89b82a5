"""`predict`: a saved model's classes for new chips, written a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from rsstudy import paths
from rsstudy.data.folders import HEAT_SUFFIX
from rsstudy.data.scenes import Cutting
from rsstudy.data.scenes.columns import CORNERS
from rsstudy.data.scenes.cutting import MAX_MARGIN
from rsstudy.data.scenes.formats import SceneSet
from rsstudy.errors import StudyError, require_booleans, unknown
from rsstudy.files import replacing
from rsstudy.progress import note
from rsstudy.report import tables
from rsstudy.training.device import choose_hardware
from rsstudy.training.model import place
from rsstudy.workflow import prediction_files
from rsstudy.workflow.boxes import scenes_at
from rsstudy.workflow.saved_model import Preprocessing, SavedModel, load_model
from rsstudy.workflow.targets import check_folder_target, check_target, seal, seal_of
from rsstudy.workflow.unlabelled import Unlabelled, from_files, from_scenes, images_at

if TYPE_CHECKING:
    from rsstudy.workflow.onnx_model import OnnxModel


@dataclass(frozen=True, repr=False)
class Predicted:
    path: Path
    counts: dict[str, int]  # of chips, by predicted class
    heat_maps: Path | None
    columns: Sequence[str] = ()  # of the table

    def __len__(self) -> int:
        return sum(self.counts.values())

    def frame(self) -> pd.DataFrame:
        """The file's rows. Classes such as `None`, `007` and `=1+1` come back as they are named."""
        return prediction_files.read_predictions(self.path, self.columns)

    def __repr__(self) -> str:
        counts = [f"{count:9,}  {label}" for label, count in self.counts.items()]
        maps = [f"Heat maps: {self.heat_maps}"] if self.heat_maps else []
        return "\n".join([*counts, f"Predictions for {len(self):,} chips: {self.path}", *maps])

    def _repr_html_(self) -> str:
        counts = pd.DataFrame(self.counts.items(), columns=["Predicted class", "Chips"])
        return tables.to_html(counts)


def predict(
    model: str | PathLike[str],
    path: str | PathLike[str],
    out: str | PathLike[str],
    top_k: int = 1,
    heat_maps: str | PathLike[str] | None = None,
    heat_class: str | None = None,
    aligned: bool | None = None,
    margin: float | None = None,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    as_chips: bool = False,
    angles: str | None = None,
    boxes: str | PathLike[str] | None = None,
) -> Predicted:
    """Classify the chips or the scenes' boxes at `path`, an image or a folder of any depth.

    `out` is a CSV, or a map layer if it ends in .geojson or .gpkg.
    `boxes` is a detector's file or folder, read in place of the labels beside the scenes.
    `as_chips` takes each image for one chip, whatever its size and the label files beside it.
    """
    require_booleans(overwrite=overwrite, skip_unreadable=skip_unreadable, as_chips=as_chips)
    if not isinstance(top_k, Integral) or top_k < 1:
        raise StudyError(f"--top-k must be a whole number of 1 or more, not {top_k!r}.")
    if as_chips and boxes is not None:
        raise StudyError("--as-chips classifies whole images, so it cannot go with --boxes.")
    target = paths.absolute(Path(out))
    is_layer = prediction_files.is_layer(target)
    folder = None if heat_maps is None else paths.absolute(Path(heat_maps))
    _check_targets(target, folder, overwrite)
    source = _as_typed(Path(path))
    detected = None if boxes is None else _as_typed(Path(boxes))
    scenes = None if as_chips else scenes_at(source, angles, detected)
    headers = prediction_files.mapped_headers(_images(source, scenes), target) if is_layer else {}

    saved = _open_model(paths.absolute(Path(model)))
    classes = saved.classes
    if folder and not isinstance(saved, SavedModel):
        raise StudyError(f"Heat maps need the folder that `train` wrote, not {model}.")
    if heat_class is not None and folder is None:
        raise StudyError("--heat-class needs --heat-maps DIR.")
    if heat_class is not None and heat_class not in classes:
        raise unknown("class", str(heat_class), classes)

    steps = saved.preprocessing
    asked = {k: v for k, v in {"aligned": aligned, "margin": margin}.items() if v is not None}
    if scenes:
        chips = from_scenes(source, scenes, steps, _cutting(steps, asked), skip_unreadable)
    elif asked:
        raise StudyError(f"--aligned and --margin cut scenes, but {source} holds no boxes.")
    else:
        chips = from_files(source, steps, skip_unreadable, any_size=as_chips)
    table = _Table(saved, min(top_k, len(classes)), _box_columns(scenes), heat_class)
    counts: Counter[str] = Counter()
    with ExitStack() as outputs:  # both appear, or neither
        scratch = outputs.enter_context(replacing(target))
        pictures = outputs.enter_context(replacing(folder)) if folder else None
        no_rows = table.rows([], pictures)
        with (
            prediction_files.layer_writer(scratch, no_rows, headers)
            if is_layer
            else prediction_files.table_writer(scratch, no_rows)
        ) as write:
            while batch := list(islice(chips, steps.batch_size)):
                rows = table.rows(batch, pictures, done=counts.total())
                write(rows, batch)
                counts.update(rows["label"].tolist())
        if not counts and (scenes is None or scenes.scenes):  # empty labels mean no objects
            raise StudyError(f"{source} holds no readable chips, and no scenes with boxes.")
        _check_targets(target, folder, overwrite)  # again, since this may have taken hours
        if pictures:
            pictures.mkdir(exist_ok=True)
            seal(pictures)
    seal(target)
    ordered = {name: counts[name] for name in classes if counts[name]}
    return Predicted(target, ordered, folder, list(no_rows.columns))


def _open_model(path: Path) -> "SavedModel | OnnxModel":
    if path.is_file():
        from rsstudy.workflow.onnx_model import load_onnx  # onnx is slow to load

        return load_onnx(path)
    saved = load_model(path)
    place(saved.network, device := choose_hardware().device)
    note(f"Predicting on {device}.")
    return saved


@dataclass(frozen=True)
class _Table:
    model: "SavedModel | OnnxModel"
    top_k: int
    box_columns: list[str]
    heat_class: str | None

    def rows(self, chips: list[Unlabelled], pictures: Path | None, done: int = 0) -> pd.DataFrame:
        """One row for each chip. No chips give the columns alone, with their types."""
        model, classes = self.model, np.array(self.model.classes, dtype=object)
        probabilities = np.empty((0, len(classes)))
        if chips:
            probabilities = model.probabilities(np.stack([chip.square for chip in chips]))
        ranked = np.argsort(-probabilities, axis=1, kind="stable")
        shares = np.take_along_axis(probabilities, ranked, axis=1).astype(float).round(6)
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
        if pictures and isinstance(model, SavedModel):
            from rsstudy.workflow.heat_pictures import save_heat_maps  # plotting is slow to load

            shown = [model.classes.index(self.heat_class or name) for name in columns["label"]]
            names = chips and save_heat_maps(model, chips, shown, pictures, done + 1, HEAT_SUFFIX)
            columns["heat_map"] = np.array(names, dtype=object)
        return pd.DataFrame(columns)


def _box_columns(scenes: SceneSet | None) -> list[str]:
    if scenes is None:
        return []
    scores = (box.score for scene in scenes.scenes for box in scene.boxes)
    return ["number", "box_label", *CORNERS] + ["box_score"] * any(s is not None for s in scores)


def _images(source: Path, scenes: SceneSet | None) -> Iterator[Path]:
    """Those that get rows."""
    if scenes is None:
        return images_at(source)
    return (scene.image for scene in scenes.scenes if scene.image and scene.boxes)


def _as_typed(path: Path) -> Path:
    """The absolute path. A link to a file keeps its own name."""
    if not path.expanduser().exists():
        raise StudyError(f"{paths.absolute(path)} does not exist.")
    return paths.absolute(path.parent) / path.name if path.is_file() else paths.absolute(path)


def _cutting(preprocessing: Preprocessing, asked: dict[str, Any]) -> Cutting:
    learnt = preprocessing.cutting or Cutting()
    learnt = learnt.model_copy(update={"radiometry": preprocessing.radiometry})
    try:
        return Cutting.model_validate(learnt.model_dump() | asked)
    except ValidationError:
        raise StudyError(
            f"aligned is True or False, and margin is from 0 to {MAX_MARGIN}. Got {asked}."
        ) from None


def _check_targets(table: Path, folder: Path | None, overwrite: bool) -> None:
    check_target(
        table, overwrite, "predict", lambda path: path.is_file() and seal_of(path).exists()
    )
    if folder is None:
        return
    if table.is_relative_to(folder) or folder.is_relative_to(table):
        raise StudyError(f"{table} must lie outside the heat maps' folder, {folder}.")
    check_folder_target(
        folder, overwrite, "predict", lambda names: all(n.endswith(HEAT_SUFFIX) for n in names)
    )
