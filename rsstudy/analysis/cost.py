"""Counts a model's parameters and operations, without weights or training."""

from dataclasses import dataclass

import torch
from torch.utils.flop_counter import FlopCounterMode

from rsstudy.methods.weights import RANDOM
from rsstudy.training.model import build_model
from rsstudy.training.settings import Settings

_IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Cost:
    parameters: int
    imagenet_head: int  # parameters of the classifier that the backbone no longer has
    multiply_adds: int  # of one chip's convolutions and matrix products: the papers' "FLOPs"


def count_cost(settings: Settings, n_classes: int) -> Cost:
    with torch.device("meta"):  # counting needs shapes, not initialised values
        model = build_model(settings.changed(weights=RANDOM), n_classes)
    model.to_empty(device="cpu").eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        model(torch.zeros(1, 3, settings.size, settings.size))
    return Cost(
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        imagenet_head=(model.backbone.pooled_channels + 1) * _IMAGENET_CLASSES,
        multiply_adds=counter.get_total_flops() // 2,
    )
