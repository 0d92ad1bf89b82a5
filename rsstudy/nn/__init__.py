"""Plain torch modules. They import nothing else from the package, so they fit any model."""

from rsstudy.nn.coordinate_attention import NACAM, CoordinateAttention, NormalisedGate
from rsstudy.nn.counterfactual import CCAM, CCAMOutput, attention_pool, normalise_parts
from rsstudy.nn.region_loss import RegionIndependenceLoss
from rsstudy.nn.winograd import WinogradConv2d, use_winograd

__all__ = [
    "CCAM",
    "NACAM",
    "CCAMOutput",
    "CoordinateAttention",
    "NormalisedGate",
    "RegionIndependenceLoss",
    "WinogradConv2d",
    "attention_pool",
    "normalise_parts",
    "use_winograd",
]
