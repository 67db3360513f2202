"""The choices that follow from the graph's schema and size, and the task that the settings describe."""

from itertools import combinations_with_replacement

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import Hops, forwards, hops_from, parse, pattern
from pathemb.machine import processors
from pathemb.predict import build_task, feature_hops, target_hop
from pathemb.settings import MetaPath, Settings
from pathemb.task import Task

_MOST_CROSSED = 4


def resolve(graph: Graph, settings: Settings) -> tuple[Task | None, Settings]:
    """The task, and the settings with every choice made but the number of passes, which validation may make."""
    if not graph.edge_count and not graph.task:
        raise PathembError("The graph has no edges, so there is nothing to learn from. Check the source and selection.")
    task = graph.task
    if settings.predict is not None:
        target = target_hop(graph, settings.predict)
        features = feature_hops(graph, target, settings.features)
        task = build_task(graph, target, features)
        settings = settings.changed(predict=str(target), features=tuple(map(str, features)))
    if task and not (task.labels.nnz and any(task.frequency(matrix).any() for matrix in task.features.values())):
        raise PathembError("No item of the task has both a target and a feature, so there is nothing to learn from.")
    if settings.paths is not None:
        named = (path.model_copy(update={"pattern": pattern(parse(graph, path.pattern))}) for path in settings.paths)
        settings = settings.changed(paths=tuple(named))

    original = settings.objective == "original"
    settings = settings.filled(threads=processors(), task_loss="hinge" if original else "softmax")
    softmax = settings.task_loss == "softmax"
    one_hop = tuple(MetaPath(pattern=str(forwards(relation))) for relation in graph.relations)
    if task and softmax:
        samples = path_budget(graph)
        settings = settings.filled(dim=256, paths=(), samples=samples, dropout=0.5, task_noise_power=0.5)
        settings = settings.filled(network_rate=0.1, type_rate=0.02, target_bias_rate=0.1)
    elif task:
        slow = settings.task_rate / 100
        settings = settings.filled(paths=one_hop, network_rate=settings.task_rate, dropout=0.0, task_noise_power=0.0)
        settings = settings.filled(type_rate=slow, target_bias_rate=slow)
    elif original:
        settings = settings.filled(paths=one_hop)
    elif settings.paths is None:
        # The fewer edges a node has, the more its vector needs holding back.
        l2 = round(0.05 * min(graph.node_count / graph.edge_count, 1) ** 0.5, 4)
        settings = settings.filled(paths=short_walks(graph), network_l2=l2, smoothing=smoothing_rounds(graph))
    if task and settings.smoothing:
        raise PathembError("Smoothing would undo what the task learns. Leave out either the setting or the task.")
    if not task and not any(path.weight for path in settings.paths or ()):
        raise PathembError("There is nothing to train: no task, and no path with a weight above zero.")
    settings = settings.filled(dim=128, samples=network_budget(graph), network_rate=0.025, network_l2=0.0, smoothing=0)
    return task, settings.filled(path_bias_rate=(settings.network_rate or 0) / 100)


def short_walks(graph: Graph) -> tuple[MetaPath, ...]:
    """Two steps of a random walk through each type, and one step along each relation within a type.

    Through a type with many relations, walks only go there and back, or their number would grow with the square.
    """
    walks: list[tuple[Hops, float]] = []
    for kind in graph.nodes:
        hops = list(hops_from(graph, kind))
        pairs = combinations_with_replacement(hops, 2) if len(hops) <= _MOST_CROSSED else zip(hops, hops, strict=True)
        walks += [((a.reversed(), b), 1 + (a is not b)) for a, b in pairs]
        walks += [((hop,), 1) for hop in hops if hop.either_way]
    # A relation of a few edges needs few samples.
    shares = (
        min(1, 10 * min(len(hop.relation) for hop in hops) * len(graph.relations) / graph.edge_count)
        for hops, _ in walks
    )
    return tuple(
        MetaPath(pattern=pattern(hops), weight=count * share, row_power=1)
        for (hops, count), share in zip(walks, shares, strict=True)
    )


def network_budget(graph: Graph) -> int:
    """A large graph gets fewer samples for each node, and leans more on smoothing."""
    size = graph.node_count + graph.edge_count / 2
    return round(max(min(500 * size, 15e6 + 100 * size, 50e6 + 10 * size), 200_000))


def path_budget(graph: Graph) -> int:
    """Beside a task, paths only advise."""
    return max(5 * graph.edge_count, 200_000)


def smoothing_rounds(graph: Graph) -> int:
    """A sparse graph needs many rounds to gather as much from around each node as a dense one does in two."""
    return max(min(round(64 * graph.node_count / graph.edge_count), 64), 2)


def most_passes(task: Task) -> int:
    return max(min(40, 10_000_000 // len(task.labelled)), 4)
