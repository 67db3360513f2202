"""What pathemb notes on a graph, so that it knows its own attributes later. Notes are text, which any format holds."""

import json
from collections.abc import Collection, Mapping

from pathemb_networkx.formats.base import Network

OWN_KEY = "pathembKey"  # On an exported node whose id is not its key.
_WRITTEN = "pathembWrote"
_TASKS = "pathembTasks"
_EXPORTED = "pathembExported"


def written_attributes(network: Network) -> list[str]:
    """The node attributes that hold pathemb's results, and that it may therefore replace."""
    return str(network.graph.get(_WRITTEN, "")).splitlines()


def task_of_attribute(network: Network, attribute: str) -> str:
    """What the model that wrote an attribute predicts, or nothing if it had no task."""
    return _mapping(network, _TASKS).get(attribute, "")


def written_notes(network: Network, attributes: Collection[str], task: str) -> dict[str, str]:
    written = {_WRITTEN: "\n".join(dict.fromkeys([*written_attributes(network), *attributes]))}
    if task or _TASKS in network.graph:
        written[_TASKS] = json.dumps(_mapping(network, _TASKS) | dict.fromkeys(attributes, task))
    return written


def is_export(network: Network) -> bool:
    return _EXPORTED in network.graph


def renamed_properties(network: Network) -> dict[str, str]:
    """For each attribute of an export that stands in for a name such as ``id``, the property's real name."""
    return _mapping(network, _EXPORTED)


def export_note(renamed: Mapping[str, str]) -> dict[str, str]:
    return {_EXPORTED: json.dumps(renamed)}


def _mapping(network: Network, note: str) -> dict[str, str]:
    try:
        return dict(json.loads(network.graph.get(note, "{}")))
    except (ValueError, TypeError):  # Another tool has changed it.
        return {}
