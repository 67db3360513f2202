"""An exact search for the best rows of a table, in memory that follows the answers."""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, Matrix, best_only, compact, kept, with_data
from pathemb.kernels import scan
from pathemb.kernels.lanes import LANES
from pathemb.machine import Crew
from pathemb.table import aligned

_GROUP = 256  # Queries that share one pass over the table.
_LEAST_PART = 50_000


@dataclass(frozen=True, eq=False)
class Scanner:
    """A row's score is ``scale * (query . row) + bias``. One whose bias is -inf is never found."""

    table: Array
    scale: Array
    bias: Array

    def best(self, queries: Array, k: int, crew: Crew) -> Matrix:
        """For each query, a sparse row with the scores of its k best rows."""
        size, k = len(self.table), min(k, len(self.table))
        groups = -(-len(queries) // _GROUP)
        parts = max(1, min(crew.size // max(groups, 1), size // _LEAST_PART))
        scores = np.full((parts, len(queries), k), -np.inf, np.float32)
        rows = np.zeros(scores.shape, np.int32)

        def search(job: int) -> None:
            group, part = divmod(job, parts)
            chosen = slice(group * _GROUP, (group + 1) * _GROUP)
            count = len(queries[chosen])
            floors = np.full(count + 2 * LANES, np.inf, np.float32)
            floors[:count] = -np.inf
            span = size * part // parts, size * (part + 1) // parts
            scratch = aligned(count + LANES, self.table.shape[1]), floors
            found = scores[part, chosen], rows[part, chosen]
            scan.keep_best(self.table, self.scale, self.bias, *span, queries[chosen], *scratch, *found)

        crew.run(search, groups * parts)
        cells = np.hstack(list(scores)).ravel(), np.hstack(list(rows)).ravel(), np.arange(len(queries) + 1) * parts * k
        found = compact(Matrix(cells, shape=(len(queries), size)))
        found = best_only(found, k) if parts > 1 else kept(found, np.isfinite(found.data))
        found.sort_indices()
        return found

    def products(self, queries: Array, pairs: Matrix) -> Array:
        """The score without the bias, for each stored cell of `pairs`."""
        products = np.empty(pairs.nnz, np.float32)
        scan.dot_pairs(self.table, queries, pairs.indptr, pairs.indices, products)
        return np.asarray(products * self.scale[pairs.indices])

    def score(self, queries: Array, pairs: Matrix) -> Matrix:
        return with_data(pairs, self.products(queries, pairs) + self.bias[pairs.indices])
