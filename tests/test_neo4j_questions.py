"""Each kind of question goes back to Neo4j, and properties come from it."""

import numpy as np
import pytest

import pathemb
from pathemb import Model, PathembError
from tests.neo4j_graphs import create_bibliography, create_tiny, first_column, share_ranked_alike, with_key

QUICK = {"dim": 16, "validation": False, "passes": 4}
PREDICTED = "MATCH (a)-[p:PATHEMB_PREDICTED]->(b) RETURN coalesce(a.id, a.name), coalesce(b.id, b.name), p.rank"


@pytest.fixture
def papers(database):
    return create_bibliography(database)


def likely(written):
    return next(query for title, query in written.queries.items() if title.startswith("The likely"))


@pytest.mark.parametrize(
    "predict", ["Paper-Paper", "Author-Paper", "Author-Paper-Author", "Author-Paper-[CITES]->Paper-Author"]
)
def test_the_printed_query_leaves_out_what_the_model_does(papers, predict):
    graph = pathemb.load(papers.url, text="Paper.title", time="Paper.year")
    model = pathemb.train(graph, predict=predict, **QUICK)
    assert share_ranked_alike(papers, likely(pathemb.write(model, papers.url)), model) >= 0.98


def test_an_item_with_more_known_targets_than_are_fetched_gets_an_answer(papers):
    papers("CREATE (a:Author {name: 'Busy'}) WITH a MATCH (p:Paper) WITH a, p SKIP 10 CREATE (a)-[:WROTE]->(p)")
    model = pathemb.train(papers.url, predict="Author-Paper", **QUICK)
    query = with_key(likely(pathemb.write(model, papers.url)))
    unwritten = papers("MATCH (p:Paper) WHERE NOT (p)<--(:Author {name: 'Busy'}) RETURN p.id")
    assert set(first_column(papers(query, key="Busy"))) == set(first_column(unwritten))


def test_answers_show_names_and_a_query_says_what_it_cannot_leave_out(papers):
    papers("MATCH (p:Paper) SET p.day = '12/31/' + p.year")
    query = {"READ": "MATCH (a:Paper)-[:CITES]->(b) RETURN a AS source, b AS target"}
    graph = pathemb.load(papers.url, name="Paper.title", time="Paper.day", queries=query, relations=["READ", "WROTE"])
    written = pathemb.write(pathemb.train(graph, predict="Paper-Paper", **QUICK), papers.url)
    key, title, _ = papers(with_key(likely(written)), key="P400")[0]
    assert title == papers.value("MATCH (p:Paper {id: $key}) RETURN p.title", key=key)
    assert len([line for line in written.lines if "cannot leave out" in line]) == 2


def test_predictions_for_every_item_are_renewed_as_such(papers):
    model = pathemb.train(papers.url, text="Paper.title", time="Paper.year", predict="Paper-Paper", **QUICK)
    with pytest.raises(PathembError, match="Add --predictions"):
        pathemb.write(model, papers.url, all_items=True)
    pathemb.write(model, papers.url, predictions=2, all_items=True)
    expected = set(model.predict(model.items(), 2).select("item", "target", "rank").rows())
    assert set(papers(PREDICTED)) == expected

    papers("MATCH (:Paper {id: 'P400'})-[p:PATHEMB_PREDICTED {rank: 1}]->(b) CREATE (:Paper {id: 'x'})-[:CITES]->(b)")
    papers("MATCH (a:Paper {id: 'P400'})-[:PATHEMB_PREDICTED {rank: 1}]->(b) CREATE (a)-[:CITES]->(b)")
    pathemb.write(model, papers.url)
    assert papers.value("MATCH (:Paper {id: 'x'})-[p:PATHEMB_PREDICTED]->() RETURN count(p)") == 2
    assert not papers(
        "MATCH (a)-[:PATHEMB_PREDICTED]->(b) WHERE (a)-[:CITES]->(b) OR b.year > a.year OR a = b RETURN 1"
    )


def test_items_without_features_all_get_predictions(database):
    model = pathemb.train(create_tiny(database).url, predict="Author-Paper", **QUICK)
    pathemb.write(model, database.url, predictions=1)
    assert database("MATCH (a)-[:PATHEMB_PREDICTED]->(p) RETURN a.name, p.doi") == [("Ada", 2)]


def test_long_vectors_are_read_whole(database):
    vectors = np.random.default_rng(0).normal(size=(3000, 100))
    database("UNWIND range(0, 2999) AS i CREATE (n:A {id: i, v: $vectors[i]})-[:TO]->(n)", vectors=vectors)
    database("CREATE (:A {id: 3000})")
    graph = pathemb.load(database.url, all_properties=True)
    column = graph.properties["A"]["v"].gather(graph.nodes["A"].find(range(3001)))
    assert column.to_list() == [*vectors.tolist(), None]


def test_numbers_and_vectors_are_inputs_and_the_users_vectors_stay(papers):
    papers("MATCH (p:Paper) SET p.embedding = [sin(size(p.venue)), cos(size(p.venue))], p.pages = size(p.title)")
    graph = pathemb.load(papers.url, vector="Paper.embedding", number="Paper.pages")
    model = pathemb.train(graph, predict="Paper-Author", **QUICK)
    with pytest.raises(PathembError, match="'embedding' that pathemb did not write"):
        pathemb.write(model, papers.url)
    papers("MATCH (p:Paper {id: 'P500'}) CREATE (:Paper {id: 'twin', embedding: p.embedding, pages: p.pages})")
    query = with_key(likely(pathemb.write(model, papers.url, property="ours")))
    assert len(papers(query, key="twin")) == 10
    assert papers.value("MATCH (p:Paper) RETURN collect(DISTINCT size(p.embedding))") == [2]


@pytest.mark.parametrize("area", ["p.venue", "[p.venue, 'Any']"])
def test_predicted_labels_go_beside_the_users_own(papers, cli, area):
    papers(f"MATCH (p:Paper) WHERE toInteger(substring(p.id, 1)) % 5 > 0 SET p.area = {area}")
    before = papers.snapshot()
    report = cli("train", papers.url, "--predict", "Paper.area", "--write", papers.url, "-o", "m", "--json").json()
    (query,) = report["queries"].values()
    assert len(papers(query)) == 25
    predicted = Model.load("m").predicted_labels()
    stored = "MATCH (p) WHERE p.area_predicted IS NOT NULL RETURN p.id, [p.area_predicted, p.area_chance]"
    expected = zip(predicted.keys, predicted.labels.to_list(), predicted.chances.to_list(), strict=True)
    assert dict(papers(stored)) == {key: [label, chance] for key, label, chance in expected}
    assert not papers.vector_indexes()
    assert set(pathemb.load(papers.url, all_properties=True).properties["Paper"]) == {"area", "title", "venue", "year"}

    papers(f"MATCH (p:Paper {{id: 'P5'}}) SET p.area = {area}")
    assert "0 Paper nodes: the properties area_predicted and area_chance; 99 more" in cli("export", "m", papers.url).out
    assert "P5" not in dict(papers(stored))

    papers("MATCH (p:Paper {id: 'P10'}) SET p.area_predicted = 'Mine'")
    assert cli("export", "m", papers.url).fails_with("'P10'", "'area_predicted' that pathemb did not write")
    assert cli("export", "m", papers.url, "--remove").status == 0
    assert papers(stored) == [("P10", ["Mine", None])]
    papers("MATCH (p:Paper {id: 'P10'}), (q:Paper {id: 'P5'}) REMOVE p.area_predicted, q.area")
    assert papers.snapshot() == before
