"""An exact search for the best rows of a table, in memory that follows the answers."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, compact, keep_cells, with_data
from pathemb.kernels import scan
from pathemb.kernels.lanes import LANES
from pathemb.machine import ThreadPool
from pathemb.table import aligned, in_bytes

_GROUP = 256  # Queries that share one pass over the table.
_LEAST_PART = 50_000
_REPEATED, _CACHED_BYTES = 3, 2**25  # From the third single query on, a large table is worth a copy in bytes.


@dataclass(eq=False)
class Scanner:
    """A row's score is ``scale * (query . row) + bias``. One whose bias is -inf is never found."""

    table: Array
    scale: Array
    bias: Array
    _asked: int = 0
    _coarse: tuple[Array, Array] = (np.empty((0, 0), np.int8), np.empty((0, 2), np.float32))

    def best(self, queries: Array, k: int, crew: ThreadPool) -> Matrix:
        """For each query, a sparse row with the scores of its k best rows."""
        size, k = len(self.table), min(k, len(self.table))
        groups = -(-len(queries) // _GROUP)
        parts = max(1, min(crew.size // max(groups, 1), size // _LEAST_PART))
        scores = np.full((parts, len(queries), k), -np.inf, np.float32)
        rows = np.zeros(scores.shape, np.int32)

        self._asked += len(queries) == 1
        if self._asked == _REPEATED and not len(self._coarse[0]) and self.table.nbytes > _CACHED_BYTES:
            self._coarse = in_bytes(self.table, crew)

        def search(job: int) -> None:
            group, part = divmod(job, parts)
            chosen = slice(group * _GROUP, (group + 1) * _GROUP)
            count = len(queries[chosen])
            span = self.table, self.scale, self.bias, size * part // parts, size * (part + 1) // parts
            if len(queries) == 1:
                scan.keep_best_of_one(*span, queries, *self._coarse, scores[part, 0], rows[part, 0])
                return
            floors = np.full(count + 2 * LANES, np.inf, np.float32)
            floors[:count] = -np.inf
            scratch = aligned(count + LANES, self.table.shape[1]), floors
            found = scores[part, chosen], rows[part, chosen]
            scan.keep_best(*span, queries[chosen], *scratch, *found)

        crew.run(search, groups * parts)
        cells = np.hstack(list(scores)).ravel(), np.hstack(list(rows)).ravel(), np.arange(len(queries) + 1) * parts * k
        found = compact(Matrix(cells, shape=(len(queries), size)))
        found = best_only(found, k) if parts > 1 else keep_cells(found, np.isfinite(found.data))
        found.sort_indices()
        return found

    def products(self, queries: Array, pairs: Matrix) -> Array:
        """The score without the bias, for each stored cell of `pairs`."""
        products = np.empty(pairs.nnz, np.float32)
        scan.dot_pairs(self.table, queries, pairs.indptr, pairs.indices, products)
        return np.asarray(products * self.scale[pairs.indices])

    def score(self, queries: Array, pairs: Matrix) -> Matrix:
        return with_data(pairs, self.products(queries, pairs) + self.bias[pairs.indices])
