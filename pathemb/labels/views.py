"""Views: what a node sees at the end of one meta-path.

A view is a matrix with a row for each node of the labelled type: the mean, over the path, of what the nodes at its end
are or have. That matrix can be far larger than the graph, so it is never formed. It is kept as a chain of factors, one
for each hop, and a few columns of scores are passed along the chain.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from pathemb.arrays import Array, Matrix, row_means
from pathemb.graph import Graph
from pathemb.graph.dense import DenseProperty
from pathemb.graph.metapath import Hop, Hops
from pathemb.labels.paths import Path

Subject = Literal["nodes", "labels", "values"]

_LEAST_LANDMARKS = 128
_MOST_LANDMARKS = 512
_KERNEL_CELLS = 2**24  # Nodes times landmarks, which a large graph may exceed.
_ROWS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False)
class Chain:
    """A product of matrices that is applied a factor at a time."""

    factors: tuple[Matrix | Array, ...]

    @property
    def width(self) -> int:
        return int(self.factors[-1].shape[1])

    def pool(self, columns: Array) -> Array:
        """product @ columns"""
        for factor in reversed(self.factors):
            columns = factor @ columns
        return columns

    def spread(self, columns: Array) -> Array:
        """product.T @ columns"""
        for factor in self.factors:
            columns = factor.T @ columns
        return columns

    def rows(self, nodes: Array) -> Chain:
        return Chain((self.factors[0][nodes], *self.factors[1:]))


@dataclass(frozen=True, eq=False)
class View:
    """One source of evidence about a node's labels.

    Attributes:
        hops: The path. It has no hops where a node looks at itself.
        subject: What is seen at its end: which `nodes` are there, their known `labels`, or their property's `values`.
        chain: A factor for each hop, and then the values if those are what is seen.
        reach: Whether each node sees anything.
        properties: The names of the properties whose values are seen.
    """

    hops: Hops
    subject: Subject
    chain: Chain
    reach: Array
    properties: tuple[str, ...] = ()

    @property
    def is_own(self) -> bool:
        """Whether it shows only a node's own features: its properties, and its links to nodes of other types."""
        if not self.hops:
            return True
        return self.subject == "nodes" and len(self.hops) == 1 and self.hops[0].start != self.hops[0].end


def build_views(graph: Graph, node_type: str, paths: list[Path], random: np.random.Generator) -> list[View]:
    """The views of a type's own properties, and of everything at the end of each path."""

    @cache
    def means(hop: Hop) -> Matrix:
        return row_means(hop.matrix)

    views = list(_own_views([each for each in graph.dense if each.node_type == node_type], random))
    for path in paths:
        steps = tuple(map(means, path.hops))
        last = path.hops[-1]
        views.append(View(path.hops, "nodes", Chain(steps), path.reach))
        if last.end == node_type:
            views.append(View(path.hops, "labels", Chain(steps), path.reach))
        for each in graph.dense:
            if each.node_type == last.end:
                views.append(View(path.hops, "values", Chain((*steps, each.vectors)), path.reach, (each.name,)))
    return views


def _own_views(properties: list[DenseProperty], random: np.random.Generator) -> Iterator[View]:
    for each in properties:
        yield View((), "values", Chain((each.vectors,)), _has_values(each.vectors), (each.name,))
    numbers = [each for each in properties if not each.is_embedding]
    if numbers:
        points = np.hstack([each.vectors for each in numbers])
        names = tuple(each.name for each in numbers)
        yield View((), "values", Chain((_kernel_features(points, random),)), _has_values(points), names)


def _has_values(vectors: Array) -> Array:
    return np.asarray(vectors.any(axis=1))


def _kernel_features(points: Array, random: np.random.Generator) -> Array:
    """Features on which a linear model can learn curves and interactions of numbers.

    They are Nyström's approximation (Williams and Seeger, 2001) to a Gaussian kernel.
    """
    wanted = np.clip(_KERNEL_CELLS // len(points), _LEAST_LANDMARKS, _MOST_LANDMARKS)
    landmarks = random.choice(points, min(wanted, len(points)), replace=False)

    def kernel(some: Array) -> Array:
        squared_distances = np.square(some).sum(axis=1)[:, None] + np.square(landmarks).sum(axis=1)
        squared_distances -= 2 * some @ landmarks.T
        return np.asarray(np.exp(-squared_distances / points.shape[1]))

    values, directions = np.linalg.eigh(kernel(landmarks))
    whitening = directions / np.sqrt(np.abs(values) + 1e-3)
    features = np.empty((len(points), len(landmarks)), np.float32)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        features[rows] = kernel(points[rows]) @ whitening
    return features
