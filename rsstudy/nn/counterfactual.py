"""CCAM: attention pooling, judged against attention that knows nothing (Rao et al., ICCV 2021)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn


def attention_pool(features: Tensor, attention: Tensor) -> Tensor:
    """Average features (B, C, H, W) under each map (B, M, H, W), giving parts (B, M, C)."""
    positions = features.shape[2] * features.shape[3]
    return attention.flatten(2) @ features.flatten(2).mT / positions


def normalise_parts(parts: Tensor, scale: float = 100.0) -> Tensor:
    """Join parts (B, M, C) into one float32 vector (B, M * C) of signed roots and norm `scale`."""
    parts = parts.float().flatten(1)
    signs = parts.detach().sign()
    roots = signs * (parts * signs + 1e-6).sqrt()
    # A product has a much cheaper gradient than the quotient in `F.normalize`.
    return roots * (scale * roots.square().sum(dim=1, keepdim=True).clamp_min(1e-12).rsqrt())


class CCAMOutput(NamedTuple):
    logits: Tensor  # (B, K); predictions come from these
    effect: Tensor  # (B, K); the logits less those under counterfactual attention
    parts: Tensor  # (B, M, C)
    attention: Tensor  # (B, M, H, W)


class CCAM(nn.Module):
    """A classification head on a feature map (B, C, H, W)."""

    def __init__(self, channels: int, n_classes: int, maps: int = 32, scale: float = 100.0) -> None:
        super().__init__()
        self.scale = scale
        self.attend = nn.Sequential(
            nn.Conv2d(channels, maps, 1, bias=False), nn.BatchNorm2d(maps), nn.ReLU()
        )
        self.classify = nn.Linear(maps * channels, n_classes, bias=False)

    def forward(self, features: Tensor) -> CCAMOutput:
        attention = self.attend(features)
        blind = 2 * torch.rand_like(attention) if self.training else torch.ones_like(attention)
        with torch.autocast(features.device.type, enabled=False):
            parts = attention_pool(features.float(), attention.float())
            blind_parts = attention_pool(features.float(), blind.float())
            logits = self.classify(normalise_parts(parts, self.scale))
            effect = logits - self.classify(normalise_parts(blind_parts, self.scale))
        return CCAMOutput(logits, effect, parts, attention)
