"""A trained model as a folder: `model.json` and `model.safetensors`. Loading it runs no code."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from scipy.special import softmax

from rsstudy import paths
from rsstudy.analysis.familiarity import Familiarity, features_of
from rsstudy.data.images import Fit, Radiometry, fit_square
from rsstudy.data.scenes import Cutting
from rsstudy.errors import StudyError
from rsstudy.files import file_digest, write_text
from rsstudy.methods import Method
from rsstudy.methods.weights import RANDOM
from rsstudy.training import version_1
from rsstudy.training.inference import infer
from rsstudy.training.model import build_model
from rsstudy.training.settings import make_settings
from rsstudy.workflow.answers import Answers

CARD, WEIGHTS = "model.json", "model.safetensors"
FORMAT_VERSION = 1
_FAMILIARITY = "familiarity."  # starts the names of its tensors among the weights
_PIXELS_PER_BATCH = 32 * 256**2
# For a card without sides. FGSC-23's chips reach 831 px, and FAIR1M's usual scenes have 1,000.
_LONGEST_UNRECORDED = 900


class Preprocessing(BaseModel, frozen=True):
    """From a file to the model's input. The model applies its backbone's normalisation itself."""

    size: int = Field(ge=32, le=1024)
    fit: Fit
    radiometry: Radiometry
    cutting: Cutting | None = None  # where `rsstudy chips` cut the training chips
    chip_sides: tuple[int, int, int] | None = None  # their least, median and greatest long side

    @property
    def usual_sides(self) -> range:
        """The long sides of images that pass for chips."""
        if self.chip_sides is None:
            return range(1, _LONGEST_UNRECORDED + 1)
        least, median, greatest = self.chip_sides
        return range(max(1, least // 4), max(2 * median, greatest * 6 // 5) + 1)

    @property
    def batch_size(self) -> int:
        return max(1, min(32, _PIXELS_PER_BATCH // self.size**2))

    def scene_cutting(self) -> Cutting:
        return (self.cutting or Cutting()).model_copy(update={"radiometry": self.radiometry})

    def square(self, image: Image.Image) -> np.ndarray:
        return fit_square(image, self.size, self.fit)


class Card(BaseModel):
    """The content of `model.json`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    format_version: Literal[1] = 1
    classes: list[str] = Field(min_length=2)
    preprocessing: Preprocessing
    temperature: float = Field(gt=0)
    settings: dict[str, Any]
    run_id: str
    split_sizes: dict[str, int]
    held_out: dict[str, float]  # percentages
    versions: dict[str, str]
    folds: int | None = None  # if set, `held_out` is the score of that many other models
    started_from: str | None = None  # the run id of a saved model
    weights_sha256: str = ""  # set on saving


@dataclass(frozen=True)
class SavedModel:
    card: Card
    network: Method  # maps chips (B, 3, size, size) in 0..1 to logits
    familiarity: Familiarity | None = None  # version 0.1 saved none

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    @property
    def preprocessing(self) -> Preprocessing:
        return self.card.preprocessing

    @property
    def method(self) -> str:
        return str(self.card.settings["method"])

    @property
    def tells_unfamiliar(self) -> bool:
        return self.familiarity is not None

    def answers(self, squares: np.ndarray) -> Answers:
        if (known := self.familiarity) is None:
            return Answers(self.probabilities(squares))
        features = features_of(self.network, squares, self.preprocessing.batch_size)
        gaps = known.gaps(features)
        score = known.score(known.signs(features, gaps))
        shares = self._calibrated(features.logits)
        return Answers(shares, score.numpy(), gaps.numpy(), known.labels.numpy())

    def probabilities(self, squares: np.ndarray) -> np.ndarray:
        """Calibrated probabilities (B, K) of uint8 chips (B, size, size, 3)."""
        return self._calibrated(
            infer(self.network, squares, batch_size=self.preprocessing.batch_size)
        )

    def _calibrated(self, logits: torch.Tensor) -> np.ndarray:
        return softmax(logits.double().numpy() / self.card.temperature, axis=1)

    def save(self, folder: Path) -> Card:
        """Returns the card as saved, with the weights' checksum."""
        state = self.network.state_dict()
        if self.familiarity is not None:
            state |= self.familiarity.state_dict(prefix=_FAMILIARITY)
        (folder / WEIGHTS).write_bytes(save({k: v.cpu().contiguous() for k, v in state.items()}))
        card = self.card.model_copy(update={"weights_sha256": file_digest(folder / WEIGHTS)})
        write_text(folder / CARD, card.model_dump_json(indent=1) + "\n")
        return card


def load_model(path: str | PathLike[str]) -> SavedModel:
    """Read the folder that `train` wrote, onto the CPU. It needs no network and no data."""
    folder = paths.absolute(Path(path))
    card, weights = _read_card(folder), folder / WEIGHTS
    if not weights.is_file() or file_digest(weights) != card.weights_sha256:
        raise StudyError(f"{weights} is missing, damaged or from another model. Copy it again.")
    try:
        settings = make_settings(**version_1.without_retired(card.settings) | {"weights": RANDOM})
        with torch.random.fork_rng(devices=[]):
            network = build_model(settings, len(card.classes))
            network = version_1.with_retired(network, card.settings)
        state = load_file(weights)
        own = {
            name.removeprefix(_FAMILIARITY): state.pop(name)
            for name in list(state)
            if name.startswith(_FAMILIARITY)
        }
        familiarity = Familiarity(own) if own else None
        network.load_state_dict(state)
    except (StudyError, TypeError, ValidationError) as error:
        raise StudyError(f"This rsstudy cannot build the model in {folder}. {error}") from error
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise StudyError(f"{weights} does not fit the model that {CARD} describes.") from error
    return SavedModel(card, network.eval().requires_grad_(False), familiarity)


def _read_card(folder: Path) -> Card:
    path = folder / CARD
    if not path.is_file():
        problem = f"holds no {CARD}" if folder.exists() else "does not exist"
        raise StudyError(f"{folder} {problem}. Name the folder that `rsstudy train` wrote.")
    try:
        return Card.model_validate(json.loads(path.read_bytes()))
    except ValidationError as error:
        first = error.errors()[0]
        if first["loc"] == ("format_version",):
            raise StudyError(
                f"{path} has format version {first['input']!r}, and this rsstudy reads version "
                f"{FORMAT_VERSION}. Upgrade rsstudy to read a newer model."
            ) from error
        field = ".".join(map(str, first["loc"])) or "content"
        raise StudyError(f"{path} is damaged ({field}: {first['msg']}).") from error
    except (ValueError, RecursionError) as error:
        raise StudyError(f"{path} is damaged ({error}).") from error
