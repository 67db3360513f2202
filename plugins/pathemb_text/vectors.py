"""Vector files: word2vec's text and binary formats, and NumPy archives."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import (
    Adapter,
    Array,
    Graph,
    Keys,
    Model,
    PathembError,
    Written,
    check_writable,
    examples,
    replacing,
)
from pathemb_text.source import decode, read_bytes

_ROWS_AT_ONCE = 16_384


def word2vec_names(graph: Graph) -> dict[str, pl.Series]:
    names = graph.names(graph.nodes)
    every = pl.concat(names.values())
    if len(unfit := every.filter(every.str.contains(r"[ \t\r\n]|^$"))):
        raise PathembError(
            f"The word2vec format cannot hold names with spaces, such as {examples(unfit)}. Use .parquet."
        )
    return names


def write_word2vec(model: Model, path: Path, *, binary: bool) -> Written:
    names = word2vec_names(model.graph)
    types = [(kind, *model.vectors(kind)) for kind in names]
    count = sum(len(keys) for _, keys, _ in types)
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(f"{count} {model.dim}\n".encode())
        for kind, keys, vectors in types:
            texts = names[kind].gather(model.graph.nodes[kind].find(keys))
            for start in range(0, len(keys), _ROWS_AT_ONCE):
                some, rows = texts.slice(start, _ROWS_AT_ONCE), vectors[start : start + _ROWS_AT_ONCE].astype("<f4")
                if binary:
                    file.writelines(
                        b"%b %b\n" % (name.encode(), row.tobytes()) for name, row in zip(some, rows, strict=True)
                    )
                else:
                    frame = pl.from_numpy(rows, orient="row").insert_column(0, some.alias("name"))
                    frame.write_csv(file, separator=" ", include_header=False, quote_style="never")
    return Written([f"Wrote {count:,} vectors to {path}."])


def read_word2vec(path: Path) -> tuple[Keys, Array]:
    """Text or binary, whichever the first vector is."""
    data = bytes(read_bytes(path))
    header = re.match(rb"\s*(\d+)[ \t]+(\d+)[ \t]*\r?\n", data)
    if not header:
        raise PathembError(f"{path}, line 1: a word2vec file starts with the count of vectors and their dimension.")
    count, dim, body = int(header[1]), int(header[2]), data[header.end() :]
    is_text = re.match(rb"\s*\S+(?:[ \t]+[-+.\w]+){%d}\s*(\n|$)" % dim, body)
    names, rows = [], []
    try:
        for name, row in _text_rows(body) if is_text else _binary_rows(body, dim):
            if len(row) != dim or not np.isfinite(row).all():
                break
            names.append(decode(name, path))
            rows.append(row)
    except ValueError:
        pass  # The count below reports where.
    if len(rows) != count:
        raise PathembError(f"{path}, line {len(rows) + 2}: expected {count} vectors, each a name and {dim} numbers.")
    return Keys(names), np.array(rows, np.float32).reshape(count, dim)


def _text_rows(body: bytes) -> Iterator[tuple[bytes, Array]]:
    for name, *values in filter(None, map(bytes.split, body.splitlines())):
        yield name, np.array(values, np.float32)


def _binary_rows(body: bytes, dim: int) -> Iterator[tuple[bytes, Array]]:
    at = 0
    while (space := body.find(b" ", at)) >= 0:
        yield body[at:space].strip(), np.frombuffer(body, "<f4", dim, space + 1)
        at = space + 1 + 4 * dim


def vector_frame(model: Model) -> pl.DataFrame:
    """The columns `type`, `key` and `vector`. Keys are integers if all are, and text otherwise."""
    integers = all(keys.series().dtype == pl.Int64 for keys in model.graph.nodes.values())
    frames = []
    for kind in model.graph.nodes:
        model.graph.distinct_texts(kind)
        keys, vectors = model.vectors(kind)
        columns = {"key": keys.series() if integers else keys.texts(), "vector": np.ascontiguousarray(vectors)}
        frames += [pl.DataFrame(columns).select(pl.lit(kind).alias("type"), pl.all())] if len(keys) else []
    return pl.concat(frames)


def check_frame(graph: Graph, destination: Any) -> None:
    check_writable(destination)
    for kind in graph.nodes:
        graph.distinct_texts(kind)


class NumpyAdapter(Adapter):
    """An .npz archive with the arrays `types`, `keys` and `vectors`."""

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        check_frame(graph, destination)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        frame = vector_frame(model)
        types, keys = (np.array(frame[name].to_list()) for name in ("type", "key"))
        with replacing(destination) as temporary, temporary.open("wb") as file:
            np.savez(file, types=types, keys=keys, vectors=frame["vector"].to_numpy())
        return Written([f"Wrote {len(frame):,} vectors to {destination}."])
