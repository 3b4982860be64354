"""The stages of a reduction, in order. docs/architecture.md says why they are these."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from oracles.measurement import COMPILE_METRICS
from reducer.passes import CUTS, PASSES, REVEALING, anonymize, lifting, polish, repetition, timing
from reducer.passes.offers import all_offers, cuts
from reducer.passes.sizes import shrink_numbers
from reducer.program.apply import apply
from reducer.program.edit import Edit, compatible, splice
from reducer.program.program import Program
from reducer.search.confirm import WANTED_MARGIN, Confirmed, Confirmer
from reducer.search.delta import DeltaDebugger, take_most
from reducer.search.referee import log_outcome
from reducer.search.scaling import Scaler
from reducer.search.trail import Step, Trail, last_holding
from reducer.trials.trial import Stop

TRIALS_PER_CUT, TRIALS_PER_RENAMING = 9, 60
ROUNDING_LENIENCY, RENAMING_LENIENCY = 1.2, 2.0
# With a library still imported, this many failures in a row mean that editing the user's source will not remove it.
STALL = 30
# Lifted code is spared the tracing of the library, and a rolled loop shares its weights. Growth pays for both.
LIFTING_LENIENCY = 1.6
FINISHING_ATTEMPTS = 3
QUICK_CALL = 1e-3


@dataclass(frozen=True)
class Choices:
    may_grow: bool = True
    keep_names: bool = False
    deny: frozenset[str] = frozenset()
    data: tuple[str, ...] = ()
    """Files that the repro may bring along if it cannot do without them."""


@dataclass(frozen=True)
class Repro:
    confirmed: Confirmed
    step: Step
    """The same program at the search's scale."""
    trial_seconds: float
    """What a trial takes there."""
    renames: dict[str, str]
    history: list[Program]


class NotReproduced(Exception):
    """The program, joined into one file, is not slow as the original was."""


class Reduction:
    def __init__(self, trail: Trail, choices: Choices, run_seconds: float) -> None:
        self.trail, self.choices, self.run_seconds = trail, choices, run_seconds
        self.scaler = Scaler(trail, choices.may_grow)
        self.problem = ""

    def search(self, program: Program) -> None:
        """Goes on from wherever the trail's state has got to."""
        stages: dict[str, Callable[[], None]] = {
            "observing": partial(self._observe, program),
            "cutting on evidence": self._cut,
            "reducing": self._reduce,
            "lifting out of libraries": self._lift,
            "shrinking sizes": self._shrink_sizes,
        }
        state = self.trail.state
        for name, stage in stages.items():
            if name not in state.finished_stages and not (state.steps and self.trail.out_of_time):
                if stage != self._lift or self.trail.program.libraries:
                    self.trail.progress.stage(name)
                    stage()
                state.finished_stages.append(name)
                self.trail.save()

    def _observe(self, program: Program) -> None:
        trail = self.trail
        bar = trail.referee.full_size_bar(None, 3 * self.run_seconds + 20)
        outcome = trail.referee.test(program, bar)
        if not outcome.passes:
            outcome = trail.referee.audit(program, bar)
        if outcome.problem or outcome.margin < 0.7:
            raise NotReproduced(outcome.problem or "it is no longer slow")
        trail.push(Step(program, bar), outcome)

    def _cut(self) -> None:
        trail = self.trail
        for passes in CUTS:
            if not trail.out_of_time:
                program, evidence = trail.program, trail.evidence
                edits = cuts(program, evidence, passes)
                take_most(trail, edits, partial(apply, program, pinned=evidence.pins), TRIALS_PER_CUT)

        program, evidence = trail.program, trail.evidence
        guesses = all_offers(program, evidence, REVEALING) if evidence.focus in COMPILE_METRICS else []
        for offer in sorted(guesses, key=lambda offer: (-offer.gain, -offer.edit.odds))[: TRIALS_PER_CUT // 2]:
            if trail.out_of_time or take_most(trail, [offer.edit], partial(apply, program, pinned=evidence.pins), 1):
                break

    def _reduce(self, patient: bool = False) -> None:
        trail, debugger = self.trail, DeltaDebugger(self.trail, PASSES)

        def stalled() -> bool:
            return not patient and bool(trail.program.libraries) and debugger.failures > STALL

        while not (trail.out_of_time or stalled()):
            if self.scaler.has_work():
                self.scaler.work()
            elif debugger.run(interrupt=lambda: stalled() or self.scaler.has_work()):
                return

    def _lift(self) -> None:
        """Writes the culprit's jaxpr out as plain JAX, and reduces that."""
        trail, referee = self.trail, self.trail.referee
        self.scaler.show_repetition()
        step, worth = trail.step, self.scaler.worth()
        to_the_end = Stop(culprit=referee.culprit(trail.outcome.sides.b).name)
        job = replace(referee.search_job(step.program, step.bar), lift=True, observe=False, stop=to_the_end)
        lifted = referee.run(job).details.get("lifted", {"problem": "the program did not get as far as its culprit"})
        problem = lifted.get("problem", "")
        for program in lifting.programs(lifted, step.program):
            bar = replace(step.bar, seconds=max(step.bar.seconds, 60))
            if step.scale and referee.absolute:
                bar = replace(bar, leniency=LIFTING_LENIENCY)
            outcome = referee.test(program, bar)
            log_outcome("lifted", outcome)
            if outcome.passes:
                trail.push(replace(step, program=program, bar=bar, scale=None), outcome)
                rolls = cuts(program, trail.evidence, [repetition.roll_repeats])
                take_most(trail, rolls, partial(apply, program, pinned=trail.evidence.pins), TRIALS_PER_CUT)
                self.scaler.carry_over(step.scale, worth)
                trail.state.notes["lifted"] = ", ".join(sorted(set(step.program.libraries.values())))
                break
            problem = "its computation, written in plain JAX, " + (
                "fails" if outcome.broke else "does not show the slowdown"
            )
        else:
            trail.state.notes["kept_library"] = problem
        trail.progress.stage("reducing")
        self._reduce(patient=True)

    def _shrink_sizes(self) -> None:
        """Only sizes that do not matter: the cost must stay."""
        trail, step = self.trail, self.trail.step
        knob = step.scale.knob if step.scale else None
        bar = replace(step.bar, floor=max(step.bar.floor, 0.7 * trail.outcome.cost))
        revision = trail.state.revision
        DeltaDebugger(trail, [partial(shrink_numbers, spared=knob)], bar, tidy=False).run()
        if trail.state.revision != revision:
            self._reduce(patient=True)

    def finish(self) -> Repro | None:
        """Polishes and confirms the last step.

        If that does not hold at full size, the search goes back to the latest step that does, and on from there.
        """
        trail = self.trail
        for attempts_left in reversed(range(FINISHING_ATTEMPTS)):
            if repro := self._finish(touch_up=True):
                return repro
            trail.progress.stage("searching back")
            steps = trail.state.steps
            good = last_holding(len(steps) - 1, self._holds_at_full_size)
            if good == len(steps) - 1:
                break
            trail.state.beliefs.ban([steps[good + 1].program.source, *steps[good + 1].edits])
            trail.rewind(good + 1)
            if attempts_left:
                trail.progress.stage("reducing")
                self._reduce(patient=True)
        return self._finish(touch_up=False)

    def _ready_to_scale(self, length: int) -> Trail:
        """A trail of its own, so that a checkpoint never holds a half-polished program."""
        trail = self.trail.branch(self.trail.state.steps[:length])
        referee, outcome = trail.referee, trail.outcome
        unscaled = trail.step.scale is None and referee.absolute and not outcome.problem
        if unscaled and not outcome.trial.stopped and referee.oracle.judge(outcome.sides).margin < WANTED_MARGIN:
            Scaler(trail, self.choices.may_grow).find_knob()
        return trail

    def _confirmer(self, present: Callable[[Program, int | None], str]) -> Confirmer:
        return Confirmer(self.trail.referee, present, 6 * self.run_seconds + 60, self.scaler.growth)

    def _holds_at_full_size(self, index: int) -> bool:
        trail, confirmer = self._ready_to_scale(index + 1), self._confirmer(lambda program, value: program.source)
        confirmer.rehearsing = True
        return bool(confirmer.at_full_size(trail.program, trail.step.scale, trail.outcome.cost))

    def _finish(self, touch_up: bool) -> Repro | None:
        self.trail.progress.stage("polishing")
        trail = self._ready_to_scale(len(self.trail.state.steps))
        if trail.outcome.problem:
            return None
        if touch_up:
            self._touch_up(trail)
        renames = {} if self.choices.keep_names else self._rename(trail)
        trail.progress.stage("confirming")
        step, referee, outcome = trail.step, trail.referee, trail.outcome
        on_device = referee.original.b.platform not in ("", "cpu")
        quick = outcome.cost < QUICK_CALL
        present = partial(
            timing.present, oracle=referee.oracle, evidence=trail.evidence, quick=quick, on_device=on_device
        )
        confirmer = self._confirmer(present)
        for confirmer.data in dict.fromkeys(((), self.choices.data)):
            if confirmed := confirmer.at_full_size(step.program, step.scale, outcome.cost):
                return Repro(confirmed, step, outcome.trial.seconds, renames, [s.program for s in trail.state.steps])
        self.problem = confirmer.problem
        return None

    def _touch_up(self, trail: Trail) -> None:
        program = trail.program
        take_most(trail, compatible(polish.share_repeats(program, trail.evidence)), partial(_spliced, program), 4)
        if self.choices.keep_names:
            return
        program, scale = trail.program, trail.step.scale
        rounded = list(anonymize.round_constants(program, scale.knob if scale else None))
        take_most(trail, rounded, partial(_spliced, program), TRIALS_PER_CUT, ROUNDING_LENIENCY)

    def _rename(self, trail: Trail) -> dict[str, str]:
        """Returns the new names."""
        program = trail.program
        renames = anonymize.renames(program, trail.evidence, self.choices.deny)

        def renamed(edits: list[Edit]) -> Program:
            names = {old: new for old, (new, edit) in renames.items() if edit in edits}
            return replace(_spliced(program, edits), timed=tuple(names.get(name, name) for name in program.timed))

        edits = compatible(edit for _, edit in renames.values())
        taken = take_most(trail, edits, renamed, TRIALS_PER_RENAMING, RENAMING_LENIENCY)
        return {old: new for old, (new, edit) in renames.items() if edit in taken}


def _spliced(program: Program, edits: list[Edit]) -> Program:
    return program.with_source(splice(program.source, (change for edit in edits for change in edit.changes)))
