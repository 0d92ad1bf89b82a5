import io

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rsstudy.data.images import fit_square
from rsstudy.report.review import Review, chip_picture


def test_a_page_of_100000_rows_shows_the_few_that_need_a_look():
    rng, count = np.random.default_rng(0), 100_000
    names = np.array([f"class {n}" for n in range(50)], dtype=object)
    rows = pd.DataFrame(
        {column: rng.choice(names, count) for column in ("label", "rival", "truth")}
        | {"probability": rng.uniform(0.2, 1, count), "unfamiliarity": rng.normal(-2, 1, count)}
    ).assign(name=lambda table: table.index.map("chip {}.".format))
    rows.loc[:499, ["truth", "label"]] = "class 7", "class 9"
    rows.loc[70_000, ["probability", "unfamiliarity"]] = 0.1, -1
    rows.loc[80_000, "unfamiliarity"] = 9
    shown = []
    page = Review(rows, lambda row: shown.append(row) or b"").html()
    assert len(shown) < 100 and {70_000, 80_000} <= set(shown)
    confused = ((rows.truth == "class 7") & (rows.label == "class 9")).sum()
    assert page.split("<h4>")[1].startswith(f"class 7 taken for class 9 ({confused} chips)<")
    assert f"{(rows.unfamiliarity > 0).sum():,} of 100,000" in page


@pytest.mark.parametrize("fit", ["pad", "stretch"])
def test_a_picture_has_the_shape_of_its_chip(fit):
    square = fit_square(Image.new("RGB", (100, 400), "white"), 256, fit)
    picture = Image.open(io.BytesIO(chip_picture(square, (100, 400), fit)))
    assert picture.size == (32, 128) and np.min(picture) > 250
