"""Scoring predicted labels against those that the nodes have been given since."""

from dataclasses import replace
from typing import Any

from pathemb.graph import Graph
from pathemb.graph.provenance import Reading
from pathemb.io.loading import load_like
from pathemb.labels.model import LabelModel


def evaluate_labels(graph: Graph, labels: LabelModel, source: Any, **options: Any) -> dict[str, Any]:
    """As `pathemb.evaluate`, for a model's graph and labels. The source needs only the nodes and their labels."""
    provenance = replace(graph.provenance, reading=Reading(label=labels.known.spec))
    later = load_like(replace(graph, provenance=provenance, dense=()), source, **options)
    return {"labels": labels.describe(labels.evaluate(graph, later))}
