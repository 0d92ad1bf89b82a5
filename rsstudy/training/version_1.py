"""Reads the settings and saved models of the first release, which had options that are now gone."""

from typing import Any, Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel
from torch import Tensor, nn

from rsstudy.geometry import Rectangle
from rsstudy.methods import Backbone, Method, axes, crops
from rsstudy.methods.aligned import FLIPS, Aligned, AlignedOptions
from rsstudy.methods.lvam_gcn import LVAMGraph, LVAMOptions
from rsstudy.methods.ncc_net import NCCNet, NCCNetOptions
from rsstudy.nn import NACAM, SelfCalibratedConv2d


class _Retired(BaseModel):
    """The options of `aligned` that changed its predictions."""

    second_view: bool = False
    head: Literal["linear", "ccam", "lvam", "ccam+lvam"] = "linear"
    nacam: bool = False
    calibrated: bool = False
    teacher: Literal["fast", "default", "best"] | None = None


# With their defaults.
_SETTINGS = {"weight_averaging": 0}
_OPTIONS = _Retired().model_dump() | {"growth": 1, "mixing": 0, "cached": False}
_TEACHER_SIDES = {"fast": 64, "default": 96, "best": 128}
_UNSURE_BELOW = 0.25  # coherence of the edges


def upgraded(settings: dict[str, Any]) -> dict[str, Any]:
    """A record's or a card's settings, without the retired names that have their old defaults.

    They gain the newer settings whose defaults would have computed something else.
    """
    current = _without(settings, only_defaults=True)
    if current.get("frozen_stages") and current.get("method") != "aligned":
        current.setdefault("frozen_norms", "adapt")
    if current.get("method") == "three_level" and isinstance(current.get("options"), dict):
        current["options"] = {"fade": 0} | current["options"]
    return current


def without_retired(settings: dict[str, Any]) -> dict[str, Any]:
    return _without(settings, only_defaults=False)


def with_retired(network: Method, settings: dict[str, Any]) -> Method:
    """A new network of `without_retired(settings)`, with what the retired options added to it."""
    if not isinstance(network, Aligned):
        return network
    retired = _Retired.model_validate(settings.get("options", {}))
    return network if retired == _Retired() else _RetiredAligned(network, retired)


def retired_layers(settings: dict[str, Any]) -> str:
    """The retired options that gave a model layers which today's method lacks, as "nacam=True"."""
    if settings.get("method") != "aligned":
        return ""
    retired = _Retired.model_validate(settings.get("options", {}))
    used = retired.model_dump(include={"head", "nacam", "calibrated"}, exclude_defaults=True)
    return ", ".join(f"{name}={value}" for name, value in used.items())


def _without(settings: dict[str, Any], only_defaults: bool) -> dict[str, Any]:
    def kept(values: dict[str, Any], retired: dict[str, Any]) -> dict[str, Any]:
        return {
            name: value
            for name, value in values.items()
            if name not in retired or (only_defaults and value != retired[name])
        }

    current = kept(settings, _SETTINGS)
    if settings.get("method") == "aligned" and isinstance(settings.get("options"), dict):
        current["options"] = kept(settings["options"], _OPTIONS)
    if settings.get("method") == "lvam_gcn" and isinstance(settings.get("options"), dict):
        current["options"] = {"first_form": True} | settings["options"]
    return current


class _RetiredAligned(Aligned):
    """For inference only."""

    def __init__(self, network: Aligned, retired: _Retired) -> None:
        backbone, n_classes = network.backbone, network.head.out_features
        super().__init__(backbone, n_classes, network.options)
        self.criterion = network.criterion
        self.second_view = retired.second_view and self.options.axis == "hull"
        if retired.head != "linear":
            names = retired.head.split("+")
            self.heads = nn.ModuleDict({name: _head(name, backbone, n_classes) for name in names})
        if retired.nacam:
            backbone.insert_attention(NACAM)
        if retired.calibrated:
            backbone.replace_convolutions(SelfCalibratedConv2d.from_conv)
        self.cut_shape = self.shape
        if retired.teacher:  # views were cut for the teacher, and resized for its student
            taught = {"axis": self.options.axis, "side": _TEACHER_SIDES[retired.teacher]}
            self.cut_shape = AlignedOptions.model_validate(taught).shape(step=8)
            self.register_load_state_dict_pre_hook(_drop_teacher)

    def rectangles(self, chips: Tensor) -> Rectangle:
        return axes.FINDERS[self.options.axis](chips, self.cut_shape[1] / self.cut_shape[0])

    def views(self, chips: Tensor) -> Tensor:
        found = [self.rectangles(chips)]
        if self.second_view:
            found.append(_diagonal_if_unsure(chips, found[0]))
        views = torch.cat([crops.cut(chips, at, self.cut_shape, "stretch") for at in found], dim=1)
        if self.cut_shape == self.shape:
            return views
        return F.interpolate(views, self.shape, mode="bilinear", antialias=True)

    def classify(self, views: Tensor) -> Tensor:
        flips, parts = FLIPS[: self.options.flips], views.split(3, dim=1)
        logits = [self.classify_once(view.flip(dims)) for view in parts for dims in flips]
        unsure = logits[0].softmax(dim=1).amax(dim=1, keepdim=True) <= self.options.sure_above
        return torch.where(unsure, torch.stack(logits).mean(dim=0), logits[0])

    def classify_once(self, views: Tensor) -> Tensor:
        features = self.backbone(views[:, :3].contiguous(memory_format=torch.channels_last))
        return torch.stack([head(features) for head in self.heads.values()]).mean(dim=0)


def _head(name: str, backbone: Backbone, n_classes: int) -> nn.Module:
    """A paper's method without its backbone, so that it reads a feature map."""
    head: nn.Module
    if name == "ccam":
        options = NCCNetOptions.model_validate({"attention": "none", "feature_scale": 25})
        head = NCCNet(backbone, n_classes, options)
    else:
        first = LVAMOptions.model_validate({"context_width": 64, "first_form": True})
        head = LVAMGraph(backbone, n_classes, first)
    head.add_module("backbone", nn.Identity())
    return head


def _diagonal_if_unsure(chips: Tensor, hull: Rectangle) -> Rectangle:
    """Where edges disagree, the picture's diagonal nearest to the hull's axis. Else that axis."""
    edges, extent = axes.edges(chips, axes.HULL_SIDE), axes.picture_extent(chips)
    unsure = edges.sum((2, 3)).norm(dim=1) < _UNSURE_BELOW * edges.norm(dim=1).sum((1, 2))
    diagonal = (extent[:, 1] / extent[:, 0]).atan()
    angle = torch.where(unsure, torch.where(hull.angle < 0, -diagonal, diagonal), hull.angle)
    length = chips.shape[3] * axes.chord(chips, angle)
    return Rectangle(hull.x, hull.y, length, length * hull.width / hull.length, angle)


def _drop_teacher(_network: nn.Module, weights: dict[str, Tensor], *_: object) -> None:
    for key in [key for key in weights if key.startswith("first_stage.")]:
        del weights[key]
