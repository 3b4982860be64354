"""Delta debugging: keep the pool busy with the most promising batches until no single edit is left to take."""

import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Generic

from reducer.claim.judge import Answer
from reducer.search.beliefs import MAX_CONSIDERED, Beliefs
from reducer.search.space import Offer, Outcome, P, Space, Steps

# After this many candidates in a row were too fast, the current step is suspected of having been lucky.
SUSPICIOUS_RUN = 15
# Each further worker takes the odds to be this many times better.
BOLDER = 4


@dataclass(frozen=True)
class _Attempt:
    batch: Sequence[Offer]
    revision: int
    worker: int
    """The higher, the bolder its batch."""


class DeltaDebugger(Generic[P]):
    def __init__(
        self, trail: Steps[P], space: Space[P], beliefs: Beliefs, patience: float = math.inf, least_cost: float = 0.0
    ) -> None:
        """Refuted edits get a second chance until the time `patience`. `least_cost` must stay."""
        self.trail, self.space, self.beliefs = trail, space, beliefs
        self.patience, self.least_cost = patience, least_cost
        self._refused_in_a_row = 0
        self._running: dict[Future[Outcome[P]], _Attempt] = {}
        self._started: set[P] = set()

    def run(self, interrupt: Callable[[], bool] = lambda: False) -> bool:
        """Whether it reached a fixpoint, as opposed to being interrupted or running out of time."""
        trail = self.trail
        while True:
            stopping = trail.budget.spent or interrupt()
            suspicious = self._refused_in_a_row >= SUSPICIOUS_RUN
            while not (stopping or suspicious) and len(self._running) < trail.pool.width and self._start_next():
                pass
            if self._running:
                future = trail.pool.next_done(self._running)
                self._learn(self._running.pop(future), future.result())
            elif stopping:
                return False
            elif not (trail.undo_luck() or suspicious or trail.budget.spent):
                return True
            else:
                self._refused_in_a_row = 0

    def _start_next(self) -> bool:
        trail, revision = self.trail, self.trail.revision
        busy = {offer.key for attempt in self._running.values() for offer in attempt.batch}
        retry = trail.pool.now() < self.patience
        # The first guesses at the odds may be far too low, and a further worker can find that out at little risk.
        worker = min(set(range(trail.pool.width)) - {attempt.worker for attempt in self._running.values()})
        daring = min(BOLDER**worker, MAX_CONSIDERED)
        while not trail.budget.spent:
            if not (batch := self.beliefs.next_batch(self.space.offers(), revision, busy, retry, daring)):
                return self._start_merging(busy, worker)
            edited = self.space.apply(batch)
            if not (edited and self._is_viable(edited)):
                self.beliefs.rejected(batch, revision, too_fast=False)
            elif daring == 1 or edited not in self._started:
                return self._start(edited, _Attempt(batch, revision, worker))
            # The failure of a batch that was all but sure to fail teaches nothing, so it would come again.
            daring = max(1, daring // 2)
        return False

    def _start_merging(self, busy: Collection[str], worker: int) -> bool:
        """A worker with nothing to do tries the running edits together, which is a round sooner if they all hold."""
        revision = self.trail.revision
        batch = self.beliefs.merged(self.space.offers(), revision, busy)
        merged = self.space.apply(batch) if batch else None
        if not merged or merged in self._started or not self._is_viable(merged):
            return False
        return self._start(merged, _Attempt(batch, revision, worker))

    def _is_viable(self, program: P) -> bool:
        # One that was undone is banned, since its stored measurement would be accepted again.
        return self.space.is_smaller(program) and not self.trail.was_undone(program)

    def _start(self, program: P, attempt: _Attempt) -> bool:
        test = self.trail.test_of(
            program,
            least_cost=self.least_cost,
            is_one_edit=len(attempt.batch) == 1,
            is_watched=self.space.needs_evidence,
        )
        self._started.add(program)
        self._running[self.trail.pool.submit(test)] = attempt
        return True

    def _learn(self, attempt: _Attempt, ruling: Outcome[P]) -> None:
        self.trail.note(",".join(offer.kind for offer in attempt.batch), ruling)
        if ruling.accepted:
            self.beliefs.accepted(attempt.batch)
            if self._is_viable(ruling.program):
                self.trail.accept(ruling, edits=tuple(offer.key for offer in attempt.batch))
                self._refused_in_a_row = 0
        elif ruling.answer is not Answer.LATE:
            self._refused_in_a_row += ruling.has_figures
            self.beliefs.rejected(attempt.batch, attempt.revision, too_fast=ruling.has_figures)
