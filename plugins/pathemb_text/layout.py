"""What the columns of a table mean."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace

import polars as pl

from pathemb.plugin import PathembError, Selection
from pathemb_text.naming import RELATION, TYPE, WEIGHT, NamedTable
from pathemb_text.table import Table


@dataclass(frozen=True)
class Key:
    """A column of keys. If `type_column` gives each node's own type, `node_type` stands for all of those.

    Keys of that `node_type` in other columns then have the type that they were given here.
    """

    column: str
    node_type: str
    type_column: str | None = None


@dataclass(frozen=True, eq=False)
class Nodes:
    """The `rows` of a table, or all, that describe nodes. `properties` has the property's name for each column."""

    key: Key
    properties: Mapping[str, str]
    rows: pl.Expr | None = None
    one_row_each: bool = True


@dataclass(frozen=True, eq=False)
class Edges:
    """The `rows` of a table, or all, that are edges of the relation `name`, or of the one in the column `relation`.

    `weight` and `time` are columns too, and so is `direction`, by which the rows were chosen.
    """

    source: Key
    target: Key
    name: str
    relation: str | None = None
    weight: str | None = None
    time: str | None = None
    directed: bool = True
    direction: str | None = None
    rows: pl.Expr | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    """A table's nodes and edges.

    Attributes:
        lists: The separator in each column whose cells hold lists.
        label_separator: The one between a node's labels, if a type column can hold several.
        is_whole_graph: Whether pathemb wrote the table. Keys are then exact, and properties are named Type.property.
    """

    nodes: tuple[Nodes, ...] = ()
    edges: tuple[Edges, ...] = ()
    lists: Mapping[str, str] = field(default_factory=dict)
    label_separator: str | None = None
    is_whole_graph: bool = False

    @property
    def keys(self) -> list[Key]:
        ends = [key for edges in self.edges for key in (edges.source, edges.target)]
        return list(dict.fromkeys([nodes.key for nodes in self.nodes] + ends))

    def roles(self) -> Iterator[tuple[str, str]]:
        """Each column that is used, with a phrase that says how."""
        for key in self.keys:
            yield key.column, "node key" if key.type_column else f"key of {key.node_type}"
            if key.type_column:
                yield key.type_column, "node type"
        for edges in self.edges:
            relation = "the edges" if edges.relation else edges.name
            if edges.relation:
                yield edges.relation, "relation"
            if edges.weight:
                yield edges.weight, f"weight of {relation}"
            if edges.time:
                yield edges.time, f"time of {relation}"
            if edges.direction:
                yield edges.direction, f"direction of {relation}"
        for nodes in self.nodes:
            for column in nodes.properties:
                yield column, "node property" if nodes.key.type_column else f"property of {nodes.key.node_type}"

    def unused(self, table: Table) -> dict[str, str]:
        """The fields with no role that a row has once, each under its own name."""
        used = {column for column, _ in self.roles()}
        return {name: name for name in table.paths if name not in used and not table.is_inside_list(name)}


def node_table(table: Table, key: Key) -> Layout:
    """All other columns are properties."""
    bare = Layout(nodes=(Nodes(key, {}),))
    return Layout(nodes=(Nodes(key, bare.unused(table)),))


def from_roles(table: Table, named: NamedTable) -> Layout:
    """One key column lists nodes. With more, the first links to each of the others."""
    keys: list[Key] = []
    columns: dict[str, str] = {}
    for name, role in named.roles.items():
        column = table.column(name)
        has_twin = any(other == f"{column} ({position})" for position, other in enumerate(table.columns, 1))
        if has_twin and not name.isdecimal():
            raise PathembError(f"{table.name}: two columns are called {column!r}. Name one by its position.")
        if column in (key.column for key in keys):
            raise PathembError(f"{named} names the column {column!r} twice. Give each column one role.")
        if role == TYPE and not keys:
            raise PathembError(f"{named}: {TYPE} gives the types of the key that is named before it. Name one first.")
        if role == TYPE:
            keys[-1] = replace(keys[-1], type_column=column)
        elif role in (RELATION, WEIGHT):
            columns[role] = column
        else:
            keys.append(Key(column, role))
    if len(keys) < 2 and (columns or not keys):
        raise PathembError(f"{named}: edges need two key columns. Give each of them a node type.")
    first, *others = keys
    if not others:
        return node_table(table, first)
    names = [named.stem] if len(others) == 1 else [other.column for other in others]
    edges = [
        Edges(first, other, name, columns.get(RELATION), columns.get(WEIGHT))
        for other, name in zip(others, names, strict=True)
    ]
    return Layout(edges=tuple(edges))


def with_weights_and_times(layout: Layout, table: Table, selection: Selection) -> Layout:
    def find(name: str | None) -> str | None:
        if name is None:
            return None
        # neo4j-admin's headers add the type of the values, as in weight:int.
        with_type = (column for column in table.paths if column.lower().startswith(f"{name.lower()}:"))
        column = table.find(name) or next(with_type, None)
        return None if column in {key.column for key in layout.keys} else column

    def completed(edges: Edges) -> Edges:
        weight = find(selection.weight) or edges.weight
        if weight is None and selection.weight is None:
            weight = find("weight")
        owner = (selection.time or "").rpartition(".")[0]
        if owner.lower() in {key.node_type.lower() for key in layout.keys}:
            return replace(edges, weight=weight)
        # Which relations a column names is not known yet, so the owner of the times may be among them.
        time = selection.edge_time(owner if edges.relation else edges.name)
        return replace(edges, weight=weight, time=find(time))

    return replace(layout, edges=tuple(map(completed, layout.edges)))


def with_properties(layout: Layout, table: Table, named: Collection[tuple[str, str]]) -> Layout:
    """The other columns of an edge table are the edge's, unless they are among the `named` properties of a type.

    But a row with a list of targets is no single edge. It is a record of its first key, and the rest describes that.
    """
    nodes = list(layout.nodes)
    if layout.edges and not layout.nodes:
        source = layout.edges[0].source
        in_lists = {key for key in layout.keys if table.is_list(key.column) or key.column in layout.lists}
        if in_lists and source not in in_lists:
            nodes.append(Nodes(source, layout.unused(table), one_row_each=False))
    for node_type, name in named:
        key = next((key for key in layout.keys if key.node_type.lower() == node_type.lower()), None)
        if key is None:
            continue
        # Beside the key authorships.author.id, the name `orcid` means authorships.author.orcid.
        column = table.find(f"{key.column.rpartition('.')[0]}.{name}") or table.find(name)
        known = {known.lower() for part in nodes if part.key == key for known in part.properties.values()}
        if column and name.lower() not in known:
            nodes.append(Nodes(key, {column: name}, one_row_each=False))
    return replace(layout, nodes=tuple(nodes))
