"""The formulas of each kind of model, as SymPy expressions."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import sympy

from ...distance.leaves import ABSOLUTE, Leaf
from ...distance.operators import Distance
from ...expression.arrays import is_measure
from ...expression.features import is_bracket, map_leaves
from ...expression.grammar import format_tree
from ...expression.nodes import Call, Node, Variable
from ...expression.trees import Nodes
from ...prototypes.model import PrototypeModel
from ..style import needing
from ..threshold import Threshold
from .translation import Expression, Translator


def expressions(source: Any) -> Any:
    """One expression for a tree; for a model, several in the shape of its `formulas_`."""
    if isinstance(source, list) and source and isinstance(source[0], Node):
        return _expression(source, {})
    model = needing(source, "model_", "formulas")
    if hasattr(model, "members"):
        return [_distances(member.distance, model.data.labels) for member in model.members]
    if hasattr(model, "regions"):
        return {rule: expressions(part) for rule, part in model.fitted.items()}
    if hasattr(model, "combiners"):
        return {label: _expression(part.unguarded, {}) for label, part in model.combiners.items()}
    return _distances(model, model.data.labels)


def condition(threshold: Threshold, labels: Any) -> Expression:
    """When the positive class is predicted, in a symbol for its probability."""
    return _symbol(f"p({labels[threshold.positive]})") >= sympy.Float(threshold.least)


def _distances(model: Any, labels: list[Any]) -> Any:
    trees = [model.tree] if isinstance(model, PrototypeModel) else model.trees
    found = [_expression(tree, model.pset.differences) for tree in trees]
    return dict(zip(labels, cycle(found), strict=False)) or found[0]


def _expression(tree: Nodes, differences: Mapping[str, Leaf]) -> Expression:
    translator = Translator()
    # In a combiner, a component is an operator that reads its score from the input `column`.
    operators = (node.operator for node in tree if isinstance(node, Call))
    inputs = {o.column: _symbol(o.name) for o in operators if hasattr(o, "column")}

    def value(leaf: Nodes, row: str) -> Expression:
        names = {node.index: node.name for node in leaf if isinstance(node, Variable)}
        return translator.tree(leaf, lambda index: _symbol(f"{names[index]}_{row}"))

    def as_input(leaf: Nodes) -> Nodes:
        root, index = leaf[0], max(inputs, default=0) + 1
        if tree[0].ret is Distance:
            kind = ABSOLUTE if is_bracket(root) else differences.get(root.name, ABSOLUTE)
            if is_measure(root) or kind.kernel is None:
                name = next(node.name for node in leaf if isinstance(node, Variable))
                cause = "has a function" if hasattr(kind, "code") else "holds an array in each row"
                raise ValueError(
                    f"Column {name!r} {cause}, so the leaf {format_tree(leaf)} "
                    "has no form in SymPy. to_latex and to_dot can write it."
                )
            inputs[index] = translator.kernel(kind.kernel, value(leaf, "a"), value(leaf, "b"))
        else:
            inputs[index] = value(leaf, "a") if is_bracket(root) else _symbol(root.name)
        return [Variable(index, "", root.ret)]

    return translator.tree(map_leaves(tree, as_input), inputs.__getitem__)


def _symbol(name: str) -> Expression:
    return sympy.Symbol(name, real=True)
