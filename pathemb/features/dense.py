"""Adding numbers, vectors and encoded text to a graph.

Each property is scaled and kept as a `DenseProperty`. It also becomes a relation from each node to its nearest anchors,
and so it is trained like a category. A later source is read with the scaling and the anchors of the first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from pathemb.arrays import Array, Matrix, row_counts
from pathemb.errors import PathembError
from pathemb.features.anchors import fit_anchors, link_to_anchors
from pathemb.features.derived import as_text
from pathemb.features.encoder import Report, SentenceEncoder, open_encoder
from pathemb.features.scaling import MOST_NUMBERS, directions, fit_centre, fit_quantiles, fit_whitening, normal_scores
from pathemb.features.values import Locate, read_numbers, read_vectors
from pathemb.graph import Graph, Keys, Relation
from pathemb.graph.dense import DenseProperty, Role, Space
from pathemb.graph.properties import property_column
from pathemb.graph.provenance import Skipped
from pathemb.threads import ThreadPool

_SAMPLE = 32_768
_ANCHOR_ENDINGS: dict[Role, str] = {"number": "Range", "vector": "Cluster"}
_TEXT_ANCHORS = "Topic"


@dataclass(frozen=True, eq=False)
class _Values:
    """A property's values before scaling, with NaN for what is missing."""

    node_type: str
    name: str
    role: Role
    rows: Array

    @property
    def comparable(self) -> tuple[str | int, ...]:
        """Properties that agree in this share a space: all texts, and embeddings of one name and length."""
        width = self.rows.shape[1]
        if self.role == "text":
            return (self.role,)
        if width > MOST_NUMBERS:
            return self.role, self.name, width
        return self.role, self.node_type, self.name


def add_dense(
    graph: Graph,
    *,
    numbers: Sequence[str] = (),
    vectors: Sequence[str] = (),
    texts: Sequence[str] = (),
    encoder: str | None = None,
    report: Report | None = None,
) -> Graph:
    """The graph with some of its properties as inputs. One that it has already stays as it is.

    Args:
        graph: A graph that was loaded with the properties.
        numbers: Properties with numbers or dates, as in ``Movie.budget``.
        vectors: Properties with lists of numbers.
        texts: Properties with text, which are used only with an encoder.
        encoder: A sentence encoder's name on the model hub, or its folder.
        report: Is told how far the encoding has got.
    """
    asked: list[tuple[Role, Sequence[str]]] = [("number", numbers), ("vector", vectors)]
    if encoder:
        asked.append(("text", texts))
    present = {each.spec.lower() for each in graph.dense}
    groups: dict[tuple[str | int, ...], list[_Values]] = {}
    for role, specs in asked:
        for spec in specs:
            if spec.lower() not in present:
                present.add(spec.lower())
                values = _read(graph, spec, role, encoder, report)
                groups.setdefault(values.comparable, []).append(values)
    for group in groups.values():
        space = _fit_space(graph, group, open_encoder(encoder) if encoder and group[0].role == "text" else None)
        for values in group:
            graph = _attach(graph, values.node_type, values.name, values.role, space, values.rows)
    return graph


def scaled_like(graph: Graph, earlier: Graph, report: Report | None = None) -> Graph:
    """The graph with the dense properties of an `earlier` one, scaled and anchored in the same way.

    A batch of new nodes need not have every node type, and the properties of those that it lacks are left out.
    """
    for fitted in earlier.dense:
        own = next((each for each in graph.dense if each.spec.lower() == fitted.spec.lower()), None)
        if fitted.node_type not in graph.nodes or (own and _is_same(own.space, fitted.space)):
            continue
        _, column = graph.column(fitted.spec)
        rows = _rows_like(fitted, column, _locator(graph, fitted.node_type), report)
        graph = _attach(_detach(graph, own), fitted.node_type, fitted.name, fitted.role, fitted.space, rows)
    return graph


def describe(fitted: DenseProperty, value: object) -> tuple[Array, Matrix]:
    """For one new node's value of a property, a row with its scaled vector and a row with its links to the anchors.

    The value may come in a list of one, as it does from the command line.
    """
    if isinstance(value, list | tuple) and fitted.role != "text" and len(value) == 1:
        is_whole_vector = fitted.role == "vector" and isinstance(value[0], int | float)
        value = value if is_whole_vector else value[0]
    rows = _rows_like(fitted, property_column([value]), lambda _: "the new item", None)
    return _embed(rows, fitted.space)


def _read(graph: Graph, spec: str, role: Role, encoder: str | None, report: Report | None) -> _Values:
    node_type, column = graph.column(spec)
    spec = f"{node_type}.{column.name}"
    if role == "number":
        rows = read_numbers(column, spec, _locator(graph, node_type))
    elif role == "vector":
        rows = read_vectors(column, spec, _locator(graph, node_type))
    else:
        rows = _encoded(open_encoder(str(encoder)), column, report)
    if np.isnan(rows).all():
        raise PathembError(f"No {node_type} node has a value for {spec}. Check the property's name.")
    return _Values(node_type, column.name, role, rows)


def _rows_like(fitted: DenseProperty, column: pl.Series, locate: Locate, report: Report | None) -> Array:
    if fitted.role == "number":
        return read_numbers(column, fitted.spec, locate)
    if fitted.role == "vector":
        return read_vectors(column, fitted.spec, locate, length=fitted.vectors.shape[1])
    encoder = open_encoder(str(fitted.space.encoder))
    if encoder.digest != fitted.space.encoder_digest:
        raise PathembError(
            f"The encoder {encoder.name} has changed since this model was trained, so its vectors would not compare. "
            "Put the earlier files back, or train again."
        )
    return _encoded(encoder, column, report)


def _encoded(encoder: SentenceEncoder, column: pl.Series, report: Report | None) -> Array:
    with ThreadPool() as threads:
        return encoder.encode(as_text(column).str.strip_chars().replace("", None), threads, report)


def _locator(graph: Graph, node_type: str) -> Locate:
    return lambda position: f"the {node_type} {graph.nodes[node_type][position]!r}"


def _fit_space(graph: Graph, group: list[_Values], encoder: SentenceEncoder | None) -> Space:
    first = group[0]
    is_embedding = first.role == "text" or first.rows.shape[1] > MOST_NUMBERS
    sample = np.vstack([_sample(values.rows, is_embedding) for values in group])
    if not len(sample):
        raise PathembError(f"Every vector of {first.node_type}.{first.name} is zero or has a NaN. Fill them in.")

    scaling = fit_centre(sample) if is_embedding else fit_quantiles(sample)
    space = Space(_anchor_type(graph, first), is_embedding, scaling, anchors=np.empty(0))
    if encoder:
        whitening = fit_whitening(directions(sample, scaling))
        space = replace(space, whitening=whitening, encoder=encoder.name, encoder_digest=encoder.digest)
    return replace(space, anchors=fit_anchors(_scaled(sample, space)))


def _sample(rows: Array, is_embedding: bool) -> Array:
    present = np.flatnonzero(_present(rows, is_embedding))
    return rows.take(np.random.default_rng(0).choice(present, min(len(present), _SAMPLE), replace=False), axis=0)


def _present(rows: Array, is_embedding: bool) -> Array:
    """An embedding needs all its numbers and a direction. Other rows count if they have any number."""
    missing = np.isnan(rows)
    return np.asarray(~missing.any(axis=1) & rows.any(axis=1) if is_embedding else ~missing.all(axis=1))


def _scaled(rows: Array, space: Space) -> Array:
    if space.is_embedding:
        return directions(rows, space.scaling, space.whitening)
    return normal_scores(rows, space.scaling)


def _embed(rows: Array, space: Space) -> tuple[Array, Matrix]:
    present = _present(rows, space.is_embedding)
    vectors = _scaled(rows, space)
    vectors[~present] = 0
    return vectors, link_to_anchors(vectors, present, space.anchors)


def _anchor_type(graph: Graph, values: _Values) -> str:
    name = _TEXT_ANCHORS
    if values.role != "text":
        name = values.name[0].upper() + values.name[1:] + _ANCHOR_ENDINGS[values.role]
    while name in graph.nodes:
        name = values.node_type + name
    return name


def _attach(graph: Graph, node_type: str, name: str, role: Role, space: Space, rows: Array) -> Graph:
    vectors, links = _embed(rows, space)
    provenance = graph.provenance
    unusable = int((~np.isnan(rows).all(axis=1) & (row_counts(links) == 0)).sum())
    if unusable:
        skipped = Skipped(f"{node_type}.{name}", "vectors that are all zeros or have a NaN", unusable)
        provenance = replace(provenance, skipped=(*provenance.skipped, skipped))
    return replace(
        graph,
        nodes={**graph.nodes, space.anchor_type: Keys(np.arange(len(space.anchors)))},
        relations=(*graph.relations, Relation(node_type, name, space.anchor_type, links)),
        derived=tuple(dict.fromkeys([*graph.derived, space.anchor_type])),
        provenance=provenance,
        dense=(*graph.dense, DenseProperty(node_type, name, role, space, vectors)),
    )


def _detach(graph: Graph, unwanted: DenseProperty | None) -> Graph:
    if unwanted is None:
        return graph
    signature = unwanted.node_type, unwanted.name, unwanted.anchor_type
    relations = tuple(relation for relation in graph.relations if relation.signature != signature)
    return replace(graph, relations=relations, dense=tuple(each for each in graph.dense if each is not unwanted))


def _is_same(space: Space, other: Space) -> bool:
    return np.array_equal(space.anchors, other.anchors) and np.array_equal(space.scaling, other.scaling)
