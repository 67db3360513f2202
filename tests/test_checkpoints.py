"""A run is saved as it goes, resumes to the same bytes, and serves its own job only."""

import errno
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import pathemb
from pathemb import Model, PathembError
from pathemb.storage import archive
from pathemb.training import checkpoint
from tests.graphs import communities, help_desk

STORED = Path(__file__).parent / "formats"
TASK = {"predict": "Paper-Author", "dim": 16}


def stopped(graph, stage, when=(0, 6), **arguments):
    def stop(progress):
        if progress.stage == stage and progress.done in when:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pathemb.train(graph, checkpoint="c", progress=stop, **arguments)


@pytest.mark.parametrize(
    ("stage", "settings"),
    [
        ("Training", {"dim": 16, "samples": 600_000}),
        ("Smoothing", {"dim": 16, "samples": 600_000}),
        ("Validating", TASK),
        ("Scoring held-out items", TASK),
        ("Training", TASK),
        ("Training", TASK | {"objective": "original", "samples": 600_000}),
    ],
)
def test_a_resumed_run_ends_in_the_same_bytes(bibliography, stage, settings):
    stopped(bibliography, stage, (0, 2), **settings)
    seen = []
    resumed = pathemb.train(bibliography, checkpoint="c", progress=seen.append, **settings)
    assert resumed.fingerprint == pathemb.train(bibliography, **settings).fingerprint
    assert seen[0].done != 1 or seen[0].stage == "Smoothing"
    assert not Path("c").exists()


def test_a_search_does_not_repeat_its_finished_trials(monkeypatch):
    job = {"predict": "Ticket-Engineer", "dim": 8, "passes": 2, "samples": 5000, "search": True, "validation": False}
    job["paths"] = ["Engineer-Squad", "Engineer-Hobby"]
    stopped(help_desk(), "Adding paths", (2,), **job)
    monkeypatch.delattr("pathemb.training.search.Trial")
    assert len(pathemb.train(help_desk(), checkpoint="c", **job).history.search.rows) == 2


def test_a_checkpoint_refuses_another_setting(bibliography):
    stopped(bibliography, "Validating", **TASK)
    with pytest.raises(PathembError, match="another value of dim"):
        pathemb.train(bibliography, checkpoint="c", **TASK | {"dim": 32})


def test_a_checkpoint_refuses_added_times():
    stopped("demo://500", "Validating", text="Paper.title", **TASK)
    with pytest.raises(PathembError, match="another time"):
        pathemb.train("demo://500", text="Paper.title", time="Paper.year", checkpoint="c", **TASK)


def test_a_checkpoint_refuses_another_starting_model():
    graph = communities(400)
    first, second = (pathemb.train(graph, dim=8, samples=20_000, seed=seed) for seed in (0, 1))
    stopped(graph, "Training", start=first, seed=5)
    with pytest.raises(PathembError, match="another starting model"):
        pathemb.train(graph, checkpoint="c", start=second, seed=5)


def test_the_checkpoint_outlives_a_failed_save(monkeypatch):
    def save_all_but_models(path, document):
        if document["kind"] == "model":
            raise OSError(errno.ENOSPC, "No space left on device")
        save(path, document)

    save = archive.save
    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", checkpoint.Checkpoint.save)
    with monkeypatch.context() as full_disk, pytest.raises(OSError, match="No space"):
        full_disk.setattr(archive, "save", save_all_but_models)
        pathemb.train_and_save("demo://100", "m", settings={"dim": 8})
    seen = []
    pathemb.train_and_save("demo://100", "m", settings={"dim": 8}, progress=seen.append)
    assert "Training" not in {progress.stage for progress in seen}
    assert [path.name for path in Path().iterdir()] == ["m"]


def test_saving_takes_a_small_share_of_the_time(monkeypatch, model):
    """On a clock of its own, with a disk that takes five seconds for a save."""
    clock = {"now": 0.0, "saving": 0.0}

    def slow_save(*_, **__):
        clock["now"] += 5
        clock["saving"] += 5

    monkeypatch.setattr(checkpoint.time, "monotonic", lambda: clock["now"])
    monkeypatch.setattr(checkpoint, "save_record", slow_save)
    saver = checkpoint.Checkpoint("c", {}, model.settings)
    for _ in range(3600):
        clock["now"] += 1
        saver.save_if_due()
    assert 0.015 < clock["saving"] / clock["now"] < 0.03


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_same_command_resumes_after_a_signal(stop, cli):
    # The run signals itself from inside a chunk, so that the test need not guess when it is under way.
    code = f"""
import os, signal, pathemb.cli
from pathemb.training import checkpoint
from pathemb.training.objectives.network import NetworkObjective
signal.signal(signal.SIGINT, signal.default_int_handler)
if {stop == signal.SIGKILL}:
    checkpoint.Checkpoint.save_if_due = checkpoint.Checkpoint.save
train, calls = NetworkObjective.train, []
def counted(*arguments):
    calls.append(1)
    if len(calls) == 20:
        os.kill(os.getpid(), {int(stop)})
    return train(*arguments)
NetworkObjective.train = counted
pathemb.cli.main()
"""
    arguments = ["train", "demo://", "--dim", "16", "--set", "samples=500000"]
    ended = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    if stop != signal.SIGKILL:
        assert ended.returncode == 130
        assert ended.stderr == "Stopped. The same command resumes from demo.pathemb.checkpoint.\n"
    assert Path("demo.pathemb.checkpoint").exists()
    assert cli(*arguments).status == 0
    assert [path.name for path in Path().iterdir()] == ["demo.pathemb"]
    assert Model.load("demo.pathemb").fingerprint == pathemb.train("demo://", dim=16, samples=500_000).fingerprint


@pytest.mark.parametrize("threads", [2, 8])
def test_a_checkpoint_of_format_1_resumes_with_the_samples_that_are_left(threads):
    graph = pathemb.load(STORED / "1-graph.pathemb")
    shutil.copy(STORED / "1-checkpoint.pathemb", "c")
    seen = []
    model = pathemb.train(graph, dim=16, samples=40_000_000, threads=threads, checkpoint="c", progress=seen.append)
    assert seen[0].done / seen[0].total == pytest.approx(0.77, abs=0.05)
    assert model.history.training.samples == pytest.approx(40_000_000, rel=0.02)
