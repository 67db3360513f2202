"""Graph files. A file's ending decides its format, and whatever is wrong with a file becomes one message."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten

import networkx as nx

from pathemb.plugin import File, PathembError, replacing
from pathemb_networkx.formats.base import Content, Format, GraphFile, WritableFormat
from pathemb_networkx.formats.gexf import GEXF
from pathemb_networkx.formats.gml import GML
from pathemb_networkx.formats.graphml import GraphML
from pathemb_networkx.formats.json_graph import JSON
from pathemb_networkx.formats.line_lists import AdjacencyList, EdgeList
from pathemb_networkx.formats.pajek import Pajek

FORMATS: dict[str, Format] = {
    "graphml": GraphML(),
    "gexf": GEXF(),
    "gml": GML(),
    "json": JSON(),
    "net": Pajek(),
    "paj": Pajek(),
    "adjlist": AdjacencyList(),
    "edgelist": EdgeList(),
}

# What the libraries raise for a file whose parts are not of the kind that they expect.
_FAULTS = (nx.NetworkXException, ValueError, LookupError, TypeError, AttributeError, OverflowError)
_START_BYTES = 65_536


def recognizes(path: Path) -> bool:
    """False for a name with columns after its ending, and for a plain edge file that only shares an ending."""
    file_format = FORMATS.get(_ending(path))
    if file_format is None or not path.is_file():
        return file_format is not None
    # Without its zero bytes, UTF-16 shows the same marks as the other encodings.
    return file_format.recognizes(File(path).start[:_START_BYTES].replace(b"\0", b"").decode("ascii", "ignore"))


def read_file(path: Path, content: Content | None = None) -> GraphFile:
    """The graph in a file, whose `content` the caller may have at hand."""
    file_format = FORMATS[_ending(path)]
    with _reported(f"Cannot read {path} as {file_format.name}", "Correct the file, or export it again."):
        return file_format.read(content or Content.of(path))


@contextmanager
def editing(path: Path) -> Iterator[WritableFormat]:
    """The format in which to make new content for `path`. What it cannot hold becomes a message."""
    file_format = FORMATS[_ending(path)]
    if not isinstance(file_format, WritableFormat):
        raise PathembError(
            f"Cannot write {path}: pathemb only reads {file_format.name} files. Name a .graphml, .gexf, .gml or "
            ".json file."
        )
    with _reported(f"Cannot write {path} as {file_format.name}", "Write a new .json or .parquet file instead."):
        yield file_format


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(gzip.compress(content, 6, mtime=0) if path.suffix.lower() == ".gz" else content)


def _ending(path: Path) -> str:
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


@contextmanager
def _reported(failure: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise PathembError(f"{failure}: its parts are nested hundreds of levels deep. {remedy}") from None
    except _FAULTS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        # A parser may quote a whole line, of any length.
        raise PathembError(
            f"{failure}: {shorten(cause[:1000], 240, placeholder=' ...').rstrip('.')}. {remedy}"
        ) from error
