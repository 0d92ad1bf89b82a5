import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from rsstudy import make_settings
from rsstudy.analysis import familiarity
from rsstudy.analysis.familiarity import Familiarity, Features, features_of, reference_rows
from rsstudy.data.images import fit_square
from rsstudy.training.model import build_model
from tests.helpers import blobs
from tests.models import TINY


def features(last, early=None, predicted=0):
    last = torch.as_tensor(np.asarray(last), dtype=torch.float32)
    early = last if early is None else torch.as_tensor(early, dtype=torch.float32)
    return Features(
        torch.eye(2)[predicted].expand(len(last), 2), last, early, torch.zeros(len(last))
    )


def signs(known, chips):
    return known.signs(chips, known.gaps(chips))


def test_a_distance_is_in_units_of_its_class_and_copies_do_not_shrink_them():
    # Class 0 lies 1 apart and class 1 lies 4 apart. Each chip has a copy in its group.
    places = np.repeat([0, 1, 2, 3, 100, 104, 108], 2)
    labels, groups = (places > 50).astype(int), np.arange(14) // 2
    known = Familiarity.fit(features(np.c_[places, 0 * places]), labels, groups)
    found = signs(known, features([[1, 6], [104, 6], [0, 0]], predicted=[0, 1, 1]))[:, 0].exp()
    assert found.tolist() == pytest.approx([6, 3, 50], abs=1e-2)  # a unit is 1, or the root of 4


def test_the_early_distance_is_mahalanobis():
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0.8], [0, 0.6]])
    early = rng.normal(size=(4000, 2)) @ mixing
    known = Familiarity.fit(features(early), np.zeros(4000, int), np.arange(4000))
    found = signs(known, features(np.array([[3, 3], [3, -3], [5, 5]]) @ mixing))
    assert found[:, 2].exp().tolist() == pytest.approx([3, 3, 5], rel=0.05)


@pytest.mark.parametrize("held", [19, 300])
def test_new_chips_of_the_training_kind_are_flagged_one_time_in_twenty(held):
    rng, shares = np.random.default_rng(held), []
    draw = lambda count: features(*rng.normal(size=(2, count, 6)))  # noqa: E731
    known = Familiarity.fit(draw(200), np.arange(200) % 2, np.arange(200))
    for _ in range(150):
        known.calibrate(own := signs(known, draw(held)))
        assert (known.score(own) > 0).float().mean() <= 0.05
        shares.append((known.score(signs(known, draw(100))) > 0).float().mean())
    assert np.mean(shares) == pytest.approx(0.05, abs=0.015)
    near, far = rng.normal(size=(50, 6)), rng.normal(8, size=(50, 6))
    for strange in (features(far, near), features(near, far)):
        assert (known.score(signs(known, strange)) > 0).all()


def test_a_blank_chip_is_unfamiliar_whatever_its_padding_and_its_features():
    network = build_model(make_settings(dataset="toy", **TINY), 2)
    pictures = [blobs(seed) for seed in range(30)]
    pictures += [Image.new("RGB", size, "teal") for size in ((50, 50), (20, 90), (90, 45))]
    found = features_of(network, [fit_square(each, 32, "pad") for each in pictures], 33)
    found = found._replace(
        logits=torch.ones(33, 2), last=torch.ones(33, 2), early=torch.ones(33, 2)
    )
    usual = Features(*(each[:30] for each in found))
    known = Familiarity.fit(usual, np.zeros(30, int), np.arange(30))
    known.calibrate(signs(known, usual))
    assert (known.score(signs(known, found)) > 0).tolist() == [False] * 30 + [True] * 3


@pytest.mark.parametrize("count", [2, 5])
def test_identical_or_very_few_chips_give_finite_scores(count):
    same = features(np.ones((count, 4)))
    known = Familiarity.fit(same, np.zeros(count, int), np.zeros(count, int))
    known.calibrate(signs(known, same))
    own, other = known.score(signs(known, features([[1, 1, 1, 1], [9, 0, 9, 0]])))
    assert own <= 0 < other < np.inf


@given(st.lists(st.integers(0, 4), min_size=1, max_size=40))
def test_rare_classes_keep_their_references(labels):
    labels, rows = np.array([9, *labels]), np.arange(1, len(labels) + 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(familiarity, "MOST_REFERENCES", 10)
        kept = reference_rows(rows, labels)
    assert len(set(kept)) == min(10, len(rows)) and set(kept) <= set(rows)
    had, has = (np.bincount(labels[own], minlength=5) for own in (rows, kept))
    assert (has[has < had] >= has.max() - 1).all()
