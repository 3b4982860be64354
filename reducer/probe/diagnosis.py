"""What `check` and `fix` want to know beyond the figures: what varied, and what was closed over."""

from __future__ import annotations

import contextlib
import inspect
from collections import Counter
from collections.abc import Iterator
from typing import Any

from .recorder import Record, Recorder

# Elements. A smaller constant is no burden to XLA.
LARGE_ARRAY = 1000
SHOWN_LINES = 5


class Diagnosis:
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

    def on_lower(self, record: Record, jaxpr: Any) -> None:
        if not record.eager and "lines" not in record.facts:
            counts = self._by_line(jaxpr, {})
            record.facts["lines"] = [(*line, count) for line, count in counts.most_common(SHOWN_LINES + 1) if line]

    def _by_line(self, jaxpr: Any, known: dict[int, Counter[Any]]) -> Counter[Any]:
        """Operations by the innermost line of the user's. Those of jax's own functions count for their caller."""
        jaxpr, is_users = getattr(jaxpr, "jaxpr", jaxpr), self._recorder.is_users
        if id(jaxpr) not in known:
            counts = known[id(jaxpr)] = Counter[Any]()
            for eqn in jaxpr.eqns:
                frames = getattr(eqn.source_info.traceback, "frames", ())
                line = next(((f.file_name, f.line_num) for f in frames if is_users(f.file_name)), None)
                inner = [self._by_line(body, known) for body in bodies(eqn)]
                for body, found in zip(bodies(eqn), inner, strict=True):
                    defined_at = getattr(body.debug_info, "func_src_info", None) or "<"
                    is_own = is_users(defined_at.rpartition(" at ")[2].rpartition(":")[0] or "<")
                    for place, count in found.items():
                        counts[place if is_own and place else line] += count
                counts[line] += not inner
        return known[id(jaxpr)]


def bodies(eqn: Any) -> Iterator[Any]:
    for parameter in eqn.params.values():
        for item in parameter if isinstance(parameter, tuple) else (parameter,):
            if hasattr(body := getattr(item, "jaxpr", item), "eqns"):
                yield body


def _is_large(value: Any) -> bool:
    return hasattr(value, "dtype") and isinstance(size := getattr(value, "size", 0), int) and size >= LARGE_ARRAY
