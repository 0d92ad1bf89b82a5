"""How unlike its training chips a chip is to a trained network.

Two distances add up to the score. One finds new kinds of object: the distance to the nearest
training chip in the network's last features. The other finds pictures of another sort, which
training has taught those features to ignore: the Mahalanobis distance of early features of the
whole chip. Notebook 10 measures both.
"""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rsstudy.methods import Method
from rsstudy.training.inference import Chips, batches

FLAGGED = 0.05  # of held-out chips
MOST_REFERENCES = 5000
_WHOLE_SIDE = 64
# Early features count only past this many deviations. Below, they would blur the first distance.
_EARLY_FROM, _EARLY_WEIGHT = 1.25, 2.0
_TINY = 1e-3


class Features(NamedTuple):
    logits: Tensor
    last: Tensor  # (B, D)
    early: Tensor  # (B, E), of unit length


def describe(network: Method, chips: Tensor, flips: bool = True) -> Features:
    """The last features come from the pass that classifies, where that reads the backbone."""
    backbone, maps = network.backbone, []
    with backbone.register_forward_hook(lambda _module, _input, output: maps.append(output)):
        logits = network(chips) if flips else network.classify_once(network.views(chips))
    last = backbone.pool(maps[0]) if maps else backbone.pooled(chips)
    early = backbone.early(F.avg_pool2d(chips, max(1, chips.shape[3] // _WHOLE_SIDE)))
    early = last if early is None else early
    return Features(logits.float(), last.float(), F.normalize(early.float()))


@torch.no_grad()
def features_of(network: Method, chips: Chips, batch_size: int, flips: bool = True) -> Features:
    """Of many chips, in evaluation mode. They come to the CPU."""
    network.eval()
    parts = [describe(network, batch, flips) for batch in batches(network, chips, batch_size)]
    return Features(*(torch.cat(each).cpu() for each in zip(*parts, strict=True)))


def reference_rows(rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """All of `rows`, or as many as are kept, for which the classes take turns."""
    order = rows[np.argsort(labels[rows], kind="stable")]
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(turns, kind="stable")[:MOST_REFERENCES]])


class Familiarity(nn.Module):
    references: Tensor  # (N, D), the last features of training chips, less `origin`
    labels: Tensor
    reach: Tensor  # (N,), the unit of distances from each
    origin: Tensor  # their mean, without which float32 would lose short distances
    centre: Tensor  # of the early features
    whitening: Tensor
    usual: Tensor  # (2,), each distance's median on held-out chips
    spread: Tensor
    threshold: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        for name in Familiarity.__annotations__:
            self.register_buffer(name, tensors[name])

    @classmethod
    def fit(cls, training: Features, labels: np.ndarray, groups: np.ndarray) -> Self:
        """It flags nothing rightly until `calibrate` has seen held-out chips."""
        from sklearn.covariance import ledoit_wolf  # slow to load

        last, early = training.last, training.early.double()
        references = last - last.mean(dim=0)
        apart = _lengths(references, references)
        apart[torch.from_numpy(groups[:, None] == groups)] = torch.inf  # a copy is no neighbour
        own, classes = apart.amin(dim=1).nan_to_num(posinf=1), torch.from_numpy(labels)
        # A varied class allows longer distances. Its full allowance would let anything in.
        reach = torch.empty_like(own)
        for label in classes.unique():
            reach[classes == label] = (own[classes == label].median() * own.median()).sqrt()
        centre, scale = early.mean(dim=0), early.std(dim=0, correction=0) + _TINY * _TINY
        covariance = torch.from_numpy(ledoit_wolf(((early - centre) / scale).numpy())[0])
        variances, axes = torch.linalg.eigh(covariance)
        whitening = axes / variances.clamp_min(_TINY * _TINY).sqrt() / scale[:, None]
        return cls(
            {"references": references, "labels": classes, "reach": reach}
            | {"origin": last.mean(dim=0), "centre": centre.float(), "whitening": whitening.float()}
            | {"usual": torch.zeros(2), "spread": torch.ones(2), "threshold": torch.tensor(0.0)}
        )

    def calibrate(self, distances: Tensor) -> None:
        """From the `distances` of chips that the network did not train on."""
        self.usual = distances.median(dim=0).values
        self.spread = distances.std(dim=0, correction=0).clamp_min(_TINY)
        self.threshold = torch.tensor(0.0)
        # By this rule, new chips of their kind pass it that often even where these are few.
        limit = np.quantile(self.score(distances).numpy(), 1 - FLAGGED, method="weibull")
        self.threshold = torch.tensor(float(limit) + _TINY)

    def gaps(self, features: Features) -> Tensor:
        """From each chip to each reference, (B, N)."""
        return _lengths(features.last - self.origin, self.references)

    def distances(self, features: Features, gaps: Tensor) -> Tensor:
        """The logarithms (B, 2) of the distances by last and by early features."""
        early = ((features.early - self.centre) @ self.whitening).square().mean(dim=1).sqrt()
        return torch.stack([(gaps / self.reach).amin(dim=1), early], dim=1).clamp_min(0.1).log()

    def score(self, distances: Tensor) -> Tensor:
        """Above 0, a chip is unfamiliar."""
        last, early = ((distances - self.usual) / self.spread).unbind(dim=1)
        return last + _EARLY_WEIGHT * (early - _EARLY_FROM).relu() - self.threshold


def _lengths(first: Tensor, second: Tensor) -> Tensor:
    """Euclidean distances, as one product. `cdist` cannot be exported."""
    squares = first.square().sum(dim=1, keepdim=True) + second.square().sum(dim=1)
    return (squares - 2 * first @ second.T).clamp_min(_TINY * _TINY).sqrt()
