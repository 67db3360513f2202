"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Infinities and NaN keep their meaning, so that divergence shows. Kernels allocate nothing, so they do without
# reference counts, whose atomic updates would make threads contend.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Called from Python: releases the GIL, compiles on first use, and is cached on disk where that can be written."""
    try:
        return cast(Function, numba.njit(function, nogil=True, cache=True, no_cfunc_wrapper=True, **_OPTIONS))
    except RuntimeError:
        return cast(Function, numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS))


def helper(function: Function) -> Function:
    """Called from kernels only, and inlined into them."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(function, **options))
