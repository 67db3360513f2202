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
    """New predictions, in order of their items. `items` and `targets` are positions among the nodes.

    Unless they are for `all_items`, they are for those that have no targets.
    """

    item_nodes: Nodes
    target_nodes: Nodes
    items: Array
    targets: Array
    scores: Array
    ranks: Array
    all_items: bool

    @classmethod
    def between(cls, item_nodes: Nodes, target_nodes: Nodes, ranked: pl.DataFrame, *, all_items: bool) -> "Predictions":
        """Those of the rows of `Model.predict` whose two ends the database has."""
        items = item_nodes.keys.match(Keys(ranked["item"]))
        targets = target_nodes.keys.match(Keys(ranked["target"]))
        rows = np.flatnonzero((items >= 0) & (targets >= 0))
        rows = rows[np.argsort(items[rows], kind="stable")]
        scores = ranked["score"].to_numpy()[rows]
        ranks = ranked["rank"].to_numpy()[rows]
        return cls(item_nodes, target_nodes, items[rows], targets[rows], scores, ranks, all_items)

    def __len__(self) -> int:
        return len(self.items)


class StoredPredictions:
    """The predictions that the database holds for one stem. `k` and `all_items` say how they were asked for."""

    def __init__(self, database: Database, stem: str) -> None:
        self._database = database
        self._stem = stem
        query = f"""MATCH (a){_PATTERN}() RETURN count(p) AS count, coalesce(max(p.rank), 0) AS k,
            count(p.all_items) > 0 AS all_items, collect(DISTINCT id(a)) AS item_ids"""
        (found,) = database.run(query, stem=stem)
        self.count: int = found["count"]
        self.k: int = found["k"]
        self.all_items: bool = found["all_items"]
        self._item_ids = np.array(found["item_ids"], np.int64)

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
            MERGE (a){_PATTERN}(b) SET p.score = $scores[j], p.rank = $ranks[j], p.all_items = $all_items"""

        def write_batch(batch: slice) -> None:
            links = slice(starts[batch.start], starts[batch.stop])
            self._database.run(
                query,
                write=True,
                stem=self._stem,
                all_items=new.all_items or None,
                starts=starts[batch.start : batch.stop + 1] - links.start,
                scores=new.scores[links].tolist(),
                ranks=new.ranks[links].tolist(),
                **new.item_nodes.parameters("a", items[batch]),
                **new.target_nodes.parameters("b", new.targets[links]),
            )

        # Two threads would deadlock on shared nodes.
        in_batches(write_batch, len(items), _LINKS_AT_ONCE // int(new.ranks.max()), threads=1)
