"""Write a model's pictures into a folder."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._files import write_atomically


def write_pictures(
    model: Any,
    folder: Path,
    suffix: str,
    held_out: "tuple[pd.DataFrame, pd.Series[Any]] | None" = None,
) -> None:
    """All that this kind of model has. ROC curves need rows that it has not seen."""
    import matplotlib.pyplot as plt  # slow to load, and most commands draw nothing

    from .. import report
    from ..report.needs import NothingToDraw

    plt.switch_backend("agg")
    plots: dict[str, Callable[[Any], Any]] = {
        "trees": report.plot_trees,
        "history": report.plot_history,
        "front": report.plot_front,
        "importances": report.plot_importances,
        "decision_regions": report.plot_decision_regions,
    }
    if held_out is not None:
        plots["roc"] = partial(report.plot_roc, X=held_out[0], y=held_out[1])
    written = []
    for name, plot in plots.items():
        try:
            figure = plot(model).figure
        except NothingToDraw:
            continue
        written.append(f"{name}.{suffix}")
        figure.savefig(folder / written[-1], dpi=130)
        plt.close(figure)
    for name, export in ("trees.dot", report.to_dot), ("formulas.tex", report.to_latex):
        write_atomically(folder / name, export(model))
        written.append(name)
    print(f"\nWrote to {folder}: {', '.join(written)}")
