"""Two corrections to how a Dask worker uses its memory."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pathemb.machine import release_memory
from pathemb.training.partitioned.sizing import IDLE_BYTES

_REUSED_BYTES = 16 << 20
_USUAL_MMAP_THRESHOLD = 128 << 10
_M_TRIM_THRESHOLD = -1  # As malloc.h numbers the options.
_M_MMAP_THRESHOLD = -3


def allow_for_libraries(dask_worker: Any) -> None:
    """Dask spills by the size of its results alone, which is too late where the libraries take a third of the limit."""
    if hasattr(dask_worker.data, "offset"):  # A worker without a limit never spills.
        dask_worker.data.offset = IDLE_BYTES


@contextmanager
def reusing_memory() -> Iterator[None]:
    """For work on many temporary arrays of up to a few megabytes.

    Dask sets glibc to take each of them from the system anew, which costs more than the work. Results need that
    setting, or spilling them would free nothing.
    """
    usual_trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    set_option = getattr(ctypes.CDLL(None), "mallopt", None) if sys.platform == "linux" else None
    if not set_option or not usual_trim.isdigit() or int(usual_trim) > _REUSED_BYTES:
        yield
        return
    set_option(_M_MMAP_THRESHOLD, _REUSED_BYTES)
    set_option(_M_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
    try:
        yield
    finally:
        set_option(_M_MMAP_THRESHOLD, _USUAL_MMAP_THRESHOLD)
        set_option(_M_TRIM_THRESHOLD, int(usual_trim))
        release_memory()
