"""Runs of neighbouring file numbers that show one object."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

from rsstudy.data.copies import middle_edges
from rsstudy.data.links import as_pairs
from rsstudy.data.tiles import scene_names, source_name

# MTARSI shows one airframe for some 8 to 20 consecutive numbers.
SHORTEST_STRETCH, LONGEST_STRETCH = 10, 30
_LOOK_ACROSS = 4
# By chance a tenth of neighbours are more alike than nine in ten distant pairs.
_CHANCE, _ALIKE_NEIGHBOURS, _FLUKE = 0.1, 1 / 3, 1e-5
_FEWEST_TO_JUDGE, _SMALL_CLASS, _MOST_TO_JUDGE = 12, 40, 1000
_SLACK = 0.05  # by which a stray may match a run less well than its usual chip does
_BLOCK = 256
_LAST_NUMBER = re.compile(r"(\d+)\D*$")


@dataclass(frozen=True)
class _Numbering:
    """A class's numbered chips."""

    order: np.ndarray
    alike: np.ndarray  # which steps along the order are more alike than distant chips
    chance: float  # the share of such steps in a random order
    level: float  # the likeness midway between those steps' and distant chips'


def sequence_links(paths: Sequence[Path], labels: np.ndarray, signatures: np.ndarray) -> np.ndarray:
    """For a dataset known to have runs: links along the stretches of each class."""
    orders = _by_number([path.stem for path in paths], labels).values()
    stretches = (
        each for order in orders for each in _stretches(order, middle_edges(signatures[order]))
    )
    return as_pairs([pair for stretch in stretches for pair in pairwise(stretch)])


def classes_in_runs(paths: Sequence[Path], labels: np.ndarray, signatures: np.ndarray) -> list[int]:
    """The classes in which neighbouring file numbers look much more alike than distant ones.

    A class too small to show it follows the rest of the dataset.
    """
    found = dict(_numberings(paths, labels, signatures))
    steps = {label: own.alike for label, own in found.items()}
    usual = False
    if steps and _beyond_chance(pooled := np.concatenate(list(steps.values()))):
        chance = sum(own.chance * len(own.alike) for own in found.values()) / len(pooled)
        usual = binom.sf(pooled.sum() - 1, len(pooled), chance) < _FLUKE
    return [
        label
        for label, alike in steps.items()
        if _beyond_chance(alike) or (usual and len(alike) < _SMALL_CLASS)
    ]


def run_links(
    paths: Sequence[Path], labels: np.ndarray, signatures: np.ndarray, classes: Collection[int]
) -> np.ndarray:
    """Links along the runs of `classes`, which outlast the correction of a few labels.

    Each cut depends on the chips around it alone. A stray, which is unlike its neighbours as a
    chip that has changed class is, joins the run that it matches in any class.
    """
    links: list[tuple[int, int]] = []
    bars = np.full(len(paths), np.inf)  # how closely a stray must match a chip to join its run
    homes: dict[int, int] = {}  # nearby, unless a match is found
    for label, numbering in _numberings(paths, labels, signatures):
        if label not in classes:
            continue
        order, edges = numbering.order, middle_edges(signatures[numbering.order])
        nearest, _ = _most_alike_nearby(edges, np.ones(len(order), dtype=bool))
        fits = nearest >= numbering.level
        if not fits.any():
            continue
        cuts = 1 + np.flatnonzero(_ties(edges[fits])[1:] < numbering.level)
        for run in np.split(np.flatnonzero(fits), cuts):
            endless = len(run) > 2 / 3 * len(order)  # as in a film; the class could not be scored
            for piece in _stretches(order[run], edges[run]) if endless else [order[run]]:
                links += pairwise(piece)
        bars[order[fits]] = np.median(nearest[fits]) - _SLACK
        homes |= dict(zip(order, order[_most_alike_nearby(edges, fits)[1]], strict=True))
    homes.update(_matches(signatures, bars))
    links += [(stray, home) for stray, home in homes.items() if np.isinf(bars[stray])]
    return as_pairs(links)


def _matches(signatures: np.ndarray, bars: np.ndarray) -> Iterator[tuple[int, int]]:
    """Each chip without a bar and the most alike with one, where it reaches that bar."""

    def blocks(chips: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for at in range(0, len(chips), _BLOCK):
            block = chips[at : at + _BLOCK]
            yield block, middle_edges(signatures[block]).reshape(len(block), -1)

    if not len(hosts := np.flatnonzero(np.isfinite(bars))):
        return
    host_edges = np.concatenate([edges for _, edges in blocks(hosts)])
    for strays, edges in blocks(np.flatnonzero(np.isinf(bars))):
        likeness = edges @ host_edges.T
        best = hosts[likeness.argmax(axis=1)]
        close = likeness.max(axis=1) >= bars[best]
        yield from zip(strays[close], best[close], strict=True)


def _numberings(
    paths: Sequence[Path], labels: np.ndarray, signatures: np.ndarray
) -> Iterator[tuple[int, _Numbering]]:
    """By the names' last numbers, or series after series where that shows more runs."""
    names, seen = [], set()
    for path, scene in zip(paths, scene_names([path.name for path in paths]), strict=True):
        names.append("" if scene in seen else source_name(path.stem))  # one chip for each scene
        seen.add(scene or None)
    places, filed_as = np.zeros(len(paths), int), labels.copy()
    for place, series in enumerate(_series(paths, names)):
        # Lone files, such as those named by a hash, would only give chance a second order to try.
        places[series] = place + 1 if len(series) > 1 else 0
        filed_as[series] = list(_smoothed(labels[series].tolist()))
    for label, order in sorted(_by_number(names, filed_as.tolist()).items()):
        if len(order) > _LOOK_ACROSS:
            first = _judged(order, signatures)
            second = _judged(order[places[order].argsort(kind="stable")], signatures)
            yield label, second if second.alike.mean() > first.alike.mean() + _CHANCE else first


def _series(paths: Sequence[Path], names: Sequence[str]) -> Iterator[list[int]]:
    """Files whose names differ in the last number alone; folder by folder, if numbers repeat."""
    patterns = [_LAST_NUMBER.sub("#", name) for name in names]
    for order in _by_number(names, patterns).values():
        repeats = len({names[index] for index in order}) < 0.9 * len(order)
        folders = defaultdict(list)
        for index in order:
            folders[paths[index].parent if repeats else None].append(index)
        yield from folders.values()


def _smoothed(labels: list[int]) -> Iterator[int]:
    """A chip amid another class's numbers counts as that class's, as before it was relabelled."""
    for at, own in enumerate(labels):
        around = labels[max(at - _LOOK_ACROSS, 0) : at] + labels[at + 1 : at + 1 + _LOOK_ACROSS]
        usual = max(around, key=around.count, default=own)
        yield usual if around.count(usual) >= max(_LOOK_ACROSS, (len(around) + 1) / 2) else own


def _by_number(names: Sequence[str], keys: Iterable[Any]) -> dict[Any, np.ndarray]:
    numbered = defaultdict(list)
    for index, (name, key) in enumerate(zip(names, keys, strict=True)):
        if number := _LAST_NUMBER.search(name):
            numbered[key].append((int(number[1]), index))
    return {key: np.array([at for _, at in sorted(chips)]) for key, chips in numbered.items()}


def _judged(order: np.ndarray, signatures: np.ndarray) -> _Numbering:
    edges = middle_edges(signatures[order[:_MOST_TO_JUDGE]])
    flat = edges.reshape(len(edges), -1)
    likeness = flat @ flat.T
    steps, distant = likeness.diagonal(1), likeness[np.triu_indices(len(flat), len(flat) // 2)]
    alike = steps > np.quantile(distant, 1 - _CHANCE)
    usual = np.median(steps[alike]) if alike.any() else 1
    # The quantile of a few pairs is easier to pass.
    chance = (_CHANCE * (len(distant) - 1) + 1) / (len(distant) + 1)
    return _Numbering(order, alike, chance, float(usual + np.median(distant)) / 2)


def _beyond_chance(alike: np.ndarray) -> bool:
    if len(alike) < _FEWEST_TO_JUDGE or alike.mean() < _ALIKE_NEIGHBOURS:
        return False
    return len(alike) >= _SMALL_CLASS or binom.sf(alike.sum() - 1, len(alike), _CHANCE) < _FLUKE


def _stretches(order: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """Pieces of 10 to 30 chips, cut where the object changes most."""
    ties, cuts, start = _ties(edges), [], 0
    while len(order) - start > LONGEST_STRETCH:
        first = start + SHORTEST_STRETCH
        last = min(start + LONGEST_STRETCH, len(order) - SHORTEST_STRETCH)
        start = first + int(ties[first : last + 1].argmin())
        cuts.append(start)
    return np.split(order, cuts)


def _ties(edges: np.ndarray) -> np.ndarray:
    """At i, the best likeness of any two nearby chips on either side of a cut before chip i."""
    ties = np.full(len(edges), -1.0)
    for gap, likeness in _across_gaps(edges):
        for offset in range(1, gap + 1):
            crossed = ties[offset : offset + len(likeness)]
            np.maximum(crossed, likeness, out=crossed)
    return ties


def _most_alike_nearby(edges: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each chip, that likeness and that chip's place: its own, if none is near."""
    places = np.arange(len(edges))
    best, partners = np.full(len(edges), -1.0), places.copy()
    for gap, likeness in _across_gaps(edges):
        for own, other in ((places[:-gap], places[gap:]), (places[gap:], places[:-gap])):
            better = among[other] & (likeness > best[own])
            best[own[better]], partners[own[better]] = likeness[better], other[better]
    return best, partners


def _across_gaps(edges: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    for gap in range(1, min(_LOOK_ACROSS + 1, len(edges))):
        yield gap, np.einsum("nij,nij->n", edges[:-gap], edges[gap:])
