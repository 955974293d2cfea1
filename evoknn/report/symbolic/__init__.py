"""Formulas for SymPy, and prototype models as Python, C and SQL. SymPy is loaded only for these."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ...common import listing
from ...distance.matcher import MatcherModel
from ...expression.features import columns_of
from ...prototypes.model import PrototypeModel
from ..style import needing
from ..threshold import unwrapped
from ..units import Units, checked_units

_LANGUAGES = "python", "c", "sql"


def to_sympy(source: Any) -> Any:
    """Give formulas as SymPy expressions, with each operator written out from its template.

    A distance has two real symbols for each column: `age_a` of the row being predicted, and
    `age_b` of its neighbour or prototype. They stand for known values, not missing ones. A
    composite's formula has `T`, each component's score by its name, and `age_a` in its gates.
    A formula that reads a signal, a place or a vector is refused. This needs the extra `export`.

    Parameters
    ----------
    source : estimator or deap.gp.PrimitiveTree
        A fitted model, or one tree, whose leaves are then absolute differences. A model may be
        within scikit-learn's `FixedThresholdClassifier` or `TunedThresholdClassifierCV`.

    Returns
    -------
    sympy.Expr, dict, list or tuple
        The model's `formulas_`, with an expression in place of each text; for a tree, just one.
        With a threshold, a pair: those, and when to predict the positive class, as `p(ill) >= 0.2`.

    Examples
    --------
    >>> from evoknn import report
    >>> from evoknn.distance import DistanceSet
    >>> report.to_sympy(DistanceSet(["age", "height"]).parse("mean(3 * age, height)"))
    3*Abs(age_a - age_b)/2 + Abs(height_a - height_b)/2
    """
    (model, threshold), formulas = unwrapped(source), _module("formulas")
    found = formulas.expressions(model)
    return (found, formulas.condition(threshold, model.classes_)) if threshold else found


def to_code(model: Any, language: str, *, units: Units | None = None) -> str:
    """Write a prototype model or a matcher as source code that needs no other package.

    The code opens with a comment on how to call it. Writing it needs the extra `export`.

    Parameters
    ----------
    model : PrototypeClassifier or DistanceTreeMatcher
        A fitted model. It may be within scikit-learn's `FixedThresholdClassifier` or
        `TunedThresholdClassifierCV`, and the code then predicts by that threshold.
    language : {"python", "c", "sql"}
        A Python module, a C99 file, or one query for SQLite or DuckDB over a table named `data`.
        A matcher is only SQL, over a table named `pairs`.
    units : dict, default=None
        The units of columns, by name, for the opening comment.

    Returns
    -------
    str

    Examples
    --------
    >>> from evoknn import PrototypeClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> model = PrototypeClassifier(prototypes=1, max_size=2, random_state=0).fit(X, y)
    >>> exec(report.to_code(model, "python"), exported := {})
    >>> exported["predict"](X.iloc[0]) == model.predict(X[:1]).item()
    True
    """
    if language not in _LANGUAGES:
        raise ValueError(f"language must be 'python', 'c' or 'sql', not {language!r}.")
    model, threshold = unwrapped(model)
    fitted = needing(model, "model_", "formula")
    arrays = model.encoding_.arrays
    read = columns_of(fitted.tree) if isinstance(fitted, PrototypeModel | MatcherModel) else arrays
    if names := [arrays[place].name for place in read if place in arrays]:
        raise ValueError(
            f"The model has an array in each row of {listing(names)}, so it cannot be written as "
            "code, which reads only numbers and categories."
        )
    if isinstance(fitted, MatcherModel):
        if language != "sql":
            raise ValueError(f"A matcher is written only as 'sql', and not as {language!r}.")
        return str(_module("sql_pairs").write(fitted, model.encoding_))
    if not isinstance(fitted, PrototypeModel):
        raise ValueError(
            f"A {type(model).__name__} needs its training rows to predict, so it cannot be written "
            "as code: fit a PrototypeClassifier, or give evoknn fit --method prototypes."
        )
    plan = _module("steps").Plan(fitted, threshold, checked_units(units, model.encoding_))
    return str(_module(language).write(plan))


def _module(name: str) -> Any:
    if find_spec("sympy") is None:
        raise ImportError(
            "Export needs evoknn's extra 'export': pip install '.[export]' in a clone, or "
            "pip install sympy."
        )
    return import_module(f".{name}", __name__)
