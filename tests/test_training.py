"""Quality on planted structure, repeatability, and the limits of a run."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import pathemb
from pathemb import MetaPath, PathembError, machine
from pathemb.history import TrainingRecord
from pathemb.settings import Settings
from pathemb.threads import ThreadPool
from pathemb.training import estimate
from pathemb.training.defaults import resolve
from pathemb.training.objectives.choice import objectives_for
from pathemb.training.sampling.paths import PathSampler
from pathemb.training.trainer import Trainer
from tests.graphs import build, communities, same_group_share

SQUARE = build({"Node": 4}, to=("Node", "Node", [0, 1, 2, 3], [1, 2, 3, 0]))
CONTEXT = MetaPath(pattern="Node-Node", context=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dim": 50},
        {"objective": "original", "scale_rate": 0.02},
        {"paths": CONTEXT, "network_loss": "hinge", "network_l2": 0.05},
    ],
)
def test_planted_communities_are_found(settings, threads):
    model = pathemb.train(communities(inside=0.95), threads=threads, samples=1_000_000, **settings)
    assert same_group_share(model) > 0.8


def test_the_loss_curve_of_a_small_graph_shows_the_trend():
    random = np.random.default_rng(0)
    graph = build({"Node": 77}, to=("Node", "Node", *random.integers(77, size=(2, 250))))
    for curve in pathemb.train(graph).history.training.losses.values():
        late = np.array(curve)[len(curve) // 2 :, 1]
        assert np.abs(np.diff(late)).max() < 0.15


def test_ten_times_the_relations_take_less_than_three_times_the_draws(monkeypatch):
    """Each draw has a fixed cost in Python, which would outweigh the training."""
    random = np.random.default_rng(0)
    draw = PathSampler.draw
    calls = Counter()
    for count in (100, 1000):
        monkeypatch.setattr(PathSampler, "draw", lambda *given, count=count: (calls.update([count]), draw(*given)))
        relations = {f"r{n}": ("A", "B", *random.integers(500, size=(2, 4000 // count))) for n in range(count)}
        pathemb.train(build({"A": 500, "B": 500}, **relations), objective="original", dim=16, samples=7_000_000)
    assert calls[1000] < 3 * calls[100]


def test_smoothing_keeps_near_neighbours_apart_from_the_rest():
    ring = build({"Node": 3000}, next=("Node", "Node", np.arange(3000), (np.arange(3000) + 1) % 3000))
    model = pathemb.train(ring)
    steps = [(int(model.similar("Node", f"n{node}", 1)[0][0][1:]) - node) % 3000 for node in range(0, 3000, 30)]
    assert np.mean(np.minimum(steps, 3000 - np.array(steps)) <= 3) > 0.9


def test_the_default_objective_beats_both_baselines(model):
    found = {name: measures["map@10"]["mean"] for name, measures in model.describe()["validation"]["systems"].items()}
    assert found["vectors and evidence"] > found["tf-idf"] > 10 * found["popularity"]
    assert found["vectors"] > 0.9 * found["tf-idf"]


@pytest.mark.parametrize("loss", ["hinge", "bpr", "logistic"])
def test_the_original_objective_learns_the_task(bibliography, loss):
    model = pathemb.train(
        bibliography, predict="Paper-Author", objective="original", task_loss=loss, dim=32, dropout=0.1
    )
    assert model.describe()["validation"]["systems"]["vectors"]["map@10"]["mean"] > 0.1


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.slow
def test_one_seed_gives_the_same_bytes_in_two_processes(python, threads):
    code = f"""
import hashlib, pathemb, pathlib
graph = pathemb.load("demo://", text="Paper.title")
network = dict(samples=1_500_000)
task = dict(predict="Paper-Author", passes=3)
for settings in (network, task, network | dict(predict="Paper-Author", objective="original"), task | dict(seed=1)):
    model = pathemb.train(graph, dim=24, threads={threads}, **settings)
    print(hashlib.sha256(b"".join([model.table, *(each.values for each in model.parameters.values())])).hexdigest())
"""
    first = python(code, PYTHONHASHSEED="1")
    assert first == python(code, PYTHONHASHSEED="2") and len(set(first.split())) == 4


def test_two_trainings_in_a_thread_pool(bibliography):
    with ThreadPoolExecutor(2) as pool:
        one, two = pool.map(lambda _: pathemb.train(bibliography, dim=16, samples=600_000, threads=2), range(2))
    assert one.fingerprint == two.fingerprint


def test_four_nodes_and_a_huge_budget_stay_finite():
    assert np.isfinite(pathemb.train(SQUARE, samples=20_000_000, dim=8).vectors("Node")[1]).all()


@pytest.mark.parametrize("settings", [{}, {"predict": "Paper-Author", "objective": "original", "task_rate": 10}])
def test_a_learning_rate_of_ten_is_named_as_the_cause(bibliography, settings):
    with pytest.raises(PathembError, match=r"diverged.*network_rate is 10"):
        pathemb.train(bibliography, network_rate=10, **settings)


def test_counters_and_the_schedule_hold_past_2_to_the_31():
    _, settings = resolve(graph := communities(), Settings(samples=2**33, dim=16))
    with ThreadPool(2) as threads:
        trainer = Trainer(objectives_for(graph, None, settings).every, settings, threads)
        count = trainer.chunk_count
        moves = []
        seen = []
        for chunk in (count // 2, count // 2, count - 1):
            trainer.record = TrainingRecord(chunk, 2**33 * chunk // count)
            before = trainer.table.copy()
            trainer.run("", seen.append, lambda chunk=chunk: trainer.record.chunk > chunk)
            moves.append(np.abs(trainer.table - before).mean())
    assert trainer.record.samples == 2**33
    assert 0 < moves[2] < moves[1] / 20
    assert all(0 < loss < 5 for loss in seen[-1].losses.values())


def test_a_node_without_edges_is_untrained_and_one_off_the_paths_is_not(bibliography, model):
    wrote = bibliography.relations[0].matrix
    idle = bibliography.nodes["Author"][np.flatnonzero(np.diff(wrote.indptr) == 0)[0]]
    assert model.describe()["untrained"] == {"Author": (np.diff(wrote.indptr) == 0).sum()}
    assert idle not in set(model.vectors("Author")[0]) | {found.key for found in model.rank({"Word": "mesh"}, k=1000)}
    with pytest.raises(PathembError, match="untrained"):
        model.vector("Author", idle)
    assert len(pathemb.train(bibliography, paths="Author-Paper", dim=16).vectors("Venue")[0]) == 6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dim": 0}, "dim is 0"),
        ({"dropout": 1}, "dropout is 1"),
        ({"dimm": 3}, "Did you mean 'dim'"),
        ({"network_rate": float("nan")}, "finite"),
        ({"paths": [{"pattern": "Node-Node", "weight": -1}]}, "weight is -1"),
        ({"paths": []}, "nothing to train"),
        ({"predict": "Node-Node"}, "no links to rank"),
        ({"search": True}, "needs a task"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(PathembError, match=message):
        pathemb.train(SQUARE, **settings)


def test_a_graph_without_edges_is_refused():
    with pytest.raises(PathembError, match="no edges"):
        pathemb.train(replace(SQUARE, relations=()))


def test_a_job_that_cannot_fit_is_refused_with_a_dimension_that_does(monkeypatch):
    monkeypatch.setattr(estimate, "free_memory", lambda: 1_000_000)
    for too_large in (1024, 176):
        with pytest.raises(PathembError, match="Use --dim 160"):
            pathemb.train(communities(), dim=too_large)
    assert pathemb.train(communities(), dim=160, samples=1000).dim == 160


@pytest.mark.parametrize(
    ("files", "limited"),
    [
        ({"cpu.max": "150000 100000"}, True),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, True),
        ({"cpu.max": "max 100000"}, False),
    ],
)
def test_threads_respect_the_containers_limit(files, limited, tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    unlimited = machine.processors()
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert machine.processors() == (1 if limited else unlimited)
