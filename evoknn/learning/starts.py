"""Where a search begins: a mean of the columns, tuned, and cut to ever fewer of them."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from random import Random

import numpy as np

from .. import settings
from ..common import Integers
from ..distance.leaves import column_of
from ..distance.operators import MEAN, RMS
from ..expression.operators import Operator
from ..expression.trees import Nodes
from ..views import Standardiser, relevance
from .edits import Edits
from .formula import Formula, tunable_powers
from .leaf_pool import first_leaves
from .objective import Objective
from .tuning import tuned

_RANDOM_STARTS = 50


def starts(
    objective: Objective, per_class: bool | str, rng: Random, every_size: bool = True
) -> Iterator[Formula]:
    """Yield formulas one by one, so that a fit can stop at any of them.

    Unless `every_size` is wanted, each cut halves the formula.
    """
    pset, data, rule = objective.pset, objective.data, objective.rule
    count = _factor_count(objective, per_class)
    if not (powers := start_powers(pset.operators)):
        yield from random_starts(objective, per_class, rng)
        return

    if pset.arrays:  # choosing leaves takes a while, and the time may run out first
        yield Formula.of_columns(powers[0], pset, objective.informative, count, rule)
    measured, needed = first_leaves(objective, rng)

    def terms_of(columns: Integers) -> list[Nodes]:
        """The columns as they are; but a signal or a vector by the leaves that were chosen."""
        read = {*map(column_of, measured), *data.signals} if measured else ()
        plain = [[pset.variables[column]] for column in columns if column not in read]
        return [*plain, *measured]

    def line(choices: Sequence[Integers]) -> Iterator[Formula]:
        terms = list(map(terms_of, choices))
        for own in [[each] for each in terms] if every_size else [terms]:
            yield from _tuned_and_cut(objective, own, powers, count, per_class is True, every_size)

    limit, useful, width = objective.max_size, objective.informative, objective.choices.columns
    choices = [useful[useful < width]] * bool(useful[0] < width <= useful[-1]) + [useful]
    # Of the many ways to choose a few columns, some score well by chance, and other rows would give
    # other winners. These two choices are steadier, so the cuts must beat them by more than that.
    if measured and len(terms_of(needed)) < len(terms_of(useful)):
        steady, chance = needed, float(settings.LEAF_OPTIMISM)
    elif limit and limit < len(choices[0]) and (steady := _lasso_columns(objective, limit)).size:
        chance = math.log(math.comb(len(choices[0]), limit))
    else:
        yield from line(choices)
        return
    first: list[Formula] = []
    for formula in line([steady]):
        first.append(formula)
        yield formula
    cuts = list(line(choices))
    if min(map(objective.nats, cuts)) < min(map(objective.nats, first)) - chance:
        yield from cuts


def plain_starts(objective: Objective, per_class: bool | str, rng: Random) -> Iterator[Formula]:
    """The even means of the columns."""
    pset, count = objective.pset, _factor_count(objective, per_class)
    for power in start_powers(pset.operators) or [MEAN]:
        formula = Formula.of_columns(power, pset, objective.informative, count, objective.rule)
        yield objective.with_best_k(formula)


def random_starts(objective: Objective, per_class: bool | str, rng: Random) -> Iterator[Formula]:
    edits, factors = Edits(objective.pset), np.ones(_factor_count(objective, per_class))
    powers = tunable_powers(objective.pset.operators)
    for _ in range(_RANDOM_STARTS):
        tree = edits.grow(rng)
        yield Formula.of_shapes([tree], factors, rng.choice(objective.rule.choices()), powers)


STARTS = {"tuned": starts, "plain": plain_starts, "random": random_starts}


def _factor_count(objective: Objective, per_class: bool | str) -> int:
    return objective.data.n_outputs if per_class and objective.rule.has_class_trees else 1


def _tuned_and_cut(
    objective: Objective,
    choices: Sequence[Sequence[Nodes]],
    powers: Sequence[Operator],
    count: int,
    parts_classes: bool,
    every_size: bool,
) -> Iterator[Formula]:
    """The mean of each choice of leaves; the best of those tuned; and then ever shorter."""
    pset, data, rule = objective.pset, objective.data, objective.rule

    def unlimited(formula: Formula) -> float:
        return objective.loss(formula) + objective.length(formula)

    has_weights, plain = bool(tunable_powers(pset.operators)), list[Formula]()
    merits = relevance(*objective.index.predictors, data.strata, data.weights)
    merits[[not kind.kernel for kind in pset.differences.values()]] = (
        merits.max()
    )  # codes tell nothing
    for terms, power in product(choices, powers):
        columns, first = list(map(column_of, terms)), plain[0].rule if plain else rule
        formula = Formula(power, terms, np.ones((1, len(terms))), np.ones(count), first)
        formula = formula.with_weights(merits[None, columns]) if has_weights else formula
        plain.append(formula if plain else objective.with_best_k(formula))
        yield plain[-1]
    formula = min(plain, key=unlimited)
    if has_weights:
        lines = count if parts_classes else 1
        formula = replace(formula, weights=formula.weights.repeat(lines, axis=0))
        yield (formula := objective.with_best_k(tuned(objective, formula, settings.START_STEPS)))

    best, limit = formula, objective.max_size or math.inf
    while data.signals and (fewer_columns := _without_lightest_columns(formula)):
        formula = (
            tuned(objective, fewer_columns, settings.CHILD_STEPS) if has_weights else fewer_columns
        )
        best = min(best, formula, key=unlimited)
        yield formula
    formula = best
    while (size := len(formula.terms)) > 1:
        fewer = _fewer(size)
        formula = formula.heaviest(fewer if every_size else size // 2)
        if every_size and fewer <= min(settings.SHORT, limit):  # each column now moves the best k
            formula = objective.with_best_k(formula)
        # Near a limit on the size, the choice of terms matters most.
        is_near_limit = objective.max_size and formula.size <= 3 * limit
        if has_weights and (is_near_limit or unlimited(formula) < unlimited(best)):
            formula = tuned(objective, formula, settings.CHILD_STEPS)
        best = min(best, formula, key=unlimited)
        yield formula


def _without_lightest_columns(formula: Formula) -> Formula | None:
    """A cut in which a signal's leaves, each light beside a column, stay or go together."""
    columns, which = np.unique(list(map(column_of, formula.terms)), return_inverse=True)
    order = np.argsort(-np.bincount(which, formula.top_weights), kind="stable")
    kept = order[: _fewer(len(columns))]
    return formula.only(np.flatnonzero(np.isin(which, kept))) if kept.size else None


def _fewer(count: int) -> int:
    return min(max(math.floor(count * settings.CUT_SHARE), settings.SHORT), count - 1)


def _lasso_columns(objective: Objective, count: int) -> Integers:
    """The first columns of numbers that a lasso takes up, as its penalty is lowered."""
    from sklearn.linear_model import lasso_path  # workers, which load this module, do without it

    data, useful = objective.data, objective.informative
    if len(numbers := useful[objective.pset.numeric[useful]]) <= count:
        return numbers[:0]
    X, roots = objective.index.predictors[0][:, numbers], np.sqrt(data.counts)[:, None]
    Z = Standardiser.learn(X, np.zeros(len(numbers), bool), np.ones(len(numbers)), len(numbers))(X)
    outputs = data.outputs - np.average(data.outputs, axis=0, weights=data.weights)
    outputs /= np.abs(outputs).max() or 1
    with warnings.catch_warnings(action="ignore"):  # the order matters, and not convergence
        sizes = np.linalg.norm(lasso_path(roots * Z, roots * outputs, eps=0.01)[1], axis=0).T
    first = next((own for own in sizes if np.count_nonzero(own) >= count), sizes[-1])
    return np.sort(numbers[np.argsort(-first, kind="stable")[:count]])


def start_powers(operators: Sequence[Operator]) -> list[Operator]:
    """The Manhattan and Euclidean means, as far as the user allows; else any other means."""
    means = [operator for operator in operators if operator.variadic and not operator.returns]
    return [power for power in means if power in (MEAN, RMS)] or means
