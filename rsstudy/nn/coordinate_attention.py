"""Coordinate attention (Hou et al., CVPR 2021) and NCC-Net's normalised form of it, NACAM."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class NormalisedGate(nn.Module):
    """NAM (Liu et al., 2021): gates each channel by its share of a batch norm's scales."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(channels)

    def shares(self) -> Tensor:
        scales = self.norm.weight.detach().abs()  # signed scales could sum to zero
        return scales / scales.sum().clamp_min(1e-12)

    def forward(self, rows: Tensor) -> Tensor:
        """Gate rows (N, C)."""
        return rows * torch.sigmoid(self.shares() * self.norm(rows))


class CoordinateAttention(nn.Module):
    """Gates (B, C, H, W) along its height and its width. A fresh module is the identity.

    The 1x1 convolutions are linear layers on the pooled rows: the same sums, at less cost.
    """

    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__()
        self.hidden = max(8, channels // reduction)
        self.squeeze = nn.Linear(channels, self.hidden, bias=False)
        self.norm = nn.BatchNorm1d(self.hidden)
        self.gate: nn.Module = nn.Identity()
        self.along_height = nn.Linear(self.hidden, channels)
        self.along_width = nn.Linear(self.hidden, channels)
        for parameter in (*self.along_height.parameters(), *self.along_width.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        batch, _, height, width = x.shape
        x = x.permute(0, 2, 3, 1)
        # Dividing after the sum keeps the gradient a broadcast, where `mean` fills a whole map.
        profiles = torch.cat([x.sum(dim=2) / width, x.sum(dim=1) / height], dim=1)
        hidden = self.gate(F.hardswish(self.norm(self.squeeze(profiles.flatten(0, 1)))))
        rows, columns = hidden.view(batch, height + width, -1).split([height, width], dim=1)
        row_gates = 2 * torch.sigmoid(self.along_height(rows))
        column_gates = 2 * torch.sigmoid(self.along_width(columns))
        return (x * row_gates[:, :, None] * column_gates[:, None]).permute(0, 3, 1, 2)


class NACAM(CoordinateAttention):
    """Coordinate attention with a normalised gate on its hidden channels."""

    def __init__(self, channels: int, reduction: int = 32) -> None:
        super().__init__(channels, reduction)
        self.gate = NormalisedGate(self.hidden)
