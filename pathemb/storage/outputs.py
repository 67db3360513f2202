"""The one rule for outputs: an existing file is replaced only by pathemb's output of the same kind.

A .pathemb file says what it holds. Any other output looks like a file that the user could have made, so pathemb keeps
a receipt for it, with a digest of its bytes, in the user's state folder. A file that has been edited since, or that
has no receipt, is the user's own.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeAlias

import platformdirs
import xxhash

from pathemb.errors import PathembError
from pathemb.storage import archive
from pathemb.storage.files import FilePath

Content: TypeAlias = Literal["model", "checkpoint", "graph", "vectors", "ranking", "labels", "report", "settings"]

# Endings that promise a well-known format. Any other, or none, is free for whatever the command writes by default.
KNOWN_ENDINGS = frozenset(
    {".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".feather", ".xls", ".xlsx", ".ods"}
    | {".npy", ".npz", ".h5", ".pkl", ".pickle", ".pt", ".onnx", ".db", ".sqlite", ".pathemb"}
    | {".graphml", ".gexf", ".gml", ".xml", ".toml", ".yaml", ".yml", ".html", ".htm", ".md", ".pdf", ".png", ".svg"}
    | {".gz", ".bz2", ".xz", ".zst", ".zip", ".tar", ".py"}
)
_BYTES_AT_ONCE = 1 << 20


def check_ending(path: FilePath, content: Content, endings: Iterable[str]) -> None:
    """Refuse a name that promises another format than one of `endings`."""
    ending = Path(path).suffix.lower()
    if ending in KNOWN_ENDINGS.difference(endings):
        raise PathembError(f"A {ending} file cannot hold the {content}. End the name in {' or '.join(endings)}.")


def check_replaceable(path: FilePath, content: Content, *, overwrite: bool) -> None:
    """Refuse to replace an existing file, unless it is empty, pathemb wrote such content to it, or `overwrite`."""
    path = Path(path)
    if overwrite or not _is_own_file(path) or not path.stat().st_size:
        return
    held = archive.content_of(path) or _content_by_receipt(path)
    if held != content:
        cause = f"holds pathemb's {held}" if held else "exists, and pathemb did not write it as it is now"
        raise PathembError(f"{path} {cause}. Name another file for the {content}, or replace it with --overwrite.")


@contextmanager
def output(path: FilePath, content: Content, *, overwrite: bool) -> Iterator[None]:
    """Surrounds the writing of a file: checks that it may be replaced, and afterwards keeps its receipt."""
    check_replaceable(path, content, overwrite=overwrite)
    yield
    path = Path(path)
    if _is_own_file(path) and not archive.content_of(path):
        with suppress(OSError):  # Without a receipt, replacing the file will only need --overwrite.
            _receipt(path).parent.mkdir(parents=True, exist_ok=True)
            _receipt(path).write_text(f"{content} {_digest(path)}")


def check_not_input(path: FilePath, inputs: Iterable[object]) -> None:
    """Refuse to replace a file that the same command reads, even with `overwrite`.

    An input may be a file, a file with its columns as in ``cites.csv:a=Paper,b=Paper``, a list of those, or anything
    else, which is passed over.
    """
    if not _is_own_file(Path(path)):
        return
    for source in inputs:
        if isinstance(source, list | tuple):
            check_not_input(path, source[:1000])
        elif isinstance(source, str | os.PathLike):
            parts = os.fspath(source).split(":")
            names = (":".join(parts[:count]) for count in range(1, len(parts) + 1))
            if any(os.path.isfile(name) and Path(name).samefile(path) for name in names):  # noqa: PTH113
                raise PathembError(f"{path} is an input, and writing would replace it. Name another file.")


def _is_own_file(path: Path) -> bool:
    """Whether the path names a file that exists, and not a stream such as /dev/stdout that leads to one."""
    return os.path.isfile(path) and not str(path).startswith(("/dev/std", "/dev/fd/"))  # noqa: PTH113


def _content_by_receipt(path: Path) -> str | None:
    try:
        content, _, digest = _receipt(path).read_text().partition(" ")
        return content if digest == _digest(path) else None
    except OSError:
        return None


def _receipt(path: Path) -> Path:
    return platformdirs.user_state_path("pathemb") / "outputs" / xxhash.xxh3_128_hexdigest(bytes(path.resolve()))


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    with path.open("rb") as file:
        while piece := file.read(_BYTES_AT_ONCE):
            digest.update(piece)
    return digest.hexdigest()
