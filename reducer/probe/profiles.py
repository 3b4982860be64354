"""What XLA spends its time on, from jax's profiler: its passes while it compiles, its operations while it runs."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .recorder import Clock

PASS_NAME = re.compile(r"[a-z][\w-]+")
INSTRUCTION = re.compile(r"^\s*(?:ROOT )?%?(\S+) = .*?\s([a-z][\w-]*)\((.*)", re.MULTILINE)
FUSED_ROOT = re.compile(r"^%?([\w.-]+) .*\{\n(?:  (?!ROOT).*\n)*  ROOT .*?\s([a-z][\w-]*)\(", re.MULTILINE)
# Their events span those of the operations inside them.
CONTAINERS = ("while", "conditional", "call")


def profiled_if(wanted: bool, clock: Clock, read: Callable[[dict[str, float]], None]) -> Any:
    return _profiled(clock, read) if wanted else contextlib.nullcontext()


def _new_session() -> Any:
    from jax._src.lib import _profiler

    options = _profiler.ProfileOptions()
    options.python_tracer_level, options.enable_hlo_proto = 0, False
    return _profiler.ProfilerSession(options)


@contextlib.contextmanager
def _profiled(clock: Clock, read: Callable[[dict[str, float]], None]) -> Iterator[None]:
    """Hands `read` the seconds by event, unless this jax cannot tell or the program is being profiled already."""
    import jax

    session = None
    with clock.paused(), contextlib.suppress(Exception):
        parse = jax.profiler.ProfileData.from_serialized_xspace
        session = _new_session()
    try:
        yield
    finally:
        with clock.paused(), contextlib.suppress(Exception):
            seconds: dict[str, float] = defaultdict(float)
            for plane in parse(session.stop()).planes if session else ():
                for event in (event for line in plane.lines for event in line.events):
                    seconds[event.name] += event.duration_ns / 1e9
            read(seconds)


def by_pass(events: dict[str, float]) -> dict[str, float]:
    # A pipeline of passes has a second event, with the module's name after its own.
    pipelines = {name.partition(" (")[0] for name in events if " (" in name}
    return {
        name: seconds
        for name, seconds in events.items()
        if PASS_NAME.fullmatch(name) and name not in pipelines and not name.startswith("backend_compile")
    }


def by_operation(events: dict[str, float], optimized_hlo: str) -> dict[str, float]:
    """By opcode, since an instruction may be named after a function of the program. A copy goes by what needs it."""
    instructions = INSTRUCTION.findall(optimized_hlo)
    roots = dict(FUSED_ROOT.findall(optimized_hlo))
    seconds: dict[str, float] = defaultdict(float)
    for name, opcode, _ in instructions:
        if name not in events or opcode in CONTAINERS:
            continue
        if opcode == "copy":
            operand = re.compile(rf"(?<![\w.-]){re.escape(name)}[,)]")
            reader, rest = next(((kind, rest) for _, kind, rest in instructions if operand.search(rest)), ("tuple", ""))
            if fused := re.search(r"calls=%?([\w.-]+)", rest):
                reader = roots.get(fused[1], reader)
            opcode = "copy for a result" if reader == "tuple" else f"copy for {reader}"
        seconds[opcode] += events[name]
    return seconds
