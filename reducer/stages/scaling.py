"""Going small: turning the knob to where trials are quick and still telling, and keeping it there."""

import math
from dataclasses import replace

from reducer.claim.candidate import SPARE, Candidate, Step
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import HARMLESS, STEP, Proof
from reducer.claim.scale import Scale
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.trail import SLOWER_TRIAL, Trail
from reducer.stages.calibration import calibrated
from reducer.stages.screening import Guesser, Lead, Screener, in_the_source
from reducer.stages.sizing import DEEPEST_TURN, Sizer
from reducer.trials.trial import Stopped

MAX_TURNS = 4
# The lowest value, in granules, that leaves one below it.
TWO_SIZES = 2
# A cost within this factor of the one that is wanted will do.
NEAR = 2.0
# An earlier step does more in each round, so it is turned up by at most this factor.
EARLIER_TURN = 4.0


class Scaler:
    def __init__(self, trail: Trail, guess: Guesser = in_the_source) -> None:
        self.trail, self.claim, self.gauge = trail, trail.claim, trail.gauge
        self.screener, self._in_source = Screener(trail, guess), guess is in_the_source
        self._weight_when_screened = math.inf
        self._cost_when_stuck = 0.0
        self._too_small = 0
        self._turns: set[Program] = set()

    def has_work(self) -> bool:
        """A knob may have come to light, or the cost has drifted from where it is best measured."""
        if not self.claim.working_cost:
            return False
        has_halved = 2 * self.trail.program.size.weight < self._weight_when_screened
        return has_halved and self.needs_a_knob() or self._has_drifted()

    def work(self) -> None:
        if self._has_drifted():
            self._retune()
        else:
            self.find_knob()

    def _has_drifted(self) -> bool:
        ruling, working_cost = self.trail.ruling(), self.claim.working_cost
        if not self._in_source and NEAR * ruling.cost > working_cost and self._wanted(ruling) > working_cost:
            return False  # a graph soon loses its overhead, which is cheaper than to outgrow it
        is_settled = _is_near(ruling.cost, self._wanted(ruling)) or _is_near(ruling.cost, self._cost_when_stuck)
        return bool(self.trail.program.knob and ruling.cost) and not is_settled

    def _wanted(self, ruling: Ruling | None) -> float:
        """The working cost, or as much as the overhead, whose noise would drown less."""
        return max(self.claim.working_cost, ruling.run.reading.cost - ruling.cost if ruling else 0.0)

    def needs_a_knob(self) -> bool:
        """The step counts on growth and has none. Or trials are dear, with none or with this one at its lowest."""
        scale, ruling = self.trail.step.scale, self.trail.ruling()
        if scale and not self.trail.program.knob:
            return True
        can_turn = scale and (scale.value > TWO_SIZES * scale.granule or not self.claim.may_grow)
        is_dear = ruling.run.trial.stopped is Stopped.ENOUGH or ruling.cost > NEAR * self.claim.working_cost
        return is_dear and not can_turn

    def find_knob(self) -> None:
        """One that is there already is fixed where it is, and stays if the second does not halve the cost."""
        trail = self.trail
        self._weight_when_screened = trail.program.size.weight
        if self.claim.working_cost and not trail.program.knob:
            self._find()
        elif self.claim.working_cost and self._in_source:  # fixing a knob is an edit of the source
            branch = trail.branch(len(trail.state.steps))
            if branch.offer("fixing the knob", trail.candidate(knob.fixed(trail.program), proof=HARMLESS)).accepted:
                second = Scaler(branch)
                second.screener.looked_at = self.screener.looked_at
                if second._find() and NEAR * branch.ruling().cost < trail.ruling().cost:
                    trail.adopt(branch)

    def _find(self) -> bool:
        run = self.trail.ruling().run
        calls = self.gauge.calls_per_trace if self.trail.step.lifted_from else 1
        # A trial that was stopped gave only a lower bound.
        cost = max(run.reading.cost, self.gauge.cause.cost / calls if run.trial.stopped else 0.0)
        last_resort = []
        for lead in self.screener.leads(cost):
            if not (small := self._settled(lead, cost)):
                continue
            if self._leaves_trials_dear(lead, small):
                last_resort.append(small)
            elif self.trail.offer("with its goal", small.candidate).accepted:
                return True
        return any(self.trail.offer("with its goal", small.candidate).accepted for small in last_resort)

    def _leaves_trials_dear(self, lead: Lead, small: Ruling) -> bool:
        """As a count of three calls does. A graph gets no second knob later, so another number may serve better."""
        is_lowest = knob.value_of(small.program) <= TWO_SIZES
        return is_lowest and not (self._in_source or lead.counted) and small.cost > NEAR**2 * self.claim.working_cost

    def _settled(self, lead: Lead, cost: float) -> Ruling | None:
        """With the lead as its knob, if it is still the same bug at some value."""
        full, large = knob.value_of(lead.program), self.trail.ruling()
        sizer = Sizer(Scale(full, full, full, counted=lead.counted))
        sizer.add(lead.run, 0.0 if lead.run.trial.stopped else None)
        if self.gauge.endless and large.run.trial.stopped and not lead.counted and sizer.costs:
            # The count of a loop that was stopped says nothing of the work that was measured: it may be more or less.
            per_round = lead.run.reading.cost / knob.value_of(lead.run.program)
            full = min(full, math.ceil(cost / per_round))
            cost = min(cost, max(large.run.reading.cost, full * per_round))
            sizer.scale = replace(sizer.scale, original=full)
        else:
            sizer.add(replace(large.run, program=lead.program), cost)
        if not (small := self._lowest(lead, sizer, full) if sizer.costs else None) or not small.cost:
            return None
        # Its trials are stored, so to judge it against its goal costs nothing.
        with_goal = replace(small.candidate, scale=calibrated(self.claim, small, large, cost), proof=HARMLESS)
        return replace(small, candidate=with_goal)

    def _lowest(self, lead: Lead, sizer: Sizer, full: int) -> Ruling | None:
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
            ruling = self.trail.bench.test(f"knob at {value}", self._turned(step, sizer, value, sizer.scale, STEP))
            if ruling.has_figures:
                sizer.add(ruling.run, ruling.cost or None)
            if ruling.answer is Answer.BROKE and sizer.scale.granule < lead.granule:
                sizer.scale = replace(sizer.scale, granule=lead.granule)
            elif not ruling.accepted:
                refused = value
            elif _is_near((best := ruling).cost, self._wanted(best)):
                break
        return best

    def _retune(self) -> None:
        trail, ruling, scale = self.trail, self.trail.ruling(), self.trail.step.scale
        assert scale is not None
        self._cost_when_stuck = ruling.cost
        if not ruling.accepted:
            return
        sizer = Sizer.around(scale, ruling)
        value = sizer.on_grid(sizer.value_for(self._wanted(ruling)), TWO_SIZES)
        # A size that is too small to show the gap was refused, so the next try goes halfway there.
        value = sizer.on_grid(math.sqrt(self._too_small * scale.value)) if value <= self._too_small else value
        if value == scale.value or (target := knob.turned(trail.program, value)) in self._turns:
            return
        self._turns |= {trail.program, target}  # noise must not send it back and forth
        # If it fails on the way up, a small size flattered a step, or a step tied the knob down.
        may_rewind = value > scale.value and self.gauge.absolute
        first, proof = (self._first_with_the_knob(), HARMLESS) if may_rewind else (len(trail.state.steps) - 1, STEP)

        def turned(step: Step) -> Candidate:
            own = step.scale or scale
            wanted = sizer.on_grid(own.value * min(EARLIER_TURN, value / scale.value))
            size = value if own.value == scale.value else min(value, max(own.value + own.granule, wanted))
            return self._turned(step, sizer, size, own, proof)

        highest = turned(trail.step)
        if found := trail.go_back_to(f"knob at {value}", turned, first):
            # A cost may not follow the knob far, and is not chased for ever. At a low value, that may be noise.
            is_stuck = _is_near(found.cost, ruling.cost, SPARE) and not scale.value < value <= DEEPEST_TURN
            self._cost_when_stuck = found.cost if is_stuck or scale.value < NEAR**2 * self._too_small else 0.0
        elif value < scale.value:
            self._too_small = value
            self._cost_when_stuck = 0.0 if scale.value > NEAR**2 * value else ruling.cost
        elif may_rewind and trail.bench.ruling_on(highest).answer is Answer.BROKE:
            self.stay_below(self._highest_that_runs(trail.state.steps[first], scale, value))

    def stay_below(self, ceiling: int) -> bool:
        """Undoes the steps that counted on growth beyond it. Whether it is news, and some step holds without that."""
        steps, scale, first = self.trail.state.steps, self.trail.step.scale, self._first_with_the_knob()
        if not (scale and scale.goal and 0 < ceiling < scale.ceiling):
            return False

        def capped(step: Step) -> Candidate:
            return Candidate(step.program, step, replace(step.scale or scale, ceiling=ceiling))

        if found := self.trail.go_back_to(f"with the knob at most {ceiling}", capped, first):
            steps[first:] = [replace(step, scale=capped(step).scale) for step in steps[first:]]
            self._cost_when_stuck = 0.0
        return bool(found)

    def _first_with_the_knob(self) -> int:
        return 1 + max((i for i, step in enumerate(self.trail.state.steps) if not step.program.knob), default=-1)

    def _highest_that_runs(self, step: Step, scale: Scale, too_large: int) -> int:
        low, high = scale.value // scale.granule, too_large // scale.granule
        for _ in range(MAX_TURNS):
            if (middle := round(math.sqrt(low * high))) not in (low, high):
                candidate = Candidate(step.program, step, replace(scale, lower=middle * scale.granule))
                low, high = (middle, high) if self.trail.bench.is_runnable(candidate) else (low, middle)
        return max(low * scale.granule, int(scale.original))

    def _turned(self, step: Step, sizer: Sizer, value: int, scale: Scale, proof: Proof) -> Candidate:
        seconds = step.seen.seconds + SLOWER_TRIAL * self.gauge.seconds_for(self.claim.working_cost)
        before, scale = replace(step, seen=replace(step.seen, seconds=seconds)), replace(scale, value=value)
        return Candidate(knob.turned(step.program, value), before, replace(scale, lower=sizer.below(value)), proof)


def _is_near(cost: float, other: float, factor: float = NEAR) -> bool:
    return other / factor < cost < other * factor
