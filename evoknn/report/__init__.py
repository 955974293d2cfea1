"""Pictures of models and runs, tables for papers, and formulas as LaTeX, DOT, SymPy and code."""

from .curves import plot_reliability, plot_roc
from .exports import to_dot, to_latex
from .features import plot_decision_regions, plot_importances
from .history import plot_front, plot_history
from .map import plot_map
from .page import to_html
from .ranks import plot_ranks
from .signals import plot_explanation
from .symbolic import to_code, to_sympy
from .tables import latex_table
from .trees import plot_trees

__all__ = [
    "latex_table",
    "plot_decision_regions",
    "plot_explanation",
    "plot_front",
    "plot_history",
    "plot_importances",
    "plot_map",
    "plot_ranks",
    "plot_reliability",
    "plot_roc",
    "plot_trees",
    "to_code",
    "to_dot",
    "to_html",
    "to_latex",
    "to_sympy",
]
