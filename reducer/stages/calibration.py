"""The goal and the limit for a new knob, from one program measured at two sizes."""

import math
from dataclasses import replace

from oracles.gauges.base import ROOM
from oracles.reading import MOST
from reducer.claim import checks
from reducer.claim.candidate import SPARE
from reducer.claim.claim import Claim
from reducer.claim.fit import fit
from reducer.claim.judge import Ruling
from reducer.claim.scale import Scale
from reducer.stages.sizing import APART, LOWER


def with_room_to_grow(claim: Claim, counted: bool = False, calls: int = 1) -> Scale:
    """For a program whose knob is not known yet. It makes one call where the original made `calls`."""
    gauge = claim.gauge
    work, goal = gauge.cause.work if counted else 1.0, max(gauge.cause.cost, gauge.cost_for(ROOM))
    return Scale(value=1, lower=1, original=1, limit=gauge.growth * work * calls, goal=goal, counted=counted)


def growing_freely(claim: Claim, value: int) -> Scale:
    """Its goal counts only if the knob turns out to have a ceiling."""
    goal = claim.gauge.cost_for(ROOM) if claim.gauge.absolute else 0.0
    return Scale(value, lower=max(1, round(value / LOWER)), original=value, goal=goal)


def has_a_firm_knob(claim: Claim, first: Ruling) -> bool:
    """Whether a first step is accepted, and its knob drives most of its cost and reaches the goal with room.

    Where most of the cost is fixed, noise can make any number look like a knob. With no room, every edit is refused.
    """
    if not (first.accepted and (scale := first.candidate.scale)):
        return False
    with_spare = replace(first.candidate, scale=replace(scale, goal=SPARE * scale.goal))
    reaches_the_goal = checks.follows_the_knob(claim, with_spare, first.middle).times >= 1
    return reaches_the_goal and first.cost > MOST * first.run.reading.cost


def calibrated(claim: Claim, small: Ruling, large: Ruling, cost: float) -> Scale:
    """`large` is the step that had no knob yet, and this cost. `small` is the same with the knob turned down."""
    gauge, scale, earlier, lower = claim.gauge, small.candidate.scale, large.candidate.scale, small.middle.lower
    assert scale and lower
    work, small_work = scale.work(large.run.reading, scale.original), scale.work(small.run.reading, scale.value)
    points = {small_work: small.cost, work: cost}
    if work < APART * small_work:
        points = {scale.work(lower.reading, scale.lower): lower.reading.cost, small_work: small.cost}
    scale = replace(scale, exponent=max(1.0, fit(points).exponent) if min(points.values()) > 0 else 1.0)
    # Small sizes may cost more for their work than large ones do. The goal is in the small one's terms.
    flattery = max(1.0, small.cost * (work / small_work) ** scale.exponent / cost)
    if not claim.may_grow:
        scale, work, small_work, room = replace(scale, counted=False), scale.original, scale.value, 1.0
        scale = replace(scale, exponent=max(1.0, fit({small_work: small.cost, work: cost}).exponent))
    elif claim.may_grow_freely:
        room = math.inf
    elif earlier:
        room = earlier.limit / earlier.work(large.run.reading, earlier.value)  # as much as was left
        room = min(room, gauge.growth) if earlier.counted and not scale.counted else room
    else:
        room = gauge.growth * max(1.0, gauge.cause.work / work if scale.counted else 1.0)
    scale = replace(scale, limit=room * work, measured=work)
    if claim.may_grow_freely or not gauge.absolute:
        return replace(scale, goal=growing_freely(claim, scale.value).goal)
    asked, at_limit = earlier or with_room_to_grow(claim), scale.projected(small.cost, small_work)
    # No step is asked for more than this one has, but each must still be able to meet the oracle.
    return replace(scale, goal=min(asked.goal * flattery, max(at_limit / SPARE**2, min(at_limit, gauge.cost_for(1.0)))))
