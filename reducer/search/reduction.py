"""The stages of a reduction, in order. docs/architecture.md says why they are these."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from oracles.gauges.base import GROWTH, LONG_ENOUGH
from oracles.reading import MOST
from reducer.passes import FREEZES, PASSES, REVEALING, TRIMS
from reducer.passes.offers import all_offers
from reducer.passes.sizes import shrink_numbers
from reducer.program.apply import apply
from reducer.program.place import Place
from reducer.program.program import Program
from reducer.search.bar import Bar
from reducer.search.calibration import with_room_to_grow
from reducer.search.closing import Choices, Closer, Repro
from reducer.search.delta import SUSPICIOUS_RUN, DeltaDebugger, cut, take_most
from reducer.search.door import HARMLESS, ONE_RUN, Outcome, log_outcome
from reducer.search.lifting import lift
from reducer.search.scaling import MAX_TURNS, Scaler
from reducer.search.trail import EXTRA_SECONDS, SPARE, Step, Trail, last_holding


class NotReproduced(Exception):
    """The program, joined into one file, is not slow as the original was."""


class Reduction:
    def __init__(self, trail: Trail, choices: Choices, run_seconds: float, start_up: float = 0.0) -> None:
        self.trail, self.choices, self.run_seconds, self.budget = trail, choices, run_seconds, trail.budget
        self.closer = Closer(trail, choices, start_up)
        self.scaler = Scaler(trail, choices.may_grow)
        self.patience = math.inf
        """When refuted edits stop getting a second chance."""
        self.on_repro: Callable[[Repro], None] = lambda repro: None
        self.repro: Repro | None = None
        """The best that has been confirmed."""
        self.problem = ""
        self.cut_short = False
        """The budget ended the search."""
        self._confirmed_step: Step | None = None
        self._started, self._time, self._weight_when_closed = self.budget.now(), self.budget.left, math.inf

    def search(self, program: Program, as_written: str = "") -> None:
        """Goes on from wherever the trail's state has got to. `as_written` is the source that was first measured."""
        trail, state = self.trail, self.trail.state
        stages: dict[str, Callable[[], None]] = {
            "cutting on evidence": self._trim,
            "finding the size that drives it": self._find_knob,
            "freezing inputs": self._freeze,
            "reducing": partial(self._reduce, self.scaler, patient=False),
            "lifting out of libraries": self._lift,
            "shrinking sizes": self._shrink_sizes,
        }
        if not state.steps:
            trail.progress.stage("observing")
            self._observe(program, as_written or program.source)
        for name, stage in stages.items():
            self._keep_reserve()
            if name not in state.finished_stages and not self.budget.spent:
                if stage != self._lift or trail.program.libraries:
                    trail.progress.stage(name)
                    stage()
                if not self.budget.spent:
                    state.finished_stages.append(name)
                    trail.on_change(trail)
        self.cut_short = not stages.keys() <= set(state.finished_stages)

    def finish(self) -> Repro | None:
        """Makes a repro of the last step. If that fails, goes back to one that holds, and on from there."""
        trail = self.trail
        while self._confirmed_step is not trail.step and not self._close():
            if not self._search_back():
                break
            if not self.budget.spent:
                trail.progress.stage("reducing")
                # Half, so that there is time to go back once more.
                with self.budget.share(MOST):
                    self._reduce(self.scaler)
        return self.repro

    def _observe(self, program: Program, as_written: str) -> None:
        # A trial that is stopped early cannot show that the rest still runs, so only long ones are.
        door = self.trail.door
        is_short = self.run_seconds < 2 * LONG_ENOUGH and not door.gauge.endless
        place = Place.of(door.gauge.cause.culprit, door.gauge.original.b.computations)
        bar = Bar(None, place, as_written, seconds=GROWTH * (self.run_seconds + EXTRA_SECONDS), finishes=is_short)
        can_grow = door.gauge.absolute and door.noise.level and self.choices.may_grow
        outcome = self.trail.offer("as one file", program, bar, ONE_RUN if can_grow else HARMLESS)
        if can_grow and outcome.margin < SPARE:
            # So near the threshold, noise would refuse every edit. It counts on growth until a knob is found.
            bar = replace(bar, scale=with_room_to_grow(door.gauge))
            outcome = self.trail.offer("as one file, with room to grow", program, bar, HARMLESS)
        if not self.trail.state.steps:
            raise NotReproduced(outcome.reason)

    def _keep_reserve(self) -> None:
        """Polishing is dear only while trials are, and then the time is better spent on making them cheap."""
        needed = self.closer.seconds_needed(self.trail.outcome(), bool(self.trail.program.knob))
        self.budget.reserve = max(needed.confirming, min(needed.in_all, self._time / GROWTH))

    def _trim(self) -> None:
        trail = self.trail
        for passes in TRIMS:
            cut(trail, passes)
        program, evidence = trail.program, trail.evidence()
        guesses = sorted(all_offers(program, evidence, REVEALING), key=lambda offer: (-offer.gain, -offer.edit.odds))
        for offer in guesses[:MAX_TURNS]:
            if take_most(trail, [offer.edit], partial(apply, program, pinned=evidence.pins)):
                break

    def _find_knob(self) -> None:
        if self.scaler.needs_a_knob():
            with self.budget.share(MOST):
                self.scaler.find_knob()

    def _freeze(self) -> None:
        """That may bring a knob to light. If there is still none, the oracle must hold as it is."""
        trail = self.trail
        for passes in FREEZES:
            cut(trail, passes)
        if not trail.program.knob:
            self._find_knob()
        if trail.step.bar.scale and not trail.program.knob:
            trail.go_back_to(self._at_full_size, first=0)

    def _at_full_size(self, step: Step) -> tuple[Outcome, Bar]:
        outcome = self.trail.door.test(step.program, replace(step.bar, scale=None, spare=1.0), HARMLESS)
        log_outcome("with no room to grow", outcome)
        return outcome, Bar()

    def _reduce(self, scaler: Scaler, patient: bool = True) -> None:
        """Without patience, it gives way to lifting once editing the user's source seems not to remove a library."""
        trail = scaler.trail
        debugger = DeltaDebugger(trail, PASSES, self.patience)

        def stalled() -> bool:
            return not patient and bool(trail.program.libraries) and debugger.failures > 2 * SUSPICIOUS_RUN

        def has_other_work() -> bool:
            if trail is self.trail:
                self._keep_reserve()
            return stalled() or scaler.has_work() or trail is self.trail and self._is_time_to_close()

        while not (self.budget.spent or stalled()):
            if scaler.has_work():
                with self.budget.share(MOST):
                    scaler.work()
            elif trail is self.trail and self._is_time_to_close():
                if not self._close():
                    self._search_back()
                trail.progress.stage("reducing")
            elif debugger.run(interrupt=has_other_work):
                if trail.program.knob:
                    return
                # Trials were cheap enough without one, but growth may pay for more code.
                scaler.find_knob()
                if not trail.program.knob:
                    return

    def _is_time_to_close(self) -> bool:
        """A first repro is made once that adds little to the time spent, or half of the time is gone."""
        reserve = self.budget.reserve
        if self.repro or self._reads_outside() or self.trail.program.size.weight > MOST * self._weight_when_closed:
            return False
        return (
            self.budget.now() - self._started > min(GROWTH * reserve, self.budget.left) and self.budget.left > reserve
        )

    def _reads_outside(self) -> bool:
        details = self.trail.outcome().run.trial.details
        return bool(details.get("reads") and not self.choices.data or details.get("variables"))

    def _close(self) -> bool:
        length, self._weight_when_closed = len(self.trail.state.steps), self.trail.program.size.weight
        with self.budget.closing():
            found = self.closer.close(length)
        if isinstance(found, str):
            self.problem = found
            return False
        self._confirmed_step = self.trail.step
        if self.repro is None or found.step.program.size <= self.repro.step.program.size:
            self.repro = found
            self.on_repro(found)
        return True

    def _search_back(self) -> bool:
        """Whether it found an earlier step to go on from. No step does without what the last one still reads."""
        trail, steps = self.trail, self.trail.state.steps
        with self.budget.closing():
            if len(steps) == 1 or self.budget.spent or self._reads_outside():
                return False
            trail.progress.stage("searching back")
            first = next((index for index, step in enumerate(steps[:-1]) if step is self._confirmed_step), 0)
            good = last_holding(len(steps) - 2, lambda index: self.closer.survives_scaling_up(index + 1), first)
            if self.budget.spent:
                return False
        trail.rewind(good + 1)
        return True

    def _lift(self) -> None:
        """Writes the culprit's jaxpr out as plain JAX and reduces that. It stays only if it ends smaller."""
        trail = self.trail
        with self.budget.share(MOST):
            branch = trail.branch(len(trail.state.steps))
            scaler = Scaler(branch, self.choices.may_grow)
            if not (problem := lift(scaler)):
                self._reduce(scaler)
        if not problem and branch.program.size < trail.program.size:
            trail.adopt(branch)
        else:
            trail.state.notes["kept_library"] = problem or "its computation, written in plain JAX, stayed longer"
        trail.progress.stage("reducing")
        self._reduce(self.scaler)

    def _shrink_sizes(self) -> None:
        """Only sizes that do not matter: the cost must stay."""
        trail, revision = self.trail, self.trail.state.revision
        DeltaDebugger(trail, [shrink_numbers], self.patience, least=trail.outcome().cost / SPARE**2, tidy=False).run()
        if trail.state.revision != revision:
            self._reduce(self.scaler)
