"""Tables for papers, in LaTeX."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, is_scalar

from ..common import check_choice, check_integer
from .typesetting import Latex, latex_text


def latex_table(
    table: pd.DataFrame,
    *,
    spread: pd.DataFrame | None = None,
    bold: str | None = None,
    digits: int = 3,
) -> str:
    r"""Write a frame as a LaTeX `tabular`, which needs the package `booktabs`.

    Names are escaped, and a missing value is a dash. An index that only counts rows is left out.

    Parameters
    ----------
    table : DataFrame
        Any frame, such as those of `evoknn.compare`'s results.
    spread : DataFrame, optional
        Numbers to write after a ±, under the same labels as those of `table`.
    bold : {"max", "min"}, optional
        Which number of each row is set in bold, with any that are written the same.
    digits : int, default=3
        How many decimals to write. A number of `table` that would show as 0, as a small p would,
        gets a power of ten.

    Returns
    -------
    str

    Examples
    --------
    >>> import pandas as pd
    >>> from evoknn import report
    >>> means = pd.DataFrame({"GP": [0.9512], "k_NN": [0.9]}, index=["iris"])
    >>> print(report.latex_table(means, bold="max"), end="")
    \begin{tabular}{lrr}
    \toprule
     & GP & k\_NN \\
    \midrule
    iris & \textbf{0.951} & 0.900 \\
    \bottomrule
    \end{tabular}
    """
    if not isinstance(table, pd.DataFrame) or not isinstance(spread, pd.DataFrame | None):
        raise ValueError("table and spread must be pandas frames; a Series has to_frame().")
    check_integer("digits", digits, 0)
    values = table.astype(object)
    cells = np.array(values.map(lambda value: _cell(value, digits)), object)
    is_numeric = np.array([is_numeric_dtype(kind) for kind in table.dtypes], bool)
    if bold is not None:
        check_choice("bold", bold, ["max", "min"])
        numbers = table.loc[:, is_numeric].astype(float)
        best = numbers.eq(numbers.agg(bold, axis=1), axis=0).to_numpy()
        for row, is_best in zip(cells, best, strict=True):
            tied = is_numeric & np.isin(row, row[is_numeric][is_best])
            row[tied] = [rf"\textbf{{{cell}}}".replace("{$", r"{\boldmath$") for cell in row[tied]]
    if spread is not None:
        spread = spread.reindex_like(table)
        if not (known := (spread.notna() & table.notna()).to_numpy()).any():
            raise ValueError("spread has no number under the labels of table's rows and columns.")
        cells[known] += [rf" $\pm$ {value:.{digits}f}" for value in spread.to_numpy()[known]]

    is_count = table.index.names == [None] and table.index.dtype.kind == "i"
    levels = [] if is_count else list(range(table.index.nlevels))
    names = [latex_text(str(table.index.names[level] or "")) for level in levels]
    heading = [" ".join(map(str, np.atleast_1d(name))).strip() for name in table.columns]
    labels = table.index.to_frame().iloc[:, levels].astype(object)
    body = np.hstack([labels.map(lambda value: _cell(value, digits)), cells])
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{'l' * len(levels)}{''.join(np.where(is_numeric, 'r', 'l'))}}}",
            r"\toprule",
            _line([*names, *map(latex_text, heading)]),
            r"\midrule",
            *map(_line, body),
            r"\bottomrule",
            "\\end{tabular}\n",
        ]
    )


def _line(cells: Any) -> str:
    """A leading bracket or star would be read as part of the command that ended the last line."""
    text = " & ".join(cells)
    return "{}" * text.lstrip().startswith(("[", "*")) + text + r" \\"


def _cell(value: Any, digits: int) -> str:
    if is_scalar(value) and pd.isna(value):
        return "--"
    if isinstance(value, bool) or not isinstance(value, Real):
        return latex_text(str(value))
    size = abs(float(value))
    text = str(abs(value)) if isinstance(value, Integral) else f"{size:.{digits}f}"
    if size and not float(text):
        figures, power = f"{size:.1e}".split("e")
        text = f"${Latex().number(figures, int(power))}$"
    return "$-$" * (float(value) < 0) + (r"$\infty$" if size == np.inf else text)
