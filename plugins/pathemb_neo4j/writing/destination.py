"""Finding a model's nodes in the database that it is written to."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from pathemb.plugin import Array, Graph, Keys, PathembError, examples
from pathemb_neo4j.cypher import UNLABELLED, escaped, node_pattern
from pathemb_neo4j.database import Database
from pathemb_neo4j.reading.catalogue import Catalogue, Key
from pathemb_neo4j.reading.nodes import Nodes
from pathemb_neo4j.writing.claim import check_may_claim


def keys_in_neo4j(graph: Graph) -> Mapping[str, Key]:
    """The labels and keys by which a graph was read, if it was read from Neo4j."""
    return graph.provenance.key_properties if graph.provenance.adapter == "Neo4jAdapter" else {}


def find_nodes(
    database: Database,
    graph: Graph,
    keys: Mapping[str, Key],
    columns: Mapping[str, str],
    other_labels: Sequence[str] = (),
) -> dict[str, Nodes]:
    """The nodes that the database has now, by label.

    Args:
        database: The database.
        graph: The model's graph, whose node types are the labels to read.
        keys: The user's choice of key for some labels.
        columns: Expressions to read for each node.
        other_labels: Labels to read too, which need no key.
    """
    catalogue = Catalogue(database, keys, keys_in_neo4j(graph))
    labels = [label for label in graph.nodes if label in (*catalogue.labels, UNLABELLED) and label not in graph.derived]
    if not labels:
        raise PathembError(f"The database has none of the labels {examples(graph.nodes)}. Check --database.")
    all_labels = labels + [label for label in other_labels if label in catalogue.labels and label not in labels]
    return catalogue.read(all_labels, dict.fromkeys(all_labels, columns))


def check_nodes_match(graph: Graph, nodes: Nodes, property_names: Collection[str]) -> None:
    """Refuses to write some properties to nodes that cannot be matched to those of the graph."""
    label = nodes.label
    if not nodes.key or keys_in_neo4j(graph).get(label) == ():
        raise PathembError(
            f"No property tells the {label} nodes apart, so a result could land on the wrong one. "
            f"Give them one and name it with --key {label}.property, or leave them out with --type."
        )
    for name in nodes.key:
        if name in property_names:
            raise PathembError(f"{name!r} is the key of the {label} nodes. Choose another --property.")
    if (nodes.keys.match(graph.nodes[label]) < 0).all():
        raise PathembError(
            f"No {label} node has a key that the model knows: the database has {examples(nodes.keys, 2)}, the "
            f"model {examples(graph.nodes[label], 2)}. Name the right property with --key {label}.property"
        )


def check_may_write(database: Database, labels: Collection[Nodes]) -> None:
    check_may_claim(database)
    for nodes in labels:
        key = f"n.{escaped(nodes.key[0])}"
        database.try_out(f"MATCH {node_pattern('n', nodes.label)} WITH n LIMIT 1 SET {key} = {key}")


def rows_among(keys: Keys, nodes: Nodes) -> Array:
    """For each node, the position of its key among `keys`, or -1."""
    found = nodes.keys.match(keys)
    rows = np.full(len(nodes), -1)
    rows[found[found >= 0]] = np.flatnonzero(found >= 0)
    return rows
