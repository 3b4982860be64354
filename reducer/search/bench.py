"""Makes the trials that the judge asks for."""

import logging
from collections.abc import Callable
from dataclasses import replace

from oracles import Measurement, Sides
from oracles.gauges.base import anywhere
from oracles.reading import AtPlace
from reducer.claim import checks
from reducer.claim.candidate import Candidate
from reducer.claim.claim import Claim
from reducer.claim.judge import Need, Ruling, judge
from reducer.claim.noise import Noise
from reducer.claim.runs import Part, Round, Run
from reducer.program import knob
from reducer.program.evidence import Evidence
from reducer.program.place import PROGRAM_FILE
from reducer.program.program import Program
from reducer.search.budget import Budget
from reducer.search.jobs import job_for, with_the_study
from reducer.trials.companions import as_far_as, run_with_script
from reducer.trials.plain import TOO_HIGH, as_plain, may_be_inflated
from reducer.trials.trial import Inquiry, Job, Stopped, Trial

log = logging.getLogger(__name__)

# One turn of the knob makes a candidate that is too quick to time at most this many times as costly.
LARGER = 16
OUT_OF_TIME = "it did not end in time"
NOT_TIMED_PLAINLY = "it could not be timed as plain python runs it"


class Bench:
    def __init__(
        self, run: Callable[[Job], Trial], claim: Claim, budget: Budget, inquiry: Inquiry | None = None
    ) -> None:
        """`inquiry` is how trials are studied, which a claim with a mechanism needs."""
        self._run, self.claim, self.gauge, self.budget, self.inquiry = run, claim, claim.gauge, budget, inquiry
        self.noise = Noise.guessed(claim.gauge.noise)
        self._repeats_alone: list[tuple[float, ...]] = []

    def with_claim(self, claim: Claim) -> "Bench":
        return Bench(self._run, claim, self.budget, self.inquiry)

    def test(self, what: str, candidate: Candidate) -> Ruling:
        return self.note(what, self.ruling_on(candidate))

    def ruling_on(self, candidate: Candidate) -> Ruling:
        """Changes nothing, so workers may call it. The search's own thread then hands the ruling to `note`."""
        noise, rounds = self._noise_alone() if candidate.final else self.noise, list[Round]()
        while isinstance(answer := judge(self.claim, candidate, rounds, noise), Need):
            rounds[answer.round : answer.round + 1] = [self._with(answer, candidate, rounds)]
        return answer

    def ruling_where_it_shows(self, candidate: Candidate, turns: int = 1) -> Ruling:
        """Where the size may grow freely, a candidate that is merely too quick to time makes way for a larger one."""
        ruling, scale, claim = self.ruling_on(candidate), candidate.scale, self.claim
        may_grow = turns and claim.may_grow_freely and candidate.program.knob and not candidate.least_cost
        is_only_quick = checks.is_slow_enough in ruling.failed and checks.keeps_the_culprit not in ruling.failed
        if not (scale and may_grow and is_only_quick and (cost := ruling.run.reading.cost)):
            return ruling
        # The knob may be the side of a cube.
        buffers = max([1, *(each.input_bytes + each["peak_memory"] for each in ruling.run.sides.b.computations)])
        most = (claim.spare_bytes / buffers) ** (1 / 3)
        times = int(min(most, min(claim.working_cost / cost, LARGER) ** (1 / scale.exponent)))
        if times < 2 or cost * LARGER**turns < claim.least_cost:
            return ruling
        larger = replace(scale, value=scale.value * times, lower=scale.lower * times)
        candidate = replace(candidate, program=knob.turned(candidate.program, larger.value), scale=larger)
        return self.ruling_where_it_shows(candidate, turns - 1)

    def note(self, what: str, ruling: Ruling) -> Ruling:
        self.noise = self.noise.after(ruling.repeats)
        if ruling.candidate.final or ruling.candidate.proof.is_afresh:
            self._repeats_alone.append(ruling.repeats)
        figures = f"{ruling.program.size.tokens} tokens, cost {ruling.cost:.3g}, margin {min(ruling.margin, 99):.2f}"
        rounds = f"{len(ruling.rounds)} x {ruling.run.trial.seconds:.2f} s"
        why = " ".join([*(check.__name__ for check in ruling.failed), ruling.reason.strip().rpartition("\n")[2][:150]])
        log.debug("%s %s: %s, %s %s", ruling.answer.value.upper(), what[:100], figures, rounds, why)
        return ruling

    def _noise_alone(self) -> Noise:
        """Of runs that have the machine to themselves. Crowded trials give only the first guess."""
        noise = Noise.guessed(self.noise.level)
        for repeats in self._repeats_alone:
            noise = noise.after(repeats)
        return noise

    def _with(self, need: Need, candidate: Candidate, rounds: list[Round]) -> Round:
        job, at_place = job_for(self.claim, candidate, need.round), candidate.at_place
        if need.part is Part.SIDE_B and self.claim.sought and not candidate.final:
            run = self._studied(candidate, job)
            return Round(run, studied=run)
        if need.part is Part.SIDE_B:
            return Round(self.run_b(candidate.program, job, at_place))
        round = rounds[need.round]
        if need.part is Part.SIDE_A:
            return replace(round, run=self.with_a(round.run, replace(job, source=candidate.text_a)))
        if need.part is Part.STUDY:
            return replace(round, studied=self._studied(candidate, replace(job, time_limit=2 * job.time_limit)))
        assert candidate.scale
        lower = knob.turned(candidate.program, candidate.scale.lower)
        return replace(round, lower=self.run_b(lower, replace(job, source=lower.source), at_place))

    def _studied(self, candidate: Candidate, job: Job) -> Run:
        assert self.inquiry
        run = self.run_b(
            candidate.program, with_the_study(self.claim, candidate, job, self.inquiry), candidate.at_place
        )
        report = run.trial.details.get("investigation", {})
        for line in report.get("log", ()):
            log.debug("%s", line)
        # A study that the budget cut short has not shown that the anomaly is gone.
        is_late = self.budget.spent and not report.get("is_complete", True)
        return replace(run, problem=OUT_OF_TIME, is_late=True) if is_late else run

    def is_runnable(self, candidate: Candidate) -> bool:
        """Without an error, at the cheapest size. That accepts nothing: it only spares tests that would crash."""
        if candidate.scale and candidate.program.knob:
            candidate = replace(candidate, program=knob.turned(candidate.program, candidate.scale.lower))
        return not self.run_b(candidate.program, job_for(self.claim, candidate)).problem

    def run_b(self, program: Program, job: Job, at_place: AtPlace = anywhere) -> Run:
        trial = self._as_its_reader_runs_it(run_with_script(self.attempt, job, self.gauge.oracle), job)
        sides = Sides(self.in_oracles_names(trial.measurement, program))
        if problem := _problem(trial) or self.gauge.problem(sides.b) or _outside_reads(trial, job):
            return Run(program, trial, sides, problem=problem, is_late=self.budget.spent)
        return Run(program, trial, sides, self.gauge.read(sides, at_place), watched=job.observe)

    def with_a(self, run: Run, job: Job) -> Run:
        if run.problem or not self.gauge.oracle.needs.two_sides:
            return run
        job = replace(job, side="a", observe=False, lift=False, stop=as_far_as(run.trial))
        other = self._as_its_reader_runs_it(self.attempt(job), job)
        if problem := _problem(other):
            return replace(run, problem=f"on side A: {problem}", is_late=self.budget.spent)
        sides = replace(run.sides, a=self.in_oracles_names(other.measurement, run.program))
        return replace(run, sides=sides, reading=self.gauge.read(sides) if self.gauge.reads_both else run.reading)

    def needs_a_plain_run(self, trial: Trial) -> bool:
        """Watching adds to the wall time. The search can bear that, but a repro must be slow without it."""
        needs = self.gauge.oracle.needs
        return not trial.error and "wall_time" in (needs.focus, *needs.reads) and may_be_inflated(trial.measurement)

    def _as_its_reader_runs_it(self, trial: Trial, job: Job) -> Trial:
        if not (job.fresh and not job.inquiry and self.needs_a_plain_run(trial)):
            return trial
        trial = as_plain(trial, job, self.gauge.oracle.needs.focus, self.attempt)
        return replace(trial, error=NOT_TIMED_PLAINLY) if TOO_HIGH in trial.details.get("warnings", ()) else trial

    def in_oracles_names(self, measurement: Measurement, program: Program) -> Measurement:
        names = dict(zip(program.timed, self.gauge.oracle.needs.calls, strict=True))
        return replace(measurement, calls={names[name]: call for name, call in measurement.calls.items()})

    def attempt(self, job: Job) -> Trial:
        """In the time that is left."""
        return self._run(replace(job, time_limit=max(0.0, min(job.time_limit, self.budget.left))))

    def evidence(self, candidate: Candidate, round: Round) -> Evidence:
        """May run trials, if those of the round did not watch the program."""
        program, gauge, culprit = candidate.program, self.gauge, round.run.reading.culprit

        def watched(run: Run) -> Evidence:
            if not run.watched:
                job = job_for(self.claim, replace(candidate, program=run.program))
                run = self.run_b(run.program, replace(job, observe=True))
            return Evidence(program, run.trial.observations)

        own = [i for i, (file, _) in enumerate(culprit.stack) if file == PROGRAM_FILE and gauge.follows_a_culprit]
        return replace(
            watched(round.run),
            culprit=replace(culprit, stack=[culprit.stack[i] for i in own], columns=[culprit.columns[i] for i in own]),
            timed=program.timed,
            focus=gauge.focus,
            repeats_matter=gauge.repeats_matter,
            cut_short=gauge.endless and bool(round.run.trial.stopped),
            lower=watched(round.lower) if round.lower else None,
            lower_value=knob.value_of(round.lower.program) if round.lower else 0,
        )


def _problem(trial: Trial) -> str | None:
    return OUT_OF_TIME if trial.stopped is Stopped.TIME else trial.error


def _outside_reads(trial: Trial, job: Job) -> str | None:
    """A repro must run on any machine."""
    files = [] if job.data else trial.details.get("reads", [])
    variables = [f"${name}" for name in trial.details.get("variables", [])]
    return next((f"it reads {name}" for name in (*files, *variables) if job.alone), None)
