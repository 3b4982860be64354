"""Going small: turning the knob to where trials are quick and still telling, and keeping it there."""

import logging
import math
from dataclasses import replace

from oracles.gauges.base import GROWTH
from oracles.reading import MOST
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.bar import Bar, Scale
from reducer.search.calibration import calibrated, extended
from reducer.search.door import HARMLESS, ONE_RUN, STEP, Outcome, Proof, Ruling, log_outcome
from reducer.search.screening import Guesser, Lead, Screener, in_the_source
from reducer.search.sizing import DEEPEST_TURN, Sizer
from reducer.search.trail import SPARE, Step, Trail
from reducer.trials.trial import Stopped

log = logging.getLogger(__name__)

MAX_TURNS = 4
# The lowest value, in granules, that leaves one below it.
TWO_SIZES = 2


class Scaler:
    def __init__(self, trail: Trail, may_grow: bool, guess: Guesser = in_the_source) -> None:
        self.trail, self.door, self.gauge, self.may_grow = trail, trail.door, trail.door.gauge, may_grow
        self.screener, self._in_source = Screener(trail, guess), guess is in_the_source
        self._weight_when_screened = math.inf
        self._cost_when_stuck = 0.0
        self._turns: set[Program] = set()
        self._looked_ahead = False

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
        is_clear = cost > MOST * self.door.working_cost
        if not self._in_source and is_clear and self._wanted(self.trail.outcome()) > self.door.working_cost:
            return False  # a graph soon loses its overhead, which is cheaper than to outgrow it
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
        is_dear = run.trial.stopped is Stopped.ENOUGH or MOST * self.trail.outcome().cost > self.door.working_cost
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
        if not self._in_source:
            return  # fixing a knob is an edit of the source
        branch = trail.branch(len(trail.state.steps))
        if branch.offer("fixing the knob", knob.fixed(trail.program), proof=HARMLESS).accepted:
            second = Scaler(branch, self.may_grow)
            second.screener.looked_at = self.screener.looked_at
            if second._find() and branch.outcome().cost < MOST * trail.outcome().cost:
                trail.adopt(branch)

    def _find(self) -> bool:
        run = self.trail.outcome().run
        calls = self.gauge.calls_per_trace if self.trail.step.lifted_from else 1
        # A trial that was stopped gave only a lower bound.
        cost = max(run.reading.cost, self.gauge.cause.cost / calls if run.trial.stopped else 0.0)
        return any(self._settle(lead, cost) for lead in self.screener.leads(cost))

    def _settle(self, lead: Lead, cost: float) -> bool:
        """Makes the lead the knob, if it is still the same bug at some value."""
        trail, full, large = self.trail, knob.value_of(lead.program), self.trail.outcome()
        sizer = Sizer(Scale(full, full, full, counted=lead.counted))
        sizer.add(lead.run, 0.0 if lead.run.trial.stopped else None)
        if self.gauge.endless and large.run.trial.stopped and not lead.counted and sizer.costs:
            # The count of a loop that was stopped says nothing of the work that was measured: it may be more or less.
            per_round = lead.run.reading.cost / knob.value_of(lead.run.program)
            full = min(full, math.ceil(cost / per_round))
            cost = min(cost, max(large.run.reading.cost, full * per_round))
        else:
            sizer.add(replace(large.run, program=lead.program), cost)
        small = self._lowest(lead, sizer, full) if sizer.costs else None
        if small is None or small.lower is None:
            return False
        value, lower = knob.value_of(small.program), knob.value_of(small.lower.program)
        scale = replace(sizer.scale, value=value, lower=lower, original=full)
        scale = calibrated(scale, self.gauge, small, large, cost, trail.step.bar.scale, self.may_grow)
        trail.accept(replace(small, margin=1.0), Bar(scale))  # its margin was over a bar that had no goal yet
        return True

    def _lowest(self, lead: Lead, sizer: Sizer, full: int) -> Outcome | None:
        """At the working cost, or else as near above it as is accepted."""
        step, best, refused, tried = replace(self.trail.step, program=lead.program), None, 0, set[int]()
        if not self._in_source and full > TWO_SIZES and self._has_much_overhead(step, sizer, full):
            outcome = self._turn(step, sizer, full, sizer.scale, ONE_RUN, lower=sizer.scale.granule)
            return outcome if outcome.accepted else None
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
        if outcome.cost < self.door.working_cost and not self._looked_ahead:
            scale = self._look_ahead(sizer, outcome)
        value = sizer.on_grid(sizer.value_for(self._wanted(outcome)), TWO_SIZES)
        if value == scale.value or (target := knob.turned(trail.program, value)) in self._turns:
            return
        self._turns |= {trail.program, target}  # noise must not send it back and forth
        steps, rulings = trail.state.steps, list[Ruling]()
        # If it fails on the way up, a small size flattered a step, or a step tied the knob down.
        may_rewind = value > scale.value and self.gauge.absolute
        first, proof = (self._first_with_the_knob(), HARMLESS) if may_rewind else (len(steps) - 1, STEP)

        def test(step: Step) -> tuple[Outcome, Bar]:
            own = step.bar.scale or scale
            # An earlier step does more for each round, so it goes up by no more than this one does.
            size = min(value, max(own.value + own.granule, sizer.on_grid(own.value * min(GROWTH, value / scale.value))))
            size = value if own.value == scale.value else size
            rulings.append((tested := self._turn(step, sizer, size, own, proof)).ruling)
            return tested, Bar(replace(own, value=size, lower=sizer.below(size)))

        if found := trail.go_back_to(test, first):
            # A cost may not follow the knob far, and is not chased for ever. At a low value, that may be noise.
            is_stuck = _is_near(found.cost, outcome.cost, SPARE) and not scale.value < value <= DEEPEST_TURN
            self._cost_when_stuck = found.cost if is_stuck else 0.0
        if rulings[0] is Ruling.BROKE and not found and value > scale.value and scale.goal:
            self.stay_below(self._highest_that_runs(steps[first], scale, value))

    def stay_below(self, ceiling: int) -> bool:
        """Undoes the steps that counted on growth beyond it. Whether it is news, and some step holds without that."""
        trail, scale = self.trail, self.trail.step.bar.scale
        if not (scale and scale.goal and 0 < ceiling < scale.ceiling):
            return False

        def test(step: Step) -> tuple[Outcome, Bar]:
            capped = replace(step.bar.scale or scale, ceiling=ceiling)
            tested = self.door.test(step.program, replace(step.bar, scale=capped, spare=1.0, module=""))
            log_outcome(f"with the knob at most {ceiling}", tested)
            return tested, Bar(capped)

        if found := trail.go_back_to(test, self._first_with_the_knob()):
            trail.rescale(lambda own: replace(own, ceiling=ceiling))
            self._cost_when_stuck = 0.0
        return bool(found)

    def _look_ahead(self, sizer: Sizer, small: Outcome) -> Scale:
        """Once cuts have made it cheap, measures a step with as much work as the original needed for its cost.

        Beyond what was measured, growth counts as linear. It is often steeper, and then less may be asked of a step.
        """
        trail, scale, self._looked_ahead = self.trail, sizer.scale, True
        if not (scale.counted and scale.goal and GROWTH * scale.measured < MOST * scale.limit):
            return scale
        program = knob.turned(trail.program, sizer.on_grid(sizer.value_with(scale.limit / GROWTH)))
        job = replace(self.door.job(program, replace(trail.step.bar, watched=False)), time_limit=math.inf)
        stop = self.door.bench.at_the_place(self.gauge.stop_at(scale.goal), program.source, trail.step.bar)
        with trail.budget.limit(self.gauge.seconds_for(scale.goal) + trail.step.bar.seconds):
            run = self.door.bench.run_b(program, replace(job, stop=stop), trail.step.bar)
        log.debug("looking ahead to %d: %.3g for %.3g", knob.value_of(program), run.reading.cost, run.reading.work)
        if run.problem or min(run.reading.keeps(self.gauge.cause).values(), default=1) < 1:
            return scale
        sizer.scale = scale = extended(scale, small, run)
        sizer.add(run)
        trail.rescale(lambda own: replace(own, exponent=scale.exponent, measured=scale.measured))
        return scale

    def _first_with_the_knob(self) -> int:
        return 1 + max(
            (index for index, step in enumerate(self.trail.state.steps) if not step.program.knob), default=-1
        )

    def _highest_that_runs(self, step: Step, scale: Scale, too_large: int) -> int:
        def runs(granules: int) -> bool:
            return self.door.runs(step.program, replace(step.bar, scale=replace(scale, lower=granules * scale.granule)))

        low, high = scale.value // scale.granule, too_large // scale.granule
        for _ in range(MAX_TURNS):
            if (middle := round(math.sqrt(low * high))) not in (low, high):
                low, high = (middle, high) if runs(middle) else (low, middle)
        return max(low * scale.granule, int(scale.original))

    def _has_much_overhead(self, step: Step, sizer: Sizer, full: int) -> bool:
        """Then a lower value would hardly be quicker, and its slope would be noise."""
        if not sizer.scale.counted or full >= DEEPEST_TURN * GROWTH:
            return False
        lowest = knob.turned(step.program, sizer.scale.granule)
        run = self.door.bench.run_b(lowest, self.door.job(lowest, step.bar), step.bar)
        return GROWTH * run.reading.cost > max(self.trail.outcome().cost, GROWTH * self.door.working_cost)

    def _turn(self, step: Step, sizer: Sizer, value: int, scale: Scale, proof: Proof = STEP, lower: int = 0) -> Outcome:
        scale = replace(scale, value=value, lower=lower or sizer.below(value))
        seconds = step.bar.seconds + GROWTH * self.gauge.seconds_for(self.door.working_cost)
        bar = replace(step.bar, scale=scale, seconds=seconds, spare=1.0, most=math.inf)
        outcome = self.door.test(knob.turned(step.program, value), bar, proof)
        log_outcome(f"knob at {value} and {scale.lower}", outcome)
        return outcome


def _is_near(cost: float, other: float, factor: float = 1 / MOST) -> bool:
    return other / factor < cost < other * factor
