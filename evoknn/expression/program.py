"""Compile a tree to a sequence of numexpr kernels, and run it.

Compiling a whole tree to one numexpr program costs more than running it on a small table, and
fails on a wide one. Kernels are small, and are compiled once for all the trees that use them.
"""

import math
import threading
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._common import Floats
from .kernels import Kernel
from .nodes import Call, Constant, Variable
from .trees import Nodes

# Steps of a stack machine: a leaf pushes its value, a kernel replaces its arguments by its result.
Program: TypeAlias = list[Variable | Constant | Kernel]


def compile_tree(tree: Nodes) -> Program:
    program: Program = []
    waiting: list[tuple[Call, int]] = []  # unfinished calls, each with its count of arguments done
    for node in tree:
        if isinstance(node, Call):
            waiting.append((node, 0))
            continue
        program.append(node)
        while waiting:
            parent, done = waiting.pop()
            if kernel := parent.operator._kernel_after(done + 1, parent.arity):
                program.append(kernel)
            if done + 1 < parent.arity:
                waiting.append((parent, done + 1))
                break
    return program


class _Scratch(threading.local):
    """Each thread's arrays, kept because fresh memory costs more than the arithmetic done in it."""

    def __init__(self) -> None:
        self.arrays: list[Floats] = []

    def array(self, slot: int, shape: tuple[int, ...]) -> Floats:
        size = math.prod(shape)
        self.arrays.extend(np.empty(0) for _ in range(len(self.arrays), slot + 1))
        if self.arrays[slot].size < size:
            self.arrays[slot] = np.empty(size)
        return self.arrays[slot][:size].reshape(shape)


_scratch = _Scratch()


def run(program: Program, load: Callable[[int, Floats], object], shape: tuple[int, ...]) -> Floats:
    """Evaluate over arrays of `shape`; `load(index, out)` writes a variable's values to `out`.

    The result is scratch memory, which this thread's next run overwrites.
    """
    stack: list[Floats] = []
    free: list[Floats] = []
    slots = 0
    for step in program:
        if isinstance(step, Constant):
            stack.append(np.array(step.value))
            continue
        if not free:
            free.append(_scratch.array(slots, shape))
            slots += 1
        out = free.pop()
        if isinstance(step, Kernel):
            arguments = stack[-step.arity :]
            del stack[-step.arity :]
            if arrays := [argument for argument in arguments if argument.ndim]:
                step(*arguments, out=out)
            else:
                out[...] = step(*arguments)  # numexpr will not broadcast a lone number
            free.extend(arrays)
        else:
            load(step.index, out)
        stack.append(out)
    return stack[0]
