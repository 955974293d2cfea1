"""Learning a formula: one objective, one tuner and one search. `fit.py` shows a whole fit."""

__all__: list[str] = []
