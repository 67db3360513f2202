"""How kernels are compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Infinities and NaN keep their meaning, so that divergence shows. Kernels allocate nothing, so they do without
# reference counts, whose atomic updates would make threads contend.
_OPTIONS = {"fastmath": {"contract", "reassoc", "nsz", "arcp"}, "error_model": "numpy", "_nrt": False}

# numba checks only a kernel's own file, and would keep a kernel whose helpers have changed. So its cached name follows
# all of them.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Before it loads a kernel, numba imports all that it would need to compile one: a quarter of a short command."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Compiled code needs only numba's runtime. Its compiler's lock is held meanwhile, so no compile sees this.
        target_context.refresh = lambda: rtsys.initialize(target_context)
        try:
            return super().load_overload(sig, target_context)
        finally:
            del target_context.refresh


def kernel(function: Function) -> Function:
    """Called from Python: releases the GIL, compiles on first use, and is cached on disk where that can be written."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    dispatcher: Any = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    with suppress(RuntimeError):
        dispatcher._cache = _QuickCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """Called from kernels only, and inlined into them."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(function, **options))


def view_helper(function: Function) -> Function:
    """A helper that returns a view. Without reference counts, numba allows that only if it pastes the code in."""
    return cast(Function, numba.njit(function, inline="always", **_OPTIONS))
