"""On a real server."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb_neo4j.connection import Database
from pathemb_neo4j.edges import EdgeReader
from pathemb_neo4j.writing import Writer
from tests.conftest import skip_unless_in_ci
from tests.graphs import contents, edges_of
from tests.neo4j_server import Client, free_port

QUICK = {"dim": 8, "samples": 2000}
TRAIN = "--predict", "Paper-Author", "--text", "Paper.title"


@pytest.fixture
def tiny(database):
    database("CREATE CONSTRAINT FOR (a:Author) REQUIRE a.name IS UNIQUE")
    database(
        """CREATE (a:Author {name: 'Ada', orcid: 1}), (b:Author {name: 'Bo', orcid: 2}),
        (:Author {name: 'Idle', orcid: 3}), (p:Paper {doi: 1, year: 2020}), (q:Paper {doi: 2, year: 2020}),
        (a)-[:WROTE {share: 0.5}]->(p), (b)-[:WROTE]->(p), (b)-[:WROTE {share: 2}]->(q), (b)-[:WROTE]->(q)"""
    )
    return database


def snapshot(database):
    nodes = database("MATCH (n) RETURN labels(n), properties(n) ORDER BY id(n)")
    return (
        nodes,
        database("MATCH ()-[r]->() RETURN count(r)"),
        database("SHOW INDEXES YIELD name RETURN name ORDER BY name"),
    )


def vector_indexes(database):
    return dict(
        database("SHOW VECTOR INDEXES YIELD name, options RETURN name, options.indexConfig['vector.dimensions']")
    )


def with_key(query):
    return re.sub(r': "[^"]*"}', ": $key}", query, count=1)


def test_one_command_and_then_cypher(database, cli, monkeypatch):
    pathemb.convert("demo://", database.url)
    before = snapshot(database)
    monkeypatch.setenv("NEO4J_PASSWORD", database.password)
    similar, likely = (
        cli("train", database.address, *TRAIN, "--write", database.address, "-o", "m", "--json")
        .json()["queries"]
        .values()
    )
    model = Model.load("m")
    assert len(database(similar)) == len(database(likely)) == 10
    assert (len(snapshot(database)[0]), snapshot(database)[1]) == (len(before[0]), before[1])
    name, vector = database("MATCH (a:Author)-->() RETURN a.name, a.embedding LIMIT 1")[0]
    assert vector == model.vector("Author", name).tolist()
    assert database.value("MATCH (p:Paper) RETURN count(p.embedding_query)") == 2000

    coauthors = database("MATCH (a:Author)-->()<--(b:Author) RETURN a.name, collect(b.name) LIMIT 100")
    assert (
        np.mean([any(row[0] in others for row in database(with_key(similar), key=key)) for key, others in coauthors])
        > 0.6
    )
    own = model.predict(model.items().take(np.arange(0, 2000, 20)), vectors_only=True)
    found = [row[0] for key in own["item"].unique(maintain_order=True) for row in database(with_key(likely), key=key)]
    assert np.mean(np.array(found) == own["target"].to_numpy()) >= 0.99

    database("MATCH (q:Paper {id: 'P9'}) CREATE (:Paper {id: 'later', title: 'Mesh shading of zebras'})-[:CITES]->(q)")
    assert cli("export", "m", database.url, "--predictions", 3).status == 0
    features = {"title": "Mesh shading", "Paper": "P9"}
    assert [row[0] for row in database(with_key(likely), key="later")] == [
        p.key for p in model.rank(features, vectors_only=True)
    ]
    predicted = "MATCH (:Paper {id: 'later'})-[p:PATHEMB_PREDICTED]->(a) RETURN a.name ORDER BY p.rank"
    assert [row[0] for row in database(predicted)] == [p.key for p in model.rank(features, 3)]
    assert {relation.name for relation in pathemb.load(database.url).relations} == {"WROTE", "CITES"}

    database("MATCH (p:Paper {id: 'later'}) DETACH DELETE p")
    assert cli("export", "m", database.url, "--remove").status == 0
    assert snapshot(database) == before and database.password.encode() not in Path("m").read_bytes()


def test_discovery_weights_and_options(tiny):
    wrote = "Author", "WROTE", "Paper"
    assert edges_of(pathemb.load(tiny.url)) == {(*wrote, "Ada", 1): 1, (*wrote, "Bo", 1): 1, (*wrote, "Bo", 2): 2}
    assert edges_of(pathemb.load(tiny.driver, weight="share", keys="Author.orcid")) == {
        (*wrote, 1, 1): 0.5,
        (*wrote, 2, 1): 1,
        (*wrote, 2, 2): 3,
    }
    query = "WITH=MATCH (a:Author)-->(p)<--(b) WHERE a.name < b.name "
    query += "RETURN a AS source, b AS target, count(p) * 4 AS weight"
    assert edges_of(pathemb.load(tiny.url, queries=[query], relations="WITH", types="Author")) == {
        ("Author", "WITH", "Author", "Ada", "Bo"): 4
    }
    assert set(pathemb.load(tiny.url, keys=["Paper.doi", "Paper.year"], category="Paper.year").nodes["Paper"]) == {
        (1, 2020),
        (2, 2020),
    }
    for options, message in [
        ({"text": "Paper.yaer"}, "Did you mean 'year'"),
        ({"relations": "WRITE"}, "Did you mean 'WROTE'"),
        ({"database": "absent"}, "--database"),
        ({"queries": {"X": "MATCH (a) SET a.x = 1 RETURN a AS source, a AS target"}}, "may not write"),
    ]:
        with pytest.raises(PathembError, match=message):
            pathemb.load(tiny.url, **options)


def test_settings_from_the_environment(tiny, monkeypatch):
    for name, value in {"URI": tiny.address, "USERNAME": "neo4j", "PASSWORD": tiny.password}.items():
        monkeypatch.setenv(f"NEO4J_{name}", value)
    assert pathemb.load("neo4j://").edge_count == 3
    monkeypatch.setenv("NEO4J_DATABASE", "absent")
    with pytest.raises(PathembError, match="absent"):
        pathemb.load("neo4j://")


@pytest.mark.parametrize("weight", ["-1", "0.0 / 0.0", "1.0 / 0.0", "'abc'"])
def test_a_bad_weight_names_its_relationship_and_zero_is_no_edge(tiny, weight):
    tiny("MATCH (:Author {name: 'Ada'})-[r]->() SET r.weight = 0")
    assert pathemb.load(tiny.url).edge_count == 2
    tiny(f"MATCH (:Author {{name: 'Ada'}})-[r]->() SET r.weight = {weight}")
    with pytest.raises(PathembError, match="WROTE relationship from 'Ada' to 1: the weight"):
        pathemb.load(tiny.url)


def test_several_labels_or_none(database):
    database(
        """CREATE (a:Thing:Author {id: 1}), (:Thing:Author {id: '1'}), (p:Thing:Paper:Prize {id: 1}),
        (:Thing:Paper {id: 2}), (n {id: 9}), (a)-[:TO]->(p), (p)-[:TO]->(n)"""
    )
    graph = pathemb.load(database.url)
    assert contents(graph)[0] == {"Author": {1, "1"}, "Paper": {1, 2}, "Unlabelled": {9}} and graph.edge_count == 2
    pathemb.write(model := pathemb.train(graph, **QUICK), database.url)
    written = {
        (next((x for x in labels if x in graph.nodes), "Unlabelled"), key): v
        for labels, key, v in database("MATCH (n) RETURN labels(n), n.id, n.embedding")
        if v
    }
    assert written == {node: model.vector(*node).tolist() for node in [("Author", 1), ("Paper", 1), ("Unlabelled", 9)]}
    assert contents(pathemb.load(database.url, types=["Prize", "Thing"]))[0]["Prize"] == {1}


@pytest.mark.parametrize(
    ("names", "message"), [(["Wei Wang", "Wei Wang"], "share one key: 'Wei Wang'"), (["Ada", None], "have no key")]
)
def test_without_a_key_training_works_and_a_write_is_refused_beforehand(database, cli, names, message):
    database(
        "CREATE (p:Paper {id: 1}) WITH p UNWIND $names AS name CREATE (:Author {name: name})-[:WROTE]->(p)", names=names
    )
    assert cli("train", database.url, "--key", "Author.name").fails_with(message)
    assert (
        cli("train", database.url, "--write", database.url, "-o", "m").fails_with("--key Author.")
        and not Path("m").exists()
    )
    assert cli("train", database.url, "--dim", 8, "--json").json()["graph"]["nodes"]["Author"] == 2


def test_odd_names_work_and_stay_names(database, cli):
    database(
        """CREATE (a:`Research Paper` {`i``d`: 'x"\\\\ y', `ti tle`: 'one two'}), (b:`Research Paper` {`i``d`: 'z'}),
        (c:`Per``son) DELETE n //` {id: 1}), (a)-[:`CO-AUTHOR`]->(c), (b)-[:`CO-AUTHOR`]->(c)"""
    )
    options = (
        "--text",
        "Research Paper.ti tle",
        "--predict",
        "`Research Paper`-`Per``son) DELETE n //`",
        "--property",
        "v`\\u0060",
    )
    queries = cli("train", database.url, *options, "--dim", 8, "--write", database.url, "--json").json()["queries"]
    assert database.value("MATCH (n) WHERE n[$name] IS NOT NULL RETURN count(n)", name="v`\\u0060") == 3
    assert [[row[0] for row in database(query)] for query in queries.values()] == [[], [1]]


def replace_ada(database):
    """Until the new node has the old one's id, which the server reuses within moments."""
    old = database.value("MATCH (a:Author {name: 'Ada'}) WITH a, id(a) AS old DETACH DELETE a RETURN old")
    for attempt in range(3000):
        query = "MATCH (p:Paper {doi: 2}) CREATE (a:Author {name: 'new' + $n})-[:WROTE]->(p) RETURN id(a)"
        if database.value(query, n=attempt) == old:
            break


def test_a_graph_that_changes_during_the_read(tiny, monkeypatch):
    read_edges = EdgeReader.read
    monkeypatch.setattr(EdgeReader, "read", lambda *arguments: replace_ada(tiny) or read_edges(*arguments))
    nodes, edges = contents(pathemb.load(tiny.url))
    assert nodes["Author"] == {"Bo", "Idle"} and {key[3:] for key in edges} == {("Bo", 1), ("Bo", 2)}


@pytest.mark.parametrize("during", [False, True])
def test_no_vector_lands_on_a_node_that_took_anothers_place(tiny, monkeypatch, during):
    model, write = pathemb.train(pathemb.load(tiny.url), **QUICK), Writer.write
    if during:
        monkeypatch.setattr(
            Writer, "write", lambda *arguments, **options: replace_ada(tiny) or write(*arguments, **options)
        )
    else:
        replace_ada(tiny)
    pathemb.write(model, tiny.url)
    assert tiny("MATCH (a:Author) WHERE a.embedding IS NOT NULL RETURN a.name, a.embedding") == [
        ("Bo", model.vector("Author", "Bo").tolist())
    ]


def test_another_dimension_leaves_no_stale_vector_or_index(tiny):
    pathemb.write(
        pathemb.train(pathemb.load(tiny.url, category="Paper.year"), predict="Paper-Author", dim=128), tiny.url
    )
    tiny("MATCH (:Author {name: 'Ada'})-[r]->() DELETE r")
    pathemb.write(pathemb.train(pathemb.load(tiny.url), dim=64, samples=2000), tiny.url)
    assert vector_indexes(tiny) == {"pathemb Author.embedding": 64, "pathemb Paper.embedding": 64}
    assert tiny.value("MATCH (n) RETURN collect(size(n.embedding))") == [64] * 3
    assert tiny("MATCH (n) RETURN count(n.embedding_target), count(n.embedding_query)") == [(0, 0)]


@pytest.mark.parametrize(
    "theirs",
    [
        "MATCH (a:Author {name: 'Bo'}) SET a.embedding = [1.0, 2.0]",
        "CREATE VECTOR INDEX mine FOR (a:Author) ON a.embedding OPTIONS {indexConfig: {`vector.dimensions`: 2}}",
    ],
)
def test_nothing_foreign_is_overwritten_unless_asked_and_a_dry_run_changes_nothing(tiny, cli, theirs):
    train = "train", tiny.url, "--dim", 8, "--write", tiny.url, "-o", "m"
    if "SET" in theirs:  # Even where pathemb wrote first.
        cli(*train)
        Path("m").unlink()
    tiny(theirs)
    before = snapshot(tiny)
    assert cli(*train).fails_with("--overwrite") and not Path("m").exists()
    assert "Would write" in cli(*train, "--overwrite", "--dry-run").out and snapshot(tiny) == before
    assert cli(*train, "--overwrite").status == 0 and set(vector_indexes(tiny).values()) == {8}
    assert tiny.value("MATCH (a:Author {name: 'Bo'}) RETURN size(a.embedding)") == 8


def test_a_key_without_an_index_is_found_by_id(tiny, monkeypatch):
    run, writes = Database.run, []
    monkeypatch.setattr(
        Database, "run", lambda self, query, **given: writes.append((query, given)) or run(self, query, **given)
    )
    pathemb.write(pathemb.train(pathemb.load(tiny.url), **QUICK), tiny.url)
    query, given = next(call for call in writes if "`Paper`" in call[0] and "vectors" in call[1])
    with tiny.driver.session() as session:
        plan = str(session.run(f"EXPLAIN {query}", given).consume().plan)
    assert "NodeByIdSeek" in plan and "Scan" not in plan.replace("EXPLAIN", "")


def test_a_wrong_password_and_a_server_that_is_down(tiny, cli):
    wrong = cli("inspect", tiny.url.replace(tiny.password, "not/the@password"))
    assert wrong.fails_with("password is wrong") and "not/the" not in wrong.err
    assert cli("inspect", f"neo4j://127.0.0.1:{free_port()}").fails_with("Cannot reach")
    assert cli("convert", "demo://", tiny.url).fails_with("already has nodes")


def test_300000_vectors_into_a_small_heap_with_a_kill_midway(new_server, cli, monkeypatch):
    with new_server({"db.memory.transaction.max": "8m"}, heap="400m") as server:
        with Client(server.url) as database:
            database(
                "UNWIND range(1, 150000) AS i "
                "CALL (i) { CREATE (:A {id: i})-[:TO]->(:A {id: -i}) } IN TRANSACTIONS OF 500 ROWS"
            )
        run, sizes = Database.run, []

        def killing(self, query, **given):
            if "vectors" in given:
                sizes.append(len(given["n_ids"]))
                if len(sizes) == 20:
                    server.kill()
            return run(self, query, **given)

        monkeypatch.setattr(Database, "run", killing)
        outcome = cli(
            "train",
            server.url,
            "--dim",
            4,
            "--set",
            "samples=1000",
            "--set",
            "smoothing=0",
            "--write",
            server.url,
            "-o",
            "m",
        )
        assert outcome.fails_with("Lost the connection", "The model is safe in m") and sizes[-1] < sizes[0] / 2
        with Client(server.start().url) as database:
            written = "MATCH (n:A) RETURN count(n.embedding)"
            assert 0 < database.value(written) < 300_000 and not vector_indexes(database)
            assert cli("export", "m", server.url).status == 0
            assert database.value(written) == 300_000 and vector_indexes(database) == {"pathemb A.embedding": 4}


def test_tls_and_a_read_only_database(new_server, cli, tmp_path):
    (certificates := tmp_path / "bolt").mkdir()
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout private.key -out public.crt"
    if not shutil.which("openssl"):
        skip_unless_in_ci("OpenSSL is not installed")
    subprocess.run(make.split(), cwd=certificates, check=True, capture_output=True)
    policy = {"dbms.ssl.policy.bolt.enabled": "true", "dbms.ssl.policy.bolt.base_directory": certificates}
    server = new_server(
        {"server.bolt.tls_level": "REQUIRED", "server.databases.default_to_read_only": "true", **policy}
    )
    Path("n.csv").write_text("id:ID,:LABEL\na,A\nb,A\n")
    Path("r.csv").write_text(":START_ID,:END_ID,:TYPE\na,b,TO\n")
    server.admin(
        "database", "import", "full", "neo4j", f"--nodes={tmp_path}/n.csv", f"--relationships={tmp_path}/r.csv"
    )
    with server:
        url = server.url.replace("neo4j://", "neo4j+ssc://")
        assert pathemb.load(url).edge_count == 1
        assert cli("inspect", url.replace("neo4j+ssc", "bolt+s")).fails_with("certificate")
        assert cli("train", url, "--write", url, "-o", "m").fails_with("may not write") and not Path("m").exists()
