"""A map of a model's rows, on which those that its distance finds alike lie together."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from sklearn.manifold import TSNE

from ..data.frames import as_fitted
from ..distance.novelty import NOVEL
from .style import MOST_DOTS, axes_for, class_dots, label, needing, side_legend

_PERPLEXITY = 30


def plot_map(model: Any, X: Any = None, ax: Axes | None = None) -> Axes:
    """Draw the stored rows by t-SNE of the learned distance, coloured by their target.

    Near dots are similar rows. The gaps between clusters, and their sizes, mean little.

    Parameters
    ----------
    model : estimator
        A fitted tree, forest or k-Mean model. Of over 1,500 rows, a sample is drawn.
    X : array or DataFrame, default=None
        New rows to mark, each on its nearest drawn row. One that `score_samples` finds novel has
        no true place on the map, and gets a red mark.
    ax : matplotlib.axes.Axes, default=None
        Where to draw. By default, on a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from evoknn import KMeanClassifier, read_table, report
    >>> X, y = read_table("iris")
    >>> ax = report.plot_map(KMeanClassifier().fit(X[::5], y[::5]), X[1::50])
    """
    needing(model, "similar", "distance between stored rows")
    pairwise, data = model.pairwise, model.model_.data
    data = data.take(np.sort(np.random.default_rng(0).permutation(len(data))[:MOST_DOTS]))
    distances = pairwise(table := as_fitted(model, model.encoding_.decode(data.features)))
    perplexity = min(_PERPLEXITY, (len(data) - 1) / 3)
    embedding = TSNE(perplexity=perplexity, metric="precomputed", init="random", random_state=0)
    points = embedding.fit_transform((distances + distances.T) / (distances.max() or 1))

    ax, (xs, ys) = axes_for(ax, 7, 5), points.T
    names, handles = [label(name, 24) for name in data.labels], []
    if names:
        handles = class_dots(ax, xs, ys, data.y, len(names))
    else:
        ax.figure.colorbar(ax.scatter(xs, ys, 18, data.y), location="left", label="target")
    if X is not None:
        places, is_novel = points[pairwise(X, table).argmin(axis=1)], model.score_samples(X) < NOVEL
        for name, rows, colour in ("new", ~is_novel, "black"), ("new, and novel", is_novel, "red"):
            if rows.any():
                handles.append(ax.scatter(places[rows, 0], places[rows, 1], 60, colour, marker="x"))
                names.append(name)
    if handles:
        side_legend(ax, handles, names)
    ax.set(xticks=[], yticks=[], title="The rows under the learned distance (t-SNE)")
    return ax
