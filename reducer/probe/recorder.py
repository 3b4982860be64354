"""The books of one trial: what each computation cost, on a clock that leaves out the probe's own work."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import re
import resource
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

PHASES = ("trace_time", "lower_time", "xla_time")
REPORTED_PER_METRIC = 8


class Clock:
    def __init__(self) -> None:
        self._offset = -time.perf_counter()
        self._paused_at: float | None = None

    def now(self) -> float:
        return (self._paused_at or time.perf_counter()) + self._offset

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if self._paused_at is not None:
            yield
            return
        self._paused_at = start = time.perf_counter()
        try:
            yield
        finally:
            self._offset -= time.perf_counter() - start
            self._paused_at = None


@dataclass
class Span:
    phase: str
    start: float
    end: float | None = None


@dataclass
class Record:
    """One function, as compiled from one line of the user's code."""

    name: str
    stack: list[tuple[str, int]]
    spans: list[Span] = field(default_factory=list)
    run_time: float = 0.0
    running_since: float | None = None
    compiles: int = 0
    functions: list[Any] = field(default_factory=list)
    signatures: set[str] = field(default_factory=set)
    facts: dict[str, Any] = field(default_factory=dict)
    # Kept for the culprit's HLO and for lifting.
    text: str = ""
    executable: Any = None
    jaxpr: Any = None
    donated: tuple[int, ...] = ()
    arguments: list[Any] | None = None

    def figure(self, metric: str, now: float) -> float:
        if metric == "compiles":
            return self.compiles
        if metric == "peak_memory":
            return self.facts.get("temp_bytes", 0) + self.facts.get("output_bytes", 0)
        running = self.run_time + (now - self.running_since if self.running_since is not None else 0.0)
        if metric == "run_time":
            return running
        return covered(self.spans, metric, now) + (running if metric == "wall_time" else 0.0)

    @property
    def eager(self) -> bool:
        module = getattr(self.functions[0], "__module__", None) if self.functions else "jax"
        return str(module).partition(".")[0] == "jax"

    def recompiled_for(self) -> str:
        if self.compiles < 2:
            return ""
        if len(set(map(id, self.functions))) > max(1, self.compiles // 2):
            return "a new function"
        return "new shapes" if len(self.signatures) > self.compiles // 2 else "new static values"

    def summary(self, now: float, is_users: Callable[[str], bool]) -> dict[str, Any]:
        figures = {metric: self.figure(metric, now) for metric in (*PHASES, "compile_time", "run_time", "compiles")}
        code = getattr(inspect.unwrap(self.functions[0]), "__code__", None) if self.functions else None
        return {
            "name": self.name,
            "defined_in": code.co_filename
            if code and is_users(code.co_filename)
            else self.stack[-1][0]
            if self.stack
            else "",
            "stack": self.stack,
            "eager": self.eager,
            "recompiled_for": self.recompiled_for(),
            **figures,
            **self.facts,
        }


def covered(spans: Iterable[Span], metric: str, now: float, since: float = 0.0) -> float:
    """Seconds inside the metric's spans, overlaps counted once, a span in flight up to now."""
    total, edge = 0.0, since
    for span in sorted(spans, key=lambda span: span.start):
        if metric not in PHASES or span.phase == metric:
            end = now if span.end is None else span.end
            total += max(0.0, end - max(span.start, edge))
            edge = max(edge, end)
    return total


def _columns(frame: Any) -> tuple[int, int]:
    """Where on its line the call in flight stands, in bytes. Python 3.10 knows only the line."""
    positions = frame.f_code.co_positions() if hasattr(frame.f_code, "co_positions") else ()
    _, _, start, end = next(itertools.islice(positions, frame.f_lasti // 2, None), (0, 0, 0, 0))
    return start or 0, end or 0


def peak_resident_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Recorder:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self.clock = Clock()
        self.is_users = is_users
        self.records: dict[tuple[Any, ...], Record] = {}
        self.spans: list[Span] = []
        self.executions = 0
        self.last_outputs: Any = ()
        self.device: Any = None
        self.warnings: list[str] = []
        self._thread = threading.local()

    def record_for(self, name: str) -> Record:
        frames = []
        frame: Any = sys._getframe()
        while frame:
            if self.is_users(frame.f_code.co_filename):
                frames.append(frame)
            frame = frame.f_back
        # The phases spell one function as `f`, `jit(f)` and `jit_f`.
        name = re.sub(r"^(p?jit|pmap)[(_]|\)$| for pjit$", "", name)
        stack = [(frame.f_code.co_filename, frame.f_lineno) for frame in frames]
        key = (name.strip("<>_"), *stack[:1])
        if key not in self.records:
            self.records[key] = Record(name, stack[::-1], facts={"columns": [_columns(f) for f in frames[::-1]]})
        return self.records[key]

    @property
    def current(self) -> Record | None:
        """The computation whose phase this thread is in."""
        return getattr(self._thread, "record", None)

    @contextlib.contextmanager
    def phase(self, phase: str, name: str, function: Any = None) -> Iterator[None]:
        outer = self.current
        if outer is not None and phase == "trace_time" == self._thread.phase:
            yield  # part of the trace in flight
            return
        # An operation that is compiled while another function is traced is a computation of its own.
        record = outer if outer is not None and phase == "trace_time" else self.record_for(name)
        if function is not None and outer is None:
            record.functions.append(function)
        record.compiles += phase == "xla_time"
        span = Span(phase, self.clock.now())
        record.spans.append(span)
        self.spans.append(span)
        outer_phase = getattr(self._thread, "phase", None)
        self._thread.record, self._thread.phase = record, phase
        try:
            yield
        finally:
            span.end = self.clock.now()
            self._thread.record, self._thread.phase = outer, outer_phase

    def add_finished(self, phase: str, name: str, seconds: float) -> None:
        record, now = self.record_for(name), self.clock.now()
        record.compiles += phase == "xla_time"
        record.spans.append(Span(phase, now - seconds, now))
        self.spans.append(record.spans[-1])

    def figure(self, metric: str) -> float:
        now = self.clock.now()
        if metric == "wall_time":
            return now
        if metric == "peak_memory":
            on_device = self.device is not None and self.device.platform != "cpu" and self.device.memory_stats()
            return on_device["peak_bytes_in_use"] if on_device else peak_resident_bytes()
        if metric in ("run_time", "compiles"):
            return sum(record.figure(metric, now) for record in list(self.records.values()))
        return covered(list(self.spans), metric, now)

    def in_flight_for(self, metric: str) -> bool:
        """Whether a phase that adds to the metric has begun and not ended."""
        return any(span.end is None and (metric not in PHASES or span.phase == metric) for span in self.spans[-64:])

    def ranked(self, metric: str) -> list[Record]:
        now = self.clock.now()
        return sorted(self.records.values(), key=lambda record: -record.figure(metric, now))

    def costliest(self) -> list[dict[str, Any]]:
        metrics = (*PHASES, "compile_time", "run_time", "compiles", "peak_memory")
        records = {id(record): record for metric in metrics for record in self.ranked(metric)[:REPORTED_PER_METRIC]}
        return [record.summary(self.clock.now(), self.is_users) for record in records.values()]
