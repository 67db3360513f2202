"""Matrix products between a block of LANES rows and the rows of a table.

A block is stored as one tile for each LANES columns: its row i, from column c on, lies at ``(c + i) * LANES``. Each
loop below then keeps a whole tile in registers.
"""

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.lanes import LANES, Lanes, column_sums, load, load_tile, row_sums, spread, store, zeros_tile


@helper
def put_row(block: Array, at: int, i: int, table: Array, row: int, width: int) -> None:
    for c in range(0, width, LANES):
        store(block, at + (c + i) * LANES, load(table, row + c))


@helper
def dots(block: Array, at: int, table: Array, row: int, width: int) -> Lanes:
    """The dot product of each row of the block with one row of the table."""
    products = zeros_tile()
    for c in range(0, width, LANES):
        products += load_tile(block, at + c * LANES) * load(table, row + c)
    return row_sums(products)


@helper
def mix_rows(block: Array, factors: Array, table: Array, rows: Array, width: int) -> None:
    """Row i of the block becomes the sum over k of ``factors[k, i] * table[rows[k]]``."""
    for c in range(0, width, LANES):
        mixed = zeros_tile()
        for k in range(len(rows)):
            mixed += spread(load(factors, k * LANES)) * load(table, rows[k] * width + c)
        store(block, c * LANES, mixed)


@helper
def mix_first_rows(block: Array, factors: Array, table: Array, count: int, width: int) -> None:
    """As `mix_rows`, with the first `count` rows of the table."""
    for c in range(0, width, LANES):
        mixed = zeros_tile()
        for k in range(count):
            mixed += spread(load(factors, k * LANES)) * load(table, k * width + c)
        store(block, c * LANES, mixed)


@helper
def add_mix(table: Array, row: int, keep: float, factors: Lanes, block: Array, width: int) -> None:
    """One row of the table becomes `keep` times itself, plus the block's rows, each times its factor."""
    weights = spread(factors)
    for c in range(0, width, LANES):
        store(table, row + c, keep * load(table, row + c) + column_sums(weights * load_tile(block, c * LANES)))
