"""What all gauges share. As it stands, it serves plugins and scripts, which give a verdict and have no cost."""

import functools
import math
from collections.abc import Mapping
from enum import Enum
from typing import Any, NamedTuple

from oracles.api import Oracle
from oracles.builtin import SideRatio, Threshold, lead_of, parts_of
from oracles.measurement import COMPILE_METRICS, IN_BYTES, Computation, Measurement, Sides
from oracles.reading import MOST, AtPlace, Reading, Stop
from oracles.units import show

# A repro may do this many times the original's work, to pay for the code that it lost.
GROWTH = 4.0
# How far a repro aims above the threshold, so that it holds on another day.
ROOM = 1.5
# Until the machine's own is measured: the standard deviation of a timing's logarithm.
TIMING_NOISE = 0.15
# Seconds that a program which does not end may go on once it has shown its cost, so that what follows is seen to run.
GRACE = 1.0
# Seconds after which a program that would go on for hours has shown what it does.
LONG_ENOUGH = 15.0
# Seconds or compiles past the threshold, beyond which more of the same tells nothing new.
FAR_PAST = 60.0
# Under a ratio, the repro's slow side costs this many times what stands clear of the noise.
VISIBLE = 4.0
# Compiles: one is the first call, and a second is often a last, shorter batch.
REPEATED = 3


class Lifts(Enum):
    """When the culprit's trace is tried in place of the program's source."""

    FIRST = "first"
    LAST = "if a library is still there at the end"
    NEVER = "never"


def anywhere(computation: Computation) -> bool:
    return True


class Pointer(NamedTuple):
    """Where an abnormal cost was found. That is the culprit then, even if another computation costs more."""

    metric: str
    function: str
    lines: frozenset[int]

    def points_at(self, computation: Computation) -> bool:
        return computation.name == self.function and any(line in self.lines for _, line in computation.stack[-1:])


class Gauge:
    clear = 0.0
    """A cost that is quick to measure and stands clear of the noise."""
    noise = TIMING_NOISE
    counts_before_paying = False
    """Its work is known before most of its cost is incurred."""
    measures_compiling = False
    values_matter = False
    """Not any inputs of the right types will do."""
    reads_both = False
    """Its reading needs side A too."""

    def __init__(self, oracle: Oracle, original: Sides, endless: bool, focus: str, pointer: Pointer | None) -> None:
        self.pointer = pointer
        is_found = pointer is not None and any(map(pointer.points_at, original.b.computations))
        self.at_the_culprit: AtPlace = pointer.points_at if pointer and is_found else anywhere
        """Among the computations of the original."""
        self.oracle, self.original, self.endless, self.lead = oracle, original, endless, lead_of(oracle)
        self.focus = focus
        """The metric of the cost. Under wall time, it is the largest part of that."""
        self.absolute = isinstance(self.lead, Threshold)
        """Its figure is the cost itself, and so falls with the size. A ratio is asked for at every size."""

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        return Reading(culprit=sides.b.culprit(self.focus))

    @functools.cached_property
    def cause(self) -> Reading:
        return self.read(self.original, self.at_the_culprit)

    @functools.cached_property
    def first_culprit(self) -> Computation:
        return _costliest(self.original.b, self.focus, self.at_the_culprit)

    @property
    def follows_a_culprit(self) -> bool:
        """A plugin or a script does not say which lines its verdict is about."""
        return self.lead is not None

    def problem(self, measurement: Measurement) -> str | None:
        """Why a run counts as broken, though it ended in a way that the oracle may want."""
        return None

    def drift(self, before: Mapping[str, Any], now: Mapping[str, Any], by_one_edit: bool) -> str:
        """Why a reading with the marks `now` may not follow one with those `before`, if it may not."""
        return ""

    @property
    def repeats_matter(self) -> bool:
        """The cost adds up over the calls of the culprit."""
        return False

    @property
    def lifts(self) -> Lifts:
        """First, if the cost is one that XLA sees."""
        if self.lead is None:
            return Lifts.LAST
        return Lifts.FIRST if self.has_one_culprit else Lifts.NEVER

    @property
    def only_compiles(self) -> bool:
        """The oracle would hold for a computation that is never run."""
        return self.measures_compiling and all(
            getattr(p, "metric", "") in COMPILE_METRICS for p in parts_of(self.oracle)
        )

    @property
    def minds_watching(self) -> bool:
        """Recording the program's values slows its Python, which only wall time notices."""
        return bool(self.lead and self.lead.metric == "wall_time")

    @property
    def watching_adds_to_cost(self) -> bool:
        """Recording values adds to the culprit's own cost, and not only to the whole figure."""
        return False

    @property
    def calls_per_trace(self) -> int:
        """How many of the culprit's calls the one call of its trace stands for."""
        return 1

    def highest_size(self, by_size: Mapping[int, Reading], spare_bytes: float) -> float:
        """That a program may grow to, from its readings at two sizes. Any buffers may have `spare_bytes`."""
        return math.inf

    def library(self, reading: Reading) -> str:
        """The package whose own code has the cost, if one does: by making a new function to compile for each call."""
        return reading.culprit.package if reading.culprit.recompiled_for == "a new function" else ""

    def idle(self, measurement: Measurement) -> float:
        """The part of the metric that any program has."""
        return 0.0

    def cost_for(self, margin: float) -> float:
        """What meets the threshold so many times over. For a ratio, what a stopwatch can see."""
        if self.lead and self.absolute:
            return margin * self.lead.threshold - self.idle(self.original.b)
        return min(self.cause.cost, margin * VISIBLE * self.clear)

    def shown(self, sides: Sides, cost: float) -> float:
        """What a run with this cost shows towards `cost_for`. The rest of the program may add a little, no more."""
        whole = self.lead.figure(sides) - self.idle(self.original.b) if self.lead and self.absolute else cost
        return min(whole, ROOM * cost)

    def seconds_for(self, cost: float) -> float:
        """What a run takes on account of a cost."""
        return cost

    def describe(self, sides: Sides, cost: float) -> str:
        if self.lead is None:
            return ""
        return show(cost if self.absolute else self.lead.figure(sides), self.lead.unit)

    def stop(self, met: float, finishes: bool) -> Stop:
        """For a trial that must show a figure of `met`. One that `finishes` is let run to its end if that is near."""
        if not isinstance(self.oracle, Threshold):
            return first_stop(self.oracle)
        enough = max(ROOM * met, ROOM * ROOM * self.oracle.threshold, self.cause.cost / 2)
        return Stop(met, None if finishes else GRACE, enough if self.endless else max(enough, LONG_ENOUGH))

    def stop_at(self, cost: float) -> Stop:
        """Ends a trial at this cost and no sooner, where the oracle is a threshold on a time."""
        is_time = isinstance(self.oracle, Threshold) and self.oracle.metric.endswith("_time")
        return Stop(met=cost, enough=cost, culprit_only=self._stops_by_the_culprit) if is_time else Stop()

    @property
    def _stops_by_the_culprit(self) -> bool:
        return self.has_one_culprit and self.absolute and self.oracle.needs.focus == self.focus

    def stop_to_lift(self) -> Stop:
        return self.stop_at_the_culprit(before_xla=self.measures_compiling or self.only_compiles)

    def stop_at_the_culprit(self, before_xla: bool) -> Stop:
        culprit = self.cause.culprit
        line = culprit.stack[-1][1] if culprit.stack else 0
        return Stop(culprit=culprit.name, culprit_line=line, before_xla=before_xla)

    def at(self, measurement: Measurement, at_place: AtPlace) -> tuple[Computation, float]:
        """The culprit and its cost. If the original's was spread over many computations, all of it counts."""
        culprit = _costliest(measurement, self.focus, at_place if self.has_one_culprit else anywhere)
        return culprit, culprit[self.focus] if self.has_one_culprit else self._whole(measurement)

    @functools.cached_property
    def has_one_culprit(self) -> bool:
        """One computation is abnormal, has most of the cost, or could meet the threshold by growing."""
        cost = self.first_culprit[self.focus]
        suffices = self.absolute and cost * GROWTH >= self.cost_for(ROOM)
        return self.at_the_culprit is not anywhere or suffices or cost > MOST * self._whole(self.original.b)

    @functools.cached_property
    def growth(self) -> float:
        """The multiple of the culprit's work that a repro may do: also that of others, if the oracle needs them."""
        needed = min(self._whole(self.original.b), self.cost_for(ROOM)) if self.absolute else 0.0
        return GROWTH * (needed / self.cause.cost if needed > self.cause.cost > 0 and self._stands_out else 1.0)

    @property
    def _stands_out(self) -> bool:
        return self.has_one_culprit

    def _whole(self, measurement: Measurement) -> float:
        return measurement[self.focus] - self.idle(measurement)


def _costliest(measurement: Measurement, metric: str, at_place: AtPlace) -> Computation:
    eligible = filter(at_place, measurement.computations)
    return max(eligible, key=lambda computation: computation[metric], default=Computation(""))


def first_stop(oracle: Oracle) -> Stop:
    """A program that would train for hours is measured until the oracle is met, and a while longer to see why."""
    if isinstance(oracle, Threshold):
        enough = max(ROOM * ROOM * oracle.threshold, oracle.threshold + FAR_PAST)
        grace = GRACE if oracle.metric == "memory_growth" else LONG_ENOUGH  # a leak may soon fill the machine
        return Stop(oracle.threshold, grace, math.inf if oracle.metric in IN_BYTES else enough)
    if isinstance(oracle, SideRatio) and oracle.metric == "run_time":
        return Stop(met=2 * LONG_ENOUGH, enough=2 * LONG_ENOUGH)
    return Stop(grace=GRACE) if oracle.needs.calls and len(parts_of(oracle)) == 1 else Stop()
