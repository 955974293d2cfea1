"""The scores of a comparison, and their means, ranks and tests."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from ..common import Floats, check_choice

FIT = ["data", "method", "seed", "fold"]  # the columns that say which fit a row is about
COSTS = ["size", "seconds"]
_DIGITS = 12  # means that differ only by rounding are tied


@dataclass(frozen=True, eq=False)
class Results:
    """What `compare` measured. Every `score` argument is by default the first score.

    Attributes
    ----------
    scores : DataFrame
        A row for each fit: `data`, `method`, `seed`, `fold`, each score, `size` and `seconds`.
    failures : DataFrame
        A row for each score that an error left as NaN: `data`, `method`, `seed`, `fold`, `score`
        and `error`.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, compare, read_table
    >>> results = compare({"k-Mean": KMeanClassifier()}, {"iris": read_table("iris")})
    >>> results.means().index.tolist()
    ['iris']
    """

    scores: pd.DataFrame
    failures: pd.DataFrame

    def summary(self, score: str | None = None, against: str | None = None) -> pd.DataFrame:
        """A row for each method: its means, its mean rank, and its record against one method.

        Parameters
        ----------
        score : str, optional
            The score to rank and test by.
        against : str, optional
            The method that the others are tested against. By default the first.

        Returns
        -------
        DataFrame
            The mean over data sets of each score, `size` and `seconds`; the mean `rank`; `wins`,
            `ties`, `losses` and `p`, as in `tests`; and on how many data sets the method `failed`.
        """
        columns = self.scores.columns.drop(FIT)
        table = pd.DataFrame({name: self.means(name).mean(skipna=False) for name in columns})
        table["rank"] = self.ranks(score).mean()
        tests = self.tests(score, table.index[0] if against is None else against)
        table = table.join(tests.set_index("method").drop(columns="against"))
        return table.assign(failed=self.means(score).isna().sum())

    def means(self, score: str | None = None) -> pd.DataFrame:
        """The mean over folds and seeds, with a row for each data set and a column for each method.

        It is NaN where a method failed on any fold, or lacks a score that another method has. A
        fold on which the score is undefined for all, as AUC is on one class, is left out.
        """
        return self._means(score, "data")

    def _means(self, score: str | None, by: str) -> pd.DataFrame:
        """The same, with a row for each value in the column `by`."""
        columns = list(self.scores.columns.drop(FIT))
        score = columns[0] if score is None else score
        check_choice("score", score, columns)
        values = self.scores.set_index(FIT)[score]
        failed = self.failures[self.failures["score"] == score].set_index(FIT).index
        defined = values.notna().groupby(["data", "seed", "fold"]).transform("any")
        lacking = values.isna() & (defined | values.index.isin(failed))
        cell = [by, "method"]
        means = values.groupby(cell).mean().mask(lacking.groupby(cell).any()).unstack()
        return pd.DataFrame(means, self.scores[by].unique(), self.scores["method"].unique())

    def ranks(self, score: str | None = None) -> pd.DataFrame:
        """The ranks of `means` on each data set. The highest is 1, and a failure comes last."""
        return self.means(score).round(_DIGITS).rank(axis=1, ascending=False, na_option="bottom")

    def tests(self, score: str | None = None, against: str | None = None) -> pd.DataFrame:
        """Wilcoxon's two-sided signed-rank tests, with Holm's correction.

        They are over the data sets, or on a single one over its runs: each seed's mean over the
        folds. If the seed changes the score of neither method, their runs count as one.

        Parameters
        ----------
        score : str, optional
            The score to test. A failure counts as the largest loss.
        against : str, optional
            The method that each other one is tested against. By default all pairs are tested.

        Returns
        -------
        DataFrame
            A row for each pair: `method`, `against`, the data sets or runs that `method` `wins`,
            `ties` and `losses`, and `p`, corrected for the number of rows.
        """
        is_over_runs = self.scores["data"].nunique() == 1
        means = self._means(score, "seed" if is_over_runs else "data").fillna(-np.inf)
        pairs = list(combinations(means.columns, 2))
        if against is not None:
            check_choice("against", against, list(means.columns))
            pairs = [(method, against) for method in means.columns.drop(against)]
        rows = []
        for method, rival in pairs:
            gains = np.nan_to_num((means[method] - means[rival]).round(_DIGITS))  # two failures tie
            if is_over_runs and len(means[[method, rival]].round(_DIGITS).drop_duplicates()) == 1:
                gains = gains[:1]
            p = wilcoxon(gains).pvalue if gains.any() else 1.0
            rows.append((method, rival, sum(gains > 0), sum(gains == 0), sum(gains < 0), p))
        table = pd.DataFrame(rows, columns=["method", "against", "wins", "ties", "losses", "p"])
        table = table.astype({"wins": "Int64", "ties": "Int64", "losses": "Int64"})
        return table.assign(p=_holm(table["p"].to_numpy(float)))


def _holm(p: Floats) -> Floats:
    order = np.argsort(p)
    corrected = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]
