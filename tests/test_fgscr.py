"""FGSCR-42, on drawn files in the layout of its archive."""

import dataclasses

import nbformat
import numpy as np
import pytest
from PIL import ImageOps

from rsstudy import Study
from rsstudy.report.notebooks import find_notebooks
from rsstudy.report.pages import imbalance
from rsstudy.report.per_dataset import PerDataset
from rsstudy.report.tables import Table
from rsstudy.runs import plan, profiles
from tests.helpers import blobs, save, write_classes

COUNTS = {"001.Nimitz-class_aircraft_carrier": 70, "002.Tank_ship": 10, "010.Towing_vessel": 2}


@pytest.fixture
def root(data):
    root, number = data / "FGSCR-42", 0
    for folder, count in COUNTS.items():
        for index in range(count):
            number += 1
            # The real set holds augmented twins.
            twin = count > 2 and index % 2
            chip = ImageOps.mirror(blobs(number - 1)) if twin else blobs(number)
            save(chip, root / "FGSCR" / folder / f"P{number:04}.bmp")
        (litter := root / "__MACOSX" / "FGSCR" / folder).mkdir(parents=True)
        (litter / "._P0001.bmp").write_bytes(b"\0\5\26\7")
    return root


def test_classes_and_both_papers_splits(root):
    study = Study("cpu", root.parent)
    summary = study.summary("FGSCR-42")
    assert summary.classes == [
        "001 Nimitz-class aircraft carrier",
        "002 Tank ship",
        "010 Towing vessel",
    ]
    assert summary.counts == [70, 10, 2]
    halves, fifth, grouped = (
        study.split("FGSCR-42", p) for p in ("halves", "published", "grouped")
    )
    assert np.bincount(halves.chips.labels[halves.test]).tolist() == [35, 5, 1]
    assert np.bincount(fifth.chips.labels[fifth.test]).tolist() == [14, 2, 1]
    assert halves.copied().any()
    assert not grouped.copied().any()


def test_its_runs_are_planned_only_where_it_is_present(root):
    def protocols(study, number):
        jobs = study.planned(*plan.BY_NOTEBOOK[number])
        return {job.settings.protocol for job in jobs if job.settings.dataset == "FGSCR-42"}

    present = Study("cpu", root.parent)
    assert protocols(present, "03") == set()
    assert protocols(present, "04") == {"halves"}
    assert protocols(present, "05") == {"published"}
    assert protocols(present, "06") == {"published", "augmented_first", "split_first"}
    assert protocols(Study("cpu", records_only=True), "04") == set()


@pytest.fixture
def tiny_cpu(monkeypatch):
    small = {"backbone": "test_resnet", "weights": "random", "size": 32, "epochs": 1}
    recipe = profiles.Recipe(small | {"stages": 3}, {"lvam_gcn": {"context_width": 8}})
    tiny = dataclasses.replace(profiles.CPU, ablation_seeds=(0,), lvam=recipe, three_level=recipe)
    monkeypatch.setitem(profiles.PROFILES, "cpu", tiny)


@pytest.mark.parametrize("number", ["04", "05", "06"])
def test_the_notebook_runs_on_it_unchanged(root, tiny_cpu, number):
    cells = nbformat.read(find_notebooks()[number], 4).cells
    parameters, setup, *calls = (cell.source for cell in cells if cell.cell_type == "code")
    exec(parameters, scope := {})
    scope |= {"profile": "cpu", "data": root.parent, "out": "out"}
    exec(setup, scope)
    answers = [eval(call, scope) for call in calls]
    shown = [answer.shown["FGSCR-42"] for answer in answers if isinstance(answer, PerDataset)]
    assert len(shown) >= len(calls) - 2  # tuning, schedules and headings belong to FGSC-23
    assert not [item for item in shown if getattr(item, "kind", "") == "notice"]

    scope["study"] = study = Study("cpu", out="out", records_only=True)
    for call, answer in zip(calls, answers, strict=True):
        if isinstance(answer, PerDataset) and isinstance(table := answer.shown["FGSCR-42"], Table):
            assert table.name.endswith("-FGSCR-42")
            saved = study.out / "tables" / "cpu" / f"{table.name}.csv"
            assert eval(call, scope).shown["FGSCR-42"].csv() == saved.read_text()


def test_a_dataset_too_small_for_a_factor_loses_only_that_table(data):
    write_classes(data / "FGSCR-42", {"001.a": 12, "002.b": 12})
    study = Study("cpu", data)
    jobs = [job for job in study.planned(*plan.ALL) if job.settings.dataset == "FGSCR-42"]
    assert {job.settings.imbalance for job in jobs} == {0}
    assert "too small" in imbalance.factors(study).shown["FGSCR-42"]._repr_html_()
