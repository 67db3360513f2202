"""Drawing a round's pairs with the ordinary samplers, and sorting them into its buckets.

A pair takes its negatives from both partitions of its bucket. Most pairs join the two. If most negatives did so as
well, the loss would fall when the partitions turn away from each other, and that would swamp what the nodes learn.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.graph.metapath import parse
from pathemb.kernels import draws
from pathemb.kernels.lanes import LANES
from pathemb.kernels.partitions import CELLS, sort_into_cells
from pathemb.settings import ResolvedSettings
from pathemb.training.partitioned.folder import Folder
from pathemb.training.partitioned.partitions import Bucket, Partitioning
from pathemb.training.sampling.channels import Channel, path_channels
from pathemb.training.sampling.pairs import Sampler
from pathemb.training.sampling.paths import sharing

_PAIRS_AT_ONCE = 1 << 16
_PIECES_AT_ONCE = 32  # That share an array. The system hands out a large one much faster than many small ones.
_CROWDING_PROBES = 256


class Way(NamedTuple):
    """A channel of the whole graph, and the node types of its sources and targets."""

    channel: Channel
    source_type: str
    target_type: str


class PathWays(NamedTuple):
    """The ways along one path, and a bit for each node of the graph that they train."""

    ways: list[Way]
    reached: Array


class Listed(NamedTuple):
    """A sampler of pairs that have been drawn already. It hands them out in order, and then starts again."""

    pairs: Array

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        first = piece * len(starts)
        pairs = self.pairs[first : first + len(starts)]
        if len(pairs) < len(starts):
            pairs = self.pairs.take(np.arange(first, first + len(starts)), axis=0, mode="wrap")
        starts[:], ends[:] = pairs.T


class _Negatives(NamedTuple):
    """A sampler of negatives, each paired with itself."""

    table: Array
    nodes: int

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        draws.draw_negatives(self.table, self.nodes, seed - 1 - piece, starts)
        ends[:] = starts


def path_ways(folder: Folder, settings: ResolvedSettings, number: int) -> PathWays:
    """Sets up the samplers of the active path with this `number`."""
    graph = folder.read_graph()
    hops = parse(graph, settings.active_paths[number].pattern)
    reached = np.zeros(graph.node_count, bool)
    ways = []
    for channel in path_channels(graph, settings, number, sharing(), reached):
        if channel.direction.reverse:
            ways.append(Way(channel, hops[-1].end, hops[0].start))
        else:
            ways.append(Way(channel, hops[0].start, hops[-1].end))
    return PathWays(ways, np.packbits(reached))


@dataclass(frozen=True)
class Dealer:
    """Draws pairs for some `buckets`, with `negatives` negatives for each, and drops those that fall in no bucket."""

    partitioning: Partitioning
    buckets: Sequence[Bucket]
    negatives: int

    def deal(self, path: PathWays, count: int, seed: Sequence[int]) -> list[list[Channel]]:
        """Each bucket's channels, from `count` draws along a path."""
        random = np.random.default_rng(seed)
        dealt: list[list[Channel]] = [[] for _ in self.buckets]
        for way in path.ways:
            direction = way.channel.direction
            share = count // len(path.ways)
            end_types = way.source_type, way.target_type
            pairs = self._cells(direction.sampler, direction.reverse, end_types, share, random)
            negatives = self._cells(
                _Negatives(direction.negatives, direction.targets),
                False,
                (way.target_type, way.target_type),
                share * self.negatives // LANES,
                random,
            )
            for number, bucket in enumerate(self.buckets):
                cells = slice(number * CELLS, (number + 1) * CELLS)
                dealt[number] += self._channels(way, bucket, pairs[cells], negatives[cells], random)
        return dealt

    def _cells(
        self, sampler: Sampler, reverse: bool, end_types: tuple[str, str], count: int, random: np.random.Generator
    ) -> list[Array]:
        """Draws `count` pairs, and returns those in each cell of each bucket, as places in their blocks."""
        numbers = np.full((self.partitioning.count, self.partitioning.count), len(self.buckets), np.int32)
        for number, bucket in enumerate(self.buckets):
            numbers[bucket.low, bucket.high] = numbers[bucket.high, bucket.low] = number
        block_counts = np.array([self.partitioning.count_of(node_type) for node_type in end_types])
        pieces = count // _PAIRS_AT_ONCE + 1
        starts, ends = np.empty((2, count // pieces), np.int32)
        sources, targets = (ends, starts) if reverse else (starts, ends)
        scratch = np.empty((2, len(starts)), np.int32)
        bounds = np.empty(CELLS * (len(self.buckets) + 1) + 1, np.int32)
        seed, *piece_seeds = random.integers(2**62, size=1 + pieces).tolist()

        found = []
        room = np.empty((0, 2), np.int32)
        for piece, piece_seed in enumerate(piece_seeds):
            if len(room) < len(starts):
                room = np.empty((min(_PIECES_AT_ONCE, pieces) * len(starts), 2), np.int32)
            sampler.draw(seed, starts, ends, piece, pieces)
            sort_into_cells(sources, targets, block_counts, numbers, piece_seed, scratch, room, bounds)
            *cells, room = np.split(room, bounds[1:-CELLS])  # The next piece goes over the pairs that are dropped.
            found.append(cells)
        return [np.concatenate(cell) for cell in zip(*found, strict=True)]

    def _channels(
        self, way: Way, bucket: Bucket, pairs: list[Array], negatives: list[Array], random: np.random.Generator
    ) -> Iterator[Channel]:
        """A channel for each of a bucket's cells that has pairs. Their places become rows of its table."""
        layout = self.partitioning.layout(bucket)

        def first_row(node_type: str, partition: int) -> int:
            return int(layout[self.partitioning.block(node_type, partition)].start)

        for listed, (source, target) in zip(pairs, product((bucket.low, bucket.high), repeat=2), strict=True):
            listed[:, 0] += first_row(way.source_type, source)
            listed[:, 1] += first_row(way.target_type, target)
        lows = negatives[0][:, 1:] + first_row(way.target_type, bucket.low)
        highs = negatives[-1][:, 1:] + first_row(way.target_type, bucket.high)
        drawn = np.concatenate([lows, highs])
        for listed in filter(len, pairs):
            direction = way.channel.direction._replace(
                sampler=Listed(listed),
                reverse=False,
                negatives=drawn if len(drawn) else listed[:, 1:].copy(),
                firsts=np.zeros(2, np.int64),
            )
            crowding = _crowding(listed, random)
            yield way.channel._replace(direction=direction, log_share=np.log(len(listed)), crowding=crowding)


def listed_count(channel: Channel) -> int:
    """How many pairs a bucket's channel has."""
    assert isinstance(channel.direction.sampler, Listed)
    return len(channel.direction.sampler.pairs)


def _crowding(pairs: Array, random: np.random.Generator) -> float:
    """The chance that two pairs share a node, at the worse end. A hub has more of its bucket than of the graph."""
    some, others = pairs[random.integers(len(pairs), size=(2, _CROWDING_PROBES))]
    return float((some == others).mean(axis=0).max())
