"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Infinities and NaN keep their meaning, so that divergence shows. Kernels allocate nothing, so they do without
# reference counts, whose atomic updates would make threads contend.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}

# numba checks only a kernel's own file, and would keep a kernel whose helpers have changed. So its cached name follows
# all of them.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Function) -> Function:
    """Called from Python: releases the GIL, compiles on first use, and is cached on disk where that can be written."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS))


def helper(function: Function) -> Function:
    """Called from kernels only, and inlined into them."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(function, **options))


def view_helper(function: Function) -> Function:
    """A helper that returns a view. Without reference counts, numba allows that only if it pastes the code in."""
    return cast(Function, numba.njit(function, inline="always", **_OPTIONS))
