"""One export of a model that predicts a property. Its labels go beside the user's own, which are never touched."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pathemb.plugin import Array, Graph, Model, PathembError, Written, split_property
from pathemb_neo4j.cypher import PREDICTED, escaped, key_of, node_pattern, readable
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.properties import LabelProperties
from pathemb_neo4j.reading.nodes import Nodes
from pathemb_neo4j.values import native
from pathemb_neo4j.writing.destination import check_may_write, check_nodes_match, find_nodes, rows_among
from pathemb_neo4j.writing.options import WriteOptions
from pathemb_neo4j.writing.ownership import Ownership
from pathemb_neo4j.writing.report import Report

_NODES_AT_ONCE = 10_000


class LabelExport:
    """Checks, writes or removes the predictions of the property `spec` of a graph, such as ``Author.area``."""

    def __init__(self, options: WriteOptions, graph: Graph, spec: str) -> None:
        typed, self._known = split_property(spec)
        self._options = options
        self._label = graph.node_type(typed)
        self._properties = LabelProperties(options.stem or self._known)
        self._subject = f"{self._label}.{self._properties.label}"
        if options.predictions:
            raise PathembError(f"A model of a property has no {PREDICTED} relationships. Leave out --predictions.")
        if self._known in self._properties.names:
            raise PathembError(f"The predictions would replace {self._known!r} itself. Choose another --property.")

    def check(self, database: Database, graph: Graph) -> None:
        """Raises before training what `write` would raise after it."""
        self._check(database, graph, self._look(database, graph))

    def write(self, database: Database, model: Model) -> Written:
        """Only what changed is written. A node that has since got a label of its own loses its prediction."""
        properties = self._properties
        predicted = model.predicted_labels()
        values = list(zip(predicted.labels.to_list(), predicted.chances.to_list(), strict=True))
        report = Report()
        with self._options.alone(database, self._subject) as ours:
            ownership = self._look(ours, model.graph)
            self._check(ours, model.graph, ownership)
            nodes = ownership.nodes
            rows = rows_among(predicted.keys, nodes)
            is_predicted = (rows >= 0) & np.array([_is_blank(value) for value in nodes.columns[self._known]])
            changes = self._changes(nodes, {node: values[rows[node]] for node in np.flatnonzero(is_predicted).tolist()})
            leftovers = {name: ownership.ours[name] & ~is_predicted for name in properties.names}

            line = f"{len(changes):,} {self._label} nodes: the properties {properties.label} and {properties.chance}"
            if current := np.count_nonzero(is_predicted) - len(changes):
                line += f"; {current:,} more are up to date"
            report.written.append(line)
            ownership.describe_overwriting(dict.fromkeys(properties.names, is_predicted), report)
            ownership.describe_removal(leftovers, report)
            if not self._options.dry_run:
                self._set(ours, nodes, np.array(list(changes), int), list(changes.values()))
                ownership.remove(ours, leftovers)
        queries = {f"The predicted {self._known} of {self._label} nodes": self._printed_query(nodes)}
        return Written(report.lines(dry_run=self._options.dry_run), queries)

    def remove(self, database: Database, model: Model) -> Written:
        report = Report()
        with self._options.alone(database, self._subject) as ours:
            ownership = self._look(ours, model.graph)
            ownership.describe_removal(ownership.ours, report)
            if not self._options.dry_run:
                ownership.remove(ours, ownership.ours)
        return Written(report.lines(dry_run=self._options.dry_run))

    def _look(self, database: Database, graph: Graph) -> Ownership:
        properties = self._properties
        columns = {name: f"n.{escaped(name)}" for name in (self._known, *properties.names)}
        nodes = find_nodes(database, graph, self._options.keys, columns).get(self._label)
        if nodes is None:
            raise PathembError(f"The database has no {self._label} nodes. Check --database.")
        ours = {}
        theirs = {}
        for name in properties.names:
            stored = zip(nodes.columns[name], nodes.columns[properties.stamp], strict=True)
            ours[name] = np.array([properties.is_ours(name, native(value), stamp) for value, stamp in stored])
            theirs[name] = np.array([value is not None for value in nodes.columns[name]]) & ~ours[name]
        return Ownership(nodes, ours, theirs)

    def _check(self, database: Database, graph: Graph, ownership: Ownership) -> None:
        check_nodes_match(graph, ownership.nodes, self._properties.names)
        if not self._options.overwrite:
            ownership.check_none_is_theirs(self._properties.names)
        check_may_write(database, [ownership.nodes])

    def _changes(self, nodes: Nodes, predictions: Mapping[int, tuple[Any, Any]]) -> dict[int, list[Any]]:
        """The values of all the properties, for each node whose stored ones differ from its label and chance."""
        changes = {}
        for node, (label, chance) in predictions.items():
            new = [label, chance, self._properties.stamp_for(label, chance)]
            if new != [native(nodes.columns[name][node]) for name in self._properties.names]:
                changes[node] = new
        return changes

    def _set(self, database: Database, nodes: Nodes, rows: Array, values: list[list[Any]]) -> None:
        settings = (f"n.{escaped(name)} = $values[i][{number}]" for number, name in enumerate(self._properties.names))
        query = f"{nodes.each('n')} SET {', '.join(settings)}"

        def write_batch(batch: slice) -> None:
            database.run(query, write=True, values=values[batch], **nodes.parameters("n", rows[batch]))

        in_batches(write_batch, len(rows), _NODES_AT_ONCE)

    def _printed_query(self, nodes: Nodes) -> str:
        label = f"n.{readable(self._properties.label)}"
        chance = f"n.{readable(self._properties.chance)}"
        return (
            f"MATCH {node_pattern('n', self._label)} WHERE {label} IS NOT NULL\n"
            f"RETURN {key_of('n', nodes.key)}, {label}, {chance} ORDER BY {chance} DESC LIMIT 25;"
        )


def _is_blank(value: Any) -> bool:
    """Whether a stored value gives its node no label."""
    if isinstance(value, list):
        return all(map(_is_blank, value))
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float) and np.isnan(value))
