from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb_networkx.formats import read_file, write_file
from tests.graphs import edges_of

QUICK = {"dim": 8, "samples": 2000}


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph])
def test_parallel_edges_add_up_and_a_missing_weight_is_one(kind):
    network = kind([(1, 2, {"weight": 2}), (2, 3), (3, 3, {"weight": np.float32(0.5)}), (3, 4, {"weight": 0})])
    network.add_edge(2, 1, weight=3)
    network.add_edge(2, 3)
    between = {(1, 2): 2, (2, 1): 3} if network.is_directed() else {(1, 2): 5 if network.is_multigraph() else 3}
    expected = between | {(2, 3): 1 + network.is_multigraph(), (3, 3): 0.5}
    assert {key[3:]: weight for key, weight in edges_of(pathemb.load(network)).items()} == expected


@pytest.mark.parametrize("weight", [-1, float("nan"), float("inf"), "abc", [1, 2]])
def test_a_bad_weight_names_its_edge(weight):
    with pytest.raises(PathembError, match="The edge 'b' - 'c': the weight is"):
        pathemb.load(nx.Graph([("a", "b"), ("b", "c", {"weight": weight})]))


def test_each_vector_stays_with_its_node_also_after_saving():
    # Two cliques, so that a vector on the wrong node would show.
    left, right = [7, "1", (1, "x"), 2.5, b"k", 30], [1, "7", (1, ("y", None)), frozenset({1}), 2**70, 4]
    network = nx.Graph()
    network.add_nodes_from(node for pair in zip(left, right, strict=True) for node in pair)
    for side in (left, right):
        network.add_edges_from(nx.complete_graph(side).edges)
    pathemb.train(pathemb.load(network), dim=8).save("m")
    pathemb.write(model := Model.load("m"), network)
    for side in (left, right):
        for node in side:
            assert {key for key, _ in model.similar("Node", node, 5)} == set(side) - {node}
            assert np.array_equal(network.nodes[node]["embedding"], model.vector("Node", node))


def test_any_hashable_trains_and_only_saving_is_refused():
    network = nx.path_graph([object(), object(), object()])
    pathemb.write(model := pathemb.train(pathemb.load(network), **QUICK), network)
    assert all(len(vector) == 8 for _, vector in network.nodes(data="embedding"))
    with pytest.raises(PathembError, match="a file cannot hold"):
        model.save("m")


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
    pathemb.write(model := pathemb.train(graph, **QUICK), network, property="v")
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


@pytest.mark.parametrize("ending", ["graphml", "gexf", "gml", "json", "graphml.gz"])
def test_a_file_gains_vectors_and_keeps_its_attributes(cli, ending):
    write_file(nx.karate_club_graph(), path := Path(f"club.{ending}"))
    assert cli("train", path, "--dim", 8, "--category", "Node.club", "--write", path, "--json").json()["graph"][
        "nodes"
    ] == {"Node": 34, "Club": 2}
    assert all(data["club"] and len(data["embedding"]) >= 8 for _, data in read_file(path).nodes(data=True))
    path.write_text("{ <")
    assert cli("inspect", path).fails_with(path.name)
