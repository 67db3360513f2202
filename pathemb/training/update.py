"""Letting new nodes and edges join a model, so that its old vectors stay where they are; or else training afresh."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.history import Update
from pathemb.model import Model
from pathemb.settings import Settings
from pathemb.training.changes import Changes, changed_items, changes_since
from pathemb.training.defaults import resolve
from pathemb.training.folding import fold_in
from pathemb.training.merging import merged
from pathemb.training.objectives.ranking import RankingObjective
from pathemb.training.smoothing import fill
from pathemb.training.start import FromModel, Start, check_dim
from pathemb.training.trainer import Trainer

_MOST_DRIFT = 0.25  # The share of the edges that may change, over all updates, before the model is trained afresh.
_MOST_AMONG_NEW = 0.05  # Without a task, the share that may join two new nodes: old vectors say nothing of those.
_GENTLER = 0.1  # The share of a fresh run's learning rates.
_EXTRA_DRAWS = 2  # An old vector takes small steps by now, so a changed item is drawn more often than in a fresh run.
_FROZEN = 1e30  # A sum of squared gradients after which a parameter no longer moves.
# These say how much work to do. A change in any other setting asks for another model.
_EFFORT = {"seed", "threads", "samples", "passes", "validation"}


@dataclass(frozen=True)
class Plan:
    """What to train on, with which settings, and from where."""

    graph: Graph
    settings: Settings
    start: Start


def plan_update(old: Model, source: Graph, given: Mapping[str, Any]) -> Plan:
    """How a source that has been conformed to a model joins it, with the settings that the user has `given` now."""
    if not any(
        (keys.match(source.nodes[name]) >= 0).any() for name, keys in old.graph.nodes.items() if name in source.nodes
    ):
        raise PathembError("The graph shares no node with the starting model. Read it as that model's graph was read.")
    check_dim(old.dim, Settings(**given).dim or old.dim)
    graph = merged(old, source)
    changes = changes_since(old.graph, graph)
    earlier_drift = old.history.update.drift if old.history.update else 0.0
    drift = earlier_drift + changes.edges / max(graph.edge_count, 1)
    summary = f"{changes.new_nodes:,} nodes are new and {round(changes.edges):,} edges have changed."
    if changes.lost_nodes:
        summary += f" The source no longer has {changes.lost_nodes:,} of the model's nodes, so they are gone."

    settings = Settings(**dict(old.settings)).changed(threads=None, validation=False).changed(**given)
    if cause := _cause_for_afresh(old, graph, settings, given, changes, drift):
        requested = old.requested.changed(
            threads=None, validation=old.requested.validation or bool(old.history.validation)
        )
        if "predict" in given:
            requested = requested.changed(features=None)
        start = Afresh(old, Update(f"{summary} The model was trained afresh, since {cause}.", drift=0.0))
        return Plan(graph, requested.changed(**given), start)
    return Plan(graph, settings, Joining(old, changes, Update(f"{summary} They joined the model.", drift)))


def _cause_for_afresh(
    old: Model, graph: Graph, settings: Settings, given: Mapping[str, Any], changes: Changes, drift: float
) -> str | None:
    known = {relation.signature for relation in old.graph.relations}
    if added := [relation for relation in graph.relations if relation.signature not in known]:
        return f"it had not seen {added[0]!r}"
    if graph.provenance.reading.time != old.graph.provenance.reading.time:
        return "the times are others"
    if names := sorted(given.keys() - _EFFORT):
        _, resolved = resolve(graph, settings.changed(features=given.get("features")))
        if changed := [name for name in names if getattr(resolved, name) != getattr(old.settings, name)]:
            return f"the setting {changed[0]} has changed"
    if drift > _MOST_DRIFT:
        return f"{drift:.0%} of the edges have changed since it last was"
    if not old.task and changes.among_new > _MOST_AMONG_NEW * graph.edge_count:
        return "the new nodes link mostly to each other"
    return None


@dataclass(frozen=True, eq=False)
class Afresh(Start):
    """A start at random, in place of an update. The model's history says why."""

    old: Model
    update: Update

    @property
    def digest(self) -> str:
        return self.old.fingerprint

    def finish(self, model: Model) -> Model:
        return replace(model, history=replace(model.history, update=self.update))


@dataclass(frozen=True, eq=False)
class Joining(FromModel):
    """A start from a model, with the work cut down to what changed."""

    changes: Changes
    update: Update
    smooths = False

    def initialise(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> None:
        known = self.copy_into(graph, trainer, ranking)
        if ranking and "known_weight" in ranking.parameters.keys() - self.old.parameters.keys():
            # The old model's queries did not draw on known targets. If they began to, every one of them would move.
            ranking.parameters["known_weight"].values[:] = 0
            ranking.parameters["known_weight_squares"].values[:] = _FROZEN
        trainer.pace = _GENTLER
        if trainer.settings.smoothing:
            fold_in(graph, trainer.table, known, self.changes.novelty, trainer.threads)
            trainer.trained |= known
        elif not (ranking and ranking.trains_in_passes):
            fill(graph, trainer.table, known, trainer.threads)
        trainer.initialise(known)

        share = min(2 * self.changes.edges / max(graph.edge_count, 1), 1)
        for objective in trainer.objectives:
            if objective is ranking:
                self._focus_on_changes(graph, ranking)
            elif trainer.settings.smoothing:
                objective.samples = 0  # Gradient steps would undo the smoothing.
            else:
                objective.samples = math.ceil(share * objective.samples)

    def finish(self, model: Model) -> Model:
        history = replace(model.history, update=self.update)
        method = model.method if model.history.validation else self.old.method
        return replace(model, requested=self.old.requested, history=history, lineage=self.old.lineage, method=method)

    def _focus_on_changes(self, graph: Graph, ranking: RankingObjective) -> None:
        """As many old items as changed ones are replayed, so that those do not pull everything their way."""
        is_changed = changed_items(self.old, graph, ranking.task)
        share = is_changed.sum() / len(ranking.task.labelled)
        ranking.focus(np.where(is_changed, 1.0, 0.0) + max(share, 1e-9))
        ranking.samples = math.ceil(min(2 * _EXTRA_DRAWS * share, 1) * ranking.samples)
