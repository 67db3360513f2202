"""A file that is read: unzipped, decoded, and held to the limits on its size."""

import codecs
import gzip
import io
import mmap
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

import charset_normalizer
import numpy as np

from pathemb.errors import PathembError

LONGEST_LINE = 1 << 24
_START = 1 << 21
_ENCODING_SAMPLE = 1 << 23
_PIECE = 1 << 22
_GZIP_MARK = b"\x1f\x8b"
_GREATEST_GZIP_RATIO = 100
_ALWAYS_UNZIPPED = 1 << 26
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class TextPiece(NamedTuple):
    """Whole lines in UTF-8, each of which ends in a line feed."""

    first_line: int
    data: bytes


class _Unzipping(io.RawIOBase):
    """Stops at a gzip file that unpacks to far more than real data does, before it fills the memory."""

    def __init__(self, packed: IO[bytes], path: Path) -> None:
        self._packed = packed
        self._unpacked = gzip.GzipFile(fileobj=packed)
        self._path = path

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._unpacked.readinto(buffer)
        if self._unpacked.tell() > max(_GREATEST_GZIP_RATIO * self._packed.tell(), _ALWAYS_UNZIPPED):
            raise PathembError(
                f"{self._path} unpacks to more than {_GREATEST_GZIP_RATIO} times its size, which is the limit. "
                "If you trust the file, unpack it first."
            )
        return count


class File:
    """A file that can be read several times, even if it is a pipe. `start` has its first megabytes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._errors_reported():
            self._piped = None if path.is_file() else path.read_bytes()
        with self.open() as stream:
            self.start = stream.read(_START)
            self.is_plain = stream.seekable() and self._piped is None

    @contextmanager
    def _errors_reported(self) -> Iterator[None]:
        try:
            yield
        except (OSError, EOFError, zlib.error) as error:
            cause = getattr(error, "strerror", None) or error
            raise PathembError(f"Cannot read {self.path}: {cause}. Check the file.") from error
        except UnicodeError:
            raise self.encoding_error() from None

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The bytes, unzipped."""
        with self._errors_reported(), self.path.open("rb") if self._piped is None else io.BytesIO(self._piped) as raw:
            is_zipped = raw.read(len(_GZIP_MARK)) == _GZIP_MARK
            raw.seek(0)
            yield io.BufferedReader(_Unzipping(raw, self.path), _PIECE) if is_zipped else raw

    def contents(self) -> memoryview:
        """All the bytes. They are writable, since the kernels are compiled for that, but the file never changes."""
        with self.open() as stream:
            if self.is_plain and self.start:
                return memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
            data = bytearray()
            while block := stream.read(_PIECE):
                data += block
            return memoryview(data)

    @cached_property
    def encoding(self) -> str:
        """Judged by the first megabytes."""
        with self.open() as stream:
            sample = stream.read(_ENCODING_SAMPLE)
        if len(sample) == _ENCODING_SAMPLE:  # An even place beside a line break divides no character.
            last_break = max(sample.rfind(b"\n"), sample.rfind(b"\r"))
            sample = sample[: (last_break + 1) // 2 * 2]
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=np.inf, steps=1)
        if not matches:
            raise self.encoding_error()
        encoding = min((match.encoding for match in matches), key=_ENCODINGS.index)
        return "utf_8_sig" if encoding == "utf_8" else encoding

    def as_utf8(self) -> memoryview:
        """The whole text, without a byte-order mark."""
        data = self.contents()
        if self.encoding != "utf_8_sig":
            with self._errors_reported():
                return memoryview(bytearray(str(data, self.encoding), "utf-8"))
        return data[len(codecs.BOM_UTF8) :] if self.start.startswith(codecs.BOM_UTF8) else data

    def first_lines(self, count: int) -> list[str]:
        text = io.TextIOWrapper(io.BytesIO(self.start), self.encoding, errors="replace")
        return list(islice(text, count))

    def pieces(self, skipped_lines: int = 0) -> Iterator[TextPiece]:
        """The text in pieces, of which the first is small."""
        line = 1
        for data in self._whole_lines():
            if data.find(b"\n", 0, LONGEST_LINE) < 0:
                raise self.long_line_error(line)
            if not data.isascii():
                with self._errors_reported():
                    data.decode()
            next_line = line + int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            if line > skipped_lines:
                yield TextPiece(line, data)
            elif next_line > skipped_lines + 1:
                yield TextPiece(skipped_lines + 1, data.split(b"\n", skipped_lines + 1 - line)[-1])
            line = next_line

    def _whole_lines(self) -> Iterator[bytes]:
        rest = b""
        for block in self._blocks():
            end = block.rfind(b"\n") + 1
            if end or len(rest) >= LONGEST_LINE:
                yield b"".join([rest, memoryview(block)[:end]])
                rest = b""
            rest += block[end:]
        if rest:
            yield rest if rest.endswith(b"\n") else rest + b"\n"

    def _blocks(self) -> Iterator[bytes]:
        """The text in UTF-8, with line feeds, cut anywhere."""
        sizes = chain([_PIECE // 8], repeat(_PIECE))
        with self.open() as stream:
            if self.encoding == "utf_8_sig" and b"\r" not in self.start:  # Such a file needs no decoding.
                stream.read(len(codecs.BOM_UTF8) if self.start.startswith(codecs.BOM_UTF8) else 0)
                while block := stream.read(next(sizes)):
                    if block.endswith(b"\r"):
                        block += stream.read(1)
                    yield block.replace(b"\r\n", b"\n") if b"\r" in block else block
            else:
                text = io.TextIOWrapper(stream, self.encoding)
                while characters := text.read(next(sizes)):
                    yield characters.encode()

    def long_line_error(self, line: int) -> PathembError:
        limit = f"{LONGEST_LINE >> 20} MB"
        return PathembError(f"{self.path}, line {line}: the line is longer than the limit of {limit}. Check the file.")

    def encoding_error(self) -> PathembError:
        return PathembError(
            f"{self.path} is not text in UTF-8, UTF-16 or Windows-1252 from start to end. Save it as UTF-8."
        )
