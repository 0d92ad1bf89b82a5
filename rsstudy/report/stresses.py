"""Each stress test's hits, by arm and level, from runs and from measurements of their models."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from scipy.special import softmax

from rsstudy.analysis.calibration import fit_temperature
from rsstudy.analysis.probing import Probe, classes_by_border
from rsstudy.data import drawn
from rsstudy.data.backgrounds import swapped
from rsstudy.data.corruptions import CORRUPTIONS, corrupted
from rsstudy.data.splits import Split
from rsstudy.report.access import all_runs, measured
from rsstudy.report.prose import Unavailable, footing, where_to_get
from rsstudy.report.stress_gains import Stress
from rsstudy.runs import stress_experiments as experiments
from rsstudy.runs.job import BACKBONE, Job
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

UNCHANGED, AS_DRAWN = "unchanged", "as drawn"
NO_FLIPS = "Aligned models are scored without averaging over flips."

Values = dict[str, list[float]]


def label_noise(study: Study) -> Stress:
    spared = experiments.SCALES[study.profile.name].spared_wrong_labels
    left_out = "".join(f"The {preset} preset is left out, for its cost. " for preset in spared)
    note = (
        f"{left_out}A wrong label is any other class, drawn evenly, and validation labels are as "
        f"often wrong. {reference_note(study)}"
    )
    return _trained(study, experiments.noise_levels(study.profile), note)


def few_chips(study: Study) -> Stress:
    note = (
        "A smaller class gives all that it has. The models on all chips are those of notebooks 07 "
        "and 10, with their own sizes and schedules."
    )
    return _trained(study, experiments.shot_levels(study.profile), note)


def corruptions(study: Study) -> Stress:
    runs = all_runs(study, experiments.tested_models)
    values = {job.arm: on_test_chips(study, job) for job in study.jobs(experiments.tested_models)}
    count = min(len(own["blur"]) for own in values.values())
    hits = {
        arm: {level: np.array([own[level][:count]]) for level in (UNCHANGED, *CORRUPTIONS)}
        for arm, own in values.items()
    }
    groups = runs[0].predictions.groups
    note = f"{NO_FLIPS} {footing(study, runs)}"
    if count < len(groups):
        note = f"{count} of {len(groups)} test chips, the first by content hash. {note}"
    return Stress(hits, groups[:count], note)


def backgrounds(study: Study) -> Stress:
    runs = all_runs(study, experiments.drawn_models)
    values = {job.arm: on_backgrounds(study, job) for job in study.jobs(experiments.drawn_models)}
    hits = {
        experiments.base_arm(arm): {level: np.array([row]) for level, row in own.items()}
        for arm, own in values.items()
    }
    count = hits[BACKBONE][AS_DRAWN].size
    note = (
        f"{count} drawn test ships, moved by their exact masks. In training, all classes share "
        f"one kind of water. {NO_FLIPS} {footing(study, runs)}"
    )
    return Stress(hits, np.arange(count), note)


def on_test_chips(study: Study, job: Job) -> Values:
    """A model's hits on unchanged and corrupted chips, and its confidence in the former."""

    def take(split: Split) -> Values:
        chips, probe = split.chips, Probe(study.model(job), job.settings)
        held, test = (
            probe.logits(map(chips.image, rows)) for rows in (split.validation, split.test)
        )
        temperature = fit_temperature(held, chips.labels[split.validation])
        rows = split.test[: experiments.SCALES[study.profile.name].corrupted_chips]
        return {
            UNCHANGED: (test.argmax(axis=1) == chips.labels[split.test]).astype(float).tolist(),
            **probe.hits((corrupted(chips.image(row), row) for row in rows), chips.labels[rows]),
            "temperature": [round(temperature, 4)],
            "confidence": _confidence(test),
            "scaled confidence": _confidence(test / temperature),
        }

    return _measured(study, "corruptions", job, take)


def on_backgrounds(study: Study, job: Job) -> Values:
    def take(split: Split) -> Values:
        ships, paths = _drawn_ships(), split.chips.paths
        numbers = {row: int(paths[row].stem) for row in split.test if paths[row].stem.isdigit()}
        versions = ({AS_DRAWN: ships[n].image, **swapped(ships[n], n)} for n in numbers.values())
        return Probe(study.model(job), job.settings).hits(versions, split.chips.labels[[*numbers]])

    return _measured(study, "backgrounds", job, take)


def border_guesses(study: Study) -> np.ndarray:
    """The class that each test chip's border suggests. It is stored beside the backbone's run."""

    def take(split: Split) -> Values:
        return {"classes": classes_by_border(split).astype(float).tolist()}

    backbone = study.jobs(experiments.full_models)[0]
    return np.array(_measured(study, "border", backbone, take)["classes"], int)


def runs_by_arm(study: Study, jobs: Sequence[Job]) -> dict[str, list[Run]]:
    arms: dict[str, list[Run]] = {}
    for run in all_runs(study, lambda _: list(jobs)):
        arms.setdefault(experiments.base_arm(run.record.arm), []).append(run)
    return arms


def hits_of(runs: Sequence[Run]) -> np.ndarray:
    return np.stack([run.predictions.hits() for run in runs]).astype(float)


def training_note(study: Study, arms: Mapping[str, Sequence[Run]]) -> str:
    """The scale of one level's runs."""
    runs = [run for own in arms.values() for run in own]
    values = runs[0].values
    schedule = (
        f"A run on a few chips is one epoch that repeats each class up to {values['class_floor']} "
        f"augmented chips, in batches of {values['batch_size']}, so validation chooses no epoch. "
    )
    return f"{schedule if values['shots'] else ''}{footing(study, runs)}"


def reference_note(study: Study) -> str:
    shots = experiments.SCALES[study.profile.name].reference_shots
    return f"Training has {f'up to {shots} chips a class' if shots else 'all chips'}."


def _trained(study: Study, levels: Mapping[str, Sequence[Job]], note: str) -> Stress:
    runs = {level: runs_by_arm(study, jobs) for level, jobs in levels.items()}
    *_, last = runs.values()
    hits = {arm: {level: hits_of(arms[arm]) for level, arms in runs.items()} for arm in last}
    return Stress(
        hits, last[BACKBONE][0].predictions.groups, f"{note} {training_note(study, last)}"
    )


def _measured(study: Study, subject: str, job: Job, take: Callable[[Split], Values]) -> Values:
    """One measurement for each model, so that retraining one leaves the others standing."""
    dataset = job.settings.dataset

    def with_chips() -> Values:
        if (split := study.split(dataset)) is None:
            raise Unavailable(f"This measurement needs {dataset}. {where_to_get(dataset)}")
        return take(split)

    return measured(study, subject, study.run([job]), with_chips).values


@cache
def _drawn_ships() -> list[drawn.DrawnChip]:
    """In the order of their file numbers."""
    return list(drawn.draw_chips(drawn.SHIPS))


def _confidence(logits: np.ndarray) -> list[float]:
    return softmax(logits.astype(float), axis=1).max(axis=1).round(3).tolist()
