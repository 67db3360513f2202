"""Options of ``pathemb train`` that suit a graph, judged by the names and values of its properties."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
import polars as pl

from pathemb.arrays import column_counts, row_counts
from pathemb.errors import PathembError
from pathemb.features.values import holds_amounts, holds_vectors
from pathemb.graph import Graph
from pathemb.graph.metapath import Hop, hops_from
from pathemb.graph.provenance import Reading
from pathemb.graph.relation import quoted
from pathemb.graph.times import parse_times
from pathemb.tasks.task import task_of

_SAMPLE = 10_000
_TIME_NAMES = re.compile(r"year|date|time|published|created|^py$|_at$|^at$", re.IGNORECASE)
_NAME_NAMES = re.compile(r"title|name|^label$|^ti$", re.IGNORECASE)
_CODE_NAMES = re.compile(r"(?i:(^|_)(id|key|code|zip|no|index)$|phone|isbn|postcode)|[a-z]I[dD]$")
_LEAST_QUANTITIES = 10
_LEAST_UNLABELLED = 0.2
_MOST_LABELS = 100
_LEAST_WORDS = 3
_LIST_MARKS = r"[;|]"


def suggested_options(graph: Graph, *, has_task: bool) -> list[str]:
    """Options beyond those that the graph was read with.

    A ranking task is suggested only for items with a text or a time, and failing that a label that many nodes lack.
    """
    reading = graph.provenance.reading
    roles = list(_roles(graph))
    options = [(role, spec) for role, spec in roles if role != "time" and not _is_used(spec, role, reading)]
    described = [spec.partition(".")[0] for role, spec in roles if role in ("text", "time")]
    hop = None if has_task or task_of(graph) else _likely_task(graph, described)
    if hop:
        options.insert(0, ("predict", _shortest(graph, hop)))
        times = [spec for role, spec in roles if role == "time" and spec.startswith(f"{hop.start}.")]
        if times and not reading.time:
            options.append(("time", times[0]))
    elif not has_task and not task_of(graph) and (label := _likely_label(graph, options)):
        options.remove(("category", label))
        options.insert(0, ("predict", label))
    return [word for role, spec in options for word in (f"--{role}", spec)]


def _is_used(spec: str, role: str, reading: Reading) -> bool:
    inputs = (*reading.text, *reading.category, *reading.number, *reading.vector)
    used = reading.name if role == "name" else (*inputs, reading.time or "", reading.label or "")
    return spec.lower() in map(str.lower, used)


def _roles(graph: Graph) -> Iterator[tuple[str, str]]:
    """Pairs of an option's name and a property that could serve for it."""
    for node_type, columns in graph.properties.items():
        keys = graph.provenance.key_properties.get(node_type, ())
        samples = {name: values.drop_nulls().head(_SAMPLE) for name, values in columns.items() if name not in keys}
        samples = {name: values for name, values in samples.items() if len(values)}
        for name, values in samples.items():
            if role := _role(name, values):
                yield role, f"{node_type}.{name}"
        if shown := _name_to_show(samples):
            yield "name", f"{node_type}.{shown}"


def _role(name: str, values: pl.Series) -> str | None:
    if values.dtype.is_temporal() or _TIME_NAMES.search(name):
        with suppress(PathembError):
            return "time" if np.ptp(parse_times(values, name)) > 0 else None
    if holds_vectors(values):
        return "vector"
    if _are_quantities(name, values):
        return "number"
    if values.dtype == pl.List(pl.String):
        return "category" if _repeats(values.explode()) else None
    if values.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return None
    texts = values.cast(pl.String)
    if _repeats(texts) and not texts.str.contains(_LIST_MARKS).any():
        return "category"
    is_prose = np.median(texts.str.count_matches(r"\p{L}{2,}").to_numpy()) >= _LEAST_WORDS
    return "text" if is_prose and texts.str.contains(" ").any() else None


def _are_quantities(name: str, values: pl.Series) -> bool:
    """Whole numbers may be mere codes. They count only if they are many, and neither named nor spaced like ids."""
    if values.dtype != pl.String and not values.dtype.is_numeric():
        return False
    numbers = values.cast(pl.Float64, strict=False)
    if numbers.has_nulls() or _CODE_NAMES.search(name) or numbers.n_unique() < _LEAST_QUANTITIES:
        return False
    return holds_amounts(numbers) or np.ptp(numbers.to_numpy()) >= len(numbers) or not numbers.is_unique().all()


def _likely_label(graph: Graph, options: list[tuple[str, str]]) -> str | None:
    """A category with few values that many nodes lack."""
    for role, spec in options:
        if role == "category":
            _, values = graph.column(spec)
            if values.null_count() >= _LEAST_UNLABELLED * len(values) and values.n_unique() <= _MOST_LABELS:
                return spec
    return None


def _repeats(values: pl.Series) -> bool:
    return 1 < values.n_unique() <= len(values) / 4


def _name_to_show(samples: Mapping[str, pl.Series]) -> str | None:
    for name, values in samples.items():
        if _NAME_NAMES.search(name) and values.dtype == pl.String and not _repeats(values):
            return name
    return None


def _likely_task(graph: Graph, item_types: list[str]) -> Hop | None:
    """The hop to the most targets that have several items each, from items that have something else to go by."""
    hops = [
        hop
        for item_type in dict.fromkeys(item_types)
        for hop in hops_from(graph, item_type)
        if hop.end != item_type and hop.end not in graph.derived and row_counts(hop.matrix).any()
    ]
    return max(hops, key=lambda hop: int(np.sum(column_counts(hop.matrix) > 1)), default=None)


def _shortest(graph: Graph, hop: Hop) -> str:
    is_alone = sum(other.end == hop.end for other in hops_from(graph, hop.start)) == 1
    return f"{quoted(hop.start)}-{quoted(hop.end)}" if is_alone else str(hop)
