"""GraphML, GEXF, GML and node-link JSON."""

import json
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from pathemb.plugin import PathembError, replacing

_FAULTS = (nx.NetworkXException, ParseError, ValueError, KeyError, TypeError, AttributeError, EOFError, IndexError)


def _ending(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


@nx.utils.open_file(0, mode="rb")
def _read_json(file: Any) -> Any:
    data = json.load(file)
    return nx.node_link_graph(data, edges="links" if "links" in data else "edges")


@nx.utils.open_file(0, mode="rb")
def _read_gml(file: Any) -> Any:
    network = nx.parse_gml(file.read().decode("utf-8-sig"), label="id")
    labels = dict(network.nodes(data="label"))
    if None in labels.values() or len(set(labels.values())) < len(labels):
        return network
    for _, data in network.nodes(data=True):
        del data["label"]
    return nx.relabel_nodes(network, labels)


@nx.utils.open_file(1, mode="wb")
def _write_json(network: Any, file: Any) -> None:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else str(value)

    file.write(json.dumps(nx.node_link_data(network, edges="edges"), default=plain).encode())


_READERS: dict[str, Any] = {"graphml": nx.read_graphml, "gexf": nx.read_gexf, "gml": _read_gml, "json": _read_json}
_WRITERS: dict[str, Any] = {
    "graphml": nx.write_graphml,
    "gexf": nx.write_gexf,
    "gml": nx.write_gml,
    "json": _write_json,
}


def read_file(path: Path) -> Any:
    try:
        return _READERS[_ending(path)](path)
    except OSError as error:
        raise PathembError(f"Cannot read {path}: {error.strerror or error}. Check the file.") from error
    except _FAULTS as error:
        raise PathembError(f"{path} is not a graph in {_ending(path)} format: {error!s}. Export it again.") from error


def write_file(network: Any, path: Path) -> None:
    """Formats other than JSON hold only numbers and text, so anything else is written as text."""
    if _ending(path) != "json":
        for _, data in network.nodes(data=True):
            for name, value in data.items():
                if not isinstance(value, str | int | float | dict):
                    data[name] = " ".join(map(str, value)) if isinstance(value, list | np.ndarray) else str(value)
    try:
        with replacing(path) as temporary:
            _WRITERS[_ending(path)](network, temporary)
    except _FAULTS as error:
        raise PathembError(f"{path} cannot hold this graph: {error!s}. Write a .json file instead.") from error
