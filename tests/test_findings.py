"""The verdicts, and the map of the papers' tables and figures."""

import csv
import importlib
import re
from pathlib import Path

import nbformat
import pytest
import yaml
from PIL import Image

from rsstudy import Study, paths
from rsstudy.analysis.claims import Outcome, deciding, under_limit
from rsstudy.analysis.intervals import Estimate
from rsstudy.report.anchors import anchor_of
from rsstudy.report.claims import CLAIMS
from rsstudy.report.claims.judging import gather
from rsstudy.report.notebooks import find_notebooks
from rsstudy.report.pages import findings
from rsstudy.report.pages.counterparts import COUNTERPARTS
from rsstudy.report.prose import scale_caveat
from rsstudy.report.tables import Link, Table
from rsstudy.runs.ncc_experiments import ncc_ablation

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def found(committed):
    return gather(committed)


def about(mean):
    return Estimate(mean, ((1.0, 1e9),), is_difference=True)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([(5, "better"), (3, "better")], (3, "supported")),
        ([(3, "better"), (4, "unresolved")], (4, "unresolved")),
        ([(5, "better"), (-9, "unresolved"), (-3, "worse")], (-3, "contradicted")),
    ],
)
def test_the_least_favourable_comparison_decides(rows, expected):
    outcome = deciding([Outcome("", about(mean), None, verdict) for mean, verdict in rows])
    assert (outcome.effect.mean, outcome.verdict) == expected


def test_of_two_costs_the_larger_decides():
    costs = [Outcome("", about(mean), None, "supported", is_cost=True) for mean in (8, 13)]
    assert deciding(costs).effect.mean == 13


def test_a_limit_is_judged_by_the_whole_interval():
    verdicts = [under_limit(about(mean), 25) for mean in (23, 24, 26, 27)]
    assert verdicts == ["supported", "unresolved", "unresolved", "contradicted"]


def test_each_verdict_agrees_with_the_committed_table_that_it_links_to(found):
    shown = findings.tables(found)._repr_html_()
    for paper, claims in CLAIMS.items():
        for claim, row in zip(claims, findings.claims(found, paper).rows, strict=True):
            if row["Table"] is None:
                assert (row["Verdict"], row["Ours"]) == ("not testable here", None)
                continue
            assert shown.count(f'<figure id="{row["Table"].target[1:]}">') == 1
            text = (paths.SHIPPED_RESULTS / "tables" / "cpu" / f"{row['Table']}.csv").read_text()
            said = {r["Verdict"] for r in csv.DictReader(text.splitlines()) if claim.rows(r)}
            assert row["Verdict"].startswith("contradicted") == bool(
                said & {"worse", "contradicted"}
            )
            assert row["Verdict"].startswith("supported") == (said <= {"better", "supported"})


def test_a_verdict_from_small_runs_says_so(found):
    resolved = [each for each in found.tested.values() if each.verdict != "unresolved"]
    assert {each.verdict.endswith(" at small scale") for each in resolved} == {True, False}
    assert {each.caution for each in resolved} == {"", " (one seed)"}
    assert all(
        each.verdict.endswith("small scale") == bool(each.evidence.runs) for each in resolved
    )


def test_a_shrunken_paper_profile_gets_the_caveat_too(committed):
    runs = committed.run(ncc_ablation)
    assert scale_caveat(Study("paper"), runs) == []
    assert "neither confirm" in scale_caveat(Study("paper", settings="epochs=1"), runs)[0]


def test_a_row_names_only_its_own_backbone_and_the_paper_s_nearest_rival(found):
    rows = {row["Claim"]: row for row in findings.claims(found, "NCC-Net").rows}
    assert "ResNet" not in rows["NCC-Net beats its MobileNetV2 backbone"]["Rests on"]
    assert rows["NCC-Net beats its fine-grained rivals"]["Published (quoted)"].startswith("+0.1 ")


def test_no_claim_lacks_a_record_or_a_row(found):
    assert [
        why for why in found.untested.values() if re.search("not stored|no run that", why)
    ] == []


def test_the_readme_s_chart_is_small(found, tmp_path):
    findings.chart(found).save("chart.png")
    fresh, committed = tmp_path / "chart.png", ROOT / "docs" / "findings.png"
    assert max(fresh.stat().st_size, committed.stat().st_size) < 100_000
    with Image.open(fresh) as ours, Image.open(committed) as theirs:
        assert ours.size == theirs.size  # which grows with each tested claim


@pytest.mark.parametrize(
    ("paper", "tables", "figures"), [("NCC-Net", 3, 13), ("LVAM", 4, 6), ("Three-level", 9, 15)]
)
def test_each_table_and_figure_points_at_a_cell_or_has_a_reason(paper, tables, figures):
    counts = {"Table": tables, "Figure": figures}
    items = {f"{kind} {n + 1}" for kind, count in counts.items() for n in range(count)}
    assert {each.item for each in COUNTERPARTS[paper]} == items
    for each in COUNTERPARTS[paper]:
        if each.shown_by is None:
            assert each.note, each
            continue
        number, module, function = re.match(r"(\d\d) (\w+)\.(\w+)", each.shown_by).groups()
        assert hasattr(importlib.import_module(f"rsstudy.report.pages.{module}"), function), each
        cells = nbformat.read(find_notebooks()[number], 4).cells
        calls = {anchor_of(cell.source) for cell in cells if cell.cell_type == "code"}
        assert anchor_of(each.shown_by[3:]) in calls - {""}, each


def test_a_link_s_text_stays_text():
    table = Table("t", "", [{"a": Link("=<b>", '#"x'), "b": '<a href="y">'}])
    assert '<a href="#&quot;x">=&lt;b&gt;</a>' in table._repr_html_()
    assert table._repr_html_().count("<a ") == 1
    assert table.csv().splitlines()[1].startswith("'=<b>,")
    assert r"| =\<b\> |" in table.markdown()


def test_the_citation_has_this_version_and_the_papers_of_the_docs():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert f'\nversion = "{citation["version"]}"' in (ROOT / "pyproject.toml").read_text()
    docs = (ROOT / "docs" / "methods.md").read_text()
    assert [paper["doi"] in docs for paper in citation["references"]] == [True] * 3
