"""A timm network without its classifier."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
from timm.models import ResNet
from torch import Tensor, nn

from rsstudy.errors import StudyError


class Backbone(nn.Module):
    """Takes chips in 0..1 and applies the normalisation that its weights expect."""

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: Path | None = None, stride: int = 32) -> None:
        """Without `weights` the start is random. A `stride` of 16 skips the last downsampling."""
        super().__init__()
        self.name = name
        self.net = _create(name, weights)
        self.channels: int = self.net.num_features
        self.pooled_channels: int = self.net.head_hidden_size
        for statistic in ("mean", "std"):
            values = torch.tensor(self.net.pretrained_cfg[statistic])
            self.register_buffer(statistic, values.view(1, 3, 1, 1))
        if stride == 16:
            self._skip_last_downsampling()

    def forward(self, chips: Tensor) -> Tensor:
        """The last feature map (B, channels, H, W)."""
        return self.net.forward_features((chips - self.mean) / self.std)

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

    def _blocks(self, needed_by: str) -> list[Any]:
        if isinstance(self.net, ResNet):
            return [block for n in "1234" for block in getattr(self.net, f"layer{n}")]
        if self.name.startswith("mobilenetv2"):
            return [block for stage in self.net.blocks for block in stage]
        raise StudyError(
            f"{needed_by} cannot use the backbone {self.name!r}. "
            "Choose a ResNet (resnet18, resnet50, resnet101) or mobilenetv2_100."
        )

    def _skip_last_downsampling(self) -> None:
        for block in reversed(self._blocks("stride=16")):
            strided = [m for m in block.modules() if getattr(m, "stride", 1) in (2, (2, 2))]
            for layer in strided:
                if isinstance(layer, nn.AvgPool2d):
                    layer.kernel_size = 1
                layer.stride = (1, 1)
            if strided:
                return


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
