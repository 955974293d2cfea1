"""Write a program out as numexpr text, in as few stages as numexpr's limits allow."""

import re
from collections.abc import Callable

from .kernels import Kernel, Load
from .program import Program

_MAX_INPUTS = 62
# numexpr has 255 registers and Python nests 200 deep; either takes at least two tokens apiece.
_MAX_TOKENS = 350

_INPUT = re.compile(r"\b(?:[abcs][0-9]+|T)\b")
_TOKEN = re.compile(r"[\w.]+|\S")
_INNERMOST = re.compile(r"\([^()]*\)")


def write_stages(program: Program, leaf: Callable[[int], str]) -> str:
    """One expression, after a line `s0 = ...` for each part that it has no room for.

    `leaf(column)` is an input's source, with names like `a0`, `b0`, `c0` or `T`.
    """
    lines: list[str] = []
    stack: list[str] = []
    for step in program:
        if not isinstance(step, Kernel):
            stack.append(leaf(step.column) if isinstance(step, Load) else repr(step))
            continue
        arguments = stack[-step.arity :]
        del stack[-step.arity :]
        for place in sorted(range(step.arity), key=lambda place: -len(arguments[place])):
            if _fits(_apply(step, arguments)):
                break
            lines.append(f"s{len(lines)} = {arguments[place]}")
            arguments[place] = f"s{len(lines) - 1}"
        stack.append(_apply(step, arguments))
    return "\n".join([*lines, stack[0]])


def _apply(kernel: Kernel, arguments: list[str]) -> str:
    return kernel.source.format(*(text if _is_atom(text) else f"({text})" for text in arguments))


def _is_atom(text: str) -> bool:
    while "(" in text:
        text = _INNERMOST.sub("", text)
    return re.fullmatch(r"[\w.]+", text) is not None


def _fits(text: str) -> bool:
    inputs = set(_INPUT.findall(text))
    return len(inputs) <= _MAX_INPUTS and len(_TOKEN.findall(text)) <= _MAX_TOKENS
