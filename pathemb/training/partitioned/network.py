"""The network objective on a table in partitions.

In each turn, the partitions pair off into buckets. A task joins a bucket's blocks into a small table and trains it with
the ordinary objective. No two buckets of a turn share a partition, so they run side by side. What they do share, the
small node types and the paths' parameters, is averaged after the turn.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from statistics import fmean
from typing import TypeVar

import numpy as np
from dask.sizeof import sizeof

from pathemb.arrays import width_of
from pathemb.history import Parameter
from pathemb.settings import ResolvedSettings
from pathemb.training.objectives.base import Chunk
from pathemb.training.partitioned.buckets import BucketTrainer, Common, averaged
from pathemb.training.partitioned.cluster import Cluster, Lazy, places
from pathemb.training.partitioned.folder import Folder, StoredTable
from pathemb.training.partitioned.pairs import Dealer, PathWays, path_ways
from pathemb.training.partitioned.partitions import Bucket, BucketLayout, Partitioning
from pathemb.training.partitioned.sizing import PAIR_BYTES, turn_count
from pathemb.training.sampling.paths import PathSampler

Key = TypeVar("Key")

_TURNS_PER_ROUND = 4
_LEAST_DEALT_BYTES = 32 << 20  # A task that draws fewer pairs is not worth its scheduling.

# Dask spills by size, and cannot see into a dataclass.
sizeof.register(PathSampler, lambda sampler: sizeof(vars(sampler)))  # type: ignore[no-untyped-call]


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
        self._bucket_settings = settings.changed(**rates)
        self._layout = BucketLayout(partitioning)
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
        before = table if first_turn else None
        trainer = BucketTrainer(self._layout, self._bucket_settings, before, after, turns.stop == self.turns)
        commons, _ = self._cluster.compute(*self._start_round(trainer, turns, parameters))
        return after, commons

    def _start_round(
        self, trainer: BucketTrainer, turns: range, parameters: Mapping[str, Parameter]
    ) -> tuple[list[Lazy], list[Lazy]]:
        """Returns the common part after each turn, and the writes. All else goes as soon as it has been used."""
        cluster = self._cluster
        seated = self._partitioning.seated(turns)
        dealt = self._deal(turns, list(chain.from_iterable(seated)))
        common = cluster.submit(trainer.start, parameters)

        halves: dict[int, Lazy] = {}
        seats = places(len(seated[0]))
        commons: list[Lazy] = [None] * len(seats)
        after_each_turn = []
        for number, (turn, buckets) in enumerate(zip(turns, seated, strict=True)):
            if len(seats) <= cluster.slots:
                # Dask fetches only for tasks that can run. So this has the pairs travel during the turn before.
                arrivals = self._send(dealt, buckets, commons)
                if number:
                    newcomers = list(map(Bucket.newcomer, buckets, seated[number - 1]))
                    arrivals = self._send(halves, newcomers, [None] * len(seats))
                commons = self._send_last(common, arrivals)
            else:  # What was sent ahead would only be spilled.
                commons = [common] * len(seats)
            copies = []
            for bucket, own_common, place in zip(buckets, commons, seats, strict=True):
                chunk = Chunk(turn, self.turns, self._settings.seed * self._partitioning.count + bucket.first, pace=1.0)
                inputs = chunk, bucket, [halves.get(partition) for partition in bucket], own_common, dealt[bucket]
                trained = cluster.submit(trainer.train, *inputs, place=place)
                copy, halves[bucket.first], halves[bucket.second] = cluster.parts_of(trained, 3)
                copies.append(copy)
            common = cluster.submit(averaged, copies)
            after_each_turn.append(common)

        layout = self._layout
        writes = [cluster.submit(trainer.write, layout.blocks_in(number), half) for number, half in halves.items()]
        writes.append(cluster.submit(trainer.write, layout.small_blocks, common))
        return after_each_turn, writes

    def _send(self, held: dict[Key, Lazy], keys: Sequence[Key], awaited: Sequence[Lazy]) -> list[Lazy]:
        """Moves one of the `held` results to each seat, once the seat has its `awaited` one, and holds it there."""
        for key, own, place in zip(keys, awaited, places(len(keys)), strict=True):
            held[key] = self._cluster.submit(_arrived, held[key], own, place=place)
        return [held[key] for key in keys]

    def _send_last(self, common: Lazy, arrivals: Sequence[Lazy]) -> list[Lazy]:
        """The `common` part at each seat, after all `arrivals`. A partition that has left has then freed its room."""
        cluster = self._cluster
        seats = places(len(arrivals))
        receipts = [cluster.submit(_receipt, each, place=place) for each, place in zip(arrivals, seats, strict=True)]
        return [cluster.submit(_arrived, common, receipts, place=place) for place in seats]

    def _deal(self, turns: range, buckets: Sequence[Bucket]) -> dict[Bucket, list[Lazy]]:
        """For each bucket of some turns, its hand from each task that draws."""
        partitioning = self._partitioning
        dealer = Dealer(self._layout, buckets, self._settings.negatives)
        samples_per_turn = self._settings.samples / self.turns
        draw_count = samples_per_turn * (partitioning.count - 1)  # A turn's buckets keep one in so many.
        bucket_bytes = 8 * width_of(self._settings.dim) * self._node_count / partitioning.count
        tasks = samples_per_turn * len(turns) * PAIR_BYTES / max(bucket_bytes, _LEAST_DEALT_BYTES)

        dealt: list[list[Lazy]] = []
        for path, share, (first, last) in zip(self._paths, self._shares, self._stretches, strict=True):
            pieces = max(math.ceil(share * max(tasks, self._cluster.slots)), 1)
            for piece in range(pieces):
                seed = self._settings.seed, turns.start, len(dealt)
                place = first + (last - first) * (piece + 0.5) / pieces
                hands = self._cluster.submit(dealer.deal, path, round(draw_count * share / pieces), seed, place=place)
                dealt.append(self._cluster.parts_of(hands, len(buckets)))
        return {bucket: [hands[number] for hands in dealt] for number, bucket in enumerate(buckets)}


def _arrived(result: object, awaited: object) -> object:
    return result


def _receipt(result: object) -> None:
    """Waiting for this does not fetch the `result`."""


def _log_share(path: PathWays) -> float:
    return float(np.logaddexp.reduce([way.channel.log_share for way in path.ways]))
