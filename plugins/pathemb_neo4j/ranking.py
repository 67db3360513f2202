"""The model's ranking as a cosine search, and the queries that run it.

The index has no inner product. So a target x with bias b is stored as y = [x, b / c] / M, with M the largest norm,
and one more entry that makes it a unit vector. A query q is stored as [q, c, 0]. Their cosine then grows with
q . x + b. The constant c keeps the bias small beside x, which the index's graph needs to find neighbours.
"""

from collections.abc import Mapping

import numpy as np

from pathemb.plugin import Array, Keys, Model, Task
from pathemb_neo4j.cypher import PREDICTED, UNLABELLED, key_of, literal, shown
from pathemb_neo4j.properties import Properties

EXTRA_DIMENSIONS = 2
_FETCHED = 400  # The index is approximate. Asking it for ten loses up to a fifth of the true ten.


class RankingForm:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.keys, vectors, biases = model.target_vectors()
        biases = biases - biases.mean()
        longest = np.linalg.norm(vectors, axis=1).max()
        self._lever = np.float32(4 * np.abs(biases).max() / longest or 1)
        scaled = np.column_stack([vectors, biases / self._lever])
        scaled /= np.linalg.norm(scaled, axis=1).max()
        rest = np.sqrt(np.maximum(1 - np.square(scaled, dtype=np.float64).sum(axis=1), 0))
        self.targets = np.column_stack([scaled, rest.astype(np.float32)])

    def queries(self, items: Task) -> tuple[Keys, Array]:
        keys, vectors = self._model.query_vectors(items)
        return keys, np.column_stack([vectors, np.tile(np.array([self._lever, 0], "f4"), (len(keys), 1))])


def printed_queries(
    model: Model, keys: Mapping[str, list[str]], properties: Properties, *, predictions: bool
) -> dict[str, str]:
    """Each starts at a real node, so that it runs as it stands."""

    def start(variable: str, kind: str, key: object) -> str:
        parts = zip(keys[kind], key if isinstance(key, tuple) else (key,), strict=True)
        return (
            f"MATCH ({variable}:{shown(kind)} {{{', '.join(f'{shown(p)}: {literal(value)}' for p, value in parts)}}})"
        )

    def nearest(kind: str, indexed: str, vector: str, condition: str) -> str:
        index = literal(properties.index(kind, indexed))
        return (
            f"CALL db.index.vector.queryNodes({index}, {_FETCHED}, {vector}) YIELD node\n"
            f"{condition}RETURN {key_of('node', keys[kind])} AS {shown(kind.lower() + '_key')},\n"
            f"       vector.similarity.cosine(node.{shown(indexed)}, {vector}) AS score\n"
            "ORDER BY score DESC LIMIT 10;"
        )

    task, queries = model.task, {}
    for kind in [task.target_type] if task else list(keys)[:3]:
        if kind in keys and kind != UNLABELLED and len(known := model.vectors(kind)[0]):
            search = nearest(kind, properties.own, f"n.{shown(properties.own)}", "WHERE node <> n\n")
            queries[f"Similar {kind} nodes"] = f"{start('n', kind, known[0])}\n{search}"
    if task and {task.item_type, task.target_type} <= keys.keys() - {UNLABELLED}:
        item, target = str(task.item_type), task.target_type
        described = model.query_vectors(task.take(np.concatenate([task.unlabelled[:50], task.labelled[:50]])))[0]
        for key in list(described)[:1]:
            search = nearest(target, properties.target, f"item.{shown(properties.query)}", "")
            queries[f"The likely {target} nodes of a {item}"] = f"{start('item', item, key)}\n{search}"
        if predictions:
            queries["The written predictions"] = (
                f"MATCH (item:{shown(item)})-[p:{PREDICTED}]->(node)\n"
                f"RETURN {key_of('item', keys[item])}, {key_of('node', keys[target])}, p.rank, p.score LIMIT 25;"
            )
    return queries
