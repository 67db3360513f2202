"""What pathemb notes on a graph, so that it knows its own attributes later. Notes are text, which any format holds."""

import json
from collections.abc import Iterable, Mapping

from pathemb_networkx.formats.base import Network

OWN_KEY = "pathembKey"  # On an exported node whose id is not its key.
_WRITTEN = "pathembWrote"
_EXPORTED = "pathembExported"


def written_attributes(network: Network) -> list[str]:
    """The node attributes that hold pathemb's results, and that it may therefore replace."""
    return str(network.graph.get(_WRITTEN, "")).splitlines()


def written_note(network: Network, attributes: Iterable[str]) -> dict[str, str]:
    return {_WRITTEN: "\n".join(dict.fromkeys([*written_attributes(network), *attributes]))}


def is_export(network: Network) -> bool:
    return _EXPORTED in network.graph


def renamed_properties(network: Network) -> dict[str, str]:
    """For each attribute of an export that stands in for a name such as ``id``, the property's real name."""
    try:
        return dict(json.loads(network.graph.get(_EXPORTED, "{}")))
    except (ValueError, TypeError):
        return {}


def export_note(renamed: Mapping[str, str]) -> dict[str, str]:
    return {_EXPORTED: json.dumps(renamed)}
