"""A database in use stays in use, through updates, full rewrites and writes that fail or meet."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import pytest

import pathemb
from pathemb import PathembError
from pathemb.plugin import load_like
from pathemb_neo4j.database import Database
from pathemb_neo4j.writing import claim, vectors
from pathemb_neo4j.writing.stored import StoredVectors
from tests.neo4j_graphs import (
    PAPERS,
    assert_holds_cosines_of,
    authors_model,
    call_before,
    create_bibliography,
    polling,
    share_ranked_alike,
)

# As version 0.1 printed them.
RELEASED_QUERIES = [
    """MATCH (item:Paper {id: "P500"})
    CALL db.index.vector.queryNodes("pathemb Author.embedding_target", 400, item.embedding_query) YIELD node
    RETURN node.name, vector.similarity.cosine(node.embedding_target, item.embedding_query) AS score
    ORDER BY score DESC LIMIT 10""",
    """MATCH (n:Paper {id: "P1"})
    CALL db.index.vector.queryNodes("pathemb Paper.embedding", 400, n.embedding) YIELD node
    WHERE node <> n RETURN node.id, vector.similarity.cosine(node.embedding, n.embedding) AS score
    ORDER BY score DESC LIMIT 10""",
    "MATCH (item:Paper)-[p:PATHEMB_PREDICTED]->(node) RETURN item.id, node.name, p.rank, p.score LIMIT 25",
]
LIKELY = RELEASED_QUERIES[0]


@pytest.fixture
def papers(database):
    return create_bibliography(database)


@pytest.fixture
def first(papers):
    """The model that the database serves."""
    model = authors_model(papers)
    pathemb.write(model, papers.url, predictions=3)
    return model


def stored_vectors(database):
    query = "MATCH (n) RETURN coalesce(n.id, n.name), [n.embedding, n.embedding_target, n.embedding_query]"
    return dict(database(query))


def share_changed(before, after):
    return np.mean([before.get(key) != vectors for key, vectors in after.items()])


def updated(database, model):
    database(
        """MATCH (a:Author)-->(p:Paper {id: 'P400'}) WITH p, collect(a) AS authors
        CREATE (new:Paper {id: 'new', title: p.title})<-[:WROTE]-(:Author {name: 'Newcomer'}), (new)-[:CITES]->(p)
        FOREACH (a IN authors | CREATE (a)-[:WROTE]->(new))"""
    )
    return pathemb.train(load_like(model.graph, database.url), start=model)


@pytest.mark.parametrize("stored", ["as trained", "rotated", "by the first release"])
def test_an_update_writes_little_and_queries_go_on(papers, first, stored):
    model = first
    if stored == "rotated":
        model = authors_model(papers, seed=1)
        pathemb.write(model, papers.url)
    if stored == "by the first release":
        restamp = "MATCH (n) SET n.embedding_model = $model + ' ' + toString(toInteger(n.embedding[0] * 1e9))"
        papers(restamp, model=model.fingerprint)
    before = stored_vectors(papers)
    model = updated(papers, model)
    with polling(papers, RELEASED_QUERIES) as outcomes:
        pathemb.write(model, papers.url)
    after = stored_vectors(papers)
    assert set(outcomes) == {"answered"}
    assert 0 < share_changed(before, after) < 0.1
    assert after["Newcomer"][1] is not None
    assert share_ranked_alike(papers, LIKELY, model, include_known=True) >= 0.9

    pathemb.write(model, papers.url)
    assert stored_vectors(papers) == after


def test_without_tolerance_an_update_is_exact(papers, first):
    model = updated(papers, first)
    pathemb.write(model, papers.url, tolerance=0)
    assert_holds_cosines_of(papers, model)


def test_an_item_whose_text_changed_gets_a_new_query_vector(papers, first):
    before = stored_vectors(papers)
    papers("MATCH (p:Paper {id: 'P500'}), (q:Paper {id: 'P1'}) SET p.title = q.title")
    pathemb.write(first, papers.url)
    assert [key for key, vectors in stored_vectors(papers).items() if vectors != before[key]] == ["P500"]


@pytest.mark.parametrize("dim", [32, 16])
def test_queries_go_on_through_a_full_rewrite(papers, first, dim):
    indexes = papers.snapshot()[2]
    model = authors_model(papers, seed=1, dim=dim)
    with polling(papers, RELEASED_QUERIES) as outcomes:
        pathemb.write(model, papers.url)
    assert set(outcomes) == {"answered"}
    assert papers.snapshot()[2] == indexes
    assert_holds_cosines_of(papers, model)
    assert share_ranked_alike(papers, LIKELY, model, include_known=True) >= 0.99
    predicted = papers("MATCH (p)-[r:PATHEMB_PREDICTED]->(a) RETURN p.id, a.name, r.rank")
    items = model.items().take(model.items().unlabelled)
    assert set(predicted) == set(model.predict(items, 3).select("item", "target", "rank").rows())


def test_at_no_moment_of_a_rewrite_are_unrelated_vectors_stored_together(papers, monkeypatch):
    def author_vectors():
        rows = papers("MATCH (a:Author) WHERE a.embedding IS NOT NULL RETURN a.embedding ORDER BY a.name")
        stored = np.array([vector for (vector,) in rows])
        return stored / np.linalg.norm(stored, axis=1, keepdims=True)

    def look(stored, *_):
        if stored.nodes.label == "Author":
            states.append(author_vectors())

    pathemb.write(authors_model(papers, dim=128, passes=2), papers.url)
    states = []
    call_before(monkeypatch, StoredVectors, "set", look)  # Here one batch holds all the authors.
    pathemb.write(authors_model(papers, dim=128, passes=2, seed=1), papers.url)
    states.append(author_vectors())
    agreement = [(earlier * later).sum(axis=1).mean() for earlier, later in pairwise(states)]
    assert min(agreement) > 0.85


def test_two_exports_at_once_take_turns(papers, monkeypatch):
    models = [authors_model(papers, seed=seed) for seed in (1, 2)]
    writers = []
    monkeypatch.setattr(vectors, "FLOATS_AT_ONCE", 4000)
    call_before(monkeypatch, StoredVectors, "set", lambda stored, *_: writers.append(stored._database))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda model: pathemb.write(model, papers.url), models))
    assert writers == sorted(writers, key=writers.index)
    (last,) = papers.value("MATCH (n) RETURN collect(DISTINCT left(n.embedding_model, 16))")
    assert_holds_cosines_of(papers, next(model for model in models if model.fingerprint == last))
    assert not papers("MATCH (n:PathembWrite) RETURN n")


def test_a_stalled_write_stops_once_another_has_taken_over(database, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.5)
    monkeypatch.setattr(claim, "_heartbeat", nullcontext)
    connected = Database(database.driver, None)
    with claim.claimed(connected, "x") as stalled:
        with claim.claimed(connected, "x"):
            pass
        with pytest.raises(PathembError, match="taken over"):
            stalled.run("CREATE (:Late)", write=True)


def test_a_write_that_computes_for_long_keeps_its_claim(database, monkeypatch):
    monkeypatch.setattr(claim, "LEASE_SECONDS", 0.5)
    expiry = "MATCH (n:PathembWrite) RETURN n.expires"
    with claim.claimed(Database(database.driver, None), "x"):
        first = database.value(expiry)
        assert any(database.value(expiry) > first for _ in range(5000))


def test_an_interrupted_rewrite_keeps_answering_shows_and_is_completed(papers, first, monkeypatch):
    model = authors_model(papers, seed=1)
    calls = []

    def interrupt(*_):
        calls.append(1)
        if len(calls) == 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(vectors, "FLOATS_AT_ONCE", 4000)
    call_before(monkeypatch, StoredVectors, "set", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pathemb.write(model, papers.url)
    assert all(map(papers, RELEASED_QUERIES))
    assert papers("MATCH (n:PathembWrite) RETURN n.subject") == [("embedding",)]
    assert pathemb.load(papers.url).describe()["nodes"].keys() == {"Paper", "Author"}

    pathemb.write(model, papers.url, tolerance=0)
    assert not papers("MATCH (n:PathembWrite) RETURN n")
    assert papers.value("MATCH (p:Paper) RETURN count(p.embedding_query)") == PAPERS
    assert share_ranked_alike(papers, LIKELY, model, include_known=True) >= 0.95


def test_predictions_follow_the_graph_until_they_are_turned_off(papers, first):
    papers("MATCH (p:Paper {id: 'P500'}), (a:Author)-[:WROTE]->(:Paper {id: 'P1'}) CREATE (a)-[:WROTE]->(p)")
    items = "MATCH (p)-[:PATHEMB_PREDICTED]->() RETURN collect(DISTINCT p.id)"
    before = set(papers.value(items))
    pathemb.write(first, papers.url)
    assert before - set(papers.value(items)) == {"P500"}
    pathemb.write(first, papers.url, predictions=0)
    assert papers.value(items) == []
