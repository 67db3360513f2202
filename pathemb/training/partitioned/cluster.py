"""A Dask cluster, checked before it is trusted with hours of work."""

import asyncio
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from importlib.metadata import version
from operator import getitem
from pathlib import Path
from typing import Any, TypeAlias

from distributed import Client, KilledWorker
from distributed.comm import CommClosedError
from distributed.versions import VersionMismatchWarning

import pathemb
from pathemb.errors import PathembError
from pathemb.machine import free_memory, processors
from pathemb.training.partitioned.memory import allow_for_libraries

Lazy: TypeAlias = Any  # A result that Dask has yet to compute, or keeps on the cluster.

PATIENCE_SECONDS = 10
_SECONDS_BETWEEN_LOOKS = 3
_TIMEOUTS = TimeoutError, asyncio.TimeoutError  # They are one class only from Python 3.11 on.


class Cluster:
    """The workers that a scheduler has now. Each thread of a worker is a slot, which runs one task at a time.

    Attributes:
        slots: How many there are.
        slot_bytes: The memory of the smallest.
        threads: How many threads a task may use: a slot's share of its machine's processors.
    """

    def __init__(self, client: Client) -> None:
        self._client = client
        with suppress(TimeoutError):
            client.wait_for_workers(1, PATIENCE_SECONDS)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        if not workers:
            raise PathembError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS --nthreads 1`.")
        self._check_versions()
        self._addresses: list[str] = []
        self._find_workers()

        slots_of_host: Counter[str] = Counter()
        for worker in workers.values():
            slots_of_host[worker["host"]] += worker["nthreads"]
        self.slots = slots_of_host.total()
        host_slots = {address: slots_of_host[worker["host"]] for address, worker in workers.items()}
        self.threads = min(max(count // host_slots[name], 1) for name, count in self._ask(processors, workers).items())
        self.slot_bytes = min(
            workers[name]["memory_limit"] // workers[name]["nthreads"] or free // host_slots[name]  # 0 is no limit.
            for name, free in self._ask(free_memory, workers).items()
        )

    def check_shares(self, file: Path) -> None:
        """Refuse a cluster in which some worker cannot see a file that the client has written."""
        blind = [address for address, exists in self._client.run(file.exists).items() if not exists]
        if blind:
            raise PathembError(
                f"The worker {blind[0]} cannot see the graph in {file.parent}. Put the model (-o) on a file system "
                "that every worker has at the same path."
            )

    def submit(self, task: Callable[..., Any], *arguments: Any, place: float | None = None) -> Lazy:
        """Starts a task. Its result stays on the cluster while the client refers to it, or another task needs it.

        Args:
            task: What to call.
            arguments: Any of them may be a lazy result, or a list or dictionary of such.
            place: Where among the slots to run it, from 0 up to 1, as long as that worker lives. Left to itself, Dask
                gives a task to the worker that has most of its inputs, even if another is idle.
        """
        wish = {}
        if place is not None and self._addresses:
            wish = {"workers": [self._addresses[int(place * len(self._addresses))]], "allow_other_workers": True}
        return self._client.submit(task, *arguments, pure=False, **wish)

    def parts_of(self, result: Lazy, count: int) -> list[Lazy]:
        """The first parts of a task's result. They are taken out at once, before Dask would spill or move it whole."""
        # Dask spreads many tasks that share a few inputs over the workers, unless they name some.
        wish = {"workers": self._addresses, "allow_other_workers": True} if self._addresses else {}
        return list(self._client.map(getitem, [result] * count, range(count), pure=False, priority=1, **wish))

    def compute(self, *results: Any) -> Any:
        """Waits for some results, each of which is lazy or a list of lazy ones."""
        try:
            found = self._wait(self.submit(list, list(results)))  # At Ctrl-C, `gather` would log an error for each.
            self._find_workers()
            return found
        except KilledWorker as error:
            raise PathembError(
                "One task has killed several workers, most likely for want of memory. Give the workers more, and "
                "repeat the command to resume."
            ) from error
        except (CancelledError, CommClosedError) as error:
            raise PathembError("The Dask scheduler has gone. Start it, and repeat the command to resume.") from error

    def _wait(self, result: Lazy) -> Any:
        while not result.done():
            try:
                result.exception(timeout=_SECONDS_BETWEEN_LOOKS)
            except _TIMEOUTS:
                self._client.run_on_scheduler(_place_anew)
                self._find_workers()
        return result.result()

    def _find_workers(self) -> None:
        """Some may have come or gone."""
        threads = self._client.nthreads()
        if new := threads.keys() - self._addresses:
            self._client.run(allow_for_libraries, workers=list(new), on_error="ignore")
        self._addresses = [address for address in sorted(threads) for _ in range(threads[address])]

    def _ask(self, question: Callable[[], int], workers: Iterable[str]) -> dict[str, int]:
        return dict(self._client.run(question, workers=list(workers)))

    def _check_versions(self) -> None:
        """The scheduler needs pathemb too, since it unpacks the tasks."""
        answers = self._client.run(version, "pathemb", on_error="return")
        found = {f"worker {address}": answer for address, answer in answers.items()}
        try:
            found["scheduler"] = self._client.run_on_scheduler(version, "pathemb")
        except ImportError as error:
            found["scheduler"] = error
        for name, answer in found.items():
            if answer != pathemb.__version__:
                has = f"pathemb {answer}" if isinstance(answer, str) else "no pathemb"
                raise PathembError(f"The {name} has {has}. Install pathemb {pathemb.__version__} there, as here.")


def places(count: int) -> list[float]:
    """Spreads so many tasks evenly over the slots."""
    return [(number + 0.5) / count for number in range(count)]


def _place_anew(dask_scheduler: Any) -> None:
    """Dask leaves a task waiting for its `place` for ever, if no other worker was running when that one was lost."""
    stranded = [task.key for task in dask_scheduler.unrunnable if task.loose_restrictions]
    dask_scheduler.transitions(dict.fromkeys(stranded, "processing"), "pathemb-place-anew")


@contextmanager
def connect(scheduler: str | Client) -> Iterator[Client]:
    """A client of the scheduler at an address. One that the caller has made stays open."""
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", VersionMismatchWarning)  # About other packages, which may well differ.
            client = Client(scheduler, timeout=PATIENCE_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PathembError(
            f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give the address that it "
            "prints, as in tcp://10.0.0.5:8786."
        ) from error
    with client:
        yield client
