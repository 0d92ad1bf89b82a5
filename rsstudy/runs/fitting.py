"""Trains a job's model on a split, and loads a trained one."""

import math
import zlib
from itertools import chain
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from rsstudy.data import cache
from rsstudy.data.catalog import source_of
from rsstudy.data.chips import ChipSet
from rsstudy.data.imbalance import thin
from rsstudy.data.splits import VALIDATION_SHARE, Split
from rsstudy.data.supervision import Labelled, left_out_classes
from rsstudy.errors import StudyError
from rsstudy.files import digest, file_digest, replacing
from rsstudy.methods import Method
from rsstudy.methods.weights import RANDOM
from rsstudy.progress import note
from rsstudy.runs.job import Job
from rsstudy.runs.store import Store
from rsstudy.training.device import choose_hardware, release_freed_memory
from rsstudy.training.loop import Examples, Trainer
from rsstudy.training.model import build_model
from rsstudy.training.settings import Settings
from rsstudy.training.views import views_of


def fit(
    job: Job, split: Split, store: Store, checkpoint: Path
) -> tuple[Trainer, Examples, Examples]:
    """Train or resume, and save the weights. The caller holds the run's claim.

    Returns the trainer with its training and validation examples.
    """
    release_freed_memory()
    settings, chips = job.settings, split.chips
    run_id = store.id_of(job, split.digest)
    (rows, labels), held = supervision(settings, split)
    counts = np.bincount(labels, minlength=len(chips.classes))
    model = build_model(settings, len(chips.classes), counts)
    if job.start:
        job.start.load_into(model, settings, chips.classes)
    _load_first_stage(job, model, split, store)
    hardware = choose_hardware(settings.precision, model)
    trainer = Trainer(model, settings, hardware, is_new=not job.start)
    note(f"Training {job} on {trainer.hardware}.")

    pixels = _inputs(job, model, split, store, np.concatenate([rows, held.rows, split.test]))
    extra = _extra_target(model.extra_target, chips, rows) if model.extra_target else None
    train = Examples(pixels, rows, labels, extra)
    validation = Examples(pixels, held.rows, held.labels)
    trainer.fit(train, validation, checkpoint, title=str(job))
    # Again, since a checkpoint may hold an older first stage than the one that cut these views.
    _load_first_stage(job, model, split, store)
    if not settings.trial:
        weights = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
        with replacing(store.weights_path(run_id)) as scratch:
            save_file(weights, scratch)
    return trainer, train, validation


def supervision(settings: Settings, split: Split) -> tuple[Labelled, Labelled]:
    """The training and validation chips of a run, with the labels that it is told."""
    labels = split.chips.labels
    rows = thin(split.train, labels[split.train], settings.imbalance)
    if settings.train_limit:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[: settings.train_limit])
    absent = left_out_classes(len(split.chips.classes), settings.classes_left_out)
    known = np.setdiff1d(np.arange(len(split.chips.classes)), absent)

    def told(part: np.ndarray, shots: int) -> Labelled:
        own = Labelled(part, labels[part])
        if not len(part):
            return own
        return own.among(known, shots).mislabelled(known, settings.wrong_labels)

    held_shots = math.ceil(VALIDATION_SHARE * settings.shots)
    return told(rows, settings.shots), told(split.validation, held_shots)


def trained_model(job: Job, split: Split, store: Store) -> Method:
    """A run's model, on the CPU. Missing weights are trained again; its record stays as it is."""
    run_id = store.id_of(job, split.digest)
    path = store.weights_path(run_id)
    with store.claim(run_id):
        if not path.exists():
            # Not the run's own checkpoint, which would mark its record for replacement.
            checkpoint = store.checkpoint_path(f"{run_id}-weights")
            fit(job, split, store, checkpoint)
            checkpoint.unlink()
    model = build_model(job.settings.changed(weights=RANDOM), len(split.chips.classes))
    try:
        model.load_state_dict(load_file(path))
    except (SafetensorError, RuntimeError) as error:
        raise StudyError(f"{path} is damaged. Delete it to train that model again.") from error
    return model.eval()


def _extra_target(name: str, chips: ChipSet, rows: np.ndarray) -> np.ndarray:
    """-1 where a chip has none."""
    read = source_of(chips.name).targets.get(name)
    values = [read(chips.paths[row]) for row in rows] if read else []
    if all(value is None for value in values):
        raise StudyError(
            f"{chips.name} has no {name} labels. Turn off the method's option that learns them."
        )
    return np.array([-1 if value is None else value for value in values])


def _load_first_stage(job: Job, model: Method, split: Split, store: Store) -> None:
    if (stage := job.first_stage()) and model.first_stage:
        model.first_stage.load_state_dict(trained_model(stage, split, store).state_dict())


def _inputs(job: Job, model: Method, split: Split, store: Store, used: np.ndarray) -> np.ndarray:
    """All chips, or the model's views of them. Runs with equal views share one cache."""
    settings, chips = job.settings, split.chips
    pixels = chips.pixels(settings.size, settings.fit)
    if model.view_recipe is None:
        return pixels
    stage = job.first_stage()
    if stage and settings.shots:  # no other run shares these views, and most would go unread
        cut = np.stack(list(views_of(model, pixels[used])))
        sparse = np.zeros((len(chips), *cut.shape[1:]), np.uint8)
        sparse[used] = cut
        return sparse
    views = views_of(model, pixels)
    first = next(views)
    key = digest(
        [settings.method, model.revision, model.view_recipe, model.aligned_views],
        [settings.size, settings.fit],
        zlib.crc32(first.tobytes()),  # which tells when the code that cuts them has changed
        stage and file_digest(store.weights_path(store.id_of(stage, split.digest))),
    )
    target = chips.cache_folder / f"views-{key}.npy"
    return cache.stored_array(target, (len(chips), *first.shape), chain([first], views))
