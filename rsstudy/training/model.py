"""Builds the model and the optimiser that a run's settings name."""

import torch
from torch import nn

from rsstudy.errors import StudyError
from rsstudy.methods import Method, method_named
from rsstudy.methods.backbone import Backbone
from rsstudy.methods.weights import find_weights
from rsstudy.nn import use_winograd
from rsstudy.training.settings import Settings


def build_model(settings: Settings, n_classes: int) -> Method:
    """The same settings give the same starting weights."""
    weights = find_weights(settings.backbone, settings.weights)
    torch.manual_seed(settings.seed)
    backbone = Backbone(settings.backbone, weights, settings.stride)
    model = method_named(settings.method)(backbone, n_classes, settings.method_options())
    model.criterion = nn.CrossEntropyLoss(label_smoothing=settings.label_smoothing)
    return model


@torch.no_grad()
def check_model(settings: Settings) -> None:
    """Fail now if the weights cannot be had, or the model cannot take chips of this size."""
    model = build_model(settings, n_classes=2).eval()
    try:
        model(torch.zeros(1, 3, settings.size, settings.size))
    except (AssertionError, RuntimeError) as error:
        raise StudyError(f"{settings.backbone} cannot take {settings.size} px: {error}") from error


def place(model: Method, device: torch.device) -> Method:
    """Move a model to a device, in the layout and with the convolutions that are fastest there."""
    if device.type == "cpu":
        use_winograd(model)
    return model.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def build_optimizer(model: Method, settings: Settings) -> torch.optim.Optimizer:
    """Weight decay spares biases and normalisation scales."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in parameters if p.ndim > 1], "weight_decay": settings.weight_decay},
        {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
    ]
    if settings.optimizer == "sgd":
        return torch.optim.SGD(groups, settings.lr, momentum=0.9, fused=True)
    return torch.optim.AdamW(groups, settings.lr, fused=True)
