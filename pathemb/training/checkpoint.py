"""Stopping a run between two chunks, and taking it up again."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xxhash

from pathemb import archive
from pathemb.errors import PathembError
from pathemb.files import FilePath
from pathemb.graph import Graph
from pathemb.settings import Settings
from pathemb.task import Task
from pathemb.training.trainer import Trainer


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C and SIGTERM back until the block has finished."""
    arrived: list[int] = []
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    handlers = {
        stop: signal.signal(stop, lambda number, _: arrived.append(number)) for stop in stops if signal.getsignal(stop)
    }
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
    for number in arrived[:1]:
        signal.raise_signal(number)


class Checkpoint:
    """What a run has found so far, as `results`, and the trainer of the stage that it is in."""

    def __init__(
        self, path: FilePath | None, graph: Graph, task: Task | None, settings: Settings, *, resume: bool
    ) -> None:
        self._path, self._graph, self._task = path, graph, task
        self._settings = settings.model_dump(mode="json", exclude={"threads"})
        self._active: tuple[str, Trainer] | None = None
        self._saved: dict[str, Any] = {}
        if resume and path:
            self._saved = archive.load(path)
            if self._saved["kind"] != "checkpoint":
                raise PathembError(f"{path} holds a {self._saved['kind']}, not a checkpoint. Name another file.")
            changed = [name for name, value in self._settings.items() if self._saved["settings"].get(name) != value]
            if self._saved["digest"] != self._digest() or changed:
                cause = "another graph" if self._saved["digest"] != self._digest() else f"another value of {changed[0]}"
                raise PathembError(f"{path} was made with {cause}. Repeat the command that made it, or delete it.")
        self.results: dict[str, Any] = self._saved.get("results", {})

    def restore(self, stage: str, trainer: Trainer) -> None:
        """Brings an initialised trainer to where the stage was stopped, if it was, and follows it from here on."""
        if self._saved.get("stage") == stage:
            trainer.resume(self._saved["record"])
            for name, values in ({"table": trainer.table} | trainer.state).items():
                values[:] = self._saved["arrays"][name]
        self._active, self._saved = (stage, trainer), self._saved if self._saved.get("stage") != stage else {}

    def release(self) -> None:
        self._active = None

    def save(self) -> None:
        if self._path is None or (self._saved and not self._active):  # Nothing newer than the file has been reached.
            return
        content = {"kind": "checkpoint", "settings": self._settings, "digest": self._digest(), "results": self.results}
        if self._active and self._active[1].record["chunk"]:
            stage, trainer = self._active
            content |= {"stage": stage, "record": trainer.record, "arrays": {"table": trainer.table} | trainer.state}
        archive.save(self._path, content)

    def _digest(self) -> str:
        matrices = [relation.matrix for relation in self._graph.relations]
        if self._task:
            matrices += [self._task.labels, *self._task.features.values()]
        digest = xxhash.xxh3_64(repr(self._graph).encode())
        for part in (part for matrix in matrices for part in (matrix.indptr, matrix.indices, matrix.data)):
            digest.update(part.data)
        return digest.hexdigest()
