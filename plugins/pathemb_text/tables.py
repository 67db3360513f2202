"""Reading tables as one graph: finding what their columns mean, checking their keys, and saying how they were read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from pathemb.plugin import DEFAULT_RELATION, DEFAULT_TYPE, Field, Graph, Provenance, Selection, unknown
from pathemb_text import advice, conventions, lists
from pathemb_text.builder import GraphBuilder
from pathemb_text.cells import missing_value_marks
from pathemb_text.layout import Layout, from_roles, with_properties, with_weights_and_times
from pathemb_text.naming import NamedTable, TableOptions
from pathemb_text.rows import TableReader
from pathemb_text.table import Table


def read_tables(tables: Mapping[NamedTable, Table], selection: Selection, options: TableOptions) -> Graph:
    layouts = _layouts(tables, selection, options)
    builder = GraphBuilder(selection)
    fields: list[Field] = []
    for table, layout in zip(tables.values(), layouts, strict=True):
        reader = TableReader(table, layout, options, builder)
        reader.read()
        if not layout.is_whole_graph:
            _check_cells(reader, list(tables), selection, options)
        reader.finish({name.lower() for _, name in selection.named})
        fields += reader.fields()
    nodes, relations, properties = builder.build()
    provenance = Provenance(
        key_properties=_key_properties(layouts),
        options=options.to_repeat(),
        fields=tuple(fields),
        skipped=tuple(builder.skipped),
    )
    return Graph(nodes, relations, properties, provenance=provenance)


def _layouts(tables: Mapping[NamedTable, Table], selection: Selection, options: TableOptions) -> list[Layout]:
    layouts = _stated_layouts(tables, options)
    described = {
        (nodes.key.node_type.lower(), name.lower())
        for layout in layouts
        for nodes in layout.nodes
        for name in nodes.properties.values()
    }
    wanted = [pair for pair in selection.named if tuple(map(str.lower, pair)) not in described]
    completed = []
    for table, layout in zip(tables.values(), layouts, strict=True):
        layout = with_weights_and_times(layout, table, selection)
        if not layout.is_whole_graph:
            layout = with_properties(_with_lists(layout, table, options), table, wanted)
        completed.append(layout)
    if selection.weight and not any(edges.weight for layout in completed for edges in layout.edges):
        columns = [column for table in tables.values() for column in table.paths]
        raise unknown("weight column", selection.weight, dict.fromkeys(columns))
    return completed


def _stated_layouts(tables: Mapping[NamedTable, Table], options: TableOptions) -> list[Layout]:
    """What the user, or else each table's own header, says of the keys."""
    layouts: dict[NamedTable, Layout | None] = {}
    for named, table in tables.items():
        if not named.roles:
            layouts[named] = conventions.conventional_layout(table)
        elif table.header and table.header.lacks_a_name and not all(map(str.isdecimal, named.roles)):
            raise advice.short_header_error(list(tables), named, table, options)
        elif set(named.roles.items()) == {("_start", DEFAULT_TYPE), ("_end", DEFAULT_TYPE)} and conventions.apoc(table):
            layouts[named] = conventions.apoc(table)
        else:
            layouts[named] = conventions.with_admin_names(from_roles(table, named), table)

    unnamed = [
        named
        for named, layout in layouts.items()
        if layout and any(edges.name == DEFAULT_RELATION and not edges.relation for edges in layout.edges)
    ]
    has_plain_nodes = any(key.node_type == DEFAULT_TYPE for layout in layouts.values() if layout for key in layout.keys)
    stated = {}
    for named, layout in layouts.items():
        if layout is None and has_plain_nodes:
            layout = conventions.gephi_nodes(tables[named])
        elif layout and named in unnamed and len(unnamed) > 1:  # Several files are several relations.
            layout = replace(layout, edges=tuple(replace(edges, name=named.stem) for edges in layout.edges))
        if layout:
            stated[named] = layout
    if unclear := {named: table for named, table in tables.items() if named not in stated}:
        raise advice.unnamed_columns_error(list(tables), unclear, options)
    return list(stated.values())


def _with_lists(layout: Layout, table: Table, options: TableOptions) -> Layout:
    bracketed = {column.name: lists.BRACKETS for column in table.sample if lists.is_bracketed(column)}
    asked = {column: separator for name, separator in options.split.items() if (column := table.find(name))}
    separators = {**layout.lists, **bracketed, **asked}
    return replace(layout, lists={column: separator for column, separator in separators.items() if separator})


def _check_cells(reader: TableReader, named: list[NamedTable], selection: Selection, options: TableOptions) -> None:
    """Refuses keys and categories that look like lists, and keys such as NULL, unless the user has settled that."""
    table = reader.table
    settled = {table.find(name) for name in options.split} | reader.layout.lists.keys()
    separators = {}
    marks: dict[str, str] = {}
    for column, cells in reader.key_columns:
        if cells.dtype != pl.String:
            continue
        distinct = cells.distinct()
        if column not in settled and not table.is_list(column) and (separator := lists.likely_separator(distinct)):
            separators[column] = separator
        if options.missing is None:
            marks |= dict.fromkeys(missing_value_marks(distinct), column)
    categories = {(node_type.lower(), name.lower()) for node_type, name in selection.categories}
    for nodes in reader.layout.nodes:
        for column, name in nodes.properties.items():
            is_category = (nodes.key.node_type.lower(), name.lower()) in categories
            is_open = is_category and column in table.columns and column not in settled
            if is_open and (separator := advice.likely_separator(table.sample[column])):
                separators[column] = separator
    if separators or marks:
        place = _place_of(table, *next(iter(marks.items()))) if marks else table.name
        raise advice.unclear_keys_error(named, options, place, separators, list(marks))


def _place_of(table: Table, text: str, column: str) -> str:
    if column in table.columns and not table.is_list(column):
        for piece in table.pieces([column]):
            if len(rows := (piece[column].cast(pl.String) == text).arg_true()):
                return table.place(piece, rows[0])
    return table.name


def _key_properties(layouts: Sequence[Layout]) -> dict[str, tuple[str, ...]]:
    """A type's key is called as in its own table, or else as where it is a target."""
    names: dict[str, tuple[str, ...]] = {}
    for layout in layouts:
        for edges in layout.edges:
            is_loop = edges.source.node_type == edges.target.node_type
            if not edges.target.type_column and not edges.target.column.isdecimal():
                names.setdefault(edges.target.node_type, ("key" if is_loop else edges.target.column,))
        for nodes in layout.nodes:
            if not nodes.key.type_column and not nodes.key.column.isdecimal():
                names[nodes.key.node_type] = (nodes.key.column,)
    return names


def check_split_columns(tables: Sequence[Table], names: Sequence[str]) -> None:
    for name in names:
        if not any(table.find(name) for table in tables):
            columns = [column for table in tables for column in table.paths]
            raise unknown("column to split called", name, dict.fromkeys(columns))
