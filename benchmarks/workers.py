"""A real Dask scheduler and worker processes on this machine, perhaps each in a network namespace of its own."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distributed import Client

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
