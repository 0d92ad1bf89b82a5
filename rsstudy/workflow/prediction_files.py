"""Writes the rows of `predict` as a CSV or as a map layer, and reads them back."""

import csv
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rsstudy.data.rasters import Header, UnreadableImage, read_header
from rsstudy.data.scenes.ground import sides_in_metres
from rsstudy.data.scenes.layer_files import read_layers
from rsstudy.errors import StudyError
from rsstudy.report.tables import encodable
from rsstudy.spreadsheet import guard, unguard
from rsstudy.workflow.unlabelled import Unlabelled

Write = Callable[[pd.DataFrame, Sequence[Unlabelled]], None]  # a batch's rows, and its chips

_DRIVERS: dict[str, dict[str, Any]] = {
    ".geojson": {
        "driver": "GeoJSON",
        "layer_options": {
            "RFC7946": "YES",
            "COORDINATE_PRECISION": 9,  # a tenth of a millimetre
            "AUTODETECT_JSON_STRINGS": "NO",  # a class named [1] is text
        },
    },
    ".gpkg": {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}},  # which older QGIS knows
}
_OTHER_FORMATS = (".shp", ".kml", ".kmz", ".gml", ".fgb", ".json", ".xlsx", ".parquet")
_DEGREES = "EPSG:4326"
_SIDES = ["length_m", "width_m"]
_NUMBERS = r"probability(_\d+)?|number|box_score|[xy]\d"


def is_layer(target: Path) -> bool:
    if (suffix := target.suffix.lower()) in _OTHER_FORMATS:
        raise StudyError(f"{target}: predictions are written as .csv, .geojson or .gpkg.")
    return suffix in _DRIVERS


def mapped_headers(images: Iterable[Path], target: Path) -> dict[Path, Header]:
    """The headers of a layer's images, each of which must have a place on Earth."""
    headers = {}
    for image in images:
        with suppress(UnreadableImage):  # it is named when its pixels are read
            headers[image] = header = read_header(image)
            if header.footprint() is None:
                lack = "coordinate system on Earth" if header.transform else "map coordinates"
                raise StudyError(
                    f"{image} has no {lack}, which the layer {target.name} needs. Use a GeoTIFF "
                    f"that has them, or write a CSV, which needs none: --out {target.stem}.csv"
                )
    return headers


@contextmanager
def table_writer(file: Path, no_rows: pd.DataFrame) -> Iterator[Write]:
    """`no_rows` has the columns, for the header."""
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as opened:
        writer = csv.writer(opened)
        writer.writerow(no_rows.columns)
        yield lambda rows, _: writer.writerows(map(_cell, row) for row in rows.to_numpy(object))


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guard(value)
    return "" if value != value else value


@contextmanager
def layer_writer(
    file: Path, no_rows: pd.DataFrame, headers: Mapping[Path, Header]
) -> Iterator[Write]:
    """A GeoPackage keeps its scenes' coordinate system, if they share one."""
    import pyogrio  # slow to load

    tables = []
    corners: dict[Path, list[np.ndarray]] = defaultdict(list)  # each image's rows lie together

    def write(rows: pd.DataFrame, chips: Sequence[Unlabelled]) -> None:
        tables.append(rows)
        for chip in chips:
            corners[chip.source].append(chip.corners)

    yield write
    suffix, systems = file.suffix.lower(), {header.crs for header in headers.values()}
    own_crs = systems.pop().to_wkt() if suffix == ".gpkg" and len(systems) == 1 else None
    polygons: list[Any] = []
    sides = [np.empty((0, 2))]
    for source, boxes in corners.items():
        pixels = np.concatenate(boxes)
        if (degrees := headers[source].in_degrees(pixels)) is None:
            raise StudyError(f"A box in {source} lies off the Earth. Check its coordinate system.")
        points = headers[source].on_map(pixels) if own_crs else degrees
        polygons += map(_polygon, points.reshape(-1, 4, 2))
        sides.append(sides_in_metres(degrees.reshape(-1, 4, 2)).round(2))
    table = pd.concat(tables or [no_rows], ignore_index=True)
    table[_SIDES] = np.concatenate(sides)
    table["path"] = list(map(encodable, table["path"]))
    content = BytesIO()  # pyogrio takes `!` and `;` in a path for parts of a URL
    pyogrio.raw.write(
        content,
        np.array(polygons, dtype=object),
        [table[name].to_numpy() for name in table],
        list(table),
        layer="predictions",
        geometry_type="Polygon",
        crs=own_crs or _DEGREES,
        **_DRIVERS[suffix],
    )
    file.write_bytes(content.getbuffer())


def _polygon(corners: np.ndarray) -> bytes:
    """As well-known binary."""
    return struct.pack("<BIII10d", 1, 3, 1, 5, *corners.ravel().tolist(), *corners[0].tolist())


def read_predictions(file: Path, columns: Sequence[str]) -> pd.DataFrame:
    """`columns` are for GeoJSON without features, which names none."""
    if is_layer(file):
        table = pd.DataFrame(read_layers(file)[0].columns)
        return table if len(table.columns) else pd.DataFrame(columns=[*columns, *_SIDES])
    table = pd.read_csv(file, dtype=str, keep_default_na=False).map(unguard)
    numbers = table.columns[table.columns.str.fullmatch(_NUMBERS)]
    if "unfamiliar" in table:
        table["unfamiliar"] = table["unfamiliar"] == "True"
    return table.assign(**{name: pd.to_numeric(table[name]) for name in numbers})
