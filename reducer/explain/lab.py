"""Experiments on variants of the repro, for as long as the budget lasts."""

from dataclasses import replace

from oracles.gauges.base import GROWTH
from reducer.program.program import Program
from reducer.search.runs import Bench, Run
from reducer.search.trail import EXTRA_SECONDS
from reducer.trials.trial import Job


class Lab:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.gauge = bench, bench.gauge

    @property
    def seconds_left(self) -> float:
        return self.bench.budget.left

    def run(self, program: Program, expected_seconds: float, job: Job | None = None) -> Run | None:
        """None if there is no time for it, or it does not run. That it may be another bug now does not matter."""
        if expected_seconds * (1 + self.gauge.oracle.needs.two_sides) > self.seconds_left:
            return None
        job = replace(job or Job("", outputs=not self.gauge.minds_watching), source=program.source, calls=program.timed)
        job = replace(job, reuse_compiles=not (self.gauge.measures_compiling or job.hlo or self.gauge.minds_watching))
        job = replace(job, time_limit=GROWTH * expected_seconds + EXTRA_SECONDS)
        run = self.bench.with_a(self.bench.run_b(program, job), job)
        return None if run.problem or len(run.sides.b.calls) < len(program.timed) else run

    def figure(self, run: Run) -> float:
        """A count or a size is the culprit's own. A time is the whole, since a variant may only move it elsewhere."""
        lead = self.gauge.lead
        if lead is None:
            return float(self.gauge.oracle.judge(run.sides).holds)
        return run.reading.cost if self.gauge.absolute and not lead.metric.endswith("time") else lead.figure(run.sides)
