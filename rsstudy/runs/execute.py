"""Turns a job into a stored run."""

import platform
from importlib.metadata import version

import numpy as np
from torch import Tensor

from rsstudy.data.splits import Split
from rsstudy.runs.fitting import fit
from rsstudy.runs.job import Job
from rsstudy.runs.record import Predictions, Record, Run
from rsstudy.runs.store import Store
from rsstudy.training.device import peak_memory_mb
from rsstudy.training.fingerprint import fingerprint

_LIBRARIES = ("rsstudy", "torch", "timm", "numpy", "pillow", "scipy")


def execute(job: Job, split: Split, store: Store, profile: str, fresh: bool = False) -> Run:
    """Reuse the job's run, resume it or train it. `fresh` replaces it once the new one is done."""
    run_id = store.id_of(job, split.digest)
    with store.claim(run_id):
        checkpoint = store.checkpoint_path(run_id)
        if fresh:
            checkpoint.unlink(missing_ok=True)
        elif run := store.finished(run_id):
            return run
        run = _train(job, split, store, profile, run_id)
        checkpoint.unlink()
        return run


def _train(job: Job, split: Split, store: Store, profile: str, run_id: str) -> Run:
    settings, chips = job.settings, split.chips
    computation = fingerprint(settings)
    trainer, train, validation = fit(job, split, store, store.checkpoint_path(run_id))

    best = trainer.kept_epoch()
    metrics = {"validation_oa": best["validation_oa"]} if len(validation.rows) else {}
    predictions = None
    if job.scored and not settings.trial and len(split.test):
        predictions = _predictions(trainer.logits(train.pixels, split.test), split)
        metrics |= predictions.scores()
    record = Record(
        run_id=run_id,
        profile=profile,
        arm=job.arm,
        settings=job.recorded_settings(),
        revisions=job.revisions(),
        split_digest=split.digest,
        split_sizes={
            "train": len(train.rows),
            "validation": len(validation.rows),
            "test": len(split.test),
        },
        classes=list(chips.classes),
        radiometry=chips.survey.radiometry,
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        hardware=trainer.hardware.describe(),
        history=trainer.history,
        best_epoch=int(best["epoch"]),
        metrics=metrics,
        train_seconds=round(sum(epoch["seconds"] for epoch in trainer.history), 3),
        peak_memory_mb=peak_memory_mb(),
        fingerprint=computation,
    )
    return store.save(record, predictions)


def _predictions(logits: Tensor, split: Split) -> Predictions:
    chips, test = split.chips, split.test
    top = logits.softmax(dim=1).topk(min(5, logits.shape[1]))
    class_type = np.min_scalar_type(len(chips.classes))
    return Predictions(
        chips=np.array([int(chips.hashes[index][:8], 16) for index in test], dtype=np.uint32),
        labels=chips.labels[test].astype(class_type),
        ranked=top.indices.numpy().astype(class_type),
        confidence=top.values[:, 0].half().numpy(),
        groups=chips.groups[test].astype(np.uint32),
        leaked=split.leaked(),
        copied=split.copied(),
    )
