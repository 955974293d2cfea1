"""`Lanes`: a SIMD vector type for numba, with elementwise arithmetic. Each element is a lane.

It compiles to an LLVM vector, which stays in the processor's registers. Loops over arrays would
keep every intermediate value in memory, and the compiler might not vectorise them.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# These are the features that numba compiles for and keys its cache by, not always the host's.
# Cached code has the width built in, and would overrun arrays allocated for another width.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
ALIGNMENT = 64 if "+avx512f" in _FEATURES else 32  # the bytes in a register
BYTES = 8 * ALIGNMENT  # in a `Lanes`: enough work to hide the cost of decoding an instruction

inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = njit(
    forceinline=True, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(places)), places)
    return builder.shuffle_vector(first, second, mask)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, lanes: Lanes) -> Any:
    """`value` as a vector of type `lanes`. A single number is repeated in every lane."""
    if isinstance(given, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    number = context.cast(builder, value, given, lanes.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return _shuffle(builder, first, empty, [0] * lanes.count)


def _elementwise(function: Any, emit: Callable[..., Any], *, is_comparison: bool = False) -> Any:
    """Define `function` for lanes and numbers. `emit(builder, *vectors)` writes its LLVM code."""

    def numeric_lanes(*given: Any) -> Any:
        return next((t for t in given if isinstance(t, Lanes) and t.dtype != types.boolean), None)

    @type_callable(function)
    def infer(context: Any) -> Any:
        def result(a: Any, b: Any = None, c: Any = None) -> Any:
            lanes = numeric_lanes(a, b, c)
            return Lanes(types.boolean, lanes.count) if lanes and is_comparison else lanes

        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, pairs = numeric_lanes(*signature.args), zip(values, signature.args, strict=False)
        return emit(builder, *(_broadcast(context, builder, *pair, lanes) for pair in pairs))

    lower_builtin(function, Lanes, types.VarArg(types.Any))(lower)
    lower_builtin(function, types.Number, Lanes)(lower)
    return function


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, *vectors: Any) -> Any:
        kind = vectors[0].type
        full = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        shape = ir.FunctionType(kind, [kind] * len(vectors))
        return builder.call(cgutils.get_or_insert_function(builder.module, shape, full), vectors)

    return emit


def _comparison(sign: str) -> Callable[..., Any]:
    method = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: method(builder, sign, a, b)


def _float_constants(vector: Any) -> tuple[Any, Any, Any]:
    """Three constant vectors: the mantissa's bits m, 2**m, and 2**m plus the exponent's bias.

    Adding a whole number to 2**m puts it in the float's lowest bits. This converts between floats
    and integers in vector registers, which processors before AVX-512 cannot otherwise do.
    """
    info = np.finfo(np.float32 if vector.type.element == ir.FloatType() else np.float64)
    integers, whole = ir.VectorType(ir.IntType(info.bits), vector.type.count), 2.0**info.nmant
    constants = (integers, info.nmant), (vector.type, whole), (vector.type, whole + info.maxexp - 1)
    shift, power, biased = (ir.Constant(kind, [value] * kind.count) for kind, value in constants)
    return shift, power, biased


def _two_to(builder: Any, powers: Any) -> Any:
    shift, _, biased = _float_constants(powers)
    bits = builder.bitcast(builder.fadd(powers, biased), shift.type)
    return builder.bitcast(builder.shl(bits, shift), powers.type)


def _exponent(builder: Any, vector: Any) -> Any:
    shift, power, biased = _float_constants(vector)
    last = builder.lshr(builder.bitcast(vector, shift.type), shift)
    bits = builder.or_(last, builder.bitcast(power, shift.type))
    return builder.fsub(builder.bitcast(bits, vector.type), biased)


def _function(emit: Callable[..., Any]) -> Any:
    return _elementwise(lambda: None, emit)


_elementwise(operator.add, ir.IRBuilder.fadd)
_elementwise(operator.sub, ir.IRBuilder.fsub)
_elementwise(operator.mul, ir.IRBuilder.fmul)
_elementwise(operator.truediv, ir.IRBuilder.fdiv)
_elementwise(operator.lt, _comparison("<"), is_comparison=True)
_elementwise(operator.le, _comparison("<="), is_comparison=True)
_elementwise(operator.gt, _comparison(">"), is_comparison=True)
_elementwise(operator.ge, _comparison(">="), is_comparison=True)
_elementwise(operator.eq, _comparison("=="), is_comparison=True)
_elementwise(operator.ne, _comparison("!="), is_comparison=True)
_elementwise(abs, _llvm("fabs"))
sqrt = _function(_llvm("sqrt"))
floor = _function(_llvm("floor"))
nearest_integer = _function(_llvm("rint"))
fma = _function(_llvm("fma"))  # a * b + c, rounded once, so alike on every processor
where = _function(ir.IRBuilder.select)
two_to = _function(_two_to)  # of whole numbers, where the result is a normal float
exponent = _function(_exponent)  # the floor of the binary logarithm of a positive, normal float


@intrinsic
def every(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(mask.count)
        return builder.icmp_signed("==", builder.bitcast(values[0], bits), bits(-1))

    return types.boolean(mask), lower


@intrinsic
def count(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        total = builder.ctpop(builder.bitcast(values[0], ir.IntType(mask.count)))
        return builder.zext(builder.trunc(total, ir.IntType(8)), context.get_value_type(types.intp))

    return types.intp(mask), lower


@intrinsic
def address(typing: Any, array: Any, offset: Any) -> Any:
    """A pointer to an element of a C-ordered array, which avoids a view's reference counting."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(array, types.Array):
            start = context.make_array(array)(context, builder, start).data
        return builder.gep(start, [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), lower


@intrinsic
def zeros(typing: Any, array: Any) -> Any:
    """Lanes of zeros, of the array's dtype."""
    lanes = Lanes(array.dtype, 8 * BYTES // array.dtype.bitwidth)
    return lanes(array), lambda context, *_: context.get_constant_null(lanes)


@intrinsic
def width(typing: Any, lanes: Any) -> Any:
    return types.intp(lanes), lambda context, *_: context.get_constant(types.intp, lanes.count)


def _vector_at(builder: Any, pointer: Any, offset: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [offset]), kind.as_pointer())


@intrinsic
def load(typing: Any, pointer: Any, offset: Any, like: Any) -> Any:
    """Read as many numbers as `like` has lanes, from `pointer + offset`."""
    lanes = Lanes(pointer.dtype, like.count)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = context.get_value_type(lanes)
        return builder.load(_vector_at(builder, values[0], values[1], kind), typ=kind, align=1)

    return lanes(pointer, types.intp, like), lower


@intrinsic
def store(typing: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, place, vector = values
        builder.store(vector, _vector_at(builder, start, place, vector.type), align=1)

    return types.void(pointer, types.intp, lanes), lower


@intrinsic
def spread(typing: Any, value: Any, like: Any) -> Any:
    """Lanes of the same type as `like`, with `value` in every one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, like)

    return like(value, like), lower


@intrinsic
def transpose_block(typing: Any, source: Any, target: Any) -> Any:
    """Transpose a square of `ALIGNMENT` bytes a side, between matrices with `BYTES` to a row."""
    side, row = (8 * size // source.dtype.bitwidth for size in (ALIGNMENT, BYTES))
    interleaved = [lane // 2 + side * (lane % 2) for lane in range(2 * side)]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = context.get_value_type(Lanes(source.dtype, side))
        starts = [context.get_constant(types.intp, row * line) for line in range(side)]
        lines = [
            builder.load(_vector_at(builder, values[0], start, kind), typ=kind, align=1)
            for start in starts
        ]
        for _ in range(side.bit_length() - 1):  # interleaving log2(side) times transposes
            lines = [
                _shuffle(builder, upper, lower, half)
                for upper, lower in zip(lines[: side // 2], lines[side // 2 :], strict=True)
                for half in (interleaved[:side], interleaved[side:])
            ]
        for start, line in zip(starts, lines, strict=True):
            builder.store(line, _vector_at(builder, values[1], start, kind), align=1)

    return types.void(source, target), lower
