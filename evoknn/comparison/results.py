"""What a comparison measured, and its means, ranks, tests and stability."""

from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from ..common import Floats, check_choice

FIT = ["data", "method", "seed", "fold"]  # the columns that say which fit a row is about
PARTS = ["region", "member", "label"]  # and which of its formulas or searches
COSTS = ["size", "seconds"]  # of these, less is better
# The frames that may have any number of rows for a fit, and their columns when they have none.
FRAMES = {
    "histories": ["gen"],
    "formulas": ["formula"],
    "leaves": ["kind", "name", "weight"],
    "collected": [],
}
_DIGITS = 12  # means that differ only by rounding are tied


def _empty(name: str) -> pd.DataFrame:
    return pd.DataFrame(columns=[*FIT, *FRAMES[name]])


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
    histories : DataFrame
        A row for each generation of each fit: those four, and what the model's `history_` has.
        A forest's rows have a `member`, and a composite's a `label`.
    formulas : DataFrame
        A row for each `formula` of each fit, with its class's `label`, `member` or `region`.
    leaves : DataFrame
        What `stability` counts. A row for each leaf and column that a fit uses: its `kind`, `name`
        and `weight`, which is 1 but in a forest.
    collected : DataFrame
        The rows that `collect` returned for each fit.

    Examples
    --------
    >>> from evoknn import KMeanClassifier, compare, read_table
    >>> results = compare({"k-Mean": KMeanClassifier()}, {"iris": read_table("iris")})
    >>> results.means().index.tolist()
    ['iris']
    """

    scores: pd.DataFrame
    failures: pd.DataFrame
    histories: pd.DataFrame = field(default_factory=partial(_empty, "histories"))
    formulas: pd.DataFrame = field(default_factory=partial(_empty, "formulas"))
    leaves: pd.DataFrame = field(default_factory=partial(_empty, "leaves"))
    collected: pd.DataFrame = field(default_factory=partial(_empty, "collected"))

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
            `ties`, `losses`, `p` and `A`, as in `tests`; and on how many data sets it `failed`.
        """
        columns = self.scores.columns.drop(FIT)
        table = pd.DataFrame({name: self.means(name).mean(skipna=False) for name in columns})
        table["rank"] = ranks = self.ranks(score).mean()
        tests = self.tests(score, ranks.index[0] if against is None else against)
        table = table.join(tests.set_index("method").drop(columns="against"))
        return table.assign(failed=self.means(None if score in COSTS else score).isna().sum())

    def means(self, score: str | None = None) -> pd.DataFrame:
        """The mean over folds and seeds, with a row for each data set and a column for each method.

        It is NaN where a method failed on any fold, or lacks a score that another method has. A
        fold on which the score is undefined for all, as AUC is on one class, is left out.
        """
        return self._means(score, ["data"]).rename_axis(None)

    def runs(self, score: str | None = None) -> pd.DataFrame:
        """As `means`, with a row for each data set and seed. A run is one seed on every fold."""
        return self._means(score, ["data", "seed"])

    def _means(self, score: str | None, by: list[str]) -> pd.DataFrame:
        columns = list(self.scores.columns.drop(FIT))
        score = columns[0] if score is None else score
        check_choice("score", score, columns)
        values = self.scores.set_index(FIT)[score]
        failed = self.failures[self.failures["score"] == score].set_index(FIT).index
        defined = values.notna().groupby(["data", "seed", "fold"]).transform("any")
        lacking = values.isna() & (defined | values.index.isin(failed))
        cell = [*by, "method"]
        means = values.groupby(cell).mean().mask(lacking.groupby(cell).any()).unstack()
        rows = self.scores[by].drop_duplicates().set_index(by).index
        return pd.DataFrame(means, rows, self.scores["method"].unique())

    def ranks(self, score: str | None = None) -> pd.DataFrame:
        """The ranks of `means` on each data set. The best is 1, and a failure comes last."""
        return self._merits(score, ["data"]).rank(axis=1, ascending=False).rename_axis(None)

    def _merits(self, score: str | None, by: list[str]) -> pd.DataFrame:
        """Means that are higher where they are better. A method with no size is left out."""
        means = self._means(score, by)
        if score in COSTS:
            known = self.scores.dropna(subset=score)["method"].unique()
            if not len(known):
                raise ValueError(f"No fit has its {score} measured, so there is nothing to rank.")
            means = -means.loc[:, means.columns.isin(known)]
        return means.round(_DIGITS).fillna(-np.inf)

    def tests(
        self, score: str | None = None, against: str | None = None, *, over: str | None = None
    ) -> pd.DataFrame:
        """Wilcoxon's two-sided signed-rank tests with Holm's correction, and effect sizes.

        To win is to have the higher score, but the lower `size` or `seconds`.

        Parameters
        ----------
        score : str, optional
            The score to test. A failure counts as the largest loss.
        against : str, optional
            The method that each other one is tested against. By default all pairs are tested.
        over : {"data", "seeds"}, optional
            With "data", each pair has one test, of its `means`. With "seeds" it has one on each
            data set, of its `runs`; if the seed changes the score of neither method, their runs
            count as one. By default it is "data", unless there is only one data set.

        Returns
        -------
        DataFrame
            A row for each test: its `data`, if "seeds" was asked for; `method` and `against`; the
            data sets or runs that `method` `wins`, `ties` and `losses`; `p`, corrected for the
            number of rows; and Vargha and Delaney's `A`. That is the chance that a random run of
            `method` beats a random run of the other, with a tie as half; over data sets, its mean.
        """
        if over is not None:
            check_choice("over", over, ["data", "seeds"])
        runs, means = self._merits(score, ["data", "seed"]), self._merits(score, ["data"])
        pairs = list(combinations(runs.columns, 2))
        if against is not None:
            check_choice("against", against, list(runs.columns))
            pairs = [(method, against) for method in runs.columns.drop(against)]
        sets, rows = {name: runs.loc[name] for name in means.index}, []
        if over == "seeds" or (over is None and len(sets) == 1):
            for (name, own), pair in product(sets.items(), map(list, pairs)):
                both = own[pair] if len(own[pair].drop_duplicates()) > 1 else own[pair][:1]
                rows.append([name, *pair, *_signed_ranks(both), _superiority(both)])
        else:
            for pair in map(list, pairs):
                effect = np.mean([_superiority(own[pair]) for own in sets.values()])
                rows.append([None, *pair, *_signed_ranks(means[pair]), effect])
        counts = ["wins", "ties", "losses"]
        table = pd.DataFrame(rows, columns=["data", "method", "against", *counts, "p", "A"])
        table = table.astype(dict.fromkeys(counts, "Int64") | {"p": float, "A": float})
        table["p"] = _holm(table["p"].to_numpy())
        return table if over == "seeds" else table.drop(columns="data")

    def stability(self, of: str = "leaf") -> pd.DataFrame:
        """Each leaf's share of the fits, on each data set. Fits that failed are not counted.

        Leaves that differ only in their constants are the same, and show each as `_`. A composite's
        leaves are its components and its gates' features. A forest counts by the weight of the
        members that have the leaf, and calls every axis `axis`. Regions are left out.

        Parameters
        ----------
        of : {"leaf", "column"}, default="leaf"
            With "column", the shares are of the columns that any leaf reads. A composite has none.

        Returns
        -------
        DataFrame
            A row for each data set and leaf, the commonest first, and a column for each method.
        """
        check_choice("of", of, ["leaf", "column"])
        used = self.leaves[self.leaves["kind"] == of].rename(columns={"name": of})
        totals = used.groupby(["data", of, "method"])["weight"].sum().unstack(fill_value=0)
        fits = self.formulas.drop_duplicates(FIT).groupby(["data", "method"]).size().unstack()
        shares = totals.div(fits, level="data")[list(used["method"].unique())].astype(float)
        shares = shares.iloc[np.argsort(-shares.mean(axis=1).to_numpy(), kind="stable")]
        return shares.loc[list(used["data"].unique())].rename_axis(columns=None)


def _signed_ranks(pair: pd.DataFrame) -> tuple[int, int, int, float]:
    """The first column's wins, ties and losses against the second, and their p."""
    gains = np.nan_to_num((pair.iloc[:, 0] - pair.iloc[:, 1]).round(_DIGITS))  # two failures tie
    p = wilcoxon(gains).pvalue if gains.any() else 1.0
    return sum(gains > 0), sum(gains == 0), sum(gains < 0), p


def _superiority(pair: pd.DataFrame) -> float:
    """Vargha and Delaney's A, of the first column over the second."""
    ours, theirs = pair.to_numpy().T
    return float(np.mean(ours[:, None] > theirs) + np.mean(ours[:, None] == theirs) / 2)


def _holm(p: Floats) -> Floats:
    order = np.argsort(p)
    corrected = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)[np.argsort(order)]
