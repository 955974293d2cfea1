"""Read the command line, and turn a user's mistake into one sentence."""

import argparse
import sys
from collections.abc import Sequence
from io import TextIOWrapper

from .. import __version__


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, TextIOWrapper):  # a name must not cost the result of a long run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Loaded late, since scikit-learn takes a second that --help should not cost.
        from ..evolution import WorkerError
        from .compare import compare
        from .fit import fit

        try:
            {"fit": fit, "compare": compare}[arguments.command](arguments)
        except (ValueError, OSError, ImportError, WorkerError) as error:
            print(f"evoknn: {error}", file=sys.stderr)
            return 1
    except KeyboardInterrupt:
        print("evoknn: interrupted.", file=sys.stderr)
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="evoknn", description="Evolve nearest-neighbour models that people can read."
    )
    parser.add_argument("--version", action="version", version=f"evoknn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _add_fit(
        commands.add_parser(
            "fit",
            help="evolve a model, and test it on held-out rows",
            description="Evolve a model on three quarters of the rows, and test it on the rest.",
            allow_abbrev=False,  # a later flag could make an abbreviation ambiguous
        )
    )
    _add_compare(
        commands.add_parser(
            "compare",
            help="cross-validate evoknn's methods beside kNN, NCA and a random forest",
            description="Cross-validate several methods on the same folds of one table.",
            allow_abbrev=False,
        )
    )
    return parser


def _add_shared(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", help="a CSV or ARFF file, or a named set: wine, iris")
    add("--target", metavar="NAME", help="the column to predict: a name, or a position from 0")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--task", choices=["classification", "regression"], help="default: as the target looks")
    add("--seed", type=int, default=0, metavar="N", help="fixes the split and the search (0)")
    add("--jobs", type=int, metavar="N", help="worker processes; -1 for every core (1)")
    add("--quiet", action="store_true", help="show no progress")


def _add_compare(compare: argparse.ArgumentParser) -> None:
    _add_shared(compare)
    compare.add_argument("--folds", type=int, default=5, metavar="N", help="(5)")
    compare.add_argument(
        "--methods",
        nargs="+",
        metavar="NAME",
        help="of tree, forest, composite, regions, nca, knn, tuned-knn and random-forest; by "
        "default all that suit the target, but regions",
    )


def _add_fit(fit: argparse.ArgumentParser) -> None:
    _add_shared(fit)
    add = fit.add_argument
    add(
        "--method",
        choices=["tree", "forest", "gp", "ga", "weights", "composite"],
        help="tree (the default for classes) evolves a distance, and gp, ga and weights are the "
        "thesis's ways to; forest (the default for numbers) averages many; composite evolves a "
        "formula over neighbour classifiers",
    )
    add("--members", type=int, metavar="N", help="how many distances a forest has")
    add("--population-size", type=int, metavar="N", help="default: the method's own")
    add("--generations", type=int, metavar="N", help="default: the method's own")
    add("--max-time", type=float, metavar="SECONDS", help="stop evolving after about this long")
    add("--checkpoint", metavar="FOLDER", help="save the run here as it goes, and resume it")
    add("--sample-size", type=int, metavar="N", help="rows scored at a time; 0 for all of them")
    add("--engine", choices=["auto", "numexpr", "fused"], help="auto is fused if numba is there")
    composite = fit.add_argument_group("for --method composite, on two classes")
    composite.add_argument("--positive", metavar="LABEL", help="the positive class (the last)")
    add = composite.add_mutually_exclusive_group().add_argument
    add("--max-fpr", type=float, metavar="RATE", help="best sensitivity within this rate, 0 to 1")
    add("--min-sensitivity", type=float, metavar="RATE", help="fewest false positives at this rate")
    add("--costs", type=float, nargs=2, metavar=("FP", "FN"), help="least cost of the two errors")
