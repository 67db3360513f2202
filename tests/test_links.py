"""Each shape of link question, on graphs with planted answers, and the filters on an answer."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.arrays import with_data
from pathemb.tasks import question as questions
from tests.graphs import DEMO, build, communities
from tests.shops import pairs_of, shop, taste

QUICK = {"dim": 32, "passes": 8}


@pytest.fixture(scope="module")
def shop_model():
    return pathemb.train(shop(unsold=20), predict="User-Product", **QUICK)


@pytest.fixture(scope="module")
def citation_model():
    return pathemb.train(pathemb.load("demo://1000", **DEMO, name="Paper.title"), predict="Paper-Paper", **QUICK)


@pytest.fixture(scope="module")
def coauthor_model(bibliography):
    return pathemb.train(bibliography, predict="Author-Paper-Author", **QUICK)


def predicted_pairs(model, frame):
    task = model.items()
    rows = task.items.find(frame["item"]).tolist()
    return set(zip(rows, model.graph.nodes[task.target_type].find(frame["target"]).tolist(), strict=True))


def share_to_taste(frame):
    return np.mean([taste(item) == taste(target) for item, target in frame.select("item", "target").iter_rows()])


@pytest.mark.parametrize("vectors_only", [False, True])
class TestKnownItems:
    def test_they_get_targets_to_their_taste(self, shop_model, vectors_only):
        assert share_to_taste(shop_model.predict(shop_model.items(), 5, vectors_only=vectors_only)) > 0.95

    def test_their_known_targets_are_left_out(self, shop_model, vectors_only):
        frame = shop_model.predict(shop_model.items(), 10, vectors_only=vectors_only)
        assert not predicted_pairs(shop_model, frame) & pairs_of(shop_model.task.labels)

    def test_they_get_every_other_target_if_so_many_are_asked_for(self, shop_model, vectors_only):
        item = shop_model.items(keys=["u3"])
        assert len(shop_model.predict(item, 1000, vectors_only=vectors_only)) == 300 - item.labels.nnz

    def test_known_targets_come_back_on_request(self, shop_model, vectors_only):
        item = shop_model.items(keys=["u3"])
        assert len(shop_model.predict(item, 1000, vectors_only=vectors_only, include_known=True)) == 300

    def test_targets_that_are_given_inform_a_new_item(self, shop_model, vectors_only):
        ranking = shop_model.rank({"BOUGHT": ["p4", "p14"]}, 5, vectors_only=vectors_only)
        assert [taste(each.key) for each in ranking] == [4] * 5

    def test_a_target_without_links_is_ranked_by_its_own_features(self, shop_model, vectors_only):
        unsold = [f"p{n}" for n in range(280, 300)]
        assert share_to_taste(shop_model.predict(shop_model.items(), 2, only=unsold, vectors_only=vectors_only)) > 0.9


def test_given_targets_are_left_out_and_unknown_ones_are_named(shop_model):
    ranking = shop_model.rank({"Product": ["p4", "nothing"]}, 300)
    assert "p4" not in [each.key for each in ranking]
    assert (ranking.used, ranking.unknown) == ({"Product": ["p4"]}, {"Product": ["nothing"]})


def test_one_author_of_a_draft_points_to_their_lab(model):
    labels = model.task.labels
    first, *others = model.graph.nodes["Author"].take(labels[[int(np.argmax(np.diff(labels.indptr)))]].indices)
    assert set(others) <= {each.key for each in model.rank({"Author": first}, 5)}


def test_scores_are_chances_that_come_true_as_often_as_they_say():
    everything = shop(users=1500, each=12, loyalty=0.7)
    bought = everything.relations[0]
    is_known = np.random.default_rng(1).random(len(bought)) > 0.15
    graph = replace(everything, relations=(bought.with_edges(is_known), everything.relations[1]))
    model = pathemb.train(graph, predict="User-Product", **QUICK)
    frame = model.predict(model.items(), 60)
    rows = graph.nodes["User"].find(frame["item"])
    came_true = bought.matrix[rows, graph.nodes["Product"].find(frame["target"])] > 0
    for part in np.array_split(np.argsort(frame["score"].to_numpy()), 3):
        assert came_true[part].mean() == pytest.approx(frame["score"].to_numpy()[part].mean(), rel=0.35, abs=0.004)


@pytest.mark.parametrize("vectors_only", [False, True])
def test_a_paper_is_never_told_to_cite_itself_or_a_later_paper(citation_model, vectors_only):
    frame = citation_model.predict(citation_model.items(), 10, vectors_only=vectors_only)
    years = citation_model.graph.node_times("Paper")
    items, targets = np.transpose(list(predicted_pairs(citation_model, frame)))
    assert (items != targets).all()
    assert (years[targets] <= years[items]).all()


def test_a_draft_may_be_given_a_time(citation_model):
    ranking = citation_model.rank({"title": "volume rendering", "year": "2007"}, 20)
    found = citation_model.graph.nodes["Paper"].find([each.key for each in ranking])
    assert citation_model.graph.node_times("Paper")[found].max() == 2007


def test_every_paper_can_be_suggested_though_none_cites_it(citation_model):
    assert len(citation_model.target_vectors()[0]) == 1000


def test_later_targets_stay_where_links_do_not_look_back():
    graph = pathemb.load("demo://300", **DEMO)
    wrote, cites, *others = graph.relations
    model = pathemb.train(replace(graph, relations=(wrote, cites.reversed(), *others)), predict="Paper-Paper", **QUICK)
    found = graph.nodes["Paper"].find(model.predict(model.items(keys=["P5"]), 50)["target"])
    assert graph.node_times("Paper")[found].max() > 2005


def test_collaborators_are_new_ones(coauthor_model, bibliography):
    wrote = bibliography.relations[0].matrix
    frame = coauthor_model.predict(coauthor_model.items(), 5)
    assert not predicted_pairs(coauthor_model, frame) & pairs_of(wrote @ wrote.T)


def test_collaborators_come_from_the_same_lab(coauthor_model):
    items, targets = np.transpose(
        list(predicted_pairs(coauthor_model, coauthor_model.predict(coauthor_model.items(), 1)))
    )
    has_room = np.diff(coauthor_model.task.labels.indptr)[items] < 5
    assert np.mean(items[has_room] // 6 == targets[has_room] // 6) > 0.8


@pytest.mark.parametrize("directed", [False, True])
def test_a_plain_graph_gets_links_within_its_communities(directed):
    graph = communities(nodes=600, groups=10, degree=16, inside=0.95)
    graph = replace(graph, relations=(replace(graph.relations[0], directed=directed),))
    model = pathemb.train(graph, predict="Node-Node", **QUICK)
    assert share_to_taste(model.predict(model.items(), 3)) > 0.9


@pytest.fixture(scope="module")
def vector_model():
    """Each ticket's vector lies near that of its engineer, and nothing else is known of it."""
    random = np.random.default_rng(0)
    skills = random.normal(size=(150, 48))
    engineers = np.arange(900) % 150
    graph = build({"Ticket": 900, "Engineer": 150}, FIXED=("Ticket", "Engineer", np.arange(890), engineers[:890]))
    vectors = pl.Series(skills[engineers] + random.normal(size=(900, 48)))
    graph = pathemb.load(replace(graph, properties={"Ticket": {"topic": vectors}}), vector="Ticket.topic")
    return pathemb.train(graph, predict="Ticket-Engineer", **QUICK), skills


def test_the_vectors_of_items_in_the_graph_are_evidence(vector_model):
    model, _ = vector_model
    assert model.predict(k=1)["target"].to_list() == [f"e{n}" for n in range(140, 150)]


def test_a_new_item_may_be_given_by_its_vector(vector_model):
    model, skills = vector_model
    assert [model.rank({"topic": skills[n].tolist()}, 1)[0].key for n in range(10)] == [f"e{n}" for n in range(10)]


def test_a_path_that_joins_too_many_pairs_is_refused(bibliography, monkeypatch):
    monkeypatch.setattr(questions, "MOST_PATH_LINKS", 100_000)
    with pytest.raises(PathembError, match=r"joins up to .* pairs, and the limit is 100,000"):
        pathemb.train(bibliography, predict="Paper-Venue-Paper")


def test_weights_of_any_size_give_chances():
    graph = shop(users=200)
    bought = graph.relations[0]
    weights = 10.0 ** np.random.default_rng(0).uniform(-30, 30, len(bought))
    graph = replace(graph, relations=(replace(bought, matrix=with_data(bought.matrix, weights)),))
    model = pathemb.train(graph, predict="User-Product", **QUICK)
    assert model.predict(model.items(), 3)["score"].is_between(0, 1).sum() == 600


def test_a_graph_too_small_to_validate_still_ranks():
    graph = build({"Node": 4}, knows=("Node", "Node", [0, 0, 1, 1, 2], [1, 2, 2, 3, 3]))
    model = pathemb.train(graph, predict="Node-Node", dim=16)
    assert model.predict(model.items(keys=["n0"]))["target"].to_list() == ["n3"]


class TestFilters:
    CONFLICTS = "Paper-Author-Paper-Author"

    def test_all_that_a_path_reaches_is_left_out_and_nothing_else(self, model, bibliography):
        wrote = bibliography.relations[0].matrix
        conflicts = set(bibliography.nodes["Author"].take((wrote.T[[99]] @ wrote @ wrote.T).nonzero()[1]))
        item = model.items(keys=["P100"])
        everyone = set(model.predict(item, 1000, include_known=True)["target"])
        assert set(model.predict(item, 1000, exclude=self.CONFLICTS)["target"]) == everyone - conflicts

    def test_the_path_starts_from_what_a_draft_was_given(self, model):
        authors = list(model.graph.nodes["Author"].take(model.task.labels[[99]].indices))
        from_graph = model.predict(model.items(keys=["P100"]), 1000, exclude=self.CONFLICTS)["target"]
        from_draft = model.rank({"Author": authors}, 1000, exclude=self.CONFLICTS)
        assert {each.key for each in from_draft} == set(from_graph)

    def test_a_filter_changes_no_score(self, model):
        item = model.items(keys=["P1995"])
        everyone = model.predict(item, 1000)
        chosen = everyone.gather_every(40)
        found = model.predict(item, 1000, only=chosen["target"])
        assert found["target"].to_list() == chosen["target"].to_list()
        assert found["score"].to_list() == pytest.approx(chosen["score"].to_list(), rel=1e-4)

    def test_a_path_to_another_type_is_refused(self, model):
        with pytest.raises(PathembError, match="leads from Paper to Venue"):
            model.predict(exclude="Paper-Venue")

    def test_an_unknown_key_is_refused(self, model):
        with pytest.raises(PathembError, match="Nobody"):
            model.predict(only=["Nobody"])

    def test_similar_leaves_out_what_a_path_reaches(self, model, bibliography):
        wrote = bibliography.relations[0].matrix
        authors = bibliography.nodes["Author"]
        coauthors = set(authors.take((wrote[[0]] @ wrote.T).indices))
        others = [key for key, _ in model.similar("Author", authors[0], 30) if key not in coauthors]
        found = model.similar("Author", authors[0], 10, exclude="Author-Paper-Author")
        assert [key for key, _ in found] == others[:10]

    def test_similar_chooses_among_given_nodes(self, model):
        assert {key for key, _ in model.similar("Paper", "P1", only=["P1", "P7", "P9"])} == {"P7", "P9"}


class TestAnotherModelsItems:
    def test_they_are_matched_by_their_keys(self, shop_model):
        graph = shop_model.graph
        backwards = np.arange(300)[::-1]
        bought = graph.relations[0].renumbered(np.arange(600), backwards, (600, 300))
        nodes = {"User": graph.nodes["User"], "Product": graph.nodes["Product"].take(backwards)}
        other = pathemb.train(
            replace(graph, nodes=nodes, relations=(bought,)), predict="User-Product", dim=16, passes=1
        )
        assert shop_model.predict(other.items()).equals(shop_model.predict(shop_model.items()))

    def test_those_of_another_question_are_refused(self, model, citation_model):
        with pytest.raises(PathembError, match="another question"):
            model.predict(citation_model.items())


def test_a_later_source_with_only_new_rows_keeps_what_the_model_knows(shop_model):
    later = build({"User": 4, "Product": 300}, BOUGHT=("User", "Product", [3], [299]))
    known = shop_model.items(later, keys=["u3"]).labels
    assert set(known.indices) == {299, *shop_model.items(keys=["u3"]).labels.indices}


def test_a_saved_model_ranks_as_it_did(citation_model):
    citation_model.save("m.pathemb")
    opened = pathemb.Model.load("m.pathemb")
    assert opened.predict(opened.items()).equals(citation_model.predict(citation_model.items()))


def test_the_number_of_threads_changes_no_score():
    graph = shop(users=300)
    one, three = (pathemb.train(graph, predict="User-Product", threads=threads, **QUICK) for threads in (1, 3))
    assert one.predict(one.items()).equals(three.predict(three.items()))


class TestCommandLine:
    @pytest.fixture(autouse=True)
    def saved(self, citation_model):
        citation_model.save("m.pathemb")

    def test_all_items_go_to_lines_of_three_fields(self, cli):
        cli("rank", "m.pathemb", "--all", "-k", 3, "-o", "top.txt")
        lines = [line.split("\t") for line in Path("top.txt").read_text().splitlines()]
        assert {len(fields) for fields in lines} == {3}
        assert len({fields[0] for fields in lines}) == 1000

    def test_names_stand_beside_keys(self, cli, citation_model):
        first = cli("rank", "m.pathemb", "--item", "P900", "--json").json()["predictions"][0]
        assert [first["item_name"], first["target_name"]] == citation_model.names("Paper", ["P900", first["target"]])
        assert f"{first['target']}  {first['target_name']}" in cli("rank", "m.pathemb", "--item", "P900").out

    def test_similar_shows_names(self, cli, citation_model):
        first = cli("similar", "m.pathemb", "P900", "--json").json()["similar"][0]
        assert [first["name"]] == citation_model.names("Paper", [first["key"]])

    def test_the_choice_may_come_from_a_file(self, cli):
        Path("pool.txt").write_bytes(b"\xef\xbb\xbfP1\r\n\r\nP2 \r\n")
        found = cli("rank", "m.pathemb", "-f", "title=mesh", "--only-from", "pool.txt", "--only", "P3", "--json").json()
        assert {each["target"] for each in found["predictions"]} == {"P1", "P2", "P3"}

    def test_all_and_item_exclude_each_other(self, cli):
        cli("rank", "m.pathemb", "--all", "--item", "P1").fails_with("Choose one")
