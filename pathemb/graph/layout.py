"""One table holds the vectors of all nodes, type after type."""

from itertools import accumulate

import numpy as np

from pathemb.arrays import Array
from pathemb.graph.graph import Graph


class Layout:
    """Which rows of the table belong to which node type: ``table[layout["Paper"]]`` has the papers' vectors."""

    def __init__(self, graph: Graph) -> None:
        self._starts = [0, *accumulate(map(len, graph.nodes.values()))]
        self.type_numbers = {node_type: number for number, node_type in enumerate(graph.nodes)}
        self.size = self._starts[-1]

    def __getitem__(self, node_type: str) -> slice:
        number = self.type_numbers[node_type]
        return slice(self._starts[number], self._starts[number + 1])


def degrees(graph: Graph) -> Array:
    """The summed weight of each node's edges, by its row."""
    layout = Layout(graph)
    found = np.zeros(layout.size, np.float32)
    for relation in graph.relations:
        found[layout[relation.source]] += relation.matrix.sum(axis=1)
        found[layout[relation.target]] += relation.matrix.sum(axis=0)
    return found
