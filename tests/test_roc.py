import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import scipy_hull_area
from scipy.spatial import ConvexHull
from sklearn.metrics import roc_auc_score, roc_curve

from evoknn import auch
from evoknn.combiner import hull_area, roc_hull
from evoknn.roc import auc


@given(st.lists(st.tuples(st.integers(0, 8), st.integers(0, 8))))
def test_the_hull_has_scipys_corners(eighths):
    points = [(x / 8, y / 8) for x, y in eighths]
    closed = np.array([*points, (0, 0), (1, 1), (1, 0)])
    corners = sorted(closed[ConvexHull(closed).vertices].tolist())
    assert roc_hull(points).tolist() == [corner for corner in corners if corner != [1, 0]]
    assert hull_area(points) == pytest.approx(scipy_hull_area(points))


@pytest.mark.parametrize("points", [[(0.5, 1.2)], [(np.nan, 0)], [0.1, 0.2]])
def test_bad_points(points):
    with pytest.raises(ValueError, match="pairs"):
        roc_hull(points)


@given(st.integers(0, 2**16), st.integers(1, 30))
def test_auch_is_the_area_of_scipys_hull(seed, levels):
    rng = np.random.default_rng(seed)
    y, scores = np.r_[0, 1, rng.integers(0, 2, 30)], rng.integers(0, levels, 32)
    points = np.column_stack(roc_curve(y, scores)[:2])
    assert auch(y, scores) == pytest.approx(scipy_hull_area(points))
    assert auc(y == 1, scores) == pytest.approx(roc_auc_score(y, scores))
    assert auch(y, scores) >= roc_auc_score(y, scores) - 1e-12


@pytest.mark.parametrize(
    ("y", "scores", "reason"),
    [([1, 1], [0, 1], "2 classes"), ([0, 1], [1], "one score"), ([0, 1], [0, np.nan], "NaN")],
)
def test_bad_input(y, scores, reason):
    with pytest.raises(ValueError, match=reason):
        auch(y, scores)


def test_the_positive_label():
    assert auch(["ill", "well"], [1, 0], pos_label="ill") == 1
    assert auch(["ill", "well"], [1, 0]) == 0.5
