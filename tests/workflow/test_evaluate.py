import csv
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps

import rsstudy
from rsstudy.errors import StudyError
from rsstudy.workflow.held_out import HeldOut
from rsstudy.workflow.training_chips import TRAINING_CHIPS
from tests.helpers import blobs, save, snapshot
from tests.models import TINY, run, untrained, write_tinted
from tests.notebooks.reports import assert_reads_offline
from tests.scenes import write

RED, GREEN = "=1+1", "<b>&"
pytestmark = pytest.mark.filterwarnings("ignore:The presets have their own networks")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("evaluated")
    write_tinted(home / "chips", {RED: 60, GREEN: 60})
    write_tinted(home / "new", {RED: 10, GREEN: 14, "None": 5}, first_seed=1000)
    settings = TINY | {"epochs": 3, "batch_size": 8, "lr": 3e-3}
    rsstudy.train(home / "chips", home / "model", settings=settings)
    return home


def strange(folder):
    noise = np.random.default_rng(0).integers(256, size=(40, 48, 3), dtype=np.uint8)
    save(Image.fromarray(noise), folder / "noise.png")
    for name in ("black", "white"):
        save(Image.new("RGB", (48, 40), name), folder / f"{name}.png")
    return folder


def scene_of(home, folder, size=(400, 300)):
    """Two new chips at the far corner of a scene, with DOTA labels."""
    scene, rows = Image.new("RGB", size, "grey"), []
    for step, label in enumerate((RED, GREEN)):
        x, y = size[0] - 100 * (step + 1), size[1] - 100
        scene.paste(Image.open(home / "new" / label / "0.png"), (x, y))
        rows.append(f"{x} {y} {x + 48} {y} {x + 48} {y + 40} {x} {y + 40} {label} 0")
    save(scene, folder / "images" / "P1.png", compress_level=1)
    write(folder / "labelTxt" / "P1.txt", "\n".join(rows))
    return folder


def test_the_scores_are_those_of_predicts_rows(home):
    printed = run("evaluate", home / "model", home / "new", "--out", "scored")
    said = rsstudy.predict(home / "model", home / "new", "said.csv").frame()
    truth = said.path.map(lambda path: Path(path).parent.name)
    right, known = (said.label == truth).sum(), truth != "None"
    assert f"Accuracy: {right / 24:.1%} " in printed and f"it is {right / 29:.1%}" in printed
    assert "None of these chips is a copy" in printed

    result = rsstudy.evaluate(home / "model", home / "new", "scored", overwrite=True)
    rows = result.frame().set_index("path").loc[said.path]
    assert rows.true_label.tolist() == truth.tolist()
    for column in ("label", "unfamiliar"):
        assert rows[column].tolist() == said[column].tolist()
    counts = pd.crosstab(truth[known], said.label[known])
    assert result.held_out.confusion_table().loc[counts.index, counts.columns].equals(counts)
    ((name, chips, flagged, _),) = result.unseen_classes.to_numpy()
    assert (name, chips, flagged) == ("None", 5, 100 * said.unfamiliar[~known].mean())
    for file in Path("scored").glob("*.csv"):
        with file.open(newline="") as opened:
            assert not any(cell.startswith("=") for row in csv.reader(opened) for cell in row)
    page = result.report.read_text()
    assert "<b>" not in page + result._repr_html_()
    assert page.index("Accuracy: ") < page.index("The accuracy leaves out") < page.index("<table")


def test_trains_own_test_chips_score_as_they_did_there(home):
    result = rsstudy.evaluate(home / "model", home / "chips", "scored")
    rows = result.frame().assign(name=lambda t: t.true_label + "/" + t.path.str.split("/").str[-1])
    parts = pd.read_csv(home / "model/split.csv")
    learnt = set(parts.path[parts.part != "test"].str.lstrip("'"))
    assert rows.copy_of.tolist() == [name if name in learnt else "" for name in rows.name]
    held_out = result.held_out
    stated = rsstudy.load_model(home / "model").card.held_out["accuracy"]
    assert held_out.among(~held_out.leaked).mean == pytest.approx(stated)
    assert f"The others score {stated:.1f}" in repr(result)


def test_copies_are_named_after_flips_and_resizing_however_many_there_are(home):
    parts = pd.read_csv(home / "model/split.csv")
    name = parts.path[parts.part == "train"].iloc[0].lstrip("'")
    chip = ImageOps.mirror(Image.open(home / "chips" / name))
    for side in range(60, 72):
        save(chip.resize((side, side)), Path("set", RED, f"copy{side}.jpg"), quality=95)
    save(blobs(5000), Path("set", RED, "other.png"))
    result = rsstudy.evaluate(home / "model", "set", "scored")
    assert result.frame().copy_of.tolist() == [name] * 12 + [""]
    assert len(set(result.held_out.groups)) == 2


def test_a_model_that_starts_from_another_knows_the_chips_of_both(home):
    both = shutil.copytree(home / "new", Path("both"), ignore=lambda *_: ["None"])
    shutil.copytree(home / "chips" / RED, both / "old")
    second = rsstudy.train(both, "second", settings={"epochs": 1}, start_from=home / "model")
    is_old = second.held_out.labels == second.card.classes.index("old")
    assert second.held_out.leaked[is_old].any() and not second.held_out.leaked[~is_old].any()
    first, again = (
        rsstudy.evaluate(model, home / "chips", name).frame().query("true_label == @GREEN").copy_of
        for name, model in (("a", home / "model"), ("b", second))
    )
    assert (first != "").any() and again.equals(first)


def test_labels_may_differ_in_case_and_a_model_may_know_none(home):
    shutil.copytree(home / "new" / GREEN, Path("set", GREEN.upper()))
    assert len(rsstudy.evaluate(home / "model", "set", "a").held_out.labels) == 14
    result = rsstudy.evaluate(home / "model", strange(Path("odd/x")).parent, "b")
    assert result.held_out is None and "knows none of these classes" in repr(result)
    assert result.unseen_classes["Unfamiliar (%)"].tolist() == [100]


def test_noise_and_blank_chips_are_unfamiliar_to_the_model_and_to_its_export(home):
    strange(shutil.copytree(home / "new" / RED, Path("set")))
    result = rsstudy.predict(home / "model", "set", "said.csv")
    flagged = result.frame().set_index(result.frame().path.map(lambda p: Path(p).stem)).unfamiliar
    assert flagged[["noise", "black", "white"]].all() and flagged.sum() <= 6
    assert f"unfamiliar: {flagged.sum()} " in repr(result)
    rsstudy.export(home / "model", "model.onnx")
    exported = rsstudy.predict("model.onnx", "set", "exported.csv", report=True)
    assert exported.frame().unfamiliar.tolist() == flagged.tolist()
    assert "Nothing tells" in repr(rsstudy.evaluate("model.onnx", home / "new", "scored"))


def test_the_two_files_of_a_model_hold_no_pictures_and_suffice(home):
    bare = shutil.copytree(home / "model", Path("bare"), ignore=lambda *_: [TRAINING_CHIPS])
    assert b"JFIF" not in (bare / "model.safetensors").read_bytes()
    result = rsstudy.evaluate(bare, home / "new", "scored")
    assert "unfamiliar" in result.frame() and "copy_of" not in result.frame()
    for content in (b"", (home / "model/model.safetensors").read_bytes()):
        (bare / TRAINING_CHIPS).write_bytes(content)
        with pytest.raises(StudyError, match=f"{TRAINING_CHIPS} is damaged"):
            rsstudy.evaluate(bare, home / "new", "again")


def test_an_older_model_is_scored_and_reviewed_without_the_flag(home):
    model = untrained(Path("old"), [RED, GREEN])
    assert "unfamiliar" not in rsstudy.evaluate(model, home / "new", "scored").frame()
    result = rsstudy.predict(model, home / "new", "said.csv", report=True)
    assert list(result.frame()) == ["path", "label", "probability"]
    assert "The least sure" in result.report.read_text()


def test_scenes_are_scored_by_their_labels_or_by_a_corrected_table(home):
    scenes = scene_of(home, Path("scenes"))
    rows = rsstudy.evaluate(home / "model", scenes, "a").frame()
    assert rows.true_label.tolist() == [RED, GREEN]
    said = rsstudy.predict(home / "model", scenes, "said.csv")
    with pytest.raises(StudyError, match="holds no true labels"):
        rsstudy.evaluate(home / "model", said.path, "b")
    said.frame().assign(label=["other", RED]).to_csv("said.csv", index=False)
    corrected = rsstudy.evaluate(home / "model", said.path, "b").frame()
    assert corrected.true_label.tolist() == ["other", RED]
    assert corrected.probability.equals(rows.probability)


def test_a_large_scene_is_shown_around_its_boxes(home):
    scenes = scene_of(home, Path("scenes"), (3000, 1000))
    page = rsstudy.predict(home / "model", scenes, "said.csv", report=True).report.read_text()
    assert 'viewBox="1500 0 1500 1000"' in page and "2 of its 2 boxes" in page
    assert 'points="2900.0 900.0 2948.0 900.0 2948.0 940.0 2900.0 940.0"' in page


def test_a_copy_of_a_training_chip_has_that_chip_beside_it(home):
    parts = pd.read_csv(home / "model/split.csv")
    name = parts.path[(parts.part == "train") & (parts.label == GREEN)].iloc[3]
    save(Image.open(home / "chips" / name), Path("set/unknown/chip.png"))
    page = rsstudy.evaluate(home / "model", "set", "scored").report.read_text()
    (own, nearest, *_) = re.findall(r'<img alt="(.*?)".*? src="(.*?)"', page)
    assert own[0] == "unknown/chip.png" and nearest[0].endswith(Path(name).name)
    assert own[1] == nearest[1]


def test_the_pages_read_offline_on_a_desktop_and_a_phone(home, tmp_path):
    site = tmp_path / "a/b/site"
    rsstudy.predict(home / "model", scene_of(home, Path("scenes")), site / "x.csv", report=True)
    rsstudy.predict(home / "model", strange(Path("odd")), site / "y.csv", report=True)
    shutil.copy(rsstudy.evaluate(home / "model", home / "new", "scored").report, site / "z.html")
    shutil.copy(home / "model/report.html", site)
    assert_reads_offline(site, 4)


def test_outputs_are_checked_first_and_a_failure_leaves_them(home):
    rsstudy.evaluate(home / "model", home / "new", "scored")
    write(Path("said.html"), "mine")
    broken = shutil.copytree(home / "new", Path("broken"))
    (broken / RED / "3.png").write_bytes(b"")
    before = snapshot(Path())
    with pytest.raises(StudyError, match="--overwrite"):
        rsstudy.evaluate(home / "model", home / "new", "scored")
    with pytest.raises(StudyError, match=r"3\.png.*--skip-unreadable"):
        rsstudy.evaluate(home / "model", broken, "scored", overwrite=True)
    with pytest.raises(StudyError, match=r"said\.html exists"):
        rsstudy.predict(home / "model", home / "new", "said.csv", report=True, overwrite=True)
    assert snapshot(Path()) == before


def test_accuracy_by_the_share_answered_and_by_probability():
    confidence = np.repeat([0.55, 0.95], [25, 75])
    hits = np.r_[np.arange(25) < 10, np.arange(75) < 72]
    shares = np.c_[confidence, 1 - confidence]
    scores = HeldOut(("a", "b"), (~hits).astype(int), shares, np.arange(100), np.zeros(100, bool))
    answered, bands = (
        table.map(float).to_numpy()
        for table in (scores.answered_table(), scores.calibration_table())
    )
    assert answered == pytest.approx(np.array([[100, 0.55, 82], [75, 0.95, 96]]))
    assert bands == pytest.approx(np.array([[55, 25, 40], [95, 75, 96]]))


def test_held_out_parts_are_scored_without_a_train_part(home):
    shutil.copytree(home / "new" / RED, Path("set/test", RED))
    assert len(rsstudy.evaluate(home / "model", "set", "a").frame()) == 10
    shutil.copytree(home / "new" / GREEN, Path("set/val", GREEN))
    rows = [f"{p},{p.parts[2]},{p.parts[1]}" for p in Path("set").rglob("*.png")]
    write(Path("set.csv"), "\n".join(["path,label,split", *rows]))
    for source in ("set", "set.csv"):
        result = rsstudy.evaluate(home / "model", source, "a", overwrite=True)
        assert len(result.frame()) == 24 and "10 chips of the supplied test part" in repr(result)
        with pytest.raises(StudyError, match="none named train"):
            rsstudy.train(source, "model", settings=TINY)


def test_the_val_part_of_scenes_is_also_scored_alone(home):
    for part in ("train", "val"):
        scene_of(home, Path("scenes", part))
    result = rsstudy.evaluate(home / "model", "scenes", "scored")
    assert "The 2 chips of the supplied test part" in repr(result)


@pytest.mark.filterwarnings("error::rsstudy.errors.StudyWarning")
def test_its_own_table_is_read_by_the_true_labels_and_not_the_guesses(home):
    shutil.copytree(home / "new" / RED, Path("set/unknown"))
    scenes = scene_of(home, Path("scenes"))
    labels = scenes / "labelTxt/P1.txt"
    write(labels, labels.read_text().replace(RED, "unknown").replace(GREEN, "unknown"))
    for source in ("set", "scenes"):
        rsstudy.evaluate(home / "model", source, "first", overwrite=True)
        again = rsstudy.evaluate(home / "model", "first/predictions.csv", f"{source}-again")
        assert set(again.frame().true_label) == {"unknown"} and "box_score" not in again.frame()
    assert rsstudy.chips("first/predictions.csv", "cut").counts == {"unknown": 2}
    with pytest.raises(StudyError, match="lists boxes in scenes"):
        rsstudy.audit("first/predictions.csv")


def test_the_report_says_where_the_labels_may_be_guesses(home):
    scenes = scene_of(home, Path("scenes"))
    for source in (home / "new", scenes):
        said = rsstudy.predict(home / "model", source, f"{source.name}.csv")
        said.frame().to_csv("saved-again.csv", sep=";", index=False)
        result = rsstudy.evaluate(home / "model", "saved-again.csv", "scored", overwrite=True)
        assert "own guesses" in result.report.read_text()
    for column, has_note in (("score", True), ("other", False)):
        write(scenes / "boxes.csv", f"image,x,y,w,h,class,{column}\nP1.png,9,9,48,40,{GREEN},0.5")
        result = rsstudy.evaluate(home / "model", scenes / "boxes.csv", "scored", overwrite=True)
        assert ("a detector's" in repr(result)) == has_note and "guesses" not in repr(result)


def test_a_file_of_labels_is_asked_for_with_its_scenes(home):
    write(Path("instances.json"), '{"images": [], "annotations": []}')
    with pytest.raises(StudyError, match=r"the folder that holds both .*instances\.json"):
        rsstudy.evaluate(home / "model", "instances.json", "scored")


def test_the_report_says_where_chips_were_cut_unlike_the_models(home):
    scenes = scene_of(home, Path("scenes"))
    png = scenes / "images/P1.png"
    Image.open(png).save(png.with_suffix(".tif"))
    png.unlink()
    model = untrained(Path("cut-model"), [RED, GREEN], {"cutting": {"margin": 0.1}})
    for name, options in (("same", {}), ("other", {"margin": 0.3, "bands": "3,2,1"})):
        rsstudy.chips(scenes, name, **options)
    assert "cut unlike" not in repr(rsstudy.evaluate(model, "same", "a"))
    assert "in their margin and bands." in repr(rsstudy.evaluate(model, "other", "b"))
    assert "in their bands." in repr(rsstudy.evaluate(home / "model", "other", "c"))


def test_names_that_are_not_utf_8_are_spelt_out(home):
    name = os.fsdecode(b"caf\xe9")
    chips = shutil.copytree(home / "new", Path(name))
    for file in list(chips.rglob("*.png")):
        file.rename(file.with_stem(name + file.stem))
    model = rsstudy.train(chips, "model", settings=TINY | {"epochs": 1})
    assert r"caf\udce90.png" in Path("model/split.csv").read_text()
    (chips / "None").rename(chips / name)
    for result in (
        rsstudy.evaluate(model, chips, "scored"),
        rsstudy.predict(model, chips, "said.csv", report=True),
    ):
        assert r"on caf\udce9</h1>" in result.report.read_text()
    with pytest.raises(StudyError, match="UTF-8"):
        rsstudy.train(chips, "other", settings=TINY | {"epochs": 1})
