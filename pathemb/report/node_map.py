"""What the page's map shows: some nodes' places, their true neighbours, and the ways to colour them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, Matrix, best_first, keep_cells, row_numbers
from pathemb.graph import Graph, Keys
from pathemb.graph.layout import Layout, degrees
from pathemb.labels.model import LabelModel
from pathemb.report.colours import QUIET_COLOUR, colour
from pathemb.report.projection import nearest, project

MOST_POINTS = 20_000
_LEAST_POINTS_OF_A_TYPE = 100
_MOST_COMPARISONS = 2 * 10**10  # For the neighbours of one type's points: about a minute's work.
_NEIGHBOURS = 10
_MOST_GROUPS = 20
_MOST_NODES_OF_A_CATEGORY = 50
NO_GROUP = -1


@dataclass(frozen=True)
class Grouping:
    """A label for nodes of one type. `group_of` has each node's position among `names`, or `NO_GROUP`."""

    title: str
    node_type: str
    names: Sequence[str]
    group_of: Array
    is_task: bool = False


@dataclass(frozen=True)
class MappedType:
    """The nodes of one type. The first have `places` and `neighbours`; the rest are there only as such neighbours."""

    name: str
    colour: str
    keys: list[str]
    names: list[str | None] | None
    places: list[list[float]]
    neighbours: list[list[int]]
    cosines: list[list[float]]


@dataclass(frozen=True)
class Group:
    name: str
    colour: str
    is_remainder: bool = False


@dataclass(frozen=True)
class Colouring:
    """A `Grouping` of the nodes that the page has."""

    title: str
    node_type: str
    groups: list[Group]
    group_of: list[int]
    is_task: bool


@dataclass(frozen=True)
class NodeMap:
    """`node_count` is the number of nodes that have a vector, whether or not they are on the map."""

    types: list[MappedType]
    colourings: list[Colouring]
    node_count: int

    @property
    def coverage(self) -> str:
        shown = sum(len(each.places) for each in self.types)
        if shown == self.node_count:
            return f"The map has all {shown:,} nodes that have a vector."
        return f"The map has {shown:,} of the {self.node_count:,} nodes that have a vector: each type's best linked."


def node_map(
    graph: Graph, vectors_of: Callable[[str], tuple[Keys, Array]], labels: LabelModel | None = None
) -> NodeMap:
    """The map of the best-linked nodes of each type, in proportion to its size."""
    layout = Layout(graph)
    weights = degrees(graph)
    # A label model has vectors for one type only.
    embedded_count = len(labels.chances) if labels else graph.node_count
    types = []
    positions: dict[str, Array] = {}
    mapped_vectors = []
    node_count = 0
    for number, (node_type, all_keys) in enumerate(graph.nodes.items()):
        keys, vectors = vectors_of(node_type)
        if not len(keys) or node_type in graph.anchor_types:  # The keys of anchors mean nothing to people.
            continue
        in_graph = all_keys.find(keys)
        by_weight = np.argsort(-weights[layout[node_type]][in_graph], kind="stable")
        mapped = by_weight[: _share(len(keys), embedded_count)]
        listed, neighbours, cosines = _neighbours(vectors, mapped)
        positions[node_type] = in_graph[listed]
        names = graph.display_names(node_type)
        shown_names = None if names is None else names.gather(positions[node_type]).to_list()
        texts = keys.take(listed).texts().to_list()
        types.append(MappedType(node_type, colour(number), texts, shown_names, [], neighbours, cosines))
        mapped_vectors.append(vectors[mapped])
        node_count += len(keys)
    groupings = [each for each in (*_label_groupings(labels), *_categories(graph)) if each.node_type in positions]
    colourings = [_colouring(grouping, positions[grouping.node_type]) for grouping in groupings]
    return NodeMap(_placed(types, mapped_vectors), colourings, node_count)


def _share(type_size: int, graph_size: int) -> int:
    fair = min(MOST_POINTS * type_size // graph_size, _MOST_COMPARISONS // type_size)
    return max(fair, _LEAST_POINTS_OF_A_TYPE)


def _neighbours(vectors: Array, mapped: Array) -> tuple[Array, list[list[int]], list[list[float]]]:
    """The rows to list, the mapped ones first. For each mapped row, its neighbours' places in that list and cosines."""
    found = nearest(vectors, mapped, _NEIGHBOURS + 1)
    found = keep_cells(found, found.indices != mapped[row_numbers(found)])
    cells, _ = best_first(found, _NEIGHBOURS)
    rows = found.indices[cells]
    listed = np.concatenate([mapped, np.setdiff1d(rows, mapped)])
    place_in_list = np.zeros(len(vectors), np.int32)
    place_in_list[listed] = np.arange(len(listed))
    # Every node has as many neighbours as any other, however small its type.
    neighbours = place_in_list[rows].reshape(len(mapped), -1)
    cosines = found.data[cells].astype(float).round(2).reshape(len(mapped), -1)
    return listed, neighbours.tolist(), cosines.tolist()


def _placed(types: list[MappedType], vectors: list[Array]) -> list[MappedType]:
    if not types:
        return []
    places = project(np.concatenate(vectors)).round(5)
    by_type = np.split(places, np.cumsum([len(each) for each in vectors])[:-1])
    return [replace(each, places=own.tolist()) for each, own in zip(types, by_type, strict=True)]


def _label_groupings(labels: LabelModel | None) -> Iterator[Grouping]:
    """By each node's likeliest label: for all nodes, and for those that had none."""
    if labels is None:
        return
    known = labels.known
    names = [str(label) for label in known.labels]
    likeliest = labels.chances.argmax(axis=1)
    yield Grouping(f"{known.name}, known or predicted", known.node_type, names, likeliest, is_task=True)
    predicted = likeliest.copy()
    predicted[known.nodes] = NO_GROUP
    yield Grouping(f"{known.name}, predicted", known.node_type, names, predicted)


def _categories(graph: Graph) -> Iterator[Grouping]:
    """A small type that others link to, such as the venues of papers, serves as their label."""
    for relation in graph.relations:
        ways = [(relation.source, relation.target, False), (relation.target, relation.source, True)]
        for node_type, category, is_reversed in ways:
            size = len(graph.nodes[category])
            is_small = 2 <= size <= _MOST_NODES_OF_A_CATEGORY and size < len(graph.nodes[node_type])
            if is_small and category not in graph.anchor_types:
                names = graph.nodes[category].texts()
                shown = graph.display_names(category)
                names = names if shown is None else shown.fill_null(names)
                title = f"{category} of {node_type}"
                if sum({each.source, each.target} == {node_type, category} for each in graph.relations) > 1:
                    title += f" ({relation.name})"
                links = relation.transposed if is_reversed else relation.matrix
                yield Grouping(title, node_type, names.to_list(), _heaviest_columns(links))


def _heaviest_columns(links: Matrix) -> Array:
    cells, _ = best_first(links, 1)
    columns = np.full(links.shape[0], NO_GROUP)
    columns[row_numbers(links)[cells]] = links.indices[cells]
    return columns


def _colouring(grouping: Grouping, positions: Array) -> Colouring:
    """The largest groups get a colour each, and the others share one."""
    group_of = grouping.group_of[positions]
    present, sizes = np.unique(group_of[group_of != NO_GROUP], return_counts=True)
    largest = np.sort(present[np.argsort(-sizes, kind="stable")][:_MOST_GROUPS])
    # Where all groups fit, each has the same colour in every colouring.
    numbers = largest if len(grouping.names) <= _MOST_GROUPS else range(len(largest))
    groups = [Group(grouping.names[group], colour(number)) for group, number in zip(largest, numbers, strict=True)]
    if len(present) > len(largest):
        groups.append(Group(f"{len(present) - len(largest):,} others", QUIET_COLOUR, is_remainder=True))
    renumbered = np.full(len(grouping.names), len(largest))
    renumbered[largest] = np.arange(len(largest))
    shown = np.where(group_of == NO_GROUP, NO_GROUP, renumbered[group_of])
    return Colouring(grouping.title, grouping.node_type, groups, shown.tolist(), grouping.is_task)
