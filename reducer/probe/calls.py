"""Times the program's callables by name, for `time(f)` and `compile_time(f)`."""

from __future__ import annotations

import ast
import builtins
import contextlib
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from .observer import call
from .recorder import Recorder, covered
from .values import samples

TIMED = "_reduce_timed"
# A call longer than this is timed by the program's own calls, less what they spent compiling.
LONG_CALL = 2.0
MIN_REPEATS, MAX_REPEATS = 3, 2000
REPEAT_FOR, STEADY_AFTER = 0.04, 0.25


class Timed:
    """Stands in for the callable wherever the program uses its name."""

    def __init__(self, timer: CallTimer, name: str, function: Any) -> None:
        self.__wrapped__, self._timer, self._name = function, timer, name

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._timer.call(self._name, self.__wrapped__, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name == "lower" and not self._timer.repeat:
            return Timed(self._timer, self._name, self.__wrapped__.lower)
        return getattr(self.__wrapped__, name)


class CallTimer(ast.NodeTransformer):
    def __init__(self, names: list[str], recorder: Recorder, repeat: bool, on_measured: Callable[[], None]) -> None:
        self.names, self.recorder, self.repeat, self.on_measured = names, recorder, repeat, on_measured
        self.results: dict[str, dict[str, Any]] = {}
        self._stand_ins: dict[tuple[str, int], Timed] = {}
        setattr(builtins, TIMED, self._stand_in)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return self._wrapped(node, node.id)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return self._wrapped(node, node.attr)

    def _wrapped(self, node: ast.Name | ast.Attribute, name: str) -> ast.AST:
        if name not in self.names or not isinstance(node.ctx, ast.Load):
            return node
        return ast.copy_location(call(TIMED, ast.Constant(name), node), node)

    def _stand_in(self, name: str, function: Any) -> Any:
        if not callable(function):
            return function
        function = function.__wrapped__ if isinstance(function, Timed) else function
        # One stand-in per function, since jit caches by identity.
        return self._stand_ins.setdefault((name, id(function)), Timed(self, name, function))

    def call(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        jax, recorder = sys.modules.get("jax"), self.recorder
        if jax is None or recorder.timed:
            return function(*args, **kwargs)
        inputs = jax.tree_util.tree_leaves((args, kwargs))
        if any(isinstance(leaf, jax.core.Tracer) for leaf in inputs):
            return function(*args, **kwargs)
        if recorder.watcher:
            return self._compared(name, function, args, kwargs)
        first = name not in self.results
        with recorder.clock.paused():
            given = samples([leaf for leaf in inputs if hasattr(leaf, "shape")]) if first else []
        recorder.timed = name
        try:
            start = recorder.clock.now()
            outputs = jax.block_until_ready(function(*args, **kwargs))
            if type(outputs).__name__ == "Lowered":
                outputs.compile()  # so that `f.lower(x).compile()` counts for f; jax keeps the result
            end = recorder.clock.now()
            compiling = covered(recorder.spans, "compile_time", end, since=start)
            if first:
                found = {"time": end - start - compiling, "compile_time": 0.0, "inputs": given, **self._work(start)}
                # It may have been compiled before this call.
                found["jitted"] |= hasattr(function, "lower") or type(function).__name__ == "Compiled"
                with recorder.clock.paused():
                    found["outputs"] = samples(jax.tree_util.tree_leaves(outputs))
                    if self.repeat and found["time"] < LONG_CALL:
                        phases = len(recorder.spans)
                        with contextlib.suppress(Exception):  # donated arguments serve once
                            found["time"] = _warm_time(lambda: jax.block_until_ready(function(*args, **kwargs)))
                        found["recompiles"] = any(span.phase == "xla_time" for span in recorder.spans[phases:])
                self.results[name] = found
            self.results[name]["compile_time"] += compiling
        finally:
            recorder.timed = ""
        if len(self.results) == len(self.names):
            self.on_measured()
        return outputs

    def _compared(self, name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.results[name], self.recorder.timed = {"time": 0.0, "compile_time": 0.0}, name
        try:
            return self.recorder.watcher.call(name, function, args, kwargs)
        finally:
            self.recorder.timed = ""

    def _work(self, since: float) -> dict[str, Any]:
        """What the computations that the call compiled contain."""
        records = [
            record for record in self.recorder.records.values() if record.spans[-1:] and record.spans[-1].start >= since
        ]
        operations: Counter[str] = Counter()
        for record in records:
            operations.update(record.facts.get("operations", {}))
        return {
            "jitted": any(not record.eager for record in records),
            "operations": operations,
            "input_bytes": sum(r.facts.get("input_bytes", 0) for r in records),
        }


def _warm_time(run: Callable[[], Any]) -> float:
    times: list[float] = []
    total = 0.0
    while total < (REPEAT_FOR if len(times) >= MIN_REPEATS else STEADY_AFTER) and len(times) < MAX_REPEATS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median(times)
