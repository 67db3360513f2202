"""The labels that some nodes already have."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from pathemb.arrays import Array
from pathemb.errors import PathembError, choose
from pathemb.graph import Graph
from pathemb.graph.properties import MISSING_TEXTS, folded

Label = str | int | bool

MOST_LABELS = 1000


@dataclass(frozen=True, eq=False)
class KnownLabels:
    """The values of the property to predict.

    Attributes:
        node_type: The type that has the property.
        name: The property's name.
        labels: Its distinct values, in order.
        is_list: Whether the property holds lists, so that a node may have several labels.
        nodes: The positions of the nodes that have a label, in order.
        truth: For each of those nodes and each label, whether the node has it.
        respelled: Rarer spellings of those labels, such as ``DRAMA`` beside ``drama``, which were taken for them.
        blanks: Texts such as ``NA`` that were taken to mean unknown.
    """

    node_type: str
    name: str
    labels: tuple[Label, ...]
    is_list: bool
    nodes: Array
    truth: Array
    respelled: tuple[str, ...] = ()
    blanks: tuple[str, ...] = ()

    @property
    def spec(self) -> str:
        return f"{self.node_type}.{self.name}"

    @property
    def several(self) -> bool:
        """Whether any node has several labels. If none has, the labels exclude each other."""
        return bool(np.count_nonzero(self.truth) > len(self.nodes))


def known_labels(graph: Graph, spec: str) -> KnownLabels:
    """The labels in a property written as ``Author.area``. Null, NaN, empty text and an empty list mean unknown."""
    node_type, column = graph.column(spec)
    own_names = graph.properties[node_type]
    column = column.alias(choose(f"{node_type} property", column.name, own_names))
    spec = f"{node_type}.{column.name}"
    as_typed = label_pairs(column, spec)
    blanks: tuple[str, ...] = ()
    if as_typed["node"].n_unique() == len(column):
        # Only where nothing else is missing. Otherwise NA may well be North America.
        is_blank = marks_missing(as_typed["label"])
        blanks = tuple(as_typed["label"].filter(is_blank).unique().sort())
        as_typed = as_typed.filter(~is_blank)
    pairs = as_typed.with_columns(one_spelling(as_typed["label"]))
    respelled = as_typed["label"].filter(as_typed["label"] != pairs["label"]).unique().sort()
    labels = pairs["label"].unique().sort()
    _check_count(labels, spec)

    nodes, rows = np.unique(pairs["node"].to_numpy(), return_inverse=True)
    truth = np.zeros((len(nodes), len(labels)), bool)
    truth[rows, pairs["label"].rank("dense").to_numpy() - 1] = True
    return KnownLabels(
        node_type=node_type,
        name=column.name,
        labels=tuple(labels),
        is_list=column.dtype.is_nested(),
        nodes=nodes.astype(np.int32),
        truth=truth,
        respelled=tuple(respelled),
        blanks=blanks,
    )


def marks_missing(labels: pl.Series) -> pl.Series:
    """Which of the labels are what programs write for a missing value, such as R's ``NA``."""
    return labels.cast(pl.String).str.to_lowercase().is_in(MISSING_TEXTS)


def one_spelling(labels: pl.Series, preferred: tuple[Label, ...] = ()) -> pl.Series:
    """Texts that differ only in letter case or Unicode form, in their `preferred` or else most common spelling."""
    if labels.dtype != pl.String:
        return labels
    counted = labels.alias("label").value_counts().sort("count", "label", descending=[True, False])
    spellings = pl.concat([pl.Series([str(label) for label in preferred], dtype=pl.String), counted["label"]])
    spellings = spellings.filter(folded(spellings).is_first_distinct())
    return folded(labels).replace_strict(folded(spellings), spellings, return_dtype=pl.String)


def label_pairs(column: pl.Series, spec: str) -> pl.DataFrame:
    """The columns `node` and `label`, with a row for each label of each node."""
    pairs = column.to_frame("label").with_row_index("node")
    if isinstance(column.dtype, pl.List | pl.Array):
        pairs = pairs.explode("label")
    pairs = pairs.drop_nulls().drop_nans()
    labels = pairs["label"]
    if labels.dtype.is_nested() or labels.dtype in (pl.Object, pl.Binary):
        raise PathembError(f"{spec} holds values of type {column.dtype}. Predict a label, or a list of labels.")
    if labels.dtype.is_float() or labels.dtype.is_decimal():
        return pairs.with_columns(_whole_numbers(labels.cast(pl.Float64), spec))
    if labels.dtype.is_integer() or labels.dtype == pl.Boolean:
        return pairs
    return pairs.with_columns(labels.cast(pl.String).str.strip_chars()).filter(pl.col("label") != "")


def _whole_numbers(numbers: pl.Series, spec: str) -> pl.Series:
    """Whole numbers with gaps arrive as floats."""
    whole = numbers.cast(pl.Int64, strict=False)
    others = numbers.filter(numbers.ne_missing(whole))
    if len(others):
        raise PathembError(
            f"{spec} holds amounts such as {others[0]}, and pathemb predicts labels. "
            "Group the amounts into a few classes, and predict those."
        )
    return whole


def _check_count(labels: pl.Series, spec: str) -> None:
    if not len(labels):
        raise PathembError(f"No node has a value for {spec}, so there is nothing to learn from. Label some nodes.")
    if len(labels) == 1:
        raise PathembError(
            f"Every known value of {spec} is {labels[0]!r}, so there is nothing to tell apart. "
            "Give some nodes another label."
        )
    if len(labels) > MOST_LABELS:
        raise PathembError(
            f"{spec} has {len(labels):,} different values, and the limit is {MOST_LABELS:,}. "
            f"To rank so many, make them nodes with --category {spec}, and predict the links to those."
        )
