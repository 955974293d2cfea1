"""`evoknn export`: write a saved model as code, or its formulas as LaTeX."""

import sys
from argparse import Namespace
from io import TextIOWrapper

from .. import report
from ..files import write_atomically
from ..storage import load
from .arguments import check_output


def export(arguments: Namespace) -> None:
    if arguments.out:
        check_output(arguments.out, arguments.model)
    model, language = load(arguments.model), arguments.to
    text = report.to_latex(model) if language == "latex" else report.to_code(model, language)
    if caution := getattr(model.model_, "caution", ""):
        print(f"evoknn: {caution}", file=sys.stderr)
    if arguments.out:
        write_atomically(arguments.out, text)
        return
    if isinstance(sys.stdout, TextIOWrapper):  # an escaped category would match no row
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    print(text, end="")
