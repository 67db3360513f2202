"""Between a user's keys and the ranker's matrices."""

from collections.abc import Hashable, Iterable
from typing import TypeAlias

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, best_first, row_numbers
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.ranking.ranker import Ranker
from pathemb.tasks.exclusions import Filters, excluded_path
from pathemb.tasks.task import Task
from pathemb.threads import ThreadPool

Patterns: TypeAlias = str | Iterable[str]
SomeKeys: TypeAlias = Iterable[Hashable] | None


def filters_of(ranker: Ranker, include_known: bool, exclude: Patterns, only: SomeKeys) -> Filters:
    """The filters of `Model.predict`, checked against the model's graph."""
    question = ranker.question
    paths = (excluded_path(question.graph, text, question.item_type, question.target_type) for text in each(exclude))
    return Filters(include_known, tuple(paths), marked(ranker.graph, question.target_type, only))


def each(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def marked(graph: Graph, node_type: str, keys: SomeKeys) -> Array | None:
    """A mask of the nodes with these keys, or None for no choice. A key that no node has is an error."""
    if keys is None:
        return None
    wanted = Keys([keys] if isinstance(keys, str) else keys).unique()
    if not len(wanted):
        raise PathembError(f"There is no {node_type} to choose among. Name at least one.")
    nodes = graph.nodes[node_type]
    found = nodes.match(graph.spelled(node_type, wanted))
    if found.min() < 0:
        raise nodes.missing(node_type, wanted[int(np.argmin(found))])
    mask = np.zeros(len(nodes), bool)
    mask[found] = True
    return mask


def as_frame(
    ranker: Ranker, items: Task, scores: Matrix, k: int, threads: ThreadPool, *, explain: bool
) -> pl.DataFrame:
    """The result of `Model.predict`."""
    graph = ranker.graph
    cells, places = best_first(scores, k)
    rows = row_numbers(scores)[cells]
    targets = scores.indices[cells]
    columns = [
        items.items.take(rows).series("item"),
        graph.nodes[items.target_type].take(targets).series("target"),
        pl.Series("score", scores.data[cells]),
        pl.Series("rank", places + 1),
    ]
    if explain:
        columns.append(pl.Series("why", ranker.explain(items, rows, targets, threads), pl.String))
    if (names := names_of(graph, items.item_type, items.items)) is not None:
        columns.append(names.gather(rows).alias("item_name"))
    if (names := graph.display_names(items.target_type)) is not None:
        columns.append(names.gather(targets).alias("target_name"))
    return pl.DataFrame(columns)


def names_of(graph: Graph, node_type: str | None, keys: Keys) -> pl.Series | None:
    """The name to show beside each key, null where there is none; or None if the type has no names."""
    names = graph.display_names(node_type) if node_type else None
    if names is None or node_type is None:
        return None
    found = pl.Series(graph.nodes[node_type].match(keys))
    return names.gather(found.set(found < 0, None))


def shown(graph: Graph, node_type: str | None, keys: Keys) -> list[str]:
    """Each key as text, with its name after it if it has one."""
    names = names_of(graph, node_type, keys)
    return list(map(beside, keys.texts(), [None] * len(keys) if names is None else names))


def beside(key: object, name: str | None) -> str:
    return f"{key}  {name}" if name and name != str(key) else str(key)
