"""Boxes as four corners, and the window that a chip shows. Pixel i spans i to i + 1; y is down."""

import math
from itertools import combinations

import numpy as np

from rsstudy.geometry import Rectangle, least_rectangle, rotation

Bounds = tuple[int, int, int, int]  # left, top, right, bottom


def upright_corners(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], dtype=float)


def turned(points: np.ndarray, angle: float) -> np.ndarray:
    """Points turned about the centre of their bounds, by radians clockwise on screen."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    return (points - centre) @ rotation(angle) + centre if angle else points


def is_upright(corners: np.ndarray) -> bool:
    """Whether each side of a box runs along the rows or the columns."""
    return bool(np.abs(corners - corners[[1, 2, 3, 0]]).min(axis=1).max() < 0.01)


def skew(corners: np.ndarray) -> np.ndarray:
    """How far boxes (..., 4, 2) are from parallelograms: the gap between the diagonals' middles."""
    gap = corners[..., ::2, :].mean(axis=-2) - corners[..., 1::2, :].mean(axis=-2)
    return np.linalg.norm(gap, axis=-1)


def box_of(outline: np.ndarray) -> np.ndarray:
    """Four corners as they are, closed or not. Of any other outline, the least rectangle."""
    if len(outline) == 4 or (len(outline) == 5 and (outline[0] == outline[4]).all()):
        return outline[:4]
    return least_rectangle(outline).corners().round(6)


def bounds_of(window: Rectangle) -> Bounds:
    """The pixels that a chip is made from. A turned window interpolates, so needs more."""
    corners, extra = window.corners(), 2 if window.angle else 0
    left, top = np.floor(corners.min(axis=0)) - extra
    right, bottom = np.ceil(corners.max(axis=0)) + extra
    return int(left), int(top), int(right), int(bottom)


def window_of(corners: np.ndarray, aligned: bool, margin: float) -> Rectangle:
    """The window centred on a box, with `margin` of the box's side added at each end."""
    angle = long_axis(corners) if aligned else 0.0
    axes = rotation(angle)
    along = corners @ axes.T
    low, high = along.min(axis=0), along.max(axis=0)
    size = np.maximum(1, np.round((high - low) * (1 + 2 * margin)))
    centre = (low + high) / 2 @ axes
    if angle in (0.0, math.pi / 2):  # on whole pixels, so that nothing is blurred
        half = (size[::-1] if angle else size) / 2
        centre = np.round(centre - half) + half
    return Rectangle(float(centre[0]), float(centre[1]), int(size[0]), int(size[1]), angle)


def long_axis(corners: np.ndarray) -> float:
    """The angle, over -pi/2 and up to pi/2, of the long side of the least rectangle around a box.

    It does not depend on the order of the corners, which marks the nose in some labels but never
    in a detector's boxes.
    """
    pairs = combinations(corners.tolist(), 2)  # one side of that rectangle joins two corners
    edges = (math.atan2(end[1] - start[1], end[0] - start[0]) for start, end in pairs)
    sides = (side for edge in edges for side in (edge, edge + math.pi / 2))
    angles = [math.pi / 2 - (math.pi / 2 - side) % math.pi for side in sides]
    axes = np.array([rotation(angle).T for angle in angles])
    lengths, breadths = np.ptp(corners @ axes, axis=1).T
    areas = (lengths * breadths).round(4).tolist()
    candidates = [
        (area, round(abs(angle), 9), -angle)
        for area, angle, is_long in zip(areas, angles, lengths >= breadths - 1e-6, strict=True)
        if is_long
    ]
    return -min(candidates)[2]
