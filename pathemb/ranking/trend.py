"""Favouring the targets that have been busy lately.

Where items have times, training weighs the later ones more. Where only their links do, it takes all links alike, and
the targets' biases make up for that afterwards.
"""

from dataclasses import replace

import numpy as np

from pathemb.ranking.queries import Scoring
from pathemb.tasks.question import Question

TREND_WEIGHTS = (0.0, 0.25, 0.5, 1.0)  # Validation chooses one.
_LEAST_ACTIVITY = 0.01


def has_trend(question: Question) -> bool:
    """Whether the links have times, and the items have none."""
    return question.node_times(question.item_type) is None and len(question.timeline) > 0


def with_trend(scoring: Scoring, question: Question, weight: float) -> Scoring:
    """Each target's bias gains this multiple of the log of its number of recent links."""
    if not weight or not has_trend(question):
        return scoring
    assert question.link_recency is not None
    activities = np.bincount(question.links.indices, question.link_recency**2, len(scoring.target_bias))
    trend = np.log(activities + _LEAST_ACTIVITY).astype(np.float32)
    return replace(scoring, target_bias=scoring.target_bias + weight * trend, trend_weight=weight)
