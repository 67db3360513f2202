"""Training in partitions, on a real Dask scheduler with worker processes on this machine.

python -m benchmarks.cluster quality DATA    # against one machine, on a folder with labels.txt
python -m benchmarks.cluster rate            # two workers of one thread against one process with two
python -m benchmarks.cluster rate --link 1gbit    # each worker in a network namespace; needs root
python -m benchmarks.cluster memory          # a table of three times a worker's memory limit
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean

import numpy as np
import psutil
from distributed import Client

import pathemb
from benchmarks.graphs import skewed
from benchmarks.harness import PATHEMB, command, timed
from benchmarks.scoring import macro_f1
from pathemb.training.trainer import Progress

DASK = Path(sys.executable).with_name("dask")
LOOPBACK = "127.0.0.1"
_SUBNET = "10.77.0"


@contextmanager
def process(*arguments: object) -> Iterator[None]:
    started = subprocess.Popen(list(map(str, arguments)), stderr=subprocess.DEVNULL, preexec_fn=os.setpgrp)
    try:
        yield
    finally:
        os.killpg(started.pid, signal.SIGKILL)
        started.wait()


def shell(*lines: str) -> None:
    for line in lines:
        subprocess.run(line.split(), check=True)


@contextmanager
def namespaces(count: int, link: str) -> Iterator[list[str]]:
    """Network namespaces on a bridge, each with a link of this rate in both directions."""
    names = [f"pathemb{number}" for number in range(count)]
    with ExitStack() as stack:
        shell("ip link add pathemb type bridge", f"ip address add {_SUBNET}.1/24 dev pathemb", "ip link set pathemb up")
        stack.callback(shell, "ip link delete pathemb")
        for number, name in enumerate(names):
            shell(f"ip netns add {name}")
            stack.callback(shell, f"ip netns delete {name}")
            limit = f"root tbf rate {link} burst 1mb latency 50ms"
            shell(
                f"ip link add {name} type veth peer name eth0 netns {name}",
                f"ip link set {name} master pathemb up",
                f"ip -n {name} address add {_SUBNET}.{number + 2}/24 dev eth0",
                f"ip -n {name} link set eth0 up",
                f"ip -n {name} link set lo up",
                f"tc qdisc add dev {name} {limit}",
                f"tc -n {name} qdisc add dev eth0 {limit}",
            )
        yield names


@contextmanager
def cluster(work: Path, workers: int, memory: str = "4GB", link: str | None = None) -> Iterator[Client]:
    """A client of workers with one thread each."""
    address_file = Path(tempfile.mkdtemp(dir=work)) / "scheduler.json"
    quiet = "--scheduler-file", address_file, "--no-dashboard"
    with ExitStack() as stack:
        names = stack.enter_context(namespaces(workers, link)) if link else [None] * workers
        host = f"{_SUBNET}.1" if link else LOOPBACK
        listening = "--host", host, "--port", 0, "--dashboard-address", f"{LOOPBACK}:0"
        stack.enter_context(process(DASK, "scheduler", *listening, *quiet))
        for number, name in enumerate(names):
            inside: Sequence[str] = ("ip", "netns", "exec", name) if name else ()
            host = f"{_SUBNET}.{number + 2}" if link else LOOPBACK
            limits = "--nthreads", 1, "--memory-limit", memory, "--local-directory", work
            listening = "--host", host, "--dashboard-address", f"{LOOPBACK}:0"
            stack.enter_context(process(*inside, DASK, "worker", *listening, *limits, *quiet))
        client = stack.enter_context(Client(scheduler_file=address_file, set_as_default=False))
        client.wait_for_workers(workers)
        yield client


def train_on(client: Client, graph: pathemb.Graph, work: Path, **settings: object) -> pathemb.Model:
    settings |= {"threads": 1}
    return pathemb.train_and_save(graph, work / "model.pathemb", settings=settings, scheduler=client).model


def quality(work: Path, data: Path, seeds: int) -> None:
    graph = pathemb.load(data)

    def show(name: str, models: Iterator[pathemb.Model]) -> None:
        scores = [macro_f1(graph, model.table, data) for model in models]
        print(f"{name}: Macro-F1 {fmean(scores):.3f}, the mean of {np.round(scores, 3)}", flush=True)

    show("One machine", (pathemb.train(graph, seed=seed, threads=1) for seed in range(seeds)))
    for workers in (2, 4):
        with cluster(work, workers) as client:
            show(f"{workers} workers", (train_on(client, graph, work, seed=seed) for seed in range(seeds)))


def rate(work: Path, edges: int, link: str | None) -> None:
    graph = skewed(edges)
    pathemb.train(skewed(20_000), samples=100_000)  # Loads the kernels.
    seconds, alone = timed(lambda: pathemb.train(graph, threads=2).history.training)
    print(f"One process: {alone.samples / alone.seconds / 1e6:.1f}M samples a second, {seconds:.1f} s in all")

    with cluster(work, 2, link=link) as client:
        train_on(client, skewed(20_000), work, samples=100_000, smoothing=1)
        received = {"": _received(client)}

        def count(progress: Progress) -> None:
            received[progress.stage] = _received(client)

        path = work / "model.pathemb"
        seconds, saved = timed(
            lambda: pathemb.train_and_save(graph, path, settings={"threads": 1}, scheduler=client, progress=count)
        )
    record = saved.model.history.training
    share = (record.samples / record.seconds) / (alone.samples / alone.seconds)
    print(
        f"Two workers: {record.samples / record.seconds / 1e6:.1f}M samples a second ({share:.0%}), {seconds:.1f} s in "
        f"all; {record.samples:,} samples in {record.chunk} turns, and {record.smoothing_rounds} rounds of smoothing; "
        f"{(received['Training'] - received['']) / record.samples:.1f} bytes between workers for each sample"
    )


def memory(work: Path, limit: int, ratio: float, dim: int) -> None:
    source = work / "graph.pathemb"
    model = work / "model.pathemb"
    pathemb.convert(skewed(10 * round(ratio * limit / (4 * dim)) + 100), source)
    with cluster(work, 1, str(limit)) as client:
        (before,) = client.nthreads()
        seconds, peak = command(
            PATHEMB, "train", source, "-o", model, "--dim", dim, "--scheduler", client.scheduler.address
        )
        assert list(client.nthreads()) == [before], "The worker was restarted."
        (worker_peak,) = client.run(_peak_bytes).values()
    print(f"Table {pathemb.Model.load(model).table.nbytes / 1e6:,.0f} MB, limit {limit / 1e6:,.0f} MB: {seconds:.0f} s")
    print(f"Peak MB: the worker {worker_peak / 1e6:.0f}, train {peak / 1e6:.0f}")
    for step in (("similar", model, "p1"), ("export", model, work / "vectors.parquet")):
        print(f"Peak MB of {step[0]}, without the pages of mapped files: {_own_peak(PATHEMB, *step) / 1e6:.0f}")


def _own_peak(*arguments: object) -> int:
    """A command's peak bytes, without those that the system can take back at any time."""
    peak = 0
    with psutil.Popen(list(map(str, arguments)), stdout=subprocess.DEVNULL) as running:
        while running.poll() is None:
            memory = running.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    assert running.returncode == 0
    return peak


def _received(client: Client) -> int:
    """The bytes that workers have got from each other."""
    return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["quality", "rate", "memory"])
    parser.add_argument("data", type=Path, nargs="?", help="for quality: a folder such as aminer_labels")
    parser.add_argument("--seeds", type=int, default=3, help="for quality")
    parser.add_argument("--edges", type=float, default=1e7, help="for rate: ten for each node")
    parser.add_argument("--link", help="for rate: each worker's bandwidth, as tc spells it")
    parser.add_argument("--limit", type=float, default=7e8, help="for memory: the worker's limit in bytes")
    parser.add_argument("--ratio", type=float, default=3, help="for memory: the table's size over that limit")
    parser.add_argument("--dim", type=int, default=1024, help="for memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if arguments.part == "quality":
            quality(Path(work), arguments.data, arguments.seeds)
        elif arguments.part == "rate":
            rate(Path(work), int(arguments.edges), arguments.link)
        else:
            memory(Path(work), int(arguments.limit), arguments.ratio, arguments.dim)


if __name__ == "__main__":
    main()
