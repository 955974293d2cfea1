"""Describe the public names, signatures and flags, in the form of `surface.json`."""

import inspect
import re
from contextlib import redirect_stdout, suppress
from importlib import import_module
from io import StringIO

from evoknn.cli import main


def signature(function):
    return [
        [parameter.name, parameter.kind.name, parameter.default is not parameter.empty]
        for parameter in inspect.signature(function).parameters.values()
    ]


def find(path):
    """The object at a path such as `evoknn.distance:DistanceSet.parse`."""
    module, _, names = path.partition(":")
    found = import_module(module)
    for name in names.split("."):
        found = getattr(found, name)
    return found


def flags(command):
    """Each flag in a command's usage, with its choices if it lists them."""
    with redirect_stdout(StringIO()) as usage, suppress(SystemExit):
        main([command, "--help"])
    found = re.findall(r"[\[|]\s*(--[\w-]+)(?:\s+\{(.*?)\})?", usage.getvalue().split("\n\n")[0])
    return {flag: choices.split(",") if choices else [] for flag, choices in found}
