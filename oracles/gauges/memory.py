"""Gauges for memory: one computation's buffers, what jax's caches keep alive, the whole process, or its growth."""

import functools
import math

from oracles.builtin import Threshold
from oracles.gauges.base import GRACE, Gauge, Lifts, anywhere
from oracles.measurement import Measurement, Sides
from oracles.reading import MOST, AtPlace, Reading, Stop, facts, shares

CLEAR_BUFFERS, CLEAR_RESIDENT = 5e7, 2e8
# Less than this may be the allocator's own doing.
ALLOCATORS_STEP = 1.25e7
# A repro runs for about this share of the program's time, whatever memory it takes.
SHARE_OF_A_RUN = 0.5


class Memory(Gauge):
    noise = 0.02

    @property
    def clear(self) -> float:  # type: ignore[override]
        return CLEAR_BUFFERS if self.has_one_culprit else CLEAR_RESIDENT

    @property
    def repeats_matter(self) -> bool:
        return not self.has_one_culprit

    @functools.cached_property
    def is_cached(self) -> bool:
        b = self.original.b
        if self.pointer:
            return self.pointer.metric == "cached_memory"
        return b.metrics.get("cached_memory", 0.0) > MOST * (b["peak_memory"] - self.idle(b))

    @functools.cached_property
    def has_one_culprit(self) -> bool:
        return super().has_one_culprit and not self.is_cached

    @property
    def only_compiles(self) -> bool:
        return bool(self.original.b.target)

    def idle(self, measurement: Measurement) -> float:
        return measurement["idle_memory"]

    def cost_for(self, margin: float) -> float:
        # A threshold may be under what jax takes by itself.
        return max(super().cost_for(margin), margin * ALLOCATORS_STEP)

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        b = sides.b
        culprit, cost = self.at(b, at_place)
        if self.has_one_culprit:
            buffers = {
                "one computation's working space": culprit.temp_bytes,
                "one computation's results": culprit.output_bytes,
                "one computation's inputs": culprit.input_bytes + culprit.constant_bytes,
            }
            return Reading(cost, culprit, breakdowns={"buffers": shares(buffers)})
        if self.is_cached:
            cached = b.metrics.get("cached_memory", 0.0)
            return Reading(cached, b.culprit("compiles"))
        largest = max(culprit["peak_memory"], culprit.input_bytes)
        return Reading(cost, culprit, breakdowns=facts({"many allocations": largest < MOST * cost}))

    def seconds_for(self, cost: float) -> float:
        return self.original.b["wall_time"] * SHARE_OF_A_RUN

    def stop(self, met: float, finishes: bool) -> Stop:
        if not (self.endless and isinstance(self.oracle, Threshold)):
            return Stop()
        return Stop(met + self.idle(self.original.b), None if finishes else GRACE, math.inf)


class Leaking(Gauge):
    """The culprit is the program's loop, and the cost what each of its rounds leaves alive."""

    clear = ALLOCATORS_STEP
    noise = Memory.noise
    lifts = Lifts.NEVER

    @property
    def repeats_matter(self) -> bool:
        return True

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        b = sides.b
        grown, cached = b["memory_grown"], b.metrics.get("cached_memory")
        # Over a few rounds, the allocator's own steps would pass for a small leak.
        is_clear = grown >= ALLOCATORS_STEP * min(1.0, self.original.b["memory_grown"] / CLEAR_BUFFERS)
        breakdowns = facts({"growing round after round": is_clear})
        if cached is not None:
            parts = {"kept alive by jax's caches": cached, "kept alive by the program": max(0.0, grown - cached)}
            breakdowns["holder"] = shares(parts)
        arrays = min(grown, b["arrays_grown"])
        breakdowns["kind"] = shares({"JAX arrays": arrays, "memory other than JAX arrays": grown - arrays})
        return Reading(b[self.focus], b.culprit(self.focus), breakdowns=breakdowns)

    def seconds_for(self, cost: float) -> float:
        return self.original.b["wall_time"] * SHARE_OF_A_RUN

    def stop(self, met: float, finishes: bool) -> Stop:
        return Stop(met, GRACE, math.inf) if self.endless and not finishes else Stop()
