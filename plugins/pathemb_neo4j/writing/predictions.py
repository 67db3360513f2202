"""Predictions as relationships, with a score and a rank."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pathemb.plugin import Array, Keys
from pathemb_neo4j.cypher import PREDICTED
from pathemb_neo4j.database import Database, in_batches
from pathemb_neo4j.reading.nodes import Nodes

_LINKS_AT_ONCE = 10_000
_PATTERN = f"-[p:{PREDICTED} {{property: $stem}}]->"


@dataclass(frozen=True, eq=False)
class Predictions:
    """New predictions, in order of their items. `items` and `targets` are positions among the nodes."""

    item_nodes: Nodes
    target_nodes: Nodes
    items: Array
    targets: Array
    scores: Array
    ranks: Array

    @classmethod
    def between(cls, item_nodes: Nodes, target_nodes: Nodes, ranked: pl.DataFrame) -> "Predictions":
        """Those of the rows of `Model.predict` whose two ends the database has."""
        items = item_nodes.keys.match(Keys(ranked["item"]))
        targets = target_nodes.keys.match(Keys(ranked["target"]))
        rows = np.flatnonzero((items >= 0) & (targets >= 0))
        rows = rows[np.argsort(items[rows], kind="stable")]
        scores = ranked["score"].to_numpy()[rows]
        ranks = ranked["rank"].to_numpy()[rows]
        return cls(item_nodes, target_nodes, items[rows], targets[rows], scores, ranks)

    def __len__(self) -> int:
        return len(self.items)


class StoredPredictions:
    """The predictions that the database holds for one stem. `k` is the most that one item has."""

    def __init__(self, database: Database, stem: str) -> None:
        self._database = database
        self._stem = stem
        query = f"""MATCH (a){_PATTERN}() WITH id(a) AS item, count(p) AS links, max(p.rank) AS k
            RETURN collect(item), collect(links), coalesce(max(k), 0)"""
        ((item_ids, link_counts, k),) = database.run(query, stem=stem)
        self.k: int = k
        self._item_ids = np.array(item_ids, np.int64)
        self._link_counts = np.array(link_counts, np.int64)

    def count(self) -> int:
        return int(self._link_counts.sum())

    def replace(self, new: Predictions | None) -> None:
        """Each item's predictions change in one transaction, so that a query finds either the old or the new."""
        stale = self._item_ids
        if new:
            self._write(new)
            stale = np.setdiff1d(stale, new.item_nodes.ids[new.items])
        query = f"MATCH (a) WHERE id(a) IN $ids MATCH (a){_PATTERN}() DELETE p"

        def delete_batch(batch: slice) -> None:
            self._database.run(query, write=True, ids=stale[batch], stem=self._stem)

        in_batches(delete_batch, len(stale), _LINKS_AT_ONCE // max(self.k, 1), threads=1)

    def _write(self, new: Predictions) -> None:
        items, starts = np.unique(new.items, return_index=True)
        starts = np.append(starts, len(new))
        query = f"""{new.item_nodes.each("a")}
            FOREACH (old IN [(a){_PATTERN}(t) WHERE NOT id(t) IN $b_ids[$starts[i]..$starts[i + 1]] | p] | DELETE old)
            WITH a, i UNWIND range($starts[i], $starts[i + 1] - 1) AS j {new.target_nodes.seek("b", "j")}
            MERGE (a){_PATTERN}(b) SET p.score = $scores[j], p.rank = $ranks[j]"""

        def write_batch(batch: slice) -> None:
            links = slice(starts[batch.start], starts[batch.stop])
            self._database.run(
                query,
                write=True,
                stem=self._stem,
                starts=starts[batch.start : batch.stop + 1] - links.start,
                scores=new.scores[links].tolist(),
                ranks=new.ranks[links].tolist(),
                **new.item_nodes.parameters("a", items[batch]),
                **new.target_nodes.parameters("b", new.targets[links]),
            )

        # Two threads would deadlock on shared nodes.
        in_batches(write_batch, len(items), _LINKS_AT_ONCE // int(new.ranks.max()), threads=1)
