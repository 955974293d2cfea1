"""scikit-learn faces on the toolkit. Each checks its parameters, learns one model and keeps it."""

from .composite import CompositeClassifier
from .distance_tree import DistanceTreeClassifier, DistanceTreeRegressor
from .forest import DistanceForestClassifier, DistanceForestRegressor
from .kmean import KMeanClassifier, KMeanRegressor
from .matcher import DistanceTreeMatcher
from .prototype import PrototypeClassifier
from .regional import RegionalClassifier
from .weighted_knn import WeightedKNNClassifier

__all__ = [
    "CompositeClassifier",
    "DistanceForestClassifier",
    "DistanceForestRegressor",
    "DistanceTreeClassifier",
    "DistanceTreeMatcher",
    "DistanceTreeRegressor",
    "KMeanClassifier",
    "KMeanRegressor",
    "PrototypeClassifier",
    "RegionalClassifier",
    "WeightedKNNClassifier",
]
