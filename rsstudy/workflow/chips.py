"""`chips`: from labelled scenes to class folders."""

import csv
import html
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo
from pydantic import ValidationError

from rsstudy import paths
from rsstudy.data.folders import natural_order
from rsstudy.data.listing import MANIFEST
from rsstudy.data.radiometry import BandChoice, Radiometry, read_bands, require_banded
from rsstudy.data.scenes.cutting import MAX_MARGIN, Cutter, Cutting
from rsstudy.data.scenes.writing import is_untouched, read_manifest, write_chips
from rsstudy.errors import StudyError, require_booleans
from rsstudy.files import replacing
from rsstudy.workflow.corrections import labelled_scenes
from rsstudy.workflow.targets import check_folder_target, check_target

_SHEET_MARK = "rsstudy chips"


@dataclass(frozen=True)
class CutChips:
    folder: Path
    format: str
    cutting: Cutting
    counts: dict[str, int]  # of chips, by class
    scenes: int
    past_edge: int  # boxes that reach out of their scene

    def __len__(self) -> int:
        return sum(self.counts.values())

    @property
    def manifest(self) -> Path:
        return self.folder / MANIFEST

    def sheet(self, count: int = 48) -> Image.Image:
        """A contact sheet, on which the classes take turns."""
        return _sheet(self.folder, count)

    def __str__(self) -> str:
        counts = [f"{count:9,}  {label}" for label, count in self.counts.items()]
        return "\n".join([self._summary(), *counts, f"Chips and {MANIFEST}: {self.folder}"])

    def _repr_html_(self) -> str:
        counts = ", ".join(f"{label} {count:,}" for label, count in self.counts.items())
        return f"<p>{html.escape(self._summary())}</p><p>{html.escape(counts)}.</p>"

    def _summary(self) -> str:
        return (
            f"Cut {len(self):,} {'aligned' if self.cutting.aligned else 'upright'} chips from "
            f"{self.scenes:,} scenes with {self.format} labels. Boxes past the edge, and so "
            f"padded: {self.past_edge:,}."
        )


def chips(
    scenes: str | Path,
    out: str | Path,
    classes: str | Iterable[str] | None = None,
    aligned: bool = False,
    margin: float = Cutting().margin,
    overwrite: bool = False,
    skip_unreadable: bool = False,
    sheet: str | Path | None = None,
    bands: BandChoice = None,
    angles: str | None = None,
    boxes: str | Path | None = None,
) -> CutChips:
    """Cut each labelled object into `out/<class>/`, with a manifest of scenes and boxes.

    `classes` is a list or text such as "A220,A321". `sheet` names a PNG file for a contact sheet.
    `bands`, such as "5,3,2", are those of red, green and blue, counted from 1.
    `angles`, such as "degrees", is the unit of angles that the labels leave open.
    `boxes` is a file or folder to read in place of the labels beside the scenes, such as a
    corrected output of `predict`. That output can also be given as `scenes`, since it names them.
    """
    require_booleans(aligned=aligned, overwrite=overwrite, skip_unreadable=skip_unreadable)
    chosen = read_bands(bands)
    radiometry = Radiometry(bands=chosen) if chosen else None
    try:
        cutting = Cutting(aligned=aligned, margin=margin, radiometry=radiometry)
    except ValidationError:
        raise StudyError(
            f"The margin is a fraction of the box's side, from 0 to {MAX_MARGIN}, not {margin!r}."
        ) from None
    wanted = _class_list(classes)
    folder = paths.absolute(out)
    sheet_file = None if sheet is None else paths.absolute(sheet)
    _check_targets(folder, sheet_file, overwrite)

    given = None if boxes is None else paths.absolute(boxes)
    cutter = Cutter(
        labelled_scenes(paths.absolute(scenes), given, angles), cutting, wanted, skip_unreadable
    )
    require_banded(cutter.headers.values(), chosen)
    with ExitStack() as outputs:  # both appear, or neither
        sheet_scratch = outputs.enter_context(replacing(sheet_file)) if sheet_file else None
        scratch = outputs.enter_context(replacing(folder))
        write_chips(cutter, scratch)
        if sheet_scratch:
            _save_sheet(scratch, sheet_scratch)
        _check_targets(folder, sheet_file, overwrite)  # again, since cutting can take an hour

    rows = read_manifest(folder)
    counts = Counter(row["label"] for row in rows)
    return CutChips(
        folder=folder,
        format=cutter.source.format.name,
        cutting=cutter.cutting,
        counts={label: counts[label] for label in sorted(counts, key=natural_order)},
        scenes=len({row["scene"] for row in rows}),
        past_edge=sum(row["past_edge"] == "1" for row in rows),
    )


def _class_list(classes: str | Iterable[str] | None) -> list[str] | None:
    if classes is None:
        return None
    if isinstance(classes, str):  # as CSV, so that quotes can hold a name with a comma
        classes = chain(*csv.reader(classes.splitlines(), skipinitialspace=True))
    if not isinstance(classes, Iterable):
        raise StudyError(f'classes must be a list or text such as "A220,A321", not {classes!r}.')
    if not (names := [name for name in map(str, classes) if name.strip()]):
        raise StudyError("The list of classes is empty. Leave it out to cut every class.")
    return names


def _check_targets(folder: Path, sheet: Path | None, overwrite: bool) -> None:
    check_folder_target(folder, overwrite, "chips", lambda _: is_untouched(folder))
    if sheet is None:
        return
    if sheet.suffix.lower() != ".png" or sheet.is_relative_to(folder):
        raise StudyError(f"The sheet must be a .png file outside {folder}, not {sheet}.")
    check_target(sheet, overwrite, "chips", _is_sheet)


def _sheet(folder: Path, count: int) -> Image.Image:
    from rsstudy.report import cut_sheet, markup  # plotting is slow to load

    return markup.raster(cut_sheet.cut_sheet(folder, count))


def _save_sheet(folder: Path, target: Path) -> None:
    mark = PngInfo()
    mark.add_text("Software", _SHEET_MARK)
    _sheet(folder, 48).save(target, pnginfo=mark)


def _is_sheet(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == _SHEET_MARK
    except (OSError, Image.DecompressionBombError):
        return False
