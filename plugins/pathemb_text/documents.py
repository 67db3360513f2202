"""Tables whose rows are records with lists in them: JSON, Web of Science's tagged text, and Cytoscape's SIF."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from pathemb.plugin import File, PathembError, TextPiece
from pathemb_text.headings import is_heading, plain
from pathemb_text.naming import ending
from pathemb_text.table import LINE, Table

_DEEPEST = 50
_MOST_FIELDS = 200
_RECORDS_AT_ONCE = 5000
_TAGS_OF_LISTS = {"AU", "AF", "BA", "BE", "BF", "CA", "C1", "CR", "ED", "GP"}


class _Record(NamedTuple):
    line: int
    fields: dict[str, Any]


def json_table(file: File, wanted: Sequence[str]) -> Table:
    """JSON Lines, a list of records, or an object that holds such a list, as the answers of web services do."""
    lines = [line.strip() for line in file.first_lines(10) if line.strip()]
    has_object_a_line = len(lines) > 1 and lines[0].startswith("{") and lines[0].endswith("}")
    has_long_first_line = len(lines) == 1 and lines[0].startswith("{") and not lines[0].endswith("}")
    if not lines or has_object_a_line or (has_long_first_line and ending(file.path) in (".jsonl", ".ndjson")):
        return Table(
            str(file.path), lambda columns: (_json_lines(file, piece, columns) for piece in file.pieces()), "line"
        )

    @cache
    def records() -> list[_Record]:
        text = str(file.as_utf8(), "utf-8", "replace")
        _check_depth(file, text)
        found = _records_in(_parsed(file, text, 1), wanted)
        return [_Record(number, record) for number, record in enumerate(found, 1)]

    return _table(file, lambda: iter(records()), "record", from_text=False)


def _json_lines(file: File, piece: TextPiece, columns: Sequence[str] | None) -> pl.DataFrame:
    data = piece.data
    if b"[" not in data and data.count(b"{") == data.count(b"\n"):  # Flat records, which polars reads much faster.
        with suppress(pl.exceptions.PolarsError):
            rows = pl.read_ndjson(data, infer_schema_length=None)
            absent = [pl.lit(None).alias(name) for name in columns or () if name not in rows.columns]
            return rows.with_columns(absent).with_row_index(LINE, offset=piece.first_line)
    text = data.decode()
    _check_depth(file, text)
    records = []
    for number, line in enumerate(text.split("\n"), piece.first_line):
        if line.strip():
            fields = _parsed(file, line, number)
            if not isinstance(fields, dict):
                raise PathembError(f"{file.path}, line {number}: this is not a JSON object. Remove the line.")
            records.append(_Record(number, fields))
    return _frame(records, columns)


def _parsed(file: File, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = getattr(error, "msg", error)
        raise PathembError(f"{file.path}, line {line}: this is not JSON ({cause}). Export the file again.") from None


def _check_depth(file: File, text: str) -> None:
    brackets = pl.Series([text]).str.replace_all(r'"(?:[^"\\\n]|\\.)*"|[^\[\]{}"]+', "").item()
    marks = np.frombuffer(brackets.encode(), np.uint8)
    steps = np.isin(marks, list(b"[{")).astype(np.int32) - np.isin(marks, list(b"]}"))
    if np.cumsum(steps).max(initial=0) > _DEEPEST:
        raise PathembError(f"{file.path} is nested deeper than the limit of {_DEEPEST} levels. Flatten it.")


def _records_in(document: Any, wanted: Sequence[str]) -> list[dict[str, Any]]:
    """Of the lists of records in a document, the longest among those that have the most of the `wanted` fields."""
    names = {plain(name) for path in wanted for name in (path, path.partition(".")[0])}

    def candidates(value: Any) -> Iterator[list[dict[str, Any]]]:
        if isinstance(value, dict):
            yield [value]
            for inner in value.values():
                yield from candidates(inner)
        elif isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
            yield value

    def fit(records: list[dict[str, Any]]) -> tuple[int, int]:
        return len(names & {plain(name) for record in records[:100] for name in record}), len(records)

    return max(candidates(document), key=fit, default=[])


def _table(file: File, read: Callable[[], Iterator[_Record]], unit: str, *, from_text: bool) -> Table:
    def pieces(columns: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        records = read()
        while some := list(islice(records, _RECORDS_AT_ONCE)):
            yield _frame(some, columns)

    return Table(str(file.path), pieces, unit, from_text)


def _frame(records: Sequence[_Record], columns: Sequence[str] | None) -> pl.DataFrame:
    if columns is None:
        columns = list(dict.fromkeys(name for record in records for name in record.fields))
    values = {name: _column([record.fields.get(name) for record in records]) for name in columns}
    return pl.DataFrame({LINE: pl.Series([record.line for record in records], dtype=pl.UInt32), **values})


def _column(values: list[Any]) -> pl.Series:
    """Values that share no type stay JSON text. So do objects with data for names, such as an index of words."""
    names = {name for value in values if isinstance(value, dict) for name in value}
    if len(names) <= _MOST_FIELDS:
        if any(isinstance(value, list) for value in values):  # Some writers leave the brackets off a list of one.
            values = [value if value is None or isinstance(value, list) else [value] for value in values]
        with suppress(pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
            rows = [{"value": value} for value in values]
            return pl.from_dicts(rows, infer_schema_length=None, strict=False).to_series()
    return pl.Series([None if value is None else json.dumps(value) for value in values], dtype=pl.String)


def _lines(file: File) -> Iterator[tuple[int, str]]:
    for piece in file.pieces():
        for number, line in enumerate(piece.data.decode().split("\n"), piece.first_line):
            if line.strip():
                yield number, line


def tagged_table(file: File) -> Table:
    """Web of Science's plain text. A field starts with a tag and goes on in indented lines, and ER ends a record."""

    def records() -> Iterator[_Record]:
        fields: dict[str, list[str]] = {}
        values: list[str] = []
        first_line = 1
        for number, line in _lines(file):
            tag, _, value = line.lstrip("\ufeff").partition(" ")
            if not fields:
                first_line = number
            if tag == "ER":
                joined = {name: texts if name in _TAGS_OF_LISTS else " ".join(texts) for name, texts in fields.items()}
                yield _Record(first_line, joined)
                fields = {}
            elif not tag:
                values.append(value.strip())
            elif tag not in ("FN", "VR", "EF"):
                values = fields.setdefault(tag, [])
                values.append(value.strip())
        if fields:
            raise PathembError(f"{file.path}, line {first_line}: the record has no end. Export the file again.")

    return _table(file, records, "line", from_text=True)


def sif_table(file: File) -> Table:
    """A line has a source, a relation and any number of targets, or a node alone. Tabs let names have spaces."""
    separator = "\t" if any("\t" in line for line in file.first_lines(100)) else r"\s+"

    def records() -> Iterator[_Record]:
        for place, (number, line) in enumerate(_lines(file)):
            source, *rest = (cell.strip() for cell in re.split(separator, line.strip()))
            if place == 0 and len(rest) == 2 and is_heading(source) and is_heading(rest[1]):
                continue
            if len(rest) == 1:
                raise PathembError(f"{file.path}, line {number}: there is no target. A line is: source relation target")
            for target in rest[1:] or [None]:
                yield _Record(number, {"source": source, "relation": rest[0] if rest else None, "target": target})

    return _table(file, records, "line", from_text=True)
