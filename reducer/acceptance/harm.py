"""Whether a patch makes anything else cost more: the whole program, a phase, a computation or a timed function."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from oracles import Measurement
from oracles.gauges.base import TIMING_NOISE
from oracles.units import show

NOISE = 1 + 2 * TIMING_NOISE
# Noise only adds, so a cost that looks higher is measured up to this often, and its lowest figure counts.
MOST_RUNS = 3
# Differences below these are the machine's.
SECONDS_OF_THE_WHOLE, SECONDS_OF_A_WARM_CALL = 0.05, 2e-5
# Or what `jit` takes to compile even a small function.
SECONDS_OF_A_PHASE = 0.25
BYTES = 100e6
# A step that compiles faster may run slower, as when XLA no longer folds a constant. It must still be ahead in a run
# with this many times the steps, since the measured run may be a short one.
LONGER_RUN = 10


class Run(NamedTuple):
    plain: Measurement
    """Its times are those of plain `python`."""
    watched: Measurement
    """It knows each computation and timed function."""


class Cost(NamedTuple):
    name: str
    unit: str
    slack: float


def harm(before: Callable[[int], Run | None], after: Callable[[int], Run | None]) -> str:
    """Each gives the run with that number, or None if it did not end."""
    old, new, worse = dict[Cost, float](), dict[Cost, float](), list[Cost]()
    for number in range(MOST_RUNS):
        for lowest, runs in ((old, before), (new, after)):
            if (run := runs(number)) is None:
                return _said(worse[0], old, new) if worse else "it could not be timed as a whole"
            lowest.update((cost, min(figure, lowest.get(cost, figure))) for cost, figure in _costs(run))
        if not (worse := [cost for cost in old if new.get(cost, 0.0) > NOISE * old[cost] + cost.slack]):
            return ""
    return _said(worse[0], old, new)


def _said(cost: Cost, old: dict[Cost, float], new: dict[Cost, float]) -> str:
    return f"{cost.name} goes from {show(old[cost], cost.unit)} to {show(new[cost], cost.unit)}"


def _costs(run: Run) -> Iterator[tuple[Cost, float]]:
    for name, call in run.watched.calls.items():
        yield Cost(f"the time of `{name}`", "wall_time", SECONDS_OF_A_WARM_CALL), call.time
        yield Cost(f"the compile time of `{name}`", "wall_time", SECONDS_OF_A_PHASE), call.compile_time
    whole, compiling = run.plain["wall_time"], run.plain["compile_time"]
    yield Cost("the whole program's time", "wall_time", SECONDS_OF_THE_WHOLE), whole
    yield Cost("the time of compiling", "wall_time", SECONDS_OF_A_PHASE), compiling
    yield Cost("the time outside compiling", "wall_time", SECONDS_OF_A_PHASE), whole - compiling
    yield Cost("the peak of memory", "peak_memory", BYTES), run.plain["peak_memory"]
    longer = Counter[str]()
    for computation in run.watched.computations:
        if not computation.eager:
            longer.update({computation.name: computation.compile_time + LONGER_RUN * computation.run_time})
    for name, seconds in longer.items():
        yield (
            Cost(f"the time of `{name}`, in a run {LONGER_RUN} times as long,", "wall_time", SECONDS_OF_A_PHASE),
            seconds,
        )
