"""The vectors of texts that were encoded before, kept in the user's cache folder. Texts are stored only as hashes."""

import hashlib
import sqlite3
from contextlib import suppress
from types import TracebackType

import numpy as np
import platformdirs
import polars as pl

from pathemb.arrays import Array


class VectorCache:
    """One SQLite file for each encoder, which several runs can use at once.

    It only saves time. So where it cannot be read or written, as on a full disk, texts are simply encoded again.
    """

    def __init__(self, encoder_digest: str) -> None:
        self._database: sqlite3.Connection | None = None
        with suppress(OSError, sqlite3.Error):
            folder = platformdirs.user_cache_path("pathemb") / "encoded"
            folder.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(folder / f"{encoder_digest}.sqlite")
            self._database.execute("CREATE TABLE IF NOT EXISTS vectors (text_hash BLOB PRIMARY KEY, vector BLOB)")

    def fetch(self, texts: pl.Series, out: Array) -> Array:
        """Puts the vector of each text that is here into its row of `out`, and marks those texts."""
        found = np.zeros(len(texts), bool)
        if self._database is None:
            return found
        with suppress(sqlite3.Error):
            for row, text in enumerate(texts):
                query = self._database.execute("SELECT vector FROM vectors WHERE text_hash = ?", [_hashed(text)])
                for (vector,) in query:
                    out[row] = np.frombuffer(vector, "<f4")
                    found[row] = True
        return found

    def store(self, texts: pl.Series, vectors: Array) -> None:
        if self._database is None:
            return
        rows = [(_hashed(text), vector.astype("<f4").tobytes()) for text, vector in zip(texts, vectors, strict=True)]
        with suppress(sqlite3.Error), self._database:
            self._database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)

    def __enter__(self) -> "VectorCache":
        return self

    def __exit__(self, error_class: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._database is not None:
            self._database.close()


def _hashed(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
