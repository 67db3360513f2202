"""The adapter for lists of edges, arrays, sparse matrices and Matrix Market files."""

import os
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pathemb.plugin import DEFAULT_TYPE, Adapter, Array, Graph, PathembError, Selection
from pathemb_arrays import matrices, rows
from pathemb_arrays.assembly import Assembly, Part
from pathemb_arrays.edge_table import EdgeTable

_COLLECTIONS = (list, tuple, Set, Iterator)


class ArrayAdapter(Adapter):
    """Reads a list of edges, a scipy matrix, a NumPy or torch array, or a Matrix Market file.

    A dict of those is a graph of several relations. Its keys are as in ``("User", "RATED", "Movie")``.

    Args:
        columns: What each value of an edge is, as in ``["source", "relation", "target"]``. ``weight`` is the weight,
            and any other name can be given to `load` as its `weight` or `time`.
        directed: Whether an edge's direction matters. By default it does, except in a matrix or an ``edge_index``
            that has every edge both ways.
        edge_weight: A weight for each edge of an ``edge_index`` or, for a dict of them, a dict with the same keys.
        weighted: False gives every edge the weight 1.
    """

    def __init__(
        self,
        columns: Sequence[str] | None = None,
        directed: bool | None = None,
        edge_weight: ArrayLike | Mapping[Any, ArrayLike] | None = None,
        weighted: bool = True,
    ) -> None:
        self._columns = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else columns
        self._directed = directed
        self._edge_weight = edge_weight
        self._weighted = weighted

    @classmethod
    def recognizes(cls, place: Any) -> bool:
        if _is_path(place):
            path = Path(place)
            return path.name.lower().endswith((".mtx", ".mtx.gz")) and matrices.is_matrix_market(path)
        if isinstance(place, list | tuple) and place and _is_path(place[0]):
            return cls.recognizes(place[0])
        # Every class descends from a built-in one, and those of other libraries need adapters of their own.
        is_known = isinstance(place, (*_COLLECTIONS, Mapping)) or sparse.issparse(place) or _is_array(place)
        return is_known or type(place).__module__ == "builtins"

    def read(self, source: Any, selection: Selection) -> Graph:
        if isinstance(source, Mapping) and source and not isinstance(source, Set):  # NetworkX's G.edges is both.
            parts = [self._part(name, edges, selection) for name, edges in source.items()]
        else:
            parts = [self._part(None, source, selection)]
        options: dict[str, Any] = {}
        if self._columns is not None:
            options["columns"] = list(self._columns)
        if self._directed is not None:
            options["directed"] = self._directed
        if not self._weighted:
            options["weighted"] = False
        return Assembly(parts, selection, directed=self._directed, weighted=self._weighted).graph(options)

    def _part(self, name: Any, edges: Any, selection: Selection) -> Part:
        """`name` is the key under which a dict has the edges: their relation, their two node types, or all three."""
        is_typed = isinstance(name, tuple) and len(name) in (2, 3) and all(isinstance(each, str) for each in name)
        if not is_typed and not isinstance(name, str | None):
            raise PathembError(
                f"The dict has the key {name!r}. Name each relation as in ('User', 'RATED', 'Movie') or, if the dict "
                "lists each node's neighbours, pass nx.DiGraph(the_dict)."
            )
        table = self._with_edge_weight(self._table(edges, selection, is_named=name is not None), name)
        place = Path(edges).name if _is_path(edges) else "the edges" if name is None else f"the edges {name!r}"
        if not is_typed:
            source_type, target_type = ("Row", "Column") if table.is_bipartite else (DEFAULT_TYPE, DEFAULT_TYPE)
            return Part(place, table, source_type, name, target_type)
        if table.is_bipartite and name[0] == name[-1]:
            raise PathembError(f"The matrix {name!r} has the shape {table.shape}. Within one type it must be square.")
        return Part(place, table, name[0], name[1] if len(name) == 3 else None, name[-1])

    def _table(self, edges: Any, selection: Selection, *, is_named: bool) -> EdgeTable:
        if _is_path(edges):
            return matrices.read_matrix_market(Path(edges))
        if sparse.issparse(edges):
            return matrices.from_matrix(edges)
        if _is_array(edges):
            return self._from_array(_as_numpy(edges), selection, is_named=is_named)
        if not isinstance(edges, _COLLECTIONS):
            raise PathembError(
                f"This {type(edges).__name__} is not a graph. Pass a path, a URL, a NetworkX graph, a data frame, a "
                "matrix or a list of edges."
            )
        listed = list(edges)
        if len(listed) == 2 and all(map(_is_array, listed)):  # The sources and the targets.
            sources, targets = map(_as_numpy, listed)
            if sources.ndim != 1 or sources.shape != targets.shape:
                raise PathembError(
                    f"Arrays of the shapes {sources.shape} and {targets.shape} are not sources and targets. Pass "
                    "weights as edge_weight, and several relations in a dict."
                )
            return rows.from_columns([sources, targets], None, ())
        return rows.from_columns(rows.columns_of_rows(listed), self._columns, _named_columns(selection))

    def _from_array(self, array: Array, selection: Selection, *, is_named: bool) -> EdgeTable:
        """An array's shape says what it is. In a dict, two rows of integers are always an ``edge_index``."""
        height, width = array.shape if array.ndim == 2 else (0, 0)
        if self._columns is None and height == 2 and array.dtype.kind in "iu" and (width != 2 or is_named):
            return matrices.from_edge_index(array)
        if self._columns is None and height == width > 3:
            return matrices.from_matrix(array)
        has_rows = self._columns is not None or (2 <= width <= 4 and height != width)
        if not has_rows or array.ndim != 2:
            raise PathembError(
                f"An array of the shape {array.shape} could mean several things. Pass scipy.sparse.csr_array(array) "
                "for a matrix, (array[0], array[1]) for an edge_index, or columns=['source', 'target', ...] for a row "
                "for each edge."
            )
        return rows.from_columns(list(array.T), self._columns, _named_columns(selection))

    def _with_edge_weight(self, table: EdgeTable, name: Any) -> EdgeTable:
        given = self._edge_weight.get(name) if isinstance(self._edge_weight, Mapping) else self._edge_weight
        if given is None:
            return table
        if "weight" in table.columns:
            raise PathembError("These edges have weights of their own. Leave out edge_weight.")
        weights = _as_numpy(given).reshape(-1)
        if len(weights) != len(table):
            raise PathembError(f"edge_weight has {len(weights):,} values for {len(table):,} edges. Give one for each.")
        return replace(table, columns={**table.columns, "weight": weights})


def _named_columns(selection: Selection) -> list[str | None]:
    return [selection.weight, selection.time and selection.time.rpartition(".")[2]]


def _is_path(place: Any) -> bool:
    return isinstance(place, str | os.PathLike)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "detach")


def _as_numpy(values: Any) -> Array:
    """A torch tensor may be on another device, and pathemb does not import torch."""
    if not hasattr(values, "detach"):
        return np.asarray(values)
    try:
        return np.asarray(values.detach().cpu().numpy())
    except (TypeError, RuntimeError) as error:
        raise PathembError(
            f"NumPy cannot take this tensor: {error} For a sparse one, pass its indices(), and its values() as "
            "edge_weight."
        ) from error
