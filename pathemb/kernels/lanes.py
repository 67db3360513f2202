# mypy: disable-error-code="misc, no-untyped-call, untyped-decorator"
"""SIMD vectors of float32 as numba values.

Loops written with these are vectorised whatever the dimension, so one compiled kernel serves every model. A vector
wider than a register is a register tile: LLVM splits it up. Arrays are addressed flat, in elements.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

Lanes: TypeAlias = Any

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8
TILE = LANES * LANES

_FAST = ("contract", "reassoc", "nsz", "arcp")
_INT = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector({width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, _of(kind.width))


def _of(width: int) -> Any:
    return ir.VectorType(ir.FloatType(), width)


def shuffle(builder: Any, value: Any, lanes: Sequence[int]) -> Any:
    """For an intrinsic: the vector of these `lanes` of a `value`."""
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes)))


def _widen(context: Any, builder: Any, value: Any, kind: Any, width: int) -> Any:
    """A scalar in every lane, or a narrower vector over and over."""
    if not isinstance(kind, Vector):
        scalar = context.cast(builder, value, kind, types.float32)
        value = builder.insert_element(ir.Constant(_of(1), ir.Undefined), scalar, _INT(0))
    return shuffle(builder, value, [lane % value.type.count for lane in range(width)])


def address(context: Any, builder: Any, signature: Any, arguments: Any, width: int, offset: int = 0) -> Any:
    """For an intrinsic whose first arguments are an array and a place: a pointer to `width` floats from there."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    at = context.cast(builder, arguments[1], signature.args[1], types.intp)
    at = builder.add(at, at.type(offset))
    if context.enable_boundscheck:
        for end in (at, builder.add(at, at.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.bitcast(builder.gep(array.data, [at], inbounds=True), _of(width).as_pointer())


def _loader(width: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(address(context, builder, signature, arguments, width), align=4, typ=_of(width))

        return Vector(width)(array, at), generate

    return load


def _zeros(width: int) -> Any:
    @intrinsic
    def zeros(_: Any) -> Any:
        return Vector(width)(), lambda *_: ir.Constant(_of(width), [0.0] * width)

    return zeros


load = _loader(LANES)
load_tile = _loader(TILE)
zeros = _zeros(LANES)
zeros_tile = _zeros(TILE)


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, without a branch: on a random condition, the processor would guess wrong half the time."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, second = (context.cast(builder, arguments[n], signature.args[n], types.int64) for n in (1, 2))
        chosen = builder.select(arguments[0], first, second)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, if_true, if_false), generate


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], address(context, builder, signature, arguments, value.width), align=4)

    return types.void(array, at, value), generate


@intrinsic
def matches(_: Any, array: Any, at: Any, mask: Any, value: Any) -> Any:
    """1 in each lane where an array of int32 holds `value` in the bits of the `mask`, else 0."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        integers = ir.VectorType(_INT, LANES)
        found = builder.load(address(context, builder, signature, arguments, LANES), align=4, typ=_of(LANES))

        def in_each_lane(number: int) -> Any:
            scalar = context.cast(builder, arguments[number], signature.args[number], types.int32)
            first = builder.insert_element(ir.Constant(integers, ir.Undefined), scalar, _INT(0))
            return shuffle(builder, first, [0] * LANES)

        masked = builder.and_(builder.bitcast(found, integers), in_each_lane(2))
        return builder.uitofp(builder.icmp_signed("==", masked, in_each_lane(3)), _of(LANES))

    return Vector(LANES)(array, at, mask, value), generate


def _prefetcher(*, writing: bool) -> Any:
    @intrinsic
    def prefetch(_: Any, array: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            pointer = builder.bitcast(address(context, builder, signature, arguments, 1), cgutils.voidptr_t)
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [pointer, _INT(int(writing)), _INT(3), _INT(1)])

        return types.void(array, at), generate

    return prefetch


# Both start bringing the cache line of ``array.flat[at]`` near. The second also takes it from other cores, which saves
# asking them again at the first write.
prefetch = _prefetcher(writing=False)
prefetch_to_write = _prefetcher(writing=True)


def _rearrangement(result: Any, build: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def rearrange(_: Any, value: Any) -> Any:
        return result(value), lambda _, builder, __, arguments: build(builder, arguments[0])

    return rearrange


def _fold(builder: Any, value: Any, width: int, span: Callable[[int], int]) -> Any:
    """Adds each lane to the one `span` lanes on, halving the vector until it is `width` lanes."""
    while value.type.count > width:
        count = value.type.count
        step = span(count)
        low = [lane for lane in range(count) if not lane // step % 2]
        high = [lane + step for lane in low]
        value = builder.fadd(shuffle(builder, value, low), shuffle(builder, value, high), flags=_FAST)
    return value


# A tile is LANES rows of LANES lanes. `spread` fills row i with lane i of a vector.
spread = _rearrangement(Vector(TILE), lambda b, value: shuffle(b, value, [lane // LANES for lane in range(TILE)]))
row_sums = _rearrangement(Vector(LANES), lambda b, tile: _fold(b, tile, LANES, lambda count: count // LANES // 2))
column_sums = _rearrangement(Vector(LANES), lambda b, tile: _fold(b, tile, LANES, lambda count: count // 2))
total = _rearrangement(
    types.float32, lambda b, value: b.extract_element(_fold(b, value, 1, lambda count: count // 2), _INT(0))
)


def _lanewise(build: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two operands, of which the narrower is repeated to the width of the other."""

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        width = max(getattr(kind, "width", 1) for kind in (left, right))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = zip(arguments, signature.args, strict=True)
            return build(builder, *(_widen(context, builder, value, kind, width) for value, kind in operands))

        return Vector(width)(left, right), generate

    return apply


minimum = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), y, x))
maximum = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), y, x))
exceeds = _lanewise(lambda b, x, y: b.uitofp(b.fcmp_ordered(">", x, y), x.type))  # 1 where x > y, else 0.


def _define(operations: Sequence[Any], instruction: str) -> None:
    apply = _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=_FAST))

    def implement(left, right):  # type: ignore[no-untyped-def]
        if isinstance(left, Vector) or isinstance(right, Vector):
            return lambda left, right: apply(left, right)
        return None

    for operation in operations:
        overload(operation, jit_options={"forceinline": True})(implement)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul, operator.imul], "fmul")
_define([operator.truediv], "fdiv")
