"""How a model uses its features: their importances, and its predictions over two of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.ticker import PercentFormatter
from scipy.ndimage import distance_transform_edt

from ..common import check_integer, listing
from ..data.frames import as_fitted
from .style import (
    DOTS,
    MOST_DOTS,
    NothingToDraw,
    axes_for,
    class_dots,
    colour,
    label,
    needing,
    side_legend,
)

_GRID_STEPS = 100
_ARRAY_GRID_STEPS, _MEDOID_ROWS = 50, 200  # arrays are slow to compare
_MAX_UNLABELLED = 6  # with more classes than this, each region has its name written on it


def plot_decision_regions(
    model: Any, features: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a model's predictions over two numeric features, with its training rows on top.

    The other features are held at their medians or commonest categories, and a signal, place or
    vector at the most central one. The rows have other values there, so a row may lie on another
    class's colour and still be predicted correctly.

    Parameters
    ----------
    model : estimator
        A fitted model of evoknn.
    features : pair of str, default=None
        The names of the features. By default, the two most important numeric ones.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import KMeanClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> ax = report.plot_decision_regions(KMeanClassifier().fit(X, y))
    """
    table = needing(model, "encoding_", "columns").decode(model.model_.data.features)
    if table.empty:
        raise NothingToDraw(f"A {type(model).__name__} keeps no rows to draw its regions around.")
    numeric = [
        n
        for n in table.select_dtypes("number")
        if table[n].nunique() > 1
        and model.encoding_.names.index(n) not in model.encoding_.categories
    ]
    shares = dict(zip(table, getattr(model, "feature_importances_", ()), strict=False))
    ranked = sorted(table, key=lambda name: -shares.get(name, 0))
    if features is None:
        features = [str(name) for name in ranked if name in numeric][:2]
    arrays = {column.name: place for place, column in model.encoding_.arrays.items()}
    if len(set(features) & set(numeric)) != 2 or len(features) != 2:
        cause = f" An array, as in {listing(arrays)}, cannot lie along an axis." if arrays else ""
        raise NothingToDraw(
            f"features must be two of the numeric ones that vary: {listing(numeric) or 'none'}."
            + cause
        )
    steps = _ARRAY_GRID_STEPS if arrays else _GRID_STEPS
    grid_x, grid_y = np.meshgrid(*(_grid_values(table[name], steps) for name in features))
    typical: dict[Any, Any] = {}
    for name in table:
        if name in arrays:
            typical[name] = [_medoid(model, arrays[name])] * grid_x.size
        else:
            column = table[name]
            typical[name] = column.median() if name in numeric else column.mode(dropna=False)[0]
    grid = pd.DataFrame(
        typical | dict(zip(features, (grid_x.ravel(), grid_y.ravel()), strict=True))
    )
    found = model.predict(as_fitted(model, grid))

    ax, rows = axes_for(ax, 7.5, 5), np.random.default_rng(0).permutation(len(table))[:MOST_DOTS]
    xs, ys = (table[name].to_numpy()[rows] for name in features)
    if hasattr(model, "classes_"):
        count, codes = (
            len(model.classes_),
            np.searchsorted(model.classes_, found).reshape(grid_y.shape),
        )
        pale = ListedColormap([0.7 + 0.3 * np.array(colour(code)) for code in range(count)])
        ax.pcolormesh(
            grid_x, grid_y, codes, cmap=pale, vmin=-0.5, vmax=count - 0.5, rasterized=True
        )
        handles = class_dots(ax, xs, ys, model.model_.data.y[rows], count)
        for code in np.unique(codes) if count > _MAX_UNLABELLED else ():
            depths = distance_transform_edt(np.pad(codes == code, 1))[1:-1, 1:-1]
            if depths.max() > 3:  # in the middle of its widest part
                where = grid_x.flat[depths.argmax()], grid_y.flat[depths.argmax()]
                ax.text(
                    *where, label(model.classes_[code], 16), ha="center", va="center", weight="bold"
                )
        side_legend(ax, handles, [label(name, 24) for name in model.classes_])
    else:
        limits = {"vmin": model.model_.data.y.min(), "vmax": model.model_.data.y.max()}
        mesh = ax.pcolormesh(grid_x, grid_y, found.reshape(grid_y.shape), rasterized=True, **limits)
        ax.scatter(xs, ys, c=model.model_.data.y[rows], **limits, **DOTS)
        ax.figure.colorbar(mesh, ax=ax, label="prediction")
    ax.set(xlabel=label(features[0], 60), ylabel=label(features[1], 50))
    if others := [name for name in ranked if name not in features]:
        value = f"{typical[others[0]]:.4g}" if others[0] in numeric else typical[others[0]]
        value = "typical" if others[0] in arrays else value
        rest = ", and the rest typical" * (len(others) > 1)
        ax.set_title(
            f"Predictions where {label(others[0], 24)} is {label(value, 16)}{rest}", size="medium"
        )
    return ax


def _medoid(model: Any, place: int) -> Any:
    """The array that is nearest to the others of a column, by its own measure, among some rows."""
    column, codes = model.encoding_.arrays[place], model.model_.data.X[:, place]
    codes = np.random.default_rng(0).permutation(codes[~np.isnan(codes)])[:_MEDOID_ROWS]
    return column.arrays[codes[column.leaf.between(codes[:, None], codes).sum(axis=1).argmin()]]


def _grid_values(column: "pd.Series[float]", steps: int) -> Any:
    margin = (column.max() - column.min()) / 20
    return np.linspace(column.min() - margin, column.max() + margin, steps)


def plot_importances(model: Any, ax: Axes | None = None, *, most: int = 25) -> Axes:
    """Draw feature importances: a heat map by class for three or more classes, otherwise bars.

    Parameters
    ----------
    model : estimator
        A fitted model that has `feature_importances_`.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.
    most : int, default=25
        How many of the most important features to show.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import KMeanClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> ax = report.plot_importances(KMeanClassifier().fit(X, y), most=3)
    """
    check_integer("most", most, 1)
    shares = needing(model, "feature_importances_", "feature importances")
    order = np.argsort(-shares, kind="stable")[:most]
    names, classes = (
        [label(model.encoding_.names[place]) for place in order],
        getattr(model, "classes_", ()),
    )
    margin, height = 0.08 * max(map(len, names)), 1.3 + 0.27 * len(names)
    if len(classes) <= 2:
        ax = axes_for(ax, 4.5 + margin, height)
        ax.barh(range(len(order)), shares[order])
        ax.invert_yaxis()
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.set_xlabel("importance")
    else:
        labels = ["all", *(label(name, 24) for name in classes)]
        slanted = max(map(len, labels)) > 3
        ax = axes_for(ax, min(40, 2.2 + margin + 0.36 * len(labels)), height + slanted)
        table = np.vstack([shares, model.class_importances_])[:, order].T
        image = ax.imshow(table, cmap="Blues", vmin=0, aspect="auto")
        ax.figure.colorbar(image, ax=ax, label="importance", format=PercentFormatter(1))
        ax.set_xticks(
            range(len(labels)), labels, rotation=45 * slanted, ha="right" if slanted else "center"
        )
        ax.axvline(0.5, color="white", lw=3)
        ax.set_xlabel("class")
    ax.set_yticks(range(len(names)), names)
    return ax
