"""The models of notebook 08, and the test chips that it draws and scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from rsstudy.analysis.inputs import Inputs, inputs_of
from rsstudy.analysis.intervals import Estimate, estimate
from rsstudy.data.splits import Split
from rsstudy.methods import Method
from rsstudy.report.access import all_runs, measured, split_of
from rsstudy.runs.explained import aircraft_models, ship_models
from rsstudy.runs.job import Job
from rsstudy.runs.plan import Experiment
from rsstudy.runs.profiles import DEMO
from rsstudy.runs.record import Run
from rsstudy.runs.study import Study

Subject = Literal["aircraft", "ships"]
SUBJECTS: tuple[Subject, ...] = ("aircraft", "ships")
Scores = dict[str, np.ndarray]  # one value for each chip
# Building a model takes longer than most pictures of it.
_MODELS: WeakKeyDictionary[Study, dict[tuple[str, float], Method]] = WeakKeyDictionary()
_SHOWN_RIGHT, _SHOWN_WRONG = 4, 2
SHOWN = (
    f"A fixed seed draws test chips of different classes: first up to {_SHOWN_RIGHT} that the "
    f"backbone gets right, then up to {_SHOWN_WRONG} that it gets wrong."
)


@dataclass(frozen=True)
class Explained:
    """One trained model. Its chips are named by their positions in the test part."""

    study: Study
    job: Job
    run: Run

    @property
    def split(self) -> Split:
        return split_of(self.study, self.job.settings.dataset, self.job.settings.protocol)

    def model(self) -> Method:
        models, record = _MODELS.setdefault(self.study, {}), self.run.record
        if (key := (record.run_id, record.train_seconds)) not in models:
            models[key] = self.study.model(self.job)
        return models[key]

    def pictures(self, chips: np.ndarray) -> list[Image.Image]:
        return [self.split.chips.image(row) for row in self.split.test[chips]]

    def inputs(self, chips: np.ndarray) -> Inputs:
        return inputs_of(self.pictures(chips), self.job.settings.size, self.job.settings.fit)

    def true_class(self, chip: int) -> str:
        return self.run.record.classes[self.run.predictions.labels[chip]]

    def scores(self, subject: str, most: int, take: Callable[[np.ndarray], Scores]) -> Scores:
        """Stored scores of a seeded sample, the same for each model. "chip" lists its chips."""

        def rounded() -> dict[str, list[float]]:
            count = most // 4 if self.study.profile.name == DEMO.name else most
            chips = np.sort(np.random.default_rng(0).permutation(len(self.split.test))[:count])
            scores = {"chip": chips} | take(chips)
            return {name: values.astype(float).round(3).tolist() for name, values in scores.items()}

        stored = measured(self.study, subject, [self.run], rounded).values
        scores = {name: np.array(values) for name, values in stored.items()}
        return scores | {"chip": scores["chip"].astype(int)}

    def mean(self, values: np.ndarray, chips: np.ndarray, signed: bool = False) -> Estimate:
        """In percent, with an interval over the chips' groups."""
        return estimate(values[None], self.run.predictions.groups[chips], is_difference=signed)


def models_of(study: Study, subject: Subject) -> list[Explained]:
    """The backbone comes first."""
    return models_from(study, {"aircraft": aircraft_models, "ships": ship_models}[subject])


def models_from(study: Study, experiment: Experiment) -> list[Explained]:
    pairs = zip(study.jobs(experiment), all_runs(study, experiment), strict=True)
    return [Explained(study, job, run) for job, run in pairs]


def with_method(models: list[Explained], method: str) -> Explained:
    return next(each for each in models if each.job.settings.method == method)


def shown_chips(labels: np.ndarray, hits: np.ndarray) -> np.ndarray:
    """Positions of the chips to draw, by the rule of `SHOWN` and so never by eye."""
    shuffled, picked = np.random.default_rng(0).permutation(len(labels)), []
    for side, count in ((hits, _SHOWN_RIGHT), (~hits, _SHOWN_WRONG)):
        own = shuffled[side[shuffled]]
        picked.append(own[np.sort(np.unique(labels[own], return_index=True)[1])[:count]])
    return np.concatenate(picked)


def shown_by(models: list[Explained]) -> np.ndarray:
    backbone = models[0].run.predictions
    return shown_chips(backbone.labels, backbone.hits())
