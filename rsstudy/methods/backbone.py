"""A timm network without its classifier."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import timm
import torch
from timm.layers import LayerNorm2d
from timm.models import VGG, ResNet, VisionTransformer
from torch import Tensor, nn

from rsstudy.errors import StudyError

# A third stage's features are so small that a new head barely learns from them in a short run.
_CUT_SCALE = 3.0

# What a method needs: pooled features, a last map, maps at several depths, or one architecture.
Kind = Literal["any", "cnn", "pyramid", "resnet", "vit", "cnn or vit"]
_RESNETS = "a ResNet (resnet18, resnet50, resnet101)"
_VITS = "a ViT (vit_tiny_patch16_224, vit_small_patch16_224, vit_base_patch16_224)"
_CHOICES: dict[Kind, str] = {
    "cnn": f"{_RESNETS} or another convolutional network (mobilenetv2_100, densenet121, vgg16)",
    "pyramid": f"{_RESNETS}, mobilenetv2_100, convnext_tiny or {_VITS}",
    "resnet": _RESNETS,
    "vit": _VITS,
    "cnn or vit": f"{_RESNETS}, another convolutional network or {_VITS}",
}


class Backbone(nn.Module):
    """Takes chips in 0..1 and applies the normalisation that its weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        name: str,
        weights: Path | None = None,
        stride: int = 32,
        stages: int = 4,
        frozen_stages: int = 0,
        dense_layers: bool = True,
    ) -> None:
        """Without `weights` the start is random. A `stride` of 16 skips the last downsampling.

        A ResNet or ConvNeXt may be cut after three `stages`, at stride 16; a new norm then
        ends it. The first `frozen_stages`, with the stem, keep their weights, and after the first
        call of `train` their statistics. A VGG without its `dense_layers` averages its last map.
        A ViT's stages are the quarters of its blocks.
        """
        super().__init__()
        self.name = name
        self.stages = stages
        self.net = _create(name, weights)
        self.channels: int = self.net.num_features
        self.pooled_channels: int = self.net.head_hidden_size
        for statistic in ("mean", "std"):
            values = torch.tensor(self.net.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, 3, 1, 1))
        if stages == 3 and self._is("vit"):
            self.net.blocks = self.net.blocks[: 3 * len(self.net.blocks) // 4]
        elif stages == 3 and timm.models.is_model_in_modules(name, ["convnext"]):
            self.channels = self.pooled_channels = self.net.feature_info[-2]["num_chs"]
            self.net.stages = self.net.stages[:3]
            self.net.norm_pre, self.net.head.norm = LayerNorm2d(self.channels), nn.Identity()
        elif stages == 3:
            self.require("resnet", "stages=3")
            self.channels = self.pooled_channels = self.net.feature_info[-2]["num_chs"]
            self.net.layer4 = nn.BatchNorm2d(self.channels)
            nn.init.constant_(self.net.layer4.weight, _CUT_SCALE)
        elif stride == 16:
            self._skip_last_downsampling()
        if frozen_stages and self._is("vit"):
            self.net.requires_grad_(False)
            self.net.blocks[frozen_stages * len(self.net.feature_info) // 4 :].requires_grad_()
            self.net.norm.requires_grad_()
        elif frozen_stages:
            self._freeze_down_to(stride=2 ** (frozen_stages + 1))
        if not dense_layers and isinstance(self.net, VGG):
            self.net.add_module("pre_logits", nn.Identity())
            self.pooled_channels = self.channels

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm2d) and not norm.weight.requires_grad:
                norm.eval()
        return self

    def forward(self, chips: Tensor) -> Tensor:
        """The last feature map (B, channels, H, W)."""
        return self.net.forward_features(self.normalised(chips))

    def normalised(self, chips: Tensor) -> Tensor:
        return (chips - self.mean) / self.std

    def pooled(self, chips: Tensor) -> Tensor:
        return self.pool(self(chips))

    def pyramid(self, chips: Tensor) -> list[Tensor]:
        """A map (B, C, H, W) from each stage, or from each quarter of a ViT, the deepest last."""
        last, maps = self.net.forward_intermediates(
            self.normalised(chips), self._pyramid_depths(), norm=not self._is("cnn")
        )
        return [*maps[:-1], last] if self._is("cnn") else maps

    def early(self, chips: Tensor) -> Tensor | None:
        """The mean (B, C) of the map at stride 8, where a convolutional network can stop there."""
        if not (self._is("cnn") and self._is("pyramid")):
            return None
        strides = [stage["reduction"] for stage in self.net.feature_info]
        depth = max(0, sum(stride <= 8 for stride in strides) - 1)
        (found,) = self.net.forward_intermediates(
            self.normalised(chips), [depth], stop_early=True, intermediates_only=True
        )
        return found.mean(dim=(2, 3))

    @property
    def pyramid_channels(self) -> list[int]:
        depths = self._pyramid_depths()
        return [*(self.net.feature_info[depth]["num_chs"] for depth in depths[:-1]), self.channels]

    @property
    def patch_size(self) -> int:
        """An input's sides should be multiples of this."""
        return self.net.patch_embed.patch_size[0] if self._is("vit") else 8

    def pool(self, features: Tensor) -> Tensor:
        """The network's own pooling of its last map, (B, pooled_channels)."""
        return self.net.forward_head(features)

    def insert_attention(self, make: Callable[[int], nn.Module]) -> None:
        """Put `make(channels)` before each residual sum, or after each depthwise convolution."""
        for block in self._blocks("Coordinate attention"):
            if isinstance(self.net, ResNet):
                channels = getattr(block, "conv3", block.conv2).out_channels
            else:
                channels = block.conv_dw.out_channels
            # timm calls `se` at exactly those places.
            existing = [] if isinstance(block.se, nn.Identity | None) else [block.se]
            block.se = nn.Sequential(*existing, make(channels))

    def replace_convolutions(self, make: Callable[[nn.Conv2d], nn.Module]) -> None:
        """Swap the last 3x3 convolution of each residual block that is not frozen."""
        self.require("resnet", "Self-calibrated convolution")
        for block in self._blocks("Self-calibrated convolution"):
            if block.conv2.groups > 1 or block.conv2.in_channels != block.conv2.out_channels:
                raise self._unfit("Self-calibrated convolution", _RESNETS)
            if block.conv2.weight.requires_grad:
                block.conv2 = make(block.conv2)

    def taking_new_statistics(self) -> AbstractContextManager[None]:
        """Within this block, a batch replaces the statistics of each batch norm that trains."""
        return norm_momentum(self.train(), 1.0)

    def require(self, kind: Kind, needed_by: str) -> None:
        if not self._is(kind):
            raise self._unfit(needed_by, _CHOICES[kind])

    def _is(self, kind: Kind) -> bool:
        if kind == "cnn or vit":
            return self._is("cnn") or self._is("vit")
        net = self.net
        has_tokens = hasattr(net, "num_prefix_tokens") or hasattr(net, "pos_embed")
        has_stages = hasattr(net, "feature_info")
        return {
            "any": True,
            "cnn": has_stages and not has_tokens and getattr(net, "output_fmt", "NCHW") == "NCHW",
            "pyramid": has_stages and hasattr(net, "forward_intermediates"),
            "resnet": isinstance(net, ResNet),
            "vit": type(net) is VisionTransformer and net.cls_token is not None,
        }[kind]

    def _unfit(self, needed_by: str, choices: str) -> StudyError:
        return StudyError(f"{needed_by} cannot use the backbone {self.name!r}. Choose {choices}.")

    def _pyramid_depths(self) -> list[int]:
        depth = len(self.net.feature_info)
        if isinstance(self.net, VisionTransformer):
            return sorted({(quarter * depth - 1) // 4 for quarter in (1, 2, 3, 4)})
        return list(range(depth))[-4:][: self.stages]

    def _freeze_down_to(self, stride: int) -> None:
        self.require("cnn", "frozen_stages")
        ends = [stage["module"] for stage in self.net.feature_info if stage["reduction"] <= stride]
        last = [*self.net.get_submodule(ends[-1]).modules()][-1]
        for module in self.net.modules():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad_(False)
            if module is last:
                return

    def _blocks(self, needed_by: str) -> list[Any]:
        if isinstance(self.net, ResNet):
            return [
                block for n in range(self.stages) for block in getattr(self.net, f"layer{n + 1}")
            ]
        if self.name.startswith("mobilenetv2"):
            return [block for stage in self.net.blocks for block in stage]
        raise self._unfit(needed_by, f"{_RESNETS} or mobilenetv2_100")

    def _skip_last_downsampling(self) -> None:
        for block in reversed(self._blocks("stride=16")):
            strided = [m for m in block.modules() if getattr(m, "stride", 1) in (2, (2, 2))]
            for layer in strided:
                if isinstance(layer, nn.AvgPool2d):
                    layer.kernel_size = 1
                layer.stride = (1, 1)
            if strided:
                return


@contextmanager
def norm_momentum(model: nn.Module, momentum: float) -> Iterator[None]:
    momenta = {m: m.momentum for m in model.modules() if isinstance(m, nn.BatchNorm2d)}
    for norm in momenta:
        norm.momentum = momentum
    yield
    for norm, usual in momenta.items():
        norm.momentum = usual


def check_weights(name: str, weights: Path) -> None:
    """timm leaves the layers that a file lacks at random, so two loads of it must agree."""
    first, second = (_create(name, weights).state_dict() for _ in range(2))
    if missing := [key for key in first if not torch.equal(first[key], second[key])]:
        raise StudyError(
            f"{weights} does not hold plain weights for {name}: it lacks {len(missing)} of them, "
            f"such as {missing[0]}."
        )


def _create(name: str, weights: Path | None) -> Any:
    options: dict[str, Any] = {"num_classes": 0}
    if timm.models.is_model_in_modules(name, ["vision_transformer"]):
        options["dynamic_img_size"] = True
    if weights is None:
        return timm.create_model(name, **options)
    # timm reads safetensors, or a torch file with weights_only=True.
    overlay = {"file": str(weights), "custom_load": False}
    try:
        return timm.create_model(name, True, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # each format and each kind of mismatch has its own class
        raise StudyError(
            f"{weights} does not hold plain weights for {name} ({type(error).__name__})."
        ) from error
