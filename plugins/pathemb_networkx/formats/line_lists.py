"""NetworkX's two plain formats: adjacency lists, and edge lists whose attributes are Python dicts."""

import ast
import re
from collections.abc import Iterator

import networkx as nx

from pathemb_networkx.formats.base import Content, Format, FormatError, GraphFile, Network

_NO_COMMENTS = "\n"  # NetworkX would otherwise cut a name such as C# short.


class AdjacencyList(Format):
    """Each line has a node and then the nodes that it points to."""

    name = "adjacency list"

    def read(self, content: Content) -> GraphFile:
        lines = [line for _, line in _lines(content)]
        if any(line.endswith("}") for line in lines):
            network = nx.parse_multiline_adjlist(iter(lines), comments=_NO_COMMENTS, create_using=nx.MultiDiGraph)
            return GraphFile(network, key_name="name")
        separator = _separator(lines)
        names = ([name.strip().strip('"') for name in line.split(separator)] for line in lines)
        tabbed = ["\t".join(filter(None, row)) for row in names if any(row)]
        network = nx.parse_adjlist(tabbed, comments=_NO_COMMENTS, delimiter="\t", create_using=nx.MultiDiGraph)
        return GraphFile(network, key_name="name")


class EdgeList(Format):
    """Each line is as in ``a b {'weight': 2.0}``. A file without the dicts is a plain edge file."""

    name = "NetworkX edge list"

    def recognizes(self, start: str) -> bool:
        return bool(re.search(r"""[\s,;|]\{(\}|['"].*\})\s*$""", start, re.MULTILINE))

    def read(self, content: Content) -> GraphFile:
        network: Network = nx.MultiDiGraph()
        for number, line in _lines(content):
            ends, brace, attributes = line.partition("{")
            separator = ends[-1] if brace and ends.endswith((",", ";", "|", "\t")) else _separator([ends])
            names = [name.strip() for name in ends.split(separator) if name.strip()]
            if len(names) != 2:
                raise FormatError(
                    f"line {number} has {len(names)} names, not 2 (names with spaces need delimiter='\\t' in "
                    "write_edgelist)"
                )
            source, target = names
            network.add_edges_from([(source, target, _literal_dict(brace + attributes or "{}", number))])
        return GraphFile(network, key_name="name")


def _literal_dict(text: str, line_number: int) -> dict[str, object]:
    """NumPy 2 prints its numbers as ``np.float64(0.5)``, which NetworkX writes but cannot read."""
    if text == "{}":
        return {}
    try:
        return dict(ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)))
    except (SyntaxError, ValueError, TypeError) as error:
        raise FormatError(f"the attributes on line {line_number} are not a dict of plain values") from error


def _lines(content: Content) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither blank nor comments. A name such as #tag opens no comment."""
    lines = re.split(r"\r\n?|\n", content.text)
    # write_adjlist begins with the command that ran it, right after the #, and then the time.
    has_header = len(lines) > 1 and lines[1].startswith("# GMT")
    for number, line in enumerate(map(str.strip, lines), 1):
        is_comment = re.match(r"[#%]+(\s|$)", line) or (has_header and number == 1)
        if line and not is_comment:
            yield number, line


def _separator(lines: list[str]) -> str | None:
    """A tab, semicolon or comma that parts every line of several names. None stands for white space."""
    several = [line for line in lines if re.search(r"[\s;,]", line)]
    for mark in "\t;,":
        if any(mark in line for line in several) and (mark == "\t" or all(mark in line for line in several)):
            return mark
    return None
