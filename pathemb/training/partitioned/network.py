"""The network objective on a table in partitions.

In each turn, the partitions pair off into buckets. A task joins a bucket's blocks into a small table and trains it with
the ordinary objective. No two buckets of a turn share a partition, so they run side by side. What they do share, the
small node types and the paths' parameters, is averaged after the turn.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from dask.sizeof import sizeof

from pathemb.arrays import Array, aligned, row_norms, width_of
from pathemb.errors import PathembError
from pathemb.history import Parameter
from pathemb.kernels import draws
from pathemb.settings import ResolvedSettings
from pathemb.threads import ThreadPool
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.network import ChannelObjective
from pathemb.training.partitioned.cluster import Cluster, Lazy
from pathemb.training.partitioned.folder import Folder, StoredTable
from pathemb.training.partitioned.pairs import Dealer, PathWays, listed_count, path_ways
from pathemb.training.partitioned.partitions import Block, Bucket, Partitioning
from pathemb.training.partitioned.sizing import PAIR_BYTES, turn_count
from pathemb.training.sampling.channels import Channel
from pathemb.training.sampling.paths import PathSampler
from pathemb.training.smoothing import revive

_TURNS_PER_ROUND = 4
_LEAST_DEALT_BYTES = 32 << 20  # A task that draws fewer pairs is not worth its scheduling.
_LARGEST_NORM = 1e12

# Dask spills by size, and cannot see into a dataclass.
sizeof.register(PathSampler, lambda sampler: sizeof(vars(sampler)))  # type: ignore[no-untyped-call]


class Common(NamedTuple):
    """What all buckets train: the `blocks` of the small types, and the parameters. Also their samples and losses."""

    blocks: Mapping[Block, Array]
    parameters: Mapping[str, Parameter]
    samples: int
    losses: Mapping[str, float]


@dataclass(frozen=True)
class BucketTrainer:
    """The tasks that run on workers. None changes its inputs, so Dask may run any of them again."""

    partitioning: Partitioning
    settings: ResolvedSettings

    def start(self, block: Block) -> Array:
        """A block's random starting vectors."""
        dim = self.settings.dim
        vectors = aligned(self.partitioning.length(block), width_of(dim))
        draws.fill_uniform(vectors, 0, len(vectors), dim, 0.5 / dim, self._seed(block))
        return vectors

    def train(
        self,
        bucket: Bucket,
        chunk: Chunk,
        own: Mapping[Block, Array | None],
        source: Callable[[Block], Array],
        common: Common,
        dealt: list[list[Channel]],
    ) -> tuple[Common | Array, ...]:
        """Trains on a bucket's pairs. Returns its copy of the `common` part, and then each of its `own` blocks.

        A block that is None comes from the `source`. As tasks of their own, all would be made long before their use.
        """
        channels = list(chain.from_iterable(dealt))
        samples = sum(map(listed_count, channels))
        layout = self.partitioning.layout(bucket)
        table = aligned(max(rows.stop for rows in layout.values()), width_of(self.settings.dim))
        for block, vectors in {**own, **common.blocks}.items():
            table[layout[block]] = source(block) if vectors is None else vectors
        if not samples:
            return common._replace(samples=0, losses={}), *(table[layout[block]] for block in own)

        objective = ChannelObjective(channels, self.settings, samples * chunk.count)  # This chunk's share is all.
        for name, parameter in common.parameters.items():
            objective.parameters[name].values[:] = parameter.values
        with ThreadPool(self.settings.threads) as threads:
            threads.do(objective.prepare(chunk))
            losses = objective.train(table, chunk, threads, [])
        small = {block: table[layout[block]].copy() for block in common.blocks}
        return Common(small, objective.parameters, samples, losses), *(table[layout[block]] for block in own)

    def write(self, table: StoredTable, block: Block, vectors: Array, is_last: bool) -> None:
        """Ends a block's round, or its training."""
        if is_last and self.settings.objective == "default":
            vectors = vectors.copy()
            revive(vectors[:, : self.settings.dim], np.ones(len(vectors), bool), self._seed(block))
        if not np.all(row_norms(vectors) < _LARGEST_NORM):
            raise PathembError(
                "Training diverged, so no model was saved. The learning rate is too high for this graph "
                f"(network_rate is {self.settings.network_rate:g}): try half of it."
            )
        table.write(block, vectors)

    def _seed(self, block: Block) -> int:
        random = np.random.default_rng([self.settings.seed, self.partitioning.blocks.index(block)])
        return int(random.integers(2**62))


def averaged(copies: Sequence[Common]) -> Common:
    """The common part after a turn, from each bucket's copy."""
    trained = [copy for copy in copies if copy.samples] or copies
    blocks = {block: np.mean([copy.blocks[block] for copy in trained], axis=0) for block in trained[0].blocks}
    parameters = {
        name: replace(parameter, values=np.mean([copy.parameters[name].values for copy in trained], axis=0))
        for name, parameter in trained[0].parameters.items()
    }
    names = dict.fromkeys(name for copy in trained for name in copy.losses)
    losses = {name: fmean(copy.losses[name] for copy in trained if name in copy.losses) for name in names}
    return Common(blocks, parameters, sum(copy.samples for copy in trained), losses)


class NetworkRounds:
    """Starts each round's tasks from the client. The paths' samplers stay on the cluster for as long as this lives.

    Attributes:
        turns: How many the run has.
        reached: Marks the nodes that some path trains.
    """

    def __init__(
        self, cluster: Cluster, folder: Folder, partitioning: Partitioning, settings: ResolvedSettings
    ) -> None:
        self._cluster = cluster
        self._partitioning = partitioning
        self._settings = settings
        copies = partitioning.count // 2  # Averaging so many divides each step of the paths' parameters by as much.
        rates = {"path_bias_rate": copies * settings.path_bias_rate, "scale_rate": copies * settings.scale_rate}
        self._trainer = BucketTrainer(partitioning, settings.changed(**rates))
        self._node_count = sum(partitioning.sizes.values())
        self.turns = turn_count(self._node_count, settings.samples, partitioning.count)

        # Each path has a stretch of the slots, by its weight, and only those come to hold its samplers.
        weights = np.cumsum([0, *(path.weight for path in settings.active_paths)])
        self._stretches = list(pairwise(weights / weights[-1]))
        self._paths = [
            cluster.submit(path_ways, folder, settings, number, place=fmean(stretch))
            for number, stretch in enumerate(self._stretches)
        ]
        log_shares, reached = cluster.compute(
            [cluster.submit(_log_share, path) for path in self._paths],
            cluster.submit(np.bitwise_or.reduce, [cluster.submit(getattr, path, "reached") for path in self._paths]),
        )
        self._shares = np.exp(log_shares - np.logaddexp.reduce(log_shares))
        self.reached = np.unpackbits(reached, count=self._node_count).view(bool)

    def train(
        self, table: StoredTable, parameters: Mapping[str, Parameter], first_turn: int
    ) -> tuple[StoredTable, list[Common]]:
        """One round. Returns the table after it, and the common part after each of its turns."""
        length = min(_TURNS_PER_ROUND, self._partitioning.count - 1)  # So no two partitions meet twice in a round.
        turns = range(first_turn, min(first_turn + length, self.turns))
        after = table.relabelled(f"turn{turns.stop}")
        commons, _ = self._cluster.compute(*self._start_round(turns, table, parameters, after))
        return after, commons

    def _start_round(
        self, turns: range, before: StoredTable, parameters: Mapping[str, Parameter], after: StoredTable
    ) -> tuple[list[Lazy], list[Lazy]]:
        """Returns the common part after each turn, and the writes. All else goes as soon as it has been used."""
        cluster = self._cluster
        partitioning = self._partitioning
        dealt = self._deal(turns)
        source = before.read if turns.start else self._trainer.start
        small = [block for block in partitioning.blocks if partitioning.count_of(block.node_type) == 1]
        common = cluster.submit(Common, {block: cluster.submit(source, block) for block in small}, parameters, 0, {})

        blocks: dict[Block, Lazy] = {}
        after_each_turn = []
        for turn, buckets in zip(turns, partitioning.seated(turns), strict=True):
            copies = []
            for seat, bucket in enumerate(buckets):
                place = (seat + 0.5) / len(buckets)
                large = [block for block in partitioning.layout(bucket) if block not in small]
                own = {block: blocks.get(block) for block in large}
                chunk = Chunk(turn, self.turns, self._settings.seed * partitioning.count + bucket.low, pace=1.0)
                inputs = bucket, chunk, own, source, common, dealt[bucket]
                trained = cluster.submit(self._trainer.train, *inputs, place=place)
                copy, *vectors = cluster.parts_of(trained, 1 + len(own))
                blocks |= zip(own, vectors, strict=True)
                copies.append(copy)
            common = cluster.submit(averaged, copies)
            after_each_turn.append(common)

        blocks |= {block: cluster.submit(_block_of, common, block) for block in small}
        is_last = turns.stop == self.turns
        writes = [cluster.submit(self._trainer.write, after, block, each, is_last) for block, each in blocks.items()]
        return after_each_turn, writes

    def _deal(self, turns: range) -> dict[Bucket, list[Lazy]]:
        """For each bucket of some turns, its channels from each task that draws."""
        partitioning = self._partitioning
        buckets = [bucket for turn in turns for bucket in partitioning.buckets(turn)]
        dealer = Dealer(partitioning, buckets, self._settings.negatives)
        samples_per_turn = self._settings.samples / self.turns
        draw_count = samples_per_turn * (partitioning.count - 1)  # A turn's buckets keep one in so many.
        bucket_bytes = 8 * width_of(self._settings.dim) * self._node_count / partitioning.count
        tasks = samples_per_turn * len(turns) * PAIR_BYTES / max(bucket_bytes, _LEAST_DEALT_BYTES)

        hands: list[list[Lazy]] = []
        for path, share, (first, last) in zip(self._paths, self._shares, self._stretches, strict=True):
            pieces = max(math.ceil(share * max(tasks, self._cluster.slots)), 1)
            for piece in range(pieces):
                seed = self._settings.seed, turns.start, len(hands)
                place = first + (last - first) * (piece + 0.5) / pieces
                hand = self._cluster.submit(dealer.deal, path, round(draw_count * share / pieces), seed, place=place)
                hands.append(self._cluster.parts_of(hand, len(buckets)))
        return {bucket: [hand[number] for hand in hands] for number, bucket in enumerate(buckets)}


def _block_of(common: Common, block: Block) -> Array:
    return common.blocks[block]


def _log_share(path: PathWays) -> float:
    return float(np.logaddexp.reduce([way.channel.log_share for way in path.ways]))
