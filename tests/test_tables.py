import csv
import html
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbconvert.filters.markdown_mistune import markdown2html_mistune

from rsstudy.analysis.intervals import Estimate
from rsstudy.report.figures import sheet
from rsstudy.report.prose import Reading
from rsstudy.report.tables import Table
from tests.helpers import blobs

awkward = st.text("ab1_%&|<>*`[]\\#~{}!\"',", min_size=1, max_size=8)


def table_of(text):
    return Table("t", text, [{text: text, "n": 1}])


def cells(page):
    found = re.findall(r"<t[hd](?: [^>]*)?>(.*?)</t[hd]>", page)
    assert not any("<" in cell for cell in found)
    return [html.unescape(cell) for cell in found]


@given(awkward)
def test_text_survives_html_markdown_and_csv(text):
    table = table_of(text)
    assert cells(table._repr_html_()) == [text, "n", text, "1"]
    assert cells(markdown2html_mistune(table.markdown())) == [text, "n", text, "1"]
    assert list(csv.reader(io.StringIO(table.csv()))) == [[text, "n"], [text, "1"]]


def test_latex_escapes_caption_header_and_cells():
    escaped = r"a\_b \% \& \textbar{} \textbackslash{}input\{x\}"
    assert table_of(r"a_b % & | \input{x}").latex().count(escaped) == 3


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(1)"])
def test_no_text_becomes_a_formula(text):
    assert table_of(text).csv() == f"'{text},n\n'{text},1\n"


def test_an_estimate_is_text_to_read_and_numbers_to_compute_with():
    table = Table("t", "", [{"Gain": Estimate(-1.5, ((1.0, 1e9),), is_difference=True)}])
    assert "-1.5 (-3.5 to +0.5)" in table.markdown()
    assert table.csv() == "Gain,Gain low,Gain high\n-1.5,-3.46,0.45996\n"


def test_names_stay_text_in_readings_and_figures():
    shown = [Reading(["<b>"]), sheet("<b>", [(r"$\unknown$", np.asarray(blobs(0)))])]
    assert all("<b>" not in item._repr_html_() for item in shown)
