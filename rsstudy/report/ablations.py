"""Tables and charts that the papers' ablations share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis.ablation import Comparison
from rsstudy.analysis.cost import count_cost
from rsstudy.analysis.intervals import Estimate, accuracy, binomial
from rsstudy.analysis.latency import BATCH, milliseconds_per_chip
from rsstudy.report.access import all_runs, measured
from rsstudy.report.figures import COLOURS, Picture, draw_gains, picture
from rsstudy.report.per_dataset import saved_table
from rsstudy.report.prose import Reading, backbone_name, conditions, footing
from rsstudy.report.tables import Table
from rsstudy.runs.plan import Experiment
from rsstudy.runs.record import Run, arms_of
from rsstudy.runs.study import Study
from rsstudy.training.settings import make_settings


def scores(runs: Sequence[Run]) -> dict[str, Any]:
    return {"Top-1": accuracy(runs), "Mean per class": accuracy(runs, per_class=True)}


def unleaked(runs: Sequence[Run]) -> Estimate | None:
    clean = ~runs[0].predictions.leaked
    return accuracy(runs, among=clean) if clean.any() else None


def cost_table(study: Study, name: str, runs: Sequence[Run]) -> Table:
    firsts = {arm: own[0] for arm, own in arms_of(runs).items()}
    settings = {arm: make_settings(**run.record.settings) for arm, run in firsts.items()}
    n_classes = len(runs[0].record.classes)

    def take() -> dict[str, list[float]]:
        times = milliseconds_per_chip(list(settings.values()), n_classes)
        return dict(zip(settings, times, strict=True))

    timing = measured(study, "test-time", list(firsts.values()), take)
    baseline = np.array(timing.values[runs[0].record.arm])
    rows = [
        {
            "Arm": arm,
            "Params (M)": cost.parameters / 1e6,
            "GFLOPs": cost.multiply_adds / 1e9,
            "ms per chip": float(np.median(timing.values[arm])),
            "Times the backbone": float(np.median(ratios)),
            "Range over rounds": f"{ratios.min():.2f} to {ratios.max():.2f}",
        }
        for arm in settings
        for cost in [count_cost(settings[arm], n_classes)]
        for ratios in [timing.values[arm] / baseline]
    ]
    hardware = timing.hardware
    caption = (
        f"Size and test time, with any locator and its crops. Times are medians of {len(baseline)} "
        f"rounds in batches of {BATCH}, on {hardware['name']} "
        f"in {hardware['precision']}, with a thread count of {hardware['threads']}. "
        f"{conditions(study, runs)}"
    )
    return saved_table(study, name, caption, rows, **{"Times the backbone": ".2f"})


def comparison_table(
    study: Study, name: str, runs: Sequence[Run], steps: Sequence[Comparison], note: str
) -> Table:
    quoted = any(step.published_gain is not None for step in steps)
    several = len({step.backbone for step in steps}) > 1
    rows = [
        ({"Backbone": backbone_name(step.backbone)} if several else {})
        | {"Arm": step.arm, "Against": step.against, "Gain": step.gain}
        | ({"Paper gain": step.published_gain} if quoted else {})
        | {"Adjusted p": step.adjusted_p, "Verdict": step.verdict}
        for step in steps
    ]
    caption = (
        f"Paired top-1 gains in points. Verdicts use p < 0.05 after Holm's adjustment for all "
        f"{len(rows)} rows. {footing(study, runs)} {note}"
    )
    return saved_table(study, name, caption, rows)


def gain_chart(
    study: Study, runs: Sequence[Run], steps: Sequence[Comparison], note: str
) -> Picture:
    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        draw_gains(axes, [step.gain for step in steps], [step.published_gain for step in steps])
        axes.set_yticks(range(len(steps)), [f"{s.arm}  vs  {s.against}" for s in steps])
        axes.set_xlabel("Top-1 gain (points)")
        figure.legend(loc="outside lower center", ncols=2, frameon=False)

    caption = f"What each step adds. {conditions(study, runs)} {note}"
    return picture(caption, (8.5, 1.1 + 0.34 * len(steps)), draw)


def learning_curves(study: Study, runs: Sequence[Run]) -> Picture:
    def draw(figure: Figure) -> None:
        panels = {
            "validation_loss": "Validation cross-entropy",
            "validation_oa": "Validation top-1 (%)",
        }
        for axes, (key, label) in zip(figure.subplots(1, 2), panels.items(), strict=True):
            styles = zip(arms_of(runs).items(), COLOURS, "os^vDPX<>", strict=False)
            for (arm, own), colour, marker in styles:
                means = np.mean([[epoch[key] for epoch in run.record.history] for run in own], 0)
                axes.plot(np.arange(len(means)) + 1, means, color=colour, marker=marker, label=arm)
            axes.locator_params(axis="x", integer=True)
            axes.set(xlabel="Epoch", ylabel=label)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)

    return picture(f"Each epoch, averaged over seeds. {conditions(study, runs)}", (9, 3.4), draw)


def tuning_table(study: Study, name: str, trials: Experiment, tuned: Experiment) -> Table | Reading:
    runs = all_runs(study, trials)
    if not runs:
        return Reading([f"The {study.profile.name} profile's settings are fixed, not tuned."])
    chips = runs[0].record.split_sizes["validation"]
    used = {job.arm: job.settings.lr for job in study.jobs(tuned)}
    rows = [
        {"Arm": arm}
        | {
            f"Rate {run.values['lr']:g}": binomial(run.record.metrics["validation_oa"], chips)
            for run in own
        }
        | {"Rate used": used[arm]}
        for arm, own in arms_of(runs).items()
    ]
    caption = (
        f"Top-1 in percent with 95% intervals, on the {chips} validation chips, by "
        f"learning rate. A method's arms all use one rate. {conditions(study, runs)}"
    )
    return saved_table(study, name, caption, rows)
