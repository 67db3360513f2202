"""Tables whose headers say what they hold."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from pathemb.plugin import DEFAULT_RELATION, DEFAULT_TYPE
from pathemb_text.headings import is_numeral, plain
from pathemb_text.layout import Edges, Key, Layout, Nodes, node_table
from pathemb_text.table import Table, exactly

WHOLE_GRAPH = ("source_type", "source", "relation", "target_type", "target")
KONECT_BANNER = re.compile(r"% *(sym|asym|bip) +(\w*(?:weighted|positive|signed|dynamic))\b")
RELATION_NAMES = (
    *("relation", "relationship", "relation_type", "relationship_type", "edge_type", "rel"),
    *("predicate", "metaedge", "interaction", "kind", "type"),
)
_END_NAMES = (
    ("source", "target"),
    ("source_id", "target_id"),
    ("source", "destination"),
    ("src", "dst"),
    ("from", "to"),
    ("fromnodeid", "tonodeid"),
    ("head", "tail"),
    ("subject", "object"),
    ("node1", "node2"),
    ("node_1", "node_2"),
)
_DIRECTIONS = {"directed", "undirected", "mixed", "mutual"}
_ADMIN_COLUMN = re.compile(r"(?P<name>[^:]*):(?P<role>\w+)(?P<list>\[\])?(?:\((?P<space>[^)]*)\))?(?:\{.*\})?")


def end_names(cells: Sequence[str]) -> tuple[str, str] | None:
    """The names of the source and the target, if a header has a usual pair of them."""
    names = set(map(plain, cells))
    return next((pair for pair in _END_NAMES if names.issuperset(pair)), None)


def is_known_header(cells: Sequence[str]) -> bool:
    if any(map(is_numeral, cells)):
        return False
    names = set(cells)
    is_apoc = {"_id", "_labels"} <= names or {"_start", "_end"} <= names
    return is_apoc or bool(end_names(cells)) or bool({"ID", "START_ID"} & _admin_roles(cells).keys())


def conventional_layout(table: Table) -> Layout | None:
    for recognize in (_konect, _whole_graph, apoc, _admin, _source_and_target):
        if layout := recognize(table):
            return layout
    return None


def gephi_nodes(table: Table) -> Layout | None:
    """The table that goes with one of sources and targets."""
    column = table.find("id")
    if column is None:
        return None
    return node_table(table, Key(column, DEFAULT_TYPE, table.find("node_type")))


def _konect(table: Table) -> Layout | None:
    banner = KONECT_BANNER.match(table.banner)
    if banner is None:
        return None
    shape, weights = banner.groups()
    if weights.endswith(("signed", "dynamic")):  # Their edges can be dislikes or removals.
        return None
    source = Key("1", "Left" if shape == "bip" else DEFAULT_TYPE)
    target = Key("2", "Right" if shape == "bip" else DEFAULT_TYPE)
    weight = None if weights == "unweighted" else "3"
    return Layout(edges=(Edges(source, target, DEFAULT_RELATION, weight=weight, directed=shape != "sym"),))


def _whole_graph(table: Table) -> Layout | None:
    """A row with no relation and no target is a node."""
    if not all(map(table.find, WHOLE_GRAPH)):
        return None
    source_type, source, relation, target_type, target = map(table.column, WHOLE_GRAPH)
    is_node = exactly(relation).is_null() & exactly(target).is_null()
    key = Key(source, DEFAULT_TYPE, source_type)
    nodes = Nodes(key, {column: column for column in table.paths if "." in column}, is_node)
    edges = Edges(key, Key(target, DEFAULT_TYPE, target_type), DEFAULT_RELATION, relation, rows=~is_node)
    return Layout((nodes,), (edges,), is_whole_graph=True)


def apoc(table: Table) -> Layout | None:
    """APOC writes the nodes' columns, and then from _start on the relationships'."""
    columns = table.columns
    nodes: tuple[Nodes, ...] = ()
    edges: tuple[Edges, ...] = ()
    if {"_start", "_end"} <= set(columns):
        source, target = (Key(column, DEFAULT_TYPE) for column in ("_start", "_end"))
        edges = (Edges(source, target, DEFAULT_RELATION, table.find("_type"), rows=pl.col("_start").is_not_null()),)
        columns = columns[: columns.index("_start")]
    if {"_id", "_labels"} <= set(columns):
        properties = {column: column for column in columns if column not in ("_id", "_labels")}
        nodes = (Nodes(Key("_id", DEFAULT_TYPE, "_labels"), properties, pl.col("_id").is_not_null()),)
    return Layout(nodes, edges, label_separator=":") if nodes or edges else None


def _admin_roles(columns: Sequence[str]) -> dict[str, re.Match[str]]:
    matches = (_ADMIN_COLUMN.fullmatch(column) for column in columns)
    return {match["role"].upper(): match for match in matches if match}


def _admin(table: Table) -> Layout | None:
    """The files of neo4j-admin import. An ID space names the type of the nodes that have no label."""
    roles = _admin_roles(table.columns)

    def key(role: str) -> Key:
        return Key(roles[role][0], roles[role]["space"] or DEFAULT_TYPE)

    if "START_ID" in roles and "END_ID" in roles:
        return with_admin_names(Layout(edges=(Edges(key("START_ID"), key("END_ID"), DEFAULT_RELATION),)), table)
    if "ID" not in roles:
        return None
    labelled = replace(key("ID"), type_column=roles["LABEL"][0] if "LABEL" in roles else None)
    return with_admin_names(replace(node_table(table, labelled), label_separator=";"), table)


def with_admin_names(layout: Layout, table: Table) -> Layout:
    """In neo4j-admin's headers, :TYPE is the relation, ``size:int`` is the property size, and ``[]`` marks a list."""
    roles = _admin_roles(table.columns)
    if "ID" not in roles and "START_ID" not in roles:
        return layout
    matches = {column: match for column in table.columns if (match := _ADMIN_COLUMN.fullmatch(column))}
    names = {column: "" if match["role"].upper() == "IGNORE" else match["name"] for column, match in matches.items()}

    def renamed(nodes: Nodes) -> Nodes:
        properties = {column: names.get(column, name) for column, name in nodes.properties.items()}
        return replace(nodes, properties={column: name for column, name in properties.items() if name})

    relation = roles["TYPE"][0] if "TYPE" in roles else None
    return replace(
        layout,
        nodes=tuple(map(renamed, layout.nodes)),
        edges=tuple(replace(edges, relation=edges.relation or relation) for edges in layout.edges),
        lists={column: ";" for column, match in matches.items() if match["list"]},
    )


def _source_and_target(table: Table) -> Layout | None:
    """In Gephi's files, the column Type says whether an edge is directed."""
    ends = end_names(list(table.paths))
    if ends is None:
        return None
    source, target = (Key(table.column(name), DEFAULT_TYPE, table.find(f"{name}_type")) for name in ends)
    direction = table.find("type")
    if direction and not set(table.sample[direction].drop_nulls().cast(pl.String).str.to_lowercase()) <= _DIRECTIONS:
        direction = None
    named = (table.find(name) for name in RELATION_NAMES)
    relation = next((column for column in named if column not in (None, direction)), None)
    edges = Edges(source, target, DEFAULT_RELATION, relation, direction=direction)
    if direction is None:
        return Layout(edges=(edges,))
    is_undirected = exactly(direction).cast(pl.String).str.to_lowercase().is_in(["undirected", "mutual"])
    is_undirected = is_undirected.fill_null(False)
    return Layout(edges=(replace(edges, rows=~is_undirected), replace(edges, rows=is_undirected, directed=False)))
