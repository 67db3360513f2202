"""The choices that follow from the graph's schema and size, and the task that the settings describe."""

import math

import numpy as np

from pathemb.arrays import row_counts
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.metapath import forwards, parse, pattern
from pathemb.machine import processors
from pathemb.settings import MetaPath, ResolvedSettings, Settings
from pathemb.tasks.building import ask
from pathemb.tasks.task import Task, task_of
from pathemb.training.walks import short_walks, smoothing_rounds, weight_decay


def resolve(graph: Graph, settings: Settings) -> tuple[Task | None, ResolvedSettings]:
    """The task, and the settings with every choice made. Validation may still lower the number of passes."""
    task, settings = _with_task(graph, settings)
    if settings.paths is not None:
        named = (path.model_copy(update={"pattern": pattern(parse(graph, path.pattern))}) for path in settings.paths)
        settings = settings.changed(paths=tuple(named))
    settings = settings.filled(task_loss="hinge" if settings.objective == "original" else "softmax")
    settings = _task_defaults(graph, task, settings) if task else _network_defaults(graph, settings)
    settings = settings.filled(
        threads=processors(), dim=128, samples=network_budget(graph), network_rate=0.025, network_l2=0.0, smoothing=0
    )
    assert settings.network_rate is not None
    settings = settings.filled(path_bias_rate=settings.network_rate / 100)
    resolved = ResolvedSettings(**{name: value for name, value in settings if value is not None})
    if not task and not resolved.active_paths:
        raise PathembError("There is nothing to train: no task, and no path with a weight above zero.")
    return task, resolved


def network_budget(graph: Graph) -> int:
    """A large graph gets fewer samples for each node, and leans more on smoothing."""
    size = graph.node_count + graph.edge_count / 2
    return round(max(min(500 * size, 15e6 + 100 * size, 50e6 + 10 * size), 200_000))


def most_passes(task: Task) -> int:
    """Many items need few passes. Items without features show other targets each time, and go on gaining."""
    return max(min(40 if task.features else 64, 10_000_000 // len(task.labelled)), 4)


def _with_task(graph: Graph, settings: Settings) -> tuple[Task | None, Settings]:
    """The task, and the settings with its hops spelled out."""
    task = task_of(graph)
    if not graph.edge_count and not task:
        raise PathembError("The graph has no edges, so there is nothing to learn from. Check the source and selection.")
    if settings.predict:
        question = ask(graph, settings.predict, settings.features)
        task = question.task()
        settings = settings.changed(predict=pattern(question.path), features=tuple(map(str, question.features)))
    return task, settings


def _task_defaults(graph: Graph, task: Task, settings: Settings) -> Settings:
    _check_learnable(task, settings)
    if settings.smoothing:
        raise PathembError("Smoothing would undo what the task learns. Leave out either the setting or the task.")
    if settings.task_loss == "softmax":
        if not task.features:
            settings = _for_links_alone(task, settings)
        return settings.filled(
            dim=256,
            paths=(),
            samples=max(5 * graph.edge_count, 200_000),  # Beside a task, paths only advise.
            passes=most_passes(task),
            task_negatives=_negatives(task),
            dropout=0.5,
            task_noise_power=0.5,
            network_rate=0.1,
            type_rate=0.02,
            target_bias_rate=0.1,
        )
    rate = ResolvedSettings.model_fields["task_rate"].default if settings.task_rate is None else settings.task_rate
    return settings.filled(
        paths=_each_relation(graph), network_rate=rate, type_rate=rate / 100, target_bias_rate=rate / 100
    )


def _for_links_alone(task: Task, settings: Settings) -> Settings:
    """The more targets there are, the wider the range of scores that tells them apart. A long run takes small steps."""
    temperature = np.clip(0.85 / math.log(1 + task.labels.shape[1]), 0.07, 0.15)
    passes = settings.passes or most_passes(task)
    rate = np.clip(0.1 * math.sqrt(10 / passes), 0.05, 0.1)
    return settings.filled(temperature=round(temperature, 3), task_rate=round(rate, 3), task_noise_power=0.65)


def _check_learnable(task: Task, settings: Settings) -> None:
    has_features = any(task.frequency(matrix).any() for matrix in task.features.values())
    if task.labels.nnz and has_features:
        return
    item = task.item_type or "item"
    remedy = f"Give each {item} some features, for example the words of a property: --text {item}.title"
    if row_counts(task.labels).max(initial=0) < 2:
        raise PathembError(
            f"A {item} has no links to rank its {task.target_type} nodes by: none has a feature or a second target. "
            f"{remedy}"
        )
    if settings.task_loss != "softmax":
        raise PathembError(f"The loss {settings.task_loss} learns from features alone, unlike softmax. {remedy}")


def _negatives(task: Task) -> int:
    """An item's targets share its negatives, so one with many can afford more."""
    wanted = min(32 * task.labels.nnz / len(task.labelled), task.labels.shape[1] / 16)
    return int(np.clip(2 ** round(math.log2(wanted)), 128, 1024))


def _network_defaults(graph: Graph, settings: Settings) -> Settings:
    if settings.objective == "original":
        return settings.filled(paths=_each_relation(graph))
    if settings.paths is not None:
        return settings
    return settings.filled(paths=short_walks(graph), network_l2=weight_decay(graph), smoothing=smoothing_rounds(graph))


def _each_relation(graph: Graph) -> tuple[MetaPath, ...]:
    return tuple(MetaPath(pattern=str(forwards(relation))) for relation in graph.relations)
