"""The adapters: for tables, for the original program's files and word2vec files, and for NumPy archives."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from pathemb.plugin import (
    KNOWN_ENDINGS,
    Adapter,
    Array,
    File,
    Graph,
    Keys,
    Model,
    PathembError,
    Selection,
    Written,
    check_writable,
)
from pathemb_text import links, original, vectors, writing
from pathemb_text.edge_file import read_edge_file
from pathemb_text.formats import open_table, table_in
from pathemb_text.naming import NamedTable, TableOptions, ending, named_tables
from pathemb_text.tables import check_split_columns, read_tables

Split = str | Sequence[str] | Mapping[str, str]

_FILE_NAMES = {
    "network": ("network.txt",),
    "node_types": ("node_type.txt", "node.txt", "node_types.txt"),
    "train_features": ("train_feature.txt", "train_feat.txt"),
    "train_targets": ("train_target.txt",),
    "test_features": ("test_feature.txt", "test_feat.txt"),
    "test_targets": ("test_target.txt",),
}


class TableAdapter(Adapter):
    """Tables in files or data frames, named as in ``cites.csv:citing=Paper,cited=Paper``.

    Args:
        split: Columns whose cells hold lists, as texts such as ``"Authors=;"``. Nothing after the ``=`` keeps the
            cells whole. A mapping such as ``{"Authors": ";"}`` may also name columns that these tables lack.
        missing: The text, or texts, that stand for no key, such as ``"NULL"``. Rows without a key are then skipped.
        header: Whether the tables have headers. By default their first rows show that.
        sheet: The sheet of a workbook. By default it is the first with the named columns.
    """

    def __init__(
        self,
        split: Split = (),
        missing: str | Sequence[str] | None = None,
        header: bool | None = None,
        sheet: str | None = None,
    ) -> None:
        if not isinstance(header, bool | None):
            raise PathembError(f"The option header is {header!r}. Write true or false.")
        marks = missing if isinstance(missing, list | tuple) else [missing]
        self._options = TableOptions(
            split=_separators(split),
            missing=None if missing is None else tuple(map(str, marks)),
            header=header,
            sheet=None if sheet is None else str(sheet),
        )
        self._columns_to_split = [] if isinstance(split, Mapping) else list(self._options.split)

    def read(self, source: Any, selection: Selection) -> Graph:
        named = named_tables(source)
        if len(named) == 1 and named[0].frame is None and not named[0].roles and not _is_folder(named[0].name):
            file = File(Path(named[0].name))
            found = read_edge_file(file, selection, self._options)
            if not isinstance(found, NamedTable):
                return found
            tables = {found: table_in(file, found, self._options)}
        else:
            tables = {one: open_table(one, self._options) for one in named}
        check_split_columns(list(tables.values()), self._columns_to_split)
        return read_tables(tables, selection, self._options)

    def read_links(self, source: Any, known: Keys) -> pl.DataFrame:
        return links.read_links(Path(source), known)

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        writing.write_whole_graph(graph, writing.table_path(destination))
        return Written([f"Wrote the graph to {destination}."])

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        path = writing.table_path(destination)
        check_writable(path)
        for keys in vectors.table_keys(graph).values():
            writing.check_fit(keys.cast(pl.String), path)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        self.check_vectors(model.graph, model.dim, destination)
        if separator := writing.SEPARATORS.get(ending(destination)):
            vectors.write_vector_text(model, Path(destination), separator)
        else:
            vectors.write_vector_parquet(model, Path(destination))
        return _wrote_vectors(model, destination)


class TextAdapter(TableAdapter):
    """A folder of the original program's files, and any file whose ending no other adapter claims.

    Args:
        node_types: The file of node types, if it is not in the folder under its usual name.
        train_features: Likewise, the file of the training items' features.
        train_targets: Likewise, the file of their targets.
        binary: Whether word2vec output is binary. By default it is if the name ends in .bin.
        original: Treat every file as the original program does, whatever its name or its columns look like.
        split: As for `TableAdapter`, like `missing`, `header` and `sheet`.
    """

    def __init__(
        self,
        node_types: Any = None,
        train_features: Any = None,
        train_targets: Any = None,
        binary: bool | None = None,
        original: bool = False,
        split: Split = (),
        missing: str | Sequence[str] | None = None,
        header: bool | None = None,
        sheet: str | None = None,
    ) -> None:
        super().__init__(split, missing, header, sheet)
        given = {"node_types": node_types, "train_features": train_features, "train_targets": train_targets}
        self._given = {role: Path(path) for role, path in given.items() if path}
        self._binary = binary
        self._is_original = original

    def read(self, source: Any, selection: Selection) -> Graph:
        if _is_folder(source):
            files = _files_in(Path(source)) | self._given
        elif (self._is_original or self._given) and not isinstance(source, list | tuple):
            files = {"network": Path(source)} | self._given
        else:
            return super().read(source, selection)
        if "network" not in files:
            raise PathembError(
                f"{source} has no network.txt. Name tables one by one, as in citations.csv:citing=Paper,cited=Paper"
            )
        task_files = _pair(files, "train")
        graph = original.read_network(files["network"], files.get("node_types"))
        return links.with_task(graph, *task_files, files.get("node_types")) if task_files else graph

    def test_files(self, source: Any) -> tuple[Path, Path] | None:
        return _pair(_files_in(Path(source)), "test") if _is_folder(source) else None

    def read_vectors(self, source: Any) -> tuple[Keys, Array]:
        return vectors.read_word2vec(Path(source))

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        if not self._is_original and ending(destination) in KNOWN_ENDINGS - {".txt"}:
            raise PathembError(
                f"Vectors cannot be written as {ending(destination)}. Name a file that ends in .txt or .bin for "
                "word2vec's formats, or in .npz, .parquet, .csv or .tsv."
            )
        check_writable(destination)
        vectors.word2vec_names(graph)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        self.check_vectors(model.graph, model.dim, destination)
        binary = ending(destination) == ".bin" if self._binary is None else self._binary
        vectors.write_word2vec(model, Path(destination), binary=binary)
        return _wrote_vectors(model, destination)

    def write_graph(self, graph: Graph, destination: Any) -> Written:
        folder = Path(destination)
        is_free = not _files_in(folder) if folder.is_dir() else not folder.suffix
        if not is_free:
            raise PathembError(
                f"A graph in text takes several files, and {folder} is no place for them. Name a new folder, or a "
                "file that ends in .csv or .parquet."
            )
        writing.write_folder(graph, folder)
        return Written([f"Wrote the graph to {folder}."])


class NumpyAdapter(Adapter):
    """An .npz archive with the arrays `types`, `keys` and `vectors`."""

    def check_vectors(self, graph: Graph, dim: int, destination: Any) -> None:
        if Path(destination).suffix.lower() != ".npz":
            raise PathembError(f"NumPy cannot open {destination}. Name a file that ends in .npz.")
        check_writable(destination)
        vectors.table_keys(graph)

    def write_vectors(self, model: Model, destination: Any) -> Written:
        self.check_vectors(model.graph, model.dim, destination)
        vectors.write_npz(model, Path(destination))
        return _wrote_vectors(model, destination)


def _wrote_vectors(model: Model, destination: Any) -> Written:
    return Written([f"Wrote {vectors.vector_count(model):,} vectors to {destination}."])


def _separators(split: Split) -> dict[str, str]:
    if isinstance(split, Mapping):
        return dict(split)
    separators = {}
    for text in split if isinstance(split, list | tuple) else [split]:
        column, equals, separator = str(text).partition("=")
        if not equals:
            raise PathembError(f"{text!r} does not say where to split. Write it as in '{text}=;'.")
        separators[column] = separator.replace("\\t", "\t").replace("\\n", "\n")
    return separators


def _is_folder(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and os.path.isdir(source)  # noqa: PTH112 (Path raises for long names)


def _files_in(folder: Path) -> dict[str, Path]:
    """The file for each role. Of several, the first name in `_FILE_NAMES` wins, and a plain file over a zipped one."""
    present: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        present.setdefault(path.name.lower().removesuffix(".gz"), path)
    found = {role: [present[name] for name in names if name in present] for role, names in _FILE_NAMES.items()}
    return {role: paths[0] for role, paths in found.items() if paths}


def _pair(files: dict[str, Path], stage: str) -> tuple[Path, Path] | None:
    features = files.get(f"{stage}_features")
    targets = files.get(f"{stage}_targets")
    if features and targets:
        return features, targets
    if features or targets:
        missing = _FILE_NAMES[f"{stage}_targets" if features else f"{stage}_features"][0]
        raise PathembError(f"{features or targets} needs {missing} beside it. Add that file, or remove this one.")
    return None
