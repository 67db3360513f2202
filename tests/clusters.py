"""A real Dask cluster for the tests, on this machine alone."""

import os
import signal
from contextlib import contextmanager, suppress

import pytest

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    "worker_dashboard_address": "127.0.0.1:0",
}


@contextmanager
def two_workers():
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"}),  # A killed one may be slow to return.
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="2GB", **LOOPBACK) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def killing_a_worker(client, folder, task_name, after):
    """The worker that finishes a task of this name, `after` so many others, dies at once with all that it holds.

    Yields a function that counts how often such tasks have run.
    """
    grave = folder / "killed"
    log = folder / "finished"

    def finished():
        return len(log.read_text().split())

    class Killer(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if (start, finish) != ("executing", "memory") or not str(key).startswith(task_name):
                return
            with log.open("a") as file:
                print(key, file=file)
            if finished() > after:
                with suppress(FileExistsError):
                    grave.touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    client.register_plugin(Killer(), name="killer")
    try:
        yield finished
    finally:
        client.wait_for_workers(2, 60)
        client.unregister_worker_plugin("killer")
    assert grave.exists()


def stop_at(stage):
    def report(progress):
        if progress.stage == stage:
            raise KeyboardInterrupt

    return report
