"""GML: nested lists of ``key value`` entries. NetworkX parses it, and edits splice the file's own text."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import networkx as nx
from networkx.readwrite.gml import LIST_START_VALUE

from pathemb_networkx.formats.base import (
    Annotation,
    Content,
    FormatError,
    GraphFile,
    Network,
    WritableFormat,
    as_text,
    name_by_labels,
)

# An entry, the end of a list, a comment, or a stray word that NetworkX will complain of.
_TOKEN = re.compile(
    r"""(?P<key>[A-Za-z_]\w*)\b(?P<gap>\s*)(?P<value>"[^"]*"|\[|[^\s\[\]"]+) | (?P<close>\]) | \#[^\r\n]* | \w+""",
    re.ASCII | re.VERBOSE,
)
_STRUCTURE = ("id", "label", "source", "target")


class GML(WritableFormat):
    name = "GML"

    def read(self, content: Content) -> GraphFile:
        text = _TOKEN.sub(_for_networkx, content.text)
        return name_by_labels(nx.parse_gml(re.split(r"\r\n?|\n", text), label="id"))

    def allows(self, attribute: str) -> bool:
        return attribute not in ("id", "label") and bool(re.fullmatch(r"[A-Za-z]\w*", attribute, re.ASCII))

    def skeleton(self, network: Network) -> bytes:
        return "".join(f"{line}\n" for line in nx.generate_gml(network)).encode()

    def annotate(self, content: Content, annotation: Annotation) -> bytes:
        # Latin-1 maps bytes to characters one to one, so the file keeps whatever encoding it has.
        text = content.data.decode("latin-1")
        graph, nodes = _locate(text)
        if len(nodes) != len(annotation.nodes):
            raise FormatError("GML in UTF-16 cannot be edited")
        splices = list(_splices(text, graph, annotation.notes))
        for position, node in enumerate(nodes):
            splices += _splices(text, node, {name: values[position] for name, values in annotation.columns.items()})
        parts = []
        copied = 0
        for splice in sorted(splices):
            parts += [text[copied : splice.start], splice.text]
            copied = splice.end
        return "".join([*parts, text[copied:]]).encode("latin-1")


def _for_networkx(token: re.Match[str]) -> str:
    """An entry as NetworkX's strict parser wants it, on the same line as before."""
    key, gap, value = token.group("key", "gap", "value")
    if key is None:
        return "" if token[0].startswith("#") else token[0]
    if (key, value) == ("graph", "["):
        value = "[ multigraph 1 "  # Many files repeat edges without saying so.
    elif value.startswith('"'):
        value = value.replace("\r", "").replace("\n", "&#10;") + "\n" * value.count("\n")
    elif key not in _STRUCTURE and value.lower().lstrip("+-") in ("nan", "inf"):
        value = value.upper()
    elif not value.isdigit():
        value = re.sub(r"^([+-]?\d+)([eE])", r"\1.0\2", value)
    if key.startswith("_"):
        key = f"x{key}"
    return f"{key}{gap}{value}"


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


@dataclass
class _Entry:
    """Where an entry stands in the text. One that is a list has `entries`, and ends after its bracket."""

    key: str
    start: int
    end: int
    entries: list["_Entry"] = field(default_factory=list)


def _locate(text: str) -> tuple[_Entry, list[_Entry]]:
    """The graph and its nodes."""
    document = _Entry("", 0, len(text))
    open_lists = [document]
    for token in _TOKEN.finditer(text):
        if token["close"] and len(open_lists) > 1:
            open_lists.pop().end = token.end()
        elif token["key"]:
            entry = _Entry(token["key"], token.start(), token.end())
            if open_lists[-1].key != "edge":  # Edges are many, and never edited.
                open_lists[-1].entries.append(entry)
            if token["value"] == "[":
                open_lists.append(entry)
    graph = next((entry for entry in document.entries if entry.key == "graph"), document)
    return graph, [entry for entry in graph.entries if entry.key == "node"]


def _splices(text: str, owner: _Entry, values: Mapping[str, Any]) -> Iterator[_Splice]:
    """Take the old entries out of a list, and put the new ones after its last, indented as that one is."""
    for old in owner.entries:
        if old.key in values:
            yield _Splice(old.start - len(_space_before(text, old)), old.end, "")
    if owner.entries:
        last = owner.entries[-1]
        space = _space_before(text, last) or " "
        new = "".join(f"{space}{name} {part}" for name, value in values.items() for part in _literals(value))
        yield _Splice(last.end, last.end, new)


def _space_before(text: str, entry: _Entry) -> str:
    """The line break and the indent before an entry, or the spaces if it follows another on its line."""
    before = text[max(entry.start - 80, 0) : entry.start]
    space = re.search(r"(\r\n|\r|\n)?[ \t]*\Z", before)
    return space[0] if space else ""


def _literals(value: Any) -> list[str]:
    """A list repeats its key for each value, and NetworkX has a mark for a list of one."""
    if not isinstance(value, list):
        return [] if value is None else [_literal(value)]
    parts = [LIST_START_VALUE, *value] if len(value) == 1 else value
    return [_literal(part) for part in parts if part is not None]


def _literal(value: Any) -> str:
    if isinstance(value, int):
        return str(int(value))
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", repr(value)) if math.isfinite(value) else repr(value).upper()
    escaped = re.sub(r'[^ -~]|[&"]', lambda match: f"&#{ord(match[0])};", as_text(value))
    return f'"{escaped}"'
