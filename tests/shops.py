"""Generated graphs for link questions: some with planted tastes, and some whose links are random."""

from dataclasses import replace

import numpy as np
import polars as pl

from pathemb.plugin import Relation
from pathemb.tasks.building import ask
from pathemb.tasks.split import hold_out
from tests.graphs import build

TASTES = 10


def shop(users=600, products=300, each=10, loyalty=0.9, *, timed=False, unsold=0, seed=0):
    """User n mostly buys the products whose number ends as theirs does. That is also a product's category.

    The last `unsold` products have a category and no buyer.
    """
    random = np.random.default_rng(seed)
    sold = products - unsold
    buyers = np.repeat(np.arange(users), each)
    liked = random.integers(sold // TASTES, size=len(buyers)) * TASTES + buyers % TASTES
    bought = np.where(random.random(len(buyers)) < loyalty, liked, random.integers(sold, size=len(buyers)))
    graph = build(
        {"User": users, "Product": products, "Category": TASTES},
        BOUGHT=("User", "Product", buyers, bought),
        IN=("Product", "Category", np.arange(products), np.arange(products) % TASTES),
    )
    if not timed:
        return graph
    times = pl.Series(random.random(len(buyers)))
    purchases = Relation.from_edges("User", "BOUGHT", "Product", buyers, bought, shape=(users, products), times=times)
    return replace(graph, relations=(purchases, graph.relations[1]))


def taste(key):
    return int(key[1:]) % TASTES


def with_relations(graph, *relations):
    return replace(graph, relations=(*graph.relations, *relations))


def relation_of(source, name, target, matrix, *, directed=True):
    """From any sparse matrix, without its diagonal if it is within one type."""
    cells = matrix.tocoo()
    keep = (cells.row != cells.col) | (source != target)
    edges = cells.row[keep], cells.col[keep], cells.data[keep]
    return Relation.from_edges(source, name, target, *edges, shape=matrix.shape, directed=directed)


def shuffled(relation, seed=0):
    """The relation with each edge's end drawn at random."""
    rows = relation.edges()[0]
    columns = np.random.default_rng(seed).integers(relation.matrix.shape[1], size=len(rows))
    times = None if relation.times is None else pl.Series(relation.times)
    return Relation.from_edges(
        *relation.signature, rows, columns, shape=relation.matrix.shape, directed=relation.directed, times=times
    )


def split_of(graph, predict, seed=0):
    question = ask(graph, predict, None)
    return hold_out(graph, question.task(), question, seed=seed, recency=2)


def pairs_of(matrix):
    return set(zip(*(part.tolist() for part in matrix.nonzero()), strict=True))
