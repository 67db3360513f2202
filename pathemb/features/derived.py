"""Turning properties into nodes: the words of a text, and the values of a category."""

from dataclasses import replace

import polars as pl

from pathemb.errors import PathembError
from pathemb.features.values import holds_amounts, holds_vectors
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.properties import folded
from pathemb.graph.relation import Relation

WORD = "Word"

_MOST_AMOUNTS = 50
# Chinese and Japanese have no spaces, so each ideograph is a word.
_TOKEN = r"\p{Han}|[[\p{L}\p{M}\p{N}]&&\P{Han}]{2,}"
_STOP_WORDS = "an and are as at be by for from in into is it its of on or that the this to via we with"


def as_text(values: pl.Series) -> pl.Series:
    """Each value as one text. The entries of a list are joined by spaces."""
    return values.cast(pl.List(pl.String)).list.join(" ") if values.dtype.is_nested() else values.cast(pl.String)


def words(texts: pl.Series) -> pl.Series:
    """For each text, or list of texts, the list of its distinct lower-case words."""
    tokens = folded(as_text(texts)).str.extract_all(_TOKEN).list.unique(maintain_order=True)
    return tokens.list.filter(~pl.element().is_in(_STOP_WORDS.split()))


def add_words(graph: Graph, spec: str) -> Graph:
    """All text properties share the type `Word`."""
    node_type, texts = _values(graph, spec)
    _check_not_dense(texts, spec, "text")
    return _link(graph, node_type, texts.name, WORD, words(texts))


def add_category(graph: Graph, spec: str) -> Graph:
    """``Paper.venue`` gives the type `Venue`. A list gives a link for each of its values."""
    node_type, values = _values(graph, spec)
    _check_not_dense(values, spec, "categories")
    if _are_amounts(values):
        raise PathembError(
            f"{spec} holds amounts or times, nearly each of which would become a node. Use --number {spec}."
        )
    return _link(graph, node_type, values.name, values.name[0].upper() + values.name[1:], values)


def _values(graph: Graph, spec: str) -> tuple[str, pl.Series]:
    node_type, values = graph.column(spec)
    if values.null_count() == len(values):
        raise PathembError(f"No {node_type} node has a value for {spec}. Check the property's name.")
    return node_type, values


def _check_not_dense(values: pl.Series, spec: str, wanted: str) -> None:
    if holds_vectors(values):
        raise PathembError(f"{spec} holds vectors, not {wanted}. Use --vector {spec}.")
    entries = values.head(0).explode() if isinstance(values.dtype, pl.List | pl.Array) else values
    if entries.dtype.is_nested() or entries.dtype in (pl.Object, pl.Binary):
        raise PathembError(f"{spec} holds values of type {values.dtype}, not {wanted}. Name another property.")
    if wanted == "text" and holds_amounts(values):
        raise PathembError(f"{spec} holds numbers, not text. Use --number {spec}.")


def _are_amounts(values: pl.Series) -> bool:
    """A few values with fractions, such as ratings in half stars, are categories. Many are measurements."""
    if values.dtype == pl.String:
        numbers = values.drop_nulls().str.strip_chars().replace("", None).drop_nulls().cast(pl.Float64, strict=False)
        values = values if numbers.has_nulls() else numbers
    if not holds_amounts(values) and values.dtype != pl.Datetime:
        return False
    distinct = values.drop_nulls().n_unique()
    return distinct > _MOST_AMOUNTS or distinct > values.count() / 2


def _link(graph: Graph, node_type: str, name: str, new_type: str, values: pl.Series) -> Graph:
    made = set(graph.derived) - graph.anchor_types
    if any(old.signature[:2] == (node_type, name) and old.target in made for old in graph.relations):
        return graph  # A saved graph has it already.
    while new_type in graph.nodes and new_type not in made:
        new_type = node_type + new_type
    links = values.to_frame("value").with_row_index("row")
    if isinstance(values.dtype, pl.List | pl.Array):
        links = links.explode("value")
    links = links.drop_nulls().drop_nans()
    value = links["value"]
    if value.dtype.is_float() and (value == value.round()).all():  # Whole numbers with gaps arrive as floats.
        links = links.cast({"value": pl.Int64})
    elif not value.dtype.is_integer():
        links = links.with_columns(folded(value.cast(pl.String))).filter(pl.col("value") != "")
    keys = (graph.nodes.get(new_type, Keys()) + Keys(links["value"])).unique()
    shape = len(graph.nodes[node_type]), len(keys)
    relation = Relation.from_edges(node_type, name, new_type, links["row"], keys.find(links["value"]), shape=shape)
    grown = graph.with_nodes({**graph.nodes, new_type: keys})
    derived = tuple(dict.fromkeys([*graph.derived, new_type]))
    return replace(grown, relations=(*grown.relations, relation), derived=derived)
