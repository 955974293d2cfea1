"""exp, log and sine for `Lanes`, accurate to a few ulps. numba has only scalar versions."""

import math
from typing import Any

from .lanes import (
    exponent,
    floor,
    fma,
    inlined,
    is_single,
    larger,
    nearest_integer,
    polynomial,
    smaller,
    spread,
    two_to,
    where,
)

# Each constant is a sum of parts, so that subtracting a multiple of it loses no precision.
_LN2 = (0.693359375, -2.1219444005469058e-4)
_HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
LARGEST_ANGLE = 1e9

# Taylor's series, the highest power first.
_EXP = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ARTANH = tuple(1 / n for n in range(21, 0, -2))
_SIN = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(17, 0, -2))
_COS = tuple((-1) ** (n // 2) / math.factorial(n) for n in range(16, -1, -2))
_SINGLE_EXP, _SINGLE_ARTANH = _EXP[-8:], _ARTANH[-5:]


@inlined
def exp(x: Any) -> Any:
    limit = 110.0 if is_single(x) else 750.0  # past which the result is 0 or infinite
    bounded = smaller(larger(x, -limit), limit)
    n = nearest_integer(bounded * (1 / math.log(2)))
    rest = fma(n, -_LN2[1], fma(n, -_LN2[0], bounded))
    half = floor(n * 0.5)  # 2**n may not fit in a float, so multiply by it in two halves
    series = polynomial(rest, _SINGLE_EXP) if is_single(x) else polynomial(rest, _EXP)
    result = series * two_to(half) * two_to(n - half)
    return where(x == x, result, x)


@inlined
def log(x: Any) -> Any:
    shift = where(x < 1.0, spread(60.0, x), -4.0)  # away from subnormal and largest floats
    normal = x * where(x < 1.0, spread(2.0**60, x), 2.0**-4)
    n = exponent(abs(normal) * math.sqrt(2))
    near_one = normal * two_to(0.0 - n)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    square = ratio * ratio
    series = polynomial(square, _SINGLE_ARTANH) if is_single(x) else polynomial(square, _ARTANH)
    rest = (ratio + ratio) * series
    result = where(x < math.inf, fma(n - shift, _LN2[0], fma(n - shift, _LN2[1], rest)), x)
    return where(x > 0.0, result, where(x == 0.0, spread(-math.inf, x), math.nan))


@inlined
def sine(x: Any, quarter_turns: float) -> Any:
    """sin(x + quarter_turns * pi / 2), for `x` up to `LARGEST_ANGLE`. 1 gives the cosine."""
    n = nearest_integer(x * (2 / math.pi))
    rest = fma(n, -_HALF_PI[2], fma(n, -_HALF_PI[1], fma(n, -_HALF_PI[0], x)))
    turns = (n + quarter_turns) * 0.25
    halves = (turns - floor(turns)) * 2.0
    square = rest * rest
    even, odd = rest * polynomial(square, _SIN), polynomial(square, _COS)
    return where(halves == floor(halves), even, odd) * fma(floor(halves), -2.0, 1.0)
