"""Our own recipe: turn each chip so that its object lies along the rows, then classify that view.

A ship becomes a strip along its hull, and an aircraft a square along its line of symmetry. The
other options are the ideas that notebook 10 tries on top. `presets.py` holds those that were kept.
"""

from functools import partial
from typing import Any, Literal, cast

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from rsstudy.methods.backbone import Backbone
from rsstudy.methods.base import Criterion, Method, MethodOptions, register
from rsstudy.methods.heads import Head, HeadName, make_head
from rsstudy.methods.presets import ALIGNED, PRESETS, Preset
from rsstudy.nn import NACAM, SelfCalibratedConv2d, axes
from rsstudy.nn.jitter import jitter, mix

Axis = Literal["hull", "mirror", "none"]
_FRAMES = {"hull": axes.hull_frame, "mirror": axes.mirror_frame, "none": axes.whole_frame}
# A half turn comes first, since it changes both directions.
_FLIPS: tuple[list[int], ...] = ([], [2, 3], [2], [3])
_GROWN_AT = 0.75  # of the run
_DISTILLING_TEMPERATURE = 2.0


class AlignedOptions(MethodOptions):
    axis: Axis = Field("hull", description="A long axis, a line of symmetry, or no turning.")
    side: int = Field(64, ge=16, le=512, description="A view has this many pixels, squared.")
    elongation: float = Field(4, ge=1, le=16, description="A hull's strip, length over width.")
    second_view: bool = Field(False, description="Also try the diagonal where a hull is unsure.")
    growth: float = Field(1, ge=1, le=4, description="Views start this many times smaller.")
    jitter: float = Field(0, ge=0, le=2, description="Strength of random zoom, tilt and colour.")
    mixing: float = Field(0, ge=0, le=2, description="Alpha of mixup.")
    cached: bool = Field(False, description="Keep a ViT's frozen outputs, and do not augment.")
    flips: int = Field(1, ge=1, le=4, description="Flips that a finished model averages.")
    sure_above: float = Field(1, gt=0, le=1, description="A surer first view gets no flips.")
    head: Literal["linear", "ccam", "lvam", "ccam+lvam"] = "linear"
    head_scale: float = Field(1, gt=0, description="The linear head's rate over the backbone's.")
    nacam: bool = Field(False, description="NCC-Net's attention in each block.")
    calibrated: bool = Field(False, description="Self-calibrated convolution in each block.")
    teacher: Preset | None = Field(None, description="The preset to distil from.")

    def first_stage(self) -> dict[str, Any] | None:
        return self.teacher and {**PRESETS[self.teacher], "axis": self.axis, "seed": 0}


@register(ALIGNED)
class Aligned(Method):
    Options = AlignedOptions
    title = "Aligned view"
    paper = "This study, notebook 10"
    needs = "cnn or vit"
    views_in_torch = True

    def __init__(self, backbone: Backbone, n_classes: int, options: AlignedOptions) -> None:
        super().__init__(backbone, n_classes, options)
        self.options = options
        names = cast(list[HeadName], options.head.split("+"))
        self.heads = nn.ModuleDict(
            {name: make_head(name, backbone, n_classes, options.head_scale) for name in names}
        )
        if options.nacam:
            backbone.insert_attention(NACAM)
        if options.calibrated:
            backbone.replace_convolutions(SelfCalibratedConv2d.from_conv)
        if options.cached:
            backbone.remember_frozen_outputs()

        self._cut_shape = self.shape()
        if options.teacher:
            teacher = _untrained(options.teacher, options.axis, n_classes)
            self.first_stage, self._cut_shape = teacher.requires_grad_(False), teacher.shape()
        self._frames = [_FRAMES[options.axis]]
        if options.second_view and options.axis == "hull":
            self._frames.append(axes.second_hull_frame)
        self.aligned_views = (options.axis != "none",) * len(self._frames)
        self.augmented = not options.cached
        self.view_recipe = {"axis": options.axis, "shape": self._cut_shape}
        self.train()  # which also stills the frozen batch norms

    def shape(self, scale: float = 1) -> tuple[int, int]:
        """A view's height and width, in whole patches."""
        stretch = self.options.elongation**0.5 if self.options.axis == "hull" else 1
        side, step = scale * self.options.side, self.backbone.patch_size
        return step * max(1, round(side / stretch / step)), step * round(side * stretch / step)

    def forward(self, chips: Tensor) -> Tensor:
        return self.classify(self.views(chips))

    @torch.no_grad()
    def views(self, chips: Tensor) -> Tensor:
        with torch.autocast(chips.device.type, enabled=False):
            views = [axes.cut(chips, find(chips), *self._cut_shape) for find in self._frames]
        return torch.cat(views, dim=1)

    def on_chips(self, maps: Tensor, chips: Tensor) -> Tensor:
        return axes.paste(maps, self._frames[0](chips), chips.shape[3])

    def classify(self, views: Tensor) -> Tensor:
        # Flips multiply the cost, so only the last epoch's validation gets them.
        finished = self.clock.step + 1 == self.clock.steps
        flips = _FLIPS[: self.options.flips if finished else 1]
        first = self.classify_once(views)
        if len(flips) == len(self._frames) == 1:
            return first
        unsure = first.softmax(dim=1).amax(dim=1) <= self.options.sure_above
        if not (exporting := torch.compiler.is_exporting()) and not unsure.any():
            return first
        # An exported graph cannot skip an empty batch, so there the first chip always comes along.
        leading = torch.arange(first.shape[0], device=first.device) < int(exporting)
        rows = (unsure | leading).nonzero()[:, 0]
        others = [view.flip(dims) for view in views[rows].split(3, dim=1) for dims in flips][1:]
        more = self.classify_once(torch.stack(others, dim=1).flatten(0, 1))
        total = first[rows] + more.view(rows.shape[0], len(others), first.shape[1]).sum(dim=1)
        averaged = first.index_put((rows,), total / (1 + len(others)))
        return torch.where(unsure[:, None], averaged, first)

    def classify_once(self, views: Tensor) -> Tensor:
        features = self.backbone(_resized(views[:, :3], self.shape()))
        logits = [cast(Head, head).logits(features) for head in self.heads.values()]
        return torch.stack(logits).mean(dim=0)

    @torch.no_grad()
    def start(self, views: Tensor) -> None:
        if self.options.calibrated:
            with self.backbone.taking_new_statistics():
                self.classify_once(views)

    def losses(self, views: Tensor, labels: Tensor) -> dict[str, Tensor]:
        options, view = self.options, views[:, :3]
        criterion: Criterion = self.criterion
        if options.jitter:
            view = jitter(view, options.jitter)
        if options.mixing:
            view, share = mix(view, options.mixing)
            criterion = partial(self._mixed_loss, share=share)
        early = max(0.0, 1 - self.clock.progress / _GROWN_AT)
        features = self.backbone(_resized(view, self.shape(options.growth**-early)))
        terms = {
            f"{name}_{term}": loss
            for name, head in self.heads.items()
            for term, loss in cast(Head, head).terms(features, labels, criterion).items()
        }
        if isinstance(self.first_stage, Aligned):
            with torch.no_grad():
                taught = self.first_stage.eval().classify_once(view)
            own = cast(Head, next(iter(self.heads.values()))).logits(features)
            terms["distilled"] = _distillation(own.float(), taught.float())
        return terms

    def _mixed_loss(self, logits: Tensor, labels: Tensor, share: float) -> Tensor:
        own, other = self.criterion(logits, labels), self.criterion(logits, labels.roll(1))
        return share * own + (1 - share) * other


def _resized(view: Tensor, shape: tuple[int, int]) -> Tensor:
    if view.shape[2:] != shape:
        view = F.interpolate(view, shape, mode="bilinear", antialias=True)
    return view.contiguous(memory_format=torch.channels_last)


def _distillation(student: Tensor, teacher: Tensor) -> Tensor:
    own, taught = (F.log_softmax(each / _DISTILLING_TEMPERATURE, 1) for each in (student, teacher))
    divergence = F.kl_div(own, taught, reduction="batchmean", log_target=True)
    return _DISTILLING_TEMPERATURE**2 * divergence


def _untrained(preset: Preset, axis: Axis, n_classes: int) -> Aligned:
    values = {**PRESETS[preset], "axis": axis}
    options = {name: values[name] for name in AlignedOptions.model_fields if name in values}
    backbone = Backbone(values["backbone"], None, values["stride"], values["stages"])
    return Aligned(backbone, n_classes, AlignedOptions(**options))
