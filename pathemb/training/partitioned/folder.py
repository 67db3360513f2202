"""The folder that the client and the workers share: the graph's edges, the table's blocks, and the run's state."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys, Relation
from pathemb.history import Parameter, TrainingRecord
from pathemb.storage.files import replacing
from pathemb.storage.records import load_record, save_record
from pathemb.training.partitioned.partitions import Block, Partitioning

_BYTES_AT_ONCE = 16 << 20


def write_array(path: Path, array: Array) -> Path:
    """The file is whole or absent, even if two workers write it at once."""
    with replacing(path) as temporary:
        np.save(temporary, array)
    return path


def map_array(path: Path) -> Array:
    """Reads only the parts that are used. Its memory is free again once the array is gone."""
    try:
        return np.asarray(np.load(path, mmap_mode="c"))
    except OSError as error:
        raise PathembError(f"Cannot read {path}: {error.strerror}. Restore it, or delete its folder.") from error


@dataclass(frozen=True)
class StoredTable:
    """A file for each block. Files are never changed: a step writes a type anew under another of the `labels`."""

    folder: Path
    partitioning: Partitioning
    labels: Mapping[str, str]

    @property
    def width(self) -> int:
        return int(self.read(self.partitioning.blocks[0]).shape[1])

    def relabelled(self, label: str, node_types: Iterable[str] | None = None) -> "StoredTable":
        """The table once the blocks of some types, or of all, have been written anew."""
        changed = dict.fromkeys(self.partitioning.sizes if node_types is None else node_types, label)
        return replace(self, labels={**self.labels, **changed})

    def path(self, block: Block) -> Path:
        type_number = list(self.partitioning.sizes).index(block.node_type)
        return self.folder / f"{self.labels[block.node_type]}.{type_number}.{block.partition}.npy"

    def read(self, block: Block) -> Array:
        return map_array(self.path(block))

    def read_once(self, block: Block, out: Array) -> None:
        """Copies a block, and frees the memory in which the system has cached its file."""
        out[:] = self.read(block)
        if hasattr(os, "posix_fadvise"):
            with self.path(block).open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def write(self, block: Block, vectors: Array) -> None:
        write_array(self.path(block), vectors)

    def take(self, rows: Array) -> Array:
        """A few rows of the whole table, as ``table[rows]`` would give them."""
        vectors = np.empty((*rows.shape, self.width), self.read(self.partitioning.blocks[0]).dtype)
        for node_type, size in self.partitioning.sizes.items():
            nodes = rows - self.partitioning.first_row(node_type)
            is_of_type = (nodes >= 0) & (nodes < size)
            partitions, places = self.partitioning.locate(node_type, nodes[is_of_type])
            found = vectors[is_of_type]
            for block in self.partitioning.blocks_of(node_type):
                is_here = partitions == block.partition
                found[is_here] = self.read(block)[places[is_here]]
            vectors[is_of_type] = found
        return vectors

    def pieces(self) -> Iterator[Array]:
        """The whole table in the order of its rows, a little at a time."""
        for node_type, size in self.partitioning.sizes.items():
            blocks = self.partitioning.blocks_of(node_type)
            places = max(_BYTES_AT_ONCE // (4 * self.width * len(blocks)), 1)
            for first in range(0, -(-size // len(blocks)), places):
                first_node = first * len(blocks)
                piece = np.empty((min(places * len(blocks), size - first_node), self.width), np.float32)
                for block in blocks:
                    nodes = self.partitioning.nodes(block, first, first + places)
                    piece[nodes - first_node] = self.read(block)[first : first + places]
                yield piece


@dataclass
class State:
    """A run between two rounds.

    Attributes:
        job: What decides the result, by the name that a message gives it.
        partitioning: It stays as it is, even if the run resumes on another cluster.
        labels: Those of the table's files. There are none before the first round.
        record: How far it has come. Its chunks are turns.
        parameters: What has been learned beside the table.
        trained: Marks the nodes that have a vector.
        phase: What the next round does.
    """

    job: Mapping[str, str]
    partitioning: Partitioning
    labels: Mapping[str, str]
    record: TrainingRecord
    parameters: Mapping[str, Parameter]
    trained: Array
    phase: Literal["training", "smoothing", "filling"] = "training"


@dataclass(frozen=True)
class Edges:
    """All that a worker needs of a graph."""

    sizes: Mapping[str, int]
    relations: tuple[Relation, ...]


@dataclass(frozen=True)
class Folder:
    """A run's folder, which has the same `path` on every machine."""

    path: Path

    @property
    def state_file(self) -> Path:
        return self.path / "state.pathemb"

    @property
    def edges_file(self) -> Path:
        return self.path / "edges.pathemb"

    def saved_state(self, job: Mapping[str, str], *, overwrite: bool) -> State | None:
        """The state of an earlier run of this job. That of another job is an error, or with `overwrite` is dropped."""
        if not self.state_file.exists():
            if self.path.is_file() or any(self.path.glob("*")):
                raise PathembError(f"{self.path} exists, and is no checkpoint. Move it, or name another model file.")
            return None
        state, _ = load_record(self.state_file, "checkpoint", State)
        if not state.record.chunk:
            return None
        changed = [name for name, value in job.items() if state.job.get(name) != value]
        if changed and not overwrite:
            raise PathembError(
                f"{self.path} was made with another {changed[0]}. Repeat the command that made it, or delete it."
            )
        return None if changed else replace(state, trained=state.trained.copy())

    def create(self, state: State, graph: Graph) -> None:
        """Starts a run in an empty folder."""
        self.remove()
        try:
            self.path.mkdir()
        except OSError as error:
            raise PathembError(f"Cannot make {self.path}: {error.strerror}. Choose another place.") from error
        self.commit(state)
        self.write_edges(graph)

    def commit(self, state: State, *kept: StoredTable) -> None:
        """Ends a round, and deletes the arrays that none of the `kept` tables has."""
        save_record(self.state_file, "checkpoint", state)
        in_use = {table.path(block) for table in kept for block in table.partitioning.blocks}
        for file in set(self.path.glob("[!.]*.npy")) - in_use:
            file.unlink()

    def remove(self) -> None:
        with suppress(OSError):
            self.state_file.unlink()  # First, so that a folder that is half deleted is no checkpoint.
        shutil.rmtree(self.path, ignore_errors=True)

    def write_edges(self, graph: Graph) -> None:
        sizes = {node_type: len(keys) for node_type, keys in graph.nodes.items()}
        save_record(self.edges_file, "graph", Edges(sizes, graph.relations))

    def read_graph(self) -> Graph:
        """The graph with numbers for keys. Its edges stay in the file, unless that is small."""
        edges, _ = load_record(self.edges_file, "graph", Edges)
        return Graph({node_type: Keys(np.arange(size)) for node_type, size in edges.sizes.items()}, edges.relations)
