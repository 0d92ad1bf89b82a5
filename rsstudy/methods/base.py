"""What a method is, and the registry of methods."""

from collections.abc import Callable
from typing import ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict
from torch import Tensor, nn

from rsstudy.errors import unknown
from rsstudy.methods.backbone import Backbone


class MethodOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def in_use(self) -> set[str]:
        """The options that have an effect, given the others."""
        return set(type(self).model_fields)


class Method(nn.Module):
    """A model with its losses. `forward` maps chips (B, 3, H, W) in 0..1 to logits (B, K).

    Devices, optimisers and logging belong to the training loop.
    """

    Options: ClassVar[type[MethodOptions]] = MethodOptions
    # Part of every run id. Raise it when the same settings come to mean another computation.
    revision: ClassVar[int] = 1

    def __init__(self, backbone: Backbone, n_classes: int, options: MethodOptions) -> None:
        super().__init__()
        self.backbone = backbone
        self.criterion: nn.Module = nn.CrossEntropyLoss()

    def losses(self, chips: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """Named, weighted terms. The loop minimises their sum."""
        return {"ce": self.criterion(self(chips).float(), labels)}


METHODS: dict[str, type[Method]] = {}
_MethodClass = TypeVar("_MethodClass", bound=type[Method])


def register(name: str) -> Callable[[_MethodClass], _MethodClass]:
    def add(method: _MethodClass) -> _MethodClass:
        METHODS[name] = method
        return method

    return add


def method_named(name: str) -> type[Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
