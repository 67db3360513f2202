"""Users' names and values in Cypher, where they must stay names and values."""

import json
from collections.abc import Sequence
from typing import Any

PREDICTED = "PATHEMB_PREDICTED"
CLAIM = "PathembWrite"
UNLABELLED = "Unlabelled"


def escaped(name: str) -> str:
    """A label, type or property. Cypher decodes \\u0060 even inside backticks, so backslashes are encoded too."""
    return "`" + name.replace("`", "``").replace("\\u", "\\u005Cu") + "`"


def readable(name: str) -> str:
    """As `escaped`, with no backticks where none are needed."""
    return name if name.isascii() and name.isidentifier() else escaped(name)


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def node_pattern(variable: str, label: str) -> str:
    """Matches the nodes of a label, or those that have none."""
    if label == UNLABELLED:
        return f"({variable} WHERE size(labels({variable})) = 0)"
    return f"({variable}:{readable(label)})"


def key_of(variable: str, key: Sequence[str]) -> str:
    """The expression for a node's key: a list if it has several properties, and the node's id if it has none."""
    parts = [f"{variable}.{readable(part)}" for part in key]
    if not parts:
        return f"id({variable})"
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts)}]"


def collect_all(expression: str) -> str:
    """Like collect(), which drops nulls and so shifts parallel lists. An empty map, which no property is, stands in."""
    return f"collect(coalesce({expression}, {{}}))"


def with_nulls(collected: list[Any]) -> list[Any]:
    """The values that `collect_all` returned, with None for each missing one."""
    if dict not in set(map(type, collected)):
        return collected
    return [None if isinstance(value, dict) else value for value in collected]
