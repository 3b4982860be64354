"""Notices the variables of the user's shell that the program reads: a repro must do without them."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

IN_EVERY_SHELL = ("HOME", "PATH")
# They choose devices and limit their memory, so on a shared machine no trial may be without them.
OF_ONE_MACHINE = re.compile(r"\w+_VISIBLE_(DEVICES|CHIPS)|CUDA_DEVICE_ORDER|TPU_\w+_BOUNDS")
FOR_DEVICES = re.compile(rf"{OF_ONE_MACHINE.pattern}|JAX_PLATFORM(S|_NAME)|XLA_(PYTHON_)?CLIENT_\w+")
WRAPPERS = ("os", "collections.abc", "_collections_abc")


class Variables(NamedTuple):
    read: set[str]
    """Those that the program has from the shell."""
    asked: set[str]
    """Also those that it looked for in vain."""


def watch(is_users: Callable[[str], bool], given: Collection[str]) -> Variables:
    """The sets fill as the program runs. `given` are those that the tool or a side sets."""
    inherited = {name: value for name, value in os.environ.items() if name not in (*given, *IN_EVERY_SHELL)}
    environ: Any = type(os.environ)
    look_up, seen = environ.__getitem__, Variables(set(), set())

    def watched(mapping: Any, name: str) -> str:
        frame = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in WRAPPERS and frame.f_code.co_name != "__iter__":
            frame = frame.f_back
        if is_users(frame.f_code.co_filename) and name not in (*given, *IN_EVERY_SHELL):
            seen.asked.add(name)
            if inherited.get(name) == look_up(mapping, name):
                seen.read.add(name)
        return look_up(mapping, name)

    environ.__getitem__ = watched
    return seen


def of_devices(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: variables[name] for name in list(variables) if FOR_DEVICES.fullmatch(name)}
