"""Places on the Earth, which differ by the kilometres of the great circle between them."""

from collections.abc import Sequence

import numpy as np

from ..common import Floats
from .kind import ArrayKind
from .paths import PathMeasure, path_costs

_RADIUS = 6371.0088  # the Earth's mean, in kilometres


def _on_sphere(places: Floats) -> Floats:
    north, east = np.moveaxis(np.radians(places), -1, 0)
    across = np.cos(north)
    return np.stack([across * np.cos(east), across * np.sin(east), np.sin(north)], axis=-1)


def _kilometres(a: Floats, b: Floats) -> Floats:
    chords = np.sqrt(path_costs(_on_sphere(a), _on_sphere(b)))
    return np.asarray(2 * _RADIUS * np.arcsin(np.minimum(chords / 2, 1)))


class Place(ArrayKind):
    """A column of places. In a formula, its name is the great-circle distance in kilometres.

    Parameters
    ----------
    *sources : str or int
        The columns of latitude and of longitude, in degrees; or one column that holds such pairs.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, Place
    >>> model = KMeanClassifier(1, distance="where", columns={"where": Place(0, 1)})
    >>> oslo, paris = [59.91, 10.75], [48.86, 2.35]
    >>> model.fit([oslo, paris], ["Norway", "France"]).pairwise([oslo], [paris]).round()
    array([[1341.]])
    """

    measure = PathMeasure("kilometres", _kilometres)

    def usual_length(self, given: Sequence[Floats]) -> tuple[int, bool]:
        return 2, False

    def cleaned(self, given: Floats, lengths_vary: bool) -> Floats | None:
        if abs(given[0]) > 90 or abs(given[1]) > 360:
            raise ValueError(
                f"{given[0]:g}, {given[1]:g} is no latitude and then longitude, in degrees."
            )
        return super().cleaned(given, lengths_vary)
