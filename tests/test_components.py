from random import Random

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from evoknn import KMeanClassifier, auch
from evoknn.combiner import ADD, CombinerSet
from evoknn.combiner.defaults import default_components
from evoknn.combiner.learners import ClassScores, ShortRecipe
from evoknn.combiner.prototypes import best_prototypes
from evoknn.training import TrainingSet

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)) * [1, 10, 100, 1]
Y = (X[:, 1] + 5 * RNG.normal(size=400) > 12).astype(int)
DEFAULTS = default_components(Random(0), "auto")


def test_prototypes_follow_the_paper():
    found = best_prototypes(X, Y, (5, 9), Random(0))
    assert list(found) == ["knn5_1", "knn5_2", "knn5_3", "knn9_1", "knn9_2", "knn9_3"]
    areas = []
    for name, component in found.items():
        (sample,) = component.samples
        assert (len(sample.rows), set(sample.positive)) == (int(name[3]), {False, True})
        near = [cdist(X, sample.rows[sample.positive == side]).min(axis=1) for side in (0, 1)]
        assert component.predict_proba(X)[:, 1] == pytest.approx(near[0] / sum(near))
        areas.append(auch(Y, near[0] / sum(near)))
    assert areas[0] >= areas[1] >= areas[2]
    alone = best_prototypes(X, Y, (9,), Random(0))["knn9_1"]
    assert (alone.predict_proba(X) == found["knn9_1"].predict_proba(X)).all()


def test_a_row_on_both_kinds_of_prototype_scores_a_half():
    (component, *_) = best_prototypes(np.zeros((2, 1)), np.arange(2), (5,), Random(0)).values()
    assert component.predict_proba([[0]]).tolist() == [[0.5, 0.5]]


def learned(name, rows, y, **more):
    names = [f"x{column}" for column in range(rows.shape[1])]
    return DEFAULTS[name].learn(TrainingSet(rows, y, np.unique(y), **more), names)


def held_out_auc(name, rows, y):
    return roc_auc_score(
        y[300:], learned(name, rows[:300], y[:300]).predict_proba(rows[300:])[:, 1]
    )


def test_the_plain_kernel_is_the_kernel_rule_on_standardised_columns():
    scaled = X / X[:300].std(axis=0)
    expected = KMeanClassifier(distance="manhattan", rule="kernel").fit(scaled[:300], Y[:300])
    found = learned("kernel", X[:300], Y[:300]).predict_proba(X[300:])
    assert found == pytest.approx(expected.predict_proba(scaled[300:]), abs=0.01)


@pytest.mark.parametrize("name", ["rank_kernel", "tuned_neighbours", "axes_kernel"])
def test_ranks_ignore_a_long_tail(name):
    rows = X[:100] / X.std(axis=0)
    plain, skewed = (learned(name, r, Y[:100]).predict_proba(r) for r in (rows, np.exp(5 * rows)))
    assert skewed == pytest.approx(plain)


def test_tuned_weights_see_past_useless_columns():
    rows = np.random.default_rng(1).normal(size=(400, 12))
    y = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    assert held_out_auc("tuned_neighbours", rows, y) > 0.98 > held_out_auc("rank_kernel", rows, y)


def test_axes_find_a_small_difference_of_correlated_columns():
    rows = np.random.default_rng(2).normal(size=(400, 8))
    rows[:, 1] = rows[:, 0] + rows[:, 1] / 5
    y = (rows[:, 1] > rows[:, 0]).astype(int)
    assert held_out_auc("axes_kernel", rows, y) > 0.05 + held_out_auc("rank_kernel", rows, y)


def test_prototypes_find_a_class_in_two_clusters():
    rows = np.random.default_rng(3).normal(size=(400, 3))
    assert held_out_auc("prototypes", rows, (np.abs(rows[:, 2]) > 0.7).astype(int)) > 0.98


@pytest.mark.parametrize("name", DEFAULTS)
def test_a_default_ignores_the_order_of_rows_and_takes_weights_as_rows(name):
    rows, y, counts = X[:80].round(), Y[:80], np.arange(80) % 3 + 1
    order = np.random.default_rng(4).permutation(counts.sum())
    repeated = learned(name, rows.repeat(counts, axis=0)[order], y.repeat(counts)[order])
    weighted = learned(name, rows, y, weights=1.0 * counts)
    assert weighted.predict_proba(X) == pytest.approx(repeated.predict_proba(X))


def test_the_winner_is_pruned_and_its_terms_collected():
    noise = np.random.default_rng(1).normal(size=(3, 4000))
    positive = 2 * noise[0] + noise[1] > 0
    pset = CombinerSet(["a", "b", "useless"], operators=[ADD])
    recipe = ShortRecipe(ClassScores(pset, 0.5 + noise.T / 10, positive, "auto"))
    tree = recipe.finish(recipe.learner.pset.parse("b + (a + useless) + a"))
    assert CombinerSet(pset.components).format(tree) == "2 * a(T) + b(T)"
