"""Writing a file so that a failure leaves the earlier one whole, and so that its text stays text."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from pathemb.errors import PathembError

FilePath = str | os.PathLike[str]
_FORMULA = r"[=+\-@\t\r]"


def check_writable(path: FilePath) -> None:
    """Find out now, not after the work, whether `path` can be written."""
    with _beside(Path(path)) as temporary:
        if temporary:
            temporary.touch()


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yields a temporary path with the same ending. It replaces `path` only once the block has finished."""
    with _beside(Path(path)) as temporary:
        yield temporary or Path(path)
        if temporary:
            target = Path(path).resolve()
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)


@contextmanager
def _beside(path: Path) -> Iterator[Path | None]:
    """A free name in the folder of `path`, or None for a device or pipe, which must be written in place."""
    if path.is_dir():
        raise PathembError(f"Cannot write {path}: it is a folder. Name a file.")
    in_place = path.exists() and not path.is_file()
    temporary = None if in_place else path.resolve().with_name(f".{secrets.token_hex(4)}.{path.name[-200:]}")
    try:
        yield temporary
    except OSError as error:
        cause = error.strerror or error
        raise PathembError(f"Cannot write {path}: {cause}. Choose another place, or make room there.") from error
    finally:
        if temporary and os.path.lexists(temporary):
            temporary.unlink()


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before each text that a spreadsheet would run as a formula. `as_typed` takes it off again."""
    text = pl.col(pl.String)
    formula = text.str.contains(rf"^'*{_FORMULA}") & text.cast(pl.Float64, strict=False).is_null()
    frame = frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text).name.keep())
    return frame.rename(lambda name: "'" + name if re.match(_FORMULA, name) else name)


def as_typed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.replace(rf"^'('*{_FORMULA})", "$1"))


def write_lines(frame: pl.DataFrame, path: Path | None) -> None:
    """A line for each row, with tabs between the fields, to a file or else to standard output."""
    frame = frame.with_columns(pl.col(pl.String).str.replace_many(["\t", "\n", "\r"], ["\\t", "\\n", "\\r"]))
    if path and path.suffix.lower() in (".csv", ".tsv", ".xls"):
        frame = spreadsheet_safe(frame)
    text = frame.write_csv(separator="\t", include_header=False, quote_style="never")
    if path is None:
        print(text, end="")
        return
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode())
