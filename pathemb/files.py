"""Writing a file so that a failure leaves the earlier one whole."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pathemb.errors import PathembError

FilePath = str | os.PathLike[str]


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
