"""Says in a sentence or two whether a program is slow, and what to try if it is not."""

from typing import Any

from oracles import Oracle, Sides
from oracles.builtin import Threshold, lead_of, parts_of
from oracles.choose import NOTABLE, out_of_proportion, threshold_for
from oracles.faults import Wrong
from oracles.units import show

WORDS = {
    "compile_time": "compile time",
    "trace_time": "tracing time",
    "lower_time": "lowering time",
    "xla_time": "XLA's compile time",
    "run_time": "run time",
    "wall_time": "wall time",
    "time": "time per call",
    "compiles": "compile count",
    "peak_memory": "peak memory",
    "memory_growth": "memory growth per iteration",
}


def verdict(name: str, oracle: Oracle, sides: Sides, computations: list[dict[str, Any]], timed_out: bool) -> str:
    holds = oracle.judge(sides).holds
    failing = next((part for part in parts_of(oracle) if not part.judge(sides).holds), oracle)
    text = f"{name} {'meets' if holds else 'does not meet'} {oracle}"
    if isinstance(oracle, Wrong):
        text += ": " + ": ".join(filter(None, [f"it has {oracle.headline(sides)}", oracle.detail(sides).rstrip(".")]))
    if lead := lead_of(failing):
        subject = f"its {WORDS[lead.metric]}" if lead.unit != "ratio" else f"the ratio of {WORDS[lead.metric]}"
        text += f": {subject} is {show(lead.figure(sides), lead.unit).partition(' compile')[0]}"
    text += (
        f". It was stopped after {sides.b['wall_time']:.0f} s, before its end; --budget gives it longer."
        if timed_out
        else "."
    )
    return text if holds or not lead else f"{text}\n{_advice(sides, computations)}"


def _advice(sides: Sides, computations: list[dict[str, Any]]) -> str:
    metric = out_of_proportion(sides.b)
    top = max(computations, key=lambda computation: computation.get(metric, 0), default=None)
    place = f", most in `{top['name']}`, {top['file']}:{top['line']}" if top and top.get(metric) else ""
    found = f"What stands out is its {WORDS[metric]} ({show(sides.b[metric], metric)}{place})."
    suggestion = Threshold(metric, threshold_for(sides.b, metric))
    if sides.b[metric] < NOTABLE[metric]:
        return f"{found} That is little, but --oracle '{suggestion}' would hold."
    return f"{found} Try --oracle '{suggestion}'."
