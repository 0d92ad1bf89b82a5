"""The committed records are whole, and are what today's code and the real data would give."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from rsstudy import Study, paths
from rsstudy.nn import CoordinateAttention
from rsstudy.runs.captions import conditions
from rsstudy.runs.job import Jobs, with_first_stages, with_prerequisites
from rsstudy.training.fingerprint import agree, computation_of, fingerprint
from tests.helpers import write_classes

ROOT = Path(__file__).parents[2]
_STUDY = Study("cpu", out=paths.SHIPPED_RESULTS, records_only=True)
_CONVERGED = Study("converged", out=paths.SHIPPED_RESULTS, records_only=True)
JOBS = with_first_stages(map(_STUDY.tuned, with_prerequisites(_STUDY.planned())))
COMPUTATIONS = {computation_of(job.settings): job for job in JOBS.select(trial=False)}.values()


@pytest.fixture(scope="module")
def converged(committed):
    """The jobs of that profile that are done."""
    queued = with_first_stages(map(committed.tuned, with_prerequisites(_CONVERGED.planned())))
    return Jobs(filter(committed.stored, queued))


def test_the_stored_runs_are_those_that_the_notebooks_plan(committed, converged):
    runs = committed.run(JOBS + converged)
    assert {run.folder for run in runs} == set((paths.SHIPPED_RESULTS / "runs").iterdir())
    for run in runs:
        assert run.record.peak_memory_mb < (6000 if run.values["method"] == "aligned" else 4000)
        if not run.values["trial"]:
            assert run.predictions.scores().items() <= run.record.metrics.items()


@pytest.mark.slow
@pytest.mark.parametrize("job", COMPUTATIONS, ids=str)
def test_the_code_still_gives_the_fingerprint(committed, job):
    assert agree(committed.stored(job).record.fingerprint, fingerprint(job.settings))


def test_the_fingerprint_notices_a_changed_module(committed, monkeypatch):
    run = committed.stored(JOBS.select(arm="CAM")[0])
    assert agree(run.record.fingerprint, fingerprint(run.job.settings))
    monkeypatch.setattr(CoordinateAttention, "forward", lambda _, x: torch.clone(x))
    assert not agree(run.record.fingerprint, fingerprint(run.job.settings))


def test_trials_chose_the_published_rates(committed):
    runs = committed.run(committed.plan("03").ablation.select(arm=["CAM", "CCAM"], seed=0))
    chosen = [
        (run.values["lr"], run.values["ccam"] and run.values["feature_scale"]) for run in runs
    ]
    assert chosen == [(5e-4, False), (5e-4, 25), (4e-3, False), (1.5e-3, 15)]


def test_captions_tell_the_padded_backbone_from_the_stretched_one(committed):
    padded = committed.run(committed.plan("06").sweep[:1])
    stretched = committed.run(committed.plan("07").ships[:1])
    assert conditions(committed, padded).replace("padded", "stretched") == conditions(
        committed, stretched
    )
    assert "64 px, padded; 3 epochs; 1 seed." in conditions(committed, padded)


def test_the_plain_resnet_is_a_fair_opponent_on_fgsc_23(committed):
    (run,) = committed.run(committed.plan("02").official)
    assert len(run.predictions.labels) == 825
    assert run.record.metrics["oa"] >= 80


def test_the_readme_counts_the_stored_claims(committed):
    claims = committed.stored_claims()
    assert len({claim.text for claim in claims}) == len(claims)
    assert not [claim.text for claim in claims if "has not been run" in claim.basis]
    readme = " ".join((ROOT / "README.md").read_text().split())
    assert f"{len(claims)} claims" in readme
    for verdict, count in Counter(claim.verdict for claim in claims).items():
        assert f"{count} {verdict.lower()}" in readme.replace(" are ", " ")


def test_a_rival_s_published_gap_is_over_that_same_rival(committed):
    (claim,) = (c for c in committed.stored_claims() if c.table == "07-ncc-net-rivals")
    rival = claim.basis.removeprefix("NCC-Net against ").partition(",")[0]
    quoted = {"WS-DAN": 93.4, "API-Net": 94.7, "HERBS": 95.1}
    assert claim.published == pytest.approx(95.2 - quoted[rival])


def test_claims_on_other_data_lose_their_gains(data):
    write_classes(data / "MTARSI", {"a": 70, "b": 70})
    gains = {claim.text: claim.gain for claim in Study("cpu", data).stored_claims()}
    assert gains["NCC-Net beats its ResNet backbone"] is None
    assert gains["Crops of the ship add to the whole chip"] is not None


def test_the_front_page_names_the_cited_papers():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert f'\nversion = "{citation["version"]}"' in (ROOT / "pyproject.toml").read_text()
    front = (paths.NOTEBOOKS / "00_findings.ipynb").read_text()
    assert [paper["title"] in front for paper in citation["references"]] == [True] * 3


def test_results_stay_small():
    files = [*(paths.SHIPPED_RESULTS / "runs").rglob("*.*"), *paths.NOTEBOOKS.glob("*.ipynb")]
    assert sum(path.stat().st_size for path in files) < 20e6


def test_another_copy_of_a_dataset_does_not_hide_the_records(data, tiny_job):
    write_classes(data / "MTARSI", {"a": 70, "b": 70})
    mine = Study("cpu", data)
    mine.run([tiny_job(dataset="MTARSI", batch_size=32)])
    assert not any(map(mine.stored, mine.plan("03").ablation))
    assert all(map(Study("cpu", records_only=True).stored, JOBS))


@pytest.mark.slow
def test_the_real_datasets_give_the_committed_splits(committed, converged, real_data):
    study = Study("cpu", real_data)
    assert all(map(study.stored, JOBS + converged))
    for dataset, chips in (("FGSC-23", 4081), ("MTARSI", 9385)):
        assert len(study.split(dataset).chips) == chips
        assert study.summary(dataset) == committed.summary(dataset)
    grouped = study.split("MTARSI")
    assert not np.diff(grouped.parts[grouped.chips.survey.copies]).any()
