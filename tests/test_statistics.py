"""The statistical choices of training, ranking and evaluation, each against an answer that is worked out here."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import pathemb
from pathemb.arrays import compact, from_cells
from pathemb.history import Interval
from pathemb.plugin import Keys, Matrix, Task
from pathemb.settings import Settings
from pathemb.tasks.chronology import weigh_by_recency
from pathemb.tasks.measures import compared, interval, measures, rank_gain
from pathemb.threads import ThreadPool
from pathemb.training import search, validation
from pathemb.training.defaults import resolve
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.softmax import SoftmaxObjective
from tests.graphs import build

TASK = {"predict": "Paper-Author", "dim": 16, "evidence": False}


def row(*values):
    return compact(Matrix(np.array([values], float)))


def test_the_latest_items_weigh_most(bibliography):
    task, _ = resolve(bibliography, Settings(**TASK))
    weights = weigh_by_recency(bibliography, task, 2.0).weights
    later_share = (2024.5 - bibliography.node_times("Paper")) / 20
    np.testing.assert_allclose(weights, np.exp(-2 * later_share), rtol=0.01)


def test_a_model_is_trained_with_those_weights(model):
    assert model.task.weights[-1] > 5 * model.task.weights[0]


def test_a_target_of_late_beats_one_of_old_with_as_many_items():
    tickets = np.arange(400)
    graph = build(
        {"Ticket": 400, "Engineer": 2, "Tag": 1},
        ASSIGNED=("Ticket", "Engineer", tickets, tickets // 200),
        TAGGED=("Ticket", "Tag", tickets, 0 * tickets),
    )
    graph = replace(graph, properties={"Ticket": {"day": Keys(tickets).series()}})
    model = pathemb.train(graph, time="Ticket.day", predict="Ticket-Engineer", dim=16, validation=False)
    _, _, biases = model.target_vectors()
    assert model.rank({"Tag": "t0"})[0].key == "e1"
    assert biases[1] > biases[0]


@pytest.fixture
def softmax():
    """Four items of the weights 1 to 4, of which the last has no target. The first target has two items."""
    graph = build({"Tag": 3, "Engineer": 3}, LIKES=("Engineer", "Tag", [0], [0]))
    features = {"Tag": from_cells([0, 1, 2, 2, 3], [0, 0, 0, 1, 2], None, (4, 3))}
    labels = from_cells([0, 1, 2], [0, 0, 1], None, (4, 3))
    task = Task(Keys(range(4)), features, "Engineer", labels, weights=np.float32([1, 2, 3, 4]))
    _, settings = resolve(pathemb.plugin.GraphWithTask(graph.nodes, graph.relations, task=task), Settings(dim=16))
    return SoftmaxObjective(graph, task, settings)


def test_items_are_drawn_by_their_weights(softmax):
    drawn = softmax._draw_items(6000, np.random.default_rng(0), ThreadPool(1))
    np.testing.assert_allclose(np.bincount(drawn, minlength=4), [1000, 2000, 3000, 0], atol=1)


def test_the_idf_counts_only_items_with_targets(softmax):
    np.testing.assert_allclose(softmax.task.idf("Tag"), np.log1p(3 / np.array([4, 2, 1])), rtol=1e-6)


def test_negatives_are_corrected_by_how_often_they_are_drawn(bibliography):
    task, settings = resolve(bibliography, Settings(**TASK, task_negatives=64))
    counts = task.labels.toarray().sum(axis=0)
    targets = SoftmaxObjective(bibliography, task, settings).targets
    np.testing.assert_allclose(np.exp(targets.log_draws), 64 * np.sqrt(counts) / np.sqrt(counts).sum(), atol=1e-5)
    np.testing.assert_allclose(np.exp(targets.popularity[counts > 0]), counts[counts > 0], rtol=1e-5)


def test_the_rate_falls_in_a_straight_line_and_the_chunks_add_up():
    chunks = [Chunk(number, 4, seed=0, pace=1.0) for number in range(4)]
    assert [chunk.decay for chunk in chunks] == [7 / 8, 5 / 8, 3 / 8, 1 / 8]
    assert sum(chunk.share_of(1003) for chunk in chunks) == 1003
    assert len({chunk.random(0).random() for chunk in chunks}) == 4


@pytest.mark.parametrize(("gains", "passes"), [([1, 2, 3, 2, 2, 9], 27), ([3, 2, 1, 9], 12), ([1, 0, 2, 0, 3, 0], 40)])
def test_training_stops_two_checks_after_the_best_and_catches_up_for_a_quarter_as_long(monkeypatch, gains, passes):
    scripted = iter(gains)
    monkeypatch.setattr(validation.Trial, "gains", lambda *_: np.array([next(scripted)]))
    model = pathemb.train("demo://600", text="Paper.title", **TASK)
    assert model.history.validation.passes == passes
    assert model.history.training.chunk == passes + np.ceil(passes / 4)


def test_passes_that_the_user_gave_are_all_trained(monkeypatch):
    monkeypatch.setattr(validation.Trial, "gains", lambda *_: np.zeros(1))
    assert pathemb.train("demo://600", text="Paper.title", passes=17, **TASK).history.training.chunk == 17 + 5


def test_the_rank_gain():
    scores = row(5, 4, 3, 2, 1)
    gain = rank_gain(scores, row(0, 1, 0, 0, 1))
    # Other true targets do not count as being in the way.
    assert gain == pytest.approx(np.mean([1 - np.log(2) / np.log(100), 1 - np.log(4) / np.log(100)]))


def test_unknown_targets_count_as_misses():
    found = measures(row(2, 1), row(1, 0), (10,), unknown=np.array([3]))
    assert found["recall@10"] == found["map@10"] == 0.25


def test_an_interval_is_196_standard_errors():
    values = np.random.default_rng(0).random(50)
    assert interval(values).margin == pytest.approx(1.96 * stats.sem(values))


def test_a_lead_is_paired_and_over_the_best_rival():
    difficulty = np.random.default_rng(0).random(40)
    values = {"model": difficulty + 0.03, "good": difficulty, "poor": difficulty - 0.5}
    found = compared(
        {name: {"m": each} for name, each in values.items()}, "model", ["poor", "good"], "m", np.arange(40)
    )
    assert found.rival == "good"
    assert (found.lead.mean, found.lead.margin) == pytest.approx((0.03, 0), abs=1e-9)


def test_the_search_keeps_only_paths_that_add_three_standard_errors(monkeypatch, bibliography):
    """One path gains much, one gains the same and so adds nothing, and one gains two and a half standard errors."""
    noise = stats.zscore(np.random.default_rng(0).random(101))
    effects = {"Paper-Word": 1 + noise, "Paper-Venue": 0.9 + noise, "Paper-Paper": 0.25 + noise}
    paths = [pathemb.MetaPath(pattern=pattern) for pattern in effects]

    def trial(split, settings):
        return max((effects[path.pattern] for path in settings.paths), key=np.mean, default=0 * noise)

    monkeypatch.setattr(search, "run_trial", trial)
    _, settings = resolve(bibliography, Settings(**TASK))
    found = search.search_paths(SimpleNamespace(), settings.changed(paths=paths), 1, None, {}, lambda _: None)
    assert found.paths == paths[:1]
    assert found.rows[2].alone == Interval(pytest.approx(0.25), pytest.approx(0.3))
    assert found.rows[2].added is None
