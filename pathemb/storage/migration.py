"""Files of format 1, rewritten as the packed records of today's format.

Format 1 kept a model's arrays and its history in dictionaries, and the blend's weights by position alone.
"""

from typing import Any

import polars as pl
import xxhash

from pathemb.storage.tags import COLUMN, KEYS, MATRIX, RECORD, TUPLE

Packed = dict[str, Any]

# Format 1 left these settings empty where they had no effect.
_IDLE_SETTINGS = {
    "predict": "",
    "features": [],
    "paths": [],
    "passes": 0,
    "dropout": 0.0,
    "task_noise_power": 0.0,
    "type_rate": 0.0,
    "target_bias_rate": 0.0,
}
# It did not say which settings the user gave. These are the ones that training chose unless it was told.
_CHOSEN_SETTINGS = ("features", "samples", "passes", "network_l2", "smoothing", "threads")
_OVERLAPS = ("sum", "recent", "best", "coverage", "mean")


def from_format_1(document: Packed) -> Packed:
    """The packed record of a graph, a model or a checkpoint."""
    if document["kind"] == "checkpoint":
        return _checkpoint(document)
    if document["kind"] == "model":
        return _model(document)
    graph = _graph(document["graph"])
    task = _task(document["graph"])
    return graph | {RECORD: "GraphWithTask", "task": task} if task else graph


def _record(class_name: str, /, **values: Any) -> Packed:
    return {RECORD: class_name, **values}


def _graph(old: Packed) -> Packed:
    relations = [
        _record("Relation", source=source, name=name, target=target, matrix={MATRIX: matrix}, directed=directed)
        for source, name, target, matrix, directed in old["relations"]
    ]
    properties = {
        node_type: {name: {COLUMN: [parquet, name]} for name in pl.read_parquet_schema(parquet.tobytes())}
        for node_type, parquet in old["properties"].items()
    }
    return _record(
        "Graph",
        nodes={node_type: {KEYS: keys} for node_type, keys in old["nodes"].items()},
        relations={TUPLE: relations},
        properties=properties,
        derived={TUPLE: old["derived"]},
        provenance=_provenance(old["origin"]),
    )


def _provenance(origin: Packed) -> Packed:
    reading = {
        name: {TUPLE: value} if isinstance(value, list) else value for name, value in origin.get("load", {}).items()
    }
    keys = {node_type: [key] for node_type, key in origin.get("keys", {}).items()} | origin.get("neo4j_keys", {})
    return _record(
        "Provenance",
        reading=_record("Reading", **reading),
        adapter="Neo4jAdapter" if "neo4j_keys" in origin else "",
        key_properties={node_type: {TUPLE: key or []} for node_type, key in keys.items()},
        options=origin.get("options", {}),
    )


def _task(graph: Packed) -> Packed | None:
    if not (old := graph["task"]):
        return None
    return _record(
        "Task",
        items={KEYS: old["items"] or graph["nodes"][old["item_type"]]},
        features={node_type: {MATRIX: matrix} for node_type, matrix in old["features"].items()},
        target_type=old["target_type"],
        labels={MATRIX: old["labels"]},
        negatives=old["negatives"] and {MATRIX: old["negatives"]},
        item_type=old["item_type"],
        weights=old["weights"],
    )


def _model(old: Packed) -> Packed:
    arrays = old["arrays"]
    history = old["history"]
    settings = _settings(old["settings"])
    requested = {name: value for name, value in old["settings"].items() if name not in _CHOSEN_SETTINGS}
    if settings["smoothing"]:  # Only the default paths came with smoothing.
        del requested["paths"]
    return _record(
        "Model",
        graph=_graph(old["graph"]),
        settings=_record("ResolvedSettings", **settings),
        requested=_record("Settings", **requested),
        table=arrays["table"],
        trained=arrays["trained"],
        parameters=_parameters(arrays),
        history=_record(
            "History",
            training=_record("TrainingRecord", **history["training"]),
            validation=_validation(history.get("validation")),
            search=_search(history.get("search")),
            type_weights=history.get("type_weights", {}),
        ),
        lineage=xxhash.xxh3_64_hexdigest(arrays["table"].data),
        task=_task(old["graph"]),
        scoring=_scoring(arrays, settings) if old["graph"]["task"] else None,
        method=_blend(old["graph"]["task"], arrays) if "blend_first" in arrays else None,
    )


def _settings(old: Packed) -> Packed:
    return old | {name: idle for name, idle in _IDLE_SETTINGS.items() if old[name] is None}


def _parameters(arrays: Packed) -> Packed:
    """The array `learned` had a weight for each node type, and then that of popularity."""
    parts: dict[str, tuple[Any, str]] = {
        name: (arrays[name], "path") for name in ("path_biases", "path_scales") if name in arrays
    }
    if "squares" in arrays:
        parts["squares"] = arrays["squares"], "row"
        parts["type_squares"] = arrays["learned_squares"][:-1], "node type"
        parts["popularity_weight"] = arrays["learned"][-1:], "nothing"
        parts["popularity_squares"] = arrays["learned_squares"][-1:], "nothing"
    if "learned" in arrays:
        parts["type_weights"] = arrays["learned"][:-1], "node type"
    if "target_biases" in arrays:
        parts["target_biases"] = arrays["target_biases"], "target"
    return {name: _record("Parameter", values=values, one_for_each=axis) for name, (values, axis) in parts.items()}


def _scoring(arrays: Packed, settings: Packed) -> Packed:
    return _record(
        "Scoring",
        feature_factors=arrays["feature_factors"],
        target_scale=arrays["target_scale"],
        target_bias=arrays["target_bias"],
        temperature=settings["temperature"] if settings["task_loss"] == "softmax" else None,
        ignore_feature_weights=settings["ignore_feature_weights"],
    )


def _blend(task: Packed, arrays: Packed) -> Packed:
    paths = [f"shared {node_type}" for node_type in task["features"]]
    if task["item_type"] in task["features"]:
        paths.append("linked items")
    names = ["vector score", "items", "recent items", "latest item", "one item", "links"]
    names += [f"{path}: {overlap}" for path in (*paths, "likely targets") for overlap in _OVERLAPS]
    first, second = (dict(zip(names, arrays[name].tolist(), strict=False)) for name in ("blend_first", "blend_second"))
    return _record("LinearBlend", first=first, second=second)


def _validation(old: Packed | None) -> Packed | None:
    if not old:
        return None
    systems = {
        system: {name: _record("Interval", **value) for name, value in measures.items()}
        for system, measures in old["systems"].items()
    }
    examples = [
        _record("Example", item=each["item"], predicted=[_record("Guess", **guess) for guess in each["predicted"]])
        for each in old["examples"]
    ]
    plain = {name: old[name] for name in ("items", "order", "passes", "checks")}
    return _record("Validation", systems=systems, examples=examples, **plain)


def _search(old: Packed | None) -> Packed | None:
    if not old:
        return None
    rows = [
        _record(
            "PathTrial",
            path=row["path"],
            alone=_record("Interval", **row["alone"]),
            added=row["added"] and _record("Interval", **row["added"]),
            kept=row["kept"],
        )
        for row in old["rows"]
    ]
    paths = [_record("MetaPath", **path) for path in old["paths"]]
    return _record("PathSearch", baseline=old["baseline"], rows=rows, paths=paths)


def _checkpoint(old: Packed) -> Packed:
    """The blend of a finished validation has no names without its task, so that validation is run again."""
    results = old["results"]
    has_blend = bool(results.get("validation", {}).get("blend"))
    stage = None
    if old.get("stage") == "final":  # Other links are held out now, so a validation under way starts again.
        record = {name: value for name, value in old["record"].items() if name != "checks"}
        stage = _record(
            "Stage",
            name=old["stage"],
            record=_record("TrainingRecord", **record),
            table=old["arrays"]["table"],
            parameters=_parameters(old["arrays"]),
            checks=old["record"].get("checks", []),
        )
    given = {name: value for name, value in old["settings"].items() if value is not None}
    del given["task_negatives"]  # It was always filled in, and is now chosen for the task.
    return _record(
        "RunState",
        job={"graph": old["digest"]},
        settings=given,
        search=_search(results.get("search")),
        validation=None if has_blend else _validation(results.get("validation")),
        stage=stage,
    )
