"""Compile a tree to a sequence of numexpr kernels, and run it.

Compiling a whole tree to one numexpr program costs more than running it on a small table, and
fails on a wide one. Kernels are small, and are compiled once for all the trees that use them.
"""

import math
import re
import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ..common import Floats
from .kernels import Kernel, Load
from .nodes import Call, Variable
from .trees import Nodes

# Steps of a stack machine: a leaf pushes its value, a kernel replaces its arguments by its result.
Program: TypeAlias = list[Load | float | Kernel]


def compile_tree(tree: Nodes) -> Program:
    program: Program = []
    waiting: list[tuple[Call, int]] = []  # unfinished calls, each with its count of arguments done
    for node in tree:
        if isinstance(node, Call):
            waiting.append((node, 0))
            continue
        program.append(Load(node.index) if isinstance(node, Variable) else node.value)
        while waiting:
            parent, done = waiting.pop()
            program.extend(parent.steps_after(done + 1, parent.arity))
            if done + 1 < parent.arity:
                waiting.append((parent, done + 1))
                break
    return program


def calls_python(tree: Nodes) -> bool:
    """Whether an operator is a Python function, so that only `run` can compute the tree."""
    return any(node.operator.code for node in tree if node.arity)


class _Scratch(threading.local):
    """Each thread's reusable arrays. Allocating new ones costs more than the arithmetic."""

    def __init__(self) -> None:
        self.arrays: list[Floats] = []

    def array(self, slot: int, shape: tuple[int, ...]) -> Floats:
        size = math.prod(shape)
        self.arrays.extend(np.empty(0) for _ in range(len(self.arrays), slot + 1))
        if self.arrays[slot].size < size:
            self.arrays[slot] = np.empty(size)
        return self.arrays[slot][:size].reshape(shape)


_scratch = _Scratch()


def run(program: Program, load: Callable[[int, Floats], Floats], shape: tuple[int, ...]) -> Floats:
    """Evaluate a program on inputs that broadcast to `shape`.

    `load(column, out)` returns an input's values, and may write them to `out`. The result may be
    a reused array that this thread's next run overwrites, so copy it to keep it.
    """
    stack: list[tuple[Floats, bool]] = []  # each value, and whether it is scratch
    free: list[Floats] = []
    slots = 0
    for step in program:
        if isinstance(step, float):
            stack.append((np.array(step), False))
            continue
        if not free:
            free.append(_scratch.array(slots, shape))
            slots += 1
        out = free.pop()
        if isinstance(step, Load):
            value = load(step.column, out)
        else:
            arguments = [argument for argument, _ in stack[-step.arity :]]
            free.extend(argument for argument, scratch in stack[-step.arity :] if scratch)
            del stack[-step.arity :]
            value = step(*arguments, out=out if np.broadcast(*arguments).shape == shape else None)
        stack.append((value, value is out))
        if value is not out:
            free.append(out)
    result = stack[0][0]
    return result if result.shape == shape else np.broadcast_to(result, shape).copy()


_MAX_INPUTS = 62
# This keeps an expression within numexpr's 255 registers and Python's 200 levels of nesting.
_MAX_TOKENS = 350

_INPUT = re.compile(r"\b(?:[abcs][0-9]+|T)\b")
_TOKEN = re.compile(r"[\w.]+|\S")
_INNERMOST = re.compile(r"\([^()]*\)")


def write_stages(program: Program, leaf: Callable[[int], str], lines: list[str]) -> str:
    """The program as numexpr source. Parts too large for that are added to `lines`, as `s0 = ...`.

    `leaf(column)` returns the source of an input, using names like `a0`, `b0`, `c0` or `T`.
    """
    stack: list[str] = []
    for step in program:
        if not isinstance(step, Kernel):
            stack.append(leaf(step.column) if isinstance(step, Load) else repr(step))
            continue
        arguments = stack[-step.arity :]
        del stack[-step.arity :]
        for place in sorted(range(step.arity), key=lambda place: -len(arguments[place])):
            if _within_limits(_apply(step, arguments)):
                break
            lines.append(f"s{len(lines)} = {arguments[place]}")
            arguments[place] = f"s{len(lines) - 1}"
        stack.append(_apply(step, arguments))
    return stack[0]


def _apply(kernel: Kernel, arguments: list[str]) -> str:
    return kernel.source.format(*(text if _is_atom(text) else f"({text})" for text in arguments))


def _is_atom(text: str) -> bool:
    while "(" in text:
        text = _INNERMOST.sub("", text)
    return re.fullmatch(r"[\w.]+", text) is not None


def _within_limits(text: str) -> bool:
    inputs = set(_INPUT.findall(text))
    return len(inputs) <= _MAX_INPUTS and len(_TOKEN.findall(text)) <= _MAX_TOKENS
