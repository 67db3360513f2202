"""Where a run's vectors start: at random, from a file of vectors, or from all that a model has learned."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array
from pathemb.errors import PathembError
from pathemb.graph import Graph, Keys
from pathemb.graph.layout import Layout
from pathemb.model import Model
from pathemb.training.objectives.ranking import RankingObjective
from pathemb.training.trainer import Trainer

_ROWS_AT_ONCE = 4096


class Start:
    """A start at random.

    Attributes:
        is_random: Whether it is like validation's start, so that training may go on from validation's vectors.
        smooths: Whether the trained vectors are still to be smoothed.
    """

    is_random = True
    smooths = True

    @property
    def digest(self) -> str:
        """Tells one start from another, for a checkpoint."""
        return ""

    @property
    def trend_weight(self) -> float:
        """For a run in which validation does not choose one."""
        return 0.0

    def initialise(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> None:
        """Sets the trainer's starting vectors, and may change its budgets."""
        trainer.initialise()

    def finish(self, model: Model) -> Model:
        """The trained model, with whatever it inherits."""
        return model


@dataclass(frozen=True, eq=False)
class FromVectors(Start):
    """From a file of vectors, which knows nodes by name alone."""

    names: Keys
    vectors: Array
    is_random = False

    def initialise(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> None:
        dim = self.vectors.shape[1]
        check_dim(dim, trainer.settings.dim)
        found = np.concatenate([self.names.match(keys) for keys in graph.nodes.values()])
        is_set = found >= 0
        if not is_set.any():
            raise PathembError("None of the starting vectors is for a node of this graph. Check the file's names.")
        trainer.table[np.flatnonzero(is_set), :dim] = self.vectors[found[is_set]]
        trainer.initialise(is_set)


@dataclass(frozen=True, eq=False)
class FromModel(Start):
    """From everything that a model learned about the nodes, types and paths that are still there."""

    old: Model
    is_random = False

    @property
    def digest(self) -> str:
        return self.old.fingerprint

    @property
    def trend_weight(self) -> float:
        return self.old.scoring.trend_weight if self.old.scoring else 0.0

    def initialise(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> None:
        trainer.initialise(self.copy_into(graph, trainer, ranking))

    def copy_into(self, graph: Graph, trainer: Trainer, ranking: RankingObjective | None) -> Array:
        """Returns a mask of the nodes that got their old vector."""
        old = self.old
        check_dim(old.dim, trainer.settings.dim)
        rows_before = old_rows(graph, old.graph)
        is_copied = (rows_before >= 0) & old.trained[rows_before]
        if not is_copied.any():
            raise PathembError(
                "The graph shares no node with the starting model. Read it as that model's graph was read."
            )
        rows = np.flatnonzero(is_copied)
        halves = zip(_halves(trainer.table, graph), _halves(old.table, old.graph), strict=False)
        for table, old_table in halves:
            for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_ONCE):
                table[part] = old_table[rows_before[part]]

        places = {
            "row": np.where(is_copied, rows_before, -1),
            "node type": Keys(old.graph.nodes).find(graph.nodes),
            "nothing": np.zeros(1, int),
        }
        if ranking and old.task and (target_type := ranking.task.target_type) == old.task.target_type:
            places["target"] = places["row"][Layout(graph)[target_type]] - Layout(old.graph)[target_type].start
        self._copy_parameters(trainer, places)
        return np.asarray(is_copied)

    def _copy_parameters(self, trainer: Trainer, places: Mapping[str, Array]) -> None:
        """`places` has the old position, or a negative number, of each row, node type and target."""
        for name in trainer.parameters.keys() & self.old.parameters.keys():
            parameter = trainer.parameters[name]
            old_values = self.old.parameters[name].values
            if (before := places.get(parameter.one_for_each)) is not None:
                parameter.values[before >= 0] = old_values[before[before >= 0]]
            elif parameter.one_for_each == "path" and trainer.settings.paths == self.old.settings.paths:
                parameter.values[:] = old_values


def old_rows(graph: Graph, old: Graph) -> Array:
    """For each row of a graph's table, the row of the same node in the table of an `old` graph, or -1."""
    layout = Layout(graph)
    old_layout = Layout(old)
    rows = np.full(layout.size, -1)
    for node_type in graph.nodes.keys() & old.nodes.keys():
        found = old.nodes[node_type].match(graph.nodes[node_type])
        rows[layout[node_type]] = np.where(found >= 0, old_layout[node_type].start + found, -1)
    return rows


def check_dim(dim: int, wanted: int) -> None:
    if dim != wanted:
        raise PathembError(f"The starting vectors have {dim} dimensions, not {wanted}. Ask for {dim}.")


def _halves(table: Array, graph: Graph) -> Array:
    """The nodes' own vectors and, if there are any, their context vectors."""
    return table.reshape(-1, graph.node_count, table.shape[1])
