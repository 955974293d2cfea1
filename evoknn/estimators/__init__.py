"""scikit-learn faces on the toolkit."""

from .distance_tree import DistanceTreeClassifier
from .kmean import KMeanClassifier
from .weighted_knn import WeightedKNNClassifier

__all__ = ["DistanceTreeClassifier", "KMeanClassifier", "WeightedKNNClassifier"]
