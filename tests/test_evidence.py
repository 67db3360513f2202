"""Walks, baselines, the blend and the reasons, against dense arithmetic and the graph's own edges."""

import re
from dataclasses import replace

import numpy as np
import pytest

import pathemb
from pathemb.arrays import compact, empty, row_counts, with_data
from pathemb.kernels.blend import Lists, Network, add_gradients, pack_signals
from pathemb.kernels.walks import MEASURES
from pathemb.plugin import Matrix
from pathemb.ranking import evidence as evidence_module
from pathemb.ranking.blend import Blend, as_tiles, from_tiles
from pathemb.ranking.evidence import Evidence, Walks
from pathemb.ranking.paths import FANOUT, name_of
from pathemb.ranking.triangles import clustering
from pathemb.ranking.walks import Walker
from pathemb.tasks.building import ask
from pathemb.tasks.exclusions import Exclusions
from pathemb.threads import ThreadPool
from pathemb.training import blend_fitting
from pathemb.training.blend_fitting import FOLDS, fit_network, standardised
from tests.graphs import DEMO, build
from tests.shops import shop
from tests.test_gradients import assert_gradient


def every_pair(rows, columns):
    return compact(Matrix(np.ones((rows, columns))))


def measured(evidence, items, paths):
    """An array by item, target, path and measure."""
    pairs = every_pair(*items.labels.shape)
    out = np.zeros((pairs.nnz, len(paths) * len(MEASURES)), np.float32)
    Walks(evidence, items).measure(paths, pairs, np.ones(pairs.nnz, bool), out)
    return out.reshape(*pairs.shape, len(paths), len(MEASURES))


def dense_walk(path, item):
    """The chance and the overlap at each target, by multiplying the path out."""
    chance = overlap = np.eye(path[0].matrix.shape[0])[item]
    for number, step in enumerate(path, 1):
        edges = step.matrix.toarray() / step.matrix.data.mean()
        recency = 1 if step.recency is None else with_data(step.matrix, step.recency).toarray()
        leaving = np.maximum(edges.sum(axis=1, keepdims=True), 1e-9)
        entering = np.maximum(edges.sum(axis=0), 1e-9)
        choices = (edges * recency).sum(axis=1, keepdims=True) + 1e-9 if step.question.follows_latest else leaving
        chance = chance @ (edges * recency / choices)
        overlap = overlap @ (edges / (leaving * entering) ** 0.25)
        if number < len(path) and step.end == path[0].start:
            chance[item] = overlap[item] = 0
    return chance, overlap


@pytest.mark.parametrize("predict", ["Paper-Author", "Paper-Paper", "Author-Paper-Author"])
@pytest.mark.parametrize("follows_latest", [False, True])
def test_walks_within_the_beam_are_exact(predict, follows_latest, monkeypatch):
    monkeypatch.setattr(evidence_module, "BEAM", 1000)
    question = ask(pathemb.load("demo://120", **DEMO), predict, None)
    evidence = Evidence(replace(question, follows_latest=follows_latest))
    paths = evidence.schema.paths()
    item = 20
    found = measured(evidence, question.task().take(np.array([item])), paths)[0]
    for number, path in enumerate(paths):
        chance, overlap = dense_walk(path, item)
        np.testing.assert_allclose(found[:, number, MEASURES.index("absolute chance")] ** 4, chance, rtol=1e-3)
        relative = overlap / max(overlap.max(), 1e-30)
        np.testing.assert_allclose(found[:, number, MEASURES.index("overlap")] ** 2, relative, rtol=1e-3)


def test_later_links_count_for_more():
    question = ask(shop(timed=True), "User-Product", None)
    times = question.path[0].relation.times
    assert (np.diff(question.link_recency[np.argsort(times)]) >= 0).all()
    assert question.link_recency.max() > 20 * question.link_recency.min()


def test_the_schema_offers_what_the_authors_cited_and_what_like_titles_cite(bibliography):
    names = {name_of(path) for path in Evidence(ask(bibliography, "Paper-Paper", None)).schema.paths()}
    cites = "(Paper)-[CITES]->(Paper)"
    assert ("(Paper)<-[WROTE]-(Author)", "(Author)-[WROTE]->(Paper)", cites) in names
    assert ("(Paper)-[title]->(Word)", "(Word)<-[title]-(Paper)", cites) in names


def test_a_schema_of_many_relations_offers_a_bounded_number_of_paths():
    random = np.random.default_rng(0)
    relations = {f"r{n}": ("Node", "Node", *random.integers(200, size=(2, 40))) for n in range(200)}
    assert len(Evidence(ask(build({"Node": 200}, **relations), "Node-[r0]->Node", None)).schema.paths()) == 48


def test_a_hub_is_followed_along_its_latest_edges():
    question = ask(shop(users=3000, products=10, each=6, loyalty=0, timed=True), "User-Product", None)
    back = Evidence(question).schema.links_back
    assert (np.diff(back.edges.of_hubs.indptr) == FANOUT).all()
    first = slice(*back.matrix.indptr[:2])
    assert back.edges.of_hubs.recency[:FANOUT].sum() > 0.97 * np.sort(back.recency[first])[-FANOUT:].sum()


def test_the_work_after_the_first_step_does_not_grow_with_an_items_links():
    """So 300 items with 4,000 targets each take time in proportion to their links."""
    question = ask(shop(users=300, products=20_000, each=4000, loyalty=0), "User-Product", None)
    evidence = Evidence(question)
    path = evidence.schema.paths()[0]
    items = question.task().take(np.arange(3))
    walks = Walks(evidence, items)
    assert row_counts(items.labels).min() > 3000
    for length in (1, 2):
        frontier = walks.frontier(path[:length], path[length])
        edges = path[length].edges
        assert np.minimum(np.diff(edges.every.indptr), edges.fanout)[frontier.nodes].sum() <= 3 * 256 * FANOUT


def test_paths_nominate_no_excluded_target():
    question = ask(shop(), "User-Product", None)
    evidence = Evidence(question)
    items = question.task().take(np.arange(20))
    exclusions = Exclusions(empty(20, 300), np.arange(300) % 3 > 0).adding(items.labels)
    nominees = Walks(evidence, items).nominees(evidence.schema.paths(), exclusions, 30)
    assert nominees.nnz == 20 * 30
    assert exclusions.permits(nominees).all()


def test_the_neighbourhood_baseline_is_adamic_adar_where_links_have_no_direction():
    import networkx as nx

    graph = nx.barabasi_albert_graph(80, 4, seed=0)
    model = pathemb.train(graph, predict="Node-Node", dim=16, passes=1, validation=False)
    keys = model.graph.nodes["Node"]
    with ThreadPool(1) as threads:
        found = model.ranker.top(model.items(keys=[9]), 10, threads, system="neighbourhood counts")
    pairs = [(9, key) for key in keys.take(found.indices)]
    assert np.exp(found.data) == pytest.approx([score for *_, score in nx.adamic_adar_index(graph, pairs)], rel=1e-4)


def test_the_strongest_rule_is_the_confidence_of_the_best_known_target():
    question = ask(shop(users=200, products=50, each=4), "User-Product", [])
    links = question.links.toarray() / question.links.data.mean()
    together = links.T @ (links / np.sqrt(links.sum(axis=1, keepdims=True)))
    np.fill_diagonal(together, 0)
    confidences = together / (np.count_nonzero(links, axis=0)[:, None] + 5)
    known = question.links[:20]
    found = Evidence(question).associations.strongest(known, every_pair(20, 50), Walker(200))
    assert found.reshape(20, 50) == pytest.approx(((known.toarray() > 0) @ confidences**4) ** 0.25, abs=1e-4)


def test_clustering_is_near_that_of_networkx():
    import networkx as nx

    graph = nx.powerlaw_cluster_graph(300, 3, 0.6, seed=0)
    graph.add_edge(0, 300)
    found = clustering(compact(nx.to_scipy_sparse_array(graph)), np.arange(301))
    assert np.abs(found - list(nx.clustering(graph).values())).mean() < 0.07
    assert found[300] == 0


def test_the_gradient_of_the_blend():
    random = np.random.default_rng(0)
    linear, hidden, output = (random.normal(0, 0.3, shape).astype("f4") for shape in (32, (32, 32), 32))
    wanted = np.float32([0, 1, 0, 0.25, 0, 0.5, 0])
    packed = random.integers(-300, 300, (7, 32), np.int16)
    lists = Lists(
        np.array([0, 3]), np.array([3, 7]), packed, random.random(32, "f4"), random.random(32, "f4") / 99, wanted
    )
    found = Network(np.zeros(32, "f4"), np.zeros(32 * 32, "f4"), np.zeros(32, "f4"))
    network = Network(linear, as_tiles(hidden), output)
    add_gradients(network, lists, np.arange(2), blend_fitting._new_workspace(lists), found)
    signals = (packed - lists.means) * lists.scales

    def loss(linear, hidden, output):
        logits = signals @ linear + np.maximum(signals @ hidden, 0) @ output
        return np.logaddexp.reduce(logits[:3]) + 0.75 * np.logaddexp.reduce(logits[3:]) - wanted @ logits

    assert_gradient(loss, (linear, hidden, output), (found.linear, from_tiles(found.hidden, 32), found.output))


def lists_of(signals, true_places):
    """For signals by item, pair and column."""
    items, length, width = signals.shape
    signals[..., -1] = 1
    packed = np.empty((items * length, width), np.int16)
    pack_signals(signals.reshape(-1, width), packed)
    starts = np.arange(items) * length
    wanted = np.eye(length, dtype="f4")[true_places].ravel()
    return standardised(starts, starts + length, packed, wanted, np.ones(width, bool))


def fitted(signals, true_places):
    """The blend, and the logits that it reports."""
    with ThreadPool(2) as threads:
        weights, logits = fit_network(lists_of(signals, true_places), np.arange(len(signals)) % FOLDS, 1, 0, threads)
    return Blend((), (), *weights), logits.reshape(len(signals), -1)


def test_the_blend_learns_what_no_linear_sum_can():
    signals = np.random.default_rng(0).normal(5, 3, (1500, 8, 16)).astype("f4")
    true_places = np.abs(signals[..., 0] - 5).argmax(axis=1)
    blend, _ = fitted(signals[:1000], true_places[:1000])
    unseen = signals[1000:].copy()
    unseen[..., -1] = 1
    assert np.mean(blend.logits(unseen.reshape(-1, 16)).reshape(-1, 8).argmax(axis=1) == true_places[1000:]) > 0.8


def test_the_reported_logits_come_from_networks_that_never_saw_the_item():
    random = np.random.default_rng(0)
    signals = random.normal(size=(240, 8, 256)).astype("f4")
    true_places = random.integers(8, size=240)
    blend, reported = fitted(signals, true_places)
    assert np.mean(blend.logits(signals.reshape(-1, 256)).reshape(-1, 8).argmax(axis=1) == true_places) > 0.35
    assert np.mean(reported.argmax(axis=1) == true_places) < 0.2


def test_a_signal_that_never_varied_has_no_effect():
    signals = np.random.default_rng(0).normal(size=(40, 8, 16)).astype("f4")
    signals[..., 3] = 0
    blend, _ = fitted(signals, signals[..., 0].argmax(axis=1))
    changed = signals[0].copy()
    changed[:, 3] = np.arange(8)
    assert np.array_equal(blend.logits(changed), blend.logits(signals[0]))


@pytest.fixture(scope="module")
def citations():
    graph = pathemb.load("demo://500", **DEMO)
    model = pathemb.train(graph, predict="Paper-Paper", dim=16, passes=2, validation=False)
    frame = model.predict(model.items().take(np.arange(400, 430)), 20, explain=True)
    return graph, frame.select("item", "target", "why").rows()


class TestReasons:
    @staticmethod
    def ends(graph, name, key, *, backwards=False):
        relation = next(each for each in graph.relations if each.name == name)
        start, end = (relation.target, relation.source) if backwards else (relation.source, relation.target)
        matrix = relation.transposed if backwards else relation.matrix
        return set(graph.nodes[end].take(matrix[graph.nodes[start].find([key])].indices))

    def test_shared_authors_wrote_both_papers(self, citations):
        graph, rows = citations
        claims = [
            (*pair, found[1]) for *pair, why in rows if (found := re.search(r"authors? ([^;]*) \(WROTE\)(;|$)", why))
        ]
        assert len(claims) > 20
        for item, target, names in claims:
            both = self.ends(graph, "WROTE", item, backwards=True) & self.ends(graph, "WROTE", target, backwards=True)
            assert set(re.split(", | and ", names)) == both

    @pytest.mark.parametrize(("words", "backwards"), [("citing it", True), ("that it cites", False)])
    def test_a_reason_through_citations_has_their_number_and_direction(self, citations, words, backwards):
        graph, rows = citations
        sentence = rf"(?:^|; )cites (\d+) papers? \([^)]*\) {words}(;|$)"
        claims = [(*pair, int(found[1])) for *pair, why in rows if (found := re.search(sentence, why))]
        assert len(claims) > 20
        for item, target, count in claims:
            assert (
                len(self.ends(graph, "CITES", item) & self.ends(graph, "CITES", target, backwards=backwards)) == count
            )

    def test_each_product_has_a_reason_of_its_own(self):
        graph = shop(users=200, loyalty=0.5)
        model = pathemb.train(graph, predict="User-Product", dim=16, passes=2, validation=False)
        bought = self.ends(graph, "BOUGHT", "u0")
        for target, why in model.predict(model.items(keys=["u0"]), explain=True).select("target", "why").rows():
            buyers = self.ends(graph, "BOUGHT", target, backwards=True)
            alike = [user for user in buyers if bought & self.ends(graph, "BOUGHT", user)]
            if "(BOUGHT) with" in why:
                assert re.search(rf"\(BOUGHT\) with {len(alike)} of its users", why)
            else:
                assert why.startswith("is linked by BOUGHT to") or not alike

    def test_a_target_that_no_walk_reaches_has_no_reason(self):
        graph = replace(shop(loyalty=1), relations=shop(loyalty=1).relations[:1])
        model = pathemb.train(graph, predict="User-Product", dim=16, passes=1, validation=False)
        assert model.predict(model.items(keys=["u0"]), only=["p1"], explain=True)["why"].to_list() == [""]
