"""Keeps a step on the same cause, where that takes the step before it or a second size to tell."""

from dataclasses import replace

from oracles import guards
from reducer.program.program import Program
from reducer.search.referee import Bar, Outcome, Referee
from reducer.search.scaling import turnings
from reducer.search.trail import Scale

# Of the floor: less than all of it, since a difference of two measurements is noisy.
DRIVEN_SHARE = 0.7


def judge_at_scale(referee: Referee, program: Program, bar: Bar, incumbent: Outcome, scale: Scale | None) -> Outcome:
    """At a small scale, overhead alone can reach the floor. Where it might have, the cost must follow the knob."""
    outcome = referee.test(program, bar, incumbent)
    if outcome.passes and referee.absolute and (lost := _lost_ingredient(referee, outcome, incumbent, scale)):
        return replace(outcome, problem=f"much of the cost went with its last {lost}")
    if not (outcome.passes and scale and referee.absolute) or scale.steep or referee.needs.focus == "compiles":
        return outcome
    outcome = replace(outcome, overhead=scale.overhead if incumbent.overhead is None else incumbent.overhead)
    is_clear = outcome.cost - (outcome.overhead or 0) > 1.5 * bar.floor and outcome.cost > 0.6 * incumbent.cost
    before, after = (sum(referee.culprit(o.sides.b).operations.values()) for o in (incumbent, outcome))
    is_clear &= after >= 0.6 * before
    value = scale.knob.value // 3 // scale.granule * scale.granule
    if is_clear or referee.same_module(outcome, incumbent) or not (value and scale.knob.places(program)):
        return outcome
    needed = max(DRIVEN_SHARE * bar.floor, min(0.3 * outcome.cost, 0.5 * scale.cost))
    smaller = next(turnings(program, scale.knob, value))

    def cost_of(candidate: Program, repeat: int) -> float:
        job = replace(referee.search_job(candidate, bar, repeat), observe=False, exclusive=bool(repeat))
        return referee.measure(candidate, bar, job).cost

    cost, step = outcome.cost, 1 - value / scale.knob.value
    driven = (cost - cost_of(smaller, 0)) / step
    if needed / 2 < driven < 2 * needed:
        cost = cost_of(program, 1)
        driven = (cost - cost_of(smaller, 1)) / step
    if driven < needed:
        return replace(outcome, problem="its cost no longer follows the size")
    return replace(outcome, overhead=max(0.0, cost - driven))


def _lost_ingredient(referee: Referee, outcome: Outcome, incumbent: Outcome, scale: Scale | None) -> str | None:
    if not referee.needs.focus.endswith("_time") or outcome.trial.stopped:
        return None
    original, before, after = (referee.culprit(s.b) for s in (referee.original, incumbent.sides, outcome.sides))
    worth = scale.worth * outcome.cost / scale.cost if scale else outcome.cost / referee.cost(referee.original)
    in_this_step = guards.lost_ingredient(before, after, outcome.cost / incumbent.cost)
    lost = in_this_step or guards.lost_unrolled(original, after, worth)
    return lost if lost in before.operations else None
