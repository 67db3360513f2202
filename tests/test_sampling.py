"""Each sampler against its exact distribution."""

import tracemalloc
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pathemb
from pathemb.arrays import aligned, from_cells
from pathemb.graph.metapath import parse
from pathemb.kernels import draws
from pathemb.plugin import Keys, Task
from pathemb.settings import MetaPath, Settings
from pathemb.tasks.task import with_task
from pathemb.threads import ThreadPool
from pathemb.training.defaults import resolve
from pathemb.training.objectives.base import Chunk
from pathemb.training.objectives.network import NetworkObjective
from pathemb.training.objectives.pairwise import PairwiseObjective
from pathemb.training.sampling.paths import alias_table, negatives_table, path_sampler
from pathemb.training.sampling.schedule import Schedule
from tests.graphs import build

# The last paper has no venue, and the last author no paper.
GRAPH = build(
    {"Author": 4, "Paper": 4, "Venue": 2},
    WROTE=("Author", "Paper", [0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 3], [1, 2, 3, 1, 1, 5]),
    AT=("Paper", "Venue", [0, 1, 1, 2], [0, 0, 1, 1], [1, 1, 4, 2]),
    CITES=("Paper", "Paper", [1, 2, 3, 3], [0, 0, 1, 3]),
)
WROTE, AT, CITES = (relation.matrix.toarray().astype(float) for relation in GRAPH.relations)


def assert_drawn_by(counts, weights):
    counts, weights = np.ravel(counts), np.ravel(weights)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], weights[weights > 0] / weights.sum() * counts.sum()).pvalue > 1e-4


def chances_in(table, size):
    """Exactly, with -1 as a uniform draw."""
    chances, kept = np.zeros(size + 1), table[:, 0] / (2**31 - 1)
    np.add.at(chances, table[:, 1], kept)
    np.add.at(chances, table[:, 2], 1 - kept)
    return (chances[:-1] + chances[-1] / size) / len(table)


@given(st.lists(st.sampled_from([0, 1, 2]) | st.floats(1e-9, 1e9), min_size=1, max_size=50).filter(any))
def test_an_alias_table_holds_its_weights(weights):
    weights = np.array(weights, float)
    np.testing.assert_allclose(chances_in(alias_table(weights), len(weights)), weights / weights.sum(), atol=1e-8)


@pytest.mark.parametrize(("at_once", "pieces"), [(7, 1), (7, 2), (13, 6), (25_000, 2)])
def test_draws_follow_the_table_whether_swept_or_not(at_once, pieces):
    weights, out = np.arange(40.0), np.empty((50_000 // at_once, at_once), np.int32)
    table = alias_table(weights)
    for number, row in enumerate(out):
        draws.draw(table, number // pieces * 7919, number % pieces, pieces, row)
    assert_drawn_by(np.bincount(out.ravel(), minlength=40), weights)


@pytest.mark.parametrize(("base", "power"), [(1, 0.75), (0, 0.75), (2.5, 1), (0, 0)])
def test_negatives(base, power):
    degrees = np.array([0, 0.5, 2, 7, 0, 0.5])
    expected = (degrees + base * 0.5) ** power
    np.testing.assert_allclose(
        chances_in(negatives_table(degrees, base, power), 6), expected / expected.sum(), atol=1e-8
    )


@pytest.mark.parametrize("row_power", [0.0, 0.75, 1.0])
@pytest.mark.parametrize(
    ("pattern", "matrices"),
    [
        ("Author-Paper", [WROTE]),
        ("Author-Paper-Venue", [WROTE, AT]),
        ("Author-Paper-Venue-Paper-Author", [WROTE, AT, AT.T, WROTE.T]),
        ("(Author)-[WROTE]->(Paper)<-[CITES]-(Paper)", [WROTE, CITES.T]),
        ("Paper-Paper", [np.minimum(CITES + CITES.T, 1)]),
    ],
)
def test_a_pair_is_drawn_as_in_the_multiplied_out_matrix(pattern, matrices, row_power):
    if row_power:
        matrices = [(m / np.maximum(m.sum(axis=1, keepdims=True), 1e-9)) ** row_power for m in matrices]
    product, ends = reduce(np.matmul, matrices), np.empty((2, 200_000), np.int32)
    sampler, degrees = path_sampler(parse(GRAPH, pattern), row_power)
    sampler.draw(5, *ends)
    counts = np.zeros_like(product)
    np.add.at(counts, tuple(ends), 1)
    assert_drawn_by(counts, product)
    assert np.exp(sampler.log_weight) == pytest.approx(product.sum())
    for found, axis in zip(degrees, (1, 0), strict=True):
        np.testing.assert_allclose(found, product.sum(axis=axis) / product.sum(), rtol=1e-6)


@pytest.mark.parametrize("row_power", [0.0, 1.0])
def test_small_counts_are_drawn_without_shares_and_as_exactly(row_power):
    wrote, at = np.array([[1, 2, 1], [0, 1, 1]]), np.array([[1, 0], [0, 0], [0, 1]])  # The second paper is a dead end.
    graph = build(
        {"Author": 2, "Paper": 3, "Venue": 2},
        WROTE=("Author", "Paper", *wrote.nonzero(), wrote[wrote > 0]),
        AT=("Paper", "Venue", *at.nonzero()),
    )
    wrote = wrote / wrote.sum(axis=1, keepdims=True) ** row_power
    for pattern, product in (("Author-Paper", wrote), ("Author-Paper-Venue", wrote @ at)):
        sampler, ends = path_sampler(parse(graph, pattern), row_power)[0], np.empty((2, 100_000), np.int32)
        assert not any(len(shares) for *_, shares in sampler.steps)
        sampler.draw(5, *ends)
        np.add.at(counts := np.zeros(product.shape), tuple(ends), 1)
        assert_drawn_by(counts, product)


def network_objective(graph, paths, threads=2, hubs=(), **settings):
    _, resolved = resolve(graph, Settings(paths=paths, dim=16, **settings))
    objective = NetworkObjective(graph, resolved, 10**6)
    schedule = Schedule(threads, np.array(hubs, int))
    objective.schedule = lambda chunk: schedule
    return objective


def drawn(objective, samples, seed=0):
    """The one chunk of a run, with its pairs drawn. Its pace makes up for the falling rate."""
    objective.samples = samples
    chunk = Chunk(0, 1, seed, pace=2.0)
    ThreadPool(1).do(objective.prepare(chunk))
    return chunk


@pytest.mark.parametrize("normalize", [True, False])
def test_paths_share_the_samples_by_weight_direction_and_context(normalize):
    paths = [
        MetaPath(pattern="Author-Paper", weight=3),
        MetaPath(pattern="Paper-Venue", direction="reverse", context=True),
    ]
    task, expected = network_objective(GRAPH, paths, normalize_paths=normalize), np.zeros((20, 20))
    pairs = task.drawn[drawn(task, 200_000).number]
    expected[:4, 4:8] = 1.5 * WROTE / (WROTE.sum() if normalize else 1)
    expected += expected.T
    expected[8:10, 14:18] = AT.T / (AT.sum() if normalize else 1)
    counts = np.zeros_like(expected)
    np.add.at(counts, tuple(pairs.dealt.pairs.T), 1)
    assert_drawn_by(counts, expected)


@pytest.mark.parametrize("hubs", [(), (3, 4, 5), (0, 1, 2, 3, 4, 5)])
def test_negatives_among_owned_rows_are_unbiased(hubs):
    """With unit sources and zero targets, a target's row counts its updates as a true and as a false target."""
    graph = build({"A": 3, "B": 5}, to=("A", "B", [0, 1, 2, 2], [0, 0, 1, 2], [6, 2, 1, 1]))
    path = MetaPath(pattern="A-B", direction="forward")
    objective = network_objective(graph, [path], hubs=hubs, network_rate=1e-9, path_bias_rate=0)
    moved = np.zeros(8)
    for seed in range(1500):
        table = aligned(8, 16)
        table[:3, 0] = 1
        objective.train(table, drawn(objective, 320, seed), ThreadPool(1), [])
        moved += table[:, 0] / (0.5e-9 * 320 * 1500)
    moved[list(hubs)] *= 2  # A hub moves by the mean of the two threads' steps.
    degrees = np.array([8, 1, 1, 0, 0])
    negatives = (degrees + 1) ** 0.75
    np.testing.assert_allclose(moved[3:], degrees / 10 - 5 * negatives / negatives.sum(), rtol=0.08)


def skewed_objective(threads, hubs=(), **settings):
    """Half of the edges end at the first B, whose row is 600."""
    random = np.random.default_rng(0)
    ends = np.where(random.random(3000) < 0.5, 0, random.integers(400, size=3000))
    graph = build(
        {"A": 600, "B": 400},
        to=("A", "B", random.integers(600, size=3000), ends),
        knows=("A", "A", *random.integers(600, size=(2, 500))),
    )
    return network_objective(graph, ["A-B", "A-A"], threads, hubs, **settings)


@pytest.mark.parametrize("samples", [40, 100_000])
@pytest.mark.parametrize("hubs", [(), (600,)])
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_the_schedule_trains_every_pair_once(threads, hubs, samples):
    """With equal vectors and no negatives, a row's step counts the pairs that it was trained in."""
    objective = skewed_objective(threads, hubs, negatives=0, network_rate=1e-8, path_bias_rate=0)
    chunk = drawn(objective, samples)
    rows = objective.drawn[0].dealt.pairs.ravel()
    table = aligned(1000, 16)
    table[600:, 0] = 1
    objective.train(table, chunk, ThreadPool(1), [])
    pairs = rows.reshape(-1, 2)
    across = pairs[((pairs >= 600) | (pairs < 0)).any(axis=1)].ravel()
    expected = np.bincount(across[(across >= 0) & (across < 600)], minlength=600)
    np.testing.assert_allclose(table[:600, 0] / 0.5e-8, expected, atol=0.2)


@pytest.mark.parametrize("hubs", [(), (600,)])
@pytest.mark.parametrize("threads", [2, 5])
def test_the_order_of_the_threads_in_a_round_does_not_matter(threads, hubs):
    class Backwards(ThreadPool):
        def run(self, job, count):
            super().run(lambda number: job(count - 1 - number), count)

    tables = []
    for pool in (ThreadPool(1), Backwards(1)):
        objective = skewed_objective(threads, hubs)
        tables.append(aligned(1000, 16))
        tables[-1][:] = np.random.default_rng(0).normal(0, 0.1, (1000, 16))
        objective.train(tables[-1], drawn(objective, 50_000), pool, [])
    np.testing.assert_array_equal(*tables)


def test_a_node_with_half_of_the_edges_is_found_as_the_only_hub():
    objective = skewed_objective(1)
    objective.samples = 10**8
    assert objective._hubs(2).tolist() == [600]


def test_copies_of_a_hub_even_out_the_threads_work():
    def busiest_over_mean(hubs):
        objective = skewed_objective(4, hubs)
        chunk = drawn(objective, 400_000)
        sizes = objective.drawn[0].cell_sizes()
        shifts = objective.schedule(chunk).shifts(sizes)
        inner = sizes[shifts.size :][shifts["parts"]] * (shifts["ends"] - shifts["starts"])
        work = sizes[shifts["cell"]] + inner.sum(axis=2)
        return work.max(axis=1).sum() / work.mean(axis=1).sum()

    assert busiest_over_mean((600,)) < 1.25 < busiest_over_mean(())


def test_ranking_triples():
    labels = from_cells([0, 0, 1], [0, 1, 1], None, (2, 4))
    listed = from_cells([0, 0], [2, 3], [1, 3], (2, 4))
    task = Task(Keys("xy"), {"Venue": from_cells([0, 1], [0, 1], None, (2, 2))}, "Author", labels, listed)
    settings = Settings(task_loss="hinge", task_noise_power=0.5, task_base_degree=2, listed_negative_share=0.4)
    triples = np.empty((700_000, 3), np.int32)
    PairwiseObjective(GRAPH, *resolve(with_task(GRAPH, task), settings)).draw(3, triples)
    counts = np.zeros((2, 4, 4))
    np.add.at(counts, tuple(triples[::7].T), 1)  # Neighbouring triples share their item, so they are not independent.
    negatives = np.sqrt([3, 4, 2, 2]) / np.sqrt([3, 4, 2, 2]).sum()
    false = np.array([0.6 * negatives + 0.4 * np.array([0, 0, 0.25, 0.75]), negatives])
    assert_drawn_by(counts, labels.toarray()[:, :, None] * false[:, None, :])


def test_a_venue_of_100000_papers_costs_only_its_edges():
    graph = build({"Paper": 100_000, "Venue": 1}, AT=("Paper", "Venue", np.arange(100_000), np.zeros(100_000)))
    pathemb.train(GRAPH, paths="Paper-Venue-Paper", samples=10)  # Compiling is not what is measured.
    tracemalloc.start()
    model = pathemb.train(graph, paths="Paper-Venue-Paper", dim=16, samples=100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * graph.edge_count and len(model.vectors("Paper")[0]) == 100_000


@pytest.mark.slow
def test_no_bad_read_with_bounds_checks_on(python, tmp_path):
    code = """
import networkx as nx, pathemb
G = nx.Graph([("a0", "p0"), ("a0", "p1"), ("a1", "p2"), ("p0", "v0"), ("p1", "v0")])
nx.set_node_attributes(G, {node: {"a": "Author", "p": "Paper", "v": "Venue"}[node[0]] for node in G}, "type")
print(len(pathemb.train(pathemb.load(G), paths="Author-Paper-Venue", dim=20).vectors("Venue")[0]))
graph = pathemb.load("demo://300", text="Paper.title")
for objective in ("default", "original"):
    print(len(pathemb.train(graph, predict="Paper-Author", objective=objective, dim=20).rank({"Word": "mesh"})))
"""
    assert python(code, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path)).split() == ["1", "10", "10"]
