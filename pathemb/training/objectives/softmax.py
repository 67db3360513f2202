"""The default ranking objective: a softmax over cosines, against negatives that a batch of items shares."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from pathemb.arrays import (
    LINE,
    Array,
    aligned,
    column_counts,
    compact,
    empty,
    ones_like,
    reciprocal,
    row_counts,
    row_norms,
    width_of,
)
from pathemb.features.bags import Block, bag_sizes, gather
from pathemb.features.pooling import add_neighbours, pool_features
from pathemb.graph import Graph
from pathemb.history import Parameter
from pathemb.kernels import pool, softmax
from pathemb.ranking.cold_targets import place_cold_targets
from pathemb.ranking.queries import Scoring
from pathemb.settings import ResolvedSettings
from pathemb.tasks.building import question_of
from pathemb.tasks.question import Question
from pathemb.tasks.task import Task
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Pacing
from pathemb.training.objectives.ranking import TASK_LOSS, TASK_STREAM, RankingObjective
from pathemb.training.sampling.paths import alias_table

BATCH = 256
_LEAST_SLICE = 32
_SHOWN = 0.7  # The share of an item's targets that predict the others.
_BUSY_ITEM_DAMPING = 0.3
_AS_NEW = 0.5  # The share of draws in which an item with features is shown none.
_ITEMS_AT_ONCE = 16_384
_ROWS_AT_ONCE = 1024
_START_SPREAD = 0.2  # The standard deviation of a starting vector's entries.
_ITEMS_PER_BATCH = 16_384  # A step has a batch for every so many items, whatever the number of threads.


class SoftmaxObjective(RankingObjective):
    """Each step finds the gradients of a few batches side by side, and then applies them by Adagrad."""

    trains_in_passes = True
    start_range = _START_SPREAD * 3**0.5

    def __init__(self, graph: Graph, task: Task, settings: ResolvedSettings) -> None:
        super().__init__(graph, task, settings)
        self.samples = settings.passes * max(len(task.labelled), 2 * BATCH)
        self.pacing = Pacing(
            self._work_per_item() + task.labels.nnz / len(task.items) / 3 + settings.task_negatives / 32,
            least_chunks=settings.passes,
        )
        self._graph = graph
        self._blocks = self._feature_blocks(graph)  # Bags are gathered a batch at a time, which spares a copy.
        self._bag_sizes = bag_sizes(self._blocks, np.arange(len(task.items)))
        self._term_counts = self._bag_sizes + row_counts(task.labels)
        self.targets = self._targets()
        self.known = self._known()
        self.focus(task.item_weights)

        self._popularity_weight = np.ones(1, np.float32)
        self._known_weight = np.ones(1, np.float32)
        self._known_weight_squares = np.zeros(1, np.float32)
        self._squares = np.zeros(self._layout.size + len(self.known.vectors), np.float32)
        self._type_squares = np.zeros_like(self._type_weights)
        self._popularity_squares = np.zeros(1, np.float32)
        self.parameters |= {
            "popularity_weight": Parameter(self._popularity_weight, "nothing"),
            "squares": Parameter(self._squares[: self._layout.size], "row"),
            "type_squares": Parameter(self._type_squares, "node type"),
            "popularity_squares": Parameter(self._popularity_squares, "nothing"),
        }
        if len(self.known.vectors):
            self.parameters |= {
                "known_vectors": Parameter(self.known.vectors, "target"),
                "known_squares": Parameter(self._squares[self._layout.size :], "target"),
                "known_weight": Parameter(self._known_weight, "nothing"),
                "known_weight_squares": Parameter(self._known_weight_squares, "nothing"),
            }

        self._batches = int(np.clip(len(task.labelled) // _ITEMS_PER_BATCH // 2 * 2, 2, 32))
        # Where there are more threads than batches, several share one: each takes a slice, and the same negatives.
        self._slices = min(max(settings.threads // self._batches, 1), BATCH // _LEAST_SLICE)
        self._jobs = self._batches * self._slices
        self._heads = np.full(len(self._squares), -1, np.int32)
        # Each job's sums have cache lines of their own.
        types = len(graph.nodes)
        self._type_slopes = aligned(self._jobs, width_of(2 * types)).view(np.float64)[:, :types]
        self._totals = aligned(self._jobs, LINE).view(softmax.TOTALS)
        self._allocate(0)

    def focus(self, weights: Array) -> None:
        if not self._features:  # Or the items with most links would have nearly all the say.
            weights = weights * np.maximum(row_counts(self.task.labels), 1) ** -_BUSY_ITEM_DAMPING
        self._cumulative = np.cumsum(np.where(self.task.item_weights > 0, weights, 0), dtype=np.float64)

    def initialise(self, table: Array, fresh: Array, threads: ThreadPool) -> None:
        """A fresh target starts along its items, and says of an item at first just what its own vector does."""
        targets = table[self._target_rows]
        known = self.known.vectors
        is_unset = row_norms(known) == 0  # An update keeps those that it inherits, trained or not.

        def copy(start: int, end: int) -> None:
            np.copyto(known[start:end], targets[start:end], where=is_unset[start:end, None])

        threads.split(copy, len(known), _ROWS_AT_ONCE)
        if self.task.target_type not in self._features:  # Or its rows would be read and written at once.
            self._start_along_items(table, fresh, threads)
            threads.split(copy, len(known), _ROWS_AT_ONCE)

    def _start_along_items(self, table: Array, fresh: Array, threads: ThreadPool) -> None:
        """A random projection of each target's TF-IDF profile: of its items' features, or else of their targets."""
        task = self.task
        targets = table[self._target_rows]
        chosen = fresh[self._target_rows] & (column_counts(task.labels) > 0)
        _rescale(targets, chosen, 1e-6, threads)  # Not to zero, which has no direction to learn from.
        weights = task.item_weights
        factors = chosen.astype(np.float32)
        telling = np.flatnonzero(task.labels @ factors)
        for first in range(0, len(telling), _ITEMS_AT_ONCE):
            items = telling[first : first + _ITEMS_AT_ONCE]
            labels = compact(task.labels[items])
            pooled = pool_features(self._blocks, items, table, threads)
            if not self._features and len(self.known.vectors):
                add_neighbours(ones_like(labels), self.known.idf, self.known.vectors, pooled, threads)
            pooled *= (weights[items] * reciprocal(row_norms(pooled)))[:, None]
            pool.spread_rows(labels.indptr, labels.indices, factors, pooled, targets)
        _rescale(targets, chosen, _START_SPREAD * np.sqrt(self._settings.dim), threads)

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        random = chunk.random(TASK_STREAM)
        items = self._draw_items(chunk.share_of(self.samples), random, threads)
        jobs = -(-len(items) // (BATCH * self._batches)) * self._jobs
        bounds = np.arange(jobs + 1) * len(items) // jobs
        most_terms = int(np.add.reduceat(self._term_counts[items], bounds[:-1]).max()) + self._settings.task_negatives
        if most_terms > self._found.terms.shape[1]:
            self._allocate(2 * most_terms)
        loss = 0.0
        pairs = 0.0
        for first in range(0, jobs, self._jobs):
            slices = [items[start:end] for start, end in pairwise(bounds[first : first + self._jobs + 1].tolist())]
            self._find_gradients(table, slices, random, threads)
            self._apply_gradients(table, threads)
            loss += self._total("loss")
            pairs += self._total("pairs")
        return {TASK_LOSS: loss / pairs}

    def _find_gradients(
        self, table: Array, slices: list[Array], random: np.random.Generator, threads: ThreadPool
    ) -> None:
        seeds = random.integers(2**62, size=self._batches).repeat(self._slices).tolist()
        weights = softmax.Weights(
            types=self._type_weights,
            known=self._known_weight[0],
            popularity=self._popularity_weight[0],
            sharpness=1 / self._settings.temperature,
            dropout=self._settings.dropout,
        )

        def find(n: int) -> None:
            bags = gather(self._blocks, slices[n], self._bag_sizes[slices[n]])
            own = self._found_by[n], self._workspaces[n]
            softmax.find_gradients(table, bags, self.targets, self.known, slices[n], weights, seeds[n], *own)

        threads.run(find, len(slices))

    def place_cold_targets(self, table: Array, trained: Array, threads: ThreadPool) -> Array:
        is_cold = self._has_features & ~trained[self._target_rows]
        if not is_cold.any():
            return trained
        targets = table[self._target_rows]
        place_cold_targets(self._question, targets, self.known.idf > 0, is_cold, threads)
        trained = trained.copy()
        trained[self._target_rows][is_cold] = targets[is_cold].any(axis=1)
        return trained

    def scoring(self, table: Array, trained: Array) -> Scoring:
        is_rankable = self.task.rankable(trained[self._target_rows]) | self._has_features
        shows_targets = len(self.known.vectors) > 0
        return Scoring(
            feature_factors=self._feature_factors(trained, by_idf=True),
            target_scale=reciprocal(row_norms(table[self._target_rows])),
            target_bias=np.where(is_rankable, self._popularity_weight[0] * self.targets.popularity, -np.inf),
            temperature=self._settings.temperature,
            ignore_feature_weights=self._settings.ignore_feature_weights,
            known_vectors=self.known.vectors if shows_targets else None,
            known_factors=self._known_weight[0] * self.known.idf if shows_targets else None,
        )

    @cached_property
    def _question(self) -> Question:
        return question_of(self._graph, self.task, self._settings.predict, self._settings.features)

    @cached_property
    def _has_features(self) -> Array:
        """Marks the targets that can be ranked whether or not they have links."""
        return self._question.rankable() if self._settings.predict else np.zeros(len(self.known.idf), bool)

    def _known(self) -> softmax.Known:
        """Where no item has two targets, one never says anything of another."""
        labels = self.task.labels
        counts = column_counts(labels)
        idf = np.where(counts > 0, np.log1p(len(self.task.labelled) / (1 + counts)), 0).astype(np.float32)
        rows = len(counts) if row_counts(labels).max() > 1 else 0
        vectors = self.new_vectors(rows, width_of(self._settings.dim))
        return softmax.Known(vectors, self._layout.size, idf, _SHOWN, _AS_NEW)

    def _feature_blocks(self, graph: Graph) -> list[Block]:
        """The features by their idf, and each item's own node, so that a later link to it points at its targets."""
        task = self.task
        parts = [(node_type, matrix, 1.0) for node_type, matrix in self._features.items()]
        if self._settings.own_weight and (own := task.own_nodes(graph.nodes)) is not None:
            parts.append((str(task.item_type), own, self._settings.own_weight))
        if not parts:
            return [Block(empty(len(task.items), 0), 0, 0)]
        return [
            self._block(node_type, matrix)._replace(factors=weight * task.idf(node_type))
            for node_type, matrix, weight in parts
        ]

    def _targets(self) -> softmax.Targets:
        counts = self.task.popularity()
        chances = np.where(counts > 0, counts**self._settings.task_noise_power, 0)
        expected_draws = self._settings.task_negatives * chances / chances.sum()
        return softmax.Targets(
            indptr=self.task.labels.indptr,
            indices=self.task.labels.indices,
            negatives=alias_table(chances),
            popularity=np.log(np.maximum(counts, counts[counts > 0].min() / 2)).astype(np.float32),
            log_draws=np.log(np.maximum(expected_draws, 1e-30)).astype(np.float32),
            first_row=self._target_rows.start,
        )

    def _draw_items(self, count: int, random: np.random.Generator, threads: ThreadPool) -> Array:
        """One item from each of `count` equal strata of weight, in random order."""
        places = random.random(count)
        items = np.empty(count, np.int32)

        def draw(start: int, end: int) -> None:
            strata = (np.arange(start, end) + places[start:end]) * (self._cumulative[-1] / count)
            items[start:end] = np.searchsorted(self._cumulative[:-1], strata, side="right")

        threads.split(draw, count)
        random.shuffle(items)
        return items

    def _allocate(self, most_terms: int) -> None:
        settings = self._settings
        width = width_of(settings.dim)
        owners = min(settings.threads, self._jobs)
        self._found = softmax.Gradients(
            terms=np.empty((self._jobs, most_terms), softmax.TERM),
            bounds=np.empty((self._jobs, owners + 1), np.int32),
            vectors=aligned(self._jobs, 2 * -(-BATCH // self._slices) + settings.task_negatives, width),
        )
        self._found_by = [softmax.Gradients(*(each[job] for each in self._found)) for job in range(self._jobs)]
        self._workspaces = [
            softmax.new_workspace(settings.task_negatives, len(self._type_weights), width, most_terms)._replace(
                type_slopes=self._type_slopes[job], totals=self._totals[job]
            )
            for job in range(self._jobs)
        ]
        self._owners = [
            softmax.Owner(number, self._heads, np.empty(self._found.terms.size, softmax.LINK), aligned(width))
            for number in range(owners)
        ]

    def _apply_gradients(self, table: Array, threads: ThreadPool) -> None:
        settings = self._settings
        rate = settings.task_rate * np.sqrt(settings.dim)

        def apply(number: int) -> None:
            owner = self._owners[number]
            softmax.apply_gradients(table, self.known, self._squares, self._found, rate, settings.task_l2, owner)

        threads.run(apply, len(self._owners))
        _adagrad(self._type_weights, self._type_squares, self._type_slopes.sum(axis=0), settings.type_rate)
        known_slope = np.array([self._total("known_slope")])
        _adagrad(self._known_weight, self._known_weight_squares, known_slope, settings.type_rate)
        popularity_slope = np.array([self._total("popularity_slope")])
        _adagrad(self._popularity_weight, self._popularity_squares, popularity_slope, settings.target_bias_rate)

    def _total(self, name: str) -> float:
        return float(self._totals[name][:, 0].sum())


def _rescale(vectors: Array, chosen: Array, length: float, threads: ThreadPool) -> None:
    """Gives the `chosen` vectors this length."""

    def rescale(start: int, end: int) -> None:
        rows = vectors[start:end]
        rows *= np.where(chosen[start:end], np.float32(length) * reciprocal(row_norms(rows)), 1)[:, None]

    threads.split(rescale, len(vectors), _ROWS_AT_ONCE)


def _adagrad(values: Array, squares: Array, slopes: Array, rate: float) -> None:
    squares += slopes**2
    values -= rate * slopes / np.sqrt(squares + 1e-12)
