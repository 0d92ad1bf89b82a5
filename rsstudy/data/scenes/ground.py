"""Sizes in metres on the ground, since a map's units may be degrees, feet or stretched metres."""

from itertools import combinations

import numpy as np


def metres_per_degree(latitude: float | np.ndarray) -> np.ndarray:
    """Eastward and northward (..., 2), on the WGS 84 ellipsoid."""
    radians, squared_eccentricity = np.radians(latitude), 0.00669438
    bulge = 1 - squared_eccentricity * np.sin(radians) ** 2
    along = np.radians(6_378_137) / np.sqrt(bulge)
    return np.stack([along * np.cos(radians), along * (1 - squared_eccentricity) / bulge], axis=-1)


def sides_in_metres(degrees: np.ndarray) -> np.ndarray:
    """The long and short sides (N, 2) of the least rectangles around boxes (N, 4, 2)."""
    scale = metres_per_degree(degrees[:, :, 1].mean(axis=1))
    points = (degrees - degrees[:, :1]) * scale[:, None] @ (1, 1j)
    starts, ends = np.transpose(list(combinations(range(4), 2)))  # one side joins two corners
    turned = (
        points[:, None] * np.exp(-1j * np.angle(points[:, ends] - points[:, starts]))[..., None]
    )
    sides = np.stack([np.ptp(turned.real, axis=2), np.ptp(turned.imag, axis=2)], axis=2)
    least = sides[np.arange(len(sides)), sides.prod(axis=2).argmin(axis=1)]
    return np.sort(least, axis=1)[:, ::-1]
