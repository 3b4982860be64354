"""Reads a Python traceback as the user's lines, and the calls of jax between them."""

from __future__ import annotations

import functools
import itertools
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ..lift import sites
from ..lift.sites import JAX_FOLDER, PROBE_FOLDER
from ..ownership import is_users
from .messages import Line, Stack

# What jax's frames are called when the user applies a function that a transformation made.
APPLIED = {"value_and_grad_f": "grad", "fun_remat": "checkpoint"}
DERIVATIVES = ("grad", "jvp", "vjp", "linearize", "jacfwd", "jacrev", "hessian")

Frame = tuple[CodeType, int]
"""With the offset of the instruction that was running, which tells apart two calls on one line."""


@dataclass(frozen=True)
class Call:
    """Of jax, from the user's code or a library's."""

    name: str
    caller: Frame
    stack: Stack
    """The user's lines that led to it."""


class Site:
    """Where an operation was made. Those of the rounds of a Python loop have the same one."""

    def __init__(self, frames: tuple[Frame, ...]) -> None:
        self.frames = frames
        """Innermost first."""
        self.outside_jax = tuple(frame for frame in frames if not is_jaxs(frame[0].co_filename))

    @functools.cached_property
    def users_frames(self) -> tuple[Frame, ...]:
        return tuple(frame for frame in self.outside_jax if is_users(frame[0].co_filename))

    @functools.cached_property
    def stack(self) -> Stack:
        return tuple(map(line_of, self.users_frames))

    @functools.cached_property
    def calls(self) -> tuple[Call, ...]:
        """Outermost first. One whose function is not known has no name."""
        calls, depth, caller = list[Call](), 0, None
        for inside, group in itertools.groupby(reversed(self.frames), lambda frame: is_jaxs(frame[0].co_filename)):
            frames = list(group)
            if not inside:
                depth, caller = depth + sum(is_users(code.co_filename) for code, _ in frames), frames[-1]
            elif caller and depth:
                calls += [Call(name, caller, self.stack[-depth:]) for name in _public_calls(frames)]
        return tuple(calls)

    def calls_of(self, *names: str) -> list[Call]:
        return [call for call in self.calls if call.name in names]


def _public_calls(frames: list[Frame]) -> list[str]:
    """The function that was called, or each one of a nest such as `jit(vmap(grad(f)))`."""
    names = list[str]()
    for code, _ in frames:
        name = APPLIED.get(code.co_name, code.co_name)
        if code.co_filename.startswith(PROBE_FOLDER):
            names += [name] if name in ("vmap", *DERIVATIVES) else []
        elif code.co_name in APPLIED or not names and name in _public_names():
            names.append(name)
    return names or [""]


@functools.cache
def _public_names() -> frozenset[str]:
    modules = ("", ".numpy", ".numpy.linalg", ".numpy.fft", ".lax", ".lax.linalg", ".random", ".nn", ".debug", ".image")
    loaded = [name for name in list(sys.modules) if name.startswith(("jax.scipy", "jax.ops"))]
    names = {name for module in (*(f"jax{name}" for name in modules), *loaded) for name in dir(sys.modules.get(module))}
    return frozenset(name for name in names if not name.startswith("_"))


@functools.cache
def is_jaxs(file: str) -> bool:
    """The probe's wrappers stand for functions of jax, and `contextlib` only passes calls on."""
    return file.startswith((JAX_FOLDER, PROBE_FOLDER)) or file.endswith(f"{os.sep}contextlib.py")


@functools.lru_cache(maxsize=100_000)
def line_of(frame: Frame) -> Line:
    code, offset = frame
    return line_at(code.co_filename, sites.line_of(code, offset) or code.co_firstlineno)


def line_at(file: str, number: int) -> Line:
    return Line(file, number, linecache.getline(file, number).rstrip())


def frames_from(frame: Any) -> Iterator[Any]:
    """Of a running thread, innermost first."""
    while frame:
        yield frame
        frame = frame.f_back


def site_of(frame: Any) -> Site:
    return Site(tuple((each.f_code, each.f_lasti) for each in frames_from(frame)))
