# mypy: disable-error-code="misc, no-untyped-call, untyped-decorator"
"""SIMD operations on small integers, by which a search rules most rows out before it scores any exactly."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from pathemb.kernels.lanes import LANES, TILE, Vector, address, shuffle

_INT = ir.IntType(32)
_WORDS = ir.VectorType(_INT, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Sums(types.Type):
    """LANES vectors of int32."""

    def __init__(self) -> None:
        super().__init__("Sums")


@register_model(Sums)
class _SumsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Sums) -> None:
        super().__init__(manager, kind, ir.ArrayType(_WORDS, LANES))


def _load(builder: Any, pointer: Any, kind: Any) -> Any:
    return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1, typ=kind)


@intrinsic
def zero_sums(_: Any) -> Any:
    return Sums()(), lambda *_: ir.Constant(ir.ArrayType(_WORDS, LANES), None)


@intrinsic
def add_pair_products(_: Any, sums: Any, rows: Any, row_at: Any, columns: Any, column_at: Any) -> Any:
    """Adds to lane j of sum i the dot product of the ith pair of int16 in `rows` and the jth pair in `columns`.

    Both arrays are given as int32, a pair to each. Row i lies LANES pairs after the one before. A processor has an
    instruction for this that does twice the work of one on floats.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(number: int, offset: int) -> Any:
            kinds = signature.replace(args=signature.args[number:])
            return address(context, builder, kinds, arguments[number:], 1, offset)

        def widened(words: Any) -> Any:
            halves = builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * LANES))
            return builder.sext(halves, ir.VectorType(_INT, 2 * LANES))

        column_pairs = widened(_load(builder, pointer(3, 0), _WORDS))
        added = []
        for i, before in enumerate(cgutils.unpack_tuple(builder, arguments[0], LANES)):
            pair = _load(builder, pointer(1, i * LANES), _INT)
            first_lane = builder.insert_element(ir.Constant(_WORDS, ir.Undefined), pair, _INT(0))
            products = builder.mul(widened(shuffle(builder, first_lane, [0] * LANES)), column_pairs)
            evens, odds = (shuffle(builder, products, range(start, 2 * LANES, 2)) for start in (0, 1))
            added.append(builder.add(before, builder.add(evens, odds)))
        return cgutils.pack_array(builder, added)

    return Sums()(sums, rows, row_at, columns, column_at), generate


@intrinsic
def store_sums(_: Any, array: Any, at: Any, sums: Any) -> Any:
    """As a tile of floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for first, words in zip(range(0, TILE, LANES), cgutils.unpack_tuple(builder, arguments[2], LANES), strict=True):
            pointer = address(context, builder, signature, arguments, LANES, first)
            builder.store(builder.sitofp(words, _FLOATS), pointer, align=4)

    return types.void(array, at, sums), generate


@intrinsic
def store_rounded(_: Any, array: Any, at: Any, values: Any) -> Any:
    """Stores LANES floats in an array of int16."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rint = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.rint.v{LANES}f32"
        )
        words = builder.fptosi(builder.call(rint, [arguments[2]]), _WORDS)
        halves = builder.trunc(words, ir.VectorType(ir.IntType(16), LANES))
        pointer = address(context, builder, signature, arguments, LANES)
        builder.store(halves, builder.bitcast(pointer, halves.type.as_pointer()), align=2)

    return types.void(array, at, values), generate


@intrinsic
def load_nibbles(_: Any, array: Any, at: Any) -> Any:
    """The low four bits of LANES bytes, and the high four, as floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = address(context, builder, signature, arguments, LANES)
        words = builder.zext(_load(builder, pointer, ir.VectorType(ir.IntType(8), LANES)), _WORDS)
        nibbles = builder.and_(words, _WORDS([15] * LANES)), builder.lshr(words, _WORDS([4] * LANES))
        return cgutils.pack_array(builder, [builder.sitofp(each, _FLOATS) for each in nibbles])

    return types.UniTuple(Vector(LANES), 2)(array, at), generate


@intrinsic
def lanes_above(_: Any, values: Any, floors: Any) -> Any:
    """A bit for each lane, which is set if its value exceeds its floor."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(values, floors), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The number of the lowest bit that is set."""
    return bits(bits), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))
