"""The only way in which a candidate is accepted: by cuts, edits, lifting, scaling, polish and confirmation alike."""

import logging
import math
import statistics
from dataclasses import dataclass, replace
from enum import Enum

from oracles.builtin import parts_of
from oracles.gauges.base import GROWTH
from oracles.reading import MOST, Reading
from reducer.program import knob
from reducer.program.evidence import Evidence
from reducer.program.place import PROGRAM_FILE
from reducer.program.program import Program
from reducer.search.bar import Bar, Scale
from reducer.search.noise import Decision, Noise, decide
from reducer.search.runs import Bench, Run
from reducer.trials.trial import Job

log = logging.getLogger(__name__)

# What a step keeps over a noisy threshold, so that the result can be confirmed.
LEAST_MARGIN = 1.2
# A stall of the machine may double one timing.
BEYOND_LUCK = LEAST_MARGIN / MOST


@dataclass(frozen=True)
class Proof:
    """How sure the door must be."""

    risk: float
    least_runs: int
    most_runs: int
    presumed: bool = False
    """It holds unless it is shown not to."""
    first_repeat: int = 0
    alone: bool = False
    """No other trial runs beside it."""


# A wrong step is undone later, so it may be cheap. A wrong repro is handed over.
STEP = Proof(risk=0.15, least_runs=1, most_runs=3)
HARMLESS = replace(STEP, presumed=True)
ALONE = replace(STEP, first_repeat=STEP.most_runs, alone=True)
AUDIT = replace(ALONE, presumed=True, first_repeat=2 * STEP.most_runs)
TWO_RUNS = replace(STEP, least_runs=2)
ONE_RUN = Proof(risk=0.5, least_runs=1, most_runs=1)
CONFIRMATION = Proof(risk=0.002, least_runs=2, most_runs=7)


class Ruling(Enum):
    ACCEPTED = "accepted"
    TOO_FAST = "too fast"
    BROKE = "broke"
    OTHER_CAUSE = "another cause"
    LATE = "late"


@dataclass(frozen=True)
class Outcome:
    ruling: Ruling
    run: Run
    lower: Run | None = None
    """At the scale's second size."""
    margin: float = 0.0
    cost: float = 0.0
    """At a scale, only the part that follows the knob."""
    reason: str = ""
    runs: tuple[Run, ...] = ()
    inherits: bool = False
    """Its cost is known to be that of the step before it."""
    scale: Scale | None = None
    """If it was judged at another than the one that was asked for."""

    @property
    def accepted(self) -> bool:
        return self.ruling is Ruling.ACCEPTED

    @property
    def program(self) -> Program:
        return self.run.program


class Door:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.gauge, self.budget = bench, bench.gauge, bench.budget
        self.noise = Noise(self.gauge.noise)
        self.working_cost = min(self.gauge.clear, self.gauge.cause.cost)
        """Where the knob is turned to."""
        self.least_cost = self.working_cost / GROWTH
        """Below this, a cost says more about the machine than about the program."""
        self.is_wary = False
        """Trials that run side by side slow each other, so an edit that barely holds must hold alone too."""

    def test(
        self, program: Program, bar: Bar, proof: Proof = STEP, final: Job | None = None, known: Outcome | None = None
    ) -> Outcome:
        """`final` runs the text that would be handed over, in place of the program's own. `known` is its first run."""
        outcomes: list[Outcome] = []
        while True:
            repeat = proof.first_repeat + len(outcomes)
            job = replace(final or self.job(program, bar, repeat), repeat=repeat, exclusive=bool(final) or proof.alone)
            outcomes.append(known if known and not outcomes else self._once(program, bar, job, bool(final)))
            if outcomes[-1].ruling in (Ruling.BROKE, Ruling.LATE):
                return outcomes[-1]
            logs = [math.log(o.margin / bar.spare) if o.margin > 0 else -math.inf for o in outcomes]
            holds = _holds(logs, proof, self.noise.level_alone(logs) if final else self.noise.level)
            if holds is not None:
                break
        self.noise.learn(logs, alone=job.exclusive)
        middle = sorted(outcomes, key=lambda outcome: outcome.margin)[(len(outcomes) - 1) // 2]
        # The first run is the one that watched the program, so it serves unless it was outvoted.
        shown = outcomes[0] if outcomes[0].accepted and not final else middle
        ruling = Ruling.ACCEPTED if holds else Ruling.TOO_FAST if middle.accepted else middle.ruling
        runs = tuple(outcome.run for outcome in outcomes)
        return replace(middle, ruling=ruling, run=shown.run, lower=shown.lower, runs=runs)

    def test_edit(self, program: Program, bar: Bar) -> Outcome:
        """A ratio asks for no cost as such, so a candidate that is merely too quick to time gets a larger size."""
        outcome, scale = self.test(program, bar), bar.scale
        if outcome.accepted and self.is_wary and outcome.margin < BEYOND_LUCK and not outcome.inherits:
            alone = self.test(program, bar, ALONE)
            return replace(alone, run=outcome.run, lower=outcome.lower) if alone.accepted else alone
        if outcome.accepted and len(outcome.runs) == 1 and outcome.margin < min(BEYOND_LUCK, bar.doubtful_below):
            return self.test(program, bar, TWO_RUNS, known=outcome)
        if self.gauge.absolute or not (scale and program.knob) or bar.least or outcome.ruling is not Ruling.TOO_FAST:
            return outcome
        growth = self.working_cost / max(outcome.run.reading.cost, self.working_cost / GROWTH**2)
        times = int(min(growth ** (1 / scale.exponent), scale.limit / scale.work(outcome.run.reading, scale.value)))
        if times < 2 or outcome.run.reading.cost * growth < self.least_cost:
            return outcome
        larger = replace(scale, value=scale.value * times, lower=scale.lower * times)
        return replace(self.test(knob.turned(program, larger.value), replace(bar, scale=larger)), scale=larger)

    def _once(self, program: Program, bar: Bar, job: Job, final: bool) -> Outcome:
        """The cheapest questions first: a margin can only fall, so one that is lost ends them."""
        bench, scale = self.bench, bar.scale
        run, lower = bench.run_b(program, job, bar, final), None
        cost, floor = run.reading.cost, self.floor(run, bar)
        # Where the cost is that of a module, the same module has the same cost, whatever the noise says.
        inherits = not (job.repeat or bar.least) and bool(bar.module) and run.reading.module == bar.module
        speed = {"it is too fast": cost / floor if floor and not inherits else math.inf}
        cause = self._of_cause(run, bar) | ({"it costs more than before": bar.most / cost} if cost > bar.most else {})

        def in_doubt() -> bool:
            return not (run.problem or self._is_refuted(min((*speed.values(), *cause.values())) / bar.spare))

        if (final or in_doubt()) and not (run := bench.with_a(run, job, final)).problem:
            speed |= self._of_oracle(run, bar, final)
            slide = self.gauge.oracle.slide(self.gauge.original, run.sides)
            slide = slide or self.gauge.drift(bar.marks, run.reading.marks, bar.by_one_edit)
            cause |= self._of_cause(run, bar) if self.gauge.reads_both else {}
            cause |= {slide: 0.0} if slide else {}
        if scale and program.knob and in_doubt():
            smaller = knob.turned(program, scale.lower)
            lower = bench.run_b(smaller, replace(job, source=smaller.source), bar)
            works = scale.work(lower.reading, scale.lower), scale.work(run.reading, scale.value)
            highest = self.gauge.highest_size({scale.lower: lower.reading, scale.value: run.reading})
            reach = replace(scale, ceiling=min(scale.ceiling, highest)).within_reach(*works)
            floor = self.floor(run, replace(bar, scale=reach))
            cost, margin = _following(run, lower, works[0] / works[1], floor, bar.spare)
            inherits &= lower.reading.module == bar.lower_module
            # No number of repeats tells a slope under that much overhead. The steps that have shed it will.
            is_drowned = bar.sheds_overhead and run.reading.cost - cost > self.working_cost
            is_excused = inherits or is_drowned and not self._is_refuted(margin)
            cause["its cost does not follow the size"] = math.inf if is_excused else margin
        if problem := run.problem or lower and lower.problem or job.alone and _outside_reads(run, job):
            return Outcome(Ruling.LATE if self.budget.spent else Ruling.BROKE, run, reason=problem)
        reason, margin = min((speed | cause).items(), key=lambda item: item[1])
        ruling = Ruling.ACCEPTED if margin >= 1 else Ruling.TOO_FAST if reason in speed else Ruling.OTHER_CAUSE
        return Outcome(ruling, run, lower, margin, cost, reason, inherits=inherits)

    def _is_refuted(self, margin: float) -> bool:
        return margin <= 0 or decide([math.log(margin)], self.noise.level, STEP.risk) is Decision.NO

    def floor(self, run: Run, bar: Bar) -> float:
        """Intensity: the least cost that the culprit must have for its work."""
        gauge, scale, floor = self.gauge, bar.scale, max(bar.least, self.least_cost)
        if scale and scale.goal:
            return max(floor, scale.goal / scale.projected(1.0, scale.work(run.reading, scale.value)))
        if gauge.absolute and not scale:
            return max(floor, min(gauge.cause.cost, gauge.cost_for(1.0)) / GROWTH)
        return floor

    def _of_cause(self, run: Run, bar: Bar) -> dict[str, float]:
        """Hot spots, and the device. A share that suffices is not asked to have any to spare."""
        margins = {
            f"it lost the hot spot: {name}": kept
            for cause in (Reading(breakdowns=bar.breakdowns), self.gauge.cause)
            for name, kept in run.reading.keeps(cause).items()
            if kept < 1
        }
        was, now = self.gauge.original.b.platform, run.sides.b.platform
        return margins | ({"it runs on another kind of device": 0.0} if was and now not in ("", was) else {})

    def _of_oracle(self, run: Run, bar: Bar, final: bool) -> dict[str, float]:
        """Each part of the oracle, but for a threshold on the cost while that is scaled down."""
        gauge, margins = self.gauge, {}
        for part in parts_of(gauge.oracle):
            if not (part is gauge.lead and gauge.absolute and bar.scale):
                verdict = part.judge(run.sides)
                # A program that barely meets the oracle cannot be asked for more than it has.
                asked = 1.0 if final else max(1.0, min(LEAST_MARGIN, math.sqrt(part.judge(gauge.original).margin)))
                margins[f"`{part}` does not hold"] = (
                    verdict.margin / asked if verdict.noisy else math.inf if verdict.holds else 0.0
                )
        return margins

    def runs(self, program: Program, bar: Bar) -> bool:
        """Without an error, at the cheapest size. That accepts nothing: it only spares tests that would crash."""
        program = knob.turned(program, bar.scale.lower) if bar.scale and program.knob else program
        return not self.bench.run_b(program, self.job(program, bar)).problem

    def job(self, program: Program, bar: Bar, repeat: int = 0) -> Job:
        met = self.least_cost if bar.scale or not self.gauge.absolute else self.gauge.cost_for(1.0)
        if bar.scale and not program.knob:
            met = max(met, bar.scale.goal / GROWTH)  # a cost that growth can pay for
        return self.bench.job(program, bar, met, repeat)

    def evidence(self, outcome: Outcome, bar: Bar) -> Evidence:
        """May run trials, if those of the outcome did not watch the program."""
        program, gauge, culprit = outcome.program, self.gauge, outcome.run.reading.culprit

        def watched(run: Run) -> Evidence:
            if not run.watched:
                run = self.bench.run_b(run.program, replace(self.job(run.program, bar), observe=True))
            return Evidence(program, run.trial.observations)

        own = [i for i, (file, _) in enumerate(culprit.stack) if file == PROGRAM_FILE and gauge.follows_a_culprit]
        return replace(
            watched(outcome.run),
            culprit=replace(culprit, stack=[culprit.stack[i] for i in own], columns=[culprit.columns[i] for i in own]),
            timed=program.timed,
            focus=gauge.focus,
            repeats_matter=gauge.repeats_matter,
            cut_short=gauge.endless and bool(outcome.run.trial.stopped),
            lower=watched(outcome.lower) if outcome.lower else None,
            lower_value=knob.value_of(outcome.lower.program) if outcome.lower else 0,
        )


def _holds(logs: list[float], proof: Proof, noise: float) -> bool | None:
    """None asks for another run."""
    decision, may_go_on = decide(logs, noise, proof.risk), len(logs) < proof.most_runs
    if decision is Decision.YES and len(logs) >= proof.least_runs:
        return True
    if decision is Decision.NO:
        # What is presumed to hold is not refuted by one run, nor by two that disagree.
        is_unanimous = len(logs) > 1 and max(logs) < 0 or logs[-1] == -math.inf or not noise
        return None if proof.presumed and may_go_on and not is_unanimous else False
    if len(logs) > proof.least_runs > 1 and min(logs) < 0:
        # Then only the median can still prove it, and more runs like these would not.
        at_best = decide([statistics.median_low(logs)] * proof.most_runs, noise, proof.risk)
        may_go_on &= at_best is Decision.YES
    # So many runs that all hold are no luck either.
    decisive = min(logs) if proof.least_runs > 1 else statistics.median_low(logs)
    return None if may_go_on else proof.presumed or decisive >= 0


def _following(run: Run, lower: Run, share_of_work: float, floor: float, spare: float) -> tuple[float, float]:
    """The cost without its overhead, from the slope between the two sizes, and its margin over the floor."""
    if share_of_work >= 1:
        return 0.0, 0.0
    # Where the knob moves little of the work, the slope would be mostly noise.
    moved, (high, low) = max(1 - share_of_work, 1 / GROWTH), (run.reading.cost, lower.reading.cost)
    # A difference is far noisier than its terms, so the margin is that of all the cost, over the least that would do.
    return min(high, max(0.0, high - low) / moved), spare * high / (low + spare * floor * moved)


def _outside_reads(run: Run, job: Job) -> str | None:
    details = run.trial.details
    files = [] if job.data else details.get("reads", [])
    variables = [f"${name}" for name in details.get("variables", [])]
    return next((f"it reads {name}" for name in (*files, *variables)), None)


def log_outcome(what: str, outcome: Outcome) -> None:
    figures = f"{outcome.program.size.tokens} tokens, cost {outcome.cost:.3g}, margin {min(outcome.margin, 99):.2f}"
    reason = "" if outcome.accepted else outcome.reason.strip().rpartition("\n")[2][:150]
    seconds = f"{len(outcome.runs) or 1} x {outcome.run.trial.seconds:.2f} s"
    log.debug("%s %s: %s, %s %s", outcome.ruling.value.upper(), what[:100], figures, seconds, reason)
