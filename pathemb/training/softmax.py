"""Feeding the kernels of the default ranking objective."""

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    column_counts,
    reciprocal,
    row_counts,
    row_norms,
)
from pathemb.bags import bag_sizes, gather
from pathemb.graph import Graph
from pathemb.kernels import pool, softmax
from pathemb.kernels.lanes import LANES
from pathemb.machine import ThreadPool
from pathemb.ranking.scan import Scanner
from pathemb.sampling import alias_table
from pathemb.settings import Settings
from pathemb.table import add_pooled, aligned, width_of
from pathemb.task import Task
from pathemb.training.ranking import RankingTask

BATCH = 256
_ITEMS_AT_ONCE = 16_384
_START_SPREAD = 0.2  # The standard deviation of a starting vector's entries.
_ITEMS_PER_BATCH = 16_384  # A step has a batch for every so many items, whatever the number of threads.


class SoftmaxTask(RankingTask):
    start_reach = _START_SPREAD * 3**0.5

    def __init__(self, graph: Graph, task: Task, settings: Settings) -> None:
        super().__init__(graph, task, settings)
        task, dim, negatives = self.task, settings.dim or 0, settings.task_negatives
        parts = [(kind, matrix, 1.0) for kind, matrix in self.features.items()]
        if settings.own_weight and (own := task.own_nodes(graph.nodes)) is not None:
            parts.append((str(task.item_type), own, settings.own_weight))
        # Bags are gathered a batch at a time, which spares a copy of the graph.
        self._blocks = [
            self.block(kind, matrix)._replace(factors=weight * task.rarity(kind)) for kind, matrix, weight in parts
        ]
        self._sizes = bag_sizes(self._blocks)

        counts = task.popularity()
        chances = np.where(counts > 0, counts ** (settings.task_noise_power or 0.0), 0)
        self._popularity = np.log(np.maximum(counts, counts[counts > 0].min() / 2)).astype(np.float32)
        log_draws = np.log(np.maximum(negatives * chances / chances.sum(), 1e-30)).astype(np.float32)
        noise = alias_table(chances), self._popularity, log_draws
        self.targets = softmax.Targets(task.labels.indptr, task.labels.indices, *noise, self.target_rows.start)
        self.focus(task.item_weights)
        self.state["squares"] = self._squares = np.zeros(self.layout.size, np.float32)
        self.state["learned_squares"] = self._learned_squares = np.zeros_like(self.learned)
        self._rates = np.array([settings.type_rate] * len(graph.nodes) + [settings.target_bias_rate])

        self._term_counts, width = self._sizes + row_counts(task.labels), width_of(dim)
        self.work_per_sample += negatives / 32
        self.least_chunks = settings.passes or 1
        batches = int(np.clip(len(task.labelled) // _ITEMS_PER_BATCH // 2 * 2, 2, 32))
        self._terms = np.empty((batches, 0), softmax.TERM)
        self._vectors = aligned(batches, 2 * BATCH + negatives, width)
        self._shared = np.zeros((batches, len(self.learned) + 16))
        self._heads = np.full(self.layout.size, -1, np.int32)
        self._scratch = [
            (
                np.empty(negatives, np.int32),
                np.arange(negatives, dtype=np.int32),
                aligned(negatives, width),
                aligned(negatives),
                aligned(negatives, LANES),
                aligned(LANES * width),
                aligned(LANES * width),
                aligned(3, LANES),
            )
            for _ in range(batches)
        ]

    def budget(self, network_samples: int) -> tuple[int, int]:
        return network_samples, (self.settings.passes or 0) * max(len(self.task.labelled), 2 * BATCH)

    def focus(self, weights: Array) -> None:
        """From now on, draw the items that have targets by these weights."""
        self._cumulative = np.cumsum(weights * (self.task.item_weights > 0), dtype=np.float64)

    def node_weights(self, kind: str) -> Array:
        return self.task.rarity(kind)

    def start_targets(self, table: Array, fresh: Array, crew: ThreadPool) -> None:
        """Each `fresh` target starts along its items' features: a random projection of its TF-IDF profile."""
        task, targets = self.task, table[self.target_rows]
        chosen = fresh[self.target_rows] & (column_counts(task.labels) > 0)
        if task.target_type in self.features:  # Its rows would be read and written at once.
            return
        targets *= np.where(chosen, np.float32(1e-6), 1)[:, None]  # Not zero, which has no direction to learn from.
        every_weight = task.item_weights
        ones, factors = np.ones(self.layout.size, np.float32), chosen.astype(np.float32)
        for first in range(0, len(task.items), _ITEMS_AT_ONCE):
            weights = every_weight[first : first + _ITEMS_AT_ONCE]
            bags = gather(self._blocks, np.arange(first, first + len(weights), dtype=np.int32), self._sizes)
            items = Matrix((bags.weights, bags.rows, bags.indptr), shape=(len(weights), self.layout.size))
            add_pooled(items, ones, table, pooled := aligned(len(weights), table.shape[1]), crew)
            pooled *= (weights * reciprocal(row_norms(pooled)))[:, None]
            pool.spread_rows(task.labels.indptr[first:], task.labels.indices, factors, pooled, targets)
        length = np.float32(_START_SPREAD * np.sqrt(self.settings.dim or 0))
        targets *= np.where(chosen, length * reciprocal(row_norms(targets)), 1)[:, None]

    def train(self, table: Array, samples: int, decay: float, random: np.random.Generator, crew: ThreadPool) -> float:
        strata = (np.arange(samples) + random.random(samples)) * (self._cumulative[-1] / samples)
        items = random.permutation(np.searchsorted(self._cumulative[:-1], strata, side="right").astype(np.int32))
        steps = -(-samples // (BATCH * len(self._terms)))
        batches = np.array_split(items, steps * len(self._terms))
        most = max(int(self._term_counts[batch].sum()) for batch in batches) + self.settings.task_negatives
        if most > self._terms.shape[1]:
            self._terms = np.empty((len(self._terms), 2 * most), softmax.TERM)
        totals = np.zeros(2)
        for start in range(0, len(batches), len(self._terms)):
            counts = self.find_gradients(table, batches[start : start + len(self._terms)], random, crew)
            totals += self._apply(table, counts, crew)
        return float(totals[0] / totals[1])

    def find_gradients(
        self, table: Array, batches: list[Array], random: np.random.Generator, crew: ThreadPool
    ) -> Array:
        counts, seeds = np.zeros(len(batches), np.int64), random.integers(2**62, size=len(batches)).tolist()
        objective = self.learned, 1 / self.settings.temperature, self.settings.dropout or 0.0

        def find(n: int) -> None:
            batch = softmax.Batch(self._terms[n], self._vectors[n], self._shared[n], *self._scratch[n])
            bags = gather(self._blocks, batches[n], self._sizes)
            counts[n] = softmax.find_gradients(table, bags, self.targets, batches[n], *objective, seeds[n], batch)

        crew.run(find, len(batches))
        return counts

    def _apply(self, table: Array, counts: Array, crew: ThreadPool) -> Array:
        """Returns the summed loss and the number of pairs."""
        rate = self.settings.task_rate * np.sqrt(self.settings.dim or 0)
        owners = min(crew.size, len(counts))

        def apply(owner: int) -> None:
            scratch = self._heads, np.empty((counts.sum(), 4), np.int32), aligned(table.shape[1])
            gradients = self._terms, counts, self._vectors
            softmax.apply_gradients(
                table, self._squares, *gradients, rate, self.settings.task_l2, owner, owners, *scratch
            )

        crew.run(apply, owners)
        shared, size = self._shared.sum(axis=0), len(self.learned)
        self._learned_squares += shared[:size] ** 2
        self.learned -= self._rates * shared[:size] / np.sqrt(self._learned_squares + 1e-12)
        return np.asarray(shared[size : size + 2])

    def scanner(self, table: Array, trained: Array) -> Scanner:
        bias = np.where(self.rankable(trained), self.learned[-1] * self._popularity, -np.inf)
        return Scanner(table[self.target_rows], reciprocal(row_norms(table[self.target_rows])), bias)
