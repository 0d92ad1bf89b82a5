"""One kind of file where another belongs must not give a plausible result."""

import pytest
import timm
from safetensors.torch import save_file

import rsstudy
from rsstudy import StudyError
from rsstudy.errors import StudyWarning
from tests.helpers import blobs, save, snapshot, write_classes

pytestmark = pytest.mark.filterwarnings("ignore:The presets have their own networks")

TOY = {"backbone": "test_resnet", "weights": "random", "size": 32, "epochs": 1}
BOX = "4 4 30 4 30 30 4 30"


@pytest.fixture
def scenes(tmp_path):
    for number, part in enumerate(("part1", "part2")):
        save(blobs(number), tmp_path / "scenes" / part / "images" / "a.png")
        (labels := tmp_path / "scenes" / part / "labelTxt").mkdir()
        (labels / "a.txt").write_text(f"{BOX} tug 0\n")
    return tmp_path / "scenes"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    home = tmp_path_factory.mktemp("model")
    return rsstudy.train(write_classes(home / "toy", {"a": 8, "b": 8}), home / "m", settings=TOY)


def test_a_weights_file_that_lacks_layers_is_refused(data, tmp_path):
    state = timm.create_model("test_resnet").state_dict()
    del state["layer2.0.conv1.weight"]
    save_file(state, file := tmp_path / "partial.safetensors")
    with pytest.raises(StudyError, match=r"partial\.safetensors .* lacks 1 .*layer2\.0\.conv1"):
        rsstudy.train(data / "toy", "model", settings=TOY | {"weights": file})


def test_an_edited_manifest_is_never_overwritten(scenes):
    cut = rsstudy.chips(scenes, "cut")
    rsstudy.chips(scenes, "cut", overwrite=True)
    cut.manifest.write_text(cut.manifest.read_text().replace(",tug,", ",barge,"))
    before = snapshot(cut.folder)
    with pytest.raises(StudyError):
        rsstudy.chips(scenes, "cut", overwrite=True)
    assert snapshot(cut.folder) == before


def test_scenes_are_not_taken_for_class_folders(scenes):
    with pytest.raises(StudyError, match="`rsstudy chips` first"):
        rsstudy.audit(scenes)
    with pytest.raises(StudyError, match="`rsstudy chips` first"):
        rsstudy.train(scenes, "model", settings=TOY)


def test_heat_maps_are_not_taken_for_a_class(data):
    save(blobs(0), data / "toy" / "heat" / "1.heat.png")
    assert list(rsstudy.audit(data / "toy").classes) == ["a", "b"]


def test_predict_counts_the_images_that_have_no_box(model, scenes):
    save(blobs(9), scenes / "loose.png")
    with pytest.warns(StudyWarning, match=r"no row: 1, such as .*loose\.png"):
        assert len(rsstudy.predict(model, scenes, "rows.csv")) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("found.json", '[{"image_id": 1, "category_id": 0, "bbox": [1, 2, 3, 4]}]'),
        ("Task1_tug.txt", f"b 0.9 {BOX}"),
    ],
)
def test_a_detectors_list_that_fits_no_image_is_refused(model, tmp_path, name, text):
    save(blobs(0), tmp_path / "found" / "a.png")
    (tmp_path / "found" / name).write_text(text)
    with pytest.raises(StudyError, match=f"{name}.* (no image in|is not in)"):
        rsstudy.predict(model, "found", "rows.csv")


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("007.txt", "0 0.5 0.5 0.4 0.2 S"),
        ("007.txt", "0 0.1 0.1 0.7 0.1 0.7 0.4 0.1 0.4 S"),
        ("007.txt", "2 2 20 2 20 9 2 9 tug S 0"),
        ("found.json", '{"image_id": 7, "category_id": 3, "bbox": [2, 2, 18, 7], "score": S}'),
    ],
)
@pytest.mark.filterwarnings("ignore:.*taken for a confidence")
def test_a_detectors_confidence_gets_a_column(model, tmp_path, name, row):
    save(blobs(0), tmp_path / "found" / "007.png")
    rows = [row.replace("S", score) for score in ("0.85", "0.03")]
    text = f"[{', '.join(rows)}]" if name.endswith("json") else "\n".join(rows)
    (tmp_path / "found" / name).write_text(text)
    assert rsstudy.predict(model, "found", "rows.csv").frame().box_score.tolist() == [0.85, 0.03]


def test_compare_reports_the_leaks_of_a_supplied_split(tmp_path):
    for part in ("train", "test"):
        write_classes(tmp_path / "toy" / part, {"a": 8, "b": 8})
    for part in ("train", "test"):
        save(blobs(0), tmp_path / "toy" / part / "a" / "twin.png")
    assert "leaks: 1 of its 17 chips" in repr(rsstudy.compare("toy", "out", "plain", settings=TOY))
