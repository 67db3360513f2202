"""`start` gives nearly what a fresh run gives, from the whole graph or from only what is new."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb.arrays import unit_rows
from pathemb.plugin import Keys, Relation
from tests.graphs import DEMO, build, communities, contents, edges_of, same_group_share

STORED = Path(__file__).parent / "formats"


def cosines(old, new, node_type):
    keys, vectors = old.vectors(node_type)
    return (unit_rows(vectors) * unit_rows(new.matrix(keys, node_type))).sum(axis=1)


def grown(graph, nodes, **edges):
    """With new keys by type, and new pairs of keys by relation."""
    graph = graph.with_nodes({name: keys + Keys(nodes.get(name, ())) for name, keys in graph.nodes.items()})

    def added(old):
        sources, targets = zip(*edges[old.name], strict=True)
        ends = graph.nodes[old.source].find(sources), graph.nodes[old.target].find(targets)
        new = Relation.from_edges(*old.signature, *ends, shape=old.matrix.shape)
        return replace(old, matrix=old.matrix + new.matrix)

    return replace(graph, relations=tuple(added(old) if old.name in edges else old for old in graph.relations))


def new_community(graph, size):
    random = np.random.default_rng(0)
    members = [f"m{n}" for n in range(size)]
    links = [
        (member, random.choice(members) if random.random() < 0.85 else f"n{random.integers(1000)}")
        for member in members * 4
    ]
    return grown(graph, {"Node": members}, knows=links), members


def was_afresh(model):
    return "afresh" in model.history.update.summary


@pytest.fixture(scope="module")
def groups():
    return pathemb.train(communities(1000), dim=32)


@pytest.fixture(scope="module")
def early():
    return pathemb.train("demo://", **DEMO, before=2021, predict="Paper-Author", dim=64)


@pytest.mark.parametrize("objective", ["default", "original"])
def test_ten_papers_and_an_author_join_a_model(bibliography, model, objective):
    old = (
        model
        if objective == "default"
        else pathemb.train(bibliography, predict="Paper-Author", dim=64, objective=objective)
    )
    papers = [f"new{n}" for n in range(10)]
    graph = grown(
        bibliography,
        {"Paper": papers, "Author": ["Newcomer"], "Word": ["quark"]},
        WROTE=[("Newcomer", paper) for paper in papers],
        title=[(paper, word) for paper in papers for word in ("virus", "enzyme", "quark")],
    )
    new = pathemb.train(graph, start=old)
    assert new.history.training.samples < old.history.training.samples / 10
    assert np.quantile(cosines(old, new, "Author"), 0.05) > 0.98
    assert "Newcomer" in [found.key for found in new.rank({"Word": ["quark", "virus"]})]
    assert new.method is old.method
    assert new.lineage == old.lineage


def test_a_tenth_more_items_rank_as_well_as_after_a_fresh_run(early):
    graph = pathemb.load("demo://", **DEMO, before=2023)
    updated = pathemb.train(graph, start=early)
    fresh = pathemb.train(graph, predict="Paper-Author", dim=64)
    scores = [
        pathemb.evaluate(each, "demo://", vectors_only=True)["among"]["all"]["map@10"]["mean"]
        for each in (updated, fresh)
    ]
    assert not was_afresh(updated)
    assert scores[0] > 0.95 * scores[1]


def test_only_the_new_papers_give_what_the_whole_graph_gives(early):
    whole = pathemb.load("demo://", all_properties=True, time="Paper.year", before=2023)
    papers = pl.DataFrame({"id": whole.nodes["Paper"].series(), **whole.properties["Paper"]}).filter(
        pl.col("year") >= 2021
    )
    links = pl.DataFrame([key[1:2] + key[3:] for key in edges_of(whole)], ["name", "a", "b"], orient="row")
    new_only = {
        "papers:id=Paper": papers,
        "wrote_2022:b=Paper,a=Author": links.filter(pl.col("b").is_in(papers["id"].implode()), name="WROTE").drop(
            "name"
        ),
        "cites_2022:a=Paper,b=Paper": links.filter(pl.col("a").is_in(papers["id"].implode()), name="CITES").drop(
            "name"
        ),
    }
    updated = pathemb.train(new_only, start=early)
    expected = pathemb.load("demo://", **DEMO, before=2023)
    assert edges_of(updated.graph) == edges_of(expected)
    assert sorted(updated.graph.node_times("Paper")) == sorted(expected.node_times("Paper"))
    assert not was_afresh(updated)


def test_a_whole_graph_takes_away_what_it_no_longer_has(groups):
    smaller = groups.graph.subgraph("Node", np.arange(1000) >= 10)
    updated = pathemb.train(smaller, start=groups)
    assert contents(updated.graph) == contents(smaller)
    assert "no longer has 10" in updated.history.update.summary


def test_a_large_batch_of_edges_between_old_nodes_adds_to_the_old_ones(groups):
    batch = communities(1000, seed=1)
    assert (
        edges_of(pathemb.train(batch, start=groups).graph).keys()
        == edges_of(batch).keys() | edges_of(groups.graph).keys()
    )


def test_an_item_whose_target_was_corrected_is_trained_again():
    def desk(first_engineer):
        tickets = np.arange(600)
        return build(
            {"Ticket": 600, "Engineer": 20, "Tag": 600},
            ASSIGNED=("Ticket", "Engineer", tickets, np.where(tickets == 0, first_engineer, tickets % 20)),
            TAGGED=("Ticket", "Tag", tickets, tickets),
        )

    old = pathemb.train(desk(0), predict="Ticket-Engineer", dim=32, validation=False)
    same, corrected = (pathemb.train(desk(engineer), start=old) for engineer in (0, 7))
    assert same.history.training.samples == 0
    before, after = ({p.key: p.score for p in each.rank({"Tag": "t0"}, 20)}["e7"] for each in (old, corrected))
    assert after > before


@pytest.mark.parametrize("objective", ["default", "original"])
def test_one_percent_more_edges_leave_the_vectors_comparable(objective):
    old = pathemb.train(communities(), dim=32, objective=objective)
    links = [("new", f"n{8 * n}") for n in range(8)] + [(f"n{n}", f"n{n + 400}") for n in range(40)]
    new = pathemb.train(grown(old.graph, {"Node": ["new"]}, knows=links), start=old)
    assert new.history.training.samples < old.history.training.samples / 10
    assert cosines(old, new, "Node").mean() > 0.98
    assert all(int(key[1:]) % 8 == 0 for key, _ in new.similar("Node", "new", 3))


def test_a_tenth_more_nodes_find_their_groups_as_after_a_fresh_run(groups):
    old = pathemb.train(groups.graph.subgraph("Node", np.arange(1000) < 900), dim=32)
    updated = pathemb.train(groups.graph, start=old)
    assert not was_afresh(updated)
    assert same_group_share(updated) > 0.95 * same_group_share(groups)


@pytest.mark.parametrize(("size", "afresh"), [(30, False), (100, True)])
def test_a_new_community_stays_together(groups, size, afresh):
    graph, members = new_community(groups.graph, size)
    updated = pathemb.train(graph, start=groups)
    assert np.mean([key in members for member in members for key, _ in updated.similar("Node", member)]) > 0.9
    assert was_afresh(updated) == afresh


def test_swapped_edges_are_noticed_though_no_degree_changes(groups):
    rows, columns, _ = groups.graph.relations[0].edges()
    columns = np.concatenate([np.random.default_rng(0).permutation(columns[:3000]), columns[3000:]])
    updated = pathemb.train(build({"Node": 1000}, knows=("Node", "Node", rows, columns)), start=groups)
    assert was_afresh(updated)
    assert updated.lineage != groups.lineage


def test_small_changes_add_up_until_the_model_is_trained_afresh(groups):
    random = np.random.default_rng(0)
    updates = [groups]
    for _ in range(4):
        links = [(f"n{a}", f"n{b}") for a, b in random.integers(1000, size=(350, 2))]
        updates.append(pathemb.train(grown(updates[-1].graph, {}, knows=links), start=updates[-1]))
    assert [was_afresh(each) for each in updates[1:]] == [False, False, False, True]


def test_an_added_category_is_learned(cli):
    cli("train", "demo://300", "--dim", 16, "-o", "m")
    facts = cli("train", "demo://300", "--start", "m", "--category", "Paper.venue", "-o", "m", "--json").json()
    assert "afresh" in facts["update"]["summary"]
    assert any("Venue" in path["pattern"] for path in facts["settings"]["paths"])


def test_a_changed_setting_is_not_passed_over(groups):
    assert "negatives has changed" in pathemb.train(groups.graph, start=groups, negatives=2).history.update.summary


def test_a_graph_of_strangers_is_refused(groups):
    with pytest.raises(PathembError, match="shares no node"):
        pathemb.train("demo://50", start=groups)


def test_a_model_of_format_1_can_be_updated():
    old = Model.load(STORED / "1-model.pathemb")
    graph = grown(old.graph, {"Paper": ["new"]}, CITES=[("new", "P3")], WROTE=[(old.graph.nodes["Author"][0], "new")])
    new = pathemb.train(graph, start=old)
    assert new.lineage == old.fingerprint
    assert cosines(old, new, "Author").mean() > 0.95


def test_an_update_of_a_model_of_format_1_leaves_its_queries_where_they_were():
    old = Model.load(STORED / "1-model.pathemb")
    new = pathemb.train(old.graph, start=old)
    assert new.query_vectors(new.items())[1] == pytest.approx(old.query_vectors(old.items())[1], abs=1e-3)


def test_an_update_with_nothing_new_moves_no_query():
    # After one pass, many targets have never been shown to an item, and so have never been trained as known ones.
    model = pathemb.train("demo://200", text="Paper.title", predict="Paper-Author", dim=16, passes=1, validation=False)
    updated = pathemb.train("demo://200", start=model)
    np.testing.assert_array_equal(updated.query_vectors(updated.items())[1], model.query_vectors(model.items())[1])
