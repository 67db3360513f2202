"""The original program's files: a network, node types, and items' features and targets."""

from pathlib import Path

import numpy as np
import polars as pl

from pathemb.plugin import (
    DEFAULT_RELATION,
    DEFAULT_TYPE,
    Array,
    Graph,
    GraphWithTask,
    Keys,
    Matrix,
    PathembError,
    Relation,
    Task,
    ThreadPool,
    check_weights,
    from_cells,
    ranges,
)
from pathemb_text.records import Shape, is_number, mark, read_records, values_of
from pathemb_text.scanner import Records, spelled_out
from pathemb_text.source import checked_numbers, numbers
from pathemb_text.vocabulary import Vocabulary

_EDGES = Shape("source target [weight] [edge_type]", weighted=True, most=4)
_TYPES = Shape("node type", weighted=False, most=2)
_LINKS = Shape("id node value, or id node:value node:value ...", weighted=True, most=3)


def read_graph(network: Path, node_types: Path | None, task_files: tuple[Path, Path] | None) -> Graph:
    known = Vocabulary()
    types = read_records(node_types, _TYPES, _node_types, known) if node_types else None
    graph = read_records(network, _EDGES, lambda records: _network(records, types, node_types), known)
    return _with_task(graph, *task_files, node_types) if task_files else graph


def _require(records: Records, shape: Shape, least: int, most: int | None = None) -> None:
    wrong = (records.counts < least) | (records.counts > (most or np.inf))
    if wrong.any():
        count = records.counts[record := int(np.argmax(wrong))]
        remedy = "Put # before a title" if record == 0 else "Separate the fields by tabs if names have spaces"
        raise records.error(
            record, f"{count} field{'s' * int(count != 1)}, not {least}. {remedy}. A line is: {shape.form}"
        )
    if (empty := records.words.index_of("")) is not None:
        for column in range(least):
            if (missing := records.column(column) == empty).any():
                raise records.error(int(np.argmax(missing)), f"field {column + 1} is empty. A line is: {shape.form}")


def _node_types(records: Records) -> dict[str, Array]:
    """For each type, the positions of its nodes among the words."""
    usual = max(int(np.bincount(records.counts).argmax()), 2)
    _require(records, _TYPES, usual, usual)
    nodes, kinds = records.column(0), records.column(1)
    kind_of = np.zeros(len(records.words), np.int32)
    kind_of[nodes[::-1]] = kinds[::-1]
    if (clash := kind_of[nodes] != kinds).any():
        node, kind = records.texts(record := int(np.argmax(clash)))[:2]
        earlier = records.words[int(kind_of[nodes[record]])]
        raise records.error(record, f"{node!r} has the type {kind} here, and {earlier} above. Rename one.")
    distinct = np.flatnonzero(mark(nodes, len(records.words)))
    return {records.words[int(kind_of[distinct[rows][0]])]: distinct[rows] for rows in _groups(kind_of[distinct])}


def _network(records: Records, types: dict[str, Array] | None, types_file: Path | None) -> Graph:
    usual = max((4, 3, 2), key=lambda count: (np.minimum(records.counts[:1000], 4) == count).sum())
    unweighted = usual == 2 or (
        usual == 3 and len(records) > 1 and types is not None and not is_number(records, 2).any()
    )
    remarks = usual < 4 and records.words.str.starts_with("#").to_numpy()[records.column(usual)].any()
    _require(records, _EDGES, usual, None if usual == 4 or remarks else usual)
    weights = None if unweighted else values_of(records, 2, "weight", weights=True)
    sources, targets, amounts = map(records.column, range(3))

    if types is None:
        named = mark(sources, len(records.words)) | mark(targets, len(records.words))
        types = {DEFAULT_TYPE: np.flatnonzero(named)}
    nodes = {kind: Keys(records.words.gather(words)) for kind, words in types.items()}
    kind_of = np.full(len(records.words), len(types), np.min_scalar_type(len(types)))
    position = np.empty(len(records.words), np.int32)
    for number, words in enumerate(types.values()):
        kind_of[words], position[words] = number, np.arange(len(words))
    end_kinds = kind_of[sources], kind_of[targets]
    if (untyped := np.maximum(*end_kinds) == len(types)).any():
        record = int(np.argmax(untyped))
        name = records.texts(record)[int(end_kinds[0][record] < len(types))]
        raise records.error(record, f"the node {name!r} has no type. Add it to {types_file}.")

    kinds, groups, joined = list(nodes), [], dict[str, set[str]]()
    name_column = usual - 1 if usual == 4 or (usual == 3 and unweighted) else None
    for edges in _groups(*end_kinds, *([records.column(name_column)] if name_column else [])):
        first = int(edges.start if isinstance(edges, slice) else edges[0])
        name = DEFAULT_RELATION if name_column is None else records.texts(first)[name_column]
        source, target = kinds[kind_of[sources[first]]], kinds[kind_of[targets[first]]]
        joined.setdefault(name, set()).update((source, target))
        if len(joined[name]) > 2 and name != DEFAULT_RELATION:
            cause = f"the edge type {name!r} joins three node types: {', '.join(sorted(joined[name]))}."
            raise records.error(first, f"{cause} Give each pair of types its own edge type.")
        groups.append((source, name, target, edges))

    def build(number: int) -> None:
        source, name, target, edges = groups[number]
        values = None if weights is None else weights[amounts[edges]]
        ends = position[sources[edges]], position[targets[edges]], values
        relations[number] = Relation.from_edges(
            source, name, target, *ends, shape=(len(nodes[source]), len(nodes[target]))
        )

    relations: dict[int, Relation] = {}
    with ThreadPool() as crew:
        crew.run(build, len(groups))
    return Graph(nodes, tuple(relations[number] for number in range(len(groups))))


def _groups(*columns: Array) -> list[Array | slice]:
    """The positions of each distinct row, in order of first appearance. Most files keep equal rows together."""
    changes = np.logical_or.reduce([column[1:] != column[:-1] for column in columns])
    bounds = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(columns[0])]])
    runs = pl.DataFrame({str(n): column[bounds[:-1]] for n, column in enumerate(columns)})
    groups = runs.with_columns(start=bounds[:-1], end=bounds[1:]).group_by(runs.columns, maintain_order=True)
    return [
        slice(*some.select("start", "end").row(0))
        if len(some) == 1
        else ranges(some["start"].to_numpy(), some["end"].to_numpy())
        for _, some in groups
    ]


def read_links(path: Path, known: Keys) -> pl.DataFrame:
    return read_records(path, _LINKS, lambda records: _links(records, known))


def _links(records: Records, known: Keys) -> pl.DataFrame:
    """In ``id a:1`` the node is `a`, unless `a:1` is a known name."""
    _require(records, _LINKS, 2)
    triple, words = is_number(records, 2), records.words
    plain, rest = records.take(triple), records.take(~triple)
    columns = {"id": words.gather(plain.column(0)), "node": words.gather(plain.column(1))}
    links = pl.DataFrame(columns | {"value": values_of(plain, 2, "value")[plain.column(2)], "line": plain.lines})
    if not len(rest):
        return links
    owners = np.repeat(np.arange(len(rest)), rest.counts - 1)
    starts = spelled_out(rest.starts)
    places = ranges(starts + 1, starts + rest.counts)
    entries = words.gather(rest.fields[places])
    parts = entries.str.extract_groups(r"^(?<node>.+):(?<value>[^:]+)$").struct.unnest()
    valued = numbers(parts["value"]).is_not_null() & pl.Series(known.find(entries) < 0)
    # Bare names go one to a line, and in a file of their own: otherwise a value is missing or mistyped.
    bare = ~valued.to_numpy() & ((rest.counts[owners] > 2) | (len(plain) > 0))
    if bare.any():
        record = int(owners[np.argmax(bare)])
        texts = rest.texts(record)
        cause = f"the value {texts[2]!r} is not a number" if len(texts) == 3 else "a value is missing"
        raise rest.error(record, f"{cause}. A line is: {_LINKS.form}")
    texts_of_values = pl.select(pl.when(valued).then(parts["value"])).to_series()
    values = checked_numbers(texts_of_values, lambda n: rest.place(owners[n]), "value")
    columns = {"id": words.gather(rest.column(0)[owners]), "node": parts["node"].zip_with(valued, entries)}
    return pl.concat([links, pl.DataFrame(columns | {"value": values, "line": spelled_out(rest.lines)[owners]})]).sort(
        "line", maintain_order=True
    )


def _with_task(graph: Graph, feature_file: Path, target_file: Path, types_file: Path | None) -> Graph:
    known = sum(graph.nodes.values(), Keys())
    features, targets = read_links(feature_file, known), read_links(target_file, known)
    check_weights(features["value"].to_numpy(), lambda n: f"{feature_file}, line {features['line'][n]}")
    _check_known(targets, known, target_file, "is not a node of the network. Add it, or remove the line")
    if types_file:
        _check_known(features, known, feature_file, f"has no type. Add it to {types_file}")
    else:
        graph = graph.with_nodes({DEFAULT_TYPE: (known + Keys(features["node"])).unique()})
    items = (Keys(targets["id"]) + Keys(features["id"])).unique()

    def matrix(links: pl.DataFrame, kind: str, values: Array) -> Matrix:
        columns = graph.nodes[kind].find(links["node"])
        rows, used = items.find(links["id"]), columns >= 0
        return from_cells(rows[used], columns[used], values[used], (len(items), len(graph.nodes[kind])))

    target_type = next(kind for kind, keys in graph.nodes.items() if keys.find(targets["node"].head(1))[0] >= 0)
    _check_known(
        targets,
        graph.nodes[target_type],
        target_file,
        f"is not of the first target's type. Keep to {target_type}",
    )
    labels = targets["value"].to_numpy()
    if not (labels > 0).any():
        raise PathembError(f"{target_file} has no label above zero. Mark each item's true targets with 1.")
    true = matrix(targets, target_type, labels > 0)
    false = matrix(targets, target_type, np.where(labels == 0, 1, np.maximum(-labels, 0)))
    by_type = {kind: matrix(features, kind, features["value"].to_numpy()) for kind in graph.nodes}
    used = {kind: found for kind, found in by_type.items() if found.nnz}
    task = Task(items, used, target_type, true, false, _item_type(graph, items, target_type, true))
    return GraphWithTask(graph.nodes, graph.relations, task=task)


def _check_known(links: pl.DataFrame, known: Keys, path: Path, cause: str) -> None:
    if (missing := known.find(links["node"]) < 0).any():
        line, node = links.select("line", "node").row(int(np.argmax(missing)))
        raise PathembError(f"{path}, line {line}: {node!r} {cause}.")


def _item_type(graph: Graph, items: Keys, target_type: str, labels: Matrix) -> str | None:
    """Ids need not be nodes. Those of the targets' type may match by chance, so the network has to bear them out."""
    for kind, keys in graph.nodes.items():
        found = keys.find(items)
        if np.mean(found >= 0) < 0.5:
            continue
        if kind != target_type:
            return kind
        loops = [old.both_ways[found[found >= 0]] for old in graph.relations if old.source == old.target == kind]
        if sum(links.multiply(labels[found >= 0]).count_nonzero() for links in loops) >= labels.nnz / 2:
            return kind
    return None
