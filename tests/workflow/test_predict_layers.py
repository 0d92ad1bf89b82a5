"""`predict` writes map layers, and its corrected outputs go back into `chips`."""

import csv
import json
import shutil
import struct
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio
import pytest
import rasterio.warp
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rasterio import Affine

import rsstudy
from rsstudy.data.scenes.layer_files import read_layers
from rsstudy.data.scenes.writing import read_manifest
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.geometry import Rectangle
from tests.helpers import blobs, save, snapshot
from tests.models import untrained
from tests.scenes import CORNERS, ROW, SIZE, write

pytestmark = pytest.mark.filterwarnings("error::rsstudy.errors.StudyWarning")
NAMES = ["=1+1", "007", "None", "<b>", "驱逐舰", "[1]", "2020/01/01"]
UTM = "EPSG:32631", Affine(0.5, 0, 500_000, 0, -0.5, 5_700_000)
NEXT_DOOR = "EPSG:32631", Affine(0.5, 0, 500_100, 0, -0.5, 5_700_000)
FAR_AND_TURNED = "EPSG:32755", Affine(0.4, 0.3, 500_000, 0.3, -0.4, 5_800_000)
NUMBERS = ["probability", "box_score", *(axis + n for n in "1234" for axis in "xy")]
YOLO = "0 0.3123 0.2 0.71 0.63 0.65 0.7871 0.25 0.36 0.9\n1 0.1 0.1 0.3 0.1 0.3 0.2 0.1 0.2 0.4"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("saved") / "model", NAMES)


def geotiff(path, crs, transform):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *SIZE, 3, crs, transform, "uint8") as file:
        file.write(np.asarray(blobs(ord(Path(path).stem[0]), SIZE)).transpose(2, 0, 1))


def harbour(second=FAR_AND_TURNED):
    for stem, place in zip("ab", (UTM, second), strict=True):
        geotiff(f"scenes/{stem}.tif", *place)
        write(Path(f"found/{stem}.txt"), YOLO)


def pixels(cut):
    rows = read_manifest(cut.folder)
    return [(row["scene"], Image.open(cut.folder / row["path"]).tobytes()) for row in rows]


def labels(cut):
    return [row["label"] for row in read_manifest(cut.folder)]


def edit(source, target, change):
    """As a GIS would: `change` takes and gives a table with a column `outline`."""
    [layer] = read_layers(Path(source))
    table = change(pd.DataFrame(layer.columns).assign(outline=layer.outlines))
    shapes = [struct.pack("<BIII", 1, 3, 1, 5) + ring.tobytes() for ring in table.pop("outline")]
    values = [table[name].to_numpy() for name in table]
    options = {"crs": layer.crs, "geometry_type": "MultiPolygon", "promote_to_multi": True}
    if target.endswith("json"):
        options["layer_options"] = {"RFC7946": "YES", "AUTODETECT_JSON_STRINGS": "NO"}
    pyogrio.raw.write(target, np.array(shapes, dtype=object), values, list(table), **options)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    place=st.sampled_from([UTM, FAR_AND_TURNED, ("EPSG:3857", Affine(1, 0, 9e5, 0, -1, 8e6))]),
    turn=st.floats(-180, 180),
    angle=st.floats(-1.5, 1.5),
    suffix=st.sampled_from(["geojson", "gpkg"]),
)
def test_a_layer_lies_where_rasterio_puts_its_pixels(model, place, turn, angle, suffix):
    crs, transform = (
        place[0],
        Affine(
            *(np.reshape(place[1], (3, 3)) @ np.reshape(Affine.rotation(turn), (3, 3))).flat[:6]
        ),
    )
    corners = Rectangle(90, 55, 70, 18, angle).corners()
    with tempfile.TemporaryDirectory() as folder:
        geotiff(f"{folder}/a.tif", crs, transform)
        write(Path(folder, "a.txt"), " ".join(map(str, corners.ravel())) + " ship")
        out = rsstudy.predict(model, folder, f"{folder}/out.{suffix}").path
        about, _, [shape], _ = pyogrio.raw.read(out)
    assert about["crs"] == (crs if suffix == "gpkg" else "EPSG:4326")
    ring = np.frombuffer(shape, offset=13).reshape(5, 2)
    on_map = rasterio.warp.transform(about["crs"], crs, *ring[:4].T)
    expected = rasterio.transform.xy(transform, corners[:, 1], corners[:, 0], offset="ul")
    gaps = np.linalg.norm(np.transpose(on_map)[:, None] - np.transpose(expected), axis=2)
    assert gaps.min(axis=0).max() < 1e-3
    x, y = (ring - ring[0]).T
    assert suffix == "gpkg" or x[:-1] @ y[1:] > x[1:] @ y[:-1]  # anticlockwise, as RFC 7946 asks


@pytest.mark.parametrize(
    ("crs", "transform", "metres"),
    [
        (*FAR_AND_TURNED, 0.5),
        ("EPSG:2263", Affine(2, 0, 984_000, 0, -2, 200_000), 0.6096),  # in feet
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), 0.5015),  # at 60 degrees north
        # There, a degree spans 55,800 m eastward and 111,412 m northward.
        ("EPSG:4326", Affine(1 / 55_800, 0, 10, 0, -1 / 111_412, 60), 1),
        ("EPSG:4326", Affine(1 / 55_800, 0, 179.998, 0, -1 / 111_412, 60), 1),
    ],
)
def test_lengths_are_metres_on_the_ground(model, crs, transform, metres):
    geotiff("scenes/a.tif", crs, transform)
    write(Path("scenes/a.txt"), f"{ROW} ship")  # 80 by 20 px
    [row] = rsstudy.predict(model, "scenes", "out.geojson").frame().itertuples()
    assert (row.length_m, row.width_m) == pytest.approx((80 * metres, 20 * metres), rel=2e-3)
    content = json.loads(Path("out.geojson").read_text("utf-8"))
    assert "crs" not in content
    assert np.abs(read_layers(Path("out.geojson"))[0].outlines[0]).max() <= 180
    [back] = read_manifest(rsstudy.chips("out.geojson", "cut").folder)
    assert np.ptp([float(back[f"x{n}"]) for n in "1234"]) == pytest.approx(76, abs=0.01)


@pytest.mark.parametrize("suffix", ["geojson", "gpkg"])
def test_a_layer_has_the_tables_rows(model, suffix):
    harbour()
    options = {"boxes": "found", "top_k": len(NAMES)}
    table = rsstudy.predict(model, "scenes", "out.csv", **options).frame()
    layer = rsstudy.predict(model, "scenes", f"odd!;/gpkg 1.{suffix}", **options).frame()
    assert list(layer.columns) == [*table.columns, "length_m", "width_m"]
    pd.testing.assert_frame_equal(layer[table.columns], table, check_dtype=False)
    assert sorted(layer.filter(regex="^label").iloc[0]) == sorted(NAMES)
    assert {"007", "'=1+1", "None"} <= set(Path("out.csv").read_text("utf-8").split(","))
    Path("nothing").mkdir()
    with pytest.warns(StudyWarning, match="no row: 2"):
        empty = rsstudy.predict(model, "scenes", f"empty.{suffix}", boxes="nothing").frame()
    assert len(empty) == 0 and {"label", "length_m"} <= set(empty.columns)


def test_a_chip_with_map_coordinates_gives_its_footprint(model):
    geotiff("chips/a.tif", *UTM)
    said = rsstudy.predict(model, "chips", "chips/a.gpkg").frame()
    assert (said.length_m[0], said.width_m[0]) == pytest.approx((100, 60), rel=1e-3)
    assert list(rsstudy.predict(model, "chips", "again.csv").frame()) == list(said)[:3]


@pytest.mark.parametrize("boxed", [False, True])
def test_an_image_without_map_coordinates_is_refused_before_the_model_is_read(boxed):
    geotiff("scenes/a.tif", *UTM)
    save(blobs(0, SIZE), Path("scenes/b.png"))
    for stem in "ab" * boxed:
        write(Path(f"scenes/{stem}.txt"), f"{ROW} ship")
    with pytest.raises(StudyError, match=r"b\.png has no map coordinates.* CSV"):
        rsstudy.predict("no model", "scenes", "out.gpkg")
    with pytest.raises(StudyError, match=r"out\.shp: .*\.gpkg"):
        rsstudy.predict("no model", "scenes", "out.shp")


@pytest.mark.parametrize("touch", ["out.gpkg", "out.gpkg-wal"])
def test_a_layer_that_may_have_been_edited_is_kept(model, touch, tmp_path):
    harbour()
    for _ in range(2):
        rsstudy.predict(model, "scenes", "out.gpkg", boxes="found", overwrite=True)
    with Path(touch).open("ab") as file:
        file.write(b"\0")
    before = snapshot(tmp_path)
    with pytest.raises(StudyError, match="never replaced"):
        rsstudy.predict(model, "scenes", "out.gpkg", boxes="found", overwrite=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("suffix", ["csv", "geojson", "gpkg"])
def test_a_round_trip_gives_the_same_pixels_under_the_corrected_labels(model, suffix):
    harbour()
    original = pixels(rsstudy.chips("scenes", "original", aligned=True, boxes="found"))
    rsstudy.predict(model, "scenes", f"out.{suffix}", boxes="found")
    wanted, file = NAMES[:4] if suffix == "csv" else NAMES[-4:], f"corrected.{suffix}"
    if suffix == "csv":  # as a spreadsheet in German saves it
        table = pd.read_csv("out.csv", dtype=str)
        table[NUMBERS] = table[NUMBERS].map(float)
        table = table.assign(label=["'=1+1", "'007", *wanted[2:]], **{"class": "a note"})
        options = {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "quoting": csv.QUOTE_ALL}
        table.to_csv(file, index=False, **options)
    else:
        edit(f"out.{suffix}", file, lambda table: table.assign(label=wanted))
    cuts = [rsstudy.chips(file, "named", aligned=True)]
    Path("scenes").rename("moved")
    cuts.append(rsstudy.chips("moved", "given", aligned=True, boxes=file))
    with pytest.raises(StudyError, match=r"its scene .*a\.tif' is not in"):
        rsstudy.chips(shutil.copy(file, "found"), "lost")
    shutil.copy(file, "moved")
    with pytest.warns(StudyWarning, match="labels come from .*corrected"):
        cuts.append(rsstudy.chips("moved", "beside", aligned=True))
    for cut in cuts:
        assert labels(cut) == wanted and pixels(cut) == original


def test_features_that_were_deleted_moved_or_added_count(model):
    harbour(NEXT_DOOR)
    rsstudy.predict(model, "scenes", "out.gpkg", boxes="found")

    def change(table):
        old = table.outline
        ring = CORNERS[[0, 1, 2, 3, 0]] * (0.5, -0.5) + (500_000, 5_700_000)
        added = {"label": "added", "outline": ring}
        moved = [old[1] + (5, 0), old[3] - (100, 1)]  # the second into the other scene
        kept = table.iloc[[1, 3]].assign(label=["near", "far"], outline=moved)
        return pd.concat([kept, pd.DataFrame([added])])

    edit("out.gpkg", "corrected.gpkg", change)
    rows = read_manifest(rsstudy.chips("corrected.gpkg", "cut").folder)
    found = [(row["scene"], row["label"], float(row["x1"]), float(row["y1"])) for row in rows]
    assert found == [
        ("a.tif", "near", 30, 12),
        ("a.tif", "far", 20, 14),
        ("a.tif", "added", 74, 28),
    ]


@pytest.mark.parametrize("name", ["out.csv", "a.geojson", "out.gpkg"])
def test_predictions_among_the_scenes_are_not_taken_for_labels(model, name):
    harbour()
    rsstudy.predict(model, "scenes", f"scenes/{name}", boxes="found")
    copy = Path(shutil.copy(f"scenes/{name}", f"scenes/copy of {name}"))
    with pytest.raises(StudyError, match="is as `predict` wrote it"):
        rsstudy.chips("scenes", "cut")
    for stem in "ab":
        write(Path(f"scenes/{stem}.txt"), f"{ROW} ship")
    assert rsstudy.chips("scenes", "cut").counts == {"ship": 2}
    copy.write_bytes(copy.read_bytes() + b"\n")
    assert list(rsstudy.predict(model, "scenes", "again.csv").frame().box_label) == ["ship"] * 2
    with pytest.warns(StudyWarning, match="copy of .* is not read"):
        assert rsstudy.chips("scenes", "cut", overwrite=True).counts == {"ship": 2}
    write(Path("scenes/a.txt"), f"{ROW} ship 0.8")
    with pytest.raises(StudyError, match=r"both a detector's boxes and .*copy of"):
        rsstudy.chips("scenes", "other")
