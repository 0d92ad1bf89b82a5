"""The one training loop.

Each epoch's randomness comes from the seed and the epoch's number alone. With as many CPU threads,
a resumed run repeats an unbroken one. Arms with one seed see the same batches with the same
augmentation, unless a method asks for runs of one class.
"""

import math
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rsstudy.errors import StudyError
from rsstudy.files import replacing
from rsstudy.methods import Method
from rsstudy.methods.base import Clock
from rsstudy.progress import progress
from rsstudy.training.augment import as_input, augment, top_up, topped_up_counts
from rsstudy.training.device import Hardware, send
from rsstudy.training.inference import batches, infer
from rsstudy.training.model import build_optimizer, place
from rsstudy.training.settings import Settings
from rsstudy.training.threads import share_cores

# Part of every run id. Raise it when the same settings come to mean another computation.
REVISION = 1
WARMUP_SHARE = 0.1

Epoch = dict[str, float]


@dataclass(frozen=True)
class Examples:
    """Some rows of a chip cache, with their labels and no others."""

    pixels: np.ndarray  # (N, H, W, 3 * views), uint8
    rows: np.ndarray
    labels: np.ndarray  # one for each of `rows`
    extra: np.ndarray | None = None  # likewise: the method's `extra_target`, or -1 if unknown

    @property
    def nbytes(self) -> int:
        return len(self.rows) * self.pixels[0].nbytes


def rate_factor(step: int, steps: int) -> float:
    """A linear rise over the first tenth of the run, then a linear fall towards zero."""
    warmup = math.ceil(WARMUP_SHARE * steps)
    return min((step + 1) / warmup, (steps - step) / (steps - warmup + 1))


def class_runs(labels: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """Each position once, in shuffled runs of up to `length` chips of one class."""
    runs = [
        members[start : start + length]
        for members in (np.flatnonzero(labels == label) for label in np.unique(labels))
        for start in range(0, len(members), length)
    ]
    return np.concatenate([runs[index] for index in rng.permutation(len(runs))])


def epoch_rank(epoch: Epoch) -> tuple[float, float]:
    """Highest validation accuracy wins; of equals, the lowest validation loss."""
    return epoch["validation_oa"], -epoch["validation_loss"]


def best_epoch(history: list[Epoch]) -> Epoch:
    return max(history, key=epoch_rank)


class Trainer:
    def __init__(
        self, model: Method, settings: Settings, hardware: Hardware, is_new: bool = True
    ) -> None:
        """A model that has trained before is not new, and its `start` would undo some of that."""
        self.is_new = is_new
        self.model = place(model, hardware.device)
        if settings.frozen_norms == "fixed":
            self.model.train()  # a new model's frozen batch norms are in training mode too
        self.settings = settings
        self.hardware = hardware
        self.optimizer = build_optimizer(self.model, settings)
        self.history: list[Epoch] = []
        self._best_weights: dict[str, Tensor] = {}
        self._held: tuple[Examples | None, Tensor] = None, torch.empty(0)  # chips on the device
        self._losses: Callable[[Tensor, Tensor], dict[str, Tensor]] = (
            torch.compile(model.losses) if settings.compile else model.losses
        )

    def fit(self, train: Examples, validation: Examples, checkpoint: Path, title: str = "") -> None:
        """Train, from `checkpoint` if it exists, and leave the model at the epoch to keep."""
        if checkpoint.exists():
            self._restore(checkpoint)
        remaining = range(len(self.history), self.settings.epochs)
        with progress(title=title, total=len(remaining) * self._steps_per_epoch(train)) as bar:
            for epoch in remaining:
                started = time.perf_counter()
                losses = self.train_epoch(train, epoch, bar.update)
                scores = self._validate(validation)
                scores["seconds"] = time.perf_counter() - started
                self.history.append({"epoch": epoch + 1, **losses, **scores})
                if self.kept_epoch() is self.history[-1]:
                    state = self.model.state_dict().items()
                    self._best_weights = {k: v.to("cpu", copy=True) for k, v in state}
                if "validation_oa" in scores:
                    bar.set_postfix(validation=f"{scores['validation_oa']:.1f}%", refresh=False)
                self._save(checkpoint)
        self.model.load_state_dict(self._best_weights)

    def kept_epoch(self) -> Epoch:
        return self.history[-1] if self.settings.keep == "last" else best_epoch(self.history)

    def train_epoch(
        self, train: Examples, epoch: int, after_step: Callable[[], object] = lambda: None
    ) -> dict[str, float]:
        """One pass over `train`. Returns the mean of each loss."""
        steps = self._steps_per_epoch(train)
        taken: list[dict[str, Tensor]] = []
        for step, (chips, targets) in enumerate(self._batches(train, epoch), start=epoch * steps):
            self.model.clock = Clock(step, steps * self.settings.epochs)
            if step == 0 and self.is_new:
                self.model.start(chips)
            for group in self.optimizer.param_groups:
                group["lr"] = self.settings.lr * group["rate"] * rate_factor(*self.model.clock)
            taken.append(self.step(chips, targets))
            after_step()
        # Losses are read once, as each reading waits for the device.
        values = torch.stack([loss for losses in taken for loss in losses.values()]).tolist()
        names = [
            (step, name) for step, losses in enumerate(taken, epoch * steps) for name in losses
        ]
        means: dict[str, float] = defaultdict(float)
        for (step, name), value in zip(names, values, strict=True):
            if not math.isfinite(value):
                raise self._diverged(f"The loss {name!r} became {value} at step {step + 1}")
            means[f"loss_{name}"] += value / steps
        with torch.no_grad(), self.hardware.autocast():
            size = 2 * self.settings.batch_size
            views = batches(self.model, (train.pixels[row] for row in train.rows), size)
            labels = torch.from_numpy(train.labels).split(size)
            self.model.eval().end_epoch(zip(views, labels, strict=True))
        return dict(means)

    def step(self, chips: Tensor, labels: Tensor) -> dict[str, Tensor]:
        share_cores()
        if not self.model.training:
            self.model.train()
        with self.hardware.autocast():
            losses = self._losses(chips, labels)
        terms = torch.stack([loss.float() for loss in losses.values()])
        learning = [
            p for part in self.model.learners() for p in part.parameters() if p.requires_grad
        ]
        terms.sum().backward(inputs=learning)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return dict(zip(losses, terms.detach(), strict=True))

    def logits(self, pixels: np.ndarray, rows: np.ndarray) -> Tensor:
        """Logits (len(rows), K) on the CPU."""
        views, size = (pixels[row] for row in rows), 2 * self.settings.batch_size
        logits = infer(self.model, views, self.model.classify, size, self.hardware.precision)
        if not logits.isfinite().all():
            raise self._diverged("The model's outputs are not finite")
        return logits

    def _diverged(self, symptom: str) -> StudyError:
        settings = self.settings
        return StudyError(
            f"{symptom} ({settings.method} on {settings.backbone}, {settings.dataset}). "
            f"Try a lower lr than {settings.lr:g}."
        )

    def _steps_per_epoch(self, train: Examples) -> int:
        # Rounding down spreads the leftover chips over the batches, so none is a batch of one.
        chips = int(topped_up_counts(np.bincount(train.labels), self.settings.class_floor).sum())
        return max(1, chips // self.settings.batch_size)

    def _batches(self, train: Examples, epoch: int) -> Iterator[tuple[Tensor, Tensor]]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        torch.manual_seed(int(rng.integers(2**62)))  # for the model's own draws
        seed = int(rng.integers(2**62))
        aligned = self.model.aligned_views
        generators = [torch.Generator().manual_seed(seed + view) for view in range(len(aligned))]
        originals = np.arange(len(train.rows))
        chosen = np.concatenate([originals, top_up(train.labels, self.settings.class_floor, rng)])
        if self.settings.sampling == "balanced":
            odds = 1 / np.bincount(train.labels[chosen])[train.labels[chosen]]
            order = rng.choice(len(chosen), len(chosen), p=odds / odds.sum())
        else:
            order = rng.permutation(len(chosen))
        if self.model.chips_per_class > 1:
            order = order[class_runs(train.labels[chosen[order]], self.model.chips_per_class, rng)]
        targets = train.labels if train.extra is None else np.c_[train.labels, train.extra]
        device = self.hardware.device
        if self._held[0] is not train and self.hardware.has_room(train.nbytes):
            self._held = train, torch.from_numpy(train.pixels[train.rows]).to(device)
        for batch in np.array_split(order, self._steps_per_epoch(train)):
            if self._held[0] is train:
                pixels = self._held[1][send(torch.from_numpy(chosen[batch]), device)]
            else:
                pixels = send(torch.from_numpy(train.pixels[train.rows[chosen[batch]]]), device)
            views = as_input(pixels).split(3, dim=1)
            repeats = torch.from_numpy(batch >= len(originals))
            moved = [
                augment(view, repeats, generator, stays_aligned)
                for view, generator, stays_aligned in zip(views, generators, aligned, strict=True)
            ]
            yield torch.cat(moved, dim=1), send(torch.from_numpy(targets[chosen[batch]]), device)

    def _validate(self, validation: Examples) -> dict[str, float]:
        if not len(validation.rows):
            return {}
        logits = self.logits(validation.pixels, validation.rows)
        labels = torch.from_numpy(validation.labels)
        return {
            "validation_oa": 100 * (logits.argmax(dim=1) == labels).double().mean().item(),
            "validation_loss": F.cross_entropy(logits, labels).item(),
        }

    def _save(self, checkpoint: Path) -> None:
        state = {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "best": self._best_weights,
            "history": self.history,
        }
        with replacing(checkpoint) as scratch:
            torch.save(state, scratch)

    def _restore(self, checkpoint: Path) -> None:
        try:
            state = torch.load(checkpoint, map_location="cpu", weights_only=True)
            self.model.load_state_dict(state["model"])
            self.optimizer.load_state_dict(state["optimizer"])
            self._best_weights, self.history = state["best"], state["history"]
            self.model.eval()  # as validation left it
        except (pickle.UnpicklingError, RuntimeError, EOFError, KeyError, OSError) as error:
            raise StudyError(
                f"{checkpoint} is damaged or is not a checkpoint. Delete it to restart that run."
            ) from error
