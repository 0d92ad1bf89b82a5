"""FGSCR-42, MTARSI2 and FAIR1M, on drawn files in the layouts of their archives."""

import numpy as np
import pandas as pd
import pytest
from PIL import ImageOps

from rsstudy import Study
from tests import scenes
from tests.helpers import blobs, save, write_classes
from tests.notebooks.cells import run_edited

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
        return set(study.plan(number).jobs.select(dataset="FGSCR-42").by("protocol"))

    present = Study("cpu", root.parent)
    assert protocols(present, "03") == set()
    assert protocols(present, "04") == {"halves"}
    assert protocols(present, "05") == {"published"}
    assert protocols(present, "06") == {"published"}
    assert protocols(Study("cpu", records_only=True), "04") == set()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "table", "rows"), [("04", "ablation", 4), ("05", "ablation", 10), ("06", "betas", 5)]
)
def test_the_notebook_adds_its_tables(root, number, table, rows):
    brief = {
        "04": {"fgscr = fgscr.variant(": "fgscr = fgscr.select(seed=0).variant(epochs=1, "},
        "05": {"fgscr = ablation.": "fgscr = ablation.select(seed=0).variant(epochs=1)."},
    }
    run_edited(number, brief.get(number, {}), profile="cpu", data=str(root.parent), out="out")
    assert len(pd.read_csv(f"out/tables/cpu/{number}-{table}-FGSCR-42.csv")) == rows
    if number != "06":
        claim = pd.read_csv(f"out/tables/cpu/{number}-claims.csv").iloc[-1]
        assert claim.Table == f"{number}-comparisons-FGSCR-42"


def test_the_paper_profile_trains_on_each_paper_s_datasets_and_splits(root):
    write_classes(root.parent / "MTARSI2" / "airplane-dataset-trans", {"None": 45, "B-1": 45})
    for seed in range(12):
        scenes.fair1m(root.parent / "FAIR1M", labels=["A220", "C919"], stem=seed)
        save(blobs(seed, scenes.SIZE), root.parent / f"FAIR1M/train/part1/images/{seed}.tif")
    study, found, firsts = Study("paper", root.parent, "out"), {}, []
    for number in ("03", "04", "05", "07"):
        own = study.plan(number).jobs.select(dataset=["MTARSI2", "FAIR1M", "FGSCR-42"])
        for dataset, jobs in own.by("dataset").items():
            found[number, dataset] = {p: len(j.by()) for p, j in jobs.by("protocol").items()}
            firsts += [each[0] for each in jobs.by("protocol").values()]
    entries = len(study.plan("07").arms)
    assert found == {
        **{("03", name): {"published": 6, "grouped": 2} for name in ("MTARSI2", "FAIR1M")},
        ("04", "FGSCR-42"): {"halves": 4},
        ("05", "FGSCR-42"): {"published": 11},
        **{("07", name): {"published": 7} for name in ("MTARSI2", "FAIR1M")},
        ("07", "FGSCR-42"): {"halves": entries, "published": entries},
    }
    tiny = {"backbone": "test_resnet", "weights": "random", "size": 32, "epochs": 1, "lr": 1e-3}
    runs = study.run([job.variant(**tiny) for job in firsts])
    assert len(runs) == len(firsts)
    assert runs.select(dataset="MTARSI2")[0].record.classes == ["B-1", "None"]


@pytest.mark.slow
def test_notebook_01_cuts_fair1m_s_named_airplanes(data):
    for seed in range(12):
        scenes.fair1m(data / "FAIR1M", labels=["A220", "C919", "other-airplane"], stem=seed)
        save(blobs(seed, scenes.SIZE), data / f"FAIR1M/train/part1/images/{seed}.tif")
    run_edited("01", {}, profile="cpu", data=str(data), out="out")
    counts = pd.read_csv("out/tables/cpu/01-fair1m.csv", index_col="Type").Chips
    assert counts.to_dict() == {"A220": 12, "C919": 12}
