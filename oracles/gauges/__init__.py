"""Gauges hold all that depends on the metric: what the cost is, where it lies, and when a trial has shown enough."""

from oracles.api import Oracle
from oracles.builtin import CallRatio, lead_of
from oracles.faults import Fails, MakesNan, Mismatch
from oracles.gauges.base import Gauge, Pointer
from oracles.gauges.calls import TimedCalls
from oracles.gauges.collectives import Communicating
from oracles.gauges.compiling import Compiling, Recompiling
from oracles.gauges.faults import Differing, Failing, NotFinite
from oracles.gauges.memory import Leaking, Memory
from oracles.gauges.running import AbnormalPython, InPython, Running
from oracles.measurement import COMPILE_METRICS, Sides

__all__ = ["Gauge", "Pointer", "gauge_for"]

WITHOUT_A_METRIC: dict[type[Oracle], type[Gauge]] = {Fails: Failing, MakesNan: NotFinite, Mismatch: Differing}
BY_METRIC: dict[str, type[Gauge]] = {
    **dict.fromkeys(COMPILE_METRICS, Compiling),
    "run_time": Running,
    "wall_time": InPython,
    "compiles": Recompiling,
    "peak_memory": Memory,
    "memory_growth": Leaking,
    "collective_bytes": Communicating,
}


def gauge_for(oracle: Oracle, original: Sides, endless: bool = False, pointer: Pointer | None = None) -> Gauge:
    """`endless` says that the original was stopped before its end."""
    lead, b = lead_of(oracle), original.b
    if lead is None:
        return WITHOUT_A_METRIC.get(type(oracle), Gauge)(oracle, original, endless, oracle.needs.focus, None)
    if isinstance(lead, CallRatio):
        return TimedCalls(oracle, original, endless, oracle.needs.focus, None)
    metric = lead.metric
    if metric == "wall_time" and pointer and pointer.metric == "wall_time":
        return AbnormalPython(oracle, original, endless, metric, pointer)
    if metric == "wall_time" and pointer:
        metric = "run_time" if pointer.metric == "run_time" else "compile_time"
    elif metric == "wall_time":
        in_python = sum(line.python_time for line in b.python)
        parts = {"compile_time": b["compile_time"], "run_time": b["run_time"], "wall_time": in_python}
        metric = max(parts, key=parts.__getitem__)
    return BY_METRIC[metric](oracle, original, endless, metric, pointer)
