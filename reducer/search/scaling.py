"""Going small: turning the knob to where trials are quick and still telling, and keeping it there."""

import math
from dataclasses import replace

from oracles.gauges.base import GROWTH, ROOM
from oracles.reading import MOST
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.bar import Bar, Scale
from reducer.search.door import HARMLESS, Outcome, Ruling, log_outcome
from reducer.search.fit import fit
from reducer.search.screening import Lead, Screener
from reducer.search.sizing import Sizer
from reducer.search.trail import SPARE, Step, Trail, last_holding
from reducer.trials.trial import Stopped

MAX_TURNS = 4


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
        can_turn = scale and scale.value > 2 * scale.granule
        is_dear = run.trial.stopped is Stopped.ENOUGH or self.trail.outcome().cost > GROWTH * self.door.working_cost
        return is_dear and not can_turn

    def find_knob(self) -> None:
        trail = self.trail
        self._weight_when_screened = trail.program.size.weight
        if not self.door.working_cost or not (trail.program.knob or self._find()) or not self.needs_a_knob():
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
        """Moves the search to the lowest value at which it is still the same bug, down to the working cost."""
        trail, full = self.trail, knob.value_of(lead.program)
        here = replace(trail.outcome().run, program=lead.program)
        scale = Scale(full, full, full, counted=lead.counted)
        sizer = Sizer(scale)
        sizer.add(here, cost)
        sizer.add(lead.run, 0.0 if lead.run.trial.stopped else None)
        if self.gauge.endless and here.trial.stopped and not lead.counted and lead.run.reading.cost:
            # The count of a loop that never ended says nothing of the work that was measured.
            del sizer.works[full], sizer.costs[full]
            sizer.add(lead.run)
            full = min(full, math.ceil(knob.value_of(lead.run.program) * cost / lead.run.reading.cost))
        work = scale.work(here.reading, full)
        value, refused, best = sizer.on_grid(sizer.value_for(self.door.working_cost), 2), 0, None
        tried: set[int] = set()
        while len(tried) < MAX_TURNS and not trail.budget.spent and value not in tried:
            tried.add(value := min(value, max(full, 2)))
            outcome = self._turn(replace(trail.step, program=lead.program), sizer, value, sizer.scale)
            if outcome.ruling not in (Ruling.BROKE, Ruling.LATE):
                sizer.add(outcome.run, outcome.cost or None)
            if outcome.ruling is Ruling.BROKE and sizer.scale.granule < lead.granule:
                sizer.scale = replace(sizer.scale, granule=lead.granule)
            elif outcome.accepted:
                best = outcome
                if _is_near(outcome.cost, self._wanted(outcome)):
                    break
            else:
                refused = value
            wanted = sizer.value_for(self._wanted(best))
            if wanted <= refused * SPARE:
                if best:
                    break
                wanted = full if len(tried) == MAX_TURNS - 1 else math.sqrt(refused * full)  # past a cliff
            value = sizer.on_grid(wanted, 2)
        if best is None or best.lower is None:
            return False
        scale = replace(sizer.scale, value=knob.value_of(best.program), lower=knob.value_of(best.lower.program))
        scale = self._calibrated(replace(scale, original=full), best, work, cost)
        trail.accept(replace(best, margin=1.0), Bar(scale))  # its margin was over a bar that had no goal yet
        return True

    def _calibrated(self, scale: Scale, small: Outcome, work: float, cost: float) -> Scale:
        """With the limit and the goal, from one program at two scales: `small`, and that with this work and cost."""
        gauge, earlier, here = self.gauge, self.trail.step.bar.scale, self.trail.outcome()
        small_work = scale.work(small.run.reading, scale.value)
        assert small.lower is not None
        points = {small_work: small.cost, work: cost}
        if work < 2 * small_work:
            points = {scale.work(small.lower.reading, scale.lower): small.lower.reading.cost, small_work: small.cost}
        exponent = max(1.0, fit(points).exponent) if min(points.values()) > 0 else 1.0
        if earlier:
            # Another knob, or the same program written anew: it inherits the room that was left.
            room = earlier.limit / earlier.work(here.run.reading, earlier.value)
            scale = replace(scale, original=scale.original * earlier.original / earlier.value)
        else:
            room = GROWTH * max(1.0, gauge.cause.work / work if scale.counted else 1.0)
        if not self.may_grow:
            scale, work, small_work = replace(scale, counted=False), scale.original, scale.value
            room = 1.0
        if not gauge.absolute:
            return replace(scale, exponent=exponent, limit=math.inf if self.may_grow else work)
        scale = replace(scale, exponent=exponent, limit=room * work, measured=work)
        at_limit = scale.projected(small.cost, small_work)
        # Small sizes may cost more for their work than large ones do. The goal is in the small one's terms.
        flattery = max(1.0, small.cost * (work / small_work) ** exponent / cost) if self.may_grow else 1.0
        goal = earlier.goal if earlier else max(gauge.cause.cost, gauge.cost_for(ROOM))
        # No step is asked for more than this one has, but each must still be able to meet the oracle.
        return replace(scale, goal=min(goal * flattery, max(at_limit / SPARE**2, min(at_limit, gauge.cost_for(1.0)))))

    def _retune(self) -> None:
        trail, outcome, scale = self.trail, self.trail.outcome(), self.trail.step.bar.scale
        assert scale is not None
        self._cost_when_stuck = outcome.cost
        if not outcome.accepted or not outcome.cost:
            return
        sizer = Sizer.around(scale, outcome)
        value = sizer.on_grid(sizer.value_for(self._wanted(outcome)), 2)
        if value == scale.value or (target := knob.turned(trail.program, value)) in self._turns:
            return
        self._turns |= {trail.program, target}  # noise must not send it back and forth
        steps, turned = trail.state.steps, dict[int, Outcome]()

        def holds(index: int) -> bool:
            turned[index] = self._turn(steps[index], sizer, value, scale)
            return turned[index].accepted

        good = last = len(steps) - 1
        if not holds(last) and value > scale.value and self.gauge.absolute:
            # The small size flattered a step, or a step tied the knob down. The search goes on from before that.
            first = next(index for index, step in enumerate(steps) if step.bar.scale == scale and step.program.knob)
            good = last_holding(last - 1, holds, first - 1) if first < last else last
        if good in turned and (found := turned[good]).accepted and found.lower:
            if good < last:
                trail.rewind(good + 1)
            trail.accept(found, Bar(replace(scale, value=value, lower=knob.value_of(found.lower.program))))
            # A cost may not follow the knob far, and is not chased for ever.
            self._cost_when_stuck = found.cost if _is_near(found.cost, outcome.cost, SPARE) else 0.0

    def _turn(self, step: Step, sizer: Sizer, value: int, scale: Scale) -> Outcome:
        scale = replace(scale, value=value, lower=sizer.below(value))
        seconds = step.bar.seconds + GROWTH * self.gauge.seconds_for(self.door.working_cost)
        outcome = self.door.test(
            knob.turned(step.program, value), replace(step.bar, scale=scale, seconds=seconds, spare=1.0)
        )
        log_outcome(f"knob at {value} and {scale.lower}", outcome)
        return outcome


def _is_near(cost: float, other: float, factor: float = 2.0) -> bool:
    return other / factor < cost < other * factor
