"""Reads the features of a GeoJSON file, a GeoPackage or a shapefile, and nothing that they name."""

import json
import re
import shutil
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field, field_validator

from rsstudy.data.scenes.label_files import (
    MAX_COLLECTION_BYTES,
    Entry,
    head,
    read_json,
    within_limit,
)
from rsstudy.errors import StudyError

# By suffix: how such a file starts, since GDAL goes by content, and the files that belong to it.
_BINARY = {
    ".gpkg": (b"SQLite format 3\0", (".gpkg-wal",)),
    ".shp": (b"\0\0\x27\x0a", (".shx", ".dbf", ".prj", ".cpg")),
}
_POLYGON, _MULTIPOLYGON, _COLLECTION = 3, 6, 7  # in well-known binary


class Layer(NamedTuple):
    name: str  # with its file, for messages
    crs: str | None
    outlines: list[np.ndarray | None]  # (N, 2) on the map; None for what is no polygon
    columns: dict[str, np.ndarray]


# GDAL gets only these parts of GeoJSON. It would skip a malformed feature in silence, and fetch a
# coordinate system that is given by a link.
class _Polygon(Entry):
    type: Literal["Polygon"] = "Polygon"
    coordinates: list[list[Annotated[list[float], Field(min_length=2)]]]


class _Feature(Entry):
    properties: dict[str, Any] | None = None
    geometry: _Polygon | None

    @field_validator("geometry", mode="before")
    @classmethod
    def _only_polygons(cls, geometry: Any) -> Any:
        if not isinstance(geometry, dict):
            return geometry
        kind, points = str(geometry.get("type")).strip().lower(), geometry.get("coordinates")
        if kind == "multipolygon" and isinstance(points, list):  # only its points count
            points = [
                ring for part in points for ring in (part if isinstance(part, list) else [part])
            ]
        return {"coordinates": points} if kind in ("polygon", "multipolygon") else None


class _Crs(Entry):
    type: Literal["name", "EPSG"]
    properties: dict[str, Any]


class _GeoJson(Entry):
    crs: _Crs | None = None
    features: list[_Feature]


def read_layers(file: Path, most: int | None = None) -> list[Layer]:
    """Each layer that has geometry, with its first `most` features."""
    import pyogrio  # slow to load

    layers = []
    options = {} if file.suffix.lower() in _BINARY else {"DATE_AS_STRING": "YES"}  # text stays text
    with _safe_copy(file) as copy, warnings.catch_warnings(action="ignore"):
        try:
            names = [name for name, geometry in pyogrio.list_layers(copy) if geometry]
            for name in names:
                about, _, shapes, columns = pyogrio.raw.read(
                    copy,
                    layer=name,
                    force_2d=True,
                    max_features=most,
                    datetime_as_string=True,
                    **options,
                )
                place = f"{file}, layer {name!r}" if len(names) > 1 else str(file)
                table = dict(zip(about["fields"], columns, strict=True))
                layers.append(Layer(place, about["crs"], list(map(_outline, shapes)), table))
        except (RuntimeError, ValueError) as error:
            cause = str(error).replace(str(copy.with_suffix("")), file.stem).partition(";")[0]
            raise StudyError(f"{file}: not a readable layer: {cause}") from None
    return layers


def column_names(file: Path) -> list[str]:
    """A quick look. GeoJSON gives the keys near its start, and a damaged file none."""
    if file.suffix.lower() not in _BINARY:
        return re.findall(r'"(\w+)"\s*:', head(file, 100_000))
    try:
        return [name for layer in read_layers(file, most=1) for name in layer.columns]
    except StudyError:
        return []


@contextmanager
def _safe_copy(file: Path) -> Iterator[Path]:
    """pyogrio takes `!` and `;` in a path for parts of a URL, and cannot be held to one driver."""
    suffix = file.suffix.lower()
    with TemporaryDirectory() as scratch:
        copy = Path(scratch, "layer").with_suffix(suffix if suffix in _BINARY else ".geojson")
        if suffix in _BINARY:
            start, companions = _BINARY[suffix]
            with file.open("rb") as opened:
                if opened.read(len(start)) != start:
                    raise StudyError(f"{file}: its content is not that of a {suffix} file.")
            for end in (suffix, *companions):
                for part in {file.with_suffix(end), file.with_suffix(end.upper()), file}:
                    if part.suffix.lower() == end and part.is_file():
                        within_limit(part, MAX_COLLECTION_BYTES)
                        shutil.copyfile(part, copy.with_suffix(end))
        else:
            content = read_json(file, _GeoJson).model_dump()
            features = [{"type": "Feature", **feature} for feature in content["features"]]
            text = json.dumps({"type": "FeatureCollection", **content, "features": features})
            copy.write_text(text.replace("<", r"\u003c"), "ascii")  # XML would pick another driver
        yield copy


def _outline(shape: bytes | None) -> np.ndarray | None:
    """All points of a polygon, or of a collection of polygons, from well-known binary."""
    if not shape:
        return None
    rings, at = [], 0
    while at + 9 <= len(shape):  # a collection's parts simply follow its header
        order = "<" if shape[at] else ">"
        kind, count = struct.unpack_from(f"{order}II", shape, at + 1)
        if kind not in (_POLYGON, _MULTIPOLYGON, _COLLECTION):
            return None
        at += 9
        for _ in range(count if kind == _POLYGON else 0):
            [points] = struct.unpack_from(f"{order}I", shape, at)
            rings.append(np.frombuffer(shape, f"{order}f8", 2 * points, at + 4))
            at += 4 + 16 * points
    return np.concatenate(rings).reshape(-1, 2) if sum(map(len, rings)) else None
