"""Predicting a property, on generated graphs whose labels follow planted rules."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge as ExactRidge
from sklearn.metrics import accuracy_score, f1_score

import pathemb
from pathemb import PathembError
from pathemb.graph import Graph, Keys, Relation
from pathemb.labels import scorers
from pathemb.labels.folds import deal_folds, held_out_scores
from pathemb.labels.known import known_labels
from pathemb.labels.measures import quality
from pathemb.labels.paths import choose_paths
from pathemb.labels.views import build_views

AUTHORS = 900
AREAS = np.array(["db", "ml", "ir"])


def relation(source, name, target, rows, columns, nodes):
    return Relation.from_edges(source, name, target, rows, columns, shape=(len(nodes[source]), len(nodes[target])))


def bibliography(noise=0.3):
    """Each author has an area, and two papers that are mostly in one of that area's two venues."""
    random = np.random.default_rng(0)
    areas = random.integers(3, size=AUTHORS)
    authors = np.repeat(np.arange(AUTHORS), 2)
    papers = np.arange(len(authors))
    venues = np.where(random.random(len(papers)) < noise, random.integers(3, size=len(papers)), areas[authors])
    venues = 2 * venues + random.integers(2, size=len(papers))
    nodes = {
        "Author": Keys(f"a{number}" for number in range(AUTHORS)),
        "Paper": Keys(papers),
        "Venue": Keys(f"{area}{number}" for area in AREAS for number in (1, 2)),
    }
    relations = (
        relation("Author", "WROTE", "Paper", authors, papers, nodes),
        relation("Paper", "IN", "Venue", papers, venues, nodes),
    )
    return Graph(nodes, relations), AREAS[areas]


def labelled(graph, values, node_type="Author", known=AUTHORS // 2, **others):
    """The first nodes have their values as the property `area`."""
    column = pl.Series([value if row < known else None for row, value in enumerate(pl.Series(values).to_list())])
    return replace(graph, properties={node_type: {"area": column, **others}})


def network(sources, targets, count):
    nodes = {"Node": Keys(np.arange(count))}
    return Graph(nodes, (relation("Node", "LINK", "Node", sources, targets, nodes),))


def accuracy(model, truth):
    predicted = model.classify()["label"].to_numpy()
    return np.mean(predicted == truth[-len(predicted) :])


@pytest.fixture(scope="module")
def planted():
    graph, areas = bibliography()
    return labelled(graph, areas), areas


@pytest.fixture(scope="module")
def classifier(planted):
    return pathemb.train(planted[0], predict="Author.area")


def test_a_label_two_hops_away_is_found(classifier, planted):
    assert accuracy(classifier, planted[1]) > 0.76  # The best possible is 0.8.


def test_only_the_nodes_without_a_label_are_classified(classifier):
    assert classifier.classify()["node"].to_list() == [f"a{number}" for number in range(AUTHORS // 2, AUTHORS)]


def test_chances_are_close_to_the_exact_ones(classifier, planted):
    graph, _ = planted
    wrote, published = (each.matrix for each in graph.relations)
    papers_by_area = (wrote @ published).toarray().reshape(AUTHORS, 3, 2).sum(axis=2)
    exact = 8.0**papers_by_area  # A paper is in its author's area with a chance of 0.8, and in each other with 0.1.
    exact /= exact.sum(axis=1, keepdims=True)
    ours = classifier.labels.chances[:, np.argsort(np.argsort(AREAS))]
    assert np.abs(ours - exact)[AUTHORS // 2 :].mean() < 0.04


def test_validation_foretells_the_accuracy(classifier, planted):
    validated = classifier.labels.validation.systems[0]
    assert validated.accuracy == pytest.approx(accuracy(classifier, planted[1]), abs=1.5 * validated.margin)


def test_a_reason_names_a_venue_of_the_node_in_the_predicted_area(classifier, planted):
    graph, _ = planted
    wrote, published = (each.matrix for each in graph.relations)
    venues = (wrote @ published).toarray()
    found = classifier.classify(explain=True)
    found = found.with_columns(venue=pl.col("why").str.extract(r"^Author-Paper-Venue leads to the Venue (\w+),"))
    assert found["venue"].null_count() == 0
    assert venues[graph.nodes["Author"].find(found["node"]), graph.nodes["Venue"].find(found["venue"])].all()
    assert (found["venue"].str.head(2) == found["label"]).all()


def test_random_labels_validate_at_chance():
    random = np.random.default_rng(0)
    graph = network(*random.integers(1500, size=(2, 3000)), 1500)
    model = pathemb.train(labelled(graph, random.integers(3, size=1500), "Node", 1200), predict="Node.area")
    assert model.labels.validation.systems[0].accuracy == pytest.approx(1 / 3, abs=0.04)
    assert model.classify()["chance"].mean() < 0.4


def test_a_nodes_label_has_no_effect_on_its_own_held_out_scores():
    random = np.random.default_rng(0)
    graph = labelled(network(*random.integers(60, size=(2, 150)), 60), np.arange(60) % 3, "Node", 40)
    known = known_labels(graph, "Node.area")
    folds = deal_folds(known, random)
    truth = known.truth.copy()
    truth[7] = np.roll(truth[7], 1)
    for view in build_views(graph, "Node", choose_paths(graph, known, 30), random):
        scorer = scorers.scorer_for(view, known.nodes, seed=0)
        before = held_out_scores(scorer, known, folds)
        after = held_out_scores(scorer, replace(known, truth=truth), folds)
        assert np.array_equal(before[7], after[7])
        assert not np.array_equal(before, after)


def test_ridge_along_a_path_equals_ridge_on_its_product(planted, monkeypatch):
    graph, _ = planted
    monkeypatch.setattr(scorers, "_STEPS", 50)
    monkeypatch.setattr(scorers, "_TOLERANCE", 1e-5)
    known = known_labels(graph, "Author.area")
    views = build_views(graph, "Author", choose_paths(graph, known, 30), np.random.default_rng(0))
    view = next(view for view in views if view.hops[-1].end == "Venue")
    product = scorers._row_scales(view, known.nodes, 0) * view.chain.pool(np.eye(6, dtype=np.float32))
    exact = ExactRidge(scorers._PENALTY).fit(product[known.nodes], known.truth).predict(product)
    scores = scorers.Ridge(view, known.nodes, 0).score(known.truth, np.ones_like(known.truth))
    np.testing.assert_allclose(scores.nodes + known.truth.mean(axis=0), exact, atol=1e-4)


def test_neighbours_may_have_opposite_labels():
    random = np.random.default_rng(0)
    evens, odds = 2 * random.integers(300, size=(2, 2400)) + [[0], [1]]
    sides = np.arange(600) % 2
    model = pathemb.train(labelled(network(evens, odds, 600), sides, "Node", 300), predict="Node.area")
    assert accuracy(model, sides) > 0.98


def test_two_labelled_nodes_are_enough_to_split_two_cliques():
    pairs = np.array([(first, second) for first in range(12) for second in range(first) if (first - second) % 2 == 0])
    sides = np.arange(12) % 2
    model = pathemb.train(labelled(network(*pairs.T, 12), sides, "Node", 2), predict="Node.area")
    assert accuracy(model, sides) == 1


def test_a_class_with_one_member_is_kept_and_spoils_nothing():
    graph, areas = bibliography(noise=0)
    model = pathemb.train(labelled(graph, ["rare", *areas[1:]]), predict="Author.area")
    assert "rare" in model.labels.known.labels
    assert accuracy(model, areas) == 1


def test_lists_of_labels_are_predicted_as_lists():
    graph, areas = bibliography(noise=0)
    lists = [[area, "systems"] if area == "db" else [area] for area in areas.tolist()]
    predicted = pathemb.train(labelled(graph, lists), predict="Author.area").predicted_labels()
    assert list(map(sorted, predicted.labels)) == lists[AUTHORS // 2 :]
    assert predicted.chances.list.len().equals(predicted.labels.list.len(), check_names=False)


@pytest.mark.parametrize(("values", "first"), [([7, 8, 9], 7), ([7.0, 8.0, 9.0], 7), ([True, False, False], True)])
def test_labels_keep_their_type(values, first, tmp_path):
    graph, areas = bibliography(noise=0)
    by_area = dict(zip(AREAS, values, strict=True))
    pathemb.train(labelled(graph, [by_area[area] for area in areas]), predict="Author.area").save("m.pathemb")
    label = pathemb.Model.load("m.pathemb").predicted_labels().labels[int(np.argmax(areas[AUTHORS // 2 :] == "db"))]
    assert repr(label) == repr(first)


def test_spellings_of_a_label_are_one_label_and_are_reported(planted):
    typed = ["DB", " db ", "\uff44\uff42", *planted[1][3:]]
    model = pathemb.train(labelled(planted[0], typed), predict="Author.area", validation=False)
    assert model.labels.known.labels == ("db", "ir", "ml")
    assert "a label: 'DB', " in model._repr_html_().replace("&#x27;", "'")


@pytest.mark.parametrize(("known", "labels"), [(AUTHORS, ("db", "ir", "ml")), (800, ("NA", "db", "ir", "ml"))])
def test_na_means_unknown_unless_something_else_does(planted, known, labels):
    assert known_labels(labelled(planted[0], ["NA", *planted[1][1:]], known=known), "Author.area").labels == labels


def test_new_properties_are_named_apart_from_the_users(classifier):
    predicted = classifier.predicted_labels()
    assert (predicted.labels.name, predicted.chances.name) == ("area_predicted", "area_chance")


def test_links_that_only_labelled_nodes_have_are_not_used(planted):
    graph, areas = planted
    nodes = {**graph.nodes, "Area": Keys(AREAS)}
    known = np.arange(AUTHORS // 2)
    restated = relation("Author", "IN_AREA", "Area", known, nodes["Area"].find(areas[known]), nodes)
    model = pathemb.train(replace(graph, nodes=nodes, relations=(*graph.relations, restated)), predict="Author.area")
    assert model.labels.validation.systems[0].accuracy < 0.86


def test_a_thousand_relations_give_a_bounded_number_of_paths():
    random = np.random.default_rng(0)
    nodes = {"Node": Keys(np.arange(100))}
    relations = [
        relation("Node", f"R{name}", "Node", *random.integers(100, size=(2, 9)), nodes) for name in range(1000)
    ]
    graph = labelled(Graph(nodes, tuple(relations)), np.arange(100) % 2, "Node", 50)
    assert len(choose_paths(graph, known_labels(graph, "Node.area"), 20)) == 128 + 24


def test_a_node_with_nothing_to_go_by_gets_the_common_label(planted):
    graph, areas = planted
    graph = labelled(graph, np.where(areas == "db", "db", "other"))
    graph = graph.with_nodes({**graph.nodes, "Author": graph.nodes["Author"] + Keys([("a", "loner")])})
    (row,) = pathemb.train(graph, predict="Author.area").classify([("a", "loner")], explain=True).to_dicts()
    assert row["label"] == "other"
    assert row["chance"] == pytest.approx(np.mean(areas[: AUTHORS // 2] != "db"))
    assert "no path or property" in row["why"]


def test_a_fully_labelled_graph_is_validated_and_has_no_predictions(planted):
    model = pathemb.train(labelled(*planted, known=AUTHORS), predict="Author.area")
    assert model.labels.validation.nodes == AUTHORS
    assert model.classify(explain=True).is_empty()
    assert model.predicted_labels().labels.is_empty()


def test_named_paths_are_the_only_ones_used(planted):
    model = pathemb.train(planted[0], predict="Author.area", paths="Venue-Paper-Author")
    assert [source.path for source in model.labels.sources] == ["Author-Paper-Venue"]


def test_threads_do_not_change_the_result(planted):
    one, three = (pathemb.train(planted[0], predict="Author.area", threads=threads) for threads in (1, 3))
    assert one.fingerprint == three.fingerprint


def test_many_labels_need_only_a_sample_held_out():
    graph, _ = bibliography()
    known = known_labels(labelled(graph, np.arange(AUTHORS) % 2), "Author.area")
    many = replace(known, nodes=np.arange(10**6), truth=np.eye(2, dtype=bool)[np.arange(10**6) % 2])
    assert len(deal_folds(many, np.random.default_rng(0)).held_out) == 50_000


def test_measures_agree_with_scikit_learn():
    predicted, truth = np.random.default_rng(0).random((2, 200, 4)) < 0.4
    found = quality("", predicted, truth)
    assert found.accuracy == pytest.approx(accuracy_score(truth, predicted))
    assert found.macro_f1 == pytest.approx(f1_score(truth, predicted, average="macro"))
    assert found.micro_f1 == pytest.approx(f1_score(truth, predicted, average="micro"))


def test_evaluate_scores_only_the_nodes_that_were_predicted(classifier, planted):
    graph, areas = planted
    assessment = pathemb.evaluate(classifier, labelled(graph, areas, known=AUTHORS))["labels"]["assessment"]
    assert assessment["nodes"] == AUTHORS // 2
    assert assessment["systems"][0]["accuracy"] == pytest.approx(accuracy(classifier, areas))


def test_evaluate_counts_an_unseen_label_as_a_mistake(classifier, planted):
    later = labelled(planted[0], ["new"] * AUTHORS, known=AUTHORS)
    assert pathemb.evaluate(classifier, later)["labels"]["assessment"]["systems"][0]["accuracy"] == 0


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["db"] * AUTHORS, {}, "nothing to tell apart"),
        ([""] * AUTHORS, {}, "No node has a value"),
        (np.arange(AUTHORS) / 7, {}, "holds amounts"),
        ([list(range(row, row + 1001)) for row in range(AUTHORS)], {}, "the limit is 1,000"),
        ([{"a": 1}] * AUTHORS, {}, "Predict a label"),
        (np.arange(AUTHORS) % 2, {"category": "Author.area"}, "give the answer away"),
        (np.arange(AUTHORS) % 2, {"number": "author.AREA"}, "give the answer away"),
        (np.arange(AUTHORS) % 2, {"dim": 64}, "dim applies to training vectors"),
        (np.arange(AUTHORS) % 2, {"paths": "Paper-Venue"}, "Start it at Author"),
        (np.arange(AUTHORS) % 2, {"search": True}, "Leave out --search"),
    ],
)
def test_a_job_that_cannot_work_is_refused(planted, values, options, message):
    with pytest.raises(PathembError, match=message):
        pathemb.train(labelled(planted[0], values), predict="Author.area", **options)


def test_a_graph_without_the_property_says_how_to_load_it():
    with pytest.raises(PathembError, match=r"label='Author\.area'"):
        pathemb.train(bibliography()[0], predict="Author.area")


def test_a_label_model_does_not_rank(classifier):
    with pytest.raises(PathembError, match="Use classify"):
        classifier.predict()


@pytest.fixture
def trained(cli, planted, tmp_path):
    """Trains on tables, and returns what the command printed."""
    graph, areas = planted
    authors = graph.nodes["Author"].series("author")
    pl.DataFrame([authors, graph.properties["Author"]["area"].alias("area")]).write_csv("authors.csv")
    pl.DataFrame({"author": authors, "area": areas}).write_csv("later.csv")
    wrote, published = (each.edges() for each in graph.relations)
    pl.DataFrame({"author": authors.gather(wrote[0]), "paper": wrote[1]}).write_csv("wrote.csv")
    pl.DataFrame({"paper": published[0], "venue": published[1]}).write_csv("in.csv")
    tables = "authors.csv:author=Author", "wrote.csv:author=Author,paper=Paper", "in.csv:paper=Paper,venue=Venue"
    return cli("train", *tables, "--predict", "Author.area", "-o", "m.pathemb").out


@pytest.mark.parametrize("word", ["Macro-F1", "Confusions", "Own features", "Majority class", "better than"])
def test_the_report_compares_with_baselines(trained, word):
    assert word in trained


def test_classify_writes_a_node_a_label_and_a_chance(trained, cli, planted):
    cli("classify", "m.pathemb", "-o", "labels.txt")
    lines = pl.read_csv("labels.txt", separator="\t", has_header=False, new_columns=["node", "label", "chance"])
    assert lines.width == 3
    assert np.mean(lines["label"].to_numpy() == planted[1][AUTHORS // 2 :]) > 0.76
    assert lines["chance"].is_between(1 / 3, 1).all()


def test_classify_lists_the_alternatives_of_one_node(trained, cli):
    rows = cli("classify", "m.pathemb", "--item", "a899", "-k", 3, "--json").json()["predictions"]
    assert sum(row["chance"] for row in rows) == pytest.approx(1, abs=1e-3)
    assert [row["why"] is not None for row in rows] == [True, False, False]


def test_classify_refuses_a_labelled_node_and_the_users_file(trained, cli):
    assert cli("classify", "m.pathemb", "--item", "a0").fails_with("has area already")
    assert cli("classify", "m.pathemb", "-o", "authors.csv").fails_with("--overwrite")


def test_evaluate_needs_only_the_table_of_labels(trained, cli):
    assert "450 nodes that have since been labelled" in cli("evaluate", "m.pathemb", "later.csv:author=Author").out
