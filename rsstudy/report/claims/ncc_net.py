"""The NCC-Net paper's claims, in our words, and their evidence."""

from dataclasses import replace

from rsstudy.analysis import published
from rsstudy.analysis.claims import under_limit
from rsstudy.analysis.cost import count_cost
from rsstudy.analysis.heat_scores import RANDOM_MAP
from rsstudy.analysis.intervals import Estimate
from rsstudy.report.access import all_runs
from rsstudy.report.claims.evidence import (
    ADDED,
    HOLM,
    KEPT,
    LITTLE,
    TOP_1,
    Claim,
    Evidence,
    Source,
    against_rivals,
    judged,
    least_lead,
    steps,
    table_of,
    untestable,
    where,
)
from rsstudy.report.pages import baselines, explanations, feature_spaces, ncc_net, robustness
from rsstudy.report.prose import backbone_name, footing
from rsstudy.report.tables import Table
from rsstudy.runs import contests, ncc_experiments, stress_experiments
from rsstudy.runs.job import BACKBONE, Job
from rsstudy.runs.ncc_experiments import FULL
from rsstudy.runs.plan import Experiment
from rsstudy.runs.profiles import PAPER, Profile
from rsstudy.runs.study import Study

_NCC_NET, _BOTH = contests.arm_of("ncc_net"), ("plain", "ncc_net")
_QUOTED = {name: figures[1] for name, figures in published.NCC_COMPARISON.items()}  # on MTARSI2


def _ablation(study: Study) -> Evidence:
    runs = all_runs(study, ncc_experiments.ncc_ablation)
    subject = "{Arm} against {Against}, on {Backbone}"
    return Evidence(table_of(ncc_net.comparisons, study), runs, TOP_1, "MTARSI2", subject)


def _cost(study: Study) -> Evidence:
    n_classes, rows = published.NCC_DATASETS["FAIR1M aircraft"][0], []
    arms = {(j.settings.backbone, j.arm): j.settings for j in ncc_experiments.ncc_ablation(PAPER)}
    for backbone in PAPER.backbones:
        costs = {
            arm: count_cost(arms[backbone, arm], n_classes) for arm in (BACKBONE, "NACAM", FULL)
        }
        ours = {arm: (c.parameters + c.imagenet_head, c.multiply_adds) for arm, c in costs.items()}
        theirs = {arm: published.ncc_ablation_row(backbone, arm) for arm in costs}
        rows += [
            {"Backbone": backbone_name(backbone), "Arm": arm, "Cost": name, ADDED: added}
            | {"Paper gain": 100 * (theirs[arm][place] / theirs[BACKBONE][place] - 1)}
            | {"Verdict": under_limit(added, LITTLE)}
            for arm in ("NACAM", FULL)
            for place, name in enumerate(("parameters", "multiply-adds"))
            for added in [Estimate(100 * (ours[arm][place] / ours[BACKBONE][place] - 1), (), True)]
        ]
    caption = (
        "What NACAM and the whole NCC-Net add at the paper's scale, counted exactly. Parameters "
        f"include the unused ImageNet head, as the paper's do. We call under {LITTLE}% little. The "
        "paper's figures are quoted from its Table 2."
    )
    table = Table("00-ncc-net-cost", caption, rows)
    return Evidence(table, [], "percent added", "that backbone", "{Cost} of {Backbone}", ADDED)


def _adds_few(things: str, cost: str) -> Claim:
    note = "The table has the whole NCC-Net too."
    return Claim(f"NACAM adds few {things}", _cost, where(Arm="NACAM", Cost=cost), note=note)


def _rivals(study: Study) -> Evidence:
    rivals = [name for name in _QUOTED if name not in _BOTH]
    found = against_rivals(
        study, "00-ncc-net-rivals", baselines.AIRCRAFT, "ncc_net", rivals, _QUOTED
    )
    return replace(found, quoted_on="MTARSI2")


def _under_stress(test: str, jobs_of: Experiment) -> Source:
    def stressed(study: Study) -> Evidence:
        table = table_of(robustness.gains, study, test)
        runs = [run for run in all_runs(study, jobs_of) if run.values["method"] in _BOTH]
        subject = "{Model} against the backbone, with " + robustness.TESTS[test].wording
        return Evidence(table, runs, KEPT, "", subject, "Loses less by")

    return stressed


def _noise_jobs(profile: Profile) -> list[Job]:
    return [job for level in stress_experiments.noise_levels(profile).values() for job in level]


def _heat_maps(study: Study) -> Evidence:
    found = {
        e.arm: e for e in explanations.deletion_gains(study) if e.dataset == study.profile.aircraft
    }
    own, plain = found[_NCC_NET], found[BACKBONE]
    gain, runs = own.gains[RANDOM_MAP].minus(plain.gains[RANDOM_MAP]), [plain.run, own.run]
    caption = (
        "The confidence that a model loses with Grad-CAM's top pixels, beyond what it loses with a "
        "random map's: NCC-Net's less the backbone's, in points. It is unpaired, so its interval "
        f"errs wide. {footing(study, runs)}"
    )
    table = Table("00-heat-maps", caption, judged([(_NCC_NET, BACKBONE)], [gain]))
    return Evidence(table, runs, "points of confidence in the top pixels")


def _separation(study: Study) -> Evidence:
    scores = feature_spaces.ncc_net_separation(study)
    found = [each for each in scores if each.dataset == study.profile.aircraft]
    rows = judged([(_NCC_NET, BACKBONE)] * len(found), [each.gain for each in found])
    rows = [{"Score": each.score} | row for each, row in zip(found, rows, strict=True)]
    caption = (
        "Paired gains in the separation of classes, in the features themselves, in points out of "
        f"100. {HOLM} {footing(study, found[0].runs)}"
    )
    table = Table("00-separation", caption, rows)
    return Evidence(
        table, found[0].runs, "points of separation", "", "{Score}, {Arm} against {Against}"
    )


def _resists(text: str, test: str, jobs_of: Experiment) -> Claim:
    note = "A weaker model has less to lose, so read its lead in the table too."
    return Claim(text, _under_stress(test, jobs_of), where(Model=_NCC_NET), note=note)


def _step(text: str, *pairs: tuple[str, str], backbone: str = "") -> Claim:
    return Claim(text, _ablation, steps(*pairs, backbone=backbone))


CLAIMS = (
    _step("NCC-Net beats its ResNet backbone", (FULL, BACKBONE), backbone="ResNet"),
    _step("NCC-Net beats its MobileNetV2 backbone", (FULL, BACKBONE), backbone="MobileNet"),
    _step("Plain coordinate attention improves the backbone", ("CAM", BACKBONE)),
    _step("NACAM alone improves the backbone", ("NACAM", BACKBONE)),
    _step("NACAM beats plain coordinate attention", ("NACAM", "CAM"), (FULL, "CAM+CCAM")),
    _step("CCAM alone improves the backbone", ("CCAM", BACKBONE)),
    _step("CCAM adds to NACAM", (FULL, "NACAM")),
    Claim(
        "NCC-Net beats its fine-grained rivals",
        _rivals,
        published=least_lead("ncc_net", _QUOTED, "MTARSI2"),
    ),
    _adds_few("parameters", "parameters"),
    _adds_few("operations", "multiply-adds"),
    _resists(
        "NCC-Net resists other backgrounds (drawn chips)",
        "background",
        stress_experiments.drawn_models,
    ),
    _resists("NCC-Net resists wrong labels", "label noise", _noise_jobs),
    _resists("NCC-Net resists domain shift", "domain shift", stress_experiments.tested_models),
    Claim(
        "NCC-Net's heat maps find the evidence better",
        _heat_maps,
        note="The paper judges by eye; this score is our stand-in.",
    ),
    Claim("NCC-Net's features separate classes better", _separation),
    Claim(
        "Each CCAM map keeps to one part of an aircraft",
        untestable("No real chips here have their parts marked."),
    ),
    Claim(
        "NACAM copes better with different scales",
        untestable("The paper names no measure, nor what the scales are of."),
    ),
    Claim(
        "NACAM makes training faster and steadier",
        untestable("The paper names no measure. Notebook 03 plots the learning curves."),
    ),
    Claim(
        "The gains hold on FAIR1M and ARSI120",
        untestable("No profile trains on FAIR1M, and ARSI120 is not released."),
        published=(
            published.NCC_COMPARISON["ncc_net"][0] - published.NCC_COMPARISON["plain"][0],
            "FAIR1M",
        ),
    ),
)
