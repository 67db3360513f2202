"""Held-out links: which they are, and that nothing gives them away."""

from dataclasses import replace

import numpy as np
import pytest

import pathemb
from pathemb.arrays import ones_like
from pathemb.plugin import Keys, Relation
from pathemb.tasks.building import ask
from pathemb.tasks.restating import restatements
from tests.graphs import DEMO, build, communities
from tests.shops import pairs_of, relation_of, shop, shuffled, split_of, with_relations


def held_pairs(split):
    rows = split.task.items.find(split.asked.items)
    return {(int(rows[row]), target) for row, target in pairs_of(split.answers)}


def test_the_latest_edges_are_held_out():
    graph = shop(timed=True)
    bought = graph.relations[0]
    rows, columns, _ = bought.edges()
    is_late = np.argsort(-bought.times)[: round(0.15 * len(bought))]
    latest = set(zip(rows[is_late].tolist(), columns[is_late].tolist(), strict=True))
    assert held_pairs(split_of(graph, "User-Product")) == latest


def test_edge_times_follow_a_relation_that_is_walked_backwards():
    graph = shop(timed=True)
    question = ask(graph, "Product-User", None)
    hop = question.path[0]
    assert np.array_equal(question.edge_times(hop, hop.matrix), graph.relations[0].reversed().times)


def test_other_relations_end_at_the_same_time():
    graph = shop(timed=True)
    viewed = replace(shuffled(graph.relations[0]), name="VIEWED")
    bought, _, left = split_of(with_relations(graph, viewed), "User-[BOUGHT]-Product").graph.relations
    assert left.times.max() == pytest.approx(bought.times.max(), abs=0.002)


def test_at_the_end_of_a_path_the_latest_middle_nodes_go_with_all_their_edges(bibliography):
    split = split_of(bibliography, "Author-Paper-Author")
    wrote, cites, title, _ = split.graph.relations
    is_gone = (wrote.matrix.sum(axis=0) == 0) & (bibliography.relations[0].matrix.sum(axis=0) > 0)
    years = bibliography.node_times("Paper")
    assert years[is_gone].min() >= years[wrote.matrix.indices].max()
    assert not title.matrix[is_gone].nnz
    assert not cites.matrix[:, is_gone].nnz


@pytest.mark.parametrize("stored", ["once", "both ways"])
def test_an_undirected_link_is_held_out_both_ways(stored):
    graph = communities(degree=16)
    knows = relation_of("Node", "knows", "Node", graph.relations[0].both_ways, directed=stored == "both ways")
    split = split_of(replace(graph, relations=(knows,)), "Node-Node")
    assert not held_pairs(split) & pairs_of(split.graph.relations[0].both_ways)


@pytest.mark.parametrize(
    ("order", "predict", "is_symmetric"),
    [
        ("any", "Node-Node", False),
        ("any", "(Node)-[knows]-(Node)", True),
        ("sorted", "Node-Node", True),
        ("sorted", "Node-->Node", False),
    ],
)
def test_direction_counts_unless_it_is_waived_or_only_follows_the_keys(order, predict, is_symmetric):
    ends = np.random.default_rng(0).integers(90, size=(2, 300))
    graph = build({"Node": 90}, knows=("Node", "Node", *(np.sort(ends, axis=0) if order == "sorted" else ends)))
    graph = replace(graph, nodes={"Node": Keys(map(str, range(90)))})
    assert ask(graph, predict, None).is_symmetric == is_symmetric


def test_new_items_are_asked_again_with_some_of_their_links(bibliography):
    split = split_of(bibliography, "Paper-Author")
    again = split.asked.take(split.asked.labelled)
    every_link = bibliography.relations[0].transposed[bibliography.nodes["Paper"].find(again.items)]
    assert len(again.items) > 100
    answers = pairs_of(split.answers[split.asked.labelled])
    assert not pairs_of(again.labels) & answers
    has_links = split.task.labels.sum(axis=0) > 0
    assert pairs_of(again.labels) | answers <= pairs_of(every_link * has_links)


@pytest.mark.parametrize("predict", ["Paper-Author", "Paper-Paper"])
def test_given_times_an_undirected_link_belongs_to_its_later_end(bibliography, predict):
    wrote, cites, *others = bibliography.relations
    undirected = relation_of("Paper", "CITES", "Paper", cites.matrix, directed=False)
    task = ask(replace(bibliography, relations=(wrote, undirected, *others)), predict, None).task()
    links = task.features.get("Paper", task.labels)
    years = bibliography.node_times("Paper")
    assert pairs_of(links) == {(a, b) for a, b in pairs_of(undirected.both_ways) if years[b] <= years[a]}


def test_a_mirror_with_an_edge_missing_is_no_feature(bibliography):
    cites = bibliography.relations[1]
    cited_by = replace(cites.reversed(), name="CITED_BY").with_edges(np.arange(len(cites)) > 0)
    graph = with_relations(pathemb.load("demo://", text="Paper.title"), cited_by)
    assert [hop.relation.name for hop in ask(graph, "Paper-Author", None).features] == ["CITES", "title"]


@pytest.mark.parametrize("predict", ["Paper-Author", "Paper-Paper", "Author-Paper-Author", "Paper-Venue"])
def test_relations_that_merely_help_are_not_taken_for_restatements(bibliography, predict):
    assert not restatements(ask(bibliography, predict, None))


def random_bibliography(*, time=True):
    """Who wrote what and what cites what are drawn at random."""
    graph = pathemb.load("demo://1000", **DEMO | ({} if time else {"time": None}))
    wrote, cites, *others = graph.relations
    return replace(graph, relations=(shuffled(wrote.reversed()).reversed(), shuffled(cites), *others))


def random_shop(**options):
    return shop(loyalty=0, products=600, **options)


def with_cited_by(share):
    graph = random_bibliography(time=False)
    cited_by = replace(graph.relations[1].reversed(), name="CITED_BY")
    return with_relations(graph, cited_by.with_edges(np.arange(len(cited_by)) < share * len(cited_by) - 1))


def with_co_author():
    graph = random_bibliography()
    wrote = graph.relations[0].matrix
    return with_relations(graph, relation_of("Author", "CO_AUTHOR", "Author", wrote @ wrote.T, directed=False))


def with_orders():
    """Each order has two random products, and BOUGHT sums them up."""
    random = np.random.default_rng(0)
    graph = build(
        {"User": 600, "Order": 3000, "Product": 600},
        PLACED=("User", "Order", np.arange(3000) // 5, np.arange(3000)),
        HAS=("Order", "Product", np.arange(6000) // 2, random.integers(600, size=6000)),
    )
    placed, has = graph.relations
    return with_relations(graph, relation_of("User", "BOUGHT", "Product", placed.matrix @ has.matrix))


def with_views():
    """Whatever was bought was viewed, as was as much again."""
    graph = random_shop()
    bought = graph.relations[0]
    return with_relations(graph, relation_of("User", "VIEWED", "Product", bought.matrix + shuffled(bought, 5).matrix))


def with_liked_brands():
    """A user likes the brands of all that they bought."""
    graph = random_shop()
    brands = build({"Product": 600, "Brand": 200}, BY=("Product", "Brand", np.arange(600), np.arange(600) // 3))
    likes = relation_of("User", "LIKES", "Brand", ones_like(graph.relations[0].matrix) @ brands.relations[0].matrix)
    return with_relations(replace(graph, nodes={**graph.nodes, **brands.nodes}), *brands.relations, likes)


def random_plain(*, directed):
    edges = np.random.default_rng(0).integers(800, size=(2, 6000))
    knows = Relation.from_edges("Node", "knows", "Node", *edges, shape=(800, 800), directed=directed)
    return replace(build({"Node": 800}), relations=(knows,))


RANDOM_LINKS = {
    "known items": (random_shop, "User-Product"),
    "timed edges": (lambda: random_shop(timed=True), "User-Product"),
    "directed": (lambda: random_plain(directed=True), "Node-Node"),
    "undirected": (lambda: random_plain(directed=False), "Node-Node"),
    "within a type": (random_bibliography, "Paper-Paper"),
    "a path": (random_bibliography, "Author-Paper-Author"),
    "a mirror with one edge missing": (lambda: with_cited_by(1), "(Paper)-[CITES]->(Paper)"),
    "a third of a mirror": (lambda: with_cited_by(1 / 3), "(Paper)-[CITES]->(Paper)"),
    "a path that is also stored": (with_co_author, "Author-Paper-Author"),
    "the stored form of a path": (with_co_author, "Author-Author"),
    "stored teams": (with_co_author, "Paper-Author"),
    "orders": (with_orders, "User-Product"),
    "views": (with_views, "(User)-[BOUGHT]->(Product)"),
    "liked brands": (with_liked_brands, "User-Product"),
}


def assert_at_chance(model):
    chance = 10 / len(model.graph.nodes[model.task.target_type])
    for comparison in model.history.validation.groups.values():
        for system, measures in comparison.systems.items():
            recall = measures["recall@10"]
            assert recall.mean < 1.3 * chance + 1.5 * recall.margin, system


@pytest.mark.parametrize("name", RANDOM_LINKS)
def test_random_links_score_at_chance(name):
    make, predict = RANDOM_LINKS[name]
    assert_at_chance(pathemb.train(make(), predict=predict, dim=16, passes=4))


def test_a_search_gains_nothing_from_a_stored_co_author_relation():
    paths = ["Author-Author", "Paper-Author-Author"]
    model = pathemb.train(with_co_author(), predict="Paper-Author", paths=paths, search=True, dim=16, passes=4)
    assert not model.history.search.paths


def test_a_restating_relation_is_left_as_the_remaining_links_would_make_it():
    split = split_of(with_co_author(), "Paper-Author")
    wrote = ones_like(split.graph.relations[0].matrix)
    expected = relation_of("Author", "CO_AUTHOR", "Author", wrote @ wrote.T, directed=False)
    assert pairs_of(split.graph.relations[-1].matrix) == pairs_of(expected.matrix)


def test_the_report_names_a_restating_relation():
    model = pathemb.train(with_co_author(), predict="Paper-Author", dim=16, passes=1, evidence=False)
    assert model.history.validation.restating == ["(Author)-[CO_AUTHOR]-(Author)"]
