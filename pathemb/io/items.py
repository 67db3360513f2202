"""Reading items that are listed apart from a graph, with their features and candidates."""

from typing import Any, Protocol, runtime_checkable

import polars as pl

from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.io.registry import open_adapter
from pathemb.tasks.listed import Links, ListedItems, task_from_links
from pathemb.tasks.task import Task


@runtime_checkable
class ReadsLinks(Protocol):
    """An adapter that can read lists of features or candidates."""

    def read_links(self, source: Any, known: Keys) -> pl.DataFrame:
        """The rows of `Links`. `known` has the names of the nodes that they may refer to."""


@runtime_checkable
class KeepsTestItems(Protocol):
    """An adapter whose sources may keep test items apart from their graph."""

    def test_files(self, source: Any) -> tuple[Any, Any] | None:
        """Where the features and the candidates of the test items are."""


def read_items(graph: Graph, task: Task, feature_file: Any, target_file: Any = None) -> ListedItems:
    """The items of the target file or, without one, of the feature file, for the graph and task of a model."""
    features = _read_links(graph, list(task.features), feature_file)
    targets = _read_links(graph, [task.target_type], target_file) if target_file else None
    items = Keys((targets or features).rows["id"]).unique()
    return task_from_links(
        graph,
        items,
        features,
        targets,
        feature_types=list(task.features),
        target_type=task.target_type,
        item_type=task.item_type,
    )


def _read_links(graph: Graph, node_types: list[str], file: Any) -> Links:
    adapter = open_adapter(file, {})
    if not isinstance(adapter, ReadsLinks):
        raise PathembError(f"{file} cannot list features or candidates. Write them as lines of: id node value")
    known = Keys(pl.concat([graph.nodes[node_type].texts() for node_type in node_types])).unique()
    return Links(str(file), adapter.read_links(file, known))
