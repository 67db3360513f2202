"""A whole run: choose paths, validate, train on everything, and finish the vectors."""

from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pathemb.errors import PathembError
from pathemb.files import FilePath, check_writable
from pathemb.graph import Graph
from pathemb.machine import ThreadPool, release_memory
from pathemb.model import Model
from pathemb.settings import Settings
from pathemb.training import search as path_search
from pathemb.training.checkpoint import Checkpoint, uninterrupted
from pathemb.training.defaults import most_passes, resolve
from pathemb.training.estimate import check_memory
from pathemb.training.smoothing import fill, smooth
from pathemb.training.trainer import Progress, Reporter, Start, Trainer
from pathemb.training.update import join_model
from pathemb.training.validation import Split, assess, gains, hold_out, shortlist_for, weigh_by_recency

_PASSES_PER_CHECK = 4
_PATIENCE = 2


def train(
    graph: Graph,
    *,
    start: Model | None = None,
    search: bool | Executor = False,
    checkpoint: FilePath | None = None,
    progress: Reporter | None = None,
    **settings: Any,
) -> Model:
    """Train vectors for a graph. docs/settings.md lists the `settings`, such as `predict`, `paths`, `dim` and `seed`.

    With `start`, the graph's new nodes and edges join that model. `search` chooses meta-paths by the task, on an
    executor if it is one. A KeyboardInterrupt saves the run to `checkpoint`, and the same call resumes from it.
    """
    if not isinstance(graph, Graph):
        raise PathembError(f"train takes a Graph, not a {type(graph).__name__}. Pass it through pathemb.load first.")
    if start:
        settings = dict(start.settings) | {"threads": None, "validation": False} | settings
    run = Run(graph, Settings(**settings), progress, checkpoint)
    return run.complete(search=search, start=partial(join_model, start) if start else None, earlier=start)


class Run:
    def __init__(
        self, graph: Graph, settings: Settings, report: Reporter | None, checkpoint: FilePath | None = None
    ) -> None:
        self.graph, self.report, self.path = graph, report or (lambda _: None), checkpoint
        self.task, self.settings = resolve(graph, settings)
        check_memory(graph, self.task, self.settings)
        if checkpoint:
            check_writable(checkpoint)
        resume = bool(checkpoint and Path(checkpoint).exists())
        self.checkpoint = Checkpoint(checkpoint, graph, self.task, self.settings, resume=resume)
        self.crew = ThreadPool(self.settings.threads)

    def complete(
        self, *, search: bool | Executor = False, start: Start | None = None, earlier: Model | None = None
    ) -> Model:
        with self.crew:
            try:
                self._choose(search)
                model = self._train(start, earlier)
            except KeyboardInterrupt:
                with uninterrupted():
                    self.checkpoint.save()
                raise
        if self.path:
            Path(self.path).unlink(missing_ok=True)
        return model

    def _choose(self, search: bool | Executor) -> None:
        """Everything that is decided on held-out items: the paths, the number of passes, and the blend."""
        results, split = self.checkpoint.results, None
        if self.task and (search or self.settings.validation) and "validation" not in results:
            split = hold_out(self.graph, self.task, self.settings, with_edges=bool(search or self.settings.paths))
        if search and "search" not in results:
            if not split:
                raise PathembError("A path search needs a task (--predict) with a few hundred items to hold some out.")
            executor = None if isinstance(search, bool) else search
            results["search"] = path_search.search(split, self.settings, executor, self.report)
        if search:
            self.settings = self.settings.changed(paths=results["search"]["paths"])
        if split and self.settings.validation:
            results["validation"] = self._validate(split)
        if self.task and self.settings.task_loss == "softmax":
            self.settings = self.settings.filled(
                passes=results.get("validation", {}).get("passes", most_passes(self.task))
            )

    def _validate(self, split: Split) -> dict[str, Any]:
        # Paths and the original objective have a falling learning rate, so their runs mean little until they end.
        may_stop = self.settings.task_loss == "softmax" and self.settings.passes is None and not self.settings.paths
        settings = self.settings.filled(passes=most_passes(split.task))
        passes = settings.passes or 1
        trainer = Trainer(split.graph, split.task, settings, self.crew)
        trainer.initialise()
        self.checkpoint.restore("validation", trainer)
        checks = trainer.record.setdefault("checks", [])
        while not trainer.finished:
            done = passes * trainer.record["chunk"] // trainer.chunks
            if may_stop and done >= _PASSES_PER_CHECK * (len(checks) + 1):
                checks.append(float(gains(trainer.ranker(), split.held, self.crew).mean()))
            if checks and len(checks) - np.argmax(checks) > _PATIENCE:
                passes = done
                break
            self._advance(trainer, "Validating")
        trainer.check_finite()
        self.report(Progress("Scoring held-out items", 0, 1))
        ranker = trainer.ranker()
        del trainer
        self.checkpoint.release()
        release_memory()
        shortlist = shortlist_for(ranker, split.held, settings.seed, self.crew)
        del ranker
        found = assess(split, shortlist, settings, self.crew)
        self.report(Progress("Scoring held-out items", 1, 1))
        return found | {"passes": passes, "checks": checks}

    def _train(self, start: Start | None, earlier: Model | None) -> Model:
        graph, settings, history = self.graph, self.settings, dict(self.checkpoint.results)
        task = self.task and weigh_by_recency(graph, self.task, settings)
        trainer = Trainer(graph, task, settings, self.crew)
        trainer.initialise(start)
        self.checkpoint.restore("final", trainer)
        while not trainer.finished:
            self._advance(trainer, "Training")
        trainer.check_finite()
        trainer.network = None  # Its tables make room for smoothing.

        history["training"] = record = trainer.record | {"smoothing_rounds": 0}
        if settings.smoothing and not earlier:
            for _ in smooth(graph, trainer.table, trainer.trained, settings.smoothing, self.crew):
                record["smoothing_rounds"] += 1
                self.report(Progress("Smoothing", record["smoothing_rounds"], settings.smoothing))
            self.report(Progress("Smoothing", 1, 1))
        arrays = {"table": trainer.table, "trained": trainer.trained, **trainer.state}
        if trainer.ranking:
            ranker, learned = trainer.ranker(), trainer.ranking.learned.tolist()
            arrays |= {"feature_factors": ranker.encoder.factors}
            arrays |= {"target_scale": ranker.scanner.scale, "target_bias": ranker.scanner.bias}
            history["type_weights"] = {kind: learned[trainer.layout.numbers[kind]] for kind in trainer.ranking.features}
            if blend := history.get("validation", {}).get("blend"):
                arrays |= {"blend_first": np.array(blend[0], "f4"), "blend_second": np.array(blend[1], "f4")}
            elif earlier and earlier.graph.task and list(earlier.graph.task.features) == list(trainer.ranking.features):
                arrays |= {name: values for name, values in earlier.arrays.items() if name.startswith("blend")}
        if settings.objective == "default":
            fill(graph, trainer.table, trainer.trained, self.crew)
        if earlier:
            history["lineage"] = earlier.lineage
        release_memory()
        return Model(replace(graph.uncached(), properties={}, task=task), settings, arrays, history)

    def _advance(self, trainer: Trainer, stage: str) -> None:
        # The first chunk may have to compile kernels, and has nothing to lose.
        with uninterrupted() if trainer.record["chunk"] else nullcontext():
            progress = trainer.advance(stage)
        self.report(progress)
