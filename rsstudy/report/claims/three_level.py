"""The three-level paper's claims, in our words, and their evidence."""

from collections.abc import Sequence
from dataclasses import replace

from rsstudy.analysis import published
from rsstudy.methods.networks import NETWORKS
from rsstudy.report.access import all_runs
from rsstudy.report.claims.evidence import (
    PER_CLASS,
    Claim,
    Evidence,
    against_rivals,
    judged,
    least_lead,
    methods_among,
    on_fgscr,
    paired,
    steps,
    table_of,
    untestable,
)
from rsstudy.report.pages import baselines, locator, three_level
from rsstudy.report.prose import footing
from rsstudy.report.tables import Table
from rsstudy.runs import contests
from rsstudy.runs import ship_experiments as ships
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.record import arms_of
from rsstudy.runs.study import Study

_BY_BETA, _ON_FGSCR = published.THREE_LEVEL_BY_BETA, published.THREE_LEVEL_ON["FGSCR-42"]
_QUOTED = {name: own[1] for name, own in published.THREE_LEVEL_COMPARISON.items()}
_BY_IMBALANCE = published.THREE_LEVEL_BY_IMBALANCE
_ON_BACKBONE = "The paper claims it for its full model; this is the plain backbone."


def _ablation(study: Study) -> Evidence:
    runs = all_runs(study, ships.three_level_ablation)
    return Evidence(table_of(three_level.comparisons, study), runs, quoted_on="ORSC-15")


def _levels(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.three_level_ablation))
    pairs = [(f"no level {level}", "no level 3") for level in (1, 2)]
    return paired(study, "00-levels", arms, pairs, quoted=published.THREE_LEVEL_ABLATION)


def _pooling_rates(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.pooling_sweep))
    quoted = dict(zip(arms, published.THREE_LEVEL_BY_POOLING_RATE.values(), strict=True))
    *others, chosen = arms
    pairs = [(chosen, other) for other in others]
    return paired(study, "00-pooling-rates", arms, pairs, quoted=quoted)


def _headings(study: Study) -> Evidence:
    rectangle, *_, unaided = (
        row["Within 10 degrees"] for row in table_of(locator.headings, study).rows
    )
    gain, runs = rectangle.minus(unaided), three_level.locators_of(study)[:1]
    rows = judged([("the locator's rectangle", "the chip's long side")], [gain])
    caption = (
        "The gain in the percent of test ships whose axis is within 10 degrees of the heading in "
        f"their file name. It is unpaired, so its interval errs wide. {footing(study, runs)}"
    )
    table = Table("00-headings", caption, rows)
    return Evidence(table, runs, "points of axes within 10 degrees")


def _padding(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.fit_comparison))
    pairs = [(f"{arm}, pad", f"{arm}, stretch") for arm in (BACKBONE, ships.FULL)]
    return paired(study, "00-padding", arms, pairs)


def _balanced_loss(study: Study) -> Evidence:
    pair = contests.arm_of("three_level"), contests.arm_of(contests.UNWEIGHTED_THREE_LEVEL)
    arms = baselines.board_of(study, baselines.SHIPS).runs
    quoted = dict(zip(pair, (_BY_BETA[ships.PAPER_BETA], _BY_BETA[0]), strict=True))
    return paired(study, "00-balanced-loss", arms, [pair], quoted=quoted)


def _rare_classes(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.paper_beta))
    return paired(study, "00-rare-classes", arms, [(ships.BALANCED_BACKBONE, BACKBONE)], PER_CLASS)


def _betas(study: Study) -> Evidence:
    arms = arms_of(all_runs(study, ships.beta_sweep))
    named = dict(zip(ships.BETAS, arms, strict=True))
    chosen = named[ships.PAPER_BETA]
    quoted = {named[beta]: score for beta, score in published.THREE_LEVEL_BY_BETA.items()}
    pairs = [(chosen, other) for other in arms if other != chosen]
    return paired(study, "00-betas", arms, pairs, quoted=quoted)


def _rivals(study: Study) -> Evidence:
    return _against(study, "00-three-level-rivals", methods_among(_QUOTED))


def _networks(study: Study) -> Evidence:
    rivals = [name for name in _QUOTED if name in NETWORKS]
    return _against(study, "00-three-level-networks", rivals)


def _against(study: Study, name: str, rivals: Sequence[str]) -> Evidence:
    found = against_rivals(study, name, baselines.SHIPS, "three_level", rivals, _QUOTED)
    return replace(found, quoted_on="its FGSC-23")


def _step(text: str, against: str, note: str = "") -> Claim:
    return Claim(text, _ablation, steps((ships.FULL, against)), note=note)


CLAIMS = (
    _step("The three-level model beats its backbone", BACKBONE),
    _step(
        "Crops of the ship add to the whole chip",
        "no localisation",
        "The crops also bring finer detail, and need a locator; notebook 05 scores it alone.",
    ),
    _step("The whole chip (level 1) adds to the crops", "no level 1"),
    _step("The ship's rectangle (level 2) helps", "no level 2"),
    _step("The ship's middle (level 3) helps", "no level 3"),
    Claim("The ship's middle helps most", _levels),
    Claim(
        "Grad-CAM helps to find the ship's axis",
        _headings,
        note="The paper judges the ship's location by eye; the axis is our stand-in.",
    ),
    Claim(
        "Grad-CAM's mask removes the background",
        untestable("No real ships here have outlines. Notebook 05 gives the size of the masks."),
    ),
    _step(
        "Self-calibrated convolution helps",
        "no self-calibration",
        "It starts from half of each pretrained kernel.",
    ),
    Claim("A pooling rate of 4 is best", _pooling_rates),
    Claim("Padding beats stretching", _padding),
    Claim(
        "The class-balanced loss raises top-1",
        _balanced_loss,
        note="Notebook 05 tests it on the plain backbone too.",
    ),
    Claim("The class-balanced loss raises class recall", _rare_classes, note=_ON_BACKBONE),
    Claim(
        "Accuracy falls as the imbalance grows",
        untestable("Notebook 06's subsets differ in size as well as in imbalance."),
        published=(_BY_IMBALANCE[50] - _BY_IMBALANCE[12], "ORSC-15"),
    ),
    Claim(f"A beta of {ships.PAPER_BETA} is best", _betas, note=_ON_BACKBONE),
    Claim(
        "A smaller beta suits an imbalance of 50",
        untestable("Beta is swept on the whole training part only."),
    ),
    Claim(
        "The three-level model beats its fine-grained rivals",
        _rivals,
        published=least_lead("three_level", _QUOTED, "its FGSC-23"),
        note="It has the class-balanced loss; notebook 07 also scores it without.",
    ),
    Claim(
        "The three-level model beats common CNNs",
        _networks,
        published=(_QUOTED["three_level"] - _QUOTED["resnet50"], "its FGSC-23"),
    ),
    Claim(
        "The three-level gain holds on FGSCR-42",
        on_fgscr(_ablation),
        steps((ships.FULL, BACKBONE)),
        (_ON_FGSCR[ships.FULL] - _ON_FGSCR[BACKBONE], "its FGSCR-42"),
    ),
)
