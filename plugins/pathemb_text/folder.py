"""The adapter for a folder in the original program's format, one edge file, and word2vec files."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import (
    Adapter,
    Array,
    Graph,
    Keys,
    Matrix,
    Model,
    PathembError,
    Selection,
    Written,
    check_writable,
    examples,
    replacing,
    task_of,
)
from pathemb_text import original, vectors

_FILES = {
    "network": ("network.txt",),
    "node_types": ("node_type.txt", "node.txt", "node_types.txt"),
    "train_features": ("train_feature.txt", "train_feat.txt"),
    "train_targets": ("train_target.txt",),
    "test_features": ("test_feature.txt", "test_feat.txt"),
    "test_targets": ("test_target.txt",),
}


class TextAdapter(Adapter):
    """`node_types`, `train_features` and `train_targets` name files that are not in the folder under their usual names.

    `binary` says whether word2vec output is binary; by default it is if the name ends in .bin.
    """

    def __init__(
        self,
        node_types: Any = None,
        train_features: Any = None,
        train_targets: Any = None,
        binary: bool | None = None,
    ) -> None:
        given = {"node_types": node_types, "train_features": train_features, "train_targets": train_targets}
        self._given = {role: Path(path) for role, path in given.items() if path}
        self._binary = binary

    def read(self, source: Any, selection: Selection) -> Graph:
        if isinstance(source, list | tuple):
            raise PathembError("Only tables can be named several at a time. Name one folder or one edge file.")
        files = (_files_in(Path(source)) if Path(source).is_dir() else {"network": Path(source)}) | self._given
        if "network" not in files:
            raise PathembError(
                f"{source} has no network.txt. Name tables one by one, as in citations.csv:citing=Paper,cited=Paper"
            )
        return original.read_graph(files["network"], files.get("node_types"), _pair(files, "train"))

    def test_files(self, source: Any) -> tuple[Path, Path] | None:
        return _pair(_files_in(Path(source)), "test") if Path(source).is_dir() else None

    def read_links(self, source: Any, known: Keys) -> pl.DataFrame:
        return original.read_links(Path(source), known)

    def read_vectors(self, source: Any) -> tuple[Keys, Array]:
        return vectors.read_word2vec(Path(source))

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        check_writable(destination)
        vectors.word2vec_names(graph)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        binary = Path(destination).suffix.lower() == ".bin" if self._binary is None else self._binary
        return vectors.write_word2vec(model, Path(destination), binary=binary)

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        folder, names = Path(destination), graph.names(graph.nodes)
        if (folder.suffix and not folder.is_dir()) or (folder.is_dir() and _files_in(folder)):
            raise PathembError(
                f"A graph in text takes several files, and {folder} is no place for them. Name a new folder."
            )
        every = pl.concat([*names.values(), pl.Series([*graph.nodes, *(old.name for old in graph.relations)])])
        if len(unfit := every.filter(every.str.contains(r'[\t\r\n]|^[ "]|^#+$|^%+$| $|^$'))):
            raise PathembError(f"Text files cannot hold the names {examples(unfit)}. Write a .parquet file instead.")

        def lines(rows: pl.Series, kind: str, matrix: Matrix, sign: int = 1) -> pl.DataFrame:
            cells = matrix.tocoo()
            return pl.DataFrame(
                {"a": rows.gather(cells.row), "b": names[kind].gather(cells.col), "w": sign * cells.data}
            )

        frames = {
            "node_types": [pl.DataFrame({"node": texts, "type": kind}) for kind, texts in names.items()],
            "network": [
                lines(names[r.source], r.target, r.matrix).with_columns(t=pl.lit(r.name)) for r in graph.relations
            ],
        }
        if task := task_of(graph):
            ids = task.items.texts()
            if task.item_type and not np.any((found := graph.nodes[task.item_type].find(task.items)) < 0):
                ids = names[task.item_type].gather(found)
            frames["train_features"] = [lines(ids, kind, matrix) for kind, matrix in task.features.items()]
            signed = [(task.labels, 1)] + ([] if task.negatives is None else [(task.negatives, -1)])
            frames["train_targets"] = [lines(ids, task.target_type, matrix, sign) for matrix, sign in signed]
        folder.mkdir(parents=True, exist_ok=True)
        for role in sorted(frames, key=lambda role: role == "network"):  # Until the network is there, nothing reads it.
            with replacing(folder / _FILES[role][0]) as temporary, temporary.open("wb") as file:
                for frame in frames[role]:
                    frame.write_csv(file, separator="\t", include_header=False, quote_style="never")
        return Written([f"Wrote the graph to {folder}."])


def _files_in(folder: Path) -> dict[str, Path]:
    present = {path.name.lower().removesuffix(".gz"): path for path in sorted(folder.iterdir(), reverse=True)}
    return {role: present[name] for role, names in _FILES.items() for name in reversed(names) if name in present}


def _pair(files: dict[str, Path], stage: str) -> tuple[Path, Path] | None:
    features, targets = files.get(f"{stage}_features"), files.get(f"{stage}_targets")
    if features and targets:
        return features, targets
    if features or targets:
        missing = _FILES[f"{stage}_targets" if features else f"{stage}_features"][0]
        raise PathembError(f"{features or targets} needs {missing} beside it. Add that file, or remove this one.")
    return None
