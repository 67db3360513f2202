"""Opening a table with the reader for its format. The file's first bytes tell which that is, whatever its ending."""

import logging
import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from pathemb.plugin import File, PathembError, choose
from pathemb_text import conventions, delimited, documents
from pathemb_text.headings import Header, Row, body, find_header, plain, starts_with_data, starts_with_header, trimmed
from pathemb_text.naming import NamedTable, TableOptions, ending
from pathemb_text.table import LINE, Table, from_frame, without_total

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_FIRST_ROWS = 60
_TOP_ROWS = 4


class Format(Enum):
    PARQUET = auto()
    ARROW = auto()
    WORKBOOK = auto()
    JSON = auto()
    TAGGED = auto()
    SIF = auto()
    KONECT = auto()
    DELIMITED = auto()


def format_of(file: File) -> Format:
    if ending(file.path) == ".parquet" or file.start.startswith(b"PAR1\x15"):
        return Format.PARQUET
    if file.start.startswith(b"ARROW1\0"):
        return Format.ARROW
    if file.start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Format.WORKBOOK
    if ending(file.path) == ".sif":
        return Format.SIF
    start = "".join(file.first_lines(5))[:1000]
    if ending(file.path) in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:', start):
        return Format.JSON
    if re.match(r"FN .*\nVR \d", start):
        return Format.TAGGED
    return Format.KONECT if conventions.KONECT_BANNER.match(start) else Format.DELIMITED


def open_table(named: NamedTable, options: TableOptions) -> Table:
    if named.frame is not None:
        return from_frame(named.name, named.frame)
    path = Path(named.name)
    if ending(path) == ".parquet" and path.is_dir():  # Spark and Dask write a table in parts.
        return from_frame(named.name, pl.scan_parquet(sorted(path.rglob("*.parquet")), glob=False))
    return table_in(File(path), named, options)


def table_in(file: File, named: NamedTable, options: TableOptions) -> Table:
    match format_of(file):
        case Format.PARQUET:
            return from_frame(named.name, pl.scan_parquet(_path_or_bytes(file), glob=False))
        case Format.ARROW:
            return from_frame(named.name, pl.scan_ipc(_path_or_bytes(file), glob=False))
        case Format.WORKBOOK:
            return _sheet(file, named, options)
        case Format.JSON:
            return documents.json_table(file, list(named.roles))
        case Format.TAGGED:
            return documents.tagged_table(file)
        case Format.SIF:
            return documents.sif_table(file)
        case Format.KONECT:
            lines = file.first_lines(_FIRST_ROWS)
            comments = next((number for number, line in enumerate(lines) if not line.startswith("%")), len(lines))
            header = Header(["1", "2", "3", "4"], comments, " ", is_present=False)
            return delimited.delimited_table(file, header, banner=lines[0])
    found = header_among(delimited.first_rows(file), named, options)
    if found is None:
        raise PathembError(f"{named.name} is empty. It needs a header and rows.")
    return delimited.delimited_table(file, found)


def _path_or_bytes(file: File) -> Path | bytes:
    return file.path if file.is_plain else bytes(file.contents())


def header_among(rows: Sequence[Row], named: NamedTable, options: TableOptions) -> Header | None:
    """Digits are positions, since a first row of data could have any number. Only a header can have a column 0."""
    names = {plain(name) for name in named.roles if not name.isdecimal() or "0" in named.roles}

    top = body(rows)[:_TOP_ROWS]

    def is_header(row: Row) -> bool:
        if options.header is False:
            return False
        if names:
            return names <= set(map(plain, row.cells))
        # Further down, or with another separator, words such as "from" and "to" are data.
        is_on_top = bool(top) and row.separator == top[0].separator and row.start <= top[-1].start
        return is_on_top and conventions.is_known_header(row.cells)

    def has_header(table: list[Row]) -> bool:
        if options.header is not None:
            return options.header
        if names:
            return True
        return starts_with_header(table) if named.roles else not starts_with_data(table)

    header = find_header(rows, is_header, has_header)
    if header is None or len(names) == len(named.roles):
        return header
    unnumbered = [str(position) if name.isdecimal() else name for position, name in enumerate(header.names, 1)]
    return header._replace(names=unnumbered)


def _sheet(file: File, named: NamedTable, options: TableOptions) -> Table:
    """The sheet that the user chose, or else the first with the most of the named columns."""
    import fastexcel  # Few sources need it.

    logging.getLogger("fastexcel").setLevel(logging.ERROR)  # It warns of every empty column.
    try:
        workbook = fastexcel.read_excel(bytes(file.contents()))
        names = [choose("sheet", options.sheet, workbook.sheet_names)] if options.sheet else workbook.sheet_names
        headers = {name: header for name in names if (header := _sheet_header(workbook, name, named, options))}
        if not headers:
            raise PathembError(f"{named.name} is empty. It needs a header and rows.")
        wanted = set(map(plain, named.roles))
        name = max(headers, key=lambda name: len(wanted & set(map(plain, headers[name].names))))
        header = headers[name]
        rows = _sheet_rows(workbook, name, header)
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise PathembError(f"{named.name} is not a workbook: {cause}. Unpack it, or save it again.") from None
    skipped = Counter({"lines above the table": header.titles, f"sheets other than {name}": len(headers) - 1})
    rows = without_total(rows, skipped)
    return Table(named.name, lambda _: iter([rows]), from_text=True, header=header, skipped=skipped)


def _sheet_header(workbook: "ExcelReader", sheet: str, named: NamedTable, options: TableOptions) -> Header | None:
    top = workbook.load_sheet(sheet, header_row=None, skip_rows=0, n_rows=_FIRST_ROWS, dtypes="string").to_polars()
    rows = [Row(trimmed(cells), len(cells), number, number + 1) for number, cells in enumerate(top.rows())]
    return header_among(rows, named, options)


def _sheet_rows(workbook: "ExcelReader", sheet: str, header: Header) -> pl.DataFrame:
    """A column keeps its numbers or dates, unless that would lose a text such as n/a."""
    start = header.lines_before_data
    values = workbook.load_sheet(sheet, header_row=None, skip_rows=start, schema_sample_rows=None).to_polars()
    texts = workbook.load_sheet(sheet, header_row=None, skip_rows=start, dtypes="string").to_polars()
    columns = [typed if typed.count() >= text.count() else text for typed, text in zip(values, texts, strict=True)]
    rows = pl.DataFrame(dict(zip(header.names, columns, strict=False)))
    rows = rows.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    return rows.with_row_index(LINE, offset=start + 1).filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
