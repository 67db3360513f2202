"""Writing vectors and predictions to a real server: what lands where, and what is left alone."""

from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb_neo4j.database import Database
from pathemb_neo4j.writing.vectors import VectorWriter
from tests.neo4j_graphs import (
    PAPERS,
    QUICK,
    authors_model,
    call_before,
    create_bibliography,
    create_tiny,
    first_column,
    replace_ada,
    share_ranked_alike,
    with_key,
)

TRAIN = "--predict", "Paper-Author", "--text", "Paper.title"


@pytest.fixture
def tiny(database):
    return create_tiny(database)


@pytest.fixture
def papers(database):
    return create_bibliography(database)


def tiny_model(database, **settings):
    return pathemb.train(pathemb.load(database.url, category="Paper.year"), **{"predict": "Paper-Author"} | settings)


def test_one_command_and_then_cypher(papers, cli, monkeypatch):
    before = papers.snapshot()
    monkeypatch.setenv("NEO4J_PASSWORD", papers.password)
    report = cli("train", papers.address, *TRAIN, "--write", papers.address, "-o", "m", "--json").json()
    similar, likely = report["queries"].values()
    model = Model.load("m")
    assert papers.password.encode() not in Path("m").read_bytes()
    assert len(papers(likely)) == 10
    name, vector = papers("MATCH (a:Author)-->() RETURN a.name, a.embedding LIMIT 1")[0]
    assert vector == model.vector("Author", name).tolist()
    assert papers.value("MATCH (p:Paper) RETURN count(p.embedding_query)") == PAPERS
    assert first_column(papers(with_key(similar), key=name)) == first_column(model.similar("Author", name))
    assert share_ranked_alike(papers, likely, model) >= 0.99
    again = pathemb.load(papers.url, all_properties=True)
    assert set(again.properties["Paper"]) == {"title", "venue", "year"}
    assert {field.role for field in again.provenance.fields if "embedding" in field.name} == {"written by pathemb"}

    papers("MATCH (q:Paper {id: 'P9'}) CREATE (:Paper {id: 'later', title: 'Mesh shading of zebras'})-[:CITES]->(q)")
    assert cli("export", "m", papers.url, "--predictions", 3).status == 0
    features = {"title": "Mesh shading", "Paper": "P9"}
    by_vectors = [prediction.key for prediction in model.rank(features, vectors_only=True)]
    assert first_column(papers(with_key(likely), key="later")) == by_vectors
    predicted = papers("MATCH (:Paper {id: 'later'})-[p:PATHEMB_PREDICTED]->(a) RETURN a.name ORDER BY p.rank")
    assert first_column(predicted) == [prediction.key for prediction in model.rank(features, 3)]
    assert {relation.name for relation in pathemb.load(papers.url).relations} == {"WROTE", "CITES"}

    papers("MATCH (p:Paper {id: 'later'}) DETACH DELETE p")
    assert cli("export", "m", papers.url, "--remove").status == 0
    assert papers.snapshot() == before


@pytest.mark.parametrize(
    ("names", "message"), [(["Wei Wang", "Wei Wang"], "share one key: 'Wei Wang'"), (["Ada", None], "have no key")]
)
def test_without_a_key_training_works_and_a_write_is_refused_beforehand(database, cli, names, message):
    creation = "CREATE (p:Paper {id: 1}) WITH p UNWIND $names AS name CREATE (:Author {name: name})-[:WROTE]->(p)"
    database(creation, names=names)
    assert cli("train", database.url, "--key", "Author.name").fails_with(message)
    assert cli("train", database.url, "--write", database.url, "-o", "m").fails_with("--key Author.")
    assert not Path("m").exists()
    assert cli("train", database.url, "--dim", 8, "--json").json()["graph"]["nodes"]["Author"] == 2


def test_odd_names_work_and_stay_names(database, cli):
    database(
        """CREATE (a:`Research Paper` {`i``d`: 'x"\\\\ y', `ti tle`: 'one two'}), (b:`Research Paper` {`i``d`: 'z'}),
        (c:`Per``son) DELETE n //` {id: 1}), (a)-[:`CO-AUTHOR`]->(c), (b)-[:`CO-AUTHOR`]->(c)"""
    )
    database("CREATE (:`Research Paper` {`i``d`: 'new \"one\"', `ti tle`: 'one'})")
    task = "--text", "Research Paper.ti tle", "--predict", "`Research Paper`-`Per``son) DELETE n //`"
    writing = "--property", "v`\\u0060", "--write", database.url
    queries = cli("train", database.url, *task, *writing, "--dim", 8, "--json").json()["queries"]
    assert database.value("MATCH (n) WHERE n[$name] IS NOT NULL RETURN count(n)", name="v`\\u0060") == 4
    assert [first_column(database(query)) for query in queries.values()] == [[], [1]]


@pytest.mark.parametrize("during", [False, True])
def test_no_vector_lands_on_a_node_that_took_anothers_place(tiny, monkeypatch, during):
    model = pathemb.train(pathemb.load(tiny.url), **QUICK)
    if during:
        call_before(monkeypatch, VectorWriter, "write", lambda _: replace_ada(tiny))
    else:
        replace_ada(tiny)
    pathemb.write(model, tiny.url)
    written = tiny("MATCH (a:Author) WHERE a.embedding IS NOT NULL RETURN a.name, a.embedding")
    assert written == [("Bo", model.vector("Author", "Bo").tolist())]


def test_a_key_without_an_index_is_found_by_id(tiny, monkeypatch):
    calls = []
    call_before(monkeypatch, Database, "run", lambda _, query, **given: calls.append((query, given)))
    pathemb.write(pathemb.train(pathemb.load(tiny.url), **QUICK), tiny.url)
    query, given = next(call for call in calls if ":Paper" in call[0] and "vectors" in call[1])
    with tiny.driver.session() as session:
        plan = str(session.run(f"EXPLAIN {query}", given).consume().plan)
    assert "NodeByIdSeek" in plan
    assert "Scan" not in plan


@pytest.mark.parametrize(
    ("theirs", "listed"),
    [
        (
            "MATCH (a:Author) SET a.embedding = [1.0, 2.0]",
            "3 Author nodes: the property embedding that pathemb did not",
        ),
        ("MATCH (a:Author {name: 'Bo'}) SET a.embedding_model = 'ada-002'", "embedding_model that pathemb did not"),
        (
            "CREATE VECTOR INDEX mine FOR (a:Author) ON a.embedding "
            "OPTIONS {indexConfig: {`vector.dimensions`: 2, `vector.similarity_function`: 'cosine'}}",
            "The vector index 'mine'",
        ),
    ],
)
def test_nothing_foreign_is_overwritten_unless_asked_and_a_dry_run_changes_nothing(tiny, cli, theirs, listed):
    train = "train", tiny.url, "--dim", 8, "--write", tiny.url, "-o", "m"
    if "SET" in theirs:  # Even where pathemb wrote first.
        cli(*train)
        Path("m").unlink()
    tiny(theirs)
    before = tiny.snapshot()
    assert cli(*train).fails_with("--overwrite")
    assert not Path("m").exists()
    assert listed in cli(*train, "--overwrite", "--dry-run").out.partition("Would remove:")[2]
    assert tiny.snapshot() == before
    assert cli(*train, "--overwrite").status == 0
    assert set(tiny.vector_indexes().values()) == {8}
    assert tiny.value("MATCH (a:Author) RETURN collect(size(a.embedding))") == [8, 8]


@pytest.mark.parametrize("by_first_release", [False, True])
@pytest.mark.parametrize("label", ["Author", "Paper"])
def test_the_users_own_property_outlives_a_removal_and_a_dry_run_lists_the_rest(tiny, label, by_first_release):
    model = tiny_model(tiny, dim=8)
    pathemb.write(model, tiny.url)
    if by_first_release:
        tiny(
            "MATCH (n) SET n.embedding_model = $model + ' ' + toString(toInteger(n.embedding[0] * 1e9))",
            model=model.fingerprint,
        )
    tiny(f"MATCH (n:{label}) SET n.embedding_query = [0.5, 0.0]")
    before = tiny.snapshot()
    listed = {line.strip() for line in pathemb.write(model, tiny.url, remove=True, dry_run=True).lines}
    assert tiny.snapshot() == before
    removed = ["Author.embedding", "Author.embedding_target", "Paper.embedding"]
    expected = {f"The vector index 'pathemb {name}'" for name in removed}
    removed += ["Author.embedding_model", "Paper.embedding_model"]
    if label == "Author":
        removed.append("Paper.embedding_query")
    expected |= {f"2 {name.replace('.', ' nodes: the property ')}" for name in removed}
    assert listed == {"Would remove:", *expected}

    pathemb.write(model, tiny.url, remove=True)
    left = (
        "MATCH (n) UNWIND keys(n) AS name WITH * WHERE name STARTS WITH 'emb' RETURN DISTINCT labels(n), name, n[name]"
    )
    assert tiny(left) == [([label], "embedding_query", [0.5, 0])]
    assert not tiny.vector_indexes()


def test_another_tasks_results_stay_and_both_can_live_in_one_database(papers, cli):
    authors = authors_model(papers)
    likely_authors = pathemb.write(authors, papers.url).queries["The likely Author nodes of a Paper"]
    before = papers.snapshot()
    citations = "train", papers.url, "--predict", "Paper-Paper", "--text", "Paper.title", "--dim", 32, "-o", "c"
    assert cli(*citations, "--write", papers.url).fails_with("another model's Author.embedding_target", "--property")
    assert not Path("c").exists()

    report = cli(*citations, "--write", papers.url, "--property", "cites", "--json").json()
    assert len(papers(report["queries"]["The likely Paper nodes of a Paper"])) == 10
    assert share_ranked_alike(papers, likely_authors, authors) >= 0.99
    assert cli("export", "c", papers.url, "--remove").fails_with("another model's")
    listed = cli("export", "c", papers.url, "--overwrite", "--dry-run").out.partition("Would remove:")[2]
    assert "Author nodes: the property embedding_target" in listed
    assert "The vector index 'pathemb Author.embedding_target'" in listed
    assert cli("export", "c", papers.url, "--remove", "--property", "cites").status == 0
    assert papers.snapshot() == before


def test_a_task_between_the_same_labels_is_another_task_and_is_refused_before_training(tiny, cli):
    tiny("MATCH (a:Author {name: 'Ada'}), (p:Paper) CREATE (a)-[:REVIEWED]->(p)")
    pathemb.write(tiny_model(tiny, predict="Paper<-[WROTE]-Author", dim=8), tiny.url)
    task = "--predict", "Paper<-[REVIEWED]-Author", "--category", "Paper.year", "--dim", 8
    assert cli("train", tiny.url, *task, "--write", tiny.url, "-o", "m").fails_with("another task")
    assert not Path("m").exists()


def test_a_model_of_fewer_labels_is_never_mixed_with_the_full_one(papers):
    pathemb.write(pathemb.train(pathemb.load(papers.url), **QUICK), papers.url)
    papers_only = pathemb.train(pathemb.load(papers.url, types="Paper"), **QUICK)
    with pytest.raises(PathembError, match=r"another model's Author\.embedding"):
        pathemb.write(papers_only, papers.url)
    pathemb.write(papers_only, papers.url, overwrite=True)
    assert papers("MATCH (a:Author) RETURN count(a.embedding), count(a.embedding_model)") == [(0, 0)]
    assert papers.vector_indexes() == {"pathemb Paper.embedding": 8}


def test_a_wider_model_needs_leave_to_rebuild_the_indexes_and_leaves_nothing_stale(tiny):
    pathemb.write(tiny_model(tiny, dim=8), tiny.url)
    tiny("MATCH (:Author {name: 'Ada'})-[r]->() DELETE r")
    wider = tiny_model(tiny, dim=16)
    with pytest.raises(PathembError, match="hold 8 dimensions"):
        pathemb.write(wider, tiny.url)
    pathemb.write(wider, tiny.url, overwrite=True)
    assert sorted(tiny.vector_indexes().values()) == [16, 16, 18]
    assert tiny.value("MATCH (n) RETURN collect(size(n.embedding))") == [16] * 3


def test_replacing_a_task_leaves_no_stale_vector_or_index(tiny):
    pathemb.write(tiny_model(tiny, dim=128), tiny.url)
    model = pathemb.train(pathemb.load(tiny.url), dim=64, samples=2000)
    pathemb.write(model, tiny.url, overwrite=True)
    assert tiny.vector_indexes() == {"pathemb Author.embedding": 64, "pathemb Paper.embedding": 64}
    assert np.array_equal(tiny.value("MATCH (p:Paper {doi: 1}) RETURN p.embedding"), model.vector("Paper", 1))
    assert tiny("MATCH (n) RETURN count(n.embedding_target), count(n.embedding_query)") == [(0, 0)]
