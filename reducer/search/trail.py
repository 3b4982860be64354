"""The accepted steps so far, and all else that a search needs to go on."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from oracles.gauges.base import GROWTH
from oracles.reading import MOST
from reducer.program import knob
from reducer.program.evidence import Evidence
from reducer.program.place import Place
from reducer.program.program import Program
from reducer.progress import Progress
from reducer.search.bar import Bar, Scale
from reducer.search.beliefs import Beliefs
from reducer.search.door import AUDIT, BEYOND_LUCK, HARMLESS, STEP, Door, Outcome, Proof, Ruling, log_outcome
from reducer.search.pool import Pool

log = logging.getLogger(__name__)

# An edit that costs a step more than this factor must leave it this much over the bar.
SPARE = 1.3
# What a trial may take beyond a few times the last step's: a stall of the machine, or an import.
EXTRA_SECONDS = 2.5
LOGGED_TOKENS = 1500


@dataclass(frozen=True)
class Step:
    program: Program
    bar: Bar
    """For the candidates that are made from it."""
    edits: tuple[str, ...] = ()
    """The keys of those that led to it."""
    lifted_from: str = ""
    """Not empty if it descends from a trace."""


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
    """The trace route would have worked, but with a loop of its own in place of the program's."""
    origins: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The user's file and line, for lines that were written from a trace."""


class Trail:
    def __init__(
        self, door: Door, pool: Pool, state: State, on_change: Callable[["Trail"], None], progress: Progress
    ) -> None:
        self.door, self.budget, self.pool, self.state, self.progress = door, door.budget, pool, state, progress
        self.on_change = on_change
        self._outcome: Outcome | None = None
        self._evidence: Evidence | None = None
        self._audited, self._has_undone = -1, False
        self._beyond_luck: set[Program] = set()

    @property
    def step(self) -> Step:
        return self.state.steps[-1]

    @property
    def program(self) -> Program:
        return self.step.program

    def outcome(self) -> Outcome:
        """Of the current step. After a rewind or a restart, that takes a trial."""
        if self._outcome is None:
            with self.budget.closing():
                self._outcome = self.door.test(self.program, replace(self.step.bar, spare=1.0), HARMLESS)
        return self._outcome

    def evidence(self) -> Evidence:
        if self._evidence is None:
            with self.budget.closing():
                self._evidence = self.door.evidence(self.outcome(), self.step.bar)
        return self._evidence

    def branch(self, length: int) -> "Trail":
        """One that starts from the first steps, and saves nothing."""
        state = State(self.state.steps[:length], self.state.beliefs.copy(), revision=self.state.revision)
        trail = Trail(self.door, self.pool, state, lambda trail: None, Progress())
        if length == len(self.state.steps):
            trail._outcome, trail._evidence = self._outcome, self._evidence
        return trail

    def adopt(self, branch: "Trail") -> None:
        self.state.steps, self.state.beliefs = branch.state.steps, branch.state.beliefs
        self.state.origins |= branch.state.origins
        self.state.revision = max(self.state.revision, branch.state.revision)
        self._moved(branch._outcome)

    def offer(self, what: str, program: Program, bar: Bar | None = None, proof: Proof = STEP) -> Outcome:
        """Tests a candidate, and moves on to it if it is accepted."""
        outcome = self.door.test(program, bar or self.step.bar, proof)
        log_outcome(what, outcome)
        if outcome.accepted:
            self.accept(outcome, bar)
        return outcome

    def accept(self, outcome: Outcome, bar: Bar | None = None, edits: tuple[str, ...] = ()) -> None:
        """`bar` is the one that it met, if that is not the current step's."""
        assert outcome.accepted
        run, gauge = outcome.run, self.door.gauge
        spare = max(1.0, min(SPARE, outcome.margin / SPARE)) if gauge.noise else 1.0
        met = bar or self.step.bar
        is_bounded = gauge.absolute and gauge.measures_compiling and run.program.knob and not run.trial.stopped
        # A candidate that ran beside the current step was not made from it, and may cost more.
        so_far = math.inf if bar or run.reading.cost > met.most else met.most
        most = min(so_far, run.reading.cost / MOST) if is_bounded else math.inf
        self._beyond_luck.discard(run.program)  # this bar may be a higher one
        if gauge.noise and BEYOND_LUCK < outcome.margin < math.inf:
            self._beyond_luck.add(run.program)
        # An inherited cost was not judged, and one that set the scale was judged before that.
        is_judged = not (gauge.absolute and self.door.least_cost and (outcome.inherits or bar))
        margin = outcome.margin if is_judged else outcome.cost / self.door.floor(run, met)
        bar = Bar(
            outcome.scale or met.scale,
            Place.of(run.reading.culprit, run.reading.rivals_among(run.sides.b.computations)),
            run.program.source,
            run.reading.module,
            outcome.lower.reading.module if outcome.lower else "",
            seconds=GROWTH * run.trial.plain_seconds + EXTRA_SECONDS,
            finishes=not run.trial.stopped,
            spare=self.step.bar.spare if outcome.inherits else spare,
            breakdowns=self.step.bar.breakdowns if self.state.steps else {},
            marks=run.reading.marks,
            doubtful_below=margin / SPARE if gauge.noise and BEYOND_LUCK < margin < math.inf else 0.0,
            most=most,
        )
        self.state.steps.append(Step(run.program, bar, edits, self.step.lifted_from if self.state.steps else ""))
        self._moved(outcome)
        size, figure = run.program.size, gauge.describe(run.sides, outcome.cost)
        shown = run.program.source if size.tokens < LOGGED_TOKENS else size
        log.debug("step %d: %s, %s\n%s", len(self.state.steps), figure, bar.scale, shown)

    def rewind(self, length: int) -> None:
        """The steps after these are never taken again, nor the edit that began them if it was made alone."""
        undone = self.state.steps[length:]
        edits = undone[0].edits if len(undone[0].edits) == 1 else ()
        self.state.beliefs.ban([*edits, *(step.program.source for step in undone)])
        self.state.beliefs.forget(undone[0].edits)
        del self.state.steps[length:]
        self._moved(None)

    def rescale(self, learn: Callable[[Scale], Scale]) -> None:
        """What was learned of the growth holds for all the steps with this knob."""
        steps = self.state.steps
        for index, step in reversed(list(enumerate(steps))):
            if not (step.bar.scale and step.program.knob):
                break
            steps[index] = replace(step, bar=replace(step.bar, scale=learn(step.bar.scale)))

    def clear(self) -> None:
        """For a start by another route."""
        self.state.steps, self.state.finished_stages, self.state.notes = [], [], {}
        self._outcome = self._evidence = None

    def go_back_to(self, test: Callable[[Step], tuple[Outcome, Bar]], first: int) -> Outcome | None:
        """Goes on from what a test makes of the latest step that passes it, from index `first` on, if any does."""
        steps, found = self.state.steps, dict[int, tuple[Outcome, Bar]]()

        def holds(index: int, step: Step) -> bool:
            found[index] = test(step)
            return found[index][0].accepted

        good = self._last_holding(holds, first - 1)
        if good < first or self.budget.spent:
            return None
        if good < len(steps) - 1:
            self.rewind(good + 1)
        self.accept(*found[good])
        return found[good][0]

    def _last_holding(self, holds: Callable[[int, Step], bool], first: int) -> int:
        steps, last = self.state.steps, len(self.state.steps) - 1
        return last_holding(last, lambda i: holds(i, steps[i]) or i == last and self._holds_if_eased(holds), first)

    def _holds_if_eased(self, holds: Callable[[int, Step], bool]) -> bool:
        """The search ends near its bar, so a second look often just misses. That is no reason to go back."""
        step, scale = self.step, self.step.bar.scale
        if not (scale and step.program.knob and scale.give > 1):
            return False

        def ease(own: Scale) -> Scale:
            return replace(own, goal=own.goal / own.give, give=1.0)

        if is_held := holds(len(self.state.steps) - 1, replace(step, bar=replace(step.bar, scale=ease(scale)))):
            self.rescale(ease)
        return is_held

    def _moved(self, outcome: Outcome | None) -> None:
        self._outcome, self._evidence = outcome, None
        self.state.revision += 1
        self.on_change(self)
        # Also after going back, so that the candidate that is shown is always the one that is saved.
        figure = self.door.gauge.describe(outcome.run.sides, outcome.cost) if outcome else ""
        self.progress.improved(self.program.source, figure)

    def undo_luck(self) -> bool:
        """Measures the current step afresh. If it was accepted by luck, goes back to the last one that was not."""
        steps = self.state.steps
        if self._audited == self.state.revision or not self.door.noise.level:
            return False

        def holds(index: int, step: Step) -> bool:
            if step.program in self._beyond_luck:
                return True
            outcome = self.door.test(step.program, replace(step.bar, spare=1.0), AUDIT)
            log_outcome(f"audit of step {index + 1}", outcome)
            return outcome.ruling in (Ruling.ACCEPTED, Ruling.LATE)

        last = len(steps) - 1
        if (good := self._last_holding(holds, 0)) < last:
            self.rewind(good if self._only_fixes_the_knob(good) else good + 1)
            self.door.is_wary |= self._has_undone and self.pool.width > 1  # once may be luck
            self._has_undone = True
        self._audited = self.state.revision
        return good < last

    def _only_fixes_the_knob(self, index: int) -> bool:
        """Such a step makes way for a second knob. Without that, nothing could be turned back up."""
        before = self.state.steps[max(index - 1, 0)].program
        return bool(before.knob) and self.state.steps[index].program == knob.fixed(before)


def last_holding(last: int, holds: Callable[[int], bool], first: int = 0) -> int:
    """The highest index that holds, looking near the end first. `first` is taken on trust."""
    bad, stride = last + 1, 1
    while (good := max(first, bad - stride)) > first and not holds(good):
        bad, stride = good, stride * 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
