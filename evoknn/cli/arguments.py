"""The commands, their flags, and checks of the paths that they are to write."""

import argparse
from contextlib import suppress
from pathlib import Path

from ..files import check_writable
from ..version import __version__


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="evoknn", description="Evolve nearest-neighbour models that people can read."
    )
    whole.add_argument("--version", action="version", version=f"evoknn {__version__}")
    commands = whole.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_flags, purpose in (
        ("fit", _add_fit, "evolve a model on three quarters of a table, and test it on the rest"),
        ("predict", _add_predict, "apply a saved model to a table, and write CSV"),
        ("similar", _add_similar, "list a saved model's rows that are most like a table's, as CSV"),
        ("show", _add_show, "print a saved model, and draw it"),
        ("export", _add_export, "write a saved model as Python, C, SQL or LaTeX"),
        (
            "compare",
            _add_compare,
            "cross-validate evoknn's methods beside kNN, NCA and a random forest",
        ),
    ):
        # A later flag could make an abbreviation ambiguous.
        add_flags(commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False))
    return whole


def _add_table(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "data",
        metavar="DATA",
        help="CSV or like text, ARFF, KEEL, Excel, Parquet, .ts or UCR's _TRAIN.tsv; or wine, "
        "iris or cbf",
    )
    add = command.add_argument_group("where the file leaves a doubt").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    add("--sheet", metavar="NAME", help="of a workbook (the first)")
    add(
        "--missing",
        nargs="+",
        action="extend",
        type=str.strip,
        metavar="MARK",
        help="the marks of a missing value, in place of ?, NA and the like; '' for none",
    )
    add("--date-order", choices=["dmy", "mdy", "ymd"], help="in dates such as 01/02/2024")


def _add_shared(command: argparse.ArgumentParser) -> None:
    _add_table(command)
    add = command.add_argument
    add("--target", metavar="NAME", help="the column to predict: a name, or a position from 0")
    add("--task", choices=["classification", "regression"], help="default: as the target looks")
    for flag, purpose in (
        ("--ignore", "columns to leave out"),
        ("--categorical", "columns to read as categories"),
        ("--numeric", "columns to read as numbers, despite leading zeros"),
        ("--keep", "columns to keep though they look like identifiers or dates"),
    ):
        add(flag, nargs="+", action="extend", default=[], metavar="NAME", help=purpose)
    kind = command.add_argument_group("columns that are more than a number").add_argument
    for flag, form, purpose in (
        ("--signal", "NAME=PATTERN", "columns that are the points of a signal, as in 'ecg=t*'"),
        ("--place", "NAME=LAT,LON", "two columns of degrees that are a place on the Earth"),
        ("--cycle", "NAME=PERIOD", "a column of numbers that come round again, as in hour=24"),
        ("--vector", "NAME=PATTERN", "columns that are an embedding, as in 'topic=e*'"),
    ):
        kind(flag, nargs="+", action="extend", default=[], metavar=form, help=purpose)
    grouping = command.add_mutually_exclusive_group().add_argument
    grouping(
        "--groups",
        metavar="NAME",
        help="a column whose rows stay together; by default one that looks like a patient's id",
    )
    grouping(
        "--no-groups",
        dest="groups",
        action="store_const",
        const=False,
        help="take every row as independent, whatever ids or copies the table has",
    )
    add("--time", metavar="NAME", help="a column of dates or numbers: hold out the latest rows")
    add("--weights", metavar="NAME", help="a column that says how many rows each row counts for")
    add("--balanced", action="store_true", help="learn as if the classes were equally common")
    add("--seed", type=int, default=0, metavar="N", help="fixes the split and the search (0)")
    add("--jobs", type=int, metavar="N", help="worker processes; -1 for every core (1)")
    add("--quiet", action="store_true", help="show no progress")


def _add_pictures(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--pictures", type=Path, metavar="FOLDER", help="write pictures, LaTeX and DOT here")
    add("--format", choices=["png", "svg", "pdf"], default="png", help="of the pictures (png)")


def _add_use(command: argparse.ArgumentParser, title: str) -> None:
    add = command.add_argument_group(title).add_argument
    add(
        "--threshold",
        type=_threshold,
        metavar="CLASS=P",
        help="of two classes, predict this one from this probability on, as in ill=0.2",
    )
    add(
        "--units",
        nargs="+",
        action="extend",
        default=[],
        type=_unit,
        metavar="NAME=UNIT",
        help="what columns are measured in, as in age=years",
    )


def _threshold(given: str) -> str:
    label, _, least = given.rpartition("=")
    with suppress(ValueError):
        if label and 0 <= float(least) <= 1:
            return given
    raise argparse.ArgumentTypeError(
        f"give a class and a probability, as in ill=0.2, not {given!r}"
    )


def _unit(given: str) -> str:
    if all(map(str.strip, given.rpartition("="))):
        return given
    raise argparse.ArgumentTypeError(f"give a column and a unit, as in age=years, not {given!r}")


def _add_model_and_table(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", metavar="MODEL", help="a file from fit --out")
    _add_table(command)
    command.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    command.add_argument(
        "--copy",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="columns to repeat, such as an id",
    )


def _add_similar(similar: argparse.ArgumentParser) -> None:
    _add_model_and_table(similar)
    add = similar.add_argument
    add("-n", type=int, default=5, metavar="N", help="how many for each row (5)")
    add("--one-per-group", action="store_true", help="list only the nearest row of each group")
    add("--skip-own-group", action="store_true", help="pass over the group that a row is in")


def _add_predict(predict: argparse.ArgumentParser) -> None:
    _add_model_and_table(predict)
    predict.add_argument(
        "--novelty",
        action="store_true",
        help="add a p-value of being like the model's rows, and below 0.05 the strange columns",
    )
    predict.add_argument("--proba", action="store_true", help="add each class's probability")
    predict.add_argument(
        "--explain", action="store_true", help="print the reasons for each row; CSV needs --out"
    )


def _add_show(show: argparse.ArgumentParser) -> None:
    show.add_argument("model", metavar="MODEL", help="a file from fit --out")
    _add_pictures(show)


def _add_export(export: argparse.ArgumentParser) -> None:
    export.add_argument("model", metavar="MODEL", help="a file from fit --out")
    export.add_argument(
        "--to",
        required=True,
        choices=["python", "c", "sql", "latex"],
        help="python, c and sql predict on their own, and need a model of --method prototypes; "
        "latex has any model's formulas",
    )
    export.add_argument("--out", type=Path, metavar="FILE", help="default: standard output")
    _add_use(export, "for the export")


def _add_compare(compare: argparse.ArgumentParser) -> None:
    _add_shared(compare)
    compare.add_argument("--folds", type=int, default=5, metavar="N", help="(5)")
    compare.add_argument(
        "--methods",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="of tree, kernel, forest, prototypes, composite, regions, nca, knn, tuned-knn, "
        "random-forest, logistic and ridge; by default all that suit the target, but kernel and "
        "regions",
    )
    compare.add_argument(
        "--scoring",
        nargs="+",
        action="extend",
        metavar="NAME",
        help="the scores to print: scikit-learn's names, brier or auch (accuracy roc_auc "
        "neg_log_loss, or r2)",
    )


def _add_fit(fit: argparse.ArgumentParser) -> None:
    _add_shared(fit)
    _add_pictures(fit)
    add = fit.add_argument
    add("--test", metavar="DATA", help="learn from every row, and score on this other table")
    add("--out", type=Path, metavar="MODEL", help="save the model; most hold the table's rows")
    add("--report", type=Path, metavar="PAGE.html", help="write the model and its scores as a page")
    add(
        "--method",
        choices=["tree", "forest", "prototypes", "gp", "ga", "weights", "composite"],
        help="tree (the default for classes) evolves one distance, and forest (the default for "
        "numbers) averages many: both take classes or numbers. For classes only, prototypes "
        "makes a model of one page that holds no rows, gp, ga and weights are the thesis's "
        "learners, and composite evolves a formula over classifiers",
    )
    add(
        "--scoring",
        metavar="NAME",
        help="what evolution maximises: accuracy, balanced_accuracy, brier or auch, or for "
        "numbers r2; for a composite auc, auch or partial_auc; not for prototypes "
        "(the method's own)",
    )
    add("--max-size", type=int, metavar="N", help="the most mentions of columns in the formula")
    add("--kernel", action="store_true", help="a tree that learns a coefficient for each row")
    add("--prototypes", type=int, metavar="N", help="for each class (as many as pay)")
    add("--members", type=int, metavar="N", help="how many distances a forest has")
    add("--population-size", type=int, metavar="N", help="default: the method's own")
    add("--generations", type=int, metavar="N", help="default: the method's own")
    add("--max-time", type=float, metavar="SECONDS", help="end the whole fit in about this long")
    add("--checkpoint", metavar="FOLDER", help="save the run here as it goes, and resume it")
    add("--sample-size", type=int, metavar="N", help="rows scored at a time; 0 for all of them")
    add(
        "--engine",
        choices=["auto", "numexpr", "fused"],
        help="what computes the formulas; auto is fused if numba works, else numexpr",
    )
    _add_use(fit, "for the page of --report; the saved model keeps neither")
    composite = fit.add_argument_group("for --method composite, on two classes")
    composite.add_argument("--positive", metavar="LABEL", help="the positive class (the last)")
    add = composite.add_mutually_exclusive_group().add_argument
    add("--max-fpr", type=float, metavar="RATE", help="best sensitivity within this rate, 0 to 1")
    add("--min-sensitivity", type=float, metavar="RATE", help="fewest false positives at this rate")
    add("--costs", type=float, nargs=2, metavar=("FP", "FN"), help="least cost of the two errors")


def check_output(path: Path, *inputs: str, flag: str = "--out") -> None:
    """Refuse, before any long work, an output that cannot be written or is an input."""
    check_writable(path)
    for other in map(Path, inputs):
        if path.exists() and other.exists() and path.samefile(other):
            raise ValueError(
                f"{flag} would overwrite {other}, which is an input: give another name."
            )


def prepare_folder(folder: Path) -> None:
    if folder.is_file():
        raise ValueError(f"--pictures must be a folder, but {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(folder / "trees.dot")
