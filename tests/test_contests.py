"""Equal treatment, the search for a rate, and what a leaderboard may claim."""

import csv
import dataclasses
import warnings
from dataclasses import replace

import pytest
from typer.testing import CliRunner

import rsstudy
from rsstudy import Study, StudyError
from rsstudy.analysis.ranking import frontier, rank
from rsstudy.cli import app
from rsstudy.errors import StudyWarning
from rsstudy.methods import METHODS, catalog, method_names
from rsstudy.report.board import Board
from rsstudy.runs import contests, execute
from rsstudy.runs.job import Search
from rsstudy.runs.profiles import PROFILES
from tests.helpers import snapshot, write_classes

TOY = {"backbone": "test_resnet", "weights": "random", "size": 32, "epochs": 1}


@pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)
def test_all_entries_share_the_rules(profile):
    plain, *others = contests.ship_contest(profile)
    for job in others:
        ours, shared = job.settings, plain.settings
        assert (ours.epochs, ours.batch_size) == (shared.epochs, shared.batch_size)
        assert [trial.settings.lr for trial in job.trials()] == [
            t.settings.lr for t in plain.trials()
        ]
        assert ours.size == shared.size or job.arm.startswith(("Inception", "Three-level"))
        if ours.method != "plain" and METHODS[ours.method].needs != "vit":
            assert (ours.backbone, ours.stages) == (shared.backbone, shared.stages)


def test_a_change_of_size_leaves_inception_a_size_it_can_read():
    jobs = Study("cpu", settings={"size": 48}, records_only=True).jobs(contests.ship_contest)
    sizes = {job.arm: job.settings.size for job in jobs}
    assert (sizes["backbone"], sizes["Inception-v3"], sizes["Three-level"]) == (48, 75, 96)


def test_the_rate_comes_from_validation_trials_that_a_variant_shares(study, tiny_job):
    job = dataclasses.replace(tiny_job(), search=Search((1e-5, 1e-2), train_limit=8))
    variant = job.variant("smooth", label_smoothing=0.3)
    assert study.stored(job) is None
    run, varied = study.run([job, variant])
    trials = study.run(job.trials())
    assert [trial.record.split_sizes["train"] for trial in trials] == [8, 8]
    assert all("oa" not in trial.record.metrics for trial in trials)
    scores = {
        (e["validation_oa"], -e["validation_loss"]): t for t in trials for e in t.record.history
    }
    assert run.values["lr"] == varied.values["lr"] == scores[max(scores)].values["lr"]
    assert len(list((study.out / "runs").iterdir())) == 4


def test_a_rate_that_the_user_sets_replaces_the_search():
    jobs = Study("cpu", settings={"lr": 0.002}, records_only=True).planned(
        contests.aircraft_contest
    )
    assert {(job.settings.lr, job.settings.trial) for job in jobs} == {(0.002, False)}


def test_a_network_without_weights_is_not_run_and_says_why(study, tiny_job):
    absent = tiny_job(backbone="legacy_xception", weights="pretrained")
    jobs = [tiny_job(), dataclasses.replace(absent, arm="Xception", optional=True)]
    with pytest.warns(StudyWarning, match="Xception is not run"):
        board = Board.of(study, jobs, {})
    assert list(board.runs) == ["tiny"]
    assert "weights" in board.not_run["Xception"]
    with pytest.raises(StudyError, match="no published weights"):
        Study("demo", study.data, study.out).run([absent])


def test_places_follow_only_the_differences_that_are_resolved(committed):
    (run,) = committed.run(contests.ship_contest(committed.profile)[:1])

    def scoring(wrong):
        copy, chips = dataclasses.replace(run), run.predictions
        ranked = chips.labels[:, None].copy()
        ranked[:wrong] += 1
        vars(copy)["predictions"] = dataclasses.replace(chips, ranked=ranked)
        return [copy]

    ranking = rank({"a": scoring(100), "b": scoring(101), "c": scoring(300)})
    assert ranking == ({"a": (1, 2), "b": (1, 2), "c": (3, 3)}, 3, 2)


def test_the_frontier_keeps_what_nothing_cheaper_beats():
    points = {"dear": (9, 80), "cheap": (1, 60), "beaten": (5, 55), "tied": (1, 50), "mid": (4, 70)}
    assert frontier(points) == ["cheap", "mid", "dear"]


def test_the_command_lists_every_method():
    lines = CliRunner().invoke(app, ["methods"]).stdout.splitlines()
    assert [line.split()[0] for line in lines if line[0] != " "] == method_names()
    assert len(method_names()) >= 29


def test_an_installed_package_adds_its_method(tmp_path, monkeypatch):
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[rsstudy.methods]\nmine = my_methods\n")
    (tmp_path / "my_methods.py").write_text(
        "from rsstudy.methods import plain, register\nregister('mine')(plain.Plain)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    catalog._load_plugins.cache_clear()
    try:
        assert rsstudy.make_settings(dataset="toy", method="mine").method == "mine"
    finally:
        METHODS.pop("mine", None)


def test_a_variant_of_an_optional_job_is_optional(tiny_job):
    assert replace(tiny_job(), optional=True).variant("other", epochs=2).optional


def test_compare_keeps_no_weights_not_even_a_locator_s(tmp_path, monkeypatch):
    monkeypatch.setenv("RSSTUDY_CACHE", str(cache := tmp_path / "cache"))
    chips = write_classes(tmp_path / "chips", {"a": 12, "b": 12})
    rsstudy.compare(chips, "report", "three_level", settings=TOY | {"lr": 1e-3})
    assert len(list(cache.rglob("predictions.npz"))) == 3
    assert list(cache.rglob("*.safetensors")) == []


def test_compare_writes_a_report_and_reuses_its_runs(tmp_path, monkeypatch):
    chips = write_classes(tmp_path / "<b>", {"=1+1": 12, "None": 12})
    settings = [word for pair in TOY.items() for word in ("--set", "{}={}".format(*pair))]
    arguments = ["compare", "<b>", "--out", "report", "--methods", "iicl_cnn", *settings]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "IICL-CNN" in result.stdout
    page = (tmp_path / "report" / "index.html").read_text()
    assert "&lt;b&gt;" in page
    assert "<b>" not in page
    with (tmp_path / "report" / "leaderboard.csv").open() as file:
        methods = {row["Method"] for row in csv.DictReader(file)}
    assert methods == {"backbone", "IICL-CNN (after the description)"}

    before = snapshot(tmp_path / "report")
    with pytest.raises(StudyError, match="--overwrite"):
        rsstudy.compare(chips, "report", "iicl_cnn", settings=TOY)
    monkeypatch.delattr(execute, "_train")
    with warnings.catch_warnings(action="error", category=StudyWarning):
        rsstudy.compare(chips, "report", "iicl_cnn", settings=TOY, overwrite=True)
    assert snapshot(tmp_path / "report") == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"methods": "dcl,nope"}, "Choose from: aligned, amefrn"),
        ({"methods": "dcl", "settings": TOY | {"backbone": "test_vit"}}, "Choose a ResNet"),
        ({"seeds": "3"}, "whole number"),
    ],
)
def test_compare_refuses_before_reading_any_chip(tmp_path, changes, message):
    with pytest.raises(StudyError, match=message):
        rsstudy.compare("absent", "report", **changes)
    assert not (tmp_path / "report").exists()


def test_editing_your_own_method_changes_its_run_id(tiny_job, monkeypatch):
    def run_id(factor, blank_lines=0):
        cell = "\n" * blank_lines + (
            "class Mine(Plain):\n"
            f"    def forward(self, chips): return {factor} * super().forward(chips)"
        )
        exec(cell, names := {"Plain": METHODS["plain"], "__name__": "__main__"})
        monkeypatch.setitem(METHODS, "mine", names["Mine"])
        return tiny_job(method="mine").run_id("split")

    assert run_id(2) == run_id(2, blank_lines=3) != run_id(3)
