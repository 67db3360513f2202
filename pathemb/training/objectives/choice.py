"""The objectives of a job, each with its share of the budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from pathemb.graph import Graph
from pathemb.settings import ResolvedSettings
from pathemb.tasks.task import Task
from pathemb.training.objectives.base import Objective
from pathemb.training.objectives.network import NetworkObjective
from pathemb.training.objectives.pairwise import PairwiseObjective
from pathemb.training.objectives.ranking import RankingObjective
from pathemb.training.objectives.softmax import SoftmaxObjective


@dataclass(frozen=True)
class Objectives:
    """`every` objective in the order of training, and the one among them that learns to rank."""

    every: list[Objective]
    ranking: RankingObjective | None


MakeObjectives: TypeAlias = Callable[[Graph, Task | None, ResolvedSettings], Objectives]


def ranking_objective(settings: ResolvedSettings) -> type[RankingObjective]:
    """The objective that the setting `task_loss` names."""
    return SoftmaxObjective if settings.task_loss == "softmax" else PairwiseObjective


def objectives_for(graph: Graph, task: Task | None, settings: ResolvedSettings) -> Objectives:
    """One for the task, if there is one, and then one for all the paths."""
    every: list[Objective] = []
    ranking = None
    network_samples = settings.samples
    if task:
        ranking = ranking_objective(settings)(graph, task, settings)
        network_samples = ranking.network_samples(settings)
        every.append(ranking)
    if settings.active_paths:
        every.append(NetworkObjective(graph.uncached(), settings, network_samples))
    return Objectives(every, ranking)
