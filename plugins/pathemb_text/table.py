"""A table of any format, as a stream of data frames; and the way to the fields inside its lists and records."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from pathemb.plugin import PathembError, property_column, unknown
from pathemb_text.headings import Header, column_names, is_column_name, plain
from pathemb_text.numerals import numbers

LINE = "\0line"
_ROWS_AT_ONCE = 1 << 18
_SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Table:
    """Rows that can be read several times.

    Attributes:
        name: The file, or the name that the user gave to a frame.
        pieces: Gives the rows from the start, with at least the columns that it is asked for, or all for None. Each
            piece also has the column LINE, with the number of each row's line.
        unit: What LINE counts.
        from_text: Whether the format cannot tell numbers from text.
        header: How the table starts, in a format that leaves that open.
        banner: A first line that says what kind of graph follows.
        skipped: What the format's reader left out, with counts.
    """

    name: str
    pieces: Callable[[Sequence[str] | None], Iterator[pl.DataFrame]]
    unit: str = "row"
    from_text: bool = False
    header: Header | None = None
    banner: str = ""
    skipped: Counter[str] = field(default_factory=Counter)

    @cached_property
    def sample(self) -> pl.DataFrame:
        """The first rows."""
        for piece in self.pieces(None):
            if len(piece) and piece.width > 1:
                columns = [column for column in piece if column.name != LINE and is_column_name(column.name)]
                return pl.DataFrame(columns).head(_SAMPLE_ROWS)
        raise PathembError(f"{self.name} has no rows. Add some, or leave the table out.")

    @property
    def columns(self) -> list[str]:
        return self.sample.columns

    @cached_property
    def paths(self) -> dict[str, tuple[str, ...]]:
        """The way to each field that is not a record, by its name: a column, or such as ``authorships.author.id``."""
        found = (path for column, dtype in self.sample.schema.items() for path in _paths((column,), dtype))
        return {".".join(path): path for path in found}

    def find(self, name: str) -> str | None:
        """The field with this name, in whatever letter case, or the column at this position."""
        if name in self.paths:
            return name
        for candidate in self.paths:
            if plain(candidate) == plain(name):
                return candidate
        if name.isdecimal() and 1 <= int(name) <= len(self.columns) and self.columns[int(name) - 1] in self.paths:
            return self.columns[int(name) - 1]
        return None

    def column(self, name: str) -> str:
        found = self.find(name)
        if found is None:
            inner = [candidate for candidate in self.paths if candidate.startswith(f"{name}.")]
            raise PathembError(f"{self.name}: {unknown('column', name, inner or self.paths)}")
        return found

    def is_list(self, name: str) -> bool:
        """Whether a row can have several values of the field."""
        return self._meets_list(self.paths[name])

    def is_inside_list(self, name: str) -> bool:
        """Whether the field belongs to the records of a list."""
        return self._meets_list(self.paths[name][:-1])

    def _meets_list(self, path: Sequence[str]) -> bool:
        dtype: Any = None
        for step in path:
            dtype = self.sample[step].dtype if dtype is None else dtype.to_schema()[step]
            if isinstance(dtype, pl.List | pl.Array):
                return True
        return False

    def place(self, piece: pl.DataFrame, row: int) -> str:
        return f"{self.name}, {self.unit} {piece[LINE][row]}"


def without_total(rows: pl.DataFrame, skipped: Counter[str]) -> pl.DataFrame:
    """Drops a last row that is called Total, and otherwise only has numbers that no other row's exceed."""
    first, *others = rows.drop(LINE).get_columns()
    if len(rows) < 3 or not others or not re.fullmatch(r"(?i)(grand )?(totals?|sum):?", str(first[-1])):
        return rows
    for column in others:
        values = numbers(column.cast(pl.String))
        if column[-1] is not None and values.arg_max() != len(rows) - 1:
            return rows
    skipped["rows of totals"] += 1
    return rows.head(-1)


def read_ahead(pieces: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Another thread reads the next piece while this one is used."""
    with ThreadPoolExecutor(1, thread_name_prefix="pathemb") as reader:
        coming = reader.submit(next, pieces, None)
        while (piece := coming.result()) is not None:
            coming = reader.submit(next, pieces, None)
            yield piece


def _paths(path: tuple[str, ...], dtype: Any) -> Iterator[tuple[str, ...]]:
    while isinstance(dtype, pl.List | pl.Array):
        dtype = dtype.inner
    if not isinstance(dtype, pl.Struct):
        yield path
        return
    for inner in dtype.fields:
        yield from _paths((*path, inner.name), inner.dtype)


def reach(piece: pl.DataFrame, path: Sequence[str]) -> pl.DataFrame:
    """Makes a column of the field at `path`, with a row for each item of the lists on the way to it.

    Fields that are reached through the same list stay side by side, since that list is only unpacked once.
    """
    name = path[0]
    for step in path[1:]:
        piece = unpack(piece, name)
        records = piece[name]
        has_field = isinstance(records.dtype, pl.Struct) and step in records.struct.fields
        values = records.struct.field(step) if has_field else records.clear(len(records)).cast(pl.Null, strict=False)
        name = f"{name}.{step}"
        if name not in piece.columns:
            piece = piece.with_columns(values.alias(name))
    return piece


def unpack(piece: pl.DataFrame, column: str) -> pl.DataFrame:
    """A row for each item of a column's lists. An empty list leaves a row with a null."""
    while isinstance(piece.schema[column], pl.List | pl.Array):
        piece = piece.explode(exactly(column), empty_as_null=True)
    return piece


def exactly(*columns: str) -> Any:
    """Selects by name alone. To pl.col, * would be a pattern."""
    return pl.selectors.by_name(*columns)


def from_frame(name: str, frame: Any) -> Table:
    """From a polars frame, lazy or not, or from one of pandas."""
    if isinstance(frame, pl.Series) or not hasattr(frame, "collect_schema" if _is_polars(frame) else "columns"):
        raise PathembError(f"{name} is a {type(frame).__name__}. Give a data frame of polars or pandas.")
    lazy = frame.lazy() if _is_polars(frame) else _from_pandas(frame).lazy()

    def pieces(columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        try:
            names = lazy.collect_schema().names()
            rows = lazy.rename(dict(zip(names, column_names(names), strict=True))).with_row_index(LINE, offset=1)
            if columns is None:
                yield rows.head(_SAMPLE_ROWS).collect()
            else:
                yield from rows.select(exactly(LINE, *columns)).collect_batches(chunk_size=_ROWS_AT_ONCE)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            cause = str(error).splitlines()[0]
            raise PathembError(f"{name} is not a whole table: {cause}. Write it again.") from None

    return Table(name, pieces)


def _is_polars(frame: Any) -> bool:
    return isinstance(frame, pl.DataFrame | pl.LazyFrame)


def _from_pandas(frame: Any) -> pl.DataFrame:
    """Needs no pyarrow. An index that has a name becomes a column, after the others."""
    columns = {str(label): values for label, values in frame.items()}
    for label in frame.index.names:
        if label is not None:
            columns.setdefault(str(label), frame.index.get_level_values(label).to_series())
    return pl.DataFrame({name: _from_pandas_column(values) for name, values in columns.items()})


def _from_pandas_column(values: Any) -> pl.Series:
    if values.dtype.kind in "iufb" and not values.hasnans:
        return pl.Series(values.to_numpy())
    cells = values.astype(object).where(values.notna(), None).tolist()
    if values.dtype.kind == "M":
        return pl.Series([cell and cell.to_pydatetime(warn=False) for cell in cells])
    return property_column([cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells])
