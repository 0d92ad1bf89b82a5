"""Notebook 10: how far our own recipe gets on two cores, and what each ingredient gives."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis import published
from rsstudy.analysis.intervals import (
    Estimate,
    accuracy,
    adjusted_gains,
    estimate,
    paired_difference,
)
from rsstudy.analysis.probing import Probe
from rsstudy.data.corruptions import grey
from rsstudy.methods.presets import PRESETS
from rsstudy.report.ablations import unleaked
from rsstudy.report.access import all_runs, measured, saved, split_of
from rsstudy.report.figures import Picture, picture
from rsstudy.report.frontier_plot import draw_points, label_points
from rsstudy.report.pages.baselines import SHIPS, board_of
from rsstudy.report.prose import (
    Reading,
    backbone_name,
    conditions,
    dataset_name,
    network_name,
    or_notice,
)
from rsstudy.report.tables import Table
from rsstudy.runs import ncc_experiments, plan, recipes, search
from rsstudy.runs.job import Job
from rsstudy.runs.record import Run, arms_of
from rsstudy.runs.study import Study
from rsstudy.training.loop import best_epoch

GOAL = 95.0  # top-1 on FGSC-23
PLAIN = "Plain backbone"
_PRESET_ARMS = [recipes.arm_of(preset) for preset in PRESETS]


def final_runs(study: Study) -> list[Run]:
    """The seeds of the slowest preset that the profile trains on ships."""
    return [*arms_of(all_runs(study, recipes.on_ships)).values()][-1]


@or_notice
def reading(study: Study) -> Reading:
    arms, runs = arms_of(all_runs(study, recipes.on_ships)), final_runs(study)
    top1, dataset = accuracy(runs), runs[0].values["dataset"]
    plain = all_runs(study, ncc_experiments.plain_on_ships)
    aligning = paired_difference(arms[recipes.UNFLIPPED], arms[recipes.UNTURNED])
    paragraphs = [
        f"On {dataset_name(study, dataset)}, our recipe ({runs[0].record.arm}) scores {top1} "
        f"percent after {_seconds(runs):,.0f} s of training. The plain backbone scores "
        f"{accuracy(plain)} after {_seconds(plain):,.0f} s. A strip along each hull gives a small "
        f"network {aligning} points over a stretched square of as many pixels."
    ]
    if dataset == published.RECORD_DATASET:
        gap = top1.mean - GOAL
        paragraphs.append(
            f"That is {abs(gap):.1f} points {'short of' if gap < 0 else 'above'} our goal of "
            f"{GOAL:g}. The best published figure that we know is about {published.RECORD_TOP_1} "
            f"(quoted), from large models on GPUs. Our mean per class is "
            f"{accuracy(runs, per_class=True)}, against P2Net's quoted {published.P2NET_PER_CLASS}."
        )
    return Reading(paragraphs)


@or_notice
def results(study: Study) -> Table:
    for experiment in (recipes.on_ships, ncc_experiments.plain_on_ships):
        all_runs(study, experiment)
    jobs = study.jobs(recipes.on_ships)
    arms = {PLAIN: study.jobs(ncc_experiments.plain_on_ships)}
    arms |= {arm: own for arm in _PRESET_ARMS if (own := [job for job in jobs if job.arm == arm])}
    rows, every_run = [], []
    for arm, own in arms.items():
        runs = study.run(own)
        rows.append(
            _described(arm, runs)
            | {
                "Top-1": accuracy(runs),
                "Without leaked chips": unleaked(runs),
                "In greyscale": _in_greyscale(study, own, runs),
                "Mean per class": accuracy(runs, per_class=True),
                "Training (s)": round(_seconds(runs)),
            }
        )
        every_run += runs
    machine = max((run.record.hardware for run in runs), key=lambda each: int(each["threads"]))
    caption = (
        "Test accuracy in percent. Greyscale is the same models on test chips without colour. "
        f"Times are for {machine['name']} with threads={machine['threads']}, without reading the "
        f"files. {_footing(study, every_run)}"
    )
    return saved(study, Table("10-results", caption, rows))


@or_notice
def ablation(study: Study, on_aircraft: bool = False) -> Table:
    """Each arm against the one before it, on the seeds that they share."""
    runs = all_runs(study, recipes.on_aircraft if on_aircraft else recipes.on_ships)
    arms = arms_of(runs)
    steps = [arm for arm in arms if arm != recipes.LONGER]  # which is a side branch
    rivals = {arm: before for before, arm in pairwise(steps)}
    rivals |= {arm: recipes.arm_of("default") for arm in arms if arm not in steps}
    points = {
        arm: paired_difference(arms[arm][: len(arms[rival])], arms[rival][: len(arms[arm])])
        for arm, rival in rivals.items()
    }
    gains = adjusted_gains(points, rivals)
    rows = [
        _described(arm, own)
        | {
            "Top-1": accuracy(own),
            "Mean per class": accuracy(own, per_class=True),
            "Against": gain and gain.against,
            "Gain": gain and gain.points,
            "Verdict": gain and gain.verdict,
        }
        for arm, own in arms.items()
        for gain in [gains.get(arm)]
    ]
    caption = (
        "What each step gives, in test percent. Gains pair the seeds that two rows share, and "
        "verdicts allow for their number. Presets average over flips. From fast to default, the "
        f"network, size and length change, and it jitters its views. {_footing(study, runs)}"
    )
    name = "10-ablation-aircraft" if on_aircraft else "10-ablation-ships"
    return saved(study, Table(name, caption, rows))


@or_notice
def trials(study: Study) -> Table:
    runs = all_runs(study, search.trials)
    rows = [
        {
            "Question": question,
            "Trial": name,
            "Data": run.values["dataset"],
            "Network": network_name(run.values),
            "Epochs": run.values["epochs"],
            "Validation top-1": best["validation_oa"],
            "Validation loss": best["validation_loss"],
        }
        for run in runs
        for question, _, name in [run.record.arm.partition(": ")]
        for best in [best_epoch(run.record.history)]
    ]
    chips = runs[0].record.split_sizes["validation"]
    caption = (
        f"Every configuration tried, each as a change to {search.START}. On the ships' {chips} "
        f"validation chips, an accuracy's standard error is up to {50 / chips**0.5:.1f} points. "
        f"The starting point: {conditions(study, runs[:1])}"
    )
    return saved(study, Table("10-trials", caption, rows, {"Validation loss": ".3f"}))


@or_notice
def tally(study: Study) -> Reading:
    """How often the ships' test chips have been scored."""
    scored = {
        job.settings.model_dump_json(exclude={"seed"})
        for job in map(study.tuned, study.planned(*plan.ALL))
        if job.settings.dataset == study.profile.ships and not job.settings.trial
    }
    steps = len(arms_of(all_runs(study, recipes.on_ships)))
    text = (
        f"This notebook scores {steps} recipes on the test chips of "
        f"{dataset_name(study, study.profile.ships)}, and shows them all. The whole study scores "
        f"{len(scored)} there, counting every arm and stress test."
    )
    if study.profile.ships == published.RECORD_DATASET:
        text += (
            " Five more have no record: a first trial of a padded square and of an aligned strip, "
            "each with and without flips, and one run of train with the plain method. The presets "
            f"were revised once after meeting the test chips: the row '{recipes.LONGER}' was to be "
            "the best, but did no better on validation chips than a shorter trial."
        )
    return Reading([text])


@or_notice
def time_chart(study: Study) -> Picture:
    board = board_of(study, SHIPS)
    arms, seconds = dict(board.runs), {arm: board.training_seconds(arm) for arm in board.runs}
    for arm, runs in arms_of(all_runs(study, ncc_experiments.ncc_on_ships)).items():
        arms[f"{arm}, {runs[0].values['size']} px"] = runs
    ours = arms_of(all_runs(study, recipes.on_ships))
    arms |= {arm: ours[arm] for arm in _PRESET_ARMS if arm in ours}
    points = {
        arm: (seconds.get(arm, _seconds(runs)), round(accuracy(runs).mean, 6))
        for arm, runs in arms.items()
    }

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        draw_points(axes, arms, points)
        axes.set(xlabel="Training time (s)", ylabel="Top-1 (%)")
        if study.profile.ships == published.RECORD_DATASET:
            axes.axhline(
                published.RECORD_TOP_1, color="0.4", ls=":", label="best published, quoted"
            )
        figure.legend(loc="outside lower center", ncols=4)
        figure.draw_without_rendering()
        label_points(axes, points)

    caption = (
        "Accuracy against training time, with 95% intervals: the presets, notebook 03's two models "
        "and every entry of notebook 07. Those entries share a short schedule at a small size, so "
        "the chart shows what each run buys, not each method's limit. "
        f"{dataset_name(study, study.profile.ships)}; {study.profile.name} profile."
    )
    return picture(caption, (9, 7), draw)


def _described(arm: str, runs: Sequence[Run]) -> dict[str, Any]:
    values = runs[0].values
    network, side = backbone_name(values["backbone"]), values.get("side", values["size"])
    epochs = f"{values['epochs']} epoch{'s' * (values['epochs'] > 1)}"
    return {"Recipe": f"{arm} ({network}, {side} px squared, {epochs})", "Seeds": len(runs)}


def _footing(study: Study, runs: Sequence[Run]) -> str:
    values = runs[0].values
    return (
        f"{dataset_name(study, values['dataset'])}; {values['protocol']} split; "
        f"{study.profile.name} profile. Brackets are 95% intervals over groups of test chips, and "
        "over seeds where there are several."
    )


def _seconds(runs: Sequence[Run]) -> float:
    """Of the seeds with the most threads, since the others shared the machine."""
    most = max(int(run.record.hardware["threads"]) for run in runs)
    alone = [run.record.train_seconds for run in runs if run.record.hardware["threads"] == most]
    return float(np.mean(alone))


def _in_greyscale(study: Study, jobs: Sequence[Job], runs: Sequence[Run]) -> Estimate:
    def take() -> dict[str, list[float]]:
        split = split_of(study, jobs[0].settings.dataset, jobs[0].settings.protocol)
        hits = {}
        for job in jobs:
            probe = Probe(study.model(job), job.settings, flips=True)
            logits = probe.logits(grey(split.chips.image(row)) for row in split.test)
            right = logits.argmax(axis=1) == split.chips.labels[split.test]
            hits[f"seed {job.settings.seed}"] = right.astype(float).tolist()
        return hits

    hits = measured(study, "greyscale", runs, take).values
    return estimate(np.array(list(hits.values())), runs[0].predictions.groups)
