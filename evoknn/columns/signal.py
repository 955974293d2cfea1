"""Signals: arrays in order of time or wavelength, and the steps that show other sides of them."""

from collections.abc import Sequence

import numpy as np

from ..common import Floats
from ..distance.arrays import resampled
from ..expression.arrays import Step
from .kind import ArrayKind
from .paths import DTW, EUCLIDEAN, MANHATTAN


def _diff(signals: Floats) -> Floats:
    return np.diff(signals) if signals.shape[1] > 1 else 0 * signals


def _smooth(signals: Floats, points: int) -> Floats:
    """The mean of every run of so many points."""
    points, first = min(_at_least_one(points), signals.shape[1]), signals[:, :1]
    sums = np.hstack([0 * first, (signals - first).cumsum(axis=1)])
    return np.asarray(first + (sums[:, points:] - sums[:, :-points]) / points)


def _resample(signals: Floats, points: int) -> Floats:
    return resampled(signals, _at_least_one(points))


def _window(signals: Floats, start: float, width: float) -> Floats:
    """From one share of the length, for another or to the end. It has one point at least."""
    if not (0 <= start <= 1 and width > 0):
        raise ValueError("its start and its width are shares of the length, from 0 to 1.")
    first = min(round(start * signals.shape[1]), signals.shape[1] - 1)
    return signals[:, first : first + max(round(width * signals.shape[1]), 1)]


def _standard(signals: Floats) -> Floats:
    """Each with a mean of 0 and a deviation of 1. A constant one becomes 0."""
    shifted = signals - signals[:, :1]  # so that a constant one has no rounding to blow up
    centred = shifted - shifted.mean(axis=1, keepdims=True)
    return np.asarray(centred / np.sqrt((centred**2).mean(axis=1, keepdims=True)))


def _sort(signals: Floats, parts: int) -> Floats:
    """The values of each of so many parts, in order: which occur there, but not just when."""
    return np.hstack([np.sort(part) for part in np.array_split(signals, _at_least_one(parts), 1)])


def _spectrum(signals: Floats) -> Floats:
    """The root of each frequency's magnitude, so that the strongest does not drown the rest."""
    return np.asarray(np.sqrt(np.abs(np.fft.rfft(signals, norm="ortho"))))


def _autocorrelation(signals: Floats) -> Floats:
    """At each lag up to half of the length."""
    length = signals.shape[1]
    powers = np.abs(np.fft.rfft(_standard(signals), 2 * length)) ** 2
    return np.asarray(np.fft.irfft(powers)[:, : length // 2 + 1] / length)


def _length(signals: Floats) -> Floats:
    return np.full((len(signals), 1), float(signals.shape[1]))


def _at_least_one(count: int) -> int:
    if not 1 <= count <= 10**5:
        raise ValueError("its number must be from 1 to 100,000.")
    return count


SIGNAL_OPERATORS = (
    Step("diff", _diff),
    Step("smooth", _smooth, constants={"points": (2, 32)}),
    Step("resample", _resample, constants={"points": (8, 128)}),
    Step("window", _window, constants={"start": (0.0, 0.9), "width": (0.1, 0.7)}),
    Step("standard", _standard),
    Step("abs", np.abs),
    Step("sort", _sort, constants={"parts": (1, 32)}),
    Step("spectrum", _spectrum),
    Step("autocorrelation", _autocorrelation),
    Step("length", _length),
    MANHATTAN,
    EUCLIDEAN,
    DTW,
)


class Signal(ArrayKind):
    """A column of signals, such as heartbeats or spectra. Evolution finds how to compare them.

    Gaps are bridged by straight lines. If the training signals differ in length, or are padded
    with NaN, a signal ends at its last number and may have any length.

    Parameters
    ----------
    *sources : str, int or list
        The columns that hold its points, in order: a pattern such as `"t*"`, names or positions.
        Or one column that holds arrays; by default, the column of its own name.

    Examples
    --------
    >>> import pandas as pd
    >>> from evoknn import KMeanClassifier, Signal
    >>> X = pd.DataFrame({"t0": [0, 0], "t1": [1, 0], "t2": [0, 0], "t3": [0, 0]})
    >>> model = KMeanClassifier(1, distance="dtw(beat, 1)", columns={"beat": Signal("t*")})
    >>> late = pd.DataFrame({"t0": [0], "t1": [0], "t2": [1], "t3": [0]})
    >>> model.fit(X, ["peak", "flat"]).predict(late).tolist()
    ['peak']
    """

    operators, measure, unit = SIGNAL_OPERATORS, EUCLIDEAN, "points"

    def usual_length(self, given: Sequence[Floats]) -> tuple[int, bool]:
        lengths = np.array([np.flatnonzero(~np.isnan(signal))[-1] + 1 for signal in given])
        widths = np.array(list(map(len, given)))
        has_gaps = any(
            np.isnan(signal[:end]).any() for signal, end in zip(given, lengths, strict=True)
        )
        # Where there are gaps elsewhere too, a few at the end are no padding.
        if np.ptp(widths) or np.mean(lengths < widths) > 0.5 * has_gaps:
            return int(np.median(lengths)), True
        return int(widths[0]), False

    def cleaned(self, given: Floats, lengths_vary: bool) -> Floats:
        if len(known := np.flatnonzero(~np.isnan(given))) == len(given):
            return given
        times = np.arange(known[-1] + 1 if lengths_vary else len(given))
        return np.asarray(np.interp(times, known, given[known]))

    def ideas(self, length: int, lengths_vary: bool) -> Sequence[str]:
        """Its shape, slope and bend, at three scales: in step, warped, and sorted in parts."""
        found = ["manhattan(spectrum({0}))", "manhattan(autocorrelation({0}))"]
        found += ["manhattan(length({0}))"] * lengths_vary
        for points in length, 64, 24:
            shape = "{0}" if points >= length else f"resample({{0}}, {points})"
            slope, bend = f"diff({shape})", f"diff(diff({shape}))"
            found += [f"euclidean({shape})", f"manhattan({slope})"]
            found += [f"dtw({view}, 0.1)" for view in (shape, slope) if min(points, length) <= 64]
            for parts in 1, 4, 16:
                if 3 * parts <= min(points, length):
                    found += [f"manhattan(sort({view}, {parts}))" for view in (shape, slope, bend)]
        return list(dict.fromkeys(found))
