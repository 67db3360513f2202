"""Files as other tools write them. Each gives its graph, or is refused with a command that does."""

import shutil
from pathlib import Path

import pytest

import pathemb
from pathemb import PathembError
from tests.graphs import edges_of
from tests.tables import advised, counts, pairs, saved, skipped

INPUTS = Path(__file__).parent / "inputs"
CELLS = "cells.csv:cellId:ID(Cell)=Cell"
LINKS = "links.csv::START_ID(Cell)=Cell,:END_ID(Cell)=Cell"
PLAYERS = {"Player": 2, "Team": 1}, {"PLAYS_FOR": 2}
COLLEAGUES = {"Node": 3}, {"KNOWS": 2, "MANAGES": 1}
METAEDGES = dict.fromkeys(["CtD", "CpD", "CbG", "GpBP", "DaG"], 1)
RECORDS = {"Paper": 2, "Author": 2}, {"savedrecs": 2}


def use(case):
    shutil.copytree(INPUTS / case, ".", dirs_exist_ok=True)


@pytest.mark.parametrize(
    ("case", "source", "expected"),
    [
        ("admin-import", [CELLS, LINKS], ({"Cell": 3}, {"links": 2})),
        ("admin-import", "links.csv", ({"Cell": 3}, {"LINK": 2})),
        ("admin-import", ["links.csv", "cells.csv"], ({"Neuron": 2, "Glia": 1}, {"LINK": 2})),
        ("apoc-csv", "export.csv", PLAYERS),
        ("apoc-csv", "export.csv:_start=Node,_end=Node", PLAYERS),
        (
            "float-ids",
            ["items.csv:item=Item", "clicks.csv:user=User,item=Item"],
            ({"Item": 3, "User": 2}, {"clicks": 3}),
        ),
        ("header-as-edge", "edges.txt", ({"Node": 4}, {"LINK": 4})),
        ("ratings-timestamp-fourth", "u.data:1=User,2=Movie", ({"User": 3, "Movie": 3}, {"u": 5})),
        ("relation-column", "typed.csv", COLLEAGUES),
        ("relation-column", "named.csv", COLLEAGUES),
        ("relation-column", "edges.sif", ({"Node": 5}, METAEDGES)),
        ("relation-column", ["edges.tsv", "nodes.tsv:id=Node"], ({"Node": 5}, METAEDGES)),
        (
            "relation-column",
            ["edges.tsv", "nodes.tsv:id=Node,kind=@type"],
            ({"Compound": 2, "Disease": 1, "Gene": 1, "Biological Process": 1}, METAEDGES),
        ),
        ("table-named-txt", "savedrecs.txt:UT=Paper,AU=Author", RECORDS),
        ("triples-numeric", "train.txt", ({"Node": 5}, {"_is_a": 2, "_part_of": 2})),
        ("utf16", "savedrecs.tsv:UT=Paper,AU=Author", RECORDS),
    ],
)
def test_a_file_gives_its_graph(case, source, expected):
    use(case)
    assert counts(pathemb.load(source)) == expected


@pytest.mark.parametrize(
    ("case", "source", "category", "expected"),
    [
        ("ratings-timestamp-fourth", "u.data", (), ({"User": 3, "Item": 3}, {"u": 5})),
        ("table-named-txt", "savedrecs.txt", (), RECORDS),
        ("list-cells", "scopus.csv", (), ({"Paper": 5, "Author": 4}, {"scopus": 10})),
        (
            "list-cells",
            "scopus.csv:EID=Paper,Author(s) ID=Author",
            "Paper.Author Keywords",
            ({"Paper": 5, "Author": 4, "Author Keywords": 4}, {"scopus": 10, "Author Keywords": 10}),
        ),
        ("list-cells", "movies.csv:movieId=Movie", "Movie.genres", ({"Movie": 4, "Genres": 3}, {"genres": 7})),
    ],
)
def test_an_ambiguous_file_is_refused_with_a_command_that_gives_its_graph(case, source, category, expected):
    use(case)
    assert counts(advised(source, category=category)) == expected


def test_text_that_looks_like_a_list_still_gives_words():
    use("list-cells")
    assert set(pathemb.load("movies.csv:movieId=Movie", text="Movie.genres").nodes["Word"]) == {
        "comedy",
        "drama",
        "horror",
    }


@pytest.mark.parametrize("weight", [None, "weight:int"])
def test_neo4j_admin_weights(weight):
    use("admin-import")
    assert pairs(pathemb.load(LINKS, weight=weight)) == {("1", "2"): 8, ("2", "3"): 1}


def test_neo4j_admin_id_spaces_labels_lists_and_types():
    tables = [
        saved("p.csv", "id:ID(P),tags:string[],:LABEL\n1,a;b,Entity;Person\n2,,Entity;Person;Actor\n3,,Entity;Firm\n"),
        saved("m.csv", "id:ID(Movie)\n1\n"),
        saved("r.csv", ":START_ID(P),:END_ID(Movie),:TYPE\n1,1,SAW\n3,1,MADE\n"),
    ]
    graph = pathemb.load(tables)
    assert set(edges_of(graph)) == {("Person", "SAW", "Movie", "1", "1"), ("Firm", "MADE", "Movie", "3", "1")}
    assert graph.properties["Person"]["tags"].to_list() == [["a", "b"], None]
    assert skipped(graph) == {"further labels of nodes": 3}


def test_gephi_tables():
    edges = saved("e.csv", "Source,Target,Type,Id,Weight\na,b,Undirected,0,2\nb,a,Undirected,1,1\n")
    graph = pathemb.load([saved("n.csv", "Id,Label\na,Ann\nb,Bo\nc,Cy\n"), edges])
    assert [repr(relation) for relation in graph.relations] == ["(Node)-[LINK]-(Node)"]
    assert graph.relations[0].matrix.data.tolist() == [3]
    assert graph.properties["Node"]["Label"].to_list() == ["Ann", "Bo", "Cy"]


def test_an_undirected_edge_among_directed_ones_goes_both_ways():
    graph = pathemb.load(saved("e.csv", "Source,Target,Type\na,b,Directed\nb,c,Undirected\n"))
    assert set(pairs(graph)) == {("a", "b"), ("b", "c"), ("c", "b")}


@pytest.mark.parametrize(
    ("banner", "pattern", "weights"),
    [
        ("bip weighted", "(Left)-[LINK]->(Right)", [5, 3]),
        ("sym positive", "(Node)-[LINK]-(Node)", [8]),
        ("asym unweighted", "(Node)-[LINK]->(Node)", [1, 1]),
    ],
)
def test_konect(banner, pattern, weights):
    (relation,) = pathemb.load(
        saved("out.net-1", f"% {banner}\n% 2 2 2\n1 2 5 900000001 \n2\t1  3 900000002\n")
    ).relations
    assert repr(relation) == pattern
    assert relation.matrix.data.tolist() == weights


def test_konect_with_signs_is_not_taken_for_likes():
    assert pairs(advised(saved("out.votes", "% asym signed\n1 2 -1\n1 3 1\n"))) == {("1", "2"): 1, ("1", "3"): 1}


def test_sif_has_several_targets_and_lone_nodes():
    assert counts(pathemb.load(saved("g.sif", "a pp b c\nd\nb pd a\n"))) == ({"Node": 4}, {"pp": 2, "pd": 1})


def test_web_of_science_plain_text():
    text = (
        "FN Export\nVR 1.0\nPT J\nAU Ames, A\n   Birk, B\nTI Tree\n   layout\nUT W1\nER\n\nAU Ames, A\nUT W2\nER\n\nEF"
    )
    graph = advised(saved("savedrecs.txt", text))
    assert set(pairs(graph)) == {("W1", "Ames, A"), ("W1", "Birk, B"), ("W2", "Ames, A")}
    assert graph.properties["Paper"]["TI"].to_list() == ["Tree layout", None]


@pytest.mark.parametrize(
    "text",
    [
        "a likes b\nb likes c\nc likes a\n",
        "head\trelation\ttail\na\tlikes\tb\nb\tlikes\tc\nc\tlikes\ta\n",
        "type,target,source\nlikes,b,a\nlikes,c,b\nlikes,a,c\n",
    ],
)
def test_triples_need_no_options(text):
    assert set(pairs(pathemb.load(saved("kg.txt", text)), "likes")) == {("a", "b"), ("b", "c"), ("c", "a")}


@pytest.mark.parametrize(
    ("text", "relations"),
    [
        ("1 isa 2\n2 isa 3\n3 has 4\n4 isa 1\n", {"isa": 3, "has": 1}),
        ("a b likes\nb c likes\nc a hates\n", {"likes": 2, "hates": 1}),
        ("1 2 1082040961\n2 3 1082155839\n", {"e": 2}),
        ("1,2,4,2005-09-06\n2,3,5,2005-05-13\n", {"e": 2}),
        ("1 2 1 0.25\n2 3 1 0.75\n", {"e": 2}),
    ],
)
def test_columns_that_are_not_a_weight_and_a_type_are_refused_with_a_command(text, relations):
    assert counts(advised(saved("e.txt", text)))[1] == relations


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("a b {'weight': 2}\nb c {}\n", ".edgelist"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 2 5\n", ".mtx"),
        ("*Vertices 2\n*Edges\n1 2\n", ".net"),
        ("1 2 3 4\n2 3 4 5\n3 4 5 1\n4 5 1 2\n5 1 2 3\n", ".adjlist"),
        ("1 2 3 4\n2 3\n3 4 1\n4 1 2\n", ".adjlist"),
    ],
)
def test_another_graph_format_is_refused_with_its_ending(text, ending):
    with pytest.raises(PathembError, match=f"ends in {ending}"):
        pathemb.load(saved("g.txt", text))


def test_a_table_without_a_header_is_read_if_it_is_plainly_edges():
    assert pairs(pathemb.load(saved("e.csv", "1,2,0.5\n2,3,2\n"))) == {("1", "2"): 0.5, ("2", "3"): 2}


def test_a_table_with_unknown_names_gets_a_command_that_names_its_ids():
    graph = advised(saved("r.csv", "at,userId,movieId\n5,1,1\n6,1,2\n"))
    assert counts(graph) == ({"User": 1, "Movie": 2}, {"r": 2})
