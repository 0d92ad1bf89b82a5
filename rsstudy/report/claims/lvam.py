"""The LVAM paper's claims, in our words, and their evidence."""

import numpy as np

from rsstudy.analysis import published
from rsstudy.analysis.claims import under_limit
from rsstudy.analysis.heat_scores import RANDOM_MAP
from rsstudy.analysis.intervals import Estimate
from rsstudy.methods.networks import NETWORKS
from rsstudy.report.access import all_runs, measured
from rsstudy.report.claims.evidence import (
    ADDED,
    LITTLE,
    PER_CLASS,
    Claim,
    Evidence,
    against_rivals,
    judged,
    methods_among,
    on_fgscr,
    paired,
    steps,
    table_of,
    untestable,
)
from rsstudy.report.pages import baselines, explanations, lvam
from rsstudy.report.prose import conditions, footing
from rsstudy.report.tables import Table
from rsstudy.runs import ship_experiments as ships
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.record import arms_of
from rsstudy.runs.study import Study


def _ablation(study: Study) -> Evidence:
    return Evidence(table_of(lvam.comparisons, study), all_runs(study, ships.lvam_ablation))


def _per_class(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.lvam_ablation))
    return paired(study, "00-lvam-per-class", arms, [(ships.LVAM_FULL, BACKBONE)], PER_CLASS)


def _time(study: Study) -> Evidence:
    runs = [own[0] for own in arms_of(all_runs(study, ships.lvam_ablation)).values()]
    timing = measured(study, "test-time", runs, dict)  # notebook 04 takes it
    extra = 100 * (np.divide(timing.values[ships.LVAM_FULL], timing.values[BACKBONE]) - 1)
    added = Estimate(extra.mean(), ((extra.var(ddof=1) / len(extra), len(extra) - 1),), True)
    row = {"Arm": ships.LVAM_FULL, "Against": BACKBONE, ADDED: added}
    caption = (
        f"Test time, with a 95% interval over {len(extra)} rounds on {timing.hardware['name']}. We "
        f"call under {LITTLE}% little. {conditions(study, runs)}"
    )
    table = Table("00-lvam-time", caption, [row | {"Verdict": under_limit(added, LITTLE)}])
    return Evidence(table, runs, "percent of test time added", effect=ADDED)


def _attention(study: Study) -> Evidence:
    (found,) = (
        e for e in explanations.attention_gains(study) if e.run.values["method"] == "lvam_gcn"
    )
    caption = (
        "The confidence that the model loses with the top pixels of its attention, beyond what it "
        f"loses with a random map's, in points. {footing(study, [found.run])}"
    )
    rows = judged([("its attention", "a random map")], [found.gains[RANDOM_MAP]])
    table = Table("00-lvam-attention", caption, rows)
    return Evidence(table, [found.run], "points of confidence in the top pixels")


def _rivals(study: Study) -> Evidence:
    rivals = methods_among(published.LVAM_COMPARISON_ROWS)
    return against_rivals(study, "00-lvam-rivals", baselines.SHIPS, "lvam_gcn", rivals, {})


def _networks(study: Study) -> Evidence:
    rivals = [name for name in published.LVAM_COMPARISON_ROWS if name in NETWORKS]
    return against_rivals(study, "00-lvam-networks", baselines.SHIPS, "lvam_gcn", rivals, {})


def _step(text: str, arm: str, against: str) -> Claim:
    return Claim(text, _ablation, steps((arm, against)))


CLAIMS = (
    _step("LVAM with its graph beats the backbone", ships.LVAM_FULL, BACKBONE),
    _step("LVAM alone improves the backbone", "LVAM", BACKBONE),
    _step("The graph layer adds to LVAM", ships.LVAM_FULL, "LVAM"),
    _step("The graph's edges bring that gain", ships.LVAM_FULL, ships.NO_EDGES),
    Claim("LVAM with its graph raises class recall", _per_class),
    Claim("LVAM with its graph beats its fine-grained rivals", _rivals),
    Claim("LVAM with its graph beats common CNNs", _networks),
    Claim("LVAM with its graph adds little test time", _time),
    Claim(
        "LVAM's attention finds the evidence",
        _attention,
        note="The paper judges by eye; this score is our stand-in.",
    ),
    Claim(
        "Each LVAM channel follows a part of the ship",
        untestable(
            "No real chips here have their parts marked. Notebook 04 measures whether the channels "
            "move at all, with our loss that keeps them apart and without it."
        ),
    ),
    Claim(
        "LVAM's gain holds on FGSCR-42",
        on_fgscr(_ablation),
        steps((ships.LVAM_FULL, BACKBONE)),
    ),
)
