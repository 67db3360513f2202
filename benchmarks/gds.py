"""Neo4j's own embeddings, from the Graph Data Science library."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from scipy import sparse

from tests.neo4j_server import CACHE, VERSION, Client, Server, jars

GDS = "2.13.9"
PARTS = ("proc", "proc-sysinfo", "opengds-extension", "open-model-catalog", "open-write-services")


class Embedder:
    def __init__(self, client: Client) -> None:
        self.run = client

    def project(self, matrix: sparse.csr_array) -> None:
        """An undirected graph in memory, straight from the edges."""
        edges = sparse.triu(matrix).tocoo()
        self.size = matrix.shape[0]
        self.run("CALL gds.graph.drop('g', false)")
        self.run(
            "UNWIND range(0, size($a) - 1) AS i "
            "RETURN gds.graph.project('g', $a[i], $b[i], {}, {undirectedRelationshipTypes: ['*']})",
            a=edges.row.tolist(),
            b=edges.col.tolist(),
        )

    def embed(self, algorithm: str, **settings: object) -> tuple[float, np.ndarray]:
        """The seconds that the server spent computing, and the vectors."""
        settings |= {"concurrency": 2, "mutateProperty": "v"}
        mutation = f"CALL gds.{algorithm}.mutate('g', $settings) YIELD computeMillis"
        seconds = self.run.value(mutation, settings=settings) / 1000
        vectors = np.zeros((self.size, settings["embeddingDimension"]), np.float32)
        for node, vector in self.run("CALL gds.graph.nodeProperty.stream('g', 'v') YIELD nodeId, propertyValue"):
            vectors[node] = vector
        self.run("CALL gds.graph.nodeProperties.drop('g', ['v'])")
        return seconds, vectors


@contextmanager
def embedder(home: Path) -> Iterator[Embedder]:
    lib = jars([f"org.neo4j:neo4j:{VERSION}", *(f"org.neo4j.gds:{part}:{GDS}" for part in PARTS)], CACHE / f"gds-{GDS}")
    (home / "plugins").mkdir(parents=True)
    for jar in lib.glob(f"*-{GDS}.jar"):
        (home / "plugins" / jar.name).symlink_to(jar)
    with (
        Server(home, {"dbms.security.procedures.unrestricted": "gds.*"}, "6g", lib) as server,
        Client(server.url) as client,
    ):
        yield Embedder(client)
