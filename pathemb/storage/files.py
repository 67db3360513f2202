"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import psutil

from pathemb.errors import PathembError

FilePath: TypeAlias = str | os.PathLike[str]

_PART = ".pathemb-part"
_ABANDONED_SECONDS = 24 * 3600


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
    temporary = None
    try:
        if path.is_dir():
            raise PathembError(f"Cannot write {path}: it is a folder. Name a file.")
        if path.is_file() or not path.exists():
            folder = path.resolve().parent
            _remove_leftovers(folder)
            temporary = folder / f"{_PART}.{_host()}.{os.getpid()}.{secrets.token_hex(4)}.{path.name[-50:]}"
        yield temporary
    except OSError as error:
        cause = error.strerror or error
        raise PathembError(f"Cannot write {path}: {cause}. Choose another place, or make room there.") from error
    finally:
        if temporary and os.path.lexists(temporary):
            temporary.unlink()


def _remove_leftovers(folder: Path) -> None:
    """A process that was killed leaves its part file. One from another machine may still be growing."""
    for part in folder.glob(f"{_PART}.*"):
        with suppress(OSError, ValueError):
            host, process, _ = part.name.removeprefix(f"{_PART}.").split(".", 2)
            has_died = host == _host() and not psutil.pid_exists(int(process))
            if has_died or time.time() - part.stat().st_mtime > _ABANDONED_SECONDS:
                part.unlink()


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"
