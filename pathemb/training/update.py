"""Letting new nodes and edges join a model, so that its old vectors stay where they are."""

import math
from dataclasses import replace

import numpy as np

from pathemb.arrays import Array
from pathemb.graph import Graph
from pathemb.graph.layout import Layout, degrees
from pathemb.model import Model
from pathemb.tasks.task import Task
from pathemb.training.objectives.ranking import RankingObjective
from pathemb.training.smoothing import fill, neighbour_means
from pathemb.training.start import FromModel, old_rows
from pathemb.training.trainer import Trainer

_GENTLER = 0.1


class Joining(FromModel):
    """As `FromModel`, with the work cut down to what changed."""

    smooths = False

    def initialise(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> None:
        known = self.copy_into(graph, trainer, ranking)
        now = degrees(graph)
        then = np.where(known, degrees(self.old.graph)[old_rows(graph, self.old.graph)], 0)
        share = min(2 * float(np.abs(now - then).sum() / max(now.sum(), 1e-30)), 1)
        budget = ranking.samples if ranking else 0
        for objective in trainer.objectives:
            objective.samples = 0 if trainer.settings.smoothing else math.ceil(share * objective.samples)
        trainer.pace = _GENTLER
        if ranking and ranking.trains_in_passes:
            changed = _changed_items(self.old, graph, ranking.task)
            ranking.focus(changed + np.float32(max(changed.mean(), 1e-9)))
            ranking.samples = min(2 * int(changed.sum()) * trainer.settings.passes, budget)
        else:
            novelty = np.abs(now - then) / np.maximum(np.maximum(now, then), 1e-30)
            for node_type in graph.nodes:
                touched = np.flatnonzero((known & (novelty > 0))[Layout(graph)[node_type]])
                rows, means = neighbour_means(graph, trainer.table, known, node_type, touched, trainer.threads)
                trainer.table[rows] += novelty[rows, None] * (means - trainer.table[rows])
            fill(graph, trainer.table, known, trainer.threads)
            trainer.trained |= known
        trainer.initialise(known)

    def finish(self, model: Model) -> Model:
        return replace(model, lineage=self.old.lineage, method=model.method or self.old.method)


def _changed_items(old: Model, graph: Graph, task: Task) -> Array:
    if old.task is None:
        return np.ones(len(task.items), bool)
    marks = np.random.default_rng(0).random((2, old.graph.node_count + 1))

    def sums(task: Task, layout: Layout, marks: Array) -> Array:
        features = sum(matrix @ marks[0, layout[name]] for name, matrix in task.features.items())
        return np.asarray(features + task.labels @ marks[1, layout[task.target_type]])

    found = old.task.items.match(task.items)
    now = sums(task, Layout(graph), marks[:, old_rows(graph, old.graph)])
    then = sums(old.task, Layout(old.graph), marks)[found]
    return np.asarray(((found < 0) | ~np.isclose(now, then, rtol=1e-12, atol=0)) & (task.item_weights > 0))
