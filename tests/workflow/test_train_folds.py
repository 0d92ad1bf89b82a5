import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import rsstudy
from rsstudy.analysis.calibration import fit_temperature
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.runs import execute
from rsstudy.workflow import train as training
from tests.helpers import write_classes, write_runs
from tests.models import TINY, write_tinted

QUICK = {"method": "plain", "settings": TINY | {"epochs": 1}}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RSSTUDY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(execute, "fingerprint", lambda _: {})  # half the time of a tiny run
    monkeypatch.setattr("rsstudy.runs.runner.fingerprint", lambda _: {})
    return tmp_path / "cache"


@pytest.fixture
def chips(tmp_path):
    return write_classes(tmp_path / "chips", {"a": 6, "b": 6})


def test_each_chip_is_scored_by_the_one_model_that_did_not_train_on_it(monkeypatch, capsys):
    chips = write_tinted(Path("chips"), {"a": 12, "b": 9, "c": 2})
    shutil.copy("chips/a/0.png", "chips/a/twin.png")
    taught, scored, fit, examine = [], [], execute.fit, training.examine

    def watched_fit(job, split, *rest):
        trainer, train, validation = fit(job, split, *rest)
        taught.append((set(train.rows), trainer.model.head.weight.detach().clone()))
        return trainer, train, validation

    def watched_examine(network, split, *rest):
        scored.append((examine(network, split, *rest), network.head.weight, split.chips))
        return scored[-1][0]

    monkeypatch.setattr(execute, "fit", watched_fit)
    monkeypatch.setattr(training, "examine", watched_examine)
    trained = rsstudy.train(chips, "model", folds=3, **QUICK)
    assert "trains 4 models" in capsys.readouterr().err.splitlines()[0]
    for (rows, head), (unseen, scoring_head, _) in zip(taught[:3], scored, strict=True):
        assert head.equal(scoring_head) and set(unseen.rows) == set(range(24)) - rows
    assert taught[3][0] == set(range(24))
    assert taught[3][1].equal(rsstudy.load_model("model").network.head.weight)

    own, logits, folds = scored[0][2], np.empty((24, 3)), np.empty(24, int)
    for fold, (unseen, *_) in enumerate(scored):
        logits[unseen.rows], folds[unseen.rows] = unseen.logits, fold
    card = json.loads(Path("model/model.json").read_text())
    assert card["held_out"]["accuracy"] == pytest.approx(
        100 * np.mean(logits.argmax(1) == own.labels)
    )
    assert card["temperature"] == pytest.approx(fit_temperature(logits, own.labels))
    assert card["split_sizes"] == {"train": 24, "validation": 0, "test": 0}
    assert (card["folds"], card["settings"]["keep"], card["settings"]["fold"]) == (3, "last", None)
    others = fit_temperature(logits[folds != 0], own.labels[folds != 0])
    assert trained.held_out.probabilities[folds == 0] == pytest.approx(
        softmax(logits[folds == 0] / others, axis=1)
    )
    assert trained.held_out.confusion.sum(axis=1).tolist() == [13, 9, 2]
    for text in (repr(trained), Path("model/report.html").read_text()):
        assert "no score of its own" in text and "--folds 5" not in text

    table = pd.read_csv("model/split.csv", index_col="path")
    assert table.fold[[f"{p.parent.name}/{p.name}" for p in own.paths]].tolist() == folds.tolist()
    assert table.fold["a/0.png"] == table.fold["a/twin.png"]
    shutil.copy("model/split.csv", chips)
    with pytest.warns(StudyWarning, match="not used: 'fold'"):
        listed = training.open_chips(chips / "split.csv")
    assert listed.official is None and listed.given_groups == tuple(map(str, own.groups))


def test_finished_folds_outlast_an_interruption_and_other_commands(chips, monkeypatch):
    started, train = [], execute._train

    def interrupted_once(job, *rest):
        started.append(job.settings.fold)
        if started == [0, 1, 2, 3, 4, 5]:
            raise KeyboardInterrupt
        return train(job, *rest)

    monkeypatch.setattr(execute, "_train", interrupted_once)
    monkeypatch.setattr(training, "KEPT_RUNS", 1)
    with pytest.raises(KeyboardInterrupt):
        rsstudy.train(chips, "model", folds=6, **QUICK)
    assert "--folds 5 would score every chip" in repr(rsstudy.train(chips, "single", **QUICK))
    for _ in range(2):
        rsstudy.train(chips, "model", folds=6, overwrite=True, **QUICK)
    assert started[6:] == [None, 5, None]


def test_a_supplied_split_is_set_aside_and_numbered_runs_then_stay_together():
    write_runs(Path("set/train/a"), 80)
    write_classes(Path("set/train"), {"b": 4})
    write_classes(Path("set/test"), {"b": 2})
    with pytest.warns(StudyWarning, match="trains on its test chips too"):
        trained = rsstudy.train("set", "model", folds=2, **QUICK)
    assert trained.card.split_sizes["train"] == len(trained.held_out.labels) == 86
    assert max(Counter(trained.held_out.groups).values()) >= 10


def test_a_class_of_one_group_is_named_and_does_not_set_the_temperature(chips, monkeypatch):
    write_classes(chips, {"lone": 1})
    fitted_on = []
    monkeypatch.setattr(
        "rsstudy.workflow.scoring.fit_temperature", lambda _, labels: fitted_on.extend(labels) or 1
    )
    with pytest.warns(StudyWarning, match="saved model does learn them: lone"):
        trained = rsstudy.train(chips, "model", folds=2, **QUICK)
    assert trained.held_out.confusion.sum(axis=1).tolist() == [6, 6, 1]
    assert set(fitted_on) == {0, 1}


@pytest.mark.parametrize(
    ("folds", "changes", "message"),
    [
        *((bad, {}, "whole number from 2") for bad in (1, 0, -5, True, 2.5, "5")),
        (13, {}, "12 chips form 12.*Use --folds 12"),
        (2, {"keep": "best"}, "Leave out keep=best"),
        (2, {"protocol": "halves"}, "Leave out protocol=halves"),
        (None, {"fold": 1}, "use `rsstudy train --folds`"),
    ],
)
def test_impossible_folds_are_refused_before_training(chips, trained, folds, changes, message):
    with pytest.raises(StudyError, match=message):
        rsstudy.train(chips, "model", "plain", TINY | changes, folds=folds)
    assert not trained and not Path("model").exists()


def test_a_fold_must_leave_two_classes():
    with pytest.raises(StudyError, match=r"fewer than two classes.*one fold: b\."):
        rsstudy.train(write_classes(Path("few"), {"a": 6, "b": 1}), "model", folds=2, **QUICK)


def test_a_fold_that_another_command_clears_away_is_trained_again(chips, cache, monkeypatch):
    expected = rsstudy.train(chips, "alone", folds=3, **QUICK).held_out.probabilities
    shutil.rmtree(cache / "folds")
    fitted, fit = [], execute.fit

    def fit_beside_another_command(job, *rest):
        fitted.append(job.settings.fold)
        if fitted == [0, 1]:
            (weights,) = (cache / "folds/weights").glob("*.safetensors")
            shutil.rmtree(cache / "folds/runs" / weights.stem)
            weights.unlink()
        return fit(job, *rest)

    monkeypatch.setattr(execute, "fit", fit_beside_another_command)
    trained = rsstudy.train(chips, "model", folds=3, **QUICK)
    assert trained.held_out.probabilities == pytest.approx(expected)
    assert fitted == [0, 1, 2, None, 0]
