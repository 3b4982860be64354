"""One measurement of a program, on each side that the oracle needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles import Measurement, Oracle, Sides
from oracles.builtin import Script, parts_of
from oracles.gauges import Gauge
from oracles.gauges.base import anywhere
from oracles.reading import MOST, Reading, Stop
from reducer.program.program import Program
from reducer.search.bar import Bar
from reducer.search.budget import Budget
from reducer.trials.plain import TOO_HIGH, as_plain, may_be_inflated
from reducer.trials.trial import Job, Stopped, Trial

OUT_OF_TIME = "it did not end in time"
NOT_TIMED_PLAINLY = "it could not be timed as plain python runs it"


@dataclass(frozen=True)
class Run:
    program: Program
    trial: Trial
    """Side B's."""
    sides: Sides
    reading: Reading = Reading()
    problem: str | None = None
    """Why it gave no figure."""
    watched: bool = False
    """Its trial gathered evidence."""


class Bench:
    def __init__(self, run: Callable[[Job], Trial], gauge: Gauge, budget: Budget) -> None:
        self._run, self.gauge, self.budget = run, gauge, budget

    def job(self, program: Program, bar: Bar, met: float, repeat: int = 0) -> Job:
        """The first measurement reuses what it can. A repeat is made afresh."""
        gauge = self.gauge
        minds_watching = gauge.watching_adds_to_cost if bar.scale and gauge.absolute else gauge.minds_watching
        return Job(
            program.source,
            calls=program.timed,
            observe=bar.watched and not repeat and not minds_watching,
            hlo=gauge.oracle.needs.hlo,
            reuse_compiles=not (repeat and gauge.measures_compiling or gauge.oracle.needs.hlo),
            reuse_eager=bool(bar.scale) and gauge.has_one_culprit and not gauge.cause.culprit.eager,
            stop=self.at_the_place(gauge.stop(met, bar.finishes), program.source, bar),
            repeat=repeat,
            time_limit=bar.seconds,
            exclusive=False,
        )

    def at_the_place(self, stop: Stop, source: str, bar: Bar) -> Stop:
        """A costly computation that comes before the culprit must not end the trial."""
        if not (stop.culprit_only and bar.place):
            return stop
        gauge = self.gauge
        return replace(
            stop,
            culprit=bar.place.lasting_name(bar.source, source),
            rival_lines=bar.place.rival_lines(bar.source, source),
            rivals_cost=gauge.original.b[gauge.focus] / MOST if gauge.endless else math.inf,
        )

    def run_b(self, program: Program, job: Job, bar: Bar | None = None, final: bool = False) -> Run:
        trial = run_with_script(self.attempt, job, self.gauge.oracle)
        trial = self._as_its_reader_runs_it(trial, job) if final else trial
        sides = Sides(self.in_oracles_names(trial.measurement, program))
        if problem := _problem(trial) or self.gauge.problem(sides.b):
            return Run(program, trial, sides, problem=problem)
        at_place = bar.place.after_edit(bar.source, job.source) if bar and bar.place else anywhere
        return Run(program, trial, sides, self.gauge.read(sides, at_place), watched=job.observe)

    def with_a(self, run: Run, job: Job, final: bool = False) -> Run:
        if run.problem or not self.gauge.oracle.needs.two_sides:
            return run
        job = replace(job, side="a", observe=False, lift=False, stop=as_far_as(run.trial))
        other = self._as_its_reader_runs_it(self.attempt(job), job) if final else self.attempt(job)
        if problem := _problem(other):
            return replace(run, problem=f"on side A: {problem}")
        sides = replace(run.sides, a=self.in_oracles_names(other.measurement, run.program))
        return replace(run, sides=sides, reading=self.gauge.read(sides) if self.gauge.reads_both else run.reading)

    def needs_a_plain_run(self, trial: Trial) -> bool:
        """Watching adds to the wall time. The search can bear that, but a repro must be slow without it."""
        needs = self.gauge.oracle.needs
        return not trial.error and "wall_time" in (needs.focus, *needs.reads) and may_be_inflated(trial.measurement)

    def _as_its_reader_runs_it(self, trial: Trial, job: Job) -> Trial:
        if not self.needs_a_plain_run(trial):
            return trial
        trial = as_plain(trial, job, self.gauge.oracle.needs.focus, self.attempt)
        return replace(trial, error=NOT_TIMED_PLAINLY) if TOO_HIGH in trial.details.get("warnings", ()) else trial

    def in_oracles_names(self, measurement: Measurement, program: Program) -> Measurement:
        names = dict(zip(program.timed, self.gauge.oracle.needs.calls, strict=True))
        return replace(measurement, calls={names[name]: call for name, call in measurement.calls.items()})

    def attempt(self, job: Job) -> Trial:
        """In the time that is left."""
        return self._run(replace(job, time_limit=max(0.0, min(job.time_limit, self.budget.left))))


def run_with_script(run: Callable[[Job], Trial], job: Job, oracle: Oracle, judged_later: bool = False) -> Trial:
    """Runs the oracle's `--test` script first, if it has one, and the program only if that is worth it."""
    scripted = [isinstance(part, Script) for part in parts_of(oracle)]
    if not any(scripted):
        return run(job)
    tested = run(
        Job(job.source, test_script=True, repeat=job.repeat, time_limit=job.time_limit, exclusive=job.exclusive)
    )
    if tested.measurement.metrics.get(Script.STATUS) != 0 and not judged_later:
        return replace(tested, error="the test script says that it is not interesting")
    # A script may well be looking for a crash or a hang, so the program gets no longer than the script took.
    trial = run(replace(job, time_limit=min(job.time_limit, 3 * tested.seconds + 10)) if all(scripted) else job)
    metrics = {**Script.NO_FIGURES, **trial.measurement.metrics, **tested.measurement.metrics}
    trial = replace(
        trial, measurement=replace(trial.measurement, metrics=metrics), seconds=trial.seconds + tested.seconds
    )
    return replace(trial, error=None, stopped=None) if all(scripted) else trial


def as_far_as(trial: Trial) -> Stop:
    """Side A does the work that side B had done or begun when it was stopped."""
    return Stop(executions=int(trial.measurement["executions"]) + 1 if trial.stopped else 0)


def _problem(trial: Trial) -> str | None:
    return OUT_OF_TIME if trial.stopped is Stopped.TIME else trial.error
