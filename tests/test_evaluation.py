"""Evaluation on later links, and what validation makes a model rank by."""

from dataclasses import replace

import numpy as np
import pytest

import pathemb
from pathemb import PathembError
from pathemb.report.comparisons import of_group
from pathemb.training import validation
from tests.graphs import DEMO
from tests.shops import shop

QUICK = {"dim": 32, "passes": 6}


@pytest.fixture(scope="module")
def early():
    return pathemb.train("demo://1000", **DEMO, before=2021, predict="Paper-Paper", **QUICK)


@pytest.fixture(scope="module")
def facts(early):
    return pathemb.evaluate(early, "demo://1000", k=10)


def recalls(model, later, *, count_unknown):
    """Recall@10 of each paper from 2021 on, from `predict` and the later graph's own edges."""
    papers = later.nodes["Paper"]
    is_late = later.node_times("Paper") >= 2021
    cites = later.relations[1]
    items = model.items(replace(later, relations=(later.relations[0], *later.relations[2:])))
    frame = model.predict(items.take(np.flatnonzero(is_late)), 10)
    found = []
    for paper, targets in frame.group_by("item").agg("target").rows():
        true = cites.matrix[papers.find([paper])].indices
        wanted = set(papers.take(true if count_unknown else true[~is_late[true]]))
        if wanted:
            found.append(len(wanted & set(targets)) / len(wanted))
    return found


@pytest.mark.parametrize("count_unknown", [False, True])
def test_a_cut_off_lets_one_copy_of_the_data_serve(early, facts, count_unknown):
    expected = recalls(early, pathemb.load("demo://1000", **DEMO), count_unknown=count_unknown)
    part = facts["with_unknown_targets"] if count_unknown else facts | {"measures": facts["among"]["all"]}
    assert part["items"] == len(expected)
    assert part["measures"]["recall@10"]["mean"] == pytest.approx(np.mean(expected))


def test_the_lead_is_over_the_best_baseline(facts):
    comparison = facts["groups"]["new"]
    means = {system: found["map@10"]["mean"] for system, found in comparison["systems"].items()}
    assert set(means) == {"popularity", "tf-idf", "the model"}
    assert comparison["lead"]["mean"] == pytest.approx(means["the model"] - max(means["popularity"], means["tf-idf"]))


def test_known_items_are_asked_for_their_later_links_only():
    everything = shop(timed=True)
    bought, categories = everything.relations
    graph = replace(everything, relations=(bought.with_edges(bought.times < 0.8), categories))
    found = pathemb.evaluate(pathemb.train(graph, predict="User-Product", **QUICK), everything)
    assert found["groups"]["known"]["items"] == len(np.unique(bought.edges()[0][bought.times >= 0.8]))
    assert found["among"]["all"]["recall@10"]["mean"] > 0.3


def test_a_relation_that_the_source_lacks_is_named(early):
    later = pathemb.load("demo://1000", **DEMO)
    found = pathemb.evaluate(early, replace(later, relations=later.relations[1:]))
    assert found["missing_relations"] == ["(Paper)<-[WROTE]-(Author)"]


def test_a_source_without_the_predicted_links_is_refused(early):
    later = pathemb.load("demo://1000", **DEMO)
    with pytest.raises(PathembError, match=r"has no \(Paper\)-\[CITES\]->\(Paper\)"):
        pathemb.evaluate(early, replace(later, relations=later.relations[:1]))


def test_a_model_against_itself_differs_by_exactly_nothing(early):
    assert pathemb.evaluate(early, "demo://1000", against=early)["against"]["lead"] == {"mean": 0, "margin": 0}


def test_the_command_says_that_a_model_beats_a_worse_one(early, cli):
    early.save("good.pathemb")
    worse = pathemb.train(
        "demo://1000", time="Paper.year", before=2021, predict="Paper-Paper", passes=0, evidence=False
    )
    worse.save("worse.pathemb")
    said = cli("evaluate", "good.pathemb", "demo://1000", "--against", "worse.pathemb").out
    assert "the model beats the other model" in " ".join(said.split())


def test_links_that_the_other_model_was_trained_on_do_not_count(early):
    later = pathemb.train("demo://1000", **DEMO, before=2023, predict="Paper-Paper", dim=16, passes=1, validation=False)
    assert pathemb.evaluate(early, "demo://1000", against=later)["against"]["items"] == 100


def test_a_model_of_another_question_is_refused(early, model):
    with pytest.raises(PathembError, match="Paper-Paper and the other Paper-Author"):
        pathemb.evaluate(early, "demo://1000", against=model)


def useless_blend(monkeypatch):
    fit = validation.fit_blend

    def reversed_blend(*arguments):
        blend, logits = fit(*arguments)
        return blend, -logits

    monkeypatch.setattr(validation, "fit_blend", reversed_blend)


def test_a_blend_that_loses_to_the_vectors_is_dropped(monkeypatch):
    useless_blend(monkeypatch)
    assert pathemb.train(shop(), predict="User-Product", **QUICK).method.blend is None


def test_a_model_that_loses_to_a_baseline_ranks_by_it_and_says_so(monkeypatch):
    useless_blend(monkeypatch)
    everything = shop(timed=True)
    bought = everything.relations[0]
    graph = replace(everything, relations=(bought.with_edges(bought.times < 0.8),))
    model = pathemb.train(graph, predict="User-Product", dim=1, passes=1)
    sentence = of_group("known", model.describe()["validation"]["groups"]["known"])
    assert "nothing that was learned beats neighbourhood counts" in sentence
    assert pathemb.evaluate(model, everything)["groups"]["known"]["lead"]["mean"] == pytest.approx(0, abs=0.002)


def test_a_model_that_ranks_by_a_baseline_still_ranks_targets_without_links():
    model = pathemb.train(shop(unsold=20), predict="User-Product", **QUICK)
    counting = replace(model.method.for_known, system="neighbourhood counts")
    model = replace(model, method=replace(model.method, for_known=counting))
    found = model.predict(model.items(keys=["u3"]), 2, only=[f"p{n}" for n in range(280, 300)])
    assert set(found["target"]) == {"p283", "p293"}


def test_the_report_says_whether_the_model_beats_the_best_baseline(model, cli):
    model.save("m.pathemb")
    assert "On new items, the model beats the best baseline, tf-idf" in " ".join(cli("report", "m.pathemb").out.split())
