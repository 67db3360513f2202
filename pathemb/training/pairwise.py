"""Feeding the kernel of the original ranking objective."""

import numpy as np

from pathemb.arrays import Array, column_counts, empty, row_numbers
from pathemb.bags import gather_all
from pathemb.graph import Graph
from pathemb.kernels import pairwise
from pathemb.machine import ThreadPool
from pathemb.ranking.scan import Scanner
from pathemb.sampling import noise_table, running_shares
from pathemb.settings import Settings
from pathemb.table import aligned
from pathemb.task import Task
from pathemb.training.ranking import RankingTask


class PairwiseTask(RankingTask):
    """Any item can touch any row, so this runs on one thread, while the others draw the network's next samples."""

    single_threaded = True

    def __init__(self, graph: Graph, task: Task, settings: Settings) -> None:
        super().__init__(graph, task, settings)
        labels = self.task.labels
        self._bags = gather_all([self.block(*each) for each in self.features.items()])
        self._pairs = np.column_stack([row_numbers(labels), labels.indices])
        counts = column_counts(labels)
        base = settings.task_base_degree / counts[counts > 0].min()
        self._noise = noise_table(counts, base, settings.task_noise_power or 0.0)
        listed = empty(*labels.shape) if self.task.negatives is None else self.task.negatives
        self._listed = listed.indptr, listed.indices, running_shares(listed, np.ones(len(counts)))[0]
        self.state["target_biases"] = self._biases = np.zeros(len(counts), np.float32)
        self.longest_turn = max(4 * self.layout.size, 32_768)  # Or each task would undo the other.

    def budget(self, network_samples: int) -> tuple[int, int]:
        network_samples = round(network_samples * self.settings.network_share)
        return network_samples, (self.settings.samples or 0) - network_samples

    def draw(self, samples: int, seed: int) -> Array:
        triples = np.empty((samples, 3), np.int32)
        share = self.settings.listed_negative_share
        pairwise.draw_triples(self._pairs, self._noise, len(self._biases), *self._listed, share, seed, triples)
        return triples

    def train(self, table: Array, samples: int, decay: float, random: np.random.Generator, crew: ThreadPool) -> float:
        settings, (first_seed, second_seed) = self.settings, random.integers(2**62, size=2).tolist()
        step = pairwise.Step(
            rate=decay * settings.task_rate,
            type_rate=decay * (settings.type_rate or 0.0),
            bias_rate=decay * (settings.target_bias_rate or 0.0),
            l2=settings.task_l2,
            dropout=settings.dropout or 0.0,
            loss=pairwise.LOSSES.index(settings.task_loss),
            target_type=self.layout.numbers[self.task.target_type],
            first_target=self.target_rows.start,
        )
        scratch = aligned(2 * table.shape[1] + len(self.learned) + np.diff(self._bags.indptr).max())
        triples = self.draw(samples, first_seed)
        loss = pairwise.train_triples(
            table, self._bags, triples, self.learned, self._biases, step, second_seed, scratch
        )
        return loss / samples

    def scanner(self, table: Array, trained: Array) -> Scanner:
        scale = np.full_like(self._biases, self.learned[self.layout.numbers[self.task.target_type]])
        return Scanner(table[self.target_rows], scale, np.where(self.rankable(trained), self._biases, -np.inf))
