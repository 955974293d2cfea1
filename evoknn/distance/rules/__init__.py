"""Rules, which turn distances into answers. `rule.py` has the protocol that they all keep."""

from .kernel import Kernel
from .kmean import Density, KMean, Vote
from .matrix import MatrixRule
from .plane import Plane
from .rule import Rule

__all__ = ["Density", "KMean", "Kernel", "MatrixRule", "Plane", "Rule", "Vote"]
