"""How many partitions a cluster needs, and what cluster a graph needs."""

import math
from dataclasses import dataclass

from pathemb.arrays import width_of
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import parse
from pathemb.settings import ResolvedSettings

PAIR_BYTES = 11  # With its share of the negatives.
_LEAST_PARTITIONS = 4  # With two, one bucket would be the whole table.
_MOST_PARTITIONS = 128
_LEAST_NODES_PER_SLOT = 256
_LEAST_TURNS = 6  # The learning rate falls only between turns.
_SAMPLES_PER_NODE = 16  # In a turn. Fewer would not pay for moving the node's vector.
_LEAST_SAMPLES = 100_000

# Dask spills once a worker's memory is 70% full, and stops the worker at 95%. What a task takes must fit in between.
_TASK_SHARE = 0.2
_RESIDENT_SHARE = 0.7
_IDLE_BYTES = 300e6  # A worker that has loaded the libraries and the kernels.
_USUAL_WORKER_BYTES = 32e9


@dataclass(frozen=True)
class ClusterEstimate:
    """What a job needs of a cluster, in bytes.

    Attributes:
        workers: So many workers of `worker_bytes` keep all in memory. Fewer spill to their disks, and are slower.
        worker_bytes: A good size for a worker.
        least_worker_bytes: A smaller worker is refused.
        shared_bytes: The room that the run takes beside the model's file, with that file.
    """

    workers: int
    worker_bytes: int
    least_worker_bytes: int
    shared_bytes: int

    def __str__(self) -> str:
        workers = "one worker" if self.workers == 1 else f"{self.workers:,} workers"
        return (
            f"With --scheduler, it needs {workers} of {_size(self.worker_bytes)} and {_size(self.shared_bytes)} of "
            f"shared disk. A single worker of {_size(self.least_worker_bytes)} can do it slowly, by spilling to disk."
        )


def estimate_cluster(graph: Graph, settings: ResolvedSettings) -> ClusterEstimate:
    """The workers that a job without a task needs. It prints as a sentence or two."""
    table = _table_bytes(graph, settings)
    least = _least_worker_bytes(graph, settings)
    # A turn holds the table before and after. A round holds its pairs, and the run all the samplers.
    pairs = PAIR_BYTES * min(settings.samples, 4 * _SAMPLES_PER_NODE * graph.node_count)
    total = (2 * table + pairs + sum(_sampler_bytes(graph, settings))) / _RESIDENT_SHARE + _IDLE_BYTES
    worker = max(min(total, _USUAL_WORKER_BYTES), least)
    return ClusterEstimate(math.ceil(total / worker), round(worker), round(least), 2 * table + 16 * graph.edge_count)


def partition_count(graph: Graph, settings: ResolvedSettings, slots: int, slot_bytes: int) -> int:
    """The fewest partitions that give each slot a bucket that it can hold. Each one more moves the table more often."""
    busy_slots = min(slots, graph.node_count // _LEAST_NODES_PER_SLOT)
    fewest = min(max(2 * busy_slots, _LEAST_PARTITIONS), _MOST_PARTITIONS)
    counts = range(fewest, _MOST_PARTITIONS, 2)
    return next((count for count in counts if _worker_bytes(graph, settings, count) <= slot_bytes), _MOST_PARTITIONS)


def check_fits(graph: Graph, settings: ResolvedSettings, partitions: int, slot_bytes: int) -> None:
    """Refuse workers that are too small for a job in so many partitions."""
    needed = _worker_bytes(graph, settings, partitions)
    if needed > slot_bytes:
        raise PathembError(
            f"The cluster is too small: each thread of a worker needs {_size(needed)}, and the smallest has "
            f"{_size(slot_bytes)}. Start workers with a higher --memory-limit, and with --nthreads 1."
        )


def turn_count(node_count: int, samples: int, partitions: int) -> int:
    """How many turns a run has: whole tournaments, in each of which every two partitions meet."""
    wanted = max(samples / max(_SAMPLES_PER_NODE * node_count, _LEAST_SAMPLES), _LEAST_TURNS)
    return max(round(wanted / (partitions - 1)), 1) * (partitions - 1)


def _table_bytes(graph: Graph, settings: ResolvedSettings) -> int:
    return 4 * width_of(settings.dim) * graph.node_count


def _sampler_bytes(graph: Graph, settings: ResolvedSettings) -> list[int]:
    """What each path's samplers take. They are not partitioned."""
    paths = (parse(graph, path.pattern) for path in settings.active_paths)
    return [sum(12 * len(hop.relation) + 12 * sum(hop.relation.matrix.shape) for hop in hops) for hops in paths]


def _worker_bytes(graph: Graph, settings: ResolvedSettings, partitions: int) -> float:
    """The least memory for a slot. Setting up a sampler takes about twice what the sampler keeps."""
    turn_samples = settings.samples / turn_count(graph.node_count, settings.samples, partitions)
    bucket = (_table_bytes(graph, settings) + PAIR_BYTES * turn_samples) * 2 / partitions
    training = 2 * bucket  # Its blocks are read back from disk, and then copied into one table.
    setting_up = 2 * max(_sampler_bytes(graph, settings))
    return max(training / _TASK_SHARE, (_IDLE_BYTES + max(training, setting_up)) / _RESIDENT_SHARE)


def _least_worker_bytes(graph: Graph, settings: ResolvedSettings) -> float:
    return _worker_bytes(graph, settings, _MOST_PARTITIONS)


def _size(count: float) -> str:
    return f"{count / 1e6:,.0f} MB" if count < 10e9 else f"{count / 1e9:,.0f} GB"
