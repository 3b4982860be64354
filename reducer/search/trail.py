"""The accepted steps so far, and all else that a search needs to go on."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from oracles.units import show
from reducer.passes.sizes import Knob
from reducer.program.evidence import Evidence
from reducer.program.program import Program
from reducer.program.size import count_lines
from reducer.progress import Progress
from reducer.search.beliefs import Beliefs
from reducer.search.pool import Pool
from reducer.search.referee import Bar, Outcome, Referee

log = logging.getLogger(__name__)

# A step may be this much under the bar when measured again before it counts as luck.
AUDIT_TOLERANCE = 0.78
# One that stays is given this much room, or no edit that leaves its cost alone could follow it.
HEADROOM = 1.12
STEEP = 2.5
SLOWER_TRIALS, EXTRA_SECONDS = 5, 5.0
LOGGED_TOKENS = 1500


@dataclass(frozen=True)
class Scale:
    """The size that drives the cost."""

    knob: Knob
    full_value: float
    """Its value in the original."""
    exponent: float
    """Of cost against size."""
    cost: float
    """When the knob was last turned."""
    worth: float = 1.0
    """The share of the original's cost that the program then had, at equal size."""
    overhead: float = 0.0
    """The part of the cost that the knob did not drive. `cost` is without it."""
    leniency: float = 1.0
    """Above 1 for a ratio that itself grows with the knob, and so is lower here than the oracle asks."""
    granule: int = 1
    """Its values must be multiples of this."""

    @property
    def steep(self) -> bool:
        """A depth or a rank: one more costs many times as much."""
        return self.exponent > STEEP


@dataclass(frozen=True)
class Step:
    program: Program
    bar: Bar
    scale: Scale | None = None
    edits: tuple[str, ...] = ()
    """The keys of those that led to it."""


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


class Trail:
    def __init__(
        self, referee: Referee, pool: Pool, state: State, save: Callable[[State], None], progress: Progress
    ) -> None:
        self.referee, self.pool, self.state, self.progress = referee, pool, state, progress
        self._save = save
        self.deadline = self.patience = math.inf
        """When the search must end, and when it stops giving refuted edits a second chance."""
        self._outcome: Outcome | None = None
        self._evidence: Evidence | None = None
        self._audited = -1

    @property
    def step(self) -> Step:
        return self.state.steps[-1]

    @property
    def program(self) -> Program:
        return self.step.program

    @property
    def out_of_time(self) -> bool:
        return self.pool.now() > self.deadline

    @property
    def outcome(self) -> Outcome:
        if self._outcome is None:
            self._outcome = self.referee.test(self.program, self.step.bar)
        return self._outcome

    @property
    def evidence(self) -> Evidence:
        if self._evidence is None:
            self._evidence = self.referee.evidence(self.outcome, self.step.bar)
        return self._evidence

    def branch(self, steps: list[Step]) -> "Trail":
        """One that starts from these steps, has no deadline and saves nothing."""
        trail = Trail(self.referee, self.pool, State(steps), lambda state: None, self.progress)
        trail._outcome = self._outcome if steps[-1] is self.step else None
        return trail

    def save(self) -> None:
        self._save(self.state)

    def accept(self, outcome: Outcome, edits: tuple[str, ...] = ()) -> None:
        scale = self.step.scale
        if scale and (knob := scale.knob.successor(self.program, outcome.program)) and knob != scale.knob:
            scale = replace(scale, knob=knob, full_value=scale.full_value * knob.value / scale.knob.value, granule=1)
        self.push(replace(self.step, program=outcome.program, scale=scale, edits=edits), outcome)

    def push(self, step: Step, outcome: Outcome) -> None:
        """Trials that follow get a few times as long as this one took, and must end if it did."""
        trial, program, lead = outcome.trial, step.program, self.referee.lead
        # Wall time includes the compiles that were credited rather than made.
        took = max(trial.seconds, trial.measurement.metrics.get("wall_time", 0))
        seconds = SLOWER_TRIALS * took + EXTRA_SECONDS
        self.state.steps.append(replace(step, bar=replace(step.bar, seconds=seconds, must_finish=not trial.stopped)))
        self._moved(outcome)
        figure = show(outcome.cost if self.referee.absolute else lead.figure(outcome.sides), lead.unit) if lead else ""
        self.progress.improved(count_lines(program.source), program.size.tokens, figure)
        shown = program.source if program.size.tokens < LOGGED_TOKENS else program.size
        log.debug("step %d: %s, %s\n%s", len(self.state.steps), figure, step.scale, shown)

    def rewind(self, length: int) -> None:
        del self.state.steps[length:]
        self._moved(None)

    def _moved(self, outcome: Outcome | None) -> None:
        self._outcome, self._evidence = outcome, None
        self.state.revision += 1
        self.save()

    def undo_luck(self) -> bool:
        """Measures the current step afresh. If it was accepted by luck, goes back to the last one that was not.

        Returns whether there is anything new to try.
        """
        if self._audited == self.state.revision or self.referee.exact_cost or self.outcome.margin == math.inf:
            return False
        steps, margins = self.state.steps, dict[int, float]()

        def strict_bar(step: Step) -> Bar:
            return replace(step.bar, leniency=step.scale.leniency if step.scale else 1.0)

        def holds(index: int) -> bool:
            outcome = self.referee.audit(steps[index].program, strict_bar(steps[index]))
            margins[index] = outcome.margin
            return outcome.problem is None and outcome.margin >= AUDIT_TOLERANCE

        last = len(steps) - 1
        good = last_holding(last, holds)
        if good < last:
            log.debug("step %d was accepted by luck", good + 2)
            lucky = steps[good + 1]
            self.state.beliefs.ban([lucky.program.source, *(lucky.edits if len(lucky.edits) == 1 else ())])
            self.rewind(good + 1)
        bar = strict_bar(self.step)
        leniency = bar.leniency * HEADROOM / margins.get(good, HEADROOM)
        eased = self.step.scale is not None and leniency > 1.05 * self.step.bar.leniency
        if eased:
            steps[good] = replace(self.step, bar=replace(bar, leniency=leniency))
            self._moved(self._outcome)
        self._audited = self.state.revision
        return good < last or eased


def last_holding(last: int, holds: Callable[[int], bool]) -> int:
    """The highest index that holds, looking near the end first. Index 0 is taken on trust."""
    bad, stride = last + 1, 1
    while (good := max(0, bad - stride)) > 0 and not holds(good):
        bad, stride = good, stride * 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if holds(middle) else (good, middle)
    return good
