import numpy as np

from rsstudy.analysis import label_doubt
from rsstudy.analysis.label_doubt import label_doubts


def clusters(*counts):
    rng = np.random.default_rng(0)
    truth = rng.permutation(np.repeat(range(len(counts)), counts))
    features = rng.normal(size=(len(counts), 20))[truth] + 0.4 * rng.normal(size=(len(truth), 20))
    return features.astype(np.float32), truth, np.arange(len(truth)) % 5


def test_wrong_labels_alone_are_disputed_even_beside_a_tiny_class():
    features, truth, folds = clusters(100, 100, 6)
    labels, wrong = truth.copy(), np.flatnonzero(truth == 0)[:6]
    labels[wrong] = [1, 1, 1, 1, 1, 2]
    likeliest, doubts = label_doubts(features, labels, folds)
    assert (likeliest == truth).all()
    assert list(np.flatnonzero(doubts > 0)) == list(wrong)


def test_a_class_that_the_other_folds_lack_is_not_judged():
    features, truth, folds = clusters(30, 30, 1, 8)
    folds[truth == 3] = 2
    assert (np.isnan(label_doubts(features, truth, folds)[1]) == (truth >= 2)).all()


def test_a_large_set_is_learnt_from_a_sample_that_keeps_the_small_classes(monkeypatch):
    sizes, fit = [], label_doubt.KernelRidge.fit
    monkeypatch.setattr(label_doubt, "MOST_LEARNT", 30)
    monkeypatch.setattr(
        label_doubt.KernelRidge, "fit", lambda self, x, y: sizes.append(len(x)) or fit(self, x, y)
    )
    features, truth, folds = clusters(11_000, 300, 5)
    likeliest, doubts = label_doubts(features, truth, folds)
    assert sizes == [30] * 5 and (likeliest == truth).all() and (doubts < 0).all()
