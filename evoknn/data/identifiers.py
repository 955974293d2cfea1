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
_ID_WORD = r"id|key|(row|sample|serial|case|record)[ _]?(no|nr|num|number)"
_ID_NAME = re.compile(
    rf"(?i:(^|[\W_])({_ID_WORD})\.?$|^id[\W_]|^(index|idx|rowid|rownames|no|nr|#)\.?$)"
    r"|[a-z]I[dD]$|^Unnamed: 0$"
)
_SUBJECT_NAME = re.compile(
    r"(patient|subject|subj|participant|person|respondent|individual|user|customer|client|student"
    r"|animal|donor|speaker|household|pid|mrn)[\W_]*(?P<id>id|no|nr|num|number|code|#)?\.?",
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
    is_count = _counts_rows(known) or (name.lower() == "row" and len(known) >= ENOUGH_ROWS)
    return is_count and known.nunique() > 0.9 * len(known)


def _has_name_of_identifier(column: "pd.Series[Any]") -> bool:
    """A few values under a name such as `site_id` are categories; under `patient_id`, never."""
    subject = _SUBJECT_NAME.fullmatch(name := str(column.name))
    if not (subject or _ID_NAME.search(name)) or not _could_be_names(column):
        return False
    return column.nunique() > (0 if subject and subject["id"] else FEW_VALUES)


def _could_be_names(column: "pd.Series[Any]") -> bool:
    """Whether it holds text or whole numbers."""
    values = column.dropna().to_numpy()
    if (kind := infer_dtype(values)) in ("floating", "decimal", "mixed-integer-float"):
        return bool(np.isfinite(values := values.astype(float)).all() and (values % 1 == 0).all())
    return kind in ("string", "integer", "mixed-integer")


def _counts_rows(known: "pd.Series[Any]") -> bool:
    """Whether it counts from 0 or 1, down the rows or, if they were shuffled, along their index."""
    if len(known) < ENOUGH_ROWS or infer_dtype(known) == "mixed-integer":
        return False
    values = known.to_numpy(float)
    if known.index.dtype.kind in "iu" and set(values - known.index.to_numpy()) in ({0}, {1}):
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
    if not found and y is not None and np.ndim(y) == 1:
        found = [column for column in (*levels, *columns) if _lies_as_subjects(column, y)]
    if not found:
        return None
    # A patient comes before a visit, and a household before the people in it.
    best = min(found, key=lambda c: (not _SUBJECT_NAME.fullmatch(str(c.name)), c.nunique()))
    is_known, subjects = best.notna().to_numpy(), len(best) + np.arange(len(best))
    subjects[is_known] = pd.factorize(unified(best.to_numpy()[is_known]), sort=True)[0]
    return pd.Series(subjects, name=best.name)  # a row with no id is a subject of its own


def _repeats(column: "pd.Series[Any]") -> bool:
    return 3 <= column.nunique() < column.count()


def _lies_as_subjects(column: "pd.Series[Any]", y: ArrayLike) -> bool:
    if not (_could_be_names(column) and _repeats(column)):
        return False
    is_known = column.notna().to_numpy()
    known = pd.Series(column.to_numpy()[is_known])
    sizes, name = known.value_counts(), str(column.name)
    if _SUBJECT_NAME.fullmatch(name) or name.lower() == "id":  # a few, but not "maths" or "cat"
        return all(re.search(r"\d", str(value)) for value in sizes.index)
    if len(sizes) < ENOUGH_ROWS or sizes.median() < 2:
        return False
    # With no telling name, a subject's rows lie together, or all have the same target. A
    # measurement does the first if the table is sorted by it, and the second if it parts the
    # classes; but then its values differ in frequency, and neighbouring ones share a class.
    together = (known != known.shift()).sum() == len(sizes)
    targets = pd.Series(np.asarray(y)[is_known]).groupby(known)
    changes = (targets.first() != targets.first().shift()).mean()
    return bool(
        (together and (sizes.nunique() == 1 or infer_dtype(known) == "string"))
        or (targets.nunique().max() == 1 and changes > 0.25)
    )
