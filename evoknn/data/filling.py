"""A table as finite numbers, for classifiers that know neither categories nor missing values."""

from typing import Self

import numpy as np

from .._common import Floats, fresh_name
from .encoding import Encoding


class Filling:
    """Each of the commonest categories gets a column of 0 and 1, so an unseen one matches none.

    A missing number becomes its column's mean. That would be near every row, so a column that has
    gaps in the training rows gets another that marks them.
    """

    @classmethod
    def of(cls, encoding: Encoding, codes: Floats) -> Self:
        missing = np.isnan(codes)
        means = np.nansum(codes / np.maximum((~missing).sum(axis=0), 1), axis=0)
        return cls(encoding, means, np.flatnonzero(missing.any(axis=0)).tolist())

    def __init__(self, encoding: Encoding, means: Floats, incomplete: list[int]) -> None:
        self.means, self.incomplete = means, incomplete
        self.numbers = [place for place in range(len(means)) if place not in encoding.categories]
        self.flags = [
            (place, code) for place in encoding.categories for code in encoding.commonest[place]
        ]
        self.names = [encoding.names[place] for place in self.numbers]
        marks = [f"{encoding.names[place]}=?" for place in self.incomplete]
        for name in *marks, *(encoding.describe(*flag) for flag in self.flags):
            self.names.append(fresh_name(name, self.names))

    def __call__(self, codes: Floats) -> Floats:
        missing = np.isnan(codes)
        filled = np.where(missing, self.means, codes)[:, self.numbers]
        flags = [codes[:, place] == code for place, code in self.flags]
        return np.ascontiguousarray(np.column_stack([filled, missing[:, self.incomplete], *flags]))
