"""Puts the polygons of a map layer in the pixels of the scenes that they lie in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rsstudy.data.rasters import Header
from rsstudy.data.scenes.geometry import upright_corners
from rsstudy.data.scenes.layer_files import Layer
from rsstudy.errors import StudyError

Homes = dict[int, tuple[Path, np.ndarray]]  # by feature: its scene, and its outline in pixels


class Polygons:
    def __init__(self, layer: Layer, scenes: Mapping[Path, Header]) -> None:
        import rasterio  # slow to load

        self._name, self._scenes = layer.name, scenes
        self.outlines = {n: each for n, each in enumerate(layer.outlines) if each is not None}
        if not self.outlines:
            raise StudyError(f"{layer.name} holds no polygons. Points and lines have no box.")
        # GeoJSON that names no system counts as degrees, but programs write metres in it too.
        largest = np.abs(np.concatenate(list(self.outlines.values()))).max()
        in_metres = layer.crs in ("EPSG:4326", "EPSG:4979") and largest > 360
        self._crs = rasterio.CRS.from_user_input(layer.crs) if layer.crs and not in_metres else None

    def in_named(self, named: Mapping[int, Sequence[Path]]) -> Homes:
        """Each of these features may lie only in the scenes that are given for it."""
        candidates = defaultdict(list)
        for number, images in named.items():
            for image in images:
                candidates[image].append(number)
        return self._homes(candidates)

    def in_any(self, numbers: Sequence[int]) -> Homes:
        from scipy.spatial import KDTree  # slow to load

        if not numbers:
            return {}
        points, starts = self._joined(numbers)
        low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
        index, reach = KDTree(low), np.linalg.norm(high - low, axis=1).max()
        turns = (-360, 0, 360) if self._crs and self._crs.is_geographic else (0,)
        candidates = {}
        for image, header in self._scenes.items():
            corners = header.on_map(upright_corners(0, 0, *header.size))
            try:
                corners = _moved(corners, header.crs, self._crs)
            except ValueError:  # the scene lies outside the area of the layer's system
                continue
            centres = [corners.mean(axis=0) + np.array([turn, 0]) for turn in turns]
            near = index.query_ball_point(centres, np.hypot(*np.ptp(corners, axis=0)) + reach)
            candidates[image] = [numbers[at] for at in sorted(set().union(*near))]
        return self._homes(candidates)

    def _homes(self, candidates: Mapping[Path, Sequence[int]]) -> Homes:
        """Each polygon goes to the scene that it lies furthest inside."""
        homes: Homes = {}
        best: dict[int, float] = {}
        for image, numbers in candidates.items():
            if not numbers:
                continue
            points, starts = self._joined(numbers)
            pixels, size = self._in_pixels(points, self._scenes[image]), self._scenes[image].size
            low, high = np.minimum.reduceat(pixels, starts), np.maximum.reduceat(pixels, starts)
            insets = np.minimum(low, size - high).min(axis=1).tolist()
            for at in np.flatnonzero(((high > 0) & (low < size)).all(axis=1)).tolist():
                number, inset = numbers[at], insets[at]
                if min(inset, other := best.get(number, -np.inf)) >= 0:
                    raise StudyError(
                        f"{self._name}, feature {number + 1} lies in both {homes[number][0]} and "
                        f"{image}, and may show in only one. Name the layer after its scene, or "
                        "give each feature's scene in a column `image`, or in predictions `path`."
                    )
                if inset > other:
                    outline = pixels[starts[at] : starts[at] + len(self.outlines[number])]
                    best[number], homes[number] = inset, (image, outline.copy())
        return homes

    def _joined(self, numbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """The points of some polygons, and where each polygon starts among them."""
        outlines = [self.outlines[number] for number in numbers]
        return np.concatenate(outlines), np.cumsum([0, *map(len, outlines[:-1])])

    def _in_pixels(self, points: np.ndarray, header: Header) -> np.ndarray:
        try:
            points = _moved(points, self._crs, header.crs)
        except ValueError as error:
            raise StudyError(
                f"{self._name} does not fit its scenes' coordinate system ({error}). Check its "
                "own, and clip it to the scenes' area."
            ) from None
        if header.crs and header.crs.is_geographic:  # a scene's longitudes may run past 180
            points = points - np.round((points[:, :1] - header.transform.c) / 360) * (360, 0)
        matrix = np.reshape((~header.transform)[:6], (2, 3))
        return (points @ matrix[:, :2].T + matrix[:, 2]).round(6)


def _moved(points: np.ndarray, source: Any, target: Any) -> np.ndarray:
    """From one coordinate system to another. One that is not known is taken to be the other."""
    import rasterio.warp  # slow to load

    if not source or not target:
        return points
    with rasterio.Env():
        try:
            moved = np.column_stack(rasterio.warp.transform(source, target, *points.T.tolist()))
        except Exception as error:  # rasterio's classes for GDAL's errors are private
            raise ValueError(str(error)) from None
    if not np.isfinite(moved).all():
        raise ValueError("a point lies outside its area")
    return moved
