"""Experiments on variants of the repro, within a time allowance."""

import time
from dataclasses import replace

from reducer.program.program import Program
from reducer.search.referee import Bar, Outcome, Referee
from reducer.trials.trial import Job


class Lab:
    def __init__(self, referee: Referee, allowance: float) -> None:
        self.referee = referee
        self._deadline = time.monotonic() + allowance

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def run(self, program: Program, expected_seconds: float, job: Job | None = None) -> Outcome | None:
        """None if there is no time for it, or it does not run. That it may be another bug now does not matter."""
        sides = 2 if self.referee.needs.two_sides else 1
        if expected_seconds * sides > self.seconds_left:
            return None
        job = replace(job or Job("", outputs=True), source=program.source, calls=program.timed)
        outcome = self.referee.measure(
            program, Bar(), replace(job, time_limit=min(self.seconds_left / sides, 4 * expected_seconds + 3))
        )
        incomplete = outcome.broke or outcome.trial.stopped or self.referee.needs.two_sides and outcome.sides.a is None
        return None if incomplete or len(outcome.sides.b.calls) < len(program.timed) else outcome

    def figure(self, outcome: Outcome) -> float:
        assert self.referee.lead is not None
        return outcome.cost if self.referee.exact_cost else self.referee.lead.figure(outcome.sides)
