"""Finding a number that the cost follows, by exact figures where the gauge has them."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from oracles.gauges.base import GRACE
from oracles.reading import Stop
from reducer.claim.runs import Run
from reducer.editing.knobs import guesses
from reducer.program import knob
from reducer.program.program import Program
from reducer.search.jobs import at_the_culprit, job_for
from reducer.search.trail import Trail
from reducer.stages.sizing import DEEPEST_TURN, FOLLOWS
from reducer.trials.trial import Stopped

log = logging.getLogger(__name__)

# What one search for a knob may cost, in trials of the program as it is.
RUNS_PER_SEARCH = 6
# One timing may be this many times another of the same work.
LEEWAY = 1.3
# The count of a loop that is still too long to end is divided by this.
FURTHER_TURN = 64


class Guess(Protocol):
    @property
    def value(self) -> int: ...

    @property
    def name(self) -> str:
        """Guesses of one name and value are ways to turn the same number."""

    def applied(self, program: Program) -> Program:
        """With that number as its knob."""


Guesser = Callable[[Trail], Sequence[Guess]]


def in_the_source(trail: Trail) -> Sequence[Guess]:
    return guesses(trail.program, trail.evidence())


@dataclass(frozen=True)
class Lead:
    """A knob that moved the work or the cost."""

    program: Program
    """With the knob at the value that the number had."""
    run: Run
    """With it turned down."""
    counted: bool
    granule: int


class Screener:
    def __init__(self, trail: Trail, guess: Guesser) -> None:
        self.trail, self.claim, self.gauge, self.guess = trail, trail.claim, trail.gauge, guess
        self.looked_at: dict[tuple[int, str, bool], int] = {}
        """With the weight that the program had then."""

    def forget_old_looks(self) -> None:
        """What has been cut since may have hidden that the cost follows a number."""
        weight = self.trail.program.size.weight
        self.looked_at = {key: then for key, then in self.looked_at.items() if 2 * weight > then}

    def leads(self, cost: float) -> Iterator[Lead]:
        """For the current step, which has this cost and no knob. If no work follows any number, time may still."""
        trail = self.trail
        found, run = self.guess(trail), trail.ruling().run
        was_counted = bool((scale := trail.step.scale) and scale.counted and scale.value > 1)
        # A graph is cut down first, which makes timing each of its numbers far cheaper.
        only_counts = was_counted or self.guess is not in_the_source
        for counted in (False,) if not run.reading.work else (True,) if only_counts else (True, False):
            until = (
                trail.budget.now() + RUNS_PER_SEARCH * run.trial.plain_seconds / (2 if run.reading.work else 1) + GRACE
            )
            # Timings that are set against the step's must not be slowed by each other's threads.
            pending, width = found, trail.pool.width if counted else max(1, trail.pool.width // 2)
            while not trail.budget.spent and trail.budget.now() < until:
                pending = [guess for guess in pending if (guess.value, guess.name, counted) not in self.looked_at]
                batch, pending = pending[:width], pending[width:]
                if not batch:
                    break
                looks = [
                    trail.pool.submit(partial(self._look, guess, guess.applied(trail.program), cost, counted))
                    for guess in batch
                ]
                waiting = set(looks)
                while waiting:
                    waiting.remove(trail.pool.next_done(waiting))
                yield from filter(None, (look.result() for look in looks))

    def _look(self, guess: Guess, program: Program, cost: float, counted: bool) -> Lead | None:
        here = self.trail.ruling().run
        turn = max(2.0, min(DEEPEST_TURN, cost / self.claim.working_cost)) if guess.value >= DEEPEST_TURN else 2.0
        value = _divided(guess.value, turn)
        run = self._run(knob.turned(program, value), counted, too_dear=LEEWAY * cost * (value / guess.value) ** FOLLOWS)
        endless = self.gauge.endless and bool(here.trial.stopped) and not counted
        while endless and run.trial.stopped and not run.problem and value >= 2 * DEEPEST_TURN:
            # Both are beyond what is measured, so nothing is known yet.
            run = self._run(knob.turned(program, value := _divided(value, FURTHER_TURN)), counted, math.inf)
        before, after = (here.reading.work, run.reading.work) if counted else (cost, run.reading.cost)
        # Work that adds up over the culprit's calls is no more complete than its cost is.
        adds_up = not (counted and self.gauge.counts_before_paying)
        if counted and adds_up and here.reading.cost and run.trial.stopped is not Stopped.GRACE:
            before *= cost / here.reading.cost
        log.debug("%s %d at %d: %.3g of %.3g %s", guess.name, guess.value, value, after, before, _last_line(run))
        if run.problem:
            return None
        is_lower_bound = run.trial.stopped is Stopped.ENOUGH and adds_up
        follows = endless and not run.trial.stopped or after < before * (value / guess.value) ** FOLLOWS
        if follows and is_lower_bound:
            return None  # that is no evidence, so it is asked again of a smaller program
        self.looked_at[guess.value, guess.name, counted] = here.program.size.weight
        return Lead(program, run, counted, math.gcd(guess.value, value)) if after and follows else None

    def _run(self, program: Program, counted: bool, too_dear: float) -> Run:
        """At a cost of `too_dear`, the number is known to be the wrong one."""
        candidate = self.trail.candidate(program, is_watched=False)
        job, seen = job_for(self.claim, candidate), candidate.before.seen
        # With the right number turned down, it takes no longer than it did.
        job = replace(job, time_limit=LEEWAY * self.trail.ruling().run.trial.plain_seconds + GRACE)
        if counted and self.gauge.counts_before_paying and seen.place:
            job = replace(job, stop=replace(job.stop, culprit=seen.place.culprit.name, before_xla=True))
        elif not self.gauge.endless and self.gauge.repeats_matter and (stop := self._stop_at(too_dear)).enough:
            job = replace(job, stop=at_the_culprit(self.claim, candidate, stop), time_limit=seen.seconds)
        elif not self.gauge.endless and not seen.finishes:
            job = replace(
                job, stop=at_the_culprit(self.claim, candidate, self.gauge.stop(self.claim.least_cost, False))
            )
        return self.trail.bench.run_b(program, job, candidate.at_place)

    def _stop_at(self, cost: float) -> Stop:
        """A trial that is stopped by the whole figure also pays for the rest of the program."""
        gauge, here = self.gauge, self.trail.ruling().run
        stop = gauge.stop_at(cost)
        if stop.culprit_only or not (stop.enough and gauge.lead):
            return stop
        return gauge.stop_at(cost + LEEWAY * max(0.0, gauge.lead.figure(here.sides) - here.reading.cost))


def _divided(value: int, by: float) -> int:
    """A divisor of the value if one is near, so that what had to divide it still may; else the nearest number."""
    near = [value // k for k in range(math.ceil(by), math.floor(2 * by) + 1) if value % k == 0 and k < value]
    return near[0] if near else max(1, int(value / by))


def _last_line(run: Run) -> str:
    return (run.problem or "").strip().rpartition("\n")[2][:150]
