"""Roughly what a job will take, so that one that cannot fit is refused before it starts."""

from dataclasses import dataclass

from pathemb.arrays import LINE, width_of
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import parse
from pathemb.machine import free_memory
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.training.partitioned.sizing import cluster_refusal, estimate_cluster

# Seconds that one thread takes for a row of 128 floats, roughly as on the machine of docs/benchmarks.md.
_SAMPLE = 100e-9
_FEATURE = 100e-9
_NEGATIVE = 6e-9
_NEIGHBOUR = 40e-9


@dataclass(frozen=True)
class Estimate:
    """The `bytes` beyond the graph itself, the vectors' part of those, and the time. Validation may stop sooner."""

    bytes: int
    vector_bytes: int
    seconds: float


def estimate(graph: Graph, task: Task | None, settings: ResolvedSettings) -> Estimate:
    """What training on a graph with these settings would take."""
    paths = settings.paths
    width = width_of(settings.dim)
    tables = 2 if any(path.context for path in paths) else 1
    vector_bytes = 4 * width * graph.node_count * tables
    # An exact path has running shares for each hop but its last. Transposed relations take 8 bytes an edge.
    exact = [parse(graph, path.pattern) for path in paths if not path.row_power]
    memory = vector_bytes + sum(4 * len(hop.relation) for hops in exact for hop in hops[:-1])
    memory += 20 * graph.edge_count + 64 * graph.node_count

    seconds = settings.smoothing * 2 * graph.edge_count * _NEIGHBOUR
    if paths or not settings.passes:
        seconds += settings.samples * _SAMPLE
    if task:
        entries = task.labels.nnz + sum(matrix.nnz for matrix in task.features.values())
        memory += 24 * entries
        seconds += settings.passes * (entries * _FEATURE + len(task.items) * settings.task_negatives * _NEGATIVE)
        if settings.validation:
            seconds *= 2 if paths or not settings.passes else 1.25  # Otherwise it goes on from validation.
    return Estimate(memory, vector_bytes, seconds * width / 128 / settings.threads)


def check_memory(graph: Graph, task: Task | None, settings: ResolvedSettings) -> None:
    """Refuse a job that cannot fit, and name a dimension that would."""
    needed = estimate(graph, task, settings)
    free = free_memory()
    if needed.bytes > free:
        room = free - (needed.bytes - needed.vector_bytes)
        dim = int(width_of(settings.dim) * room / needed.vector_bytes) // LINE * LINE
        remedy = f"Use --dim {dim}, or fewer" if dim >= LINE else "Use fewer"
        elsewhere = "" if cluster_refusal(task, settings) else f" {estimate_cluster(graph, task, settings)}"
        raise PathembError(
            f"Training needs about {needed.bytes / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free. "
            f"{remedy} types, relations or paths.{elsewhere}"
        )
