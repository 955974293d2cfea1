"""scikit-learn faces on the toolkit."""

from .composite import CompositeClassifier
from .distance_tree import DistanceTreeClassifier
from .forest_classifier import DistanceForestClassifier
from .forest_regressor import DistanceForestRegressor
from .kmean import KMeanClassifier
from .regional import RegionalClassifier
from .weighted_knn import WeightedKNNClassifier

__all__ = [
    "CompositeClassifier",
    "DistanceForestClassifier",
    "DistanceForestRegressor",
    "DistanceTreeClassifier",
    "KMeanClassifier",
    "RegionalClassifier",
    "WeightedKNNClassifier",
]
