"""Loading graphs and writing results, through whichever adapter claims the place."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pathemb.adapters import Adapter, Selection, Written, find_adapter
from pathemb.derive import add_category, add_words
from pathemb.errors import PathembError, unknown
from pathemb.graph import Graph
from pathemb.graph.properties import split_property

if TYPE_CHECKING:
    from pathemb.model import Model

Names = str | Sequence[str]

READING = ("text", "category", "time", "types", "relations", "weight")


def load(
    source: Any,
    *,
    text: Names = (),
    category: Names = (),
    time: str | None = None,
    types: Names | None = None,
    relations: Names | None = None,
    weight: str | None = None,
    all_properties: bool = False,
    **options: Any,
) -> Graph:
    """Read a graph from a path, a list of tables, a URL, a NetworkX graph, data frames or a Neo4j driver.

    `text` and `category` name properties, as in ``Paper.title``, whose words or values become nodes. `time` names
    the property that orders a task's items; others are read only with `all_properties`. `types` and `relations`
    choose a part of the graph, and `weight` names the edge property with weights. Other options go to the adapter.
    """
    text, category = _listed(text) or [], _listed(category) or []
    wanted = [split_property(spec) for spec in (*text, *category, *filter(None, [time])) if "." in spec]
    selection = Selection(_listed(types), _listed(relations), weight, None if all_properties else wanted, time)
    graph = _read(source, selection, options)
    for spec in text:
        graph = add_words(graph, spec)
    for spec in category:
        graph = add_category(graph, spec)
    given = zip(READING, (text, category, time, selection.types, selection.relations, weight), strict=True)
    how: Any = {name: tuple(value) if isinstance(value, list) else value for name, value in given if value}
    adapter = graph.provenance.adapter or ("" if isinstance(source, Graph) else find_adapter(source).__name__)
    reading = replace(graph.provenance.reading, **how)
    return replace(graph, provenance=replace(graph.provenance, reading=reading, adapter=adapter))


def load_like(known: Graph, source: Any, **options: Any) -> Graph:
    """Read a source the way that a model's graph was read, unless `options` say otherwise."""
    provenance = known.provenance
    if isinstance(source, Graph) and source.provenance.reading == provenance.reading:
        return source
    accepted = () if isinstance(source, Graph) else _parameters(source)
    remembered = {name: value for name, value in provenance.options.items() if name in accepted}
    return load(
        source, **{name: value for name, value in vars(provenance.reading).items() if value} | remembered | options
    )


def write(model: Model, destination: Any, **options: Any) -> Written:
    """Write a model's vectors to a file, or onto the nodes of a NetworkX graph or a Neo4j database."""
    return open_adapter(destination, options).write_vectors(model, destination)


def convert(source: Any, destination: Any, **options: Any) -> Written:
    """Write a graph, or any source with all its properties, to any adapter. Each side gets the options it knows."""
    graph = source
    if not isinstance(source, Graph):
        how = {name: options.pop(name) for name in READING if name in options}
        reading, options = share_options(options, source, destination)
        graph = load(source, all_properties=True, **how, **reading)
    return open_adapter(destination, options).write_graph(graph, destination)


def open_adapter(place: Any, options: dict[str, Any]) -> Adapter:
    (accepted,) = share_options(options, place)
    return find_adapter(place)(**accepted)


def share_options(options: dict[str, Any], *places: Any) -> list[dict[str, Any]]:
    """For each place, the options that its adapter takes. One that none takes is an error."""
    known = [_parameters(place) for place in places]
    for name in options:
        if not any(name in parameters for parameters in known):
            raise unknown("option for this source or destination called", name, sorted(set().union(*known)))
    return [{name: value for name, value in options.items() if name in parameters} for parameters in known]


def _parameters(place: Any) -> list[str]:
    return list(inspect.signature(find_adapter(place)).parameters)


def _listed(names: Names | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _read(source: Any, selection: Selection, options: dict[str, Any]) -> Graph:
    graph = source if isinstance(source, Graph) else open_adapter(source, options).read(source, selection)
    types = set(graph.nodes if selection.types is None else map(graph.node_type, selection.types))
    names = dict.fromkeys(relation.name for relation in graph.relations)
    for name in selection.relations or ():
        if name not in names:
            raise unknown("relation", name, names)
    if graph.task and graph.task.target_type not in types:
        raise PathembError(f"The task ranks {graph.task.target_type} nodes. Add that type to the chosen ones.")
    return replace(
        graph,
        nodes={kind: keys for kind, keys in graph.nodes.items() if kind in types},
        relations=tuple(
            relation
            for relation in graph.relations
            if len(relation) and {relation.source, relation.target} <= types
            if relation.name in (selection.relations or names)
        ),
        task=graph.task
        and replace(
            graph.task,
            features={kind: matrix for kind, matrix in graph.task.features.items() if kind in types},
            item_type=graph.task.item_type if graph.task.item_type in types else None,
        ),
    )
