"""Items as bags of weighted features, for both ranking objectives."""

from typing import NamedTuple

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.rows import fetch


class Bags(NamedTuple):
    """A CSR matrix from items to rows of the table, with the node type of each entry."""

    indptr: Array
    rows: Array
    weights: Array
    types: Array


@helper
def fetch_bag(table: Array, bags: Bags, item: int) -> None:
    """Prefetches the first rows of a bag: more would only push each other out."""
    start = bags.indptr[item]
    for entry in range(start, min(bags.indptr[item + 1], start + 24)):
        fetch(table, bags.rows[entry] * table.shape[1], table.shape[1])
