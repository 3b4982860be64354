"""The hunks of a diff as a space, whose edits leave some of them out. It is its own trail."""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from reducer.claim.judge import Answer
from reducer.search.beliefs import CERTAIN, Beliefs
from reducer.search.budget import Budget
from reducer.search.loop import DeltaDebugger
from reducer.search.pool import InTurn, Pool
from reducer.search.space import Offer
from reducer.search.trail import last_holding

H = TypeVar("H", bound=Hashable)
H_contra = TypeVar("H_contra", bound=Hashable, contravariant=True)

# A slowdown is thought to need about this many of the hunks.
EXPECTED_GUILTY = 1.5
# The odds of leaving out one of a group whose hunks need each other, and of a guess at which others do.
LONG_SHOT = 0.2
# With more hunks than this, they are first left out in so many stretches.
MANY, STRETCHES = 32, 8
MOST_TO_PAIR = 6


class IsSlow(Protocol[H_contra]):
    def __call__(self, kept: frozenset[H_contra], surely: bool = False) -> bool | None:
        """With only these hunks applied. None if that does not run."""


@dataclass(frozen=True)
class _Ruling(Generic[H]):
    program: frozenset[H]
    answer: Answer

    @property
    def accepted(self) -> bool:
        return self.answer is Answer.ACCEPTED

    @property
    def has_figures(self) -> bool:
        return self.answer is not Answer.BROKE


class Subsets(Generic[H]):
    needs_evidence = False

    def __init__(
        self, hunks: Sequence[H], is_slow: IsSlow[H], idle: Collection[H] = (), tied: Sequence[frozenset[H]] = ()
    ) -> None:
        """All of them together are slow, and none is fast. `idle` and `tied` are guesses: see `history/hints.py`."""
        self._numbers = {hunk: number for number, hunk in enumerate(hunks)}
        self._is_slow, self._idle, self._tied = is_slow, frozenset(idle), tied
        self._steps, self._undone = [frozenset(hunks)], set[frozenset[H]]()
        self._needed_to_run: set[H] = set()
        self._beliefs, self.revision = Beliefs(), 0
        self.pool: Pool = InTurn()
        self.budget = Budget(self.pool.now)

    @property
    def kept(self) -> list[H]:
        """The smallest slow set so far, in the order of the diff."""
        return sorted(self._steps[-1], key=self._numbers.__getitem__)

    def reduce(self) -> None:
        DeltaDebugger(self, self, self._beliefs).run()

    def offers(self) -> Sequence[Offer]:
        return list({offer.key: offer for offer in self._offers()}.values())

    def _offers(self) -> Iterator[Offer]:
        """Of two that leave out the same hunks, the later counts."""
        kept = self.kept
        groups = [left for group in self._tied if len(left := group & self._steps[-1]) > 1]
        in_a_group = frozenset[H]().union(*groups)
        suspects = len(self._numbers) - len(self._idle) - sum(len(group) - 1 for group in self._tied)
        odds = max(0.5, 1 - EXPECTED_GUILTY / max(1, suspects))
        # Hunks that need each other in a way that no name shows can only go together.
        needed = [hunk for hunk in kept if hunk in self._needed_to_run]
        pairs = itertools.combinations(needed, 2) if len(needed) <= MOST_TO_PAIR else ()
        for together in (*pairs, needed) if len(needed) > 1 else ():
            yield self._offer("guess", together, LONG_SHOT, is_alone=True)
        for hunk in kept:
            yield self._offer("part", [hunk], LONG_SHOT) if hunk in in_a_group else self._offer("hunk", [hunk], odds)
        for group in groups:
            yield self._offer("hunk", group, odds)
        for number in range(STRETCHES) if len(kept) > MANY else ():
            stretch = kept[number * len(kept) // STRETCHES : (number + 1) * len(kept) // STRETCHES]
            yield self._offer("stretch", stretch, 1 - EXPECTED_GUILTY / STRETCHES)
        if idle := self._idle & self._steps[-1]:
            yield self._offer("idle", idle, CERTAIN)

    def _offer(self, kind: str, hunks: Collection[H], odds: float, is_alone: bool = False) -> Offer:
        numbers = sorted(map(self._numbers.__getitem__, hunks))
        spans = [(number, number + 1) for number in numbers]
        return Offer(frozenset(hunks), str(numbers), kind, odds, len(numbers), {}, spans, is_alone)

    def apply(self, batch: Sequence[Offer]) -> frozenset[H] | None:
        return self._steps[-1].difference(*(offer.edit for offer in batch)) or None

    def is_smaller(self, program: frozenset[H]) -> bool:
        return len(program) < len(self._steps[-1])

    def was_undone(self, program: frozenset[H]) -> bool:
        return program in self._undone

    def test_of(self, program: frozenset[H], **asked: Any) -> Callable[[], _Ruling[H]]:
        answers = {True: Answer.ACCEPTED, False: Answer.TOO_FAST, None: Answer.BROKE}
        return lambda: _Ruling(program, answers[self._is_slow(program)])

    def note(self, what: str, ruling: _Ruling[H]) -> None:
        if len(left_out := self._steps[-1] - ruling.program) == 1 and ruling.answer is Answer.BROKE:
            self._needed_to_run |= left_out

    def accept(self, ruling: _Ruling[H], edits: tuple[str, ...]) -> None:
        self._steps.append(ruling.program)
        self.revision += 1

    def undo_luck(self) -> bool:
        steps, last = self._steps, len(self._steps) - 1
        if (good := last_holding(last, lambda index: bool(self._is_slow(steps[index], surely=True)))) < last:
            self._undone.update(steps[good + 1 :])
            del steps[good + 1 :]
            # What was learned since the lucky step was learned without a guilty hunk.
            vars(self._beliefs).update(vars(Beliefs()))
            self.revision += 1
        return good < last
