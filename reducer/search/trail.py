"""The accepted steps so far, and all else that a search needs to go on."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from reducer.claim import checks
from reducer.claim.candidate import Candidate, Seen, Step
from reducer.claim.claim import Claim
from reducer.claim.judge import Answer, Ruling
from reducer.claim.noise import AUDIT, HARMLESS
from reducer.program import knob
from reducer.program.evidence import Evidence
from reducer.program.place import Place
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.search.beliefs import Beliefs
from reducer.search.bench import Bench
from reducer.search.pool import Pool

log = logging.getLogger(__name__)

# A trial may take so many times as long as the step before it, and so many seconds more for a stall or an import.
SLOWER_TRIAL, EXTRA_SECONDS = 4.0, 2.5
# A stall of the machine may double one timing, so only a wider margin than this is no luck.
BEYOND_LUCK = 2.4
WIDEST_GAP = 1e6
LOGGED_TOKENS = 1500


@dataclass
class State:
    """What a checkpoint holds."""

    steps: list[Step] = field(default_factory=list)
    beliefs: Beliefs = field(default_factory=Beliefs)
    finished_stages: list[str] = field(default_factory=list)
    revision: int = 0
    """Goes up whenever the current step changes."""
    notes: dict[str, str] = field(default_factory=dict)
    """What the report should say about how the search went."""
    gave_way: bool = False
    """The trace route would have worked, but its graph does not show the program's loop."""
    origins: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The user's file and line, for lines that were written from a trace."""


class Trail:
    def __init__(
        self, bench: Bench, pool: Pool, state: State, on_change: Callable[["Trail"], None], progress: Progress
    ) -> None:
        self.bench, self.pool, self.state, self.on_change, self.progress = bench, pool, state, on_change, progress
        self.claim, self.gauge, self.budget = bench.claim, bench.gauge, bench.budget
        self._ruling: Ruling | None = None
        self._evidence: Evidence | None = None
        self._audited = -1

    @property
    def step(self) -> Step:
        return self.state.steps[-1]

    @property
    def program(self) -> Program:
        return self.step.program

    def candidate(self, program: Program, **fields: Any) -> Candidate:
        """One that is made from the current step, and of its size unless `fields` say otherwise."""
        return replace(Candidate(program, self.step, self.step.scale), **fields)

    @property
    def revision(self) -> int:
        return self.state.revision

    def was_undone(self, program: Program) -> bool:
        return program.source in self.state.beliefs

    def test_of(self, program: Program, **asked: Any) -> Callable[[], Ruling]:
        return partial(self.bench.ruling_where_it_shows, self.candidate(program, **asked))

    def note(self, what: str, ruling: Ruling) -> None:
        self.bench.note(what, ruling)

    def ruling(self) -> Ruling:
        """On the current step. After a rewind or a restart, that takes a trial."""
        if self._ruling is None:
            with self.budget.closing():
                self._ruling = self.bench.test("the current step", self.candidate(self.program, proof=HARMLESS))
        return self._ruling

    def evidence(self) -> Evidence:
        if self._evidence is None:
            with self.budget.closing():
                self._evidence = self.bench.evidence(self.candidate(self.program), self.ruling().rounds[0])
        return self._evidence

    def branch(self, length: int) -> "Trail":
        """One that starts from the first steps, and saves nothing."""
        state = State(self.state.steps[:length], self.state.beliefs.copy(), revision=self.state.revision)
        trail = Trail(self.bench, self.pool, state, lambda trail: None, Progress())
        if length == len(self.state.steps):
            trail._ruling, trail._evidence = self._ruling, self._evidence
        return trail

    def adopt(self, branch: "Trail") -> None:
        self.state.steps = branch.state.steps
        vars(self.state.beliefs).update(vars(branch.state.beliefs))  # a loop may be holding them
        self.state.origins |= branch.state.origins
        self.state.revision = max(self.state.revision, branch.state.revision)
        self._moved(branch._ruling)

    def offer(self, what: str, candidate: Candidate) -> Ruling:
        """Tests it, and moves on to it if it is accepted."""
        if (ruling := self.bench.test(what, candidate)).accepted:
            self.accept(ruling)
        return ruling

    def accept(self, ruling: Ruling, edits: tuple[str, ...] = ()) -> None:
        assert ruling.accepted
        candidate, size = ruling.candidate, ruling.program.size
        step = Step(ruling.program, candidate.scale, _seen(self.claim, ruling), edits, candidate.before.lifted_from)
        self.state.steps.append(step)
        self._moved(ruling)
        shown = ruling.program.source if size.tokens < LOGGED_TOKENS else size
        log.debug("step %d: gap %.3g, %s\n%s", len(self.state.steps), step.seen.gap, step.scale, shown)

    def rewind(self, length: int) -> None:
        """The steps after these are never taken again, nor the edit that began them if it was made alone."""
        undone = self.state.steps[length:]
        edits = undone[0].edits if len(undone[0].edits) == 1 else ()
        self.state.beliefs.ban([*edits, *(step.program.source for step in undone)])
        self.state.beliefs.forget(undone[0].edits)
        del self.state.steps[length:]
        self._moved(None)

    def clear(self) -> None:
        """For a start by another route."""
        self.state.steps, self.state.finished_stages, self.state.notes = [], [], {}
        self._ruling = self._evidence = None

    def go_back_to(self, what: str, remade: Callable[[Step], Candidate], first: int) -> Ruling | None:
        """Goes on from the latest step, from index `first` on, whose remade candidate is accepted, if any is."""
        steps, found = self.state.steps, dict[int, Ruling]()

        def holds(index: int) -> bool:
            found[index] = self.bench.test(what, remade(steps[index]))
            return found[index].accepted

        good = last_holding(len(steps) - 1, holds, first - 1)
        if good < first or self.budget.spent:
            return None
        if good < len(steps) - 1:
            self.rewind(good + 1)
        self.accept(found[good])
        return found[good]

    def _moved(self, ruling: Ruling | None) -> None:
        self._ruling, self._evidence = ruling, None
        self.state.revision += 1
        self.on_change(self)
        # Also after going back, so that the candidate that is shown is always the one that is saved.
        figure = self.gauge.describe(ruling.run.sides, ruling.cost) if ruling else ""
        self.progress.improved(self.program.source, figure)

    def undo_luck(self) -> bool:
        """Measures the current step afresh. If it was accepted by luck, goes back to the last one that was not."""
        steps, last = self.state.steps, len(self.state.steps) - 1
        if self._audited == self.state.revision or not self.bench.noise.level:
            return False

        def holds(index: int) -> bool:
            if BEYOND_LUCK < (step := steps[index]).seen.margin < math.inf:
                return True
            ruling = self.bench.test(f"audit of step {index + 1}", Candidate(step.program, step, step.scale, AUDIT))
            return ruling.answer in (Answer.ACCEPTED, Answer.LATE)

        if (good := last_holding(last, holds)) < last:
            self.rewind(good if self._only_fixes_the_knob(good) else good + 1)
        self._audited = self.state.revision
        return good < last

    def _only_fixes_the_knob(self, index: int) -> bool:
        """Such a step makes way for a second knob. Without that, nothing could be turned back up."""
        before = self.state.steps[max(index - 1, 0)].program
        return bool(before.knob) and self.state.steps[index].program == knob.fixed(before)


def _seen(claim: Claim, ruling: Ruling) -> Seen:
    candidate, round, run, before = ruling.candidate, ruling.middle, ruling.run, ruling.candidate.before.seen
    gap = min(checks.gap(claim, candidate, round), WIDEST_GAP) if claim.has_a_contrast else 1.0
    studying = run.trial.details.get("investigation", {}).get("seconds", 0.0)
    return Seen(
        Place.of(run.reading.culprit, run.reading.rivals_among(run.sides.b.computations)),
        tuple(each.reading.module for each in (run, round.lower) if each),
        run.reading.marks,
        math.inf if run.trial.stopped else run.reading.cost,
        max(gap, before.gap),
        before.margin if checks.has_the_same_modules(candidate, run) else ruling.margin,
        SLOWER_TRIAL * (run.trial.plain_seconds + studying) + EXTRA_SECONDS,
        finishes=not run.trial.stopped,
    )


def last_holding(last: int, holds: Callable[[int], bool], first: int = 0) -> int:
    """The highest index that holds, looking near the end first. `first` is taken on trust."""
    bad, stride = last + 1, 1
    while (good := max(first, bad - stride)) > first and not holds(good):
        bad, stride = good, stride * 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
