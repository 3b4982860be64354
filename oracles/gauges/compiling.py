"""Gauges for compiling: how long it takes, and how often it happens."""

import functools
from dataclasses import replace

from oracles.gauges.base import REPEATED, Gauge, Lifts, anywhere
from oracles.measurement import PHASES, Sides
from oracles.reading import MOST, AtPlace, Reading, Shares, Stop, shares

PHASE_NAMES = {"trace_time": "tracing", "lower_time": "lowering", "xla_time": "XLA"}
# What takes XLA about as long as one operation: so many bytes of a constant, and a twentieth of a branch or a loop.
BYTES_PER_OPERATION = 100_000
OPERATIONS_PER_REGION = 20
# Branches or loops count as many if they would take this share of the time that all operations do.
MANY_REGIONS = 0.125
CONTROL_FLOW = {"case": "unrolled branches", "while": "unrolled loops"}


class Compiling(Gauge):
    clear = 0.5
    measures_compiling = True

    @functools.cached_property
    def phase(self) -> str:
        return self.focus if self.focus in PHASES else self.first_culprit.dominant_phase

    @property
    def repeats_matter(self) -> bool:
        return self.cause.culprit.compiles >= REPEATED

    @property
    def lifts(self) -> Lifts:
        if self.repeats_matter:
            return Lifts.NEVER
        return Lifts.LAST if self.phase == "trace_time" else super().lifts

    @property
    def counts_before_paying(self) -> bool:  # type: ignore[override]
        return self.has_one_culprit and not self.repeats_matter

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        culprit, cost = self.at(sides.b, at_place)
        spent_on = culprit if self.has_one_culprit else sides.b
        breakdowns: dict[str, Shares] = {"phase": shares({PHASE_NAMES[phase]: spent_on[phase] for phase in PHASES})}
        if self.focus in PHASES:
            breakdowns.clear()
        if not self.has_one_culprit:
            return Reading(cost, culprit, breakdowns=breakdowns)
        if self.phase == "trace_time":
            return Reading(cost, culprit, culprit.traced, breakdowns)
        operations, constants = sum(culprit.inlined.values()), culprit.constant_bytes / BYTES_PER_OPERATION
        breakdowns["load"] = shares({"many operations": operations, "a large constant": constants})
        if operations >= constants:
            breakdowns["origin"] = {"operations made by differentiation": culprit.derivatives}
        for kind, name in CONTROL_FLOW.items():
            count = (culprit.inlined if culprit.control_flow is None else culprit.control_flow).get(kind, 0)
            are_many = count >= REPEATED and count * OPERATIONS_PER_REGION > MANY_REGIONS * operations
            # As many that were each written out may stand for unrolled ones, but are no hot spot of their own.
            are_unrolled = count >= REPEATED * culprit.control_flow_sites.get(kind, 0)
            breakdowns[name] = {name: are_many * (1.0 if are_unrolled else MOST)}
        if culprit.pass_times:
            passes = {f"the pass `{name}`": seconds for name, seconds in culprit.pass_times.items()}
            breakdowns["pass"] = shares(passes, culprit.xla_time)
        module = culprit.fingerprint if self.phase == "xla_time" and culprit.compiles == 1 else ""
        return Reading(cost, culprit, operations + constants, breakdowns, module)

    def stop(self, met: float, finishes: bool) -> Stop:
        if self.repeats_matter and self.has_one_culprit:
            # Any sooner, it would not be seen to recompile.
            met = max(met, REPEATED * self.cause.cost / self.cause.culprit.compiles)
        return replace(super().stop(met, finishes), culprit_only=self._stops_by_the_culprit)


class Recompiling(Gauge):
    clear = 2.0 * REPEATED
    noise = 0.0
    lifts = Lifts.NEVER

    @property
    def repeats_matter(self) -> bool:
        return True

    @functools.cached_property
    def has_one_culprit(self) -> bool:
        return super().has_one_culprit and self.first_culprit.compiles >= REPEATED

    def read(self, sides: Sides, at_place: AtPlace = anywhere) -> Reading:
        culprit, cost = self.at(sides.b, at_place)
        return Reading(cost, culprit)

    def seconds_for(self, cost: float) -> float:
        return cost * self.original.b["compile_time"] / max(1.0, self.original.b["compiles"])

    def stop(self, met: float, finishes: bool) -> Stop:
        # A count that is cut short would read as a lower cost, and compiles that were seen before cost little.
        stop = super().stop(met, finishes)
        return replace(stop, met=stop.enough, culprit_only=self.has_one_culprit) if self.endless else Stop()
