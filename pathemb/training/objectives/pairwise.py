"""Chen and Sun's ranking objective: an item's true target should score above a false one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, aligned, column_counts, empty, ranges, row_counts, width_of
from pathemb.features.bags import gather_all
from pathemb.graph import Graph
from pathemb.history import Parameter
from pathemb.kernels import pairwise
from pathemb.ranking.queries import Scoring
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Pacing
from pathemb.training.objectives.ranking import TASK_LOSS, TASK_STREAM, RankingObjective
from pathemb.training.sampling.paths import negatives_table, running_shares

_LONGEST_VISIT = 4  # An item's true targets that share one pooling of its features.
_LONGEST_BATCH = 4096
_LEAST_BATCH = 1024  # A thread with fewer triples in a step costs more than it gives.
_TURN_PER_NODE = 8  # Longer turns would suit many threads, but in them each objective undoes the other.


class _Drawn(NamedTuple):
    """A chunk's triples. For each step: where its batches lie, and the most terms that one of them can note."""

    triples: Array
    bounds: Array
    seeds: list[int]
    most_terms: Array


class PairwiseObjective(RankingObjective):
    """Each step finds the gradients of one batch for each thread, side by side, and then applies them by plain SGD."""

    trains_in_passes = False

    def __init__(self, graph: Graph, task: Task, settings: ResolvedSettings) -> None:
        super().__init__(graph, task, settings)
        self.samples = settings.samples - self.network_samples(settings)
        self.pacing = Pacing(self._work_per_item(), longest_turn=max(_TURN_PER_NODE * self._layout.size, 32_768))
        self._bags = gather_all([self._block(*each) for each in self._features.items()])
        self._bag_sizes = np.diff(self._bags.indptr)

        counts = column_counts(task.labels)
        self._sources = _sources(task, counts, settings)
        self._biases = np.zeros(len(counts), np.float32)
        self.parameters["target_biases"] = Parameter(self._biases, "target")

        self._step_size = min(_LONGEST_BATCH * settings.threads, max(task.labels.nnz // 2, 16))
        self._batches = min(max(self._step_size // _LEAST_BATCH, 1), settings.threads)
        self._strain = np.zeros(self._layout.size, np.float32)
        self._drawn: dict[int, _Drawn] = {}
        self._allocate(0)

    @staticmethod
    def network_samples(settings: ResolvedSettings) -> int:
        return round(settings.samples * settings.network_share) if settings.active_paths else 0

    def focus(self, weights: Array) -> None:
        visits = _visits(self.task.labels)
        chances = weights[visits["item"]].astype(np.float64)
        chosen = np.random.default_rng(self._settings.seed).choice(visits, len(visits), p=chances / chances.sum())
        self._sources = self._sources._replace(visits=chosen)

    def draw(self, seed: int, triples: Array) -> None:
        """Fills each row with an item, a true target and a false one."""
        pairwise.draw_triples(self._sources, seed, triples)

    def prepare(self, chunk: Chunk) -> list[Job]:
        samples = chunk.share_of(self.samples)
        steps = -(-samples // self._step_size)
        batch_numbers = np.arange(steps)[:, None] * self._batches + np.arange(self._batches + 1)
        drawn = self._drawn[chunk.number] = _Drawn(
            triples=np.empty((samples, 3), np.int32),
            bounds=batch_numbers * samples // (steps * self._batches),
            seeds=chunk.random(TASK_STREAM).integers(2**62, size=steps).tolist(),
            most_terms=np.zeros(steps, np.int64),
        )

        def draw_step(number: int) -> None:
            bounds = drawn.bounds[number]
            triples = drawn.triples[bounds[0] : bounds[-1]]
            self.draw(drawn.seeds[number], triples)
            terms = self._bag_sizes.take(triples[:, pairwise.ITEM]) + 2
            drawn.most_terms[number] = np.add.reduceat(terms, bounds[:-1] - bounds[0], dtype=np.int64).max()

        return [partial(draw_step, number) for number in range(steps)]

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        drawn = self._drawn.pop(chunk.number)
        if drawn.most_terms.max() > self._found.terms.shape[1]:
            self._allocate(int(1.25 * drawn.most_terms.max()))
        step = self._step(chunk)
        losses = np.zeros(self._batches)

        def find(bounds: list[int], seed: int, batch: int) -> None:
            losses[batch] += pairwise.find_gradients(
                table,
                self._bags,
                drawn.triples[bounds[batch] : bounds[batch + 1]],
                self._type_weights,
                self._biases,
                step,
                seed - 1 - batch,
                self._found_by[batch],
                self._workspaces[batch],
            )

        def apply(owner: int) -> None:
            pairwise.apply_gradients(table, self._biases, self._found, step, owner, self._strain)

        for bounds, seed in zip(drawn.bounds.tolist(), drawn.seeds, strict=True):
            threads.run(partial(find, bounds, seed), self._batches)
            threads.run(apply, self._batches)
            self._step_type_weights(chunk.decay * self._settings.type_rate)
        return {TASK_LOSS: float(losses.sum()) / len(drawn.triples)}

    def scoring(self, table: Array, trained: Array) -> Scoring:
        target_weight = self._type_weights[self._layout.type_numbers[self.task.target_type]]
        return Scoring(
            feature_factors=self._feature_factors(trained, by_idf=False),
            target_scale=np.full_like(self._biases, target_weight),
            target_bias=self._target_bias(trained, self._biases),
            temperature=None,
            ignore_feature_weights=self._settings.ignore_feature_weights,
        )

    def _step_type_weights(self, rate: float) -> None:
        """Every triple pulls on these, so their step is cut to what would move the scores by half the margin."""
        with np.errstate(over="ignore", invalid="ignore"):  # The trainer reports divergence.
            slopes, squares = self._found.type_slopes.sum(axis=0)[:, : len(self._type_weights)]
            self._type_weights += rate * slopes / np.maximum(2 * rate * squares, 1)

    def _allocate(self, most_terms: int) -> None:
        batches = self._batches
        types = len(self._type_weights)
        self._found = pairwise.Gradients(
            terms=np.empty((batches, most_terms), pairwise.TERM),
            bounds=np.empty((batches, batches + 1), np.int32),
            vectors=aligned(batches, 2 * (self._step_size // batches + 1), width_of(self._settings.dim)),
            type_slopes=aligned(batches, 2, width_of(types)),  # Each batch's has cache lines of its own.
        )
        self._found_by = [pairwise.Gradients(*(each[batch] for each in self._found)) for batch in range(batches)]
        self._workspaces = [
            pairwise.Workspace(
                type_totals=aligned(types),
                shares=aligned(self._bag_sizes.max()),
                terms=np.empty(most_terms, pairwise.TERM),
                owners=np.empty(most_terms, np.int32),
            )
            for _ in range(batches)
        ]

    def _step(self, chunk: Chunk) -> pairwise.Step:
        settings = self._settings
        return pairwise.Step(
            rate=chunk.decay * settings.task_rate,
            bias_rate=chunk.decay * settings.target_bias_rate,
            l2=settings.task_l2,
            dropout=settings.dropout,
            loss=pairwise.LOSSES.index(settings.task_loss),
            target_type=self._layout.type_numbers[self.task.target_type],
            first_target=self._target_rows.start,
        )


def _sources(task: Task, counts: Array, settings: ResolvedSettings) -> pairwise.Sources:
    """`counts` says how many items each target has."""
    base_degree = settings.task_base_degree / counts[counts > 0].min()
    listed = empty(*task.labels.shape) if task.negatives is None else task.negatives
    shares, _ = running_shares(listed, np.ones(len(counts)))
    return pairwise.Sources(
        visits=_visits(task.labels),
        true_targets=task.labels.indices,
        negatives=negatives_table(counts, base_degree, settings.task_noise_power),
        targets=len(counts),
        indptr=listed.indptr,
        listed=listed.indices,
        shares=shares,
        listed_share=settings.listed_negative_share,
    )


def _visits(labels: Matrix) -> Array:
    """Each item's true targets, cut into stretches."""
    counts = -(-row_counts(labels) // _LONGEST_VISIT)
    items = np.repeat(np.arange(len(counts)), counts)
    visits = np.empty(len(items), pairwise.visit_type(labels.indptr.dtype))
    visits["item"] = items
    visits["start"] = labels.indptr[items] + _LONGEST_VISIT * ranges(np.zeros_like(counts), counts)
    visits["end"] = np.minimum(visits["start"] + _LONGEST_VISIT, labels.indptr[items + 1])
    return visits
