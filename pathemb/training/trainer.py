"""The one training loop. It runs in short chunks, between which Python reports, checks and can stop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np

from pathemb.arrays import Array, width_of
from pathemb.errors import PathembError
from pathemb.history import TrainingRecord
from pathemb.kernels import draws
from pathemb.machine import release_memory
from pathemb.settings import ResolvedSettings
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Objective

_LEAST_CHUNKS = 32
_CHUNK_FLOATS = 2**28  # Samples times their width: a tenth of a second or so for each thread.
_CURVE_POINTS = 200
_LARGEST_VALUE = 1e12


@dataclass(frozen=True)
class Progress:
    """How far a stage has come. `losses` has the latest loss of each path, by its pattern, and of the task."""

    stage: str
    done: int
    total: int
    samples_per_second: float = 0.0
    losses: dict[str, float] = field(default_factory=dict)


Reporter: TypeAlias = Callable[[Progress], None]


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and SIGTERM back until the block has finished."""
    arrived: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {
        stop: signal.signal(stop, lambda number, _: arrived.append(number)) for stop in stops if signal.getsignal(stop)
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    if arrived:
        signal.raise_signal(arrived[0])


class Trainer:
    """Trains one table of vectors on a list of objectives, which take turns in each chunk.

    Attributes:
        table: A row for each node, and a second one if an objective needs it. Unless given, it is random.
        trained: Marks the nodes that some objective reaches.
        parameters: What the objectives learn beside the table.
        pace: Scales the learning rates that fall over the run.
        record: How far it has come.
    """

    def __init__(
        self,
        objectives: Sequence[Objective],
        settings: ResolvedSettings,
        threads: ThreadPool,
        table: Array | None = None,
    ) -> None:
        self.objectives = objectives
        self.settings = settings
        self.threads = threads
        self.trained = np.logical_or.reduce([objective.reached for objective in objectives])
        self.parameters = {name: each for objective in objectives for name, each in objective.parameters.items()}
        self.pace = 1.0
        self.record = TrainingRecord()
        release_memory()
        self.table = self._random_table() if table is None else table

    def initialise(self, is_set: np.ndarray | None = None) -> None:
        """Lets each objective improve on the random start of all nodes but those whose vector `is_set` already."""
        fresh = np.ones(len(self.trained), bool) if is_set is None else ~is_set
        for objective in self.objectives:
            objective.initialise(self.table, fresh, self.threads)

    @property
    def chunk_count(self) -> int:
        """How many chunks the objectives' budgets are cut into."""
        active = [objective for objective in self.objectives if objective.samples]
        cost = (self.settings.negatives + 3) / 8 * max(self.table.shape[1], 128)
        longest = _CHUNK_FLOATS * max(self.threads.size / 2, 1) / cost
        longest = max(longest, *(objective.pacing.least_work for objective in self.objectives))
        if len(active) > 1:
            longest = min(longest, *(objective.pacing.longest_turn for objective in active))
        work = sum(objective.samples * objective.pacing.work_per_sample for objective in active)
        wishes = [objective.pacing.least_chunks for objective in active if objective.pacing.least_chunks]
        return max(math.ceil(work / longest), max(wishes, default=_LEAST_CHUNKS))

    def resume(self, record: TrainingRecord) -> None:
        """Goes on from a run's record. Its chunks may have had another length, as with other threads."""
        budgets = [objective.samples for objective in self.objectives]
        if record.samples != sum(samples * record.chunk // self.chunk_count for samples in budgets):
            record.chunk = round(self.chunk_count * record.samples / sum(budgets))
        self.record = record

    def run(self, stage: str, report: Reporter, should_stop: Callable[[], bool] = lambda: False) -> None:
        """Trains the remaining chunks, or until `should_stop`, and calls `report` after each."""
        count = self.chunk_count
        chunks = (Chunk(number, count, self.settings.seed, self.pace) for number in range(self.record.chunk, count))
        chunk = next(chunks, None)
        began = time.perf_counter()
        self.threads.do(self._prepare(chunk))
        self.record.seconds += time.perf_counter() - began
        while chunk and not should_stop():
            following = next(chunks, None)
            # The first chunk may have to compile kernels, and has nothing to lose.
            may_stop = not chunk.number or all(objective.guards_itself for objective in self.objectives)
            with nullcontext() if may_stop else uninterrupted():
                losses = self._train(chunk, following)
            report(Progress(stage, self.record.chunk, count, self.record.samples / self.record.seconds, losses))
            chunk = following
        self._check_finite()

    def _random_table(self) -> Array:
        dim = self.settings.dim
        tables = max(objective.tables for objective in self.objectives)
        table = self.objectives[0].new_vectors(tables * len(self.trained), width_of(dim))
        wishes = [objective.start_range for objective in self.objectives if objective.start_range]
        largest = max(wishes, default=0.5 / dim)
        seed = int(np.random.default_rng(self.settings.seed).integers(2**62))
        self.threads.split(
            lambda first, last: draws.fill_uniform(table, first, last, dim, largest, seed), len(table), 512
        )
        return table

    def _active(self, chunk: Chunk) -> list[Objective]:
        return [objective for objective in self.objectives if chunk.share_of(objective.samples)]

    def _prepare(self, chunk: Chunk | None) -> list[Job]:
        return [job for objective in self._active(chunk) for job in objective.prepare(chunk)] if chunk else []

    def _train(self, chunk: Chunk, following: Chunk | None) -> dict[str, float]:
        began = time.perf_counter()
        spare = self._prepare(following)  # These run whenever a thread would otherwise be idle.
        losses: dict[str, float] = {}
        for objective in self._active(chunk):
            losses |= objective.train(self.table, chunk, self.threads, spare)
        self.threads.do(spare)

        record = self.record
        record.chunk += 1
        record.samples += sum(chunk.share_of(objective.samples) for objective in self.objectives)
        record.seconds += time.perf_counter() - began
        if not all(map(math.isfinite, losses.values())):
            raise self._diverged()
        if chunk.number % math.ceil(chunk.count / _CURVE_POINTS) == 0:
            for name, loss in losses.items():
                record.losses.setdefault(name, []).append([record.samples, loss])
        return losses

    def _check_finite(self) -> None:
        def check(array: Array, bound: float, start: int, end: int) -> None:
            if not -bound < array[start:end].min() <= array[start:end].max() < bound:
                raise self._diverged()

        self.threads.split(partial(check, self.table, _LARGEST_VALUE), len(self.table))
        for each in self.parameters.values():
            self.threads.split(partial(check, each.values, math.inf), len(each.values))

    def _diverged(self) -> PathembError:
        names = sorted(objective.rate_setting for objective in self.objectives)
        rates = " and ".join(f"{name} is {getattr(self.settings, name):g}" for name in names)
        return PathembError(
            f"Training diverged after {self.record.samples:,} samples, so nothing was saved. "
            f"The learning rate is too high for this graph ({rates}): try half of it."
        )
