"""Operators, each defined once by a template from which both engines compute it, or a function."""

import math
import re
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import copy
from functools import lru_cache
from itertools import product
from typing import Any, NoReturn, Self

import numpy as np

from ..common import Floats
from .functions import FunctionKernel, UserFunction, count_arguments, name_of
from .kernels import Kernel, Load
from .template import placeholders, refuse, translate

NAME = re.compile(r"[^\W\d]\w*")
MAX_INPUTS = 30


class Operator:
    """An inner node of a tree, defined by a numexpr template or by a NumPy function.

    It is tried on a few inputs at once, so that a mistake shows before a long run.

    Parameters
    ----------
    name : str
        What formulas call it: one word, such as `"soft_or"`.
    template : str
        A numexpr expression, in which `{0}`, `{1}`, ... are the children.
    function : callable, default=None
        In place of a template. It takes an array for each child and then for each constant, all of
        one shape, and works element by element. NaN or a negative distance from it is an error.
    constants : dict, default=None
        For each named placeholder, such as `{c}`, the range `(low, high)` in which it evolves.
        Formulas list the constants after the children.
    takes : list of type, default=None
        The type of each child. By default, the type of a whole tree.
    returns : type, default=None
        The type of the result. By default, the type of a whole tree.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Operator
    >>> cap = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)})
    >>> model = KMeanClassifier(k=1, distance="cap(x0, 2)", operators=[cap])
    >>> model.fit([[0], [1], [8], [9]], list("aabb")).pairwise([[0]], [[1], [9]]).ravel().tolist()
    [1.0, 2.0]
    >>> import numpy as np
    >>> soft = Operator("soft", function=np.logaddexp)
    """

    variadic = False
    whole: Collection[str] = ()  # the constants that are whole numbers
    code: UserFunction | None = None  # its function, if it has no template

    def __init__(
        self,
        name: str,
        template: str = "",
        *,
        function: Callable[..., Any] | None = None,
        constants: Mapping[str, tuple[float, float]] | None = None,
        takes: Sequence[type] | None = None,
        returns: type | None = None,
    ) -> None:
        self.name = check_name(name)
        self.template = template
        self.constants = {key: _check_range(key, pair) for key, pair in (constants or {}).items()}
        if function is None:
            self.arity = _count_children(template, self.constants)
        elif template:
            raise TypeError(f"{name}: give a template or a function, and not both.")
        else:
            self.code = UserFunction(function, name)
            self.arity = _count_taken(name, function, takes, self.constants)
        self.takes = _child_types(name, takes, self.arity)
        if returns is not None and not isinstance(returns, type):
            raise TypeError(f"{name}: returns must be a type, not {returns!r}.")
        self.returns = returns
        fields = [*map(str, range(self.arity)), *self.constants]
        self.kernel = (
            FunctionKernel(self.code, len(fields), self.arity)
            if self.code
            else Kernel(translate(template, fields), len(fields))
        )
        self._check_finite()

    def returning(self, kind: type) -> Self:
        """As it runs where it gives this type. A function that gives a distance is held to that."""
        if not (self.code and getattr(kind, "is_never_negative", False)):
            return self
        other = copy(self)
        other.kernel = FunctionKernel(self.code, self.kernel.arity, self.arity, True)
        return other

    def steps_after(self, done: int, total: int) -> Sequence[Load | Kernel]:
        """The steps to run when `done` of a node's `total` arguments have been computed."""
        return [self.kernel] if done == total else []

    def _check_finite(self) -> None:
        """Refuse it unless it is finite at all 0s and all 1s; warn of other test inputs."""
        count, is_made_finite = self.arity, getattr(self.returns, "is_made_finite", False)
        if self.code and is_made_finite:  # the range of its columns is not known yet
            return
        uniform = [[0.0] * count, [1.0] * count]
        mixed = [
            [one if place == child else others for place in range(count)]
            for child, (one, others) in product(range(count), [(0.0, 1.0), (1.0, 0.0), (0.5, 20.0)])
        ]
        ranges = np.array(list(self.constants.values())).reshape(-1, 2)
        settings = [ranges[:, 0], ranges.mean(axis=1), ranges[:, 1]]
        cases = np.array([[*case, *setting] for case in uniform + mixed for setting in settings])
        if self.code:
            results, alone = self.kernel(*cases.T), [self.kernel(*case) for case in cases]
            if not np.allclose(results, alone):
                self._refuse("its result for one element depends on the others.")
        else:
            results = try_kernel(self.template, self.kernel, *cases.T)
        faults = np.flatnonzero(~np.isfinite(results))
        if not faults.size or is_made_finite:
            return
        arguments = ", ".join(f"{value:g}" for value in cases[faults[0]])
        fault = f"{self.name}({arguments}) gives {results[faults[0]]}"
        if faults[0] < len(uniform) * len(settings):
            self._refuse(f"{fault}; guard it with where(...) or by adding 1e-12.")
        warnings.warn(f"{fault}; a tree that yields NaN gets the worst fitness.", stacklevel=3)

    def _refuse(self, reason: str) -> NoReturn:
        if self.code:
            raise ValueError(f"Bad function for {self.name}: {reason}")
        refuse(self.template, reason)

    def __eq__(self, other: object) -> bool:
        return self is other or (type(self) is type(other) and vars(self) == vars(other))

    def __hash__(self) -> int:
        return hash((self.name, self.template))

    def __repr__(self) -> str:
        options = {"constants": self.constants, "takes": self.takes, "returns": self.returns}
        given = "".join(f", {key}={value!r}" for key, value in options.items() if value)
        body = f"function={name_of(self.code.function)}" if self.code else repr(self.template)
        return f"Operator({self.name!r}, {body}{given})"


class Infix(Operator):
    """A built-in operator that formulas write between its two arguments. Its name is its symbol."""

    def __init__(
        self,
        symbol: str,
        template: str,
        takes: Sequence[type] | None = None,
        returns: type | None = None,
    ) -> None:
        super().__init__("infix", template, takes=takes, returns=returns)
        self.name = symbol

    def __repr__(self) -> str:
        return f"<operator {self.name}>"


class CodeOperator(Operator):
    """An operator within a leaf, which no engine runs, so it has no template to try."""

    def __init__(
        self,
        name: str,
        takes: Sequence[type],
        constants: Mapping[str, tuple[float, float]] | None = None,
        returns: type | None = None,
    ) -> None:
        self.name, self.template, self.kernel = name, "{0}", Kernel("{0}", 1)
        self.constants = {key: _check_range(key, pair) for key, pair in (constants or {}).items()}
        self.arity, self.takes, self.returns = len(takes), tuple(takes), returns

    def __repr__(self) -> str:
        return f"<operator {self.name}>"


class LeafRoot(CodeOperator):
    """An operator whose subtree is one leaf. Its arguments are read from each row on its own."""


class Bracket(LeafRoot):
    """The square brackets that make a leaf of an expression of the type `inner`."""

    def __init__(self, inner: type) -> None:
        super().__init__("[", [inner])

    def __repr__(self) -> str:
        return "<operator [ ]>"


class Reduction(Operator):
    """A built-in operator of any number of children: `finish(join(term(child), ...))`.

    `finish` may use the number of children, `{n}`. With one child, the node is that child.
    """

    variadic = True
    WIDTH = 16  # children joined by one kernel; this limits its inputs and the arrays in memory

    def __init__(
        self,
        name: str,
        *,
        term: str = "{0}",
        join: str,
        finish: str = "{0}",
        returns: type | None = None,
    ) -> None:
        self.term, self.join, self.finish = term, join, finish
        of_two = _reduction_kernel(term, join, finish, 2, 2, has_partial=False)
        super().__init__(name, of_two.source, returns=returns)

    def steps_after(self, done: int, total: int) -> Sequence[Load | Kernel]:
        if total == 1 or (done < total and done % self.WIDTH):
            return []
        finish = self.finish if done == total else "{0}"
        count = (done - 1) % self.WIDTH + 1
        return [
            _reduction_kernel(
                self.term, self.join, finish, count, total, has_partial=done > self.WIDTH
            )
        ]

    def __repr__(self) -> str:
        return f"<operator {self.name}>"


@lru_cache(maxsize=4096)
def _reduction_kernel(
    term: str, join: str, finish: str, count: int, total: int, has_partial: bool
) -> Kernel:
    """A kernel that joins `count` children. If `has_partial`, `{0}` is the result so far."""
    joined = "{0}" if has_partial else term
    for index in range(1, has_partial + count):
        joined = join.format(joined, term.format(f"{{{index}}}"))
    return Kernel(finish.format(joined, n=float(total)), has_partial + count)


def check_name(name: str) -> str:
    if not isinstance(name, str) or not NAME.fullmatch(name):
        raise ValueError(f"An operator's name is a word such as 'soft_or', not {name!r}.")
    return name


def try_kernel(template: str, kernel: Kernel, *inputs: Floats) -> Floats:
    """Run a template's kernel, turning any failure into an error that quotes the template."""
    try:
        with np.errstate(all="ignore"):
            result = kernel(*inputs)
    except (ArithmeticError, TypeError, ValueError, NotImplementedError, RuntimeError) as error:
        refuse(template, f"numexpr cannot run it ({type(error).__name__}: {error}).")
    if result.dtype != np.float64:
        refuse(template, f"it gives {result.dtype} values, not real numbers.")
    return result


def _check_range(name: str, pair: tuple[float, float]) -> tuple[float, float]:
    try:
        low, high = map(float, pair)
    except (TypeError, ValueError):
        low = high = math.nan
    if not (-math.inf < low <= high < math.inf and NAME.fullmatch(str(name))):
        raise ValueError(
            f"A constant is a name with a finite range, as in {{'c': (0.1, 5)}}, "
            f"not {{{name!r}: {pair!r}}}."
        )
    return low, high


def _count_children(template: str, constants: Mapping[str, object]) -> int:
    fields = placeholders(template)
    children = {field for field in fields if field.isdecimal()}
    if "" in fields or not children:
        refuse(template, "it must number its children {0}, {1}, ...")
    if named := sorted(fields - children - set(constants)):
        refuse(template, f"{{{named[0]}}} needs a range, as in constants={{{named[0]!r}: (0, 1)}}.")
    if len(fields) > MAX_INPUTS:
        refuse(template, f"it has more than {MAX_INPUTS} placeholders.")
    return len(children)


def _count_taken(
    name: str, function: Callable[..., Any], takes: object, constants: Collection[str]
) -> int:
    """The number of children of an operator that is a function."""
    if isinstance(takes, Sequence):
        count = len(takes)
    else:
        count = count_arguments(function, constants) - len(constants)
    if not 1 <= count <= MAX_INPUTS - len(constants):
        raise ValueError(
            f"{name}: its function must take 1 to {MAX_INPUTS} arrays, the children and then the "
            "constants. If it takes any number, list the children's types in takes."
        )
    return count


def _child_types(name: str, takes: Sequence[type] | None, arity: int) -> tuple[type, ...] | None:
    if takes is None:
        return None
    if not isinstance(takes, Sequence) or not all(isinstance(kind, type) for kind in takes):
        raise TypeError(f"{name}: takes must be a list of types, not {takes!r}.")
    if len(takes) != arity:
        raise ValueError(f"{name}: takes has {len(takes)} type(s) for {arity} children.")
    return tuple(takes)
