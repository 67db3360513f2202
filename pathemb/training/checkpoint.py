"""Saving a run as it goes, so that the same job can take it up again after Ctrl-C, a kill or a power cut."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.history import Parameter, PathSearch, TrainingRecord, Validation
from pathemb.ranking.method import Method
from pathemb.settings import ResolvedSettings
from pathemb.storage.files import FilePath, check_writable
from pathemb.storage.records import check_archive, load_record, save_record
from pathemb.tasks.task import Task
from pathemb.training.catching_up import CatchUp
from pathemb.training.trainer import Trainer

LEAST_SECONDS_BETWEEN_SAVES = 10.0
_SHARE_OF_TIME = 0.02  # That saving may take.
_BYTES_PER_SECOND = 500e6  # A guess at the disk's speed, until a save has been timed.


@dataclass
class Stage:
    """A trainer between two chunks.

    Attributes:
        name: Which of a run's trainers it is.
        checks: The rank gain at each check so far, in validation.
        signs: Those of the vectors before smoothing, once that has begun.
    """

    name: str
    record: TrainingRecord
    table: Array
    parameters: Mapping[str, Parameter]
    checks: list[float] = field(default_factory=list)
    signs: Array | None = None


@dataclass
class RunState:
    """All that a run has found so far.

    Attributes:
        job: A digest of each input that decides the result, by the name that a message gives it.
        settings: The job's settings.
        trials: The result of each finished trial of the path search.
        catch_up: Set if the final training goes on from validation's vectors.
    """

    job: Mapping[str, str]
    settings: Mapping[str, Any]
    trials: dict[str, Array | None] = field(default_factory=dict)
    search: PathSearch | None = None
    validation: Validation | None = None
    method: Method | None = None
    catch_up: CatchUp | None = None
    stage: Stage | None = None


class Checkpoint:
    """Holds a run's `state`, and keeps it in the file `path`, if there is one."""

    def __init__(self, path: FilePath | None, job: Mapping[str, str], settings: ResolvedSettings) -> None:
        self.path = None if path is None else Path(path)
        self.state = RunState(job, settings.model_dump(mode="json", exclude={"threads"}))
        self._waiting: Stage | None = None  # From the file, until the run reaches it.
        self._last_save = time.monotonic()
        self._save_seconds = 0.0

    def resume(self, *, overwrite: bool) -> None:
        """Takes up the file's state. That of another job is an error, or with `overwrite` is dropped."""
        if self.path is None:
            return
        check_writable(self.path)
        if not self.path.exists():
            check_archive(self.path, "checkpoint", overwrite=overwrite)
            return
        try:
            saved, _ = load_record(self.path, "checkpoint", RunState)
            self._check_same_job(saved)
        except PathembError:
            if overwrite:
                return
            raise
        self._waiting = saved.stage
        self.state = replace(saved, job=self.state.job, settings=self.state.settings, stage=None)

    def holds(self, name: str) -> bool:
        """Whether the file has a stage of this name, which is still to be followed."""
        return self._waiting is not None and self._waiting.name == name

    def follow(self, name: str, trainer: Trainer) -> Stage:
        """Brings an initialised trainer to where its stage was stopped, if it was, and saves it from here on."""
        stage = Stage(name, trainer.record, trainer.table, trainer.parameters)
        if (saved := self._waiting) and saved.name == name:
            trainer.resume(saved.record)
            trainer.table[:] = saved.table
            for parameter_name, parameter in saved.parameters.items():
                trainer.parameters[parameter_name].values[:] = parameter.values
            signs = None if saved.signs is None else saved.signs.copy()
            stage = replace(stage, record=trainer.record, checks=saved.checks, signs=signs)
            self._waiting = None
        self.state.stage = stage
        self._save_seconds = self._save_seconds or trainer.table.nbytes / _BYTES_PER_SECOND
        return stage

    def save_if_due(self) -> None:
        """Saves as often as a small share of the run's time allows."""
        if time.monotonic() - self._last_save >= max(LEAST_SECONDS_BETWEEN_SAVES, self._save_seconds / _SHARE_OF_TIME):
            self.save()

    def save(self) -> None:
        if self.path is None or self._waiting:  # The file is further on than the run.
            return
        began = time.monotonic()
        has_begun = self.state.stage and self.state.stage.record.chunk
        save_record(
            self.path, "checkpoint", self.state if has_begun else replace(self.state, stage=None), overwrite=True
        )
        self._last_save = time.monotonic()
        self._save_seconds = self._last_save - began

    def remove(self) -> None:
        """For when the model is safe elsewhere."""
        if self.path:
            self.path.unlink(missing_ok=True)

    def _check_same_job(self, saved: RunState) -> None:
        """A file of format 1 knows less of its job, and is held to what it knows."""
        settings = self.state.settings
        changed = [name for name, digest in saved.job.items() if self.state.job[name] != digest]
        changed += [f"value of {name}" for name, value in saved.settings.items() if settings[name] != value]
        if changed:
            raise PathembError(
                f"{self.path} was made with another {changed[0]}. Repeat the command that made it, or delete it."
            )


def input_digests(graph: Graph, task: Task | None) -> dict[str, str]:
    """The part of `RunState.job` that the source decides."""
    matrices = [relation.matrix for relation in graph.relations]
    if task:
        matrices += [task.labels, *task.features.values()]
    edges = [part for matrix in matrices for part in (matrix.indptr, matrix.indices, matrix.data)]
    times = [*map(graph.node_times, graph.nodes), *(relation.times for relation in graph.relations)]
    listed = [] if task is None or task.negatives is None else [task.negatives.indices, task.negatives.data]
    return {
        "graph": _digest(repr(graph), edges),
        "time": _digest("", (each for each in times if each is not None)),
        "list of false targets": _digest("", listed),
    }


def _digest(text: str, arrays: Iterable[Array]) -> str:
    digest = xxhash.xxh3_64(text.encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
