"""Names for the array types, and small helpers over sparse matrices."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = sparse.csr_array


def compact(matrix: Any) -> Matrix:
    """A CSR matrix with the types that the kernels are compiled for: float32 weights and 32-bit indices."""
    matrix = matrix.tocsr()
    parts = (
        matrix.data.astype(np.float32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.indptr.astype(np.int32, copy=False),
    )
    return sparse.csr_array(parts, shape=matrix.shape)


def from_cells(rows: ArrayLike, columns: ArrayLike, values: ArrayLike | None, shape: tuple[int, int]) -> Matrix:
    """Repeated cells add up, zeros are left out, and absent values are ones."""
    cells = np.asarray(rows, np.int32), np.asarray(columns, np.int32)
    data = np.ones(len(cells[0]), np.float32) if values is None else np.asarray(values, np.float32)
    matrix = sparse.csr_array((data, cells), shape=shape)
    matrix.eliminate_zeros()
    return compact(matrix)


def with_data(matrix: Matrix, data: Array) -> Matrix:
    """The same cells, sharing their memory, with other values."""
    return sparse.csr_array((data.astype(np.float32, copy=False), matrix.indices, matrix.indptr), shape=matrix.shape)


def row_counts(matrix: Matrix) -> Array:
    return np.diff(matrix.indptr)


def column_counts(matrix: Matrix) -> Array:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def scale_rows(matrix: Matrix, factors: Array) -> Matrix:
    return with_data(matrix, matrix.data * np.repeat(factors.astype(np.float32), row_counts(matrix)))


def scale_columns(matrix: Matrix, factors: Array) -> Matrix:
    return with_data(matrix, matrix.data * factors.astype(np.float32)[matrix.indices])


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
