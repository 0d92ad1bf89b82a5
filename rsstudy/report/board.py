"""One contest's runs, with what its tables need: rivals, costs and departures from the rules."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from rsstudy.analysis.cost import count_cost
from rsstudy.analysis.intervals import Estimate, Gain, accuracy, adjusted_gains, paired_difference
from rsstudy.analysis.latency import milliseconds_per_chip
from rsstudy.analysis.ranking import Ranking, rank
from rsstudy.report.access import all_runs, measured
from rsstudy.runs import overrides
from rsstudy.runs.job import Job
from rsstudy.runs.record import Measurement, Run
from rsstudy.runs.study import Study

_ROUNDS = 5
_NETWORK = ("backbone", "stages", "frozen_stages")


@dataclass(frozen=True)
class Board:
    study: Study
    jobs: dict[str, list[Job]]  # by arm, one for each seed
    runs: dict[str, list[Run]]
    not_run: dict[str, str]  # with the reason

    @classmethod
    def of(cls, study: Study, jobs: Sequence[Job], not_run: Mapping[str, str]) -> "Board":
        """Trains what is missing. Only a network without weights may stay without runs."""
        all_runs(study, lambda _: [job for job in jobs if not job.optional])
        arms: dict[str, list[Job]] = {}
        for job in jobs:
            arms.setdefault(job.arm, []).append(overrides.apply(study.overrides, job))
        runs = {arm: study.run(own) for arm, own in arms.items()}
        missing = [arm for arm in arms if len(runs[arm]) < len(arms[arm])]
        for arm in missing:
            del arms[arm], runs[arm]
        reason = "no stored run, or its pretrained weights could not be fetched"
        return cls(study, arms, runs, {**not_run, **dict.fromkeys(missing, reason)})

    @property
    def first(self) -> list[Run]:
        """The first arm's runs, whose settings are the rules that all share."""
        return next(iter(self.runs.values()))

    @cached_property
    def top1(self) -> dict[str, Estimate]:
        """The best first."""
        scores = {arm: accuracy(runs) for arm, runs in self.runs.items()}
        return dict(sorted(scores.items(), key=lambda item: -round(item[1].mean, 6)))

    @cached_property
    def ranking(self) -> Ranking:
        return rank(self.runs)

    @cached_property
    def gains(self) -> dict[str, Gain]:
        """Each method over the plain run of its own backbone."""
        networks = {
            arm: [runs[0].values[key] for key in _NETWORK] for arm, runs in self.runs.items()
        }
        plain = [arm for arm, runs in self.runs.items() if runs[0].values["method"] == "plain"]
        rivals = {
            arm: rival
            for arm in self.top1
            for rival in reversed(plain)
            if arm not in plain and networks[arm] == networks[rival]
        }
        gaps = {arm: paired_difference(self.runs[arm], self.runs[rivals[arm]]) for arm in rivals}
        return adjusted_gains(gaps, rivals)

    @cached_property
    def measurement(self) -> Measurement:
        firsts = [runs[0] for runs in self.runs.values()]
        n_classes = len(firsts[0].record.classes)

        def take() -> dict[str, list[float]]:
            settings = [jobs[0].settings for jobs in self.jobs.values()]
            times = milliseconds_per_chip(settings, n_classes, _ROUNDS)
            costs = [asdict(count_cost(each, n_classes)) for each in settings]
            sizes = {key: [cost[key] for cost in costs] for key in ("parameters", "multiply_adds")}
            return sizes | dict(zip(self.jobs, times, strict=True))

        return measured(self.study, "contest", firsts, take)

    def costs(self, arm: str) -> dict[str, float]:
        values, place = self.measurement.values, list(self.runs).index(arm)
        return {
            "Params (M)": values["parameters"][place] / 1e6,
            "GFLOPs": values["multiply_adds"][place] / 1e9,
            "Training (s)": self.training_seconds(arm),
            "ms per chip": float(np.median(values[arm])),
        }

    def training_seconds(self, arm: str) -> float:
        """With its first stage, if it has one."""
        return float(np.mean([self._seconds(job) for job in self.jobs[arm]]))

    def exceptions(self, arm: str) -> dict[str, object]:
        """The settings in which an arm leaves the shared rules, and its options if not default."""
        own, shared = self.runs[arm][0].record.settings, self.first[0].record.settings
        differing = {
            key: value
            for key, value in own.items()
            if value != shared[key] and key not in ("method", "options", "lr")
        }
        return differing | self.jobs[arm][0].settings.options

    def _seconds(self, job: Job) -> float:
        tuned = self.study.tuned(job)
        stages = [self.study.stored(each) for each in (tuned.first_stage(), tuned) if each]
        return sum(epoch["seconds"] for run in stages if run for epoch in run.record.history)
