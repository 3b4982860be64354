"""The stages of one route, in order. docs/architecture.md says why they are these."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from oracles.gauges.base import LONG_ENOUGH
from reducer.claim import checks
from reducer.claim.candidate import SPARE, Candidate, Seen, Step
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import CONFIRMATION, HARMLESS, ONE_RUN
from reducer.claim.scale import Scale
from reducer.editing.offers import surviving
from reducer.passes import FREEZES, PASSES, TRIMS
from reducer.passes.sizes import shrink_numbers
from reducer.program.place import Place
from reducer.program.program import Program
from reducer.program.size import TINY
from reducer.search.loop import DeltaDebugger
from reducer.search.text import TextSpace
from reducer.search.trail import EXTRA_SECONDS, SLOWER_TRIAL, Trail, last_holding
from reducer.stages.calibration import with_room_to_grow
from reducer.stages.closing import FRESH_RUNS, USUAL_RUNS, Choices, Closer, Repro
from reducer.stages.confirming import Refusal
from reducer.stages.cutting import Joiner, cut, hoist, reveal_a_size, take_a_shortcut
from reducer.stages.lifting import Lifter, Traceable
from reducer.stages.scaling import Scaler
from reducer.trials.trial import Job

ON_THE_GRAPH = "reducing the graph"
TOO_LATE = Refusal("the budget ended")
# What polishing, renaming and laying out take, apart from their trials.
CLOSING_SECONDS_PER_TOKEN = 2.5e-4
# Of the time that is left, for a stage that may lead nowhere: lifting, looking for a knob, or a second try.
STAGE_SHARE = 0.5
# Of all the time, at most this share is kept back for polishing.
RESERVE_SHARE = 0.25
# A first repro is made once the search has taken so many times as long as that will.
CLOSING_PAYS = 4.0


class Given(NamedTuple):
    programs: Callable[[], Iterable[Program]]
    """The user's code as one file, in one form or several. The first that is slow begins the source route."""
    as_written: str
    """The source that was first measured."""
    original: Traceable | None
    """None if it may not be lifted."""

    @classmethod
    def of(cls, program: Program, original: Job | None = None) -> "Given":
        return cls(lambda: [program], original.source if original else program.source, original)


class NotReproduced(Exception):
    """The program, written as one file, is not slow as the original was."""


class NotAbnormal(NotReproduced):
    """It is as slow, but the finding's contrast does not show a second time."""


class NotInTime(NotReproduced):
    """The budget ended before that was known."""


class Reduction:
    def __init__(self, trail: Trail, choices: Choices, run_seconds: float, start_up: float = 0.0) -> None:
        self.trail, self.choices, self.run_seconds, self.budget = trail, choices, run_seconds, trail.budget
        self.closer = Closer(trail, choices, start_up)
        self.scaler = Scaler(trail)
        self.lifter = Lifter(trail)
        self._joiner = Joiner(trail)
        self.patience = math.inf
        """When refuted edits stop getting a second chance."""
        self.on_repro: Callable[[Repro], None] = lambda repro: None
        self.repro: Repro | None = None
        """The best that has been confirmed."""
        self.refusal = Refusal("")
        """Why the last step that was not confirmed was not."""
        self._confirmed: Program | None = None
        self._took_a_shortcut = False
        self._started, self._time, self._weight_when_closed = self.budget.now(), self.budget.left, math.inf

    def start(self, given: Given, lifting: bool) -> bool:
        """Takes the first step of a route, unless the trail has some. Whether it has now."""
        if not self.trail.state.steps:
            (self._lift if lifting else self._observe)(given)
        return bool(self.trail.state.steps)

    def resume(self) -> None:
        """Steps that an earlier release or another finding led to need not show this claim."""
        trail = self.trail
        if trail.state.steps and len(trail.program.timed) != len(trail.gauge.oracle.needs.calls):
            trail.clear()  # two forms of a program may be reduced as a pair in one run, and not in another
        if trail.state.steps and trail.ruling().answer is Answer.ANOTHER_BUG:
            trail.state.finished_stages = []
            if not (trail.go_back_to("resumed", _as_it_is, first=0) or self.budget.spent):
                trail.clear()

    def take_over(self, other: "Reduction") -> None:
        """Goes on from another route's confirmed repro."""
        assert other.repro is not None
        state = self.trail.state
        state.finished_stages, state.notes = other.trail.state.finished_stages, other.trail.state.notes
        self.trail.adopt(other.trail)
        self.repro, self._confirmed = other.repro, other._confirmed
        self.on_repro(other.repro)

    def for_the_other_route(self) -> "Reduction":
        """It saves nothing, and is closed only if it may win."""
        other = Reduction(self.trail.branch(0), self.choices, self.run_seconds, self.closer.start_up)
        other.patience, other._weight_when_closed = self.patience, 0
        return other

    @property
    def is_done(self) -> bool:
        return self._stages().keys() <= set(self.trail.state.finished_stages)

    def _stages(self) -> dict[str, Callable[[], None]]:
        if self.trail.step.lifted_from:
            first = {ON_THE_GRAPH: self._reduce_graph}
        else:
            first = {
                "cutting on evidence": self._trim,
                "finding the size that drives it": self._find_knob,
                "freezing inputs": self._freeze,
            }
        return first | {"reducing": self._reduce, "shrinking sizes": self._shrink_sizes}

    def go_on(self) -> None:
        """A route that turns out to lead nowhere leaves the trail empty."""
        trail = self.trail
        self._try_a_shortcut()
        for name, stage in self._stages().items():
            if name not in trail.state.finished_stages and self._has_time():
                trail.progress.stage(name)
                with self.budget.bounding_analysis():
                    stage()
                    if not trail.state.steps:
                        return
                    if not self.budget.spent:
                        trail.state.finished_stages.append(name)
                        trail.on_change(trail)
                if name not in trail.state.finished_stages:
                    return  # its trials or its analysis did not fit in what is left

    def finish(self) -> Repro | None:
        """Makes a repro of the last step. If that fails, goes back to one that holds, and on from there."""
        trail = self.trail
        while not self._is_confirmed() and not self._close():
            if not self._search_back():
                break
            if self.repro is None and not self._close():
                continue
            if not self.budget.spent:
                trail.progress.stage("reducing")
                with self.budget.share(STAGE_SHARE), self.budget.bounding_analysis():
                    self._reduce()
        return self.repro

    def _is_confirmed(self) -> bool:
        """A step that only spells the confirmed one shorter is not worth fresh runs at full size."""
        return self._confirmed is not None and self._confirmed.size.differs_only_in_length(self.trail.program.size)

    def _the_program(self, given: Given) -> Step:
        """What the first step is compared with."""
        gauge = self.trail.gauge
        place = Place.of(gauge.cause.culprit, gauge.cause.rivals_among(gauge.original.b.computations))
        # A trial that is stopped early cannot show that the rest still runs, so only long ones are.
        is_short = self.run_seconds < 2 * LONG_ENOUGH and not gauge.endless
        seconds = SLOWER_TRIAL * (self.run_seconds + EXTRA_SECONDS)
        return Step(Program(given.as_written), seen=Seen(place, seconds=seconds, finishes=is_short))

    def _lift(self, given: Given) -> None:
        """The trace route's first step."""
        trail, gauge, problem = self.trail, self.trail.gauge, TOO_LATE.reason
        if given.original is None:
            return
        trail.progress.stage("lifting")
        can_grow = gauge.absolute and trail.claim.may_grow
        scale = with_room_to_grow(trail.claim, bool(gauge.cause.work), gauge.calls_per_trace) if can_grow else None
        with self.budget.share(STAGE_SHARE), self.budget.bounding_analysis():
            problem = self._write_out(given.original, self._the_program(given), scale)
            if not problem:
                with surviving("lifting"):
                    self.lifter.scaler.find_knob()
        trail.state.notes |= {"kept_library": problem} if problem else {}

    def _write_out(self, original: Traceable, start: Step, scale: Scale | None) -> str:
        with surviving("lifting"):
            return self.lifter.lift(original, start, scale)
        return "its trace could not be written out"

    def _reduce_graph(self) -> None:
        with surviving("graph"):
            self.lifter.reduce()
        if not self._insist_on_a_knob() and not self.budget.spent:
            self.trail.clear()
            self.trail.state.notes["kept_library"] = "its computation, written in plain JAX, is not slow enough"

    def _observe(self, given: Given) -> None:
        """The source route's first step."""
        self.trail.progress.stage("observing")
        with self.budget.bounding_analysis():
            ruling = self._offer_as_one_file(given)
            if not (self.trail.state.steps or self.budget.spent):
                raise (NotAbnormal if checks.keeps_the_gap in ruling.failed else NotReproduced)(ruling.reason)
        if not self.trail.state.steps:
            raise NotInTime

    def _offer_as_one_file(self, given: Given) -> Ruling:
        trail, start = self.trail, self._the_program(given)
        can_grow = bool(trail.gauge.noise and self._room())
        for program in given.programs():
            ruling = trail.offer("as one file", Candidate(program, start, None, ONE_RUN if can_grow else HARMLESS))
            if can_grow and ruling.margin < SPARE:
                # So near the threshold, noise would refuse every edit. It counts on growth until a knob is found.
                growing = Candidate(program, start, with_room_to_grow(trail.claim), HARMLESS)
                ruling = trail.offer("as one file, with room to grow", growing)
            if trail.state.steps or self.budget.spent:
                break
        return ruling

    def _room(self) -> Scale | None:
        """For a cut that leaves only a part of the cost, for which more rounds may make up."""
        claim, gauge = self.trail.claim, self.trail.gauge
        can_grow = gauge.absolute and (gauge.noise or gauge.repeats_matter) and claim.may_grow
        return with_room_to_grow(claim, counted=bool(gauge.cause.work)) if can_grow else None

    def _has_time(self) -> bool:
        """The last steps may have made trials cheaper, and with them what must be kept back."""
        self._keep_reserve()
        return not self.budget.spent

    def _keep_reserve(self) -> None:
        """Polishing is dear only while trials are, and then the time is better spent on making them cheap."""
        program = self.trail.program
        needed = self.closer.seconds_needed(self.trail.ruling(), bool(program.knob))
        analysing = CLOSING_SECONDS_PER_TOKEN * program.size.tokens
        reserve = max(needed.confirming, min(needed.in_all + analysing, RESERVE_SHARE * self._time))
        # Where not even the fewest runs fit, the time goes to the search, which may make them shorter.
        fewest = needed.confirming * CONFIRMATION.least_runs / (FRESH_RUNS if program.knob else USUAL_RUNS)
        is_in_vain = self.repro is None and fewest > self._started + self._time - self.budget.now()
        self.budget.reserve = 0.0 if is_in_vain else reserve

    def _try_a_shortcut(self) -> None:
        """A shortcut is far quicker to confirm than the program, so it may use the time that is kept for that."""
        trail = self.trail
        is_unedited = trail.program == trail.state.steps[0].program
        if is_unedited and not (trail.step.lifted_from or trail.state.finished_stages):
            with self.budget.closing(), self.budget.bounding_analysis():
                self._took_a_shortcut = take_a_shortcut(trail, self._room())
                if self._took_a_shortcut:
                    self._find_knob()

    def _trim(self) -> None:
        trail = self.trail
        if not self._took_a_shortcut and trail.gauge.repeats_matter and hoist(trail, self._room()):
            self._find_knob()  # the count of its loop, which makes all that follows cheap
        for passes in TRIMS:
            cut(trail, passes)
        self._joiner.join()
        reveal_a_size(trail)

    def _find_knob(self) -> None:
        if self.scaler.needs_a_knob():
            with self.budget.share(STAGE_SHARE):
                self.scaler.find_knob()

    def _freeze(self) -> None:
        for passes in FREEZES:
            cut(self.trail, passes)
        self._joiner.join()
        self._insist_on_a_knob()

    def _insist_on_a_knob(self) -> bool:
        """The last edits may have brought one to light. Without one, it takes a step that meets the oracle as it is."""
        trail = self.trail
        if not trail.program.knob:
            if trail.step.scale:
                self.scaler.screener.forget_old_looks()
            self._find_knob()
        if trail.program.knob or not trail.step.scale:
            return True
        return bool(
            trail.go_back_to("with no room to grow", lambda step: _as_it_is(replace(step, scale=None)), first=0)
        )

    def _reduce(self) -> None:
        trail, scaler = self.trail, self.scaler
        debugger = DeltaDebugger(trail, TextSpace(trail, PASSES), trail.state.beliefs, self.patience)

        def has_other_work() -> bool:
            self._keep_reserve()
            return scaler.has_work() or self._joiner.is_due() or self._is_time_to_close()

        while self._has_time():
            if scaler.has_work():
                with self.budget.share(STAGE_SHARE):
                    scaler.work()
            elif self._joiner.is_due():
                self._joiner.join()
            elif self._is_time_to_close():
                if not self._close() and self._search_back():
                    self._close()
                trail.progress.stage("reducing")
            elif debugger.run(interrupt=has_other_work):
                if self._joiner.join():
                    continue
                if trail.program.knob:
                    return
                # Trials were cheap enough without one, but growth may pay for more code.
                scaler.find_knob()
                if not trail.program.knob:
                    return

    def _is_time_to_close(self) -> bool:
        """A first repro is made once that adds little to the time spent, or half of the time is gone."""
        reserve, size = self.budget.reserve, self.trail.program.size
        if self.repro or self._reads_outside() or 2 * size.weight > self._weight_when_closed:
            return False
        if size.tokens < TINY:
            return False  # few edits are left, and after them it would be confirmed all over again
        return (
            self.budget.now() - self._started > min(CLOSING_PAYS * reserve, self.budget.left)
            and self.budget.left > reserve
        )

    def _reads_outside(self) -> bool:
        details = self.trail.ruling().run.trial.details
        return bool(details.get("reads") and not self.choices.data or details.get("variables"))

    def _close(self) -> bool:
        length, self._weight_when_closed = len(self.trail.state.steps), self.trail.program.size.weight
        found: Repro | Refusal = TOO_LATE
        with self.budget.closing(), self.budget.bounding_analysis():
            found = self.closer.close(length)
        if isinstance(found, Refusal):
            self.refusal = found
            return False
        self._confirmed = self.trail.program
        if self.repro is None or found.step.program.size <= self.repro.step.program.size:
            self.repro = found
            self.on_repro(found)
        return True

    def _search_back(self) -> bool:
        """Whether it found an earlier step to go on from. No step does without what the last one still reads."""
        trail, steps = self.trail, self.trail.state.steps
        with self.budget.closing(), self.budget.bounding_analysis():
            if len(steps) == 1 or self.budget.spent or self._reads_outside():
                return False
            trail.progress.stage("searching back")
            # Small trials tell which steps counted on a size that does not run.
            if self.scaler.stay_below(self.refusal.ceiling):
                return True
            first = next((index for index, step in enumerate(steps[:-1]) if step.program == self._confirmed), 0)
            good = last_holding(len(steps) - 2, lambda index: self.closer.survives_scaling_up(index + 1), first)
            if not self.budget.spent:
                trail.rewind(good + 1)
                return True
        return False

    def _shrink_sizes(self) -> None:
        """Only sizes that do not matter: the cost must stay."""
        trail, revision = self.trail, self.trail.state.revision
        space, least_cost = TextSpace(trail, [shrink_numbers], tidies=False), trail.ruling().cost / SPARE**2
        DeltaDebugger(trail, space, trail.state.beliefs, self.patience, least_cost).run()
        if trail.state.revision != revision:
            self._reduce()


def _as_it_is(step: Step) -> Candidate:
    return Candidate(step.program, step, step.scale, HARMLESS)
