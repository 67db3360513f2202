"""Vector files: word2vec's text and binary formats, tables, and NumPy archives. All are written piece by piece."""

import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from pathemb.plugin import Array, File, Graph, Keys, Model, PathembError, ThreadPool, examples, spreadsheet_safe
from pathemb_text.spelling import vector_lines
from pathemb_text.writing import output

_NUMBERS_AT_ONCE = 1 << 20
_PIECES_IN_A_ROW_GROUP = 8


class _Piece(NamedTuple):
    node_type: str
    names: pl.Series
    vectors: Array


def _pieces(model: Model, names: Mapping[str, pl.Series]) -> Iterator[_Piece]:
    """`names` has one for each node, also for those that have no vector."""
    rows = max(_NUMBERS_AT_ONCE // model.dim, 1)
    for node_type, all_names in names.items():
        for positions, vectors in model.vector_pieces(node_type, rows):
            yield _Piece(node_type, all_names.gather(positions), np.ascontiguousarray(vectors, "<f4"))


def vector_count(model: Model) -> int:
    return sum(map(model.vector_count, model.graph.nodes))


def word2vec_names(graph: Graph) -> dict[str, pl.Series]:
    names = graph.names(graph.nodes)
    every = pl.concat(names.values())
    unfit = every.filter(every.str.contains(r"[ \t\r\n]|^$"))
    if len(unfit):
        raise PathembError(
            f"The word2vec format cannot hold names with spaces, such as {examples(unfit)}. Use .parquet."
        )
    return names


def table_keys(graph: Graph) -> dict[str, pl.Series]:
    """Integers if all keys are, and text otherwise."""
    if all(keys.series().dtype == pl.Int64 for keys in graph.nodes.values()):
        return {node_type: keys.series() for node_type, keys in graph.nodes.items()}
    return {node_type: graph.distinct_texts(node_type) for node_type in graph.nodes}


def write_word2vec(model: Model, path: Path, *, binary: bool) -> None:
    def encode(piece: _Piece) -> bytes | memoryview:
        if not binary:
            return vector_lines(piece.names, piece.vectors, " ")
        rows = zip(piece.names, piece.vectors, strict=True)
        return b"".join(b"%b %b\n" % (name.encode(), vector.tobytes()) for name, vector in rows)

    pieces = _pieces(model, word2vec_names(model.graph))
    _write_pieces(path, f"{vector_count(model)} {model.dim}\n", pieces, encode)


def write_vector_text(model: Model, path: Path, separator: str) -> None:
    """The columns are `type`, `key` and one for each dimension."""
    cell = pl.all().cast(pl.String)
    quoted = pl.when(cell.str.contains(f'["{separator}\\n]')).then('"' + cell.str.replace_all('"', '""') + '"')

    def encode(piece: _Piece) -> memoryview:
        labels = spreadsheet_safe(_labels(piece)).select(quoted.otherwise(cell).name.keep())
        return vector_lines(labels["type"] + separator + labels["key"], piece.vectors, separator)

    header = separator.join(["type", "key", *map(str, range(model.dim))])
    _write_pieces(path, f"{header}\n", _pieces(model, table_keys(model.graph)), encode)


def _labels(piece: _Piece) -> pl.DataFrame:
    return pl.DataFrame({"type": piece.node_type, "key": piece.names})


def _write_pieces(
    path: Path, first_line: str, pieces: Iterator[_Piece], encode: Callable[[_Piece], bytes | memoryview]
) -> None:
    """Other threads encode the next pieces while this one writes."""
    threads = ThreadPool().size
    with output(path) as file, ThreadPoolExecutor(threads, thread_name_prefix="pathemb") as encoders:
        file.write(first_line.encode())
        waiting = deque[Future[bytes | memoryview]]()
        for piece in pieces:
            waiting.append(encoders.submit(encode, piece))
            if len(waiting) > threads:
                file.write(waiting.popleft().result())
        file.writelines(encoded.result() for encoded in waiting)


def write_vector_parquet(model: Model, path: Path) -> None:
    """The columns are `type`, `key` and `vector`."""
    keys = table_keys(model.graph)

    def frames(*_: Any) -> Iterator[pl.DataFrame]:
        for piece in _pieces(model, keys):
            yield _labels(piece).with_columns(pl.Series("vector", piece.vectors))

    rows = register_io_source(frames, schema=next(frames()).schema)
    with output(path) as file:  # Vectors do not compress, and trying would take most of the time.
        group_size = _PIECES_IN_A_ROW_GROUP * _NUMBERS_AT_ONCE // model.dim + 1
        rows.sink_parquet(file, compression="uncompressed", statistics=False, row_group_size=group_size)


def write_npz(model: Model, path: Path) -> None:
    keys = table_keys(model.graph)
    with output(path) as file, zipfile.ZipFile(file, "w") as archive:
        labels = []
        with _member(archive, "vectors") as member:
            header = {"descr": "<f4", "fortran_order": False, "shape": (vector_count(model), model.dim)}
            np.lib.format.write_array_header_1_0(member, header)
            for piece in _pieces(model, keys):
                member.write(piece.vectors.data.cast("B"))
                labels.append(_labels(piece).rename({"type": "types", "key": "keys"}))
        for column in pl.concat(labels):
            with _member(archive, column.name) as member:
                np.lib.format.write_array(member, np.array(column.to_list()))


def _member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    return archive.open(f"{name}.npy", "w", force_zip64=True)


def read_word2vec(path: Path) -> tuple[Keys, Array]:
    """Text or binary, whichever the first vector is."""
    data = bytes(File(path).contents())
    header = re.match(rb"(?:\xef\xbb\xbf)?\s*(\d+)[ \t]+(\d+)[ \t]*\r?\n", data)
    if not header:
        raise PathembError(f"{path}, line 1: a word2vec file starts with the count of vectors and their dimension.")
    count = int(header[1])
    dim = int(header[2])
    body = data[header.end() :]
    is_text = re.match(rb"\s*\S+(?:[ \t]+[-+.\w]+){%d}\s*(\n|$)" % dim, body)
    names = []
    rows = []
    with suppress(ValueError):  # The count below reports where.
        for name, row in _text_rows(body) if is_text else _binary_rows(body, dim):
            if len(row) != dim or not np.isfinite(row).all():
                break
            names.append(name.decode())
            rows.append(row)
    if len(rows) != count:
        cause = f"expected {count} vectors, each a name in UTF-8 and {dim} numbers"
        raise PathembError(f"{path}, line {len(rows) + 2}: {cause}.")
    return Keys(names), np.array(rows, np.float32).reshape(count, dim)


def _text_rows(body: bytes) -> Iterator[tuple[bytes, Array]]:
    for name, *values in filter(None, map(bytes.split, body.splitlines())):
        yield name, np.array(values, np.float32)


def _binary_rows(body: bytes, dim: int) -> Iterator[tuple[bytes, Array]]:
    at = 0
    while (space := body.find(b" ", at)) >= 0:
        yield body[at:space].strip(), np.frombuffer(body, "<f4", dim, space + 1)
        at = space + 1 + 4 * dim
