"""A reader's own attention module, in a copy of a notebook."""

import json
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from rsstudy import paths, reproduce
from rsstudy.errors import StudyWarning
from rsstudy.methods import METHODS

MINE = """
from torch import nn
from rsstudy.methods import METHODS, register


class Gate(nn.Module):
    def forward(self, features):
        return features * FACTOR


@register("mine")
class Mine(METHODS["plain"]):
    def __init__(self, backbone, n_classes, options):
        super().__init__(backbone, n_classes, options)
        backbone.insert_attention(lambda channels: nn.Sequential(Gate()))


arms = {
    "mine": dict(method="mine"),
"""


@pytest.fixture
def rerun(monkeypatch):
    shipped = paths.NOTEBOOKS
    monkeypatch.setattr(paths, "NOTEBOOKS", shutil.copytree(shipped, Path("notebooks").resolve()))

    def rerun(factor):
        notebook = nbformat.read(shipped / "04_lvam_graph.ipynb", 4)
        (cell,) = (cell for cell in notebook.cells if "arms = {\n" in cell.source)
        cell.source = cell.source.replace("arms = {\n", MINE.replace("FACTOR", factor))
        nbformat.write(notebook, "notebooks/04_lvam_graph.ipynb")
        brief = {"epochs": 1, "train_limit": 64}
        assert reproduce("demo", only="04", out="out", settings=brief).missing == []
        return pd.read_csv("out/tables/demo/04-ablation.csv", index_col="Arm")

    yield rerun
    METHODS.pop("mine", None)


@pytest.mark.slow
def test_an_added_arm_gets_a_fair_row_that_follows_its_code(rerun):
    table = rerun("1")  # which computes as the backbone does
    assert table["Top-1"]["mine"] == table["Top-1"]["backbone"]
    assert table.Gain["mine"] == 0
    for name in ("demo/04-cost", "demo/04-comparisons", "runs"):
        assert "mine" in pd.read_csv(f"out/tables/{name}.csv").rename(columns=str.lower).arm.values
    records = [json.loads(path.read_text()) for path in Path("out/runs").glob("*/record.json")]
    settings = {(each["arm"], each["settings"]["fold"]): each["settings"] for each in records}
    for fold in (0, 1):
        assert settings["mine", fold] == settings["backbone", fold] | {"method": "mine"}

    with pytest.warns(StudyWarning, match="The code of mine has changed"):
        assert rerun("0").Gain["mine"] != 0
