"""A run that is asked for, and lists of them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from rsstudy.data.folds import split_name
from rsstudy.files import digest, file_digest
from rsstudy.methods import METHODS, Method, method_named
from rsstudy.methods.catalog import code_checksum
from rsstudy.methods.weights import PRETRAINED, RANDOM, find_weights
from rsstudy.training import loop
from rsstudy.training.settings import Settings, make_settings
from rsstudy.training.start import Start

_NOT_INHERITED = {"method", "options", "head_rate", "train_limit", "trial"}
_NOT_INHERITED |= {"class_balance", "logit_adjustment", "sampling"}


@dataclass(frozen=True)
class Job:
    arm: str  # its name in tables; no part of the run's id
    settings: Settings
    trials: tuple["Job", ...] = ()  # the best on validation chips gives this job its `searched`
    searched: tuple[str, ...] = ()
    optional: bool = False  # left out, with a warning, if its weights cannot be had
    scored: bool = True  # on the test part
    scratch: bool = False  # stored in the cache, as it is no result
    start: Start | None = None  # replaces the weights that the settings name

    def __str__(self) -> str:
        settings = self.settings
        split = split_name(settings.protocol, settings.fold)
        return f"{settings.dataset} {split}, {settings.backbone}, {self.arm}, seed {settings.seed}"

    @cached_property
    def values(self) -> dict[str, Any]:
        """The arm, the settings and the method's options, side by side."""
        return self.settings.values() | {"arm": self.arm}

    def first_stage(self) -> "Job | None":
        """The plain run whose model this one builds on. The arms of a table share it."""
        changes = self.settings.method_options().first_stage()
        if changes is None or set(self.searched) - changes.keys() - _NOT_INHERITED:
            return None  # one that shares a rate still to be found is known only afterwards
        inherited = self.settings.model_dump(exclude=_NOT_INHERITED)
        start = self.start.first_stage() if self.start else None
        settings = make_settings(**inherited | changes)
        return Job("locator", settings, scratch=self.scratch, start=start)

    def variant(self, arm: str | None = None, **changes: Any) -> "Job":
        """This job with some changes, by default with what this job's trials choose."""
        job = replace(self, arm=arm or self.arm, settings=self.settings.changed(**changes))
        searched = () if "lr" in changes else tuple(n for n in self.searched if n not in changes)
        return replace(job, searched=searched, trials=self.trials if searched else ())

    def key(self, split_digest: str) -> str:
        return run_key(self.recorded_settings(), split_digest, self.revisions())

    def revisions(self) -> dict[str, int]:
        method = method_named(self.settings.method)
        own = {"method": method.revision, "loop": loop.REVISION}
        if (checksum := code_checksum(method)) is not None:
            own["code"] = checksum
        stage = self.first_stage()
        return own | {"first_stage": stage.revisions()["method"]} if stage else own

    def recorded_settings(self) -> dict[str, Any]:
        options = self.settings.method_options().model_dump()
        return self.settings.model_dump() | {"weights": self._weights, "options": options}

    @cached_property
    def _weights(self) -> str:
        """A local file counts by its content: its path says nothing, and is private."""
        if self.start:
            return f"model:{self.start.digest}"
        weights = self.settings.weights
        if weights in (PRETRAINED, RANDOM):
            return weights
        path = find_weights(self.settings.backbone, weights)
        assert path is not None
        return f"sha256:{file_digest(path)}"


def run_key(settings: dict[str, Any], split_digest: str, revisions: dict[str, int]) -> str:
    """A hash of all that a run computes with. An option without effect is no part of it."""
    options = METHODS.get(settings["method"], Method).Options
    unused = options.model_fields.keys() - options.model_construct(**settings["options"]).in_use()
    values = {
        name: float(value) if type(value) is int else value
        for name, value in (settings | settings["options"]).items()
        if name not in unused and name != "options"
    }
    return digest(values, split_digest, revisions)


class Selectable(list):
    """A list of jobs or runs, which stays one when it is filtered, sliced or added to."""

    def select(self, **wanted: Any) -> Self:
        """Those with a given arm, settings or options. A list allows any of its values."""
        allowed = {name: own if isinstance(own, list) else [own] for name, own in wanted.items()}
        return type(self)(
            each for each in self if all(each.values.get(n) in allowed[n] for n in allowed)
        )

    def by(self, name: str = "arm") -> dict[Any, Self]:
        """Grouped by the arm or a setting, in their order."""
        values = dict.fromkeys(each.values.get(name) for each in self)
        return {value: self.select(**{name: value}) for value in values}

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return type(self)(found) if isinstance(index, slice) else found

    def __add__(self, other: list) -> Self:
        return type(self)([*self, *other])


class Jobs(Selectable):
    """The jobs of a table. `Study.run` gives all of their runs or none."""

    def variant(self, note: str = "", **changes: Any) -> "Jobs":
        """Each job with some changes, and with `note` after its arm's name."""
        return Jobs(job.variant(note and f"{job.arm}: {note}", **changes) for job in self)

    def trials(self) -> "Jobs":
        return distinct(trial for job in self for trial in job.trials)

    def __repr__(self) -> str:
        return f"{len(self)} jobs of the arms {', '.join(self.by())}"


def distinct(jobs: Iterable[Job]) -> Jobs:
    """Each computation once, under the first arm that asks for it."""
    firsts: dict[tuple[str, ...], Job] = {}
    for job in jobs:
        key = tuple(each.settings.model_dump_json() for each in (job, *job.trials))
        firsts.setdefault(key, job)
    return Jobs(firsts.values())


def with_first_stages(jobs: Iterable[Job]) -> Jobs:
    return distinct(each for job in jobs for each in (job.first_stage(), job) if each)


def with_prerequisites(jobs: Iterable[Job]) -> Jobs:
    """Each job after its trials and its first stage."""
    return with_first_stages(each for job in jobs for each in (*job.trials, job))
