"""How unlike its training chips a chip is to a trained network.

Four signs add up to the score, and notebook 09 measures them:
- the distance, in the network's last features, to the nearest training chip of the predicted class;
- a low top logit. These two find new kinds of object;
- the Mahalanobis distance of early features of the whole chip. It finds pictures of another sort,
  which training has taught the last features to ignore;
- an unusual amount of detail. It finds blank chips, which pass for open water in the others.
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
# The last two count only past this many deviations. Below, they would blur the first two.
_EARLY_FROM, _DETAIL_FROM = 1.25, 4.0
_LEAST_DETAIL_SPREAD = 0.25
_TINY = 1e-3


class Features(NamedTuple):
    logits: Tensor
    last: Tensor  # (B, D)
    early: Tensor  # (B, E), of unit length
    detail: Tensor  # (B,), a logarithm


def describe(network: Method, chips: Tensor, flips: bool = True) -> Features:
    """The last features come from the pass that classifies, where that reads the backbone."""
    backbone, maps = network.backbone, []
    with backbone.register_forward_hook(lambda _module, _input, output: maps.append(output)):
        logits = network(chips) if flips else network.classify_once(network.views(chips))
    last = backbone.pool(maps[0]) if maps else backbone.pooled(chips)
    whole = F.avg_pool2d(chips, max(1, chips.shape[3] // _WHOLE_SIDE))
    early = last if (found := backbone.early(whole)) is None else found
    down = whole[:, :, 1:] - whole[:, :, :-1]
    both_ways = down[..., 1:] - down[..., :-1]  # which the straight edge of padding lacks
    detail = (both_ways.abs().mean(dim=(1, 2, 3)) + _TINY / 10).log()
    return Features(logits.float(), last.float(), F.normalize(early.float()), detail)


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
    detail: Tensor  # its mean and deviation
    usual: Tensor  # the medians of the first three signs on held-out chips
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
        spread, mean = torch.std_mean(training.detail, correction=0)
        return cls(
            {"references": references, "labels": classes, "reach": reach}
            | {"origin": last.mean(dim=0), "centre": centre.float(), "whitening": whitening.float()}
            | {"detail": torch.stack([mean, spread.clamp_min(_LEAST_DETAIL_SPREAD)])}
            | {"usual": torch.zeros(3), "spread": torch.ones(3), "threshold": torch.tensor(0.0)}
        )

    def calibrate(self, signs: Tensor) -> None:
        """From the `signs` of chips that the network did not train on."""
        self.usual = signs[:, :3].median(dim=0).values
        self.spread = signs[:, :3].std(dim=0, correction=0).clamp_min(_TINY)
        self.threshold = torch.tensor(0.0)
        # By this rule, new chips of their kind pass it that often even where these are few.
        limit = np.quantile(self.score(signs).numpy(), 1 - FLAGGED, method="weibull")
        self.threshold = torch.tensor(float(limit) + _TINY)

    def gaps(self, features: Features) -> Tensor:
        """From each chip to each reference, (B, N)."""
        return _lengths(features.last - self.origin, self.references)

    def signs(self, features: Features, gaps: Tensor) -> Tensor:
        """As (B, 4), in the order above. Both distances are logarithms."""
        top, predicted = features.logits.max(dim=1, keepdim=True)
        scaled = gaps / self.reach
        last = torch.where(self.labels == predicted, scaled, scaled.amax(dim=1, keepdim=True))
        early = ((features.early - self.centre) @ self.whitening).square().mean(dim=1).sqrt()
        last, early = (each.clamp_min(0.1).log() for each in (last.amin(dim=1), early))
        detail = (features.detail - self.detail[0]).abs() / self.detail[1]
        return torch.stack([last, -top[:, 0], early, detail], dim=1)

    def score(self, signs: Tensor) -> Tensor:
        """Above 0, a chip is unfamiliar."""
        last, low_logit, early = ((signs[:, :3] - self.usual) / self.spread).unbind(dim=1)
        beyond = (early - _EARLY_FROM).relu() + (signs[:, 3] - _DETAIL_FROM).relu()
        return last + low_logit / 2 + 2 * beyond - self.threshold


def _lengths(first: Tensor, second: Tensor) -> Tensor:
    """Euclidean distances, as one product. `cdist` cannot be exported."""
    squares = first.square().sum(dim=1, keepdim=True) + second.square().sum(dim=1)
    return (squares - 2 * first @ second.T).clamp_min(_TINY * _TINY).sqrt()
