"""What is kept of a label task: every node's chances, the predictions, and their reasons."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from pathemb.arrays import Array
from pathemb.errors import PathembError, checked_count, examples
from pathemb.graph import Graph, Keys
from pathemb.labels.known import KnownLabels, label_pairs, one_spelling
from pathemb.labels.measures import Assessment, assess, decide, majority_baseline
from pathemb.labels.reasons import NO_SOURCE, NO_WITNESS, Source

_NO_REASON = "It is a common label, and no path or property adds to that"


@dataclass(frozen=True, eq=False)
class PredictedLabels:
    """The predictions as new properties, with a row for each node that had no label.

    Attributes:
        node_type: The type of those nodes.
        positions: Where they are among the graph's nodes of that type.
        keys: Their keys.
        labels: Their labels, of the type that the user's property has: a list, likeliest first, if that holds lists.
            The column is named as the new property should be, such as ``area_predicted``.
        chances: The chance of each label, in the same shape, under a name such as ``area_chance``.
    """

    node_type: str
    positions: Array
    keys: Keys
    labels: pl.Series
    chances: pl.Series


@dataclass(frozen=True, eq=False)
class LabelModel:
    """A property as learned on one graph. Its methods take that graph.

    Attributes:
        known: The labels that it learned from.
        chances: For each node of the type and each label, the chance. It is 0 or 1 where the labels are known.
        threshold: The chance above which a label is predicted beside the likeliest; None if a node has only one.
        sources: The paths and properties that it draws on.
        predicted_nodes: For each prediction, the node's position.
        predicted_labels: For each prediction, the label's position.
        reason_sources: For each prediction, the source that spoke most for it, or `NO_SOURCE`.
        reason_witnesses: For each prediction, a node at the end of that source's path, or `NO_WITNESS`.
        validation: How well it did on labelled nodes whose labels were hidden from it.
    """

    known: KnownLabels
    chances: Array
    threshold: float | None
    sources: tuple[Source, ...]
    predicted_nodes: Array
    predicted_labels: Array
    reason_sources: Array
    reason_witnesses: Array
    validation: Assessment | None

    @property
    def unlabelled(self) -> Array:
        """The positions of the nodes that had no label."""
        return np.setdiff1d(np.arange(len(self.chances)), self.known.nodes, assume_unique=True)

    def table(self, graph: Graph, nodes: Iterable[Hashable] | None, k: int | None, explain: bool) -> pl.DataFrame:
        """See `Model.classify`."""
        positions = self.unlabelled if nodes is None else self._positions(graph, Keys(nodes))
        predictions = pl.DataFrame({"position": self.predicted_nodes, "number": self.predicted_labels})
        predictions = predictions.with_row_index("prediction")
        if k is None:
            rows = predictions.filter(np.isin(self.predicted_nodes, positions))
        else:
            rows = self._likeliest(positions, checked_count(k)).join(predictions, ["position", "number"], how="left")
        rows = rows.with_columns(chance=self.chances[rows["position"].to_numpy(), rows["number"].to_numpy()])
        rows = rows.sort("position", "chance", "number", descending=[False, True, False])
        columns = [
            graph.nodes[self.known.node_type].take(rows["position"]).series("node"),
            pl.Series("label", self.known.labels).gather(rows["number"]),
            rows["chance"],
        ]
        if explain:
            columns.append(self._reasons(graph).gather(rows["prediction"]).alias("why"))
        return pl.DataFrame(columns)

    def describe(self, evaluation: Assessment | None = None) -> dict[str, Any]:
        """The task and how well it went, as JSON: by an `evaluation` if one is given, and otherwise by validation."""
        assessment = evaluation or self.validation
        shares: defaultdict[str, float] = defaultdict(float)
        for source in () if evaluation else self.sources:
            shares[source.description] += source.share
        strongest_first = sorted(shares, key=shares.__getitem__, reverse=True)
        return {
            "property": self.known.spec,
            "labelled": len(self.known.nodes),
            "unlabelled": len(self.chances) - len(self.known.nodes),
            "respelled": list(self.known.respelled),
            "blanks": list(self.known.blanks),
            "several": self.threshold is not None,
            "threshold": self.threshold,
            "sources": [{"description": text, "share": shares[text]} for text in strongest_first],
            "is_evaluation": evaluation is not None,
            "assessment": asdict(assessment) if assessment else None,
        }

    def as_properties(self, graph: Graph) -> PredictedLabels:
        rows = pl.DataFrame(
            {
                "position": self.predicted_nodes,
                "label": pl.Series(self.known.labels).gather(self.predicted_labels),
                "chance": self.chances[self.predicted_nodes, self.predicted_labels].astype(np.float64).round(4),
            }
        )
        rows = rows.sort("position", "chance", descending=[False, True], maintain_order=True)
        by_node = rows.group_by("position", maintain_order=True)
        rows = by_node.all() if self.known.is_list else by_node.first()
        positions = rows["position"].to_numpy()
        return PredictedLabels(
            node_type=self.known.node_type,
            positions=positions,
            keys=graph.nodes[self.known.node_type].take(positions),
            labels=rows["label"].alias(f"{self.known.name}_predicted"),
            chances=rows["chance"].alias(f"{self.known.name}_chance"),
        )

    def evaluate(self, graph: Graph, later: Graph) -> Assessment:
        """The predictions against the labels that those nodes have in a `later` graph."""
        spec = self.known.spec
        node_type, column = later.column(spec)
        pairs = label_pairs(column, spec)
        pairs = pairs.filter(
            ~pl.col("label").cast(pl.String).is_in(pl.Series(self.known.blanks, dtype=pl.String).implode())
        )
        nodes = graph.nodes[self.known.node_type].match(later.nodes[node_type])[pairs["node"].to_numpy()]
        is_new = (nodes >= 0) & ~np.isin(nodes, self.known.nodes)
        if not is_new.any():
            raise PathembError(
                f"The source gives {spec} to none of the nodes that the model predicted it for. "
                "Name a source in which some of those have since been labelled."
            )

        given = Keys(one_spelling(pairs["label"].filter(is_new), self.known.labels))
        labels = Keys(self.known.labels)
        numbers = labels.match(given)
        unseen = given.take(np.flatnonzero(numbers < 0)).unique()
        numbers = np.where(numbers < 0, len(labels) + unseen.find(given), numbers)
        nodes, rows = np.unique(nodes[is_new], return_inverse=True)
        truth = np.zeros((len(nodes), len(labels) + len(unseen)), bool)
        truth[rows, numbers] = True

        chances = np.pad(self.chances[nodes], ((0, 0), (0, len(unseen))))
        shares = np.pad(self.known.truth.mean(axis=0), (0, len(unseen)))
        baseline = majority_baseline(shares, self.threshold, truth)
        return assess((*labels, *unseen), chances, decide(chances, self.threshold), truth, [baseline])

    def _positions(self, graph: Graph, wanted: Keys) -> Array:
        keys = graph.nodes[self.known.node_type]
        positions = keys.match(wanted)
        if (positions < 0).any():
            raise keys.missing(self.known.node_type, wanted[int(positions.argmin())])
        labelled = positions[np.isin(positions, self.known.nodes)]
        if len(labelled):
            theirs = examples(self.known.labels[label] for label in np.flatnonzero(self.chances[labelled[0]]))
            raise PathembError(
                f"The {self.known.node_type} {keys[labelled[0]]!r} has {self.known.name} already ({theirs}), so "
                "nothing was predicted for it. Name a node that has none."
            )
        return np.unique(positions)

    def _likeliest(self, nodes: Array, k: int) -> pl.DataFrame:
        numbers = np.argsort(-self.chances[nodes], axis=1, kind="stable")[:, :k]
        rows = {"position": np.repeat(nodes, numbers.shape[1]), "number": numbers.ravel()}
        return pl.DataFrame(rows).cast(pl.Int32)

    def _reasons(self, graph: Graph) -> pl.Series:
        reasons = pl.repeat(_NO_REASON, len(self.predicted_nodes), eager=True)
        for number in np.unique(self.reason_sources[self.reason_sources != NO_SOURCE]):
            source = self.sources[number]
            rows = np.flatnonzero(self.reason_sources == number)
            reasons.scatter(rows, source.description)
            rows = rows[self.reason_witnesses[rows] != NO_WITNESS]
            if len(rows) and source.subject != "values":
                reasons.scatter(rows, self._witnessed(graph, source, rows))
        return reasons

    def _witnessed(self, graph: Graph, source: Source, rows: Array) -> pl.Series:
        witnesses = self.reason_witnesses[rows]
        opening = f"{source.path} leads to the {source.end_type} " + _shown(graph, source.end_type, witnesses)
        label_texts = pl.Series(self.known.labels).cast(pl.String)
        if source.subject == "nodes":
            return opening + ", which goes with " + label_texts.gather(self.predicted_labels[rows])
        places, labels = np.nonzero(self.chances[witnesses])
        theirs = pl.DataFrame({"place": places, "label": label_texts.gather(labels)})
        listed = theirs.group_by("place", maintain_order=True).agg(pl.col("label").str.join(", "))
        return opening + ", which is labelled " + listed["label"]


def _shown(graph: Graph, node_type: str, positions: Array) -> pl.Series:
    """Each node's name, if it has one, and otherwise its key."""
    keys = graph.nodes[node_type].take(positions).texts()
    names = graph.display_names(node_type)
    return keys if names is None else names.gather(positions).fill_null(keys)
