"""Refusing a setting that would have no effect on a job, since whoever gave it expects one."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.settings import ResolvedSettings, Settings
from pathemb.tasks.task import Task
from pathemb.training.defaults import resolve


class _Scope(NamedTuple):
    """Some settings, where they apply, and whether the job is such a place."""

    names: str
    where: str
    applies: bool


def check_effects(
    graph: Graph, task: Task | None, settings: ResolvedSettings, given: Mapping[str, Any], *, searches: bool
) -> None:
    """A setting that is `given` the value that it would have anyway is let through, so that a model's can be reused."""
    where_used = {
        name: scope.where
        for scope in _scopes(task, settings, searches=searches)
        for name in scope.names.split()
        if not scope.applies and given.get(name) is not None
    }
    if not where_used:
        return
    others = {name: value for name, value in given.items() if name not in where_used}
    _, without = resolve(graph, Settings(**others).changed(predict=settings.predict, paths=settings.paths))
    for name, where in where_used.items():
        if getattr(settings, name) != getattr(without, name):
            raise PathembError(f"The setting {name} has no effect on this job: it applies only {where}. Leave it out.")


def _scopes(task: Task | None, settings: ResolvedSettings, *, searches: bool) -> Iterator[_Scope]:
    """A later scope's wording wins, so the widest come last."""
    has_paths = searches or bool(settings.active_paths)
    is_softmax = task is not None and settings.task_loss == "softmax"
    is_pairwise = task is not None and not is_softmax
    has_listed = task is not None and task.negatives is not None and task.negatives.nnz > 0
    pairwise = "with a pairwise task_loss (hinge, bpr or logistic)"
    yield _Scope("features", "with predict", bool(settings.predict))
    yield _Scope("samples", f"to meta-paths (--path), and {pairwise}", has_paths or is_pairwise)
    yield _Scope("network_share", f"{pairwise} beside meta-paths", is_pairwise and has_paths)
    yield _Scope(
        "task_base_degree", f"{pairwise} and a task_noise_power", is_pairwise and settings.task_noise_power > 0
    )
    yield _Scope("listed_negative_share", f"{pairwise} and listed false targets", is_pairwise and has_listed)
    yield _Scope("passes task_negatives temperature own_weight recency", "to a task with the softmax loss", is_softmax)
    yield _Scope(
        "negatives network_loss normalize_paths network_rate path_bias_rate scale_rate network_l2",
        "to meta-paths (--path)",
        has_paths,
    )
    yield _Scope(
        "task_loss task_rate task_l2 type_rate target_bias_rate dropout task_noise_power ignore_feature_weights",
        "to a task (--predict)",
        task is not None,
    )
