"""From a step of the search to a repro: polished, anonymous, at full size and confirmed."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from oracles.gauges.base import GROWTH, ROOM
from oracles.reading import MOST
from reducer.editing import presenting
from reducer.editing.offers import cuts
from reducer.findings.finding import Finding
from reducer.passes import anonymize, idioms, polish, rounding
from reducer.program.edit import Edit, compatible, splice
from reducer.program.program import Program
from reducer.search.confirm import Confirmed, Confirmer, Refusal
from reducer.search.delta import TRIALS_PER_CUT, take_most
from reducer.search.door import CONFIRMATION, HARMLESS, Outcome
from reducer.search.runs import Run
from reducer.search.trail import EXTRA_SECONDS, Step, Trail

# What a confirmation takes, and with two more runs for sizes that miss.
USUAL_RUNS = CONFIRMATION.least_runs + 1
FRESH_RUNS = USUAL_RUNS + 2
# A name or a constant that is left leaks, so halving goes on until each that must stay is found.
TRIALS_FOR_ANONYMITY = 60


@dataclass(frozen=True)
class Choices:
    may_grow: bool = True
    keep_names: bool = False
    deny: frozenset[str] = frozenset()
    data: tuple[str, ...] = ()
    """Files that the repro may bring along if it cannot do without them."""


@dataclass(frozen=True)
class Fast:
    """The repro with the one edit that makes it fast."""

    text: str
    edit: str
    """In a few words, such as "`lax.map` for the `vmap`"."""
    runs: tuple[Run, ...]
    changes_results: bool = False


@dataclass(frozen=True)
class Repro:
    confirmed: Confirmed
    step: Step
    """The same program at the search's scale."""
    trial_seconds: float
    """What a trial takes there."""
    renames: dict[str, str]
    history: list[Program]
    """Only the last has the new names."""
    sizes: frozenset[int] = frozenset()
    """The whole numbers in it that are dimensions or counts."""
    finding: Finding | None = None
    """What `check` finds in the text that is handed over, so it has only that text's names and lines."""
    fast: Fast | None = None


class Needed(NamedTuple):
    confirming: float
    in_all: float


class Closer:
    def __init__(self, trail: Trail, choices: Choices, start_up: float) -> None:
        """`start_up` is the seconds that a fresh process takes before its first line."""
        self.trail, self.choices, self.start_up = trail, choices, start_up
        self._rehearsed: dict[Program, int] = {}

    def seconds_needed(self, outcome: Outcome, scaled: bool) -> Needed:
        gauge, trial = self.trail.door.gauge, outcome.run.trial
        sides = 1 + gauge.oracle.needs.two_sides
        growth = max(0.0, gauge.seconds_for(gauge.cost_for(ROOM)) - gauge.seconds_for(outcome.cost)) if scaled else 0.0
        confirming = sides * (FRESH_RUNS if scaled else USUAL_RUNS) * (self.start_up + trial.plain_seconds + growth)
        if self.trail.door.bench.needs_a_plain_run(trial):
            confirming *= 2
        return Needed(confirming, confirming + (sides + scaled) * TRIALS_PER_CUT * trial.seconds)

    def close(self, length: int) -> Repro | Refusal:
        """Of the last of so many steps. A checkpoint never holds a half-polished step."""
        trail, progress = self.trail.branch(length), self.trail.progress
        rehearsed = self._rehearsed.get(trail.program, 0)
        progress.stage("polishing")
        if trail.outcome().run.problem or trail.program.knob and not trail.outcome().cost:
            return Refusal(trail.outcome().reason)
        with trail.budget.share(1 / GROWTH):
            self._touch_up(trail)
        history, renames = [step.program for step in trail.state.steps], dict[str, str]()
        if not self.choices.keep_names:  # on kept lines too
            with trail.budget.share(MOST):
                renames = self._anonymize(trail)
        progress.stage("confirming")
        outcome, found = trail.outcome(), Refusal("")
        present = partial(
            presenting.present, oracle=trail.door.gauge.oracle, evidence=trail.evidence(), sides=outcome.run.sides
        )
        for data in dict.fromkeys(((), self.choices.data)):
            confirmer = Confirmer(trail.door, present, self._seconds(trail), data, rehearsed=rehearsed)
            confirmed = confirmer.at_full_size(outcome, trail.step.bar)
            if isinstance(confirmed, Confirmed):
                seconds, sizes = outcome.run.trial.seconds, rounding.sizes_in(trail.program, trail.evidence())
                return Repro(confirmed, trail.step, seconds, renames, [*history, trail.program], sizes)
            found = confirmed
        return found

    def survives_scaling_up(self, length: int) -> bool:
        trail = self.trail.branch(length)
        confirmer = Confirmer(trail.door, lambda program: program.source, self._seconds(trail), rehearsing=True)
        found = trail.outcome().accepted and confirmer.at_full_size(trail.outcome(), trail.step.bar)
        if isinstance(found, Confirmed):
            self._rehearsed[trail.program] = found.value
        return isinstance(found, Confirmed)

    def _seconds(self, trail: Trail) -> float:
        return trail.state.steps[0].bar.seconds + GROWTH * (self.start_up + EXTRA_SECONDS)

    def _touch_up(self, trail: Trail) -> None:
        for touch in (polish.imports_first, idioms.plain_call, polish.share_repeats):
            edits = cuts(trail.program, trail.evidence(), [touch])
            take_most(trail, edits, partial(_spliced, trail.program), proof=HARMLESS)
        if not self.choices.keep_names:
            edits = list(rounding.to_one_digit(trail.program))
            take_most(trail, edits, partial(_spliced, trail.program), proof=HARMLESS)

    def _anonymize(self, trail: Trail) -> dict[str, str]:
        """Returns the new names. Where nothing is left to change, a further attempt costs no trial."""
        renames = {old: new for way in anonymize.Way for old, new in self._rename(trail, way).items()}
        for is_nearest in (True, False):
            edits = list(rounding.to_two_digits(trail.program, trail.evidence(), is_nearest))
            take_most(trail, edits, partial(_spliced, trail.program), TRIALS_FOR_ANONYMITY, HARMLESS)
        return renames

    def _rename(self, trail: Trail, way: anonymize.Way) -> dict[str, str]:
        # A line that a stopped trial did not reach still runs in the repro.
        program, evidence = trail.program, replace(trail.evidence(), cut_short=bool(trail.outcome().run.trial.stopped))
        renames = anonymize.renames(program, evidence, self.choices.deny, way)

        def new_names(edits: list[Edit]) -> dict[str, str]:
            made = set(edits)
            return {old: new for old, (new, edit) in renames.items() if edit in made}

        def renamed(edits: list[Edit]) -> Program:
            names = new_names(edits)
            return replace(_spliced(program, edits), timed=tuple(names.get(name, name) for name in program.timed))

        edits = compatible(edit for _, edit in renames.values())
        return new_names(take_most(trail, edits, renamed, TRIALS_FOR_ANONYMITY, HARMLESS))


def _spliced(program: Program, edits: list[Edit]) -> Program:
    return program.with_source(splice(program.source, (change for edit in edits for change in edit.changes)))
