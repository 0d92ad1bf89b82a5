"""Notebook 05: three-level crops and self-calibrated convolution."""

import numpy as np

from rsstudy.analysis import published
from rsstudy.analysis.ablation import THREE_LEVEL_STEPS, Comparison, compare_steps
from rsstudy.analysis.intervals import accuracy, estimate, paired_difference
from rsstudy.analysis.warm_start import STARTS, probe_hits
from rsstudy.report import ablations, classes
from rsstudy.report.access import all_runs, measured, split_of
from rsstudy.report.figures import Picture
from rsstudy.report.per_dataset import on_each_dataset, saved_table
from rsstudy.report.prose import Reading, dataset_name, footing, or_notice, scale_caveat
from rsstudy.report.tables import Table
from rsstudy.runs import ship_experiments as experiments
from rsstudy.runs.job import BACKBONE, Job, distinct
from rsstudy.runs.record import Run, arms_of, select
from rsstudy.runs.ship_experiments import BALANCED_BACKBONE, FULL, WHOLE_CHIPS
from rsstudy.runs.study import Study

QUOTED = "The paper's figures are quoted for its own ORSC-15, with ResNet-50: other data and scale."
_PAPER = {"Paper": ".2f", "Paper, its version": ".2f"}


@on_each_dataset
def reading(study: Study) -> Reading:
    runs = all_runs(study, experiments.three_level_ablation)
    steps = {step.against: step for step in _steps(runs) if step.arm == FULL}
    locators = locators_of(study)
    locator = locators[0].values

    def gain(against: str) -> str:
        return f"{steps[against].gain} points ({steps[against].verdict})"

    return Reading(
        [
            f"On {dataset_name(study, study.profile.ships)}, the full three-level model changes "
            f"the backbone's top-1 accuracy by {gain(BACKBONE)}. The paper reports "
            f"{steps[BACKBONE].published_gain:+.1f} on ORSC-15. Against a backbone with the same "
            f"class-balanced loss, the change is {gain(BALANCED_BACKBONE)}.",
            f"The crops, against three branches on the whole chip, add {gain(WHOLE_CHIPS)}. "
            f"Self-calibration adds {gain('no self-calibration')}.",
            f"The crops come from {locator['size']} px chips, so they bring finer detail as well "
            "as a position. The locator, which is the plain backbone on those chips after "
            f"{locator['epochs']} epochs, scores {accuracy(locators)} by itself, against the full "
            f"model's {accuracy(select(runs, arm=FULL))}.",
            *scale_caveat(study, runs),
        ]
    )


@on_each_dataset
def ablation(study: Study) -> Table:
    runs = all_runs(study, experiments.three_level_ablation)
    locators = locators_of(study)
    arms = arms_of(runs) | {"the locator alone": locators}
    theirs = published.THREE_LEVEL_ON.get(study.profile.ships, {})
    rows = [
        {"Arm": arm, "Rate": own[0].values["lr"]}
        | ablations.scores(own)
        | {"Top-1, unleaked": ablations.unleaked(own)}
        | {"Paper": published.THREE_LEVEL_ABLATION.get(arm)}
        | ({"Paper, its version": theirs.get(arm)} if theirs else {})
        for arm, own in arms.items()
    ]
    locator = locators[0].values
    seeds = ", ".join(dict.fromkeys(str(run.values["seed"]) for run in locators))
    caption = (
        "Test accuracy in percent. Every arm but the backbone has the class-balanced loss. "
        f"{footing(study, runs)} The locator is no arm: it is the backbone after "
        f"{locator['epochs']} epochs at {locator['size']} px (seed {seeds}). {QUOTED}"
        + (" Its version of this dataset has fewer classes and another split." if theirs else "")
    )
    return saved_table(study, "05-ablation", caption, rows, **_PAPER)


@on_each_dataset
def comparisons(study: Study) -> Table:
    runs = all_runs(study, experiments.three_level_ablation)
    return ablations.comparison_table(study, "05-comparisons", runs, _steps(runs), QUOTED)


@on_each_dataset
def gain_chart(study: Study) -> Picture:
    runs = all_runs(study, experiments.three_level_ablation)
    return ablations.gain_chart(study, runs, _steps(runs), QUOTED)


@on_each_dataset
def cost(study: Study) -> Table:
    runs = all_runs(study, experiments.three_level_ablation)
    shown = [run for arm in (BACKBONE, FULL, WHOLE_CHIPS) for run in select(runs, arm=arm)]
    return ablations.cost_table(study, "05-cost", shown)


@on_each_dataset
def warm_start(study: Study) -> Table:
    run = all_runs(study, experiments.three_level_ablation)[0]
    settings = study.jobs(experiments.three_level_ablation)[0].settings

    def take() -> dict[str, list[float]]:
        return probe_hits(settings, split_of(study, settings.dataset, settings.protocol))

    values = measured(study, "warm-start", [run], take).values
    hits, groups = np.array([values[start] for start in STARTS]), np.array(values["group"])
    rows = [
        {
            "Start": start,
            "Probe top-1": estimate(hits[[row]], groups),
            "Change": estimate(hits[[row]] - hits[0], groups, is_difference=True) if row else None,
        }
        for row, start in enumerate(STARTS)
    ]
    caption = (
        f"Accuracy in percent on {len(groups)} validation chips, of a ridge classifier on the "
        "features with which this run's backbone starts, after new batch-norm statistics: "
        f"{footing(study, [run])}"
    )
    return saved_table(study, "05-warm-start", caption, rows)


@on_each_dataset
def pooling_rates(study: Study) -> Table:
    runs = all_runs(study, experiments.pooling_sweep)
    chosen = select(runs, pooling_rate=4)
    rows = [
        {"Pooling rate": rate}
        | ablations.scores(own)
        | {"Gain over rate 4": None if own == chosen else paired_difference(own, chosen)}
        | {"Paper": published.THREE_LEVEL_BY_POOLING_RATE[rate]}
        for rate in experiments.POOLING_RATES
        for own in [select(runs, pooling_rate=rate)]
    ]
    caption = f"The full model's test accuracy in percent. {footing(study, runs)} {QUOTED}"
    return saved_table(study, "05-pooling-rates", caption, rows, **_PAPER)


@on_each_dataset
def padding(study: Study) -> Table:
    runs = all_runs(study, experiments.fit_comparison)
    rows = [
        {"Arm": arm, "Fit": fit}
        | ablations.scores(own)
        | {"Gain from stretching": None if own == padded else paired_difference(own, padded)}
        for arm in (BACKBONE, FULL)
        for padded in [select(runs, arm=f"{arm}, pad")]
        for fit in ("pad", "stretch")
        for own in [select(runs, arm=f"{arm}, {fit}")]
    ]
    caption = (
        "Test accuracy in percent. The full model stretches its three levels, and keeps its "
        f"locator. {footing(study, runs)} The paper prefers padding, but gives no figure."
    )
    return saved_table(study, "05-padding", caption, rows)


@on_each_dataset
def confusion(study: Study) -> Picture:
    return classes.confusion_matrices(study, all_runs(study, experiments.three_level_full))


@on_each_dataset
def recall(study: Study) -> Table:
    arms = arms_of(all_runs(study, experiments.three_level_ablation))
    return classes.recall_table(study, "05-recall", arms[FULL], arms[BACKBONE])


@on_each_dataset
def recall_chart(study: Study) -> Picture:
    arms = arms_of(all_runs(study, experiments.three_level_ablation))
    return classes.recall_chart(study, arms[FULL], arms[BACKBONE])


@on_each_dataset
def predictions(study: Study) -> Picture:
    return classes.right_and_wrong(study, all_runs(study, experiments.three_level_full)[0])


@or_notice
def tuning(study: Study) -> Table | Reading:
    trials, tuned = experiments.three_level_trials, experiments.three_level_ablation
    return ablations.tuning_table(study, "05-tuning", trials, tuned)


@on_each_dataset
def learning_curves(study: Study) -> Picture:
    return ablations.learning_curves(study, all_runs(study, experiments.three_level_ablation))


def locators_of(study: Study) -> list[Run]:
    stages = map(Job.first_stage, study.jobs(experiments.three_level_full))
    return study.run(distinct(filter(None, stages)))


def _steps(runs: list[Run]) -> list[Comparison]:
    return compare_steps(runs, THREE_LEVEL_STEPS, published.THREE_LEVEL_ABLATION)
