"""A trained model's weights, as the start of a run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor

from rsstudy.errors import StudyError
from rsstudy.files import digest
from rsstudy.methods import Method
from rsstudy.training.model import build_model
from rsstudy.training.settings import Settings

_FIRST_STAGE = "first_stage."


@dataclass(frozen=True, eq=False, repr=False)
class Start:
    """It holds the weights themselves, so their file may be replaced, or unseen by a worker."""

    weights: Mapping[str, Tensor]
    classes: tuple[str, ...]
    sha256: str  # of the weights' file

    @property
    def digest(self) -> str:
        return digest(self.sha256, self.classes)

    def first_stage(self) -> "Start":
        own = {k.removeprefix(_FIRST_STAGE): v for k, v in self.weights.items() if _is_staged(k)}
        return Start(own, self.classes, self.sha256)

    def load_into(self, model: Method, settings: Settings, classes: Sequence[str]) -> None:
        """`model` is new, and built for `classes`. Those that the start lacks keep their rows."""
        state = model.state_dict()
        # No method says which of its weights belong to classes, but one more class shows it.
        wider = build_model(settings, len(classes) + 1).state_dict()
        saved = {k: v for k, v in self.weights.items() if model.first_stage or not _is_staged(k)}
        if odd := sorted(saved.keys() ^ state.keys() | wider.keys() ^ state.keys()):
            raise _misfit(settings, odd[0])
        places = {name: place for place, name in enumerate(self.classes)}
        known = [place for place, name in enumerate(classes) if name in places]
        old = [places[classes[place]] for place in known]
        for key, own in state.items():
            if own.shape == wider[key].shape == saved[key].shape:
                own.copy_(saved[key])
                continue
            sizes = list(zip(own.shape, wider[key].shape, saved[key].shape, strict=False))
            unequal = [size for size in sizes if len(set(size)) > 1]
            if unequal != [(len(classes), len(classes) + 1, len(self.classes))]:
                raise _misfit(settings, key)
            axis = sizes.index(unequal[0])
            own.movedim(axis, 0)[known] = saved[key].movedim(axis, 0)[old]


def _is_staged(key: str) -> bool:
    return key.startswith(_FIRST_STAGE)


def _misfit(settings: Settings, key: str) -> StudyError:
    return StudyError(
        f"The method {settings.method} cannot start from this model: its weights {key} cannot be "
        "carried over. Train without --from."
    )
