"""Going small: turning the knob to where trials are quick and still telling, and keeping it there."""

import math
from dataclasses import replace

from oracles.gauges.base import GROWTH
from oracles.reading import MOST
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.bar import Bar, Scale
from reducer.search.calibration import calibrated
from reducer.search.door import HARMLESS, Outcome, Ruling, log_outcome
from reducer.search.screening import Lead, Screener
from reducer.search.sizing import Sizer
from reducer.search.trail import SPARE, Step, Trail
from reducer.trials.trial import Stopped

MAX_TURNS = 4
# The lowest value, in granules, that leaves one below it.
TWO_SIZES = 2


class Scaler:
    def __init__(self, trail: Trail, may_grow: bool) -> None:
        self.trail, self.door, self.gauge, self.may_grow = trail, trail.door, trail.door.gauge, may_grow
        self._screener = Screener(trail)
        self._weight_when_screened = math.inf
        self._cost_when_stuck = 0.0
        self._turns: set[Program] = set()

    def has_work(self) -> bool:
        """A knob may have come to light, or the cost has drifted from where it is best measured."""
        if not self.door.working_cost:
            return False
        has_shrunk = self.trail.program.size.weight < MOST * self._weight_when_screened
        return has_shrunk and self.needs_a_knob() or self._has_drifted()

    def work(self) -> None:
        if self._has_drifted():
            self._retune()
        else:
            self.find_knob()

    def _has_drifted(self) -> bool:
        cost = self.trail.outcome().cost
        is_settled = _is_near(cost, self._wanted(self.trail.outcome())) or _is_near(cost, self._cost_when_stuck)
        return bool(self.trail.program.knob and cost) and not is_settled

    def _wanted(self, outcome: Outcome | None) -> float:
        """The working cost, or as much as the overhead, whose noise would drown less."""
        return max(self.door.working_cost, outcome.run.reading.cost - outcome.cost if outcome else 0.0)

    def needs_a_knob(self) -> bool:
        """The step counts on growth and has none. Or trials are dear, with none or with this one at its lowest."""
        scale, run = self.trail.step.bar.scale, self.trail.outcome().run
        if scale and not self.trail.program.knob:
            return True
        can_turn = scale and (scale.value > TWO_SIZES * scale.granule or not self.may_grow)
        is_dear = run.trial.stopped is Stopped.ENOUGH or self.trail.outcome().cost > GROWTH * self.door.working_cost
        return is_dear and not can_turn

    def find_knob(self) -> None:
        """One that is there already is fixed where it is, and stays if the second does not halve the cost."""
        trail = self.trail
        self._weight_when_screened = trail.program.size.weight
        if not self.door.working_cost:
            return
        if not trail.program.knob:
            self._find()
            return
        branch = trail.branch(len(trail.state.steps))
        if branch.offer("fixing the knob", knob.fixed(trail.program), proof=HARMLESS).accepted:
            second = Scaler(branch, self.may_grow)
            second._screener.looked_at = self._screener.looked_at
            if second._find() and branch.outcome().cost < MOST * trail.outcome().cost:
                trail.adopt(branch)

    def _find(self) -> bool:
        run = self.trail.outcome().run
        # A trial that was stopped gave only a lower bound.
        is_bound = run.trial.stopped and not self.trail.step.lifted_from
        cost = max(run.reading.cost, self.gauge.cause.cost if is_bound else 0.0)
        return any(self._settle(lead, cost) for lead in self._screener.leads(cost))

    def _settle(self, lead: Lead, cost: float) -> bool:
        """Makes the lead the knob, if it is still the same bug at some value."""
        trail, full, large = self.trail, knob.value_of(lead.program), self.trail.outcome()
        sizer = Sizer(Scale(full, full, full, counted=lead.counted))
        sizer.add(lead.run, 0.0 if lead.run.trial.stopped else None)
        if self.gauge.endless and large.run.trial.stopped and not lead.counted and sizer.costs:
            # The count of a loop that never ended says nothing of the work that was measured.
            full = min(full, math.ceil(knob.value_of(lead.run.program) * cost / lead.run.reading.cost))
        else:
            sizer.add(replace(large.run, program=lead.program), cost)
        small = self._lowest(lead, sizer, full) if sizer.costs else None
        if small is None or small.lower is None:
            return False
        value, lower = knob.value_of(small.program), knob.value_of(small.lower.program)
        scale = replace(sizer.scale, value=value, lower=lower, original=full)
        scale = calibrated(scale, self.gauge, small, large, cost, earlier := trail.step.bar.scale, self.may_grow)
        if earlier and not any(step.program.knob and step.lifted_from for step in trail.state.steps):
            # The first knob of a lifted program is the old one, written anew.
            shrunk = earlier.original / earlier.value if trail.step.lifted_from else 1.0
            scale = replace(scale, original=full * shrunk, limit=scale.limit * (1.0 if self.may_grow else shrunk))
        trail.accept(replace(small, margin=1.0), Bar(scale))  # its margin was over a bar that had no goal yet
        return True

    def _lowest(self, lead: Lead, sizer: Sizer, full: int) -> Outcome | None:
        """At the working cost, or else as near above it as is accepted."""
        step, best, refused, tried = replace(self.trail.step, program=lead.program), None, 0, set[int]()
        while len(tried) < MAX_TURNS and not self.trail.budget.spent:
            wanted = sizer.value_for(self._wanted(best))
            if wanted <= refused * SPARE:
                if best:
                    break
                wanted = full if len(tried) == MAX_TURNS - 1 else math.sqrt(refused * full)  # past a cliff
            if (value := min(sizer.on_grid(wanted, TWO_SIZES), max(full, TWO_SIZES))) in tried:
                break
            tried.add(value)
            outcome = self._turn(step, sizer, value, sizer.scale)
            if outcome.ruling not in (Ruling.BROKE, Ruling.LATE):
                sizer.add(outcome.run, outcome.cost or None)
            if outcome.ruling is Ruling.BROKE and sizer.scale.granule < lead.granule:
                sizer.scale = replace(sizer.scale, granule=lead.granule)
            elif not outcome.accepted:
                refused = value
            elif _is_near((best := outcome).cost, self._wanted(best)):
                break
        return best

    def _retune(self) -> None:
        trail, outcome, scale = self.trail, self.trail.outcome(), self.trail.step.bar.scale
        assert scale is not None
        self._cost_when_stuck = outcome.cost
        if not outcome.accepted:
            return
        sizer = Sizer.around(scale, outcome)
        value = sizer.on_grid(sizer.value_for(self._wanted(outcome)), TWO_SIZES)
        if value == scale.value or (target := knob.turned(trail.program, value)) in self._turns:
            return
        self._turns |= {trail.program, target}  # noise must not send it back and forth
        steps, turned = trail.state.steps, replace(scale, value=value, lower=sizer.below(value))
        # If it fails on the way up, the small size flattered a step, or a step tied the knob down.
        at_this_size = (index for index, step in enumerate(steps) if step.bar.scale == scale and step.program.knob)
        first = next(at_this_size) if value > scale.value and self.gauge.absolute else len(steps) - 1
        rulings: list[Ruling] = []

        def test(step: Step) -> tuple[Outcome, Bar]:
            rulings.append((tested := self._turn(step, sizer, value, scale)).ruling)
            return tested, Bar(turned)

        if found := trail.go_back_to(test, first):
            # A cost may not follow the knob far, and is not chased for ever.
            self._cost_when_stuck = found.cost if _is_near(found.cost, outcome.cost, SPARE) else 0.0
        elif set(rulings) == {Ruling.BROKE} and value > scale.value and scale.goal:
            self._find_ceiling(steps[first], scale, value)

    def _find_ceiling(self, step: Step, scale: Scale, too_large: int) -> None:
        """No step runs at a value that high. Those that counted on growth beyond the highest that runs are undone."""
        trail, door = self.trail, self.door

        def runs(granules: int) -> bool:
            return door.runs(step.program, replace(step.bar, scale=replace(scale, lower=granules * scale.granule)))

        low, high = scale.value // scale.granule, too_large // scale.granule
        for _ in range(MAX_TURNS):
            if (middle := round(math.sqrt(low * high))) not in (low, high):
                low, high = (middle, high) if runs(middle) else (low, middle)
        ceiling = max(low * scale.granule, scale.original)

        def test(step: Step) -> tuple[Outcome, Bar]:
            capped = replace(step.bar.scale or scale, ceiling=ceiling)
            tested = door.test(step.program, replace(step.bar, scale=capped, spare=1.0, module=""))
            log_outcome(f"with the knob at most {ceiling}", tested)
            return tested, Bar(capped)

        steps = trail.state.steps
        if trail.go_back_to(test, 1 + max(index for index, step in enumerate(steps) if not step.program.knob)):
            self._cost_when_stuck = 0.0

    def _turn(self, step: Step, sizer: Sizer, value: int, scale: Scale) -> Outcome:
        scale = replace(scale, value=value, lower=sizer.below(value))
        seconds = step.bar.seconds + GROWTH * self.gauge.seconds_for(self.door.working_cost)
        outcome = self.door.test(
            knob.turned(step.program, value), replace(step.bar, scale=scale, seconds=seconds, spare=1.0)
        )
        log_outcome(f"knob at {value} and {scale.lower}", outcome)
        return outcome


def _is_near(cost: float, other: float, factor: float = 1 / MOST) -> bool:
    return other / factor < cost < other * factor
