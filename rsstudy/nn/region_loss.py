"""NCC-Net's region-independence loss."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class RegionIndependenceLoss(nn.Module):
    """Pulls each part towards its class's running centre and pushes one chip's parts apart."""

    centres: Tensor

    def __init__(
        self,
        n_classes: int,
        maps: int,
        channels: int,
        inner_margin: float = 0.05,
        outer_margin: float = 0.2,
        centre_rate: float = 0.05,
    ) -> None:
        super().__init__()
        self.inner_margin = inner_margin
        self.outer_margin = outer_margin
        self.centre_rate = centre_rate
        self.register_buffer("centres", torch.zeros(n_classes, maps, channels))

    def forward(self, parts: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return (pull, push) for parts (B, M, C). In training, also move the centres."""
        with torch.autocast(parts.device.type, enabled=False):
            parts = parts.float()
            parts = parts * parts.square().sum(dim=2, keepdim=True).clamp_min(1e-12).rsqrt()
            to_centre = (parts - self.centres[labels]).square().sum(dim=2)
            pull = F.relu(to_centre - self.inner_margin).mean()

            products = parts @ parts.mT
            lengths = products.diagonal(dim1=1, dim2=2)
            between = lengths[:, :, None] + lengths[:, None] - 2 * products
            batch, maps, _ = parts.shape
            others = 1 - torch.eye(maps, device=parts.device)
            too_close = F.relu(self.outer_margin - between) * others
            push = too_close.sum() / (batch * max(1, maps * (maps - 1)))

            if self.training:
                self._move_centres(parts.detach(), labels)
        return pull, push

    def _move_centres(self, parts: Tensor, labels: Tensor) -> None:
        members = F.one_hot(labels, len(self.centres)).T.float()
        counts = members.sum(dim=1, keepdim=True)
        means = members @ parts.flatten(1) / counts.clamp_min(1)
        self.centres.flatten(1).lerp_(means, self.centre_rate * (counts > 0))
