from random import Random

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata, zscore
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier

from evoknn import auch
from evoknn.combiner import ADD, CombinerSet
from evoknn.combiner.learners import ClassScores, ShortRecipe
from evoknn.combiner.prototypes import best_prototypes
from evoknn.combiner.votes import default_votes

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4)) * [1, 10, 100, 1]
Y = (X[:, 1] + 5 * RNG.normal(size=400) > 12).astype(int)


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


def test_a_vote_equals_scikit_learns_with_rank_weights():
    vote = default_votes(list("abcd"), Random(0))["vote9_std_all"].fit(X[:300], Y[:300])
    scaled = (X - X[:300].mean(axis=0)) / X[:300].std(axis=0)
    expected = KNeighborsClassifier(9, p=1, weights=lambda d: 0 * d + np.arange(9, 0, -1))
    expected.fit(scaled[:300], Y[:300])
    assert vote.predict_proba(X[300:]) == pytest.approx(expected.predict_proba(scaled[300:]))


def test_views_find_what_matters():
    votes = default_votes(list("abcd"), Random(0))

    def view(name):
        vote = votes[f"vote3_{name}"].fit(X, Y)
        return vote.scale(X) @ vote.matrix

    assert view("std_all") == pytest.approx(zscore(X))
    assert view("rank_all") == pytest.approx(zscore(rankdata(X, axis=0)), abs=0.02)  # by 256 knots
    assert view("std_top1") == pytest.approx(zscore(X[:, [1]]))
    lda = LinearDiscriminantAnalysis().fit_transform(X, Y)
    assert abs(np.corrcoef(lda.T, view("std_lda").T)[0, 1]) > 0.999
    for spread in view("std_weighted").std(axis=0), view("shares").std(axis=0).reshape(4, 2).sum(1):
        assert spread[1] > 2 * np.delete(spread, 1).max()


def test_the_winner_is_pruned_and_its_terms_collected():
    noise = np.random.default_rng(1).normal(size=(3, 4000))
    positive = 2 * noise[0] + noise[1] > 0
    pset = CombinerSet(["a", "b", "useless"], operators=[ADD])
    recipe = ShortRecipe(ClassScores(pset, 0.5 + noise.T / 10, positive, "auto"))
    tree = recipe.finish(recipe.pset.parse("b + (a + useless) + a"))
    assert CombinerSet(pset.components).format(tree) == "2 * a(T) + b(T)"
