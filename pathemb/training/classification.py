"""A run whose task is a property of nodes, such as ``Author.area``."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from pathemb.arrays import aligned, width_of
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.layout import Layout
from pathemb.history import History, TrainingRecord
from pathemb.labels.known import KnownLabels, known_labels
from pathemb.machine import free_memory, processors
from pathemb.model import Model, fingerprint_of
from pathemb.settings import ResolvedSettings, Settings
from pathemb.threads import ThreadPool
from pathemb.training.checkpoint import Checkpoint
from pathemb.training.trainer import Progress, Reporter

_SETTINGS = ("predict", "paths", "seed", "threads", "validation")
_BYTES_PER_CHANCE = 32


class LabelRun:
    """Checks a job when it is made, and does it in `complete`. It is quick, and so has no checkpoint.

    The model's vectors are the chances of the labels, for the nodes of the labelled type.
    """

    task = None  # It ranks nothing.

    def __init__(self, graph: Graph, requested: Settings, *, updates: bool = False, searches: bool = False) -> None:
        if updates:
            raise PathembError("Labels are always learned afresh. Leave out --start, and name the whole graph.")
        if searches:
            raise PathembError("A label task weighs its paths by itself. Leave out --search.")
        _check_settings(requested)
        self.graph = graph
        self.known = _known(graph, str(requested.predict))
        _check_not_an_input(graph, self.known)
        _check_memory(graph, self.known)
        self._requested = requested
        self.settings = ResolvedSettings(
            predict=self.known.spec,
            paths=requested.paths or (),
            seed=requested.seed,
            threads=requested.threads or processors(),
            validation=requested.validation,
            dim=len(self.known.labels),
            samples=0,
            network_rate=0,
            path_bias_rate=0,
            network_l2=0,
            smoothing=0,
            task_loss="softmax",
        )
        self.checkpoint = Checkpoint(None, {}, self.settings)

    def complete(self, report: Reporter | None = None) -> Model:
        from pathemb.labels.fit import fit_labels  # Its optimiser is slow to import.

        def on_progress(stage: str, done: int, total: int) -> None:
            if report:
                report(Progress(stage, done, total))

        started = time.perf_counter()
        paths = self._requested.paths
        # Our own threads share out the work. Those of BLAS would only contend with them, and change the rounding.
        with threadpool_limits(1, "blas"), ThreadPool(self.settings.threads) as threads:
            labels = fit_labels(
                self.graph,
                self.known,
                threads,
                paths=None if paths is None else [path.pattern for path in paths if path.weight],
                seed=self.settings.seed,
                validate=self.settings.validation,
                report=on_progress,
            )

        layout = Layout(self.graph)
        table = aligned(layout.size, width_of(self.settings.dim))
        table[layout[self.known.node_type], : self.settings.dim] = labels.chances
        trained = np.zeros(layout.size, bool)
        trained[layout[self.known.node_type]] = True
        return Model(
            graph=self.graph.for_model(),
            settings=self.settings,
            requested=self._requested,
            table=table,
            trained=trained,
            parameters={},
            history=History(TrainingRecord(seconds=time.perf_counter() - started)),
            lineage=fingerprint_of(table),
            labels=labels,
        )


def _check_settings(requested: Settings) -> None:
    defaults = Settings()
    for name, value in requested:
        if name not in _SETTINGS and value != getattr(defaults, name):
            raise PathembError(
                f"The setting {name} applies to training vectors, and not to predicting {requested.predict}. "
                "Leave it out."
            )


def _known(graph: Graph, spec: str) -> KnownLabels:
    try:
        graph.column(spec)
    except PathembError as error:
        if graph.provenance.reading.label:
            raise
        raise PathembError(f"{error} To predict a property, load the graph with label={spec!r}.") from None
    return known_labels(graph, spec)


def _check_not_an_input(graph: Graph, known: KnownLabels) -> None:
    for relation in graph.relations:
        if relation.target in graph.derived and f"{relation.source}.{relation.name}".lower() == known.spec.lower():
            raise PathembError(
                f"{known.spec} is both an input and the property to predict, which would give the answer away. "
                "Leave it out of --category, --text, --number and --vector."
            )


def _check_memory(graph: Graph, known: KnownLabels) -> None:
    nodes = len(graph.nodes[known.node_type])
    needed = _BYTES_PER_CHANCE * nodes * len(known.labels)
    if needed > free_memory():
        raise PathembError(
            f"The chances of {len(known.labels):,} labels for {nodes:,} nodes need about {needed / 1e9:,.1f} GB, and "
            f"{free_memory() / 1e9:,.1f} GB are free. Merge rare labels, or use a machine with more memory."
        )
