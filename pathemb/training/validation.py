"""Holding items out so that nothing built from the rest has seen them, and scoring a model on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathemb.arrays import Array, Matrix, column_counts, kept, row_counts, row_numbers
from pathemb.chronology import ages
from pathemb.graph import Graph
from pathemb.machine import Crew
from pathemb.ranking import baselines
from pathemb.ranking.blend import fit_blend
from pathemb.ranking.explain import predictions
from pathemb.ranking.metrics import DEPTH, measures, rank_gain, summary
from pathemb.ranking.ranker import SHORTLIST, Ranker
from pathemb.settings import Settings
from pathemb.task import Task

_SHARE, _MOST, _LEAST = 0.15, 2000, 20
_EXAMPLES = 3


@dataclass(frozen=True, eq=False)
class Split:
    """`graph` and `task` keep every node's position, but no link of a held-out item. `order` says how it was made."""

    graph: Graph
    task: Task
    held: Task
    order: str


def weigh_by_recency(graph: Graph, task: Task, settings: Settings) -> Task:
    """Later items say more about who is active now."""
    wanted = settings.recency and settings.task_loss == "softmax"
    age = ages(graph, task, use_targets=True) if wanted else None
    return task if age is None else replace(task, weights=np.exp(-np.float32(settings.recency) * age))


def hold_out(graph: Graph, task: Task, settings: Settings, *, with_edges: bool) -> Split | None:
    """The latest items, or random ones where they have no order. None if too few can be scored."""
    labelled = np.random.default_rng(settings.seed).permutation(task.labelled)
    age = ages(graph, task, use_targets=False)
    if age is not None:
        labelled = labelled[np.argsort(age[labelled], kind="stable")]
    count = min(round(len(labelled) * _SHARE), _MOST)
    held = task.take(np.sort(labelled[:count]))
    gone = {kind: np.zeros(len(keys), bool) for kind, keys in graph.nodes.items()}
    if task.item_type:
        nodes = graph.nodes[task.item_type].find(held.items)
        gone[task.item_type][nodes[nodes >= 0]] = True

    def without(matrix: Matrix, kind: str, row_kind: str | None = None) -> Matrix:
        hidden = gone[kind][matrix.indices] | (gone[row_kind][row_numbers(matrix)] if row_kind else False)
        return kept(matrix, ~hidden) if hidden.any() else matrix

    rest = task.take(np.sort(labelled[count:])).mapped(without)
    # As in a test, only targets and features that training will have seen can count.
    known = column_counts(rest.labels) > 0
    held = replace(held.mapped(without), labels=kept(held.labels, known[held.labels.indices]))
    described = sum(matrix @ (column_counts(rest.features[kind]) > 0) for kind, matrix in held.features.items())
    held = held.take(np.flatnonzero((row_counts(held.labels) > 0) & (described > 0)))
    if len(held.items) < _LEAST:
        return None
    relations = graph.relations if with_edges else ()
    relations = tuple(replace(old, matrix=without(old.matrix, old.target, old.source)) for old in relations)
    graph = replace(graph, relations=relations, task=None)
    order = "random" if age is None else "time" if "time" in graph.origin.get("load", {}) else "links"
    return Split(graph, weigh_by_recency(graph, rest, settings), held, order)


def gains(ranker: Ranker, held: Task, crew: Crew) -> Array:
    return rank_gain(ranker.top(held, DEPTH + 1, crew, vectors_only=True), held.labels)


def assess(split: Split, ranker: Ranker, settings: Settings, crew: Crew) -> dict[str, Any]:
    """The model beside the baselines, among all targets, and the blend where it beats the vectors alone."""
    held = split.held
    scores = {
        "popularity": baselines.popularity(split.task, held, SHORTLIST),
        "tf-idf": baselines.tfidf(split.graph, split.task, held, SHORTLIST),
        "vectors": ranker.top(held, SHORTLIST, crew),
    }
    blend = None
    if settings.evidence and settings.objective == "default":
        weights, blended = fit_blend(ranker, held, settings.seed, crew)
        if rank_gain(blended, held.labels).mean() > rank_gain(scores["vectors"], held.labels).mean():
            blend, scores["vectors and evidence"] = weights, blended
    some = held.take(np.linspace(0, len(held.items) - 1, _EXAMPLES).astype(int))
    return {
        "items": len(held.items),
        "order": split.order,
        "systems": {name: summary(measures(found, held.labels, (10,))) for name, found in scores.items()},
        "blend": blend and [weights.tolist() for weights in blend],
        "examples": examples(replace(ranker, blend=blend), some, crew),
    }


def examples(ranker: Ranker, items: Task, crew: Crew) -> list[dict[str, Any]]:
    targets, shown = ranker.graph.nodes[items.target_type], []
    for row, item in enumerate(items.items):
        one = items.take(np.array([row]))
        true = list(targets.take(one.labels.indices))
        best = [
            {"target": str(found.key), "true": found.key in true, "why": found.why}
            for found in predictions(ranker, one, 3, crew)
        ]
        shown.append({"item": str(item), "true": list(map(str, true)), "predicted": best})
    return shown
