"""A progress bar for terminals and notebooks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..common import check_integer


@contextmanager
def progress_bar(
    stage: str, unit: str, verbose: bool, total: int | None = None, done: int = 0
) -> Iterator[Callable[..., None]]:
    """Yield `show(done, best=None)`, which draws on standard error or in a notebook's widget."""
    if not isinstance(verbose, bool):  # scikit-learn's users write verbose=1
        check_integer("verbose", verbose, 0)
    if not verbose:
        yield lambda done, best=None: None
        return
    with warnings.catch_warnings():
        # Without ipywidgets a notebook gets the text bar, which is no cause for a warning.
        warnings.filterwarnings("ignore", "IProgress not found")
        from tqdm.auto import tqdm

    with tqdm(initial=done, total=total, desc=stage, unit=unit, mininterval=0.25) as bar:

        def show(done: int, best: float | None = None) -> None:
            if best is not None:
                bar.set_postfix_str(f"best {best:.4f}", refresh=False)
            bar.update(done - bar.n)

        yield show
