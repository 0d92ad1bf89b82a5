"""The LVAM paper's claims, in our words, and their evidence."""

import numpy as np

from rsstudy.analysis import published
from rsstudy.analysis.claims import CONTRADICTED, UNRESOLVED, under_limit
from rsstudy.analysis.intervals import Estimate
from rsstudy.methods.networks import NETWORKS
from rsstudy.report.access import all_runs, measured
from rsstudy.report.claims.evidence import (
    LITTLE,
    PER_CLASS,
    Claim,
    Evidence,
    against_rivals,
    methods_among,
    on_fgscr,
    paired,
    steps,
    table_of,
)
from rsstudy.report.pages import baselines, lvam
from rsstudy.report.prose import conditions, footing
from rsstudy.report.tables import Table
from rsstudy.runs import ship_experiments as ships
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.record import arms_of
from rsstudy.runs.study import Study

_FIXED = 90  # a channel that peaks in one cell more often than this follows no part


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
    row = {"Arm": ships.LVAM_FULL, "Against": BACKBONE, "Added (%)": added}
    caption = (
        f"Test time, with a 95% interval over {len(extra)} rounds on {timing.hardware['name']}. We "
        f"call under {LITTLE}% little. {conditions(study, runs)}"
    )
    table = Table("00-lvam-time", caption, [row | {"Verdict": under_limit(added, LITTLE)}])
    return Evidence(table, runs, "percent of test time added", effect="Added (%)")


def _attention(study: Study) -> Evidence:
    places, column = table_of(lvam.attention_places, study), "Peak in its usual cell"
    fixed = places.rows[0][column]
    row = {"Arm": ships.LVAM_FULL, column: fixed}
    row["Verdict"] = CONTRADICTED if fixed.low > _FIXED else UNRESOLVED
    runs = all_runs(study, ships.lvam_pictured)
    caption = (
        "How often an attention channel peaks in its own commonest cell of the map, in percent of "
        f"validation chips. Ships lie at any heading, so we take over {_FIXED}% to mean that a "
        f"channel follows no part. Less would not show that it follows one. {footing(study, runs)}"
    )
    table = Table("00-lvam-attention", caption, [row])
    return Evidence(table, runs, "percent of peaks in a fixed cell", "", "{Arm}", column)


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
        "Each LVAM channel follows a part of the ship",
        _attention,
        note="The loss that keeps channels apart is our reconstruction.",
    ),
    Claim(
        "LVAM's gain holds on FGSCR-42",
        on_fgscr(_ablation),
        steps((ships.LVAM_FULL, BACKBONE)),
    ),
)
