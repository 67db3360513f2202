"""How many partitions a cluster needs, and what cluster a graph needs."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from pathemb.arrays import Matrix, width_of
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import parse
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.training.objectives.softmax import BATCH

PAIR_BYTES = 11  # With its share of the negatives.
_LEAST_PARTITIONS = 4  # With two, one bucket would be the whole table.
_MOST_PARTITIONS = 128
_LEAST_NODES_PER_SLOT = 256
_LEAST_TURNS = 6  # The learning rate falls only between turns.
_SAMPLES_PER_NODE = 16  # In a turn. Fewer would not pay for moving the node's vector.
_LEAST_SAMPLES = 100_000
_LEAST_SLICE = 2 * BATCH  # The items of one step.
_SLICE_COPIES = 3  # Of its rows, while a slice is trained or merged.

# Dask spills once a worker's memory is 70% full, and stops the worker at 95%. What a task takes must fit in between.
_TASK_SHARE = 0.2
_RESIDENT_SHARE = 0.7
IDLE_BYTES = 300e6  # A worker that has loaded the libraries and the kernels.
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


class Slicing(NamedTuple):
    """How each pass over a task's items is cut up."""

    rounds_per_pass: int
    slices_per_round: int


def cluster_refusal(task: Task | None, settings: ResolvedSettings) -> str | None:
    """Why no cluster can train a job, if that is so."""
    if any(path.context for path in settings.active_paths):
        return "A cluster cannot train context vectors. Leave out either `context` or --scheduler."
    if task and settings.task_loss != "softmax":
        return f"A cluster trains a task only with the softmax loss, not {settings.task_loss}. Leave out --scheduler."
    if task and settings.active_paths:
        return "A cluster cannot train meta-paths beside a task. Leave out either --path or --scheduler."
    return None


def estimate_cluster(graph: Graph, task: Task | None, settings: ResolvedSettings) -> ClusterEstimate:
    """The workers that a job needs. It prints as a sentence or two."""
    if task:
        table = _task_vector_bytes(graph, task, settings)
        least = _least_task_worker_bytes(graph, task, settings)
        held = table  # In the system's cache of the shared files.
    else:
        table = _table_bytes(graph, settings)
        least = _least_worker_bytes(graph, settings)
        # A turn holds the table before and after. A round holds its pairs, and the run all the samplers.
        pairs = PAIR_BYTES * min(settings.samples, 4 * _SAMPLES_PER_NODE * graph.node_count)
        held = 2 * table + pairs + sum(_sampler_bytes(graph, settings))
    total = held / _RESIDENT_SHARE + IDLE_BYTES
    worker = max(min(total, _USUAL_WORKER_BYTES), least)
    copies = 4 if task else 2  # A task's vectors have a draft, and its checkpoint is a file of its own.
    shared = copies * table + 16 * graph.edge_count
    return ClusterEstimate(math.ceil(total / worker), round(worker), round(least), shared)


def partition_count(graph: Graph, settings: ResolvedSettings, slots: int, slot_bytes: int) -> int:
    """The fewest partitions that give each slot a bucket that it can hold. Each one more moves the table more often."""
    busy_slots = min(slots, graph.node_count // _LEAST_NODES_PER_SLOT)
    fewest = min(max(2 * busy_slots, _LEAST_PARTITIONS), _MOST_PARTITIONS)
    counts = range(fewest, _MOST_PARTITIONS, 2)
    return next((count for count in counts if _worker_bytes(graph, settings, count) <= slot_bytes), _MOST_PARTITIONS)


def check_fits(graph: Graph, settings: ResolvedSettings, partitions: int, slot_bytes: int) -> None:
    """Refuse workers that are too small for a job in so many partitions."""
    _check_room(_worker_bytes(graph, settings, partitions), slot_bytes)


def check_task_fits(graph: Graph, task: Task, settings: ResolvedSettings, slot_bytes: int) -> None:
    """Refuse workers that are too small for the least slice of a task."""
    _check_room(_least_task_worker_bytes(graph, task, settings), slot_bytes)


def slicing(graph: Graph, task: Task, settings: ResolvedSettings, slots: int, slot_bytes: int) -> Slicing:
    """A round has a slice for each slot, and is a whole pass if a slot can hold the rows of such a slice.

    Otherwise a round has slices for about as many rows as there are, since it reads and writes all the partitions.
    """
    items = len(task.labelled)
    slices = min(slots, max(items // _LEAST_SLICE, 1), _MOST_PARTITIONS)
    alone = IDLE_BYTES + _task_matrix_bytes(task) + _slice_bytes(graph, task, settings, items / slices)
    if alone <= slot_bytes * _RESIDENT_SHARE:  # No other slice's rows fill its memory.
        return Slicing(1, slices)
    room = slot_bytes * _TASK_SHARE
    in_pass = math.ceil(_SLICE_COPIES * _item_bytes(task, settings) * items / room)
    in_round = math.ceil(_SLICE_COPIES * _task_vector_bytes(graph, task, settings) / room)
    slices = min(slots * math.ceil(min(in_round, in_pass) / slots), _MOST_PARTITIONS, items)
    return Slicing(math.ceil(in_pass / slices), slices)


def _check_room(needed: float, slot_bytes: int) -> None:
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
    matrices = ([hop.relation.matrix for hop in hops] for hops in paths)
    return [sum(_matrix_bytes(each) + 4 * each.nnz + 8 * sum(each.shape) for each in own) for own in matrices]


def _matrix_bytes(matrix: Matrix) -> int:
    """With a number for each of its rows and columns."""
    return int(matrix.data.nbytes + matrix.indices.nbytes + 4 * sum(matrix.shape))


def _worker_bytes(graph: Graph, settings: ResolvedSettings, partitions: int) -> float:
    """The least memory for a slot. Setting up a sampler takes about twice what the sampler keeps."""
    turn_samples = settings.samples / turn_count(graph.node_count, settings.samples, partitions)
    bucket = (_table_bytes(graph, settings) + PAIR_BYTES * turn_samples) * 2 / partitions
    training = 2 * bucket  # Its blocks are read back from disk, and then copied into one table.
    setting_up = 2 * max(_sampler_bytes(graph, settings))
    return max(training / _TASK_SHARE, (IDLE_BYTES + max(training, setting_up)) / _RESIDENT_SHARE)


def _least_worker_bytes(graph: Graph, settings: ResolvedSettings) -> float:
    return _worker_bytes(graph, settings, _MOST_PARTITIONS)


def _item_bytes(task: Task, settings: ResolvedSettings) -> float:
    """The rows that an item touches, on average. A target has two: its own, and what it says of an item."""
    features = sum(matrix.nnz for matrix in task.features.values()) / len(task.items)
    targets = task.labels.nnz / len(task.labelled) + settings.task_negatives / BATCH
    return 4 * width_of(settings.dim) * (1 + features + 2 * targets)


def _slice_bytes(graph: Graph, task: Task, settings: ResolvedSettings, items: float) -> float:
    """What a slice of so many items takes at most. Many items share their rows."""
    return _SLICE_COPIES * min(items * _item_bytes(task, settings), _task_vector_bytes(graph, task, settings))


def _task_vector_bytes(graph: Graph, task: Task, settings: ResolvedSettings) -> int:
    return 4 * width_of(settings.dim) * (graph.node_count + task.labels.shape[1])


def _task_matrix_bytes(task: Task) -> int:
    """A worker maps the task's matrices, and Dask counts their pages."""
    return sum(map(_matrix_bytes, (task.labels, *task.features.values())))


def _least_task_worker_bytes(graph: Graph, task: Task, settings: ResolvedSettings) -> float:
    training = _slice_bytes(graph, task, settings, BATCH)
    return max(training / _TASK_SHARE, (IDLE_BYTES + max(training, _task_matrix_bytes(task))) / _RESIDENT_SHARE)


def _size(count: float) -> str:
    return f"{count / 1e6:,.0f} MB" if count < 10e9 else f"{count / 1e9:,.0f} GB"
