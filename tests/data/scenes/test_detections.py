"""Boxes as detectors write them, apart from their scenes."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rsstudy.data.scenes import Cutting
from rsstudy.data.scenes.box_table import boxes_by_scene
from rsstudy.data.scenes.cutting import Cutter
from rsstudy.data.scenes.detections import read_boxes
from rsstudy.errors import StudyError
from tests.data.scenes.test_layers import geotiff, layer, polygon
from tests.helpers import save
from tests.scenes import CORNERS, ROW, UPRIGHT, fractions, picture, write

pytestmark = pytest.mark.filterwarnings("error::rsstudy.errors.StudyWarning")
BBOX = {"category_id": 4, "bbox": [62, 28, 76, 64], "score": 0.75}
RBOX = {"category_id": 4, "rbox": [100, 60, 80, 20, 0.644], "poly": CORNERS.ravel().tolist()}
LEVEL, COMMAS = "4 0.5 0.5 0.38 0.53333333", ROW.replace(" ", ",")


def results(*ids, entry=BBOX, **more):
    return json.dumps([{"image_id": id_, "score": 0.75, **entry, **more} for id_ in ids])


def listing(**ids):
    images = [{"id": id_, "file_name": f"{name.lstrip('_')}.png"} for name, id_ in ids.items()]
    return json.dumps({"images": images, "categories": [{"id": 4, "name": "tug"}]})


def found(files, boxes="found", source="scenes", scenes=("007", "v1.2 x"), lost=""):
    """Each box's scene, class, score and corners. The scenes have true labels too."""
    for stem in scenes:
        save(picture(), Path(f"scenes/{stem}.png"))
        write(Path(f"scenes/{stem}.txt"), "1 1 9 1 9 9 1 9 truth")
    Path(f"scenes/{lost}.png").unlink(missing_ok=True)
    for name, text in files.items():
        write(Path(name), text)
    cut = Cutter(read_boxes(Path(source).absolute(), Path(boxes).absolute(), None), Cutting())
    root = Path("scenes").absolute()
    return [(str(x.scene.relative_to(root))[:-4], x.label, x.score, x.corners) for x, _ in cut]


@pytest.mark.parametrize(
    ("name", "text", "label", "corners"),
    [
        ("labels/007.txt", f"{LEVEL} 0.75", "4", UPRIGHT),
        ("labels/007.txt", f"4 {fractions(CORNERS)} 0.75", "4", CORNERS),
        ("007.txt", f"{ROW} tug 0.75", "tug", CORNERS),
        ("x.json", results(7), "4", UPRIGHT),
        ("x.json", results(7.0, category_id=4.0), "4", UPRIGHT),
        ("x.json", results("007.png"), "4", UPRIGHT),
        ("x.json", results(3, file_name="007.png", category_name="tug"), "tug", UPRIGHT),
        ("predictions.json", results(7, entry=RBOX), "4", CORNERS),
        ("Task1_small-tug.txt", f"007 0.75 {ROW}", "small-tug", CORNERS),
        ("Task2_tug.txt", "007 0.75 62 28 138 92", "tug", UPRIGHT),
        ("x.csv", "image,x,y,w,h,conf\n7,62,28,76,64,.75", "object", UPRIGHT),
        ("x.tsv", "File\tcx\tcy\tw\th\tScore\n007.png\t100\t60\t76\t64\t0,75", "object", UPRIGHT),
        ("007.csv", "x1,y1,x2,y2,class,score\n62,28,138,92,'=1+1,0.75", "=1+1", UPRIGHT),
        (
            "x.csv",
            "Run 3\n\nfilename;width;height;label;x_min;y_min;x_max;y_max;confidence\r\n"
            "D:\\old\\007.png;200;120;None;62;28;138;92;0.75\r\n;;;;\r\n",
            "None",
            UPRIGHT,
        ),
        ("x.csv", f"scene,x1,y1,x2,y2,x3,y3,x4,y4,score\n007,{COMMAS},0.75", "object", CORNERS),
    ],
)
def test_each_form_gives_the_box_and_its_score(name, text, label, corners):
    for boxes in ("found", f"found/{name}"):
        for source in ("scenes", "scenes/007.png"):
            [box] = found({f"found/{name}": text}, boxes, source)
            assert box[:3] == ("007", label, 0.75)
            assert box[3] == pytest.approx(corners, abs=1e-3)
        assert found({}, boxes, "scenes/v1.2 x.png") == []


def test_a_name_may_hold_points_and_spaces():
    assert found({"found/Task1_tug.txt": f"v1.2 x 0.5 {ROW}"})[0][0] == "v1.2 x"


def test_a_run_without_detections_gives_no_boxes():
    Path("found/labels").mkdir(parents=True)
    save(picture(), Path("found/007.jpg"))
    assert found({}) == found({"none.json": "[]"}, "none.json") == []


def test_parts_with_one_name_are_told_apart_by_their_folders():
    parts = ("east/1", "west/1")
    assert found({"found/west/1.txt": LEVEL}, scenes=parts)[0][0] == "west/1"
    table = "path,x,y,w,h\n/old/east/1.png,5,5,9,9\n"
    assert found({"x.csv": table}, "x.csv", scenes=parts)[0][0] == "east/1"
    Path("scenes/west/1.png").unlink()
    with pytest.raises(StudyError, match=r"names both /old/east/1\.png and /old/west/1\.png"):
        found({"x.csv": f"{table}/old/west/1.png,5,5,9,9"}, "x.csv", scenes=())
    with pytest.raises(StudyError, match=r"its scene '/old/west/1\.png' is not in"):
        found({"x.csv": table.replace("east", "west")}, "x.csv", scenes=["west/2"])


@pytest.mark.parametrize("place", ["found", "scenes", "annotations"])
def test_numbered_ids_come_from_the_coco_file(place):
    files = {"found/x.json": results(2), f"{place}/truth.json": listing(a=2, b=1)}
    files["annotations/train.json"] = listing(c=2)
    assert [box[:2] for box in found(files, scenes="ab")] == [("a", "tug")]


def test_ids_that_could_be_names_too_are_refused_until_the_coco_file_is_given():
    files = {"found/x.json": results(1), "scenes/truth.json": listing(_0=1, _1=2)}
    with pytest.raises(
        StudyError, match=r"other scenes by .*truth\.json than as the images' names"
    ):
        found(files, scenes="01")
    with pytest.raises(StudyError, match="other scenes as the images' names than by"):
        found({"found/y.json": results(1, 2)}, "found/y.json", scenes="12", lost="0")
    Path("found/y.json").unlink()
    Path("scenes/truth.json").rename("found/truth.json")
    assert found({}, scenes="01")[0][0] == "0"


def test_a_layer_needs_no_classes_and_may_be_in_any_system():
    geotiff(Path("scenes/a.tif"))
    shapes = [polygon(crs="EPSG:3857")]
    layer(Path("x.gpkg"), shapes, "EPSG:3857", Confidence=["0.75"])
    [box] = found({}, "x.gpkg")
    assert box[:3] == ("a", "object", 0.75) and box[3] == pytest.approx(CORNERS, abs=1e-3)
    layer(Path("y.gpkg"), shapes, "EPSG:3857", image=["b.tif"])
    with pytest.raises(StudyError, match=r"feature 1: its scene 'b\.tif' is not in"):
        found({}, "y.gpkg")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"9.txt": LEVEL}, r"9\.txt holds boxes, but its scene is not at"),
        ({"9.txt": LEVEL, "007.txt": LEVEL}, r"9\.txt, line 1: its image is missing"),
        ({"1.txt": LEVEL}, r"could mean .*east.*1\.png or .*west"),
        ({"one/007.txt": LEVEL, "two/007.txt": LEVEL}, "labelled twice"),
        ({"007.txt": LEVEL, "x.json": results(7)}, "more than one form"),
        ({"x.json": results(9)}, "no image in .* such as 9.* COCO file"),
        ({"x.json": results(7, 9)}, r"at \[1\]: its scene '9' is not in"),
        ({"Task1_a.txt": "007 0.5 1 2 3 4"}, "line 1: expected DOTA's `scene score x1"),
        ({"Task1_a.txt": f"1 0.5 {ROW}"}, "could mean"),
        ({"x.csv": "x,y,w,h\n1,2,30,40"}, "no column `image`"),
        ({"x.csv": "image,x,y,w,h\n007,0.1,0.2,0.3,0.4"}, "line 2: CSV labels must be in pixels"),
        ({"x.csv": "image;x;y;w;h\n007;1,234;2.5;3;4"}, "line 2: .*thousands or decimals"),
        ({"x.csv": "image,cx,cy,w,h,angle\n007,50,50,30,9,20"}, "line 2: .*--angles"),
        ({"x.csv": "path,box_label,x,y,w,h\n007,a,1,2,30,40"}, "`label` is missing"),
        ({"x.json": ""}, "not valid JSON"),
        ({"notes.md": "x"}, "holds no boxes in a form that is read"),
    ],
)
def test_what_cannot_be_placed_is_named(files, message):
    with pytest.raises(StudyError, match=message):
        found({f"found/{k}": v for k, v in files.items()}, scenes=("007", "east/1", "west/1"))


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    corners=st.lists(st.floats(-1e5, 1e5), min_size=8, max_size=8),
    order=st.permutations(range(8)),
    marks=st.sampled_from([",.", ";,", ";.", "\t,", "|."]),
)
def test_a_table_gives_its_numbers_in_any_order_and_spelling(corners, order, marks):
    names = [f"{axis}{n}" for n in "1234" for axis in "XY"]
    rows = [[names[at] for at in order], [str(corners[at]).replace(".", marks[1]) for at in order]]
    with tempfile.TemporaryDirectory() as folder:
        file = write(Path(folder, "x.csv"), "\n".join(map(marks[0].join, rows)))
        [box] = boxes_by_scene(file, None)[""]
    assert np.array_equal(box.corners.ravel(), corners)
