"""Directions in which classes differ, as new columns for a distance to use.

Each function takes centred rows, their classes, how much each row counts, and how far to shrink
the scatter within classes towards a sphere. It gives the axes as columns, and each one's merit.
"""

import numpy as np

from ..common import Floats, Integers

_NEIGHBOURS = 5


def between_means(Z: Floats, y: Integers, counts: Floats, shrink: float) -> tuple[Floats, Floats]:
    """Fisher's discriminants: one fewer than there are classes."""
    members = np.eye(y.max() + 1)[y] * counts[:, None]
    means = (members.T @ Z / members.sum(axis=0)[:, None])[y]
    between = _scatter(means - np.average(Z, axis=0, weights=counts), counts)
    axes, ratios = _discriminants(_scatter(Z - means, counts), between, shrink)
    kept = max(1, y.max())
    return axes[:, :kept], ratios[:kept] ** 0.25


def between_neighbours(
    Z: Floats, y: Integers, counts: Floats, shrink: float
) -> tuple[Floats, Floats]:
    """The same, from each row's steps to near rows of its own class and of the nearest other.

    These follow curved borders, which the classes' means cannot show.
    """
    squares = (Z**2).sum(axis=1)
    distances = np.sqrt(np.maximum(squares[:, None] + squares - 2 * Z @ Z.T, 0))
    np.fill_diagonal(distances, distances.max())  # a lone row is its own neighbour, but no near one
    within, reach, centres = np.zeros((Z.shape[1],) * 2), [], []
    for code in range(y.max() + 1):
        members = np.flatnonzero(y == code)
        count = min(_NEIGHBOURS, len(members))
        nearest = members[distances[:, members].argpartition(count - 1, axis=1)[:, :count]]
        reach.append(np.take_along_axis(distances, nearest, axis=1).mean(axis=1))
        centres.append(Z[nearest].mean(axis=1))
        steps = (Z[members, None] - Z[nearest[members]]).reshape(-1, Z.shape[1])
        within += _scatter(steps, counts[members].repeat(count)) * counts[members].sum()
    rows, others = np.arange(len(y)), np.array(reach) + 1e-12
    own, others[y, rows] = others[y, rows], np.inf
    border = np.minimum(own / others.min(axis=0), 1) ** 2  # rows deep in their class say little
    between = _scatter(Z - np.array(centres)[others.argmin(axis=0), rows], counts * border)
    axes, ratios = _discriminants(within / (within.diagonal().mean() or 1), between, shrink)
    return axes, ratios**0.5


def _scatter(offsets: Floats, counts: Floats) -> Floats:
    return np.asarray((offsets.T * counts) @ offsets / (counts.sum() or 1))


def _discriminants(within: Floats, between: Floats, shrink: float) -> tuple[Floats, Floats]:
    """Axes of unit scatter `within`, by their scatter `between`, as a share of the largest."""
    variances, directions = np.linalg.eigh(within + shrink * np.eye(len(within)))
    whiten = directions / np.sqrt(variances)
    ratios, rotation = np.linalg.eigh(whiten.T @ between @ whiten)
    return (whiten @ rotation)[:, ::-1], np.maximum(ratios[::-1] / (ratios[-1] or 1), 1e-6)
