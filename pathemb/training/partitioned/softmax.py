"""The default task's objective, with its training done by a cluster.

Its vectors lie in files of the shared folder, which the client maps. So the ordinary trainer, validation and checkpoint
work on them as they are. Each chunk is one round of `steps`.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.history import Parameter
from pathemb.settings import ResolvedSettings
from pathemb.storage.records import map_record, save_record
from pathemb.tasks.task import Task
from pathemb.threads import Job, ThreadPool
from pathemb.training.objectives.base import Chunk, Pacing
from pathemb.training.objectives.ranking import TASK_LOSS
from pathemb.training.objectives.softmax import SoftmaxObjective
from pathemb.training.partitioned.cluster import Cluster, Lazy, places
from pathemb.training.partitioned.copies import merged, summed
from pathemb.training.partitioned.excerpts import Excerpt, Slice, WholeTask
from pathemb.training.partitioned.rows import RowFile
from pathemb.training.partitioned.scratch import Scratch
from pathemb.training.partitioned.sizing import slicing
from pathemb.training.partitioned.steps import TABLE, Lesson, Partitioned, Steps
from pathemb.training.trainer import uninterrupted

_WHOLE_PAGES = 64  # So many rows fill whole pages of a file, so that no two machines write the same page.
_MOST_READERS = 4  # Each slice that reads its own rows goes through all of the files.


class ClusterSoftmax(SoftmaxObjective):
    """Starts and scores as on one machine, and has the workers train.

    Args:
        cluster: The workers.
        scratch: Where it may keep files, which every worker sees.
        worker_threads: How many threads each of their tasks uses.
    """

    guards_itself = True  # A round may take long, or wait for workers that never come back.

    def __init__(
        self,
        graph: Graph,
        task: Task,
        settings: ResolvedSettings,
        cluster: Cluster,
        scratch: Scratch,
        worker_threads: int,
    ) -> None:
        self._cluster = cluster
        self._scratch = scratch
        self._nodes = graph.nodes
        self._drafts: dict[str, RowFile] = {}
        super().__init__(graph, task, settings)
        self._worker_settings = settings.changed(threads=worker_threads)
        self._slicing = slicing(graph, task, settings, cluster.slots, cluster.slot_bytes)
        self._rounds = settings.passes * self._slicing.rounds_per_pass
        self.pacing = Pacing(work_per_sample=0, least_chunks=self._rounds)

    def focus(self, weights: Array) -> None:
        """The workers get the weights with the first round, and keep those."""
        self._draw_weights = weights

    def new_vectors(self, count: int, width: int) -> Array:
        return self._scratch.new_vectors(count, width) if count else super().new_vectors(count, width)

    def train(self, table: Array, chunk: Chunk, threads: ThreadPool, spare: list[Job]) -> dict[str, float]:
        arrays = {TABLE: Parameter(table, "row"), **self.parameters}
        steps = self._steps(arrays)
        lessons, drafts = self._cluster.compute(*self._start_learning(steps, self._slices_of(chunk)))
        drafts = [drafted for drafted in drafts if drafted.stretches]
        with uninterrupted():
            self._cluster.compute([self._cluster.submit(steps.write_rows, drafted) for drafted in drafts])
            for name in steps.small:
                _apply(arrays[name].values, name, lessons)

        for file in steps.small.values():
            file.path.unlink()
        for name, stretches in drafts:
            _check_seen(arrays[name].values, steps.partitioned[name], stretches[0])
        return {TASK_LOSS: fmean(lesson.loss for lesson in lessons)}

    def _steps(self, arrays: Mapping[str, Parameter]) -> Steps:
        """The client owns the parameters that are no vectors, and writes them out for each round."""
        partitioned = {}
        small = {}
        for name, each in arrays.items():
            if file := self._scratch.file_of(each.values):
                bounds = _bounds(self._usual_places[each.one_for_each], self._slicing.slices_per_round, file.shape[0])
                if name not in self._drafts:
                    self._drafts[name] = self._scratch.new_draft(file, self)
                partitioned[name] = Partitioned(file, self._drafts[name], each.one_for_each, bounds)
            else:
                small[name] = self._scratch.copy_to_file(each.values)
        return Steps(self._task_file, self._worker_settings, partitioned, small)

    def _start_learning(self, steps: Steps, slices: Sequence[Slice]) -> tuple[list[Lazy], list[Lazy]]:
        """All of a round but the writing. Returns its lessons and drafts. There are as many partitions as slices."""
        cluster = self._cluster
        count = len(slices)
        seats = places(count)
        hands = []
        if count > _MOST_READERS:
            listed = cluster.submit(list, [cluster.submit(steps.list_rows, part) for part in slices])
            for partition, place in enumerate(seats):
                hands.append(cluster.parts_of(cluster.submit(steps.hand_out, partition, listed, place=place), count))

        lessons = []
        shares = []
        for number, place in enumerate(seats):
            trained = cluster.submit(steps.train_slice, slices[number], [each[number] for each in hands], place=place)
            lesson, *own_shares = cluster.parts_of(trained, 1 + count)
            lessons.append(lesson)
            shares.append(own_shares)

        drafts = []
        for partition, name in product(range(count), steps.partitioned):
            copies = [each[partition] for each in shares]
            drafts.append(cluster.submit(steps.draft_rows, name, partition, copies, place=seats[partition]))
        return lessons, drafts

    def _slices_of(self, chunk: Chunk) -> list[Slice]:
        rounds, slices = self._slicing
        sweep, turn = divmod(chunk.number, rounds)
        samples = chunk.share_of(self.samples)
        return [
            Slice(sweep, turn * slices + number, rounds * slices, (samples + number) // slices)
            for number in range(slices)
        ]

    @cached_property
    def _task_file(self) -> Path:
        path = self._scratch.new_path(".pathemb")
        save_record(path, "graph", self._whole_task())
        return path

    @cached_property
    def _usual_places(self) -> dict[str, Array]:
        """The rows of one slice. Those of the others are spread in the same way."""
        first, *_ = self._slices_of(Chunk(0, self._rounds, self._worker_settings.seed, pace=1.0))
        return Excerpt(map_record(self._task_file, WholeTask), self._worker_settings, first).places

    def _whole_task(self) -> WholeTask:
        task = self.task
        return WholeTask(
            sizes={node_type: len(keys) for node_type, keys in self._nodes.items()},
            item_type=task.item_type,
            target_type=task.target_type,
            labelled=task.labelled,
            weights=self._draw_weights,
            labels=task.labels,
            features=task.features,
            own=task.own_nodes(self._nodes),
            idfs={node_type: task.idf(node_type) for node_type in task.features},
            negatives=self.targets.negatives,
            popularity=self.targets.popularity,
            log_draws=self.targets.log_draws,
            target_idf=self.known.idf,
        )


def _bounds(rows: Array, partitions: int, size: int) -> Array:
    """Partitions of so many rows in all, with equal shares of the `rows` of a slice."""
    inner = rows[np.arange(1, partitions) * len(rows) // partitions]
    return np.array([0, *(inner // _WHOLE_PAGES * _WHOLE_PAGES), size])


def _check_seen(mapped: Array, vectors: Partitioned, stretch: range) -> None:
    """A client that did not see the workers' rows would save the vectors that it started with."""
    file = vectors.file
    file.refresh()
    (drafted,) = vectors.draft.read_stretches([stretch])
    if not np.array_equal(mapped[stretch.start : stretch.stop], drafted, equal_nan=True):
        raise PathembError(
            f"This machine does not see what the workers write to {file.path.parent}. Put the model (-o) on a file "
            "system that keeps its machines' caches in step."
        )


def _apply(values: Array, name: str, lessons: Sequence[Lesson]) -> None:
    """Adagrad's sums of squares count every step, whatever its direction."""
    copies = [lesson.copies[name] for lesson in lessons if name in lesson.copies]
    combined = summed if name.endswith("squares") else merged
    values[:] = combined(values.reshape(-1, 1), copies)[:, 0]
