"""Turns a job into a stored run."""

import platform
from importlib.metadata import version

import numpy as np
from safetensors.torch import save_file
from torch import Tensor

from rsstudy.data.splits import Split
from rsstudy.files import replacing
from rsstudy.runs.job import Job
from rsstudy.runs.record import Predictions, Record, Run
from rsstudy.runs.store import Store
from rsstudy.training.device import choose_hardware, peak_memory_mb
from rsstudy.training.fingerprint import fingerprint
from rsstudy.training.loop import Examples, Trainer, best_epoch
from rsstudy.training.model import build_model

_LIBRARIES = ("rsstudy", "torch", "timm", "numpy", "pillow", "scipy")


def execute(job: Job, split: Split, store: Store, profile: str, fresh: bool = False) -> Run:
    """Reuse the job's run, resume it or train it. `fresh` replaces it once the new one is done."""
    run_id = job.run_id(split.digest)
    with store.claim(run_id):
        checkpoint = store.checkpoint_path(run_id)
        if fresh:
            checkpoint.unlink(missing_ok=True)
        elif not checkpoint.exists() and (run := store.find(run_id)):
            return run
        run = _train(job, split, store, profile, run_id)
        checkpoint.unlink()
        return run


def _train(job: Job, split: Split, store: Store, profile: str, run_id: str) -> Run:
    settings, chips = job.settings, split.chips
    hardware = choose_hardware(settings.precision)
    computation = fingerprint(settings)
    pixels = chips.pixels(settings.size, settings.fit)
    train, validation = (
        Examples(pixels, rows, chips.labels[rows]) for rows in (split.train, split.validation)
    )
    trainer = Trainer(build_model(settings, len(chips.classes)), settings, hardware)
    trainer.fit(train, validation, store.checkpoint_path(run_id), title=str(job))

    best = best_epoch(trainer.history)
    metrics = {"validation_oa": best["validation_oa"]}
    predictions = None
    if not settings.trial:
        predictions = _predictions(trainer.logits(pixels, split.test), split)
        metrics |= predictions.scores()
        weights = {name: t.cpu().contiguous() for name, t in trainer.model.state_dict().items()}
        with replacing(store.weights_path(run_id)) as scratch:
            save_file(weights, scratch)
    record = Record(
        run_id=run_id,
        profile=profile,
        arm=job.arm,
        settings=job.recorded_settings(),
        revisions=job.revisions(),
        split_digest=split.digest,
        split_sizes={part: len(getattr(split, part)) for part in ("train", "validation", "test")},
        classes=list(chips.classes),
        radiometry=chips.survey.radiometry,
        versions={"python": platform.python_version()} | {n: version(n) for n in _LIBRARIES},
        hardware=hardware.describe(),
        history=trainer.history,
        best_epoch=int(best["epoch"]),
        metrics=metrics,
        train_seconds=round(sum(epoch["seconds"] for epoch in trainer.history), 1),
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
