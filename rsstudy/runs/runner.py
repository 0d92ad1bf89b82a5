"""Turns jobs into runs: it finds those that are stored, and trains the rest on the data at hand."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rsstudy import paths
from rsstudy.data.catalog import SOURCES, open_dataset, source_of
from rsstudy.data.chips import ChipSet
from rsstudy.data.folds import FOLDS, fold_split, split_name
from rsstudy.data.imbalance import thinned_counts
from rsstudy.data.splits import MAIN_PROTOCOLS, Protocol, Split, make_split
from rsstudy.data.summary import DatasetSummary, summarise, summarise_split
from rsstudy.errors import StudyError, StudyWarning, Unavailable
from rsstudy.files import digest
from rsstudy.methods import Method
from rsstudy.methods.weights import WeightsUnavailable
from rsstudy.progress import note, progress
from rsstudy.runs.code_hash import code_hash
from rsstudy.runs.execute import execute
from rsstudy.runs.fitting import trained_model
from rsstudy.runs.job import Job, Jobs, with_first_stages, with_prerequisites
from rsstudy.runs.record import Measurement, Run
from rsstudy.runs.results import Runs
from rsstudy.runs.store import Store
from rsstudy.training.device import choose_hardware
from rsstudy.training.fingerprint import agree, computation_of, fingerprint
from rsstudy.training.loop import best_epoch, epoch_rank
from rsstudy.training.model import check_model

CHECKED = "RSSTUDY_CHECKED"  # the runs that a kernel's caller has just checked, or found missing


class Runner:
    """Where a dataset is absent, its stored summary and runs stand in for it.

    Without `data`, no dataset is read by name and nothing trains on one.
    """

    def __init__(
        self,
        profile: str,
        data: Path | None,
        out: Path,
        skip_unreadable: bool = False,
        scheduler: str | None = None,
    ) -> None:
        self.profile, self.data, self.out = profile, data, out
        self.skip_unreadable, self.scheduler = skip_unreadable, scheduler
        self.store = Store(out, paths.SHIPPED_RESULTS)
        self._scratch = Store(self.store.cache / "scratch")
        self._splits: dict[str, dict[str, Split]] = {}
        self._summaries: dict[str, DatasetSummary | None] = {}

    def add(self, chips: ChipSet, protocols: Iterable[Protocol] = ("grouped",)) -> None:
        """Offer chips from anywhere as the dataset of their name."""
        self.add_splits(chips, {protocol: make_split(chips, protocol) for protocol in protocols})

    def add_splits(self, chips: ChipSet, splits: dict[str, Split]) -> None:
        """As `add`, with the caller's own splits by their `split_name`. One must be "grouped"."""
        self._splits[chips.name], self._summaries[chips.name] = splits, summarise(chips, splits)

    def summary(self, dataset: str) -> DatasetSummary | None:
        """A dataset's counts, from its chips or else from the store."""
        if dataset not in self._summaries:
            self._open(dataset)
        return self._summaries[dataset]

    def split(
        self, dataset: str, protocol: Protocol = "grouped", fold: int | None = None
    ) -> Split | None:
        """None where the dataset is absent."""
        summary, splits = self.summary(dataset), self._splits[dataset]
        name = split_name(protocol, fold)
        if fold is not None and fold >= FOLDS and name not in splits:
            raise StudyError(f"Bad setting fold={fold}: the folds are 0 to {FOLDS - 1}.")
        if summary and splits and name not in splits:
            chips = splits["grouped"].chips
            splits[name] = make_split(chips, protocol) if fold is None else fold_split(chips, fold)
            self._summaries[dataset] = summary.with_splits({name: summarise_split(splits[name])})
        return splits.get(name)

    def split_of(self, job: Job | Run) -> Split:
        dataset = job.values["dataset"]
        if (split := self.split(dataset, job.values["protocol"], job.values["fold"])) is None:
            raise Unavailable(f"This needs the chips of {dataset}. {_where_to_get(dataset)}")
        return split

    def run(self, jobs: Iterable[Job], fresh: bool = False) -> Runs:
        """Train what is missing, or was stored by other code, and return the runs.

        From a plain list, jobs without data or a record are left out. A grid is a table's, and a
        table never shows some arms or seeds as if they were all.
        """
        asked = list(jobs)
        prints: dict[str, dict[str, float]] = {}
        first = [job for job in with_prerequisites(asked) if not job.trials]
        trained = self._train(first, fresh, prints, set())
        tuned = with_first_stages(self.tuned(job) for job in asked if job.trials)
        trained |= self._train(tuned, fresh, prints, trained)

        found = [self.stored(job) for job in asked]
        lacking = [job for job, run in zip(asked, found, strict=True) if not (run or job.optional)]
        if lacking and isinstance(jobs, Jobs):
            dataset = lacking[0].settings.dataset
            raise Unavailable(
                f"{len(lacking)} of the {len(asked)} runs behind this result are not stored, such "
                f"as {lacking[0].arm!r}. They train on {dataset}. {_where_to_get(dataset)}"
            )
        runs = Runs(filter(None, found))
        if reused := [run for run in runs if run.record.run_id not in trained]:
            absent = {name for name in Runs(reused).by("dataset") if not self.split(name)}
            unchecked = f" Without {' and '.join(sorted(absent))}, their code is not checked."
            note(
                f"Reused {len(reused)} of {len(runs)} runs from the store.{unchecked * any(absent)}"
            )
        return runs

    def model(self, job: Job | Run) -> Method:
        """A job's trained model, on the CPU. Weights do not ship, so this may train them again."""
        split = self.split_of(job)
        if job.values["trial"]:
            raise StudyError("A trial keeps no model. Set trial=False.")
        done = (
            job.job
            if isinstance(job, Run)
            else self.run(Jobs([replace(job, optional=False)]))[0].job
        )
        assert done is not None
        return trained_model(done, split, self._store_of(done))

    def measure(
        self, name: str, function: Callable[[Any], Mapping[str, ArrayLike]], runs: Run | Runs
    ) -> Measurement:
        """`function(runs)`, stored until one of the runs is retrained or the function changes."""
        listed = [runs] if isinstance(runs, Run) else runs
        sources = {run.record.run_id: run.record.train_seconds for run in listed}
        file = f"{name}-{digest([run.record.run_id for run in listed])}"  # two arms may be one run
        code = code_hash(function)
        stored = self.store.find_measurement(file)
        if stored and stored.runs == sources and stored.code == code:
            return stored
        if stored and stored.runs == sources and stored.code is None:
            measurement = stored.model_copy(update={"code": code})  # from now on, changes show
        else:
            taken = function(runs)
            values = {key: np.asarray(taken[key], float).round(4).tolist() for key in taken}
            hardware = choose_hardware(listed[0].values["precision"]).describe()
            measurement = Measurement(runs=sources, hardware=hardware, values=values, code=code)
        self.store.save_measurement(file, measurement)
        return measurement

    def tuned(self, job: Job) -> Job:
        """The job with the values that won its trials, or unchanged while one is missing."""
        trials = [run for trial in job.trials if (run := self.stored(trial))]
        if not trials or len(trials) < len(job.trials):
            return job
        winner = max(trials, key=lambda run: epoch_rank(best_epoch(run.record.history)))
        return job.variant(**{name: winner.values[name] for name in job.searched})

    def stored(self, job: Job) -> Run | None:
        """The job's run as the store has it, unchecked."""
        trials, job = job.trials, self.tuned(job)
        if job.trials:
            return None
        own = job.settings
        self.split(own.dataset, own.protocol, own.fold)
        summary, store = self.summary(own.dataset), self._store_of(job)
        split = summary.splits.get(split_name(own.protocol, own.fold)) if summary else None
        if not (run := split and store.find(store.id_of(job, split.digest))):
            return None
        return Run(run.folder, run.record.model_copy(update={"arm": job.arm}), job, trials)

    def due(
        self, jobs: Iterable[Job], prints: dict[str, dict[str, float]]
    ) -> list[tuple[Job, bool]]:
        """The jobs without a finished run, and those (marked True) whose code has changed."""
        due, checked = [], os.environ.get(CHECKED, "")
        for job in jobs:
            run = self.stored(job)
            if run is None or self._store_of(job).finished(run.record.run_id) is None:
                due.append((job, False))
            elif self.split(job.settings.dataset) and (
                job.scratch or run.record.run_id not in checked
            ):
                settings = self.tuned(job).settings
                if (key := computation_of(settings)) not in prints:
                    prints[key] = fingerprint(settings)
                if not agree(run.record.fingerprint, prints[key]):
                    due.append((job, True))
        return due

    def _train(
        self, jobs: Sequence[Job], fresh: bool, prints: dict[str, dict[str, float]], done: set[str]
    ) -> set[str]:
        """Returns the ids of the runs that it trained."""
        at_hand = [job for job in jobs if self.split(job.settings.dataset) and not job.trials]
        jobs = [job for job in at_hand if self.id_of(job) not in done]
        due = [(job, True) for job in jobs] if fresh else self.due(jobs, prints)
        if changed := [job for job, replaced in due if replaced and not fresh]:
            arms = ", ".join(Jobs(changed).by())
            message = (
                f"The code of {arms} has changed since its runs were stored, so they train again."
            )
            warnings.warn(message, StudyWarning, stacklevel=3)
        startable = self._startable([job for job, _ in due])
        orders = [(job, self.split_of(job), replaced) for job, replaced in due if job in startable]
        for dataset in {job.settings.dataset for job in startable if not job.scratch}:
            if summary := self.summary(dataset):
                self.store.save_summary(summary)
        if self.scheduler and orders:
            from rsstudy.runs.dispatch import dispatch  # loads Dask

            shared = [order for order in orders if not order[0].scratch]
            dispatch(shared, self.store, self.profile, self.scheduler)
            orders = [order for order in orders if order[0].scratch]
        for job, split, replaced in progress(orders, title="Runs"):
            execute(job, split, self._store_of(job), self.profile, replaced)
        return set(map(self.id_of, startable))

    def _startable(self, jobs: list[Job]) -> list[Job]:
        """A job that cannot start fails here, not after hours of others."""
        fetched: dict[tuple[str, bool], bool] = {}
        startable = []
        for job in jobs:
            thinned_counts(summarise_split(self.split_of(job)).train, job.settings.imbalance)
            if (key := (computation_of(job.settings), job.optional)) not in fetched:
                try:
                    check_model(job.settings)
                    fetched[key] = True
                except WeightsUnavailable as error:
                    if not job.optional:
                        raise
                    warnings.warn(f"{job.arm} is not run. {error}", StudyWarning, stacklevel=4)
                    fetched[key] = False
            startable += [job] * fetched[key]
        return startable

    def _store_of(self, job: Job) -> Store:
        return self._scratch if job.scratch else self.store

    def id_of(self, job: Job) -> str:
        return self._store_of(job).id_of(job, self.split_of(job).digest)

    def _open(self, dataset: str) -> None:
        if self.data and (
            chips := open_dataset(dataset, self.data, self.store.cache, self.skip_unreadable)
        ):
            self.add(chips, MAIN_PROTOCOLS)
            return
        copies = self.store.summaries(dataset)
        summary = max(copies, key=partial(self.store.count, self.profile), default=None)
        if summary is None and dataset not in SOURCES:
            raise StudyError(
                f"The dataset folder {(self.data or Path()) / dataset} does not exist."
            )
        self._splits[dataset], self._summaries[dataset] = {}, summary


def _where_to_get(dataset: str) -> str:
    credit = source_of(dataset).credit
    return f"Put it in a folder named {dataset}, and pass its parent as --data. Source: {credit}"
