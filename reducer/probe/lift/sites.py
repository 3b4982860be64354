"""Where an equation was made. The rounds of a Python loop make theirs at the same places."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import jax

JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
PROBE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


@dataclass(frozen=True)
class Site:
    path: int = 0
    """Equal for equal tracebacks."""
    place: int = 0
    """Equal for the same innermost line outside jax, by whatever way it was reached."""
    origin: tuple[str, int] | None = None
    """The innermost line of the user's."""
    called: str = ""
    """The function of jax that the place calls."""
    caller: CodeType | None = None
    """The code that the place is in."""


@functools.cache
def is_outside_jax(file: str) -> bool:
    return not file.startswith((JAX_FOLDER, PROBE_FOLDER))


def defined_at(jaxpr: Any) -> str:
    """The name, file and line of its function."""
    return getattr(getattr(jaxpr, "jaxpr", jaxpr).debug_info, "func_src_info", None) or ""


def is_jaxs_own(jaxpr: Any) -> bool:
    info = defined_at(jaxpr)
    return not info or JAX_FOLDER in info or PROBE_FOLDER in info


class Sites:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self._is_users = is_users
        self._numbers: dict[Any, int] = {}
        self._known: dict[Any, Site] = {}

    def of(self, eqn: Any, caller: Site) -> Site:
        """`caller` is that of the call that the equation is inlined from."""
        codes, instructions = eqn.source_info.traceback.raw_frames() if eqn.source_info.traceback else ((), ())
        outside = [i for i, code in enumerate(codes) if is_outside_jax(code.co_filename)]
        called = codes[outside[0] - 1].co_name if outside and outside[0] else ""
        frames = [(codes[i], instructions[i]) for i in outside]
        # As a set, so that the levels of a recursion are alike.
        key = (caller.path, called, tuple(frames[:1]), frozenset(frames))
        if key not in self._known:
            own = next((i for i in outside if self._is_users(codes[i].co_filename)), None)
            origin = caller.origin if own is None else (codes[own].co_filename, line_of(codes[own], instructions[own]))
            place = self._numbers.setdefault(key[2], len(self._numbers))
            self._known[key] = Site(len(self._known) + 1, place, origin, called, frames[0][0] if frames else None)
        return self._known[key]


def line_of(code: Any, instruction: int) -> int:
    return next((line for start, end, line in code.co_lines() if start <= instruction < end and line), 0)
