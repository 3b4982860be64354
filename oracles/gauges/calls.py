"""The gauge for two timed callables. Their ratio means something only while they do the same work."""

import math
from collections.abc import Sequence

from oracles.builtin import CallRatio
from oracles.gauges.base import Gauge, Lifts, anywhere
from oracles.gauges.compiling import Compiling
from oracles.measurement import Call, Sides
from oracles.reading import AtPlace, Reading, Stop, facts

# What both functions of a pair had of these, neither may lose alone.
HEAVY_OPERATIONS = {"convolution", "dot_general", "fft", "sort", "cholesky", "triangular_solve", "custom_call"}
# Nor of these, if no result shows that the fast one still does its work.
LOOPS_AND_WRITES = {"while", "scatter", "dynamic_update_slice"}
CLEAR_CALL = 0.02
# Of the largest element: what float32 loses when a long sum is made in another order.
ROUNDING = 2e-3
# Where results cannot be compared, the ratio may rise this many times before the fast one counts as gutted.
WIDENING = 4.0
# A trial calls each of the two about so many times.
CALLS = 4


class TimedCalls(Gauge):
    lead: CallRatio

    @property
    def measures_compiling(self) -> bool:  # type: ignore[override]
        return self.lead.metric != "time"

    @property
    def clear(self) -> float:  # type: ignore[override]
        return Compiling.clear if self.measures_compiling else CLEAR_CALL

    @property
    def lifts(self) -> Lifts:
        is_compiled_once = all(call.jitted and not call.recompiles for call in self._pair(self.original))
        return Lifts.FIRST if is_compiled_once and len(self.oracle.needs.calls) == 2 else Lifts.NEVER

    @property
    def only_compiles(self) -> bool:
        return False

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        if not {self.lead.slow, self.lead.fast} <= sides.b.calls.keys():
            return Reading()
        (slow, fast), (old_slow, old_fast) = self._pair(sides), self._pair(self.original)
        stated = {
            "an input in common": any(array in fast.inputs for array in slow.inputs),
            "results that agree": agree(slow.outputs, fast.outputs),
        }
        shared = HEAVY_OPERATIONS.intersection(old_slow.operations, old_fast.operations)
        if agree(old_slow.outputs, old_fast.outputs):
            stated["results that are not constant"] = any(len(set(array[1:])) > 1 for array in fast.outputs)
        else:
            # With no result to show that the fast one still works, it may not get much faster.
            stated["work for the fast one"] = self.lead.figure(sides) <= WIDENING * self.lead.figure(self.original)
            shared |= LOOPS_AND_WRITES.intersection(old_slow.operations, old_fast.operations)
        for name in sorted(shared):
            stated[f"`{name}` in both or neither"] = (name in slow.operations) == (name in fast.operations)
        breakdowns = facts(stated)
        for role, call in (("slow", slow), ("fast", fast)):
            how = "recompiles" if call.recompiles else "is jitted" if call.jitted else "is not jitted"
            breakdowns[role] = {f"the {role} one {how}": 1.0, f"the {role} one uses its inputs": bool(call.input_bytes)}
        return Reading(self.lead.of(self.lead.slow, sides), breakdowns=breakdowns)

    def stop(self, met: float, finishes: bool) -> Stop:
        return Stop() if finishes else super().stop(met, finishes)

    def seconds_for(self, cost: float) -> float:
        return CALLS * cost

    def _pair(self, sides: Sides) -> tuple[Call, Call]:
        return sides.b.calls[self.lead.slow], sides.b.calls[self.lead.fast]


def agree(left: Sequence[Sequence[float]], right: Sequence[Sequence[float]]) -> bool:
    """Each array is its size, then a sample of its elements. Two that are NaN throughout show nothing of the work."""

    def is_near(ours: Sequence[float], theirs: Sequence[float]) -> bool:
        allowed = ROUNDING * max((abs(x) for x in ours[1:] if math.isfinite(x)), default=0.0)
        pairs = zip(ours[1:], theirs[1:], strict=False)
        return ours[0] == theirs[0] and all(abs(x - y) <= allowed or repr(x) == repr(y) for x, y in pairs)

    if not (left and all(math.isfinite(x) for array in left for x in array)):
        return False
    return len(left) == len(right) and all(map(is_near, left, right))
