"""Servers that are newer, older, smaller or stricter than the one that the other tests share."""

import shutil
import subprocess
from pathlib import Path

import pytest
from neo4j.exceptions import Neo4jError

import pathemb
from pathemb_neo4j import database as databases
from pathemb_neo4j.database import Database
from pathemb_neo4j.writing import claim
from tests.conftest import skip_unless_in_ci
from tests.neo4j_graphs import (
    QUICK,
    assert_holds_cosines_of,
    authors_model,
    call_before,
    create_bibliography,
    create_tiny,
    polling,
    share_ranked_alike,
)
from tests.neo4j_server import NEWEST, Client, missing_tool
from tests.test_neo4j_in_service import RELEASED_QUERIES


@pytest.fixture(scope="module")
def newest(new_server):
    if reason := missing_tool(NEWEST):
        skip_unless_in_ci(reason)
    with new_server({"db.query.default_language": "CYPHER_25"}, version=NEWEST) as server, Client(server.url) as client:
        yield create_bibliography(client)


def test_under_cypher_25_the_printed_queries_search_and_outlast_a_rewrite(newest):
    queries = pathemb.write(authors_model(newest), newest.url, predictions=3).queries
    likely = queries["The likely Author nodes of a Paper"]
    assert "SEARCH" in likely
    with newest.driver.session(notifications_min_severity="WARNING") as session:
        for query in queries.values():
            assert not [status for status in session.run(query).consume().gql_status_objects if status.is_notification]

    model = authors_model(newest, seed=1)
    with polling(newest, [*queries.values(), *RELEASED_QUERIES]) as outcomes:
        pathemb.write(model, newest.url)
    assert set(outcomes) == {"answered"}
    assert_holds_cosines_of(newest, model)
    assert share_ranked_alike(newest, likely, model) >= 0.99
    pathemb.write(model, newest.url, remove=True)
    assert not newest.vector_indexes()


def test_a_query_may_be_in_cypher_25(newest):
    query = "CYPHER 25 MATCH (a)-[:CITES]->(b) LET w = 2 RETURN a AS source, b AS target, w AS weight"
    queried, stored = (pathemb.load(newest.url, queries={"Q": query}, relations=name) for name in ("Q", "CITES"))
    assert (queried.relations[0].matrix != 2 * stored.relations[0].matrix).nnz == 0


def test_a_server_without_quantization_gets_its_indexes(database, monkeypatch):
    def answer_as_5_22(_, query, **__):
        if "vector.quantization.enabled" in query:
            message = "Could not create vector index: 'vector.quantization.enabled' is an unrecognized setting"
            raise Neo4jError._hydrate_neo4j(code="Neo.ClientError.Statement.ArgumentError", message=message)

    for method in ("run", "try_out"):
        call_before(monkeypatch, Database, method, answer_as_5_22)
    create_tiny(database)
    pathemb.write(pathemb.train(pathemb.load(database.url), **QUICK), database.url)
    assert len(database.vector_indexes()) == 2


def test_300000_vectors_into_a_small_impatient_server_with_a_kill_midway(new_server, cli, monkeypatch):
    """The index takes longer to build than a transaction may last."""
    sizes = []

    def kill_at_the_twentieth_batch(_, __, **given):
        if "vectors" in given:
            sizes.append(len(given["n_ids"]))
            if len(sizes) == 20:
                server.kill()

    monkeypatch.setattr(databases, "RETRY_SECONDS", 1)
    monkeypatch.setattr(claim, "LEASE_SECONDS", 5)
    call_before(monkeypatch, Database, "run", kill_at_the_twentieth_batch)
    with new_server({"db.memory.transaction.max": "8m", "db.transaction.timeout": "10s"}, heap="400m") as server:
        with Client(server.url) as database:
            for first in range(0, 150_000, 500):
                pairs = "UNWIND range($first + 1, $first + 500) AS i CREATE (:A {id: i})-[:TO]->(:A {id: -i})"
                database(pairs, first=first)
        back = {"BACK": "MATCH (a)-->(b) UNWIND [1, 2, 3] AS weight RETURN b AS source, a AS target, weight"}
        assert pathemb.load(server.url, queries=back, relations="BACK").relations[0].matrix.sum() == 6 * 150_000

        quickly = "--dim", 4, "--set", "samples=1000", "--set", "smoothing=0"
        outcome = cli("train", server.url, *quickly, "--write", server.url, "-o", "m")
        assert outcome.fails_with("Lost the connection", "The model is safe in m")
        assert sizes[-1] < sizes[0] / 2
        with Client(server.start().url) as database:
            written = "MATCH (n:A) RETURN count(n.embedding)"
            assert 0 < database.value(written) < 300_000
            assert database("MATCH (n:PathembWrite) RETURN n")
            assert cli("export", "m", server.url).status == 0
            assert database.value(written) == 300_000
            assert database("SHOW VECTOR INDEXES YIELD name, state") == [("pathemb A.embedding", "ONLINE")]
            assert not database("MATCH (n:PathembWrite) RETURN n")


def test_tls_and_a_read_only_database(new_server, cli, tmp_path):
    if not shutil.which("openssl"):
        skip_unless_in_ci("OpenSSL is not installed")
    certificates = tmp_path / "bolt"
    certificates.mkdir()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout private.key -out public.crt"
    subprocess.run(make.split(), cwd=certificates, check=True, capture_output=True)
    policy = {"dbms.ssl.policy.bolt.enabled": "true", "dbms.ssl.policy.bolt.base_directory": certificates}
    server = new_server(
        {"server.bolt.tls_level": "REQUIRED", "server.databases.default_to_read_only": "true", **policy}
    )
    Path("n.csv").write_text("id:ID,:LABEL\na,A\nb,A\n")
    Path("r.csv").write_text(":START_ID,:END_ID,:TYPE\na,b,TO\n")
    files = f"--nodes={tmp_path}/n.csv", f"--relationships={tmp_path}/r.csv"
    server.admin("database", "import", "full", "neo4j", *files)
    with server:
        url = server.url.replace("neo4j://", "neo4j+ssc://")
        assert pathemb.load(url).edge_count == 1
        assert cli("inspect", url.replace("neo4j+ssc", "bolt+s")).fails_with("certificate")
        assert cli("train", url, "--write", url, "-o", "m").fails_with("may not write")
        assert not Path("m").exists()


def test_the_compose_file_sets_a_password_with_a_slash(tmp_path):
    """Runs the service's start-up script, with stand-ins for the image's programs."""
    compose = (Path(__file__).parent.parent / "docker/compose.yaml").read_text()
    script = compose.partition("- |\n")[2].partition("    environment:")[0].replace("$$", "$")
    stand_ins = "neo4j_admin() { printf '%s\\n' \"$@\"; }; chown() { :; }\n"
    script = stand_ins + script.replace("neo4j-admin", "neo4j_admin").replace("exec /startup/", "echo ")
    password = "-a/b $c/true"
    done = subprocess.run(["sh", "-ec", script], env={"INITIAL_PASSWORD": password}, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["dbms", "set-initial-password", "--", password, "docker-entrypoint.sh neo4j"]
