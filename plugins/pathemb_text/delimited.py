"""Tables in text, with a separator between the cells.

A piece whose lines are all regular rows goes to polars' CSV reader. That reader cannot tell a quoted space from
padding, and loses its place at a stray quote, so any other piece is cut into cells by a regular expression.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from pathemb.plugin import Array, File, PathembError, TextPiece
from pathemb_text.headings import Header, Row, trimmed
from pathemb_text.table import LINE, Table, without_total

_SEPARATORS = (",", "\t", ";", "|", "::", " ")
_FIRST_LINES = 60
_LONGEST_HEADER = 100_000
_QUOTED = r'"(?:[^"]|"")*"'
_ZIP_MARKS = (b"x^", b"x\x01", b"x\xda", b"\x1f")  # polars would try to unzip a text that starts so.
_STILL_OPEN = r'"(?:[^"]|"")*\z'
_LONGEST_QUOTED_ROW = 1 << 20
_SURPLUS = "\0surplus"


def first_rows(file: File) -> list[Row]:
    """The row that starts at each of the first lines, as each separator would give it."""
    lines = [line[:_LONGEST_HEADER] for line in file.first_lines(_FIRST_LINES)]
    rows = []
    for separator in _SEPARATORS:
        if separator not in ", " and not any(separator in line for line in lines):
            continue
        # The csv module takes one character, and one kind of space.
        spelled = {"::": "::", " ": "\t"}.get(separator, separator)
        delimiter = "\x1f" if separator == "::" else separator
        changed = [line.replace(spelled, delimiter) for line in lines]
        for start, line in enumerate(changed):
            uncommented = line.lstrip("#%")
            reader = csv.reader([uncommented, *changed[start + 1 :]], delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                padded = next(reader)
                cells = trimmed(padded)
                is_comment = line != uncommented and (uncommented[:1].isspace() or len(cells) < 2)
                rows.append(
                    Row(
                        cells,
                        len(cells if separator == " " else padded),
                        start,
                        start + reader.line_num,
                        separator,
                        is_comment,
                    )
                )
    return rows


def delimited_table(file: File, header: Header, banner: str = "") -> Table:
    """The rows below the header, in columns of text."""
    skipped = Counter({"lines above the table": header.titles})

    def pieces(_: Sequence[str] | None) -> Iterator[pl.DataFrame]:
        reader = _Reader(file, header)
        yield from reader.read(file.pieces(header.lines_before_data))
        skipped.update(reader.skipped - skipped)  # Reading twice must not count twice.

    return Table(str(file.path), pieces, unit="line", from_text=True, header=header, banner=banner, skipped=skipped)


class _Reader:
    def __init__(self, file: File, header: Header) -> None:
        self._path = file.path
        self._separator = header.separator
        self._names = header.names
        self._has_names = not all(map(str.isdecimal, header.names))
        self.skipped = Counter[str]()
        mark = _escaped(header.separator)
        self._padding = " *" if header.separator == "\t" else r"[ \t]*"
        self._ending = r"(?:[ \t]*\n|[ \t]+)" if header.separator == " " else rf"(?:{mark}|\n)"
        lone_hash = rf"|#[^{mark}\n]*" if len(header.names) > 1 else ""
        self._comment = rf"(?:# .*|```.*{lone_hash})\n"

    def read(self, pieces: Iterator[TextPiece]) -> Iterator[pl.DataFrame]:
        """A row that a piece ends in the middle of goes with the next piece."""
        unfinished = None
        for following in pieces:
            piece = following if unfinished is None else unfinished._replace(data=unfinished.data + following.data)
            rows = self._regular_rows(piece)
            unfinished = None
            if rows is None:
                text = piece.data.decode()
                end = self._end_of_whole_rows(text)
                if end < len(text):
                    unfinished = TextPiece(piece.first_line + text.count("\n", 0, end), text[end:].encode())
                if not end:
                    continue
                rows = self._any_rows(text[:end], piece.first_line)
            yield self._only_data(rows)
        if unfinished:
            yield self._only_data(self._any_rows(unfinished.data.decode(), unfinished.first_line))

    def _end_of_whole_rows(self, text: str) -> int:
        """A quote that stays open for longer than a row may be is a stray one, and does not count."""
        if '"' not in text:
            return len(text)
        tokens = self._tokens(text, rf"{_QUOTED}{self._padding}{self._ending}|{_STILL_OPEN}")
        if len(tokens[-1]) > _LONGEST_QUOTED_ROW or not tokens.tail(1).str.contains(rf"\A\s*{_STILL_OPEN}").item():
            return len(text)
        row_ends = tokens.str.len_chars().cum_sum().filter(tokens.str.ends_with("\n"))
        return int(row_ends[-2]) if len(row_ends) > 1 else 0

    def _only_data(self, rows: pl.DataFrame) -> pl.DataFrame:
        cells = [rows[name] for name in self._names]
        if (
            self._has_names and len(cells) > 1 and (cells[0] == self._names[0]).any()
        ):  # Files that were joined end to end.
            is_header = pl.select(pl.all_horizontal(column.eq_missing(column.name) for column in cells)).to_series()
            self.skipped["repeated headers"] += int(is_header.sum())
            rows = rows.filter(~is_header)
        if cells[0].has_nulls():
            rows = rows.filter(pl.any_horizontal(pl.exclude(LINE).is_not_null()))
        return without_total(rows, self.skipped)

    def _regular_rows(self, piece: TextPiece) -> pl.DataFrame | None:
        """None unless each line is a row of the table, with no padding and no stray quote."""
        data = piece.data
        separator = self._separator
        if separator == "::" or data.startswith(_ZIP_MARKS):
            return None
        if separator == " " and b'"' not in data:
            data = data.replace(b"\t", b" ")
        troublesome = '" #`' if separator == "\t" else '" #`\t'
        if any(character.encode() in data for character in troublesome) and not _is_regular(data, separator):
            return None
        schema = dict.fromkeys([*self._names, _SURPLUS], pl.String)
        try:
            rows = pl.read_csv(data, has_header=False, schema=schema, separator=separator, missing_columns="insert")
        except pl.exceptions.PolarsError:
            return None
        if b'"' in data:
            rows = rows.with_columns(pl.all().replace("", None))
        if rows.drop_in_place(_SURPLUS).count():
            return None
        return rows.with_row_index(LINE, offset=piece.first_line)

    def _any_rows(self, text: str, first_line: int) -> pl.DataFrame:
        tokens = self._tokens(text, None if self._is_plain_tsv(text) else f"{_QUOTED}{self._padding}{self._ending}")
        breaks = tokens.str.count_matches("\n", literal=True).to_numpy()
        lines = first_line + np.cumsum(breaks, dtype=np.int64) - breaks
        ends = np.flatnonzero(tokens.str.ends_with("\n").to_numpy()) + 1
        starts = np.concatenate([[0], ends[:-1]])
        is_comment = tokens.gather(starts).str.contains(rf"\A{self._comment}").to_numpy()
        self.skipped["comment lines"] += int(is_comment.sum())
        cells = self._cells(tokens, lines)

        filled = np.concatenate([[0], np.cumsum(cells.is_not_null().to_numpy())])
        is_too_wide = filled[ends] > filled[np.minimum(starts + len(self._names), ends)]
        if is_too_wide.any():
            raise PathembError(
                f"{self._path}, line {lines[starts[np.argmax(is_too_wide)]]}: more fields than the table's "
                f"{len(self._names)} columns. Put quotes round a value that contains {self._separator!r}."
            )
        starts = starts[~is_comment]
        ends = ends[~is_comment]
        cells = cells.extend_constant(None, 1)
        columns = {LINE: pl.Series(lines[starts], dtype=pl.UInt32)}
        for number, name in enumerate(self._names):
            columns[name] = cells.gather(np.where(starts + number < ends, starts + number, len(tokens)))
        return pl.DataFrame(columns)

    def _tokens(self, text: str, quoted: str | None) -> pl.Series:
        """Each comment, and each cell with the separator or line break after it. `quoted` matches a quoted one."""
        plain = f".*?{self._ending}"
        cell = plain if quoted is None else f"{quoted}|{plain}"
        return pl.Series([text]).str.extract_all(f"(?m)^{self._comment}|{self._padding}(?:{cell})").explode()

    def _is_plain_tsv(self, text: str) -> bool:
        """Between tabs a quote is often just a character. It is so if each line that has one is a whole row."""
        if self._separator != "\t":
            return False
        lines = pl.Series([text]).str.split("\n").explode()
        lines = lines.filter(lines.str.contains('"', literal=True))
        tabs = len(self._names) - 1
        has_enough = lines.str.count_matches("\t", literal=True) >= tabs
        has_no_more = lines.str.strip_chars_end().str.count_matches("\t", literal=True) <= tabs
        return (has_enough & has_no_more).all()

    def _cells(self, tokens: pl.Series, lines: Array) -> pl.Series:
        """The value in each token."""
        cells = tokens.str.strip_suffix(self._separator).str.strip_chars(" \t\n")
        starts_quoted = cells.str.starts_with('"')
        if starts_quoted.any():
            is_quoted = cells.str.contains(rf"\A{_QUOTED}\z")
            is_faulty = starts_quoted & ~is_quoted
            if self._separator != "\t" and is_faulty.any():
                raise PathembError(
                    f"{self._path}, line {lines[is_faulty.arg_true()[0]]}: a quoted value does not end with its "
                    "field. Close the quotes, and double any quote inside them."
                )
            inside = cells.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
            cells = inside.zip_with(is_quoted, cells)
        return cells.replace("", None)


def _escaped(separator: str) -> str:
    return separator.replace("|", r"\|")


def _is_regular(data: bytes, separator: str) -> bool:
    mark = _escaped(separator)
    edge = rf'[^"{mark} \t\n]'
    inner = edge if separator == " " else rf'[^"{mark}\n]'
    cell = rf'(?:{edge}(?:{inner}*{edge})?|"(?:[^"\n]|"")*")'
    line = rf"(?:{cell}(?: {cell})* ?)?" if separator == " " else rf"{cell}?(?:{mark}{cell}?)*"
    text = pl.Series([data]).cast(pl.String)
    return not text.str.contains(r"(?m)^[#`]").item() and bool(text.str.contains(rf"\A(?:{line}\n)*\z").item())
