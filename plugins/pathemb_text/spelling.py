"""Writing vectors as lines of text, several times as fast as a general CSV writer.

Nine significant digits are enough to get every float32 back. A number is scaled in float64 so that those digits make
an integer, whose digits are then written with the point in its place.
"""

import math

import numpy as np
import polars as pl

from pathemb.plugin import Array, helper, kernel

_DIGITS = 9
_LONGEST_NUMBER = 18  # With its separator, as in " -0.00000123456789".
_LEAST_PLAIN_EXPONENT = -6
_LEAST_EXPONENT = -64
_POWERS_OF_TEN = 10.0 ** np.arange(_LEAST_EXPONENT, 64)
_TRIPLES = np.frombuffer(b"".join(b"%03d" % number for number in range(1000)), np.uint8).reshape(1000, 3)
_ZERO = ord("0")
_POINT = ord(".")
_MINUS = ord("-")
_PLUS = ord("+")
_E = ord("e")
_NEWLINE = ord("\n")


@helper
def _power_of_ten(exponent: int) -> float:
    return _POWERS_OF_TEN[np.uint64(exponent - _LEAST_EXPONENT)]  # type: ignore[no-any-return]


@helper
def _decimal_exponent(size: np.float32) -> int:
    """The binary exponent gives it to within one, since 1233 / 4096 is close to the logarithm of 2."""
    binary = int(np.float32(size).view(np.int32) >> 23) - 127
    if binary == -127:  # Subnormal numbers have no exponent of their own.
        return math.floor(math.log10(np.float64(size)))
    exponent = (binary * 1233) >> 12
    return exponent + np.int64(size >= _power_of_ten(exponent + 1))  # type: ignore[return-value]


@helper
def _put_digits(out: Array, at: int, digits: np.uint32) -> None:
    for start in (6, 3, 0):
        triple = digits % np.uint32(1000)
        digits //= np.uint32(1000)
        for place in range(3):
            out[np.uint64(at + start + place)] = _TRIPLES[triple, place]


@helper
def _put_number(out: Array, at: int, number: np.float32) -> int:
    """Returns the place after it."""
    out[np.uint64(at)] = _MINUS
    at += int(np.int64(number < 0))  # The sign is written over unless it is needed: a branch would be a coin toss.
    size = abs(number)
    if size == 0:
        out[at] = _ZERO
        return at + 1
    exponent = _decimal_exponent(size)
    digits = np.uint32(min(np.float64(size) * _power_of_ten(_DIGITS - 1 - exponent) + 0.5, 999_999_999.0))
    if _LEAST_PLAIN_EXPONENT <= exponent < 0:
        for place in range(8):
            out[np.uint64(at + place)] = _ZERO
        out[np.uint64(at + 1)] = _POINT
        _put_digits(out, at + 1 - exponent, digits)
        return at + 1 - exponent + _DIGITS
    _put_digits(out, at + 1, digits)
    out[at] = out[at + 1]
    out[at + 1] = _POINT
    at += _DIGITS + 1
    if exponent == 0:
        return at
    out[at] = _E
    out[at + 1] = _MINUS if exponent < 0 else _PLUS
    out[at + 2] = _ZERO + abs(exponent) // 10
    out[at + 3] = _ZERO + abs(exponent) % 10
    return at + 4


@kernel
def _spell(labels: Array, label_lengths: Array, vectors: Array, separator: int, out: Array) -> int:
    at = 0
    label_start = 0
    for row in range(len(vectors)):
        for place in range(label_lengths[row]):
            out[at + place] = labels[label_start + place]
        label_start += label_lengths[row]
        at += label_lengths[row]
        for column in range(vectors.shape[1]):
            out[np.uint64(at)] = separator
            at = _put_number(out, at + 1, vectors[row, column])
        out[at] = _NEWLINE
        at += 1
    return at


def vector_lines(labels: pl.Series, vectors: Array, separator: str) -> memoryview:
    """A line for each finite float32 vector: its label as it is, and then its numbers."""
    text = np.frombuffer(labels.str.join("").item().encode(), np.uint8)
    lengths = labels.str.len_bytes().to_numpy().astype(np.int64)
    out = np.empty(len(text) + len(vectors) + vectors.size * _LONGEST_NUMBER, np.uint8)
    return out[: _spell(text, lengths, vectors, ord(separator), out)].data
