"""The settings of the default search. `learning/breeding.py` carries it out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..common import check_choice
from .learner import SearchSettings

# They take turns in this order, so that any two generations try them all.
MOVES = (
    "product_for_neighbours",
    "apply_operators",
    "sum_for_neighbours",
    "other_power",
    "sum_for_classes",
    "product_for_classes",
    "add_term",
    "cut",
    "apply_operators",
    "adjust_feature",
    "cross",
    "retune",
    "edit_at_random",
    "enclose_terms",
)


@dataclass(kw_only=True, repr=False)
class Refine(SearchSettings):
    """The default search of a tree estimator: each child is made by one move, which sees the rows.

    A move that adds a term ranks hundreds by the slope of the loss, and tunes only the best. The
    estimator's `max_size` limits the size. In a grid, the settings are `search__init` and so on.

    Parameters
    ----------
    moves : list of str or callable, optional
        The moves, which take turns, so one that is listed twice is tried twice as often. A
        function mutates a tree, as in `GP`. By default `MOVES`, and with signals "measure_anew".

        - "add_term", "cross": add a column or your own operator; or a term of the mate's.
        - "apply_operators": add a feature that the operators build.
        - "sum_for_neighbours", "product_for_neighbours", "sum_for_classes", "product_for_classes":
          add a weighted sum, or a product of powers, that parts neighbours or whole classes.
        - "cut", "retune", "other_power": drop terms; tune the weights; swap `mean` and `rms`.
        - "adjust_feature", "enclose_terms": change a feature; put your operator over each term.
        - "edit_at_random", "measure_anew": make any small edit; breed a leaf for a signal.
    init : {"tuned", "plain", "random"}, default="tuned"
        The first population: a mean of the columns with tuned weights, and cuts of it; that mean
        with even weights; or the best of 50 random trees.
    elite : int, default=1
        So many of the best survive each generation. The model is the best of all in any case.
    tournament_size : int, default=8
        How many compete for each place, under `selection="tournament"`.

    Examples
    --------
    >>> from evoknn import DistanceTreeClassifier, read_table
    >>> from evoknn.evolution import MOVES, Refine
    >>> search = Refine(moves=[move for move in MOVES if move != "cross"])
    >>> model = DistanceTreeClassifier(search=search, generations=1, random_state=0)
    >>> record = model.fit(*read_table("iris")).history_[-1]
    >>> "cut_tries" in record, "cross_tries" in record
    (True, False)
    """

    moves: Sequence[str | Callable[..., Any]] | None = None
    init: str = "tuned"
    tournament_size: int = 8

    def check(self) -> None:
        super().check()
        check_choice("init", self.init, ["tuned", "plain", "random"])
        if self.moves is not None and not (isinstance(self.moves, list | tuple) and self.moves):
            raise ValueError(f"moves must be a list of one or more, not {self.moves!r}.")
        for move in self.moves or ():
            if not callable(move):
                known = sorted({*MOVES, "measure_anew"})
                check_choice("A move, unless it is a function,", move, known)
