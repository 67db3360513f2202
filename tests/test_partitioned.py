import os
import pickle
import signal
import socket
import subprocess
import sys
from collections import Counter
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest

import pathemb
from benchmarks.graphs import skewed
from pathemb import PathembError
from pathemb.arrays import unit_rows
from pathemb.settings import Settings
from pathemb.storage import archive
from pathemb.threads import ThreadPool
from pathemb.training.defaults import resolve
from pathemb.training.partitioned import sizing
from pathemb.training.partitioned.partitions import Block, BucketLayout, Partitioning
from pathemb.training.smoothing import Smoother
from tests.clusters import LOOPBACK, killing_a_worker, stop_at
from tests.graphs import build, communities, help_desk, same_group_share

distributed = pytest.importorskip("distributed")

from pathemb.training.partitioned import cluster  # noqa: E402
from pathemb.training.partitioned.folder import Folder, StoredTable  # noqa: E402
from pathemb.training.partitioned.halves import Half, table_of  # noqa: E402
from pathemb.training.partitioned.listed import Listed, portions  # noqa: E402
from pathemb.training.partitioned.pairs import Dealer, path_ways  # noqa: E402
from pathemb.training.partitioned.run import PartitionedRun  # noqa: E402

SMALL = {"dim": 16, "threads": 1, "samples": 600_000, "smoothing": 3}
FOLDER = Path("m.pathemb.partitions")


def train(client, graph, report=None, overwrite=False, **settings):
    settings = Settings(**SMALL | settings)
    return PartitionedRun(graph, settings, client, Path("m.pathemb"), overwrite=overwrite).complete(report)


@pytest.fixture(scope="module")
def undisturbed(client, tmp_path_factory):
    """The model of `communities` from a run in which nothing went wrong."""
    settings = Settings(**SMALL)
    return PartitionedRun(communities(), settings, client, tmp_path_factory.mktemp("run") / "m.pathemb").complete()


@pytest.mark.parametrize("size", [0, 5, 192, 1001])
def test_each_node_is_in_the_one_block_where_it_is_looked_for(size):
    partitioning = Partitioning({"Node": size}, 6)
    listed = {
        node: (block.partition, place)
        for block in partitioning.blocks
        for place, node in enumerate(partitioning.nodes(block))
    }
    assert listed == dict(enumerate(zip(*partitioning.locate("Node", np.arange(size)), strict=True)))
    assert sum(map(partitioning.length, partitioning.blocks)) == size


def test_a_period_in_the_nodes_order_does_not_decide_their_partition():
    partitions, _ = Partitioning({"Node": 8000}, 8).locate("Node", np.arange(0, 8000, 8))
    assert np.bincount(partitions, minlength=8).min() > 90


def test_every_two_partitions_meet_once_and_none_is_in_two_buckets_at_once():
    turns = [[tuple(sorted(bucket)) for bucket in Partitioning({}, 6).buckets(turn)] for turn in range(5)]
    assert sorted(pair for turn in turns for pair in turn) == list(combinations(range(6), 2))
    assert all(sorted(np.ravel(turn)) == list(range(6)) for turn in turns)


@pytest.mark.parametrize("count", [4, 10, 32])
def test_each_seat_keeps_a_partition_on_its_side_from_turn_to_turn(count):
    partitioning = Partitioning({}, count)
    seated = partitioning.seated(range(2, 5))
    for turn, buckets in enumerate(seated, 2):
        assert sorted(map(sorted, buckets)) == sorted(map(sorted, partitioning.buckets(turn)))
    for before, after in pairwise(seated):
        assert np.equal(before, after).any(axis=1).all()


def test_the_last_nodes_of_the_largest_type_are_found():
    nodes = np.arange(2**31 - 300, 2**31 - 1)
    for count in range(4, 130, 2):
        _, places = Partitioning({"Node": 2**31 - 1}, count).locate("Node", nodes)
        assert np.array_equal(places, nodes // count)


@pytest.mark.parametrize("spare_room", [1.25, 0.01])
def test_the_buckets_of_a_tournament_get_each_pair_by_its_weight(tmp_path, monkeypatch, spare_room):
    """There are 4 partitions of users, of which one is shorter, and all 3 shops are in every bucket."""
    monkeypatch.setattr("pathemb.training.partitioned.pairs._SPARE_ROOM", spare_room)
    weights = np.random.default_rng(0).integers(1, 5, 299)
    graph = build({"User": 299, "Shop": 3}, BUYS=("User", "Shop", np.arange(299), np.arange(299) % 3, weights))
    folder = Folder(tmp_path)
    folder.write_edges(graph)
    partitioning = Partitioning({"User": 299, "Shop": 3}, 4)
    buckets = [bucket for turn in partitioning.seated(range(3)) for bucket in turn]
    path = path_ways(folder, resolve(graph, Settings(paths="User-Shop"))[1], 0)
    dealt = Dealer(BucketLayout(partitioning), buckets, 5).deal(path, 600_000, [0])

    found = Counter()
    for bucket, hand in zip(buckets, dealt, strict=True):
        to_shops, to_users = hand.lists(np.random.default_rng(0))
        users = [np.append(partitioning.rows(Block("User", partition)), -1)[:75] for partition in bucket]
        rows = np.concatenate([*users, [299, 300, 301]])
        found.update(map(tuple, rows[np.concatenate([to_shops.pairs, to_users.pairs])].tolist()))
        assert set(rows[to_shops.negatives]) == {299, 300, 301}
        assert set(rows[to_users.negatives]) == set(np.concatenate(users)) - {-1}
    expected = {(user, 299 + user % 3): 300_000 * weight / weights.sum() for user, weight in enumerate(weights)}
    expected |= {(shop, user): count for (user, shop), count in expected.items()}
    assert dict(found) == pytest.approx(expected, rel=0.25)


def test_the_portions_of_a_bucket_have_each_pair_once_and_some_negatives(monkeypatch):
    monkeypatch.setattr("pathemb.training.partitioned.listed._SAMPLES_PER_THREAD", 10_000)
    pairs = np.arange(100_000).reshape(-1, 2)
    lists = [Listed(None, pairs[:3], np.arange(1), 0), Listed(None, pairs[3:], np.arange(99), 0)]
    found = portions(lists, threads=1)
    assert len(found) == 5
    assert np.array_equal(np.concatenate([each.pairs for portion in found for each in portion]), pairs)
    assert all(len(each.negatives) for portion in found for each in portion)


def test_a_table_is_used_again_only_once_and_only_when_its_other_half_has_gone():
    arriving = Half(np.full((2, 16), 7, np.float32))

    def refilled(*, keeps_other, side=0):
        """Returns what has become of the old table."""
        old = np.ones((4, 16), np.float32)
        halves = list(Half.both_of(old, 2))
        if not keeps_other:
            assert pickle.loads(pickle.dumps(halves.pop())).take_table(1) is None
        order = [halves[0], arriving] if side == 0 else [arriving, halves[0]]
        first, again = (table_of(order, 2, (4, 16)) for _ in range(2))
        assert again is not old
        assert first[:, 0].tolist() == again[:, 0].tolist() == np.roll([1, 1, 7, 7], 2 * side).tolist()
        return old[:, 0].tolist()

    assert refilled(keeps_other=False) == [1, 1, 7, 7]
    assert refilled(keeps_other=True) == refilled(keeps_other=False, side=1) == [1, 1, 1, 1]


def test_a_table_comes_back_from_its_blocks_in_the_order_of_its_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("pathemb.training.partitioned.folder._BYTES_AT_ONCE", 3000)
    partitioning = Partitioning({"Large": 333, "Empty": 0, "Small": 7}, 4)
    whole = np.random.default_rng(0).random((340, 16), np.float32)
    table = StoredTable(tmp_path, partitioning, {}).relabelled("first")
    for block in partitioning.blocks:
        table.write(block, whole[partitioning.rows(block)])

    archive.save("table.pathemb", {"table": archive.Pieces(whole.shape, table.pieces())})
    assert np.array_equal(archive.load("table.pathemb").document["table"], whole)
    assert np.array_equal(table.take(np.array([339, 0, 200])), whole[[339, 0, 200]])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_opening_a_large_file_takes_little_memory(python):
    pieces = (np.ones((1024, 1024), np.float32) for _ in range(40))
    archive.save("table.pathemb", {"table": archive.Pieces((40 * 1024, 1024), pieces)})
    code = """
from pathlib import Path
from pathemb.storage import archive
peak = lambda: int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
before = peak()
assert archive.load("table.pathemb").document["table"][-1, -1] == 1
print(peak() - before)
"""
    assert int(python(code)) < 60_000


def test_it_finds_planted_communities(undisturbed):
    assert same_group_share(undisturbed) > 0.97


def test_it_trains_the_budget(undisturbed):
    assert undisturbed.history.training.samples == pytest.approx(600_000, rel=0.01)


def test_training_alone_finds_them_too(client):
    assert same_group_share(train(client, communities(), smoothing=0, samples=2_000_000)) > 0.95


def test_workers_with_several_threads_find_them_too(client):
    assert same_group_share(train(client, communities(), smoothing=0, samples=2_000_000, threads=2)) > 0.95


def test_the_partitions_leave_no_mark_where_there_is_little_to_learn(client, monkeypatch):
    """Unit vectors that span all 32 directions have a mean squared cosine of 1/32."""
    monkeypatch.setattr("pathemb.training.partitioned.network.turn_count", lambda *_: 6)  # As on a large graph.
    _, vectors = train(client, skewed(200_000), dim=32, smoothing=0, samples=5_200_000).vectors("Paper")
    units = unit_rows(vectors - vectors.mean(axis=0))
    assert np.square(units[:1000] @ units[1000:2000].T).mean() < 2 / 32


def test_a_small_type_learns_in_every_bucket(client):
    members = np.arange(1200)
    graph = build({"Member": 1200, "Club": 6}, JOINS=("Member", "Club", members, members % 6))
    model = train(client, graph, paths="Member-Club", smoothing=0)
    cosines = unit_rows(model.vectors("Member")[1]) @ unit_rows(model.vectors("Club")[1]).T
    assert np.array_equal(cosines.argmax(axis=1), members % 6)


def test_smoothing_gives_what_one_machine_makes_of_the_same_vectors(client):
    """No relation lies within a type, so the order in which a type's nodes are averaged does not matter."""
    graph = help_desk()
    plain = train(client, graph, smoothing=0)
    smoothed = train(client, graph, smoothing=2)
    table = plain.table.copy()
    with ThreadPool(1) as threads:
        smoother = Smoother(graph, table, plain.trained, threads)
        signs = smoother.begin()
        smoother.average(signs)
        smoother.average(signs)
        smoother.finish(signs)
    assert np.allclose(smoothed.table, table, atol=1e-4)


def test_a_node_that_no_path_reaches_gets_its_neighbours_mean(client):
    """The tags are two steps from the path. The last one has no edge."""
    users = np.arange(400)
    graph = build(
        {"Tag": 201, "Post": 400, "User": 400},
        KNOWS=("User", "User", users, (users + 1) % 400),
        WROTE=("User", "Post", users, users),
        HAS=("Post", "Tag", users, users // 2),
    )
    model = train(client, graph, paths="User-User", smoothing=0)
    assert np.allclose(model.vectors("Tag")[1], model.vectors("User")[1].reshape(200, 2, -1).mean(axis=1), atol=1e-6)


def test_a_triangle_gets_usable_vectors(client):
    model = train(client, build({"Node": 3}, LINK=("Node", "Node", [0, 1, 2], [1, 2, 0])), smoothing=0)
    assert np.linalg.norm(model.vectors("Node")[1], axis=1).min() > 1e-9


def test_a_killed_worker_costs_only_its_round_and_changes_nothing(client, undisturbed, tmp_path):
    """The first worker to finish a bucket of the second round dies at once, with all that it holds."""
    with killing_a_worker(client, tmp_path, "train", after=6) as finished:
        model = train(client, communities())
    assert 12 < finished() <= 12 + 2  # Of the run's 12 buckets, only those of that turn are repeated.
    assert np.array_equal(model.table, undisturbed.table)


def test_a_run_goes_on_after_all_its_workers_have_died(client, undisturbed):
    """The next round's tasks are meant for workers that are gone, and no other is there yet."""
    processes = client.run(os.getpid).values()

    def kill_all(progress):
        if (progress.stage, progress.done) == ("Training", 3):
            for process in processes:
                os.kill(process, signal.SIGKILL)

    model = train(client, communities(), kill_all)
    client.wait_for_workers(2, 60)
    assert np.array_equal(model.table, undisturbed.table)


@pytest.mark.parametrize("stage", ["Training", "Smoothing", "Saving the model"])
def test_a_stopped_run_resumes(client, undisturbed, stage):
    with pytest.raises(KeyboardInterrupt):
        train(client, communities(), stop_at(stage))
    seen = []
    model = train(client, communities(), seen.append)
    assert np.array_equal(model.table, undisturbed.table)
    assert ("Training", 3) not in [(progress.stage, progress.done) for progress in seen]
    assert os.listdir() == ["m.pathemb"]  # noqa: PTH208


def test_a_checkpoint_serves_its_own_job_only(client):
    with pytest.raises(KeyboardInterrupt):
        train(client, communities(), stop_at("Training"))
    with pytest.raises(PathembError, match="another value of seed"):
        train(client, communities(), seed=1)
    with pytest.raises(PathembError, match="another graph"):
        train(client, communities(seed=1))
    assert train(client, communities(), overwrite=True, dim=8, smoothing=0).table[:, 8:].max() == 0


def test_a_folder_of_the_users_is_left_alone(client):
    FOLDER.mkdir()
    (FOLDER / "mine.npy").write_text("mine")
    with pytest.raises(PathembError, match="is no checkpoint"):
        train(client, communities(), overwrite=True)
    assert (FOLDER / "mine.npy").read_text() == "mine"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"paths": [{"pattern": "Ticket-Tag", "context": True}]}, "context vectors"),
        ({"network_rate": 1e6}, "diverged"),
    ],
)
def test_what_cannot_be_trained_is_refused(client, settings, message):
    with pytest.raises(PathembError, match=message):
        train(client, help_desk(), **settings)


def test_another_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(pathemb, "__version__", "0.0.1")
    with pytest.raises(PathembError, match=r"The worker .* has pathemb .* Install pathemb 0\.0\.1"):
        train(client, communities())


def test_a_worker_that_cannot_see_the_folder_is_refused(client):
    """Each process finds its own working folder under this name."""
    if not Path("/proc/self/cwd").exists():
        pytest.skip("needs /proc")
    with pytest.raises(PathembError, match="cannot see the graph"):
        PartitionedRun(communities(), Settings(), client, Path("/proc/self/cwd/m.pathemb")).complete()
    assert not FOLDER.exists()


def test_a_worker_spills_before_its_libraries_and_results_fill_it(client):
    """Dask by itself would keep results of up to 60% of the limit of 2 GB. These take no memory until they are used."""
    workers = cluster.Cluster(client)
    kept = [workers.submit(np.zeros, 100_000_000, np.uint8, place=0) for _ in range(10)]
    workers.compute([workers.submit(len, each, place=0) for each in kept])
    assert any(client.run(lambda dask_worker: len(dask_worker.data.disk)).values())


def test_a_cluster_with_too_little_is_refused(monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.1)
    options = {"n_workers": 0, "threads_per_worker": 64, "memory_limit": "8GB", "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(**options, **LOOPBACK) as local, local.get_client() as client:
        with pytest.raises(PathembError, match="has no workers"):
            train(client, communities())
        local.scale(1)
        client.wait_for_workers(1)
        with pytest.raises(PathembError, match=r"too small: each thread of a worker needs .* has 125 MB"):
            train(client, communities())


def test_the_least_worker_of_the_estimate_is_the_least_that_is_accepted():
    graph = communities(100_000)
    _, settings = resolve(graph, Settings(dim=4096))
    least = sizing.estimate_cluster(graph, None, settings).least_worker_bytes
    sizing.check_fits(graph, settings, sizing.partition_count(graph, settings, 1, least + 1), least + 1)
    with pytest.raises(PathembError, match="too small"):
        sizing.check_fits(graph, settings, sizing.partition_count(graph, settings, 1, least - 1), least - 1)


def test_smaller_workers_and_more_workers_both_get_more_partitions():
    graph = communities(100_000)
    _, settings = resolve(graph, Settings(dim=4096))
    clusters = [(1, 64e9), (4, 64e9), (1, 1e9)]
    assert [sizing.partition_count(graph, settings, *each) for each in clusters] == [4, 8, 34]


def test_a_killed_client_resumes(client, undisturbed, cli):
    pathemb.convert(communities(), "g.pathemb")
    address = client.scheduler.address
    code = f"""
import os, pathemb
die = lambda progress: progress.stage == "Training" and os.kill(os.getpid(), {signal.SIGKILL:d})
pathemb.train_and_save("g.pathemb", "m.pathemb", settings={SMALL}, scheduler="{address}", progress=die)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert any(FOLDER.glob("turn3.*"))
    options = [part for name, value in SMALL.items() for part in ("--set", f"{name}={value}")]
    cli("train", "g.pathemb", "-o", "m.pathemb", "--scheduler", address, *options, "--write", "v.csv", "--json").json()
    assert np.array_equal(pathemb.Model.load("m.pathemb").table, undisturbed.table)
    assert len(Path("v.csv").read_text().splitlines()) == 1 + 1200


def test_an_address_without_a_scheduler_gets_one_message(cli, monkeypatch):
    monkeypatch.setattr(cluster, "PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert cli("train", "demo://100", "--scheduler", address).fails_with("No Dask scheduler answers", address)
    assert cli("train", "demo://100", "--scheduler", "typo://here").fails_with("No Dask scheduler answers")


def test_a_job_that_cannot_fit_is_told_of_clusters(cli, monkeypatch):
    monkeypatch.setattr("pathemb.training.estimate.free_memory", lambda: 1000)
    assert cli("train", "demo://100").fails_with("With --scheduler, it needs one worker of")


def test_training_without_a_scheduler_does_not_import_dask(python):
    code = (
        "import sys, pathemb; pathemb.train_and_save('demo://100', settings={'dim': 8}); print('dask' in sys.modules)"
    )
    assert python(code) == "False\n"
