"""Smoothing and filling on a table in partitions. They take the steps of `training.smoothing`, a block at a time.

A block's neighbours lie in every partition, so its task goes through their files one after another. The types take
turns, as on one machine, and each sees what those before it have become.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pathemb.arrays import Array, Matrix, aligned, compact, row_numbers
from pathemb.features.pooling import add_neighbours
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.graph.metapath import hops_from
from pathemb.threads import ThreadPool
from pathemb.training import smoothing
from pathemb.training.neighbours import doubts, weighted_edges
from pathemb.training.partitioned.cluster import Cluster, Lazy, places
from pathemb.training.partitioned.folder import Folder, StoredTable, map_array, write_array
from pathemb.training.partitioned.memory import reusing_memory
from pathemb.training.partitioned.partitions import Block, Partitioning

_ROWS_AT_ONCE = 1024


class Links(NamedTuple):
    """A block's edges along one hop to the type `end`, in order of the partition that they lead to.

    Attributes:
        starts, ends: The places of each edge's two nodes in their blocks.
        bounds: Where the edges to each partition lie.
    """

    end: str
    starts: Array
    ends: Array
    weights: Array
    bounds: Array

    @classmethod
    def of(cls, matrix: Matrix, end: str, partitioning: Partitioning) -> "Links":
        """From the block's rows of the hop's matrix."""
        partitions, ends = partitioning.locate(end, matrix.indices)
        order = np.argsort(partitions.astype(np.uint8), kind="stable")
        bounds = np.searchsorted(partitions[order], np.arange(partitioning.count_of(end) + 1))
        return cls(end, row_numbers(matrix)[order], ends[order], matrix.data[order], bounds)

    def to(self, partition: int, shape: tuple[int, int]) -> Matrix:
        """The edges to one partition, as a matrix between the two blocks."""
        edges = slice(*self.bounds[partition : partition + 2])
        indptr = np.zeros(shape[0] + 1, np.int32)
        np.cumsum(np.bincount(self.starts[edges], minlength=shape[0]), out=indptr[1:])
        return Matrix((self.weights[edges], self.ends[edges], indptr), shape=shape)


@dataclass(frozen=True)
class BlockSteps:
    """The tasks that run on workers. They read the blocks of `table`, and the file that marks the `trained` nodes.

    A task that is given the table `after` writes its block there.
    """

    table: StoredTable
    trained: Path
    threads: int

    def averaged(self, block: Block, links: Sequence[Links], factors: Path) -> Array:
        """The block's vectors, moved towards their neighbours'."""
        sums, _ = self._neighbour_sums(block, links, map_array(factors))
        return self._by_rows(smoothing.mixed, sums, self.table.read(block), sums)

    def total(self, block: Block, vectors: Array | None) -> Array:
        """The sum of the trained ones among a block's `vectors`. If they are None, they are those of the table."""
        vectors = self.table.read(block) if vectors is None else vectors
        return np.asarray(np.einsum("i,ij->j", self._is_trained(block).astype(np.float32), vectors))

    def centre(self, block: Block, vectors: Array | None, total: Array, count: int, after: StoredTable) -> None:
        def centre(some: Array, trained: Array) -> Array:
            return smoothing.centred(some, trained, total, count)

        vectors = self.table.read(block) if vectors is None else vectors
        after.write(block, self._by_rows(centre, np.empty_like(vectors), vectors, self._is_trained(block)))

    def finish(self, block: Block, signs: StoredTable, doubts: Path, after: StoredTable) -> None:
        def finish(some: Array, own_signs: Array, doubt: Array) -> Array:
            return smoothing.moved_aside(smoothing.with_detail(some, own_signs), doubt)

        vectors = self.table.read(block)
        doubt = map_array(doubts)[self.table.partitioning.rows(block)]
        after.write(block, self._by_rows(finish, np.empty_like(vectors), vectors, signs.read(block), doubt))

    def fill(self, block: Block, links: Sequence[Links], after: StoredTable) -> Array:
        """Gives each untrained node the mean of its trained neighbours. Returns the rows of those that have some."""
        vectors = self.table.read(block)
        sums, weights = self._neighbour_sums(block, links, map_array(self.trained))
        is_filled = (weights > 0) & ~self._is_trained(block)
        np.divide(sums, weights[:, None], out=vectors, where=is_filled[:, None])
        after.write(block, vectors)
        return np.asarray(self.table.partitioning.rows(block)[is_filled])

    def _is_trained(self, block: Block) -> Array:
        return np.asarray(map_array(self.trained)[self.table.partitioning.rows(block)])

    def _neighbour_sums(self, block: Block, links: Sequence[Links], factors: Array) -> tuple[Array, Array]:
        """The weighted sum of each node's neighbours, and the sum of the weights. Each row has one of the `factors`."""
        partitioning = self.table.partitioning
        sums = aligned(*self.table.read(block).shape)
        weights = np.zeros(len(sums), np.float32)
        with ThreadPool(self.threads) as threads:
            for hop in links:
                for other in partitioning.blocks_of(hop.end):
                    other_factors = factors[partitioning.rows(other)].astype(np.float32)
                    edges = hop.to(other.partition, (len(sums), len(other_factors)))
                    weights += edges @ other_factors
                    add_neighbours(edges, other_factors, self.table.read(other), sums, threads)
        return sums, weights

    def _by_rows(self, step: Callable[..., Array], out: Array, *inputs: Array) -> Array:
        """Applies a step to a few rows at a time, so that its temporary arrays stay small."""

        def apply(start: int, end: int) -> None:
            out[start:end] = step(*(each[start:end] for each in inputs))

        with reusing_memory(), ThreadPool(self.threads) as threads:
            threads.split(apply, len(out), _ROWS_AT_ONCE)
        return out


class NeighbourRounds:
    """Starts the tasks from the client. Each block's edges stay on the cluster for as long as this lives.

    Every method takes the table, and returns it as it is afterwards. Filling marks its nodes in `trained`.
    """

    def __init__(self, cluster: Cluster, folder: Folder, graph: Graph, trained: Array, threads: int) -> None:
        self._cluster = cluster
        self._folder = folder
        self._graph = graph
        self._trained = trained
        self._threads = threads
        self._links: dict[tuple[str, bool], dict[Block, list[Lazy]]] = {}

    def begin(self, table: StoredTable, signs: StoredTable) -> StoredTable:
        """Centres the vectors, and writes their `signs`."""
        after = table.relabelled("centred")
        for node_type in self._graph.nodes:
            blocks = table.partitioning.blocks_of(node_type)
            self._cluster.compute(self._start_centring(dict.fromkeys(blocks), table, after))
        self._cluster.compute(
            [self._cluster.submit(_write_signs, after, signs, each) for each in after.partitioning.blocks]
        )
        return after

    def average(self, table: StoredTable, signs: StoredTable, label: str) -> StoredTable:
        """One round of smoothing."""
        factors = write_array(self._folder.path / "factors.npy", smoothing.neighbour_factors(self._graph))
        for node_type in self._graph.nodes:
            links = self._links_of(table.partitioning, node_type, signs)
            after = table.relabelled(label, [node_type])
            self._cluster.compute(self._start_centring(self._start_averaging(table, links, factors), table, after))
            table = after
        return table

    def finish(self, table: StoredTable, signs: StoredTable) -> StoredTable:
        """Adds the `signs` back, and moves the nodes with few edges aside."""
        doubt = write_array(self._folder.path / "doubts.npy", doubts(self._graph))
        steps = self._steps(table)
        after = table.relabelled("smoothed")
        blocks = table.partitioning.blocks
        self._cluster.compute([self._cluster.submit(steps.finish, block, signs, doubt, after) for block in blocks])
        return after

    def fill(self, table: StoredTable, node_type: str, label: str) -> StoredTable:
        """Gives each untrained node of a type the mean of its neighbours that are trained."""
        steps = self._steps(table)
        after = table.relabelled(label, [node_type])
        links = self._links_of(table.partitioning, node_type)
        (filled,) = self._cluster.compute([self._cluster.submit(steps.fill, *each, after) for each in links.items()])
        self._trained[np.concatenate(filled)] = True
        return after

    def _steps(self, table: StoredTable) -> BlockSteps:
        """A name is never used for two contents, since another machine may still have the first in its cache."""
        path = self._folder.path / f"trained{np.count_nonzero(self._trained)}.npy"
        return BlockSteps(table, path if path.exists() else write_array(path, self._trained), self._threads)

    def _start_averaging(
        self, table: StoredTable, links: Mapping[Block, Sequence[Lazy]], factors: Path
    ) -> dict[Block, Lazy]:
        steps = self._steps(table)
        return {
            block: self._cluster.submit(steps.averaged, block, own, factors, place=place)
            for (block, own), place in zip(links.items(), places(len(links)), strict=True)
        }

    def _start_centring(self, made: Mapping[Block, Lazy | None], table: StoredTable, after: StoredTable) -> list[Lazy]:
        """Writes all blocks of one type about their common mean. One that has not been `made` anew is the table's."""
        cluster = self._cluster
        steps = self._steps(table)
        total = cluster.submit(sum, [cluster.submit(steps.total, block, vectors) for block, vectors in made.items()])
        count = np.count_nonzero(self._trained[Layout(self._graph)[next(iter(made)).node_type]])
        return [cluster.submit(steps.centre, block, vectors, total, count, after) for block, vectors in made.items()]

    def _links_of(
        self, partitioning: Partitioning, node_type: str, signs: StoredTable | None = None
    ) -> dict[Block, list[Lazy]]:
        """Each block's edges along each hop. Given the `signs`, they are weighted for smoothing."""
        key = node_type, signs is not None
        if key not in self._links:
            blocks = partitioning.blocks_of(node_type)
            self._links[key] = {block: [] for block in blocks}
            for number, _ in enumerate(hops_from(self._graph, node_type)):
                cut = self._cluster.submit(_cut_hop, self._folder, partitioning, node_type, number, signs)
                for block, links in zip(blocks, self._cluster.parts_of(cut, len(blocks)), strict=True):
                    self._links[key][block].append(links)
        return self._links[key]


def _cut_hop(
    folder: Folder, partitioning: Partitioning, node_type: str, number: int, signs: StoredTable | None
) -> list[Links]:
    """The edges of each block of a type, along the hop with this `number`."""
    graph = folder.read_graph()
    layout = Layout(graph)
    hops = list(hops_from(graph, node_type))
    hop = hops[number]
    matrix = hop.matrix
    if signs and len(hops) > 1:
        factors = smoothing.neighbour_factors(graph)[layout[hop.end]]
        matrix = weighted_edges(hop, factors, lambda nodes: signs.take(layout[node_type].start + nodes))
    blocks = partitioning.blocks_of(node_type)
    return [Links.of(compact(matrix[partitioning.nodes(block)]), hop.end, partitioning) for block in blocks]


def _write_signs(table: StoredTable, signs: StoredTable, block: Block) -> None:
    signs.write(block, smoothing.signs_of(table.read(block)))
