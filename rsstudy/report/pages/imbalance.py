"""Notebook 06: class imbalance, and augmenting before the split."""

from collections import Counter

import numpy as np
import torch
from matplotlib.figure import Figure

from rsstudy.analysis import published
from rsstudy.analysis.ablation import Comparison, compare_steps
from rsstudy.analysis.intervals import accuracy, paired_difference
from rsstudy.data.imbalance import thinned_counts
from rsstudy.nn import ClassBalancedLoss, effective_number
from rsstudy.report import ablations
from rsstudy.report.access import all_runs, summary_of
from rsstudy.report.figures import COLOURS, Picture, picture
from rsstudy.report.pages.three_level import QUOTED
from rsstudy.report.per_dataset import on_each_dataset, saved_table
from rsstudy.report.prose import (
    Reading,
    conditions,
    dataset_name,
    footing,
    scale_caveat,
    seed_count,
)
from rsstudy.report.tables import Table
from rsstudy.runs import ship_experiments as experiments
from rsstudy.runs.record import Run, select
from rsstudy.runs.ship_experiments import (
    BETA_BY_IMBALANCE,
    BETAS,
    CLASS_BALANCED,
    LEAK_ARMS,
    PAPER_BETA,
    UNWEIGHTED,
    remedies,
    remedy_arm,
)
from rsstudy.runs.study import Study

_QUOTED = f"{QUOTED} They are the top-1 of its three-level model."


@on_each_dataset
def reading(study: Study) -> Reading:
    both = all_runs(study, experiments.paper_beta)
    weighted, plain = (select(both, class_balance=beta) for beta in (PAPER_BETA, 0))
    quoted = published.THREE_LEVEL_BY_BETA
    honest, leaky = _leak_arms(study)
    return Reading(
        [
            f"On {dataset_name(study, study.profile.ships)}, the class-balanced loss at the "
            f"paper's beta of {PAPER_BETA} changes the backbone's top-1 accuracy by "
            f"{paired_difference(weighted, plain)} points, and its mean per-class accuracy by "
            f"{paired_difference(weighted, plain, per_class=True)}, {_seeds(both)}. The paper "
            f"reports a top-1 gain of {quoted[PAPER_BETA] - quoted[0]:+.1f} on ORSC-15, for its "
            "three-level model.",
            "Doubling the chips before the split, not after it, changes the reported accuracy by "
            f"{accuracy(leaky).minus(accuracy(honest))} points, {_seeds(leaky)}.",
            *scale_caveat(study, both),
        ]
    )


@on_each_dataset
def remedy_reading(study: Study) -> Reading:
    runs = all_runs(study, experiments.imbalance_factors)
    verdicts = Counter(step.verdict for step in _remedy_steps(runs))
    return Reading(
        [
            f"In mean per-class accuracy, {_seeds(runs)}, a remedy beats plain cross-entropy in "
            f"{verdicts['better']} of {verdicts.total()} cases and loses in {verdicts['worse']}. "
            "Any others are unresolved."
        ]
    )


@on_each_dataset
def effective_numbers(study: Study) -> Picture:
    counts = _training_counts(study)
    counts = np.sort(counts[counts > 0])
    sizes = torch.logspace(0, 4, 100)

    def draw(figure: Figure) -> None:
        curve, weights = figure.subplots(1, 2)
        for beta, colour in zip(BETAS, COLOURS, strict=False):
            curve.loglog(sizes, effective_number(sizes, beta), color=colour, label=f"β = {beta}")
            own = ClassBalancedLoss(counts.tolist(), beta).weights
            weights.semilogx(counts, own, ".-", color=colour)
        curve.axvspan(counts[0], counts[-1], color="0.9", zorder=0, label="these classes")
        curve.set(xlabel="Training chips in a class", ylabel="Effective number")
        weights.set(xlabel="Training chips in a class", ylabel="Weight in the loss")
        for axis in (curve.xaxis, curve.yaxis, weights.xaxis):
            axis.set_major_formatter("{x:,.0f}")
            axis.set_minor_formatter("")
        weights.set_xticks(
            ticks := np.geomspace(counts[0], counts[-1], 4).round(), ticks.astype(int)
        )
        figure.legend(loc="outside lower center", ncols=len(BETAS) + 1, frameon=False)

    name = dataset_name(study, study.profile.ships)
    return picture(f"The effective number, and the weights that it gives {name}.", (8.5, 3.4), draw)


@on_each_dataset
def betas(study: Study) -> Table:
    runs = all_runs(study, experiments.beta_sweep)
    plain = select(runs, class_balance=0)
    rows = [
        {"Beta": beta}
        | ablations.scores(own)
        | {
            "Top-1 gain": paired_difference(own, plain) if beta else None,
            "Per-class gain": paired_difference(own, plain, per_class=True) if beta else None,
            "Paper": published.THREE_LEVEL_BY_BETA.get(beta),
        }
        for beta in BETAS
        for own in [select(runs, class_balance=beta)]
    ]
    caption = (
        "The plain backbone's test accuracy in percent, and paired gains over a beta of 0, "
        f"which is plain cross-entropy. {footing(study, runs)} {_QUOTED}"
    )
    return saved_table(study, "06-betas", caption, rows, Beta="g", Paper=".2f")


@on_each_dataset
def beta_chart(study: Study) -> Picture:
    runs = all_runs(study, experiments.beta_sweep)
    scores = [ablations.scores(select(runs, class_balance=beta)) for beta in BETAS]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for name, colour, shift in zip(scores[0], COLOURS, (-0.05, 0.05), strict=False):
            places, own = np.arange(len(BETAS)) + shift, [score[name] for score in scores]
            axes.vlines(places, [e.low for e in own], [e.high for e in own], color=colour)
            axes.plot(places, [e.mean for e in own], "o-", color=colour, label=name)
        axes.set_xticks(range(len(BETAS)), map(str, BETAS))
        axes.set(xlabel="β", ylabel="Test accuracy (%)")
        figure.legend(loc="outside lower center", ncols=2, frameon=False)

    return picture(
        f"Accuracy by beta, with 95% intervals. {conditions(study, runs)}", (7, 3.3), draw
    )


@on_each_dataset
def subset_counts(study: Study) -> Picture:
    all_runs(study, experiments.imbalance_factors)  # or the reason that there are no subsets
    counts = _training_counts(study)
    order = np.argsort(counts, kind="stable")
    names = summary_of(study, study.profile.ships).classes

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, len(BETA_BY_IMBALANCE), sharex=True, sharey=True)
        for axes, factor in zip(panels, BETA_BY_IMBALANCE, strict=True):
            kept, rows = thinned_counts(counts, factor), np.arange(len(order))
            axes.barh(rows, counts[order], color="0.88")
            axes.bar_label(axes.barh(rows, kept[order], color=COLOURS[0]), padding=2, fontsize=7)
            axes.set_yticks(rows, [names[index] for index in order])
            axes.set(title=f"Factor {factor}: {kept.sum():,} chips", xlabel="Training chips")
            axes.set(xlim=(0, 1.12 * counts.max()), ylim=(-0.6, len(order) - 0.4))
            axes.grid(axis="y", visible=False)

    name = dataset_name(study, study.profile.ships)
    caption = (
        f"Training subsets of {name}. The whole training part, in grey, has a factor of "
        f"{counts.max() / counts[counts > 0].min():.0f}."
    )
    return picture(caption, (9, 1.1 + 0.19 * len(order)), draw)


@on_each_dataset
def factors(study: Study) -> Table:
    runs = all_runs(study, experiments.imbalance_factors)
    steps = {step.arm: step for step in _remedy_steps(runs)}
    rows = [
        {"Factor": factor, "Chips": own[0].record.split_sizes["train"], "Remedy": remedy}
        | ablations.scores(own)
        | {"Per-class gain": step and step.gain, "Verdict": step and step.verdict}
        | {
            "Paper": published.THREE_LEVEL_BY_IMBALANCE[factor]
            if remedy == CLASS_BALANCED
            else None
        }
        for factor in BETA_BY_IMBALANCE
        for remedy in remedies(factor)
        for arm in [remedy_arm(factor, remedy)]
        for own, step in [(select(runs, arm=arm), steps.get(arm))]
    ]
    caption = (
        "The plain backbone's test accuracy in percent. Gains in mean per-class accuracy are "
        f"paired with cross-entropy at the same factor, and verdicts allow for all {len(steps)} "
        "by Holm's adjustment. Beta is the paper's: "
        f"{', '.join(map(str, BETA_BY_IMBALANCE.values()))}. {footing(study, runs)} "
        f"{_QUOTED}"
    )
    return saved_table(study, "06-factors", caption, rows, Paper=".2f")


@on_each_dataset
def leakage(study: Study) -> Table:
    honest, leaky = _leak_arms(study)
    rows = [
        {
            "Protocol": runs[0].values["protocol"],
            "Test chips": len(copied),
            "With a copy outside": int(copied.sum()),
            "Top-1": accuracy(runs),
            "Top-1 without those": None if copied.all() else accuracy(runs, among=~copied),
            "Inflation": accuracy(runs).minus(accuracy(honest)) if runs is leaky else None,
        }
        for runs in (honest, leaky)
        for copied in [runs[0].predictions.copied]
    ]
    caption = (
        "A demonstration of leakage, not a result to compare with others. Each chip gets a mirror "
        "image, and a random fifth is held out: before the mirroring under split_first, after it "
        f"under augmented_first. Their test chips differ. {footing(study, honest + leaky)}"
    )
    return saved_table(study, "06-leakage", caption, rows)


def _training_counts(study: Study) -> np.ndarray:
    protocol = study.jobs(experiments.imbalance_factors)[0].settings.protocol
    return np.array(summary_of(study, study.profile.ships).splits[protocol].train)


def _remedy_steps(runs: list[Run]) -> list[Comparison]:
    steps = [
        (remedy_arm(factor, remedy), remedy_arm(factor, UNWEIGHTED))
        for factor in BETA_BY_IMBALANCE
        for remedy in remedies(factor)
        if remedy != UNWEIGHTED
    ]
    return compare_steps(runs, steps, per_class=True)


def _leak_arms(study: Study) -> list[list[Run]]:
    runs = all_runs(study, experiments.leak_demonstration)
    return [select(runs, protocol=protocol) for protocol in LEAK_ARMS]


def _seeds(runs: list[Run]) -> str:
    count = seed_count(runs)
    return "with one seed" if count == 1 else f"over {count} seeds"
