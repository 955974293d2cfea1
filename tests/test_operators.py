import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from evoknn import Difference, Operator
from evoknn.distance import POWER_MEANS, WEIGHT, Distance, DistanceSet, Weight

X = np.array([[0.0, 0.0], [0.5, 2.0], [3.0, 1.0]])
D0, D1 = (np.abs(column[:, None] - column) for column in X.T)


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{0} * {1} / ({0} + {1} + 1e-12)", D0 * D1 / (D0 + D1 + 1e-12)),
        ("({0} > 0) + ({1} > 0)", 1.0 * (D0 > 0) + (D1 > 0)),
        ("{0} < {1}", D0 < D1),
        ("where(({0} > 1) & ~({1} > 1), 1 / 2, {1})", np.where((D0 > 1) & (D1 <= 1), 0.5, D1)),
        ("where({0}, {1}, 7)", np.where(D0, D1, 7)),
        (" -(-{1} - {0}) ** 2 % 5", -((D0 + D1) ** 2) % 5),
    ],
)
def test_a_template_means_what_it_says(template, expected):
    pset = DistanceSet(2, operators=[Operator("f", template)])
    assert_allclose(pset.pairwise(pset.parse("f(x0, x1)"), X), expected)


def test_types_and_constants():
    operators = [
        Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)}),
        Operator("closer", "{0} < {1}", returns=bool),
        Operator("pick", "where({0}, {1}, {2} * {3})", takes=[bool, Distance, Weight, Distance]),
        Operator("halve", "{0} / 2", takes=[Weight], returns=Weight),
    ]
    pset = DistanceSet(2, operators=operators)
    tree = pset.parse("pick(closer(x0, x1), cap(x1, 1.5), halve(6), x0)")
    expected = np.where(D0 < D1, np.minimum(D1, 1.5), 3 * D0)
    assert_allclose(pset.pairwise(tree, X), expected)
    pset, tree = pickle.loads(pickle.dumps((pset, tree)))
    assert_allclose(pset.pairwise(tree, X), expected)
    with pytest.raises(ValueError, match="expected a distance, found a bool"):
        pset.parse("cap(closer(x0, x1), 1)")


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{0} +", "invalid syntax"),
        ("{0} + {2}", r"never uses \{1\}"),
        ("{} + {}", "must number its children"),
        ("1 + 2", "must number its children"),
        ("{0} * {c}", "needs a range"),
        ("{0} * pi", "'pi' is unknown"),
        ("min({0}, {1})", "minimum"),
        ("sqr({0})", "did you mean 'sqrt'"),
        ("sum({0})", "no function 'sum'"),
        ("sqrt({0}, {1})", "takes 1 argument"),
        ("{0} ^ 2", r"with \*\*"),
        ("{0} if {1} else 0", "where"),
        ("{0}.real", "not arithmetic"),
        ("np.sqrt({0})", "not arithmetic"),
        ("{0} + 1j", "not arithmetic"),
        ("{0} + 1e999", "too large"),
        ("{0} + 9**9**9", "OverflowError"),
        ("{0} / 0", "ZeroDivisionError"),
        ("{0} * (-2) ** 0.5", "complex"),
        ("{0} / {1}", r"f\(0, 0\) gives nan"),
        ("log({0})", r"f\(0\) gives -inf"),
        ("{0}" + "+1" * 490, "nested too deeply"),
        ("{0}" + " " * 1000, "longer than"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_template_is_explained_when_defined(template, reason):
    with pytest.raises(ValueError, match=f"(?s)Bad template.*{reason}"):
        Operator("f", template)


def test_a_template_runs_no_code(tmp_path):
    with pytest.raises(ValueError, match="Bad template"):
        Operator("f", f"{{0}} + open({str(tmp_path / 'made')!r}, 'w').close()")
    assert not list(tmp_path.iterdir())


def test_an_operator_that_fails_only_on_some_values_warns():
    with pytest.warns(UserWarning, match=r"root\(0, 1\) gives nan"):
        Operator("root", "sqrt({0} - {1})")


@pytest.mark.parametrize(
    ("define", "reason"),
    [
        (lambda: Operator("soft or", "{0}"), "name is a word"),
        (lambda: Operator("f", np.sqrt), "template is text"),
        (lambda: Operator("f", "{0}", constants={"c": (0, 1)}), r"never uses \{c\}"),
        (lambda: Operator("f", "{0} * {c}", constants={"c": (5, 1)}), "finite range"),
        (lambda: Operator("f", "{0} * {c}", constants={"c": 2}), "finite range"),
        (lambda: Operator("f", "{0} / {c}", constants={"c": (0, 1)}), "gives nan"),
        (lambda: Operator("f", "{0} * {1}", takes=[Weight]), r"1 type\(s\) for 2 children"),
        (lambda: Operator("f", "{0}", takes=["weight"]), "list of types"),
        (lambda: Operator("f", "{0}", returns="bool"), "must be a type"),
        (lambda: Difference("{a} - {b}"), "wrap it in abs"),
        (lambda: Difference("abs({0} - {1})"), r"never uses \{a\}"),
        (lambda: Difference("abs({a} - {b}) * {c}"), "not one of its placeholders"),
        (lambda: Difference("sqrt(-{a} - {b})"), "NaN or infinity for every"),
        (lambda: DistanceSet(["a", "a"]), "repeated: 'a'"),
        (lambda: DistanceSet("abc"), "list of names"),
        (lambda: DistanceSet(0), "at least 1"),
        (lambda: DistanceSet(2, operators=[]), "one or more Operators"),
        (lambda: DistanceSet(2, operators=["min"]), "one or more Operators"),
        (lambda: DistanceSet(2, operators=[*POWER_MEANS, Operator("min", "{0}")]), "repeated"),
        (lambda: DistanceSet(2, operators=[WEIGHT, Operator("f", "{0}", returns=bool)]), "takes"),
        (lambda: DistanceSet(2, differences={"x0": "abs({a})"}), "to Differences"),
        (lambda: DistanceSet(2, differences={2: Difference("{a} != {b}")}), "no column 2"),
        (lambda: DistanceSet(2).addPrimitive(max, [Distance], Distance), "operators="),
    ],
)
def test_a_bad_definition_names_its_cause(define, reason):
    with pytest.raises((ValueError, TypeError), match=reason):
        define()
