"""`evoknn export`: write a saved model as code, or its formulas as LaTeX."""

import sys
from argparse import Namespace
from io import TextIOWrapper

from .. import report
from ..files import write_atomically
from ..storage import load
from .arguments import check_output
from .use import units_of, with_threshold


def export(arguments: Namespace) -> None:
    if arguments.out:
        check_output(arguments.out, arguments.model)
    model, language = load(arguments.model), arguments.to
    source, units = with_threshold(model, arguments), units_of(arguments, model.encoding_.names)
    if language == "latex":
        text = report.to_latex(source, units=units)
    else:
        text = report.to_code(source, language, units=units)
    if caution := getattr(model.model_, "caution", ""):
        print(f"evoknn: {caution}", file=sys.stderr)
    if arguments.out:
        write_atomically(arguments.out, text)
        return
    if isinstance(sys.stdout, TextIOWrapper):  # an escaped category would match no row
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    print(text, end="")
