"""What each feature is worth, to each class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from ..common import check_integer
from .style import axes_for, label, needing


def plot_importances(model: Any, ax: Axes | None = None, *, most: int = 25) -> Axes:
    """Draw the `most` important features: by class, or as bars for two classes or numbers."""
    check_integer("most", most, 1)
    shares = needing(model, "feature_importances_", "feature importances")
    order = np.argsort(-shares, kind="stable")[:most]
    names, classes = (
        [label(model._features[place]) for place in order],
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
