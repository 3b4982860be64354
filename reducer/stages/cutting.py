"""The source route's large guesses. Each is one candidate, which may be longer than the step before."""

import math
from collections.abc import Iterable
from functools import partial

from reducer.claim.judge import Ruling
from reducer.claim.noise import HARMLESS
from reducer.claim.scale import Scale
from reducer.editing.offers import all_offers, cuts, edits_of, surviving
from reducer.passes import FREEZES, REVEALING, Pass, hoisting
from reducer.passes.shortcuts import shortcuts
from reducer.program.apply import apply
from reducer.program.edit import compatible
from reducer.program.joining import joined
from reducer.program.program import Program
from reducer.search.halving import take_most
from reducer.search.trail import Trail

# Of each kind of guess, so many are tried.
GUESSES = 4


def take_a_shortcut(trail: Trail, room: Scale | None) -> bool:
    """Some findings say all that a repro needs, so it is written from them and not searched for."""
    finding, step = trail.claim.finding, trail.step
    if not (finding and trail.claim.sought):
        return False
    with surviving("shortcuts"):
        for program in shortcuts(finding, trail.program, trail.evidence()):
            candidate = trail.candidate(program, before=step.with_no_place(), scale=step.scale or room)
            if trail.offer("a shortcut", candidate).accepted:
                trail.state.notes |= {"stand_in": "a library's jitted function"} if finding.library else {}
                # The lines that are not the user's stand for the finding's.
                written = _lines(program) - _lines(step.program)
                trail.state.origins |= dict.fromkeys(sorted(written), (finding.place.file, finding.place.number))
                return True
    return False


def _lines(program: Program) -> set[str]:
    return {line.strip() for line in program.source.splitlines()}


def hoist(trail: Trail, room: Scale | None) -> bool:
    """Takes the innermost frame of the culprit's stack that will do as the whole program."""
    program, evidence, scale = trail.program, trail.evidence(), trail.step.scale or room
    # Options are written down in the same step, since what parsed them is gone.
    settings = edits_of(program, evidence, FREEZES[0])
    for edit in edits_of(program, evidence, [hoisting.hoist_frames])[:GUESSES]:
        hoisted = apply(program, compatible([edit, *settings]), evidence.pins)
        if hoisted and trail.offer(edit.kind, trail.candidate(hoisted, scale=scale)).accepted:
            return True
    return False


def cut(trail: Trail, passes: Iterable[Pass]) -> None:
    """Makes all of the passes' edits at once, or as many as hold."""
    program, evidence = trail.program, trail.evidence()
    take_most(trail, cuts(program, evidence, passes), partial(apply, program, pinned=evidence.pins))


def reveal_a_size(trail: Trail) -> None:
    """One that the program does not spell out, such as the depth of a nest of derivatives."""
    program, evidence = trail.program, trail.evidence()
    guesses = sorted(all_offers(program, evidence, REVEALING), key=lambda offer: (-offer.gain, -offer.odds))
    for offer in guesses[:GUESSES]:
        if take_most(trail, [offer.edit], partial(apply, program, pinned=evidence.pins)):
            break


class Joiner:
    """Modules stay modules until they are seen to do the same as one. Each edit may remove what stood in the way."""

    def __init__(self, trail: Trail) -> None:
        self.trail = trail
        self._tried: Program | None = None

    def is_due(self) -> bool:
        """The program has halved since the last try."""
        weight_when_tried = self._tried.size.weight if self._tried else math.inf
        return bool(self.trail.program.modules) and 2 * self.trail.program.size.weight < weight_when_tried

    def join(self) -> bool:
        trail, program = self.trail, self.trail.program
        if not program.modules or program == self._tried:
            return False
        self._tried, before = program, trail.ruling()
        with surviving("joining"):
            after = trail.bench.test("joined", trail.candidate(joined(program), proof=HARMLESS))
            if after.accepted and does_the_same(before, after):
                trail.accept(after)
        return not trail.program.modules


def does_the_same(before: Ruling, after: Ruling) -> bool:
    """As far as both ran, they print and compile the same."""
    old, new = before.run.trial, after.run.trial
    shorter, longer = sorted((old.measurement.stdout, new.measurement.stdout), key=len)
    if old.stopped or new.stopped:
        return longer.startswith(shorter)
    compiled = [(run.reading.culprit.inlined, run.reading.culprit.dimensions) for run in (before.run, after.run)]
    return longer == shorter and compiled[0] == compiled[1]
