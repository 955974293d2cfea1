"""Compare `CompositeClassifier()` with simpler uses of its components, and with gates added."""

import argparse
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, Self

import loky
import pandas as pd
import synthetic
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, StratifiedShuffleSplit

from evoknn import CompositeClassifier, compare, read_table
from evoknn.combiner import ADD, WHERE
from evoknn.distance import FEATURE_OPERATORS

GREEDY_TERMS = 5
BLENDS = "best component", "soft vote", "greedy sum", "stacking"
PLANTED = "age", "ratio", "site", "band", "nothing"


def greedy_sum(scores: pd.DataFrame, y: Any) -> list[str]:
    """Add the component that helps most, with repeats allowed, five times."""
    chosen: list[str] = []
    for _ in range(GREEDY_TERMS):
        total = scores[chosen].to_numpy().sum(axis=1)
        chosen.append(max(scores.columns, key=lambda name: roc_auc_score(y, total + scores[name])))
    return chosen


class Blended(CompositeClassifier):
    """A composite that also blends its components in simpler ways, so that one fit serves all."""

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        self.scored: Any = None
        seen = super().fit(X, y, groups).training_scores_[1]
        gated = copy(self).set_params(operators=[ADD, WHERE, *FEATURE_OPERATORS])
        self.gated_ = CompositeClassifier.fit(gated, X, y, groups)
        self.greedy_ = greedy_sum(seen, y)
        self.stacking_ = GridSearchCV(
            LogisticRegression(max_iter=2000), {"C": [0.01, 0.1, 1, 10]}, scoring="roc_auc"
        ).fit(seen, y)
        return self

    def _fit_components(self, *arguments: Any) -> Any:
        """The search with gates would score the same components again."""
        self.scored = self.scored or super()._fit_components(*arguments)
        return self.scored


def blend_auc(blend: str, model: Blended, X: pd.DataFrame, y: Any) -> float:
    unseen = model.component_scores(X)[1]
    scores = {
        "best component": unseen[model.best_component_[1]],
        "soft vote": unseen.mean(axis=1),
        "greedy sum": unseen[model.greedy_].sum(axis=1),
        "stacking": model.stacking_.decision_function(unseen),
    }
    return float(roc_auc_score(y, scores[blend]))


def measure(data: dict[str, Any], folds: Any, seed: int, jobs: int) -> pd.DataFrame:
    """Mean test AUC over the folds. Every choice is made on the training rows' scores."""
    run = partial(compare, data=data, cv=folds, seeds=[seed], n_jobs=jobs)
    scoring = {
        "composite": "roc_auc",
        "with gates": lambda model, X, y: roc_auc_score(y, model.gated_.predict_proba(X)[:, 1]),
        **{blend: partial(blend_auc, blend) for blend in BLENDS},
    }
    counts = {
        "components": lambda model, X, y: model.formulas_[1].count("(T)"),
        "gates": lambda model, X, y: model.gated_.formulas_[1].count("where("),
    }
    ours = run({"ours": Blended()}, scoring=scoring | counts)
    forest = run({"random forest": RandomForestClassifier(300)}, scoring="roc_auc")
    table = pd.DataFrame({name: ours.means(name)["ours"] for name in scoring | counts})
    return table[list(scoring)].join(forest.means()).join(table[list(counts)])


def measure_planted(seed: int, jobs: int) -> pd.DataFrame:
    """The same on made-up tables, of 1,000 rows to learn from and 2,000 to test on."""
    data = {f"switched by {by}": synthetic.switched(seed, by, 3000) for by in PLANTED}
    split = StratifiedShuffleSplit(1, train_size=1000, random_state=seed)
    return measure(data, split, seed, jobs)


def two_class_tables(folder: Path) -> dict[str, Any]:
    tables = {path.stem: read_table(path) for path in sorted(folder.glob("*.csv"))}
    return {
        name: (X, pd.factorize(y, sort=True)[0])
        for name, (X, y) in tables.items()
        if y.nunique() == 2
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("folder", type=Path, nargs="?", help="CSV files; those of two classes are used")
    source("--planted", action="store_true", help="use made-up tables that have a gate")
    add("--seeds", type=int, nargs="+", default=[0, 1, 2], help="each gives other folds")
    add("--folds", type=int, default=5, help="for a folder")
    add("--jobs", type=int, default=loky.cpu_count())
    options = parser.parse_args(argv)

    if options.planted:
        first, *others = (measure_planted(seed, options.jobs) for seed in options.seeds)
    else:
        if not (data := two_class_tables(options.folder)):
            parser.error(f"{options.folder} has no CSV file of two classes")
        folds = partial(StratifiedKFold, options.folds, shuffle=True)
        first, *others = (
            measure(data, folds(random_state=seed), seed, options.jobs) for seed in options.seeds
        )
    table = sum(others, first) / len(options.seeds)
    table.loc["mean"] = table.mean(skipna=False)
    print("Test AUC, the composite's number of components, and the number of gates")
    print(table.round(4).to_string(index_names=False))


if __name__ == "__main__":
    main()
