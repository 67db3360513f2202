"""A trained model: vectors by node, and everything needed to rank."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xxhash

from pathemb.arrays import Array
from pathemb.errors import PathembError, checked_count
from pathemb.features.dense import scaled_like
from pathemb.graph import Graph, Keys
from pathemb.graph.layout import Layout
from pathemb.graph.matching import conform
from pathemb.history import History, Parameter
from pathemb.labels.model import LabelModel, PredictedLabels
from pathemb.ranking.answers import Patterns, SomeKeys, as_frame, filters_of
from pathemb.ranking.explain import Prediction, Ranking
from pathemb.ranking.linear_blend import LinearBlend
from pathemb.ranking.method import VECTORS, Method
from pathemb.ranking.node_vectors import NodeVectors
from pathemb.ranking.queries import Scoring
from pathemb.ranking.ranker import Ranker
from pathemb.report.page import write_page
from pathemb.report.sections import as_html, sections
from pathemb.settings import ResolvedSettings, Settings
from pathemb.storage.archive import MappedFile
from pathemb.storage.files import FilePath
from pathemb.storage.records import NOT_STORED, load_record, save_record
from pathemb.storage.scratch import LARGEST_IN_MEMORY, computed_beside, taken
from pathemb.tasks.later import adopted, later_items, with_what_is_known
from pathemb.tasks.new_items import Features, one_item
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool


def fingerprint_of(table: Array) -> str:
    """Differs between any two tables of vectors."""
    return xxhash.xxh3_64_hexdigest(table.data)


@dataclass(frozen=True, eq=False, repr=False)
class Model(NodeVectors):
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
        method: What validation chose to rank by, if not those scores as they are.
        labels: The property that it learned to predict, if any.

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
    method: Method | LinearBlend | None = None
    labels: LabelModel | None = None
    _file: MappedFile | None = field(default=None, metadata=NOT_STORED)

    def __post_init__(self) -> None:
        if self.task and self.task.nodes is not self.graph.nodes:  # So that another model can tell whose they are.
            object.__setattr__(self, "task", replace(self.task, nodes=self.graph.nodes))

    @property
    def dim(self) -> int:
        """The length of a vector."""
        return self.settings.dim

    @cached_property
    def fingerprint(self) -> str:
        """Differs between any two models with different vectors."""
        self._check_file()
        return fingerprint_of(self.table)

    def rank(
        self,
        features: Features,
        k: int = 10,
        *,
        vectors_only: bool = False,
        include_known: bool = False,
        exclude: Patterns = (),
        only: SomeKeys = None,
    ) -> Ranking:
        """The likeliest targets of one new item, each with its score and a reason.

        Args:
            features: What is known of the item, as in ``{"title": "Graph layout", "Author": ["Ada Berg"]}``. A type
                of feature, or the targets' type, takes a key, a list of keys, or weights by key. A text property
                takes its text, and the time property the item's time.
            k: How many targets to list.
            vectors_only: Score as Cypher does, without the path evidence.
            include_known: Let the targets that an item has already be in its answer.
            exclude: Paths from items to targets, such as ``Paper-Author-Paper-Author``. All that they reach from an
                item is left out.
            only: The keys of the only targets to choose among.
        """
        ranker = self.ranker
        item, given = one_item(self.graph, ranker.question, features)
        usable = {name: matrix.indices for name, matrix in ranker.encoder.usable(item.features).items()}
        usable[item.target_type] = np.union1d(usable.get(item.target_type, item.labels.indices), item.labels.indices)
        used: dict[str, list[Hashable]] = {}
        unknown: dict[str, list[Hashable]] = {}
        for node_type, keys, positions in given:
            for key, is_used in zip(keys, np.isin(positions, usable[node_type]), strict=True):
                (used if is_used else unknown).setdefault(node_type, []).append(key)
        ranked = self.predict(
            item, k, vectors_only=vectors_only, explain=True, include_known=include_known, exclude=exclude, only=only
        )
        return Ranking(list(map(Prediction, ranked["target"], ranked["score"], ranked["why"])), used, unknown)

    def items(self, graph: Graph | None = None, *, keys: SomeKeys = None) -> Task:
        """Items to pass to `predict`, with their features and known targets.

        Args:
            graph: A later graph, whose items are wanted in place of the model's own. They keep the targets that the
                model knows them to have, and lose the links to nodes that it does not know.
            keys: The keys of the items that are wanted, if not all are.
        """
        task = self.ranker.task
        if graph is not None:
            settings = self.settings
            graph = scaled_like(conform(graph, self.graph), self.graph)
            later = later_items(graph, self.graph, task, settings.predict, settings.features)
            task = with_what_is_known(later.task, task)
        return task if keys is None else task.with_keys(keys)

    def predict(
        self,
        items: Task | None = None,
        k: int = 10,
        *,
        vectors_only: bool = False,
        explain: bool = False,
        include_known: bool = False,
        exclude: Patterns = (),
        only: SomeKeys = None,
    ) -> pl.DataFrame:
        """The likeliest missing targets of many items, in the columns `item`, `target`, `score` and `rank`.

        An item's known targets are left out, as is the item itself and, where links look back in time, all that is
        later. Types with a `name` add the columns `item_name` and `target_name`.

        Args:
            items: From `items`. The default is the graph's items that have no targets.
            k: How many targets to list for each.
            vectors_only: Score as Cypher does, without the path evidence.
            explain: Add the column `why`.
            include_known: Let the targets that an item has already be in its answer.
            exclude: Paths from items to targets, such as ``Paper-Author-Paper-Author``. All that they reach from an
                item is left out.
            only: The keys of the only targets to choose among.
        """
        ranker = self.ranker
        items = ranker.task.take(ranker.task.unlabelled) if items is None else adopted(items, self.graph, ranker.task)
        filters = filters_of(ranker, include_known, exclude, only)
        with ThreadPool() as threads:
            scores = ranker.top(
                items, checked_count(k), threads, system=VECTORS if vectors_only else None, filters=filters
            )
            return as_frame(ranker, items, scores, k, threads, explain=explain)

    def query_vectors(self, items: Task) -> tuple[Keys, Array]:
        """The keys and vectors of those `items` that have a known feature or target. See `target_vectors`."""
        items = adopted(items, self.graph, self.ranker.task)
        with ThreadPool() as threads:

            def encode(piece: slice) -> Array:
                return self.ranker.encoder.encode(items.take(np.arange(piece.start, piece.stop)), threads)

            queries = computed_beside(self.table, len(items.items), self.table.shape[1], encode)
        described = np.flatnonzero(queries.any(axis=1))
        return items.items.take(described), taken(queries[:, : self.dim], described)

    def target_vectors(self) -> tuple[Keys, Array, Array]:
        """The targets' keys, vectors and biases: the vector score is ``query . vector + bias``."""
        index = self.ranker.index
        ranked = np.flatnonzero(np.isfinite(index.bias))
        vectors = taken(index.table[:, : self.dim], ranked)
        vectors *= index.scale[ranked, None]
        return self.graph.nodes[self.ranker.task.target_type].take(ranked), vectors, index.bias[ranked]

    def classify(
        self, nodes: Iterable[Hashable] | None = None, *, k: int | None = None, explain: bool = False
    ) -> pl.DataFrame:
        """The predicted labels, one a row, in the columns `node`, `label` and `chance`.

        Args:
            nodes: Keys of nodes that have no label. The default is all of them.
            k: List so many of each node's likeliest labels, whether they are predicted or not.
            explain: Add the column `why`, which has a reason for each label that is predicted.
        """
        return self._label_model().table(self.graph, nodes, k, explain)

    def predicted_labels(self) -> PredictedLabels:
        """The predicted labels and their chances as two new properties, with one row for each node that had none."""
        return self._label_model().as_properties(self.graph)

    @property
    def question(self) -> Question:
        """What it ranks: the `path` of hops to the known targets, the `features`, and whether it `looks_back`."""
        return self.ranker.question

    @property
    def ranker(self) -> Ranker:
        """What scores pairs of an item and a target."""
        self._check_file()
        return self._ranker

    def describe(self) -> dict[str, Any]:
        """The graph, the settings and the history, as JSON."""
        self._check_file()
        if self.labels:
            settings = self.settings.model_dump(mode="json")
            return {"graph": self.graph.describe(), "settings": settings, "labels": self.labels.describe()}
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
        if self.labels:
            return f"<Model: {self.graph.node_count:,} nodes, predicts {self.settings.predict}>"
        task = f", ranks {self.task.target_type}" if self.task else ""
        return f"<Model: {self.graph.node_count:,} nodes, {self.dim} dimensions{task}>"

    def _repr_html_(self) -> str:
        return as_html(sections(self.describe()))

    def _check_file(self) -> None:
        if self._file:
            self._file.check_unchanged()

    def _label_model(self) -> LabelModel:
        self._check_file()
        if self.labels is None:
            raise PathembError("This model predicts no property. Train one that does, as in --predict Author.area.")
        return self.labels

    @cached_property
    def _ranker(self) -> Ranker:
        if self.labels:
            raise PathembError(f"This model predicts {self.settings.predict}, and ranks nothing. Use classify.")
        if self.task is None or self.scoring is None:
            raise PathembError("This model has no task, so it cannot rank. Train with --predict, as in Paper-Author.")
        return Ranker(self.graph, self.task, self.settings, self.table, self.scoring, self.method)

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self.graph)

    def _trained(self, node_type: str) -> Array:
        self._check_file()
        return self.trained[self._layout[node_type]]

    def _own_vectors(self, node_type: str) -> Array:
        self._check_file()
        return self._item_vectors if self._pools(node_type) else self.table[self._layout[node_type]]

    def _vectors_at(self, node_type: str, positions: Array) -> Array:
        """Items' vectors are all worked out and kept, unless they are very many."""
        if self._pools(node_type) and self.table[self._layout[node_type]].nbytes > LARGEST_IN_MEMORY:
            return self._pooled(positions)
        return super()._vectors_at(node_type, positions)

    def _pools(self, node_type: str) -> bool:
        """Whether the vectors of a type are worked out from the rows of their features."""
        if not (self.task and self.scoring and self.scoring.temperature):
            return False
        return node_type == self.task.item_type and node_type != self.task.target_type

    def _pooled(self, positions: Array) -> Array:
        with ThreadPool() as threads:
            return self.ranker.item_vectors(positions, threads)

    @cached_property
    def _item_vectors(self) -> Array:
        nodes = np.arange(len(self.graph.nodes[str(self.ranker.task.item_type)]))
        return computed_beside(self.table, len(nodes), self.table.shape[1], lambda piece: self._pooled(nodes[piece]))
