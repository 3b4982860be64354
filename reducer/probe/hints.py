"""What the remedies want to know beyond the figures: what varied, and what was closed over."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

from .recorder import Record, Recorder

# Elements. A smaller constant is no burden to XLA.
LARGE_ARRAY = 1000


class Hints:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._numbers: dict[int, dict[str, Any]] = {}
        recorder.on_trace.append(self.on_trace)

    def on_trace(self, record: Record, function: Any) -> None:
        frames = self._recorder.users_frames()
        if record.eager or not frames:
            return
        numbers = {name: value for name, value in frames[0].f_locals.items() if type(value) in (int, float, bool)}
        first = self._numbers.setdefault(id(record), numbers)
        varying = {name for name, value in numbers.items() if first.get(name, value) != value}
        record.facts["varying"] = sorted(varying.union(record.facts.get("varying", ())))
        with contextlib.suppress(TypeError, ValueError):
            found = inspect.getclosurevars(inspect.unwrap(function))
            outer = {**found.globals, **found.nonlocals}
            record.facts["closed_over"] = [name for name, value in outer.items() if _is_large(value)]


def _is_large(value: Any) -> bool:
    return hasattr(value, "dtype") and isinstance(size := getattr(value, "size", 0), int) and size >= LARGE_ARRAY
