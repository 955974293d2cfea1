"""Tell the columns that name rows or subjects from those that describe them.

An identifier is no feature: in a table that is sorted by class, the row's number foretells the
class. And where it repeats, it names a subject, such as a patient, whose rows belong together.
"""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import infer_dtype

from ..labels import unified
from .frames import Reading
from .notation import FEW_VALUES, is_number

ENOUGH_ROWS = 20  # to judge a column by its values
_LEAST_ROWS_EACH = 1.05  # on average, for a fit to take an id for its groups
_ID_WORD = r"id|key|(row|sample|serial|case|record)[ _]?(no|nr|num|number)"
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])({_ID_WORD})\.?$|^id[\W_]|^(index|idx|rowid|rownames|no|nr|#)\.?$)"
    r"|[a-z]I[dD]$|^Unnamed: 0$"
)
_SUBJECT_NAME = re.compile(
    r"(patient|pat|subject|u?subj|participant|person|respondent|individual|user|customer"
    r"|client|student|animal|donor|speaker|household|pid|eid|mrn)"
    r"[\W_]*(?P<id>id|no|nr|num|number|code|#)?\.?",
    re.IGNORECASE,
)


def find_identifiers(X: pd.DataFrame, kept: Collection[int] = ()) -> list[int]:
    """The places of a frame's identifiers, but for the `kept` ones; none if nothing else varies.

    The features of a file have been judged already, on all its rows.
    """
    judged = set(Reading.of(X).features)
    found = [
        place
        for place, (name, column) in enumerate(X.items())
        if place not in kept and name not in judged and is_identifier(column)
        # Numbers written as text are measurements, however much they vary.
        if _has_name_of_identifier(column) or not _are_numerals(column)
    ]
    others = (column for place, (_, column) in enumerate(X.items()) if place not in found)
    return found if found and any(column.astype(str).nunique() > 1 for column in others) else []


def free_text(X: pd.DataFrame) -> list[int]:
    """The places of the columns of text that are not called ids, however much they vary."""
    return [
        place
        for place, (_, column) in enumerate(X.items())
        if infer_dtype(column) == "string" and not _has_name_of_identifier(column)
    ]


def _are_numerals(column: "pd.Series[Any]") -> bool:
    values = column.iloc[:1000]
    return 2 * sum(isinstance(value, str) and is_number(value) for value in values) > len(values)


def is_identifier(column: "pd.Series[Any]") -> bool:
    """Whether a column names its rows or their subjects, to judge by its name or its values."""
    if _has_name_of_identifier(column):
        return True
    if isinstance(column.dtype, pd.CategoricalDtype) or not _could_be_names(column):
        return False
    known, name = column.dropna(), str(column.name)
    if infer_dtype(known) == "string":
        return len(known) >= ENOUGH_ROWS and 2 * known.nunique() > len(known)
    if _ID_NAME.search(name):
        return _counts_rows(known) or 3 * known.nunique() > len(known)
    # Hours and days count up too, but come round again.
    return _counts_rows(known) and known.nunique() > 0.9 * len(known)


def _has_name_of_identifier(column: "pd.Series[Any]") -> bool:
    """A few values under a name such as `site_id` are categories; under `patient_id`, never."""
    subject = _SUBJECT_NAME.fullmatch(name := str(column.name))
    if subject and subject["id"]:
        return bool(column.count())
    is_named = subject or _ID_NAME.search(name)
    return bool(is_named) and _could_be_names(column) and column.nunique() > FEW_VALUES


def _could_be_names(column: "pd.Series[Any]") -> bool:
    """Whether it holds text or whole numbers."""
    values = column.dropna().to_numpy()
    if (kind := infer_dtype(values)) in ("floating", "decimal", "mixed-integer-float"):
        return bool(np.isfinite(values := values.astype(float)).all() and (values % 1 == 0).all())
    return kind in ("string", "integer", "mixed-integer")


def _counts_rows(known: "pd.Series[Any]") -> bool:
    """Whether it counts from 0 or 1: down the rows, along their index, or in any order.

    Rows may have been shuffled or split off since they were counted. No measurement fills half of
    the numbers up to its largest without ever repeating one.
    """
    if len(known) < ENOUGH_ROWS or infer_dtype(known) == "mixed-integer":
        return False
    values = known.to_numpy(float)
    is_dense = 0 <= values.min() <= 1 + len(values) / 20 and values.max() < 2 * len(values)
    if is_dense and known.is_unique:
        return True
    if known.index.dtype.kind in "iu":
        offsets = values - known.index.to_numpy()
        if offsets[0] in (0, 1) and not np.ptp(offsets):
            return True
    return values[0] in (0, 1) and bool(np.mean(np.diff(values) == 1) > 0.9)


def find_subjects(
    X: pd.DataFrame, kept: Collection[int] = (), y: ArrayLike | None = None
) -> "pd.Series[int] | None":
    """Each row's subject, if a column or the index names subjects that have several rows each.

    Such a column is known by its name, unless it is `kept` as a feature. Given the target `y`,
    one whose values only lie as subjects' do counts too: a score should rather be too low.
    """
    judged = set(Reading.of(X).features)
    levels = [pd.Series(X.index.get_level_values(n)) for n in X.index.names if isinstance(n, str)]
    columns = [column for place, (_, column) in enumerate(X.items()) if place not in kept]
    unjudged = [*levels, *(column for column in columns if column.name not in judged)]
    found = [column for column in unjudged if _has_name_of_identifier(column) and _repeats(column)]
    if y is None:  # a fit with groups no longer finds copies, which a stray repeat is not worth
        found = [c for c in found if c.count() >= _LEAST_ROWS_EACH * c.nunique()]
    if not found and y is not None and np.ndim(y) == 1:
        found = [column for column in (*levels, *columns) if _lies_as_subjects(column, y)]
    if not found:
        return None
    # A patient comes before a visit, and a household before the people in it.
    best = min(found, key=lambda c: (not _SUBJECT_NAME.fullmatch(str(c.name)), c.nunique()))
    is_known, subjects = best.notna().to_numpy(), len(best) + np.arange(len(best))
    subjects[is_known] = pd.factorize(unified(best.to_numpy()[is_known]), sort=True)[0]
    return pd.Series(subjects, name=best.name)  # a row with no id is a subject of its own


def find_people(X: pd.DataFrame) -> "pd.Series[Any] | None":
    """A column such as `person_id`, which shows that each row is one person whatever its weight."""
    named = (column for name, column in X.items() if _SUBJECT_NAME.fullmatch(str(name)))
    return next((c for c in named if _has_name_of_identifier(c) and c.notna().all()), None)


def _repeats(column: "pd.Series[Any]") -> bool:
    return 3 <= column.nunique() < column.count()


def _lies_as_subjects(column: "pd.Series[Any]", y: Any) -> bool:
    if not _could_be_names(column):
        return False
    sizes, name = column.value_counts(), str(column.name)
    sizes = sizes[sizes > 0]
    if _SUBJECT_NAME.fullmatch(name) or name.lower() == "id":  # a few, but not "maths" or "cat"
        return _repeats(column) and all(re.search(r"\d", str(value)) for value in sizes.index)
    if len(sizes) < ENOUGH_ROWS or not 2 <= sizes.median() <= FEW_VALUES:
        return False
    # With no telling name, there are many subjects, whose few rows all have the same target. So
    # have a measurement's, if it parts the classes; but then neighbouring values share a class.
    is_known = column.notna().to_numpy()
    targets = pd.Series(np.asarray(y)[is_known]).groupby(column.to_numpy()[is_known])
    if np.asarray(y).dtype.kind == "f":  # the same but for noise, and unlike its neighbours'
        return bool(10 * targets.var().mean() < np.var(y) < 2 * targets.mean().diff().var())
    firsts = targets.first()
    return bool(targets.nunique().max() == 1 and (firsts != firsts.shift()).mean() > 0.25)
