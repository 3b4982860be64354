"""Large guesses at another shape for the program. Each is one candidate, which may be longer than the step before."""

import math
from dataclasses import replace

from oracles.reading import MOST
from reducer.editing.offers import edits_of, surviving
from reducer.passes import FREEZES, hoisting
from reducer.program.apply import apply
from reducer.program.edit import compatible
from reducer.program.joining import joined
from reducer.program.program import Program
from reducer.search.bar import Scale
from reducer.search.door import HARMLESS, Outcome, log_outcome
from reducer.search.scaling import MAX_TURNS
from reducer.search.trail import Trail


def hoist(trail: Trail, room: Scale | None) -> bool:
    """Takes the innermost frame of the culprit's stack that will do as the whole program."""
    program, evidence, bar = trail.program, trail.evidence(), replace(trail.step.bar, spare=1.0)
    in_library = hoisting.call_in_library(program, evidence)
    # No line of the program is left in that, so there is no place to follow, nor a rival for it.
    if in_library and trail.offer("the library's own call", in_library, replace(bar, place=None)).accepted:
        trail.state.notes["stand_in"] = "a library's jitted function"
        return True
    # Options are written down in the same step, since what parsed them is gone.
    settings = edits_of(program, evidence, FREEZES[0])
    for edit in edits_of(program, evidence, [hoisting.hoist_frames])[:MAX_TURNS]:
        candidate = apply(program, compatible([edit, *settings]), evidence.pins)
        if candidate and trail.offer(edit.kind, candidate, replace(bar, scale=bar.scale or room)).accepted:
            return True
    return False


class Joiner:
    """Modules stay modules until they are seen to do the same as one. Each edit may remove what stood in the way."""

    def __init__(self, trail: Trail) -> None:
        self.trail = trail
        self._tried: Program | None = None

    def is_due(self) -> bool:
        weight_when_tried = self._tried.size.weight if self._tried else math.inf
        return bool(self.trail.program.modules) and self.trail.program.size.weight < MOST * weight_when_tried

    def join(self) -> bool:
        trail, program = self.trail, self.trail.program
        if not program.modules or program == self._tried:
            return False
        self._tried, before = program, trail.outcome()
        with surviving("joining"):
            after = trail.door.test(joined(program), replace(trail.step.bar, spare=1.0), HARMLESS)
            log_outcome("joined", after)
            if after.accepted and does_the_same(before, after):
                trail.accept(after)
        return not trail.program.modules


def does_the_same(before: Outcome, after: Outcome) -> bool:
    """As far as both ran, they print and compile the same."""
    old, new = before.run.trial, after.run.trial
    shorter, longer = sorted((old.measurement.stdout, new.measurement.stdout), key=len)
    compiled = [(run.reading.culprit.inlined, run.reading.culprit.dimensions) for run in (before.run, after.run)]
    return (
        longer.startswith(shorter) if old.stopped or new.stopped else longer == shorter and compiled[0] == compiled[1]
    )
