"""Setting the bar for a new knob, from one program measured at two scales."""

import math
from dataclasses import replace

from oracles.gauges import Gauge
from oracles.gauges.base import ROOM
from reducer.search.bar import Scale
from reducer.search.door import Outcome
from reducer.search.fit import fit
from reducer.search.runs import Run
from reducer.search.trail import SPARE


def with_room_to_grow(gauge: Gauge, counted: bool = False, calls: int = 1) -> Scale:
    """For a program whose knob is not known yet. It makes one call where the original made `calls`."""
    work, goal = gauge.cause.work if counted else 1.0, max(gauge.cause.cost, gauge.cost_for(ROOM))
    limit, give = gauge.growth * work * calls, _give(gauge, goal)
    return Scale(value=1, lower=1, original=1, limit=limit, goal=goal, counted=counted, give=give)


def calibrated(
    scale: Scale, gauge: Gauge, small: Outcome, large: Outcome, cost: float, earlier: Scale | None, may_grow: bool
) -> Scale:
    """`large` has the knob at `scale.original`, and this cost. It met the scale `earlier`, if there was one."""
    assert small.lower is not None
    work, small_work = scale.work(large.run.reading, scale.original), scale.work(small.run.reading, scale.value)
    points = {small_work: small.cost, work: cost}
    if work < ROOM * small_work:
        points = {scale.work(small.lower.reading, scale.lower): small.lower.reading.cost, small_work: small.cost}
    scale = replace(scale, exponent=max(1.0, fit(points).exponent) if min(points.values()) > 0 else 1.0)
    # Small sizes may cost more for their work than large ones do. The goal is in the small one's terms.
    flattery = max(1.0, small.cost * (work / small_work) ** scale.exponent / cost)
    if earlier:
        # It inherits the room that was left.
        room = earlier.limit / earlier.work(large.run.reading, earlier.value)
        room = min(room, gauge.growth) if earlier.counted and not scale.counted else room
    else:
        room = gauge.growth * max(1.0, gauge.cause.work / work if scale.counted else 1.0)
    if not may_grow:
        scale, work, small_work, room = replace(scale, counted=False), scale.original, scale.value, 1.0
        scale = replace(scale, exponent=max(1.0, fit({small_work: small.cost, work: cost}).exponent))
    if not gauge.absolute:
        return replace(scale, limit=math.inf if may_grow else work)
    scale = replace(scale, limit=room * work, measured=work)
    asked, at_limit = earlier or with_room_to_grow(gauge), scale.projected(small.cost, small_work)
    # No step is asked for more than this one has, but each must still be able to meet the oracle.
    goal = min(asked.goal * flattery, max(at_limit / SPARE**2, min(at_limit, gauge.cost_for(1.0))))
    return replace(scale, goal=goal, give=min(asked.give, _give(gauge, goal / flattery)))


def _give(gauge: Gauge, goal: float) -> float:
    """A lowered goal must still meet the oracle with room."""
    least = max(goal / SPARE, gauge.cost_for(ROOM))
    return goal / least if goal > least else 1.0


def extended(scale: Scale, small: Outcome, large: Run) -> Scale:
    """With the growth that one program showed from its step's size to a far larger one."""
    small_work, overhead = scale.work(small.run.reading, scale.value), small.run.reading.cost - small.cost
    points = {small_work: small.cost, large.reading.work: large.reading.cost - overhead}
    if large.reading.work < ROOM * max(small_work, scale.measured) or min(points.values()) <= 0:
        return scale
    return replace(scale, exponent=max(1.0, fit(points).exponent), measured=large.reading.work)
