"""What the three languages share: a prototype model as a few inputs, tables and assignments.

Code must round as the model does, or a user's `floor` or comparison could fall on the other side.
So SymPy is kept from rearranging anything here.
"""

import ast
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import sympy
from sympy.printing.codeprinter import CodePrinter

from ...expression.features import LARGEST, is_bracket, map_leaves
from ...expression.kernels import Kernel
from ...expression.nodes import Variable
from ...expression.trees import Nodes
from ...prototypes.model import PrototypeModel
from ...version import __version__
from ..threshold import Threshold
from ..units import Units, units_in_words
from .translation import MATHEMATICS, Expression, Translator

_MODULO = Kernel("{0} - floor({0} / {1}) * {1}", 2)  # as numexpr computes `%`
_INDICATOR = Kernel("where({0} == {1}, 1, 0)", 2)
_COMPARISONS = "Lt", "LtE", "Gt", "GtE", "Eq", "NotEq"
_AS_IN_SYMPY = "BitAnd", "BitOr", "abs", "UAdd"
_NAMES_IN_C = {"Div": "divide", "Pow": "pow"}
IN_DAYS = "in days; a date counts from 1970-01-01 UTC"


class Input(NamedTuple):
    """A column that the formula reads. It has either a `fill` or `categories`."""

    name: str
    fill: float
    categories: list[Any] | None  # by code; None among them is the missing one
    is_time: bool  # whether its numbers are days


class Prototype(NamedTuple):
    code: int  # of its class
    strength: float
    values: list[float]  # by input; a category's code


class Plan:
    """A model laid out for code. `a0`, `a1`, ... are the row's inputs, and `b0`, ... a prototype's.

    The `steps` give values to further symbols in turn, and then `distance` can be computed.
    """

    def __init__(self, model: PrototypeModel, threshold: Threshold | None, units: Units) -> None:
        self.threshold, self.units, self.names = threshold, units, model.encoding.names
        self.labels = list(map(_plain, pd.Index(np.asarray(model.data.classes))))
        self.formula = model.pset.format(model.tree)
        self.marks = list(model.encoding.marks)
        self.inputs = [_input(model, place) for place in model.columns]
        tables = model.codes, model.strengths, model.rows[:, model.columns]
        self.prototypes = list(map(Prototype, *(table.tolist() for table in tables)))
        translator = Stepwise(model)
        self.distance, self.steps = translator.distance(), translator.steps

    def sums(self) -> list[list[int]]:
        """Each class's prototypes, in the order in which the model adds up their shares.

        NumPy's `reduceat` adds the first one last, and the order can decide a tie.
        """
        places: list[list[int]] = [[] for _ in self.labels]
        for place, prototype in enumerate(self.prototypes):
            places[prototype.code].append(place)
        return [[*rest, first] for first, *rest in places]

    def refuse_nul(self, language: str) -> None:
        categories = [value for column in self.inputs for value in column.categories or ()]
        for text in (
            *self.labels,
            *(column.name for column in self.inputs),
            *categories,
            *self.marks,
        ):
            if "\0" in str(text):
                raise ValueError(
                    f"{language} cannot hold the NUL character in {text!r}: rename it."
                )

    def introduction(self, usage: str, prefix: str) -> str:
        """The opening comment. Odd names are escaped, so none can end or extend its line."""
        paragraphs = [
            f"A prototype model, written by evoknn {__version__}.",
            usage,
            "Each prototype pulls a row with strength * exp(-distance), and a class's probability "
            "is its prototypes' share of the total pull. In the distance, a0, a1, ... are the "
            "row's values and b0, b1, ... the prototype's. A column's categories are numbered "
            "from 0, and any other is -1.",
        ]
        text = "\n\n".join(textwrap.fill(" ".join(part.split()), 96) for part in paragraphs)
        # Each of these ends with a full stop, and so never with a backslash.
        facts = [f"The distance is {self.formula}.", units_in_words(self.units)]
        if self.threshold:
            facts.append(self.threshold.in_words(list(map(repr, self.labels))))
        for fact in filter(None, facts):
            text += f"\n\n{fact.encode('ascii', 'backslashreplace').decode()}"
        return "\n".join((prefix + line).rstrip() for line in text.splitlines())


def _input(model: PrototypeModel, place: int) -> Input:
    encoding, categories = model.encoding, model.encoding.categories.get(place)
    known = None if categories is None else [None if pd.isna(c) else _plain(c) for c in categories]
    name = encoding.source_of(encoding.names[place])
    return Input(name, float(model.fills[place]), known, place in encoding.times)


def _plain(value: Any) -> Any:
    """A label or category as a built-in number, or else as its text."""
    value = value.item() if hasattr(value, "item") else value
    is_number = type(value) in (bool, int, float) and abs(value) != math.inf
    return value if is_number else str(value)


class Stepwise(Translator):
    """Leaves sums, products and conditions to SymPy's printers, and names all else as C does.

    Languages differ on `1 / 0` or `log(0)`, so each spells such functions out for itself. Their
    arguments are steps of their own, which that spelling can repeat.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self._symbols: dict[Expression, Expression] = {}

    @property
    def steps(self) -> list[tuple[Expression, Expression]]:
        return [(symbol, value) for value, symbol in self._symbols.items()]

    def distance(self) -> Expression:
        leaves: list[Expression] = []

        def as_input(leaf: Nodes) -> Nodes:
            leaves.append(self._named(self._difference(leaf)))
            return [Variable(len(leaves) - 1, "", leaf[0].ret)]

        return self.tree(map_leaves(self.model.tree, as_input), leaves.__getitem__)

    def _difference(self, leaf: Nodes) -> Expression:
        if is_bracket(root := leaf[0]):
            return self.apply("abs", self.apply("Sub", *(self._feature(leaf, r) for r in "ab")))
        kernel = self.model.pset.differences[root.name].kernel
        assert kernel is not None
        return self.kernel(kernel, *(self._column(root.index, row) for row in "ab"))

    def _feature(self, leaf: Nodes, row: str) -> Expression:
        value = self.tree(leaf, lambda index: self._column(index, row))
        if all(isinstance(node, Variable) for node in leaf[1:]):
            return value
        return self._named(self.apply("tame", value, self.number(LARGEST)))

    def _column(self, index: int, row: str) -> Expression:
        model = self.model
        if index in model.columns:
            return sympy.Symbol(f"{row}{model.columns.index(index)}")
        place, code = model.encoding.indicators[model.pset.features[index]]
        return self.kernel(_INDICATOR, self._column(place, row), self.number(code))

    def _named(self, value: Expression) -> Expression:
        if value.is_Atom:
            return value
        return self._symbols.setdefault(value, sympy.Symbol(f"t{len(self._symbols)}"))

    def number(self, value: float) -> Expression:
        return sympy.Float(float(value))

    def kernel(self, kernel: Kernel, *inputs: Expression) -> Expression:
        once = [kernel.source.count(f"{{{place}}}") == 1 for place in range(len(inputs))]
        inputs = tuple(x if one else self._named(x) for x, one in zip(inputs, once, strict=True))
        return super().kernel(kernel, *inputs)

    def part(self, node: ast.expr, inputs: Sequence[Expression]) -> Expression:
        match node:
            case ast.BinOp(left, ast.Div(), right) if _is_fixed(right) and not _is_fixed(left):
                # numexpr multiplies by the reciprocal, which can round differently.
                reciprocal = self.apply("Div", self.number(1), self.part(right, inputs))
                return self.apply("Mult", self.part(left, inputs), reciprocal)
        return super().part(node, inputs)

    def apply(self, name: str, *arguments: Expression) -> Expression:
        first, last = arguments[0], arguments[-1]
        match name:
            case "Add":
                return sympy.Add(*sympy.Add.make_args(first), last, evaluate=False)
            case "Sub":
                return self.apply("Add", first, self.apply("USub", last))
            case "Mult":
                return sympy.Mul(first, last, evaluate=False)
            case "USub":
                return -first if first.is_Number else sympy.Mul(-1, first, evaluate=False)
            case "Mod":
                return self.kernel(_MODULO, *arguments)
            case "Invert":  # where x is NaN, "not x < 1" is not "x >= 1"
                return sympy.Not(first, evaluate=first.is_Atom)
            case "where":
                return sympy.Piecewise((arguments[1], first), (last, True), evaluate=first.is_Atom)
            case "floor" if first.is_Number:
                return self.number(math.floor(first))
        if name in _AS_IN_SYMPY:
            return MATHEMATICS[name](*arguments)
        if name in _COMPARISONS:
            is_settled = first.is_Number and last.is_Number
            return MATHEMATICS[name](*map(self._named, arguments), evaluate=is_settled)
        function = sympy.Function(_NAMES_IN_C.get(name, name.replace("arc", "a")))
        return function(*map(self._named, arguments))


def _is_fixed(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Set) for part in ast.walk(node))


class InOrder(CodePrinter):
    """A printer that keeps the order of operations, and every digit."""

    def __init__(self) -> None:
        super().__init__({"order": "none"})
        self.called: set[str] = set()

    def text(self, expression: Expression) -> str:
        return " ".join(self._print(expression).split()).replace("( ", "(").replace(" )", ")")

    def assignments(self, plan: Plan, form: str) -> list[str]:
        return [form.format(symbol, self.text(value)) for symbol, value in plan.steps]

    def call(self, name: str, arguments: list[str]) -> str:
        """One of the functions that `Stepwise` names. Its arguments are symbols or numbers."""
        raise NotImplementedError

    def invoke(self, name: str, *arguments: str) -> str:
        """A plain call, which is noted so that the code can define the function if it must."""
        self.called.add(name)
        return f"{name}({', '.join(arguments)})"

    def number(self, value: float) -> str:
        return repr(value)

    def _print_Or(self, either: Expression) -> str:
        parts = (f"({self._print(part)})" for part in either.args)  # or C's compilers would warn
        return f" {self._operators['or']} ".join(parts)

    def _print_Float(self, value: Expression) -> str:
        return self.number(float(value))

    def _print_Mul(self, product: Expression) -> str:
        level = sympy.printing.precedence.PRECEDENCE["Mul"]
        factors = [self.parenthesize(factor, level) for factor in product.args]
        return f"-{factors[1]}" if product.args[0] is sympy.S.NegativeOne else " * ".join(factors)

    def _print_Function(self, call: Expression) -> str:
        arguments = list(map(self._print, call.args))
        if call.name == "divide" and call.args[1].is_Number and not call.args[1].is_zero:
            return f"({' / '.join(arguments)})"
        return self.call(call.name, arguments)


def lines(parts: Iterable[str], indent: int) -> str:
    return "\n".join(" " * indent + part for part in parts)
