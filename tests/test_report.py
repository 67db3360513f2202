"""What goes into the HTML report. test_report_browser.py handles the page itself."""

import numpy as np
import pytest

import pathemb
from pathemb.history import Interval
from pathemb.report import node_map as node_maps
from pathemb.report.colours import colour
from pathemb.report.node_map import node_map
from pathemb.report.page import page
from pathemb.report.projection import project
from pathemb.report.verdict import Score, Verdict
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


@pytest.mark.parametrize(
    ("mean", "outcome"),
    [
        (0.5, "beats the best baseline, counting: MAP is 0.500 against 0.300 on 9 items."),
        (0.32, "is ahead of the best baseline, counting: MAP is 0.320 against 0.300 on 9 items, though"),
        (0.3, "ties with"),
        (0.28, "is behind"),
        (0.2, "loses to"),
    ],
)
def test_the_verdict_sets_the_model_that_answers_against_the_best_baseline(mean, outcome):
    scores = (
        Score("chance", Interval(0.1, 0.02), is_model=False),
        Score("counting", Interval(0.3, 0.02), is_model=False),
        Score("a part", Interval(0.9, 0.02), is_model=True),
        Score("the whole", Interval(mean, 0.02), is_model=True),
    )
    assert f"This model ranks, and it {outcome}" in Verdict("ranks", "MAP", "9 items", scores).sentence


def test_many_colours_differ():
    assert len({colour(number) for number in range(100)}) == 100
