"""Graphs and tasks as arrays and JSON, and the adapter for saved graphs."""

import io
from typing import Any

import numpy as np
import polars as pl

from pathemb import archive
from pathemb.adapters import Adapter, Selection, Written
from pathemb.arrays import Array, Matrix
from pathemb.errors import PathembError
from pathemb.graph import Graph
from pathemb.graph.keys import Keys
from pathemb.graph.provenance import Provenance, Reading
from pathemb.graph.relation import Relation
from pathemb.task import Task


def pack_graph(graph: Graph) -> dict[str, Any]:
    nodes = {kind: _pack_keys(keys) for kind, keys in graph.nodes.items()}
    return {
        "nodes": nodes,
        "relations": [[*old.signature, _pack_matrix(old.matrix), old.directed] for old in graph.relations],
        "properties": {kind: _pack_columns(dict(columns)) for kind, columns in graph.properties.items() if columns},
        "task": graph.task and _pack_task(graph.task, graph),
        "derived": graph.derived,
        "origin": {
            "load": {k: v for k, v in vars(graph.provenance.reading).items() if v},
            "options": dict(graph.provenance.options),
            "adapter": graph.provenance.adapter,
            "key_properties": dict(graph.provenance.key_properties),
        },
    }


def unpack_graph(packed: dict[str, Any]) -> Graph:
    nodes = {kind: _unpack_keys(keys) for kind, keys in packed["nodes"].items()}
    return Graph(
        nodes,
        tuple(
            Relation(s, name, t, _unpack_matrix(matrix), directed)
            for s, name, t, matrix, directed in packed["relations"]
        ),
        {kind: pl.read_parquet(columns.tobytes()).to_dict() for kind, columns in packed["properties"].items()},
        packed["task"] and _unpack_task(packed["task"], nodes),
        tuple(packed["derived"]),
        _provenance(packed["origin"]),
    )


def _provenance(origin: dict[str, Any]) -> Provenance:
    asked: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in origin.get("load", {}).items()}
    reading = Reading(**asked)
    keys = {name: tuple(key) for name, key in origin.get("key_properties", {}).items()}
    return Provenance(reading, origin.get("adapter", ""), keys, origin.get("options", {}))


def _pack_task(task: Task, graph: Graph) -> dict[str, Any]:
    return {
        "items": None if task.items is graph.nodes.get(task.item_type or "") else _pack_keys(task.items),
        "features": {kind: _pack_matrix(matrix) for kind, matrix in task.features.items()},
        "target_type": task.target_type,
        "labels": _pack_matrix(task.labels),
        "negatives": None if task.negatives is None else _pack_matrix(task.negatives),
        "item_type": task.item_type,
        "weights": task.weights,
    }


def _unpack_task(packed: dict[str, Any], nodes: dict[str, Keys]) -> Task:
    return Task(
        _unpack_keys(packed["items"]) if packed["items"] else nodes[packed["item_type"]],
        {kind: _unpack_matrix(matrix) for kind, matrix in packed["features"].items()},
        packed["target_type"],
        _unpack_matrix(packed["labels"]),
        packed["negatives"] and _unpack_matrix(packed["negatives"]),
        packed["item_type"],
        packed["weights"],
    )


def _pack_keys(keys: Keys) -> list[Any]:
    return [np.frombuffer(keys.to_json(), np.uint8), str(keys.series().dtype)]


def _unpack_keys(packed: list[Any]) -> Keys:
    return Keys.from_json(packed[0].tobytes(), packed[1])


def _pack_matrix(matrix: Matrix) -> list[Any]:
    return [matrix.data, matrix.indices, matrix.indptr, [int(size) for size in matrix.shape]]


def _unpack_matrix(packed: list[Any]) -> Matrix:
    # The constructor would copy arrays that are views of something much larger.
    matrix = Matrix(tuple(packed[3]), dtype=np.float32)
    matrix.data, matrix.indices, matrix.indptr = packed[:3]
    return matrix


def _pack_columns(columns: dict[str, pl.Series]) -> Array:
    pl.DataFrame(columns).write_parquet(buffer := io.BytesIO())
    return np.frombuffer(buffer.getvalue(), np.uint8)


class SavedGraphAdapter(Adapter):
    """A graph in a .pathemb file, which opens without parsing. A model's file holds its graph too."""

    def read(self, source: Any, selection: Selection) -> Graph:
        content = archive.load(source)
        if "graph" not in content:
            raise PathembError(f"{source} is a checkpoint, and holds no graph. Name the graph's own source.")
        if content["kind"] == "model":  # It has no properties, so it has no times.
            content["graph"]["origin"].get("load", {}).pop("time", None)
        return unpack_graph(content["graph"])

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        archive.save(destination, {"kind": "graph", "graph": pack_graph(graph)})
        return Written([f"Wrote the graph to {destination}."])
