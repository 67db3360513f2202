"""The immutable typed graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Matrix
from pathemb.errors import PathembError, choose, examples
from pathemb.graph.keys import Keys
from pathemb.graph.properties import folded, split_property
from pathemb.graph.provenance import Provenance
from pathemb.graph.relation import Relation

DEFAULT_TYPE = "Node"
DEFAULT_RELATION = "LINK"


@dataclass(frozen=True, eq=False)
class Graph:
    """Node types, each with its keys, and the relations between them. A node is a type and a key.

    `properties` has, for each type, columns with one value a node. `task` is a ranking task that came with the
    source. `derived` names the types that were made from properties, which the source has no nodes for. `origin` is
    JSON that says how the source was read, so that it can be read and written the same way again; never a secret.
    """

    nodes: Mapping[str, Keys]
    relations: tuple[Relation, ...]
    properties: Mapping[str, Mapping[str, pl.Series]] = field(default_factory=dict)
    task: Any = None
    derived: tuple[str, ...] = ()
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def node_count(self) -> int:
        return sum(map(len, self.nodes.values()))

    @property
    def edge_count(self) -> int:
        return sum(map(len, self.relations))

    def node_type(self, name: str) -> str:
        """The type that the user means by `name`, which may be in another letter case."""
        return choose("node type", name, self.nodes)

    def spelled(self, kind: str, keys: Iterable[Hashable] | pl.Series) -> Keys:
        """Keys as the graph spells them: words and categories are in lower case."""
        given = Keys(keys)
        return Keys(folded(given.series())) if kind in self.derived and given.series().dtype == pl.String else given

    def column(self, spec: str) -> tuple[str, pl.Series]:
        """The type and the values of a property written as ``Paper.title``."""
        name, column = split_property(spec)
        kind = self.node_type(name)
        columns = self.properties.get(kind, {})
        return kind, columns[choose(f"{kind} property", column, columns)].alias(column)

    def names(self, kinds: Iterable[str]) -> dict[str, pl.Series]:
        """A distinct text for each node of some types: its key or, if two types share one, ``Type:key``."""
        texts = {kind: self.nodes[kind].texts() for kind in kinds}
        if not pl.concat(texts.values()).is_unique().all():
            texts = {kind: f"{kind}:" + self.distinct_texts(kind) for kind in texts}
        return texts

    def distinct_texts(self, kind: str) -> pl.Series:
        texts = self.nodes[kind].texts()
        if self.nodes[kind].series().dtype == pl.Object and (repeated := Keys(texts).repeated()):
            raise PathembError(
                f"Different {kind} keys look the same as text ({examples(repeated)}), so this format would mix them "
                "up. A .pathemb file keeps them apart."
            )
        return texts

    def uncached(self) -> Graph:
        """The same graph, which keeps the transposed matrices that it comes to need to itself."""
        return replace(self, relations=tuple(map(replace, self.relations)))

    def with_nodes(self, nodes: Mapping[str, Keys]) -> Graph:
        """The same edges and task over `nodes`, in which each type begins with the keys that it has now."""

        def widened(matrix: Matrix, rows: int, kind: str) -> Matrix:
            indptr = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
            return Matrix((matrix.data, matrix.indices, indptr), shape=(rows, len(nodes[kind])))

        relations = tuple(replace(r, matrix=widened(r.matrix, len(nodes[r.source]), r.target)) for r in self.relations)
        task = self.task and self.task.mapped(lambda matrix, kind: widened(matrix, matrix.shape[0], kind))
        return replace(self, nodes=nodes, relations=relations, task=task)

    def describe(self) -> dict[str, Any]:
        """The schema and its sizes, as JSON."""
        relations = [
            {"pattern": repr(r), "source": r.source, "target": r.target, "edges": len(r)} for r in self.relations
        ]
        return {"nodes": {kind: len(keys) for kind, keys in self.nodes.items()}, "relations": relations}

    def _repr_html_(self) -> str:
        return pl.DataFrame(self.describe()["relations"])._repr_html_()

    def __repr__(self) -> str:
        types = ", ".join(f"{len(keys):,} {kind}" for kind, keys in self.nodes.items())
        return f"<Graph: {types}; {self.edge_count:,} edges in {len(self.relations)} relations>"
