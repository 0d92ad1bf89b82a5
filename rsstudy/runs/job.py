"""A run that is asked for, and the id that names it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rsstudy.files import digest, file_digest
from rsstudy.methods import method_named
from rsstudy.methods.catalog import code_checksum
from rsstudy.methods.weights import PRETRAINED, RANDOM, find_weights
from rsstudy.training import loop
from rsstudy.training.settings import Settings, make_settings

BACKBONE, LOCATOR = "backbone", "locator"
_NOT_INHERITED = {
    *("method", "options", "class_balance", "logit_adjustment", "sampling", "train_limit", "trial")
}


@dataclass(frozen=True)
class Search:
    """Short trials at each rate, on one seed. The best on validation data gives a job its `lr`."""

    rates: tuple[float, ...]
    train_limit: int = 0
    epochs: int = 1
    undone: tuple[tuple[str, Any], ...] = ()  # a variant's settings, as its original has them


@dataclass(frozen=True)
class Job:
    arm: str  # the variant's name in tables; no part of the id
    settings: Settings
    pinned: frozenset[str] = frozenset()  # settings that define the arm, safe from `--set`
    search: Search | None = None  # `Study.tuned` replaces it by its result
    optional: bool = False  # left out, with a warning, if its weights cannot be had

    def __str__(self) -> str:
        settings = self.settings
        return (
            f"{settings.dataset} {settings.protocol}, {settings.backbone}, {self.arm}, "
            f"seed {settings.seed}"
        )

    def first_stage(self) -> "Job | None":
        """The plain run whose model this one builds on. The arms of a table share it."""
        changes = self.settings.method_options().first_stage()
        if changes is None or (self.search and "lr" not in changes):
            return None  # one that shares a rate still to be found is known only afterwards
        return Job(
            LOCATOR, make_settings(**self.settings.model_dump(exclude=_NOT_INHERITED) | changes)
        )

    def trials(self) -> list["Job"]:
        if self.search is None:
            return []
        short = dict(self.search.undone)
        short |= {"epochs": self.search.epochs, "train_limit": self.search.train_limit}
        short |= {"seed": 0, "trial": True}
        return [
            Job(
                self.arm,
                self.settings.changed(**short | {"lr": rate}),
                optional=self.optional,
            )
            for rate in self.search.rates
        ]

    def variant(self, arm: str, **changes: Any) -> "Job":
        """This job with some changes, by default at the rate that this job's trials choose."""
        before = self.settings.model_dump() | self.settings.method_options().model_dump()
        search = None
        if self.search and "lr" not in changes:
            undone = {name: before[name] for name in changes} | dict(self.search.undone)
            search = replace(self.search, undone=tuple(undone.items()))
        settings, pinned = self.settings.changed(**changes), self.pinned | set(changes)
        return replace(self, arm=arm, settings=settings, pinned=pinned, search=search)

    def run_id(self, split_digest: str) -> str:
        changed = self.settings.model_dump(exclude_defaults=True) | {"weights": self._weights}
        return digest(changed, split_digest, self.revisions())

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
        weights = self.settings.weights
        if weights in (PRETRAINED, RANDOM):
            return weights
        path = find_weights(self.settings.backbone, weights)
        assert path is not None
        return f"sha256:{file_digest(path)}"


def distinct(jobs: Iterable[Job]) -> list[Job]:
    """Each computation once, under the first arm that asks for it."""
    firsts: dict[tuple[str, Search | None], Job] = {}
    for job in jobs:
        firsts.setdefault((job.settings.model_dump_json(), job.search), job)
    return list(firsts.values())


def with_first_stages(jobs: Iterable[Job]) -> list[Job]:
    return distinct(each for job in jobs for each in (job.first_stage(), job) if each)


def with_trials(jobs: Iterable[Job]) -> list[Job]:
    return distinct(each for job in jobs for each in (*job.trials(), job))
