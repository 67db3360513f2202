"""Saving, opening, resuming and updating."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb.arrays import unit_rows
from pathemb.plugin import Keys, Provenance, Relation
from pathemb.storage import archive
from tests.graphs import build, communities, contents

STORED = Path(__file__).parent / "formats"


def test_a_saved_model_ranks_the_same_from_a_memory_map(model):
    model.save("m")
    again, item = Model.load("m"), {"title": "fast volume rendering", "Paper": ["P7"]}
    assert again.rank(item) == model.rank(item) and again.describe() == model.describe()
    assert again.similar("Paper", "P7") == model.similar("Paper", "P7") and not again.table.flags.owndata
    assert contents(pathemb.load(Path("m").rename("m.pathemb"))) == contents(model.graph)


def test_files_of_format_1_still_open():
    model, graph = Model.load(STORED / "1-model.pathemb"), pathemb.load(STORED / "1-graph.pathemb", text="Paper.title")
    expected = [line.split("\t") for line in (STORED / "1-ranking.txt").read_text().splitlines()]
    ranking = model.rank({"title": "volume mesh rendering", "Paper": ["P3"]}, k=3)
    assert [found.key for found in ranking] == [key for key, _ in expected]
    assert [found.score for found in ranking] == pytest.approx([float(score) for _, score in expected], abs=1e-3)
    assert contents(graph) == contents(model.graph)


@pytest.mark.parametrize("threads", [2, 8])
def test_a_checkpoint_of_format_1_resumes_with_the_samples_that_are_left(threads):
    graph, stopped = pathemb.load(STORED / "1-graph.pathemb"), shutil.copy(STORED / "1-checkpoint.pathemb", "stopped")
    seen = []
    model = pathemb.train(graph, dim=16, samples=40_000_000, threads=threads, checkpoint=stopped, progress=seen.append)
    assert seen[0].done / seen[0].total == pytest.approx(0.77, abs=0.05)
    assert model.history.training.samples == pytest.approx(40_000_000, rel=0.02)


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
        ("newer", "newer is in format 3, from a newer"),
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


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("Training", {"samples": 600_000}),
        ("Validating", {"predict": "Paper-Author"}),
        ("Scoring held-out items", {"predict": "Paper-Author"}),
        ("Training", {"predict": "Paper-Author"}),
        ("Training", {"predict": "Paper-Author", "objective": "original", "samples": 600_000}),
    ],
)
def test_a_resumed_run_ends_in_the_same_bytes(bibliography, stage, settings):
    def stop(progress):
        if progress.stage == stage and progress.done in (0, 6):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pathemb.train(bibliography, dim=16, checkpoint="c", progress=stop, **settings)
    with pytest.raises(PathembError, match="another value of dim"):
        pathemb.train(bibliography, dim=32, checkpoint="c", **settings)
    seen = []
    resumed = pathemb.train(bibliography, dim=16, checkpoint="c", progress=seen.append, **settings)
    assert resumed.fingerprint == pathemb.train(bibliography, dim=16, **settings).fingerprint
    assert seen[0].done != 1 and not Path("c").exists()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_checkpoint_that_the_same_command_resumes(stop):
    # The run signals itself from inside a chunk, so that the test need not guess when it is under way.
    code = f"""
import os, signal, pathemb.cli
from pathemb.training.objectives.network import NetworkObjective
signal.signal(signal.SIGINT, signal.default_int_handler)
train, calls = NetworkObjective.train, []
def counted(*arguments):
    calls.append(1)
    if len(calls) == 20:
        os.kill(os.getpid(), {int(stop)})
    return train(*arguments)
NetworkObjective.train = counted
pathemb.cli.main()
"""
    command = [sys.executable, "-c", code, "train", "demo://", "--dim", "16", "--set", "samples=500000"]
    stopped = subprocess.run(command, capture_output=True, text=True)
    assert (
        stopped.returncode == 130
        and stopped.stderr == "Stopped. The same command resumes from demo.pathemb.checkpoint.\n"
    )
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert (
        Model.load("demo.pathemb").fingerprint
        == pathemb.train(pathemb.load("demo://"), dim=16, samples=500_000).fingerprint
    )


def cosines(old, new, kind):
    keys, vectors = old.vectors(kind)
    later_keys, later = new.vectors(kind)
    return (unit_rows(vectors) * unit_rows(later[later_keys.find(keys)])).sum(axis=1)


def grown(graph, nodes, **edges):
    """With new keys by type, and new pairs of keys by relation."""
    graph = graph.with_nodes({kind: keys + Keys(nodes.get(kind, ())) for kind, keys in graph.nodes.items()})

    def added(old):
        sources, targets = zip(*edges[old.name], strict=True)
        ends = graph.nodes[old.source].find(sources), graph.nodes[old.target].find(targets)
        return replace(
            old, matrix=old.matrix + Relation.from_edges(*old.signature, *ends, shape=old.matrix.shape).matrix
        )

    return replace(
        graph,
        relations=tuple(added(old) if old.name in edges else old for old in graph.relations),
        properties={},
        provenance=Provenance(),
    )


@pytest.mark.parametrize("objective", ["default", "original"])
def test_ten_papers_and_an_author_join_a_model(bibliography, objective):
    pathemb.train(bibliography, predict="Paper-Author", dim=64, objective=objective).save("m")
    papers, old = [f"new{n}" for n in range(10)], Model.load("m")
    titles = [(paper, word) for paper in papers for word in ("virus", "enzyme", "quark")]
    graph = grown(
        bibliography,
        {"Paper": papers, "Author": ["Newcomer"], "Word": ["quark"]},
        WROTE=[("Newcomer", p) for p in papers],
        title=titles,
    )
    new = pathemb.train(graph, start=old)
    assert new.history.training.samples < old.history.training.samples / 10
    assert np.quantile(cosines(old, new, "Author"), 0.05) > 0.98
    assert "Newcomer" in [found.key for found in new.rank({"Word": ["quark", "virus"]})]
    assert new.method is old.method


def test_an_item_whose_target_was_corrected_is_trained_again():
    def desk(first_engineer):
        tickets = np.arange(600)
        return build(
            {"Ticket": 600, "Engineer": 20, "Tag": 600},
            ASSIGNED=("Ticket", "Engineer", tickets, np.where(tickets == 0, first_engineer, tickets % 20)),
            TAGGED=("Ticket", "Tag", tickets, tickets),
        )

    old = pathemb.train(desk(0), predict="Ticket-Engineer", dim=32, validation=False)
    same, corrected = (pathemb.train(desk(engineer), start=old) for engineer in (0, 7))
    assert same.history.training.samples == 0
    before, after = ({p.key: p.score for p in model.rank({"Tag": "t0"}, 20)}["e7"] for model in (old, corrected))
    assert after > before


@pytest.mark.parametrize("objective", ["default", "original"])
def test_one_percent_more_edges_leave_the_vectors_comparable(objective):
    old = pathemb.train(graph := communities(), dim=32, objective=objective)
    links = [("new", f"n{8 * n}") for n in range(8)] + [(f"n{n}", f"n{n + 400}") for n in range(40)]
    new = pathemb.train(grown(graph, {"Node": ["new"]}, knows=links), start=old)
    assert new.history.training.samples < old.history.training.samples / 10
    assert cosines(old, new, "Node").mean() > 0.98
    assert all(int(key[1:]) % 8 == 0 for key, _ in new.similar("Node", "new", 3))
