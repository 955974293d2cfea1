"""Put a prediction and its two sides in the user's terms: labels, names, units and sentences."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..common import Floats, Integers
from ..data.encoding import Encoding
from ..distance.model import DistanceModel
from ..distance.neighbours import TIE
from ..distance.rules import MatrixRule
from ..expression.features import columns_of
from ..forest.model import ForestModel
from ..prototypes.model import PrototypeModel
from ..regions import RegionalModel
from ..training import TrainingSet
from .contrasts import Contrast, Explainable, Gap, Side, contrast_of_member, contrasts
from .display import class_name, number, percent, plain
from .result import Explanation
from .signals import SeenSignals, seen_signals
from .values import Reader


def explain(
    model: Explainable, encoding: Encoding, row: Floats, given: Sequence[Any]
) -> Explanation:
    """Explain one encoded row. Its values as `given` have the names of unseen categories."""
    data, outputs = model.data, model.predict(row, None)[0]
    if data.labels:
        codes, contrast = _against_the_rival(model, row, outputs)
        if gaps := _gaps(model.data, encoding, row[0]):
            (contrast,) = contrasts(model, row, codes, gaps)
        prediction, rival = (data.labels[code] for code in codes)
        notes = list(_on_classes(contrast, [prediction, rival], outputs[codes]))
        notes += _on_gaps(model, encoding, contrast, gaps)
    else:
        codes, gaps = [], []
        prediction, rival, (contrast,) = float(outputs[0]), None, contrasts(model, row, codes)
        notes = list(_on_numbers(model, contrast.near, _before_twins(model, row)))
    if isinstance(model, ForestModel):
        notes.append("This is a summary: each member of the forest has its own neighbours.")
        if share := _kernels_share(model):
            notes.append(
                f"Kernels, which use rows of any class, make {share:.0%} of the prediction."
            )
    notes += _on_twins(model, row)
    if data.class_weights is not None:
        notes.append("Each class's probability was then multiplied by its class weight.")

    sides = {"near": contrast.near} | ({"far": contrast.far} if data.labels else {})
    neighbours = pd.concat([_heaviest_first(name, side) for name, side in sides.items()])
    rows = neighbours.index.to_numpy()
    if isinstance(model, PrototypeModel):
        notes += _on_filling(model, row)
        row, X, index = model.filled(row), model.references, pd.Index(rows, name="prototype")
        neighbours.insert(1, "target", np.asarray(data.classes)[model.codes[rows]])
    else:
        X, index = data.X, pd.Index(_positions(data)[rows], name="row")
        neighbours.insert(1, "target", data.target[rows])
    leaves, values, arrays = Reader(model.pset, encoding, X, row).tables(contrast, rows, given)
    signals, caption = _signals(model, row, contrast, codes, gaps)
    return Explanation(
        prediction,
        rival,
        pd.Series(outputs[: len(data.labels)], data.labels),
        tuple(notes),
        (contrast.near.distance, contrast.far.distance),
        leaves,
        contrast.others,
        neighbours.set_axis(index),
        values.set_axis(index),
        arrays,
        signals,
        caption,
    )


def _signals(
    model: Explainable, row: Floats, contrast: Contrast, codes: Sequence[int], gaps: Sequence[Gap]
) -> tuple[tuple[SeenSignals, ...], str]:
    """What the picture draws, and its caption. A forest has too many leaves to draw them all."""
    data, caption = model.data, "On the right of each leaf is its part in the lead."
    if isinstance(model, PrototypeModel):
        return (), ""
    if isinstance(model, ForestModel):
        shares = model.shares
        readers = [n for n, member in model.in_use.items() if _reads_signals(member.distance)]
        if not readers:
            return (), ""
        best = max(readers, key=shares.__getitem__)
        contrast = contrast_of_member(model, best, row, codes, gaps)
        which = " that reads a signal" * bool(shares[best] < shares.max())
        caption = (
            f"The leaves and neighbours of the forest's heaviest member{which} "
            f"({shares[best]:.0%} of its weight). {caption}"
        )
    found = seen_signals(contrast, model.pset, data.X, row, not data.labels)
    signals = tuple(seen.renumbered(_positions(data).take) for seen in found)
    return signals, caption * bool(signals)


def _reads_signals(model: DistanceModel) -> bool:
    return any(columns_of(tree) & set(model.data.signals) for tree in model.trees)


def explain_in_region(model: RegionalModel, row: Floats, table: Any) -> Explanation:
    """The explanation of the row's own region. The row is also given as the user's `table`."""
    rule = next(rule for rule, rows in model.regions.members(row).items() if rows.size)
    data, part = model.data, model.estimators[rule]
    probabilities = pd.Series(model.predict(row, table)[0], data.labels)
    where = f"The row lies in the region where {plain(rule)}"
    if rule not in model.fitted:
        return Explanation(part, None, probabilities, (f"{where}, which has only this class.",))
    if not hasattr(part, "explain"):
        raise ValueError(f"A {type(part).__name__} has no distance, so it cannot explain a row.")
    inner: Explanation = part.explain(table)
    positions = _positions(data)[model.regions.members(data.X)[rule]]
    if (index := inner.neighbours.index).name == "row":
        index = pd.Index(positions[index], name="row")
    notes = [f"{where}, which has a model of its own."] * (len(model.estimators) > 1)
    return replace(
        inner,
        probabilities=probabilities,
        neighbours=inner.neighbours.set_axis(index),
        values=inner.values.set_axis(index),
        signals=tuple(seen.renumbered(positions.take) for seen in inner.signals),
        notes=(*notes, *inner.notes),
    )


def _against_the_rival(
    model: Explainable, row: Floats, proba: Floats
) -> tuple[list[int], Contrast]:
    """Where several classes come second, as those with no vote do, the rival is the nearest."""
    winner, second = np.argsort(-proba, kind="stable")[:2].tolist()
    rivals = [code for code in range(len(proba)) if proba[code] == proba[second] and code != winner]
    found = contrasts(model, row, [winner, *rivals])
    nearest = int(np.argmin([contrast.far.distance for contrast in found]))
    return [winner, rivals[nearest]], found[nearest]


def _gaps(data: TrainingSet, encoding: Encoding, row: Floats) -> list[Gap]:
    """The columns that the row lacks, as do some training rows."""
    X, width, gaps = data.X, len(encoding.names), []
    indicators = list(encoding.indicators.values())[: data.n_indicators]
    for place, value in enumerate(row[:width]):
        is_shared = np.isnan(X[:, place]) if np.isnan(value) else X[:, place] == value
        if is_shared.any() and (np.isnan(value) or _is_missing(encoding, place, value)):
            own = (at for at, (owner, _) in enumerate(indicators, width) if owner == place)
            gaps.append(Gap([place, *own], is_shared))
    return gaps


def _is_missing(encoding: Encoding, place: int, code: float) -> bool:
    """Whether this is the code of a column's missing category."""
    return place in encoding.categories and bool(pd.isna(encoding.categories[place][int(code)]))


def _positions(data: TrainingSet) -> Integers:
    return np.arange(len(data)) if data.given_at is None else data.given_at


def _heaviest_first(name: str, side: Side) -> pd.DataFrame:
    columns = {"side": name, "distance": side.distances, "share": side.shares}
    table = pd.DataFrame(columns | ({} if side.pulls is None else {"pull": side.pulls}), side.rows)
    return table.iloc[side.heaviest_first()]


def _on_classes(contrast: Contrast, labels: Sequence[Any], proba: Floats) -> Iterator[str]:
    (ours, theirs), near, far = map(class_name, labels), contrast.near, contrast.far
    if near.pulls is not None and far.pulls is not None:
        yield (
            f"By the kernel, rows pull {number(near.pulls.sum())} towards {ours} and "
            f"{number(-far.pulls.sum())} towards {theirs}. Each side is the rows that pull that "
            "way, whatever their own class."
        )
    if near.votes or far.votes:
        yield (
            f"A count of the nearest rows gives {percent(near.votes)} to {ours} and "
            f"{percent(far.votes)} to {theirs}."
        )
    if proba[0] <= proba[1] * (1 + 2 * TIE):
        yield "The two classes are equally probable, so a tie was broken."


def _on_gaps(
    model: Explainable, encoding: Encoding, contrast: Contrast, gaps: Sequence[Gap]
) -> Iterator[str]:
    for gap in gaps:
        if contrast.leaves_that_share(gap, model.pset):
            yield (
                f"{plain(encoding.names[gap.columns[0]])} is missing here and in all these "
                "neighbours. That kept other rows away, and its part is what the lead gains by it."
            )


def _on_numbers(model: Explainable, near: Side, prediction: float) -> Iterator[str]:
    if (pulls := near.pulls) is not None:
        yield (
            f"The kernel starts from {number(prediction - pulls.sum())}. Together, the rows' pulls "
            f"add {number(pulls.sum())}."
        )
    else:
        mean = near.shares @ model.data.y[near.rows]
        rest = 0 if np.isclose(prediction, mean, TIE, 0) else prediction - mean
        cause = "the slope of a plane through them adds"
        if isinstance(model, ForestModel) and _kernels_share(model):
            cause = "planes through them, and the kernels, add"
        first = model.members[0].distance if isinstance(model, ForestModel) else model
        if isinstance(first, DistanceModel) and isinstance(first.rule, MatrixRule):
            cause = f"the rule {first.rule.name} adds"
        yield f"The neighbours' weighted mean is {number(mean)}, and {cause} {number(rest)}."
    these = "are its neighbours" if pulls is None else "pull most"
    yield f"The parts tell why these rows {these}, not what raises the number."


def _kernels_share(forest: ForestModel) -> float:
    return sum(member.kernel[1] for member in forest.members)


def _before_twins(model: Explainable, row: Floats) -> float:
    """The number that the rules give, before it follows any equal training rows."""
    if isinstance(model, ForestModel):
        return sum(
            share * _before_twins(part, member.view(row))
            for member in model.in_use.values()
            for share, part in zip(member.shares, member.models, strict=True)
        )
    assert isinstance(model, DistanceModel)
    return float(model.changed(agreement=0).predict(row, None)[0, 0])


def _on_twins(model: Explainable, row: Floats) -> Iterator[str]:
    share = 0.0
    if isinstance(model, DistanceModel):
        share = model.twins_share(row)
    if isinstance(model, ForestModel):
        members = model.in_use.values()
        share = sum(m.shares[0] * m.distance.twins_share(m.view(row)) for m in members)
    if share:
        yield f"Training rows that equal this one make {percent(share)} of the prediction."


def _on_filling(model: PrototypeModel, row: Floats) -> Iterator[str]:
    for place in model.columns:
        if np.isnan(row[0, place]):
            name, fill = plain(model.encoding.names[place]), number(model.fills[place])
            yield f"{name} is missing, and is taken as {fill}."
