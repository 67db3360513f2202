"""Writing a table of results, such as a ranking, in the format that its name asks for."""

import gzip
import re
from io import BytesIO
from pathlib import Path

import polars as pl

from pathemb.storage.files import FilePath, check_writable, replacing
from pathemb.storage.outputs import Content, check_ending, check_replaceable, output

_ENDINGS = (".txt", ".tsv", ".csv", ".parquet", ".json", ".jsonl")
_FORMULA = r"[=+\-@\t\r]"


def check_results(path: FilePath, content: Content, *, overwrite: bool) -> None:
    """Raise now, before the work, whatever `write_results` would raise after it."""
    check_ending(_unzipped(path), content, _ENDINGS)
    check_writable(path)
    check_replaceable(path, content, overwrite=overwrite)


def write_results(frame: pl.DataFrame, path: FilePath, content: Content, *, overwrite: bool = False) -> None:
    """Write CSV, Parquet, JSON or JSON Lines by the ending, and otherwise lines with tabs; gzipped for .gz."""
    check_results(path, content, overwrite=overwrite)
    ending = _unzipped(path).suffix.lower()
    opener = open if _unzipped(path) == Path(path) else gzip.open
    with output(path, content, overwrite=overwrite), replacing(path) as temporary, opener(temporary, "wb") as file:
        if ending == ".parquet":
            buffer = BytesIO()
            frame.write_parquet(buffer)
            file.write(buffer.getvalue())
        else:
            file.write(_as_text(frame, ending).encode())


def tabbed_lines(frame: pl.DataFrame) -> str:
    """A line for each row, with tabs between the fields and no header."""
    frame = frame.with_columns(pl.col(pl.String).str.replace_many(["\t", "\n", "\r"], ["\\t", "\\n", "\\r"]))
    return frame.write_csv(separator="\t", include_header=False, quote_style="never")


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before each text that a spreadsheet would run as a formula. `as_typed` takes it off again."""
    text = pl.col(pl.String)
    formula = text.str.contains(rf"^'*{_FORMULA}") & text.cast(pl.Float64, strict=False).is_null()
    frame = frame.with_columns(pl.when(formula).then(text.str.replace("^", "'")).otherwise(text).name.keep())
    return frame.rename(lambda name: "'" + name if re.match(_FORMULA, name) else name)


def as_typed(frame: pl.DataFrame) -> pl.DataFrame:
    """The inverse of `spreadsheet_safe`."""
    return frame.with_columns(pl.col(pl.String).str.replace(rf"^'('*{_FORMULA})", "$1"))


def _as_text(frame: pl.DataFrame, ending: str) -> str:
    match ending:
        case ".json":
            return frame.write_json()
        case ".jsonl":
            return frame.write_ndjson()
        case ".csv":
            return spreadsheet_safe(frame).write_csv()
        case ".tsv":
            return tabbed_lines(spreadsheet_safe(frame))
    return tabbed_lines(frame)


def _unzipped(path: FilePath) -> Path:
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path
