import contextlib
import pickle

import pytest
import reference
from deap import gp
from hypothesis import given
from hypothesis import strategies as st

from evoknn import Operator
from evoknn.distance import POWER_MEANS, WEIGHT, DistanceSet
from evoknn.expression import FormulaError

CAP = Operator("cap", "minimum({0}, {c})", constants={"c": (0.1, 5)})
PSET = DistanceSet(["wheels", "windows", "top speed", "max"], operators=[*POWER_MEANS, WEIGHT, CAP])


@given(reference.shapes(3, weights=(0.0, 1e-300, 0.1 + 0.2, 7.0, 1e22)))
def test_printing_and_parsing_round_trip(shape):
    pset = DistanceSet(3)
    tree = pset.parse(reference.formula(shape))
    assert isinstance(tree, gp.PrimitiveTree)
    assert pset.parse(pset.format(tree)) == tree
    assert pset.parse(str(tree)) == tree
    assert pickle.loads(pickle.dumps(tree)) == tree


@given(st.lists(st.text(), min_size=2, max_size=2, unique=True))
def test_any_name_round_trips(names):
    pset = DistanceSet(names)
    tree = gp.PrimitiveTree([pset.primitives[pset.ret][0], *pset.variables])
    assert [node.index for node in pset.parse(pset.format(tree))[1:]] == [0, 1]


@pytest.mark.parametrize(
    "text",
    [
        'max(wheels, min(0.5 * windows, "top speed"), max)',
        "2 * (3 * cap(wheels, 1.5))",
        "1e-05 * rms(wheels)",
    ],
)
def test_formulas_print_as_they_are_written(text):
    assert PSET.format(PSET.parse(text.replace(", ", " ,\n"))) == text


@pytest.mark.parametrize(
    ("marked", "reason"),
    [
        ("max(wheels, ^widows)", "did you mean 'windows'"),
        ("^maximum(wheels, windows)", "no operator 'maximum'"),
        ("max(wheels, windows^", "expected ',' or '\\)', found nothing"),
        ("max(wheels,^)", "expected a name"),
        ("max(^)", "expected a name"),
        ("^", "found nothing"),
        ("top ^speed", "double quotes"),
        ('min(wheels, ^"top)', "never closed"),
        ('^"a\\q"', "backslash"),
        ("^cap(wheels)", "takes 2 argument"),
        ("cap(wheels, ^windows)", r"expected a number \(cap.c\), found a distance"),
        ("max(wheels, ^2)", "expected a distance, found a number"),
        ("^wheels * 2", r"expected a number \(weight\), found a distance"),
        ("^-2 * wheels", "cannot be negative"),
        ("^1e999 * wheels", "too large"),
        ("wheels ^+ windows", r"no operator '\+'"),
        ("__import__(^'os')", "expected a name"),
        ("mean(" + "wheels, " * 40 + "^oops" + ", wheels" * 40 + ")", "no feature 'oops'"),
    ],
)
def test_an_error_points_at_the_place(marked, reason):
    place, text = marked.index("^"), marked.replace("^", "")
    with pytest.raises(FormulaError, match=reason) as error:
        PSET.parse(text)
    message, excerpt, caret = str(error.value).split("\n")
    assert f"character {place + 1}:" in message
    assert excerpt[caret.index("^") :] == text[place : place + 40]


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("(" * 100_000, "100 levels"),
        ("min(" * 101 + "max" + ")" * 101, "100 levels"),
        ("2 * " * 10_000 + "max", "100 levels"),
        ("min(" + "max," * 50_000 + "max)", "50000 nodes"),
        (" " * 1_000_001, "limit is 1000000"),
    ],
    ids=range(5),
)
def test_a_formula_past_a_limit_is_refused(text, limit):
    with pytest.raises(FormulaError, match=limit):
        PSET.parse(text)


def test_a_formula_at_the_limits_is_read():
    assert PSET.parse("min(" * 100 + "max" + ")" * 100).height == 100
    assert len(PSET.parse("min(" + "max," * 49_998 + "max)")) == 50_000


@given(st.lists(st.sampled_from([*'(),*-"\\ 2.e', "max", "cap(", "wheels", "min(", "0.5 * "])))
def test_any_text_is_read_or_gets_our_error(pieces):
    with contextlib.suppress(FormulaError):
        tree = PSET.parse("".join(pieces))
        assert PSET.parse(PSET.format(tree)) == tree
