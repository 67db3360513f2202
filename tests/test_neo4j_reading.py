"""Reading from a real server, and converting graphs into it."""

import json
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pytest
from neo4j.exceptions import Neo4jError, ServiceUnavailable

import pathemb
from pathemb import Model, PathembError
from pathemb.plugin import IGNORED, Field, Graph, Keys, Relation, Skipped, load_like
from pathemb_neo4j import database as databases
from pathemb_neo4j.database import Database
from pathemb_neo4j.reading.edges import EdgeReader
from pathemb_neo4j.writing import new_graph
from tests.graphs import contents, edges_of
from tests.neo4j_graphs import QUICK, call_before, create_tiny, replace_ada
from tests.neo4j_server import free_port

WROTE = "Author", "WROTE", "Paper"
COAUTHORS = "MATCH (a:Author)-->(p)<--(b) WHERE a.name < b.name RETURN a AS source, b AS target, count(p) * 4 AS weight"


@pytest.fixture
def tiny(database):
    return create_tiny(database)


def server_error(code):
    return Neo4jError._hydrate_neo4j(code=code, message="Made by a test.")


def test_parallel_relationships_add_up(tiny):
    assert edges_of(pathemb.load(tiny.url)) == {(*WROTE, "Ada", 1): 1, (*WROTE, "Bo", 1): 1, (*WROTE, "Bo", 2): 2}


def test_a_chosen_weight_and_key(tiny):
    graph = pathemb.load(tiny.driver, weight="share", keys="Author.orcid")
    assert edges_of(graph) == {(*WROTE, 1, 1): 0.5, (*WROTE, 2, 1): 1, (*WROTE, 2, 2): 3}


def test_a_composite_key(tiny):
    assert set(pathemb.load(tiny.url, keys=["Paper.doi", "Paper.year"]).nodes["Paper"]) == {(1, 2020), (2, 2020)}


@pytest.mark.parametrize("form", ["{}", "CYPHER 5 {};", "// Pairs\ncypher 5 runtime=slotted\n{}; // done\n"])
def test_a_relation_from_a_query(tiny, form):
    graph = pathemb.load(tiny.url, queries=["WITH=" + form.format(COAUTHORS)], relations="WITH", types="Author")
    assert edges_of(graph) == {("Author", "WITH", "Author", "Ada", "Bo"): 4}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": "Paper.yaer"}, "Did you mean 'year'"),
        ({"relations": "WRITE"}, "Did you mean 'WROTE'"),
        ({"database": "absent"}, "--database"),
        ({"auth": "neo4j:secret"}, "takes a user and a password"),
        ({"queries": {"X": "MATCH (a) SET a.x = 1 RETURN a AS source, a AS target"}}, "may not write"),
        ({"queries": {"X": "MATCH (a:Nobody) RETURN a AS source, a AS target"}}, "returns no rows"),
    ],
)
def test_a_bad_option_gets_a_message(tiny, options, message):
    with pytest.raises(PathembError, match=message):
        pathemb.load(tiny.url, **options)


def test_settings_from_the_environment(tiny, monkeypatch):
    for name, value in {"URI": tiny.address, "USERNAME": "neo4j", "PASSWORD": tiny.password}.items():
        monkeypatch.setenv(f"NEO4J_{name}", value)
    assert pathemb.load("neo4j://").edge_count == 3
    monkeypatch.setenv("NEO4J_DATABASE", "absent")
    with pytest.raises(PathembError, match="absent"):
        pathemb.load("neo4j://")


def test_a_wrong_password_and_a_server_that_is_down(tiny, cli):
    wrong = cli("inspect", tiny.url.replace(tiny.password, "not/the@password"))
    assert wrong.fails_with("password is wrong")
    assert "not/the" not in wrong.err
    assert cli("inspect", f"neo4j://127.0.0.1:{free_port()}").fails_with("Cannot reach")


@pytest.mark.parametrize("weight", ["-1", "0.0 / 0.0", "1.0 / 0.0", "'abc'"])
def test_a_bad_weight_names_its_relationship_and_zero_is_no_edge(tiny, weight):
    tiny("MATCH (:Author {name: 'Ada'})-[r]->() SET r.weight = 0")
    assert pathemb.load(tiny.url).edge_count == 2
    tiny(f"MATCH (:Author {{name: 'Ada'}})-[r]->() SET r.weight = {weight}")
    with pytest.raises(PathembError, match="WROTE relationship from 'Ada' to 1: the weight"):
        pathemb.load(tiny.url)


@pytest.mark.parametrize("time", ["WROTE.at", "at"])
def test_edge_times(tiny, time):
    tiny("MATCH (a:Author)-[r]->(p) SET r.at = datetime({year: 2000 + 10 * a.orcid + p.doi, timezone: 'UTC'})")
    (relation,) = pathemb.load(tiny.url, time=time).relations
    assert sorted(relation.times) == [2011, 2021, 2022]


def test_edge_times_from_a_query(tiny):
    query = "MATCH (a)-->(p) RETURN a AS source, p AS target, date({year: 2000 + p.doi}) AS at"
    (relation,) = pathemb.load(tiny.url, queries={"Q": query}, relations="Q", time="Q.at").relations
    assert sorted(relation.times) == [2001, 2001, 2002]


def test_the_read_says_how_it_understood_the_database(tiny):
    tiny("MATCH (p:Paper {doi: 1}) SET p:Prize CREATE (p)-[:IN]->(:Venue {name: 'V'}), (:Prize {year: 1.5})")
    options = {"types": ["Author", "Paper", "Prize"], "relations": ["WROTE", "IN"], "weight": "share"}
    tiny("MATCH (p:Paper) CREATE (p)-[:UNWANTED]->(p)")
    tiny("MATCH (p:Paper {doi: 2}) CREATE (p)-[:IN]->(p)")
    provenance = pathemb.load(tiny.url, category="Paper.year", **options).provenance
    assert set(provenance.fields) == {
        Field("Author", "name", "key of Author", 3),
        Field("Author", "orcid", IGNORED),
        Field("Paper", "doi", "key of Paper", 2),
        Field("Paper", "year", "property of Paper", 2),
        Field("Prize", "(internal id)", "key of Prize", 1),
        Field("Prize", "year", IGNORED),
        Field("Prize", "doi", IGNORED),
        Field("WROTE", "share", "weight of WROTE"),
    }
    assert set(provenance.skipped) == {
        Skipped("Prize", "nodes that were read by their other label, Paper", 1),
        Skipped("The database", "nodes without a chosen label", 1),
        Skipped("IN", "relationships with an end that was not read", 1),
        Skipped("UNWANTED", "relationships of a type that was not chosen", 2),
    }


def test_several_labels_or_none(database):
    database(
        """CREATE (a:Thing:Author {id: 1}), (:Thing:Author {id: '1'}), (p:Thing:Paper:Prize {id: 1}),
        (:Thing:Paper {id: 2}), (n {id: 9}), (a)-[:TO]->(p), (p)-[:TO]->(n)"""
    )
    graph = pathemb.load(database.url)
    assert contents(graph)[0] == {"Author": {1, "1"}, "Paper": {1, 2}, "Unlabelled": {9}}
    assert graph.edge_count == 2
    assert contents(pathemb.load(database.url, types=["Prize", "Thing"]))[0]["Prize"] == {1}

    model = pathemb.train(graph, **QUICK)
    pathemb.write(model, database.url)
    written = database("MATCH (n) WHERE n.embedding IS NOT NULL RETURN n.embedding ORDER BY size(labels(n))")
    assert written == [(model.vector(*node).tolist(),) for node in [("Unlabelled", 9), ("Author", 1), ("Paper", 1)]]


@pytest.mark.parametrize(("base", "loose"), [("__Entity__", 1), ("__Entity__", 9), ("Resource", 1)])
def test_a_base_label_is_the_type_only_of_nodes_that_have_no_other(database, base, loose):
    database(f"CREATE CONSTRAINT FOR (n:{base}) REQUIRE n.id IS UNIQUE")
    database(f"UNWIND ['a', 'b'] AS id CREATE (:{base}:Person {{id: id}})-[:AT]->(:{base}:Company {{id: id + 'c'}})")
    database(f"UNWIND range(1, $loose) AS id CREATE (:{base} {{id: id}})", loose=loose)
    assert pathemb.load(database.url).describe()["nodes"] == {"Person": 2, "Company": 2, base: loose}


def test_a_label_that_marks_most_nodes_is_no_type_and_types_stay_as_first_read(database):
    database("UNWIND range(1, 10) AS id CREATE (p:Paper {id: id})-[:CITES]->(p)")
    database("MATCH (p:Paper) WHERE p.id <= 8 SET p:Published")
    graph = pathemb.load(database.url)
    assert graph.describe()["nodes"] == {"Paper": 10}
    database("MATCH (p:Paper) WHERE p.id > 8 SET p:Draft")
    assert load_like(graph, database.url).describe()["nodes"] == {"Paper": 10}


def test_a_graph_that_changes_during_the_read(tiny, monkeypatch):
    call_before(monkeypatch, EdgeReader, "stored", lambda *_: replace_ada(tiny))
    nodes, edges = contents(pathemb.load(tiny.url))
    assert nodes["Author"] == {"Bo", "Idle"}
    assert {key[3:] for key in edges} == {("Bo", 1), ("Bo", 2)}


def test_values_survive(database):
    database(
        """CREATE (:A {id: 1, numbers: [1], days: [date('2020-01-02')], span: duration('P1M2D'), embedding_model: 'x'})
        -[:TO]->(:A {id: 2, numbers: [1.5], days: [], embedding: [0.5, 2.0]})"""
    )
    graph = pathemb.load(database.url, all_properties=True)
    first = graph.nodes["A"].find([1, 2])
    assert {name: column.gather(first).to_list() for name, column in graph.properties["A"].items()} == {
        "numbers": [[1], [1.5]],
        "days": [[date(2020, 1, 2)], []],
        "span": ["P1M2D", None],
        "embedding_model": ["x", None],
        "embedding": [None, [0.5, 2]],
    }


@pytest.mark.parametrize(
    "key",
    ["date({year: 2000 + n})", "datetime({year: 2000 + n, timezone: 'Europe/Berlin'}) + duration('PT0.000000001S')"],
)
def test_a_date_as_the_key(database, key):
    database(f"CREATE (p:Place {{id: 1}}) WITH p UNWIND [1, 2] AS n CREATE (:Day {{at: {key}}})-[:AT]->(p)")
    pathemb.train(pathemb.load(database.url, keys="Day.at"), **QUICK).save("m")
    model = Model.load("m")
    assert {day.year for day in model.graph.nodes["Day"]} == {2001, 2002}
    queries = pathemb.write(model, database.url).queries
    assert len(database(queries["Similar Day nodes"])) == 1


def test_an_account_that_may_not_see_constraints(tiny, monkeypatch):
    def forbid(_, query, **__):
        if query.startswith("SHOW CONSTRAINTS"):
            raise server_error("Neo.ClientError.Security.Forbidden")

    call_before(monkeypatch, Database, "run", forbid)
    assert set(pathemb.load(tiny.url, keys="Author.orcid").nodes["Author"]) == {1, 2, 3}


def test_a_read_outlasts_a_leader_election(tiny, monkeypatch):
    waited = []

    def fail_for_twenty_seconds(*_, **__):
        if sum(waited) < 20:
            raise server_error("Neo.ClientError.Cluster.NotALeader")

    monkeypatch.setattr(databases.time, "sleep", waited.append)
    monkeypatch.setattr(databases.time, "monotonic", lambda: sum(waited))
    call_before(monkeypatch, Database, "session", fail_for_twenty_seconds)
    assert pathemb.load(tiny.url).edge_count == 3


def with_columns(**columns):
    edges = Relation.from_edges("A", "TO", "A", [0], [1], shape=(2, 2))
    return Graph({"A": Keys(["a", "b"])}, (edges,), {"A": columns})


def test_convert_keeps_values_for_which_neo4j_has_no_type(database):
    graph = with_columns(
        price=pl.Series([Decimal("1.10"), None]),
        exact=pl.Series([Decimal("0.12345678901234567891"), None]),
        huge=pl.Series([2**64 - 1, 1], dtype=pl.UInt64),
        record=pl.Series([{"x": 1, "y": "é"}, None]),
        nested=pl.Series([[[1], [2]], None]),
        gaps=pl.Series([[1, None], []]),
        moments=pl.Series([[datetime(2020, 1, 2)], []]),
    )
    written = pathemb.convert(graph, database.url)
    stored = database.value("MATCH (n:A {key: 'a'}) RETURN properties(n)")
    assert json.loads(stored.pop("record")) == {"x": 1, "y": "é"}
    assert stored == {
        "key": "a",
        "price": 1.1,
        "exact": "0.12345678901234567891",
        "huge": str(2**64 - 1),
        "nested": "[[1], [2]]",
        "gaps": "[1, null]",
        "moments": [datetime(2020, 1, 2)],
    }
    assert "Neo4j has no type for A.huge, so it is stored as text." in written.lines


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (with_columns(**{"": pl.Series([1, 2])}), "called ''"),
        (Graph({"B": Keys([1]), "A": Keys(["x" * 9000])}, ()), "longer"),
    ],
)
def test_convert_refuses_before_it_creates_anything(database, graph, message):
    with pytest.raises(PathembError, match=message):
        pathemb.convert(graph, database.url)
    assert database.value("MATCH (n) RETURN count(n)") == 0


@pytest.mark.parametrize("clause", ["MERGE (n:`Author`", "CREATE (a)-[:`CITES`"])
def test_a_rerun_completes_a_broken_convert(database, monkeypatch, clause):
    batches = []

    def break_at_the_second_batch(_, query, **__):
        if clause in query:
            batches.append(query)
            if len(batches) == 2:
                raise ServiceUnavailable("Made by a test.")

    graph = pathemb.load("demo://200")
    monkeypatch.setattr(new_graph, "_ROWS_AT_ONCE", 20)
    call_before(monkeypatch, Database, "run", break_at_the_second_batch)
    with pytest.raises(PathembError, match="Lost the connection"):
        pathemb.convert(graph, database.url)
    with pytest.raises(PathembError, match="already has nodes"):
        pathemb.convert("demo://100", database.url)
    pathemb.convert(graph, database.url)
    assert contents(pathemb.load(database.url)) == contents(graph)
    assert database.value("MATCH (n) RETURN count(n)") == graph.node_count
    with pytest.raises(PathembError, match="already has nodes"):
        pathemb.convert(graph, database.url)
