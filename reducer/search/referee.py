"""Decides whether a candidate is still slow, with as few trials as the noise allows."""

import logging
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, replace

from oracles import Computation, Measurement, Oracle, Sides, guards
from oracles.builtin import Script, SideRatio, Threshold, lead_of, parts_of
from oracles.measurement import COMPILE_METRICS, METRICS
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.trials.trial import PROGRAM_FILE, Job, Stop, Trial

log = logging.getLogger(__name__)

# Margins over the bar. One measurement settles those outside these; a trial that shared the machine must be clearer.
CLEARLY_SLOW, CLEARLY_SLOW_SHARED, CLEARLY_FAST, CLEARLY_FAST_SHARED_RATIO = 1.5, 2.0, 0.85, 0.6
MAX_MEASUREMENTS = 3
# Repeating a trial this long costs more than undoing a lucky step would.
LONG_TRIAL = 2.5
# What the search keeps in hand over the oracle's threshold, so that the result can be confirmed.
SPARE, RATIO_SPARE, MEMORY_SPARE = 1.25, 1.45, 1.1
UNREACHABLE = 1e18
REHEARSED_SHARE = 0.12
# Of the original's cost, at equal size.
LEAST_WORTH = 0.2
# Seconds of run time after which a program that would go on for hours has shown its ratio.
LONG_ENOUGH_TO_COMPARE = Stop(met=30.0, enough=30.0)


@dataclass(frozen=True)
class Bar:
    """What a candidate must show at the present scale."""

    floor: float = 0.0
    """The least cost."""
    relative: bool = False
    """The floor stands in for the oracle's own threshold, which holds only at full size."""
    ceiling: float = math.inf
    """A cost beyond this need not be measured to its end."""
    seconds: float = 600.0
    must_finish: bool = False
    leniency: float = 1.0
    """Above 1 for edits that cannot change the cost, so that noise does not refuse them."""


@dataclass(frozen=True)
class Outcome:
    program: Program
    trial: Trial
    """Side B's."""
    sides: Sides
    margin: float = 0.0
    cost: float = 0.0
    problem: str | None = None
    """Why it does not count, whatever its figures."""
    overhead: float | None = None
    """The part of the cost that does not follow the knob, where that has been measured."""

    @property
    def passes(self) -> bool:
        return self.problem is None and self.margin >= 1

    @property
    def broke(self) -> bool:
        return self.trial.error is not None


class Referee:
    def __init__(self, run: Callable[[Job], Trial], oracle: Oracle, original: Sides, endless: bool = False) -> None:
        """`endless` says that the original was stopped before its end."""
        self.run, self.oracle, self.original, self.endless = run, oracle, original, endless
        self.lead, self.needs = lead_of(oracle), oracle.needs
        self.absolute = isinstance(self.lead, Threshold)
        metric = self.lead.metric if self.lead else ""
        self.one_culprit = metric in original.b.metrics and guards.has_one_culprit(original.b, metric)
        self.exact_cost = self.absolute and (metric == "compiles" or metric == "peak_memory" and self.one_culprit)

    def full_size_bar(self, outcome: Outcome | None, seconds: float) -> Bar:
        """For a program whose driving size is not known."""
        lead = self.lead
        if lead is None:
            return Bar(seconds=seconds)
        original = self.cost(self.original)
        if not self.absolute:
            return Bar(min(guards.noise_floor(lead.metric) * 1.5, original / 3), seconds=seconds)
        idle = self.original.b["idle_memory"] if lead.metric == "peak_memory" else 0.0
        needed = (lead.threshold - idle) * (1.0 if lead.metric == "compiles" else SPARE)
        # The culprit alone may be under the threshold. Growth can make up for that, if a size turns up that drives it.
        floor = max(min(needed, 0.7 * original), LEAST_WORTH * original)
        if outcome and outcome.cost > needed:
            floor = max(floor, needed + (lead.metric == "compiles"))
        return Bar(
            floor,
            relative=True,
            ceiling=max(1.3 * floor, 4.0) if lead.metric != "compiles" else math.inf,
            seconds=seconds,
        )

    def test(self, program: Program, bar: Bar, incumbent: Outcome | None = None) -> Outcome:
        outcomes = [self.measure(program, bar, replace(self.search_job(program, bar), exclusive=False))]
        while len(outcomes) < MAX_MEASUREMENTS and self._in_doubt(outcomes, bar, incumbent):
            outcomes.append(self.measure(program, bar, self.search_job(program, bar, repeat=len(outcomes))))
        return _middle([outcome for outcome in outcomes if not outcome.trial.shared] or outcomes)

    def rehearse(self, program: Program, bar: Bar, incumbent: Outcome) -> bool:
        """Whether a candidate gets as far as the culprit, and that begins to be slow. It costs a fraction of a test."""
        name, start = self.culprit(incumbent.sides.b).name, REHEARSED_SHARE * bar.floor
        job = replace(self.search_job(program, bar), observe=False, stop=Stop(start, None, start, True, name))
        return self.run(job).stopped == "enough"

    def can_rehearse(self, incumbent: Outcome) -> bool:
        return self.absolute and self.one_culprit and self.needs.focus.endswith("_time") and incumbent.cost > LONG_TRIAL

    def audit(self, program: Program, bar: Bar) -> Outcome:
        """From new measurements alone, so that the luck which got a step accepted plays no part."""
        repeats = range(MAX_MEASUREMENTS, 2 * MAX_MEASUREMENTS)
        outcomes: list[Outcome] = []
        for repeat in repeats:
            outcomes.append(self.measure(program, bar, self.search_job(program, bar, repeat)))
            votes_needed = 1 if outcomes[0].trial.seconds > LONG_TRIAL else 2
            if sum(outcome.margin >= 0.9 for outcome in outcomes) >= votes_needed:
                break
        return _middle(outcomes)

    def search_job(self, program: Program, bar: Bar, repeat: int = 0) -> Job:
        return Job(
            program.source,
            calls=program.timed,
            # Watching slows plain Python, which only wall time would notice.
            observe=not repeat and not (self.lead and self.lead.metric == "wall_time"),
            hlo=self.needs.hlo,
            reuse_compiles=not repeat and self.needs.focus in (*COMPILE_METRICS, "compiles") and not self.needs.hlo,
            stop=self._stop(program, bar),
            repeat=repeat,
            time_limit=bar.seconds,
        )

    def _stop(self, program: Program, bar: Bar) -> Stop:
        lead, focus = self.lead, self.needs.focus
        if isinstance(lead, SideRatio) and focus == "run_time":
            return LONG_ENOUGH_TO_COMPARE
        if not isinstance(lead, Threshold) or len(parts_of(self.oracle)) > 1:
            return Stop(grace=0.1) if self.needs.calls and not bar.must_finish else Stop()
        grace = None if bar.must_finish else 1.0
        if focus == "peak_memory":
            return Stop(lead.threshold, grace, UNREACHABLE) if self.endless else Stop()
        ceiling = 2 * lead.threshold if self.endless and focus == "compiles" else bar.ceiling
        if ceiling == math.inf:
            return Stop()
        name = self.original.b.culprit(focus).name
        culprit_only = self.one_culprit and focus in (*COMPILE_METRICS, "compiles")
        met = max(bar.floor, lead.threshold) if focus == "compiles" else bar.floor
        return Stop(met, grace, ceiling, culprit_only, name if f"def {name}(" in program.source else "")

    def measure(self, program: Program, bar: Bar, job: Job) -> Outcome:
        """One trial on each side that matters."""
        trial = run_with_script(self.run, job, self.oracle)
        sides = Sides(self.in_oracles_names(trial.measurement, program))
        outcome = Outcome(program, trial, sides)
        if problem := trial.error or _cut_short(trial):
            return replace(outcome, problem=problem)
        outcome = replace(outcome, cost=self.cost(sides))
        if self.needs.two_sides:
            if isinstance(self.lead, SideRatio) and bar.leniency * outcome.cost < bar.floor * CLEARLY_FAST:
                return replace(outcome, margin=bar.leniency * outcome.cost / bar.floor)
            other = self.run(replace(job, side="a", observe=False, lift=False, stop=as_far_as(trial)))
            if problem := other.error or _cut_short(other):
                return replace(outcome, problem=f"on side A: {problem}")
            sides = replace(sides, a=self.in_oracles_names(other.measurement, program))
            outcome = replace(outcome, sides=sides, trial=replace(trial, shared=trial.shared or other.shared))
        return replace(outcome, margin=self.margin(sides, bar), problem=self.oracle.slide(self.original, sides))

    def in_oracles_names(self, measurement: Measurement, program: Program) -> Measurement:
        names = dict(zip(program.timed, self.needs.calls, strict=True))
        return replace(measurement, calls={names[name]: call for name, call in measurement.calls.items()})

    def culprit(self, measurement: Measurement) -> Computation:
        if self.one_culprit:
            return guards.counterpart(self.original.b, measurement, self.needs.focus)
        return measurement.culprit(self.needs.focus)

    def cost(self, sides: Sides) -> float:
        return self.lead.cost(sides, self.original) if self.lead else 0.0

    def margin(self, sides: Sides, bar: Bar) -> float:
        parts = [part for part in parts_of(self.oracle) if not (part is self.lead and bar.relative)]
        margins = [self._with_spare(part, sides) for part in parts]
        return bar.leniency * min([*margins, self.cost(sides) / bar.floor if bar.floor else math.inf])

    def _with_spare(self, part: Oracle, sides: Sides) -> float:
        verdict = part.judge(sides)
        if not verdict.noisy:
            return math.inf if verdict.holds else 0.0
        wanted = (
            RATIO_SPARE if not isinstance(part, Threshold) else MEMORY_SPARE if part.metric == "peak_memory" else SPARE
        )
        # A program that barely meets the oracle cannot be asked for more than it has.
        return verdict.margin / max(1.0, min(wanted, part.judge(self.original).margin ** 0.6))

    def _in_doubt(self, outcomes: list[Outcome], bar: Bar, incumbent: Outcome | None) -> bool:
        last = outcomes[-1]
        if (
            last.problem
            or last.trial.stopped == "enough"
            or self.exact_cost
            and bar.relative
            and len(parts_of(self.oracle)) == 1
        ):
            return False
        if len(outcomes) > 1:
            return 0.9 <= last.margin < 1.1 or last.margin >= 1 > outcomes[0].margin and last.margin < 1.3
        if last.trial.seconds > LONG_TRIAL and (last.margin >= 1.1 or not last.trial.shared):
            return False
        if incumbent and last.margin >= 1 and self.same_module(last, incumbent):
            return False
        fast = CLEARLY_FAST_SHARED_RATIO if last.trial.shared and not self.absolute else CLEARLY_FAST
        return fast <= last.margin < (CLEARLY_SLOW_SHARED if last.trial.shared and self.absolute else CLEARLY_SLOW)

    def same_module(self, one: Outcome, other: Outcome) -> bool:
        ours, theirs = (self.culprit(outcome.sides.b).fingerprint for outcome in (one, other))
        return bool(ours) and ours == theirs and not self.needs.calls

    def evidence(self, outcome: Outcome, bar: Bar) -> Evidence:
        program, trial = outcome.program, outcome.trial
        if not trial.observations:
            trial = self.run(replace(self.search_job(program, bar), observe=True))
        culprit = self.culprit(trial.measurement)
        own = [i for i, (file, _) in enumerate(culprit.stack) if file == PROGRAM_FILE and self.lead]
        culprit = replace(culprit, stack=[culprit.stack[i] for i in own], columns=[culprit.columns[i] for i in own])
        return Evidence(program, trial.observations, culprit, program.timed, self.needs.focus)


def log_outcome(what: str, outcome: Outcome) -> None:
    figures = f"{outcome.program.size.tokens} tokens, cost {outcome.cost:.3g}, margin {min(outcome.margin, 99):.2f}"
    problem = (outcome.problem or "").strip().rpartition("\n")[2][:150]
    verdict = "PASS" if outcome.passes else "fail"
    log.debug("%s %s: %s, %.2f s %s", verdict, what[:100], figures, outcome.trial.seconds, problem)


def run_with_script(run: Callable[[Job], Trial], job: Job, oracle: Oracle, judged_later: bool = False) -> Trial:
    """Runs the oracle's `--test` script first, if it has one, and the program only if that is worth it."""
    scripted = [isinstance(part, Script) for part in parts_of(oracle)]
    if not any(scripted):
        return run(job)
    tested = run(
        Job(job.source, test_script=True, repeat=job.repeat, time_limit=job.time_limit, exclusive=job.exclusive)
    )
    if tested.measurement["test_status"] != 0 and not judged_later:
        return replace(tested, error="the test script says that it is not interesting")
    trial = run(replace(job, time_limit=min(job.time_limit, 3 * tested.seconds + 10)) if all(scripted) else job)
    metrics = {
        **dict.fromkeys((*METRICS, "idle_memory"), 0.0),
        **trial.measurement.metrics,
        **tested.measurement.metrics,
    }
    trial = replace(
        trial, measurement=replace(trial.measurement, metrics=metrics), seconds=trial.seconds + tested.seconds
    )
    # A script may well be looking for a crash or a hang.
    return replace(trial, error=None, stopped=None) if all(scripted) else trial


def as_far_as(trial: Trial) -> Stop:
    """Side A does the work that side B had done or begun when it was stopped."""
    return Stop(executions=int(trial.measurement["executions"]) + 1 if trial.stopped else 0)


def _cut_short(trial: Trial) -> str | None:
    return "it did not end in time" if trial.stopped == "time" else None


def _middle(outcomes: list[Outcome]) -> Outcome:
    """The lower one of two, since noise mostly adds time."""
    failed = next((outcome for outcome in outcomes if outcome.problem), None)
    margin = statistics.median_low(outcome.margin for outcome in outcomes)
    return failed or next(outcome for outcome in outcomes if outcome.margin == margin)
