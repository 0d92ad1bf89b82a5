"""Everything that decides what a run computes."""

import functools
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import timm
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rsstudy import paths
from rsstudy.data.images import Fit
from rsstudy.data.splits import Protocol
from rsstudy.errors import StudyError, unknown
from rsstudy.methods import MethodOptions, method_named
from rsstudy.methods.catalog import implied_settings
from rsstudy.methods.weights import PRETRAINED, RANDOM


class Settings(BaseModel):
    """Make these with `make_settings`, which checks names and gives readable errors.

    A record stores them all, so a default may change. Older records are read as having a new
    setting's default, unless `version_1.upgraded` gives them another value.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    dataset: str = Field(pattern=r"^[^./\\][^/\\]*$", description="A folder in the data folder.")
    protocol: Protocol = "grouped"
    fold: int | None = Field(None, ge=0, description="Test on this grouped fold.")
    method: str = "plain"
    options: dict[str, Any] = Field(default_factory=dict, description="The method's own.")
    backbone: str = "resnet18.tv_in1k"
    weights: str = PRETRAINED
    stride: int = Field(32, ge=16, le=32, multiple_of=16, description="Of the last feature map.")
    stages: int = Field(4, ge=3, le=4, description="Of a ResNet, a ConvNeXt or a ViT.")
    frozen_stages: int = Field(0, ge=0, le=3, description="With the stem.")
    frozen_norms: Literal["fixed", "adapt"] = Field("fixed", description="In the first epoch.")
    dense_layers: bool = Field(True, description="Of a VGG; without them its map is averaged.")
    size: int = Field(96, ge=32, le=1024)
    fit: Fit = "pad"
    epochs: int = Field(8, ge=1)
    keep: Literal["best", "last"] = Field("best", description="The epoch whose model is kept.")
    batch_size: int = Field(32, ge=2)
    optimizer: Literal["adamw", "sgd"] = "adamw"
    lr: float = Field(5e-4, gt=0)
    head_rate: float = Field(1, gt=0, description="Of layers outside a backbone, in units of lr.")
    weight_decay: float = Field(0.05, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    class_floor: int = Field(0, ge=0, description="Rarer classes are augmented up to this count.")
    class_balance: float = Field(0, ge=0, lt=1, description="Beta of the class-balanced loss.")
    logit_adjustment: float = Field(0, ge=0, description="Weight of the log prior in training.")
    sampling: Literal["natural", "balanced"] = "natural"
    imbalance: int = Field(0, ge=0, description="Thin training to this largest-to-smallest ratio.")
    train_limit: int = Field(0, ge=0, description="Train on this many random chips; 0 is all.")
    shots: int = Field(0, ge=0, description="Train on this many chips of each class; 0 is all.")
    wrong_labels: float = Field(0, ge=0, lt=1, description="Share of labels, in validation too.")
    classes_left_out: int = Field(0, ge=0, description="Of training and validation; drawn by seed.")
    seed: int = Field(0, ge=0)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    trial: bool = Field(False, description="Score on validation data only, to choose a setting.")

    def method_options(self) -> MethodOptions:
        return _validated(method_named(self.method).Options, self.options, f"{self.method} option")

    def values(self) -> dict[str, Any]:
        """The settings and the method's options, side by side."""
        return self.model_dump(exclude={"options"}) | self.method_options().model_dump()

    def changed(self, **changes: Any) -> "Settings":
        return make_settings(**(self.model_dump() | changes))


def make_settings(**values: Any) -> Settings:
    """Check settings and a method's options, given side by side. Text is converted or refused."""
    implied = implied_settings(values.pop("method", "plain"))
    values = implied | values
    option_names = method_named(values["method"]).Options.model_fields
    options = {name: values.pop(name) for name in option_names if name in values}
    for name in values:
        if name not in Settings.model_fields:
            raise unknown("setting", name, [*Settings.model_fields, *option_names])
    settings = _validated(Settings, values, "setting")
    settings = settings.model_copy(update={"options": settings.options | options})
    _check_backbone(settings.backbone)
    if settings.fold is not None and settings.protocol != "grouped":
        raise StudyError(f"Folds are grouped, so fold cannot go with protocol={settings.protocol}.")
    if not settings.frozen_stages:
        settings = settings.model_copy(update={"frozen_norms": "fixed"})
    options = settings.method_options().model_dump(exclude_defaults=True)
    return settings.model_copy(update={"options": options})


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Turn ["epochs=1"] into {"epochs": "1"}."""
    pairs = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals or not key.strip():
            raise StudyError(f"Cannot read the setting {assignment!r}. Write it as KEY=VALUE.")
        pairs[key.strip()] = value.strip()
    return pairs


def read_assignments(changes: Mapping[str, Any] | str | None) -> dict[str, Any]:
    """A user's settings, as a mapping or text such as "epochs=1,lr=1e-3", with an absolute path."""
    if isinstance(changes, str):
        changes = parse_assignments([part for part in changes.split(",") if part.strip()])
    if not isinstance(changes, Mapping | None):
        raise StudyError(f"settings must be a mapping or text such as 'epochs=1', not {changes!r}.")
    values = dict(changes or {})
    if values.get("weights", PRETRAINED) not in (PRETRAINED, RANDOM):
        values["weights"] = str(paths.absolute(str(values["weights"])))
    return values


_Model = TypeVar("_Model", bound=BaseModel)


def _validated(model: type[_Model], values: Mapping[str, Any], kind: str) -> _Model:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden":
            raise unknown(kind, name, model.model_fields) from None
        given = f"={values[name]!r}" if name in values else ""
        raise StudyError(f"Bad {kind} {name}{given}: {problem['msg']}.") from None


@functools.cache
def _check_backbone(name: str) -> None:
    architecture, _, tag = name.partition(".")
    # The pattern keeps out timm's "hf-hub:" and "local-dir:" names, which load foreign configs.
    if not re.fullmatch(r"\w+", architecture) or not timm.is_model(architecture):
        raise StudyError(
            f"Unknown backbone {name!r}. Use a name from timm.list_models(), such as "
            "resnet18.tv_in1k, resnet50.tv_in1k or mobilenetv2_100.ra_in1k."
        )
    if tag and name not in (tagged := timm.list_pretrained(f"{architecture}.*")):
        raise unknown("backbone", name, tagged)
