"""What `train --from` takes over from a saved model: settings, weights, bands and scaling."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from rsstudy import paths
from rsstudy.analysis.familiarity import Familiarity
from rsstudy.data.chips import ChipSet
from rsstudy.data.radiometry import BandChoice, Radiometry
from rsstudy.errors import StudyError, StudyWarning
from rsstudy.files import digest
from rsstudy.methods.presets import PRESETS
from rsstudy.methods.weights import RANDOM
from rsstudy.training import version_1
from rsstudy.training.model import build_model
from rsstudy.training.recipes import Values
from rsstudy.training.settings import Settings, make_settings
from rsstudy.training.start import Start
from rsstudy.workflow.saved_model import Card, load_model
from rsstudy.workflow.training_chips import TRAINING_CHIPS, TrainingChips, load_training_chips

# With the method's options, these decide what the weights mean.
_FIXED = {"method", "options", "backbone", "stride", "stages", "dense_layers", "size", "fit"}
# The rest chose the start's own chips, or suited their number or its machine.
_INHERITED = _FIXED | {"frozen_stages", "keep", "batch_size", "optimizer", "lr", "head_rate"}
_INHERITED |= {"weight_decay", "label_smoothing", "class_balance", "logit_adjustment", "sampling"}
_ONLY_ONCE = {"fade": 0}  # options that lead from pretrained weights into a method's own layers
# At its first rate, a backbone forgets what it has learnt. New classes need the head's full rate.
_SLOWER = 10


@dataclass(frozen=True)
class StartModel:
    folder: Path
    card: Card
    weights: Start
    chips: TrainingChips | None
    familiarity: Familiarity | None

    def settings(self, method: str | None, preset: str | None, changes: Values) -> Settings:
        """The model's own, with the user's changes to how it trains."""
        stored = version_1.without_retired(self.card.settings)
        values = {name: stored[name] for name in _INHERITED & stored.keys()}
        values |= self.card.preprocessing.model_dump(include={"size", "fit"})
        own = make_settings(**values, dataset="chips", weights=RANDOM)
        options = own.method_options().model_dump()
        # The card's epochs are scaled to its chips already.
        alike = (each for each in PRESETS.values() if each["backbone"] == own.backbone)
        own = own.changed(
            epochs=next(alike, PRESETS["default"])["epochs"],
            **{name: value for name, value in _ONLY_ONCE.items() if name in options},
        )
        if self.card.started_from is None and "lr" not in changes:  # never slowed twice
            own = own.changed(lr=own.lr / _SLOWER, head_rate=own.head_rate * _SLOWER)
        if preset is not None:
            raise self._conflict("network", "--preset")
        if method not in (None, own.method):
            raise self._conflict(f"method, {own.method}", "--method")
        if "weights" in changes:
            raise self._conflict("weights", "the setting weights")
        asked = own.changed(**changes)
        for name, value in own.values().items():
            if (name in _FIXED or name in options) and asked.values()[name] != value:
                raise self._conflict(f"{name}, {value}", f"the setting {name}")
        classes = self.weights.classes
        self.weights.load_into(build_model(asked, len(classes)), asked, classes)
        return asked

    def read(self, open_chips: Callable[[BandChoice], ChipSet], bands: BandChoice) -> ChipSet:
        """The chips as this model would see them, unless the user chooses bands."""
        own = self.card.preprocessing.radiometry
        if bands is None and own.bands:
            with warnings.catch_warnings(action="ignore", category=StudyWarning):
                if open_chips(None).survey.banded:  # other files have no bands to choose from
                    bands = [band + 1 for band in own.bands]
        chips = open_chips(bands)
        found = chips.survey.radiometry
        if not (own.measured and found.measured and own.bands == found.bands):
            return chips
        if own.refusal(self.folder, [(found.black, found.level or 0, found.white)]):
            message = (
                f"The values of {chips.name} reach {found.white:g}, and {self.folder} scales "
                f"{own.white:g} to white. The new model gets a scaling of its own."
            )
            warnings.warn(message, StudyWarning, stacklevel=3)
            return chips
        reading = digest(chips.survey.reading, own.black, own.white)
        survey = replace(chips.survey, radiometry=own, reading=reading)
        return replace(chips, survey=survey, cache_folder=chips.cache_folder / reading)

    def radiometry(self, chips: ChipSet) -> Radiometry:
        """For the new model. What its chips leave open stays as it was."""
        own, found = self.card.preprocessing.radiometry, chips.survey.model_radiometry
        same_bands = not chips.survey.banded or own.bands == found.bands
        return own if same_bands and not found.measured else found

    def _conflict(self, what: str, option: str) -> StudyError:
        return StudyError(
            f"A model that starts from {self.folder} keeps its {what}. "
            f"Leave out {option} or --from."
        )


def open_start(path: str | PathLike[str]) -> StartModel:
    if not isinstance(path, str | PathLike):
        raise StudyError(f"start_from must be the folder of a saved model, not {path!r}.")
    folder = paths.absolute(Path(path))
    if folder.is_file() and folder.suffix.lower() == ".onnx":
        raise StudyError(
            f"{folder} is an ONNX file, which cannot be trained. Give --from the folder that it "
            "was exported from."
        )
    model = load_model(folder)
    if retired := version_1.retired_layers(model.card.settings):
        raise StudyError(
            f"{folder} was trained with {retired}, which this rsstudy can predict with but no "
            "longer trains. Train without --from."
        )
    weights = Start(model.network.state_dict(), tuple(model.classes), model.card.weights_sha256)
    if (chips := load_training_chips(folder, model.card.weights_sha256)) is None:
        message = (
            f"{folder} holds no {TRAINING_CHIPS}, so nothing tells whether it has trained on "
            "these chips. If it has, the held-out score is too high."
        )
        warnings.warn(message, StudyWarning, stacklevel=3)
    return StartModel(folder, model.card, weights, chips, model.familiarity)
