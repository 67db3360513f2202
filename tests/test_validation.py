"""The task that a graph gives, held-out items, and the choice of paths."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import spearmanr

import pathemb
from pathemb import PathembError
from pathemb.plugin import Relation
from pathemb.settings import Settings
from pathemb.tasks.chronology import ages
from pathemb.training.defaults import resolve
from tests.graphs import DEMO, build, help_desk
from tests.shops import shop, split_of

PREDICT = Settings(predict="Paper-Author")


def mirrored(relation, name):
    return Relation(relation.target, name, relation.source, relation.transposed)


def test_features_are_the_links_that_a_new_item_would_have(bibliography):
    wrote, cites, *others = bibliography.relations
    graph = replace(bibliography, relations=(wrote, mirrored(wrote, "BY"), mirrored(cites, "CITED_BY"), cites, *others))
    task, settings = resolve(graph, Settings(predict="(Paper)<-[WROTE]-(Author)"))
    assert settings.features == ("(Paper)-[CITES]->(Paper)", "(Paper)-[title]->(Word)", "(Paper)-[venue]->(Venue)")
    assert (task.features["Paper"] != cites.matrix).nnz == 0


def test_given_times_a_link_stored_the_other_way_round_still_points_to_the_past(bibliography):
    wrote, cites, *_ = bibliography.relations
    task, _ = resolve(replace(bibliography, relations=(wrote, mirrored(cites, "CITED_BY"))), PREDICT)
    assert (task.features["Paper"] != cites.matrix).nnz == 0


def test_the_latest_items_are_held_out(bibliography):
    split = split_of(bibliography, "Paper-Author")
    held = bibliography.nodes["Paper"].find(split.asked.items)
    years = bibliography.properties["Paper"]["year"].to_numpy()
    assert years[held].min() >= years[split.task.labelled].max()


def test_held_out_items_keep_only_their_own_features(bibliography):
    split = split_of(bibliography, "Paper-Author")
    held = bibliography.nodes["Paper"].find(split.asked.items)
    wrote, cites, title, _ = split.graph.relations
    assert not wrote.matrix[:, held].nnz
    assert not cites.matrix[:, held].nnz
    assert title is bibliography.relations[2]


def test_without_times_the_links_give_the_order():
    graph = pathemb.load("demo://", text="Paper.title")
    assert spearmanr(ages(graph, resolve(graph, PREDICT)[0]), np.arange(2000)).statistic < -0.8


@pytest.mark.parametrize(
    "spell",
    [
        "{y}",
        "{y}-{m:02}-{d:02}",
        "{y}-{m:02}-{d:02}T10:00:00Z",
        "{y}/{m}/{d}",
        "{d}/{m}/{y}",
        "{m}/{d}/{y}",
        "{d}.{m}.{y}",
        "{d} March {y}",
        "Mar {d}, {y}",
    ],
)
def test_dates_as_people_spell_them(bibliography, spell):
    years = bibliography.properties["Paper"]["year"]
    texts = pl.Series([spell.format(y=year, m=12 - year % 12, d=28 - year % 20) for year in years])
    graph = replace(bibliography, properties={"Paper": {"year": texts}})
    task = resolve(graph, PREDICT)[0]
    assert np.array_equal(ages(graph, task), ages(bibliography, task))


@pytest.mark.parametrize(("text", "message"), [("01/02/2024", "day or the month first"), ("soon", "'soon'")])
def test_an_unclear_date_is_named(bibliography, text, message):
    with pytest.raises(PathembError, match=message):
        pathemb.train(
            replace(bibliography, properties={"Paper": {"year": pl.Series([text] * 2000)}}), predict="Paper-Author"
        )


@pytest.mark.parametrize("time", ["Paper.year", None])
@pytest.mark.parametrize("objective", ["default", "original"])
def test_random_authorship_scores_at_chance(objective, time):
    graph, random = pathemb.load("demo://", **DEMO | {"time": time}), np.random.default_rng(0)
    wrote = Relation.from_edges(
        "Author", "WROTE", "Paper", random.integers(498, size=4000), np.arange(4000) // 2, shape=(498, 2000)
    )
    graph = replace(graph, relations=(wrote, mirrored(wrote, "BY"), *graph.relations[1:]))
    paths = ["(Paper)-[BY]->(Author)", "(Author)-[WROTE]->(Paper)-[title]->(Word)"]
    model = pathemb.train(graph, predict="(Paper)<-[WROTE]-(Author)", paths=paths, objective=objective, dim=32)
    for measures in model.describe()["validation"]["systems"].values():
        assert measures["recall@10"]["mean"] < 10 / 498 + 0.025


def assert_only_the_planted_path_is_kept(search):
    kept = [row["path"] for row in search["rows"] if row["kept"]]
    assert kept and all("Squad" in path for path in kept)
    assert {"(Engineer)-[LIKES]->(Hobby)", "(Engineer)-[SITS]->(Desk)"} < {row["path"] for row in search["rows"]}


@pytest.mark.slow
def test_the_search_keeps_the_planted_path_and_its_choice_can_be_reused(cli):
    pathemb.convert(help_desk(), "desk.pathemb")
    train = "train", "desk.pathemb", "--predict", "Ticket-Engineer", "--dim", 32, "--json"
    searched = cli(*train, "--search", "-o", "m").json()
    assert_only_the_planted_path_is_kept(searched["search"])
    reused, plain = cli(*train, "--settings", "m.paths.toml").json(), cli(*train).json()
    assert reused["settings"] == searched["settings"] and "Squad" in Path("m.paths.toml").read_text()
    recall = [facts["validation"]["systems"]["vectors"]["recall@10"]["mean"] for facts in (reused, plain)]
    assert recall[0] > recall[1]


@pytest.mark.slow
def test_the_search_runs_on_a_dask_cluster(cli):
    distributed = pytest.importorskip("distributed")
    pathemb.convert(help_desk(), "desk.pathemb")
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster:
        options = "--predict", "Ticket-Engineer", "--dim", 32, "--search", "--scheduler", cluster.scheduler_address
        assert_only_the_planted_path_is_kept(cli("train", "desk.pathemb", *options, "--json").json()["search"])
        with distributed.Client(cluster) as client:
            assert all(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_a_model_knows_the_items_that_validation_held_out_as_well_as_a_fresh_one_does():
    graph = pathemb.load("demo://1500", **DEMO)
    settings = {"predict": "Paper-Author", "dim": 32, "passes": 16, "evidence": False}
    caught_up = pathemb.train(graph, **settings)
    fresh = pathemb.train(graph, validation=False, **settings)
    latest = fresh.items().take(np.argsort(fresh.items().times, kind="stable")[-150:])

    def recalled(model):
        found = model.predict(latest.without_targets(), 3)
        rows = latest.items.find(found["item"])
        return np.mean(latest.labels[rows, graph.nodes["Author"].find(found["target"])] > 0)

    assert caught_up.fingerprint != fresh.fingerprint
    assert recalled(caught_up) > 0.95 * recalled(fresh)
    assert caught_up.vector_count("Author") == fresh.vector_count("Author")


def test_a_target_that_validation_could_not_place_still_gets_a_vector():
    """The latest buyers each have one product, which has no other buyer and shares its maker with no other."""
    graph = shop(users=300, products=100, timed=True)
    users, products, _ = graph.relations[0].edges()
    late = np.arange(20)
    times = pl.Series(np.concatenate([graph.relations[0].times, 2.0 + late]))
    edges = np.append(users, 300 + late), np.append(products, 100 + late)
    bought = Relation.from_edges("User", "BOUGHT", "Product", *edges, shape=(320, 120), times=times)
    made = build({"User": 320, "Product": 120, "Maker": 120}, MADE=("Maker", "Product", np.arange(120), np.arange(120)))
    model = pathemb.train(replace(made, relations=(bought, *made.relations)), predict="User-Product", dim=16, passes=4)
    keys, vectors = model.vectors("Product")
    assert model.history.validation
    assert len(keys) == 120
    assert np.linalg.norm(vectors, axis=1).min() > 0.1
