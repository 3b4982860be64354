"""Notices the variables of the user's shell that the program reads: a repro must do without them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection
from typing import Any

IN_EVERY_SHELL = ("HOME", "PATH")
WRAPPERS = ("os", "collections.abc", "_collections_abc")


def watch(is_users: Callable[[str], bool], given: Collection[str]) -> set[str]:
    """Returns a set that fills as the program runs. `given` are those that the tool or a side sets."""
    inherited = {name: value for name, value in os.environ.items() if name not in (*given, *IN_EVERY_SHELL)}
    environ: Any = type(os.environ)
    look_up, read = environ.__getitem__, set[str]()

    def watched(mapping: Any, name: str) -> str:
        value, frame = look_up(mapping, name), sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in WRAPPERS and frame.f_code.co_name != "__iter__":
            frame = frame.f_back
        if inherited.get(name) == value and is_users(frame.f_code.co_filename):
            read.add(name)
        return value

    environ.__getitem__ = watched
    return read
