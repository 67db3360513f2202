"""A whole run without a task on a cluster: train, smooth, fill, and save. Each round ends with a checkpoint."""

import time
from pathlib import Path
from typing import cast

import numpy as np
import xxhash
from distributed import Client

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.layout import Layout, degrees
from pathemb.history import History, TrainingRecord
from pathemb.model import Model
from pathemb.settings import Settings
from pathemb.storage.archive import Pieces
from pathemb.training import smoothing
from pathemb.training.checkpoint import input_digests
from pathemb.training.defaults import resolve
from pathemb.training.partitioned.cluster import Cluster
from pathemb.training.partitioned.folder import Folder, State, StoredTable
from pathemb.training.partitioned.network import NetworkRounds
from pathemb.training.partitioned.partitions import Partitioning
from pathemb.training.partitioned.sizing import check_fits, cluster_refusal, partition_count
from pathemb.training.partitioned.smoothing import NeighbourRounds
from pathemb.training.trainer import Progress, Reporter, uninterrupted


class PartitionedRun:
    """Checks a job and its cluster when it is made, and does the job in `complete`.

    Args:
        graph: What to learn from.
        requested: The settings as the user gave them. Their `threads` are those of each task.
        client: Leads to the cluster.
        path: The model's file. The workers must see its folder.
        overwrite: Whether a file that is no model, and a checkpoint of another job, may be replaced.
    """

    def __init__(
        self, graph: Graph, requested: Settings, client: Client, path: Path, *, overwrite: bool = False
    ) -> None:
        self.graph = graph
        self.task, settings = resolve(graph, requested)
        if refusal := cluster_refusal(self.task, settings):
            raise PathembError(refusal)
        self._cluster = Cluster(client)
        self.settings = settings.changed(threads=requested.threads or self._cluster.threads)
        self._requested = requested
        self._path = path
        self._overwrite = overwrite
        self._report: Reporter = lambda _: None
        self.checkpoint = Folder(path.absolute().with_name(f"{path.name}.partitions"))
        self._state = self._starting_state()
        check_fits(graph, self.settings, self._state.partitioning.count, self._cluster.slot_bytes)

    def complete(self, report: Reporter | None = None) -> Model:
        """Trains, saves the model, and opens it. The checkpoint goes once the model is safe."""
        self._report = report or self._report
        try:
            if not self._state.record.chunk:
                self.checkpoint.create(self._state, self.graph)
            self._cluster.check_shares(self.checkpoint.edges_file)
            if self._state.phase == "training":
                self._train()
        finally:
            if not self._state.record.chunk:  # There is nothing to resume from.
                self.checkpoint.remove()
        rounds = NeighbourRounds(self._cluster, self.checkpoint, self.graph, self._state.trained, self.settings.threads)
        if self._state.phase == "smoothing":
            self._smooth(rounds)
        if self.settings.objective == "default":
            self._fill(rounds)
        self._save()
        return Model.load(self._path)

    @property
    def _table(self) -> StoredTable:
        return StoredTable(self.checkpoint.path, self._state.partitioning, self._state.labels)

    @property
    def _signs(self) -> StoredTable:
        return self._table.relabelled("signs")

    def _starting_state(self) -> State:
        """That of the checkpoint, or else a new one."""
        values = self.settings.model_dump(mode="json", exclude={"threads"})
        job = input_digests(self.graph, None) | {f"value of {name}": str(value) for name, value in values.items()}
        if saved := self.checkpoint.saved_state(job, overwrite=self._overwrite):
            return saved
        count = partition_count(self.graph, self.settings, self._cluster.slots, self._cluster.slot_bytes)
        partitioning = Partitioning({node_type: len(keys) for node_type, keys in self.graph.nodes.items()}, count)
        return State(job, partitioning, {}, TrainingRecord(), {}, np.zeros(self.graph.node_count, bool))

    def _commit(self, table: StoredTable) -> None:
        self._state.labels = table.labels
        self.checkpoint.commit(self._state, table, self._signs)

    def _train(self) -> None:
        state = self._state
        record = state.record
        rounds = NetworkRounds(self._cluster, self.checkpoint, state.partitioning, self.settings)
        state.trained = rounds.reached
        while record.chunk < rounds.turns:
            began = time.perf_counter()
            table, turns = rounds.train(self._table, state.parameters, record.chunk)
            for turn in turns:
                record.chunk += 1
                record.samples += turn.samples
                for name, loss in turn.losses.items():
                    record.losses.setdefault(name, []).append([record.samples, loss])
            record.seconds += time.perf_counter() - began
            state.parameters = turns[-1].parameters
            if record.chunk == rounds.turns:
                state.phase = "smoothing" if self.settings.smoothing else "filling"
            self._commit(table)
            rate = record.samples / record.seconds
            self._report(Progress("Training", record.chunk, rounds.turns, rate, dict(turns[-1].losses)))

    def _smooth(self, rounds: NeighbourRounds) -> None:
        record = self._state.record
        most_rounds = self.settings.smoothing
        probes = smoothing.probe_pairs(self._state.trained)
        table = self._table if record.smoothing_rounds else rounds.begin(self._table, self._signs)
        while smoothing.wants_round(table.take(probes), record.smoothing_rounds, most_rounds):
            table = rounds.average(table, self._signs, f"round{record.smoothing_rounds}")
            record.smoothing_rounds += 1
            self._commit(table)
            self._report(Progress("Smoothing", record.smoothing_rounds, most_rounds))
        table = rounds.finish(table, self._signs)
        self._state.phase = "filling"
        self._commit(table)
        self._report(Progress("Smoothing", 1, 1))

    def _fill(self, rounds: NeighbourRounds) -> None:
        layout = Layout(self.graph)
        trained = self._state.trained
        linked = degrees(self.graph) > 0
        table = self._table
        for number in range(smoothing.FILL_ROUNDS):
            for node_type in self.graph.nodes:
                if (linked[layout[node_type]] & ~trained[layout[node_type]]).any():
                    table = rounds.fill(table, node_type, f"filled{number}")
        self._state.labels = table.labels

    def _save(self) -> None:
        self._report(Progress("Saving the model", 0, 0))
        state = self._state
        table = Pieces((self.graph.node_count, self._table.width), self._table.pieces())
        model = Model(
            graph=self.graph.for_model(),
            settings=self.settings,
            requested=self._requested,
            table=cast(Array, table),  # This model is only ever saved, and a file holds pieces as it does an array.
            trained=state.trained,
            parameters=state.parameters,
            history=History(state.record),
            lineage=xxhash.xxh3_64_hexdigest(self._table.take(smoothing.probe_pairs(state.trained)[0]).data),
        )
        model.save(self._path, overwrite=self._overwrite)
        with uninterrupted():
            self.checkpoint.remove()
