"""A profile, the datasets at hand and a store: what every notebook starts from."""

import copy
import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from rsstudy import paths
from rsstudy.data.catalog import SOURCES, open_dataset
from rsstudy.data.chips import ChipSet
from rsstudy.data.splits import Protocol, Split, make_split
from rsstudy.data.summary import DatasetSummary, summarise
from rsstudy.errors import StudyError, require_booleans
from rsstudy.methods.weights import PRETRAINED, RANDOM
from rsstudy.progress import progress
from rsstudy.runs import overrides
from rsstudy.runs.execute import execute
from rsstudy.runs.experiments import ALL, Experiment
from rsstudy.runs.job import Job
from rsstudy.runs.profiles import profile_named
from rsstudy.runs.record import Run
from rsstudy.runs.store import Store
from rsstudy.training.model import check_model
from rsstudy.training.settings import parse_assignments


class Study:
    """Where a dataset is absent, its stored summary and runs stand in for it.

    `settings` changes the profile's runs, as a mapping or as text such as "epochs=1,lr=1e-3".
    With `records_only`, no dataset is read and nothing trains.
    """

    def __init__(
        self,
        profile: str = "demo",
        data: str | Path | None = None,
        out: str | Path | None = None,
        settings: Mapping[str, Any] | str | None = None,
        skip_unreadable: bool = False,
        records_only: bool = False,
    ) -> None:
        self.profile = profile_named(profile)
        data = None if records_only else data or os.environ.get("RSSTUDY_DATA")
        self.data = paths.absolute(data) if data else paths.default_data()
        if data and not self.data.is_dir():
            raise StudyError(f"The data folder {self.data} does not exist.")
        self.out = paths.absolute(out) if out else paths.default_out(profile)
        self.store = Store(self.out, paths.SHIPPED_RESULTS)
        self.overrides = _read_overrides(settings)
        require_booleans(skip_unreadable=skip_unreadable)
        self.skip_unreadable = skip_unreadable
        self.records_only = records_only
        self._splits: dict[str, dict[Protocol, Split]] = {}
        self._summaries: dict[str, DatasetSummary | None] = {}

    @property
    def datasets(self) -> tuple[str, str]:
        return self.profile.aircraft, self.profile.ships

    def summary(self, dataset: str) -> DatasetSummary | None:
        if dataset not in self._summaries:
            self._open(dataset)
        return self._summaries[dataset]

    def split(self, dataset: str, protocol: Protocol = "grouped") -> Split | None:
        """None where the dataset is absent."""
        self.summary(dataset)
        return self._splits[dataset].get(protocol)

    def chips(self, dataset: str) -> ChipSet | None:
        split = self.split(dataset)
        return split.chips if split else None

    def jobs(self, *experiments: Experiment) -> list[Job]:
        """The experiments' jobs under this profile, each once."""
        jobs = (job for experiment in experiments for job in experiment(self.profile))
        changed = (overrides.apply(self.overrides, job) for job in jobs)
        return list({job.settings.model_dump_json(): job for job in changed}.values())

    def stored(self, job: Job) -> Run | None:
        summary = self.summary(job.settings.dataset)
        run = self._find(job, summary) if summary else None
        if run is None:
            return None
        return dataclasses.replace(run, record=run.record.model_copy(update={"arm": job.arm}))

    def is_due(self, job: Job) -> bool:
        """True if the job has no stored run, or its retraining was interrupted."""
        run = self.stored(job)
        return run is None or self.store.checkpoint_path(run.record.run_id).exists()

    def without_training(self) -> "Study":
        """This study with the same copies of its datasets, but showing stored runs only."""
        view = copy.copy(self)
        view._summaries = {dataset: self.summary(dataset) for dataset in self.datasets}
        view._splits = {dataset: {} for dataset in self.datasets}
        view.records_only = True
        return view

    def run(self, jobs: Iterable[Job] | Experiment, fresh: bool = False) -> list[Run]:
        """Train what is missing and return the runs. Jobs without data or a record are left out."""
        jobs = self.jobs(jobs) if callable(jobs) else list(jobs)
        due = [
            (job, split)
            for job in jobs
            if (split := self.split(job.settings.dataset, job.settings.protocol))
            and (fresh or self.is_due(job))
        ]
        # A job that cannot start must fail now, not after hours of others.
        for settings in {
            str(job.settings.changed(seed=0)): job.settings for job, _ in due
        }.values():
            check_model(settings)
        for job, split in progress(due, title="Runs") if due else ():
            self.store.save_summary(summarise(split.chips, self._splits[job.settings.dataset]))
            execute(job, split, self.store, self.profile.name, fresh)
        return [run for job in jobs if (run := self.stored(job))]

    def _runs_on(self, summary: DatasetSummary) -> int:
        """How many of the profile's runs are stored for one copy of a dataset."""
        return sum(
            self._find(job, summary) is not None
            for job in self.jobs(*ALL)
            if job.settings.dataset == summary.name
        )

    def _find(self, job: Job, summary: DatasetSummary) -> Run | None:
        return self.store.find(job.run_id(summary.splits[job.settings.protocol].digest))

    def _open(self, dataset: str) -> None:
        chips = None
        if not self.records_only:
            chips = open_dataset(dataset, self.data, self.store.cache, self.skip_unreadable)
        if chips is None:
            summary = max(self.store.summaries(dataset), key=self._runs_on, default=None)
            if summary is None and dataset not in SOURCES:
                raise StudyError(f"The dataset folder {self.data / dataset} does not exist.")
            self._splits[dataset] = {}
        else:
            splits = {protocol: make_split(chips, protocol) for protocol in get_args(Protocol)}
            summary = summarise(chips, splits)
            self._splits[dataset] = splits
        self._summaries[dataset] = summary


def _read_overrides(settings: Mapping[str, Any] | str | None) -> dict[str, Any]:
    if isinstance(settings, str):
        settings = parse_assignments([part for part in settings.split(",") if part.strip()])
    values = dict(settings or {})
    overrides.check_names(values)
    if values.get("weights", PRETRAINED) not in (PRETRAINED, RANDOM):
        values["weights"] = str(paths.absolute(values["weights"]))
    return values
