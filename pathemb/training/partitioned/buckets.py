"""What the workers do in a round without a task: train the buckets, average what they share, and write the table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from statistics import fmean
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, aligned, row_norms, width_of
from pathemb.errors import PathembError
from pathemb.history import Parameter
from pathemb.kernels import draws
from pathemb.settings import ResolvedSettings
from pathemb.threads import ThreadPool
from pathemb.training.objectives.base import Chunk
from pathemb.training.partitioned.folder import StoredTable
from pathemb.training.partitioned.halves import Half, table_of
from pathemb.training.partitioned.listed import Listed, ListedObjective, portions, sample_count
from pathemb.training.partitioned.memory import reusing_memory
from pathemb.training.partitioned.pairs import Hand
from pathemb.training.partitioned.partitions import Block, Bucket, BucketLayout
from pathemb.training.smoothing import revive

_CROWDING_STREAM = 1
_LARGEST_NORM = 1e12
_SHORT_NORM = 1e-6  # Longer vectors need no reviving.


class Common(NamedTuple):
    """What all buckets train: the `vectors` of the small types, and the parameters. Also their samples and losses."""

    vectors: Array
    parameters: Mapping[str, Parameter]
    samples: int
    losses: Mapping[str, float]


@dataclass(frozen=True)
class BucketTrainer:
    """The tasks of one round. Dask may run any of them again.

    Attributes:
        before: The table at the round's start. The first round has none, and starts from random vectors.
        after: Where the round writes it.
        is_last: Whether training ends with this round.
    """

    layout: BucketLayout
    settings: ResolvedSettings
    before: StoredTable | None
    after: StoredTable
    is_last: bool

    def start(self, parameters: Mapping[str, Parameter]) -> Common:
        """The common part at the round's start."""
        vectors = aligned(self.layout.small_length, width_of(self.settings.dim))
        self._load(self.layout.small_blocks, vectors)
        return Common(vectors, parameters, 0, {})

    def train(
        self,
        turn: Chunk,
        bucket: Bucket,
        halves: Sequence[Half | None],
        common: Common,
        hands: Sequence[Hand],
    ) -> tuple[Common, Half, Half]:
        """Trains a bucket on its pairs. Returns its copy of the `common` part, and then its two `halves`.

        One that is None is as the round found it. Loaded by tasks of their own, all would be there long before use.
        """
        length = self.layout.partition_length
        table = table_of(halves, length, (2 * length + len(common.vectors), width_of(self.settings.dim)))
        table[2 * length :] = common.vectors
        for side, partition in enumerate(bucket):
            if not halves[side]:
                self._load(self.layout.blocks_in(partition), table[side * length :])

        random = turn.random(_CROWDING_STREAM)
        lists = [each for hand in hands for each in hand.lists(random)]
        parameters, losses = self._train_table(table, turn, lists, common.parameters)
        copy = Common(table[2 * length :].copy(), parameters, sample_count(lists), losses)
        return copy, *Half.both_of(table, length)

    def write(self, blocks: Sequence[Block], held: Half | Common) -> None:
        """Ends the round for the blocks of a partition, or for those of the small types."""
        for block in blocks:
            own = held.vectors[self.layout.rows(block)]
            norms = row_norms(own)
            if not np.all(norms < _LARGEST_NORM):
                raise PathembError(
                    "Training diverged, so no model was saved. The learning rate is too high for this graph "
                    f"(network_rate is {self.settings.network_rate:g}): try half of it."
                )
            if self.is_last and self.settings.objective == "default" and np.any(norms < _SHORT_NORM):
                own = own.copy()
                revive(own[:, : self.settings.dim], np.ones(len(own), bool), self._seed(block))
            self.after.write(block, own)

    def _load(self, blocks: Sequence[Block], vectors: Array) -> None:
        dim = self.settings.dim
        for block in blocks:
            own = vectors[self.layout.rows(block)]
            if self.before:
                self.before.read_once(block, own)
            else:
                draws.fill_uniform(own, 0, len(own), dim, 0.5 / dim, self._seed(block))

    def _train_table(
        self, table: Array, turn: Chunk, lists: Sequence[Listed], parameters: Mapping[str, Parameter]
    ) -> tuple[Mapping[str, Parameter], Mapping[str, float]]:
        """Returns the `parameters` as they are afterwards, and the losses."""
        chunks = portions(lists, self.settings.threads)
        losses = []
        with reusing_memory(), ThreadPool(self.settings.threads) as threads:
            for number, portion in enumerate(chunks):
                chunk = replace(turn, number=turn.number * len(chunks) + number, count=turn.count * len(chunks))
                objective = ListedObjective(portion, self.settings, chunk)
                for name, parameter in parameters.items():
                    objective.parameters[name].values[:] = parameter.values
                threads.do(objective.prepare(chunk))
                losses.append(objective.train(table, chunk, threads, []))
                parameters = objective.parameters
        return parameters, _mean_losses(losses)

    def _seed(self, block: Block) -> int:
        random = np.random.default_rng([self.settings.seed, self.layout.partitioning.blocks.index(block)])
        return int(random.integers(2**62))


def averaged(copies: Sequence[Common]) -> Common:
    """The common part after a turn, from each bucket's copy."""
    trained = [copy for copy in copies if copy.samples] or copies
    vectors = np.mean([copy.vectors for copy in trained], axis=0)
    parameters = {
        name: replace(parameter, values=np.mean([copy.parameters[name].values for copy in trained], axis=0))
        for name, parameter in trained[0].parameters.items()
    }
    losses = _mean_losses([copy.losses for copy in trained])
    return Common(vectors, parameters, sum(copy.samples for copy in trained), losses)


def _mean_losses(measured: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(chain.from_iterable(measured))
    return {name: fmean(losses[name] for losses in measured if name in losses) for name in names}
