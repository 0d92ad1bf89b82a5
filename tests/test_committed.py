"""The committed records are whole, and are what today's code and the real data would give."""

import numpy as np
import pytest
import torch

from rsstudy import Study, paths
from rsstudy.nn import CoordinateAttention
from rsstudy.runs import ncc_experiments, plan, recipes, search
from rsstudy.runs import ship_experiments as ships
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.profiles import CPU
from rsstudy.runs.record import Run, arms_of, select
from rsstudy.training.fingerprint import TOLERANCE, fingerprint
from tests.helpers import write_classes

_STUDY = Study("cpu", out=paths.SHIPPED_RESULTS, records_only=True)
JOBS = [_STUDY.tuned(job) for job in _STUDY.planned(*plan.ALL)]
# One job for each computation: the other settings choose its chips, or a fingerprint sets its own.
_NOT_COMPUTED = {"dataset", "protocol", "fit", "imbalance", "shots", "wrong_labels"}
_NOT_COMPUTED |= {"classes_left_out", "seed", "epochs", "class_floor", "batch_size", "lr"}
COMPUTATIONS = {
    job.settings.model_dump_json(exclude=_NOT_COMPUTED): job
    for job in JOBS
    if not job.settings.trial
}.values()


def test_every_planned_run_is_stored_with_its_settings(committed):
    for job in JOBS:
        run = committed.stored(job)
        assert run is not None, job
        assert run.record.settings == job.recorded_settings()
        assert run.record.peak_memory_mb < (6000 if job.settings.method == "aligned" else 4000)
        if not job.settings.trial:
            assert run.predictions.scores().items() <= run.record.metrics.items()


@pytest.mark.parametrize("job", COMPUTATIONS, ids=str)
def test_the_code_still_gives_the_fingerprint(committed, job):
    stored = committed.stored(job).record.fingerprint
    assert fingerprint(job.settings) == pytest.approx(stored, **TOLERANCE)


def test_the_fingerprint_notices_a_changed_module(committed, monkeypatch):
    job = next(job for job in COMPUTATIONS if job.arm == "CAM")
    monkeypatch.setattr(CoordinateAttention, "forward", lambda _, x: torch.clone(x))
    stored = committed.stored(job).record.fingerprint
    assert fingerprint(job.settings) != pytest.approx(stored, **TOLERANCE)


@pytest.mark.parametrize("backbone", CPU.backbones)
def test_the_profile_uses_what_validation_chose(committed, backbone):
    def winner(arm):
        trials = select(committed.run(ncc_experiments.tuning_trials), backbone=backbone, arm=arm)
        return max(trials, key=lambda run: run.record.metrics["validation_oa"]).record.settings

    assert CPU.backbones[backbone]["lr"] == winner(BACKBONE)["lr"]
    full = winner(ncc_experiments.FULL)
    assert CPU.ccam[backbone] == {
        "lr": full["lr"],
        "feature_scale": full["options"]["feature_scale"],
    }


@pytest.mark.parametrize("experiment", [ships.lvam_trials, ships.three_level_trials])
def test_the_ship_methods_use_the_rates_that_validation_chose(committed, experiment):
    for trials in arms_of(committed.run(experiment)).values():
        winner = max(trials, key=lambda run: run.record.metrics["validation_oa"]).values
        assert CPU.lvam.by_method[winner["method"]]["lr"] == winner["lr"]


def test_the_plain_resnet_is_a_fair_opponent_on_fgsc_23(committed):
    for run in committed.run(ncc_experiments.plain_on_ships):
        assert len(run.predictions.labels) == 825
        assert run.record.metrics["oa"] >= 80


@pytest.mark.parametrize(
    ("preset", "trial"),
    [("fast", "four flips for unsure chips only"), ("default", "Longer runs: ConvNeXt")],
)
def test_a_preset_is_a_trial_but_for_its_length(preset, trial):
    (tried,) = (job.settings for job in search.trials(CPU) if job.arm.endswith(trial))
    ours = recipes.preset_job(CPU, preset, CPU.ships).settings
    assert tried.changed(trial=False, epochs=ours.epochs, sure_above=0.8, keep="last") == ours


def test_every_stored_aligned_run_is_reported(committed):
    planned = {committed.stored(job).record.run_id for job in JOBS}
    stored = [Run.load(folder) for folder in (paths.SHIPPED_RESULTS / "runs").iterdir()]
    assert {run.record.run_id for run in stored if run.values["method"] == "aligned"} <= planned


def test_results_stay_small():
    files = [path for path in (paths.SHIPPED_RESULTS / "runs").rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 20e6


def test_another_copy_of_a_dataset_does_not_hide_the_records(data, tiny_job):
    write_classes(data / "MTARSI", {"a": 70, "b": 70})
    mine = Study("cpu", data)
    mine.run([tiny_job(dataset="MTARSI", batch_size=32)])
    assert not any(map(mine.stored, mine.jobs(ncc_experiments.ncc_ablation)))
    assert all(map(Study("cpu", records_only=True).stored, JOBS))


def test_the_real_datasets_give_the_committed_splits(committed, real_data):
    study = Study("cpu", real_data)
    assert all(map(study.stored, JOBS))
    for dataset, chips in (("FGSC-23", 4081), ("MTARSI", 9385)):
        assert len(study.chips(dataset)) == chips
        assert study.summary(dataset) == committed.summary(dataset)
    grouped = study.split("MTARSI")
    assert not np.diff(grouped.parts[grouped.chips.survey.copies]).any()
