"""scikit-learn faces on the toolkit."""

from .composite import CompositeClassifier
from .distance_tree import DistanceTreeClassifier
from .kmean import KMeanClassifier
from .weighted_knn import WeightedKNNClassifier

__all__ = [
    "CompositeClassifier",
    "DistanceTreeClassifier",
    "KMeanClassifier",
    "WeightedKNNClassifier",
]
