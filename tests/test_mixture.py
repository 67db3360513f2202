"""The weighted sum of walks, against planted weights and answers that are drawn at random."""

import numpy as np
import pytest

import pathemb
from pathemb.ranking.blend import Blend
from pathemb.ranking.mixture import Mixture
from pathemb.threads import ThreadPool
from pathemb.training.blend_fitting import FOLDS
from pathemb.training.mixture_fitting import fit_mixture
from tests.test_evidence import lists_of


def fitted(signals, true_places):
    """The mixture, and the logits that it reports."""
    with ThreadPool(2) as threads:
        weights, logits = fit_mixture(lists_of(signals, true_places), np.arange(len(signals)) % FOLDS, threads)
    return Mixture((), (), weights), logits.reshape(len(signals), -1)


def sparse_signals(random, shape):
    return (random.random(shape) * (random.random(shape) < 0.1)).astype("f4")


def test_it_finds_the_weights_that_the_answers_were_drawn_by():
    random = np.random.default_rng(0)
    signals = sparse_signals(random, (6000, 30, 5))
    signals[..., -1] = 1
    planted = np.array([5, 3, 1, 0, 0.02])
    true_places = (np.log(signals**2 @ planted) + random.gumbel(size=signals.shape[:2])).argmax(axis=1)
    weights = fitted(signals, true_places)[0].weights
    np.testing.assert_allclose(weights / weights.sum(), planted / planted.sum(), atol=0.02)


def test_the_reported_logits_come_from_weights_that_never_saw_the_item():
    random = np.random.default_rng(0)
    signals = sparse_signals(random, (40, 8, 32))
    true_places = random.integers(8, size=40)
    _, before = fitted(signals, true_places)
    true_places[0] = (true_places[0] + 1) % 8
    _, after = fitted(signals, true_places)
    assert np.array_equal(before[0], after[0])
    assert not np.array_equal(before[1], after[1])


@pytest.mark.parametrize(("time", "kind"), [("Paper.year", Mixture), (None, Blend)])
def test_only_groups_with_times_are_ranked_by_it(time, kind):
    model = pathemb.train("demo://1000", time=time, predict="Author-Paper-Author", dim=8, passes=2)
    assert isinstance(model.method.blend, kind)
