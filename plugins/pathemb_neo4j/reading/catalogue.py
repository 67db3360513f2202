"""Which labels a database has, by which key each goes, and which of its labels is a node's type."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import polars as pl
from neo4j.exceptions import Neo4jError

from pathemb.plugin import Array, Keys, Skipped, check_keys, choose
from pathemb_neo4j.cypher import CLAIM, UNLABELLED, node_pattern
from pathemb_neo4j.database import Database, is_forbidden
from pathemb_neo4j.properties import STAMP_ENDING
from pathemb_neo4j.reading.nodes import Nodes, read_nodes

Key = tuple[str, ...]

SAMPLE = 1000
_LIKELY_KEYS = ("id", "key", "uid", "uuid", "doi", "uri")
_MOSTLY = 0.75


class Catalogue:
    """The labels and their keys. `skipped` gathers the nodes that `read` left out of a label.

    Args:
        database: The database.
        keys: The user's choice of key for some labels.
        earlier_keys: The labels and keys of an earlier read, in order. Labels that have gone since are passed over.
    """

    def __init__(self, database: Database, keys: Mapping[str, Key], earlier_keys: Mapping[str, Key]) -> None:
        self._database = database
        in_use = database.value("CALL db.labels() YIELD label RETURN collect(label)")
        self.labels: list[str] = sorted(label for label in in_use if label != CLAIM)
        self.skipped: list[Skipped] = []
        self._constraints = _unique_constraints(database)
        self._earlier_labels = [label for label in earlier_keys if label in self.labels]
        self._chosen = {label: key for label, key in earlier_keys.items() if key}
        self._chosen |= {self.label(typed): key for typed, key in keys.items()}

    def label(self, typed: str) -> str:
        """The label that the user means, which may be in another letter case."""
        return typed if typed == UNLABELLED else choose("label", typed, self.labels)

    def read(self, labels: Sequence[str] | None, columns: Mapping[str, Mapping[str, str]]) -> dict[str, Nodes]:
        """The nodes of some labels, or of all, with each label's `columns`. A node with several goes to the first."""

        def read_label(label: str) -> Nodes:
            return self._read(label, columns.get(label, {}))

        with ThreadPoolExecutor(2) as pool:  # One label's lists are unpacked while the server fetches the next one's.
            found = list(pool.map(read_label, self.labels if labels is None else labels))
        typed = self._give_each_node_one_type(self._by_precedence(found) if labels is None else found)
        others = self._node_count() - sum(map(len, typed))
        if others > 0 and labels is None:
            typed.append(read_label(UNLABELLED))
        elif others > 0:
            self.skipped.append(Skipped("The database", "nodes without a chosen label", others))
        for nodes in typed:
            if nodes.label in self._chosen:
                remedy = f"Choose a property that tells them apart: --key {nodes.label}.property"
                check_keys(nodes.label, nodes.keys, remedy)
        return {nodes.label: nodes for nodes in typed if len(nodes)}

    def property_names(self, label: str, *, sample_only: bool = False) -> list[str]:
        limit = f"WITH n LIMIT {SAMPLE}" if sample_only else ""
        query = f"MATCH {node_pattern('n', label)} {limit} UNWIND keys(n) AS name RETURN collect(DISTINCT name)"
        return sorted(self._database.value(query))

    def _node_count(self) -> int:
        claims = self._database.value(f"MATCH (n:{CLAIM}) RETURN count(n)")
        return int(self._database.value("MATCH (n) RETURN count(n)") - claims)

    def _by_precedence(self, found: list[Nodes]) -> list[Nodes]:
        """Labels with a constraint come first, then larger ones; but last come those that only group others."""
        label_counts = np.bincount(np.concatenate([np.empty(0, np.int64), *(nodes.ids for nodes in found)]))

        def precedence(nodes: Nodes) -> tuple[bool, bool, int]:
            return _groups_others(nodes, found, label_counts), nodes.label not in self._constraints, -len(nodes)

        by_label = {nodes.label: nodes for nodes in sorted(found, key=precedence)}
        return [by_label[label] for label in dict.fromkeys([*self._earlier_labels, *by_label])]

    def _give_each_node_one_type(self, found: list[Nodes]) -> list[Nodes]:
        highest_id = max((int(nodes.ids.max(initial=0)) for nodes in found), default=0)
        type_of_id = np.full(highest_id + 1, -1, np.int32)
        typed = []
        for number, nodes in enumerate(found):
            earlier = type_of_id[nodes.ids]
            for other, count in zip(*np.unique(earlier[earlier >= 0], return_counts=True), strict=True):
                what = f"nodes that were read by their other label, {found[other].label}"
                self.skipped.append(Skipped(nodes.label, what, int(count)))
            typed.append(nodes.take(np.flatnonzero(earlier < 0)))
            type_of_id[typed[-1].ids] = number
        return typed

    def _read(self, label: str, columns: Mapping[str, str]) -> Nodes:
        if label in self._chosen:
            return read_nodes(self._database, label, self._chosen[label], columns)
        for key in self._likely_keys(label):
            nodes = read_nodes(self._database, label, key, columns)
            is_constrained = key in self._constraints.get(label, ())
            if _are_plain(nodes.keys) and (is_constrained or not nodes.keys.repeated()):
                return nodes
        return read_nodes(self._database, label, (), columns)

    def _likely_keys(self, label: str) -> Iterator[Key]:
        """Those of the label's constraints, and then properties that tell a sample of its nodes apart."""
        yield from sorted(self._constraints.get(label, ()), key=_preference)
        query = f"""MATCH {node_pattern("n", label)} WITH n LIMIT {SAMPLE} WITH collect(n) AS sample
            UNWIND keys(sample[0]) AS name UNWIND sample AS n
            WITH name, size(sample) AS size, count(DISTINCT n[name]) AS distinct_values,
                 count(CASE WHEN n[name] IS :: STRING NOT NULL OR n[name] IS :: INTEGER NOT NULL THEN 1 END) AS plain
            WHERE distinct_values = size AND plain = size RETURN collect(name)"""
        names = [name for name in self._database.value(query) if not name.endswith(STAMP_ENDING)]
        yield from sorted(((name,) for name in names), key=_preference)


def _unique_constraints(database: Database) -> dict[str, list[Key]]:
    """For each label, the keys that the database keeps unique, as far as this account may know."""
    try:
        rows = database.run("SHOW CONSTRAINTS YIELD type, entityType, labelsOrTypes, properties")
    except Neo4jError as error:
        if is_forbidden(error):
            return {}
        raise
    constraints = defaultdict(list)
    for row in rows:
        if row["entityType"] == "NODE" and ("UNIQUE" in row["type"] or "KEY" in row["type"]):
            constraints[row["labelsOrTypes"][0]].append(tuple(row["properties"]))
    return dict(constraints)


def _groups_others(nodes: Nodes, found: list[Nodes], label_counts: Array) -> bool:
    """Whether a label is a base that others refine, as Entity might be, rather than a type of its own.

    That is so if its name marks it as a tool's, as with LangChain's __Entity__, or if several smaller labels share
    most of its nodes between them. One smaller label, such as Published among papers, only marks some nodes.
    """
    if nodes.label.startswith("_"):
        return True
    if np.count_nonzero(label_counts[nodes.ids] > 1) < _MOSTLY * len(nodes):
        return False
    refined = np.zeros(len(nodes), bool)
    most_by_one_label = 0
    for other in found:
        if len(other) < len(nodes):
            shared = np.isin(nodes.ids, other.ids)
            refined |= shared
            most_by_one_label = max(most_by_one_label, int(shared.sum()))
    return bool(refined.sum() >= _MOSTLY * len(nodes) and refined.sum() > most_by_one_label)


def _are_plain(keys: Keys) -> bool:
    """Whether every node has a key of text, integers or dates."""
    if keys.series().dtype != pl.Object:
        return True
    parts = (part for key in keys for part in (key if isinstance(key, tuple) else [key]))
    return all(isinstance(part, str | int | date) for part in parts)


def _preference(key: Key) -> tuple[int, int, bool, Key]:
    name = key[0].lower()
    likelihood = _LIKELY_KEYS.index(name) if name in _LIKELY_KEYS else len(_LIKELY_KEYS)
    return len(key), likelihood, not name.endswith(("id", "name")), key
