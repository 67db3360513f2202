"""Chen and Sun's ranking objective: an item, one true target and one false one at a time."""

import numpy as np

from pathemb.arrays import Array, aligned, column_counts, empty, row_numbers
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


class PairwiseObjective(RankingObjective):
    """Any item can touch any row, so this runs on one thread, while the others draw the network's next samples."""

    trains_in_passes = False

    def __init__(self, graph: Graph, task: Task, settings: ResolvedSettings) -> None:
        super().__init__(graph, task, settings)
        self.samples = settings.samples - self.network_samples(settings)
        # In longer turns, each objective would undo the other.
        self.pacing = Pacing(self._work_per_item(), longest_turn=max(4 * self._layout.size, 32_768))
        self._bags = gather_all([self._block(*each) for each in self._features.items()])
        self._pairs = np.column_stack([row_numbers(task.labels), task.labels.indices])

        counts = column_counts(task.labels)
        base_degree = settings.task_base_degree / counts[counts > 0].min()
        self._negatives = negatives_table(counts, base_degree, settings.task_noise_power)
        self._listed = empty(*task.labels.shape) if task.negatives is None else task.negatives
        self._listed_shares, _ = running_shares(self._listed, np.ones(len(counts)))
        self._biases = np.zeros(len(counts), np.float32)
        self.parameters["target_biases"] = Parameter(self._biases, "target")

    @staticmethod
    def network_samples(settings: ResolvedSettings) -> int:
        return round(settings.samples * settings.network_share) if settings.active_paths else 0

    def focus(self, weights: Array) -> None:
        pairs = np.column_stack([row_numbers(self.task.labels), self.task.labels.indices])
        chances = weights[pairs[:, 0]].astype(np.float64)
        self._pairs = np.random.default_rng(self._settings.seed).choice(pairs, len(pairs), p=chances / chances.sum())

    def draw(self, samples: int, seed: int) -> Array:
        """Rows of an item, a true target and a false one."""
        triples = np.empty((samples, 3), np.int32)
        pairwise.draw_triples(
            self._pairs,
            self._negatives,
            len(self._biases),
            self._listed.indptr,
            self._listed.indices,
            self._listed_shares,
            self._settings.listed_negative_share,
            seed,
            triples,
        )
        return triples

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        samples = chunk.share_of(self.samples)
        draw_seed, dropout_seed = chunk.random(TASK_STREAM).integers(2**62, size=2).tolist()
        workspace = pairwise.Workspace(
            item=aligned(table.shape[1]),
            slope=aligned(table.shape[1]),
            type_totals=aligned(len(self._type_weights)),
            shares=aligned(np.diff(self._bags.indptr).max()),
        )
        losses = {}

        def train_triples() -> None:
            triples = self.draw(samples, draw_seed)
            loss = pairwise.train_triples(
                table, self._bags, triples, self._type_weights, self._biases, self._step(chunk), dropout_seed, workspace
            )
            losses[TASK_LOSS] = loss / samples

        threads.do([train_triples, *spare])
        spare.clear()
        return losses

    def scoring(self, table: Array, trained: Array) -> Scoring:
        target_weight = self._type_weights[self._layout.type_numbers[self.task.target_type]]
        return Scoring(
            feature_factors=self._feature_factors(trained, by_idf=False),
            target_scale=np.full_like(self._biases, target_weight),
            target_bias=self._target_bias(trained, self._biases),
            temperature=None,
            ignore_feature_weights=self._settings.ignore_feature_weights,
        )

    def _step(self, chunk: Chunk) -> pairwise.Step:
        settings = self._settings
        return pairwise.Step(
            rate=chunk.decay * settings.task_rate,
            type_rate=chunk.decay * settings.type_rate,
            bias_rate=chunk.decay * settings.target_bias_rate,
            l2=settings.task_l2,
            dropout=settings.dropout,
            loss=pairwise.LOSSES.index(settings.task_loss),
            target_type=self._layout.type_numbers[self.task.target_type],
            first_target=self._target_rows.start,
        )
