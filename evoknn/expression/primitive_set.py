"""A typed DEAP primitive set built from `Operator`s."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

from deap import gp

from ..common import check_distinct
from .arrays import Array, reads_arrays
from .features import BRACKET, EXPONENTS, NUMBERS, Feature, check_feature_operator
from .grammar import format_tree, parse_tree
from .nodes import Call, Constant, Node, Span, Variable, call
from .operators import Operator
from .trees import Nodes, Tree

# DEAP's generators pick uniformly among registered primitives, so registering nodes with many
# children would give huge trees. Those are made only when they are needed.
_REGISTERED_ARITIES = (2, 3, 4)


class _WatchedTypes(list[type]):
    """A node's argument types, which remember what they were last compared with."""

    compared_with: Any = None

    def __eq__(self, other: object) -> bool:
        self.compared_with = other
        return super().__eq__(other)


class _Primitives(list[Call]):
    """The registered primitives, plus nodes of any other arity for `gp.mutNodeReplacement`.

    That function collects `[p for p in primitives if p.args == node.args]`. We see from its first
    comparison which arity it wants, and append nodes of that arity if none is registered; or the
    bracket, in a set that reads brackets but makes none. All of DEAP's other functions find an
    ordinary list, so their trees stay small.
    """

    def __iter__(self) -> Iterator[Call]:
        first, *rest = registered = self[:]
        probe = Call(*first._call_arguments)
        probe.args = _WatchedTypes(probe.args)
        yield from (probe, *rest)
        wanted = probe.args.compared_with
        if wanted and all(node.args != wanted for node in registered):
            variadic = dict.fromkeys(node.operator for node in registered if node.operator.variadic)
            yield from (call(o, first.ret, len(wanted)) for o in (*variadic, BRACKET))


class ExpressionSet(gp.PrimitiveSetTyped):
    """Trees of type `kind` over named variables. `spans` say how constants of a type evolve.

    With an operator on features, a leaf may be a feature of the table's `columns`, which are names
    by position. `feature_operators` let such leaves be read and edited, but never made anew.
    `arrays` are the columns that steps and measures may read.
    """

    def __init__(
        self,
        kind: type,
        names: Sequence[str],
        operators: Iterable[Operator],
        spans: Iterable[Span],
        columns: Mapping[int, str] | None = None,
        feature_operators: Sequence[Operator] = (),
        arrays: Mapping[int, str] | None = None,
    ) -> None:
        super().__init__(type(self).__name__, [], kind)
        self.operators = check_operators(operators, kind)
        self.variables = [Variable(index, name, kind) for index, name in enumerate(names)]
        self.arguments, self.ins = list(names), [kind] * len(names)
        self.columns = {i: Variable(i, name, Feature) for i, name in (columns or {}).items()}
        self.arrays = {i: Variable(i, name, Array) for i, name in (arrays or {}).items()}
        self._by_name = {
            Array: {array.name: array for array in self.arrays.values()},
            kind: dict(zip(names, self.variables, strict=True)),
            Feature: {column.name: column for column in self.columns.values()},
        }
        self.shorthands: Mapping[str, Nodes] = {}  # names that are read as whole subtrees

        has_features = any(operator.returns is Feature for operator in self.operators)
        self.evolves_features = has_features and bool(self.columns)
        self.readable = (*self.operators, *feature_operators)
        usable = (o for o in self.readable if self.arrays or not reads_arrays(o))
        self._offered = (*usable, *[BRACKET] * self.evolves_features)
        self.readable += (BRACKET,) * (has_features or bool(feature_operators))
        self._spans = _spans_by_type(self._nodes(self.readable), kind, [*spans, NUMBERS, EXPONENTS])
        self._register(self._nodes(self._offered))

    def _nodes(self, operators: Iterable[Operator]) -> list[Call]:
        return [
            call(operator, self.ret, children)
            for operator in operators
            for children in (_REGISTERED_ARITIES if operator.variadic else [operator.arity])
        ]

    def _register(self, calls: Sequence[Call]) -> None:
        """Fill in the tables that DEAP's generators and mutations read."""
        for node in calls:
            self.primitives.setdefault(node.ret, _Primitives()).append(node)
        self.terminals[self.ret].extend(self.variables)
        if Feature in self._spans:
            self.terminals[Feature].extend(self.columns.values())
        if self.arrays:
            self.terminals[Array].extend(self.arrays.values())
            self.primitives[Array] = self.primitives[Array] or list(self.arrays.values())
        for kind, span in self._spans.items():
            self.terminals[kind].append(span.node)
            if not self.primitives[kind]:
                # DEAP's generators fail on a type with no primitive. Constants stand in for one.
                rng = random.Random(0)
                self.primitives[kind].extend(span.draw(rng) for _ in range(64))
        self.mapping.update({node.name: node for node in calls if node.ret is not Feature})
        self.mapping.update(self._by_name[self.ret])
        self.prims_count, self.terms_count = len(calls), len(self.variables) + len(self._spans)

    def result_type(self, operator: Operator) -> type:
        kind: type = operator.returns or self.ret
        return kind

    def variables_of(self, kind: type) -> Mapping[str, Variable]:
        return self._by_name.get(kind, {})

    def draw_constant(self, kind: type, rng: random.Random) -> Constant:
        return self._spans[kind].draw(rng)

    def calls(self, kind: type, children: int) -> list[Call]:
        """A node for each operator that returns `kind`. Variadic ones get `children` children."""
        return [call(o, self.ret, children) for o in self._offered if self.result_type(o) is kind]

    def parse(self, formula: str) -> Tree:
        """Parse a formula into a tree, or raise `FormulaError`.

        Parameters
        ----------
        formula : str
            Text that uses this set's variables and operators. A name that is not one word goes
            in double quotes.

        Returns
        -------
        deap.gp.PrimitiveTree

        Examples
        --------
        >>> from evoknn.distance import DistanceSet
        >>> tree = DistanceSet(["age", "blood sugar"]).parse('max(age, "blood sugar")')
        >>> [node.name for node in tree]
        ['max', 'age', 'blood sugar']
        """
        return parse_tree(formula, self)

    def format(self, tree: Nodes) -> str:
        """Write a tree as a formula that parses back to the same tree.

        Parameters
        ----------
        tree : deap.gp.PrimitiveTree
            A tree over this set's variables.

        Returns
        -------
        str

        Examples
        --------
        >>> from evoknn.distance import DistanceSet
        >>> pset = DistanceSet(["age", "height"])
        >>> pset.format(pset.parse("max(age,(height))"))
        'max(age, height)'
        """
        self.check(tree)
        return format_tree(tree)

    def check(self, tree: Nodes) -> None:
        """Raise an error unless `tree` is a tree whose variables are columns of this set."""
        if not (isinstance(tree, Sequence) and tree and isinstance(tree[0], Node)):
            raise TypeError(f"Expected a tree, not {tree!r:.60}; parse makes one from text.")
        for node in tree:
            if self.is_foreign(node):
                raise ValueError(
                    f"{node.name!r} is of a set with other columns; "
                    "carry a tree over with this set's parse and the other's format."
                )

    def is_foreign(self, node: Node) -> bool:
        if not isinstance(node, Variable):
            return False
        own = self.variables_of(node.ret).get(node.name)
        return own is None or own.index != node.index

    def _refuse_change(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"A {type(self).__name__} is fixed once made, since its trees run on numexpr: "
            "give it its names and operators=[..., Operator(name, template)] when you make it."
        )

    addPrimitive = addTerminal = addEphemeralConstant = addADF = renameArguments = _refuse_change


def check_operators(operators: Iterable[Operator], kind: type) -> tuple[Operator, ...]:
    """The operators of trees of type `kind`, as a tuple."""
    listed = tuple(operators) if isinstance(operators, Iterable) else ()
    if not listed or not all(isinstance(operator, Operator) for operator in listed):
        raise ValueError(f"operators must be a list of one or more Operators, not {operators!r}.")
    for operator in listed:
        check_feature_operator(operator)
    for result in dict.fromkeys(operator.returns or kind for operator in listed):
        check_distinct("operator", (o.name for o in listed if (o.returns or kind) is result))
    return listed


def _spans_by_type(calls: Sequence[Call], kind: type, given: Iterable[Span]) -> dict[type, Span]:
    """The `Span` for each type. But for `kind` and arrays, types have constants as leaves."""
    known = {span.kind: span for span in given}
    spans = {kind: known[kind]} if kind in known else {}
    spans |= {
        argument: argument.span
        if issubclass(argument, Constant)
        else known.get(argument, Span(argument.__name__, 0, 1, argument))
        for node in calls
        for argument in node.args
        if argument not in (kind, Array)
    }
    for node in calls:
        if node.ret not in (kind, Array, *spans):
            raise ValueError(f"{node.name} returns {node.ret.__name__}, which no operator takes.")
    if not any(node.ret is kind for node in calls):
        raise ValueError(f"No operator returns {kind.__name__}, the type of a whole tree.")
    return spans
