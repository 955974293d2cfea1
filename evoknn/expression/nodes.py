"""The nodes of a tree: constants, variables and operator calls, as picklable DEAP nodes."""

import json
import math
import random
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, ClassVar, TypeAlias

from deap import gp

from .operators import NAME, Bracket, Infix, Operator


def rounded(value: float) -> float:
    """Round to three significant digits, so that a short printed formula is exact."""
    return float(f"{value:.3g}")


def _quoted(name: str) -> str:
    return name if NAME.fullmatch(name) else json.dumps(name, ensure_ascii=False)


@dataclass(frozen=True)
class Span:
    """A type of constant and the range in which it evolves. With no `kind`, it is a new type."""

    name: str
    low: float
    high: float
    kind: type | None = None
    log: bool = False  # vary on a logarithmic scale and never below 0, as suits a weight
    whole: bool = False

    @property
    def node(self) -> type["Constant"]:
        return _constant_class(self)

    def draw(self, rng: random.Random) -> "Constant":
        if self.log:
            return self._rounded_node(self.low * (self.high / self.low) ** rng.random())
        return self._rounded_node(rng.uniform(self.low, self.high))

    def nudge(self, value: float, rng: random.Random) -> "Constant":
        if self.log:
            return self._rounded_node(value * math.exp(rng.gauss(0, 0.8)))
        return self._rounded_node(rng.gauss(value, (self.high - self.low) / 5))

    def _rounded_node(self, value: float) -> "Constant":
        if self.whole:
            value = round(value)
        elif self.log:
            value = rounded(value)
        else:  # fixed decimals: three significant digits would be too few for 1000 to 1004
            places = 2 - math.floor(math.log10(self.high - self.low or 1))
            value = round(value, 0 if self.kind is bool else places) + 0.0  # never -0.0
        return self.node(min(max(value, self.low), self.high))


class Constant(gp.Terminal):
    """A number in a tree. Each `Span` has a subclass, which is a DEAP ephemeral constant."""

    span: ClassVar[Span]
    args: ClassVar[tuple[type, ...]] = ()
    arity = 0  # DEAP's is a property, which every walk over a tree would pay for
    conv_fct = repr

    def __init__(self, value: float | None = None) -> None:
        # DEAP's operators give no value, and expect a draw from the global generator.
        self.value: float = (
            self.span.draw(random.Random(random.random())).value if value is None else float(value)
        )
        self.key: Hashable = self.value

    def format(self) -> str:
        return repr(self.value).removesuffix(".0")

    def __repr__(self) -> str:
        return self.format()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_constant, (self.span, self.value)


@cache
def _constant_class(span: Span) -> type[Constant]:
    # Bypass MetaEphemeral's constructor: it takes no base class, and its classes pickle badly.
    node: Any = type.__new__(gp.MetaEphemeral, span.name, (Constant,), {"span": span})
    node.name, node.ret = span.name, span.kind or node
    return node  # type: ignore[no-any-return]


def _unpickle_constant(span: Span, value: float) -> Constant:
    return span.node(value)


class Variable(gp.Terminal):
    """A leaf that reads input column `index`. `name` is what formulas call it."""

    arity = 0

    def __init__(self, index: int, name: str, kind: type) -> None:
        super().__init__(name, True, kind)
        self.index = index
        self.key: Hashable = (index,)

    def format(self) -> str:
        return _quoted(self.name)

    def __repr__(self) -> str:
        return self.format()


class Call(gp.Primitive):
    """An inner node: an operator with a fixed number of arguments. Make one with `call`."""

    def __init__(self, operator: Operator, kind: type, children: int) -> None:
        constants = [
            Span(f"{operator.name}.{name}", low, high, log=whole and low > 0, whole=whole).node
            for name, (low, high) in operator.constants.items()
            for whole in [name in operator.whole]
        ]
        returns = operator.returns or kind
        takes = operator.takes or [returns if operator.variadic else kind] * children
        super().__init__(operator.name, [*takes, *constants], returns)
        self.operator = operator
        self.key: Hashable = (operator.name, *operator.kernel, children)
        self.steps_after = operator.returning(returns).steps_after
        self._call_arguments = (operator, kind, children)

    def format(self, *arguments: str) -> str:
        if isinstance(self.operator, Infix):
            left, right = arguments
            left = f"({left})" if self.has_negative_base(left) else left
            return f"({left} {self.name} {right})"
        if isinstance(self.operator, Bracket):
            return f"[{arguments[0]}]"
        return f"{_quoted(self.name)}({', '.join(arguments)})"

    def has_negative_base(self, left: str) -> bool:
        """Whether `left` needs parentheses for its sign: `-2 ** 2` would read as -4."""
        return self.name == "**" and left.startswith("-")

    def __repr__(self) -> str:
        return f"{self.name}/{self.arity}"

    def __reduce__(self) -> tuple[Any, ...]:
        return call, self._call_arguments


@lru_cache(maxsize=4096)
def call(operator: Operator, kind: type, children: int) -> Call:
    """The node for `operator` in trees of type `kind`. Only variadic ones use `children`."""
    return Call(operator, kind, children if operator.variadic else operator.arity)


Node: TypeAlias = Call | Variable | Constant
