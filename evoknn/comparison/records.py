"""What a comparison keeps of a fitted model: its size, history, formulas and leaves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ..combiner.model import CompositeModel
from ..estimators.base import Estimator
from ..expression.feature_algebra import simplify_feature
from ..expression.features import columns_of, is_bracket, is_leaf, is_leaf_root, pieces
from ..expression.grammar import format_tree
from ..expression.nodes import Constant, Node, Variable
from ..expression.trees import Nodes
from ..forest.model import ForestModel, Member
from ..regions import RegionalModel

Records = list[dict[str, Any]]
_Use = tuple[str, str]  # "leaf" or "column", and its name


def learner_of(model: Any) -> Any:
    """The estimator at the end of any pipelines and searches."""
    if isinstance(model, Pipeline):
        return learner_of(model[-1])
    return learner_of(model.best_estimator_) if hasattr(model, "best_estimator_") else model


def records_of(learner: Any) -> dict[str, Records]:
    """One fit's rows for each frame of `Results`. Another library's `history_` may be anything."""
    history: Any = getattr(learner, "history_", None)
    is_logbook = isinstance(history, list) and all(isinstance(r, Mapping) for r in history)
    is_ours = isinstance(learner, Estimator) and hasattr(learner, "model_")
    weights: dict[_Use, float] = defaultdict(float)
    for weight, uses in _parts(learner) if is_ours else ():
        for use in uses:
            weights[use] += weight
    return {
        "histories": list(history) if is_logbook else [],
        "formulas": list(_formulas(learner)),
        "leaves": [{"kind": k, "name": n, "weight": w} for (k, n), w in sorted(weights.items())],
    }


def _formulas(learner: Any) -> Iterator[dict[str, Any]]:
    if isinstance(model := getattr(learner, "model_", None), RegionalModel):
        for region, part in model.fitted.items():
            yield from ({"region": region, **row} for row in _formulas(part))
    else:
        yield from _unnested(getattr(learner, "formulas_", None))


def _unnested(formulas: Any) -> Iterator[dict[str, Any]]:
    """`formulas_` is a text, a dict of them by class, or a list of either by member."""
    if isinstance(formulas, str):
        yield {"formula": formulas}
    elif isinstance(formulas, Mapping):
        for label, inner in formulas.items():
            yield from ({"label": label, **row} for row in _unnested(inner))
    elif isinstance(formulas, list):
        for member, inner in enumerate(formulas):
            yield from ({"member": member, **row} for row in _unnested(inner))


def _parts(learner: Estimator) -> Iterator[tuple[float, set[_Use]]]:
    """The weight of each part of a model, and what it uses. Only a forest has several parts."""
    model, encoding = learner.model_, learner.encoding_
    # An indicator, such as `colour=red`, comes after the columns and stands for one of them.
    names = [*encoding.names, *(encoding.names[p] for p, _ in encoding.indicators.values())]
    if isinstance(model, CompositeModel):  # its components may read any column, so it lists none
        leaves = [p for c in model.combiners.values() for p in pieces(c.tree) if is_leaf_root(p[0])]
        yield 1.0, {("leaf", name) for name in [*model.used, *map(_shape, leaves)]}
    elif isinstance(model, ForestModel):
        for share, member in zip(model.shares.tolist(), model.members, strict=True):
            if share:
                yield share, _of_member(member, names)
    elif not isinstance(model, RegionalModel):
        trees = [panel.tree for panel in model.panels()]
        columns = {("column", names[place]) for tree in trees for place in columns_of(tree)}
        yield 1.0, columns | {("leaf", _shape(leaf)) for tree in trees for leaf in _leaves(tree)}


def _of_member(member: Member, names: list[str]) -> set[_Use]:
    """Each member has axes of its own, so their numbers mean nothing to another."""
    view, uses = member.view, set()
    sources = [[place] for place in view.columns]
    sources += [view.standardiser.columns[np.flatnonzero(axis)].tolist() for axis in view.axes.T]
    for leaf in (leaf for tree in member.distance.trees for leaf in _leaves(tree)):
        uses.add(("leaf", _shape(leaf, first_axis=len(view.columns))))
        uses |= {("column", names[place]) for seen in columns_of(leaf) for place in sources[seen]}
    return uses


def _leaves(tree: Nodes) -> Iterator[Nodes]:
    """Each feature is in its simplest form, so that `[b * a]` is `[a * b]`."""
    for leaf in filter(is_leaf, pieces(tree)):
        if not is_bracket(leaf[0]):
            yield leaf
        elif columns_of(feature := simplify_feature(leaf[1:], as_leaf=True)):
            yield [leaf[0], *feature]


def _shape(leaf: Nodes, first_axis: float = np.inf) -> str:
    """A leaf's text with `_` for each constant, since no two fits tune one alike."""

    def blanked(node: Node) -> Node:
        if isinstance(node, Constant):
            return Variable(0, "_", node.ret)
        is_axis = isinstance(node, Variable) and node.index >= first_axis
        return Variable(0, "axis", node.ret) if is_axis else node

    nodes = list(map(blanked, leaf))
    return format_tree(nodes) if len(nodes) > 1 else str(nodes[0].name)  # a column needs no quotes
