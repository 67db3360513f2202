"""An exact search for the best rows of a table, in memory that follows the answers."""

from typing import NamedTuple

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    aligned,
    as_csr,
    best_only,
    empty,
    keep_cells,
    reciprocal,
    row_norms,
    with_data,
)
from pathemb.kernels import scan
from pathemb.kernels.lanes import LANES
from pathemb.kernels.selection import Best, Filter
from pathemb.storage.scratch import zeros_beside
from pathemb.tasks.exclusions import Exclusions
from pathemb.threads import ThreadPool

_GROUP = 256  # Queries that share one pass over the table.
_LEAST_PART = 50_000  # Rows that are worth a thread.
_REPEATED = 3  # From the third single query on, a table that does not fit the cache is worth a coarse copy.
_CACHED_BYTES = 2**25


class _Rounded(NamedTuple):
    """The rows in four bits an entry, and for each the size of a step and a bound on the length of its error."""

    rows: Array
    steps: Array


class ExactIndex:
    """A row's score is ``scale * (query . row) + bias``. One whose bias is -inf is never found."""

    def __init__(self, table: Array, scale: Array, bias: Array) -> None:
        self.table = table
        self.scale = scale
        self.bias = bias
        self.is_findable = np.isfinite(bias)
        self._single_queries = 0
        self._coarse = _Rounded(np.empty((0, 0), np.uint8), np.empty((0, 2), np.float32))

    def best(self, queries: Array, k: int, threads: ThreadPool, exclusions: Exclusions | None = None) -> Matrix:
        """For each query, a sparse row with the scores of its k best rows that are not excluded."""
        size = len(self.table)
        left_out = exclusions or Exclusions(empty(len(queries), size))
        k = min(k, size)
        groups = -(-len(queries) // _GROUP)
        parts = max(1, min(threads.size // max(groups, 1), size // _LEAST_PART))
        bounds = [*(size * part // parts // 4 * 4 for part in range(parts)), size]
        if len(queries) == 1:
            self._single_queries += 1
            if self._single_queries == _REPEATED and self.table.nbytes > _CACHED_BYTES:
                self._coarse = _in_nibbles(self.table, threads)

        def search(job: int) -> Best:
            group, part = divmod(job, parts)
            chosen = slice(group * _GROUP, (group + 1) * _GROUP)
            rules = (left_out.take(chosen) if groups > 1 else left_out).for_kernels()
            return self._search(queries[chosen], k, rules, bounds[part], bounds[part + 1])

        found = threads.map(search, range(groups * parts))
        scores = np.full((len(queries), parts, k), -np.inf, np.float32)
        rows = np.zeros(scores.shape, np.int32)
        for job, best in enumerate(found):
            group, part = divmod(job, parts)
            place = np.s_[group * _GROUP : (group + 1) * _GROUP, part]
            np.copyto(scores[place], best.scores[:, :k], where=np.arange(k) < best.counts[:, None])
            rows[place] = best.nodes[:, :k]
        indptr = np.arange(len(queries) + 1, dtype=np.int32) * parts * k
        cells = as_csr(scores.ravel(), rows.ravel(), indptr, size)
        return best_only(cells, k) if parts > 1 else keep_cells(cells, np.isfinite(cells.data))

    def score(self, queries: Array, pairs: Matrix) -> Matrix:
        """The score of each stored cell of `pairs`, which has a row for each query."""
        products = np.empty(pairs.nnz, np.float32)
        scan.dot_pairs(self.table, queries, pairs.indptr, pairs.indices, products)
        return with_data(pairs, products * self.scale[pairs.indices] + self.bias[pairs.indices])

    def _search(self, queries: Array, k: int, rules: Filter, first: int, last: int) -> Best:
        shape = len(queries), 2 * (k + LANES)
        floors = np.full(-(-len(queries) // LANES) * LANES, np.inf, np.float32)
        floors[: len(queries)] = -np.inf
        best = Best(np.empty(shape, np.float32), np.zeros(shape, np.int32), np.zeros(len(queries), int), floors, k)
        searched = scan.Searched(self.table, self.scale, self.bias, first, last)
        if len(queries) == 1:
            scan.keep_best_of_one(searched, queries, rules, *self._coarse, np.empty(scan.STRETCH, np.int64), best)
        else:
            scan.keep_best(searched, queries, _in_int16(queries), rules, scan.new_workspace(queries.shape[1]), best)
        return best


def _in_int16(queries: Array) -> scan.RoundedQueries:
    queries = np.pad(queries, ((0, -len(queries) % LANES), (0, 0)))
    units = row_norms(queries) / scan.WHOLE_LENGTH
    pairs = np.rint(queries * reciprocal(units)[:, None]).astype(np.int16).view(np.int32)
    by_lane = aligned(len(queries) // LANES, pairs.shape[1], LANES).view(np.int32)
    by_lane[:] = pairs.reshape(len(by_lane), LANES, -1).swapaxes(1, 2)
    return scan.RoundedQueries(by_lane, units)


def _in_nibbles(table: Array, threads: ThreadPool) -> _Rounded:
    coarse = zeros_beside(table, -(-len(table) // 4) * 2, table.shape[1] // 4).view(np.uint8)
    steps = np.empty((len(table), 2), np.float32)

    def round_off(start: int, end: int) -> None:
        scan.round_to_nibbles(table[start:end], coarse[start // 2 :], steps[start:end])

    threads.split(round_off, len(table))
    return _Rounded(coarse, steps)
