"""`predict`: a saved model's classes for new chips, written a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pandas as pd
from pydantic import ValidationError

from rsstudy import paths
from rsstudy.data.folders import HEAT_SUFFIX
from rsstudy.data.rasters import is_image
from rsstudy.data.scenes import Cutting
from rsstudy.data.scenes.cutting import MAX_MARGIN
from rsstudy.data.scenes.formats import SceneSet
from rsstudy.errors import StudyError, require_booleans, unknown
from rsstudy.files import replacing, write_text
from rsstudy.report import tables
from rsstudy.workflow import prediction_files
from rsstudy.workflow.asking import answered, open_model
from rsstudy.workflow.boxes import scenes_at
from rsstudy.workflow.prediction_rows import PredictionRows
from rsstudy.workflow.saved_model import Preprocessing, SavedModel
from rsstudy.workflow.targets import check_folder_target, check_target, seal, seal_of
from rsstudy.workflow.unlabelled import as_typed, from_files, from_scenes, images_at


@dataclass(frozen=True, repr=False)
class Predicted:
    path: Path
    counts: dict[str, int]  # of chips, by predicted class
    heat_maps: Path | None
    columns: Sequence[str] = ()  # of the table
    unfamiliar: int | None = None  # chips; None for a model that cannot tell
    report: Path | None = None

    def __len__(self) -> int:
        return sum(self.counts.values())

    def frame(self) -> pd.DataFrame:
        """The file's rows. Classes such as `None`, `007` and `=1+1` come back as they are named."""
        return prediction_files.read_predictions(self.path, self.columns)

    def __repr__(self) -> str:
        counts = [f"{count:9,}  {label}" for label, count in self.counts.items()]
        maps = [f"Heat maps: {self.heat_maps}"] if self.heat_maps else []
        page = [f"Report: {self.report}"] if self.report else []
        table = f"Predictions for {len(self):,} chips: {self.path}"
        return "\n".join([*counts, *self._doubts(), table, *maps, *page])

    def _repr_html_(self) -> str:
        counts = pd.DataFrame(self.counts.items(), columns=["Predicted class", "Chips"])
        return tables.to_html(counts) + "".join(f"<p>{text}</p>" for text in self._doubts())

    def _doubts(self) -> list[str]:
        if not self.unfamiliar:
            return []
        share = self.unfamiliar / len(self)
        return [
            f"Unlike the training chips, and so marked unfamiliar: {self.unfamiliar:,} "
            f"({share:.0%}). Their classes are guesses."
        ]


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
    report: bool = False,
) -> Predicted:
    """Classify the chips or the scenes' boxes at `path`, an image or a folder of any depth.

    `out` is a CSV, or a map layer if it ends in .geojson or .gpkg.
    `boxes` is a detector's file or folder, read in place of the labels beside the scenes.
    `as_chips` takes each image for one chip, whatever its size and the label files beside it.
    `report` also writes a page to review, named as `out` but with .html.
    """
    require_booleans(report=report)
    require_booleans(overwrite=overwrite, skip_unreadable=skip_unreadable, as_chips=as_chips)
    if not isinstance(top_k, Integral) or top_k < 1:
        raise StudyError(f"--top-k must be a whole number of 1 or more, not {top_k!r}.")
    if as_chips and boxes is not None:
        raise StudyError("--as-chips classifies whole images, so it cannot go with --boxes.")
    target = paths.absolute(Path(out))
    is_layer = prediction_files.is_layer(target)
    folder = None if heat_maps is None else paths.absolute(Path(heat_maps))
    page = target.with_suffix(".html") if report else None
    _check_targets(target, folder, page, overwrite)
    source = as_typed(Path(path))
    detected = None if boxes is None else as_typed(Path(boxes))
    scenes = None if as_chips else scenes_at(source, angles, detected)
    headers = prediction_files.mapped_headers(_images(source, scenes), target) if is_layer else {}

    saved, training = open_model(model, with_training_chips=report)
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
    elif source.is_file() and not is_image(source):
        raise StudyError(f"{source} is not an image. Give a chip, or a folder of chips or scenes.")
    else:
        chips = from_files(images_at(source), steps, skip_unreadable, any_size=as_chips)
    table, counts, unfamiliar = PredictionRows(saved, scenes, top_k), Counter[str](), 0
    no_rows = table.empty().assign(**{"heat_map": np.empty(0, object)} if folder else {})
    with ExitStack() as outputs:  # all appear, or none
        scratch = outputs.enter_context(replacing(target))
        pictures = outputs.enter_context(replacing(folder)) if folder else None
        log = None
        if page:
            from rsstudy.workflow.review_log import ReviewLog

            root = scenes.root if scenes else source
            log = ReviewLog(saved, training, root, outputs.enter_context(TemporaryFile()))
        with (
            prediction_files.layer_writer(scratch, no_rows, headers)
            if is_layer
            else prediction_files.table_writer(scratch, no_rows)
        ) as write:
            for batch, said in answered(saved, chips):
                rows = table.of(batch, said)
                if pictures and isinstance(saved, SavedModel):
                    from rsstudy.workflow.heat_pictures import save_heat_maps  # slow to load

                    shown = [classes.index(heat_class or name) for name in rows.label]
                    first = counts.total() + 1
                    names = save_heat_maps(saved, batch, shown, pictures, first, HEAT_SUFFIX)
                    rows["heat_map"] = np.array(names, dtype=object)
                write(rows, batch)
                counts.update(rows.label.tolist())
                unfamiliar += int(np.sum(rows.get("unfamiliar", 0)))
                if log:
                    log.add(batch, said)
        if not counts and (scenes is None or scenes.scenes):  # empty labels mean no objects
            raise StudyError(f"{source} holds no readable chips, and no scenes with boxes.")
        ordered = {name: counts[name] for name in classes if counts[name]}
        flagged = unfamiliar if saved.tells_unfamiliar else None
        result = Predicted(target, ordered, folder, list(no_rows.columns), flagged, page)
        _check_targets(target, folder, page, overwrite)  # again, since this may have taken hours
        if pictures:
            pictures.mkdir(exist_ok=True)
            seal(pictures)
        if page and log:
            from rsstudy.report import markup  # plotting is slow to load

            title, body = f"{Path(model).name} on {source.name}", result._repr_html_() + log.html()
            write_text(outputs.enter_context(replacing(page)), markup.single_page(title, body))
    for output in filter(None, (target, page)):
        seal(output)
    return result


def _images(source: Path, scenes: SceneSet | None) -> Iterator[Path]:
    """Those that get rows."""
    if scenes is None:
        return images_at(source)
    return (scene.image for scene in scenes.scenes if scene.image and scene.boxes)


def _cutting(preprocessing: Preprocessing, asked: dict[str, Any]) -> Cutting:
    try:
        return Cutting.model_validate(preprocessing.scene_cutting().model_dump() | asked)
    except ValidationError:
        raise StudyError(
            f"aligned is True or False, and margin is from 0 to {MAX_MARGIN}. Got {asked}."
        ) from None


def _check_targets(table: Path, folder: Path | None, page: Path | None, overwrite: bool) -> None:
    if page == table:
        raise StudyError(f"{table} would be both the table and the report. End its name in .csv.")
    for file in filter(None, (table, page)):
        check_target(file, overwrite, "predict", lambda at: at.is_file() and seal_of(at).exists())
    if folder is None:
        return
    if table.is_relative_to(folder) or folder.is_relative_to(table):
        raise StudyError(f"{table} must lie outside the heat maps' folder, {folder}.")
    check_folder_target(
        folder, overwrite, "predict", lambda names: all(n.endswith(HEAT_SUFFIX) for n in names)
    )
