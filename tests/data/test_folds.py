from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsstudy import StudyError, make_settings
from rsstudy.data.folds import FOLDS, deal, fold_split

CHIPS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1, max_size=120)


@given(CHIPS, st.randoms())
def test_a_group_has_one_fold_whatever_the_order_of_its_files(chips, random):
    labels, groups = np.array(chips).T
    tickets = [f"{random.random()}{index}" for index in range(len(chips))]
    folds = deal(labels, groups, tickets)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    order = random.sample(range(len(chips)), len(chips))
    shuffled = deal(labels[order], 30 - groups[order], [tickets[index] for index in order])
    assert shuffled.tolist() == folds[order].tolist()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=120))
def test_single_chips_of_a_class_are_dealt_evenly(labels):
    labels = np.array(labels)
    folds = deal(labels, np.arange(len(labels)), list(map(str, range(len(labels)))))
    assert all(np.ptp(np.bincount(folds[labels == k], minlength=FOLDS)) <= 1 for k in labels)


@given(CHIPS, st.integers(2, 12))
def test_no_fold_is_empty_while_there_are_groups_for_it(chips, count):
    labels, groups = np.array(chips).T
    folds = deal(labels, groups, list(map(str, range(len(chips)))), count)
    assert set(folds) == set(range(min(count, len(set(groups)))))


def test_a_study_has_five_folds(study):
    with pytest.raises(StudyError, match="the folds are 0 to 4"):
        study.split("toy", fold=5)


def test_five_folds_test_every_chip_once(study):
    splits = [study.split("toy", fold=fold) for fold in range(FOLDS)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(24))
    assert all(len(split.validation) and not split.leaked().any() for split in splits)


def test_too_few_chips_or_another_protocol_are_refused(study):
    few = replace(study.split("toy").chips, given_groups=tuple("abcd" * 6))
    with pytest.raises(StudyError, match="toy has too few distinct chips for 5 folds"):
        fold_split(few, 4)
    with pytest.raises(StudyError, match="Folds are grouped"):
        make_settings(dataset="toy", fold=0, protocol="published")
