"""Scores, evidence and measures against plain NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pathemb
from pathemb import PathembError
from pathemb.arrays import aligned, compact, from_cells, with_data
from pathemb.plugin import Matrix
from pathemb.ranking import baselines
from pathemb.ranking.index import ExactIndex
from pathemb.ranking.overlaps import Overlaps
from pathemb.tasks.measures import measures
from pathemb.threads import ThreadPool
from tests.graphs import DEMO, write_folder


def unit(rows):
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.booleans()), min_size=1, max_size=12).filter(
        lambda row: any(t for _, t in row)
    ),
    st.integers(1, 8),
)
def test_measures(row, k):
    scores, true = map(np.array, zip(*row, strict=True))
    hits = [hit for _, hit in sorted(row, key=lambda pair: (-pair[0], pair[1]))]
    ranks = [rank for rank, hit in enumerate(hits, 1) if hit]
    top, ideal = [rank for rank in ranks if rank <= k], min(k, len(ranks))
    expected = {
        f"map@{k}": sum(n / rank for n, rank in enumerate(top, 1)) / ideal,
        f"recall@{k}": len(top) / len(ranks),
        f"ndcg@{k}": sum(1 / np.log2(rank + 1) for rank in top) / sum(1 / np.log2(rank + 2) for rank in range(ideal)),
        "mrr": 1 / ranks[0],
    }
    found = measures(with_data(compact(Matrix(np.ones((1, len(row))))), scores), compact(Matrix(true[None])), (k,))
    assert {name: values[0] for name, values in found.items()} == pytest.approx(expected)


@pytest.mark.parametrize(("rows", "queries"), [(7, 3), (3000, 300), (140_000, 1), (140_000, 20)])
def test_the_scan_is_exact_also_once_it_uses_bytes(rows, queries):
    random, table, asked = np.random.default_rng(0), aligned(rows, 64), aligned(queries, 64)
    table[:], (scale, bias) = random.normal(size=table.shape), random.normal(size=(2, rows)).astype("f4")
    bias[::3] = -np.inf
    scanner = ExactIndex(table, scale, bias)
    with ThreadPool(2) as threads:
        for _ in range(5):
            asked[:] = random.normal(size=asked.shape)
            found = scanner.best(asked, 10, threads)
            for query, scores in enumerate(asked @ table.T * scale + bias):
                best = np.argsort(-scores)[:10]
                assert set(found[[query]].indices) == set(best[np.isfinite(scores[best])])


def test_the_vector_ranking_is_query_times_target_plus_bias(model):
    item = model.items().take(np.array([1995]))
    keys, vectors, biases = model.target_vectors()
    scores, found = vectors @ model.query_vectors(item)[1][0] + biases, model.predict(item, vectors_only=True)
    assert found["target"].to_list() == list(keys.take(np.argsort(-scores)[:10]))
    assert found["score"].to_list() == pytest.approx(np.sort(scores)[:-11:-1], abs=1e-4)


def test_the_signals_of_format_1_count_paths_exactly(model):
    task, item = model.items(), model.items().take(np.array([1995]))
    wrote, pairs = task.labels.toarray().T, compact(Matrix(np.ones((1, task.labels.shape[1]))))
    with ThreadPool(1) as threads:
        found = Overlaps(model.graph, task).direct(item.features, pairs, threads).values
    np.testing.assert_allclose(np.expm1(found[:, 4]), wrote @ item.features["Paper"].toarray()[0], atol=1e-5)
    for number, (kind, matrix) in enumerate(task.features.items()):
        rows = unit(matrix.toarray() * task.idf(kind))
        cosines = wrote * (rows @ rows[1995])
        covered = (wrote @ rows > 0) @ rows[1995] ** 2
        expected = np.column_stack([cosines.sum(axis=1), cosines @ task.item_weights, cosines.max(axis=1), covered])
        np.testing.assert_allclose(np.expm1(found[:, 5 + 5 * number :][:, :4] ** 2), expected, atol=1e-4)


def test_the_tfidf_baseline(model, monkeypatch):
    monkeypatch.setattr(baselines, "_ENTRIES_AT_ONCE", 3000)
    monkeypatch.setattr(baselines, "_NEAREST_BY_FEATURES", 2000)
    task, held = model.items(), model.items().take(np.arange(1990, 2000))
    rarity, wrote = np.concatenate([task.idf(kind) for kind in task.features]), task.labels.toarray().T
    items = np.hstack(
        [matrix.toarray() + (np.eye(2000) if kind == "Paper" else 0) for kind, matrix in task.features.items()]
    )
    queries = unit(np.hstack([matrix.toarray() for matrix in held.features.values()]) * rarity)
    expected = queries @ unit(wrote @ items * rarity).T * wrote.sum(axis=1) ** 0.25
    with ThreadPool(1) as threads:
        found = replace(model.ranker).top(held, 5, threads, system="tf-idf").data.reshape(-1, 5)
    np.testing.assert_allclose(np.exp(np.sort(found)), np.sort(expected)[:, -5:], rtol=1e-4)


def test_a_pair_scores_the_same_among_candidates_as_among_all(model):
    items = model.items().take(np.arange(1990, 2000))
    with ThreadPool(2) as threads:
        best = model.ranker.top(items, 5, threads)
        listed = compact(best + from_cells(np.arange(10), np.arange(10), [100] * 10, best.shape))
        again = model.ranker.score(items, listed, threads)
    np.testing.assert_allclose(again.toarray()[best.nonzero()], best.data, atol=1e-5)


def test_a_new_item_says_what_it_could_use_and_why(model):
    task = model.items()
    author = model.graph.nodes["Author"][task.labels[[100]].indices[0]]
    ranking = model.rank(
        {
            "title": "Zebra " + model.graph.nodes["Word"][task.features["Word"][[100]].indices[-1]],
            "CITES": ["P101", "P0"],
        }
    )
    assert ranking.unknown == {"Word": ["zebra"], "Paper": ["P0"]} and ranking.used["Paper"] == ["P101"]
    why = {found.key: found.why for found in ranking}[author]
    assert why == f"cites 1 of their papers (P101); shares the word {ranking.used['Word'][0]}"


def test_an_item_with_no_known_feature_gets_no_ranking(model):
    ranking = model.rank({"Word": ["zebra"]})
    assert (list(ranking), ranking.used, ranking.unknown) == ([], {}, {"Word": ["zebra"]})
    with pytest.raises(PathembError, match="Did you mean 'Word'"):
        model.rank({"Words": ["mesh"]})


def test_ties_are_no_hits(bibliography):
    folder = write_folder(bibliography, "data")
    model = pathemb.train(pathemb.load(folder), dim=16, passes=1, validation=False)
    zeros = 0 * model.scoring.target_scale
    flat = replace(model, scoring=replace(model.scoring, target_scale=zeros, target_bias=zeros))
    among = pathemb.evaluate(flat, folder)["among"]
    assert among["candidates"]["map@10"]["mean"] == among["all"]["map@10"]["mean"] == among["all"]["mrr"]["mean"] == 0


def test_evaluation_takes_only_unseen_items(bibliography):
    wrote, *others = bibliography.relations
    early = replace(wrote, matrix=compact(wrote.matrix * (np.arange(2000) < 1800)))
    early.matrix.eliminate_zeros()
    model = pathemb.train(replace(bibliography, relations=(early, *others)), predict="Paper-Author", dim=32)
    found = pathemb.evaluate(model, "demo://")
    assert 180 < found["items"] <= 190 and found["trained_items_left_out"] == 1800
    assert found["among"]["all"]["map@10"]["mean"] > 0.2
    with pytest.raises(PathembError, match="nothing to evaluate"):
        pathemb.evaluate(
            pathemb.train(pathemb.load("demo://100", **DEMO), predict="Paper-Author", dim=16), "demo://100"
        )
