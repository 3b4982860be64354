"""Delta debugging: keep the pool busy with the most promising batches until no single edit is left to take."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

from reducer.passes import Pass
from reducer.passes.offers import MAX_TIDY_ROUNDS, Offer, offers, tidied
from reducer.program.apply import apply
from reducer.program.edit import Edit
from reducer.program.program import Program
from reducer.search.referee import Bar, Outcome, log_outcome
from reducer.search.sliding import judge_at_scale
from reducer.search.trail import Trail

# After this many candidates in a row were too fast, the current step is suspected of having been lucky.
SUSPICIOUS_RUN = 15


@dataclass(frozen=True)
class _Attempt:
    batch: Sequence[Offer]
    """Empty for a round of tidying."""
    revision: int


class DeltaDebugger:
    def __init__(self, trail: Trail, passes: Iterable[Pass], bar: Bar | None = None, tidy: bool = True) -> None:
        self.trail, self.passes, self.bar = trail, tuple(passes), bar
        self.failures = 0
        """Since the last accepted step."""
        self._too_fast = 0
        self._tidy_rounds = MAX_TIDY_ROUNDS * tidy
        self._running: dict[Future[Outcome], _Attempt] = {}
        self._offers: tuple[int, list[Offer]] = (-1, [])
        self._tidied = -1

    def run(self, interrupt: Callable[[], bool] = lambda: False) -> bool:
        """Whether it reached a fixpoint, as opposed to being interrupted or running out of time."""
        trail = self.trail
        while True:
            stopping = trail.out_of_time or interrupt()
            suspicious = self._too_fast >= SUSPICIOUS_RUN
            while not (stopping or suspicious) and len(self._running) < trail.pool.width and self._start_next():
                pass
            if self._running:
                future = trail.pool.next_done(self._running)
                self._learn(self._running.pop(future), future.result())
            elif stopping:
                return False
            elif not (trail.undo_luck() or suspicious or trail.out_of_time):
                return True
            else:
                self._too_fast = 0

    def _start_next(self) -> bool:
        trail, revision = self.trail, self.trail.state.revision
        program, evidence, beliefs = trail.program, trail.evidence, trail.state.beliefs
        if self._tidied != revision and self._tidy_rounds > 1:
            self._tidied = revision
            candidate = tidied(program, evidence, beliefs, self._tidy_rounds)
            # A small gain can wait, and ride along with other edits.
            if candidate.size.weight < program.size.weight - 8 and self._is_viable(candidate):
                return self._start(candidate, _Attempt((), revision))
        if self._offers[0] != revision:
            self._offers = (revision, offers(program, evidence, self.passes))
        busy = {offer.key for attempt in self._running.values() for offer in attempt.batch}
        retry = trail.pool.now() < trail.patience
        while not trail.out_of_time and (batch := beliefs.next_batch(self._offers[1], revision, busy, retry)):
            edited = apply(program, [offer.edit for offer in batch], evidence.pins)
            if edited and batch[0].edit.opens:
                edited = tidied(edited, evidence.carried_to(edited), beliefs)
            if edited and self._is_viable(edited):
                return self._start(edited, _Attempt(batch, revision))
            beliefs.rejected(batch, revision, too_fast=False)
        return False

    def _is_viable(self, candidate: Program) -> bool:
        scale, current = self.trail.step.scale, self.trail.program
        if candidate.source in self.trail.state.beliefs:
            return False  # it was accepted by luck once, and its stored measurement would be again
        loses_knob = scale is not None and not scale.knob.successor(current, candidate)
        return (
            candidate.size < current.size
            and not loses_knob
            and all(name in candidate.source for name in candidate.timed)
        )

    def _start(self, candidate: Program, attempt: _Attempt) -> bool:
        trail = self.trail
        self._running[
            trail.pool.submit(
                partial(
                    judge_at_scale,
                    trail.referee,
                    candidate,
                    self.bar or trail.step.bar,
                    trail.outcome,
                    trail.step.scale,
                )
            )
        ] = attempt
        return True

    def _learn(self, attempt: _Attempt, outcome: Outcome) -> None:
        trail, beliefs = self.trail, self.trail.state.beliefs
        log_outcome(",".join(offer.edit.kind for offer in attempt.batch) or "tidy", outcome)
        if outcome.passes:
            beliefs.accepted(attempt.batch)
            if self._is_viable(outcome.program):
                trail.accept(outcome, tuple(offer.key for offer in attempt.batch))
                self.failures = self._too_fast = 0
            if not attempt.batch:
                self._tidy_rounds = min(MAX_TIDY_ROUNDS, 2 * self._tidy_rounds)
            return
        self.failures += 1
        self._too_fast += outcome.problem is None
        if attempt.batch:
            beliefs.rejected(attempt.batch, attempt.revision, too_fast=not outcome.broke)
        else:
            self._tidy_rounds = max(2, self._tidy_rounds // 3)


def take_most(
    trail: Trail,
    edits: Sequence[Edit],
    build: Callable[[list[Edit]], Program | None],
    trials: int,
    leniency: float = 1.0,
) -> list[Edit]:
    """Accepts as many of the edits as a few trials can vouch for, all at once if it can. Returns those taken."""
    referee, bar, incumbent = (
        trail.referee,
        replace(trail.step.bar, leniency=leniency * trail.step.bar.leniency),
        trail.outcome,
    )
    outcomes: dict[Program, Outcome] = {}

    def passes(candidate: Program) -> bool:
        outcomes[candidate] = referee.test(candidate, bar, incumbent)
        log_outcome(f"most of {len(edits)} x {edits[0].kind}", outcomes[candidate])
        return outcomes[candidate].passes

    if not edits:
        return []
    whole = build(list(edits))
    if whole and passes(whole):
        taken = list(edits)
    else:
        # Finding the edits that break a program takes no more than running it up to its culprit.
        rehearsing = referee.can_rehearse(incumbent) and (whole is None or outcomes[whole].broke)
        runs = partial(referee.rehearse, bar=bar, incumbent=incumbent)
        taken = _halving(trail, edits, build, runs, 2 * trials) if rehearsing else []
        if not (taken and (candidate := build(taken)) and passes(candidate)):
            taken = _halving(trail, taken or edits, build, passes, trials)
    if taken and (candidate := build(taken)):
        trail.accept(outcomes[candidate])
    return taken


def _halving(
    trail: Trail,
    edits: Sequence[Edit],
    build: Callable[[list[Edit]], Program | None],
    holds: Callable[[Program], bool],
    trials: int,
) -> list[Edit]:
    """For edits that are known not to hold all together."""
    taken: list[Edit] = []
    chunks = _halves(list(edits))
    while chunks and trials > 0 and not trail.out_of_time:
        chunk = chunks.pop(0)
        candidate = build([*taken, *chunk])
        trials -= candidate is not None
        if candidate and holds(candidate):
            taken += chunk
        else:
            chunks += _halves(chunk)
    return taken


def _halves(edits: list[Edit]) -> list[list[Edit]]:
    return [edits[: len(edits) // 2], edits[len(edits) // 2 :]] if len(edits) > 1 else []
