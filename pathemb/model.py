"""A trained model: vectors by node, and everything needed to rank."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xxhash

from pathemb import archive
from pathemb.arrays import Array, best_first, reciprocal, row_norms, row_numbers, unit_rows
from pathemb.errors import PathembError, checked_count
from pathemb.files import FilePath
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.links import Features, one_item
from pathemb.machine import ThreadPool
from pathemb.predict import task_in
from pathemb.ranking.encoder import Encoder
from pathemb.ranking.explain import Prediction, Ranking, reasons
from pathemb.ranking.ranker import Ranker
from pathemb.ranking.scan import Scanner
from pathemb.sections import as_html, sections
from pathemb.settings import Settings
from pathemb.storage import pack_graph, unpack_graph
from pathemb.table import Layout
from pathemb.task import Task

_ITEMS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`graph` and `settings` are those that made the model, and `history` is JSON that says how training went.

    `arrays` holds the `table` of vectors, the mask of `trained` nodes, the parameters of ranking, and what further
    training needs.
    """

    graph: Graph
    settings: Settings
    arrays: dict[str, Array]
    history: dict[str, Any]
    _scanners: dict[str, Scanner] = field(default_factory=dict)

    @property
    def task(self) -> Task | None:
        return self.graph.task  # type: ignore[no-any-return]

    @property
    def lineage(self) -> str:
        return str(self.history.get("lineage", self.fingerprint))

    @property
    def dim(self) -> int:
        return self.settings.dim or 0

    @cached_property
    def fingerprint(self) -> str:
        """Differs between any two models with different vectors."""
        return xxhash.xxh3_64_hexdigest(self.arrays["table"].data)

    def vectors(self, kind: str) -> tuple[Keys, Array]:
        """The keys and vectors of a type's trained nodes. A node without edges has none."""
        kind = self.graph.node_type(kind)
        trained, table = self._trained(kind), self._own_vectors(kind)[:, : self.dim]
        if trained.all():
            table.flags.writeable = False
            return self.graph.nodes[kind], table
        return self.graph.nodes[kind].take(np.flatnonzero(trained)), table[trained]

    def vector(self, kind: str, key: Hashable) -> Array:
        kind = self.graph.node_type(kind)
        return np.array(self._own_vectors(kind)[self._position(kind, key), : self.dim])

    def similar(self, kind: str, key: Hashable, k: int = 10, *, among: str | None = None) -> list[tuple[Any, float]]:
        """The k nearest other nodes, of the same type or of the type `among`, with their cosines."""
        kind, among = self.graph.node_type(kind), self.graph.node_type(among or kind)
        position = self._position(kind, key)
        if among not in self._scanners:
            table, bias = self._own_vectors(among), np.where(self._trained(among), np.float32(0), -np.inf)
            self._scanners[among] = Scanner(table, reciprocal(row_norms(table)), bias)
        query = unit_rows(self._own_vectors(kind)[[position]])
        with ThreadPool() as crew:
            found = self._scanners[among].best(query, checked_count(k) + 1, crew)
        others = [cell for cell in best_first(found, k + 1)[0] if (among, found.indices[cell]) != (kind, position)]
        return [(self.graph.nodes[among][found.indices[cell]], float(found.data[cell])) for cell in others[:k]]

    def rank(self, features: Features, k: int = 10, *, vectors_only: bool = False) -> Ranking:
        """The likeliest targets of one new item, such as ``{"title": "Graph layout", "Venue": ["tvcg"]}``.

        Each type of feature takes a key, a list of keys, or weights by key. A text property takes its text.
        """
        ranker = self.ranker
        item, given = one_item(self.graph, ranker.task, features)
        usable = ranker.encoder.usable(item.features)
        used, unused = {}, {}
        for kind, keys in given.items():
            found = self.graph.nodes[kind].take(usable[kind].indices).match(self.graph.spelled(kind, keys)) >= 0
            used[kind] = [key for key, known in zip(keys, found, strict=True) if known]
            unused[kind] = [key for key, known in zip(keys, found, strict=True) if not known]
        ranked = self.predict(item, k, vectors_only=vectors_only, explain=True)
        best = list(map(Prediction, ranked["target"], ranked["score"], ranked["why"]))
        return Ranking(best, *({kind: keys for kind, keys in each.items() if keys} for each in (used, unused)))

    def items(self, graph: Graph | None = None) -> Task:
        """The items of the model's graph or of a later one, with their links to the nodes that the model knows."""
        task = self.ranker.task
        return (
            task if graph is None else task_in(graph, self.settings.predict, self.settings.features, self.graph, task)
        )

    def predict(
        self, items: Task | None = None, k: int = 10, *, vectors_only: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """The columns `item`, `target`, `score` and `rank`, for `items` or else the graph's items with no targets.

        `explain` adds the column `why`.
        """
        if items is None:
            items = self.items().take(self.items().unlabelled)
        with ThreadPool() as crew:
            scores = self.ranker.top(items, checked_count(k), crew, vectors_only=vectors_only)
        cells, places = best_first(scores, k)
        rows, targets = row_numbers(scores)[cells], scores.indices[cells]
        columns = [
            items.items.take(rows).series("item"),
            self.graph.nodes[items.target_type].take(targets).series("target"),
        ]
        columns += [pl.Series("score", scores.data[cells]), pl.Series("rank", places + 1)]
        if explain:
            usable = self.ranker.encoder.usable(items.features)
            columns.append(pl.Series("why", reasons(self.ranker.evidence, usable, rows, targets), pl.String))
        return pl.DataFrame(columns)

    def query_vectors(self, items: Task) -> tuple[Keys, Array]:
        """The vectors of the items that have a known feature. See `target_vectors`."""
        with ThreadPool() as crew:
            queries = self.ranker.encoder.encode(items.features, len(items.items), crew)
        described = np.flatnonzero(queries.any(axis=1))
        return items.items.take(described), queries[described, : self.dim]

    def target_vectors(self) -> tuple[Keys, Array, Array]:
        """The targets' keys, vectors and biases: the vector score is ``query . vector + bias``."""
        scanner = self.ranker.scanner
        ranked = np.flatnonzero(np.isfinite(scanner.bias))
        vectors = scanner.table[ranked, : self.dim] * scanner.scale[ranked, None]
        return self.graph.nodes[self.ranker.task.target_type].take(ranked), vectors, scanner.bias[ranked]

    @cached_property
    def ranker(self) -> Ranker:
        if (task := self.graph.task) is None:
            raise PathembError("This model has no task, so it cannot rank. Train with --predict, as in Paper-Author.")
        arrays, table = self.arrays, self.arrays["table"]
        encoder = Encoder(table, self._layout, arrays["feature_factors"], self.settings)
        scanner = Scanner(table[self._layout[task.target_type]], arrays["target_scale"], arrays["target_bias"])
        blend = (arrays["blend_first"], arrays["blend_second"]) if "blend_first" in arrays else None
        return Ranker(self.graph, task, encoder, scanner, blend)

    def describe(self) -> dict[str, Any]:
        """The graph, the settings and the history, as JSON."""
        untrained = {kind: int((~self._trained(kind)).sum()) for kind in self.graph.nodes}
        return {
            "graph": self.graph.describe(),
            "untrained": {kind: count for kind, count in untrained.items() if count},
            "settings": self.settings.model_dump(mode="json"),
            **self.history,
        }

    def save(self, path: FilePath) -> None:
        content = {"graph": pack_graph(self.graph), "settings": self.settings.model_dump(), "history": self.history}
        archive.save(path, {"kind": "model", "arrays": self.arrays, **content})

    @classmethod
    def load(cls, path: FilePath) -> Model:
        content = archive.load(path)
        if content["kind"] != "model":
            raise PathembError(f"{path} holds a {content['kind']}, not a model. `pathemb train` writes a model.")
        return cls(
            unpack_graph(content["graph"]), Settings(**content["settings"]), content["arrays"], content["history"]
        )

    def __repr__(self) -> str:
        task = f", ranks {self.graph.task.target_type}" if self.graph.task else ""
        return f"<Model: {self.graph.node_count:,} nodes, {self.dim} dimensions{task}>"

    def _repr_html_(self) -> str:
        return as_html(sections(self.describe()))

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.graph)

    def _trained(self, kind: str) -> Array:
        return self.arrays["trained"][self._layout[kind]]

    def _position(self, kind: str, key: Hashable) -> int:
        keys = self.graph.nodes[kind]
        position = int(keys.find(self.graph.spelled(kind, [key]))[0])
        if position < 0:
            raise keys.missing(kind, key)
        if not self._trained(kind)[position]:
            raise PathembError(f"The {kind} {key!r} is untrained: it has no edges to learn a vector from.")
        return position

    def _own_vectors(self, kind: str) -> Array:
        task = self.graph.task
        if task and kind == task.item_type != task.target_type and self.settings.task_loss == "softmax":
            return self._item_vectors
        return self.arrays["table"][self._layout[kind]]

    @cached_property
    def _item_vectors(self) -> Array:
        """An item's row only says what a link to it means. Its own vector adds what its features say."""
        task, kind = self.ranker.task, str(self.ranker.task.item_type)
        table, nodes = self.arrays["table"][self._layout[kind]], self.graph.nodes[kind].find(task.items)
        vectors, task = unit_rows(table), replace(task, features=task.with_own(self.graph.nodes))
        with ThreadPool() as crew:
            for rows in np.array_split(np.arange(len(nodes)), 1 + len(nodes) // _ITEMS_AT_ONCE):
                pooled = self.ranker.encoder.encode(task.take(rows).features, len(rows), crew)
                described = (nodes[rows] >= 0) & pooled.any(axis=1)
                vectors[nodes[rows][described]] = unit_rows(pooled[described])
        return vectors
