"""The stores in the user's cache that `train` and `compare` work in."""

import os
import time
from contextlib import suppress
from shutil import rmtree

from rsstudy import paths
from rsstudy.data.chips import ChipSet
from rsstudy.data.splits import Protocol
from rsstudy.runs.results import Runs
from rsstudy.runs.runner import Runner

_CHECKPOINT_SECONDS = 30 * 24 * 3600


def empty_runner(store: str, scheduler: str | None) -> Runner:
    return Runner("own", None, paths.user_cache() / store, scheduler=scheduler)


def cached_runner(
    command: str, chips: ChipSet, protocol: Protocol, scheduler: str | None
) -> Runner:
    runner = empty_runner(command, scheduler)
    runner.add(chips, dict.fromkeys(["grouped", protocol]))
    return runner


def prune(runner: Runner, used: Runs, keep: int) -> None:
    """Keep the `used` runs and the latest others, `keep` in all, and recent checkpoints."""
    store = runner.store
    folder = store.weights_path("any").parent
    with suppress(FileNotFoundError):  # another command is pruning too
        for run in used:
            os.utime(store.weights_path(run.record.run_id))
        latest = sorted(folder.glob("*.safetensors"), key=os.path.getmtime)
        for weights in latest[: -max(keep, len(used))]:
            with store.claim(weights.stem):
                rmtree(store.root / "runs" / weights.stem, ignore_errors=True)
                weights.unlink()
        for checkpoint in folder.glob("*.checkpoint"):
            if time.time() - checkpoint.stat().st_mtime > _CHECKPOINT_SECONDS:
                checkpoint.unlink()
