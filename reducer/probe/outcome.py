"""What a program gives out, by which `fix` tells whether a patch keeps its behaviour."""

from __future__ import annotations

import contextlib
import inspect
import sys
from typing import Any

from .recorder import Recorder
from .values import COMPARED, samples

# The module's frame and `main`'s. Their variables live to the end anyway, so holding on to them changes nothing.
OUTER_FRAMES = 2


class Outcome:
    """Made just before the program's first line runs."""

    def __init__(self, recorder: Recorder, job: dict[str, Any]) -> None:
        self._recorder = recorder
        self._frames: dict[Any, Any] = {}
        recorder.on_trace.append(self._hold_outer_frames)

    def _hold_outer_frames(self, record: Any, function: Any) -> None:
        for frame in self._recorder.users_frames()[-OUTER_FRAMES:]:
            self._frames.setdefault(frame.f_code, frame)

    def report(self, main: dict[str, Any]) -> dict[str, Any]:
        """Samples of the numbers and arrays that the outermost frames ended with, and of their objects' attributes."""
        scopes = {"": main} | {
            code.co_name: frame.f_locals for code, frame in self._frames.items() if frame.f_locals is not main
        }
        found, arrays = {}, []
        for scope, variables in scopes.items():
            for name, value in list(variables.items()):
                is_instance = not callable(value) and not inspect.ismodule(value)
                parts = {"": value, **(getattr(value, "__dict__", {}) if is_instance else {})}
                for attribute, part in parts.items():
                    with contextlib.suppress(Exception):  # a donated array, a dictionary whose keys have no order
                        if not name.startswith("__") and (leaves := _numeric_leaves(part)):
                            found[key := ".".join(filter(None, [scope, name, attribute]))] = samples(leaves)
                            arrays += [key] * any(hasattr(leaf, "dtype") for leaf in leaves)
        return {"results": found, "arrays": arrays}


def _numeric_leaves(value: Any) -> list[Any]:
    """Evenly spread, up to the last."""
    leaves = _spread(sys.modules["jax"].tree_util.tree_leaves(_spread(value) if isinstance(value, list) else value))
    return [leaf for leaf in leaves if type(leaf) in (int, float) or isinstance(getattr(leaf, "shape", None), tuple)]


def _spread(items: list[Any]) -> list[Any]:
    return items[:: -(1 + len(items) // COMPARED)]
