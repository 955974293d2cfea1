"""Saito's cylinder-bell-funnel problem: a set of signals that needs no download."""

import numpy as np

from .channels import signal_sheet
from .sheet import Sheet

_ROWS, _POINTS = 300, 128


def cylinder_bell_funnel() -> Sheet:
    """Noise, with a plateau, a rising ramp or a falling one of random place, width and height."""
    rng = np.random.RandomState(0)  # whose numbers, unlike a Generator's, NumPy never changes
    times, cases, labels = np.arange(1, _POINTS + 1), {}, []
    for row in range(_ROWS):
        start, width = rng.randint(16, 33), rng.randint(32, 97)
        ramp = (times - start) / width
        shapes = {"cylinder": np.ones(_POINTS), "bell": ramp, "funnel": 1 - ramp}
        labels.append(label := list(shapes)[row % 3])
        event = (6 + rng.standard_normal()) * shapes[label] * ((ramp >= 0) & (ramp <= 1))
        cases[row + 1] = [event + rng.standard_normal(_POINTS)]
    return signal_sheet(cases, labels, "classification")
