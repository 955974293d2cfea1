"""What all the plots share: checks on the model, axes, colours, labels and legends."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib import colormaps
from matplotlib.axes import Axes


class NothingToDraw(ValueError):
    """The model, or the data, lacks what a picture shows."""


def needing(model: Any, attribute: str, what: str) -> Any:
    """A fitted model's `attribute`. If it has none, the error calls that `what`."""
    if not hasattr(model, "formulas_"):
        raise ValueError(f"Expected a fitted model of evoknn, not {model!r:.80}.")
    if not hasattr(model, attribute):
        raise NothingToDraw(f"A {type(model).__name__} has no {what}.")
    return getattr(model, attribute)


MOST_DOTS = 1500
DOTS: dict[str, Any] = {"s": 18, "edgecolors": "white", "linewidths": 0.4}
_LONGEST, _MARKERS = 40, "os^"
_COLOURS = [colormaps["tab10"](place) for place in range(10)]
_COLOURS += [colormaps["tab20b"](place) for place in (*range(0, 20, 4), *range(3, 20, 4))]
_COLOURS += [colormaps["tab20"](place) for place in range(1, 20, 2)]


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    return ax or plt.subplots(figsize=(width, height), layout="constrained")[1]


def colour(place: int) -> Any:
    return _COLOURS[place % len(_COLOURS)]


def class_dots(ax: Axes, xs: Any, ys: Any, codes: Any, count: int) -> list[Any]:
    """Draw rows in the colours of their classes, and return a handle for each class."""
    return [
        ax.scatter(
            xs[codes == c], ys[codes == c], color=colour(c), marker=_MARKERS[c // 10 % 3], **DOTS
        )
        for c in range(count)
    ]


def one_line(name: object) -> str:
    return "".join(c if c.isprintable() else " " for c in str(name))


def shorten(name: object, longest: int = _LONGEST) -> str:
    """`name` as one printable line, cut in the middle since long names often differ at the end."""
    text = one_line(name)
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"


def literal(text: str) -> str:
    """Escape text so that matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")


def label(name: object, longest: int = _LONGEST) -> str:
    return literal(shorten(name, longest))


def side_legend(ax: Axes, handles: list[Any], labels: list[str]) -> None:
    """Put a legend beside the axes. Labels are set last, or matplotlib would hide `_name`."""
    legend = ax.legend(
        handles,
        ["-"] * len(labels),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize="small",
        ncols=1 + (len(labels) - 1) // 18,
    )
    for text, written in zip(legend.get_texts(), labels, strict=True):
        text.set_text(written)
