"""One table, from a CSV, TSV or Parquet file or a data frame, as people save them."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from pathemb.plugin import PathembError, property_column, unknown
from pathemb_text.source import decode, numbers, read_bytes

LINE = "\0line"
_SEPARATORS = ",\t;| "
_PREAMBLE = 30


@dataclass(frozen=True, eq=False)
class Table:
    """The column LINE has each row's line or row number. In a table `from_text`, every other column is text."""

    name: str
    frame: pl.DataFrame
    from_text: bool = False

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

    def values(self, name: str) -> pl.Series:
        """A column as a property. Text becomes numbers where nothing is lost by it: 007 stays as it is."""
        column = self.frame[name]
        if not self.from_text:
            return column
        if column.str.contains(r"^(0|-?[1-9]\d{0,17})$").all():
            return column.cast(pl.Int64)
        return numbers(column) if column.str.contains(r"^-?(0|[1-9]\d*)(\.\d+)?$").all() else column


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def from_frame(name: str, frame: Any) -> Table:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif not isinstance(frame, pl.DataFrame):  # pandas, without the need for pyarrow
        frame = pl.DataFrame({str(label): _from_pandas(values) for label, values in frame.items()})
    return Table(name, frame.with_row_index(LINE, offset=1))


def _from_pandas(values: Any) -> pl.Series:
    if values.dtype.kind in "iufb" and not values.hasnans:
        return pl.Series(values.to_numpy())
    return property_column(values.astype(object).where(values.notna(), None).tolist())


def read_table(path: Path, expected: Sequence[Sequence[str]]) -> Table:
    """`expected` has sets of column names. The header is the first line that has all of one of them."""
    data = read_bytes(path)
    if ".parquet" in (suffix.lower() for suffix in path.suffixes):
        try:
            return from_frame(str(path), pl.read_parquet(bytes(data)))
        except pl.exceptions.PolarsError as error:
            raise PathembError(f"{path} is not a whole Parquet file: {error}. Write it again.") from None
    text = io.StringIO(decode(data, path), newline=None)
    skipped, separator, names = _header(list(islice(text, _PREAMBLE)), expected, path)
    text.seek(0)
    for _ in range(skipped + 1):
        text.readline()
    # A spare column catches rows that are too long.
    schema = dict.fromkeys(map(str, range(len(names) + 1)), pl.String)
    frame = _parse(text.read(), separator, schema, path, skipped + 2)
    cells = pl.col(*schema)
    frame = frame.with_columns(cells.str.strip_chars().replace("", None))
    first, alone = pl.col("0").fill_null(""), pl.all_horizontal(pl.col(*list(schema)[1:]).is_null())
    comment = first.str.starts_with("# ") | (first.str.starts_with("#") & alone & (len(names) > 1))
    frame = frame.filter(~comment & ~(alone & (first == "")))
    if len(long := frame.filter(pl.col(str(len(names))).is_not_null())):
        raise PathembError(
            f"{path}, line {long[LINE][0]}: more fields than the header's {len(names)}. "
            f"Put quotes round a value that contains {separator!r}."
        )
    if not len(frame):
        raise PathembError(f"{path} has a header but no rows. Add some, or leave the table out.")
    named = {name: str(number) for number, name in reversed(list(enumerate(names))) if name}
    for name in (name for name in named if names.count(name) > 1):
        raise PathembError(f"{path}, line {skipped + 1}: two columns are called {name!r}. Rename one.")
    return Table(str(path), frame.select(LINE, *(pl.col(named[name]).alias(name) for name in names if name)), True)


def _parse(body: str, separator: str, schema: dict[str, Any], path: Path, first_line: int) -> pl.DataFrame:
    """polars is fast, and Python's reader knows lines and copes with quotes that are typed by hand."""
    if '"' not in body and separator != " ":
        heading = separator.join(schema) + "\n"
        frame = pl.read_csv(
            (heading + body).encode(), separator=separator, infer_schema=False, truncate_ragged_lines=True
        )
        return frame.with_row_index(LINE, offset=first_line)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=separator != "\t")
    rows, line, padding = [], first_line, [None] * len(schema)
    try:
        for row in reader:
            rows.append((line, *(row + padding)[: len(schema)]))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise PathembError(
            f"{path}, line {line}: {error}. Close the quotes, and double any quote inside them."
        ) from None
    return pl.DataFrame(rows, schema={LINE: pl.UInt32, **schema}, orient="row")


def _header(lines: list[str], expected: Sequence[Sequence[str]], path: Path) -> tuple[int, str, list[str]]:
    options = [
        (
            number,
            separator,
            [name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])],
        )
        for number, line in enumerate(line[:65_536].strip("\n").lstrip("#") for line in lines)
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
