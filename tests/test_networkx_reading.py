"""Graph files as their tools write them."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import pathemb
from pathemb import PathembError
from tests.graphs import edges_of

INPUTS = Path(__file__).parent / "inputs"


def load(name, text, **options):
    Path(name).write_text(text, encoding="utf-8")
    return pathemb.load(name, all_properties=True, **options)


def weights(graph):
    return {key[3:]: weight for key, weight in edges_of(graph).items()}


def sizes(graph):
    nodes = {node_type: len(keys) for node_type, keys in graph.nodes.items()}
    return nodes | {relation.name: len(relation) for relation in graph.relations}


def properties(graph, node_type="Node"):
    return {name: column.to_list() for name, column in graph.properties[node_type].items()}


def skipped(graph):
    return {each.what: each.count for each in graph.provenance.skipped}


def graphml(body, keys="", edge_default="directed"):
    namespace = "http://graphml.graphdrawing.org/xmlns"
    return f'<graphml xmlns="{namespace}">{keys}<graph edgedefault="{edge_default}">{body}</graph></graphml>'


def gexf(body):
    return f'<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="undirected">{body}</graph></gexf>'


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("adjacency-list/dense.adjlist", {"Node": 6, "LINK": 17}),
        ("adjacency-list/ragged.adjlist", {"Node": 4, "LINK": 8}),
        ("apoc-graphml/export.graphml", {"Player": 2, "Team": 1, "PLAYS_FOR": 2, "CAPTAINS": 1}),
        ("apoc-graphml/undeclared.graphml", {"Player": 2, "Team": 1, "PLAYS_FOR": 2, "CAPTAINS": 1}),
        ("rewrite-loses-yed-drawing/yed.graphml", {"Node": 3, "LINK": 2}),
    ],
)
def test_reported_files_have_their_sizes(name, expected):
    assert sizes(pathemb.load(INPUTS / name)) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("gexf-13-www/gephi.gexf", {("a", "b"): 2, ("b", "c"): 1}),
        ("gml-repeated-edge/blogs.gml", {("a", "b"): 2, ("b", "c"): 1}),
        ("gml-value-weights/valued.gml", {("a", "b"): 8, ("b", "c"): 1}),
        ("networkx-edgelist/plain.edgelist", {("a", "b"): 1, ("b", "c"): 1, ("c", "a"): 1}),
        ("networkx-edgelist/weighted.edgelist", {("a", "b"): 2, ("b", "c"): 1, ("c", "a"): 3}),
        ("pajek/small.net", {("a", "b"): 1, ("b", "c"): 2}),
    ],
)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: ("\n" + text).replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
    ],
    ids=["plain", "windows", "bom", "utf-16"],
)
def test_reported_files_have_their_weights_however_they_were_saved(name, expected, saved):
    path = Path(Path(name).name.upper())
    path.write_bytes(saved((INPUTS / name).read_text()))
    assert weights(pathemb.load(path)) == expected


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("g.graphml", nx.write_graphml),
        ("g.gexf", nx.write_gexf),
        ("g.gml", nx.write_gml),
        ("g.gml.gz", nx.write_gml),
        ("g.net", nx.write_pajek),
        ("g.adjlist", nx.write_multiline_adjlist),
        ("g.edgelist", nx.write_edgelist),
        ("g.edgelist", lambda network, name: nx.write_edgelist(network, name, delimiter=",")),
        ("g.edgelist", nx.write_weighted_edgelist),
        ("g.json", lambda network, name: Path(name).write_text(json.dumps(nx.node_link_data(network, edges="links")))),
        ("g.json", lambda network, name: Path(name).write_text(json.dumps(nx.cytoscape_data(network)))),
    ],
)
def test_what_networkx_saved_is_the_graph_that_it_had(name, save):
    network = nx.DiGraph(nx.les_miserables_graph())
    network.add_edge("Valjean", "Zoë", weight=1e-05)
    save(network, name)
    assert edges_of(pathemb.load(name)) == edges_of(pathemb.load(network))


def test_graphml_defaults_apply():
    keys = """<key id="t" for="node" attr.name="type" attr.type="string"><default>Person</default></key>
        <key id="w" for="edge" attr.name="weight" attr.type="double"><default>3</default></key>"""
    body = """<node id="a"/><node id="b"><data key="t">Club</data></node><node id="c"/>
        <edge source="a" target="b"/><edge source="c" target="b"><data key="w">0.5</data></edge>"""
    assert edges_of(load("g.graphml", graphml(body, keys))) == {
        ("Person", "LINK", "Club", "a", "b"): 3,
        ("Person", "LINK", "Club", "c", "b"): 0.5,
    }


def test_nested_graphs_and_mixed_directions_and_edges_with_one_id():
    body = """<node id="a"><graph edgedefault="undirected"><node id="x"/><node id="y"/><node id="alone"/>
        <edge source="x" target="y"/></graph></node>
        <edge id="0" source="a" target="x"/><edge id="0" source="a" target="x"/>
        <hyperedge><endpoint node="a"/></hyperedge>"""
    graph = load("g.graphml", graphml(body))
    assert list(graph.nodes["Node"]) == ["a", "x", "y", "alone"]
    assert weights(graph) == {("a", "x"): 2, ("x", "y"): 1, ("y", "x"): 1}
    assert skipped(graph) == {"hyperedges": 1}


def test_yed_labels_are_a_property():
    graph = pathemb.load(INPUTS / "rewrite-loses-yed-drawing/yed.graphml", all_properties=True)
    assert properties(graph)["label"] == ["Ames", "Birk", "Cole"]


def test_neo4j_labels_outrank_a_property_called_type():
    keys = '<key id="tags" for="node" attr.name="tags" attr.type="string" attr.list="string"/>'
    body = """<node id="n0" labels=":__Entity__:Person:Actor"><data key="type">lead</data></node>
        <node id="n1" labels=":__Entity__:Person"><data key="tags">["a b", "c"]</data></node>
        <node id="n2" labels=":__Entity__:Film"/><node id="n3"/>
        <edge source="n0" target="n2" label="ACTED_IN"><data key="type">voice</data></edge>"""
    graph = load("g.graphml", graphml(body, keys))
    assert sizes(graph) == {"Person": 2, "Film": 1, "Node": 1, "ACTED_IN": 1}
    assert properties(graph, "Person")["tags"] == [None, ["a b", "c"]]
    assert properties(graph, "Person")["type"] == ["lead", None]


def test_gephi_columns_in_capitals():
    network = nx.Graph([("a", "b", {"Weight": 2.0, "Type": "Undirected"})])
    nx.set_node_attributes(network, {"a": "Person", "b": "Club"}, "Type")
    nx.write_graphml(network, "g.graphml")
    assert edges_of(pathemb.load("g.graphml")) == {("Person", "LINK", "Club", "a", "b"): 2}


def test_gexf_lists_nulls_defaults_hierarchy_and_changing_values():
    body = """<attributes class="node"><attribute id="0" title="tags" type="liststring"/>
        <attribute id="1" title="size" type="double"><default>7</default></attribute></attributes>
        <attributes class="edge" mode="dynamic"><attribute id="weight" title="Weight" type="double"/></attributes>
        <nodes><node id="a"><attvalues><attvalue for="0" value="x|y"/><attvalue for="1" value="null"/></attvalues>
        <nodes><node id="b"><attvalues><attvalue for="0" value="[z, 'u, v']"/></attvalues></node></nodes></node></nodes>
        <edges><edge source="a" target="b" kind="LIKES" start="2020-01-01"><attvalues>
        <attvalue for="weight" value="1" timestamp="1"/><attvalue for="weight" value="5" timestamp="2"/>
        </attvalues></edge></edges>"""
    graph = load("g.gexf", gexf(body), time="start")
    assert properties(graph) == {"tags": [["x", "y"], ["z", "u, v"]], "size": [None, 7]}
    assert edges_of(graph) == {("Node", "LIKES", "Node", "a", "b"): 5}
    assert graph.relations[0].times.tolist() == [2020]
    assert skipped(graph) == {"earlier values of 'weight', which changes over time": 1}


def test_gexf_from_networkx_keeps_an_edge_attribute_called_type():
    nx.write_gexf(nx.Graph([("a", "b", {"type": "WROTE"}), ("b", "c", {"type": "READ"})]), "g.gexf")
    assert sizes(pathemb.load("g.gexf")) == {"Node": 3, "WROTE": 1, "READ": 1}


def test_gml_with_repeated_labels_signs_and_other_tools_numbers():
    text = """Creator "someone" graph [ node [ id 1 label "x" score NaN ] node [ id 2 label "x" score 1e-05
        note "two\nlines ]" ] edge [ source 1 target 2 value -1 ] ]"""
    graph = load("g.gml", text)
    assert weights(graph) == {(1, 2): 1}
    np.testing.assert_equal(
        properties(graph), {"label": ["x", "x"], "score": [np.nan, 1e-05], "note": [None, "two\nlines ]"]}
    )


@pytest.mark.parametrize(
    "document",
    [
        {"nodes": [{"id": "a"}, {"id": "b"}], "links": [{"source": 0, "target": 1, "value": 2}]},
        {"nodes": [{"id": "a"}, {"id": "b"}], "multigraph": False, "edges": [{"source": "a", "target": "b"}] * 2},
        {"nodes": [{"id": "a"}, {"id": "b"}], "edges": [{"from": "a", "to": "b", "weight": 2}]},
        {"nodes": [{"key": "a"}, {"key": "b"}], "edges": [{"source": "a", "target": "b", "attributes": {"weight": 2}}]},
    ],
    ids=["d3", "repeated", "vis", "gephi"],
)
def test_json_layouts(document):
    graph = load("g.json", json.dumps(document))
    assert list(graph.nodes["Node"]) == ["a", "b"]
    assert weights(graph) == {("a", "b"): 2}


def test_a_pajek_project():
    text = """*Partition club\n*Vertices 3\n1\n1\n2\n*Network friends\n% a comment\n*Vertices 3
        1 "Wei Wang" 0.1 0.2\n2 "Wei Wang"\n*Arcs :1 "likes"\n1 2 0.5 c Blue\n*Edges :2 "knows"\n2 3
        *Arcslist :1\n3 1 2\n*Network other\n*Vertices 1"""
    graph = load("g.paj", text)
    assert {(key[1], *key[3:]): weight for key, weight in edges_of(graph).items()} == {
        ("likes", 1, 2): 0.5,
        ("likes", 3, 1): 1,
        ("likes", 3, 2): 1,
        ("knows", 2, 3): 1,
        ("knows", 3, 2): 1,
    }
    assert properties(graph) == {"label": ["Wei Wang", "Wei Wang", None], "club": [1, 1, 2]}
    assert skipped(graph) == {"further *network sections": 1}


def test_pajek_edges_below_empty_arcs_are_undirected():
    assert not load("g.net", "*Vertices 2\n*Arcs\n*Edges\n1 2").relations[0].directed


def test_a_two_mode_pajek_matrix():
    graph = load("g.net", "*Vertices 5 2\n*Matrix\n1 0 0\n0 0 2")
    assert edges_of(graph) == {("Row", "LINK", "Column", 1, 3): 1, ("Row", "LINK", "Column", 2, 5): 2}


@pytest.mark.parametrize("text", ["# note\nC# #tag Go\nGo", "C#,#tag, Go,\nGo,,,", '"C#";#tag;Go', "C#\t#tag\tGo"])
def test_adjacency_lists_keep_their_names(text):
    assert weights(load("g.adjlist", text)) == {("C#", "#tag"): 1, ("C#", "Go"): 1}


def test_networkx_adjacency_header_is_no_edge():
    nx.write_adjlist(nx.DiGraph([("a", "b")]), "g.adjlist")
    assert list(pathemb.load("g.adjlist").nodes["Node"]) == ["a", "b"]


def test_an_edge_list_with_numpy_weights():
    nx.write_edgelist(nx.Graph([("a", "b", {"weight": np.float64(0.5), "relation": "R"})]), "g.edgelist")
    assert edges_of(pathemb.load("g.edgelist")) == {("Node", "R", "Node", "a", "b"): 0.5}


@pytest.mark.parametrize("name", ["g.net", "g.edgelist", "g.mtx"])
def test_a_plain_edge_file_may_have_these_endings(name):
    assert weights(load(name, "a b 2\nb c 1\n")) == {("a", "b"): 2, ("b", "c"): 1}


ENTITIES = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("deep.json", "[" * 100_000, "nested"),
        ("value.json", '{"nodes": [{"x": ' + "[" * 400 + "]" * 400 + '}], "edges": []}', "nested"),
        ("deep.gml", "graph [ " + "a [ " * 5000, "nested"),
        ("deep.graphml", graphml('<node id="a"><graph>' * 5000), "depth"),
        ("swells.gexf", f'<!DOCTYPE gexf [<!ENTITY e0 "x">{ENTITIES}]><gexf>&e9;</gexf>', "ntit"),
        ("cut.graphml", graphml('<node id="a"/>')[:-12], "line 1"),
        ("other.graphml", gexf(""), "<gexf>"),
        ("twice.gexf", gexf('<nodes><node id="a"/><node id="a"/></nodes>'), "several nodes have the id 'a'"),
        ("endless.graphml", graphml('\n<edge source="a"/>'), "line 2 has no target"),
        ("long.gml", "graph [ " + "?" * 1_000_000, "cannot tokenize"),
        ("strangers.json", '{"nodes": [{"id": "a"}], "edges": [{"source": "x", "target": "y"}]}', "no node has"),
        ("huge.net", "*Vertices 2000000000", "up to 10,000,000"),
        ("outside.net", "*Vertices 2\n*Edges\n1 3", "line 3"),
        ("spaces.edgelist", "New York Boston {}", "delimiter"),
    ],
    ids=lambda value: value[:16],
)
def test_a_broken_file_gets_one_short_message(cli, name, text, cause):
    Path(name).write_text(text)
    outcome = cli("inspect", name)
    assert outcome.fails_with(name, cause)
    assert len(outcome.err) < 400


def test_xml_reads_no_other_file():
    Path("private.txt").write_text("private")
    entity = f'<!DOCTYPE graphml [<!ENTITY e SYSTEM "{Path("private.txt").resolve().as_uri()}">]>'
    with pytest.raises(PathembError, match="Entity"):
        load("g.graphml", entity + graphml('<node id="a"><data key="d">&e;</data></node>'))


def test_a_gzip_bomb_is_refused():
    Path("g.graphml.gz").write_bytes(gzip.compress(b" " * 2**24) * 400)
    with pytest.raises(PathembError, match="unpacks to"):
        pathemb.load("g.graphml.gz")
