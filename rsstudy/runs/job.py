"""A run that is asked for, and the id that names it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rsstudy.files import digest, file_digest
from rsstudy.methods import method_named
from rsstudy.methods.weights import PRETRAINED, RANDOM, find_weights
from rsstudy.training import loop
from rsstudy.training.settings import Settings


@dataclass(frozen=True)
class Job:
    arm: str  # the variant's name in tables; no part of the id
    settings: Settings

    def __str__(self) -> str:
        settings = self.settings
        return (
            f"{settings.dataset} {settings.protocol}, {settings.backbone}, {self.arm}, "
            f"seed {settings.seed}"
        )

    def run_id(self, split_digest: str) -> str:
        changed = self.settings.model_dump(exclude_defaults=True) | {"weights": self._weights}
        return digest(changed, split_digest, self.revisions())

    def revisions(self) -> dict[str, int]:
        return {"method": method_named(self.settings.method).revision, "loop": loop.REVISION}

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
