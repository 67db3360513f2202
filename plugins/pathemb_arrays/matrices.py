"""Sparse matrices, Matrix Market files and ``edge_index`` arrays, whose nodes are numbered."""

import io
import re
from pathlib import Path
from typing import Any

import scipy.io
from scipy import sparse

from pathemb.plugin import Array, File, PathembError
from pathemb_arrays.edge_table import EdgeTable, Ends

# Network Repository writes one % for two.
_BANNER = re.compile(r"%+ ?MatrixMarket", re.IGNORECASE)
_HEADER = re.compile(rf"{_BANNER.pattern}(?P<kind>.*)\n([ \t]*(%.*)?\n)*[ \t]*\d[\d \t]*\n", re.IGNORECASE)
_NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"


def from_matrix(matrix: Any, first_key: int = 0) -> EdgeTable:
    """An edge from its row to its column for each cell that is not 0."""
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise PathembError(
            f"A matrix of shape {matrix.shape} and type {matrix.dtype} is not a graph. It needs two dimensions and "
            "real numbers."
        )
    cells = sparse.coo_array(matrix)
    row_count, column_count = cells.shape
    is_edge = cells.data != 0
    return EdgeTable(
        Ends.from_positions(cells.row[is_edge], row_count, first_key),
        Ends.from_positions(cells.col[is_edge], column_count, first_key),
        {"weight": cells.data[is_edge]},
        lists_both_ways=True,
        shape=(row_count, column_count),
    )


def from_edge_index(edge_index: Array) -> EdgeTable:
    """PyTorch Geometric's layout: a row of sources above a row of targets."""
    if edge_index.min(initial=0) < 0:
        raise PathembError(f"The edge_index has the node {edge_index.min()}. Number the nodes from 0.")
    sources, targets = (Ends.from_positions(row, int(row.max()) + 1 if len(row) else 0) for row in edge_index)
    return EdgeTable(sources, targets, lists_both_ways=True)


def is_matrix_market(path: Path) -> bool:
    """False for a plain edge file that only has the ending."""
    return not path.is_file() or bool(_BANNER.search(File(path).start[:4096].replace(b"\0", b"").decode("latin-1")))


def read_matrix_market(path: Path) -> EdgeTable:
    """The nodes are numbered from 1, as in the file."""
    try:
        content = _strictly_spelled(str(File(path).as_utf8(), "utf-8")).encode()
        _, _, entry_count, *_ = scipy.io.mminfo(io.BytesIO(content))
        if entry_count > 2 * len(content):  # scipy makes room for them all before it reads any.
            raise ValueError(f"its size line promises {entry_count:,} entries, far more than it has")
        matrix = scipy.io.mmread(io.BytesIO(content))
    except (ValueError, OverflowError) as error:
        cause = str(error)[:240].rstrip(".")
        raise PathembError(f"Cannot read {path} as Matrix Market: {cause}. Correct the file.") from error
    return from_matrix(matrix, first_key=1)


def _strictly_spelled(text: str) -> str:
    """The file as scipy needs it, with every line checked.

    scipy reads 1,5 as 1, passes over extra values, and crashes if the last line has either and no line end.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n") + "\n"
    header = _HEADER.search(text)
    if header is None:
        raise ValueError("it has no size line below its first line")
    kind = header["kind"].lower().replace("integer", "real").split()
    entry = r"\d+[ \t]+\d+" if "pattern" in kind else rf"\d+[ \t]+\d+[ \t]+{_NUMBER}"
    if "array" in kind:
        entry = _NUMBER
    wrong = re.compile(rf"^(?![ \t]*({entry}[ \t]*)?$).+", re.MULTILINE | re.ASCII).search(text, header.end())
    if wrong:
        line = text.count("\n", 0, wrong.start()) + 1
        raise ValueError(f"line {line} is {wrong[0][:60]!r}, which is no entry of a {' '.join(kind[1:3])} matrix")
    return f"%%MatrixMarket {' '.join(kind)}{text[header.end('kind') :]}"
