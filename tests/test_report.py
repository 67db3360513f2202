"""What goes into the HTML report. test_report_browser.py handles the page itself."""

from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb.report import node_map as node_maps
from pathemb.report.colours import colour
from pathemb.report.node_map import node_map
from pathemb.report.page import page
from pathemb.report.projection import project
from tests.graphs import build, communities


def test_the_map_keeps_clusters_apart():
    random = np.random.default_rng(0)
    group = np.arange(600) % 6
    places = project((random.normal(size=(6, 20))[group] + random.normal(0, 0.4, (600, 20))).astype("f4"))
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(600)
    assert (group[distances.argmin(axis=1)] == group).mean() > 0.97


def test_equal_vectors_get_places_of_their_own():
    places = project(np.eye(4, dtype="f4")[np.arange(400) % 4])
    distances = np.linalg.norm(places[:, None] - places, axis=2) + np.eye(400)
    assert distances.min() > 2 / 600  # Two pixels.


def test_a_large_graph_shows_its_best_linked_nodes_with_their_true_neighbours(monkeypatch):
    monkeypatch.setattr(node_maps, "MOST_POINTS", 100)
    model = pathemb.train(communities(400), dim=16, samples=20_000)
    shown = node_map(model.graph, model.vectors)
    (nodes,) = shown.types
    degrees = model.graph.relations[0].both_ways.sum(axis=1)
    assert "100 of the 400" in shown.coverage
    assert nodes.keys[0] == f"n{degrees.argmax()}"
    for key, neighbours in zip(nodes.keys[:100], nodes.neighbours, strict=True):
        assert [nodes.keys[row] for row in neighbours] == [other for other, _ in model.similar("Node", key)]


@pytest.mark.parametrize("dim", [1, 8])
def test_the_smallest_graph_has_a_report(dim):
    model = pathemb.train(build({"A": 1, "B": 2, "Unlinked": 1}, to=("A", "B", [0], [0])), dim=dim, samples=100)
    assert "has all 2 nodes" in page(model, "tiny")


def test_a_model_of_file_format_1_has_a_verdict():
    model = pathemb.Model.load(Path(__file__).parent / "formats" / "1-model.pathemb")
    figures = [measures["map@10"].mean for measures in model.history.validation.systems.values()]
    assert f"MAP@10 {figures[-1]:.3f} against {max(figures[:2]):.3f}" in page(model, "old")


@pytest.mark.parametrize(("predict", "ranked"), [("Paper-Paper", "Paper"), ("Author-Paper-Author", "Author")])
def test_the_verdict_names_each_kind_of_ranking_task(predict, ranked):
    model = pathemb.train("demo://300", time="Paper.year", predict=predict, dim=8, passes=1)
    assert f"This model ranks {ranked} nodes for each {ranked}, to predict" in page(model, "model")


def test_the_map_leaves_out_the_nodes_that_stand_for_numbers():
    model = pathemb.train("demo://100", number="Paper.year", category="Paper.venue", dim=8, samples=1000)
    shown = node_map(model.graph, model.vectors)
    assert {each.name for each in shown.types} == {"Paper", "Author", "Venue"}
    assert not any(anchor in each.title for anchor in model.graph.anchor_types for each in shown.colourings)


def test_many_colours_differ():
    assert len({colour(number) for number in range(100)}) == 100
