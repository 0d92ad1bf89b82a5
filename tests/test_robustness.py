"""The stresses do what they say, reach every stage of a model, and are scored rightly."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import roc_auc_score

from rsstudy import Study
from rsstudy.analysis.confidence import auroc_terms, from_resamples, resampled_errors
from rsstudy.analysis.intervals import estimate
from rsstudy.analysis.probing import Probe, classes_by_border
from rsstudy.data import drawn
from rsstudy.data.backgrounds import swapped
from rsstudy.data.corruptions import corrupted
from rsstudy.data.supervision import Labelled, left_out_classes
from rsstudy.errors import StudyError
from rsstudy.report.stress_gains import Stress
from rsstudy.runs import stress_experiments as experiments
from rsstudy.runs.fitting import supervision
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.profiles import CPU, PROFILES
from rsstudy.training.loop import Trainer
from tests.helpers import write_classes

seeds = st.integers(0, 1000)


def random_chip(width, height, seed=0):
    return Image.fromarray(
        np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)
    )


@given(seeds, st.floats(0, 0.49))
def test_wrong_labels_are_exact_nested_and_of_known_classes(seed, share):
    classes = np.array([0, 2, 5])
    true = Labelled(np.arange(50), np.random.default_rng(seed).choice(classes, 50))
    few, many = (true.mislabelled(classes, each).labels for each in (share, 2 * share))
    wrong = few != true.labels
    assert wrong.sum() == round(50 * share)
    assert (many[wrong] == few[wrong]).all()
    assert np.isin(many, classes).all()


def test_shots_take_the_first_chips_of_each_class():
    part = Labelled(np.arange(10, 17), np.array([1, 0, 1, 1, 2, 3, 0]))
    assert part.among(np.array([0, 1, 2]), 2).rows.tolist() == [10, 11, 12, 14, 16]


def test_two_classes_must_stay():
    assert len(left_out_classes(5, 3)) == 3
    with pytest.raises(StudyError, match="classes_left_out=4"):
        left_out_classes(5, 4)


def test_a_locator_is_told_no_more_than_its_model(data, tmp_path, tiny_job, monkeypatch):
    write_classes(data / "three", {"a": 25, "b": 25, "c": 25})
    study = Study("demo", data, tmp_path / "out")
    stress = {"shots": 4, "wrong_labels": 0.25, "classes_left_out": 1}
    job = tiny_job(dataset="three", method="three_level", **stress)
    told, fit = [], Trainer.fit

    def noting(self, train, validation, *args, **kwargs):
        told.append((train, validation))
        fit(self, train, validation, *args, **kwargs)

    monkeypatch.setattr(Trainer, "fit", noting)
    (run,) = study.run([job])
    split, (absent,) = study.split("three"), left_out_classes(3, 1)
    labels = split.chips.labels
    (located, _), (train, validation) = told
    assert (located.rows == train.rows).all()
    assert (located.labels == train.labels).all()
    assert (len(train.rows), len(validation.rows)) == (8, 2)
    assert (train.labels != labels[train.rows]).sum() == 2
    assert absent not in [*train.labels, *labels[train.rows], *labels[validation.rows]]
    assert (run.predictions.labels == labels[split.test]).all()

    logits = Probe(study.model(job), job.settings).logits(map(split.chips.image, split.test))
    confidence = np.exp(logits).max(axis=1) / np.exp(logits).sum(axis=1)
    assert confidence == pytest.approx(run.predictions.confidence, abs=2e-3)

    _, held = supervision(job.settings.changed(shots=0, wrong_labels=0.5), split)
    assert (held.labels != labels[held.rows]).mean() == 0.5


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_few_shot_runs_leave_validation_no_epoch_to_choose(profile):
    _, *levels = experiments.shot_levels(profile).values()
    stages = [each for job in levels[-1] for each in (job, job.first_stage()) if each]
    fewest = experiments.SCALES[profile.name].shots[-1]
    assert {(job.settings.epochs, job.settings.shots) for job in stages} == {(1, fewest)}


def test_the_best_preset_meets_every_stress_but_wrong_labels_under_cpu():
    def has_best(levels):
        return {any("best" in job.arm for job in jobs) for jobs in levels.values()}

    assert has_best(experiments.shot_levels(CPU) | experiments.class_levels(CPU)) == {True}
    assert has_best(experiments.noise_levels(CPU)) == {False}
    assert has_best(experiments.noise_levels(PROFILES["paper"])) == {True}


def test_stressed_arms_reuse_the_trials_of_their_entries():
    def trials(jobs):
        return [trial.settings for job in jobs for trial in job.trials()]

    worst = experiments.noise_levels(CPU)["40% wrong labels"]
    assert trials(worst) == trials(experiments.full_models(CPU))
    assert not any(job.settings.class_balance for job in worst if job.search)


@given(st.integers(1, 90), st.integers(1, 90), seeds)
def test_corruptions_repeat_and_keep_the_shape(width, height, seed):
    chip = random_chip(width, height, seed)
    versions = corrupted(chip, seed)
    assert versions == corrupted(chip, seed)
    assert {image.mode for image in versions.values()} == {"RGB"}
    assert {image.size for name, image in versions.items() if name != "rotation"} == {chip.size}


@pytest.mark.parametrize("side", [64, 256])
def test_corruptions_of_a_flat_chip_at_any_size(side):
    flat = Image.new("RGB", (side, side), (120, 70, 170))
    versions = {name: np.asarray(image, int) for name, image in corrupted(flat, 0).items()}
    for name in ("blur", "lower resolution", "rotation"):
        assert (versions[name] == (120, 70, 170)).all()
    assert np.abs(versions["haze"] - (160, 130, 190)).max() <= 1
    assert (versions["greyscale"] == 96).all()
    assert len(versions["rotation"]) == pytest.approx(side * (0.5 + 0.75**0.5), abs=2)
    cells = versions["noise"].reshape(64, side // 64, 64, side // 64, 3).mean(axis=(1, 3))
    assert cells.std(axis=(0, 1)) == pytest.approx([12] * 3, abs=0.5)


def test_blur_and_lower_resolution_remove_fine_detail():
    versions = corrupted(random_chip(128, 128), 0)
    for name in ("blur", "lower resolution"):
        assert np.asarray(versions[name]).std() < 20  # of 74


def test_a_swap_changes_the_background_alone():
    ship = next(drawn.draw_chips(drawn.SHIPS))
    for image in swapped(ship, 0).values():
        changed = (np.asarray(image) != np.asarray(ship.image)).any(axis=2)
        assert not changed[ship.object_mask].any()
        assert changed[~ship.object_mask].mean() > 0.95


@pytest.mark.parametrize(("marked", "right"), [(np.s_[:], 1), (np.s_[3:-3], 0.5)])
def test_the_border_classifier_reads_only_the_border(marked, right):
    labels, pixels = np.arange(40) % 2, np.zeros((40, 64, 64, 3), np.uint8)
    pixels[labels == 1, marked, marked] = 200
    chips = SimpleNamespace(labels=labels, pixels=lambda *_: pixels)
    split = SimpleNamespace(chips=chips, train=np.arange(30), test=np.arange(30, 40))
    assert (classes_by_border(split) == labels[30:]).mean() == right


@given(seeds)
def test_auroc_and_its_variance_are_delongs(seed):
    confidence, unseen = np.random.default_rng(seed).random(40).round(1), np.arange(40) < 15
    area = estimate(auroc_terms(confidence, unseen)[None], np.arange(40), unseen)
    assert area.mean == pytest.approx(100 * roc_auc_score(unseen, -confidence))
    pairs = (np.sign(confidence[~unseen] - confidence[unseen, None]) + 1) / 2
    variance = pairs.mean(axis=1).var(ddof=1) / 15 + pairs.mean(axis=0).var(ddof=1) / 25
    assert area.error == pytest.approx(100 * variance**0.5)


def test_calibration_error_of_an_overconfident_model():
    hits, groups = np.arange(400) % 2, np.arange(400)
    error = from_resamples(resampled_errors(np.full(400, 0.9), hits, groups), groups)
    assert error.mean == pytest.approx(40)
    assert error.error == pytest.approx(100 * (0.25 / 400) ** 0.5, rel=0.1)


def test_losing_less_is_not_leading():
    def levels(*percents):
        return {str(k): (np.arange(100) < right)[None] * 1.0 for k, right in enumerate(percents)}

    stress = Stress({BACKBONE: levels(90, 70, 50), "weak": levels(40, 40, 30)}, np.arange(100), "")
    saving, lead = stress.savings()["weak"], stress.leads()["weak"]
    assert stress.loss(BACKBONE).mean == pytest.approx(30)
    assert (saving.points.mean, saving.verdict) == (pytest.approx(25), "better")
    assert (lead.points.mean, lead.verdict) == (pytest.approx(-25), "worse")
