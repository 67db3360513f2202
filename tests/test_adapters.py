"""One contract for every adapter, and the vector files."""

import importlib.metadata
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.io import registry
from pathemb.plugin import Graph, Keys, Relation
from pathemb_text import TextAdapter
from tests.graphs import build, contents

PLACES = [
    "folder",
    "g.csv",
    "g.tsv",
    "g.parquet",
    "g.pathemb",
    "g.graphml",
    "g.gexf",
    "g.gml",
    "g.json",
    "networkx",
    "neo4j",
]


@pytest.fixture(params=PLACES)
def place(request):
    if request.param == "neo4j":
        return request.getfixturevalue("database").url
    return nx.MultiDiGraph() if request.param == "networkx" else request.param


def named(authors, papers):
    """With two relations between the same types, a loop, both directions of an edge, and an author without edges."""
    return Graph(
        {"Author": Keys(authors), "Research Paper": Keys(papers)},
        (
            Relation.from_edges("Author", "WROTE", "Research Paper", [0, 1, 1], [0, 0, 1], [1, 0.1, 3], shape=(3, 2)),
            Relation.from_edges("Author", "READ", "Research Paper", [0], [0], shape=(3, 2)),
            Relation.from_edges("Author", "CO-AUTHOR", "Author", [0, 1, 1], [1, 0, 1], [1e-8, 2, 1], shape=(3, 3)),
        ),
        {"Research Paper": {"title": pl.Series(["Graph layout", None])}},
    )


def test_a_graph_comes_back_with_the_same_relations_and_weights(place):
    graph = named(["Wei Wang", "王伟", "NA"], ["007", "a,b;c'd"])
    pathemb.convert(graph, place)
    assert contents(pathemb.load(place)) == contents(graph)
    if place != "folder":  # The original's format has no properties.
        assert set(pathemb.load(place, text="Research Paper.title").nodes["Word"]) == {"graph", "layout"}


def test_author_1_is_not_paper_1(place):
    pathemb.convert(graph := named([1, 2, 3], [1, 2]), place)
    again = pathemb.load(place)
    assert again.describe()["nodes"] == graph.describe()["nodes"] and again.edge_count == graph.edge_count


@pytest.mark.parametrize("authors", [["a\tb", "line\nbreak", ' "quoted" '], [1, "1", "x"]])
def test_hard_names_come_back_or_are_refused_with_a_format_that_works(place, authors):
    graph = named(authors, ["p", "q"])
    try:
        pathemb.convert(graph, place)
    except PathembError as error:
        assert not Path(place).exists()
        place = "g.parquet" if ".parquet" in str(error) else "g.pathemb"
        assert place[1:] in str(error)
        pathemb.convert(graph, place)
    assert contents(pathemb.load(place)) == contents(graph)


@pytest.fixture(scope="module")
def small():
    return pathemb.train(build({"A": 3, "B": 2}, to=("A", "B", [0, 1], [0, 1])), dim=5, samples=500)


def expected_vectors(model):
    return {key: vector.tolist() for kind in "AB" for key, vector in zip(*model.vectors(kind), strict=True)}


@pytest.mark.parametrize("name", ["v.txt", "v.bin"])
def test_word2vec_files_read_back_here_and_in_gensim(small, name):
    pathemb.write(small, name)
    keys, vectors = TextAdapter().read_vectors(name)
    assert dict(zip(keys, vectors.tolist(), strict=True)) == expected_vectors(small) and "a2" not in list(keys)
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(name, binary=name.endswith("bin"))
    assert {key: theirs[key].tolist() for key in theirs.index_to_key} == expected_vectors(small)


def test_parquet_and_numpy(small):
    pathemb.write(small, "v.parquet")
    pathemb.write(small, "v.npz")
    assert dict(pl.read_parquet("v.parquet").select("key", "vector").rows()) == expected_vectors(small)
    with np.load("v.npz") as archive:
        assert dict(zip(archive["keys"], archive["vectors"].tolist(), strict=True)) == expected_vectors(small)


def test_word2vec_refuses_spaces_before_writing(model):
    with pytest.raises(PathembError, match=r"names with spaces.*\.parquet"):
        pathemb.write(model, "v.txt")
    assert not list(Path().iterdir())


def test_a_broken_plugin_spoils_only_itself(monkeypatch):
    broken = importlib.metadata.EntryPoint("file.xyz", "no_such_module:Adapter", registry.GROUP)
    monkeypatch.setattr(registry, "entry_points", lambda group: [*importlib.metadata.entry_points(group=group), broken])
    with pytest.raises(PathembError, match="no_such_module:Adapter failed to load"):
        pathemb.load("a.xyz")
    assert pathemb.load("demo://50").edge_count
    with pytest.raises(PathembError, match="Did you mean 'neo4j'"):
        pathemb.load("neo4k://localhost")


def test_only_the_adapter_in_use_is_imported(python):
    code = "import sys, pathemb; pathemb.load('demo://50');"
    code += "print([m for m in ('neo4j', 'networkx', 'pathemb_text') if m in sys.modules])"
    assert python(code) == "[]\n"
