"""Five vectors at a time, as tuples, which stay in registers where an array would not.

Five is the usual number of negatives. Two stacks and a pair's vectors also fit the 16 registers of AVX2.
"""

from typing import Any, TypeAlias

from pathemb.arrays import Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.lanes import LANES, Lanes, load, store, zeros

Stack: TypeAlias = tuple[Any, Any, Any, Any, Any]

STACKED = 5


@helper
def zeros_stack() -> Stack:
    return zeros(), zeros(), zeros(), zeros(), zeros()


@helper
def load_stack(array: Array, at: int) -> Stack:
    return (
        load(array, at),
        load(array, at + LANES),
        load(array, at + 2 * LANES),
        load(array, at + 3 * LANES),
        load(array, at + 4 * LANES),
    )


@helper
def store_stack(array: Array, at: int, stride: int, stack: Stack) -> None:
    """Stores each vector `stride` places after the one before."""
    store(array, at, stack[0])
    store(array, at + stride, stack[1])
    store(array, at + 2 * stride, stack[2])
    store(array, at + 3 * stride, stack[3])
    store(array, at + 4 * stride, stack[4])


@helper
def column(array: Array, i: int) -> Stack:
    """The ith number of each of the first rows of an array that is LANES wide."""
    flat = array.flat
    return flat[i], flat[i + LANES], flat[i + 2 * LANES], flat[i + 3 * LANES], flat[i + 4 * LANES]


@helper
def plus_products(sums: Stack, factors: Stack, x: Lanes) -> Stack:
    """Each of the `sums`, plus `x` times its factor."""
    return (
        sums[0] + factors[0] * x,
        sums[1] + factors[1] * x,
        sums[2] + factors[2] * x,
        sums[3] + factors[3] * x,
        sums[4] + factors[4] * x,
    )


@helper
def mix(factors: Stack, stack: Stack) -> Lanes:
    """The sum of the vectors, each times its factor."""
    return (
        factors[0] * stack[0]
        + factors[1] * stack[1]
        + factors[2] * stack[2]
        + factors[3] * stack[3]
        + factors[4] * stack[4]
    )
