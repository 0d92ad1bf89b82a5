"""What the attention heads of LVAM and CCAM do on some chips."""

from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from rsstudy.analysis.inputs import BATCH, Inputs, resized
from rsstudy.methods import Method
from rsstudy.methods.lvam_gcn import LVAMGraph
from rsstudy.methods.ncc_net import NCCNet
from rsstudy.nn import CCAM
from rsstudy.nn.counterfactual import attention_pool, normalise_parts
from rsstudy.nn.region_graph import adjacency, region_nodes
from rsstudy.training.augment import as_input


@torch.no_grad()
def attention_weights(model: LVAMGraph, pixels: np.ndarray) -> Tensor:
    """Maps (N, R, H, W) that each sum to one, for uint8 chips (N, S, S, 3)."""
    batches = torch.from_numpy(pixels).split(BATCH)
    return _summing_to_one(torch.cat([model.attend(as_input(batch)).maps for batch in batches]))


def fixation(weights: Tensor) -> dict[str, list[float]]:
    """For each chip: its channels' mean peak weight, and the share at their usual cell."""
    peaks, cells = weights.flatten(2).max(dim=2)
    usual = cells == cells.mode(dim=0).values
    shares = {"peak": peaks, "usual": usual}
    return {name: v.double().mean(dim=1).round(decimals=3).tolist() for name, v in shares.items()}


@torch.no_grad()
def regions_and_edges(model: LVAMGraph, chips: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The channel that wins each cell (N, H, W), and the graph's edge weights (N, R, R)."""
    context, maps, parts = model.attend(chips)
    return maps.argmax(dim=1).numpy(), adjacency(region_nodes(context, maps, parts)).numpy()


class Counterfactuals(NamedTuple):
    attention: Tensor  # (N, M, H, W)
    # Class probabilities (N, K), by the attention that pools the features.
    learned: Tensor
    uniform: Tensor  # ones, the counterfactual that training pushes against
    levelled: Tensor  # each map's own mean, which keeps how strong it is and drops where


@torch.no_grad()
def counterfactuals(model: NCCNet, chips: Tensor) -> Counterfactuals:
    head = cast(CCAM, model.head)
    features = torch.cat([model.backbone(batch) for batch in chips.split(BATCH)])
    learned = head.attend(features)
    levelled = learned.mean(dim=(2, 3), keepdim=True).expand_as(learned)
    probabilities = (
        head.classify(normalise_parts(attention_pool(features, maps), head.scale)).softmax(dim=1)
        for maps in (learned, torch.ones_like(learned), levelled)
    )
    return Counterfactuals(learned, *probabilities)


@torch.no_grad()
def attention_heats(model: Method, inputs: Inputs, _classes: np.ndarray) -> list[np.ndarray]:
    """The mean of CCAM's or LVAM's maps over each picture. It is the same for every class."""

    def maps_of(chips: Tensor) -> Tensor:
        if isinstance(model, LVAMGraph):
            return _summing_to_one(model.attend(chips).maps)
        return cast(CCAM, model.head).attend(model.backbone(chips))

    means = torch.cat([maps_of(batch).mean(dim=1) for batch in inputs.chips.split(BATCH)]).numpy()
    return [
        resized(heat / (heat.max() or 1), inputs.chips.shape[2:])[place]
        for heat, place in zip(means, inputs.places, strict=True)
    ]


def _summing_to_one(maps: Tensor) -> Tensor:
    return maps.flatten(2).softmax(dim=2).view(maps.shape)
