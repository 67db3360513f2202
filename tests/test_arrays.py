"""Lists of edges, arrays, sparse matrices and Matrix Market files."""

import gzip
from datetime import date
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import scipy.io
from scipy import sparse

import pathemb
from pathemb import PathembError
from pathemb.plugin import IGNORED
from tests.graphs import edges_of

INPUTS = Path(__file__).parent / "inputs" / "matrix-market"


def weights(source, **options):
    return {key[3:]: weight for key, weight in edges_of(pathemb.load(source, **options)).items()}


def triples(source, **options):
    return {(key[3], key[1], key[4]) for key in edges_of(pathemb.load(source, **options))}


class Tensor:
    """As much of a torch tensor as pathemb uses, so that the tests need no torch."""

    __module__ = "torch"

    def __init__(self, values):
        self.numpy = lambda: np.array(values)

    def detach(self):
        return self

    cpu = detach


@pytest.mark.parametrize(
    "edges",
    [
        [(0, 1), (1, 2), (1, 2)],
        [[0, 1], [1, 2, 2]],
        {(0, 1, 1.0), (1, 2, 2.0)},
        zip([0, 1, 1], [1, 2, 2], strict=True),
        [(0, 1, {}), (1, 2, {"weight": 2})],
        list(nx.MultiDiGraph([(0, 1), (1, 2), (1, 2)]).edges(keys=True, data=True)),
        np.array([[0, 1], [1, 2], [1, 2]], np.uint8),
        np.array([[0, 1, 1], [1, 2, 2]]),
        np.array([[0, 1, 1], [1, 2, 1.5], [1, 2, 0.25], [1, 2, 0.25]]),
        (np.array([0, 1, 1]), np.array([1, 2, 2])),
        Tensor([[0, 1, 1], [1, 2, 2]]),
        sparse.csr_matrix([[0, 1, 0], [0, 0, 2], [0, 0, 0]]),
        sparse.lil_array([[0, 1, 0], [0, 0, 2], [0, 0, 0]]),
        np.diag([1, 2, 0], 1),
    ],
    ids=lambda edges: type(edges).__name__,
)
def test_one_graph_in_every_form(edges):
    assert weights(edges) == {(0, 1): 1, (1, 2): 2}


def test_keys_come_back_as_they_went_in():
    assert set(weights([(1, "1"), ((2, "x"), 1)])) == {(1, "1"), ((2, "x"), 1)}


def test_the_edge_view_of_a_networkx_graph_is_a_list_of_pairs():
    assert weights(nx.path_graph("abc").edges) == {("a", "b"): 1, ("b", "c"): 1}


def test_a_symmetric_matrix_is_the_undirected_graph_that_it_came_from():
    network = nx.karate_club_graph()
    network.add_edge(3, 3, weight=2)
    graph = pathemb.load(nx.to_scipy_sparse_array(network))
    assert edges_of(graph) == edges_of(pathemb.load(network))
    assert not graph.relations[0].directed


@pytest.mark.parametrize(
    ("directed", "expected"), [(None, {(0, 1): 3}), (False, {(0, 1): 3}), (True, {(0, 1): 3, (1, 0): 3})]
)
def test_an_edge_index_that_has_each_edge_both_ways(directed, expected):
    edge_index = {"KNOWS": np.array([[0, 1], [1, 0]])}
    assert weights(edge_index, edge_weight=Tensor([3, 3]), directed=directed) == expected


def test_a_matrix_that_is_not_square_has_two_types_and_keeps_its_empty_columns():
    graph = pathemb.load(sparse.csr_array([[0, 5, 0], [1, 0, 0]]))
    assert graph.describe()["nodes"] == {"Row": 2, "Column": 3}
    assert edges_of(graph) == {("Row", "LINK", "Column", 0, 1): 5, ("Row", "LINK", "Column", 1, 0): 1}


def test_a_dict_names_types_and_relations():
    source = {
        ("User", "RATED", "Movie"): sparse.csr_array([[0, 5], [5, 0]]),
        ("User", "FOLLOWS", "User"): np.array([[2], [0]]),
        ("Movie", "Genre"): [(1, "drama")],
    }
    assert edges_of(pathemb.load(source)) == {
        ("User", "RATED", "Movie", 0, 1): 5,
        ("User", "RATED", "Movie", 1, 0): 5,
        ("User", "FOLLOWS", "User", 2, 0): 1,
        ("Movie", "LINK", "Genre", 1, "drama"): 1,
    }


FACTS = [("ann", "likes", "tea"), ("bo", "likes", "cake"), ("ann", "knows", "bo")]


@pytest.mark.parametrize("edges", [FACTS, [(head, tail, relation) for head, relation, tail in FACTS]])
def test_the_relation_is_found_among_three_texts(edges):
    assert triples(edges) == set(FACTS)


def test_numbered_triples_are_refused_with_advice_that_works():
    edges = np.array([(n, n % 2, n + 1) for n in range(10)])
    with pytest.raises(PathembError, match=r"columns=\['source', 'relation', 'target'\]"):
        pathemb.load(edges)
    assert triples(edges, columns=["source", "relation", "target"]) == {(n, str(n % 2), n + 1) for n in range(10)}


@pytest.mark.parametrize(
    ("edges", "options"),
    [
        ([("a", "b", 4, 2021), ("b", "c", 1, 2019)], {"time": "4"}),
        ([("a", "b", 2021, 4), ("b", "c", 2019, 1)], {"columns": "source,target,at,weight", "time": "at"}),
        (
            [("a", "b", {"weight": 4, "at": date(2021, 1, 1)}), ("b", "c", {"at": date(2019, 1, 1)})],
            {"time": "LINK.at"},
        ),
    ],
)
def test_edge_times(edges, options):
    (relation,) = pathemb.load(edges, **options).relations
    assert relation.times.tolist() == [2021, 2019]
    assert relation.matrix.data.tolist() == [4, 1]


def test_what_was_left_out_is_recorded():
    provenance = pathemb.load([("a", "b", {"weight": 0}), ("b", "c", {"note": "x"})]).provenance
    assert [field.name for field in provenance.fields if field.role == IGNORED] == ["note"]
    assert [(skipped.what, skipped.count) for skipped in provenance.skipped] == [("edges of weight 0", 1)]


def test_large_ids_take_no_memory():
    assert weights(np.array([[10**12, 5, 5], [5, 6, 7]])) == {(10**12, 5): 1, (5, 6): 1, (5, 7): 1}


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ([], {}, "empty"),
        ([("a", "b"), "bc"], {}, "Edge 2 is 'bc'"),
        ([("a", "b"), ("c", None)], {}, "Edge 2 has None for its target"),
        (np.array([[0, 1], [np.nan, 2], [1, 2]]), {}, "Edge 2 has nan for its source"),
        ([("a", ["b"])], {}, "cannot be a node"),
        ([("a", "b", 1), ("b", "c", -1)], {}, "'b' - 'c': the weight is -1"),
        ([(1, 2, 1), (2, 3, 2), (3, 1, "abc")], {}, "the weight is 'abc'"),
        ([(1, 7, 881250949), (2, 7, 891717742)], {}, "look like times"),
        ([(1, 7, 3, 881250949)], {}, "4 values"),
        ([(1, 2)], {"columns": ["source", "weight"]}, "'target'"),
        ([(1, 2)], {"weight": "rating"}, "no column of edges called 'rating'"),
        ([[0, 1, 2], [1, 2, 0]], {}, "two edges or an edge_index"),
        (np.ones((3, 3), int), {}, "could mean several things"),
        (np.ones((2, 2), int), {}, "could mean several things"),
        (np.ones((50, 16)), {}, "could mean several things"),
        (np.array([[0, -1, 1], [1, 2, 2]]), {}, "from 0"),
        (np.array([[0, 1, 1], [1, 2, 2]]), {"edge_weight": [1, 2]}, "2 values for 3 edges"),
        (sparse.csr_array([[1j]]), {}, "real numbers"),
        ({("A", "A"): sparse.csr_array((2, 3))}, {}, "square"),
        ({1: [2, 3]}, {}, "nx.DiGraph"),
        (5, {}, "not a graph"),
    ],
)
def test_unclear_or_wrong_input_is_refused(source, options, cause):
    with pytest.raises(PathembError, match=cause):
        pathemb.load(source, **options)


@pytest.mark.parametrize(("name", "values"), [("weighted.mtx", [0.5, 1.5, 2]), ("pattern.mtx", [1, 1, 1])])
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("%%", "%").replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.strip().lower().encode("utf-16"),
    ],
    ids=["plain", "windows", "utf-16"],
)
def test_reported_matrix_market_files(name, values, saved):
    Path(name).write_bytes(saved((INPUTS / name).read_text()))
    assert weights(name) == dict(zip([(1, 2), (1, 3), (3, 4)], values, strict=True))


@pytest.mark.parametrize("layout", [sparse.coo_array, np.array])
def test_what_scipy_saved(layout):
    with gzip.open("m.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, layout([[0, 2, 0], [3, 0, 0]]))
    assert weights("m.mtx.gz") == {(1, 2): 2, (2, 1): 3}


@pytest.mark.parametrize(
    "body", ["2 2 2\n1 2 1", "2 2 1\n1 3 1", "2 2 9000000000000\n1 2 1", "2 2 1\n1 2 1,5", "2 2 1\n1 2 3 4", ""]
)
def test_a_broken_matrix_market_file_gets_one_message(cli, body):
    Path("m.mtx").write_text(f"%%MatrixMarket matrix coordinate real general\n{body}")
    assert cli("inspect", "m.mtx").fails_with("m.mtx")


def test_matrix_market_values_are_not_cut_to_the_declared_type():
    Path("m.mtx").write_text("%%MatrixMarket matrix coordinate integer general\n2 2 1\n1 2 1.5 ")
    assert weights("m.mtx") == {(1, 2): 1.5}


def test_each_vector_belongs_to_its_row():
    # Two cliques of alternating rows, so that a vector on the wrong row would show.
    parity = np.arange(12) % 2
    model = pathemb.train(pathemb.load(sparse.csr_array(parity[:, None] == parity)), dim=8)
    assert {key for key, _ in model.similar("Node", 3, 5)} == {1, 5, 7, 9, 11}
