"""A table as finite numbers, for classifiers that know neither categories nor missing values."""

import numpy as np

from .._common import Floats, fresh_name
from .encoding import Encoding


class Filling:
    """Each of the commonest categories gets a column of 0 and 1, so an unseen one matches none.

    A missing number becomes its column's mean. That would be near every row, so a column that has
    gaps in the training rows, `codes`, gets another that marks them.
    """

    def __init__(self, encoding: Encoding, codes: Floats) -> None:
        missing, width = np.isnan(codes), codes.shape[1]
        self.numbers = [place for place in range(width) if place not in encoding.categories]
        self.incomplete = np.flatnonzero(missing.any(axis=0)).tolist()
        self.means = np.nansum(codes / np.maximum((~missing).sum(axis=0), 1), axis=0)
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
