"""A progress bar for terminals and notebooks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..common import check_integer


@contextmanager
def progress_bar(
    done: int, total: int, verbose: bool, unit: str = "gen"
) -> Iterator[Callable[[int, float], None]]:
    """Yield `show(generation, best)`, which draws on standard error or in a notebook's widget."""
    if not isinstance(verbose, bool):  # scikit-learn's users write verbose=1
        check_integer("verbose", verbose, 0)
    if not verbose:
        yield lambda generation, best: None
        return
    with warnings.catch_warnings():
        # Without ipywidgets a notebook gets the text bar, which is no cause for a warning.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    with tqdm(initial=done, total=total, desc="evolving", unit=unit, mininterval=0.25) as bar:

        def show(generation: int, best: float) -> None:
            bar.set_postfix_str(f"best {best:.4f}", refresh=False)
            bar.update(generation - bar.n)

        yield show
