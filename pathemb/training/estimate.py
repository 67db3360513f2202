"""Roughly what a job will take, so that one that cannot fit is refused before it starts."""

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import parse
from pathemb.machine import free_memory
from pathemb.settings import Settings
from pathemb.table import width_of
from pathemb.task import Task
from pathemb.training.defaults import most_passes

# Seconds that one thread takes for a row of 128 floats, roughly as on the machine of docs/benchmarks.md.
_SAMPLE, _FEATURE, _NOISE_TARGET, _NEIGHBOUR = 100e-9, 100e-9, 6e-9, 40e-9


def estimate(graph: Graph, task: Task | None, settings: Settings) -> dict[str, float]:
    """Bytes beyond the graph itself, and seconds. Validation may stop sooner than this assumes."""
    paths, width = settings.paths or (), width_of(settings.dim or 0)
    vectors = 4 * width * graph.node_count * (1 + any(path.context for path in paths))
    routes = [(path, parse(graph, path.pattern)) for path in paths]
    # An exact path has running shares for each hop but its last. Transposed relations take 8 bytes an edge.
    tables = sum(4 * len(hop.relation) for path, hops in routes if not path.row_power for hop in hops[:-1])
    memory = vectors + tables + 20 * graph.edge_count + 64 * graph.node_count
    seconds = bool(paths or settings.task_loss != "softmax") * (settings.samples or 0) * _SAMPLE
    seconds += (settings.smoothing or 0) * 2 * graph.edge_count * _NEIGHBOUR
    if task:
        entries = task.labels.nnz + sum(matrix.nnz for matrix in task.features.values())
        memory += 24 * entries
        if settings.task_loss == "softmax":
            one_pass = entries * _FEATURE + len(task.items) * settings.task_negatives * _NOISE_TARGET
            seconds += (settings.passes or most_passes(task)) * one_pass
        seconds *= 1 + settings.validation
    return {"bytes": memory, "vector_bytes": vectors, "seconds": seconds * width / 128 / (settings.threads or 1)}


def check_memory(graph: Graph, task: Task | None, settings: Settings) -> None:
    needed, free = estimate(graph, task, settings), free_memory()
    if needed["bytes"] > free:
        room = free - (needed["bytes"] - needed["vector_bytes"])
        dim = int(width_of(settings.dim or 0) * room / needed["vector_bytes"]) // 16 * 16
        remedy = f"Use --dim {dim}, or fewer" if dim >= 16 else "Use fewer"
        raise PathembError(
            f"Training needs about {needed['bytes'] / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free. "
            f"{remedy} types, relations or paths."
        )
