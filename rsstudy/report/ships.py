"""Tables and charts that the two ship papers' notebooks share."""

import functools
import html
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from rsstudy.analysis.ablation import Comparison
from rsstudy.analysis.cost import count_cost
from rsstudy.analysis.intervals import Estimate, accuracy, binomial
from rsstudy.analysis.latency import BATCH, milliseconds_per_chip
from rsstudy.report.access import all_runs, measured, saved
from rsstudy.report.figures import COLOURS, Picture, draw_gains, picture
from rsstudy.report.prose import Reading, conditions, footing, or_notice
from rsstudy.report.tables import Table
from rsstudy.runs.plan import Experiment
from rsstudy.runs.profiles import PAPER, PROFILES
from rsstudy.runs.record import Run, arms_of
from rsstudy.runs.study import Study
from rsstudy.training.settings import make_settings


@dataclass(frozen=True)
class PerDataset:
    shown: dict[str, Any]

    def _repr_html_(self) -> str:
        return "".join(
            (f"<h3>{html.escape(dataset)}</h3>" if len(self.shown) > 1 else "") + item._repr_html_()
            for dataset, item in self.shown.items()
        )


def on_each_dataset(show: Callable[[Study], Any]) -> Callable[[Study], PerDataset]:
    """Show a result for the profile's ships, then for each other ship dataset at hand."""

    @functools.wraps(show)
    def each(study: Study) -> PerDataset:
        studies = [study, *study.more_ships()]
        return PerDataset({one.profile.ships: or_notice(show)(one) for one in studies})

    return each


def table(
    study: Study, name: str, caption: str, rows: Sequence[dict[str, Any]], **formats: str
) -> Table:
    """A saved table. One on an optional dataset has that dataset in its name."""
    ships = study.profile.ships
    suffix = "" if ships == PROFILES[study.profile.name].ships else f"-{ships}"
    return saved(study, Table(name + suffix, caption, rows, _FORMATS | formats))


_FORMATS = {
    "Rate": "g",
    "Rate used": "g",
    "Params (M)": ".2f",
    "GFLOPs": ".2f",
    "ms per chip": ".1f",
}


def scores(runs: Sequence[Run]) -> dict[str, Any]:
    return {"Top-1": accuracy(runs), "Mean per class": accuracy(runs, per_class=True)}


def unleaked(runs: Sequence[Run]) -> dict[str, Estimate | None]:
    clean = ~runs[0].predictions.leaked
    return {"Top-1, unleaked": accuracy(runs, among=clean) if clean.any() else None}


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
    return table(study, name, caption, rows, **{"Times the backbone": ".2f"})


def comparison_table(
    study: Study, name: str, runs: Sequence[Run], steps: Sequence[Comparison], note: str
) -> Table:
    quoted = any(step.published_gain is not None for step in steps)
    rows = [
        {"Arm": step.arm, "Against": step.against, "Gain": step.gain}
        | ({"Paper gain": step.published_gain} if quoted else {})
        | {"Adjusted p": step.adjusted_p, "Verdict": step.verdict}
        for step in steps
    ]
    caption = (
        f"Paired top-1 gains in points. Verdicts use p < 0.05 after Holm's adjustment for all "
        f"{len(rows)} rows. {footing(study, runs)} {note}"
    )
    return table(study, name, caption, rows)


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
    return table(study, name, caption, rows)


def scale_caveat(study: Study, runs: Sequence[Run]) -> list[str]:
    if study.profile.name == PAPER.name:
        return []
    epochs, size = max(run.values["epochs"] for run in runs), runs[0].values["size"]
    at_most = "up to " * any(run.values["epochs"] < epochs for run in runs)
    return [
        f"These runs have {at_most}{epochs} epoch{'s' * (epochs > 1)} on a small network at "
        f"{size} px, which favours whatever learns fastest. They neither confirm nor refute a "
        "gain at the paper's scale."
    ]
