"""Finding and ordering the best scores, against plain sorting."""

import numpy as np
import pytest

from pathemb.arrays import Matrix, aligned, best_first, row_numbers
from pathemb.ranking import index
from pathemb.threads import ThreadPool


@pytest.mark.parametrize("with_ties", [False, True])
def test_each_rows_best_cells_come_first_and_equal_ones_keep_their_order(with_ties):
    random = np.random.default_rng(0)
    values = np.float32([-np.inf, -2.5, -1e-30, -0.0, 0.0, 1e-30, 1, 3e38, np.nan])
    cells = random.choice(values, 600), np.tile(np.arange(20), 30), np.arange(0, 601, 20)
    scores = Matrix(cells, shape=(30, 20))
    ties = random.random(600) < 0.5 if with_ties else None
    expected = np.lexsort((ties if with_ties else np.zeros(600), -scores.data, row_numbers(scores)))
    expected = expected.reshape(30, 20)[:, :15].ravel()
    np.testing.assert_array_equal(best_first(scores, 15, ties)[0], expected[np.isfinite(scores.data[expected])])


@pytest.mark.parametrize("width", [16, 48, 256])
@pytest.mark.parametrize("at_once", [1, 19])
def test_a_search_is_exact_over_rounded_rows(width, at_once, monkeypatch):
    """The rows differ by less than rounding moves them, and their number is no multiple of four."""
    monkeypatch.setattr(index, "_CACHED_BYTES", 0)
    monkeypatch.setattr(index, "_REPEATED", 1)
    random = np.random.default_rng(0)
    table = aligned(1003, width)
    table[1:] = random.normal(size=width) + 0.0003 * random.normal(size=(1002, width))
    scale = random.choice(np.float32([-1, 1]), len(table))
    bias = 0.0001 * random.random(len(table), np.float32)
    searched = index.ExactIndex(table, scale, bias)
    for queries in random.normal(size=(10, at_once, width)).astype(np.float32):
        expected = np.sort(scale * (queries @ table.astype(float).T) + bias)[:, -10:]
        found = searched.best(queries, 10, ThreadPool(1)).data.reshape(at_once, 10)
        np.testing.assert_allclose(np.sort(found), expected, atol=2e-5)
