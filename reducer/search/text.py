"""A program's source as a space, whose edits come from the passes."""

from collections.abc import Iterable, Sequence

from reducer.editing.offers import MAX_TIDY_ROUNDS, is_worth_a_trial, offers, tidied
from reducer.passes import Pass
from reducer.program import knob
from reducer.program.apply import apply
from reducer.program.program import Program
from reducer.search.beliefs import CERTAIN
from reducer.search.space import Offer
from reducer.search.trail import Trail

TIDY = "tidy"


class TextSpace:
    needs_evidence = True

    def __init__(self, trail: Trail, passes: Iterable[Pass], tidies: bool = True) -> None:
        self._trail, self._passes, self._tidies = trail, tuple(passes), tidies
        self._revision, self._offers = -1, list[Offer]()
        self._tidy_rounds = MAX_TIDY_ROUNDS

    def offers(self) -> Sequence[Offer]:
        trail = self._trail
        if self._revision != trail.state.revision:
            found = offers(trail.program, trail.evidence(), self._passes)
            self._offers = [*self._tidying(max((offer.gain for offer in found), default=1)), *found]
            self._revision = trail.state.revision
        return self._offers

    def _tidying(self, best_gain: float) -> list[Offer]:
        """Many rounds of harmless rewrites as one offer, which comes first. After a failure it has fewer rounds."""
        if not self._tidies:
            return []
        program, evidence, beliefs = self._trail.program, self._trail.evidence(), self._trail.state.beliefs
        for last in (offer for offer in self._offers[:1] if offer.kind == TIDY):
            rounds = max(2, self._tidy_rounds // 2) if last.key in beliefs else 2 * self._tidy_rounds
            self._tidy_rounds = min(MAX_TIDY_ROUNDS, rounds)
        tidier = tidied(program, evidence, beliefs, self._tidy_rounds)
        while not keeps_its_handles(tidier, program) and self._tidy_rounds > 1:
            self._tidy_rounds //= 2
            tidier = tidied(program, evidence, beliefs, self._tidy_rounds)
        if not is_worth_a_trial(tidier, program):
            return []
        return [Offer(tidier, f"{TIDY}\0{tidier.source}", TIDY, CERTAIN, 2 * best_gain, {}, (), is_alone=True)]

    def apply(self, batch: Sequence[Offer]) -> Program | None:
        program, evidence = self._trail.program, self._trail.evidence()
        if batch[0].kind == TIDY:
            edited = batch[0].edit
        elif (edited := apply(program, [offer.edit for offer in batch], evidence.pins)) and batch[0].edit.opens:
            edited = tidied(edited, evidence.carried_to(edited), self._trail.state.beliefs)
        return edited if edited and keeps_its_handles(edited, program) else None

    def is_smaller(self, program: Program) -> bool:
        """Whatever the knob is turned to."""
        current = self._trail.program
        return (knob.turned(program, knob.value_of(current)) if program.knob else program).size < current.size


def keeps_its_handles(edited: Program, program: Program) -> bool:
    """The knob, at its value, and the callables that are timed."""
    return knob.value_of(edited) == knob.value_of(program) and all(name in edited.source for name in edited.timed)
