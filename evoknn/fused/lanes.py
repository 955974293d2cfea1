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
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

# In a `Lanes`. That is four of AVX2's sixteen registers, which leaves room for other operands.
BYTES = 128
SIDE_BYTES = 32  # of the squares that are transposed within registers

# Rewrites and wrappers serve array expressions and Python's calls, and take time to compile.
_OPTIONS = {"forceinline": True, "error_model": "numpy", "no_rewrites": True}
inlined: Callable[[Callable[..., Any]], Callable[..., Any]] = njit(
    **_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True
)


def specialised(choices: range) -> Callable[[Callable[..., None]], Any]:
    """Like `inlined`, but with a copy for each choice of the first of four arguments.

    Each copy has that argument as a constant, so its loops need not test it.
    """

    def decorate(function: Callable[..., None]) -> Any:
        dispatcher = inlined(function)

        @intrinsic
        def choose(typing: Any, choice: Any, a: Any, b: Any, c: Any) -> Any:
            callee = types.Dispatcher(dispatcher)
            signature = typing.resolve_function_type(callee, (types.intp, a, b, c), {})

            def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
                end = builder.append_basic_block()
                switch, call = (
                    builder.switch(values[0], end),
                    context.get_function(callee, signature),
                )
                for constant in map(values[0].type, choices):
                    switch.add_case(constant, block := builder.append_basic_block())
                    builder.position_at_end(block)
                    call(builder, [constant, *values[1:]])
                    builder.branch(end)
                builder.position_at_end(end)

            return types.void(types.intp, a, b, c), lower

        return choose

    return decorate


def in_double_only(function: Callable[..., None]) -> Callable[..., None]:
    """Like `inlined`, but given a pointer to singles first, it is empty and quick to compile."""
    whole = inlined(function)

    def empty(*arguments: Any) -> None:
        pass

    def call(*arguments: Any) -> None:
        whole(*arguments)

    @overload(empty, jit_options=_OPTIONS)
    def choose(*arguments: Any) -> Any:
        return empty if arguments[0].dtype == types.float32 else call

    return empty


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
# Each of these two is one machine instruction, and gives its second argument if either is NaN.
smaller = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
larger = _function(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
two_to = _function(_two_to)  # of whole numbers, where the result is a normal float
exponent = _function(_exponent)  # the floor of the binary logarithm of a positive, normal float


@intrinsic
def polynomial(typing: Any, x: Any, coefficients: Any) -> Any:
    """Horner's rule on a tuple of coefficients, the highest power first."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = cgutils.unpack_tuple(builder, values[1])
        total, *rest = (_broadcast(context, builder, n, types.float64, x) for n in numbers)
        for coefficient in rest:
            total = _llvm("fma")(builder, total, values[0], coefficient)
        return total

    return x(x, coefficients), lower


@intrinsic
def every(typing: Any, mask: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = ir.IntType(mask.count)
        return builder.icmp_signed("==", builder.bitcast(values[0], bits), bits(-1))

    return types.boolean(mask), lower


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """The mask as an integer, with a bit for each lane."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), lower


@intrinsic
def lowest_bit(typing: Any, number: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), lower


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


@intrinsic
def is_single(typing: Any, lanes: Any) -> Any:
    answer = lanes.dtype == types.float32
    return types.boolean(lanes), lambda context, *_: context.get_constant(types.boolean, answer)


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


class _WholeStore(ir.StoreInstr):
    """A store that LLVM may not turn into a masked one, which is ten times slower on AMD's Zen."""

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("store", "store volatile", 1)


@intrinsic
def store(typing: Any, pointer: Any, offset: Any, lanes: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start, place, vector = values
        pointer = _vector_at(builder, start, place, vector.type)
        builder.store(vector, pointer, align=1).__class__ = _WholeStore

    return types.void(pointer, types.intp, lanes), lower


@intrinsic
def spread(typing: Any, value: Any, like: Any) -> Any:
    """Lanes of the same type as `like`, with `value` in every one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _broadcast(context, builder, values[0], value, like)

    return like(value, like), lower


@intrinsic
def transpose_square(typing: Any, source: Any, target: Any) -> Any:
    """Transpose a square of `SIDE_BYTES` bytes a side, between matrices with `BYTES` to a row."""
    side, row = (8 * size // source.dtype.bitwidth for size in (SIDE_BYTES, BYTES))
    half = side // 2
    # Shuffles are quick within each half of a register, so the loads put the halves in place.
    low = [lane // half * half + lane % half // 2 + side * (lane % 2) for lane in range(side)]
    high = [lane + half // 2 for lane in low]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def at(pointer: Any, line: int, column: int, lanes: int) -> Any:
            offset = context.get_constant(types.intp, line * row + column)
            kind = context.get_value_type(Lanes(source.dtype, lanes))
            return _vector_at(builder, pointer, offset, kind)

        for column in 0, half:
            kind = context.get_value_type(Lanes(source.dtype, half))
            places = (at(values[0], line, column, half) for line in range(side))
            parts = [builder.load(place, typ=kind, align=1) for place in places]
            lines = [
                _shuffle(builder, parts[line], parts[line + half], [*range(side)])
                for line in range(half)
            ]
            for _ in range(half.bit_length() - 1):  # interleaving log2(half) times transposes
                pairs = zip(lines[: half // 2], lines[half // 2 :], strict=True)
                lines = [_shuffle(builder, a, b, mask) for a, b in pairs for mask in (low, high)]
            for line, vector in enumerate(lines, start=column):
                builder.store(vector, at(values[1], line, 0, side), align=1)

    return types.void(source, target), lower
