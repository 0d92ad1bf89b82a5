"""Runs of file numbers that show one object."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter

from rsstudy.data.chips import load_chips
from rsstudy.data.copies import signature
from rsstudy.data.links import connected_groups
from rsstudy.data.numbered import classes_in_runs, run_links
from rsstudy.data.splits import make_split
from rsstudy.errors import StudyWarning
from tests.helpers import blobs, write_runs

NAMES = {
    "by class": "{label}/{number}.png",
    "throughout": "{label}/{index}.png",
    "with the class": "{label}/{label}-{number}.png",
    "by film": "{label}/film{film}/{frame}.png",
    "from Roboflow": "{label}/{index}_png.rf.{scrambled:032x}.jpg",
}


@cache
def picture(seed):
    return signature(blobs(seed))


def numbered(classes, size, run, name=NAMES["by class"]):
    """Paths, labels and signatures, and the object that each chip shows."""
    index = np.arange(classes * size)
    labels, numbers = np.divmod(index, size)
    objects = np.unique(labels * size + numbers // run, return_inverse=True)[1]
    noise = np.random.default_rng(0).normal(0, 3, (len(index), 32, 32))
    fields = {"index": index, "label": labels, "number": numbers, "scrambled": index * 7919 % 1009}
    fields |= {"film": numbers // run, "frame": numbers % run}
    paths = [Path(name.format(**{key: own[at] for key, own in fields.items()})) for at in index]
    return paths, labels, np.stack([picture(each) for each in objects]) + noise, objects


def groups_of(*chips):
    return connected_groups(len(chips[0]), run_links(*chips, classes_in_runs(*chips)))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("size", "run"), [(60, 10), (24, 8), (9, 3), (120, 40)])
def test_the_groups_are_the_runs_in_classes_of_any_size(name, size, run):
    *chips, objects = numbered(5, size, run, NAMES[name])
    assert np.array_equal(groups_of(*chips), objects)


@pytest.mark.parametrize(("classes", "size"), [(100, 5), (40, 14), (20, 30), (3, 200)])
def test_unrelated_chips_are_in_no_runs(classes, size):
    assert not classes_in_runs(*numbered(classes, size, run=1)[:3])


def test_classes_that_follow_one_another_in_the_numbering_are_no_runs():
    assert not classes_in_runs(*numbered(6, 30, 30, NAMES["throughout"])[:3])


def test_a_film_without_a_break_is_cut_into_stretches():
    paths, labels, _, _ = numbered(1, 120, 1)
    film = gaussian_filter(np.random.default_rng(0).random((32, 400)), (2, 16))
    frames = np.stack([film[:, at : at + 256 : 8] for at in range(120)])
    lengths = np.bincount(groups_of(paths, labels, frames))
    assert 10 <= lengths.min() <= lengths.max() <= 30


def runs_outlast_corrections(name, seed, count, renamed):
    paths, labels, signatures, objects = numbered(4, 24, 8, name)
    rng = np.random.default_rng(seed)
    for at in rng.choice(len(paths), count, replace=False):
        labels[at] = (labels[at] + rng.integers(1, 4)) % 4
        if renamed:
            paths[at] = Path(f"{labels[at]}/moved {rng.integers(24)}.png")
    return np.array_equal(groups_of(paths, labels, signatures), objects)


@given(st.sampled_from(list(NAMES.values())), st.integers(0, 999))
def test_a_corrected_label_leaves_the_runs_alone(name, seed):
    assert runs_outlast_corrections(name, seed, 1, renamed=False)


def test_a_chip_that_was_moved_and_renamed_finds_its_run():
    # A few resemble their new neighbours by chance.
    kept = [runs_outlast_corrections(NAMES["by class"], n, 3, renamed=True) for n in range(10)]
    assert sum(kept) >= 8


def test_two_runs_give_a_clean_test_part_and_share_the_other_with_validation(tmp_path):
    write_runs(tmp_path / "set" / "runs", 40)
    chips = load_chips(tmp_path / "set", tmp_path / "cache", check=False)
    with pytest.warns(StudyWarning, match="so few runs"):
        split = make_split(chips, "grouped")
    assert len({int(chips.paths[at].stem) // 20 for at in split.test}) == 1
    assert (len(split.train), len(split.validation), len(split.test)) == (18, 2, 20)


def test_small_classes_with_hashes_for_names_are_not_taken_for_runs():
    rng, labels = np.random.default_rng(0), np.arange(72) // 6
    for _ in range(60):
        paths = [Path(f"{label}/{rng.bytes(8).hex()}.png") for label in labels]
        signatures = np.stack([picture(seed) for seed in rng.permutation(200)[:72]])
        assert not classes_in_runs(paths, labels, signatures)
