"""Notebook 04: LVAM and its graph network."""

from typing import cast

import numpy as np
import torch.nn.functional as F

from rsstudy.analysis.ablation import LVAM_STEPS, compare_steps
from rsstudy.analysis.attention import attention_weights, fixation
from rsstudy.analysis.intervals import Estimate, binomial, estimate, paired_difference
from rsstudy.data.splits import Split
from rsstudy.methods.lvam_gcn import LVAMGraph
from rsstudy.report import ablations, classes
from rsstudy.report.access import all_runs, measured, shown_test_chips, split_of
from rsstudy.report.figures import Picture, heated
from rsstudy.report.mosaic import Tile, mosaic
from rsstudy.report.per_dataset import on_each_dataset, saved_table
from rsstudy.report.prose import Reading, conditions, dataset_name, footing, or_notice, scale_caveat
from rsstudy.report.tables import Table
from rsstudy.runs.job import BACKBONE, Job
from rsstudy.runs.record import Run, arms_of, select
from rsstudy.runs.ship_experiments import (
    LVAM_FULL,
    lvam_ablation,
    lvam_decorrelation,
    lvam_longer,
    lvam_pictured,
    lvam_trials,
)
from rsstudy.runs.study import Study

_UNQUOTED = "The method is a reconstruction, and our copy of the paper has no figures to quote."
_SHOWN_CHANNELS = 8


@on_each_dataset
def reading(study: Study) -> Reading:
    runs = all_runs(study, lvam_ablation)
    full, attention, layer, edges = (
        f"{step.gain} points ({step.verdict})" for step in compare_steps(runs, LVAM_STEPS)
    )
    (job,), (run,) = study.jobs(lvam_pictured), all_runs(study, lvam_pictured)
    stays_put = _stays_put(_fixation(study, job, run))
    return Reading(
        [
            f"On {dataset_name(study, study.profile.ships)}, our reconstruction of LVAM with its "
            f"graph changes the backbone's top-1 accuracy by {full}.",
            f"LVAM alone changes it by {attention}. The graph layer then adds {layer}. Its edges, "
            f"against the same layer without them, add {edges}.",
            f"An attention channel peaks in its own usual cell of the map in {stays_put} percent "
            "of cases, wherever the ship lies.",
            *scale_caveat(study, runs),
        ]
    )


@on_each_dataset
def ablation(study: Study) -> Table:
    runs = all_runs(study, lvam_ablation)
    arms = arms_of(runs)
    rows = [
        {"Arm": arm, "Rate": own[0].values["lr"]}
        | ablations.scores(own)
        | {"Top-1, unleaked": ablations.unleaked(own)}
        | {"Gain": None if arm == BACKBONE else paired_difference(own, arms[BACKBONE])}
        for arm, own in arms.items()
    ]
    caption = (
        "Test accuracy in percent, and the paired top-1 gain over the backbone in points. "
        f"{footing(study, runs)} {_UNQUOTED}"
    )
    return saved_table(study, "04-ablation", caption, rows)


@on_each_dataset
def comparisons(study: Study) -> Table:
    runs = all_runs(study, lvam_ablation)
    steps = compare_steps(runs, LVAM_STEPS)
    return ablations.comparison_table(study, "04-comparisons", runs, steps, _UNQUOTED)


@on_each_dataset
def gain_chart(study: Study) -> Picture:
    runs = all_runs(study, lvam_ablation)
    return ablations.gain_chart(study, runs, compare_steps(runs, LVAM_STEPS), "")


@on_each_dataset
def cost(study: Study) -> Table:
    return ablations.cost_table(study, "04-cost", all_runs(study, lvam_ablation))


@on_each_dataset
def recall(study: Study) -> Table:
    arms = arms_of(all_runs(study, lvam_ablation))
    return classes.recall_table(study, "04-recall", arms[LVAM_FULL], arms[BACKBONE])


@on_each_dataset
def confusion(study: Study) -> Picture:
    arms = arms_of(all_runs(study, lvam_ablation))
    return classes.confusion_matrices(study, arms[BACKBONE], arms[LVAM_FULL])


@on_each_dataset
def attention(study: Study) -> Picture:
    (job,) = study.jobs(lvam_pictured)
    split = split_of(study, job.settings.dataset, job.settings.protocol)
    return channel_sheet(study, job, split, shown_test_chips(split))


def channel_sheet(study: Study, job: Job, split: Split, rows: np.ndarray) -> Picture:
    settings = job.settings
    pixels = split.chips.pixels(settings.size, settings.fit)[rows]
    weights = attention_weights(cast(LVAMGraph, study.model(job)), pixels)[:, :_SHOWN_CHANNELS]

    tiles: list[list[Tile]] = []
    for row, channels in zip(rows, weights, strict=True):
        chip = split.chips.square(row, fit=settings.fit)
        heats = F.interpolate(channels[None], chip.shape[:2], mode="bilinear")[0].numpy()
        name = split.chips.classes[split.chips.labels[row]]
        tiles.append([(chip, name), *((heated(chip, heat), "") for heat in heats)])
    caption = (
        f"Attention channels on their {weights.shape[2]} by {weights.shape[3]} map, each scaled "
        "to its own peak, over test chips drawn by a fixed seed. "
        f"{conditions(study, study.run([job]))}"
    )
    return mosaic(caption, ["Chip", *(f"Channel {n + 1}" for n in range(weights.shape[1]))], tiles)


@on_each_dataset
def attention_places(study: Study) -> Table:
    runs, rows = all_runs(study, lvam_decorrelation), []
    for job, run in zip(study.jobs(lvam_decorrelation), runs, strict=True):
        values = _fixation(study, job, run)
        rows.append(
            {
                "Arm": job.arm,
                "Weight at the peak": estimate(
                    np.array([values["peak"]]), np.array(values["group"])
                ),
                "Peak in its usual cell": _stays_put(values),
            }
            | ablations.scores([run])
        )
    caption = (
        "On validation chips, the percent of a channel's weight that lies in one cell, and how "
        "often that is the channel's commonest cell; then test accuracy. A channel that followed "
        f"a part would move with the ship. {footing(study, runs)}"
    )
    return saved_table(study, "04-attention", caption, rows)


@or_notice
def tuning(study: Study) -> Table | Reading:
    return ablations.tuning_table(study, "04-tuning", lvam_trials, lvam_ablation)


@on_each_dataset
def learning_curves(study: Study) -> Picture:
    return ablations.learning_curves(study, all_runs(study, lvam_ablation))


@or_notice
def schedules(study: Study) -> Table:
    longer = all_runs(study, lvam_longer)
    usual = select(all_runs(study, lvam_ablation), seed=0)
    runs = [*usual, *longer]
    rows = [
        {
            "Arm": run.record.arm,
            "Epochs": run.values["epochs"],
            "Training cross-entropy": last["loss_ce"],
            "Channel correlation": last.get("loss_decorrelation"),
            "Validation cross-entropy": last["validation_loss"],
            "Validation top-1": binomial(
                last["validation_oa"], run.record.split_sizes["validation"]
            ),
        }
        for run in runs
        for last in [run.record.history[-1]]
    ]
    caption = (
        "The last epoch of each run. Channel correlation is the decorrelation loss: at its default "
        "weight, 1 where all channels pool the same feature and 0 where they are unrelated. "
        f"{conditions(study, runs)} Brackets are 95% intervals over single validation chips."
    )
    formats = dict.fromkeys(list(rows[0])[2:5], ".2f")
    return saved_table(study, "04-schedules", caption, rows, **formats)


def _fixation(study: Study, job: Job, run: Run) -> dict[str, list[float]]:
    def take() -> dict[str, list[float]]:
        split = split_of(study, job.settings.dataset, job.settings.protocol)
        pixels = split.chips.pixels(job.settings.size, job.settings.fit)[split.validation]
        weights = attention_weights(cast(LVAMGraph, study.model(job)), pixels)
        return fixation(weights) | {"group": split.chips.groups[split.validation].tolist()}

    return measured(study, "attention", [run], take).values


def _stays_put(values: dict[str, list[float]]) -> Estimate:
    return estimate(np.array([values["usual"]]), np.array(values["group"]))
