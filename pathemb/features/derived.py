"""Turning properties into nodes: the words of a text, and the values of a category."""

from dataclasses import replace

import polars as pl

from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.properties import folded
from pathemb.graph.relation import Relation

WORD = "Word"

# Chinese and Japanese have no spaces, so each ideograph is a word.
_TOKEN = r"\p{Han}|[[\p{L}\p{M}\p{N}]&&\P{Han}]{2,}"
_STOP_WORDS = "an and are as at be by for from in into is it its of on or that the this to via we with"


def words(texts: pl.Series) -> pl.Series:
    """For each text, or list of texts, the list of its distinct lower-case words."""
    text = texts.list.join(" ") if texts.dtype == pl.List(pl.String) else texts.cast(pl.String)
    tokens = folded(text).str.extract_all(_TOKEN).list.unique(maintain_order=True)
    return tokens.list.filter(~pl.element().is_in(_STOP_WORDS.split()))


def add_words(graph: Graph, spec: str) -> Graph:
    """All text properties share the type `Word`."""
    node_type, texts = _values(graph, spec)
    return _link(graph, node_type, texts.name, WORD, words(texts))


def add_category(graph: Graph, spec: str) -> Graph:
    """``Paper.venue`` gives the type `Venue`. A list gives a link for each of its values."""
    node_type, values = _values(graph, spec)
    return _link(graph, node_type, values.name, values.name[0].upper() + values.name[1:], values)


def _values(graph: Graph, spec: str) -> tuple[str, pl.Series]:
    node_type, values = graph.column(spec)
    if values.null_count() == len(values):
        raise PathembError(f"No {node_type} node has a value for {spec}. Check the property's name.")
    return node_type, values


def _link(graph: Graph, node_type: str, name: str, new_type: str, values: pl.Series) -> Graph:
    if any(old.signature[:2] == (node_type, name) and old.target in graph.derived for old in graph.relations):
        return graph  # A saved graph has it already.
    while new_type in graph.nodes and new_type not in graph.derived:
        new_type = node_type + new_type
    links = values.to_frame("value").with_row_index("row")
    if isinstance(values.dtype, pl.List):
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
