"""Generated graphs with skewed degrees, as bibliographies have: ten edges for each node."""

import numpy as np
import polars as pl

from pathemb.plugin import Graph, Keys, Relation


def skewed(edges: int, seed: int = 1) -> Graph:
    """Papers with 4 authors, 10 words and 6 references each. Half of these come from the paper's own community."""
    random, papers = np.random.default_rng(seed), edges // 20
    sizes = {"Paper": papers, "Author": papers * 9 // 10, "Word": papers // 10}
    community = random.integers(max(papers // 500, 2), size=papers).astype(np.int32)

    def relation(name: str, target: str, each: int) -> Relation:
        rows, size = np.repeat(np.arange(papers, dtype=np.int32), each), sizes[target]
        width = size // (community.max() + 1)
        anywhere = (size * random.random(len(rows), np.float32) ** 3).astype(np.int32)
        nearby = community[rows] * width + (width * random.random(len(rows), np.float32) ** 2).astype(np.int32)
        chosen = np.minimum(np.where(random.random(len(rows), np.float32) < 0.5, nearby, anywhere), size - 1)
        return Relation.from_edges("Paper", name, target, rows, random.permutation(size)[chosen], shape=(papers, size))

    nodes = {
        kind: Keys(kind[0].lower() + pl.int_range(size, eager=True).cast(pl.String)) for kind, size in sizes.items()
    }
    return Graph(nodes, (relation("by", "Author", 4), relation("has", "Word", 10), relation("cites", "Paper", 6)))
