"""What `make report` builds."""

import shutil

import pandas as pd
import pytest

from rsstudy import Study
from rsstudy.methods import METHODS
from rsstudy.report.notebooks import find_notebooks
from rsstudy.runs.job import with_prerequisites
from rsstudy.workflow.prediction_files import read_predictions
from tests.notebooks.cells import run_edited
from tests.notebooks.reports import assert_reads_offline, build

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build(tmp_path_factory.mktemp("user"), "demo")


def is_weak(run):
    return run.record.metrics["aa"] <= 2 * 100 / len(run.record.classes)


def test_drawn_results_say_so_and_stay_off_the_front_page(built):
    front = (built / "reports" / "demo" / "index.html").read_text()
    assert "MTARSI" in front
    assert "under the demo profile" not in front
    assert 'href="cpu/03_ncc_net.html#03-comparisons"' in front
    assert "drawn chips, not real" in (built / "tables" / "demo" / "03-ablation.tex").read_text()


def test_the_plan_cells_name_every_run_that_the_notebooks_train(built):
    planned = with_prerequisites(Study("demo").planned())
    assert len(list(built.glob("runs/*"))) == len(planned)
    listed = pd.read_csv(built / "tables" / "runs.csv").query("profile == 'demo'")
    assert sorted(listed.run_id) == sorted(p.parent.name for p in built.glob("runs/*/*.npz"))


def test_the_ablations_learn_well_above_chance(built):
    study = Study("demo", out=built, records_only=True)
    runs = study.run(job for number in ("03", "04", "05") for job in study.plan(number).ablation)
    assert len(runs) == 31
    assert [run.record.arm for run in runs if is_weak(run)] == []


def test_every_method_learns_drawn_chips_well_above_chance(built):
    study = Study("demo", out=built, records_only=True)
    runs = study.run(study.plan("07").ships + study.plan("10").fast)
    assert set(runs.by("method")) == set(METHODS)
    assert [run.record.arm for run in runs if is_weak(run)] == []


def test_the_walkthrough_ends_in_predictions_and_an_exported_model(built):
    work = built / "own" / "drawn"
    rows = pd.read_csv(work / "evaluation" / "predictions.csv")
    assert (rows.label == rows.true_label).mean() > 2 / rows.true_label.nunique()
    assert read_predictions(work / "predictions.gpkg", []).label.tolist() == rows.label.tolist()
    assert (work / "tuned" / "model.json").exists() and (work / "model.onnx").exists()


def test_every_page_reads_offline_in_a_browser(built):
    assert_reads_offline(built / "reports" / "demo", len(find_notebooks()))


@pytest.mark.parametrize(
    ("number", "table"), [("03", "ablation"), ("05", "ablation"), ("07", "leaderboard-ships")]
)
def test_one_more_line_in_arms_gives_a_fair_row(built, number, table):
    shutil.copytree(built, "out", ignore=shutil.ignore_patterns("reports", "own"))
    line = '"mine": dict(method="plain"),'  # a fair row then equals the backbone's
    run_edited(number, {"\narms = {\n": f"\narms = {{\n{line}\n"}, profile="demo", out="out")
    rows = pd.read_csv(f"out/tables/demo/{number}-{table}.csv")
    names = rows["Arm" if "Arm" in rows else "Method"]
    assert rows["Top-1"][names == "mine"].tolist() == rows["Top-1"][names == "backbone"].tolist()
    assert (names == "mine").any()
