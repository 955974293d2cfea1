"""`evoknn show`: print a saved model, and perhaps draw it."""

from argparse import Namespace

from .._common import listing
from ..storage import load
from .describe import describe, print_columns, print_front
from .output import prepare_folder
from .pictures import write_pictures


def show(arguments: Namespace) -> None:
    model = load(arguments.model)
    if arguments.pictures:
        prepare_folder(arguments.pictures)
    classes = getattr(model, "classes_", None)
    target = (
        "numbers" if classes is None else f"{len(classes)} classes: {listing(classes.tolist(), 30)}"
    )
    k = f" with k={model.k_}" if hasattr(model, "k_") else ""
    print(f"{type(model).__name__}{k}, holding {len(model._rows)} rows; predicts {target}")
    names = model._features
    print_columns(names, [names[place] for place in model._encoding.categories])
    describe(model)
    if hasattr(model, "front_"):
        print_front(model)
    if arguments.pictures:
        write_pictures(model, arguments.pictures, arguments.format)
