"""Going on from validation's vectors, in place of training on everything afresh.

Those vectors lack only what was held out. So a few more passes, which draw the items with held-out links most often,
do as well as a whole new run.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pathemb.arrays import Array, reciprocal, row_counts
from pathemb.history import Parameter, TrainingRecord
from pathemb.tasks.task import Task

_SHARE_OF_PASSES = 0.25
_EXTRA_DRAWS = 6  # For an item whose links were all held out, beside the one that any item gets.


@dataclass(frozen=True, eq=False)
class Learned:
    """What validation's trainer learned: its table, a mask of the rows that it `trained`, and its parameters."""

    table: Array
    trained: Array
    parameters: Mapping[str, Parameter]
    record: TrainingRecord

    def copy_parameters(self, parameters: Mapping[str, Parameter], target_rows: slice) -> None:
        """Sets the `parameters` of the final trainer, but for those of the targets that are new to it."""
        for name in parameters.keys() & self.parameters.keys():
            values = parameters[name].values
            values[:] = self.parameters[name].values
            if parameters[name].one_for_each == "target":
                values[~self.trained[target_rows]] = 0


@dataclass(frozen=True, eq=False)
class CatchUp:
    """The plan of the further passes, which a checkpoint keeps.

    Attributes:
        passes: How many there are.
        draws: How much more often than usual each item is drawn.
        before: The record of validation's trainer.
    """

    passes: int
    draws: Array
    before: TrainingRecord

    def whole_record(self, record: TrainingRecord) -> TrainingRecord:
        """Validation's training, followed by that of this `record`."""
        before = self.before
        losses = {name: list(curve) for name, curve in before.losses.items()}
        for name, curve in record.losses.items():
            losses.setdefault(name, []).extend([before.samples + samples, loss] for samples, loss in curve)
        return replace(
            record,
            chunk=before.chunk + record.chunk,
            samples=before.samples + record.samples,
            seconds=before.seconds + record.seconds,
            losses=losses,
        )


def plan_catch_up(task: Task, rest: Task, passes: int, before: TrainingRecord) -> CatchUp:
    """For a `task`, after so many `passes` over the `rest` that a split left of it."""
    counts = row_counts(task.labels).astype(np.float32)
    held_out = np.maximum(counts - row_counts(rest.labels), 0) * reciprocal(counts)
    return CatchUp(math.ceil(_SHARE_OF_PASSES * passes), (1 + _EXTRA_DRAWS * held_out).astype(np.float32), before)
