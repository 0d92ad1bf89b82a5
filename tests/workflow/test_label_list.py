import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

import rsstudy
from rsstudy import StudyError
from rsstudy.data.listing import find_chips
from rsstudy.data.splits import make_split
from rsstudy.methods import weights
from rsstudy.training.model import build_model
from rsstudy.workflow import label_list
from rsstudy.workflow.train import open_chips
from tests import scenes
from tests.helpers import blobs, save, write_classes, write_runs
from tests.models import TINY

pytestmark = pytest.mark.filterwarnings("error:.*(column|without a split)")

LIST = Path("labels-to-check.csv")
NAMES = ["=1+1", "007", "None", "Léger, <b>"]


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(label_list, "SETTINGS", label_list.SETTINGS.changed(**TINY, side=32))
    monkeypatch.setattr("rsstudy.workflow.audit.find_shortcuts", lambda _: [])


@pytest.fixture
def colours(monkeypatch):
    """In place of a network, where only the file matters."""
    monkeypatch.setattr(label_list, "chip_features", lambda c: c.pixels(32).mean(axis=(1, 2)))


@pytest.fixture
def no_work(monkeypatch):
    monkeypatch.setattr(label_list, "chip_features", None)


def tinted(seed, channel):
    values = np.asarray(blobs(seed)) // 3
    values[:, :, channel] += 150
    return Image.fromarray(values)


def as_trained(path):
    chips = open_chips(Path(path).resolve())
    split = make_split(chips, "grouped")
    return chips.paths, chips.classes, split.digest


def resave(table, change=list, delimiter=","):
    """As a spreadsheet does, which takes what it can for numbers and formulas."""
    with table.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    rows = [[re.sub(r"^0+(?=\d+$)|^=.*", "", cell) for cell in row] for row in change(rows)]
    with table.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])


def test_a_wrong_label_and_its_copies_head_the_list_in_every_form():
    for seed in range(45):
        save(tinted(seed, seed % 3), Path("chips", NAMES[seed % 3], f"{seed}x.png"))
    stray = tinted(99, 0)
    for name, copy in enumerate([stray, ImageOps.mirror(stray), ImageOps.flip(stray), stray]):
        save(copy, Path("chips", "007", f"stray{name}x.png"))
    save(blobs(100), Path("chips", NAMES[3], "lone.png"))
    result = rsstudy.audit("chips", labels=True)
    rows = result.labels.frame()
    assert rows.path[:4].str.contains("stray").all() and rows.doubt[3] > 0.5 > 0 >= rows.doubt[4]
    assert set(zip(rows.label[:4], rows.suggested_label[:4], strict=True)) == {("007", "=1+1")}
    assert rows.doubt[:-1].is_monotonic_decreasing and rows.label.iloc[-1] == NAMES[3]
    assert [(c.path.as_posix(), c.label) for c in find_chips(result.labels.path)] == list(
        zip(rows.path, rows.label, strict=True)
    )

    said = json.loads(json.dumps(result.to_dict(), allow_nan=False))["labels"]
    assert (said["disputed"], said["unchecked_classes"], len(said["rows"])) == (4, [NAMES[3]], 50)
    assert re.search(r"007/stray\dx.png +007 +=1\+1 +\d\.\d\d", str(result))
    page = result._repr_html_()
    assert page.count("<img") == 10 and "<b>" not in page and "disputes 4 of 50" in page


def test_features_do_not_depend_on_which_way_an_object_points():
    model = build_model(label_list.SETTINGS.changed(side=96), 2).eval()
    views = torch.rand(2, 3, *model.shape)
    own, turned = (label_list._either_way_round(model, x) for x in (views, views.flip(2, 3)))
    assert torch.allclose(own, turned, atol=1e-5) and not torch.allclose(own[0], own[1], atol=1e-5)


def plain(root):
    return write_classes(root, dict.fromkeys(NAMES, 6))


def with_splits(root, *names):
    for name in names:
        write_classes(root / name, {"train": 6, "test": 6, "0": 3})
    return root


def with_groups(root):
    rows = [
        f"{path},{path.parent.name},{'0' * (n % 2)}{n // 4}"
        for n, path in enumerate(sorted(write_classes(root, {"a": 12, "b": 12}).glob("*/*")))
    ]
    (root / "own.csv").write_text("\n".join(["path,label,scene", *rows]))
    return root / "own.csv"


def in_runs(root):
    write_runs(root / "a", 100)
    return write_classes(root, {"b": 40})


@pytest.mark.filterwarnings("ignore:.*(no test chips|runs)")
@pytest.mark.parametrize(
    "write",
    [
        plain,
        lambda root: with_splits(root, "train", "val"),
        lambda root: with_splits(root, "train", "val", "test"),
        with_groups,
        in_runs,
        lambda root: in_runs(root / "MTARSI"),
    ],
    ids=["folders", "two parts", "three parts", "groups", "runs", "known by name"],
)
def test_train_reads_the_list_as_it_reads_the_chips(write, colours, tmp_path):
    source = write(tmp_path / "chips")
    expected = as_trained(source)
    folder = source if source.is_dir() else source.parent
    listed = rsstudy.audit(source, labels=True, out=folder / LIST).labels
    assert as_trained(listed) == as_trained(source) == expected
    resave(listed.path, reversed, ";")
    assert as_trained(listed.path.rename("moved.csv")) == expected


@pytest.mark.filterwarnings("ignore:.*no test chips")
def test_a_corrected_list_of_cut_chips_trains_a_model_that_knows_their_cutting(colours, tmp_path):
    for number in range(8):
        scenes.fair1m(Path("scenes"), labels=("A220", "A321", "Boeing737"), stem=f"00{number}")
        blobs(number, scenes.SIZE).save(next(tmp_path.glob(f"scenes/**/00{number}.tif")))
    rsstudy.chips("scenes", "cut", aligned=True, margin=0.3)
    expected = as_trained("cut")
    listed = rsstudy.audit("cut", labels=True, out="cut/A220/list.csv").labels
    assert as_trained(listed) == as_trained("cut") == expected
    resave(listed.path, lambda rows: [[r[0], r[1].replace("A321", "A220"), *r[2:]] for r in rows])
    card = rsstudy.train(listed, "model", "plain", TINY | {"epochs": 1}).card
    assert card.classes == ["A220", "Boeing737"]
    assert (card.preprocessing.cutting.aligned, card.preprocessing.cutting.margin) == (True, 0.3)


def test_only_an_unchanged_list_is_replaced_and_only_on_request(colours, monkeypatch):
    plain(Path("chips"))
    rsstudy.audit("chips", labels=True)
    write_classes(Path("chips"), {"new": 2})
    rsstudy.audit("chips", labels=True, overwrite=True)
    assert len(find_chips(LIST.resolve())) == 26
    monkeypatch.setattr(label_list, "open_chips", None)
    with pytest.raises(StudyError, match="--overwrite"):
        rsstudy.audit("chips", labels=True)
    LIST.write_bytes(corrected := LIST.read_bytes().replace(b",new,", b",None,"))
    for source in ("chips", LIST):
        with pytest.raises(StudyError, match="has changed since"):
            rsstudy.audit(source, labels=True, overwrite=True)
    assert LIST.read_bytes() == corrected


def test_a_list_that_is_corrected_during_the_audit_is_kept(colours, monkeypatch):
    doubts = label_list.label_doubts
    monkeypatch.setattr(label_list, "label_doubts", lambda *a: LIST.write_text("x") and doubts(*a))
    with pytest.raises(StudyError, match="never replaced"):
        rsstudy.audit(plain(Path("chips")), labels=True, overwrite=True)
    assert LIST.read_text() == "x"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"out": "own.csv", "overwrite": True}, "never replaced"),
        ({"out": "own.csv/list.csv"}, "not a writable folder"),
        ({"out": "chips/manifest.csv"}, "other than manifest.csv"),
        ({"out": "list.xlsx"}, "must name a .csv file"),
        ({"out": "list.csv", "labels": False}, "for the list that --labels writes"),
        ({"labels": "list.csv"}, "labels must be True or False"),
    ],
)
def test_options_are_checked_before_the_chips_are_looked_for(options, message):
    Path("own.csv").write_text("path,label,doubt\n")
    with pytest.raises(StudyError, match=message):
        rsstudy.audit("absent", **{"labels": True} | options)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a"], "has one class"),
        (["a", "b "], "cannot hold the name 'b '"),
        (["a", "b\\c"], "backslash"),
        (["a", "caf\udce9"], "is not UTF-8 text"),
    ],
)
def test_chips_that_give_no_list_are_refused_before_the_work(names, message, no_work):
    for seed, name in enumerate(3 * names):
        save(blobs(seed), Path("chips", name, f"{seed}.png"))
    with pytest.raises(StudyError, match=message):
        rsstudy.audit("chips", labels=True)
    assert not LIST.exists()


def test_chips_of_one_scene_are_refused(no_work):
    write_classes(Path(), {"a": 1, "b": 1})
    Path("own.csv").write_text("path,label,scene\na/0.png,a,s\nb/0.png,b,s\n")
    with pytest.raises(StudyError, match="form one group"):
        rsstudy.audit("own.csv", labels=True)


def test_two_chips_give_a_list_with_nothing_checked():
    listed = rsstudy.audit(write_classes(Path("chips"), {"a": 1, "b": 1}), labels=True).labels
    assert (listed.disputed, listed.unchecked_classes) == (0, ["a", "b"])
    assert "cannot be checked" in str(listed)


def test_without_the_weights_the_advice_names_no_setting(monkeypatch):
    def offline(name):
        raise weights.WeightsUnavailable("set weights=FOLDER")

    monkeypatch.setattr(weights, "_from_hub", offline)
    monkeypatch.setattr(label_list, "SETTINGS", label_list.SETTINGS.changed(weights="pretrained"))
    with pytest.raises(StudyError, match="set HF_HOME"):
        rsstudy.audit("absent", labels=True)
