"""Numbers, dates and vectors as inputs."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import pathemb
from pathemb import PathembError
from pathemb.arrays import from_cells, unit_rows
from pathemb.features.cosines import profile_cosines
from pathemb.features.scaling import fit_whitening
from pathemb.graph import Graph, Keys, Relation
from pathemb.io.loading import load_like
from pathemb.threads import ThreadPool

ITEMS = 600
GROUPS = np.arange(ITEMS) % 6


def items(**properties):
    """Items with properties, and no edges."""
    columns = {name: pl.Series(values, strict=False) for name, values in properties.items()}
    return Graph({"Item": Keys(np.arange(len(next(iter(columns.values())))))}, (), {"Item": columns})


def owned(graph, known=500):
    """Each of the first items belongs to the owner of its group."""
    edges = Relation.from_edges("Item", "OF", "Owner", np.arange(known), GROUPS[:known], shape=(ITEMS, 6))
    return replace(graph, nodes={**graph.nodes, "Owner": Keys(np.arange(6))}, relations=(edges,))


def embeddings(width=40):
    random = np.random.default_rng(0)
    return random.normal(size=(6, width))[GROUPS] + 0.5 * random.normal(size=(ITEMS, width)) + 3


def prices():
    return 10.0 ** (GROUPS + np.random.default_rng(0).random(ITEMS) * 0.8)


def dates():
    return [date(2000 + group, 1, 1) + timedelta(row % 300) for row, group in enumerate(GROUPS.tolist())]


def scaled(values, option="number"):
    return pathemb.load(items(x=values), **{option: "Item.x"}).dense[0].vectors


INPUTS = {
    "number": ({"number": "Item.x"}, prices()),
    "date": ({"number": "Item.x"}, dates()),
    "short vector": ({"vector": "Item.x"}, embeddings(8).tolist()),
    "embedding": ({"vector": "Item.x"}, embeddings().tolist()),
}
each_input = pytest.mark.parametrize(("options", "values"), INPUTS.values(), ids=INPUTS)


@each_input
def test_an_input_ranks_the_targets_of_new_items(options, values):
    model = pathemb.train(owned(items(x=values)), predict="Item-Owner", dim=16, **options)
    found = model.predict(k=1)
    assert np.mean(found["target"].to_numpy() == GROUPS[found["item"]]) > 0.85


@each_input
def test_nodes_without_edges_get_vectors_near_those_with_like_values(options, values):
    _, vectors = pathemb.train(items(x=values), dim=16, **options).vectors("Item")
    cosines = unit_rows(vectors) @ unit_rows(vectors).T
    np.fill_diagonal(cosines, -1)
    assert np.mean(GROUPS[cosines.argmax(axis=1)] == GROUPS) > 0.85


@each_input
def test_an_input_predicts_a_label(options, values):
    labels = [int(group % 2) if row < 400 else None for row, group in enumerate(GROUPS)]
    found = pathemb.train(items(x=values, odd=labels), predict="Item.odd", **options).classify(explain=True)
    assert np.mean(found["label"].to_numpy() == GROUPS[400:] % 2) > 0.9
    assert found["why"].mode()[0] == "Its own x"


def test_two_numbers_can_decide_a_label_together():
    first, second = np.random.default_rng(0).normal(size=(2, ITEMS))
    truth = first * second > 0
    graph = items(a=first, b=second, same=[*truth[:400].tolist(), *[None] * 200])
    found = pathemb.train(graph, predict="Item.same", number=["Item.a", "Item.b"]).classify()
    assert np.mean(found["label"].to_numpy() == truth[400:]) > 0.9


def test_four_labelled_nodes_give_no_certainty():
    graph = items(x=[10, 20, 30, 400, 500, 600], tags=[["a", "b"], ["a"], None, ["c"], ["c", "b"], None])
    assert pathemb.train(graph, predict="Item.tags", number="Item.x").classify()["chance"].max() < 0.95


def test_units_and_outliers_do_not_change_the_scale():
    values = np.arange(100.0)
    np.testing.assert_allclose(scaled(values), scaled([*(values[:-1] * 1e6 - 5), 1e300]), atol=1e-5)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ([" 1", "2.5 ", "", "NA", "1e3"], [1, 2.5, None, None, 1000]),
        ([1, 2.5, float("nan"), 7], [1, 2.5, None, 7]),
        (["TRUE", "false", "true"], [True, False, True]),
        (["2001-02-03", "5 March 1999", "n/a"], [date(2001, 2, 3), date(1999, 3, 5), None]),
    ],
)
def test_numbers_as_people_type_them(typed, clean):
    np.testing.assert_array_equal(scaled(typed), scaled(clean))


@pytest.mark.parametrize("form", ["[{}, {}]", "{};{}", "{} {}", "[{}  {}]", "({},{})"])
def test_vectors_as_text(form):
    rows = [[1.5, -2.0], [3.0, 4e-3], [0.0, 1.0]]
    texts = [*(form.format(*row) for row in rows), ""]
    np.testing.assert_array_equal(scaled(texts, "vector"), scaled([*rows, None], "vector"))


def test_a_missing_value_gives_no_link():
    vectors = embeddings().tolist()
    vectors[0] = None
    vectors[1][5] = float("nan")
    vectors[2] = [0.0] * 40
    graph = pathemb.load(items(x=vectors), vector="Item.x")
    np.testing.assert_allclose(graph.relations[0].matrix.sum(axis=1)[:4], [0, 0, 0, 1], atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(graph.dense[0].vectors[:4], axis=1), [0, 0, 0, 1], atol=1e-6)
    assert [each.count for each in graph.provenance.skipped] == [2]


@pytest.mark.parametrize("values", [[5.0], [5.0, 5.0, 5.0], [[1.0, 2.0]], [[1.0] * 40] * 3])
def test_a_property_with_one_value_still_trains(values):
    option = "vector" if isinstance(values[0], list) else "number"
    model = pathemb.train(items(x=values), dim=4, **{option: "Item.x"})
    assert np.linalg.norm(model.vector("Item", 0)) > 0.1


@pytest.mark.parametrize(
    ("option", "values", "message"),
    [
        ("vector", [[1.0, 2.0], [1.0], [3.0, 4.0]], "Item 1 has 1 numbers, where 2 are expected"),
        ("vector", [[1.0, 2.0], [1.0, float("inf")]], "Item 1 is infinite"),
        ("vector", [["a", "b"]], "--category Item.x"),
        ("vector", ["0,5;1,25"], "the entry '0,5'"),
        ("vector", [1.5, 2.5], "--number Item.x"),
        ("vector", [[[1.0]]], "flat list"),
        ("number", [[1.5, 2.5]], "--vector Item.x"),
        ("number", ["1", "12 kg"], "Item 1 is '12 kg'"),
        ("number", [float("nan")], "No Item node has a value"),
        ("category", [0.1, 0.2, 0.3], "--number Item.x"),
        ("category", ["0.1", "0.2", "0.3"], "--number Item.x"),
        ("category", [[0.1, 0.2], [0.3, 0.4]], "--vector Item.x"),
        ("category", ["[0.1, 0.2]", "[0.3, 0.4]"], "--vector Item.x"),
        ("category", [{"a": 1}], "Name another property"),
        ("text", [[0.1, 0.2], [0.3, 0.4]], "--vector Item.x"),
        ("text", [0.5, 1.5], "--number Item.x"),
    ],
)
def test_the_wrong_kind_of_value_is_refused_with_the_remedy(option, values, message):
    with pytest.raises(PathembError, match=message):
        pathemb.load(items(x=values), **{option: "Item.x"})


def test_half_stars_are_categories():
    assert len(pathemb.load(items(x=[3.5, 4.0] * 5), category="Item.x").nodes["X"]) == 2


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    path = tmp_path_factory.mktemp("priced") / "m.pathemb"
    pathemb.train(owned(items(x=prices())), predict="Item-Owner", number="Item.x", dim=16).save(path)
    return pathemb.Model.load(path)


def test_a_later_source_gets_the_saved_scale(priced):
    dear = np.flatnonzero(GROUPS == 5)
    later = load_like(priced.graph, items(x=prices()[dear]))
    np.testing.assert_array_equal(later.dense[0].vectors, priced.graph.dense[0].vectors[dear])


def test_a_later_graph_with_a_scale_of_its_own_is_scaled_again(priced):
    later = replace(items(x=[3e5, 4e5, 5e5]), nodes={"Item": Keys([1000, 1001, 1002])})
    found = priced.predict(priced.items(pathemb.load(later, number="Item.x")), k=1)
    assert found["target"].to_list() == [5, 5, 5]


def test_a_later_vector_of_another_length_is_refused():
    graph = pathemb.load(items(x=embeddings().tolist()), vector="Item.x")
    with pytest.raises(PathembError, match="where 40 are expected"):
        load_like(graph, items(x=embeddings(50).tolist()))


def test_whitening_takes_the_square_root_of_the_ratio_of_spreads():
    points = np.random.default_rng(0).normal(size=(20_000, 2)) * [2, 1]
    spreads = (points @ fit_whitening(points)).std(axis=0)
    assert spreads.max() / spreads.min() == pytest.approx(2**0.5, rel=0.06)


def test_embeddings_of_one_name_share_their_anchors():
    columns = {"x": pl.Series(embeddings())}
    nodes = {"Query": Keys(np.arange(ITEMS)), "Page": Keys(np.arange(ITEMS))}
    graph = pathemb.load(Graph(nodes, (), dict.fromkeys(nodes, columns)), vector=["Query.x", "Page.x"])
    assert [relation.target for relation in graph.relations] == ["XCluster", "XCluster"]


def test_cosines_with_a_targets_items():
    vectors = np.array([[1, 0], [0.6, 0.8], [0, 0], [1, 0]], np.float32)
    profiles = from_cells([0, 0, 0, 0], [0, 1, 2, 3], None, (2, 4))
    pairs = from_cells([0, 0], [0, 1], None, (1, 2))
    weights = np.array([0.5, 1, 1, 1], np.float32)
    found = profile_cosines(vectors[[3]], vectors, profiles, weights, pairs, ThreadPool(1), own_items=np.array([3]))
    cosines = np.array([1, 0.6])
    expected = []
    for weight in ([1, 1], [0.5, 1], [0.125, 1]):
        soft_maxima = [np.log1p(np.expm1(sharpness * cosines) @ weight) / sharpness for sharpness in (10, 4)]
        expected += [max(cosines * weight), np.average(cosines, weights=weight), *soft_maxima]
    np.testing.assert_allclose(found, [expected, [0] * 12], rtol=1e-5)


def test_new_items_join_a_model_on_its_scale(priced):
    later = replace(items(x=[3e5, 4e5]), nodes={"Item": Keys([0, 1000])})
    graph = pathemb.train(later, start=priced).graph
    links = next(relation.matrix for relation in graph.relations if relation.name == "x")
    np.testing.assert_allclose(links.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(graph.dense[0].vectors[1:ITEMS], priced.graph.dense[0].vectors[1:])
    assert graph.dense[0].vectors[[0, ITEMS]].min() > 1


def test_inspect_suggests_each_kind_of_property(cli):
    columns = {"item": np.arange(ITEMS), "price": prices(), "shopId": GROUPS * 7 + np.arange(ITEMS) % 11}
    kinds = pl.Series("kind", [f"k{group}" if row % 2 else None for row, group in enumerate(GROUPS)])
    pl.DataFrame(columns).with_columns(kinds, photo=pl.Series(embeddings())).write_parquet("items.parquet")
    command = cli("inspect", "items.parquet:item=Item", "--json").json()["command"]
    assert command.endswith("--predict Item.kind --number Item.price --vector Item.photo")
