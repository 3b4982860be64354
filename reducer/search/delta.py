"""Delta debugging: keep the pool busy with the most promising batches until no single edit is left to take."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from reducer.editing.offers import MAX_TIDY_ROUNDS, Offer, cuts, is_worth_a_trial, offers, tidied
from reducer.passes import Pass
from reducer.program import knob
from reducer.program.apply import apply
from reducer.program.edit import Edit
from reducer.program.program import Program
from reducer.search.beliefs import MAX_CONSIDERED
from reducer.search.door import STEP, Outcome, Proof, Ruling, log_outcome
from reducer.search.trail import Trail

# Enough for halving to set aside one bad edit among sixteen.
TRIALS_PER_CUT = 9
# After this many candidates in a row were too fast, the current step is suspected of having been lucky.
SUSPICIOUS_RUN = 15
# Each further worker takes the odds to be this many times better.
BOLDER = 4


@dataclass(frozen=True)
class _Attempt:
    batch: Sequence[Offer]
    """Empty for a round of tidying."""
    revision: int
    worker: int = 0
    """The higher, the bolder its batch."""


class DeltaDebugger:
    def __init__(
        self, trail: Trail, passes: Iterable[Pass], patience: float = math.inf, least: float = 0.0, tidy: bool = True
    ) -> None:
        """Refuted edits get a second chance until the time `patience`. `least` is a cost that must stay."""
        self.trail, self.passes, self.patience, self.least = trail, tuple(passes), patience, least
        self.failures = 0
        """Since the last accepted step."""
        self._too_fast = 0
        self._tidy_rounds = MAX_TIDY_ROUNDS * tidy
        self._running: dict[Future[Outcome], _Attempt] = {}
        self._offers: tuple[int, list[Offer]] = (-1, [])
        self._tidied = -1
        self._started: set[Program] = set()

    def run(self, interrupt: Callable[[], bool] = lambda: False) -> bool:
        """Whether it reached a fixpoint, as opposed to being interrupted or running out of time."""
        trail = self.trail
        while True:
            stopping = trail.budget.spent or interrupt()
            suspicious = self._too_fast >= SUSPICIOUS_RUN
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
                self._too_fast = 0

    def _start_next(self) -> bool:
        trail, revision = self.trail, self.trail.state.revision
        program, evidence, beliefs = trail.program, trail.evidence(), trail.state.beliefs
        if self._tidied != revision and self._tidy_rounds:
            self._tidied = revision
            candidate = tidied(program, evidence, beliefs, self._tidy_rounds)
            while not _keeps_its_handles(candidate, trail) and self._tidy_rounds > 1:
                self._tidy_rounds //= 2
                candidate = tidied(program, evidence, beliefs, self._tidy_rounds)
            if is_worth_a_trial(candidate, program) and self._is_viable(candidate):
                return self._start(candidate, _Attempt((), revision))
        if self._offers[0] != revision:
            self._offers = (revision, offers(program, evidence, self.passes))
        busy = {offer.key for attempt in self._running.values() for offer in attempt.batch}
        retry = trail.pool.now() < self.patience
        # The first guesses at the odds may be far too low, and a further worker can find that out at little risk.
        worker = min(set(range(trail.pool.width)) - {attempt.worker for attempt in self._running.values()})
        daring = min(BOLDER**worker, MAX_CONSIDERED)
        while not trail.budget.spent and (batch := beliefs.next_batch(self._offers[1], revision, busy, retry, daring)):
            edited = apply(program, [offer.edit for offer in batch], evidence.pins)
            if edited and batch[0].edit.opens:
                edited = tidied(edited, evidence.carried_to(edited), beliefs)
            if not (edited and self._is_viable(edited)):
                beliefs.rejected(batch, revision, too_fast=False)
            elif daring == 1 or edited not in self._started:
                return self._start(edited, _Attempt(batch, revision, worker))
            # The failure of a batch that was all but sure to fail teaches nothing, so it would come again.
            daring = max(1, daring // 2)
        return self._start_merging(busy, worker)

    def _start_merging(self, busy: Collection[str], worker: int) -> bool:
        """A worker with nothing to do tries the running edits together, which is a round sooner if they all hold."""
        trail, revision = self.trail, self.trail.state.revision
        batch = trail.state.beliefs.merged(self._offers[1], revision, busy)
        merged = apply(trail.program, [offer.edit for offer in batch], trail.evidence().pins) if batch else None
        if not merged or merged in self._started or trail.budget.spent or not self._is_viable(merged):
            return False
        return self._start(merged, _Attempt(batch, revision, worker))

    def _is_viable(self, candidate: Program, is_turned: bool = False) -> bool:
        # One that was undone is banned, since its stored measurement would be accepted again.
        banned = candidate.source in self.trail.state.beliefs
        has_handles = is_turned or _keeps_its_handles(candidate, self.trail)
        return candidate.size < self.trail.program.size and not banned and has_handles

    def _start(self, candidate: Program, attempt: _Attempt) -> bool:
        trail = self.trail
        bar = replace(trail.step.bar, least=self.least, by_one_edit=len(attempt.batch) == 1)
        self._started.add(candidate)
        self._running[trail.pool.submit(partial(trail.door.test_edit, candidate, bar))] = attempt
        return True

    def _learn(self, attempt: _Attempt, outcome: Outcome) -> None:
        trail, beliefs = self.trail, self.trail.state.beliefs
        log_outcome(",".join(offer.edit.kind for offer in attempt.batch) or "tidy", outcome)
        if outcome.accepted:
            beliefs.accepted(attempt.batch)
            if outcome.margin < trail.step.bar.doubtful_below:
                # It took much of the cost, so it would drag down any batch in which it rode along.
                beliefs.forget([offer.key for offer in attempt.batch])
            if self._is_viable(outcome.program, outcome.scale is not None):
                trail.accept(outcome, edits=tuple(offer.key for offer in attempt.batch))
                self.failures = self._too_fast = 0
            if not attempt.batch:
                self._tidy_rounds = min(MAX_TIDY_ROUNDS, 2 * self._tidy_rounds)
        elif outcome.ruling is not Ruling.LATE:
            self.failures += 1
            self._too_fast += outcome.ruling is not Ruling.BROKE
            if attempt.batch:
                beliefs.rejected(attempt.batch, attempt.revision, too_fast=outcome.ruling is not Ruling.BROKE)
            else:
                self._tidy_rounds = max(2, self._tidy_rounds // 2)


def _keeps_its_handles(candidate: Program, trail: Trail) -> bool:
    """The knob, at its value, and the callables that are timed."""
    same_knob = knob.value_of(candidate) == knob.value_of(trail.program)
    return same_knob and all(name in candidate.source for name in candidate.timed)


def cut(trail: Trail, passes: Iterable[Pass]) -> None:
    """Makes all of the passes' edits at once, or as many as hold."""
    program, evidence = trail.program, trail.evidence()
    take_most(trail, cuts(program, evidence, passes), partial(apply, program, pinned=evidence.pins))


def take_most(
    trail: Trail,
    edits: Sequence[Edit],
    build: Callable[[list[Edit]], Program | None],
    trials: int = TRIALS_PER_CUT,
    proof: Proof = STEP,
) -> list[Edit]:
    """Accepts as many of the edits as a few trials can vouch for, all at once if it can. Returns those taken."""
    bar = replace(trail.step.bar, spare=1.0) if proof.presumed else trail.step.bar
    outcomes: dict[tuple[Edit, ...], Outcome] = {}

    def viable(chosen: list[Edit]) -> Program | None:
        found = build(chosen) if chosen and not trail.budget.spent else None
        return found if found and found.source not in trail.state.beliefs and _keeps_its_handles(found, trail) else None

    def holds(chosen: list[Edit]) -> bool:
        if candidate := viable(chosen):
            outcome = outcomes[tuple(chosen)] = trail.door.test(
                candidate, replace(bar, by_one_edit=len(chosen) == 1), proof
            )
            log_outcome(f"{len(chosen)} of {len(edits)} x {chosen[-1].kind}", outcome)
        return bool(candidate) and outcome.accepted

    def runs(chosen: list[Edit]) -> bool:
        return (candidate := viable(chosen)) is not None and trail.door.runs(candidate, bar)

    taken = list(edits)
    if not holds(taken):
        # Whether a candidate runs at all is far cheaper to learn than whether it is slow.
        crashed = tuple(taken) not in outcomes or outcomes[tuple(taken)].ruling is Ruling.BROKE
        taken = _halving(taken, runs, 2 * trials) if crashed else taken
        if not (crashed and holds(taken)):
            taken = _halving(taken, holds, trials)
    if taken:
        trail.accept(outcomes[tuple(taken)])
    return taken


def _halving(edits: list[Edit], holds: Callable[[list[Edit]], bool], trials: int) -> list[Edit]:
    """For edits that are known not to hold all together."""
    taken, chunks = list[Edit](), _halves(edits)
    while chunks and (trials := trials - 1) >= 0:
        chunk = chunks.pop(0)
        if holds([*taken, *chunk]):
            taken += chunk
        else:
            chunks += _halves(chunk)
    return taken


def _halves(edits: list[Edit]) -> list[list[Edit]]:
    return [edits[: len(edits) // 2], edits[len(edits) // 2 :]] if len(edits) > 1 else []
