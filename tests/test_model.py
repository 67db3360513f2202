"""Saving and opening, and vectors in the caller's order."""

import errno
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import pathemb
from pathemb import Model, PathembError
from pathemb.storage import archive
from tests.graphs import contents

STORED = Path(__file__).parent / "formats"


def test_a_saved_model_ranks_the_same_from_a_memory_map(model, monkeypatch):
    monkeypatch.setattr(archive, "LARGEST_COPY", 0)
    model.save("m")
    again, item = Model.load("m"), {"title": "fast volume rendering", "Paper": ["P7"]}
    assert again.rank(item) == model.rank(item) and again.describe() == model.describe()
    assert again.similar("Paper", "P7") == model.similar("Paper", "P7") and not again.table.flags.owndata
    assert contents(pathemb.load(Path("m").rename("m.pathemb"))) == contents(model.graph)


def test_the_vectors_of_very_many_items_are_worked_out_as_they_are_asked_for(model, monkeypatch):
    keys, expected = model.vectors("Paper")
    monkeypatch.setattr("pathemb.model.LARGEST_IN_MEMORY", 0)
    large = replace(model)
    assert np.array_equal(large.matrix([keys[9], keys[2]], "Paper"), expected[[9, 2]])
    assert np.array_equal(np.vstack([vectors for _, vectors in large.vector_pieces("Paper", 77)]), expected)
    assert "_item_vectors" not in vars(large)


def test_files_of_format_1_still_open():
    model, graph = Model.load(STORED / "1-model.pathemb"), pathemb.load(STORED / "1-graph.pathemb", text="Paper.title")
    expected = [line.split("\t") for line in (STORED / "1-ranking.txt").read_text().splitlines()]
    ranking = model.rank({"title": "volume mesh rendering", "Paper": ["P3"]}, k=3)
    assert [found.key for found in ranking] == [key for key, _ in expected]
    assert [found.score for found in ranking] == pytest.approx([float(score) for _, score in expected], abs=1e-3)
    assert contents(graph) == contents(model.graph)


@pytest.mark.parametrize("name", ["2-links", "2-teams", "3-teams"])
def test_a_stored_link_model_ranks_as_when_it_was_saved(name):
    model = Model.load(STORED / f"{name}.pathemb")
    expected = pl.read_csv(STORED / f"{name}.csv")
    ranking = model.predict(model.items(keys=expected["item"].unique(maintain_order=True).to_list()), 3)
    assert_frame_equal(ranking.select(expected.columns), expected, check_dtypes=False, abs_tol=1e-3)


def test_a_label_model_of_format_2_classifies_as_when_it_was_saved():
    labels = Model.load(STORED / "2-labels.pathemb").classify().head(6).select("node", "label", "chance")
    assert_frame_equal(labels, pl.read_csv(STORED / "2-labels.csv"), check_dtypes=False, abs_tol=1e-3)


@pytest.mark.parametrize("place", [0.3, 0.999, -1, -20, "cut"])
def test_a_damaged_file_is_refused_by_name(model, place):
    model.save("m")
    data = bytearray(Path("m").read_bytes())
    if place == "cut":
        del data[20:]
    else:
        data[int(place * len(data)) if place > 0 else place] ^= 4
    Path("m").write_bytes(data)
    with pytest.raises(PathembError, match="m is damaged"):
        Model.load("m")


def test_a_newer_or_foreign_file_is_refused_by_name(model, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(archive, "FORMAT", archive.FORMAT + 1)
        model.save("newer")
    Path("foreign").write_text("hello")
    for name, message in (
        ("newer", "newer is in format 4, from a newer"),
        ("foreign", "not a pathemb file"),
        ("gone", "Cannot read gone"),
    ):
        with pytest.raises(PathembError, match=message):
            Model.load(name)


def test_a_full_disk_leaves_the_earlier_file_whole(model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("m").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PathembError, match="Cannot write m: No space left"):
        model.save("m", overwrite=True)
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("m", "earlier")]


def test_a_kill_during_a_save_leaves_the_earlier_file_whole(model):
    model.save("m")
    code = (
        "import json, os, pathemb; m = pathemb.Model.load('m'); json.dumps = lambda *a, **k: os._exit(9); m.save('m')"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 9
    assert Model.load("m").fingerprint == model.fingerprint


def test_vectors_come_in_the_order_of_the_callers_nodes():
    network = nx.path_graph([5, 3, 9])
    network.add_node("alone")
    model = pathemb.train(network, dim=4)
    found = model.matrix(network, missing=0)
    assert found.tolist() == [*(model.vector("Node", node).tolist() for node in (5, 3, 9)), [0] * 4]
    with pytest.raises(PathembError, match=r"'alone'.*missing=0"):
        model.matrix(network)
