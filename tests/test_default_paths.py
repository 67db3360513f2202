"""Training with no task and no named paths."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

import pathemb
from pathemb.graph import Graph, Keys, Relation


def graph_of(**relations):
    """Each relation is given as its two types, and the positions at the two ends of its edges."""
    sizes = {}
    for source, target, rows, columns in relations.values():
        sizes[source] = max(sizes.get(source, 0), max(rows) + 1)
        sizes[target] = max(sizes.get(target, 0), max(columns) + 1)
    made = tuple(
        Relation.from_edges(source, name, target, rows, columns, shape=(sizes[source], sizes[target]))
        for name, (source, target, rows, columns) in relations.items()
    )
    return Graph({name: Keys(np.arange(size)) for name, size in sizes.items()}, made)


@pytest.mark.parametrize("edges", [([0, 1, 2], [1, 2, 0]), ([0], [1]), ([0], [0])], ids=["triangle", "edge", "loop"])
@pytest.mark.parametrize("dim", [4, 128])
def test_a_tiny_graph_gets_unit_vectors(edges, dim):
    _, vectors = pathemb.train(graph_of(LINK=("Node", "Node", *edges)), dim=dim).vectors("Node")
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)


def test_users_who_post_need_never_buy():
    graph = graph_of(POSTED=("User", "Post", [0, 1, 1], [0, 0, 1]), BOUGHT=("User", "Product", [2, 3, 3], [0, 0, 1]))
    assert pathemb.train(graph, dim=8).vector_count("User") == 4


def test_many_words_do_not_drown_one_venue():
    random = np.random.default_rng(0)
    papers = np.arange(1500)
    venues = papers % 10
    authors = random.integers(60, size=1500) * 10 + np.where(random.random(1500) < 0.9, venues, 0)
    graph = graph_of(
        BY=("Paper", "Author", papers, authors),
        IN=("Paper", "Venue", papers, venues),
        USES=("Paper", "Word", np.repeat(papers, 30), random.integers(3000, size=45_000)),
    )
    keys, vectors = pathemb.train(graph, dim=32, samples=2_000_000, smoothing=8).vectors("Author")
    assert cross_val_score(LogisticRegression(), vectors, np.array(list(keys)) % 10, cv=3).mean() > 0.97


def test_films_with_a_rating_or_two_do_not_crowd_round_well_known_ones():
    random = np.random.default_rng(0)
    genres = random.integers(8, size=4000)
    users = []
    films = []
    for user, count in enumerate(np.clip(random.lognormal(4, 1.1, 300), 20, 1000).astype(int)):
        liking = (random.dirichlet([0.5] * 8)[genres] + 0.02) / (np.arange(4000) + 20) ** 1.55
        films.extend(random.choice(4000, count, replace=False, p=liking / liking.sum()))
        users.extend([user] * count)
    model = pathemb.train(graph_of(RATED=("User", "Film", users, films)), samples=4_000_000)
    neighbours = [key for film in range(50) for key, _ in model.similar("Film", film)]
    assert np.mean(np.bincount(films)[neighbours] <= 2) < 0.05
