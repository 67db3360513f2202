"""The original program's files of items' features and targets."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from pathemb.plugin import (
    DEFAULT_TYPE,
    File,
    Graph,
    GraphWithTask,
    Keys,
    Links,
    PathembError,
    Task,
    ranges,
    task_from_links,
)
from pathemb_text.numerals import checked_numbers, numbers
from pathemb_text.records import Shape, is_number, read_records, require_fields, values_of
from pathemb_text.scanner import Records, spelled_out

_LINKS = Shape("id node value, or id node:value node:value ...", weighted=True, most_fields=3)


def read_links(path: Path, known: Keys) -> pl.DataFrame:
    return read_records(File(path), _LINKS, lambda records: _links(records, known))


def _links(records: Records, known: Keys) -> pl.DataFrame:
    require_fields(records, _LINKS, 2)
    has_value = is_number(records, 2)
    triples = records.take(has_value)
    links = pl.DataFrame(
        {
            "id": records.words.gather(triples.column(0)),
            "node": records.words.gather(triples.column(1)),
            "value": values_of(triples, 2, "value")[triples.column(2)],
            "line": triples.lines,
        }
    )
    if has_value.all():
        return links
    listed = _listed_links(records.take(~has_value), known, beside_triples=len(triples) > 0)
    return pl.concat([links, listed]).sort("line", maintain_order=True)


def _listed_links(records: Records, known: Keys, *, beside_triples: bool) -> pl.DataFrame:
    """In ``id a:1`` the node is `a`, unless `a:1` is a known name."""
    owners = np.repeat(np.arange(len(records)), records.counts - 1)
    starts = spelled_out(records.starts)
    entries = records.words.gather(records.fields[ranges(starts + 1, starts + records.counts)])
    parts = entries.str.extract_groups(r"^(?<node>.+):(?<value>[^:]+)$").struct.unnest()
    has_value = numbers(parts["value"]).is_not_null() & pl.Series(known.find(entries) < 0)
    # Bare names go one to a line, and in a file of their own: otherwise a value is missing or mistyped.
    lacks_value = ~has_value.to_numpy() & ((records.counts[owners] > 2) | beside_triples)
    if lacks_value.any():
        record = int(owners[np.argmax(lacks_value)])
        texts = records.texts(record)
        cause = f"the value {texts[2]!r} is not a number" if len(texts) == 3 else "a value is missing"
        raise records.error(record, f"{cause}. A line is: {_LINKS.form}")
    values = pl.select(pl.when(has_value).then(parts["value"])).to_series()
    return pl.DataFrame(
        {
            "id": records.words.gather(records.column(0)[owners]),
            "node": parts["node"].zip_with(has_value, entries),
            "value": checked_numbers(values, lambda n: records.place(owners[n]), "value"),
            "line": spelled_out(records.lines)[owners],
        }
    )


def with_task(graph: Graph, feature_file: Path, target_file: Path, types_file: Path | None) -> Graph:
    """Without a file of types, a feature need not be in the network."""
    known = sum(graph.nodes.values(), Keys())
    features = Links(str(feature_file), read_links(feature_file, known))
    targets = Links(str(target_file), read_links(target_file, known))
    _check_known(targets, known, "is not a node of the network. Add it, or remove the line")
    if types_file:
        _check_known(features, known, f"has no type. Add it to {types_file}")
    else:
        graph = graph.with_nodes({DEFAULT_TYPE: (known + Keys(features.rows["node"])).unique()})
    first_target = targets.rows["node"].head(1)
    target_type = next(node_type for node_type, keys in graph.nodes.items() if keys.find(first_target)[0] >= 0)
    _check_known(targets, graph.nodes[target_type], f"is not of the first target's type. Keep to {target_type}")
    if not (targets.rows["value"] > 0).any():
        raise PathembError(f"{target_file} has no label above zero. Mark each item's true targets with 1.")

    items = (Keys(targets.rows["id"]) + Keys(features.rows["id"])).unique()
    listed = task_from_links(graph, items, features, targets, feature_types=list(graph.nodes), target_type=target_type)
    task = replace(
        listed.task,
        features={node_type: matrix for node_type, matrix in listed.task.features.items() if matrix.nnz},
        item_type=_item_type(graph, listed.task),
    )
    return GraphWithTask(graph.nodes, graph.relations, task=task, provenance=graph.provenance)


def _check_known(links: Links, known: Keys, cause: str) -> None:
    is_unknown = known.find(links.rows["node"]) < 0
    if is_unknown.any():
        row = int(np.argmax(is_unknown))
        raise PathembError(f"{links.place(row)}: {links.rows['node'][row]!r} {cause}.")


def _item_type(graph: Graph, task: Task) -> str | None:
    """Ids need not be nodes. Those of the targets' type may match by chance, so the network has to bear them out."""
    for node_type, keys in graph.nodes.items():
        positions = keys.find(task.items)
        is_node = positions >= 0
        if np.mean(is_node) < 0.5:
            continue
        if node_type != task.target_type:
            return node_type
        loops = [relation for relation in graph.relations if relation.source == relation.target == node_type]
        labels = task.labels[is_node]
        in_network = sum(loop.both_ways[positions[is_node]].multiply(labels).count_nonzero() for loop in loops)
        if in_network >= task.labels.nnz / 2:
            return node_type
    return None
