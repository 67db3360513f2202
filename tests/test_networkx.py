"""NetworkX graphs in memory."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb.plugin import IGNORED
from tests.graphs import edges_of

QUICK = {"dim": 8, "samples": 2000}


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_parallel_edges_add_up_and_a_missing_weight_is_one(graph_class):
    network = graph_class([(1, 2, {"weight": 2}), (2, 3), (3, 3, {"weight": np.float32(0.5)}), (3, 4, {"weight": 0})])
    network.add_edge(2, 1, weight=3)
    network.add_edge(2, 3)
    between = {(1, 2): 2, (2, 1): 3} if network.is_directed() else {(1, 2): 5 if network.is_multigraph() else 3}
    expected = between | {(2, 3): 2 if network.is_multigraph() else 1, (3, 3): 0.5}
    assert {key[3:]: weight for key, weight in edges_of(pathemb.load(network)).items()} == expected


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf"), "abc", [1, 2]])
def test_a_bad_weight_names_its_edge(weight):
    with pytest.raises(PathembError, match="The edge 'b' - 'c': the weight is"):
        pathemb.load(nx.Graph([("a", "b"), ("b", "c", {"weight": weight})]))


def test_each_vector_stays_with_its_node_also_after_saving():
    # Two cliques, so that a vector on the wrong node would show.
    left = [7, "1", (1, "x"), 2.5, b"k", 30]
    right = [1, "7", (1, ("y", None)), frozenset({1}), 2**70, 4]
    network = nx.Graph()
    network.add_nodes_from(node for pair in zip(left, right, strict=True) for node in pair)
    for side in (left, right):
        network.add_edges_from(nx.complete_graph(side).edges)
    pathemb.train(pathemb.load(network), dim=8).save("m.pathemb")
    model = Model.load("m.pathemb")
    pathemb.write(model, network)
    for side in (left, right):
        for node in side:
            assert {key for key, _ in model.similar("Node", node, 5)} == set(side) - {node}
            assert np.array_equal(network.nodes[node]["embedding"], model.vector("Node", node))


def test_any_hashable_trains_and_only_saving_is_refused():
    network = nx.path_graph([object(), object(), object()])
    model = pathemb.train(pathemb.load(network), **QUICK)
    pathemb.write(model, network)
    assert all(len(vector) == 8 for _, vector in network.nodes(data="embedding"))
    with pytest.raises(PathembError, match="a file cannot hold"):
        model.save("m.pathemb")


def people(*names):
    network = nx.Graph()
    network.add_node("p", kind="Paper", name=1)
    for number, name in enumerate(names):
        network.add_node(number, kind="Author", **({"name": name} if name else {}))
        network.add_edge(number, "p", how="WROTE", share=0.5)
    return network


def test_any_attribute_names_and_author_1_beside_paper_1():
    network = people(1, 2)
    graph = pathemb.load(network, type_attribute="kind", relation_attribute="how", key_attribute="name", weight="share")
    assert edges_of(graph) == {("Paper", "WROTE", "Author", 1, 1): 0.5, ("Paper", "WROTE", "Author", 1, 2): 0.5}
    model = pathemb.train(graph, **QUICK)
    pathemb.write(model, network, property="v")
    assert np.array_equal(network.nodes[0]["v"], model.vector("Author", 1))
    assert np.array_equal(network.nodes["p"]["v"], model.vector("Paper", 1))


@pytest.mark.parametrize(
    ("names", "message"),
    [(["Wei Wang", "Wei Wang"], "share one key: 'Wei Wang'"), (["Ada", None], "1 of the 2 Author nodes have no key")],
)
def test_namesakes_and_the_nameless_are_refused(names, message):
    with pytest.raises(PathembError, match=message):
        pathemb.load(people(*names), type_attribute="kind", key_attribute="name")


def test_partial_typing_is_refused():
    network = nx.path_graph(3)
    network.nodes[0]["type"] = "A"
    with pytest.raises(PathembError, match="The nodes 1, 2 have no 'type'"):
        pathemb.load(network)
    assert list(pathemb.load(network, type_attribute="").nodes) == ["Node"]


def test_a_write_spares_isolated_nodes_and_foreign_attributes_and_leaves_nothing_stale():
    network = nx.path_graph(4)
    network.add_node("alone")
    network.nodes[0]["embedding"] = "mine"
    model = pathemb.train(pathemb.load(network), **QUICK)
    with pytest.raises(PathembError, match="did not write"):
        pathemb.write(model, network)
    pathemb.write(model, network, overwrite=True)
    network.remove_edge(2, 3)
    pathemb.write(pathemb.train(pathemb.load(network), dim=4, samples=100), network)
    assert {node: len(vector) for node, vector in nx.get_node_attributes(network, "embedding").items()} == {
        0: 4,
        1: 4,
        2: 4,
    }


def test_the_vectors_of_another_task_are_replaced_only_with_overwrite(cli):
    pathemb.convert("demo://60", "g.graphml")
    train = ["train", "g.graphml", "--category", "Paper.venue", "--dim", 8, "--write", "g.graphml", "--json"]
    for _ in range(2):
        cli(*train, "--predict", "paper-author", "-o", "authors.pathemb").json()
    citations = [*train, "--predict", "Paper-Paper", "-o", "citations.pathemb"]
    assert cli(*citations).fails_with("another task", "Author")
    assert not Path("citations.pathemb").exists()
    cli(*citations, "--property", "citing").json()
    cli(*citations, "--overwrite").json()


def test_results_never_replace_the_attributes_that_identify_nodes():
    network = people(1, 2)
    model = pathemb.train(pathemb.load(network, type_attribute="kind", key_attribute="name"), **QUICK)
    with pytest.raises(PathembError, match="cannot take results in an attribute called 'name'"):
        pathemb.write(model, network, property="name", overwrite=True)


@pytest.mark.parametrize(
    ("save", "read"), [(nx.write_graphml, nx.read_graphml), (nx.write_gexf, nx.read_gexf), (nx.write_gml, nx.read_gml)]
)
def test_vectors_written_as_text_pass_through_networkx(save, read):
    network = nx.path_graph("abc")
    model = pathemb.train(pathemb.load(network), **QUICK)
    pathemb.write(model, network)
    pathemb.write(model, network, as_text=True)
    save(network, "saved")
    text = read("saved").nodes["b"]["embedding"]
    assert np.array_equal(np.array(text.split(), np.float32), model.vector("Node", "b"))


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, np.float32(0.5), None], [1.0, 0.5, None]),
        ([Decimal("1.5"), 2, pd.NA], [1.5, 2.0, None]),
        ([date(2020, 1, 2), None, None], [date(2020, 1, 2), None, None]),
        (
            [pd.Timestamp("2020-01-02 03:00"), np.datetime64("2021-01-01T00:00:00.000000000"), pd.NaT],
            [datetime(2020, 1, 2, 3), datetime(2021, 1, 1), None],
        ),
        ([["a", "b"], ("c",), None], [["a", "b"], ["c"], None]),
        ([np.array([1, 2], np.float32), [0.5, 3], None], [[1.0, 2.0], [0.5, 3.0], None]),
    ],
)
def test_attributes_become_typed_properties(values, expected):
    network = nx.path_graph(3)
    nx.set_node_attributes(network, dict(enumerate(values)), "value")
    assert pathemb.load(network, all_properties=True).properties["Node"]["value"].to_list() == expected


def ratings():
    network = nx.MultiDiGraph()
    network.add_nodes_from(["ann", "bo"], type="User")
    network.add_node("up", type="Movie", title="Up")
    network.add_edge("ann", "up", relation="RATED", at=date(2021, 1, 1), weight=4, note="fine")
    network.add_edge("bo", "up", relation="RATED", at=date(2019, 1, 1), weight=0)
    network.add_edge("ann", "bo", relation="KNOWS", at=date(2005, 1, 1))
    return network


@pytest.mark.parametrize(("time", "expected"), [("RATED.at", [[2021.0], None]), ("at", [[2021.0], [2005.0]])])
def test_edge_times(time, expected):
    relations = pathemb.load(ratings(), time=time).relations
    assert [None if each.times is None else each.times.tolist() for each in relations] == expected


def test_a_misspelt_edge_time_lists_the_choices():
    with pytest.raises(PathembError, match=r"no edge attribute 'ta'.*'at'"):
        pathemb.load(ratings(), time="RATED.ta")


def test_every_attribute_is_accounted_for():
    provenance = pathemb.load(ratings(), time="at").provenance
    assert {(field.name, field.role, field.count) for field in provenance.fields} == {
        ("id", "key of User", 2),
        ("type", "node type User", 2),
        ("id", "key of Movie", 1),
        ("type", "node type Movie", 1),
        ("title", "property of Movie", 1),
        ("relation", "relation", 3),
        ("at", "time", 3),
        ("weight", "weight", 2),
        ("note", IGNORED, 1),
    }
    assert [(skipped.what, skipped.count) for skipped in provenance.skipped] == [("edges of weight 0", 1)]


def test_the_advice_for_signed_weights_works():
    network = nx.Graph([("a", "b", {"weight": -1})])
    with pytest.raises(PathembError, match="option weighted"):
        pathemb.load(network)
    assert list(edges_of(pathemb.load(network, weighted=False)).values()) == [1]


@pytest.mark.parametrize("source", [nx.path_graph(3).edges(data=True), [nx.path_graph(3), nx.path_graph(2)]])
def test_what_is_not_one_graph_is_refused(source):
    with pytest.raises(PathembError, match=r"not a NetworkX graph|several graphs"):
        pathemb.load(source)
