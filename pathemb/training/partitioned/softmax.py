"""The default task's objective, with its training done by a cluster.

Its vectors lie in files of the shared folder, which the client maps. So the ordinary trainer, validation and checkpoint
work on them as they are. Each chunk is a round of three steps:

1. Each worker trains a slice of the items, on a copy of the rows that these touch.
2. Dask takes each change to the owner of its partition, which merges those of all slices and notes the new rows.
3. Once all have done so, the owners write their rows into the files.

No step changes what it or an earlier step is still to read, so Dask may repeat any task, and the result is the same.
"""

import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
from dask.delayed import delayed

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.settings import ResolvedSettings
from pathemb.storage.records import save_record
from pathemb.tasks.task import Task
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Pacing
from pathemb.training.objectives.ranking import TASK_LOSS
from pathemb.training.objectives.softmax import SoftmaxObjective
from pathemb.training.partitioned.cluster import Cluster, parts_of
from pathemb.training.partitioned.excerpts import TABLE, Lesson, Slice, WholeTask, train_slice
from pathemb.training.partitioned.folder import map_array, write_array
from pathemb.training.partitioned.rows import Change, Mapped, RowFile, merged, summed
from pathemb.training.partitioned.sizing import slicing


class _Note(NamedTuple):
    """The files in which an owner notes some `rows` of the array with this `name`, and their new `vectors`."""

    name: str
    rows: Path
    vectors: Path


class ClusterSoftmax(SoftmaxObjective):
    """Starts and scores as on one machine, and has the workers train.

    Args:
        cluster: The workers.
        folder: Where it may keep files, which every worker sees.
        worker_threads: How many threads each of their tasks uses.
    """

    def __init__(
        self, graph: Graph, task: Task, settings: ResolvedSettings, cluster: Cluster, folder: Path, worker_threads: int
    ) -> None:
        self._cluster = cluster
        self._folder = folder
        self._mapped: dict[RowFile, Mapped] = {}
        super().__init__(graph, task, settings)
        self._worker_settings = settings.changed(threads=worker_threads)
        self._slicing = slicing(graph, task, settings, cluster.slots, cluster.slot_bytes)
        self.pacing = Pacing(work_per_sample=0, least_chunks=settings.passes * self._slicing.rounds_per_pass)
        self._task_file = self._new_path(".pathemb")
        save_record(self._task_file, "graph", self._whole_task(graph))

    def new_vectors(self, count: int, width: int) -> Array:
        if not count:  # An empty file cannot be mapped.
            return super().new_vectors(count, width)
        file = RowFile(self._new_path(".rows"), (count, width))
        self._mapped[file] = file.create()
        return np.asarray(self._mapped[file])

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        arrays = {TABLE: table} | {name: parameter.values for name, parameter in self.parameters.items()}
        shared = {name: file for name, values in arrays.items() if (file := self._file_of(values))}
        # The parameters that are no vectors are small. The client owns them, and hands them out in each round.
        copied = {name: self._copy_to_file(values) for name, values in arrays.items() if name not in shared}

        lessons, notes = self._learn(chunk, shared, copied)
        self._cluster.compute([delayed(_write_rows)(shared[note.name], note) for note in notes])

        for name, file in copied.items():
            _apply(arrays[name], name, lessons)
            file.path.unlink()
        for note in notes:
            _check_seen(arrays[note.name], shared[note.name], note)
            note.rows.unlink()
            note.vectors.unlink()
        return {TASK_LOSS: fmean(lesson.loss for lesson in lessons)}

    def _learn(
        self, chunk: Chunk, shared: dict[str, RowFile], copied: dict[str, RowFile]
    ) -> tuple[list[Lesson], list[_Note]]:
        """A round's first two steps. Returns the changes to the `copied` arrays, and the notes of the `shared` ones."""
        owners = self._slicing.slices_per_round
        lessons = []
        shares = []
        for part in self._slices_of(chunk):
            lesson = delayed(train_slice)(self._task_file, shared | copied, self._worker_settings, part)
            for_client, *for_owners = parts_of(delayed(_shared_out)(lesson, list(shared), owners), 1 + owners)
            lessons.append(for_client)
            shares.append(for_owners)
        notes = []
        for owner in range(owners):
            for name, file in shared.items():
                note = _Note(name, self._new_path(".npy"), self._new_path(".npy"))
                notes.append(delayed(_note_rows)(file, [share[owner] for share in shares], note))
        lessons, notes = self._cluster.compute(lessons, notes)
        return lessons, notes

    def _slices_of(self, chunk: Chunk) -> list[Slice]:
        rounds, slices = self._slicing
        sweep, turn = divmod(chunk.number, rounds)
        samples = chunk.share_of(self.samples)
        return [
            Slice(sweep, turn * slices + number, rounds * slices, (samples + number) // slices)
            for number in range(slices)
        ]

    def _whole_task(self, graph: Graph) -> WholeTask:
        task = self.task
        return WholeTask(
            sizes={node_type: len(keys) for node_type, keys in graph.nodes.items()},
            item_type=task.item_type,
            target_type=task.target_type,
            labelled=task.labelled,
            weights=task.item_weights,
            labels=task.labels,
            features=task.features,
            own=task.own_nodes(graph.nodes),
            idfs={node_type: task.idf(node_type) for node_type in task.features},
            negatives=self.targets.negatives,
            popularity=self.targets.popularity,
            log_draws=self.targets.log_draws,
            target_idf=self.known.idf,
        )

    def _file_of(self, values: Array) -> RowFile | None:
        """The file that an array lies in, if any, with all that the client has written to it."""
        for file, memory in self._mapped.items():
            if np.may_share_memory(memory, values):
                memory.flush()
                return file
        return None

    def _copy_to_file(self, values: Array) -> RowFile:
        file = RowFile(self._new_path(".rows"), (len(values), 1))
        file.create()
        file.write(np.arange(len(values)), values[:, None])
        return file

    def _new_path(self, ending: str) -> Path:
        """A name is never used twice, so that the last tasks of a killed client do no harm to the next."""
        return self._folder / f"{secrets.token_hex(8)}{ending}"


def _shared_out(lesson: Lesson, names: Sequence[str], owners: int) -> list[Lesson | Mapping[str, Change]]:
    """The client's part of a lesson, and then each owner's changes to the arrays with these `names`."""
    for_client = {name: change for name, change in lesson.changes.items() if name not in names}
    by_owner = {name: lesson.changes[name].by_owner(owners) for name in names}
    for_owners = [{name: parts[owner] for name, parts in by_owner.items()} for owner in range(owners)]
    return [Lesson(for_client, lesson.loss), *for_owners]


def _note_rows(file: RowFile, shares: Sequence[Mapping[str, Change]], note: _Note) -> _Note:
    rows, vectors = merged([share[note.name] for share in shares])
    vectors += file.read(rows, out=np.empty_like(vectors))
    write_array(note.rows, rows)
    write_array(note.vectors, vectors)
    return note


def _write_rows(file: RowFile, note: _Note) -> None:
    file.write(map_array(note.rows), map_array(note.vectors))


def _check_seen(mapped: Array, file: RowFile, note: _Note) -> None:
    """A client that did not see the workers' rows would save the vectors that it started with."""
    file.refresh()
    if not np.array_equal(mapped[map_array(note.rows)[:1]], map_array(note.vectors)[:1], equal_nan=True):
        raise PathembError(
            f"This machine does not see what the workers write to {file.path.parent}. Put the model (-o) on a file "
            "system that keeps its machines' caches in step."
        )


def _apply(values: Array, name: str, lessons: Sequence[Lesson]) -> None:
    """Adagrad's sums of squares count every step, whatever its direction."""
    changes = [lesson.changes[name] for lesson in lessons]
    rows, steps = summed(changes) if name.endswith("squares") else merged(changes)
    values[rows] += steps[:, 0]
