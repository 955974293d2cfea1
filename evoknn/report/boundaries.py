"""What a model predicts over the plane of two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy.ndimage import distance_transform_edt

from ..common import listing
from .style import NothingToDraw, axes_for, colour, label, needing, side_legend

_STEPS, _MOST_ROWS = 100, 1500
_MOST_BY_COLOUR = 6  # classes; more have their names written on their regions
_MARKERS = "os^"


def plot_decision_regions(
    model: Any, features: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the predictions over two numeric `features`, by default the most important.

    The other features are held at their medians or commonest categories. The training rows on top
    have other values there, so a row may lie on another colour and still be predicted well.
    """
    table = needing(model, "_encoding", "columns").decode(model._rows)
    numeric = [
        n
        for n in table.select_dtypes("number")
        if table[n].nunique() > 1 and model._features.index(n) not in model._encoding.categories
    ]
    shares = dict(zip(table, getattr(model, "feature_importances_", ()), strict=False))
    ranked = sorted(table, key=lambda name: -shares.get(name, 0))
    if features is None:
        features = [str(name) for name in ranked if name in numeric][:2]
    if len(set(features) & set(numeric)) != 2 or len(features) != 2:
        raise NothingToDraw(
            f"features must be two of the numeric ones that vary: {listing(numeric)}."
        )
    spans = (_span(table[name]) for name in features)
    across, up = np.meshgrid(*spans)
    typical = {
        name: table[name].median() if name in numeric else table[name].mode(dropna=False)[0]
        for name in table
    }
    grid = pd.DataFrame(typical | dict(zip(features, (across.ravel(), up.ravel()), strict=True)))
    found = model.predict(grid if hasattr(model, "feature_names_in_") else grid.to_numpy())

    ax, rows = axes_for(ax, 7.5, 5), np.random.default_rng(0).permutation(len(table))[:_MOST_ROWS]
    xs, ys = (table[name].to_numpy()[rows] for name in features)
    dots: dict[str, Any] = {"s": 18, "edgecolors": "white", "linewidths": 0.4}
    if hasattr(model, "classes_"):
        count, codes = len(model.classes_), np.searchsorted(model.classes_, found).reshape(up.shape)
        pale = ListedColormap([0.7 + 0.3 * np.array(colour(code)) for code in range(count)])
        ax.pcolormesh(across, up, codes, cmap=pale, vmin=-0.5, vmax=count - 0.5, rasterized=True)
        handles = [
            ax.scatter(
                xs[own], ys[own], color=colour(code), marker=_MARKERS[code // 10 % 3], **dots
            )
            for code, own in enumerate(model._strata[rows] == np.arange(count)[:, None])
        ]
        for code in np.unique(codes) if count > _MOST_BY_COLOUR else ():
            depths = distance_transform_edt(np.pad(codes == code, 1))[1:-1, 1:-1]
            if depths.max() > 3:  # in the middle of its widest part
                where = across.flat[depths.argmax()], up.flat[depths.argmax()]
                ax.text(
                    *where, label(model.classes_[code], 16), ha="center", va="center", weight="bold"
                )
        side_legend(ax, handles, [label(name, 24) for name in model.classes_])
    else:
        limits = {"vmin": model._y.min(), "vmax": model._y.max()}
        mesh = ax.pcolormesh(across, up, found.reshape(up.shape), rasterized=True, **limits)
        ax.scatter(xs, ys, c=model._y[rows], **limits, **dots)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
    ax.set(xlabel=label(features[0], 60), ylabel=label(features[1], 50))
    if others := [name for name in ranked if name not in features]:
        value = f"{typical[others[0]]:.4g}" if others[0] in numeric else typical[others[0]]
        rest = ", and the rest typical" * (len(others) > 1)
        ax.set_title(
            f"Predictions where {label(others[0], 24)} is {label(value, 16)}{rest}", size="medium"
        )
    return ax


def _span(column: "pd.Series[float]") -> Any:
    margin = (column.max() - column.min()) / 20
    return np.linspace(column.min() - margin, column.max() + margin, _STEPS)
