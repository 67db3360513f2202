"""One table, from a CSV, TSV or Parquet file or a data frame, as people save them."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from pathemb.plugin import PathembError, as_typed, property_column, unknown
from pathemb_text.scanner import LINE_END, Records, scan, spelled_out
from pathemb_text.source import decode, numbers, read_bytes
from pathemb_text.splitting import WHITESPACE, Dialect

LINE = "\0line"
_SEPARATORS = ",\t;| "
_PREAMBLE = 30


@dataclass(frozen=True, eq=False)
class Table:
    """The column LINE has each row's line or row number. In a table `from_text`, every other column is text.

    Text from a file is held as categories. Where it is `escaped`, formulas have an apostrophe in front.
    """

    name: str
    frame: pl.DataFrame
    from_text: bool = False
    escaped: bool = False

    @property
    def columns(self) -> list[str]:
        return self.frame.columns[1:]

    def place(self, row: int) -> str:
        return f"{self.name}, {'line' if self.from_text else 'row'} {self.frame[LINE][row]}"

    def find(self, name: str) -> str | None:
        """The column with this name, in whatever letter case."""
        return name if name in self.columns else next((c for c in self.columns if _plain(c) == _plain(name)), None)

    def column(self, name: str) -> pl.Series:
        if (found := self.find(name)) is None:
            raise PathembError(f"{self.name}: {unknown('column', name, self.columns)}")
        return self.frame[found]

    def as_text(self, values: pl.Series) -> pl.Series:
        texts = values.cast(pl.String)
        return as_typed(texts.to_frame()).to_series() if self.escaped else texts

    def values(self, name: str) -> pl.Series:
        """A column as a property. Text becomes numbers where nothing is lost by it: 007 stays as it is."""
        column = self.frame[name]
        column = self.as_text(column) if isinstance(column.dtype, pl.Categorical) else column
        if not self.from_text:
            return column
        if column.str.contains(r"^(0|-?[1-9]\d{0,17})$").all():
            return column.cast(pl.Int64)
        return numbers(column) if column.str.contains(r"^-?(0|[1-9]\d*)(\.\d+)?$").all() else column


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def from_frame(name: str, frame: Any) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect(engine="streaming")
    elif not isinstance(frame, pl.DataFrame):  # pandas, without the need for pyarrow
        frame = pl.DataFrame({str(label): _from_pandas(values) for label, values in frame.items()})
    return Table(name, frame.with_row_index(LINE, offset=1))


def _from_pandas(values: Any) -> pl.Series:
    if values.dtype.kind in "iufb" and not values.hasnans:
        return pl.Series(values.to_numpy())
    return property_column(values.astype(object).where(values.notna(), None).tolist())


def categorical() -> pl.Categorical:
    """A type of text that takes four bytes a cell. Its dictionary is its own, and is freed with it."""
    return pl.Categorical(pl.Categories.random())


def read_table(path: Path, expected: Sequence[Sequence[str]]) -> Table:
    """`expected` has sets of column names. The header is the first line that has all of one of them."""
    data = read_bytes(path)
    if ".parquet" in (suffix.lower() for suffix in path.suffixes):
        try:
            return from_frame(str(path), pl.scan_parquet(bytes(data)).cast({pl.String: categorical()}))
        except pl.exceptions.PolarsError as error:
            raise PathembError(f"{path} is not a whole Parquet file: {error}. Write it again.") from None
    ends = [0, *islice((found.end() for found in LINE_END.finditer(data)), _PREAMBLE)]
    ends += [len(data)] * (len(ends) <= _PREAMBLE)
    top = [decode(data[start:end], path, line) for line, (start, end) in enumerate(pairwise(ends), 1)]
    skipped, separator, names = _header(top, expected, path)
    for name in (name for name in names if name and names.count(name) > 1):
        raise PathembError(f"{path}, line {skipped + 1}: two columns are called {name!r}. Rename one.")
    dialect = Dialect(WHITESPACE if separator == " " else ord(separator), quotes=True, table=True)
    records = _rows(scan(data[ends[skipped + 1] :], dialect, path, skipped + 2), len(names), separator)
    cells = records.words.replace("", None).extend_constant(None, 1).cast(categorical())  # The field -1 is empty.
    columns = {name: cells.gather(records.column(number)) for number, name in enumerate(names) if name}
    return Table(str(path), pl.DataFrame({LINE: spelled_out(records.lines).astype(np.uint32), **columns}), True)


def _rows(records: Records, width: int, separator: str) -> Records:
    """Without padding, comments and empty rows."""
    records = replace(records, words=records.words.str.strip_chars())
    words, first = records.words, records.column(0)
    filled = np.append((words != "").to_numpy(), False)
    alone = np.ones(len(records), bool)
    for number in range(1, width + 1):
        alone &= ~filled[records.column(number)]
    marked, remark = (words.str.starts_with(start).to_numpy()[first] for start in ("#", "# "))
    if (skipped := remark | (alone & (~filled[first] | (marked & (width > 1))))).any():
        records = records.take(~skipped)
    if not len(records):
        raise PathembError(f"{records.path} has a header but no rows. Add some, or leave the table out.")
    if (long := filled[records.column(width)]).any():
        remedy = f"Put quotes round a value that contains {separator!r}."
        raise records.error(int(np.argmax(long)), f"more fields than the header's {width}. {remedy}")
    return records


def _header(lines: list[str], expected: Sequence[Sequence[str]], path: Path) -> tuple[int, str, list[str]]:
    options = [
        (
            number,
            separator,
            [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])],
        )
        for number, line in enumerate(line[:65_536].strip("\r\n").lstrip("#") for line in lines)
        for separator in _SEPARATORS
    ]
    for wanted in expected:
        fitting = [option for option in options if set(map(_plain, wanted)) <= set(map(_plain, option[2]))]
        if fitting:  # A title can mention the columns too, but with spaces between them.
            return min(fitting, key=lambda option: option[1] == " ")
    if not any(map(str.strip, lines)):
        raise PathembError(f"{path} is empty. It needs a header and rows.")
    number, separator, names = max((o for o in options if o[1] != " "), key=lambda option: sum(map(bool, option[2])))
    return number, separator, names
