import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from torch import nn
from torch.testing import assert_close

import rsstudy
from rsstudy.analysis.familiarity import Familiarity
from rsstudy.data.radiometry import Radiometry
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.methods import METHODS, weights
from rsstudy.runs import execute
from rsstudy.training.loop import Trainer
from rsstudy.training.model import build_model
from rsstudy.workflow.start_model import open_start
from tests.helpers import blobs, snapshot, write_classes
from tests.models import untrained, write_tinted
from tests.workflow.test_version_1 import MODELS, model_folder

ONE_EPOCH = {"epochs": 1}
PICTURES = torch.rand(3, 3, 64, 64, generator=torch.Generator().manual_seed(0))
# These mix their heads' probabilities, or look where the likeliest class is.
MIXING = {"herbs", "me_cnn", "three_level"}
pytestmark = pytest.mark.filterwarnings("ignore:.* holds no training-chips")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSSTUDY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(weights, "_from_hub", lambda name: pytest.fail(f"fetched {name}"))
    monkeypatch.setattr(execute, "fingerprint", lambda _: {})  # half the time of a tiny run
    monkeypatch.setattr("rsstudy.runs.runner.fingerprint", lambda _: {})


@pytest.fixture
def chips(tmp_path):
    return write_classes(tmp_path / "chips", {"a": 6, "b": 6})


def saved(name="start", classes="abc", **changes):
    return untrained(Path(name), list(classes), **{"seed": 7} | changes)


def started(start, classes):
    settings = start.settings(None, None, {})
    network = build_model(settings, len(classes))
    start.weights.load_into(network, settings, classes)
    return network.eval()


@pytest.mark.parametrize("method", METHODS)
@torch.no_grad()
def test_the_start_is_the_saved_model_on_the_classes_that_they_share(method):
    backbone = "test_vit" if METHODS[method].needs == "vit" else "test_resnet"
    folder = saved(method=method, backbone=backbone, size=64)
    start, expected = open_start(folder), rsstudy.load_model(folder).network(PICTURES)
    assert_close(started(start, "cab")(PICTURES), expected[:, [2, 0, 1]])
    changed = started(start, "xcya")(PICTURES)
    if method not in MIXING:
        assert_close(changed[:, [1, 3]], expected[:, [2, 0]])


@pytest.mark.parametrize("method", ["aligned", "ma_cnn", "three_level"])
def test_training_goes_on_from_the_saved_function(chips, method, monkeypatch):
    """Without steps, only a method's own way to begin could change the weights."""
    folder = saved(classes="ba", method=method, size=64)
    monkeypatch.setattr(Trainer, "step", lambda *_: {"ce": torch.zeros(())})
    trained = rsstudy.train(chips, "model", settings=ONE_EPOCH, start_from=folder, folds=2)
    old, new = (rsstudy.load_model(each).network(PICTURES) for each in (folder, trained))
    assert_close(new, old.flip(1))
    assert trained.card.settings["options"].get("fade", 0) == 0


def test_new_classes_start_fresh_and_the_card_names_the_start(chips, tmp_path):
    folder = saved(classes="zb", method="aligned", axis="none", fit="stretch", side=24, lr=1e-9)
    card = json.loads((folder / "model.json").read_text())
    card["run_id"], card["settings"]["weights"] = "0123abcd", "pretrained"
    card["settings"] |= {"shots": 1, "wrong_labels": 0.5}
    (folder / "model.json").write_text(json.dumps(card))
    trained = rsstudy.train(chips, "model", settings=ONE_EPOCH, start_from=folder, folds=2)
    old, new = (rsstudy.load_model(each).network.head.weight for each in (folder, trained))
    assert_close(new, torch.stack([torch.zeros_like(old[1]), old[1]]))
    settings = trained.card.settings
    assert settings["options"] == card["settings"]["options"] and settings["fit"] == "stretch"
    assert (settings["wrong_labels"], trained.card.split_sizes["train"]) == (0, 12)
    assert trained.card.started_from == "0123abcd" and "of run 0123abcd" in repr(trained)
    assert not any(str(tmp_path).encode() in each for each in snapshot(Path("model")).values())


def test_a_run_is_known_by_the_start_s_content_and_may_replace_it(chips, trained):
    def run_id(start, out="model"):
        model = rsstudy.train(chips, out, settings=ONE_EPOCH, start_from=start, overwrite=True)
        return model.card.run_id

    first = run_id(saved())
    assert run_id(shutil.copytree("start", "copy")) == first and len(trained) == 1
    assert run_id(saved("renamed", "cba")) != first
    last = run_id(saved("other", seed=8))
    assert run_id("model") not in (first, last) and len(trained) == 4
    assert rsstudy.load_model("model").card.started_from == last


def test_the_backbone_is_slowed_once_and_the_head_never(chips):
    def rates(folder, **changes):
        settings = open_start(folder).settings(None, None, changes)
        return pytest.approx((settings.lr, settings.lr * settings.head_rate))

    trained = rsstudy.train(chips, "model", settings=ONE_EPOCH, start_from=saved(lr=2e-3))
    assert rates("start") == (2e-4, 2e-3) == rates(trained)
    assert rates("start", lr=0.01) == (0.01, 0.01)


def test_a_start_that_names_no_training_chips_cannot_vouch_for_the_score():
    with pytest.warns(StudyWarning, match="the held-out score is too high"):
        open_start(saved())


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_a_model_of_version_1_is_a_start_unless_its_layers_are_retired(name):
    folder = model_folder(name)
    if name in ("calibrated", "ccam", "lvam", "nacam", "together"):
        with pytest.raises(StudyError, match=r"trained with (head|nacam|calibrated)="):
            open_start(folder)
        return
    start, old = open_start(folder), rsstudy.load_model(folder).network
    new = started(start, start.card.classes)
    if name in ("second_view", "teacher"):  # whose views were cut in another way
        assert_close(new.classify_once(PICTURES), old.classify_once(PICTURES))
    else:
        assert_close(new(PICTURES), old(PICTURES))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"preset": "fast"}, "Leave out --preset or --from"),
        ({"method": "dcl"}, "keeps its method, aligned"),
        ({"settings": "backbone=resnet18"}, "keeps its backbone, test_resnet"),
        ({"settings": "axis=mirror"}, "keeps its axis, hull"),
        ({"settings": "size=64"}, "keeps its size, 32"),
        ({"settings": "weights=random"}, "keeps its weights"),
        ({"start_from": "start.onnx"}, r"start\.onnx is an ONNX file"),
        ({"start_from": "chips"}, "holds no model.json"),
        ({"start_from": True}, "folder of a saved model"),
    ],
)
def test_conflicts_are_refused_before_any_work(chips, arguments, message):
    Path("start.onnx").touch()
    with pytest.raises(StudyError, match=message):
        rsstudy.train(chips, "model", **{"start_from": saved(method="aligned")} | arguments)
    assert not Path("cache").exists()


def test_a_method_whose_classes_have_no_rows_is_refused_by_name(chips, monkeypatch):
    class Paired(METHODS["plain"]):
        def __init__(self, backbone, n_classes, options):
            super().__init__(backbone, n_classes, options)
            self.pairs = nn.Parameter(torch.ones(n_classes, n_classes))

    monkeypatch.setitem(METHODS, "paired", Paired)
    with pytest.raises(StudyError, match=r"paired cannot start .* pairs"):
        rsstudy.train(chips, "model", start_from=saved(method="paired"))


def write_deep(folder, gain):
    """Bands 5, 3 and 2 of six hold the picture."""
    for seed in range(12):
        values = np.zeros((32, 32, 6), np.uint16)
        values[:, :, [4, 2, 1]] = gain * np.asarray(blobs(seed, (32, 32)), np.uint16)
        (path := Path(folder, "ab"[seed % 2], f"{seed}x.tif")).parent.mkdir(
            parents=True, exist_ok=True
        )
        tifffile.imwrite(path, values, photometric="minisblack", planarconfig="contig")
    return folder


def test_chips_are_read_with_the_start_s_bands_and_scaling(chips, monkeypatch):
    own = Radiometry(bands=(4, 2, 1), white=4 * 255)
    start, shown, fit = saved(preprocessing={"radiometry": own}), [], Trainer.fit
    monkeypatch.setattr(
        Trainer,
        "fit",
        lambda self, train, *a, **k: shown.append(train) or fit(self, train, *a, **k),
    )

    def radiometry(path, **options):
        options |= {"settings": ONE_EPOCH, "overwrite": True}
        return rsstudy.train(path, "model", **options).card.preprocessing.radiometry

    # This leaves chips with another scaling in the cache.
    radiometry(write_deep("deep", 2), bands="5,3,2", start_from=saved("eight_bits"))
    assert shown[-1].pixels.max() == 255
    assert radiometry("deep", start_from=start) == own
    assert shown[-1].pixels.max() == 128
    assert radiometry(chips, start_from=start) == own
    assert radiometry("deep", start_from=start, bands="2,3,5").bands == (1, 2, 4)
    with pytest.warns(StudyWarning, match="a scaling of its own"):
        assert radiometry(write_deep("brighter", 200), start_from=start).white > 40_000


def calibration(model):
    own = rsstudy.load_model(model)
    return own.card.temperature, own.familiarity.threshold.item(), own.familiarity.usual.tolist()


def test_chips_that_the_start_trained_on_do_not_calibrate(chips, monkeypatch):
    quick = {"settings": ONE_EPOCH}
    whole = rsstudy.train(chips, "whole", folds=2, start_from=saved(), **quick)
    second = rsstudy.train(chips, "second", start_from=whole, **quick)
    third = rsstudy.train(chips, "third", start_from=second, **quick)
    assert calibration(third) == calibration(second) == calibration(whole)

    part = rsstudy.train(chips, "part", start_from="start", **quick)
    again = rsstudy.train(chips, "again", start_from=part, **quick)  # its validation chips are new
    assert calibration(again)[2] != calibration(part)[2]

    counts = []
    monkeypatch.setattr(Familiarity, "calibrate", lambda _, signs: counts.append(len(signs)))
    write_tinted(chips, {"c": 10, "d": 10}, first_seed=500)
    rsstudy.train(chips, "more", folds=2, start_from=whole, **quick)
    assert counts == [20]


def test_validation_chips_that_copy_training_chips_do_not_calibrate(monkeypatch):
    counts = []
    monkeypatch.setattr(Familiarity, "calibrate", lambda _, signs: counts.append(len(signs)))
    for seed, (part, count) in enumerate({"train": 4, "val": 10, "test": 2}.items()):
        write_tinted(Path("set", part), {"a": count, "b": count}, first_seed=100 * seed)
    shutil.copytree("set/train/a", "set/val/a/copies")
    with warnings.catch_warnings(action="ignore"):
        rsstudy.train("set", "model", start_from=saved(), settings=ONE_EPOCH)
    assert counts == [20]
