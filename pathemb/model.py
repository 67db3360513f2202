"""A trained model: vectors by node, and everything needed to rank."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xxhash

from pathemb.arrays import Array, best_first, reciprocal, row_norms, row_numbers, unit_rows
from pathemb.errors import PathembError, checked_count, examples
from pathemb.graph import Graph, Keys
from pathemb.graph.layout import Layout
from pathemb.graph.matching import conform
from pathemb.history import History, Parameter
from pathemb.ranking.blend import Blend
from pathemb.ranking.explain import Prediction, Ranking, reasons
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.queries import Scoring
from pathemb.ranking.ranker import Ranker
from pathemb.report.page import write_page
from pathemb.report.sections import as_html, sections
from pathemb.settings import ResolvedSettings, Settings
from pathemb.storage.archive import MappedFile
from pathemb.storage.files import FilePath
from pathemb.storage.records import NOT_STORED, load_record, save_record
from pathemb.tasks.building import task_in
from pathemb.tasks.new_items import Features, one_item
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

_ROWS_AT_ONCE = 65_536


def fingerprint_of(table: Array) -> str:
    """Differs between any two tables of vectors."""
    return xxhash.xxh3_64_hexdigest(table.data)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `pathemb.train` returns.

    Attributes:
        graph: The graph that it was trained on.
        settings: Every setting that made it.
        requested: The settings as the user gave them.
        table: A row for each node, type after type. `vectors` gives them by key.
        trained: Marks the rows that have a vector.
        parameters: What the objectives learned beside the table, for further training.
        history: How training went.
        lineage: An id that a model shares with its updates, and with no unrelated model.
        task: What it learned to rank, if anything.
        scoring: How the vectors score that task's targets.
        blend: How evidence joins those scores, if it helped.

    Example:
        >>> import pathemb
        >>> model = pathemb.train("demo://200", text="Paper.title", predict="Paper-Author", dim=16)
        >>> model.vector("Paper", "P7").shape
        (16,)
        >>> len(model.rank({"title": "Fast volume rendering"}, k=3))
        3
    """

    graph: Graph
    settings: ResolvedSettings
    requested: Settings
    table: Array
    trained: Array
    parameters: Mapping[str, Parameter]
    history: History
    lineage: str
    task: Task | None = None
    scoring: Scoring | None = None
    blend: Blend | None = None
    _file: MappedFile | None = field(default=None, metadata=NOT_STORED)

    @property
    def dim(self) -> int:
        """The length of a vector."""
        return self.settings.dim

    @cached_property
    def fingerprint(self) -> str:
        """Differs between any two models with different vectors."""
        self._check_file()
        return fingerprint_of(self.table)

    def vectors(self, node_type: str) -> tuple[Keys, Array]:
        """The keys and vectors of the trained nodes of `node_type`. A node without edges has none."""
        node_type = self.graph.node_type(node_type)
        table = self._own_vectors(node_type)[:, : self.dim]
        trained = self._trained(node_type)
        if trained.all():
            table.flags.writeable = False
            return self.graph.nodes[node_type], table
        return self.graph.nodes[node_type].take(np.flatnonzero(trained)), table[trained]

    def vector_count(self, node_type: str) -> int:
        """How many nodes of `node_type` have a vector."""
        return int(self._trained(node_type).sum())

    def vector_pieces(self, node_type: str, rows: int = _ROWS_AT_ONCE) -> Iterator[tuple[Array, Array]]:
        """The positions and vectors of the trained nodes of `node_type`, up to `rows` at a time."""
        positions = np.flatnonzero(self._trained(node_type))
        for start in range(0, len(positions), rows):
            some = positions[start : start + rows]
            yield some, self._own_vectors(node_type)[some, : self.dim]

    def vector(self, node_type: str, key: Hashable) -> Array:
        """The vector of the node with this `node_type` and `key`."""
        node_type = self.graph.node_type(node_type)
        return np.array(self._own_vectors(node_type)[self._position(node_type, key), : self.dim])

    def matrix(self, nodes: Iterable[Hashable], node_type: str | None = None, *, missing: float | None = None) -> Array:
        """The vectors of some nodes, as the rows of one array in the order given.

        Args:
            nodes: Keys, such as a NetworkX graph's nodes or ``range(n)``.
            node_type: Their type. It is needed only if nodes of several types have one of the keys.
            missing: What fills the row of a node that has no vector, such as 0 or NaN. By default that is an error.
        """
        wanted = Keys(nodes)
        own_types = [name for name in self.graph.nodes if name not in self.graph.derived]
        vectors = np.full((len(wanted), self.dim), np.nan if missing is None else missing, np.float32)
        is_node = np.zeros(len(wanted), bool)
        has_vector = np.zeros(len(wanted), bool)
        for name in own_types if node_type is None else [self.graph.node_type(node_type)]:
            found = self.graph.nodes[name].match(self.graph.spelled(name, wanted))
            if len(twice := np.flatnonzero(is_node & (found >= 0))):
                raise PathembError(f"Nodes of several types have the key {wanted[twice[0]]!r}. Pass a node_type.")
            is_node |= found >= 0
            rows = np.flatnonzero(np.append(self._trained(name), False)[found])
            vectors[rows] = self._own_vectors(name)[found[rows], : self.dim]
            has_vector[rows] = True
        if missing is None and not has_vector.all():
            lacking = examples(wanted.take(np.flatnonzero(~has_vector)))
            raise PathembError(
                f"The nodes {lacking} are unknown or have no edges. Pass missing=0 to get zeros for them."
            )
        return vectors

    def similar(
        self, node_type: str, key: Hashable, k: int = 10, *, among: str | None = None
    ) -> list[tuple[Any, float]]:
        """The nodes nearest to one, as pairs of a key and a cosine.

        Args:
            node_type: The node's type.
            key: Its key.
            k: How many to list.
            among: Their type, if it is not the node's own.
        """
        node_type = self.graph.node_type(node_type)
        among = self.graph.node_type(among or node_type)
        position = self._position(node_type, key)
        query = unit_rows(self._own_vectors(node_type)[[position]])
        with ThreadPool() as threads:
            found = self._cosine_index(among).best(query, checked_count(k) + 1, threads)
        cells, _ = best_first(found, k + 1)
        if among == node_type:
            cells = cells[found.indices[cells] != position]
        return [(self.graph.nodes[among][found.indices[cell]], float(found.data[cell])) for cell in cells[:k]]

    def rank(self, features: Features, k: int = 10, *, vectors_only: bool = False) -> Ranking:
        """The likeliest targets of one new item, each with its score and a reason.

        Args:
            features: What is known of the item, as in ``{"title": "Graph layout", "Venue": ["tvcg"]}``. Each type of
                feature takes a key, a list of keys, or weights by key. A text property takes its text.
            k: How many targets to list.
            vectors_only: Score as Cypher does, without the path evidence.
        """
        item, given = one_item(self.graph, self.ranker.task, features)
        usable = self.ranker.encoder.usable(item.features)
        used: dict[str, list[Hashable]] = {}
        unknown: dict[str, list[Hashable]] = {}
        for node_type, keys in given.items():
            known = self.graph.nodes[node_type].take(usable[node_type].indices)
            for key, position in zip(keys, known.match(self.graph.spelled(node_type, keys)), strict=True):
                (used if position >= 0 else unknown).setdefault(node_type, []).append(key)
        ranked = self.predict(item, k, vectors_only=vectors_only, explain=True)
        return Ranking(list(map(Prediction, ranked["target"], ranked["score"], ranked["why"])), used, unknown)

    def items(self, graph: Graph | None = None) -> Task:
        """The items of the model's graph or of a later `graph`, with their links to the nodes that the model knows."""
        task = self.ranker.task
        if graph is None:
            return task
        return task_in(conform(graph, self.graph), self.graph, task, self.settings.predict, self.settings.features)

    def predict(
        self, items: Task | None = None, k: int = 10, *, vectors_only: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """The likeliest targets of many items, in the columns `item`, `target`, `score` and `rank`.

        Args:
            items: From `items`. The default is the graph's items that have no targets.
            k: How many targets to list for each.
            vectors_only: Score as Cypher does, without the path evidence.
            explain: Add the column `why`.
        """
        if items is None:
            items = self.items().take(self.items().unlabelled)
        with ThreadPool() as threads:
            scores = self.ranker.top(items, checked_count(k), threads, vectors_only=vectors_only)
        cells, places = best_first(scores, k)
        rows = row_numbers(scores)[cells]
        targets = scores.indices[cells]
        columns = [
            items.items.take(rows).series("item"),
            self.graph.nodes[items.target_type].take(targets).series("target"),
            pl.Series("score", scores.data[cells]),
            pl.Series("rank", places + 1),
        ]
        if explain:
            usable = self.ranker.encoder.usable(items.features)
            columns.append(pl.Series("why", reasons(self.ranker.evidence, usable, rows, targets), pl.String))
        return pl.DataFrame(columns)

    def query_vectors(self, items: Task) -> tuple[Keys, Array]:
        """The keys and vectors of those `items` that have a known feature. See `target_vectors`."""
        with ThreadPool() as threads:
            queries = self.ranker.encoder.encode(items.features, len(items.items), threads)
        described = np.flatnonzero(queries.any(axis=1))
        return items.items.take(described), queries[described, : self.dim]

    def target_vectors(self) -> tuple[Keys, Array, Array]:
        """The targets' keys, vectors and biases: the vector score is ``query . vector + bias``."""
        index = self.ranker.index
        ranked = np.flatnonzero(np.isfinite(index.bias))
        vectors = index.table[ranked, : self.dim] * index.scale[ranked, None]
        return self.graph.nodes[self.ranker.task.target_type].take(ranked), vectors, index.bias[ranked]

    @property
    def ranker(self) -> Ranker:
        """What scores pairs of an item and a target."""
        self._check_file()
        return self._ranker

    def describe(self) -> dict[str, Any]:
        """The graph, the settings and the history, as JSON."""
        self._check_file()
        untrained = {name: len(keys) - self.vector_count(name) for name, keys in self.graph.nodes.items()}
        history = {name: part for name, part in asdict(self.history).items() if part}
        if search := self.history.search:
            history["search"]["paths"] = [path.model_dump() for path in search.paths]
        return {
            "graph": self.graph.describe(),
            "untrained": {name: count for name, count in untrained.items() if count},
            "settings": self.settings.model_dump(mode="json"),
            **history,
        }

    def report(self, path: FilePath, *, title: str = "pathemb", overwrite: bool = False) -> None:
        """Write the report, with pictures and a map of the vectors, as one HTML file that works offline.

        Args:
            path: The file.
            title: The page's heading.
            overwrite: Replace a file that is not a report which pathemb wrote.
        """
        write_page(self, path, title, overwrite=overwrite)

    def save(self, path: FilePath, *, overwrite: bool = False) -> None:
        """Write the model to the file `path`. One that holds anything but a model is replaced only with `overwrite`."""
        self._check_file()
        save_record(path, "model", self, overwrite=overwrite)

    @classmethod
    def load(cls, path: FilePath) -> Model:
        """Open the file `path`, which `save` or ``pathemb train`` wrote in this or an earlier release."""
        model, file = load_record(path, "model", cls)
        return replace(model, _file=file)

    def __repr__(self) -> str:
        task = f", ranks {self.task.target_type}" if self.task else ""
        return f"<Model: {self.graph.node_count:,} nodes, {self.dim} dimensions{task}>"

    def _repr_html_(self) -> str:
        return as_html(sections(self.describe()))

    def _check_file(self) -> None:
        if self._file:
            self._file.check_unchanged()

    @cached_property
    def _ranker(self) -> Ranker:
        if self.task is None or self.scoring is None:
            raise PathembError("This model has no task, so it cannot rank. Train with --predict, as in Paper-Author.")
        return Ranker(self.graph, self.task, self.table, self.scoring, self.blend)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.graph)

    @cached_property
    def _cosine_indexes(self) -> dict[str, ExactIndex]:
        return {}

    def _cosine_index(self, node_type: str) -> ExactIndex:
        if node_type not in self._cosine_indexes:
            table = self._own_vectors(node_type)
            bias = np.where(self._trained(node_type), np.float32(0), -np.inf)
            self._cosine_indexes[node_type] = ExactIndex(table, reciprocal(row_norms(table)), bias)
        return self._cosine_indexes[node_type]

    def _trained(self, node_type: str) -> Array:
        self._check_file()
        return self.trained[self._layout[node_type]]

    def _position(self, node_type: str, key: Hashable) -> int:
        keys = self.graph.nodes[node_type]
        position = int(keys.match(self.graph.spelled(node_type, [key]))[0])
        if position < 0:
            raise keys.missing(node_type, key)
        if not self._trained(node_type)[position]:
            raise PathembError(f"The {node_type} {key!r} is untrained: it has no edges to learn a vector from.")
        return position

    def _own_vectors(self, node_type: str) -> Array:
        self._check_file()
        if self.task and self.scoring and self.scoring.temperature and node_type == self.task.item_type:
            return self.ranker.item_vectors
        return self.table[self._layout[node_type]]
