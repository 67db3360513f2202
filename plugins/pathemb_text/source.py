"""A file's bytes, and the numbers that people write in them."""

import codecs
import gzip
import mmap
import zlib
from collections.abc import Callable
from pathlib import Path

import polars as pl

from pathemb.plugin import Array, PathembError

_COMMA_DECIMAL = r"^[+-]?(\d+|\d{1,3}([. ]\d{3})+),\d+([eE][+-]?\d+)?$"
_COMMA_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"


def read_bytes(path: Path) -> memoryview:
    """The file, unzipped if its name ends in .gz, without a byte-order mark."""
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".gz":
                data = memoryview(bytearray(gzip.decompress(file.read())))
            elif path.stat().st_size:
                data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
            else:
                data = memoryview(bytearray(file.read()))
    except (OSError, EOFError, zlib.error) as error:
        raise PathembError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Check the file."
        ) from error
    return data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data


def decode(data: bytes | memoryview, path: Path, first_line: int = 1) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError as error:
        line = bytes(data[: error.start]).count(b"\n") + first_line
        raise PathembError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from None


def numbers(texts: pl.Series) -> pl.Series:
    """Each text as a number, or null. Decimal commas and thousands separators are understood."""
    text = pl.first().str.strip_chars().str.replace_all(r"[\u00a0\u202f' ](\d{3})", "$1").str.replace("\u2212", "-")
    decimal, thousands = text.str.contains(_COMMA_DECIMAL), text.str.contains(_COMMA_THOUSANDS)
    as_decimal = text.str.replace_all(".", "", literal=True).str.replace(",", ".")
    # Where commas mark decimals, 1,500 is one and a half, and 1.500 is fifteen hundred.
    commas_are_decimal = (decimal & ~thousands).any()
    plain = (
        pl.when(commas_are_decimal & (decimal | text.str.contains(r"^[+-]?[1-9]\d{0,2}(\.\d{3})+$")))
        .then(as_decimal)
        .when(thousands)
        .then(text.str.replace_all(",", ""))
        .otherwise(text)
    )
    simple = texts.cast(pl.Float64, strict=False)
    if simple.null_count() == texts.null_count():
        return simple
    return texts.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def checked_numbers(texts: pl.Series, locate: Callable[[int], str], what: str = "weight") -> Array:
    """The numbers, with 1 for an empty cell. `locate` says where the nth text came from."""
    values = numbers(texts)
    unread = (values.is_null() | ~values.is_finite()) & texts.is_not_null()
    if unread.any():
        bad = unread.arg_true()[0]
        raise PathembError(f"{locate(bad)}: the {what} {texts[bad]!r} is not a finite number. Correct it.")
    either = texts.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$")
    if either.any() and (either == texts.str.contains("[,.]")).all():
        bad = either.arg_true()[0]
        raise PathembError(
            f"{locate(bad)}: the comma in {texts[bad]!r} could mark decimals or thousands. Write it with a point, or "
            "with no separator."
        )
    return values.fill_null(1).to_numpy()
