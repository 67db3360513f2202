"""Reading from and writing to Neo4j, beside the plain queries, on a server with a heap of 1 GB."""

from functools import partial
from unittest import mock

import numpy as np
import polars as pl

import pathemb
from benchmarks.harness import Bench, fastest, timed
from tests.neo4j_server import Client, Server

NODES = 500_000
EDGES = 5_000_000
READ_PLAINLY = 500_000
WRITTEN_PLAINLY = 100_000
PLAIN_BATCH = 1000


def database(bench: Bench) -> None:
    server = Server(bench.work / "neo4j", {"server.memory.pagecache.size": "2g"})
    import_generated_graph(server)
    with server, Client(server.url) as client:
        for label in ("Author", "Paper"):
            client(f"CREATE CONSTRAINT FOR (n:{label}) REQUIRE n.key IS UNIQUE")
        measure_reading(bench, client)
        measure_writing(bench, client)


def import_generated_graph(server: Server) -> None:
    home = server.home
    for label, first in (("Author", 0), ("Paper", NODES)):
        ids = pl.int_range(first, first + NODES, eager=True)
        pl.DataFrame({":ID": ids, "key": label[0] + ids.cast(pl.String)}).write_csv(home / f"{label}.csv")
    authors = (NODES * np.random.default_rng(0).random(EDGES) ** 2).astype(int)
    papers = NODES + np.arange(EDGES) * NODES // EDGES
    pl.DataFrame({":START_ID": authors, ":END_ID": papers}).write_csv(home / "WROTE.csv")
    files = [f"--nodes={label}={home / label}.csv" for label in ("Author", "Paper")]
    files.append(f"--relationships=WROTE={home}/WROTE.csv")
    server.admin("database", "import", "full", "neo4j", "--id-type=integer", *files)


def measure_reading(bench: Bench, client: Client) -> None:
    cold = EDGES / timed(lambda: pathemb.load(client.url))[0]
    ours = EDGES / fastest(lambda: pathemb.load(client.url))
    query = f"MATCH (a:Author)-[:WROTE]->(p:Paper) RETURN a.key, p.key LIMIT {READ_PLAINLY}"
    plain = READ_PLAINLY / fastest(lambda: client(query), 2)
    detail = f"{ours:,.0f} against {plain:,.0f} a second; {cold:,.0f} on a cold server"
    bench.check("Reading 5M relationships from Neo4j, against the plain query", ours / plain, "x", 30, detail)

    queries = {"QUERIED": "MATCH (a:Author)-[:WROTE]->(p) RETURN a AS source, p AS target"}
    queried = EDGES / fastest(lambda: pathemb.load(client.url, queries=queries, relations="QUERIED"))
    detail = f"{queried:,.0f} against {ours:,.0f} a second"
    bench.check("Reading them through --query, against reading them as stored", queried / ours, "x", 0.2, detail)


def measure_writing(bench: Bench, client: Client) -> None:
    model = pathemb.train(pathemb.load(client.url), samples=10**6, smoothing=0)
    keys, vectors = model.vectors("Author")
    query = "UNWIND $rows AS row MATCH (n:Author {key: row.key}) SET n.plain = row.vector"

    def write_plainly(first: int) -> None:
        for start in range(first, first + WRITTEN_PLAINLY, PLAIN_BATCH):
            rows = np.arange(start, start + PLAIN_BATCH)
            pairs = zip(keys.take(rows), vectors[rows].tolist(), strict=True)
            client(query, rows=[{"key": key, "vector": vector} for key, vector in pairs])

    plain = WRITTEN_PLAINLY / min(timed(partial(write_plainly, first))[0] for first in (0, WRITTEN_PLAINLY))
    written = len(keys) + len(model.vectors("Paper")[0])
    with mock.patch("pathemb_neo4j.writing.vectors.create_indexes"):  # Index building aside.
        ours = written / timed(lambda: pathemb.write(model, client.url))[0]
    detail = f"{ours:,.0f} against {plain:,.0f} a second"
    bench.check("Writing vectors to Neo4j, against the plain query", ours / plain, "x", 3, detail)
