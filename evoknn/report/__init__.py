"""Pictures of models and runs, and formulas as LaTeX and Graphviz DOT."""

from .boundaries import plot_decision_regions
from .curves import plot_roc
from .exports import to_dot, to_latex
from .history import plot_front, plot_history
from .importances import plot_importances
from .ranks import plot_ranks
from .trees import plot_trees

__all__ = [
    "plot_decision_regions",
    "plot_front",
    "plot_history",
    "plot_importances",
    "plot_ranks",
    "plot_roc",
    "plot_trees",
    "to_dot",
    "to_latex",
]
