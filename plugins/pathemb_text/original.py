"""The original program's network and node types."""

from pathlib import Path

import numpy as np

from pathemb.plugin import (
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    IGNORED,
    Array,
    Field,
    File,
    Graph,
    Keys,
    Provenance,
    Relation,
    Skipped,
    ThreadPool,
)
from pathemb_text.grouping import Rows, first_row, groups, occurring
from pathemb_text.records import Shape, is_number, read_records, require_fields, values_of
from pathemb_text.scanner import Records, Words

EDGES = Shape("source target [weight] [edge_type]", weighted=True, most_fields=4)
_TYPES = Shape("node type", weighted=False, most_fields=2)


class _NodeTypes:
    """For each type, the positions of its nodes among the words."""

    def __init__(self, records: Records) -> None:
        usual = max(int(np.bincount(records.counts).argmax()), 2)
        require_fields(records, _TYPES, usual, usual)
        nodes = records.column(0)
        types = records.column(1)
        type_of = np.zeros(len(records.words), np.int32)
        type_of[nodes[::-1]] = types[::-1]  # Backwards, so that a node's first type stays.
        clashes = type_of[nodes] != types
        if clashes.any():
            record = int(np.argmax(clashes))
            node, node_type = records.texts(record)[:2]
            earlier = records.words[int(type_of[nodes[record]])]
            raise records.error(record, f"{node!r} has the type {node_type} here, and {earlier} above. Rename one.")
        distinct = np.flatnonzero(occurring(nodes, len(records.words)))
        their_types = type_of[distinct]
        self.words = {records.words[int(their_types[first_row(rows)])]: distinct[rows] for rows in groups(their_types)}
        self.path = records.path
        self.skipped = records.skipped
        self.fields = _fields(records, ["node key", "node type"])


def read_network(network: Path, node_types: Path | None) -> Graph:
    words = Words()
    types = read_records(File(node_types), _TYPES, _NodeTypes, words) if node_types else None
    return read_records(File(network), EDGES, lambda records: network_of(records, types), words)


def _fields(records: Records, roles: list[str]) -> tuple[Field, ...]:
    place = str(records.path)
    fields = [Field(place, str(position), role, len(records)) for position, role in enumerate(roles, 1)]
    if longer := np.count_nonzero(records.counts > len(roles)):
        fields.append(Field(place, f"{len(roles) + 1} and later", IGNORED, int(longer)))
    return tuple(fields)


def _edge_roles(records: Records, *, has_types: bool) -> list[str]:
    """What each field of a line is."""
    counts = np.minimum(records.counts[:1000], EDGES.most_fields)
    usual = max((4, 3, 2), key=lambda count: np.count_nonzero(counts == count))
    ends_in_remarks = usual < 4 and records.words.str.starts_with("#").to_numpy()[records.column(usual)].any()
    require_fields(records, EDGES, usual, None if usual == 4 or ends_in_remarks else usual)
    if usual == 3 and has_types and len(records) > 1 and not is_number(records, 2).any():
        return ["source", "target", "relation"]
    return ["source", "target", "weight", "relation"][:usual]


def network_of(records: Records, types: _NodeTypes | None = None) -> Graph:
    roles = _edge_roles(records, has_types=types is not None)
    weight_of = values_of(records, 2, "weight", weights=True) if "weight" in roles else None
    sources = records.column(0)
    targets = records.column(1)
    size = len(records.words)
    members = (
        types.words if types else {DEFAULT_TYPE: np.flatnonzero(occurring(sources, size) | occurring(targets, size))}
    )
    nodes = {node_type: Keys(records.words.gather(words)) for node_type, words in members.items()}
    position = np.empty(size, np.int32)
    for words in members.values():
        position[words] = np.arange(len(words))
    edges = list(_edges_by_relation(records, roles, members, types.path if types else None).items())
    relations: dict[int, Relation] = {}
    zero_weights: list[int] = []

    def build(number: int) -> None:
        (source, name, target), rows = edges[number]
        weights = None if weight_of is None else weight_of[records.column(2)[rows]]
        if weights is not None:
            zero_weights.append(len(weights) - int(np.count_nonzero(weights)))
        shape = len(nodes[source]), len(nodes[target])
        relations[number] = Relation.from_edges(
            source, name, target, position[sources[rows]], position[targets[rows]], weights, shape=shape
        )

    with ThreadPool() as pool:
        pool.run(build, len(edges))
    skipped = [*(types.skipped if types else ()), *records.skipped]
    if any(zero_weights):
        skipped.append(Skipped(str(records.path), "edges of weight 0", sum(zero_weights)))
    fields = (*(types.fields if types else ()), *_fields(records, roles))
    provenance = Provenance(fields=fields, skipped=tuple(skipped))
    return Graph(nodes, tuple(relations[number] for number in range(len(edges))), provenance=provenance)


def _edges_by_relation(
    records: Records, roles: list[str], members: dict[str, Array], types_file: Path | None
) -> dict[tuple[str, str, str], Rows]:
    type_names = list(members)
    untyped = len(type_names)
    type_of = np.full(len(records.words), untyped, np.min_scalar_type(untyped))
    for number, words in enumerate(members.values()):
        type_of[words] = number
    source_types = type_of[records.column(0)]
    target_types = type_of[records.column(1)]
    lacks_type = np.maximum(source_types, target_types) == untyped
    if lacks_type.any():
        record = int(np.argmax(lacks_type))
        source, target = records.texts(record)[:2]
        node = source if source_types[record] == untyped else target
        raise records.error(record, f"the node {node!r} has no type. Add it to {types_file}.")

    names = [records.column(roles.index("relation"))] if "relation" in roles else []
    edges = {}
    types_joined: dict[str, set[str]] = {}
    for rows in groups(source_types, target_types, *names):
        first = first_row(rows)
        name = records.words[int(names[0][first])] if names else DEFAULT_RELATION
        source = type_names[source_types[first]]
        target = type_names[target_types[first]]
        joined = types_joined.setdefault(name, set())
        joined.update((source, target))
        if len(joined) > 2 and name != DEFAULT_RELATION:
            cause = f"the edge type {name!r} joins three node types: {', '.join(sorted(joined))}."
            raise records.error(first, f"{cause} Give each pair of types its own edge type.")
        edges[source, name, target] = rows
    return edges
