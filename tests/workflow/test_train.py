import csv
import json
import shutil
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from safetensors.torch import save_file

import rsstudy
from rsstudy.data.images import fit_square
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.methods.backbone import Backbone
from rsstudy.methods.presets import PRESETS, scaled_epochs
from rsstudy.training import inference
from rsstudy.training.augment import topped_up_counts
from rsstudy.training.loop import Trainer
from rsstudy.workflow import train as training
from rsstudy.workflow.held_out import HeldOut
from rsstudy.workflow.recipe import fitted, starting_settings
from rsstudy.workflow.saved_model import SavedModel, load_model
from tests.helpers import blobs, command, snapshot, write_classes
from tests.models import ODD_CLASSES, TINY, run, untrained, write_tinted

pytestmark = pytest.mark.filterwarnings("ignore:The presets have their own networks")

QUICK = TINY | {"epochs": 1}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSSTUDY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def chips(tmp_path):
    return write_classes(tmp_path / "chips", {"a": 8, "b": 8})


def rows_of(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_new_process_repeats_the_held_out_accuracy_from_the_model_alone(tmp_path, cache):
    write_tinted(tmp_path / "chips", {"10": 40, "2": 40, "None": 40})
    start = tmp_path / "start.safetensors"
    save_file(Backbone("test_resnet").net.state_dict(), start)
    settings = TINY | {"weights": start.name, "epochs": 3, "batch_size": 8, "lr": 3e-3}
    printed = run(
        "train", "chips", "--out", "model", *(f"--set={k}={v}" for k, v in settings.items())
    )
    card = json.loads(Path("model/model.json").read_text())
    assert card["classes"] == ["2", "10", "None"]
    assert not any(
        str(tmp_path).encode() in content for content in snapshot(Path("model")).values()
    )

    Path("chips").rename("moved")
    Path("model").rename("shipped")
    start.unlink()
    shutil.rmtree(cache)
    offline = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    done = command("predict", "shipped", "moved", "--out", "said.csv", env=offline)
    assert done.returncode == 0, done.stderr

    said = {Path(row["path"]): row["label"] for row in rows_of("said.csv")}
    test = [row for row in rows_of("shipped/split.csv") if row["part"] == "test"]
    pairs = [(row["label"], said[tmp_path / "moved" / row["path"]]) for row in test]
    accuracy = 100 * np.mean([truth == label for truth, label in pairs])
    assert accuracy == pytest.approx(card["held_out"]["accuracy"])
    assert accuracy > 50
    assert f"Held-out accuracy: {accuracy:.1f}% (95% interval" in printed
    for truth, row in zip(card["classes"], rows_of("shipped/confusion.csv"), strict=True):
        assert all(int(row[label]) == pairs.count((truth, label)) for label in card["classes"])


def test_class_names_stay_text(tmp_path):
    lines = ["path,label"]
    for seed, label in enumerate(6 * ODD_CLASSES):
        blobs(seed).save(f"{seed}.png")
        lines.append(f"{seed}.png,{label}")
    Path("list.csv").write_text("\n".join(lines))
    trained = rsstudy.train("list.csv", "model", settings=QUICK)
    assert sorted(load_model(trained).card.classes) == sorted(ODD_CLASSES)
    for name in ("split.csv", "recall.csv", "confusion.csv"):
        text = Path("model", name).read_text()
        assert text.count("=1+1") == text.count("'=1+1") > 0
    page = Path("model/report.html").read_text()
    assert "&lt;b&gt;" in page and "<b>" not in page
    assert page.count("src=") == page.count('src="data:') > 2


def test_a_supplied_split_keeps_one_class_map_and_reports_its_leaks(tmp_path):
    write_classes(tmp_path / "set" / "train", {"a": 8, "b": 8, "lone": 1})
    write_classes(tmp_path / "set" / "test", {"a": 2, "b": 2})
    shutil.copy("set/train/a/0.png", "set/test/a/twin.png")
    with pytest.warns(StudyWarning, match="not scored: lone"):
        trained = rsstudy.train("set", "model", settings=QUICK)
    assert trained.card.classes == ["a", "b", "lone"]
    assert trained.held_out.confusion.sum(axis=1).tolist() == [3, 2, 0]
    assert "leaks: 1 of its test chips" in repr(trained)
    assert {"path": "train/lone/0.png", "part": "train", "label": "lone"} in rows_of(
        "model/split.csv"
    )


def test_deep_chips_are_scaled_at_prediction_as_in_training(tmp_path):
    for seed in range(16):
        path = tmp_path / "deep" / "ab"[seed % 2] / f"{seed}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, np.asarray(blobs(seed), np.uint16) * (2 + seed), photometric="rgb")
    trained = rsstudy.train("deep", "model", settings=QUICK)
    assert trained.card.preprocessing.radiometry.white > 3000
    test = [row["path"] for row in rows_of("model/split.csv") if row["part"] == "test"]
    alone = [
        rsstudy.predict(trained, f"deep/{path}", "p.csv", overwrite=True).frame() for path in test
    ]
    confidence = sorted(frame.probability[0] for frame in alone)
    assert confidence == pytest.approx(sorted(trained.held_out.probabilities.max(axis=1)), abs=1e-5)


def test_a_truncated_chip_is_named_before_training_and_skipped_on_request(chips, cache):
    (chips / "a" / "cut.png").write_bytes((chips / "a" / "0.png").read_bytes()[:200])
    with pytest.raises(StudyError, match=r"cut\.png"):
        rsstudy.train(chips, "model", settings=QUICK)
    assert not Path("model").exists() and not (cache / "train").exists()
    with pytest.warns(StudyWarning, match=r"cut\.png"):
        trained = rsstudy.train(chips, "model", settings=QUICK, skip_unreadable=True)
    assert sum(trained.card.split_sizes.values()) == 16


def test_an_interrupted_run_leaves_no_model_and_resumes_to_the_same_one(chips, monkeypatch):
    settings, train_epoch, epochs = TINY | {"epochs": 2}, Trainer.train_epoch, []

    def interrupted_once(self, train, epoch, *rest):
        if self.settings.epochs == 2:
            epochs.append(epoch)
            if epochs == [0, 1]:
                raise KeyboardInterrupt
        return train_epoch(self, train, epoch, *rest)

    monkeypatch.setattr(Trainer, "train_epoch", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        rsstudy.train(chips, "resumed", settings=settings)
    assert not Path("resumed").exists()
    rsstudy.train(chips, "resumed", settings=settings)
    assert epochs == [0, 1, 1]
    monkeypatch.setenv("RSSTUDY_CACHE", "another")
    rsstudy.train(chips, "unbroken", settings=settings)
    assert Path("resumed/model.json").read_text() == Path("unbroken/model.json").read_text()


def test_a_model_is_replaced_only_on_request_and_only_by_a_whole_one(chips, cache, monkeypatch):
    monkeypatch.setattr(training, "KEPT_RUNS", 1)
    first = rsstudy.train(chips, "model", settings=QUICK)
    before, other = snapshot(Path("model")), QUICK | {"seed": 1}
    with pytest.raises(StudyError, match="--overwrite"):
        rsstudy.train(chips, "model", settings=other)

    def full_disk(self, folder):
        (folder / "model.safetensors").write_text("half")
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(SavedModel, "save", full_disk)
        rsstudy.train(chips, "model", settings=other, overwrite=True)
    assert snapshot(Path("model")) == before and not list(Path().glob(".partial*"))

    Path("model/.ipynb_checkpoints").mkdir()  # as JupyterLab does on opening a file
    Path("model/.ipynb_checkpoints/split-checkpoint.csv").touch()
    second = rsstudy.train(chips, "model", settings=other, overwrite=True)
    assert load_model("model").card.run_id == second.card.run_id != first.card.run_id
    assert [path.stem for path in (cache / "train" / "weights").iterdir()] == [second.card.run_id]
    edit_card(Path("model"), classes=["tug", "barge"])
    with pytest.raises(StudyError, match="has changed since"):
        rsstudy.train(chips, "model", settings=other, overwrite=True)
    Path("model/.sha256").unlink()  # as in a model of version 0.1
    rsstudy.train(chips, "model", settings=other, overwrite=True)
    Path("model/notes.txt").write_text("mine")
    with pytest.raises(StudyError, match="never replaced"):
        rsstudy.train(chips, "model", settings=other, overwrite=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "nccnet"}, "Did you mean 'ncc_net'"),
        ({"settings": "epoch=1"}, "Did you mean 'epochs'"),
        ({"settings": {"epochs": 0}}, "epochs=0"),
        ({"settings": ["epochs=1"]}, "mapping"),
        ({"settings": {"trial": True}}, "keeps no model"),
        ({"settings": {"weights": "absent.pth"}}, "absent.pth does not exist"),
        ({"preset": "fsat"}, "Did you mean 'fast'"),
        ({"preset": "fast", "method": "plain"}, "presets are for the method aligned"),
        ({"overwrite": "False"}, "True or False"),
        ({"out": "chips", "overwrite": True}, "never replaced"),
        ({"out": "chips/a/0.png/model"}, "not a writable folder"),
        ({"out": "."}, "current folder"),
    ],
)
def test_mistakes_fail_before_any_work(chips, cache, arguments, message):
    with pytest.raises(StudyError, match=message):
        rsstudy.train(**{"path": chips, "out": "model", "settings": QUICK} | arguments)
    assert not cache.exists() and not Path("model").exists()


@pytest.mark.parametrize(
    "counts", [[100] * 27, [1000] + [8] * 200, [400, 300] + [20] * 20, [20, 20], [5000, 5000]]
)
def test_the_schedule_keeps_three_thousand_chips_within_its_budget(counts):
    labels = np.repeat(np.arange(len(counts)), counts)
    chips, start = SimpleNamespace(name="own", labels=labels), starting_settings("plain", None, {})
    split = SimpleNamespace(chips=chips, train=np.arange(len(labels)))
    settings = fitted(start, split, {})
    seen = settings.epochs * topped_up_counts(counts, settings.class_floor).sum()
    assert settings.epochs == 5 if sum(counts) > 3000 else seen < 23_000
    assert settings.epochs == 30 or seen > 18_000
    assert settings.class_floor <= max(counts)
    assert fitted(start, split, {"epochs": 1}).epochs == 1


def test_a_backbone_of_fixed_size_gets_that_size():
    assert starting_settings("plain", None, {"backbone": "test_vit"}).size == 128
    assert starting_settings("plain", None, {"backbone": "pit_ti_224"}).size == 224


def test_held_out_scores_on_a_known_case():
    labels, said = np.array([0, 0, 0, 1]), np.array([0, 0, 1, 1])
    result = HeldOut(("a", "b"), labels, np.eye(2)[said], np.arange(4), np.zeros(4, bool))
    assert result.confusion.tolist() == [[2, 1], [0, 1]]
    assert (result.accuracy.mean, result.mean_recall.mean) == pytest.approx((75, 250 / 3))
    assert list(result.recall_table()["Most often taken for"]) == ["b", ""]


def edit_card(folder, **changes):
    card = json.loads((folder / "model.json").read_text())
    card["settings"] |= changes.pop("settings", {})
    (folder / "model.json").write_text(json.dumps(card | changes))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "does not exist"),
        (lambda folder: (folder / "model.json").unlink(), "holds no model.json"),
        (lambda folder: (folder / "model.json").write_text("{"), "model.json is damaged"),
        (lambda folder: edit_card(folder, temperature=0), r"damaged \(temperature"),
        (lambda folder: edit_card(folder, format_version=2), "version 2.*Upgrade"),
        (lambda folder: edit_card(folder, classes=["a", "b"]), "does not fit"),
        (
            lambda folder: edit_card(folder, settings={"backbone": "local-dir:."}),
            "Unknown backbone",
        ),
        (
            lambda folder: torch.save({}, folder / "model.safetensors"),
            "safetensors is missing, dam",
        ),
    ],
)
def test_a_damaged_or_newer_model_is_named(tmp_path, damage, message):
    damage(untrained(tmp_path / "model"))
    with pytest.raises(StudyError, match=message):
        load_model("model")


@pytest.mark.parametrize(
    "changes", [{}, {"size": 64}, {"fit": "pad"}, {"weights": "."}, {"epochs": 1}], ids=str
)
def test_a_setting_that_names_no_network_keeps_the_presets_method(changes):
    Path("convnext_tiny.fb_in22k.safetensors").touch()
    with warnings.catch_warnings(action="error", category=StudyWarning):
        values = starting_settings(None, None, changes).values()
    assert values.items() >= {**PRESETS["default"], **changes}.items()


@pytest.mark.parametrize(
    ("name", "value"), [("backbone", "resnet50.tv_in1k"), ("stride", 16), ("weights", "random")]
)
def test_a_setting_that_names_a_network_trains_plain_and_says_so(name, value):
    with pytest.warns(StudyWarning, match=f"with {name} set this trains the method plain"):
        assert starting_settings(None, None, {name: value}).method == "plain"
    with warnings.catch_warnings(action="error", category=StudyWarning):
        assert starting_settings(None, "fast", {name: value}).method == "aligned"
        assert starting_settings("dcl", None, {name: value}).method == "dcl"


def test_a_preset_suits_its_epochs_and_its_fit_to_the_chips():
    assert [scaled_epochs(5, chips) for chips in (50, 2932, 6653, 10**6)] == [30, 5, 2, 1]
    split = SimpleNamespace(chips=SimpleNamespace(name="own"), train=np.arange(6653))
    settings = fitted(starting_settings(None, None, changes := {"axis": "none"}), split, changes)
    assert (settings.fit, settings.epochs, settings.dataset) == ("stretch", 2, "own")


def test_each_test_chip_is_scored_once(chips, monkeypatch):
    seen, as_input = [], inference.as_input
    monkeypatch.setattr(
        inference, "as_input", lambda batch: seen.extend(batch.numpy()) or as_input(batch)
    )
    with pytest.warns(StudyWarning, match="with backbone set this trains the method plain"):
        trained = rsstudy.train(chips, "model", settings=QUICK)
    assert trained.card.settings["method"] == "plain"
    counts = {"train": set(), "validation": set(), "test": set()}
    for row in rows_of("model/split.csv"):
        square = fit_square(Image.open(chips / row["path"]), 32, "stretch")
        counts[row["part"]].add(sum(np.array_equal(square, each) for each in seen))
    # Validation chips are read after the epoch, and again for the temperature.
    assert (counts["validation"], counts["test"]) == ({2}, {1})
