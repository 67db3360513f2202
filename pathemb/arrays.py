"""Names for the array types, and small helpers over sparse matrices."""

import copy
import math
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = sparse.csr_array

LINE = 16  # Floats in a cache line.
LARGEST_INT32 = 2**31 - 1


def width_of(dim: int) -> int:
    """Rows are padded with zeros to whole cache lines, so that no dimension is slower than the next round one."""
    return -(-dim // LINE) * LINE


def aligned(*shape: int) -> Array:
    """Zeros of float32 that start on a cache line, and share none with another array."""
    size = math.prod(shape)
    memory = np.zeros(size + 2 * LINE, np.float32)
    start = -memory.ctypes.data % (4 * LINE) // 4
    return memory[start : start + size].reshape(shape)


@lru_cache(maxsize=8)
def ones(count: int) -> Array:
    """Float32 that must not be changed. They are kept, or ranking one item would fill an array for all the targets."""
    return np.ones(count, np.float32)


def index_type(cells: int) -> type[np.signedinteger[Any]]:
    """That of a matrix with so many cells. SciPy wants one type for both its arrays of indices."""
    return np.int32 if cells <= LARGEST_INT32 else np.int64


def compact(matrix: Any) -> Matrix:
    """A CSR matrix with the types that the kernels are compiled for: float32 weights, and its `index_type`."""
    matrix = matrix.tocsr()
    index = index_type(len(matrix.data))
    is_compact = matrix.data.dtype == np.float32 and matrix.indices.dtype == matrix.indptr.dtype == index
    if is_compact and isinstance(matrix, Matrix):
        return matrix
    parts = (
        matrix.data.astype(np.float32, copy=False),
        matrix.indices.astype(index, copy=False),
        matrix.indptr.astype(index, copy=False),
    )
    return sparse.csr_array(parts, shape=matrix.shape)


def as_csr(data: Array, indices: Array, indptr: Array, columns: int) -> Matrix:
    """The matrix with these parts."""
    return compact(Matrix((data, indices, indptr), shape=(len(indptr) - 1, columns)))


def from_cells(rows: ArrayLike, columns: ArrayLike, values: ArrayLike | None, shape: tuple[int, int]) -> Matrix:
    """Repeated cells add up, zeros are left out, and absent values are ones."""
    cells = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    data = np.ones(len(cells[0]), np.float32) if values is None else np.asarray(values, np.float32)
    matrix = sparse.csr_array((data, cells), shape=shape)
    matrix.eliminate_zeros()
    return compact(matrix)


def one_cell_each(columns: Array, width: int) -> Matrix:
    """A row for each of the `columns`, with a 1 there. A row whose column is negative stays empty."""
    is_given = columns >= 0
    return as_csr(
        np.ones(np.count_nonzero(is_given), np.float32), columns[is_given], np.append(0, np.cumsum(is_given)), width
    )


def with_data(matrix: Matrix, data: Array) -> Matrix:
    """The same cells, sharing their memory, with other values."""
    changed = copy.copy(matrix)  # The constructor's checks would take much of the time to rank one item.
    changed.data = data.astype(np.float32, copy=False)
    return changed


def widened(matrix: Matrix, rows: int, columns: int) -> Matrix:
    """The same cells, sharing their memory, in a larger shape."""
    indptr = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    return Matrix((matrix.data, matrix.indices, indptr), shape=(rows, columns))


def row_counts(matrix: Matrix) -> Array:
    return np.diff(matrix.indptr)


def row_sums(matrix: Matrix, values: Array | None = None) -> Array:
    """Of the matrix's cells, or of other `values` for them."""
    values = matrix.data if values is None else values
    sums = np.zeros(matrix.shape[0], values.dtype)
    is_filled = row_counts(matrix) > 0
    sums[is_filled] = np.add.reduceat(values, matrix.indptr[:-1][is_filled])
    return sums


def column_counts(matrix: Matrix) -> Array:
    counts = np.zeros(matrix.shape[1], np.int64)
    np.add.at(counts, matrix.indices, 1)  # bincount would first copy the indices to 64 bits.
    return counts


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    return with_data(matrix, matrix.data * np.repeat(factors.astype(np.float32), row_counts(matrix)))


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    return with_data(matrix, matrix.data * factors.astype(np.float32, copy=False)[matrix.indices])


def reciprocal(values: Array) -> Array:
    """1 / values, with 0 for 0."""
    return np.divide(1, values, out=np.zeros(values.shape, np.result_type(values, np.float32)), where=values != 0)


def row_means(matrix: Matrix) -> Matrix:
    """Each row scaled to sum to one, so that a product with it takes weighted means."""
    return scale_rows(matrix, reciprocal(matrix.sum(axis=1)))


def row_norms(vectors: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)))


def unit_rows(vectors: Array) -> Array:
    return np.asarray(vectors * reciprocal(row_norms(vectors))[:, None])


def row_numbers(matrix: Matrix) -> Array:
    """The row of each stored cell."""
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), row_counts(matrix))


def highest_in_row(matrix: Matrix, values: Array, among: Array, least: float) -> Array:
    """For each stored cell, the highest of the `values` that `among` marks in its row, and at `least` so much."""
    rows = row_numbers(matrix)
    highest = np.full(matrix.shape[0], least, np.float32)
    np.maximum.at(highest, rows[among], values[among])
    return np.asarray(highest[rows])


def indptr_after(matrix: Matrix, copies: Array) -> Array:
    """Where the rows start once each stored cell is there so many times."""
    before = np.empty(len(copies) + 1, matrix.indptr.dtype)
    before[0] = 0
    before[1:] = copies
    return np.asarray(np.cumsum(before, out=before)[matrix.indptr])


def cell_positions(matrix: Matrix, rows: Array, columns: Array) -> Array:
    """Where each of some stored cells lies in ``matrix.data``. The matrix has sorted indices."""
    width = np.int64(matrix.shape[1])
    return np.searchsorted(row_numbers(matrix) * width + matrix.indices, rows * width + columns)


def keep_cells(matrix: Matrix, keep: Array) -> Matrix:
    """Only the stored cells that `keep` marks."""
    if keep.all():
        return matrix
    if not keep.any():
        return empty(*matrix.shape)
    kept = with_data(matrix, matrix.data[keep])
    kept.indices = matrix.indices[keep]
    kept.indptr = indptr_after(matrix, keep)
    return compact(kept)


def ones_like(matrix: Matrix) -> Matrix:
    return with_data(matrix, np.ones(matrix.nnz, np.float32))


def unit_length(matrix: Matrix) -> Matrix:
    squares = row_sums(matrix, np.square(matrix.data, dtype=np.float64))
    return scale_rows(matrix, reciprocal(np.sqrt(squares)))


def values_at(matrix: Matrix, cells: Matrix) -> Array:
    """The value of `matrix` at each stored cell of `cells`."""
    return np.asarray(matrix[row_numbers(cells), cells.indices]) if cells.nnz else np.empty(0, np.float32)


def _falling_keys(scores: Array) -> Array:
    """Integers that rise as the scores fall, with NaN last."""
    bits = np.fmin(0 - scores.astype(np.float32, copy=False), np.float32(np.inf)).view(np.int32)
    return np.where(bits < 0, bits ^ 0x7FFFFFFF, bits)


def _stably_sorted(order: Array, keys: Array) -> Array:
    """By 32-bit `keys`. Each is packed with its place, because NumPy sorts values many times faster than indices."""
    if len(order) > LARGEST_INT32:
        return order.take(np.argsort(keys.take(order), kind="stable"))
    packed = keys.take(order).astype(np.int64) << 32
    packed |= np.arange(len(order))
    packed.sort()
    return order.take(packed & 0xFFFFFFFF)


def best_first(scores: Matrix, k: int, ties: Array | None = None) -> tuple[Array, Array]:
    """The stored cells with each row's k highest finite scores, in order, and the place of each, from 0."""
    rows = row_numbers(scores)
    order = np.arange(scores.nnz) if ties is None else np.argsort(ties, kind="stable")
    order = _stably_sorted(order, _falling_keys(scores.data))
    order = _stably_sorted(order, rows)
    places = np.arange(scores.nnz) - scores.indptr[rows]
    keep = (places < k) & np.isfinite(scores.data[order])
    return order[keep], places[keep]


def best_only(scores: Matrix, k: int) -> Matrix:
    keep = np.zeros(scores.nnz, bool)
    keep[best_first(scores, k)[0]] = True
    return keep_cells(scores, keep)


def ranges(starts: Array, ends: Array) -> Array:
    """The numbers from each start up to its end, one range after another."""
    counts = ends - starts
    return np.asarray(np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum()))


def columns_of(matrix: Matrix, rows: ArrayLike) -> Array:
    """The columns of the stored cells of some rows, end to end."""
    chosen = np.asarray(rows, np.int64)
    return np.asarray(matrix.indices[ranges(matrix.indptr[chosen], matrix.indptr[chosen + 1])])


def empty(rows: int, columns: int) -> Matrix:
    return as_csr(np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(rows + 1, np.int32), columns)
