import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import pathemb
from pathemb import PathembError
from pathemb.settings import Settings
from pathemb.training.defaults import resolve
from pathemb.training.partitioned import rows, sizing
from pathemb.training.partitioned.copies import Copy, merged, summed
from pathemb.training.partitioned.excerpts import Slice
from pathemb.training.partitioned.rows import RowFile
from tests.clusters import killing_a_worker, stop_at
from tests.graphs import build, help_desk, write_folder
from tests.shops import shop, taste

SMALL = {"predict": "User-Product", "dim": 16, "threads": 1, "passes": 6, "validation": False}


def big_shop():
    """Enough users for a slice on each worker, and enough products for two partitions."""
    return shop(1500, 1500, unsold=50)


def train(client, graph, report=None, path="m.pathemb", **settings):
    return pathemb.train_and_save(graph, path, settings=SMALL | settings, scheduler=client, progress=report).model


def own_taste_share(model):
    ranked = model.predict(model.items(), 5, vectors_only=True)
    return np.mean([taste(item) == taste(target) for item, target in ranked.select("item", "target").iter_rows()])


@pytest.fixture(scope="module")
def undisturbed(client, tmp_path_factory):
    return train(client, big_shop(), path=tmp_path_factory.mktemp("run") / "m.pathemb")


def test_the_slices_of_a_pass_have_each_item_once_and_differ_between_passes():
    items = np.arange(0, 2002, 2)
    first, second = ([Slice(sweep, number, 6, 0).of(items, seed=0) for number in range(6)] for sweep in (0, 1))
    assert sorted(np.concatenate(first)) == sorted(np.concatenate(second)) == list(items)
    assert len(np.intersect1d(first[0], second[0])) < len(first[0]) / 3


def test_merging_adds_unrelated_steps_and_averages_like_ones():
    start = np.full((5, 2), 10, np.float32)  # The rows from 2 on.
    one = Copy(np.array([1, 2, 3, 4]), 10 + np.array([[9, 9], [1, 0], [2, 0], [5, 5]], np.float32))
    other = Copy(np.array([2, 3, 6, 7]), 10 + np.array([[0, 3], [2, 0], [0, 1], [9, 9]], np.float32))
    assert (merged(start, [one, other], first=2) - 10).tolist() == [[1, 3], [2, 0], [5, 5], [0, 0], [0, 1]]
    assert (summed(start, [one, other]) - 10).tolist() == [[0, 0], [9, 9], [1, 3], [4, 0], [5, 5]]


def test_rows_of_a_file_are_read_and_written_across_windows(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "BYTES_AT_ONCE", 1000)
    monkeypatch.setattr(rows, "_STRETCH_BYTES", 640)
    file = RowFile(tmp_path / "rows", (500, 16))
    whole = file.create()
    expected = np.random.default_rng(0).random((500, 16), np.float32)
    whole[:] = expected
    some = np.array([0, 1, 14, 15, 16, 230, 499])
    assert np.array_equal(file.read(some), expected[some])
    stretches = file.stretches_with(some[2:], 5, 500)
    assert stretches == [range(5, 15), range(15, 25), range(225, 235), range(495, 500)]
    file.write_stretches(stretches, [-vectors for vectors in file.read_stretches(stretches)])
    expected[np.concatenate(stretches)] *= -1
    assert np.array_equal(whole, expected)


def test_it_learns_planted_tastes_as_one_machine_does(undisturbed):
    assert own_taste_share(undisturbed) > 0.97 * own_taste_share(pathemb.train(big_shop(), **SMALL)) > 0.8


def test_a_product_without_buyers_lies_with_its_category(undisturbed):
    assert {taste(key) for key, _ in undisturbed.similar("Product", "p1493", 5)} == {3}


def test_validation_chooses_and_scores_as_on_one_machine(client, bibliography):
    settings = {"predict": "Paper-Author", "dim": 64, "passes": None, "validation": True}
    found = train(client, bibliography, **settings).history.validation
    expected = pathemb.train(bibliography, **SMALL | settings).history.validation
    assert found.checks
    assert max(found.checks) > 0.95 * max(expected.checks)
    assert found.systems["popularity"] == expected.systems["popularity"]
    assert found.systems["vectors and evidence"]["map@10"].mean > 0.9 * expected.systems["vectors"]["map@10"].mean
    assert os.listdir() == ["m.pathemb"]  # noqa: PTH208


def test_small_slices_of_a_listed_task_learn_as_much(client, bibliography, monkeypatch):
    """Each slice lacks most of the nodes, so any row that is mistaken for another shows."""
    monkeypatch.setattr("pathemb.training.partitioned.softmax.slicing", lambda *_: sizing.Slicing(2, 5))
    folder = write_folder(bibliography, "listed", test_items=400)
    settings = {"predict": None, "dim": 64}
    models = train(client, folder, **settings), pathemb.train(folder, **SMALL | settings)
    found, expected = (pathemb.evaluate(model, folder)["among"]["all"]["map@10"]["mean"] for model in models)
    assert found > 0.9 * expected > 0.1


def test_rows_that_are_handed_out_are_those_that_a_slice_would_read(client, undisturbed, monkeypatch):
    monkeypatch.setattr("pathemb.training.partitioned.softmax._MOST_READERS", 0)
    assert np.array_equal(train(client, big_shop()).table, undisturbed.table)


def test_a_slice_may_lack_items_with_two_targets(client):
    """Only the first ticket has two engineers, so only one slice trains what known targets say."""
    tickets = np.append(np.arange(1200), 0)
    engineers = np.append(np.arange(1200) % 20, 1)
    graph = build(
        {"Ticket": 1200, "Engineer": 20, "Tag": 20},
        ASSIGNED=("Ticket", "Engineer", tickets, engineers),
        TAGGED=("Ticket", "Tag", tickets[:-1], engineers[:-1]),
    )
    model = train(client, graph, predict="Ticket-Engineer")
    assert [model.rank({"Tag": f"t{number}"}, 1)[0].key for number in range(20)] == [f"e{n}" for n in range(20)]


@pytest.mark.parametrize("task_name", ["train_slice", "draft_rows", "write_rows"])
def test_a_killed_worker_costs_only_its_round_and_changes_nothing(client, undisturbed, tmp_path, task_name):
    each_round = {"train_slice": 2, "draft_rows": 4, "write_rows": 4}[task_name]
    with killing_a_worker(client, tmp_path, task_name, after=2 * each_round) as finished:
        model = train(client, big_shop())
    assert 6 * each_round < finished() <= 7 * each_round
    assert np.array_equal(model.table, undisturbed.table)


@pytest.mark.parametrize("begins_on_cluster", [True, False])
def test_a_cluster_and_one_machine_resume_each_others_runs(client, begins_on_cluster):
    first, second = (client, None) if begins_on_cluster else (None, client)
    with pytest.raises(KeyboardInterrupt):
        train(first, big_shop(), stop_at("Training"))
    assert os.listdir() == ["m.pathemb.checkpoint"]  # noqa: PTH208
    seen = []
    assert own_taste_share(train(second, big_shop(), seen.append)) > 0.8
    assert [progress.done for progress in seen if progress.stage == "Training"] == [2, 3, 4, 5, 6]


@pytest.mark.parametrize("stage", ["Validating", "Training"])
def test_a_run_with_validation_resumes_to_the_same_vectors(client, stage):
    settings = {"validation": True, "evidence": False, "passes": 5}
    expected = train(client, big_shop(), path="whole.pathemb", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(client, big_shop(), stop_at(stage), **settings)
    assert np.array_equal(train(client, big_shop(), **settings).table, expected.table)


def test_ctrl_c_does_not_wait_for_the_round(client, undisturbed, monkeypatch, request):
    from pathemb.training.partitioned.cluster import Cluster

    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores Ctrl-C.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    submit = Cluster.submit
    slices = count(1)

    def press_in_third_round(cluster, task, *arguments, **options):
        if task.__name__ == "train_slice" and next(slices) == 5:
            signal.raise_signal(signal.SIGINT)
        return submit(cluster, task, *arguments, **options)

    monkeypatch.setattr(Cluster, "submit", press_in_third_round)
    with pytest.raises(KeyboardInterrupt):
        train(client, big_shop())
    seen = []
    assert np.array_equal(train(client, big_shop(), seen.append).table, undisturbed.table)
    assert [progress.done for progress in seen if progress.stage == "Training"] == [3, 4, 5, 6]


def test_a_killed_client_resumes(client, undisturbed):
    pathemb.convert(big_shop(), "g.pathemb")
    code = f"""
import os, pathemb
from pathemb.training.checkpoint import Checkpoint
Checkpoint.save_if_due = Checkpoint.save
die = lambda progress: progress.done == 3 and os.kill(os.getpid(), {signal.SIGKILL:d})
pathemb.train_and_save("g.pathemb", "m.pathemb", settings={SMALL}, scheduler="{client.scheduler.address}", progress=die)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    seen = []
    assert np.array_equal(train(client, "g.pathemb", seen.append).table, undisturbed.table)
    assert [progress.done for progress in seen if progress.stage == "Training"] == [4, 5, 6]
    assert sorted(os.listdir()) == ["g.pathemb", "m.pathemb"]  # noqa: PTH208


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"task_loss": "hinge", "passes": None}, "only with the softmax loss"),
        ({"paths": "Engineer-Squad"}, "meta-paths beside a task"),
        ({"task_rate": 1e30}, "diverged"),
    ],
)
def test_what_cannot_be_trained_is_refused(client, settings, message):
    with pytest.raises(PathembError, match=message):
        train(client, help_desk(), predict="Ticket-Engineer", **settings)
    assert not os.listdir()  # noqa: PTH208


def test_labels_are_refused(client):
    with pytest.raises(PathembError, match="cannot learn a property"):
        train(client, "demo://100", predict="Paper.venue")


def test_a_folder_of_the_users_is_left_alone(client):
    mine = Path("m.pathemb.vectors/mine.npy")
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(PathembError, match="pathemb did not make it"):
        train(client, big_shop())
    assert mine.read_text() == "mine"


def test_a_client_that_does_not_see_the_workers_writes_stops(client, monkeypatch):
    create = RowFile.create

    def stale(file):
        """It writes its pages out, and never reads them again."""
        create(file)
        cache = np.memmap(file.path, np.float32, "c", shape=file.shape)
        cache.flush = lambda: file.write_stretches([range(len(cache))], [cache])
        return cache

    monkeypatch.setattr(RowFile, "create", stale)
    with pytest.raises(PathembError, match="does not see what the workers write"):
        train(client, big_shop())


def test_smaller_workers_get_smaller_slices_down_to_the_least_of_the_estimate():
    graph = shop(100_000, 100_000)
    task, settings = resolve(graph, Settings(predict="User-Product", dim=1024))
    assert sizing.slicing(graph, task, settings, 4, 64e9) == (1, 4)
    least = sizing.estimate_cluster(graph, task, settings).least_worker_bytes
    rounds, slices = sizing.slicing(graph, task, settings, 1, least + 1)
    assert 100_000 / rounds / slices * 10 * 2 * 4096 < least / 10  # Each user touches two rows of each of ten products.
    sizing.check_task_fits(graph, task, settings, least + 1)
    with pytest.raises(PathembError, match="too small"):
        sizing.check_task_fits(graph, task, settings, least - 1)


def test_a_task_that_cannot_fit_is_told_of_clusters(cli, monkeypatch):
    monkeypatch.setattr("pathemb.training.estimate.free_memory", lambda: 1000)
    assert cli("train", "demo://100", "--predict", "Paper-Author").fails_with("With --scheduler, it needs one worker")
    assert cli("inspect", "demo://100", "--predict", "Paper-Author", "--json").json()["cluster"]["workers"] == 1
