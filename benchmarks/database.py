"""Reading from and writing to Neo4j, beside the plain queries, on a server with a heap of 1 GB."""

from functools import partial
from unittest import mock

import numpy as np
import polars as pl

import pathemb
from benchmarks.harness import Bench, fastest, timed
from pathemb_neo4j.writing import Writer
from tests.neo4j_server import Client, Server

NODES, EDGES, WRITTEN = 500_000, 5_000_000, 100_000


def database(bench: Bench) -> None:
    random, home = np.random.default_rng(0), bench.work / "neo4j"
    server = Server(home, {"server.memory.pagecache.size": "2g"})
    for label, first in (("Author", 0), ("Paper", NODES)):
        ids = pl.int_range(first, first + NODES, eager=True)
        pl.DataFrame({":ID": ids, "key": label[0] + ids.cast(pl.String)}).write_csv(home / f"{label}.csv")
    authors, papers = (NODES * random.random(EDGES) ** 2).astype(int), NODES + np.arange(EDGES) * NODES // EDGES
    pl.DataFrame({":START_ID": authors, ":END_ID": papers}).write_csv(home / "WROTE.csv")
    files = (
        f"--{part}={name}={home / name}.csv"
        for part, name in (("nodes", "Author"), ("nodes", "Paper"), ("relationships", "WROTE"))
    )
    server.admin("database", "import", "full", "neo4j", "--id-type=integer", *files)
    with server, Client(server.url) as client, client.driver.session() as session:
        for label in ("Author", "Paper"):
            session.run(f"CREATE CONSTRAINT FOR (n:{label}) REQUIRE n.key IS UNIQUE").consume()
        first = timed(lambda: pathemb.load(server.url))[0]
        ours = EDGES / fastest(lambda: pathemb.load(server.url))
        query = "MATCH (a:Author)-[:WROTE]->(p:Paper) RETURN a.key, p.key LIMIT 500000"
        plain = 500_000 / fastest(lambda: [(a, p) for a, p in session.run(query)], 2)
        detail = f"{ours:,.0f} against {plain:,.0f} a second; {EDGES / first:,.0f} on a cold server"
        bench.check("Reading 5M relationships from Neo4j, against the plain query", ours / plain, "x", 30, detail)

        graph = pathemb.load(server.url)
        model = pathemb.train(graph, samples=10**6, smoothing=0)
        keys, vectors = model.vectors("Author")
        query = "UNWIND $rows AS row MATCH (n:Author {key: row.key}) SET n.plain = row.vector"

        def write_plainly(first: int) -> None:
            for start in range(first, first + WRITTEN, 1000):
                rows = zip(
                    keys.take(np.arange(start, start + 1000)), vectors[start : start + 1000].tolist(), strict=True
                )
                session.run(query, rows=[{"key": key, "vector": vector} for key, vector in rows]).consume()

        plain = WRITTEN / min(timed(partial(write_plainly, first))[0] for first in (0, WRITTEN))
        with mock.patch.object(Writer, "_indexed", return_value=[]):  # Index building aside.
            ours = model.arrays["trained"].sum() / timed(lambda: pathemb.write(model, server.url))[0]
        bench.check(
            "Writing vectors to Neo4j, against the plain query",
            ours / plain,
            "x",
            3,
            f"{ours:,.0f} against {plain:,.0f} a second",
        )
