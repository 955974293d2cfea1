"""The course of evolution."""

import matplotlib.pyplot as plt
from deap.tools import Logbook
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator


def plot_history(history: Logbook, ax: Axes | None = None) -> Axes:
    """Draw the best and the mean fitness by generation, from `history_` or an `evolve` logbook."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6, 3.5), layout="constrained")
    generations, best, mean = history.select("gen", "max", "avg")
    ax.plot(generations, best, label="best", drawstyle="steps-post")
    ax.plot(generations, mean, label="population mean")
    ax.set(xlabel="generation", ylabel="fitness")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(loc="lower right")
    return ax
