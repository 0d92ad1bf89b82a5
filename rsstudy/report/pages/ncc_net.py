"""Notebook 03: NCC-Net's ablation."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsstudy.analysis.ablation import backbones_of, compare_arms
from rsstudy.analysis.cost import count_cost
from rsstudy.analysis.intervals import accuracy, paired_difference
from rsstudy.analysis.published import NCC_DATASETS, ncc_ablation_row
from rsstudy.report.ablations import comparison_table
from rsstudy.report.access import all_runs, saved
from rsstudy.report.figures import COLOURS, Picture, draw_gains, draw_intervals, picture
from rsstudy.report.prose import (
    Reading,
    backbone_name,
    conditions,
    dataset_name,
    footing,
    or_notice,
    scale_caveat,
)
from rsstudy.report.tables import Table
from rsstudy.runs import ncc_experiments
from rsstudy.runs.job import BACKBONE
from rsstudy.runs.ncc_experiments import FULL, NCC_ARMS
from rsstudy.runs.profiles import PAPER
from rsstudy.runs.record import Run, select
from rsstudy.runs.study import Study
from rsstudy.training.settings import make_settings

_QUOTED = (
    "The paper's figures are quoted from its Table 2 for MTARSI2, with ResNet-101 as its ResNet: "
    "other data at another scale."
)
_FORMATS = {"Rate": "g", "Params (M)": ".2f", "GFLOPs": ".3f"}


@or_notice
def tuning(study: Study) -> Table | Reading:
    runs = all_runs(study, ncc_experiments.tuning_trials)
    if not runs:
        return Reading([f"The {study.profile.name} profile's settings are fixed, not tuned."])
    rows = [
        {
            "Backbone": backbone_name(record.settings["backbone"]),
            "Arm": record.arm,
            "Learning rate": record.settings["lr"],
            "Feature scale": record.settings["options"].get("feature_scale"),
            "Validation top-1": record.metrics["validation_oa"],
        }
        for record in (run.record for run in runs)
    ]
    caption = f"Trials scored on validation chips only, in percent. {conditions(study, runs)}"
    formats = {"Learning rate": "g", "Feature scale": "g"}
    return saved(study, Table("03-tuning", caption, rows, formats))


@or_notice
def ablation(study: Study) -> Table:
    runs = all_runs(study, ncc_experiments.ncc_ablation)
    rows = [
        _arm_row(select(runs, backbone=backbone), arm)
        | {"Paper top-1": quoted.top1, "Paper top-5": quoted.top5}
        for backbone in backbones_of(runs)
        for arm in NCC_ARMS
        for quoted in [ncc_ablation_row(backbone, arm)]
    ]
    caption = (
        f"Test accuracy in percent, and the paired top-1 gain over the backbone in points. "
        "Rate is the learning rate, which the CCAM arms set apart from the others. "
        f"{footing(study, runs)} {_QUOTED}"
    )
    return saved(study, Table("03-ablation", caption, rows, _FORMATS))


@or_notice
def accuracy_chart(study: Study) -> Picture:
    def draw(axes: Axes, runs: list[Run]) -> None:
        arms = [select(runs, arm=arm) for arm in NCC_ARMS]
        draw_intervals(axes, [accuracy(arm) for arm in arms], "mean and 95% interval")
        seeds = [(run.record.metrics["oa"], row) for row, arm in enumerate(arms) for run in arm]
        x, y = np.array(seeds).T
        axes.plot(
            x, y + 0.25, "|", color="0.2", markersize=7, markeredgewidth=1.2, label="one seed"
        )
        axes.set_yticks(range(len(arms)), list(NCC_ARMS))
        axes.set_xlabel("Top-1 accuracy (%)")

    return _panels(study, "Test accuracy of each arm.", draw)


@or_notice
def gain_chart(study: Study) -> Picture:
    def draw(axes: Axes, runs: list[Run]) -> None:
        steps = [step for step in compare_arms(runs) if step.against == BACKBONE]
        draw_gains(axes, [step.gain for step in steps], [step.published_gain for step in steps])
        axes.set_yticks(range(len(steps)), [step.arm for step in steps])
        axes.set_xlabel("Top-1 gain over the backbone (points)")

    return _panels(study, "What each arm adds to its backbone.", draw, _QUOTED)


@or_notice
def learning_curves(study: Study) -> Picture:
    def draw(axes: Axes, runs: list[Run]) -> None:
        for arm, colour, marker in zip(NCC_ARMS, COLOURS, "os^vDP", strict=False):
            histories = [run.record.history for run in select(runs, arm=arm)]
            scores = np.mean([[epoch["validation_oa"] for epoch in h] for h in histories], axis=0)
            axes.plot(np.arange(len(scores)) + 1, scores, color=colour, marker=marker, label=arm)
        axes.locator_params(axis="x", integer=True)
        axes.set(xlabel="Epoch", ylabel="Validation top-1 (%)")

    return _panels(study, "Validation accuracy after each epoch, averaged over seeds.", draw)


@or_notice
def comparisons(study: Study) -> Table:
    runs = all_runs(study, ncc_experiments.ncc_ablation)
    return comparison_table(study, "03-comparisons", runs, compare_arms(runs), _QUOTED)


def paper_scale_cost(study: Study) -> Table:
    n_classes = NCC_DATASETS["FAIR1M aircraft"][0]
    jobs = [job for job in ncc_experiments.ncc_ablation(PAPER) if job.settings.seed == 0]
    rows = [
        {
            "Backbone": backbone_name(job.settings.backbone),
            "Arm": job.arm,
            "Params (M)": cost.parameters / 1e6,
            "With ImageNet head (M)": (cost.parameters + cost.imagenet_head) / 1e6,
            "Paper params (M)": quoted.million_parameters,
            "GFLOPs": cost.multiply_adds / 1e9,
            "Paper GFLOPs": quoted.gflops,
        }
        for job in jobs
        for cost in [count_cost(job.settings, n_classes)]
        for quoted in [ncc_ablation_row(job.settings.backbone, job.arm)]
    ]
    caption = (
        f"Counted at the paper's scale: {jobs[0].settings.size} px and {n_classes} classes. A FLOP "
        "is one multiply-add of a convolution or matrix product. The paper's figures are quoted "
        "from its Table 2."
    )
    formats = _FORMATS | {"With ImageNet head (M)": ".2f", "Paper GFLOPs": ".2f"}
    return saved(study, Table("03-paper-scale-cost", caption, rows, formats))


@or_notice
def on_ships(study: Study) -> Table:
    runs = all_runs(study, ncc_experiments.ncc_on_ships)
    rows = [
        _arm_row(runs, arm) | {"Mean per class": accuracy(select(runs, arm=arm), per_class=True)}
        for arm in (BACKBONE, FULL)
    ]
    caption = (
        f"Accuracy on the official test part in percent, and the paired top-1 gain in points. "
        f"{footing(study, runs)} The paper did not test ships."
    )
    return saved(study, Table("03-ships", caption, rows, _FORMATS))


@or_notice
def reading(study: Study) -> Reading:
    runs = all_runs(study, ncc_experiments.ncc_ablation)
    steps = compare_arms(runs)
    paragraphs = [
        f"On {dataset_name(study, study.profile.aircraft)}, full NCC-Net changes the top-1 "
        f"accuracy of {backbone_name(step.backbone)} by {step.gain} points: {step.verdict}. The "
        f"paper reports {step.published_gain:+.1f} on MTARSI2."
        for step in steps
        if (step.arm, step.against) == (FULL, BACKBONE)
    ]
    resolved = [
        f"{step.arm} is {step.verdict} than {step.against} on {backbone_name(step.backbone)}"
        for step in steps
        if step.verdict != "unresolved"
    ]
    paragraphs.append(
        f"Allowing for their number, {len(resolved)} of {len(steps)} comparisons are resolved"
        + (f": {'; '.join(resolved)}." if resolved else ".")
    )
    return Reading([*paragraphs, *scale_caveat(study, runs)])


def _arm_row(runs: Sequence[Run], arm: str) -> dict[str, object]:
    own = select(runs, arm=arm)
    record = own[0].record
    cost = count_cost(make_settings(**record.settings), len(record.classes))
    return {
        "Backbone": backbone_name(record.settings["backbone"]),
        "Arm": arm,
        "Rate": record.settings["lr"],
        "Params (M)": cost.parameters / 1e6,
        "GFLOPs": cost.multiply_adds / 1e9,
        "Top-1": accuracy(own),
        "Top-5": accuracy(own, top=5).mean,
        "Gain": None if arm == BACKBONE else paired_difference(own, select(runs, arm=BACKBONE)),
    }


def _panels(
    study: Study, subject: str, draw_panel: Callable[[Axes, list[Run]], None], note: str = ""
) -> Picture:
    """One panel of the ablation for each backbone."""
    runs = all_runs(study, ncc_experiments.ncc_ablation)
    backbones = backbones_of(runs)

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(backbones), sharex=True, sharey=True, squeeze=False)[0]
        for axes, backbone in zip(panels, backbones, strict=True):
            draw_panel(axes, select(runs, backbone=backbone))
            axes.set_title(backbone_name(backbone))
            axes.label_outer()
        handles, labels = panels[0].get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)

    return picture(f"{subject} {conditions(study, runs)} {note}", (8.5, 3.3), draw)
