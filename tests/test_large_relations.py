"""Relations with more than 2^31 edges, whose indices take 64 bits."""

import numpy as np
import pytest

import pathemb
from pathemb import arrays
from pathemb.arrays import Matrix, aligned, best_only, compact, from_cells
from pathemb.features.bags import Block, bag_sizes, gather
from pathemb.features.pooling import add_neighbours
from pathemb.threads import ThreadPool
from pathemb.training.sampling.paths import HopIndex, PathSampler
from tests.shops import shop

FIRST = 2**31 + 5


@pytest.fixture
def huge(tmp_path):
    """Row 0 has more than 2^31 edges, which lie in holes of sparse files. Row 1 leads to 7, and row 2 to 8 and 9."""
    indices = np.memmap(tmp_path / "indices", np.int64, "w+", shape=FIRST + 3)
    weights = np.memmap(tmp_path / "weights", np.float32, "w+", shape=FIRST + 3)
    indices[FIRST:] = 7, 8, 9
    weights[FIRST:] = 1, 2, 3
    indptr = np.array([0, FIRST, FIRST + 1, FIRST + 3])
    return compact(Matrix((np.asarray(weights), np.asarray(indices), indptr), shape=(3, 10)))


def test_pairs_are_drawn_from_beyond_the_limit(huge):
    hop = HopIndex(huge.indptr, huge.indices, np.empty(0, np.uint32))
    starts, ends = np.empty((2, 1000), np.int32)
    PathSampler(np.array([[1], [2]], np.int32), [hop], 0).draw(0, starts, ends)
    assert set(zip(starts.tolist(), ends.tolist(), strict=True)) == {(1, 7), (2, 8), (2, 9)}


def test_features_and_neighbours_are_read_from_beyond_the_limit(huge):
    blocks = [Block(huge, first_row=100, type_number=0)]
    items = np.array([2, 1], np.int32)
    bags = gather(blocks, items, bag_sizes(blocks, items))
    assert (bags.rows.tolist(), bags.weights.tolist()) == ([108, 109, 107], [2, 3, 1])

    table = aligned(10, 16)
    table[:] = np.arange(10)[:, None]
    sums = aligned(2, 16)
    with ThreadPool(1) as thread:
        add_neighbours(huge, np.ones(10, np.float32), table, sums, thread, first=1)
    assert sums[:, 0].tolist() == [7, 2 * 8 + 3 * 9]


def test_the_best_cells_of_a_matrix_beyond_the_limit_are_found(monkeypatch):
    monkeypatch.setattr(arrays, "LARGEST_INT32", 3)
    scores = from_cells([0, 0, 0, 1, 1], [0, 1, 2, 0, 2], [1, 3, 2, -1, -2], (2, 3))
    assert best_only(scores, 1).toarray().tolist() == [[0, 3, 0], [-1, 0, 0]]


@pytest.mark.slow  # The kernels compile once more.
@pytest.mark.parametrize("predict", [None, "User-Product"])
def test_wide_indices_give_the_same_model(monkeypatch, predict):
    """The limit is lowered to below the number of purchases."""
    settings = {"predict": predict, "dim": 16, "threads": 1} | ({"passes": 2} if predict else {"samples": 200_000})
    expected = pathemb.train(shop(), **settings)
    monkeypatch.setattr(arrays, "LARGEST_INT32", 4000)
    pathemb.convert(shop(), "g.pathemb")
    found = pathemb.train("g.pathemb", **settings)
    assert found.graph.relations[0].matrix.indptr.dtype == np.int64
    assert np.array_equal(found.table, expected.table)
    if predict:
        assert found.predict(found.items()).equals(expected.predict(expected.items()))
