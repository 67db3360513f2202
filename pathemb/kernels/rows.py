"""Arithmetic on rows of flat float32 arrays. A row is given by its array and the place where it starts."""

import math

from pathemb.arrays import LINE, Array
from pathemb.kernels.compiler import helper
from pathemb.kernels.lanes import (
    LANES,
    Lanes,
    load,
    maximum,
    minimum,
    prefetch,
    prefetch_to_write,
    store,
    total,
    zeros,
)


@helper
def dot(left: Array, i: int, right: Array, j: int, width: int) -> float:
    sums = zeros()
    for c in range(0, width, LANES):
        sums += load(left, i + c) * load(right, j + c)
    return total(sums)


@helper
def combine(out: Array, i: int, keep: float, other: Array, j: int, factor: float, width: int) -> None:
    """out = keep * out + factor * other"""
    for c in range(0, width, LANES):
        store(out, i + c, keep * load(out, i + c) + factor * load(other, j + c))


@helper
def assign(out: Array, i: int, other: Array, j: int, factor: float, width: int) -> None:
    """out = factor * other"""
    for c in range(0, width, LANES):
        store(out, i + c, factor * load(other, j + c))


@helper
def clear(out: Array, i: int, width: int) -> None:
    for c in range(0, width, LANES):
        store(out, i + c, zeros())


@helper
def fetch(table: Array, i: int, width: int) -> None:
    for c in range(0, width, LINE):
        prefetch(table, i + c)


@helper
def fetch_to_write(table: Array, i: int, width: int) -> None:
    for c in range(0, width, LINE):
        prefetch_to_write(table, i + c)


@helper
def exp(x: Lanes) -> Lanes:
    """exp(x / 256) by its series, squared eight times: good to 1e-4, with x clipped to ±32."""
    t = maximum(minimum(x, 32.0), -32.0) * (1 / 256)
    power = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24))))
    for _ in range(8):
        power *= power
    return power


@helper
def softplus(x: float) -> float:
    return max(x, 0.0) + math.log1p(math.exp(-abs(x)))


@helper
def softplus_lanes(x: Lanes) -> Lanes:
    """log(1 + exp(x)), good to 1e-4, by the series for log(1 + e) in e / (2 + e)."""
    e = exp(minimum(x, 0.0 - x))
    z = e / (2.0 + e)
    square = z * z
    return maximum(x, 0.0) + 2.0 * z * (1.0 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7))))
