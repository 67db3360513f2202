"""A file's bytes, and their text."""

import gzip
import zlib
from pathlib import Path

import charset_normalizer

from pathemb.plugin import PathembError
from pathemb_networkx.formats.base import FormatError

MAX_PACKING = 200  # Graph files shrink 10 to 50 times under gzip.
_ALWAYS_UNPACKED = 2**26


def read_bytes(path: Path, most: int | None = None) -> bytes:
    """The file or its first bytes, unpacked if its name ends in .gz."""
    try:
        if path.suffix.lower() != ".gz":
            with path.open("rb") as file:
                return file.read(most)
        limit = max(_ALWAYS_UNPACKED, MAX_PACKING * path.stat().st_size)
        with gzip.open(path) as packed:
            content = packed.read(most or limit + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise PathembError(f"Cannot read {path}: {cause}. Check the file.") from error
    if len(content) > limit:
        raise PathembError(f"{path} unpacks to over {MAX_PACKING} times its size. If that is right, unpack it first.")
    return content


def decode_text(content: bytes) -> str:
    match = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if match is None:
        raise FormatError("it is not text in UTF-8, UTF-16 or Windows-1252")
    return str(match)
