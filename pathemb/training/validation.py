"""Holding items out so that nothing built from the rest has seen them, and scoring a model on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathemb.arrays import (
    Array,
    Matrix,
    best_first,
    column_counts,
    columns_of,
    compact,
    empty,
    from_cells,
    keep_cells,
    row_counts,
)
from pathemb.chronology import ages
from pathemb.graph import Graph
from pathemb.graph.relation import Relation
from pathemb.machine import ThreadPool
from pathemb.ranking import baselines
from pathemb.ranking.blend import RANDOM_TARGETS, Shortlist, fit_blend
from pathemb.ranking.evidence import Evidence
from pathemb.ranking.explain import reasons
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

    def without(matrix: Matrix, kind: str, rows: Array | None = None) -> Matrix:
        hidden = gone[kind][matrix.indices]
        return keep_cells(matrix, ~(hidden if rows is None else hidden | np.repeat(rows, row_counts(matrix))))

    # An item without targets takes no part in training, so the held-out items' own features can stay where they are.
    is_held = np.isin(np.arange(len(task.items)), labelled[:count])
    rest = replace(task.mapped(without), labels=without(task.labels, task.target_type, is_held))
    # As in a test, only targets and features that training will have seen can count.
    known = column_counts(rest.labels) > 0
    held = replace(held.mapped(without), labels=keep_cells(held.labels, known[held.labels.indices]))
    described = sum(matrix @ (rest.frequency(rest.features[kind]) > 0) for kind, matrix in held.features.items())
    held = held.take(np.flatnonzero((row_counts(held.labels) > 0) & (described > 0)))
    if len(held.items) < _LEAST:
        return None

    def pruned(old: Relation) -> Relation:
        return replace(
            old, matrix=without(old.matrix, old.target, gone[old.source]) if with_edges else empty(*old.matrix.shape)
        )

    graph = replace(graph, relations=tuple(map(pruned, graph.relations)), task=None)
    order = "random" if age is None else "time" if graph.provenance.reading.time else "links"
    return Split(graph, weigh_by_recency(graph, rest, settings), held, order)


def gains(ranker: Ranker, held: Task, crew: ThreadPool) -> Array:
    return rank_gain(ranker.top(held, DEPTH + 1, crew, vectors_only=True), held.labels)


def shortlist_for(ranker: Ranker, held: Task, seed: int, crew: ThreadPool) -> Shortlist:
    """All that `assess` needs from the vectors, which can then make room for the evidence."""
    count, known = len(held.items), np.flatnonzero(np.isfinite(ranker.scanner.bias))
    drawn = np.random.default_rng(seed).choice(known, count * RANDOM_TARGETS)
    random = from_cells(np.repeat(np.arange(count), RANDOM_TARGETS), drawn, None, held.labels.shape)
    queries = ranker.encoder.encode(held.features, count, crew)
    return ranker.shortlist(held.features, queries, compact(random + held.labels), crew)


def assess(split: Split, shortlist: Shortlist, settings: Settings, crew: ThreadPool) -> dict[str, Any]:
    """The model beside the baselines, among all targets, and the blend where it beats the vectors alone."""
    held, evidence, blend = split.held, Evidence(split.graph, split.task), None
    scores = {
        "popularity": baselines.popularity(split.task, held, SHORTLIST),
        "tf-idf": baselines.tfidf(split.graph, split.task, held, SHORTLIST),
        "vectors": (best := keep_cells(shortlist.scores, shortlist.listed)),
    }
    if settings.evidence and settings.objective == "default":
        weights, blended = fit_blend(evidence, shortlist, held.labels, crew)
        if rank_gain(blended, held.labels).mean() > rank_gain(best, held.labels).mean():
            blend = [each.tolist() for each in weights]
            best = scores["vectors and evidence"] = blended
    examples = []
    for row in np.linspace(0, len(held.items) - 1, _EXAMPLES).astype(int):
        found, true = best[[row]], columns_of(held.labels, [row])
        targets = found.indices[best_first(found, 3)[0]]
        names = split.graph.nodes[held.target_type].take(targets)
        whys = reasons(evidence, shortlist.features, 0 * targets + row, targets)
        predicted = [
            {"target": str(name), "true": bool(t in true), "why": why}
            for name, t, why in zip(names, targets, whys, strict=True)
        ]
        examples.append({"item": str(held.items[row]), "predicted": predicted})
    systems = {name: summary(measures(found, held.labels, (10,))) for name, found in scores.items()}
    return {"items": len(held.items), "order": split.order, "systems": systems, "blend": blend, "examples": examples}
