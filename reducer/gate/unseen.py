"""Why a run in which no slowdown was found does not show that there is none. The texts have nothing of the user's."""

import math

from oracles import Oracle, Sides
from oracles.builtin import CallRatio, parts_of
from oracles.choose import Undecided
from oracles.measurement import COMPILE_METRICS
from reducer.gate.limits import COMPARED
from reducer.trials.trial import Trial

CHILDREN = (
    "It has child processes with jax, whose work is not measured. Call that code in the main process. "
    "If they only load data, set `allow-children = true`."
)
NO_JAX = "It traced and ran nothing with JAX, so there was nothing to measure. Give it the `args` that make it work."


def is_any_ratio(part: Oracle) -> bool:
    return isinstance(part, Undecided) and part.two_sides


def unseen_work(oracle: Oracle, trial: Trial, allows_children: bool) -> str:
    """Of side B's trial."""
    named = {part.needs.focus for part in parts_of(oracle) if not is_any_ratio(part) and not part.needs.calls}
    if trial.details.get("has_workers") or trial.details.get("has_working_forks"):
        if all(getattr(part, "metric", "") == "wall_time" for part in parts_of(oracle)):
            return ""  # a clock sees them too
        if not allows_children:
            return CHILDREN
    measurement = trial.measurement
    if measurement.fault:
        return ""
    if not trial.details.get("functions"):
        return NO_JAX
    if named & {"run_time", "nan"} and not measurement["executions"]:
        return "It ran no computation, so there was nothing to measure. Call what it compiles, or change the oracle."
    if named & {*COMPILE_METRICS, "compiles"} - {"trace_time", "compile_time"} and not measurement["lower_time"]:
        return "It compiled nothing, so there was nothing to measure. Call what it traces, or change the oracle."
    if "memory_growth" in named and not any(c.name == "the loop" for c in measurement.computations):
        return "It has no loop of five rounds or more, so its memory growth was not measured. Let it run longer."
    return ""


def unmeasured(oracle: Oracle, trial: Trial) -> str:
    """Of either side's trial."""
    parts = [part for part in parts_of(oracle) if not isinstance(part, CallRatio)]
    read = {metric for part in parts for metric in _read_by(part)}
    missing = sorted(read.intersection(trial.details.get("unmeasured", ())))
    if missing == ["wall_time"]:
        return "The budget left no time to measure its wall time without watching it. Give it a larger `budget`."
    if missing:
        return f"With this release of jax, {missing[0]} cannot be measured. Upgrade reduce."
    return ""


def _read_by(part: Oracle) -> tuple[str, ...]:
    return COMPARED if is_any_ratio(part) else (part.needs.focus, *part.needs.reads)


def no_figure(part: Oracle, sides: Sides) -> str:
    """Of a part that does not hold."""
    if isinstance(part, CallRatio) and not part.of(part.fast, sides):
        return f"The second callable has no {part.metric} to divide by. Let the oracle's calls be their first."
    if (figure := part.judge(sides).figure) is not None and math.isnan(figure):
        return "The oracle's figure is NaN, which is over no threshold. Mend the plugin's metric."
    return ""
