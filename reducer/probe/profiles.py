"""What XLA spends its time on, from jax's profiler: its passes while it compiles, its instructions while it runs."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .recorder import Clock

PASS_NAME = re.compile(r"[a-z][\w-]+")
INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%?(\S+) = .*?\s([a-z][\w-]*)\((.*)", re.MULTILINE)
FUSED_ROOT = re.compile(r"^%?([\w.-]+) .*\{\n(?:  (?!ROOT).*\n)*  ROOT .*?\s([a-z][\w-]*)\(", re.MULTILINE)
# Their events span those of the operations inside them.
CONTAINERS = ("while", "conditional", "call")
# A TPU's other lines show the same time again, by module and by step.
LINE_OF_INSTRUCTIONS = "XLA Ops"
# An event with one of these is an instruction's launch or a call of the GPU's driver.
STATS_OF_A_RUN = frozenset({"hlo_op", "correlation_id"})


class Event(NamedTuple):
    plane: str
    """The host, or one device."""
    line: str
    """A thread, a stream, or one view of a device's work."""
    name: str
    start: float
    seconds: float
    stats: Mapping[str, Any]

    @property
    def is_on_a_device(self) -> bool:
        return self.plane.startswith("/device")

    @property
    def instruction(self) -> str:
        """A GPU's event is named after its kernel, and a TPU's by the instruction's whole text."""
        return self.stats.get("hlo_op") or self.name.partition(" = ")[0].removeprefix("%")


def profiled_if(wanted: bool, clock: Clock, read: Callable[[list[Event]], None]) -> Any:
    return _profiled(clock, read) if wanted else contextlib.nullcontext()


def _new_session() -> Any:
    from jax._src.lib import _profiler

    options = _profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    return _profiler.ProfilerSession(options)


@contextlib.contextmanager
def _profiled(clock: Clock, read: Callable[[list[Event]], None]) -> Iterator[None]:
    """Hands `read` the events, unless this jax cannot tell or the program is being profiled already."""
    import jax

    session = None
    with clock.paused(), contextlib.suppress(Exception):
        parse = jax.profiler.ProfileData.from_serialized_xspace
        session = _new_session()
    try:
        yield
    finally:
        with clock.paused(), contextlib.suppress(Exception):
            read(events_of_profile(parse(session.stop())) if session else [])


def events_of_profile(profile: Any) -> list[Event]:
    return [
        Event(plane.name, line.name, event.name, event.start_ns / 1e9, event.duration_ns / 1e9, dict(event.stats))
        for plane in profile.planes
        for line in plane.lines
        for event in line.events
    ]


def events_of_trace(trace: Sequence[dict[str, Any]]) -> list[Event]:
    """From the JSON that `jax.profiler.trace` writes, which older releases can do too."""
    planes = {e["pid"]: e["args"]["name"] for e in trace if e.get("name") == "process_name"}
    lines = {(e["pid"], e["tid"]): e["args"]["name"] for e in trace if e.get("name") == "thread_name"}
    return [
        Event(
            planes.get(e["pid"], ""),
            lines.get((e["pid"], e["tid"]), ""),
            e["name"],
            e["ts"] / 1e6,
            e.get("dur", 0) / 1e6,
            e.get("args", {}),
        )
        for e in trace
        if e.get("ph") == "X"
    ]


def by_pass(events: Iterable[Event]) -> dict[str, float]:
    """Autotuning runs kernels while a GPU's compiler works, and those are no passes."""
    seconds = defaultdict[str, float](float)
    for event in events:
        if not event.is_on_a_device and STATS_OF_A_RUN.isdisjoint(event.stats):
            seconds[event.name] += event.seconds
    # A pipeline of passes has a second event, with the module's name after its own.
    pipelines = {name.partition(" (")[0] for name in seconds if " (" in name}
    return {
        name: time
        for name, time in seconds.items()
        if PASS_NAME.fullmatch(name) and name not in pipelines and not name.startswith("backend_compile")
    }


def by_instruction(events: Iterable[Event], ran_on_cpu: bool) -> dict[str, float]:
    """Other names are among them. For an accelerator the host's events do not count: they cover only the launch."""
    own = [event for event in events if event.is_on_a_device != ran_on_cpu]
    own = [event for event in own if event.line == LINE_OF_INSTRUCTIONS] or own
    seconds, ends = defaultdict[str, float](float), dict[str, float]()
    for event in sorted(own, key=lambda event: event.start):
        name = event.instruction
        if not name.startswith("end: "):
            seconds[name] += event.seconds
            ends[name] = event.start + event.seconds
        elif (started := name.removeprefix("end: ")) in ends:  # it handed its work to other threads
            seconds[started] += max(0, event.start - ends.pop(started))
    return dict(seconds)


def by_operation(instruction_seconds: Mapping[str, float], optimized_hlo: str) -> dict[str, float]:
    """By opcode, since an instruction may be named after a function of the program. A copy goes by what needs it."""
    instructions = INSTRUCTION.findall(optimized_hlo)
    roots = dict(FUSED_ROOT.findall(optimized_hlo))
    seconds: dict[str, float] = defaultdict(float)
    for name, opcode, _ in instructions:
        if name not in instruction_seconds or opcode in CONTAINERS:
            continue
        if opcode == "copy":
            operand = re.compile(rf"(?<![\w.-]){re.escape(name)}[,)]")
            reader, rest = next(((kind, rest) for _, kind, rest in instructions if operand.search(rest)), ("tuple", ""))
            if fused := re.search(r"calls=%?([\w.-]+)", rest):
                reader = roots.get(fused[1], reader)
            opcode = "copy for a result" if reader == "tuple" else f"copy for {reader}"
        seconds[opcode] += instruction_seconds[name]
    return seconds
