"""Experiments on variants of the repro, for as long as the budget lasts. All that explaining needs of the search."""

import contextlib
from dataclasses import replace

from oracles import Measurement
from oracles.reading import Stop
from reducer.claim.candidate import Candidate, Step
from reducer.claim.runs import Round, Run
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.search.bench import Bench
from reducer.trials.trial import Job

# A variant is stopped once it takes so many times what was expected, and some seconds for a stall of the machine.
OVERRUN, STALL_SECONDS = 4.0, 2.5


class Lab:
    def __init__(self, bench: Bench, step: Step) -> None:
        self._bench, self._step, self.gauge = bench, step, bench.gauge
        self.scale = step.scale
        """The two values of the knob at which the search ran the repro, if it has a knob."""

    @property
    def seconds_left(self) -> float:
        return self._bench.budget.left

    def share_of_time(self, share: float) -> contextlib.AbstractContextManager[None]:
        return self._bench.budget.share(share)

    def run(self, program: Program, expected_seconds: float, job: Job | None = None) -> Run | None:
        """None if there is no time for it, or it does not run. That it may be another bug now does not matter."""
        sides = 2 if self.gauge.oracle.needs.two_sides else 1
        if sides * expected_seconds > self.seconds_left:
            return None
        job = self._job(program, expected_seconds, job or Job(""))
        run = self._bench.with_a(self._bench.run_b(program, job), job)
        return None if run.problem or len(run.sides.b.calls) < len(program.timed) else run

    def modules_on_side_a(self, run: Run) -> Measurement | None:
        """With the modules of the function that is costliest on side B, which on side A need not be."""
        name = run.sides.b.culprit(self.gauge.focus).name
        if run.sides.a is None or run.sides.a.culprit(self.gauge.focus).name == name:
            return run.sides.a
        job = self._job(run.program, run.trial.seconds, Job("", side="a", hlo=True, stop=Stop(culprit=name)))
        trial = self._bench.attempt(job)
        return None if trial.error or trial.stopped else trial.measurement

    def _job(self, program: Program, expected_seconds: float, like: Job) -> Job:
        return replace(
            like,
            source=program.source,
            calls=program.timed,
            reuse_compiles=not (self.gauge.measures_compiling or like.hlo or self.gauge.minds_watching),
            time_limit=OVERRUN * expected_seconds + STALL_SECONDS,
        )

    def evidence(self, run: Run) -> Evidence:
        """May take a trial, if the run did not watch the program."""
        return self._bench.evidence(Candidate(run.program, self._step, self.scale), Round(run))

    def cost(self, run: Run) -> float:
        """The culprit's, or that of the slow one of a pair."""
        return run.reading.cost

    def figure(self, run: Run) -> float:
        """A count or a size is the culprit's own. A time is the whole, since a variant may only move it elsewhere."""
        lead = self.gauge.lead
        if lead is None:
            return float(self.gauge.oracle.judge(run.sides).holds)
        return self.cost(run) if self.gauge.absolute and not lead.metric.endswith("time") else lead.figure(run.sides)
