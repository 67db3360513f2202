"""Small graphs and helpers that the Neo4j tests share."""

import re
from collections import Counter
from contextlib import contextmanager
from threading import Event, Thread

import numpy as np

import pathemb

QUICK = {"dim": 8, "samples": 2000}
PAPERS = 500


def create_tiny(database):
    database("CREATE CONSTRAINT FOR (a:Author) REQUIRE a.name IS UNIQUE")
    database(
        """CREATE (a:Author {name: 'Ada', orcid: 1}), (b:Author {name: 'Bo', orcid: 2}),
        (:Author {name: 'Idle', orcid: 3}), (p:Paper {doi: 1, year: 2020}), (q:Paper {doi: 2, year: 2020}),
        (a)-[:WROTE {share: 0.5}]->(p), (b)-[:WROTE]->(p), (b)-[:WROTE {share: 2}]->(q), (b)-[:WROTE]->(q)"""
    )
    return database


def create_bibliography(database):
    pathemb.convert(f"demo://{PAPERS}", database.url)
    return database


def authors_model(database, **settings):
    graph = pathemb.load(database.url, text="Paper.title")
    return pathemb.train(graph, **{"predict": "Paper-Author", "dim": 32, "validation": False, "passes": 8} | settings)


def replace_ada(database):
    """Until the new node has the old one's id, which the server reuses within moments."""
    old = database.value("MATCH (a:Author {name: 'Ada'}) WITH a, id(a) AS old DETACH DELETE a RETURN old")
    for attempt in range(3000):
        query = "MATCH (p:Paper {doi: 2}) CREATE (a:Author {name: 'new' + $n})-[:WROTE]->(p) RETURN id(a)"
        if database.value(query, n=attempt) == old:
            break


def call_before(monkeypatch, owner, name, action):
    """From now on, `action` runs before each call of a method, with the same arguments."""
    method = getattr(owner, name)

    def wrapped(*arguments, **options):
        action(*arguments, **options)
        return method(*arguments, **options)

    monkeypatch.setattr(owner, name, wrapped)


def with_key(query):
    """A printed query, for the node whose key is the parameter `key`."""
    return re.sub(r': "[^"]*"}', ": $key}", query, count=1)


def first_column(rows):
    return [row[0] for row in rows]


def share_ranked_alike(database, likely, model, include_known=False):
    """How much of the model's top ten by vectors the printed query finds, for some items."""
    items = model.items()
    items = items.take(np.linspace(0, len(items.items) - 1, 25).astype(int))
    ranked = model.predict(items, vectors_only=True, include_known=include_known)
    found = {(key, row[0]) for key in ranked["item"].unique() for row in database(with_key(likely), key=key)}
    return np.mean([pair in found for pair in ranked.select("item", "target").rows()])


def assert_holds_cosines_of(database, model):
    """The stored vectors may be rotated, but all by one rotation."""
    rows = database("MATCH (n) WHERE n.embedding IS NOT NULL RETURN labels(n)[0], coalesce(n.id, n.name), n.embedding")
    stored = np.array([vector for _, _, vector in rows])
    own = np.array([model.vector(label, key) for label, key, _ in rows])
    np.testing.assert_allclose(stored @ stored.T, own @ own.T, atol=1e-3)


@contextmanager
def polling(database, queries):
    """Runs some queries again and again, and counts how each run ended: "answered", "empty" or an error."""
    outcomes = Counter()
    stop = Event()

    def poll():
        while not stop.wait(0.002):
            for query in queries:
                try:
                    outcomes["answered" if database(query) else "empty"] += 1
                except Exception as error:
                    outcomes[str(error)] += 1

    thread = Thread(target=poll)
    thread.start()
    try:
        yield outcomes
    finally:
        stop.set()
        thread.join()
