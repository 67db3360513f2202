"""Generated graphs."""

import numpy as np
import polars as pl

from pathemb.plugin import Graph, Keys, Relation


def skewed(edges: int, seed: int = 1) -> Graph:
    """Papers with 4 authors, 10 words and 6 references each, which makes ten edges for each node.

    Degrees are skewed, as in a bibliography. Half of a paper's links stay within its own community.
    """
    random = np.random.default_rng(seed)
    papers = edges // 20
    sizes = {"Paper": papers, "Author": papers * 9 // 10, "Word": papers // 10}
    community = random.integers(max(papers // 500, 2), size=papers).astype(np.int32)

    def relation(name: str, target: str, each: int) -> Relation:
        rows = np.repeat(np.arange(papers, dtype=np.int32), each)
        size = sizes[target]
        width = size // (community.max() + 1)
        anywhere = (size * random.random(len(rows), np.float32) ** 3).astype(np.int32)
        nearby = community[rows] * width + (width * random.random(len(rows), np.float32) ** 2).astype(np.int32)
        chosen = np.minimum(np.where(random.random(len(rows), np.float32) < 0.5, nearby, anywhere), size - 1)
        return Relation.from_edges("Paper", name, target, rows, random.permutation(size)[chosen], shape=(papers, size))

    nodes = {
        name: Keys(name[0].lower() + pl.int_range(size, eager=True).cast(pl.String)) for name, size in sizes.items()
    }
    return Graph(nodes, (relation("by", "Author", 4), relation("has", "Word", 10), relation("cites", "Paper", 6)))


def uniform(edges: int, sources: int, targets: int, *, relations: int = 1, hub_share: float = 0.0) -> Graph:
    """Random edges from the type A to the type B, of which `hub_share` all end at one node."""
    random = np.random.default_rng(0)
    each = edges // relations

    def relation(number: int) -> Relation:
        rows = random.integers(sources, size=each)
        columns = np.where(random.random(each) < hub_share, 0, random.integers(targets, size=each))
        return Relation.from_edges("A", f"r{number}", "B", rows, columns, shape=(sources, targets))

    nodes = {"A": Keys(np.arange(sources)), "B": Keys(np.arange(targets))}
    return Graph(nodes, tuple(map(relation, range(relations))))
