"""The books of one trial: what each computation cost, on a clock that leaves out the probe's own work."""

from __future__ import annotations

import contextlib
import inspect
import itertools
import linecache
import re
import sys
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from . import stablehlo
from .fallback import Fallback
from .load import Load
from .memory import device_statistics, peak_resident_bytes
from .processes import Forks

PHASES = ("trace_time", "lower_time", "xla_time")
REPORTED_PER_METRIC = 8


class Clock:
    def __init__(self) -> None:
        self._offset = -time.perf_counter()
        self._paused_at: float | None = None
        self._cpu_offset = -time.process_time()
        self._cpu_paused_at: float | None = None

    def now(self) -> float:
        return (self._paused_at or time.perf_counter()) + self._offset

    def cpu(self) -> float:
        """CPU seconds of all threads, also without the probe's own work."""
        return (self._cpu_paused_at or time.process_time()) + self._cpu_offset

    def restart(self) -> None:
        self._offset -= self.now()
        self._cpu_offset -= self.cpu()

    def advance(self, seconds: float) -> None:
        self._offset += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if self._paused_at is not None:
            yield
            return
        self._paused_at = start = time.perf_counter()
        self._cpu_paused_at = cpu_start = time.process_time()
        try:
            yield
        finally:
            self._cpu_offset -= time.process_time() - cpu_start
            self._offset -= time.perf_counter() - start
            self._paused_at = self._cpu_paused_at = None


@dataclass
class Span:
    phase: str
    start: float
    end: float | None = None
    cpu_start: float = 0.0
    cpu_end: float | None = None


@dataclass
class Record:
    """One function, as compiled from one line of the user's code."""

    name: str
    stack: list[tuple[str, int]]
    spans: list[Span] = field(default_factory=list)
    run_time: float = 0.0
    running_since: float | None = None
    run_cpu: float = 0.0
    """CPU seconds during its finished runs."""
    cpu_at_start: float = 0.0
    """Of the run in flight."""
    compiles: int = 0
    runs: int = 0
    missed_fast_path: int = 0
    """Calls that jax itself, and not the probe, kept from its C++ fast path."""
    credited: float = 0.0
    """The part of XLA's time that was measured by an earlier trial."""
    traced: int = 0
    inlined: Counter[str] = field(default_factory=Counter)
    pass_times: Counter[str] = field(default_factory=Counter)
    operation_times: Counter[str] = field(default_factory=Counter)
    functions: int = 0
    module: str = "jax"
    file: str = ""
    definition: tuple[str, int] = ("", 0)
    """Its function's qualified name, and first line."""
    last_function: Callable[[], Any] = lambda: None
    signatures: dict[str, None] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    # Kept for the culprit's HLO and for lifting.
    text: str = ""
    executable: Any = None
    captured: Any = None
    # For a watcher.
    jaxpr: Any = None
    donates: bool = False

    def figure(self, metric: str, now: float) -> float:
        if metric == "compiles":
            return self.compiles
        if metric == "peak_memory":
            return self.facts.get("temp_bytes", 0) + self.facts.get("output_bytes", 0)
        if metric == "collective_bytes":
            return sum(self.facts.get("collectives", {}).values())
        running = self.run_time + (now - self.running_since if self.running_since is not None else 0.0)
        if metric == "run_time":
            return running
        return covered(self.spans, metric, now) + (running if metric == "wall_time" else 0.0)

    def note_function(self, function: Any) -> None:
        """Holds no reference to it, which would keep alive what the program has let go of."""
        if not self.functions:
            self.module = str(getattr(function, "__module__", None))
            code = getattr(inspect.unwrap(function), "__code__", None)
            self.file = getattr(code, "co_filename", "")
            self.definition = getattr(function, "__qualname__", ""), getattr(code, "co_firstlineno", 0)
        if self.last_function() is not function:
            self.functions += 1
            try:
                self.last_function = weakref.ref(function)
            except TypeError:
                self.last_function = lambda: function

    @property
    def line(self) -> int:
        """The user's innermost, that calls it."""
        return self.stack[-1][1] if self.stack else 0

    @property
    def eager(self) -> bool:
        return self.module.partition(".")[0] == "jax"

    def recompiled_for(self) -> str:
        if self.compiles < 2:
            return ""
        if self.functions > max(1, self.compiles // 2):
            return "a new function"
        return "new shapes" if len(self.signatures) > self.compiles // 2 else "new static values"

    def distinction(self, is_users: Callable[[str], bool]) -> str:
        """What tells it from others of its name and file, and outlives edits around it."""
        qualified, line = self.definition
        if not (self.file and is_users(self.file)):
            return " ".join(linecache.getline(*self.stack[-1]).split()) if self.stack else ""
        if qualified.endswith("<lambda>"):
            return " ".join([qualified, *linecache.getline(self.file, line).split()])
        return qualified if "." in qualified else ""

    def defined_in(self, is_users: Callable[[str], bool]) -> str:
        """The user's file that has its function, or else that calls it."""
        if self.file and is_users(self.file):
            return self.file
        return self.stack[-1][0] if self.stack else ""

    def summary(self, is_users: Callable[[str], bool], figure: Callable[[Record, str], float]) -> dict[str, Any]:
        return {
            "name": self.name,
            "defined_in": self.defined_in(is_users),
            "distinction": self.distinction(is_users),
            "definition": (self.file, self.definition[1]) if self.file and is_users(self.file) else None,
            "stack": self.stack,
            "package": self.module.partition(".")[0],
            "eager": self.eager,
            "recompiled_for": self.recompiled_for(),
            "reshaped": stablehlo.reshaped(*itertools.islice(self.signatures, 2)),
            "runs": self.runs,
            "traced": self.traced,
            "inlined": dict(self.inlined),
            "pass_times": dict(self.pass_times.most_common(REPORTED_PER_METRIC)),
            "operation_times": dict(self.operation_times),
            **{metric: figure(self, metric) for metric in (*PHASES, "compile_time", "run_time", "compiles")},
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


def columns(code: Any, instruction: int) -> tuple[int, int]:
    """Where on its line the call in flight stands, in bytes. Python 3.10 knows only the line."""
    positions = code.co_positions() if hasattr(code, "co_positions") else ()
    # Python 3.10 gives -1 for a frame that has not begun to run.
    _, _, start, end = next(itertools.islice(positions, max(0, instruction) // 2, None), (0, 0, 0, 0))
    return start or 0, end or 0


class Recorder:
    def __init__(self, is_users: Callable[[str], bool]) -> None:
        self.clock, self.load = Clock(), Load()
        self.is_users = is_users
        self.records: dict[tuple[Any, ...], Record] = {}
        self.spans: list[Span] = []
        self.executions = 0
        self.busy = 0
        """How many phases and runs are in flight."""
        self.last_outputs: Any = ()
        self.device: Any = None
        self.warnings: list[str] = []
        self.unmeasured: list[str] = []
        """The metrics that this jax does not let the probe see."""
        self.forks, self.fallback = Forks(), Fallback()
        self.capture: Any = None
        """In a trial that lifts."""
        self.investigation: Any = None
        """In a trial that has an inquiry."""
        self.on_trace: list[Callable[[Record, Any], None]] = []
        """Each is told of a function that is about to be traced."""
        self.watcher: Any = None
        """In a trial that looks for a fault."""
        self.stand_in: Any = None
        """For the devices of a target."""
        self.is_unseen = False
        self.timed = ""
        """The name of the timed callable that is running."""
        self._thread = threading.local()

    @contextlib.contextmanager
    def unseen(self) -> Iterator[None]:
        """For what the probe itself compiles and runs."""
        before = self.records, self.spans, self.is_unseen
        self.records, self.spans, self.is_unseen = {}, [], True
        try:
            with self.clock.paused():
                yield
        finally:
            self.records, self.spans, self.is_unseen = before

    def users_frames(self) -> list[Any]:
        """Innermost first."""
        frames = []
        frame: Any = sys._getframe()
        while frame:
            if self.is_users(frame.f_code.co_filename):
                frames.append(frame)
            frame = frame.f_back
        return frames

    def record_for(self, name: str) -> Record:
        self.forks.note_work()
        frames = self.users_frames()
        # The phases spell one function as `f`, `jit(f)` and `jit_f`.
        name = re.sub(r"^(p?jit|pmap)[(_]|\)$| for pjit$", "", name)
        stack = [(frame.f_code.co_filename, frame.f_lineno) for frame in frames]
        key = (name.strip("<>_"), *stack[:1])
        if key not in self.records:
            places = [columns(frame.f_code, frame.f_lasti) for frame in frames[::-1]]
            self.records[key] = Record(name, stack[::-1], facts={"columns": places})
        return self.records[key]

    @property
    def is_on_cpu(self) -> bool:
        return self.device is None or self.device.platform == "cpu"

    @property
    def is_on_an_accelerator(self) -> bool:
        """A real one. A target's devices only say that they are."""
        return not (self.is_on_cpu or self.stand_in)

    @property
    def is_standing_in(self) -> bool:
        """This thread is making the CPU do what the target's device would, which is no cost of the program's."""
        return bool(self.stand_in and self.stand_in.disguise.is_off)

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
            record.note_function(function)
            for listener in self.on_trace:
                with self.clock.paused():
                    listener(record, function)
        record.compiles += phase == "xla_time"
        span = Span(phase, self.clock.now(), cpu_start=self.clock.cpu())
        record.spans.append(span)
        self.spans.append(span)
        outer_phase = getattr(self._thread, "phase", None)
        self._thread.record, self._thread.phase = record, phase
        self.busy += 1
        try:
            yield
        finally:
            self.busy -= 1
            span.end, span.cpu_end = self.clock.now(), self.clock.cpu()
            self._thread.record, self._thread.phase = outer, outer_phase

    def add_finished(self, phase: str, name: str, seconds: float) -> None:
        record, now = self.record_for(name), self.clock.now()
        record.compiles += phase == "xla_time"
        record.spans.append(Span(phase, now - seconds, now, cpu_end=0.0))
        self.spans.append(record.spans[-1])

    def figure(self, metric: str) -> float:
        now = self.clock.now()
        if metric == "wall_time":
            return now
        if metric == "peak_memory":
            return peak_resident_bytes() if self.is_on_cpu else self._peak_on_the_device(now)
        if metric in ("run_time", "compiles", "collective_bytes"):
            return sum(record.figure(metric, now) for record in list(self.records.values()))
        return covered(list(self.spans), metric, now)

    def _peak_on_the_device(self, now: float) -> float:
        """If it keeps no count, the most that one computation needs, which is less."""
        if statistics := device_statistics(self.device):
            return statistics["peak_bytes_in_use"]
        return max((record.figure("peak_memory", now) for record in list(self.records.values())), default=0)

    def in_flight_for(self, metric: str) -> bool:
        """Whether a phase that adds to the metric has begun and not ended."""
        return any(span.end is None and (metric not in PHASES or span.phase == metric) for span in self.spans[-64:])

    def ranked(self, metric: str) -> list[Record]:
        now = self.clock.now()
        return sorted(self.records.values(), key=lambda record: -record.figure(metric, now))

    def costliest(self, figure: Callable[[Record, str], float]) -> list[dict[str, Any]]:
        metrics = (*PHASES, "compile_time", "run_time", "compiles", "peak_memory", "collective_bytes")
        records = {id(record): record for metric in metrics for record in self.ranked(metric)[:REPORTED_PER_METRIC]}
        return [record.summary(self.is_users, figure) for record in records.values()]
