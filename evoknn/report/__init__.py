"""Pictures of a run."""

from .history import plot_history

__all__ = ["plot_history"]
