"""The one training loop. It runs in short chunks, between which Python reports, checks and can stop."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.kernels import draws
from pathemb.machine import ThreadPool, release_memory
from pathemb.ranking.encoder import Encoder
from pathemb.ranking.ranker import Ranker
from pathemb.settings import Settings
from pathemb.table import Layout, aligned, width_of
from pathemb.task import Task
from pathemb.training.network import NetworkTask
from pathemb.training.pairs import Pairs
from pathemb.training.pairwise import PairwiseTask
from pathemb.training.ranking import RankingTask
from pathemb.training.softmax import SoftmaxTask

TASK = "task"
_LEAST_CHUNKS = 32
_CHUNK_FLOATS = 2**28  # Samples times their width: a tenth of a second or so for each thread.
_FINAL_RATE = 0.001
_CURVE_POINTS = 200
_LARGEST_VALUE = 1e12


@dataclass(frozen=True)
class Progress:
    """`losses` has the latest loss of each path, by its pattern, and of the task."""

    stage: str
    done: int
    total: int
    samples_per_second: float = 0.0
    losses: dict[str, float] | None = None


Reporter = Callable[[Progress], None]
Start = Callable[["Trainer"], Array]  # Puts earlier vectors into a trainer's table, and marks the rows that it filled.


class Trainer:
    """Takes settings with every choice made. A chunk's random numbers follow from the seed and its position."""

    def __init__(self, graph: Graph, task: Task | None, settings: Settings, crew: ThreadPool) -> None:
        self.graph, self.task, self.settings, self.crew = graph, task, settings, crew
        self.layout, width = Layout(graph), width_of(settings.dim or 0)
        paths = [path for path in settings.paths or () if path.weight > 0]
        self.ranking: RankingTask | None = None
        if task:
            self.ranking = (SoftmaxTask if settings.task_loss == "softmax" else PairwiseTask)(graph, task, settings)

        self.network_samples, self.task_samples = (settings.samples or 0) * bool(paths), 0
        if self.ranking:
            self.network_samples, self.task_samples = self.ranking.budget(self.network_samples)
        self._paths = len(paths)
        self._drawn: Pairs | None = None
        self.budget(self.network_samples, self.task_samples)
        chunk = -(-self.network_samples // self.chunks)
        self.network = NetworkTask(graph.uncached(), paths, settings, width, chunk) if paths else None

        release_memory()
        self.table = aligned(self.layout.size * (1 + any(path.context for path in paths)), width)
        self.trained = np.zeros(self.layout.size, bool)
        self.state: dict[str, Array] = {}
        if self.network:
            self.trained |= self.network.reached
            self.state |= {"path_biases": self.network.biases, "path_scales": self.network.scales}
        if self.ranking:
            self.trained |= self.ranking.reached
            self.state |= self.ranking.state
        self.record: dict[str, Any] = {"chunk": 0, "samples": 0, "seconds": 0.0, "losses": {}}

    def budget(self, network_samples: int, task_samples: int, pace: float = 1.0) -> None:
        """`pace` scales the learning rates that fall over the run."""
        self.network_samples, self.task_samples, self._pace = network_samples, task_samples, pace
        cost = (self.settings.negatives + 3) / 8 * max(width_of(self.settings.dim or 0), 128)
        longest = max(_CHUNK_FLOATS * max(self.crew.size / 2, 1) / cost, 4096 * self._paths)
        work, least = float(network_samples), _LEAST_CHUNKS
        if self.ranking and task_samples:
            work, least = work + task_samples * self.ranking.work_per_sample, self.ranking.least_chunks or least
            longest = min(longest, self.ranking.longest_turn) if network_samples else longest
        self.chunks = max(math.ceil(work / longest), least)

    def initialise(self, start: Start | None = None) -> None:
        dim = self.settings.dim or 0
        reach = (self.ranking and self.ranking.start_reach) or 0.5 / dim
        seed = int(np.random.default_rng(self.settings.seed).integers(2**62))
        self.crew.split(
            lambda first, last: draws.fill_uniform(self.table, first, last, dim, reach, seed), len(self.table)
        )
        fresh = ~start(self) if start else np.ones(self.layout.size, bool)
        if self.ranking:
            self.ranking.start_targets(self.table, fresh, self.crew)

    def resume(self, record: dict[str, Any]) -> None:
        """Goes on from a run's record. Its chunks may have had another length, as with other threads."""
        budgets = self.network_samples, self.task_samples
        if record["samples"] != sum(samples * record["chunk"] // self.chunks for samples in budgets):
            record["chunk"] = round(self.chunks * record["samples"] / sum(budgets))
        self.record = record

    @property
    def finished(self) -> bool:
        return bool(self.record["chunk"] >= self.chunks)

    def advance(self, stage: str) -> Progress:
        """Trains the next chunk."""
        began, chunk = time.perf_counter(), self.record["chunk"]
        decay = self._pace * max(1 - (chunk + 0.5) / self.chunks, _FINAL_RATE)
        network_samples, task_samples = (self._share(n, chunk) for n in (self.network_samples, self.task_samples))
        pairs = self._drawn
        if not pairs and (pairs := self._plan(chunk)):
            self.crew.do(pairs.jobs)
        # The next chunk's pairs are drawn whenever a thread would otherwise be idle.
        self._drawn = self._plan(chunk + 1)
        spare = self._drawn.jobs if self._drawn else []
        losses: dict[str, float] = {}
        if self.ranking and task_samples:
            random = np.random.default_rng([self.settings.seed, chunk, 1])
            task = partial(self.ranking.train, self.table, task_samples, decay, random, self.crew)
            if self.ranking.single_threaded:
                self.crew.do([lambda: losses.update({TASK: task()}), *spare])
                spare = []
            else:
                losses[TASK] = task()
        if self.network and pairs:
            losses |= self.network.train(self.table, pairs, decay, self.crew, spare)
        else:
            self.crew.do(spare)

        record = self.record
        record["chunk"] += 1
        record["samples"] += network_samples + task_samples
        record["seconds"] += time.perf_counter() - began
        if not all(map(math.isfinite, losses.values())):
            raise self._diverged()
        if chunk % -(-self.chunks // _CURVE_POINTS) == 0:
            for name, loss in losses.items():
                record["losses"].setdefault(name, []).append([record["samples"], loss])
        return Progress(stage, record["chunk"], self.chunks, record["samples"] / record["seconds"], losses)

    def _share(self, samples: int, chunk: int) -> int:
        return samples * (chunk + 1) // self.chunks - samples * chunk // self.chunks

    def _plan(self, chunk: int) -> Pairs | None:
        samples = self._share(self.network_samples, chunk)
        if not (self.network and samples and chunk < self.chunks):
            return None
        return self.network.plan(samples, np.random.default_rng([self.settings.seed, chunk]))

    def check_finite(self) -> None:
        for values in (self.table, *(self.state.get(name) for name in ("learned", "target_biases"))):
            if values is not None and not -_LARGEST_VALUE < values.min() <= values.max() < _LARGEST_VALUE:
                raise self._diverged()

    def ranker(self) -> Ranker:
        assert self.ranking and self.task
        encoder = Encoder(self.table, self.layout, self.ranking.feature_factors(self.trained), self.settings)
        return Ranker(self.graph, self.task, encoder, self.ranking.scanner(self.table, self.trained))

    def _diverged(self) -> PathembError:
        rates = {"network_rate": self.network, "task_rate": self.ranking}
        given = " and ".join(f"{name} is {getattr(self.settings, name):g}" for name, used in rates.items() if used)
        return PathembError(
            f"Training diverged after {self.record['samples']:,} samples, so nothing was saved. "
            f"The learning rate is too high for this graph ({given}): try half of it."
        )
