"""Which partition holds which node, and which partitions meet when.

The nodes of a type go in groups of as many as there are partitions. Each group gives one node to every partition, and a
hash of the group's number says which. So the partitions are of one size, any order in the nodes is spread over all of
them, and finding a node takes arithmetic and no table.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import maximum_bipartite_matching

from pathemb.arrays import Array, Matrix
from pathemb.kernels import partitions as kernels
from pathemb.training.sampling.schedule import tournament

LEAST_BLOCK = 32  # Fewer nodes would be no fair sample of their type's negatives.


@dataclass(frozen=True)
class Block:
    """The nodes of one type in one partition."""

    node_type: str
    partition: int


class Bucket(NamedTuple):
    """Two partitions that are trained together, in the order in which they lie in their table."""

    first: int
    second: int

    def newcomer(self, before: "Bucket") -> int:
        """The partition that the bucket `before` did not have."""
        return self.second if self.first in before else self.first

    def after(self, before: "Bucket") -> "Bucket":
        """In the order in which the partition that it shares with the bucket `before` keeps its side."""
        stays = self.first == before.first or self.second == before.second
        return self if stays else Bucket(self.second, self.first)


@dataclass(frozen=True)
class Partitioning:
    """An even `count` of partitions, for node types of these `sizes`. A small type is one block, in every bucket."""

    sizes: Mapping[str, int]
    count: int

    def count_of(self, node_type: str) -> int:
        """How many blocks a type has."""
        return self.count if self.sizes[node_type] >= LEAST_BLOCK * self.count else 1

    def blocks_of(self, node_type: str) -> list[Block]:
        return [Block(node_type, partition) for partition in range(self.count_of(node_type))]

    @property
    def blocks(self) -> list[Block]:
        return [block for node_type in self.sizes for block in self.blocks_of(node_type)]

    def length(self, block: Block) -> int:
        """How many nodes a block has."""
        full_groups = self.sizes[block.node_type] // self.count_of(block.node_type)
        return full_groups + len(self.nodes(block, full_groups))

    def nodes(self, block: Block, first: int = 0, last: int | None = None) -> Array:
        """The positions among their type of a block's nodes, or of those at its places from `first` up to `last`."""
        size = self.sizes[block.node_type]
        count = self.count_of(block.node_type)
        end = size if last is None else min(last * count, size)
        group_starts = np.arange(first * count, end, count)
        partitions, _ = self.locate(block.node_type, group_starts)
        nodes = group_starts + (block.partition - partitions) % count
        return np.asarray(nodes[nodes < size])

    def first_row(self, node_type: str) -> int:
        """Where a type starts in the whole table."""
        return dict(zip(self.sizes, accumulate(self.sizes.values(), initial=0), strict=False))[node_type]

    def rows(self, block: Block) -> Array:
        """The rows of a block's nodes in the whole table."""
        return self.nodes(block) + self.first_row(block.node_type)

    def locate(self, node_type: str, nodes: Array) -> tuple[Array, Array]:
        """The partition of each of some nodes, and its place in that partition's block."""
        partitions, places = np.empty((2, len(nodes)), np.int32)
        kernels.locate(nodes.astype(np.int32, copy=False), self.count_of(node_type), partitions, places)
        return partitions, places

    def buckets(self, turn: int) -> list[Bucket]:
        """A turn's buckets have each partition once. In ``count - 1`` turns, every two partitions meet."""
        turns = tournament(self.count // 2)
        return [Bucket(*pair) for pair in turns[turn % len(turns)].tolist()]

    def seated(self, turns: range) -> list[list[Bucket]]:
        """The buckets of some turns, in an order in which each seat keeps one of its two partitions for the next."""
        seated = [self.buckets(turns[0])]
        for turn in turns[1:]:
            buckets = self.buckets(turn)
            kept = [[len(set(old) & set(new)) for new in buckets] for old in seated[-1]]
            order = maximum_bipartite_matching(Matrix(kept), perm_type="column")
            seated.append([buckets[number].after(old) for number, old in zip(order, seated[-1], strict=True)])
        return seated


@dataclass(frozen=True)
class BucketLayout:
    """The rows of a bucket's table: its first partition, its second one, and then the small types.

    Every partition has the same rows for a type, so it is one array wherever it goes. A block may leave one unused.
    """

    partitioning: Partitioning

    @cached_property
    def large_types(self) -> list[str]:
        return [name for name in self.partitioning.sizes if self.partitioning.count_of(name) > 1]

    @cached_property
    def small_blocks(self) -> list[Block]:
        return [Block(name, 0) for name in self.partitioning.sizes if name not in self.large_types]

    @cached_property
    def partition_length(self) -> int:
        return sum(map(self._longest_block, self.large_types))

    @cached_property
    def small_length(self) -> int:
        return sum(map(self.partitioning.length, self.small_blocks))

    def blocks_in(self, partition: int) -> list[Block]:
        return [Block(name, partition) for name in self.large_types]

    def rows(self, block: Block) -> slice:
        """Where a block lies in its partition, or among the small types."""
        first = self._first_row(block.node_type)
        return slice(first, first + self.partitioning.length(block))

    def end(self, node_type: str) -> kernels.End:
        first = self._first_row(node_type)
        if node_type in self.large_types:
            return kernels.End(self.partitioning.count, first, self.partition_length)
        return kernels.End(1, 2 * self.partition_length + first, 0)

    def _first_row(self, node_type: str) -> int:
        is_large = node_type in self.large_types
        alike = self.large_types if is_large else [block.node_type for block in self.small_blocks]
        return sum(map(self._longest_block, alike[: alike.index(node_type)]))

    def _longest_block(self, node_type: str) -> int:
        return math.ceil(self.partitioning.sizes[node_type] / self.partitioning.count_of(node_type))
