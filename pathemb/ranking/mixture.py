"""The blend that says who will next be in one group, as the authors of a paper are: a weighted sum of walks.

One paper of five authors is twenty links, and yet one example. A network learns the accidents of the few latest groups,
while a sum of walks ranks well with almost any positive weights.
"""

from dataclasses import dataclass

import numpy as np

from pathemb.arrays import Array
from pathemb.tasks.question import Question

VECTOR_CLOSENESS = "vector closeness"


@dataclass(frozen=True, eq=False)
class Mixture:
    """A pair's odds are a weighted sum of its squared signals. For a walk, that is its share of the item's best.

    Attributes:
        paths, signals: The columns, as in a `Blend`.
        weights: One for each column, and none below zero.
    """

    paths: tuple[tuple[str, ...], ...]
    signals: tuple[str, ...]
    weights: Array

    def logits(self, signals: Array) -> Array:
        return mixed(signals, self.weights)


def mixed(signals: Array, weights: Array) -> Array:
    """The logit of each row of `signals`."""
    return np.asarray(np.log(np.einsum("ij,ij,j->i", signals, signals, weights)))


def forecasts_groups(question: Question) -> bool:
    """Whether the links join nodes that meet at a third one, and have times."""
    return question.is_symmetric and len(question.path) > 1 and len(question.timeline) > 0
