"""Writing graphs: as one table, or as a folder of the original's files."""

import gzip
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import polars as pl

from pathemb.plugin import Graph, Matrix, PathembError, examples, replacing, spreadsheet_safe, task_of
from pathemb_text.conventions import WHOLE_GRAPH
from pathemb_text.naming import ending

SEPARATORS = {".csv": ",", ".tsv": "\t"}


@contextmanager
def output(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` once it is complete. It is zipped if the name says so."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        try:
            if path.suffix.lower() == ".gz":
                with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as zipped:
                    yield cast(IO[bytes], zipped)
            else:
                yield file
        except pl.exceptions.ComputeError as error:  # That is how polars reports a full disk.
            raise OSError(str(error).splitlines()[0].rpartition(": ")[2]) from error


def table_path(destination: Any) -> Path:
    is_file = isinstance(destination, str | os.PathLike)
    if not is_file or not (ending(destination) in SEPARATORS or Path(destination).suffix.lower() == ".parquet"):
        raise PathembError("Tables are written to files. Name one that ends in .csv, .tsv or .parquet.")
    return Path(destination)


def check_fit(keys: pl.Series, path: Path) -> None:
    """Refuses keys that would not come back from the table."""
    if ending(path) in SEPARATORS and len(unfit := keys.filter(keys.str.contains(r"^\s|\s$|^$|\r"))):
        raise PathembError(f"{ending(path)} cannot hold {examples(unfit)}. Write a .parquet file instead.")


def _fitted(frame: pl.DataFrame, path: Path) -> pl.DataFrame:
    if ending(path) not in SEPARATORS:
        return frame
    for column in frame:
        if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Duration):
            raise PathembError(
                f"{ending(path)} cannot hold the values of {column.name}. Write a .parquet file instead."
            )
    return spreadsheet_safe(frame)


def _write_csv(frame: pl.DataFrame, file: IO[bytes], **options: Any) -> None:
    """polars would write past a file that zips, to the one beneath it."""
    if isinstance(file, gzip.GzipFile):
        file.write(frame.write_csv(**options).encode())
    else:
        frame.write_csv(file, **options)


def _write_table(rows: pl.LazyFrame, path: Path) -> None:
    with output(path) as file:
        if ending(path) not in SEPARATORS:
            rows.sink_parquet(file)
            return
        separator = SEPARATORS[ending(path)]
        _write_csv(rows.clear().collect(), file, separator=separator)
        for piece in rows.collect_batches():
            _write_csv(piece, file, separator=separator, include_header=False)


def write_whole_graph(graph: Graph, path: Path) -> None:
    """A row for each edge, and then one for each node, with its properties in columns called Type.property."""
    if task_of(graph):
        raise PathembError("A table cannot hold the graph's task. Write a folder or a .pathemb file instead.")
    nodes = {}
    for node_type in graph.nodes:
        keys = graph.distinct_texts(node_type)
        check_fit(keys, path)
        properties = {f"{node_type}.{name}": values for name, values in graph.properties.get(node_type, {}).items()}
        nodes[node_type] = _fitted(pl.DataFrame({"source_type": node_type, "source": keys, **properties}), path)
    compact = pl.Categorical(pl.Categories.random())  # Four bytes a cell, until the piece is written.
    keys_of = {node_type: frame["source"].cast(compact) for node_type, frame in nodes.items()}
    frames = []
    for relation in graph.relations:
        rows, columns, weights = relation.edges()
        signature = pl.DataFrame([relation.signature], ["source_type", "relation", "target_type"], orient="row")
        names = {column.name: pl.lit(column.item()) for column in _fitted(signature, path)}
        ends = {"source": keys_of[relation.source].gather(rows), "target": keys_of[relation.target].gather(columns)}
        values = {"weight": weights} if relation.times is None else {"weight": weights, "time": relation.times}
        edges = pl.LazyFrame({**ends, **values}, nan_to_null=True).cast(dict.fromkeys(ends, pl.String))
        frames.append(edges.with_columns(**names).select(*WHOLE_GRAPH, *values))
    no_edges = pl.LazyFrame(schema=dict.fromkeys(WHOLE_GRAPH, pl.String))
    _write_table(pl.concat([no_edges, *frames, *(frame.lazy() for frame in nodes.values())], how="diagonal"), path)


def write_folder(graph: Graph, folder: Path) -> None:
    names = graph.names(graph.nodes)
    every = pl.concat([*names.values(), pl.Series([*graph.nodes, *(relation.name for relation in graph.relations)])])
    unfit = every.filter(every.str.contains(r'[\t\r\n]|^[ "]|^#+$|^%+$| $|^$'))
    if len(unfit):
        raise PathembError(f"Text files cannot hold the names {examples(unfit)}. Write a .parquet file instead.")

    def lines(row_names: pl.Series, node_type: str, matrix: Matrix) -> pl.DataFrame:
        cells = matrix.tocoo()
        columns = {"from": row_names.gather(cells.row), "to": names[node_type].gather(cells.col), "value": cells.data}
        return pl.DataFrame(columns)

    def write(name: str, frames: Iterator[pl.DataFrame]) -> None:
        with output(folder / name) as file:
            for frame in frames:
                _write_csv(frame, file, separator="\t", include_header=False, quote_style="never")

    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PathembError(f"Cannot make the folder {folder}: {error.strerror}. Choose another place.") from error
    write("node_type.txt", (pl.DataFrame({"node": texts, "type": node_type}) for node_type, texts in names.items()))
    if task := task_of(graph):
        items = task.items.texts()
        if task.item_type:
            positions = graph.nodes[task.item_type].find(task.items)
            if np.all(positions >= 0):
                items = names[task.item_type].gather(positions)
        write("train_feature.txt", (lines(items, node_type, matrix) for node_type, matrix in task.features.items()))
        labels = [task.labels] if task.negatives is None else [task.labels, -task.negatives]
        write("train_target.txt", (lines(items, task.target_type, matrix) for matrix in labels))
    edges = (
        lines(names[relation.source], relation.target, relation.matrix).with_columns(name=pl.lit(relation.name))
        for relation in graph.relations
    )
    write("network.txt", edges)  # Last, since nothing reads the folder until this is there.
