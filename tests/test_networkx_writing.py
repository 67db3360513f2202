"""Exports, and vectors written into other people's graph files."""

import json
import re
from dataclasses import replace
from datetime import date
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from lxml import etree

import pathemb
from pathemb import PathembError
from pathemb_networkx import NetworkXAdapter
from pathemb_networkx.formats import read_file
from tests.graphs import build, edges_of

INPUTS = Path(__file__).parent / "inputs"
ENDINGS = ["graphml", "gexf", "gml", "json"]

NESTED_GRAPHML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<!-- Drawn by Zoë --><graphml><key id="pathemb0" for="node" attr.name="size"><default>3</default></key>
<graph edgedefault="undirected"><node id="a"><port name="north"/><data key="pathemb0"><![CDATA[<b>]]></data>
<graph edgedefault="undirected"><node id="x"/><node id="y"/><edge source="x" target="y"/></graph></node>
<edge source="a" target="x" sourceport="north"/></graph><graph id="second"><node id="a"/></graph></graphml>"""
FAMILY_GEXF = """<gexf xmlns="http://www.gexf.net/1.2draft"><meta><creator>Zoë</creator></meta><graph mode="dynamic">
<attributes class="node" mode="dynamic"><attribute id="0" title="rank" type="integer"/></attributes>
<attributes class="edge"><attribute id="0" title="type" type="string"/></attributes>
<nodes><node id="a"><attvalues><attvalue for="0" value="1" start="1"/><attvalue for="0" value="2" start="2"/>
</attvalues></node><node id="b" pid="a"/><node id="c"><parents><parent for="a"/><parent for="b"/></parents></node>
</nodes><edges><edge id="0" source="a" target="b"><attvalues><attvalue for="0" value="WROTE"/></attvalues></edge>
<edge id="1" source="b" target="c" type="READ"/></edges></graph></gexf>"""
DRAWN_GML = """Creator "Zoë"\r\ngraph [\r\n  # node [ id 9 ]\r
  node [\r\n    id 7\r\n    label "twin ]"\r\n    tag "a"\r\n    tag "b"\r\n    graphics [ embedding 1 ]\r\n  ]\r
  node [ id 8 label "twin ]" ]\r\n  edge [ source 7 target 8 ]\r\n]\r\n"""


def train(source, dim=4, **options):
    return pathemb.train(pathemb.load(source, **options), dim=dim, samples=500)


def stored_vectors(path):
    """As NetworkX's own readers see them."""
    if path.endswith("json"):
        return {node["id"]: node["embedding"] for node in json.loads(Path(path).read_text())["nodes"]}
    read = {"graphml": nx.read_graphml, "gexf": nx.read_gexf, "gml": nx.read_gml}[path.split(".")[1]]
    return {node: text.split() for node, text in read(path).nodes(data="embedding")}


def canonical(content, added=""):
    """A document in canonical form, without the elements that the XPath `added` finds."""
    tree = etree.fromstring(content).getroottree()
    for element in tree.xpath(added) if added else ():
        element.getparent().remove(element)
    return etree.tostring(tree, method="c14n")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("yed.graphml", (INPUTS / "rewrite-loses-yed-drawing/yed.graphml").read_bytes()),
        ("apoc.graphml", (INPUTS / "apoc-graphml/undeclared.graphml").read_bytes()),
        ("nested.graphml", NESTED_GRAPHML.encode("latin-1")),
        ("gephi.gexf", (INPUTS / "rewrite-loses-gexf-layout/gephi.gexf").read_bytes()),
        ("family.gexf", FAMILY_GEXF.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_xml_keeps_all_else_when_written_twice(name, content):
    Path(name).write_bytes(content)
    pathemb.write(train(name, dim=8), name)
    pathemb.write(train(name), name)
    declared = "//*[@attr.name='embedding' or @attr.name='pathembWrote' or @title='embedding']"
    values = f"//*[@key={declared}/@id or @for={declared}/@id]"
    wrappers = f"//*[local-name()='attvalues'][count(*)=1][*/@for={declared}/@id] | //*[*/@title='embedding']"
    added = f"{declared} | {values} | {wrappers} | /*/processing-instruction()"
    assert canonical(Path(name).read_bytes(), added) == canonical(content)
    written = etree.parse(name).xpath(f"//*[local-name()='node']{values}")
    assert [len((element.text or element.get("value")).split()) for element in written] == [4, 4, 4]


def test_gml_keeps_every_other_byte_when_written_twice():
    Path("g.gml").write_bytes(DRAWN_GML.encode("latin-1"))
    pathemb.write(train("g.gml", dim=8), "g.gml")
    pathemb.write(train("g.gml"), "g.gml")
    rest, count = re.subn(rb'\s+(embedding|pathembWrote) "[^"]*"', b"", Path("g.gml").read_bytes())
    assert rest == DRAWN_GML.encode("latin-1")
    assert count == 3


def test_json_keeps_all_else():
    document = {
        "title": "Zoë",
        "graph": [],
        "nodes": [{"name": "a", "fixed": {"x": 1}}, {"name": "b"}],
        "links": [{"source": 0, "target": 1, "key": 0}] * 2,
    }
    Path("g.json").write_text(json.dumps(document, indent=2))
    model = train("g.json")
    pathemb.write(model, "g.json")
    written = json.loads(Path("g.json").read_text())
    assert [node.pop("embedding") for node in written["nodes"]] == model.vectors("Node")[1].tolist()
    assert written == document | {"pathembWrote": "embedding"}


def test_nodes_that_only_edges_mention_get_vectors_too():
    Path("g.graphml").write_text('<graphml><graph><edge source="a" target="b"/></graph></graphml>')
    pathemb.write(train("g.graphml"), "g.graphml")
    assert len(etree.parse("g.graphml").xpath("//node/data")) == 2


@pytest.mark.parametrize("ending", [*ENDINGS, "graphml.gz"])
@pytest.mark.parametrize("exists", [True, False])
def test_networkx_reads_each_vector_on_its_node(ending, exists):
    model = train(nx.path_graph(["b", "Zoë", "a"]))
    if exists:
        pathemb.convert(nx.path_graph(["a", "b", "Zoë"]), f"g.{ending}")
    pathemb.write(model, f"g.{ending}")
    for node, numbers in stored_vectors(f"g.{ending}").items():
        assert np.array_equal(np.array(numbers, np.float32), model.vector("Node", node))


@pytest.mark.parametrize("ending", ENDINGS)
def test_written_vectors_can_be_read_as_a_property(ending):
    pathemb.write(train(nx.karate_club_graph()), f"g.{ending}")
    (dense,) = pathemb.load(f"g.{ending}", vector="Node.embedding").dense
    assert dense.vectors.shape == (34, 4)


def test_the_command_line_writes_into_its_source(cli):
    nx.write_graphml(nx.karate_club_graph(), "club.graphml")
    cli("train", "club.graphml", "--dim", 8, "--category", "Node.club", "--write", "club.graphml", "--json").json()
    assert {len(numbers) for numbers in stored_vectors("club.graphml").values()} == {8}


def test_a_file_that_pathemb_made_can_be_written_again_whatever_the_source_options_were():
    network = nx.path_graph("ab")
    nx.set_node_attributes(network, "Letter", "kind")
    for dim in (8, 4):
        pathemb.write(train(network, dim, type_attribute="kind"), "new.gexf")
    assert {len(numbers) for numbers in stored_vectors("new.gexf").values()} == {4}


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("g.gml", b'graph [ node [ id 0 label "a0" embedding 1 type "A" ] ]', {}, "did not write"),
        ("g.gml", b'graph [ node [ id 0 label "a0" type "A" ] ]', {"property": "label"}, "cannot take results"),
        ("g.gml", b'graph [ node [ id 0 label "a0" type "A" ] ]', {"property": "my vector"}, "cannot take results"),
        ("g.gml", 'graph [ node [ id 0 label "a0" type "A" ] ]'.encode("utf-16"), {}, "UTF-16"),
        ("g.gml", b'graph [ node [ id 0 label "z" type "A" ] ]', {}, "knows none"),
        ("g.json", b'{"nodes": [{"id": "a0", "type": "A", "x": 1, "x": 2}], "edges": []}', {}, "'x' twice"),
        ("g.json", b'{"name": "my-package"}', {}, "no list of records"),
        ("g.net", b'*Vertices 1\n1 "a0"', {}, "only reads Pajek"),
    ],
)
def test_what_cannot_be_written_is_refused_before_training(name, content, options, cause):
    Path(name).write_bytes(content)
    with pytest.raises(PathembError, match=cause):
        NetworkXAdapter(**options).check_vectors(build({"A": 2}, to=("A", "A", [0], [1])), 4, name)
    assert Path(name).read_bytes() == content


@pytest.mark.parametrize("name", ["g.net", "g.adjlist", "g.edgelist", "g.mtx"])
def test_formats_that_are_only_read_are_not_written(name):
    with pytest.raises(PathembError):
        pathemb.convert(nx.path_graph(3), name)
    assert not Path(name).exists()


@pytest.mark.parametrize("ending", ["graphml", "gexf"])
def test_exported_edges_have_ids_of_their_own(ending):
    pathemb.convert("demo://50", f"g.{ending}")
    ids = etree.parse(f"g.{ending}").xpath("//*[local-name()='edge']/@id")
    assert len(set(ids)) == pathemb.load("demo://50").edge_count


@pytest.mark.parametrize("ending", [*ENDINGS, None])
def test_exported_properties_come_back_under_their_names(ending):
    columns = {
        "id": [7, 7],
        "node_id": ["x", None],
        "label": ["one", None],
        "type": ["book", "film"],
        "first name": ['Zoë "Z" & <co>\n', "王"],
        "tags": [["machine learning", "a, b"], ["one"]],
        "vector": [[0.5, 1e-07], [2.0, 3.0]],
        "large": [2**40, None],
        "ratio": [1e20, float("inf")],
    }
    graph = build({"A": 2, "B": 1}, to=("A", "B", [0, 1], [0, 0]))
    properties = {"A": dict(zip(columns, pl.DataFrame(columns), strict=True)), "B": {"id": pl.Series(["text"])}}
    destination = f"g.{ending}" if ending else nx.MultiDiGraph()
    pathemb.convert(replace(graph, properties=properties), destination)
    again = pathemb.load(destination, all_properties=True)
    assert edges_of(again) == edges_of(graph)
    assert {name: column.to_list() for name, column in again.properties["A"].items()} == columns
    assert again.properties["B"]["id"].to_list() == ["text"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_exported_times_come_back(ending):
    network = nx.DiGraph([("a", "b", {"at": 2020}), ("b", "c")])
    network.nodes["a"]["born"] = date(1990, 1, 2)
    pathemb.convert(network, f"g.{ending}", time="at")
    again = pathemb.load(f"g.{ending}", time="time", all_properties=True)
    np.testing.assert_equal(again.relations[0].times, [2020, np.nan])
    assert again.properties["Node"]["born"][0] == "1990-01-02"


@pytest.mark.parametrize("ending", ["graphml", "gexf"])
def test_a_name_that_xml_cannot_hold_is_refused_with_a_format_that_can(ending):
    network = nx.path_graph(["bell\x07", "b"])
    with pytest.raises(PathembError, match=r"\.json"):
        pathemb.convert(network, f"g.{ending}")
    pathemb.convert(network, "g.json")
    assert edges_of(pathemb.load("g.json")) == edges_of(pathemb.load(network))


def clubs(as_lists=False):
    """Two cliques, in each of which one member's club is unknown."""
    network = nx.relabel_nodes(nx.barbell_graph(12, 0), str)
    for number in range(1, 23):
        club = "chess" if number < 12 else "choir"
        network.nodes[str(number)]["club"] = [club] if as_lists else club
    return network


@pytest.fixture(scope="module")
def club_model():
    return pathemb.train(clubs(), predict="Node.club")


def attributes_in(place, name):
    network = place if isinstance(place, nx.Graph) else read_file(Path(place)).network
    return nx.get_node_attributes(network, name)


@pytest.mark.parametrize("ending", [*ENDINGS, None])
def test_predicted_labels_are_new_attributes_beside_the_users_own(club_model, ending):
    place = f"g.{ending}" if ending else clubs()
    if ending:
        pathemb.convert(clubs(), place)
    pathemb.write(club_model, place)
    assert attributes_in(place, "club_predicted") == {"0": "chess", "23": "choir"}
    assert min(attributes_in(place, "club_chance").values()) > 0.5
    assert attributes_in(place, "club") == attributes_in(clubs(), "club")
    assert not attributes_in(place, "embedding")


def test_a_node_that_has_since_got_a_label_loses_its_prediction(club_model):
    network = clubs()
    pathemb.write(club_model, network)
    network.nodes["0"]["club"] = "chess"
    pathemb.write(pathemb.train(network, predict="Node.club"), network)
    assert list(attributes_in(network, "club_predicted")) == ["23"]


def test_lists_of_labels_stay_lists():
    pathemb.write(pathemb.train(clubs(as_lists=True), predict="Node.club"), "g.gml")
    assert attributes_in("g.gml", "club_predicted") == {"0": ["chess"], "23": ["choir"]}


def test_the_users_own_predictions_stop_training_before_it_starts(cli):
    network = clubs()
    network.nodes["0"]["club_predicted"] = "mine"
    nx.write_graphml(network, "g.graphml")
    train = ["train", "g.graphml", "--predict", "node.Club", "--write", "g.graphml", "-o", "m.pathemb", "--json"]
    assert cli(*train).fails_with("'club_predicted'", "did not write")
    assert not Path("m.pathemb").exists()
    cli(*train, "--property", "guess").json()
    assert attributes_in("g.graphml", "guess_predicted") == {"0": "chess", "23": "choir"}
    assert attributes_in("g.graphml", "club_predicted") == {"0": "mine"}
