"""Users' names and values in Cypher, where they must stay names and values."""

import json
from typing import Any

PREDICTED = "PATHEMB_PREDICTED"
UNLABELLED = "Unlabelled"


def name(text: str) -> str:
    """A label, type or property. Cypher decodes \\u0060 even inside backticks, so backslashes are encoded too."""
    return "`" + text.replace("`", "``").replace("\\u", "\\u005Cu") + "`"


def shown(text: str) -> str:
    """As `name`, for people to read."""
    return text if text.isascii() and text.isidentifier() else name(text)


def literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def label_of(kind: str) -> str:
    return "" if kind == UNLABELLED else f":{name(kind)}"


def key_of(variable: str, properties: list[str]) -> str:
    """The expression for a node's key: a list if it has several parts."""
    parts = [f"{variable}.{shown(part)}" for part in properties]
    return parts[0] if len(parts) == 1 else f"[{', '.join(parts)}]"
