"""The Cypher that a report ends with. Each query starts at a real node, so that it runs as it stands."""

import numpy as np
from neo4j.exceptions import ClientError

from pathemb.plugin import Array, Model, Task, split_property
from pathemb_neo4j.cypher import PREDICTED, UNLABELLED, escaped, key_of, literal, node_pattern, readable
from pathemb_neo4j.database import Database
from pathemb_neo4j.properties import Form
from pathemb_neo4j.writing.destination import rows_among
from pathemb_neo4j.writing.exclusions import exclusions_for
from pathemb_neo4j.writing.holdings import Holdings
from pathemb_neo4j.writing.model_vectors import ModelVectors

_FETCHED = 400  # The index is approximate. Asking it for ten loses up to a fifth of the true ten.
_MOST_LABELS = 3
_MOST_KNOWN = 4000


class QueryPrinter:
    """Writes queries for the labels, keys and indexes of `holdings`, in the Cypher that its server prefers.

    `notes` gathers sentences on what the queries cannot do.
    """

    def __init__(self, holdings: Holdings, vectors: ModelVectors, model: Model) -> None:
        self.notes: list[str] = []
        self._model = model
        self._holdings = holdings
        self._vectors = vectors
        self._properties = holdings.properties
        self._search_opening = _opening_for_search(holdings.database)

    def queries(self, items: Task | None, *, has_predictions: bool) -> dict[str, str]:
        """The queries by title, for a model whose task has these `items`, or that has no task."""
        labels = [label for label in self._holdings.forms if label != UNLABELLED]
        queries = {}
        for label in [items.target_type] if items else labels[:_MOST_LABELS]:
            if label in labels and self._vectors.has(label, Form.OWN).any():
                queries[f"Similar {label} nodes"] = self._similar(label)
        if items and items.item_type in labels and items.target_type in labels:
            if self._vectors.has(items.item_type, Form.QUERY).any():
                title = f"The likely {items.target_type} nodes of a {items.item_type}"
                queries[title] = self._likely(items.item_type, items)
            if has_predictions:
                queries["The written predictions"] = self._predictions(items.item_type, items.target_type)
        return queries

    def _similar(self, label: str) -> str:
        start = self._start("n", label, Form.OWN, self._vectors.has(label, Form.OWN))
        return self._nearest(start, label, Form.OWN, self._vector("n", Form.OWN), ["node <> n"], str(_FETCHED))

    def _likely(self, item_type: str, items: Task) -> str:
        has_query = self._vectors.has(item_type, Form.QUERY)
        is_unlabelled = rows_among(items.items.take(items.unlabelled), self._holdings.stored[item_type].nodes) >= 0
        examples = has_query & is_unlabelled
        start = self._start("item", item_type, Form.QUERY, examples if examples.any() else has_query)
        exclusions = exclusions_for(self._holdings, self._model)
        self.notes += exclusions.notes
        fetched = str(_FETCHED)
        if exclusions.known:
            start += f"\nWITH item, COLLECT {{ {exclusions.known} }} AS known"
            most_known = min(int(np.diff(items.labels.indptr).max()), _MOST_KNOWN)
            # The limit of a SEARCH cannot depend on the item.
            fetched += " + size(known)" if self._search_opening is None else f" + {most_known}"
        vector = self._vector("item", Form.QUERY)
        return self._nearest(start, items.target_type, Form.TARGET, vector, exclusions.conditions, fetched)

    def _predictions(self, item_type: str, target_type: str) -> str:
        link = f"[p:{PREDICTED} {{property: {literal(self._properties.stem)}}}]"
        return (
            f"MATCH {node_pattern('item', item_type)}-{link}->(node)\n"
            f"RETURN {self._key('item', item_type)}{self._name('item', item_type)}, "
            f"{self._key('node', target_type)}{self._name('node', target_type)}, p.rank, p.score LIMIT 25;"
        )

    def _start(self, variable: str, label: str, form: Form, examples: Array) -> str:
        """Matches the first of the `examples` by its key or, if that is not text or a number, any such node."""
        nodes = self._holdings.stored[label].nodes
        key = nodes.keys[int(np.argmax(examples))]
        values = key if len(nodes.key) > 1 else [key]
        if nodes.exact_keys is None and all(isinstance(value, str | int | float) for value in values):
            entries = (f"{readable(name)}: {literal(value)}" for name, value in zip(nodes.key, values, strict=True))
            return f"MATCH ({variable}:{readable(label)} {{{', '.join(entries)}}})"
        has_vector = f"{self._vector(variable, form)} IS NOT NULL"
        return f"MATCH {node_pattern(variable, label)} WHERE {has_vector} WITH {variable} LIMIT 1"

    def _nearest(self, start: str, label: str, form: Form, vector: str, conditions: list[str], fetched: str) -> str:
        index = self._properties.index_name(label, form)
        if self._search_opening is None:
            lines = [start, f"CALL db.index.vector.queryNodes({literal(index)}, {fetched}, {vector}) YIELD node"]
        else:
            search = f"SEARCH node IN (VECTOR INDEX {escaped(index)} FOR {vector} LIMIT {fetched})"
            lines = [self._search_opening + start, f"MATCH {node_pattern('node', label)} {search}"]
        if conditions:
            lines.append(f"WHERE {' AND '.join(conditions)}")
        lines += [
            f"RETURN {self._key('node', label)} AS {readable(label.lower() + '_key')}{self._name('node', label)},",
            f"       vector.similarity.cosine({self._vector('node', form)}, {vector}) AS score",
            "ORDER BY score DESC LIMIT 10;",
        ]
        return "\n".join(lines)

    def _vector(self, variable: str, form: Form) -> str:
        return f"{variable}.{readable(self._properties.name(form))}"

    def _name(self, variable: str, label: str) -> str:
        """A further column with the property that the user wants to see beside a key, if there is one."""
        for owner, name in map(split_property, self._model.graph.provenance.reading.name):
            if owner.lower() == label.lower() and (name,) != self._holdings.stored[label].nodes.key:
                return f", {variable}.{readable(name)}"
        return ""

    def _key(self, variable: str, label: str) -> str:
        return key_of(variable, self._holdings.stored[label].nodes.key)


def _opening_for_search(database: Database) -> str | None:
    """What a query has to open with to use SEARCH, or None if the server lacks it. Versions do not tell, as on Aura."""
    for opening in ("", "CYPHER 25 "):
        try:
            database.columns(f"{opening}MATCH (n) SEARCH n IN (VECTOR INDEX `pathemb` FOR [1.0] LIMIT 1) RETURN n")
        except ClientError as error:
            if not (error.code or "").endswith("IndexNotFound"):
                continue
        return opening
    return None
