"""Drawing a round's pairs with the ordinary samplers, and sorting them into its buckets.

A pair takes its negatives from both partitions of its bucket. Most pairs join the two. If most negatives did so as
well, the loss would fall when the partitions turn away from each other, and that would swamp what the nodes learn.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array
from pathemb.graph.metapath import parse
from pathemb.kernels import draws
from pathemb.kernels.deal import TARGET
from pathemb.kernels.lanes import LANES
from pathemb.kernels.partitions import End, sort_into_buckets
from pathemb.settings import ResolvedSettings
from pathemb.training.partitioned.folder import Folder
from pathemb.training.partitioned.listed import Listed
from pathemb.training.partitioned.partitions import Bucket, BucketLayout
from pathemb.training.sampling.channels import Channel, Record, path_channels
from pathemb.training.sampling.pairs import Sampler
from pathemb.training.sampling.paths import sharing

_PAIRS_AT_ONCE = 1 << 15
_SPARE_ROOM = 1.25  # Hubs make the buckets uneven.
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


class _Negatives(NamedTuple):
    """A sampler of negatives, each paired with itself."""

    table: Array
    nodes: int

    def draw(self, seed: int, starts: Array, ends: Array, piece: int = 0, pieces: int = 1) -> None:
        draws.draw_negatives(self.table, self.nodes, seed - 1 - piece, starts)
        ends[:] = starts


class _Part(NamedTuple):
    """A channel's `record`, and where its `pairs` and its `negatives` lie in a hand."""

    record: Record
    pairs: slice
    negatives: slice


class Hand(NamedTuple):
    """What one task has drawn for one bucket. A single array travels faster than many, and takes memory faster."""

    numbers: Array
    parts: list[_Part]

    def lists(self, random: np.random.Generator) -> Iterator[Listed]:
        """For each channel that has pairs. If it got no negatives, its targets stand in for them."""
        for part in self.parts:
            pairs = self.numbers[part.pairs].reshape(-1, 2)
            negatives = self.numbers[part.negatives]
            if len(pairs):
                negatives = negatives if len(negatives) else pairs[:, TARGET].copy()
                yield Listed(part.record, pairs, negatives, _crowding(pairs, random))


class _Pile:
    """An array that grows."""

    def __init__(self, expected: int) -> None:
        self._room = np.empty(expected, np.int32)
        self._taken = 0
        self._length = 0

    @property
    def numbers(self) -> Array:
        return self._room[: self._length]

    def add(self, numbers: Array) -> None:
        end = self._length + len(numbers)
        if end > len(self._room):
            larger = np.empty(2 * end, np.int32)
            larger[: self._length] = self.numbers
            self._room = larger
        self._room[self._length : end] = numbers
        self._length = end

    def take(self) -> slice:
        """Where those lie that have been added since the last call."""
        added = slice(self._taken, self._length)
        self._taken = self._length
        return added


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

    layout: BucketLayout
    buckets: Sequence[Bucket]
    negatives: int

    def deal(self, path: PathWays, count: int, seed: Sequence[int]) -> list[Hand]:
        """Each bucket's hand, from `count` draws along a path."""
        random = np.random.default_rng(seed)
        pair_count = count // len(path.ways)
        negative_count = pair_count * self.negatives // LANES
        expected = len(path.ways) * (2 * pair_count + negative_count) / math.comb(self.layout.partitioning.count, 2)
        piles = [_Pile(round(_SPARE_ROOM * expected)) for _ in self.buckets]

        parts: list[list[_Part]] = [[] for _ in self.buckets]
        for way in path.ways:
            direction = way.channel.direction
            source = self.layout.end(way.source_type)
            target = self.layout.end(way.target_type)
            for number, drawn in self._sorted(direction.sampler, direction.reverse, source, target, pair_count, random):
                piles[number].add(drawn.ravel())
            pairs = [pile.take() for pile in piles]
            sampler = _Negatives(direction.negatives, direction.targets)
            for number, drawn in self._sorted(sampler, False, target, target, negative_count, random):
                piles[number].add(drawn[:, TARGET])
            for own, own_pairs, pile in zip(parts, pairs, piles, strict=True):
                own.append(_Part(way.channel.record, own_pairs, pile.take()))
        return [Hand(pile.numbers, own) for pile, own in zip(piles, parts, strict=True)]

    def _sorted(
        self, sampler: Sampler, reverse: bool, source: End, target: End, count: int, random: np.random.Generator
    ) -> Iterator[tuple[int, Array]]:
        """Draws `count` pairs, a few at a time. Yields a bucket's number, and pairs of its rows that do not last."""
        pieces = count // _PAIRS_AT_ONCE + 1
        starts, ends = np.empty((2, count // pieces), np.int32)
        sources, targets = (ends, starts) if reverse else (starts, ends)
        scratch = np.empty((2, len(starts)), np.int32)
        pairs = np.empty((len(starts), 2), np.int32)
        bounds = np.empty(len(self.buckets) + 2, np.int32)
        seed, *piece_seeds = random.integers(2**62, size=1 + pieces).tolist()
        for piece, piece_seed in enumerate(piece_seeds):
            sampler.draw(seed, starts, ends, piece, pieces)
            sort_into_buckets(sources, targets, source, target, *self._meetings, piece_seed, scratch, pairs, bounds)
            for number, (first, last) in enumerate(pairwise(bounds[:-1].tolist())):
                yield number, pairs[first:last]

    @cached_property
    def _meetings(self) -> tuple[Array, Array]:
        """The `buckets` and the `sides` that `sort_into_buckets` takes."""
        partitions = self.layout.partitioning.count
        numbers = np.full((partitions, partitions), len(self.buckets), np.int32)
        sides = np.zeros_like(numbers)
        for number, (first, second) in enumerate(self.buckets):
            numbers[first, second] = numbers[second, first] = number
            sides[second, first] = 1
        return numbers, sides


def _crowding(pairs: Array, random: np.random.Generator) -> float:
    """The chance that two pairs share a node, at the worse end. A hub has more of its bucket than of the graph."""
    some, others = pairs[random.integers(len(pairs), size=(2, _CROWDING_PROBES))]
    return float((some == others).mean(axis=0).max())
