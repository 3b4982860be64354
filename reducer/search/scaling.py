"""Going small: finding the size that drives the cost, and turning it to where trials are quick and still telling."""

import math
from collections.abc import Iterator
from dataclasses import replace

from oracles import guards
from oracles.measurement import COMPILE_METRICS
from reducer.passes.sizes import DISTINCTIVE, Knob, knobs, number_values
from reducer.program.program import Program
from reducer.search.referee import LEAST_WORTH, LONG_TRIAL, Bar, Outcome, log_outcome
from reducer.search.trail import STEEP, Scale, Step, Trail

# Costs that are quick to measure, and leave room to shrink before the noise begins.
WORKING_COSTS = {"run_time": 0.1, "time": 0.02, "wall_time": 1.5, "compiles": 6.0, "peak_memory": 5e7}
WORKING_COMPILE_COST, WORKING_RESIDENT_MEMORY = 0.5, 4e8
# What any computation costs, whatever its size.
FIXED_COMPILE_COST = 0.03
MAX_GROWTH = 4.0
KNOBS_PER_SEARCH = 5
CLEAR_RATIO = 2.8
MAX_TURNS = 4
VISIBLE_REPEATS = 6


class Scaler:
    def __init__(self, trail: Trail, may_grow: bool) -> None:
        self.trail, self.referee = trail, trail.referee
        self.growth = MAX_GROWTH if may_grow else 1.0
        self._tried: set[Knob] = set()
        self._weight_when_tried = math.inf
        self._cost_when_stuck = math.inf
        self.metric = metric = self.referee.lead.metric if self.referee.lead else ""
        self.working_cost = WORKING_COSTS.get(metric, WORKING_COMPILE_COST)
        if metric == "peak_memory" and not self.referee.one_culprit:
            self.working_cost = WORKING_RESIDENT_MEMORY

    def has_work(self) -> bool:
        """A new knob may have come to light, or the cost has sunk and can be raised for free."""
        trail, scale = self.trail, self.trail.step.scale
        if not self.metric:
            return False
        if scale:
            free = (not self.referee.absolute or scale.steep) and scale.leniency == 1
            return free and trail.outcome.cost < min(self.working_cost, self._cost_when_stuck) / 2.5
        untried = [knob for knob in knobs(trail.program) if knob not in self._tried]
        has_shrunk = trail.program.size.weight < 0.6 * self._weight_when_tried
        return bool(untried) and (has_shrunk or untried[0].counts_a_loop(trail.program))

    def work(self) -> None:
        if scale := self.trail.step.scale:
            self._cost_when_stuck = self.trail.outcome.cost
            if self._settle(replace(scale, cost=self.trail.outcome.cost, overhead=0.0, worth=self.worth()), None):
                self._cost_when_stuck = math.inf
        else:
            self.find_knob()

    def worth(self) -> float:
        trail, scale = self.trail, self.trail.step.scale
        if not self.metric:
            return 1.0
        if scale:
            return scale.worth * min(1.0, trail.outcome.cost / scale.cost)
        return (
            0.9
            if trail.outcome.trial.stopped == "enough"
            else min(1.0, trail.outcome.cost / self.referee.cost(self.referee.original))
        )

    def show_repetition(self) -> None:
        """Turns a Python loop up until it can be recognised once it is unrolled."""
        scale, program = self.trail.step.scale, self.trail.program
        if scale and scale.knob.counts_a_loop(program) and scale.knob.value < VISIBLE_REPEATS <= scale.full_value:
            worth = self.worth()
            if outcome := self._turned(program, scale, VISIBLE_REPEATS):
                scale = replace(scale, knob=scale.knob.at(VISIBLE_REPEATS), cost=outcome.cost, worth=worth)
                self.trail.push(Step(outcome.program, self.bar_at(scale), scale), outcome)

    def carry_over(self, old: Scale | None, worth: float) -> None:
        """Finds the knob again in a program that was written anew."""
        if not self.metric:
            return
        self._tried.clear()
        shrunk_by = old.full_value / old.knob.value if old else 1.0
        self.find_knob(shrunk_by, worth * min(1.0, self.trail.outcome.cost / old.cost) if old else None)

    def find_knob(self, shrunk_by: float = 1.0, worth: float | None = None) -> bool:
        """`shrunk_by` and `worth` carry over from a scale whose knob a transform has lost."""
        trail, program = self.trail, self.trail.program
        self._weight_when_tried = program.size.weight
        cost, worth = trail.outcome.cost, worth or self.worth()
        if trail.outcome.trial.shared and trail.outcome.trial.seconds < LONG_TRIAL:
            cost = min(cost, self._measure(program, repeat=1).cost or cost)  # or any probe would look like a drop
        if trail.outcome.trial.stopped == "enough" and cost >= trail.step.bar.ceiling:
            cost = max(cost, worth * self.referee.cost(self.referee.original))
        dimensions = self.referee.culprit(trail.outcome.sides.b).dimensions
        untried = [knob for knob in knobs(program, dimensions) if knob not in self._tried]
        largest = max(untried, key=lambda knob: knob.value, default=None)
        if largest in untried[2:]:
            untried.insert(2, largest)  # a library may loop over it, which shows in no shape
        if self._none_drives(untried, cost):
            self._tried.update(untried)
        for knob in untried[:KNOBS_PER_SEARCH]:
            if trail.out_of_time or knob in self._tried:
                continue
            self._tried.add(knob)
            if found := self._probe(Scale(knob, knob.value * shrunk_by, 1.0, cost, worth)):
                return self._settle(*found)
        self._tried.update(knob for knob in untried if knob.counts_a_loop(program))
        bar = self.referee.full_size_bar(trail.outcome, trail.step.bar.seconds)
        if shrunk_by == 1 and bar.floor > trail.step.bar.floor:
            trail.push(replace(trail.step, bar=bar), trail.outcome)
        return False

    def _none_drives(self, candidates: list[Knob], cost: float) -> bool:
        """Where each probe is a long trial, one with all the knobs turned down may save the others."""
        values = sorted({knob.value for knob in candidates if knob.value > 3})
        if (
            self.referee.endless
            or len(values) < 3
            or not LONG_TRIAL < self.trail.outcome.trial.seconds < 4 * LONG_TRIAL
        ):
            return False
        program = self.trail.program
        for value in values:
            program = Knob(value).turned(program, max(3, value // 4))
        outcome = self._measure(program)
        log_outcome("all knobs down", outcome)
        return not outcome.broke and outcome.cost > 0.72 * cost

    def _probe(self, scale: Scale) -> tuple[Scale, Outcome] | None:
        """Turns a knob down. If the cost follows, returns the scale there."""
        knob, program = scale.knob, self.trail.program
        is_depth = knob.value < DISTINCTIVE
        share = (
            (0.7 if self.referee.absolute else 0.5)
            if is_depth
            else min(0.5, max(self.working_cost / scale.cost, DISTINCTIVE / knob.value))
        )
        # The count of a loop that was never run to its end says nothing of what was measured.
        is_endless = self.referee.endless and bool(self.trail.outcome.trial.stopped) and knob.counts_a_loop(program)
        granules = list(dict.fromkeys((1, math.gcd(knob.value, 64), math.gcd(knob.value, 1000))))
        tried = {knob.value}
        while granules and len(tried) <= MAX_TURNS:
            value = _distinctive(knob.value * share, granules[0], program, knob)
            if value in tried or value > knob.value:
                granules.pop(0)
                continue
            tried.add(value)
            outcome = self._measure(knob.turned(program, value))
            log_outcome(f"{knob} at {value}", outcome)
            exponent = math.log(scale.cost / max(outcome.cost, 1e-9)) / math.log(knob.value / value)
            if outcome.broke:
                granules.pop(0)
            elif is_endless and not is_depth and not outcome.trial.stopped and outcome.passes and outcome.cost:
                full_value = min(knob.value, value * self.referee.cost(self.referee.original) / outcome.cost)
                return replace(scale, knob=knob.at(value), full_value=full_value, cost=outcome.cost), outcome
            elif outcome.trial.stopped == "enough" and is_depth or outcome.trial.stopped and is_endless:
                share *= 0.7 if is_depth else 0.02  # both are beyond what is measured, so nothing is known yet
            elif not self._follows(outcome, scale.cost, exponent):
                self._tried.update(Knob(knob.value, reach) for reach in ("equal", "related", "loops"))
                return None
            elif (
                outcome.passes
                and outcome.cost > guards.noise_floor(self.metric)
                and (exponent < STEEP or knob.value < 30)
            ):
                # Less than linear growth is linear growth on top of something else.
                driven = min(outcome.cost, (scale.cost - outcome.cost) * value / (knob.value - value))
                found = replace(scale, knob=knob.at(value), exponent=max(1.0, exponent), granule=granules[0])
                worth = scale.worth * (1 - (outcome.cost - driven) / scale.cost)
                return replace(found, cost=driven, overhead=outcome.cost - driven, worth=worth), outcome
            elif self._is_lower_ratio(outcome):
                found = replace(scale, knob=knob.at(value), exponent=max(1.0, exponent), granule=granules[0])
                return replace(found, cost=outcome.cost, leniency=1.4 / outcome.margin), replace(outcome, margin=1.4)
            elif len(tried) > (3 if outcome.trial.seconds < 1 else 2):
                return None
            else:
                share **= 0.4  # a cliff may lie between here and there
        return None

    def _follows(self, outcome: Outcome, cost: float, exponent: float) -> bool:
        """Whether the cost fell with the knob. If the module shrank too, less of a fall will do."""
        if outcome.trial.stopped == "enough":
            return False
        before, after = (self.referee.culprit(found.sides.b).operations for found in (self.trail.outcome, outcome))
        if self.metric in COMPILE_METRICS and 0 < sum(after.values()) < 0.7 * sum(before.values()):
            return outcome.cost < 0.85 * cost
        return outcome.cost < 0.72 * cost and exponent > 0.45

    def _is_lower_ratio(self, outcome: Outcome) -> bool:
        """Under the oracle's threshold, but clear enough to follow."""
        lead = self.referee.lead
        if lead is None or self.referee.absolute or outcome.problem or outcome.margin >= 1:
            return False
        return outcome.cost > self.working_cost / 2 and lead.figure(outcome.sides) > CLEAR_RATIO

    def _measure(self, program: Program, repeat: int = 0) -> Outcome:
        """With no floor: only whether it runs, stays the same bug and keeps its ratio."""
        bar = self.trail.step.bar
        ceiling = max(bar.ceiling, 4 * self.working_cost)
        bar = replace(
            bar, floor=min(bar.floor, 1e-9), ceiling=ceiling, must_finish=bar.must_finish, seconds=max(bar.seconds, 15)
        )
        job = self.referee.search_job(program, bar, repeat)
        job = replace(
            job, reuse_compiles=False, stop=replace(job.stop, met=ceiling / 2) if job.stop.enough else job.stop
        )
        return self.referee.measure(program, bar, job)

    def _settle(self, scale: Scale, outcome: Outcome | None) -> bool:
        """Turns the knob until the cost is near the working cost, and moves the search there."""
        program = outcome.program if outcome else self.trail.program
        for _ in range(MAX_TURNS if scale.leniency == 1 else 0):
            if 0.6 < scale.cost / self.working_cost < 1.8:
                break
            wanted = scale.knob.value * (self.working_cost / scale.cost) ** (1 / max(scale.exponent, 0.7))
            if self.referee.absolute or self.growth == 1:
                wanted = min(wanted, scale.full_value * (0.7 * self.growth if scale.steep else 1))
            if scale.knob.value >= DISTINCTIVE and scale.cost * DISTINCTIVE / scale.knob.value < 3 * self.working_cost:
                wanted = max(wanted, DISTINCTIVE)
            value = _distinctive(max(wanted, 2), scale.granule, program, scale.knob)
            if value == scale.knob.value or not (turned := self._turned(program, scale, value)):
                break
            cost = max(turned.cost - scale.overhead, min(turned.cost, scale.cost * value / scale.knob.value))
            if abs(math.log(cost / self.working_cost)) >= abs(math.log(scale.cost / self.working_cost)):
                break
            exponent = scale.exponent
            if scale.steep or scale.knob.value < DISTINCTIVE:
                fitted = math.log(cost / scale.cost) / math.log(value / scale.knob.value)
                exponent = max(STEEP + 0.1 if scale.steep else 1.0, fitted)
            scale = replace(scale, knob=scale.knob.at(value), cost=cost, exponent=exponent)
            program, outcome = turned.program, turned
        if outcome:
            self.trail.push(Step(program, self.bar_at(scale), scale), replace(outcome, margin=min(outcome.margin, 2.0)))
        return outcome is not None

    def _turned(self, program: Program, scale: Scale, value: int) -> Outcome | None:
        for candidate in turnings(program, scale.knob, value):
            outcome = self._measure(candidate)
            log_outcome(f"turned to {value}", outcome)
            if not outcome.broke:
                return outcome if outcome.passes and outcome.cost > 0 and outcome.trial.stopped != "enough" else None
        return None

    def bar_at(self, scale: Scale) -> Bar:
        referee, lead = self.referee, self.referee.lead
        assert lead is not None
        noise = min(guards.noise_floor(self.metric) * 1.5, scale.cost / 2)
        if not referee.absolute:
            # Two calls that have lost nearly all their work differ for other reasons. Two sides are meant to.
            kept = (
                scale.cost * min(0.5, LEAST_WORTH / 2 / scale.worth) if referee.needs.calls and not scale.steep else 0.0
            )
            return Bar(max(noise, kept) * scale.leniency, seconds=30, leniency=scale.leniency)
        floor = noise
        if not scale.steep or self.growth == 1:
            idle = referee.original.b["idle_memory"] if self.metric == "peak_memory" else 0.0
            within_reach = referee.cost(referee.original) * self.growth ** min(scale.exponent, 1.0)
            least_worth = max(LEAST_WORTH, 1.6 * (lead.threshold - idle) / within_reach)
            fixed = FIXED_COMPILE_COST if self.metric not in WORKING_COSTS else 0.0
            floor = max(noise, fixed + (scale.cost - fixed) * min(0.75, least_worth / scale.worth))
        ceiling = math.inf if referee.exact_cost else max(4 * (scale.cost + scale.overhead), 2.0)
        return Bar(floor, relative=True, ceiling=ceiling, seconds=30 + 10 * scale.cost * self.metric.endswith("time"))


def turnings(program: Program, knob: Knob, value: int) -> Iterator[Program]:
    """Sizes that were derived from the knob may since have been written out, so they are moved with it first."""
    reaches = ("loops", "related") if knob.reach == "loops" else ("related", "equal")
    yield from dict.fromkeys(Knob(knob.value, reach).turned(program, value) for reach in reaches)


def _distinctive(wanted: float, granule: int, program: Program, knob: Knob) -> int:
    """A value near the wanted one that no other number of the program could be mistaken for a relative of."""
    others = number_values(program) - {int(float(place.text)) for place in knob.places(program)}
    value = max(1, round(wanted / granule)) * granule
    if value < DISTINCTIVE:
        return next(
            v
            for v in (value, *range(value + granule, 99 * granule, granule))
            if v not in others or knob.reach == "loops"
        )
    while (
        any(other % value == 0 or abs(other - value) == 1 for other in others)
        or granule == 1
        and math.gcd(value, 30) > 1
    ):
        value += granule
    return value
