"""Loading a graph, through whichever adapter claims the source."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields, replace
from datetime import date
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from pathemb.errors import PathembError, choose
from pathemb.features.dense import add_dense, scaled_like
from pathemb.features.derived import add_category, add_words
from pathemb.features.encoder import Report, open_encoder
from pathemb.graph import Graph
from pathemb.graph.matching import conform
from pathemb.graph.properties import split_property
from pathemb.graph.provenance import Reading, Skipped
from pathemb.graph.times import parse_times
from pathemb.io.adapter import Selection
from pathemb.io.registry import open_adapter, option_names
from pathemb.storage.files import FilePath

Names: TypeAlias = str | Sequence[str]

READING_OPTIONS = tuple(field.name for field in fields(Reading))
_LISTS_OF_PROPERTIES = {"text", "category", "number", "vector", "name"}


def load(
    source: Any,
    *,
    text: Names = (),
    category: Names = (),
    number: Names = (),
    vector: Names = (),
    encoder: FilePath | None = None,
    label: str | None = None,
    name: Names = (),
    time: str | None = None,
    before: str | float | date | None = None,
    types: Names | None = None,
    relations: Names | None = None,
    weight: str | None = None,
    all_properties: bool = False,
    progress: Report | None = None,
    **options: Any,
) -> Graph:
    """Read a graph.

    Args:
        source: A path, a list of tables, a URL, a NetworkX graph, data frames, a list of edges, a sparse matrix, or a
            Neo4j driver.
        text: Properties, as in ``Paper.title``, whose words become nodes.
        category: Properties whose values become nodes.
        number: Properties that hold numbers or dates.
        vector: Properties that hold lists of numbers, such as embeddings.
        encoder: A sentence encoder for the `text` properties: its name on the Hugging Face Hub, or its folder.
        label: A property that `train` is to predict, as in ``Author.area``.
        name: Properties to show beside the keys of their nodes.
        time: The property that has the times of nodes, as in ``Paper.year``, or of edges, as in ``RATED.at``.
        before: Leave out the nodes and edges from this time on.
        types: Use only these node types.
        relations: Use only these relations.
        weight: The edge property with weights, if it is not called ``weight``.
        all_properties: Read every property, and not only those named above.
        progress: A function that is told how many texts have been encoded, and how many there are to encode.
        **options: Options of the source's adapter, such as ``database="library"``.

    Example:
        >>> import pathemb
        >>> list(pathemb.load("demo://", text="Paper.title").nodes)
        ['Paper', 'Author', 'Word']
    """
    asked: dict[str, Any] = {"text": text, "category": category, "number": number, "vector": vector, "encoder": encoder}
    asked |= {"label": label, "name": name, "time": time, "before": before}
    asked |= {"types": types, "relations": relations, "weight": weight}
    reading = _reading(asked)
    return _with_dense(_sparse_graph(source, reading, options, all_properties=all_properties), reading, progress)


def load_like(known: Graph, source: Any, *, progress: Report | None = None, **options: Any) -> Graph:
    """Read a later source the way that a model's graph was read, and match it with that graph.

    Args:
        known: The model's graph.
        source: Anything that `load` takes.
        progress: As for `load`.
        **options: Options of `load`. Properties join those that the model was read with, and the rest replace them.
    """
    remembered = _given(replace(known.provenance.reading, before=None))
    if isinstance(source, Graph):
        if not source.properties or source.provenance.reading != Reading():
            remembered = {}  # It has been through `load` already.
    else:
        accepted = option_names(source)
        remembered |= {name: value for name, value in known.provenance.options.items() if name in accepted}
    for name in options.keys() & remembered.keys() & _LISTS_OF_PROPERTIES:
        options[name] = (*remembered[name], *_distinct(options[name]))
    options = remembered | options
    reading = _reading({name: options.pop(name) for name in READING_OPTIONS if name in options})
    all_properties = options.pop("all_properties", False)
    graph = conform(_sparse_graph(source, reading, options, all_properties=all_properties), known)
    fitted = {each.spec.lower() for each in known.dense}
    return _with_dense(scaled_like(graph, known, progress), reading, progress, leave_out=fitted)


def _reading(asked: Mapping[str, Any]) -> Reading:
    """The options of `load` as a record. An encoder is opened now, so that a wrong one fails before a long read."""
    given = {name: value for name, value in asked.items() if value is not None}
    lists = _LISTS_OF_PROPERTIES | {"types", "relations"}
    plain: dict[str, Any] = {name: _distinct(value) if name in lists else str(value) for name, value in given.items()}
    reading = Reading(**plain)
    if reading.encoder is None:
        return reading
    if not reading.text:
        raise PathembError("The encoder has no text to encode. Name some, as in --text Paper.title.")
    return replace(reading, encoder=open_encoder(reading.encoder).name)


def _sparse_graph(source: Any, reading: Reading, options: Mapping[str, Any], *, all_properties: bool) -> Graph:
    """The graph with all that `reading` asks for, except its dense properties."""
    graph = _selected(_read(source, reading, options, all_properties=all_properties), reading)
    graph = _remembering(graph, reading)
    for spec in reading.name:
        graph.column(spec)
    if reading.time:
        _check_times(graph, reading.time)
    if reading.before:
        graph = _earlier_than(graph, reading.before)
    for spec in reading.text:
        graph = add_words(graph, spec)
    for spec in reading.category:
        graph = add_category(graph, spec)
    return graph


def _with_dense(graph: Graph, reading: Reading, progress: Report | None, leave_out: Collection[str] = ()) -> Graph:
    def wanted(specs: Sequence[str]) -> list[str]:
        return [spec for spec in specs if spec.lower() not in leave_out]

    return add_dense(
        graph,
        numbers=wanted(reading.number),
        vectors=wanted(reading.vector),
        texts=wanted(reading.text),
        encoder=reading.encoder,
        report=progress,
    )


def _distinct(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _given(reading: Reading) -> dict[str, Any]:
    return {name: value for name, value in vars(reading).items() if value}


def _read(source: Any, reading: Reading, options: Mapping[str, Any], *, all_properties: bool) -> Graph:
    if isinstance(source, Graph):
        if options:
            raise PathembError(f"The option {next(iter(options))!r} is for reading a source, and this graph is read.")
        return source
    categories = [*reading.category, *filter(None, [reading.label])]
    specs = [*reading.text, *categories, *reading.number, *reading.vector, *reading.name]
    if reading.time and "." in reading.time:
        specs.append(reading.time)
    properties = [split_property(spec) for spec in specs]
    adapter = open_adapter(source, options)
    selection = Selection(
        types=reading.types,
        relations=reading.relations,
        weight=reading.weight,
        properties=None if all_properties else properties,
        time=reading.time,
        named=properties,
        categories=[split_property(spec) for spec in categories],
    )
    graph = adapter.read(source, selection)
    provenance = replace(graph.provenance, adapter=graph.provenance.adapter or type(adapter).__name__)
    return replace(graph, provenance=provenance)


def _selected(graph: Graph, reading: Reading) -> Graph:
    names = dict.fromkeys(relation.name for relation in graph.relations)
    chosen = {choose("relation", name, names) for name in reading.relations or ()} or names
    graph = replace(graph, relations=tuple(each for each in graph.relations if len(each) and each.name in chosen))
    return graph if reading.types is None else graph.with_types([graph.node_type(name) for name in reading.types])


def _remembering(graph: Graph, reading: Reading) -> Graph:
    """A saved graph was read once before, and both readings hold."""
    earlier = graph.provenance.reading
    both = _given(reading)
    for name in both.keys() & _LISTS_OF_PROPERTIES:
        both[name] = _distinct((*getattr(earlier, name), *both[name]))
    return replace(graph, provenance=replace(graph.provenance, reading=replace(earlier, **both)))


def _check_times(graph: Graph, spec: str) -> None:
    if any(relation.times is not None and not np.isnan(relation.times).all() for relation in graph.relations):
        return
    owner = spec.partition(".")[0].lower()
    if "." not in spec or owner in {relation.name.lower() for relation in graph.relations} - set(
        map(str.lower, graph.nodes)
    ):
        raise PathembError(f"No edge has a time called {spec!r}. Name a property, as in Paper.year or RATED.at.")
    node_type, _ = graph.column(spec)
    times = graph.node_times(node_type)
    if times is None or np.isnan(times).all():
        raise PathembError(f"No {node_type} node has a number or a date for {spec}. Check the property's name.")


def _earlier_than(graph: Graph, before: str) -> Graph:
    """Nodes and edges without a time stay."""
    if not graph.provenance.reading.time:
        raise PathembError("--before needs to know the times. Name their property, as in --time Paper.year.")
    (cut_off,) = parse_times(pl.Series([before]), "of --before")
    skipped = []
    relations = []
    for relation in graph.relations:
        if relation.times is not None and (is_late := relation.times >= cut_off).any():
            skipped.append(Skipped(relation.name, f"edges from {before} on", int(is_late.sum())))
            relation = relation.with_edges(~is_late)
        relations.append(relation)
    graph = replace(graph, relations=tuple(relations))
    for node_type in graph.nodes:
        times = graph.node_times(node_type)
        if times is not None and (is_late := times >= cut_off).any():
            skipped.append(Skipped(node_type, f"nodes from {before} on, with their edges", int(is_late.sum())))
            graph = graph.subgraph(node_type, ~is_late)
    if not graph.edge_count:
        raise PathembError(f"No edge is earlier than {before}. Write --before in the same units as the times.")
    return replace(graph, provenance=replace(graph.provenance, skipped=(*graph.provenance.skipped, *skipped)))
