"""The one rule that matches a later source with the graph of a model.

Node types match by name, in any letter case, and keys by `Keys.match`. A relation matches the one of the same name
between the same types, whatever number or date follows that name. Failing that, it matches by its types alone, if
there is only one such relation left on each side. What matches nothing is counted, and what is unclear is refused.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pathemb.arrays import Array, ones_like
from pathemb.errors import PathembError
from pathemb.graph.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.provenance import Field
from pathemb.graph.relation import Relation


def conform(source: Graph, known: Graph) -> Graph:
    """`source` with its node types, keys and relations named as `known` names them, so that they compare as equals."""
    source = _with_known_types(source, known)
    nodes = {name: respelled(keys, known.nodes.get(name)) for name, keys in source.nodes.items()}
    source = replace(source, nodes=nodes)

    groups: dict[tuple[str, str, str], list[Relation]] = {}
    notes = []
    for relation, counterpart in zip(source.relations, _counterparts(source, known), strict=True):
        matched = _as(counterpart, relation, source, known) if counterpart else relation
        groups.setdefault(matched.signature, []).append(matched)
        if matched is not relation:
            notes.append(Field("The source", repr(relation), f"the model's {counterpart!r}", len(relation)))
    provenance = replace(source.provenance, fields=(*source.provenance.fields, *notes))
    return replace(source, relations=tuple(map(union, groups.values())), provenance=provenance)


def respelled(keys: Keys, known: Keys | None) -> Keys:
    """`keys`, in which each one that matches a known key has become that key."""
    if known is None or not len(keys) or keys.series().dtype == known.series().dtype != pl.Object:
        return keys
    dtypes: object = keys.series().dtype, known.series().dtype
    if dtypes == (pl.Int64, pl.String):
        return Keys(keys.texts())
    if dtypes == (pl.String, pl.Int64):
        numbers = keys.series().cast(pl.Int64, strict=False)
        if numbers.cast(pl.String).eq_missing(keys.series()).all():
            return Keys(numbers)
    return Keys([known[place] if place >= 0 else key for key, place in zip(keys, known.match(keys), strict=True)])


def positions(source: Graph, known: Graph, node_type: str) -> Array:
    """For each node of a type in a conformed `source`, its position in `known`, or -1."""
    keys = source.nodes[node_type]
    if node_type not in known.nodes:
        return np.full(len(keys), -1, np.int32)
    return np.arange(len(keys), dtype=np.int32) if keys is known.nodes[node_type] else known.nodes[node_type].find(keys)


def renumbered(relation: Relation, source: Graph, known: Graph) -> Relation:
    """A relation of a conformed `source` over the nodes of `known`, without the edges that reach any other node."""
    shape = len(known.nodes[relation.source]), len(known.nodes[relation.target])
    sources = positions(source, known, relation.source)
    return relation.renumbered(sources, positions(source, known, relation.target), shape)


def union(relations: Sequence[Relation]) -> Relation:
    """The edges of several relations over the same nodes, under the name of the first. Their weights add up."""
    first, *others = relations
    if not others:
        return first
    rows, columns, weights = map(np.concatenate, zip(*(relation.edges() for relation in relations), strict=True))
    times = None
    if any(relation.times is not None for relation in relations):
        parts = [np.full(len(each), np.nan) if each.times is None else each.times for each in relations]
        times = pl.Series(np.concatenate(parts))
    return Relation.from_edges(
        *first.signature, rows, columns, weights, shape=first.matrix.shape, directed=first.directed, times=times
    )


def _with_known_types(source: Graph, known: Graph) -> Graph:
    lacking = {name.lower(): name for name in known.nodes if name not in source.nodes}
    names = {name: name if name in known.nodes else lacking.pop(name.lower(), name) for name in source.nodes}
    return source.with_type_names(names)


def _counterparts(source: Graph, known: Graph) -> list[Relation | None]:
    """For each relation of `source`, the one of `known` that it stands for."""
    known_between = _by_types(known.relations)
    found: dict[Relation, Relation | None] = {}
    for types, relations in _by_types(source.relations).items():
        choices = known_between.get(types, [])
        found |= {relation: _namesake(relation, choices) for relation in relations}
        nameless = [relation for relation in relations if found[relation] is None]
        taken = {found[relation] for relation in relations}
        free = [choice for choice in choices if choice not in taken]
        if len(nameless) == len(free) == 1:
            found[nameless[0]] = free[0]
        elif nameless and free:
            raise PathembError(
                f"The source has {', '.join(map(repr, nameless))} where the model has {', '.join(map(repr, free))}, "
                "and it is unclear which is which. Give each file or relation the name that the model knows."
            )
    return [found[relation] for relation in source.relations]


def _by_types(relations: Sequence[Relation]) -> dict[frozenset[str], list[Relation]]:
    groups: dict[frozenset[str], list[Relation]] = {}
    for relation in relations:
        groups.setdefault(frozenset((relation.source, relation.target)), []).append(relation)
    return groups


def _namesake(relation: Relation, choices: Sequence[Relation]) -> Relation | None:
    """The choice with the relation's name, by the strictest comparison that singles one out."""
    for spelling in (str, str.lower, _stem):
        alike = [choice for choice in choices if spelling(choice.name) == spelling(relation.name)]
        same_way = [choice for choice in alike if choice.source == relation.source]
        if len(same_way or alike) == 1:
            return (same_way or alike)[0]
    return None


def _stem(name: str) -> str:
    """``cites_2024-01`` gives ``cites``. A bare number, as in ``r2``, is a part of the name."""
    return re.sub(r"[\W_]\d[\W_\d]*$", "", name.lower())


def _as(counterpart: Relation, relation: Relation, source: Graph, known: Graph) -> Relation:
    """A relation with the name and the direction of its counterpart."""
    if relation.signature == counterpart.signature:
        return relation
    is_reversed = relation.source != counterpart.source
    if relation.source == relation.target and counterpart.directed:
        edges = ones_like(renumbered(relation, source, known).matrix)
        is_reversed = edges.multiply(counterpart.transposed).nnz > edges.multiply(counterpart.matrix).nnz
    return replace(relation.reversed() if is_reversed else relation, name=counterpart.name)
