import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from sklearn.metrics import roc_auc_score, roc_curve

from evoknn import auch


@given(st.integers(0, 2**16), st.integers(1, 30))
def test_auch_is_the_area_of_scipys_hull(seed, levels):
    rng = np.random.default_rng(seed)
    y, scores = np.r_[0, 1, rng.integers(0, 2, 30)], rng.integers(0, levels, 32)
    points = np.column_stack(roc_curve(y, scores)[:2])
    above = points[points[:, 1] >= points[:, 0]]
    assert auch(y, scores) == pytest.approx(ConvexHull([*above, (1, 0)]).volume)
    assert auch(y, scores) >= roc_auc_score(y, scores) - 1e-12


@pytest.mark.parametrize(
    ("y", "scores", "reason"),
    [([1, 1], [0, 1], "2 classes"), ([0, 1], [1], "one score"), ([0, 1], [0, np.nan], "NaN")],
)
def test_bad_input(y, scores, reason):
    with pytest.raises(ValueError, match=reason):
        auch(y, scores)
