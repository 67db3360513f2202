"""The one interface between the trainer and what it optimises."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array, aligned
from pathemb.history import Parameter
from pathemb.threads import Job, ThreadPool

_FINAL_RATE = 0.001


@dataclass(frozen=True)
class Chunk:
    """One of the `count` short stretches that a run is cut into. Its random numbers follow from its place alone."""

    number: int
    count: int
    seed: int
    pace: float

    @property
    def decay(self) -> float:
        """The factor on a learning rate that falls over the run."""
        return self.pace * max(1 - (self.number + 0.5) / self.count, _FINAL_RATE)

    def share_of(self, samples: int) -> int:
        """This chunk's part of a budget."""
        return samples * (self.number + 1) // self.count - samples * self.number // self.count

    def random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.number, stream])


@dataclass(frozen=True)
class Pacing:
    """What an objective needs of the length of chunks. Work is counted in network samples.

    Attributes:
        work_per_sample: The cost of one of its samples.
        least_work: A shorter chunk would spend its time on setting up.
        longest_turn: The most work in a chunk that it shares with another objective.
        least_chunks: How many chunks it wants, if not the usual number.
    """

    work_per_sample: float = 1.0
    least_work: float = 0.0
    longest_turn: float = math.inf
    least_chunks: int | None = None


class Objective(ABC):
    """A loss over the table of vectors, and the means to lower it a chunk at a time.

    Attributes:
        samples: Its budget.
        pacing: What it needs of the chunks.
        reached: Marks the nodes whose rows it trains.
        parameters: What it learns beside the table.
        rate_setting: The setting to lower if training diverges.
        tables: 2 if it needs a context vector for each node as well.
        start_range: The largest entry that it wants in a starting vector, if it minds.
        guards_itself: Whether `train` holds Ctrl-C back while it changes anything, so that the trainer need not.
    """

    samples: int
    pacing: Pacing
    reached: Array
    parameters: dict[str, Parameter]
    rate_setting: str
    tables = 1
    start_range: float | None = None
    guards_itself = False

    def new_vectors(self, count: int, width: int) -> Array:
        """Zeros for the table, or for other vectors that it learns. They need not lie in memory."""
        return aligned(count, width)

    def initialise(self, table: Array, fresh: Array, threads: ThreadPool) -> None:  # noqa: B027
        """May give the `fresh` rows a better start than a random one."""

    def prepare(self, chunk: Chunk) -> list[Job]:
        """Jobs that must have run before `train` gets this chunk. They need no table, so they can run at any time."""
        return []

    @abstractmethod
    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        """Trains its share of a chunk, and returns mean losses by name.

        Threads that would be idle may do `spare` jobs. Those that were done are taken off the list.
        """
